//go:build e2e

// Package agent_test has real PyTorch programs fail, hang and report progress under the agent. CI leaves out the specs with the label "long".
package agent_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var long = Label("long")

func TestAgent(t *testing.T) {
	environments := []string{"torch"}
	if long.MatchesLabelFilter(GinkgoLabelFilter()) {
		environments = append(environments, "launchers")
	}
	scenario.Suite(cluster.Options{Real: true, SharedStorage: true, Nodes: 3, ElasticJobSet: true, Environments: environments}, scenario.BuildCLI)
	RegisterFailHandler(Fail)
	RunSpecs(t, "Agent")
}

// job is the parts of a TrainJob's spec, each as YAML fields. The folder testdata is at /app.
type job struct {
	trainer, env, runPolicy, workspace, pod, container string
	// restricted has the namespace enforce that Pod Security level.
	restricted bool
}

const (
	torchrun  = "command: [torchrun, /app/train.py]"
	noRetries = "restart: {limit: 0}"
)

func fault(name string, rank int) string {
	return fmt.Sprintf("{name: FAULT, value: %s}, {name: CULPRIT, value: '%d'},", name, rank)
}

func (j job) submit() *scenario.Job {
	GinkgoHelper()
	ns := scenario.NewNamespace()
	if j.restricted {
		ns.Restrict()
	}
	ns.Kubectl("create", "configmap", "scripts", "--from-file=test/e2e/agent/testdata")
	spec := fmt.Sprintf("runtimeRef: {name: torch-distributed}\nrunPolicy: {%s}\n", j.runPolicy) +
		fmt.Sprintf("trainer: {env: [%s {name: OMP_NUM_THREADS, value: '1'}, {name: HF_HUB_OFFLINE, value: '1'}], %s}\n", j.env, j.trainer) +
		scenario.PatchPods(fmt.Sprintf("{spec: {volumes: [{name: scripts, configMap: {name: scripts}}, {name: tmp, emptyDir: {}}], "+
			"containers: [{name: node, volumeMounts: [{name: scripts, mountPath: /app}, {name: tmp, mountPath: /tmp}], %s}], %s}}", j.container, j.pod))
	if j.workspace != "" {
		spec += "workspace: {" + j.workspace + "}"
	}
	submitted := ns.Submit("fit", spec)
	DeferCleanup(func() {
		if CurrentSpecReport().Failed() {
			for _, pod := range submitted.Pods() {
				GinkgoWriter.Println(scenario.Log(pod))
			}
		}
	})
	return submitted
}

// trainyard returns all that a command prints for a job.
func trainyard(job *scenario.Job, command string) string {
	GinkgoHelper()
	session := job.Namespace.Trainyard(command, job.Name).Wait()
	return string(session.Out.Contents()) + string(session.Err.Contents())
}

// blames matches a status whose only failure is that of a rank, with that exit code and error.
func blames(index, rank, code int, errorLine string, more ...OmegaMatcher) OmegaMatcher {
	return HaveField("Failures", HaveExactElements(And(append(more,
		HaveField("Cause", api.CauseProcess), HaveField("Index", BeEquivalentTo(index)), HaveField("Rank", HaveValue(BeEquivalentTo(rank))),
		HaveField("ExitCode", HaveValue(BeEquivalentTo(code))), HaveField("Error", HavePrefix(errorLine)), Not(scenario.Saying("ChildFailedError")))...)))
}

const keyError = "KeyError: 'input_idz'"
