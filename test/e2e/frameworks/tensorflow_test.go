//go:build e2e

package frameworks_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("TensorFlow", Label("tensorflow"), func() {
	It("trains on two mirrored workers whose names resolve late", func() {
		job := submitAheadOfDNS(example(scenario.NewNamespace(), "tensorflow/mirrored"), 2, 10*time.Second)
		succeeds(job)
		learnedTogether(logs(job, "worker"), 2)
	})

	It("succeeds when the chief exits, and stops the servers and workers that never would", func() {
		object := example(scenario.NewNamespace(), "tensorflow/parameter-server")
		object.Spec.Roles, object.Spec.Workspace = nil, nil
		job := submit(object)
		succeeds(job)

		log := logs(job, "chief")
		Expect(log).To(ContainSubstring("weights_on=/job:ps/"))
		learnedTogether(log, 1)
	})

	It("waits for an evaluator whose completePolicy is All", func() {
		object := example(scenario.NewNamespace(), "tensorflow/parameter-server")
		object.Spec.Trainer.NumNodes = new(int32(1))
		// The evaluator looks where the chief doesn't write, so it lasts until this spec moves the file.
		object.Spec.Roles[0].Args = []string{"--result=/workspace/output/moved.npy"}
		job := submit(object)
		job.AwaitPod("chief", 0, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded })
		Consistently(job.Status).Should(HaveField("Phase", api.PhaseRunning))

		job.Namespace.Kubectl("exec", job.Pod("evaluator", 0).Name, "--", "mv", "/workspace/output/weights.npy", "/workspace/output/moved.npy")
		succeeds(job)
		learnedTogether(logs(job, "chief", "evaluator"), 2)
	})
})
