//go:build e2e

package recipes_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/test/scenario"
)

const (
	image    = "example.com/launchers:1"
	testdata = "test/e2e/recipes/testdata/"
)

// training is a job of two pods with one rank each, so a rank is also its pod's index.
type training struct {
	*scenario.Job
	// workspace is the job's /workspace, on this machine.
	workspace string
}

// follow waits for the workspace of a job that has been submitted.
func follow(job *scenario.Job) training {
	GinkgoHelper()
	claim := &corev1.PersistentVolumeClaim{}
	Eventually(func() (string, error) {
		err := job.Namespace.Get(job.Name+"-workspace", claim)
		return claim.Spec.VolumeName, err
	}).ShouldNot(BeEmpty())
	t := training{job, filepath.Join(scenario.Cluster.Dir, "volumes", claim.Spec.VolumeName)}
	DeferCleanup(func() {
		if CurrentSpecReport().Failed() {
			for rank := range 2 {
				log, err := os.ReadFile(filepath.Join(t.workspace, "logs", job.Name, fmt.Sprintf("node-%d.log", rank)))
				GinkgoWriter.Printf("the log of rank %d (%v):\n%s\n", rank, err, log)
			}
		}
	})
	return t
}

// runUndisturbed runs a script as a user would, to its end.
func runUndisturbed(script string) training {
	GinkgoHelper()
	ns := scenario.NewNamespace()
	job := ns.Follow("fit")
	scenario.Ends(ns.Trainyard("run fit --runtime torch-distributed --nodes 2 --workspace 1Gi --env OMP_NUM_THREADS=1 --env HF_HUB_OFFLINE=1",
		"--image", image, "--script", filepath.Join(scenario.Cluster.Root, script)), 0)
	return follow(job)
}

// observe submits a script under testdata/observe.py, which gets the flags.
func observe(script, runPolicy, flags string) training {
	GinkgoHelper()
	ns := scenario.NewNamespace()
	ns.Kubectl("create", "configmap", "scripts", "--from-file="+testdata+"observe.py", "--from-file=train.py="+script)
	command := strings.Fields("torchrun /app/observe.py /app/train.py --journals /workspace " + flags)
	return follow(ns.Submit("fit", fmt.Sprintf(`runtimeRef: {name: torch-distributed}
workspace: {size: 1Gi}
runPolicy: {%s}
trainer:
  image: %s
  numNodes: 2
  command: ["%s"]
  env: [{name: OMP_NUM_THREADS, value: "1"}, {name: HF_HUB_OFFLINE, value: "1"}]
`, runPolicy, image, strings.Join(command, `", "`))+
		scenario.PatchPods("{spec: {volumes: [{name: scripts, configMap: {name: scripts}}], "+
			"containers: [{name: node, volumeMounts: [{name: scripts, mountPath: /app}]}]}}")))
}

func (t training) output(path ...string) string {
	return filepath.Join(t.workspace, "output", filepath.Join(path...))
}

func (t training) checkpoint(step int, path ...string) string {
	return t.output("checkpoints", fmt.Sprint("checkpoint-", step), filepath.Join(path...))
}

// journal returns what observe.py has noted of a rank, over all starts.
func (t training) journal(rank int) string {
	GinkgoHelper()
	text, err := os.ReadFile(filepath.Join(t.workspace, fmt.Sprint("journal-", rank)))
	if !errors.Is(err, fs.ErrNotExist) {
		Expect(err).NotTo(HaveOccurred())
	}
	return string(text)
}

// awaitNote waits for a line of a rank's journal, and returns the pattern's groups.
func (t training) awaitNote(rank int, pattern string) []string {
	GinkgoHelper()
	var groups []string
	Eventually(func() []string {
		if status := t.Status(); status.Phase.Final() {
			StopTrying(fmt.Sprintf("the job ended as %s before rank %d noted %q: %s", status.Phase, rank, pattern, status.Message)).Now()
		}
		groups = regexp.MustCompile(pattern + "\n").FindStringSubmatch(t.journal(rank))
		return groups
	}).ShouldNot(BeEmpty(), "rank %d never noted %q", rank, pattern)
	return groups[1:]
}

// awaitStep waits until rank 1 is held in that step, and returns its process ID.
func (t training) awaitStep(step int) string {
	GinkgoHelper()
	return t.awaitNote(1, fmt.Sprintf(`waiting in step %d in process (\d+)`, step))[0]
}

// steps returns every optimizer step that a rank has taken, in order.
func (t training) steps(rank int) []int {
	GinkgoHelper()
	var steps []int
	for line := range strings.Lines(t.journal(rank)) {
		if number, found := strings.CutPrefix(strings.TrimSpace(line), "step "); found {
			step, err := strconv.Atoi(number)
			Expect(err).NotTo(HaveOccurred())
			steps = append(steps, step)
		}
	}
	return steps
}

func (t training) signal(rank int, name, process string) {
	GinkgoHelper()
	t.Namespace.Kubectl("exec", t.Pod("node", rank).Name, "--container=node", "--", "sh", "-c", "kill -"+name+" "+process)
}

// digests returns one for the weights in each file.
func digests(files ...string) []string {
	GinkgoHelper()
	const python = `source hack/lib.sh && "$TOOLS/launchers/bin/python" "$@"`
	found := strings.Fields(scenario.Run("bash", append([]string{"-c", python, "bash", testdata + "digest.py"}, files...)...))
	Expect(found).To(HaveLen(len(files)))
	return found
}
