package install_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-cmp/cmp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

const chart = "charts/trainyard"

// objects holds the documents of a stream by KIND/NAME. For those that each watched namespace gets, /NAMESPACE follows.
type objects map[string]map[string]any

func parse(stream string) objects {
	GinkgoHelper()
	all := objects{}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(stream)); ; {
		var object unstructured.Unstructured
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return all
		}
		Expect(err).NotTo(HaveOccurred())
		if object.Object != nil {
			key := object.GetKind() + "/" + object.GetName()
			if object.GetName() == "trainyard-jobs" {
				key += "/" + object.GetNamespace()
			}
			Expect(all).NotTo(HaveKey(key))
			all[key] = object.Object
		}
	}
}

// typed returns one of the objects, which must be there and have no unknown field.
func typed[T any](all objects, key string) *T {
	GinkgoHelper()
	Expect(all[key]).NotTo(BeNil(), "there is no %s", key)
	object := new(T)
	Expect(runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(all[key], object, true)).To(Succeed())
	return object
}

func (o objects) deployment() *appsv1.Deployment {
	GinkgoHelper()
	return typed[appsv1.Deployment](o, "Deployment/trainyard-controller")
}

var standardLabels = map[string]string{
	"app.kubernetes.io/name": "trainyard", "app.kubernetes.io/instance": "trainyard", "app.kubernetes.io/version": "dev",
	"app.kubernetes.io/managed-by": "Helm", "helm.sh/chart": "trainyard-0.2.0-dev",
}

// labelled adds the standard labels where the chart does.
func (o objects) labelled() objects {
	GinkgoHelper()
	for key, object := range o {
		for name, value := range standardLabels {
			if !strings.HasPrefix(key, "CustomResourceDefinition/") {
				Expect(unstructured.SetNestedField(object, value, "metadata", "labels", name)).To(Succeed())
			}
			if strings.HasPrefix(key, "Deployment/") {
				Expect(unstructured.SetNestedField(object, value, "spec", "template", "metadata", "labels", name)).To(Succeed())
			}
		}
	}
	return o
}

func template(flags ...string) string {
	GinkgoHelper()
	return scenario.Run("helm", append([]string{"template", "trainyard", chart, "--namespace=trainyard-system"}, flags...)...)
}

// kustomize builds folders of the repository. The namespace is left out, since no chart can hold its own.
func kustomize(folders ...string) objects {
	GinkgoHelper()
	var stream string
	for _, folder := range folders {
		stream += "---\n" + scenario.Run("kubectl", "kustomize", folder)
	}
	all := parse(stream)
	delete(all, "Namespace/trainyard-system")
	return all.labelled()
}

const monitoring = "--set=monitoring.serviceMonitor.enabled=true,monitoring.alerts.enabled=true,monitoring.dashboard.enabled=true"

var _ = Describe("The chart", func() {
	DescribeTable("installs the same as kustomize, with Helm's standard labels", func(flag string, folders ...string) {
		want := kustomize(folders...)
		Expect(want).To(HaveKey("Deployment/trainyard-controller"))
		Expect(cmp.Diff(want, parse(template(flag)))).To(BeEmpty())
	},
		Entry("by default", "--include-crds", "manifests/base/crds", "manifests"),
		Entry("with monitoring", monitoring, "manifests", "manifests/base/monitoring"),
	)

	It("changes the initializers' image with the controller's, as an overlay does", func() {
		overlay := GinkgoT().TempDir()
		base, err := filepath.Rel(overlay, filepath.Join(scenario.Cluster.Root, "manifests"))
		Expect(err).NotTo(HaveOccurred())
		Expect(os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), []byte("resources: ["+base+"]\n"+
			"images: [{name: trainyard.dev/trainyard, newName: registry.example.com/trainyard, newTag: v1}]"), 0o600)).To(Succeed())

		got := parse(template("--set=image.repository=registry.example.com/trainyard,image.tag=v1")).deployment()
		Expect(cmp.Diff(kustomize(overlay).deployment(), got)).To(BeEmpty())
		Expect(got.Spec.Template.Spec.Containers[0].Env).To(ContainElement(corev1.EnvVar{Name: "INITIALIZER_IMAGE", Value: "registry.example.com/trainyard:v1"}))
	})

	It("carries every value to its place, in any namespace", func() {
		stream := template("--namespace=2030", monitoring, "--values=test/integration/install/testdata/values.yaml",
			"--set=watchNamespaces={a},certManager.enabled=true,networkPolicy.enabled=true")
		Expect(stream).NotTo(MatchRegexp("trainyard-system|kueue-system|kind: ClusterTrainingRuntime"))
		all := parse(stream)
		Expect(all["ClusterRoleBinding/trainyard-kueue"]["subjects"]).To(ConsistOf(map[string]any{"kind": "ServiceAccount", "name": "queuer", "namespace": "queues"}))
		for _, key := range []string{"ServiceMonitor/trainyard", "PrometheusRule/trainyard", "ConfigMap/trainyard-dashboard"} {
			Expect(all[key]["metadata"]).To(And(HaveKeyWithValue("namespace", "2030"), HaveKeyWithValue("labels", HaveKeyWithValue("release", "metrics"))))
		}

		for key, object := range all {
			Expect((&unstructured.Unstructured{Object: object}).GetLabels()).To(And(HaveKeyWithValue("cost-center", "research"), HaveKey("helm.sh/chart")), key)
		}
		Expect(typed[corev1.ServiceAccount](all, "ServiceAccount/trainyard-controller").Annotations).To(HaveKeyWithValue("eks.amazonaws.com/role-arn", "some-role"))

		deployment := all.deployment()
		Expect(deployment.Spec.Selector.MatchLabels).To(Equal(map[string]string{"app.kubernetes.io/name": "trainyard"}), "a selector can't change")
		Expect(deployment.Spec.Replicas).To(HaveValue(BeEquivalentTo(3)))
		pod := deployment.Spec.Template
		Expect(pod.Labels).To(BeEquivalentTo(labels.Merge(standardLabels, labels.Set{"cost-center": "research", "team": "platform"})))
		Expect(pod.Annotations).To(Equal(map[string]string{"note": `{{ .Release.Name }}: "text"`}))
		Expect(pod.Spec).To(And(
			HaveField("ImagePullSecrets", ConsistOf(HaveField("Name", "registry"))),
			HaveField("NodeSelector", Equal(map[string]string{"pool": "system"})),
			HaveField("TopologySpreadConstraints", ConsistOf(And(
				HaveField("TopologyKey", corev1.LabelTopologyZone), HaveField("LabelSelector", deployment.Spec.Selector)))),
			HaveField("Tolerations", ConsistOf(HaveField("Key", "system"))),
			HaveField("Affinity.NodeAffinity", Not(BeNil())),
			HaveField("PriorityClassName", "platform"),
		))
		Expect(pod.Spec.Containers).To(ConsistOf(And(
			HaveField("Image", "trainyard.dev/trainyard@sha256:"+strings.Repeat("0", 64)),
			HaveField("ImagePullPolicy", corev1.PullAlways),
			HaveField("Args", ContainElements("--metrics-bind-address=:8443", "--workers=4")),
			HaveField("Env", ContainElement(corev1.EnvVar{Name: "GOMEMLIMIT", Value: "900MiB"})),
			HaveField("Resources.Limits", HaveKey(corev1.ResourceMemory)),
		)))
	})

	It("moves each port in the flags, the container, the Services and the NetworkPolicy", func() {
		all := parse(template("--set=webhook.port=10250,agents.port=10251,metrics.port=10252,health.port=10253,networkPolicy.enabled=true"))
		container := all.deployment().Spec.Template.Spec.Containers[0]
		Expect(container.Args[2:]).To(ConsistOf("--webhook-bind-address=:10250", "--agent-bind-address=:10251",
			"--agent-address=trainyard-agents.trainyard-system.svc:10251", "--metrics-bind-address=:10252", "--health-probe-bind-address=:10253"))
		Expect(container.Ports).To(ConsistOf([]corev1.ContainerPort{
			{Name: "webhook", ContainerPort: 10250}, {Name: "agents", ContainerPort: 10251}, {Name: "metrics", ContainerPort: 10252}, {Name: "health", ContainerPort: 10253},
		}))
		Expect(typed[corev1.Service](all, "Service/trainyard-webhook").Spec.Ports).To(ConsistOf(HaveField("TargetPort.StrVal", "webhook")))
		Expect(typed[corev1.Service](all, "Service/trainyard-metrics").Spec.Ports).To(ConsistOf(HaveField("TargetPort.StrVal", "metrics")))
		Expect(typed[corev1.Service](all, "Service/trainyard-agents").Spec.Ports).To(ConsistOf(HaveField("Port", int32(10251))))

		opening := func(port int32, peers OmegaMatcher) OmegaMatcher {
			return And(HaveField("Ports", ConsistOf(HaveField("Port.IntVal", port))), HaveField("From", peers))
		}
		jobPods := HaveField("PodSelector.MatchExpressions", ConsistOf(HaveField("Key", api.JobNameLabel)))
		Expect(typed[networkingv1.NetworkPolicy](all, "NetworkPolicy/trainyard-controller").Spec).To(And(
			HaveField("PodSelector", *all.deployment().Spec.Selector),
			HaveField("PolicyTypes", ConsistOf(networkingv1.PolicyTypeIngress)),
			HaveField("Ingress", ConsistOf(opening(10250, BeEmpty()), opening(10252, BeEmpty()), opening(10251, ConsistOf(jobPods)))),
		))
	})
})
