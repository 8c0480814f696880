// Package release_test installs, upgrades and uninstalls the chart with real Helm. Its pods are simulated, so the
// controller runs beside the API server, with the installed Deployment's flags and its ServiceAccount's rights.
package release_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestRelease(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Release")
}

// home is the release's namespace. The cluster's audit log has the requests of its ServiceAccounts.
const home scenario.Namespace = "trainyard-system"

// A cluster holds one release, so the specs take turns in one process.
var _ = Describe("A release", Ordered, ContinueOnFailure, func() {
	BeforeAll(func() {
		c, err := cluster.Start(scenario.Ctx, cluster.Options{})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(func() { Expect(c.Stop(scenario.Ctx)).To(Succeed()) })
		scenario.Connect(c, false)
		// "go run" links only if the code has changed.
		scenario.Run("go", "run", "-exec", "install -D -t '"+filepath.Dir(c.ControllerProgram())+"'", "./cmd/trainyard-controller")
		applyCRDs("--kustomize=manifests/base/crds")
		chart = localCopy()
	})
	AfterEach(func() {
		Expect(scenario.Cluster.StopController(scenario.Ctx)).To(Succeed())
		scenario.Run("helm", "uninstall", "trainyard", "--namespace", string(home), "--ignore-not-found")
		const kinds = "pods,roles,rolebindings,clusterroles,clusterrolebindings,validatingwebhookconfigurations,clustertrainingruntimes"
		Eventually(home.Kubectl).WithArguments("get", kinds, "--all-namespaces", "--output=name").ShouldNot(ContainSubstring("trainyard"))
	})

	Context("that watches some namespaces", watchedNamespaces)
	Context("with other values", otherValues)
})

func applyCRDs(source string) {
	GinkgoHelper()
	scenario.Run("kubectl", "apply", "--server-side", "--force-conflicts", source)
	scenario.Run("kubectl", "wait", "--for=condition=Established", "customresourcedefinitions", "--all")
}

// chart is the localCopy.
var chart string

// localCopy copies the chart, and points its webhooks at the controller's port, since no Service leads there.
func localCopy() string {
	GinkgoHelper()
	folder := filepath.Join(GinkgoT().TempDir(), "trainyard")
	scenario.Run("cp", "--recursive", "--dereference", "charts/trainyard", folder)
	file := filepath.Join(folder, "base", "webhook", "webhook.yaml")
	text, err := os.ReadFile(file)
	Expect(err).NotTo(HaveOccurred())
	text = regexp.MustCompile(`service: \{.*path: (.*)\}`).ReplaceAll(text, []byte("url: https://"+webhookAddress()+"$1"))
	Expect(string(text)).NotTo(ContainSubstring("service:"))
	Expect(os.WriteFile(file, text, 0o600)).To(Succeed())
	return folder
}

func webhookAddress() string {
	GinkgoHelper()
	port, err := scenario.Cluster.Port(scenario.Ctx, "controller-webhook")
	Expect(err).NotTo(HaveOccurred())
	return "localhost:" + port
}

// tryInstall installs or upgrades the release.
func tryInstall(flags ...string) error {
	args := []string{"upgrade", "--install", "trainyard", chart, "--namespace", string(home), "--create-namespace", "--wait", "--timeout=2m"}
	_, err := cluster.Output(scenario.Cluster.Command(scenario.Ctx, "helm", append(args, flags...)...))
	return err
}

func install(flags ...string) {
	GinkgoHelper()
	Expect(tryInstall(flags...)).To(Succeed())
}

func deployment() *appsv1.Deployment {
	GinkgoHelper()
	installed := &appsv1.Deployment{}
	Expect(home.Get("trainyard-controller", installed)).To(Succeed())
	return installed
}

// startController starts the installed controller, or starts it again, and waits until the API server heeds its webhook.
// mounts are pairs of a folder in the pod and the one that stands in for it.
func startController(jobs scenario.Namespace, mounts ...string) {
	GinkgoHelper()
	config, err := clientcmd.LoadFromFile(scenario.Cluster.Kubeconfig())
	Expect(err).NotTo(HaveOccurred())
	config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo].Token = strings.TrimSpace(home.Kubectl("create", "token", "trainyard-controller"))
	Expect(clientcmd.WriteToFile(*config, scenario.Cluster.ControllerKubeconfig())).To(Succeed())

	container := deployment().Spec.Template.Spec.Containers[0]
	expand := strings.NewReplacer(append(mounts, "$(POD_NAMESPACE)", string(home), "$(INITIALIZER_IMAGE)", container.Image)...)
	var flags []string
	for _, arg := range container.Args {
		// The cluster's own addresses keep it on loopback.
		if !strings.Contains(arg, "-address=") {
			flags = append(flags, expand.Replace(arg))
		}
	}
	Expect(scenario.Cluster.StartController(scenario.Ctx, flags...)).To(Succeed())
	Eventually(submitFaultyJob).WithArguments(jobs).Should(MatchError(ContainSubstring("not a kind of runtime")))
}

// submitFaultyJob makes a dry run of a job that only the webhook refuses.
func submitFaultyJob(ns scenario.Namespace) error {
	job := &api.TrainJob{ObjectMeta: metav1.ObjectMeta{Namespace: string(ns), Name: "faulty"}}
	job.Spec.RuntimeRef = api.RuntimeRef{Name: "any", Kind: new("Unknown")}
	return scenario.Client.Create(scenario.Ctx, job, client.DryRunAll)
}

func contentOf(path string) string {
	GinkgoHelper()
	text, err := os.ReadFile(path)
	Expect(err).NotTo(HaveOccurred())
	return string(text)
}

// watchForRefusals returns a function that lists the controller's requests which RBAC has refused since this call.
func watchForRefusals() func() []string {
	from := len(contentOf(scenario.Cluster.AuditLog()))
	return func() []string {
		GinkgoHelper()
		requests := contentOf(scenario.Cluster.AuditLog())[from:]
		Expect(strings.Contains(requests, `"authorization.k8s.io/decision":"allow"`)).To(BeTrue(), "the audit log has none of its requests")
		return regexp.MustCompile(`.*"authorization.k8s.io/decision":"forbid".*`).FindAllString(requests, -1)
	}
}
