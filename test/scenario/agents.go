package scenario

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/simulatedagents"
)

// ServeAgents is StartController for a simulated cluster whose specs play the agents.
func ServeAgents(flags ...string) {
	GinkgoHelper()
	serve, err := Cluster.AgentFlags(Ctx)
	Expect(err).NotTo(HaveOccurred())
	StartController(append(serve, flags...)...)
}

// Agents plays the agents of a namespace's simulated pods.
type Agents struct{ *simulatedagents.Fleet }

// PlayAgents does so until the spec ends, and then checks that no two starts of a job have run together.
func (n Namespace) PlayAgents(options simulatedagents.Options) Agents {
	GinkgoHelper()
	fleet, err := simulatedagents.Start(Ctx, Clientset, string(n), options)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() {
		fleet.Stop()
		Expect(fleet.Err()).NotTo(HaveOccurred())
	})
	return Agents{fleet}
}

// In waits until a pod has its agent, and returns that.
func (a Agents) In(pod *corev1.Pod) *simulatedagents.Agent {
	GinkgoHelper()
	var agent *simulatedagents.Agent
	Eventually(func() bool {
		agent = a.Of(pod)
		return agent != nil
	}).Should(BeTrue(), "pod %s has no agent", pod.Name)
	return agent
}

// AwaitTraining is Await for a running job that also waits until the program of each live pod runs, with its agent connected.
func (a Agents) AwaitTraining(job *Job, matchers ...OmegaMatcher) api.TrainJobStatus {
	GinkgoHelper()
	job.Await(api.PhaseRunning, matchers...)
	Eventually(func(g Gomega) {
		for _, pod := range job.LivePods() {
			agent := a.Of(pod)
			g.Expect(agent != nil && agent.Runs() && agent.Connected()).To(BeTrue(), "pod %s doesn't train", pod.Name)
		}
		g.Expect(job.Condition(api.ConditionAgentsConnected).Status).To(Equal(metav1.ConditionTrue), job.Name)
	}).Should(Succeed())
	return job.Await(api.PhaseRunning, matchers...)
}

// PowerOff ends a simulated node with its pods' agents and programs, and has its Lease overdue already. It goes on looking Ready,
// and the scheduler may still choose it.
func (a Agents) PowerOff(node string) {
	GinkgoHelper()
	stopKubelet(node)
	for _, agent := range a.Agents() {
		if agent.Pod.Spec.NodeName == node {
			agent.Vanish()
		}
	}
	MissRenewal(node)
}

// MissRenewal has a silent node's Lease look as it does when the kubelet has missed a renewal.
func MissRenewal(node string) {
	GinkgoHelper()
	setRenewTime(node, func(duration time.Duration) time.Time { return time.Now().Add(-duration / 2) })
}

// RenewLease does for a silent node what its kubelet would.
func RenewLease(node string) {
	GinkgoHelper()
	setRenewTime(node, func(time.Duration) time.Time { return time.Now() })
}

func setRenewTime(node string, at func(duration time.Duration) time.Time) {
	GinkgoHelper()
	Expect(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		lease := &coordinationv1.Lease{}
		if err := Client.Get(Ctx, client.ObjectKey{Namespace: corev1.NamespaceNodeLease, Name: node}, lease); err != nil {
			return err
		}
		lease.Spec.RenewTime = new(metav1.NewMicroTime(at(time.Duration(*lease.Spec.LeaseDurationSeconds) * time.Second)))
		// kwok leaves alone a Lease that another holds.
		lease.Spec.HolderIdentity = new("test")
		return Client.Update(Ctx, lease)
	})).To(Succeed())
}
