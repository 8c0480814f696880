package auto_test

import (
	"os"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// plannerRequests counts the planner's requests in the API server's audit log that hold all these texts.
func plannerRequests(texts ...string) (count int) {
	GinkgoHelper()
	log, err := os.ReadFile(scenario.Cluster.AuditLog())
	Expect(err).NotTo(HaveOccurred())
	for line := range strings.Lines(string(log)) {
		lacks := func(text string) bool { return !strings.Contains(line, text) }
		if !lacks(`/planner"`) && !slices.ContainsFunc(texts, lacks) {
			count++
		}
	}
	return count
}

func openWatches() int {
	return plannerRequests(`"verb":"watch"`, `"stage":"ResponseStarted"`) - plannerRequests(`"verb":"watch"`, `"stage":"ResponseComplete"`)
}

var _ = It("The planner watches the cluster only while there is an Auto job", Serial, func() {
	Eventually(openWatches).Should(BeZero())
	before := plannerRequests()
	addNode("a", gpu, 4)
	job := ns.Submit("job", "runtimeRef: {name: torch-distributed}\ntrainer: {numNodes: 1, "+scenario.OnOwnNodes+"}\n"+
		"runPolicy: {elastic: {policy: Manual, maxNodes: 2}}")
	job.Await(api.PhaseRunning)
	Expect(plannerRequests()).To(Equal(before))

	job.Patch("spec: {runPolicy: {elastic: {policy: Auto}}}")
	settlesAt(job, 2)
	Eventually(openWatches).Should(Equal(2))
	// Other specs' jobs have shown that the watches end, unless this one runs alone.
	if before == 0 {
		job.Finish()
		Eventually(openWatches).Should(BeZero())
	}
})
