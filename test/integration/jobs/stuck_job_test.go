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

// holdPods has a webhook keep the creation of pods in this namespace waiting, until release is called.
func holdPods() (holding func() bool, release func()) {
	GinkgoHelper()
	var held atomic.Bool
	released, release := context.WithCancel(scenario.Ctx)
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, request admission.Request) admission.Response {
		if *request.DryRun {
			return admission.Denied("the webhook is in force")
		}
		held.Store(true)
		<-released.Done()
		return admission.Allowed("")
	})})
	DeferCleanup(server.Close)
	DeferCleanup(release)

	configuration := &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: string(ns)},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name: "hold.test.trainyard.dev",
			ClientConfig: admissionv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: string(ns)}},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
			SideEffects: ptr.To(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"}, TimeoutSeconds: ptr.To[int32](30),
		}},
	}
	Expect(scenario.Client.Create(scenario.Ctx, configuration)).To(Succeed())
	DeferCleanup(func() error { return scenario.Client.Delete(scenario.Ctx, configuration) })
	Eventually(func() error {
		return scenario.Client.Create(scenario.Ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: string(ns), Name: "trial"},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "trial", Image: "none"}}},
		}, client.DryRunAll)
	}).Should(MatchError(ContainSubstring("the webhook is in force")))
	return held.Load, release
}

var _ = It("A Job gets its pods though it took the name of one whose pods were just being made", func() {
	holding, release := holdPods()
	job := ns.Submit("job", twoNodes+"runPolicy: {restart: {scope: Pod}}")
	Eventually(holding).Should(BeTrue())

	first := &batchv1.Job{}
	Expect(ns.Get("job-node-0", first)).To(Succeed())
	Expect(scenario.Client.Delete(scenario.Ctx, first, client.PropagationPolicy(metav1.DeletePropagationBackground))).To(Succeed())
	Eventually(func() (*batchv1.Job, error) {
		second := &batchv1.Job{}
		return second, ns.Get(first.Name, second)
	}).ShouldNot(HaveField("UID", first.UID))
	release()

	// JobSet may make the Job again before the Job controller has found the name free, and again, until
	// that gives up waiting after five minutes.
	Eventually(job.Status).WithTimeout(6 * time.Minute).Should(And(HaveField("Phase", api.PhaseRunning), scenario.InAttempt(1)))
})
