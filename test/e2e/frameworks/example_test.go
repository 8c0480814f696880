//go:build e2e

package frameworks_test

import (
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	"sigs.k8s.io/yaml"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// modest keeps the frameworks to one thread, and from asking a metadata address for credentials.
var modest = []corev1.EnvVar{
	{Name: "OMP_NUM_THREADS", Value: "1"},
	{Name: "OPENBLAS_NUM_THREADS", Value: "1"},
	{Name: "TF_NUM_INTRAOP_THREADS", Value: "1"},
	{Name: "AWS_EC2_METADATA_DISABLED", Value: "true"},
	{Name: "NO_GCE_CHECK", Value: "true"},
	{Name: "TPU_SKIP_MDS_QUERY", Value: "true"},
}

// example applies a folder of examples/, all but its TrainJob, which it returns.
func example(ns scenario.Namespace, folder string) *api.TrainJob {
	GinkgoHelper()
	job := applyAllButJob(ns, scenario.Run("kubectl", "kustomize", filepath.Join("examples", folder)))
	job.Spec.Trainer.Env = append(job.Spec.Trainer.Env, modest...)
	return job
}

func applyAllButJob(ns scenario.Namespace, manifests string) *api.TrainJob {
	GinkgoHelper()
	job := &api.TrainJob{}
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		if strings.Contains(document, "\nkind: TrainJob\n") {
			Expect(yaml.UnmarshalStrict([]byte(document), job)).To(Succeed())
		} else {
			ns.Apply(document)
		}
	}
	job.Namespace = string(ns)
	return job
}

// submit creates a job, and prints its pods' logs if the spec fails.
func submit(object *api.TrainJob) *scenario.Job {
	GinkgoHelper()
	job := scenario.Namespace(object.Namespace).Follow(object.Name)
	Expect(scenario.Client.Create(scenario.Ctx, object)).To(Succeed())
	DeferCleanup(func() {
		if !CurrentSpecReport().Failed() {
			return
		}
		for _, pod := range job.Pods() {
			text, err := scenario.Log(pod)
			GinkgoWriter.Printf("the end of %s's log (%v):\n%s\n", pod.Name, err, text[max(0, len(text)-3000):])
		}
	})
	return job
}

var ended = HaveField("Phase", Satisfy(api.Phase.Final))

// succeeds waits for the job to succeed without a single fault, and to leave nothing running.
func succeeds(job *scenario.Job) {
	GinkgoHelper()
	Eventually(job.Status).Should(Or(ended, HaveField("Failures", Not(BeEmpty()))))
	Expect(job.Status().Failures).To(BeEmpty())
	job.Await(api.PhaseSucceeded, scenario.Restarted(0))
	Expect(job.LivePods()).To(BeEmpty())
}

// logs joins the logs of the pods of these roles.
func logs(job *scenario.Job, roles ...string) string {
	GinkgoHelper()
	var all strings.Builder
	for _, pod := range job.Pods() {
		for _, role := range roles {
			if pod.Labels[jobset.ReplicatedJobNameKey] == role {
				text, err := scenario.Log(pod)
				Expect(err).NotTo(HaveOccurred())
				all.WriteString(text)
			}
		}
	}
	return all.String()
}

// values returns every number that a log gives as KEY=NUMBER.
func values(log, key string) []float64 {
	GinkgoHelper()
	var found []float64
	for _, match := range regexp.MustCompile(`\b`+key+`=([0-9.]+)`).FindAllStringSubmatch(log, -1) {
		value, err := strconv.ParseFloat(match[1], 64)
		Expect(err).NotTo(HaveOccurred())
		found = append(found, value)
	}
	return found
}

// learnedTogether checks that so many processes ended with one and the same model, and a good one. A
// process of most examples sees at most half of the classes, and on its own could score no more than 0.5.
func learnedTogether(log string, processes int) {
	GinkgoHelper()
	Expect(values(log, "test_accuracy")).To(And(HaveLen(processes), HaveEach(BeNumerically(">", 0.85))), log)
	weights := values(log, "weights")
	Expect(weights).To(HaveLen(processes), log)
	Expect(weights).To(HaveEach(weights[0]), log)
}
