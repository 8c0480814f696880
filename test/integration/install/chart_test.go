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
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/trainyard-dev/trainyard/test/scenario"
)

const chart = "charts/trainyard"

// objects holds the documents of a stream by KIND/NAME.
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
			Expect(all).NotTo(HaveKey(key))
			all[key] = object.Object
		}
	}
}

func (o objects) deployment() *appsv1.Deployment {
	GinkgoHelper()
	deployment := &appsv1.Deployment{}
	Expect(runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(o["Deployment/trainyard-controller"], deployment, true)).To(Succeed())
	return deployment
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
	return all
}

var _ = Describe("The chart", func() {
	const monitoring = "--set=monitoring.serviceMonitor.enabled=true,monitoring.alerts.enabled=true,monitoring.dashboard.enabled=true"

	DescribeTable("installs the same as kustomize", func(flag string, folders ...string) {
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
		stream := template("--namespace=2030", monitoring, "--values=test/integration/install/testdata/values.yaml")
		Expect(stream).NotTo(MatchRegexp("trainyard-system|kueue-system|kind: ClusterTrainingRuntime"))
		all := parse(stream)
		Expect(all["ClusterRoleBinding/trainyard-kueue"]["subjects"]).To(ConsistOf(map[string]any{"kind": "ServiceAccount", "name": "queuer", "namespace": "queues"}))
		for _, key := range []string{"ServiceMonitor/trainyard", "PrometheusRule/trainyard", "ConfigMap/trainyard-dashboard"} {
			Expect(all[key]["metadata"]).To(And(HaveKeyWithValue("namespace", "2030"), HaveKeyWithValue("labels", HaveKeyWithValue("release", "metrics"))))
		}

		deployment := all.deployment()
		Expect(deployment.Spec.Replicas).To(HaveValue(BeEquivalentTo(3)))
		pod := deployment.Spec.Template
		Expect(pod.Labels).To(Equal(map[string]string{"app.kubernetes.io/name": "trainyard", "team": "platform"}))
		Expect(pod.Annotations).To(Equal(map[string]string{"note": `{{ .Release.Name }}: "text"`}))
		Expect(pod.Spec).To(And(
			HaveField("ImagePullSecrets", ConsistOf(HaveField("Name", "registry"))),
			HaveField("NodeSelector", HaveKeyWithValue("pool", "system")),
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

	It("refuses a misspelt value by name", func() {
		text, err := command("helm", "template", chart, "--set=replicaCount=3").CombinedOutput()
		Expect(err).To(HaveOccurred())
		Expect(string(text)).To(ContainSubstring("replicaCount"))
	})
})
