package frameworks_test

import (
	"context"
	"io"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/trainyard-dev/trainyard/internal/controller"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("The controller's rights to Secrets", func() {
	const (
		mpi     = "runtimeRef: {name: mpi-distributed}\ntrainer: {numNodes: 1}\n"
		keyName = "mpi-mpi-ssh-auth"
	)
	key := func() *corev1.Secret {
		GinkgoHelper()
		secret := &corev1.Secret{}
		Expect(ns.Get(keyName, secret)).To(Succeed())
		return secret
	}
	restart := func(job *scenario.Job, count int) {
		GinkgoHelper()
		scenario.Exit(job.Pod("launcher", 0), 1, "")
		job.Await(api.PhaseRunning, scenario.Restarted(count))
	}

	It("are enough to tell that a Secret's name is taken, in every attempt, and to go on when it is free", func() {
		ns.Apply("{apiVersion: v1, kind: Secret, metadata: {name: " + keyName + "}, stringData: {password: theirs}}")
		job := ns.Submit("mpi", mpi)
		taken := scenario.Saying(`Secret "` + keyName + `" is taken`)
		job.Await(api.PhasePending, taken)
		job.Suspend()
		job.Patch("spec: {suspend: false}")
		job.Await(api.PhasePending, taken, scenario.InAttempt(2))
		Consistently(job.JobSet).Should(BeNil())
		Expect(key().Data).To(HaveKey("password"))

		ns.Kubectl("delete", "secret", keyName)
		job.Await(api.PhaseRunning)
		Expect(key().Data).To(HaveKey(corev1.SSHAuthPrivateKey))
	})

	It("are enough to keep a job's key through restarts, and to make it again if it is deleted", func() {
		job := ns.Submit("mpi", mpi)
		job.Await(api.PhaseRunning)
		first := key().UID

		By("restarting with a key that has no record, as v0.1 left it")
		ns.Kubectl("delete", "configmap", keyName+"-record", "--ignore-not-found")
		restart(job, 1)
		Expect(key().UID).To(Equal(first))

		ns.Kubectl("delete", "secret", keyName)
		restart(job, 2)
		second := key().UID

		By("restarting when the namespace may have no more Secrets")
		ns.Apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: secrets}, spec: {hard: {secrets: "1"}}}`)
		Eventually(ns.Kubectl).WithArguments("get", "resourcequota").Should(ContainSubstring("secrets: 1/1"))
		restart(job, 3)
		Expect(key().UID).To(Equal(second))
	})

	It("are enough for a plugin's Secrets", Serial, func() {
		runControllerWith(controllerConfig(), append(plugins.Default(plugins.Options{}), secretsPlugin{}))
		read := func(name string) (secret corev1.Secret) {
			GinkgoHelper()
			Expect(ns.Get(name, &secret)).To(Succeed())
			return secret
		}
		job := ns.Submit("mpi", mpi)
		job.Await(api.PhaseRunning)
		retained, untyped := read("retained"), read("untyped")
		Expect(retained.Data["token"]).To(HaveLen(16))
		Expect(untyped.Data).To(HaveKey("user"))
		restart(job, 1)
		Expect(read("untyped").UID).To(Equal(untyped.UID))

		ns.Kubectl("delete", "trainjob", job.Name, "--cascade=foreground")
		ns.Submit("mpi", mpi).Await(api.PhaseRunning)
		Expect(read("retained").Data).To(Equal(retained.Data))
		Expect(read("untyped").UID).NotTo(Equal(untyped.UID))
	})
})

// secretsPlugin declares Secrets in the ways that MPI's plugin doesn't.
type secretsPlugin struct{}

func (secretsPlugin) Shape(*plan.Plan) {}

func (secretsPlugin) Build(b *framework.Builder) {
	b.AddCompanion(framework.Companion{
		Lifetime: framework.Retained,
		Object:   &corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Name: "retained"}},
		Fill: func(random io.Reader) (map[string][]byte, error) {
			token, err := io.ReadAll(io.LimitReader(random, 16))
			return map[string][]byte{"token": token}, err
		},
	})
	b.AddCompanion(framework.Companion{Lifetime: framework.OfJob, Object: &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"name": "untyped"}, "stringData": map[string]any{"user": "me"},
	}}})
}

func controllerConfig() *rest.Config {
	GinkgoHelper()
	config, err := clientcmd.BuildConfigFromFlags("", scenario.Cluster.ControllerKubeconfig())
	Expect(err).NotTo(HaveOccurred())
	config.QPS = -1
	return config
}

// runControllerWith replaces the controller, until the spec ends, by one with another chain and the rights of that config.
func runControllerWith(rights *rest.Config, chain framework.Chain) {
	GinkgoHelper()
	Expect(scenario.Cluster.StopController(scenario.Ctx)).To(Succeed())
	DeferCleanup(func() { scenario.StartController() })
	mgr, err := manager.New(rights, manager.Options{
		Scheme: controller.NewScheme(), Cache: controller.CacheOptions(nil), Metrics: metricsserver.Options{BindAddress: "0"},
		// Several specs start a controller of the same name in this process.
		Controller: ctrlconfig.Controller{SkipNameValidation: new(true)},
	})
	Expect(err).NotTo(HaveOccurred())
	Expect(controller.Setup(mgr, controller.Options{Chain: chain, Workers: 2, MaxLoad: 1})).To(Succeed())
	ctx, stop := context.WithCancel(scenario.Ctx)
	stopped := make(chan error, 1)
	go func() { stopped <- mgr.Start(ctx) }()
	DeferCleanup(func() {
		stop()
		Expect(<-stopped).To(Succeed())
	})
}
