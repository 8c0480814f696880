//go:build e2e

package frameworks_test

import (
	"regexp"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("PaddlePaddle", Label("paddle"), func() {
	It("trains collectively on two pods whose names resolve late", func() {
		job := submitAheadOfDNS(example(scenario.NewNamespace(), "paddle/collective"), 2, 2*time.Second)
		succeeds(job)
		learnedTogether(logs(job, "node"), 2)
	})

	const useLauncher = "start this script with python -m paddle.distributed.launch"
	failsSaying := func(object *api.TrainJob, remedy string) {
		GinkgoHelper()
		object.Spec.RunPolicy = &api.RunPolicy{Restart: &api.Restart{Policy: ptr.To(api.RestartNever)}}
		Expect(submit(object).Await(api.PhaseFailed).Failures).To(ContainElement(scenario.Saying(remedy)))
	}

	DescribeTable("fails with the remedy where each pod would train alone", func(script string) {
		object := example(scenario.NewNamespace(), "paddle/collective")
		object.Spec.Trainer.Command, object.Spec.Trainer.Args = []string{"sh", "-c", script}, nil
		failsSaying(object, useLauncher)
	},
		Entry("under plain python", "python /scripts/train.py"),
		Entry("when it only splits its data", `python -c 'import paddle; paddle.io.DistributedBatchSampler([1, 2], 1)'`),
		Entry("when it spawns its workers", `python -c 'import paddle; paddle.distributed.spawn(print, nprocs=2)'`),
	)

	DescribeTable("fails with the remedy where Fleet would train a static graph alone in each pod", func(remedy string, command ...string) {
		object := example(scenario.NewNamespace(), "paddle/collective")
		object.Spec.Trainer.Image = ptr.To("paddlepaddle/paddle:2.6.2")
		object.Spec.Trainer.Command = command
		object.Spec.Trainer.Args = []string{"import paddle; paddle.enable_static(); paddle.distributed.fleet.init(is_collective=True)"}
		failsSaying(object, remedy)
	},
		Entry("under plain python", useLauncher, "python", "-c"),
		Entry("in isolated mode", "python without -I", "python", "-Ic"),
		Entry("in an isolated child of a script that imports Paddle", "python without -I",
			"python", "-c", `import paddle, subprocess, sys; sys.exit(subprocess.call([sys.executable, "-Ic", sys.argv[1]]))`),
	)

	It("trains collectively when a script starts the launcher", func() {
		object := example(scenario.NewNamespace(), "paddle/collective")
		object.Spec.Trainer.Command, object.Spec.Trainer.Args = []string{"sh", "-c", "python -m $LAUNCHER /scripts/train.py"}, nil
		object.Spec.Trainer.Env = append(object.Spec.Trainer.Env, corev1.EnvVar{Name: "LAUNCHER", Value: "paddle.distributed.launch"})
		job := submit(object)
		succeeds(job)
		learnedTogether(logs(job, "node"), 2)
	})

	It("trains through two parameter servers, and ends with its trainers", func() {
		job := submitAheadOfDNS(example(scenario.NewNamespace(), "paddle/parameter-server"), 4, 2*time.Second)
		succeeds(job)
		// Each trainer sees half of the classes.
		Expect(values(logs(job, "trainer"), "test_accuracy")).To(And(HaveLen(2), HaveEach(BeNumerically(">", 0.85))))
	})

	It("grows from 2 nodes to 3 in place, and resumes from its checkpoint", func() {
		object := example(scenario.NewNamespace(), "paddle/elastic")
		// Older launchers would strip this name's first letters from etcd's address.
		object.Name = "detect"
		// Two nodes train too slowly to finish before the third joins, however busy the machine is.
		object.Spec.Trainer.Command = []string{"python", "-m", "paddle.distributed.launch", "sh", "-c"}
		object.Spec.Trainer.Args = []string{
			`[ "$PADDLE_TRAINERS_NUM" = 3 ] || pause=1; exec python -u /scripts/train.py --steps=300 --step-seconds="${pause:-0}"`,
		}
		job := submit(object)
		first := []*corev1.Pod{job.Pod("node", 0), job.Pod("node", 1)}
		for _, pod := range first {
			Eventually(scenario.Log).WithArguments(pod).Should(MatchRegexp(`step=\d+ world_size=2`))
		}

		job.Scale(3)
		job.Await(api.PhaseRunning, scenario.OnNodes(3))
		succeeds(job)
		Expect(job.Phases()).To(ContainElement(api.PhaseScaling))
		learnedTogether(logs(job, "node"), 3)

		// On a busy machine the first pod may have trained alone, and resumed once before.
		regrouped := regexp.MustCompile(`resumed step=\d+ rank=\d world_size=3`)
		var reached, resumed []float64
		for _, pod := range first {
			Expect(job.Pods()).To(ContainElement(And(HaveField("UID", pod.UID),
				HaveField("Status.ContainerStatuses", ConsistOf(HaveField("RestartCount", BeZero()))))))
			log, err := scenario.Log(pod)
			Expect(err).NotTo(HaveOccurred())
			Expect(log).To(And(MatchRegexp(regrouped.String()), ContainSubstring("step=300 world_size=3")))
			reached = append(reached, slices.Max(values(regrouped.Split(log, 2)[0], "step")))
			resumed = append(resumed, values(regrouped.FindString(log), "step")...)
		}
		// Rank 0 logs a step once it has saved it.
		Expect(resumed).To(HaveEach(BeNumerically(">=", slices.Min(reached))))
	})
})
