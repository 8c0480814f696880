//go:build e2e

package recovery_test

import (
	"fmt"
	"regexp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// The workers add up a one from each, and then never talk again. So they notice no peer leave, as under NCCL.
var _ = DescribeTable("A job is resized from 2 to 3 to 2, and keeps its surviving pods", func(runtime, role, command string) {
	job := job{runtime: runtime, role: role, trainer: "numNodes: 2, " + command, runPolicy: "elastic: {policy: Manual, minNodes: 2, maxNodes: 3}"}.submit()
	survivors := []*corev1.Pod{job.Pod(role, 0), job.Pod(role, 1)}
	var sums []string
	for _, size := range []int{2, 3, 2} {
		job.Scale(size)
		sums = append(sums, fmt.Sprint("sum=", size))
		for _, pod := range survivors {
			Eventually(func() ([]string, error) {
				log, err := scenario.Log(pod)
				return regexp.MustCompile(`sum=\d`).FindAllString(log, -1), err
			}).Should(Equal(sums))
		}
		job.Await(api.PhaseRunning, scenario.OnNodes(size))
	}
	Expect(job.Status()).To(And(scenario.Restarted(0), scenario.InAttempt(1), failures()))
	Expect(uids(job.LivePods()...)).To(ConsistOf(uids(survivors...)))
},
	Entry("PyTorch", "torch-distributed", "node", "numProcPerNode: 1, command: [torchrun, /app/add_up.py, torch]"),
	// These two catch SIGTERM and go on, so each resize takes the whole grace period.
	Entry("TensorFlow", "tensorflow-distributed", "worker", "terminationGracePeriodSeconds: 2, command: [python, /app/add_up.py, tensorflow]"),
	Entry("JAX", long, "jax-distributed", "node", "terminationGracePeriodSeconds: 2, command: [python, /app/add_up.py, jax]"),
)
