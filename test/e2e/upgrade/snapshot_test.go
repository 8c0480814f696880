//go:build e2e

package upgrade_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// snapshot is what an upgrade must leave as it is.
type snapshot struct {
	Spec    api.TrainJobSpec
	Phases  []api.Phase
	History api.TrainJobStatus
	// Generations has that of the JobSet, and of each Workload.
	Generations map[types.UID]int64
	Admissions  map[types.UID]*metav1.Condition
	Pods        map[types.UID]podSnapshot
}

type podSnapshot struct {
	Spec       corev1.PodSpec
	Deleted    *metav1.Time
	Containers []corev1.ContainerStatus
	// Log would show a program that a launcher has started again inside its container.
	Log string
}

func snapshotOf(job *scenario.Job) snapshot {
	GinkgoHelper()
	stored := job.Get()
	status := stored.Status
	s := snapshot{
		Spec: stored.Spec, Phases: job.Phases(),
		History: api.TrainJobStatus{
			StartTime: status.StartTime, StartRunningTime: status.StartRunningTime, EndTime: status.EndTime, Clock: status.Clock, Outcome: status.Outcome,
			Restarts: status.Restarts, Failures: status.Failures, BlamedNodes: status.BlamedNodes,
			Nodes: status.Nodes, DesiredNodes: status.DesiredNodes, RuntimeRevision: status.RuntimeRevision, Queue: status.Queue,
			Attempt: api.AttemptStatus{Number: status.Attempt.Number, State: status.Attempt.State},
		},
		Generations: map[types.UID]int64{}, Admissions: map[types.UID]*metav1.Condition{}, Pods: map[types.UID]podSnapshot{},
	}
	for _, role := range status.Roles {
		s.History.Roles = append(s.History.Roles, api.RoleStatus{Name: role.Name, Restarts: role.Restarts, Budget: role.Budget})
	}
	if set := job.JobSet(); set != nil {
		s.Generations[set.UID] = set.Generation
	}
	for _, workload := range job.Workloads() {
		s.Generations[workload.UID] = workload.Generation
		s.Admissions[workload.UID] = meta.FindStatusCondition(workload.Status.Conditions, kueue.WorkloadAdmitted)
	}
	for _, pod := range job.Pods() {
		seen := podSnapshot{Spec: pod.Spec, Deleted: pod.DeletionTimestamp, Containers: pod.Status.ContainerStatuses}
		if pod.Status.Phase == corev1.PodRunning && pod.Spec.Containers[0].Name == "node" {
			var err error
			seen.Log, err = scenario.Log(pod)
			Expect(err).NotTo(HaveOccurred())
		}
		s.Pods[pod.UID] = seen
	}
	return s
}
