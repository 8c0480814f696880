package accepted_test

import (
	"fmt"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/inputs"
)

// This spec exists only under `make test-fuzz`, which fills the folder first.
var _ = os.Getenv(inputs.FindsVariable) != "" && It("JobSet's webhook accepts what is built from the fuzzers' finds", Label("fuzz"), func() {
	paths, err := filepath.Glob(filepath.Join(os.Getenv(inputs.FindsVariable), "*.json"))
	Expect(err).NotTo(HaveOccurred())
	var refusals []string
	accepted := 0
	for _, path := range paths {
		text, err := os.ReadFile(path)
		Expect(err).NotTo(HaveOccurred())
		job, runtime, _, err := inputs.Parse(text)
		if err != nil {
			continue
		}
		job.Namespace, job.UID = string(ns), jobUID
		p := chain.Plan(job, runtime)
		if len(chain.Check(p)) > 0 {
			continue
		}
		objects, faults := chain.Build(p, p.FirstAttempt())
		Expect(faults).To(BeEmpty(), path)
		refusal := tryToCreate(objects.JobSet)
		if refusal == nil {
			accepted++
			continue
		}
		// The chain leaves to the CRDs what they check.
		stored := &api.TrainingRuntime{ObjectMeta: metav1.ObjectMeta{Namespace: string(ns), Name: "custom"}, Spec: runtime.Spec}
		if job.UID = ""; tryToCreate(stored) == nil && tryToCreate(job) == nil {
			refusals = append(refusals, fmt.Sprintf("%s: %v", path, refusal))
		}
	}
	AddReportEntry("JobSets accepted", fmt.Sprintf("%d, from %d inputs", accepted, len(paths)))
	Expect(refusals).To(BeEmpty())
	Expect(accepted).To(BeNumerically(">", 0))
})
