package controller

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// prioritizeActiveJobs leaves for last only the jobs that have ended or are suspended, and have been neither edited nor deleted since.
var prioritizeActiveJobs = kube.PrioritizeExisting(func(job *api.TrainJob) (client.ObjectKey, bool) {
	stopped := job.Status.Phase.Final() || job.Status.Phase == api.PhaseSuspended
	isAtRest := stopped && job.Status.ObservedGeneration == job.Generation && job.DeletionTimestamp == nil
	return client.ObjectKeyFromObject(job), !isAtRest
})
