package jobs_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func image(job *scenario.Job) string { return job.Pod("node", 0).Spec.Containers[0].Image }

var _ = Describe("A suspended job", func() {
	It("has no JobSet if it was created so, and runs when it is resumed", func() {
		job := ns.Submit("later", twoNodes+"suspend: true")
		Expect(job.Await(api.PhaseSuspended).StartTime).To(BeNil())
		Expect(job.JobSet()).To(BeNil())
		job.Patch("spec: {suspend: false}")
		job.Await(api.PhaseRunning)
		Expect(job.Condition(api.ConditionSuspended)).To(And(HaveField("Status", metav1.ConditionFalse), scenario.Because("Resumed")))
	})

	It("gets every pod back, however it exited, with the edits made meanwhile", func() {
		job := ns.Submit("pause", twoNodes)
		job.Await(api.PhaseRunning)
		scenario.Exit(job.Pod("node", 1), 0, "")
		saving := job.Pod("node", 0)
		scenario.HoldStop(saving)
		job.Patch("spec: {suspend: true}")
		job.Await(api.PhaseSuspended, scenario.Because("Stopping"))
		scenario.Exit(saving, 0, "checkpoint saved")
		scenario.LetStop(saving)
		job.Await(api.PhaseSuspended, scenario.Because("Suspended"))
		Expect(job.JobSet()).To(BeNil())

		job.Patch("spec: {trainer: {image: 'second:1', numNodes: 3}}")
		job.Patch("spec: {suspend: false}")
		job.Await(api.PhaseRunning, scenario.OnNodes(3), scenario.Restarted(0), HaveField("Failures", BeEmpty()))
		Expect(image(job)).To(Equal("second:1"))
		Eventually(job.Events).Should(ContainElements(HavePrefix("Suspended:"), HavePrefix("Resumed:")))
	})

	It("resumes as it was after its runtime is edited or deleted, until it is repinned", func() {
		ns.Apply(runtime("", "node"))
		job := ns.Submit("pinned", custom)
		first := job.Await(api.PhaseRunning).RuntimeRevision
		job.Suspend()
		edited := strings.ReplaceAll(runtime("", "node"), "first:1", "second:1")
		ns.Apply(edited)
		job.Patch("spec: {suspend: false}")
		Expect(image(job)).To(Equal("first:1"))

		job.Suspend()
		Expect(scenario.Client.DeleteAllOf(scenario.Ctx, &api.TrainingRuntime{}, ns.In())).To(Succeed())
		job.Patch("spec: {suspend: false}")
		Expect(image(job)).To(Equal("first:1"))

		job.Suspend()
		ns.Apply(edited)
		job.Patch("{metadata: {annotations: {trainyard.dev/repin: now}}, spec: {suspend: false}}")
		Expect(image(job)).To(Equal("second:1"))
		Eventually(func() error { return ns.Get(first, &appsv1.ControllerRevision{}) }).Should(MatchError(ContainSubstring("not found")))
	})

	It("gets its pinned runtime back if someone deletes that", func() {
		job := ns.Submit("robbed", twoNodes+"suspend: true")
		revision := &appsv1.ControllerRevision{}
		Expect(ns.Get(job.Await(api.PhaseSuspended).RuntimeRevision, revision)).To(Succeed())
		Expect(scenario.Client.Delete(scenario.Ctx, revision)).To(Succeed())
		Eventually(func() error { return ns.Get(revision.Name, &appsv1.ControllerRevision{}) }).Should(Succeed())
	})
})
