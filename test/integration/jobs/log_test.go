package jobs_test

import (
	"encoding/json"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// loggedWrites lists the writes that the controller has logged for a job, as "MESSAGE: WHY".
func loggedWrites(job *scenario.Job) (writes []string) {
	GinkgoHelper()
	text, err := os.ReadFile(scenario.Cluster.ControllerLog())
	Expect(err).NotTo(HaveOccurred())
	for line := range strings.Lines(string(text)) {
		var entry struct {
			Msg, Kind, Object, Why string
			TrainJob               struct{ Namespace, Name string }
		}
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Why != "" && entry.TrainJob.Namespace == string(ns) && entry.TrainJob.Name == job.Name {
			Expect(entry.Msg).To(HaveSuffix(entry.Kind + " " + entry.Object))
			writes = append(writes, entry.Msg+": "+entry.Why)
		}
	}
	return writes
}

var _ = It("The log tells once of each write in a restart after a lost node, and why", func() {
	job := onTwoOfThreeNodes("{restart: {scope: All}}")
	victim := job.Pod("node", 1)
	powerOff(victim)
	job.Await(api.PhaseRunning, scenario.InAttempt(2))

	for _, write := range []string{
		"Created JobSet spread: starting attempt 1",
		"Deleted JobSet spread: ",
		"Deleted Pod " + victim.Name + ": .*node.* lost",
		"Created JobSet spread: starting attempt 2",
	} {
		var found []string
		Eventually(loggedWrites).WithArguments(job).Should(ContainElement(MatchRegexp(write), &found))
		Expect(found).To(HaveLen(1))
	}
})
