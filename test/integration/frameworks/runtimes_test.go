package frameworks_test

import (
	"fmt"
	"maps"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/manifests"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// deciders names, for each shipped runtime, the one role whose programs exit.
var deciders = map[string]string{
	"deepspeed-distributed":       "launcher",
	"jax-distributed":             "node",
	"mpi-distributed":             "launcher",
	"paddle-distributed":          "node",
	"paddle-elastic":              "node",
	"paddle-parameter-server":     "trainer",
	"tensorflow-distributed":      "worker",
	"tensorflow-parameter-server": "chief",
	"torch-distributed":           "node",
	"xgboost-distributed":         "node",
}

func on(runtime string) string {
	spec := fmt.Sprintf("runtimeRef: {name: %s}\ntrainer: {image: 'example.com/train:1', command: [train], numNodes: 2}\n", runtime)
	if runtime == "paddle-elastic" {
		spec += "runPolicy: {elastic: {policy: Manual, minNodes: 2, maxNodes: 3}}\n"
	}
	return spec
}

var _ = Describe("A shipped runtime", func() {
	It("is never missing from these specs", func() {
		Expect(manifests.Runtimes()).To(HaveLen(len(deciders)))
	})

	for _, runtime := range slices.Sorted(maps.Keys(deciders)) {
		Describe(runtime, func() {
			ends := func(job *scenario.Job) {
				GinkgoHelper()
				finish(job, deciders[runtime])
				job.Await(api.PhaseSucceeded, scenario.Restarted(0), HaveField("Failures", BeEmpty()))
				Expect(job.LivePods()).To(BeEmpty())
			}

			It("gives a job with no data no initializer and no claim, and ends it although its servers never exit", func() {
				job := ns.Submit("bare", on(runtime))
				job.Await(api.PhaseRunning)
				Expect(job.JobSet().Spec.ReplicatedJobs).NotTo(ContainElement(HaveField("Name", HaveSuffix("initializer"))))
				Expect(claims()).To(BeEmpty())
				ends(job)
			})

			It("starts no training pod until both downloads have finished, and shares them with every pod", func() {
				ns.WatchPods(func(live []*corev1.Pod) error {
					downloads := func(pod *corev1.Pod) bool { return roleOf(pod) == api.StepDataset || roleOf(pod) == api.StepModel }
					if rest := slices.DeleteFunc(slices.Clone(live), downloads); len(rest) > 0 && len(rest) < len(live) {
						return fmt.Errorf("%s is live during a download", rest[0].Name)
					}
					return nil
				})
				job := ns.Submit("data", on(runtime)+bothDownloads)
				scenario.Exit(job.Pod(api.StepDataset, 0), 0, "")
				job.Await(api.PhaseCreating, scenario.Saying(api.StepModel), Not(scenario.Saying(api.StepDataset)))
				scenario.Exit(job.Pod(api.StepModel, 0), 0, "")
				job.Await(api.PhaseRunning)
				Expect(job.Pods()).To(HaveEach(HaveField("Spec.Volumes", ContainElement(And(
					HaveField("Name", "workspace"), HaveField("PersistentVolumeClaim.ClaimName", "data-workspace"))))))
				ends(job)
			})
		})
	}
})
