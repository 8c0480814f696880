package frameworks_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = It("A new attempt makes its companions anew, and replaces none of a later attempt's", Serial, func() {
	// The shipped role may not list or delete Secrets.
	runControllerWith(scenario.Cluster.Config, append(plugins.Default(plugins.Options{}), perAttemptPlugin{}))
	job := ns.Submit("train", "runtimeRef: {name: torch-distributed}\ntrainer: {numNodes: 1}\n")
	read := func() (*corev1.ConfigMap, *corev1.Secret) {
		GinkgoHelper()
		settings, token := &corev1.ConfigMap{}, &corev1.Secret{}
		Expect(ns.Get("train-settings", settings)).To(Succeed())
		Expect(ns.Get("token", token)).To(Succeed())
		return settings, token
	}
	job.Await(api.PhaseRunning)
	firstSettings, firstToken := read()
	scenario.Exit(job.Pod("node", 0), 1, "")
	job.Await(api.PhaseRunning, scenario.InAttempt(2))
	settings, token := read()
	Expect(settings.UID).NotTo(Equal(firstSettings.UID))
	Expect(token.UID).NotTo(Equal(firstToken.UID))

	By("starting attempt 3 beside the objects of attempt 4, as a controller would whose cached job is behind")
	job.Suspend()
	for _, object := range []client.Object{settings, token} {
		Eventually(ns.Get).WithArguments(object.GetName(), object).Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
		object.GetLabels()[api.AttemptLabel] = "4"
		object.SetResourceVersion("")
		Expect(scenario.Client.Create(scenario.Ctx, object)).To(Succeed())
	}
	ns.Kubectl("annotate", "configmap", "token-record", "--overwrite", "trainyard.dev/secret-attempt=4")
	job.Patch("spec: {suspend: false}")
	job.Await(api.PhaseRunning, scenario.InAttempt(3))
	lastSettings, lastToken := read()
	Expect(lastSettings.UID).To(Equal(settings.UID))
	Expect(lastToken.UID).To(Equal(token.UID))
})

// perAttemptPlugin gives each attempt a ConfigMap and a Secret of its own.
type perAttemptPlugin struct{}

func (perAttemptPlugin) Shape(*plan.Plan) {}

func (perAttemptPlugin) Watches(*plan.Plan) []schema.GroupVersionKind {
	return []schema.GroupVersionKind{corev1.SchemeGroupVersion.WithKind("ConfigMap"), corev1.SchemeGroupVersion.WithKind("Secret")}
}

func (perAttemptPlugin) Build(b *framework.Builder) {
	b.AddConfigMap("settings", map[string]string{"mode": "fast"})
	b.AddCompanion(framework.Companion{Lifetime: framework.OfAttempt, Object: &corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Name: "token"},
	}})
}
