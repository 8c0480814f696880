//go:build e2e

// Package install_test follows docs/install.md on real nodes, with the real chart and image.
package install_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestInstall(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Install")
}

const (
	// home is not the namespace that the manifests name, which shows that the chart moves all of them.
	home = "training-platform"
	// ns is the one namespace that the release watches.
	ns scenario.Namespace = "default"
	// The image has both names. The first is the default of the chart and of the manifests.
	firstImage, nextImage = "trainyard.dev/trainyard:dev", "mirror.invalid/trainyard:2"

	helmInstall = "helm upgrade --install trainyard charts/trainyard --namespace " + home + " --wait --reset-then-reuse-values"
)

// try runs a command, whose words hold no spaces, at the root of the repository.
func try(command string) (string, error) {
	words := strings.Fields(command)
	cmd := scenario.Cluster.Command(scenario.Ctx, words[0], words[1:]...)
	cmd.Dir = scenario.Cluster.Root
	text, err := cmd.CombinedOutput()
	return string(text), err
}

func run(command string) string {
	GinkgoHelper()
	text, err := try(command)
	Expect(err).NotTo(HaveOccurred(), "%s\n%s", command, text)
	return text
}

func refusal(command string) string {
	GinkgoHelper()
	text, err := try(command)
	Expect(err).To(HaveOccurred(), "%s\n%s", command, text)
	return text
}

func controllers() []corev1.Pod {
	GinkgoHelper()
	var pods corev1.PodList
	Expect(scenario.Client.List(scenario.Ctx, &pods, client.MatchingLabels{"app.kubernetes.io/name": "trainyard"})).To(Succeed())
	return pods.Items
}

// expectHealthy waits until the two replicas of an image are the only ones, and the API server heeds them.
func expectHealthy(image string) {
	GinkgoHelper()
	Eventually(controllers).Should(And(HaveLen(2), HaveEach(And(
		HaveField("Spec.Containers", ConsistOf(HaveField("Image", image))),
		HaveField("Status.ContainerStatuses", ConsistOf(HaveField("Ready", true))),
	))))
	for _, pod := range controllers() {
		Expect(pod.Status.ContainerStatuses[0].RestartCount).To(BeZero())
		Expect(scenario.Log(&pod)).NotTo(ContainSubstring("forbidden"))
	}
	expectWebhook()
}

func expectWebhook() {
	GinkgoHelper()
	invalid := &api.TrainJob{ObjectMeta: metav1.ObjectMeta{Namespace: string(ns), Name: "invalid"}}
	invalid.Spec = api.TrainJobSpec{RuntimeRef: api.RuntimeRef{Name: "torch-distributed"}, Roles: []api.Role{{Name: "unheard-of"}}}
	Eventually(func() error { return scenario.Client.Create(scenario.Ctx, invalid.DeepCopy(), client.DryRunAll) }).
		Should(MatchError(ContainSubstring("unheard-of")))
}

// containers identifies every run of a program in the job.
func containers(job *scenario.Job) []string {
	var ids []string
	for _, pod := range job.LivePods() {
		Expect(pod.DeletionTimestamp).To(BeNil())
		ids = append(ids, pod.Status.ContainerStatuses[0].ContainerID)
	}
	return ids
}

// reportsProgress posts progress as the job's program would, and waits for it in the status.
func reportsProgress(job *scenario.Job, percentage int) {
	GinkgoHelper()
	const post = `. /tmp/env; curl --silent --fail --oauth2-bearer "$(cat $KUBEFLOW_TRAINER_SERVER_TOKEN)" --data "$0" $KUBEFLOW_TRAINER_SERVER_URL`
	job.Namespace.Kubectl("exec", job.Pod("node", 1).Name, "--", "sh", "-c", post, fmt.Sprintf(`{"trainerStatus": {"progressPercentage": %d}}`, percentage))
	job.Await(api.PhaseRunning, HaveField("ProgressSummary.Done", fmt.Sprintf("%d%%", percentage)))
}

var _ = BeforeSuite(func() {
	c, err := cluster.Start(scenario.Ctx, cluster.Options{Real: true})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { Expect(c.Stop(scenario.Ctx)).To(Succeed()) })
	scenario.Connect(c, true)
	SetDefaultEventuallyTimeout(2 * time.Minute)
	scenario.LoadImage(c.Root, "v1.2.3", firstImage, nextImage)
})

var _ = JustAfterEach(func() {
	if CurrentSpecReport().Failed() {
		GinkgoWriter.Println(try("kubectl get pods,events --all-namespaces"))
		for _, pod := range controllers() {
			GinkgoWriter.Println(scenario.Log(&pod))
		}
	}
})

var _ = Describe("A platform team", Ordered, func() {
	var job *scenario.Job
	var started []string

	BeforeAll(func() {
		By("installing the chart")
		run("kubectl create namespace " + home)
		run("kubectl label namespace " + home + " pod-security.kubernetes.io/enforce=restricted")
		run(helmInstall + " --set watchNamespaces={" + string(ns) + "},webhook.failurePolicy=Fail")
		expectHealthy(firstImage)

		By("submitting a job that runs until it is told to finish")
		job = ns.Submit("long", `runtimeRef: {name: jax-distributed}
trainer:
  numNodes: 2
  image: `+cluster.BaseImage+`
  command: [sh, -c, "until [ -e /tmp/finish ]; do export -p >/tmp/env.new; mv /tmp/env.new /tmp/env; sleep 0.2; done"]`)
	})

	It("installs the chart under the restricted Pod Security level, for one namespace and failing closed, and runs a job", func() {
		Expect(controllers()[0].Spec.NodeName).NotTo(Equal(controllers()[1].Spec.NodeName))
		job.Await(api.PhaseRunning, scenario.OnNodes(2))
		started = containers(job)
		Expect(started).To(HaveLen(2))
		Eventually(job.Condition).WithArguments(api.ConditionAgentsConnected).Should(scenario.Because("Connected"))
	})

	It("loses the leader, and the agents find the other replica", func() {
		holder := run("kubectl get lease trainyard-controller --output jsonpath={.spec.holderIdentity} --namespace " + home)
		leader, _, _ := strings.Cut(holder, "_")
		run("kubectl delete pod --namespace " + home + " " + leader)
		reportsProgress(job, 25)
		expectHealthy(firstImage)
	})

	It("finds the other programs in the image", func() {
		inside := "kubectl exec --namespace " + home + " deployment/trainyard-controller -- "
		Expect(run(inside + "trainyard version")).To(ContainSubstring("v1.2.3"))
		Expect(refusal(inside + "trainyard-initializer dataset")).To(ContainSubstring("STORAGE_URI"))
	})

	It("is told to upgrade the CRDs first, and how", func() {
		crd := &unstructured.Unstructured{}
		crd.SetGroupVersionKind(schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"})
		crd.SetName("trainjobs.trainyard.dev")
		older := `[{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/blamedNodes"}]`
		Expect(scenario.Client.Patch(scenario.Ctx, crd, client.RawPatch(types.JSONPatchType, []byte(older)))).To(Succeed())
		Expect(refusal(helmInstall)).To(And(ContainSubstring("trainjobs.trainyard.dev"), ContainSubstring("kubectl apply --server-side")))
		run("kubectl apply --server-side --force-conflicts --kustomize manifests/base/crds")
	})

	It("upgrades in the middle of the job, to a mirror and another port, and no pod notices", func() {
		run(helmInstall + " --set global.imageRegistry=mirror.invalid,image.tag=2,webhook.port=10443")
		expectHealthy(nextImage)

		By("seeing that a new controller has taken the job over")
		job.Patch("spec: {runPolicy: {timeLimitSeconds: 86400}}")
		reportsProgress(job, 50)
		job.Await(api.PhaseRunning, scenario.Restarted(0), scenario.InAttempt(1))
		Expect(containers(job)).To(ConsistOf(started))
	})

	It("moves to the host's network, where the API server and the agents find it", func() {
		run("kubectl label namespace " + home + " --overwrite pod-security.kubernetes.io/enforce=privileged")
		// The test's nodes share one network, so it has room for one replica.
		run(helmInstall + " --set hostNetwork=true,replicas=1,metrics.port=10444,health.port=10445")
		Eventually(controllers).Should(ConsistOf(HaveField("Spec.HostNetwork", true)))
		expectWebhook()
		reportsProgress(job, 75)
	})

	It("uninstalls, and keeps the CRDs and the running job", func() {
		run("helm uninstall trainyard --wait --namespace " + home)
		Eventually(controllers).Should(BeEmpty())
		Expect(run("kubectl get clusterroles,clusterrolebindings,validatingwebhookconfigurations,clustertrainingruntimes,trainingruntimes --output name")).
			NotTo(ContainSubstring("trainyard"))
		Expect(job.Status().Phase).To(Equal(api.PhaseRunning))
		Expect(containers(job)).To(ConsistOf(started))
	})

	It("installs again with kustomize, and the same pods finish the job", func() {
		run("kubectl apply --server-side --kustomize manifests")
		expectHealthy(firstImage)
		Expect(containers(job)).To(ConsistOf(started))
		for _, pod := range job.LivePods() {
			run("kubectl exec --namespace " + string(ns) + " " + pod.Name + " -- touch /tmp/finish")
		}
		job.Await(api.PhaseSucceeded, scenario.Restarted(0))
		phases := job.Phases()
		Expect(phases[:len(phases)-1]).To(HaveEach(BeElementOf(api.PhasePending, api.PhaseCreating, api.PhaseRunning, api.PhaseTerminating)))
	})

	It("is told by name that JobSet is missing, by the chart and by the controller", func() {
		run("kubectl delete customresourcedefinition jobsets.jobset.x-k8s.io")
		Expect(refusal(helmInstall + " --take-ownership")).To(ContainSubstring("this cluster has no JobSet"))
		run(helmInstall + " --take-ownership --dry-run=server --set checks.jobSet=false")
		run("kubectl rollout restart --namespace trainyard-system deployment/trainyard-controller")
		Eventually(controllers).Should(ContainElement(HaveField("Status.ContainerStatuses", ContainElement(
			HaveField("LastTerminationState.Terminated", HaveValue(scenario.Saying("this cluster has no JobSet")))))))
	})
})
