package install_test

import (
	"regexp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/trainyard-dev/trainyard/manifests"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// imagesIn finds every field that is called image, at any depth.
func imagesIn(stream string) (images []string) {
	for _, match := range regexp.MustCompile(`(?m)^[ -]*image: (\S+)$`).FindAllStringSubmatch(stream, -1) {
		images = append(images, match[1])
	}
	return images
}

func ownImage(flags ...string) string {
	GinkgoHelper()
	return parse(template(flags...)).deployment().Spec.Template.Spec.Containers[0].Image
}

var _ = Describe("The chart's images", func() {
	It("all come from a mirror, with its pull secrets, down to those that plugins add to a job's pods", func() {
		const mirror = "mirror.example.com:5000/hub/"
		stream := template("--set=global.imageRegistry="+mirror, "--set=global.imagePullSecrets={mirror},imagePullSecrets[0].name=own")
		Expect(imagesIn(stream)).To(And(HaveEach(HavePrefix(mirror)), ContainElements(
			mirror+"trainyard:dev", HavePrefix(mirror+"pytorch/pytorch:"), HavePrefix(mirror+"library/python:"),
			HavePrefix(mirror+"nvidia/jax:"), HavePrefix(mirror+"etcd:"))))
		all := parse(stream)
		controller := all.deployment().Spec.Template.Spec
		Expect(controller.ImagePullSecrets).To(Equal([]corev1.LocalObjectReference{{Name: "mirror"}, {Name: "own"}}))

		Expect(controller.Containers[0].Env[0].Name).To(Equal("INITIALIZER_IMAGE"))
		chain := plugins.Default(plugins.Options{InitializerImage: controller.Containers[0].Env[0].Value})
		shipped, err := manifests.Runtimes()
		Expect(err).NotTo(HaveOccurred())
		for name := range shipped {
			spec := "runtimeRef: {name: " + name + "}\ntrainer: {numNodes: 2, command: [python, train.py]}\n" +
				"initializer: {dataset: {storageUri: s3://bucket/data}}\n"
			if name == "paddle-elastic" {
				spec += "runPolicy: {elastic: {policy: Manual, minNodes: 1, maxNodes: 2}}"
			}
			job := &api.TrainJob{}
			Expect(yaml.UnmarshalStrict([]byte(scenario.Manifest("job", spec)), job)).To(Succeed())
			p := chain.Plan(job, plan.RuntimeOf(typed[api.ClusterTrainingRuntime](all, "ClusterTrainingRuntime/"+name)))
			built, faults := chain.Build(p, plan.Attempt{Number: 1, Nodes: 2})
			Expect(faults).To(BeEmpty(), name)
			text, err := yaml.Marshal(built.JobSet)
			Expect(err).NotTo(HaveOccurred())
			Expect(imagesIn(string(text))).To(And(HaveEach(HavePrefix(mirror)), ContainElement(mirror+"trainyard:dev")), name)
			Expect(built.JobSet.Spec.ReplicatedJobs).To(HaveEach(
				HaveField("Template.Spec.Template.Spec.ImagePullSecrets", ConsistOf(HaveField("Name", "mirror")))), name)
		}
	})

	DescribeTable("keep their path under a mirror", func(repository, want string) {
		Expect(ownImage("--set=global.imageRegistry=mirror.example.com/hub,image.repository=" + repository)).To(Equal(want))
	},
		Entry(nil, "localhost/ml/trainyard", "mirror.example.com/hub/ml/trainyard:dev"),
		Entry(nil, "registry:5000/trainyard", "mirror.example.com/hub/trainyard:dev"),
		Entry(nil, "mirror.example.com/hub/trainyard", "mirror.example.com/hub/trainyard:dev"),
	)

	DescribeTable("take a tag that looks like a number", func(flag, values, want string) {
		Expect(ownImage("--set="+flag, "--values="+scenario.File("values.yaml", values))).To(Equal("trainyard.dev/trainyard:" + want))
	},
		Entry(nil, "image.tag=123", "", "123"),
		Entry(nil, "image.tag=0", "", "0"),
		Entry(nil, "image.tag=1.10", "", "1.10"),
		Entry(nil, "image.tag=20300102150405123", "", "20300102150405123"),
		Entry(nil, "", "image: {tag: 12000000}", "12000000"),
		Entry(nil, "", `image: {tag: "1.10"}`, "1.10"),
	)
})
