package jobs_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = It("A Job that someone deletes, and JobSet makes again, starts no pod beside the old ones", func() {
	ns.WatchPods(func(live []*corev1.Pod) error {
		if len(live) > 2 {
			return fmt.Errorf("%d pods are live", len(live))
		}
		return nil
	})
	job := ns.Submit("remade", twoNodes)
	job.Await(api.PhaseRunning)
	old := job.Pods()
	for _, pod := range old {
		scenario.HoldStop(pod)
	}
	scenario.DeleteJobOf(old[0])
	job.Await(api.PhaseRestarting)
	for _, pod := range old {
		scenario.LetStop(pod)
	}
	job.Await(api.PhaseRunning, scenario.Restarted(1), scenario.InAttempt(2))
})
