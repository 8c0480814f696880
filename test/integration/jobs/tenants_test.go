package jobs_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("Another tenant", func() {
	var other scenario.Namespace
	BeforeEach(func() { other = scenario.NewNamespace() })

	It("holds up nobody with more failing jobs than there are workers", func() {
		other.Apply("{apiVersion: v1, kind: Service, metadata: {name: taken}, spec: {ports: [{port: 80}]}}\n---\n" + runtime("network: {subdomain: taken}", "node"))
		for i := range 20 {
			other.Apply(scenario.Manifest(fmt.Sprint("huge-", i), custom+"trainer: {numNodes: 1000}"))
		}
		(&scenario.Job{Namespace: other, Name: "huge-19"}).Await(api.PhasePending, scenario.Saying("is taken"))
		job := ns.Submit("healthy", twoNodes)
		job.Await(api.PhaseRunning)
		job.Finish()
		job.Await(api.PhaseSucceeded)
	})

	It("can't store a value that no controller could decode", func() {
		Expect(other.TryApply(scenario.Manifest("poison", torch+`trainer: {resourcesPerNode: {limits: {cpu: "1e-999999999"}}}`))).
			To(MatchError(ContainSubstring("spec.trainer.resourcesPerNode.limits.cpu")))
	})

	It("can't use this namespace's runtime, or pass its own pod off as a job's", func() {
		ns.Apply(runtime("", "node"))
		job := ns.Submit("same-name", custom)
		other.Submit("same-name", custom).Await(api.PhasePending, scenario.Because("RuntimeNotFound"))

		original := job.Pod("node", 0)
		forged := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: string(other), Name: original.Name, Labels: original.Labels, Annotations: original.Annotations},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "node", Image: "forged:1"}}},
		}
		Expect(scenario.Client.Create(scenario.Ctx, forged)).To(Succeed())
		scenario.Exit(forged, 1, "forged")
		job.Await(api.PhaseRunning)
		job.Finish()
		job.Await(api.PhaseSucceeded, scenario.Restarted(0))
		Expect(other.Get(forged.Name, forged)).To(Succeed())
	})
})
