package accepted_test

import (
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/manifest"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
	"github.com/trainyard-dev/trainyard/test/inputs"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var generated = flag.Uint64("inputs", 300, "how many inputs to generate")

var chain = plugins.Default(plugins.Options{})

const jobUID = "0f8fad5b-d9cb-469f-a165-70867728950e"

var _ = Describe("Whatever the chain accepts is valid", func() {
	It("for every golden input", func() {
		paths, err := filepath.Glob(filepath.Join(scenario.Cluster.Root, "pkg/plugins/testdata/*/*.yaml"))
		Expect(err).NotTo(HaveOccurred())
		texts := map[string][]byte{}
		for _, path := range paths {
			texts[path], err = os.ReadFile(path)
			Expect(err).NotTo(HaveOccurred())
		}
		expectValid(texts)
	})

	It("for generated inputs", func() {
		texts := map[string][]byte{}
		for seed := range *generated {
			texts[fmt.Sprintf("inputs.Generate(%d)", seed)] = inputs.Generate(seed)
		}
		expectValid(texts)
	})

	It("for the converters' golden output", func() {
		ns.Kubectl("create", "serviceaccount", "tuner")
		ns.Apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 10}")
		paths, err := filepath.Glob(filepath.Join(scenario.Cluster.Root, "internal/convert/testdata/*.golden"))
		Expect(err).NotTo(HaveOccurred())
		texts := map[string][]byte{}
		for _, path := range slices.DeleteFunc(paths, func(path string) bool { return filepath.Base(path) == "refused.golden" }) {
			documents, err := manifest.Read([]string{path}, false, nil)
			Expect(err).NotTo(HaveOccurred())
			for i, text := range inputs.FromManifests(documents) {
				texts[fmt.Sprintf("%s, input %d", path, i)] = text
			}
		}
		expectValid(texts)
	})
})

var _ = It("A fault that only the API server finds reaches the job's status", func() {
	ns.Submit("job", `runtimeRef: {name: torch-distributed}
runtimePatches: [{manager: example.com/a, trainingRuntimeSpec: {template: {spec: {replicatedJobs:
  [{name: node, template: {spec: {template: {spec: {securityContext: {runAsUser: -1}}}}}}]}}}}]`).
		Await(api.PhasePending, scenario.Saying("securityContext.runAsUser"))
})

func expectValid(texts map[string][]byte) {
	GinkgoHelper()
	var refusals []string
	accepted := 0
	for name, text := range texts {
		job, runtime, attempt, err := inputs.Parse(text)
		Expect(err).NotTo(HaveOccurred(), name)
		job.Namespace, job.UID = string(ns), jobUID
		p := chain.Plan(job, runtime)
		if len(chain.Check(p)) > 0 {
			continue
		}
		accepted++
		if attempt == nil {
			attempt = new(p.FirstAttempt())
		}
		objects, faults := chain.Build(p, *attempt)
		Expect(faults).To(BeEmpty(), name)
		if err := dryRun(objects); err != nil {
			refusals = append(refusals, fmt.Sprintf("%s: %v", name, err))
		}
	}
	AddReportEntry("accepted", fmt.Sprintf("%d of %d", accepted, len(texts)))
	Expect(refusals).To(BeEmpty())
	Expect(accepted).To(BeNumerically(">", len(texts)/4))
}

// dryRun submits an attempt's objects, and a Job and a pod of each role as JobSet's webhook has defaulted it.
func dryRun(objects *framework.Objects) error {
	var errs []error
	create := func(object client.Object) { errs = append(errs, tryToCreate(object)) }
	for _, companion := range objects.Companions {
		if secret, ok := companion.Object.(*corev1.Secret); ok {
			var err error
			secret.Data, err = companion.Fill(rand.Reader)
			errs = append(errs, err)
		}
		create(companion.Object)
	}
	set := objects.JobSet
	create(set)
	for _, role := range set.Spec.ReplicatedJobs {
		job := &batchv1.Job{ObjectMeta: role.Template.ObjectMeta, Spec: role.Template.Spec}
		job.Namespace, job.Name = set.Namespace, fmt.Sprintf("%s-%s-%d", set.Name, role.Name, role.Replicas-1)
		job.Spec.Template.Spec.Subdomain = set.Spec.Network.Subdomain
		create(job)
		pod := &corev1.Pod{ObjectMeta: job.Spec.Template.ObjectMeta, Spec: job.Spec.Template.Spec}
		pod.Spec.Hostname = fmt.Sprintf("%s-%d", job.Name, *job.Spec.Completions-1)
		pod.Namespace, pod.GenerateName = set.Namespace, pod.Spec.Hostname+"-"
		create(pod)
	}
	return errors.Join(errs...)
}

func tryToCreate(object client.Object) error {
	return scenario.Client.Create(scenario.Ctx, object, client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict))
}
