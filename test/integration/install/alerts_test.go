package install_test

import (
	"regexp"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
	"github.com/trainyard-dev/trainyard/test/simulatedagents"
)

const torchJob = "runtimeRef: {name: torch-distributed}\n"

// alertExpressions returns the shipped alerts' expressions by their names.
func alertExpressions() map[string]string {
	GinkgoHelper()
	type rule struct{ Alert, Expr string }
	var alerts struct {
		Spec struct{ Groups []struct{ Rules []rule } }
	}
	load("alerts.yaml", &alerts)
	Expect(alerts.Spec.Groups[0].Rules).NotTo(BeEmpty())
	return lo.SliceToMap(alerts.Spec.Groups[0].Rules, func(r rule) (string, string) { return r.Alert, r.Expr })
}

var threshold = regexp.MustCompile(` > \d+$`)

// atOnce is an alert's expression with a threshold of zero, for one that would take many minutes to reach.
func atOnce(alert string) string {
	GinkgoHelper()
	expression := alertExpressions()[alert]
	Expect(expression).To(MatchRegexp(threshold.String()), alert)
	return threshold.ReplaceAllString(expression, " > 0")
}

func raised(alert string) string { return `ALERTS{alertname="` + alert + `"}` }

// clears waits until an expression no longer holds.
func (p prometheus) clears(expression string) {
	GinkgoHelper()
	Eventually(p.query).WithArguments(expression).Should(BeEmpty(), expression)
}

// alertSpecs belong in the ordered specs of the metrics, after those that count jobs. The controller must serve agents.
func alertSpecs(server *prometheus) {
	It("notice a job that is disrupted, and then one that doesn't end", func() {
		job := scenario.NewNamespace().Submit("troubled", torchJob+"trainer: {numNodes: 2}")
		job.Await(api.PhaseRunning)
		server.clears(atOnce("TrainyardJobKeepsBeingDisrupted"))
		scenario.Evict(job.Pod("node", 0))
		job.Await(api.PhaseRunning, scenario.Restarted(1))
		server.shows(atOnce("TrainyardJobKeepsBeingDisrupted"))

		server.clears(atOnce("TrainyardJobIsNotEnding"))
		slow := job.Pod("node", 1)
		scenario.HoldStop(slow)
		job.Patch("spec: {activeDeadlineSeconds: 1}")
		job.Await(api.PhaseTerminating)
		server.shows(atOnce("TrainyardJobIsNotEnding"))
		scenario.LetStop(slow)
		job.Await(api.PhaseTimeout)
		server.clears(atOnce("TrainyardJobIsNotEnding") + " or " + atOnce("TrainyardJobKeepsBeingDisrupted"))
	})

	It("raise an alert while a job is stalled", func() {
		ns := scenario.NewNamespace()
		agents := ns.PlayAgents(simulatedagents.Options{})
		job := ns.Submit("stalled", torchJob+"trainer: {command: [torchrun, train.py]}")
		agents.AwaitTraining(job)
		pod := job.Pod("node", 0)
		for _, container := range pod.Status.ContainerStatuses {
			container.State.Running.StartedAt = metav1.NewTime(time.Now().Add(-time.Hour))
		}
		scenario.SetStatus(pod, corev1.PodStatus{ContainerStatuses: pod.Status.ContainerStatuses})
		agents.In(pod).QuietFor(time.Hour)
		// A sign of life enqueues no job, and nor does its absence.
		Eventually(func() metav1.ConditionStatus {
			job.Patch("metadata: {annotations: {example.com/poke: '" + time.Now().String() + "'}}")
			return job.Condition(api.ConditionStalled).Status
		}).WithPolling(time.Second).Should(Equal(metav1.ConditionTrue))
		server.shows(raised("TrainyardJobIsStalled"))
		job.Suspend()
		server.clears(raised("TrainyardJobIsStalled"))
	})

	It("raise an alert when most nodes are unreachable", func() {
		ns := scenario.NewNamespace()
		// They outnumber the suite's own two.
		nodes := lo.Map([]string{"a", "b", "c"}, func(name string, _ int) string { return ns.AddNode(name, nil).Name })
		job := ns.Submit("cut-off", torchJob+"trainer: {"+scenario.OnOwnNodes+"}")
		job.Await(api.PhaseRunning)
		for _, node := range nodes {
			scenario.Silence(node)
		}
		for _, node := range nodes {
			scenario.MarkNotReady(node)
		}
		job.Await(api.PhasePending, scenario.Because("NodeOutage"))
		server.shows(`ALERTS{alertname="TrainyardSeesNodeOutage", alertstate="firing"}`)
	})
}
