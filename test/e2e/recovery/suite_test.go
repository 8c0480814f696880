//go:build e2e

// Package recovery_test restarts real programs in place, replaces their pods, cuts their nodes off and resizes them. CI leaves out the
// specs with the label "long".
package recovery_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var long = Label("long")

func TestRecovery(t *testing.T) {
	environments := []string{"torch", "tensorflow"}
	if long.MatchesLabelFilter(GinkgoLabelFilter()) {
		environments = append(environments, "jax")
	}
	scenario.Suite(cluster.Options{Real: true, SharedStorage: true, Nodes: 3, ElasticJobSet: true, DNSCache: 30 * time.Second, Environments: environments}, scenario.BuildCLI)
	RegisterFailHandler(Fail)
	RunSpecs(t, "Recovery")
}

// job is the parts of a TrainJob's spec, each as YAML fields. The folder testdata is at /app.
type job struct{ runtime, role, trainer, runPolicy, pod, container string }

func (j job) submit() *scenario.Job {
	GinkgoHelper()
	ns := scenario.NewNamespace()
	ns.Kubectl("create", "configmap", "scripts", "--from-file=test/e2e/recovery/testdata")
	submitted := ns.Submit("fit", fmt.Sprintf(`runtimeRef: {name: %s}
workspace: {size: 1Gi}
runPolicy: {%s}
trainer: {%s, env: [{name: OMP_NUM_THREADS, value: "1"}, {name: NO_GCE_CHECK, value: "true"}, {name: TPU_SKIP_MDS_QUERY, value: "true"},
  {name: AWS_EC2_METADATA_DISABLED, value: "true"}]}
runtimePatches: [{manager: example.com/test, trainingRuntimeSpec: {template: {spec: {replicatedJobs: [{name: %s, template: {spec: {template: {spec: {
  volumes: [{name: scripts, configMap: {name: scripts}}],
  containers: [{name: node, volumeMounts: [{name: scripts, mountPath: /app}], %s}], %s}}}}}]}}}}]`,
		lo.CoalesceOrEmpty(j.runtime, "torch-distributed"), j.runPolicy, j.trainer, lo.CoalesceOrEmpty(j.role, "node"), j.container, j.pod))
	DeferCleanup(func() {
		if CurrentSpecReport().Failed() {
			for _, pod := range submitted.Pods() {
				GinkgoWriter.Println(scenario.Log(pod))
			}
		}
	})
	return submitted
}

// says waits for a pod's log to match a pattern.
func says(pod *corev1.Pod, pattern string, args ...any) {
	GinkgoHelper()
	Eventually(scenario.Log).WithArguments(pod).Should(MatchRegexp(pattern, args...))
}

func uids(pods ...*corev1.Pod) []types.UID {
	return lo.Map(pods, func(pod *corev1.Pod, _ int) types.UID { return pod.UID })
}

// output reads a file in the job's output folder.
func output(job *scenario.Job, name string) (string, error) {
	claim := &corev1.PersistentVolumeClaim{}
	if err := job.Namespace.Get(job.Name+"-workspace", claim); err != nil {
		return "", err
	}
	text, err := os.ReadFile(filepath.Join(scenario.Cluster.Dir, "volumes", claim.Spec.VolumeName, "output", name))
	return string(text), err
}

var (
	inPlace     = HaveField("InPlace", true)
	podReplaced = HaveField("PodReplaced", true)
)

func failures(matchers ...any) OmegaMatcher {
	return HaveField("Failures", HaveExactElements(matchers...))
}
