package kueue_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// It takes a minute of waiting, so it starts first.
var _ = It("A job whose JobSet stays refused gives its quota to others, and runs once the refusal is lifted", SpecPriority(1), func() {
	ns.AddCPUQueue(2, "")
	ns.Apply("{apiVersion: v1, kind: Service, metadata: {name: refused}, spec: {ports: [{port: 80}]}}")
	job := ns.Submit("refused", torch(2, ""), scenario.InQueue)
	job.Await(api.PhasePending, scenario.Saying("is taken"))
	next := ns.Submit("next", torch(2, ""), scenario.InQueue)
	// The job keeps its quota for a minute, and up to 15 s more until its next retry.
	Eventually(job.Status).WithTimeout(2 * time.Minute).WithPolling(time.Second).Should(scenario.Saying("is to leave its queue"))
	next.Await(api.PhaseRunning)

	Expect(scenario.Client.Delete(scenario.Ctx, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: string(ns), Name: "refused"}})).To(Succeed())
	next.Finish()
	job.Await(api.PhaseRunning, scenario.Restarted(0))
})
