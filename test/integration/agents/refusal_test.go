package agents_test

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// refusalOf sends reports on a connection of their own, and returns the reason for which the controller ends it.
func refusalOf(pod *corev1.Pod, token string, reports ...any) protocol.RefusalReason {
	GinkgoHelper()
	return refusalAfter(pod, protocol.Hello{Version: protocol.Version, Token: token}, reports...)
}

func refusalAfter(pod *corev1.Pod, hello protocol.Hello, reports ...any) protocol.RefusalReason {
	GinkgoHelper()
	controller, err := endpointOf(pod).Dial(scenario.Ctx, hello, func(protocol.Orders) {})
	if err == nil {
		for _, report := range reports {
			controller.Send(report)
		}
		Eventually(controller.Context().Done()).Should(BeClosed())
		err = context.Cause(controller.Context())
	}
	refusal, isRefusal := errors.AsType[*protocol.Refusal](err)
	Expect(isRefusal).To(BeTrue(), "the connection ended with: %v", err)
	return refusal.Reason
}

func reviews() int {
	text, err := os.ReadFile(scenario.Cluster.AuditLog())
	Expect(err).NotTo(HaveOccurred())
	return strings.Count(string(text), `"resource":"tokenreviews"`)
}

var _ = Describe("The agents' endpoint", func() {
	It("takes a token only for the pod that it is bound to, and only of its own audience", func() {
		victim, victimPod := start("victim")
		tenant, tenantPod := start("tenant")
		ns.Apply("{apiVersion: v1, kind: Pod, metadata: {name: plain, labels: {" + api.AttemptLabel + ": '1', " + api.JobNameLabel + ": victim, " + api.JobUIDLabel + ": " +
			string(victim.Get().UID) + "}}, spec: {containers: [{name: c, image: i}]}}")
		labelled := &corev1.Pod{}
		Expect(ns.Get("plain", labelled)).To(Succeed())
		own, victims := strings.Split(tokenOf(tenantPod, protocol.TokenAudience), "."), strings.Split(tokenOf(victimPod, protocol.TokenAudience), ".")

		for what, token := range map[string]string{
			"none":                      "",
			"no token at all":           "a.b.c",
			"one bound to no pod":       tokenOf(nil, protocol.TokenAudience),
			"that of a pod of no job":   tokenOf(labelled, protocol.TokenAudience),
			"one for the API server":    tokenOf(victimPod),
			"one with another's claims": own[0] + "." + victims[1] + "." + own[2],
		} {
			Expect(refusalOf(victimPod, token, percent(99))).To(Equal(protocol.Unauthenticated), what)
		}
		connect(tenantPod).Send(percent(10))
		tenant.Await(api.PhaseRunning, done("10%"))
		Expect(victim.Status().TrainerStatus).To(BeNil())
	})

	It("gives a pod a token that the API server doesn't take", func() {
		_, pod := start("fit")
		config := rest.AnonymousClientConfig(scenario.Cluster.Config)
		config.BearerToken = tokenOf(pod, protocol.TokenAudience)
		_, err := kubernetes.NewForConfigOrDie(config).Discovery().ServerGroups()
		Expect(err).To(MatchError(apierrors.IsUnauthorized, "IsUnauthorized"))
	})

	DescribeTable("hangs up after a bad report, and leaves the status alone", func(want protocol.RefusalReason, messages ...any) {
		job, pod := start("fit")
		Expect(refusalOf(pod, tokenOf(pod, protocol.TokenAudience), append(messages, percent(99))...)).To(Equal(want))
		Expect(job.Status()).To(And(HaveField("TrainerStatus", BeNil()), scenario.Restarted(0)))

		By("still serving an honest agent")
		connect(pod).Send(percent(10))
		job.Await(api.PhaseRunning, done("10%"))
	},
		Entry("too large", protocol.TooLarge, protocol.Report{Log: &protocol.Log{Text: make([]byte, protocol.MaxReportBytes)}}),
		Entry("malformed", protocol.Invalid, json.RawMessage(`{"retried": [1]}`)),
		Entry("out of range", protocol.Invalid, percent(101)),
		Entry("in a flood", slices.Insert(slices.Repeat([]any{protocol.Report{}}, 5000), 0, any(protocol.TooFrequent))...),
	)

	It("refuses an agent of a later release, and a hello that is too large", func() {
		_, pod := start("fit")
		Expect(refusalAfter(pod, protocol.Hello{Version: protocol.Version + 1, Token: tokenOf(pod, protocol.TokenAudience)})).To(Equal(protocol.UnknownVersion))
		Expect(refusalOf(pod, strings.Repeat("x", protocol.MaxHelloBytes))).To(Equal(protocol.TooLarge))
	})

	It("spends few reviews on a pod that keeps connecting, and none on a stranger", Serial, func() {
		_, pod := start("fit")
		before, token := reviews(), tokenOf(pod, protocol.TokenAudience)
		for range 20 {
			Expect(refusalOf(pod, "a.b.c")).To(Equal(protocol.Unauthenticated))
		}
		Expect(reviews()).To(Equal(before))
		Eventually(refusalOf).WithArguments(pod, token, percent(101)).Should(Equal(protocol.TooFrequent))
		Expect(reviews()).To(BeNumerically(">", before))
	})

	It("closes a flood of connections that prove no pod, and serves other addresses meanwhile", func() {
		job, pod := start("fit")
		flooder := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
		closed := make(chan struct{}, 400)
		for range cap(closed) {
			connection, err := flooder.Dial("tcp", endpointOf(pod).Address)
			Expect(err).NotTo(HaveOccurred())
			go func() {
				defer connection.Close()
				_, _ = connection.Read(make([]byte, 1))
				closed <- struct{}{}
			}()
		}
		connect(pod).Send(percent(10))
		job.Await(api.PhaseRunning, done("10%"))
		Eventually(closed).Should(HaveLen(cap(closed)))
	})
})
