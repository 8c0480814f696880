package jobs_test

import (
	"context"
	"encoding/pem"
	"net/http/httptest"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// delayCreation has a webhook keep each creation of a resource in this namespace waiting, until release is called.
// Only the sample, an object of that resource, can be created meanwhile.
func delayCreation(group, resource string, sample client.Object) (waiting func() bool, release func()) {
	GinkgoHelper()
	var delayed atomic.Bool
	released, release := context.WithCancel(scenario.Ctx)
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, request admission.Request) admission.Response {
		if *request.DryRun {
			return admission.Denied("the webhook is in force")
		}
		if request.Name != sample.GetName() {
			delayed.Store(true)
			<-released.Done()
		}
		return admission.Allowed("")
	})})
	DeferCleanup(server.Close)
	DeferCleanup(release)

	configuration := &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: string(ns) + "-" + resource},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name: "delay.test.trainyard.dev",
			ClientConfig: admissionv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: string(ns)}},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{group}, APIVersions: []string{"v1"}, Resources: []string{resource}},
			}},
			SideEffects: ptr.To(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"}, TimeoutSeconds: ptr.To[int32](30),
		}},
	}
	Expect(scenario.Client.Create(scenario.Ctx, configuration)).To(Succeed())
	DeferCleanup(func() error { return scenario.Client.Delete(scenario.Ctx, configuration) })
	Eventually(func() error {
		return scenario.Client.Create(scenario.Ctx, sample.DeepCopyObject().(client.Object), client.DryRunAll)
	}).Should(MatchError(ContainSubstring("the webhook is in force")))
	return delayed.Load, release
}

var _ = It("A Job gets its pods though it took the name of one whose pods were just being made", func() {
	sample := metav1.ObjectMeta{Namespace: string(ns), Name: "sample"}
	podSpec := corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "sample", Image: "none"}}}
	podIsWaiting, releasePods := delayCreation("", "pods", &corev1.Pod{ObjectMeta: sample, Spec: podSpec})
	job := ns.Submit("job", twoNodes+"runPolicy: {restart: {scope: Pod}}")
	Eventually(podIsWaiting).Should(BeTrue())

	first := &batchv1.Job{}
	Expect(ns.Get("job-node-0", first)).To(Succeed())
	Expect(scenario.Client.Delete(scenario.Ctx, first, client.PropagationPolicy(metav1.DeletePropagationBackground))).To(Succeed())
	Eventually(func() (*batchv1.Job, error) {
		second := &batchv1.Job{}
		return second, ns.Get(first.Name, second)
	}).ShouldNot(HaveField("UID", first.UID))

	// The Job controller drops its expectations only if it finds the name free. It races JobSet for that, and each time
	// that it loses costs another 15 s. So JobSet's third Job waits until the Job controller has seen the second go.
	marker := &batchv1.Job{ObjectMeta: sample, Spec: batchv1.JobSpec{Suspend: new(true), Template: corev1.PodTemplateSpec{Spec: podSpec}}}
	jobIsWaiting, releaseJobs := delayCreation("batch", "jobs", marker)
	releasePods()
	Eventually(jobIsWaiting).WithTimeout(45 * time.Second).Should(BeTrue())
	// The Job controller takes its events in order, so it has seen the deletion once it has answered a later one.
	Expect(scenario.Client.Create(scenario.Ctx, marker)).To(Succeed())
	Eventually(func() (*batchv1.Job, error) { return marker, ns.Get(marker.Name, marker) }).Should(HaveField("Status.Conditions", Not(BeEmpty())))
	releaseJobs()

	job.Await(api.PhaseRunning, scenario.InAttempt(1), scenario.Restarted(0))
	Eventually(job.Events).Should(ContainElement(HavePrefix("JobRenewed")))
})
