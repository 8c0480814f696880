package chaos_test

import (
	"fmt"
	"slices"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// crashes are the failures that the stories have given to programs. Whatever else ends a pod, planned or not, is a disruption
// or the loss of a node, and must not be charged to the program. Nor must the crash of a peer that follows from one.
type crashes struct {
	mutex sync.Mutex
	// pods holds, by job, a pod's name for each crash.
	pods map[string][]string
}

// add comes before the crash.
func (c *crashes) add(pod *corev1.Pod) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	job := pod.Labels[api.JobNameLabel]
	c.pods[job] = append(c.pods[job], pod.Name)
}

func (c *crashes) of(job string) []string {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return slices.Clone(c.pods[job])
}

// check is for every version of a job's status, which keeps only the latest failures.
func (c *crashes) check(object client.Object, _ bool) error {
	job := object.(*api.TrainJob)
	crashed := c.of(job.Name)
	if used := budgetUsed(job.Status); used > len(crashed) {
		return fmt.Errorf("%s has used %d of its restart limit after %d crashes: %+v", job.Name, used, len(crashed), job.Status.Failures)
	}
	for _, failure := range job.Status.Failures {
		if failure.Cause != api.CauseProcess {
			continue
		}
		i := slices.Index(crashed, failure.Pod)
		if failure.Reason == protocol.ReasonPeerLost && !failure.InPlace && !failure.PodReplaced && len(crashed) > 0 {
			// The crashed pod may have gone with its attempt while no leader was there to read its evidence. Its peer stands for it then.
			i = 0
		}
		if i < 0 {
			return fmt.Errorf("%s blames a program that didn't crash: %+v", job.Name, failure)
		}
		crashed = slices.Delete(crashed, i, i+1)
	}
	return nil
}

func budgetUsed(status api.TrainJobStatus) int {
	return lo.SumBy(status.Roles, func(role api.RoleStatus) int { return int(role.Budget.Used) })
}

// expectOnlyCrashesCharged is for a job that has got over a mishap.
func (s *story) expectOnlyCrashesCharged() {
	GinkgoHelper()
	job := s.Get()
	Expect(s.crashes.check(job, false)).To(Succeed())
	if s.twins == 0 {
		// The loss of a twin at the time of a crash would have taken the blame.
		Expect(budgetUsed(job.Status)).To(Equal(len(s.crashes.of(s.Name))), "%s's count against its restart limit: %+v", s.Name, job.Status.Failures)
	}
}

// aboutToCrash waits until a crash would cost a restart, and returns the pod of that index, whose program may then be blamed.
func (s *story) aboutToCrash(index int) *corev1.Pod {
	GinkgoHelper()
	s.awaitSteadyPrograms()
	pod := s.Pod(s.role, index)
	s.crashes.add(pod)
	return pod
}
