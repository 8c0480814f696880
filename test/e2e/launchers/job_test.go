//go:build e2e

package launchers_test

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

const (
	torchImage     = "pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime"
	launchersImage = "example.com/launchers:1"

	fixedSize = ""
	elastic   = "elastic: {policy: Manual, minNodes: 2, maxNodes: 3}"

	// Every process imports its frameworks, and on a small machine they take turns.
	trainingTimeout = 10 * time.Minute
)

var scripts = scenario.PatchPods("{spec: {volumes: [{name: scripts, configMap: {name: scripts}}], " +
	"containers: [{name: node, volumeMounts: [{name: scripts, mountPath: /app}]}]}}")

// submit runs a command on two pods, with testdata at /app and no restarts.
func submit(image string, processes int, runPolicy string, command ...string) *scenario.Job {
	GinkgoHelper()
	return submitAs("command", image, processes, runPolicy, command...)
}

// submitAs writes the command in the trainer's field "command" or "args".
func submitAs(field, image string, processes int, runPolicy string, command ...string) *scenario.Job {
	GinkgoHelper()
	ns := scenario.NewNamespace()
	scenario.Run("kubectl", "create", "configmap", "scripts", "--namespace", string(ns), "--from-file=test/e2e/launchers/testdata")
	quoted := make([]string, len(command))
	for i, word := range command {
		quoted[i] = strconv.Quote(word)
	}
	env := "{name: OMP_NUM_THREADS, value: '1'}, {name: HF_HUB_OFFLINE, value: '1'}"
	if runPolicy == elastic {
		env += ", {name: PET_MAX_RESTARTS, value: '0'}"
	}
	job := ns.Submit("fit", fmt.Sprintf("runtimeRef: {name: torch-distributed}\n%srunPolicy: {restart: {policy: Never}, %s}\n"+
		"trainer: {image: %q, numNodes: 2, numProcPerNode: %d, terminationGracePeriodSeconds: 2, %s: [%s], env: [%s]}",
		scripts, runPolicy, image, processes, field, strings.Join(quoted, ", "), env))
	DeferCleanup(func() {
		if CurrentSpecReport().Failed() {
			GinkgoWriter.Println(logs(job))
		}
	})
	Eventually(job.Status, trainingTimeout, time.Second).Should(HaveField("Phase", Satisfy(api.Phase.Final)))
	return job
}

func logs(job *scenario.Job) string {
	var all strings.Builder
	for _, pod := range job.Pods() {
		text, err := scenario.Log(pod)
		fmt.Fprintf(&all, "the log of %s (%v):\n%s\n", pod.Name, err, text)
	}
	return all.String()
}

var report = regexp.MustCompile(`trained: rank=(\d+) world_size=(\d+) weights=([\d.]+)`)

// trainedAsOneGroup checks that there was one process of each rank, and that all ended with the same model. Each has
// random data of its own, so they can only if they shared their gradients.
func trainedAsOneGroup(job *scenario.Job, size int) {
	GinkgoHelper()
	job.Await(api.PhaseSucceeded)
	reports := report.FindAllStringSubmatch(logs(job), -1)
	Expect(reports).To(HaveLen(size))
	for rank := range size {
		Expect(reports).To(ContainElement(HaveExactElements(Not(BeEmpty()), strconv.Itoa(rank), strconv.Itoa(size), reports[0][3])))
	}
}

func failedSaying(job *scenario.Job, remedy string) {
	GinkgoHelper()
	Expect(job.Await(api.PhaseFailed).Failures).To(ContainElement(scenario.Saying(remedy)))
}
