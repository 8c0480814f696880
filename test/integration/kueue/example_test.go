package kueue_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("examples/queue", func() {
	It("admits its job, and caps the time limits of new jobs", func() {
		older := ns.Submit("older", "runtimeRef: {name: torch-distributed}")
		scenario.Patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: string(ns)}}, `metadata: {labels: {example.com/time-limit: capped}}`)
		job := ns.Follow("queued")
		ns.Kubectl("apply", "--filename", "examples/queue")
		job.Await(api.PhaseRunning)
		Expect(job.Condition(api.ConditionAdmitted)).To(scenario.Saying("ClusterQueue research"))

		refused := MatchError(ContainSubstring("spec.runPolicy.timeLimitSeconds: set it to at most 172800"))
		Eventually(func() error {
			return scenario.Client.Create(scenario.Ctx, &api.TrainJob{
				ObjectMeta: metav1.ObjectMeta{Namespace: string(ns), GenerateName: "unlimited-"},
				Spec:       api.TrainJobSpec{RuntimeRef: api.RuntimeRef{Name: "torch-distributed"}, Suspend: new(true)},
			})
		}).Should(refused)
		Expect(scenario.TryPatch(job.Object(), `spec: {runPolicy: {timeLimitSeconds: 172801}}`)).To(refused)
		job.Patch(`spec: {runPolicy: {timeLimitSeconds: 172800}}`)
		older.Patch(`spec: {suspend: true}`)

		By("bounding how long a pod may go on after it is told to stop")
		lingers := ns.Submit("lingers", "runtimeRef: {name: torch-distributed}\nrunPolicy: {timeLimitSeconds: 600, startTimeoutSeconds: 600}\n"+
			"trainer: {terminationGracePeriodSeconds: 31536000}")
		lingers.Await(api.PhasePending, scenario.Saying("terminationGracePeriodSeconds: set it to at most 1800"))

		By("bounding a job that never runs, because one of its pods can't be placed")
		ns.AddNode("only", nil)
		halfPlaced := func(limits string) string {
			return scenario.Manifest("half-placed", "runtimeRef: {name: torch-distributed}\nrunPolicy: {"+limits+"}\n"+
				"trainer: {numNodes: 2, resourcesPerNode: {requests: {cpu: 20}}, "+scenario.OnOwnNodes+"}", "kueue.x-k8s.io/queue-name: team-a")
		}
		unbounded := MatchError(ContainSubstring("spec.runPolicy.startTimeoutSeconds: set it to at most 14400"))
		Expect(ns.TryApply(halfPlaced("timeLimitSeconds: 1"))).To(unbounded)
		stuck := ns.Follow("half-placed")
		ns.Apply(halfPlaced("timeLimitSeconds: 1, startTimeoutSeconds: 14400"))
		stuck.Await(api.PhasePending, scenario.Because("Unschedulable"))
		Expect(scenario.TryPatch(stuck.Object(), `spec: {runPolicy: {startTimeoutSeconds: null}}`)).To(unbounded)
		stuck.Patch(`spec: {runPolicy: {startTimeoutSeconds: 1}}`)
		stuck.Await(api.PhaseTimeout)
		Expect(stuck.LivePods()).To(BeEmpty())
	})
})
