package controller

import (
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// cleanUpPeriod is how long after its end a job is likely to have work left: what the last leader didn't live to
// delete, or the job itself by its ttlSecondsAfterFinished, which may be the runtime's and so can't be read here.
const cleanUpPeriod = time.Hour

// prioritizeActiveJobs leaves for last only the jobs that are at rest.
var prioritizeActiveJobs = kube.PrioritizeExisting(func(job *api.TrainJob) (client.ObjectKey, bool) {
	return client.ObjectKeyFromObject(job), !isAtRest(job)
})

func isAtRest(job *api.TrainJob) bool {
	status := &job.Status
	if status.ObservedGeneration != job.Generation || job.DeletionTimestamp != nil || status.Attempt.MayHavePods() {
		return false
	}
	return status.Phase == api.PhaseSuspended || status.EndTime != nil && time.Since(status.EndTime.Time) > cleanUpPeriod
}
