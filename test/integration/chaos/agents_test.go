package chaos_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	restartpolicy "github.com/trainyard-dev/trainyard/internal/policy"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
	"github.com/trainyard-dev/trainyard/test/simulatedagents"
)

const (
	// withAgents starts the name of each job whose agents are played. Any other job's agents never connect.
	withAgents = "agents-"
	manual     = "elastic: {policy: Manual, minNodes: 2, maxNodes: 3}"
)

func agentKind(name, runtime, runPolicy, scope string) kind {
	return kind{name: withAgents + name, role: "node", queued: name == "queued", spec: fmt.Sprintf(
		"runtimeRef: {name: %s-distributed}\ntrainer: {numNodes: 2, command: [python, train.py], %sPLACEMENT}\nrunPolicy: {"+policy+", %s}", runtime, oneCPU, scope, runPolicy)}
}

var agentKinds = []kind{
	agentKind("plain", "torch", "", "All"),
	agentKind("by-pod", "torch", "", "Pod"),
	agentKind("by-role", "torch", "", "Replica"),
	agentKind("elastic", "torch", manual, "Pod"),
	agentKind("queued", "torch", "", "All"),
	agentKind("jax", "jax", manual, "All"),
}

func playAgents(ns scenario.Namespace, written *outputs) scenario.Agents {
	return ns.PlayAgents(simulatedagents.Options{
		Plays:       func(pod *corev1.Pod) bool { return strings.HasPrefix(pod.Name, withAgents) },
		FindsOutput: written.isSeenBy,
		Group: func(pod *corev1.Pod) string {
			if strings.HasPrefix(pod.Name, withAgents+"by-pod") {
				return pod.Name
			}
			return pod.Labels[jobset.ReplicatedJobNameKey]
		},
	})
}

// agentMishaps are further mishaps, for stories with agents.
var agentMishaps = map[string]func(*story) int{
	"a program crashes, and takes its peer along": func(s *story) int {
		s.awaitSteadyPrograms()
		peer := s.peer()
		s.crash()
		s.takeAlong(peer)
		return 1
	},
	"a program crashes while its peer's agent lags": func(s *story) int {
		s.awaitSteadyPrograms()
		s.peer().Lag(s.upTo(5 * time.Second))
		s.crash()
		return 1
	},
	"a program crashes while its peer's agent is cut off": func(s *story) int {
		s.awaitSteadyPrograms()
		peer := s.peer()
		peer.CutOff()
		time.AfterFunc(s.upTo(15*time.Second), peer.Reconnect)
		s.crash()
		return 1
	},
	"a program runs out of memory": func(s *story) int {
		Expect(s.agents.In(s.aboutToCrash(1)).RunOutOfMemory()).To(BeTrue(), s.Name)
		return 1
	},
	"a pod is drained while its peer's agent is paused": func(s *story) int {
		peer := s.peer()
		peer.Pause()
		time.AfterFunc(s.upTo(15*time.Second), peer.Resume)
		scenario.Evict(s.Pod(s.role, 1))
		return 1
	},
	"the scheduler preempts a pod": func(s *story) int {
		victim := s.Pod(s.role, 1)
		urgent := podOn(victim.Spec.NodeName)
		urgent.Spec.PriorityClassName, urgent.Spec.Containers[0].Resources = "system-cluster-critical", victim.Spec.Containers[0].Resources
		s.scheduleAndDelete(urgent)
		return 1
	},
	"a node loses power": func(s *story) int {
		s.awaitSteadyPrograms()
		node, peer := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.Pod(s.role, 1).Spec.NodeName}}, s.peer()
		scenario.Patch(node, "spec: {unschedulable: true}")
		s.addNode()
		s.awaitScheduler()
		s.agents.PowerOff(node.Name)
		if s.random.IntN(2) == 0 {
			s.takeAlong(peer)
		}
		// A leader that has never heard the agent has only one witness, and then the cloud's removal of the node has to tell.
		_ = wait.PollUntilContextTimeout(scenario.Ctx, time.Second/2, 15*time.Second, true, func(context.Context) (bool, error) {
			return int(s.Status().Restarts) > s.restarts, nil
		})
		mustDelete(node)
		return 1
	},
	"it is resized, or else new pods are asked for": func(s *story) int {
		if !strings.Contains(s.spec, manual) {
			s.Patch(fmt.Sprintf(`metadata: {annotations: {%s: "%s %d"}}`, api.RestartAnnotation, api.NewPodsPrefix, s.restarts))
			return 1
		}
		s.peer().Lag(s.upTo(3 * time.Second))
		for _, nodes := range []int{3, 2} {
			s.Patch(fmt.Sprintf("spec: {trainer: {numNodes: %d}}", nodes))
			s.Await(api.PhaseRunning, scenario.OnNodes(nodes))
		}
		return 0
	},
}

func (s *story) hasAgents() bool { return strings.HasPrefix(s.name, withAgents) }

// peer is the agent of pod 0. Mishaps befall pod 1, and may only silence the peer for a while. So this renews its node's
// Lease: unlike a kubelet, kwok doesn't repeat a renewal that has failed, and the node would pass for dead.
func (s *story) peer() *simulatedagents.Agent {
	pod := s.Pod(s.role, 0)
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: pod.Spec.NodeName}}
	scenario.Patch(lease, fmt.Sprintf("spec: {renewTime: %q}", time.Now().UTC().Format(metav1.RFC3339Micro)))
	return s.agents.In(pod)
}

func (s *story) upTo(most time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(most)))
}

func (s *story) crash() {
	GinkgoHelper()
	Expect(s.agents.In(s.aboutToCrash(1)).Crash("ValueError: bad batch")).To(BeTrue(), s.Name)
}

// takeAlong has a program crash for the loss of its peer, unless the controller has stopped it first. Where programs restart
// one by one, they don't depend on each other.
func (s *story) takeAlong(peer *simulatedagents.Agent) {
	if s.name != withAgents+"by-pod" {
		peer.LosePeer()
	}
}

// awaitSteadyPrograms waits until a crash would cost a restart. One just after a start in place is put down to that start.
func (s *story) awaitSteadyPrograms() {
	GinkgoHelper()
	if !s.hasAgents() {
		return
	}
	Eventually(func(g Gomega) {
		for _, pod := range s.rolePods() {
			program := s.agents.In(pod).Program()
			// The status has whole seconds.
			isSteady := program.EarlierRunMillis == nil || time.Since(program.StartTime) > restartpolicy.QuickFailure+2*time.Second
			g.Expect(program.Runs() && isSteady).To(BeTrue(), pod.Name)
		}
	}).Should(Succeed())
}

// awaitTraining waits until no restart in place is under way, and the program of every pod runs.
func (s *story) awaitTraining() {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		role, pods := s.roleStatus(), s.rolePods()
		g.Expect(role.Ledger).To(And(HaveField("Restart", BeNil()), HaveField("Joining", BeEmpty())))
		g.Expect(pods).To(HaveLen(int(role.Desired)))
		for _, pod := range pods {
			agent := s.agents.Of(pod)
			g.Expect(agent != nil && agent.Runs()).To(BeTrue(), "the program of %s doesn't run", pod.Name)
		}
	}).Should(Succeed(), s.Name)
}
