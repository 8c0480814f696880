package install_test

import (
	"encoding/json"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/test/scenario"
)

// schema is as much of JSON Schema as it takes to list the values.
type schema struct {
	Ref                     string `json:"$ref"`
	Properties, Definitions map[string]schema
}

// values returns the paths of the leaves below s, such as image.tag.
func (s schema) values(root schema, name string) (names []string) {
	if s.Ref != "" {
		s = root.Definitions[path.Base(s.Ref)]
	}
	if s.Properties == nil {
		return []string{name}
	}
	for key, property := range s.Properties {
		names = append(names, property.values(root, strings.TrimPrefix(name+"."+key, "."))...)
	}
	return names
}

// samples has, for each value, JSON that differs from its default, or from what it is in everythingOn.
var samples = map[string]string{
	"global.imageRegistry": `"mirror.example.com"`, "global.imagePullSecrets": `[{"name": "a"}]`, "imagePullSecrets": `["a"]`,
	"image.repository": `"other"`, "image.tag": `"v9"`, "image.pullPolicy": `"Never"`, "image.digest": `"sha256:` + strings.Repeat("0", 64) + `"`,
	"watchNamespaces": `["a"]`, "replicas": `0`, "extraArgs": `["--workers=1"]`, "extraEnv": `[{"name": "A"}]`, "resources": `{"limits": {"cpu": 1}}`,
	"commonLabels": `{"a": "b"}`, "serviceAccount.annotations": `{"a": "b"}`, "podLabels": `{"a": "b"}`, "podAnnotations": `{"a": "b"}`,
	"nodeSelector": `null`, "tolerations": `[{"key": "a"}]`, "affinity": `{"nodeAffinity": {}}`, "topologySpreadConstraints": `[]`,
	"priorityClassName": `"a"`, "webhook.failurePolicy": `"Fail"`, "webhook.port": `2000`, "agents.port": `2000`, "metrics.port": `2000`, "health.port": `2000`,
	"certManager.enabled": `true`, "certManager.issuerRef.name": `"b"`, "certManager.issuerRef.kind": `"B"`, "certManager.issuerRef.group": `"b"`,
	"networkPolicy.enabled": `false`, "networkPolicy.webhookFrom": `[{"podSelector": {}}]`, "networkPolicy.metricsFrom": `[{"podSelector": {}}]`,
	"networkPolicy.agentsAlsoFrom": `[{"podSelector": {}}]`, "networkPolicy.egress": `[{}]`, "hostNetwork": `true`,
	"runtimes.enabled": `false`, "kueue.namespace": `"a"`, "kueue.serviceAccount": `"a"`,
	"monitoring.serviceMonitor.enabled": `false`, "monitoring.alerts.enabled": `false`, "monitoring.dashboard.enabled": `false`,
	"monitoring.serviceMonitor.labels": `{"a": "b"}`, "monitoring.alerts.labels": `{"a": "b"}`, "monitoring.dashboard.labels": `{"a": "b"}`,
}

// These change no object. Each decides whether the chart is refused: enabled below, the checks in
// test/integration/release and test/e2e/install.
var gates = []string{"enabled", "checks.jobSet", "checks.crds", "checks.unwatchedJobs"}

const everythingOn = `
certManager: {enabled: true, issuerRef: {name: a}}
networkPolicy: {enabled: true}
monitoring: {serviceMonitor: {enabled: true}, alerts: {enabled: true}, dashboard: {enabled: true}}`

// asSubchart renders a parent chart with these values.
func asSubchart(values string) objects {
	GinkgoHelper()
	parent := filepath.Dir(scenario.File("Chart.yaml", "{apiVersion: v2, name: parent, version: 1.0.0, "+
		"dependencies: [{name: trainyard, version: '>=0.0.0-0', condition: trainyard.enabled}]}"))
	scenario.Run("helm", "package", chart, "--destination", filepath.Join(parent, "charts"))
	return parse(scenario.Run("helm", "template", parent, "--values="+scenario.File("values.yaml", values)))
}

var _ = Describe("The chart's values", func() {
	It("each change the output, and are in the manual", func() {
		text, err := os.ReadFile("../../../" + chart + "/values.schema.json")
		Expect(err).NotTo(HaveOccurred())
		var root schema
		Expect(json.Unmarshal(text, &root)).To(Succeed())
		names := root.values(root, "")
		Expect(names).To(ConsistOf(slices.AppendSeq(slices.Clone(gates), maps.Keys(samples))), "give each value of the schema a sample")
		manual, err := os.ReadFile("../../../docs/install.md")
		Expect(err).NotTo(HaveOccurred())
		for _, name := range names {
			top, _, _ := strings.Cut(name, ".")
			Expect(string(manual)).To(ContainSubstring("`" + top))
		}

		values := "--values=" + scenario.File("values.yaml", everythingOn)
		before := template(values)
		Expect(template(values)).To(Equal(before), "the same values give the same output")
		for name, sample := range samples {
			// These two can't change beside the other values of everythingOn.
			if name == "hostNetwork" || name == "certManager.enabled" {
				Expect(template("--set-json="+name+"="+sample)).NotTo(Equal(template()), "%s changes nothing", name)
			} else {
				Expect(template(values, "--set-json="+name+"="+sample)).NotTo(Equal(before), "%s changes nothing", name)
			}
		}
	})

	DescribeTable("are refused by name", func(values, want string) {
		text, err := command("helm", "template", chart, "--values="+scenario.File("values.yaml", values)).CombinedOutput()
		Expect(err).To(HaveOccurred())
		Expect(string(text)).To(ContainSubstring(want))
	},
		Entry(nil, "replicaCount: 3", "replicaCount"),
		Entry(nil, "enabled: false", "condition: trainyard.enabled"),
		Entry(nil, "global: {registry: mirror.example.com}", "global.registry has no effect"),
		Entry(nil, "global: {imageRegistry: 'https://mirror.example.com'}", "imageRegistry"),
		Entry(nil, "image: {tag: 1.10}", "image.tag was read as the number 1.1"),
		Entry(nil, "image: {tag: 2.0}", "put it in quotes"),
		Entry(nil, "image: {tag: 20300102150405123}", "put it in quotes"),
		Entry(nil, "podLabels: {app.kubernetes.io/name: other}", "podLabels can't change app.kubernetes.io/name"),
		Entry(nil, "commonLabels: {app.kubernetes.io/managed-by: us}", "commonLabels can't change app.kubernetes.io/managed-by"),
		Entry(nil, "watchNamespaces: ['a,b']", "watchNamespaces"),
		Entry(nil, "webhook: {failurePolicy: fail}", "failurePolicy"),
		Entry(nil, "webhook: {port: 443}", "webhook/port"),
		Entry(nil, "webhook: {port: 8443}", "webhook.port and metrics.port are both 8443"),
		Entry(nil, "certManager: {issuerRef: {kind: ClusterIssuer}}", "issuerRef"),
		Entry(nil, "{hostNetwork: true, networkPolicy: {enabled: true}}", "networkPolicy.enabled can't protect"),
		Entry(nil, "certManager: {issuerRef: {name: ours}}", "set certManager.enabled"),
		Entry(nil, "networkPolicy: {egress: [{}]}", "networkPolicy.egress has no effect"),
		Entry(nil, "image: {repository: 'example.com:5000/trainyard:v1'}", "move that to image.tag"),
		Entry(nil, "extraArgs: ['--webhook-bind-address=:10250']", "set webhook.port instead"),
		Entry(nil, "{extraArgs: [--enable-webhook=false], webhook: {failurePolicy: Fail}}", "would refuse every job"),
	)

	It("take a parent chart's mirror and condition, and leave its other globals alone", func() {
		all := asSubchart("global: {imageRegistry: mirror.example.com, imagePullSecrets: mirror, storageClass: fast, image: {tag: 1.1}}")
		Expect(all.deployment().Spec.Template.Spec).To(And(
			HaveField("Containers", ConsistOf(HaveField("Image", "mirror.example.com/trainyard:dev"))),
			HaveField("ImagePullSecrets", ConsistOf(HaveField("Name", "mirror"))),
		))
		Expect(asSubchart("trainyard: {enabled: false}")).To(BeEmpty())
	})
})
