package agents_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/failurelog"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("An agent", func() {
	It("shows its progress in kubectl get, as plain text, and costs no write while it only reports life", func() {
		job, pod := start("fit")
		a := connect(pod)
		a.Send(percent(45, protocol.Metric{Name: "loss", Value: "0.23456"}, protocol.Metric{Name: "\x1b[2Jlr", Value: "\x1b]0;x\a3e-4"}))
		status := job.Await(api.PhaseRunning, done("45%"))
		Expect(status.TrainerStatus.Metrics).To(ContainElement(api.Metric{Name: "lr", Value: "3e-4"}))
		Expect(ns.Kubectl("get", "trainjobs")).To(MatchRegexp(`PROGRESS +ETA +LOSS.*\nfit +Running +1/1 +0 +45% +13m +0.2346 `))
		Expect(job.Condition(api.ConditionAgentsConnected)).To(scenario.Because("Connected"))

		version, pulses := job.Get().ResourceVersion, a.pulses.Load()
		Eventually(a.pulses.Load).Should(BeNumerically(">=", pulses+2))
		Expect(job.Get().ResourceVersion).To(Equal(version))
	})

	It("has its progress written once in ten seconds, however often it reports", func() {
		job, pod := start("fit")
		a, step := connect(pod), int32(0)
		var written []time.Time
		Eventually(func() []time.Time {
			step++
			a.Send(percent(1, protocol.Metric{Name: "step", Value: fmt.Sprint(step)}))
			if trainer := job.Status().TrainerStatus; trainer != nil && (written == nil || !trainer.LastUpdatedTime.Time.Equal(written[0])) {
				written = append(written, trainer.LastUpdatedTime.Time)
			}
			return written
		}).Should(HaveLen(2))
		Expect(step).To(BeNumerically(">", 2))
		Expect(written[1].Sub(written[0])).To(BeNumerically(">", 5*time.Second))
	})

	It("has the log of each failure kept for as long as that is in the status", func() {
		job, pod := start("fit")
		job.Patch("spec: {runPolicy: {restart: {limit: 10}}}")
		a, first := connect(pod), time.Now()
		for i := range 6 {
			at := first.Add(time.Duration(i) * 5 * time.Second)
			a.Send(protocol.Report{Retried: &protocol.Failure{StartTime: at, Time: at, Error: "KeyError"}, Log: &protocol.Log{Time: at, Text: fmt.Append(nil, "log ", i)}})
			job.Await(api.PhaseRunning, scenario.Restarted(i+1))
		}
		Eventually(func(g Gomega) (logs []string) {
			var kept corev1.ConfigMapList
			g.Expect(scenario.Client.List(scenario.Ctx, &kept, ns.In(), client.MatchingLabels{api.JobNameLabel: job.Name})).To(Succeed())
			for _, stored := range kept.Items {
				text, err := failurelog.Read(&stored)
				g.Expect(err).NotTo(HaveOccurred())
				g.Expect(stored.OwnerReferences).To(ConsistOf(HaveField("Name", job.Name)))
				logs = append(logs, string(text))
			}
			return logs
		}).Should(ConsistOf("log 1", "log 2", "log 3", "log 4", "log 5"))
		Expect(ns.Kubectl("get", "trainjobs", "--output=wide")).To(MatchRegexp(`ERROR +MESSAGE\n.* KeyError `))
	})

	It("is heard by the next controller, which counts no crash twice", Serial, func() {
		job, pod := start("fit")
		a, now := connect(pod), time.Now()
		a.Send(protocol.Report{Retried: &protocol.Failure{StartTime: now, Time: now}})
		job.Await(api.PhaseRunning, scenario.Restarted(1))

		Expect(scenario.Cluster.KillController(scenario.Ctx)).To(Succeed())
		a.Send(percent(50))
		scenario.ServeAgents()
		job.Await(api.PhaseRunning, done("50%"), scenario.Restarted(1))
		Expect(job.Events()).NotTo(ContainElement(HavePrefix("AgentsNotConnected")))
	})
})
