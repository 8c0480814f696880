package chaos_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// story is what happens to one job. Each mishap waits until the job has got over the last, so that the
// right number of restarts is known.
type story struct {
	*scenario.Job
	kind
	agents     scenario.Agents
	random     *rand.Rand
	restarts   int
	nodes      int
	newestNode string
	// twins counts the restarts that lostReplies has explained.
	twins int
}

type kind struct {
	name, role, spec string
	queued           bool
}

const (
	torch   = "runtimeRef: {name: torch-distributed}\n"
	policy  = "restart: {fatalExitCodes: [2], scope: %s}"
	oneCPU  = "resourcesPerNode: {requests: {cpu: 1}}, "
	elastic = "elastic: {policy: Auto, minNodes: 2, maxNodes: 3}"
)

// PLACEMENT lets a job start on a node of its own, which can vanish with no harm to other stories.
var kinds = []kind{
	{name: "plain", role: "node", spec: torch + "trainer: {numNodes: 2, PLACEMENT}\nrunPolicy: {" + fmt.Sprintf(policy, "All") + "}"},
	{name: "by-pod", role: "node", spec: torch + "trainer: {numNodes: 2, PLACEMENT}\nrunPolicy: {" + fmt.Sprintf(policy, "Pod") + "}"},
	{name: "roles", role: "trainer", spec: "runtimeRef: {name: paddle-parameter-server}\nworkspace: {size: 1Gi, whenDeleted: Delete}\n" +
		"trainer: {numNodes: 2, PLACEMENT}\nroles: [{name: trainer, " + fmt.Sprintf(policy, "Replica") + "}]"},
	{name: "elastic", role: "node", spec: torch + "trainer: {" + oneCPU + "PLACEMENT}\nrunPolicy: {" + elastic + ", " + fmt.Sprintf(policy, "Pod") + "}"},
	{name: "queued", role: "node", queued: true, spec: torch + "trainer: {numNodes: 2, " + oneCPU + "PLACEMENT}\nrunPolicy: {" + fmt.Sprintf(policy, "All") + "}"},
	{name: "borrowing", role: "node", queued: true, spec: torch + "trainer: {" + oneCPU + "PLACEMENT}\nrunPolicy: {" + elastic + ", " + fmt.Sprintf(policy, "Pod") + "}"},
}

func newStory(number int, random *rand.Rand, plain, queued scenario.Namespace, agents map[scenario.Namespace]scenario.Agents) *story {
	all := slices.Concat(kinds, agentKinds)
	s := &story{kind: all[number%len(all)], random: random}
	s.Job = &scenario.Job{Namespace: plain, Name: fmt.Sprintf("%s-%d", s.name, number)}
	if s.queued {
		s.Namespace = queued
	}
	s.agents = agents[s.Namespace]
	return s
}

// mishaps each return the number of restarts that they cost.
var mishaps = map[string]func(*story) int{
	"a process crashes": func(s *story) int {
		s.awaitSteadyPrograms()
		scenario.Exit(s.Pod(s.role, 1), 1, "crashed")
		return 1
	},
	"a pod is drained": func(s *story) int {
		scenario.Evict(s.Pod(s.role, 1))
		return 1
	},
	"a pod is deleted by force": func(s *story) int {
		mustDelete(s.Pod(s.role, 1), client.GracePeriodSeconds(0))
		return 1
	},
	"the JobSet is deleted": func(s *story) int {
		mustDelete(s.JobSet(), client.PropagationPolicy(metav1.DeletePropagationBackground))
		return 1
	},
	"a restart is asked for": func(s *story) int {
		s.Patch(fmt.Sprintf(`metadata: {annotations: {%s: "%d"}}`, api.RestartAnnotation, s.restarts))
		return 1
	},
	"it is suspended and resumed": func(s *story) int {
		s.Patch("spec: {suspend: true}")
		s.Await(api.PhaseSuspended)
		s.Patch("spec: {suspend: false}")
		return 0
	},
	"a Job is deleted": func(s *story) int {
		pods := s.rolePods()
		scenario.DeleteJobOf(s.Pod(s.role, 1))
		return s.costOfLosing(pods)
	},
	"its Workload is deleted": func(s *story) int {
		if s.queued {
			attempt := s.Status().Attempt.Number
			mustDelete(s.Workload())
			Eventually(s.Status).Should(HaveField("Attempt.Number", BeNumerically(">", attempt)))
		}
		return 0
	},
	"its node vanishes": func(s *story) int {
		node := s.Pod(s.role, 1).Spec.NodeName
		pods := slices.DeleteFunc(s.rolePods(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != node })
		old := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}
		scenario.Patch(old, "spec: {unschedulable: true}")
		s.addNode()
		s.awaitScheduler()
		scenario.Silence(node)
		mustDelete(old)
		return s.costOfLosing(pods)
	},
}

// costOfLosing all of a role's pods is one restart. Where they restart one by one it is up to one for each,
// since an elastic job restarts all when it learns of pod 0.
func (s *story) costOfLosing(lost []*corev1.Pod) int {
	if !strings.Contains(s.spec, "scope: Pod") {
		return 1
	}
	var cost int
	Eventually(func(g Gomega) {
		pods := s.rolePods()
		g.Expect(pods).To(HaveEach(HaveField("Status.Phase", corev1.PodRunning)))
		for _, pod := range lost {
			g.Expect(pods).NotTo(ContainElement(HaveField("UID", pod.UID)))
		}
		g.Expect(pods).To(HaveLen(int(s.roleStatus().Desired)))
		cost = int(s.Status().Restarts) - s.restarts
	}).Should(Succeed(), s.Name)
	Expect(cost).To(And(BeNumerically(">=", 1), BeNumerically("<=", 3)), s.Name)
	return cost
}

func (s *story) rolePods() []*corev1.Pod {
	return slices.DeleteFunc(s.LivePods(), func(pod *corev1.Pod) bool { return pod.Labels[jobset.ReplicatedJobNameKey] != s.role })
}

// ownPool is the label of the nodes that only one job runs on.
const ownPool = "test.trainyard.dev/job"

func (s *story) addNode() {
	s.nodes++
	s.newestNode = s.Namespace.AddNode(fmt.Sprintf("%s-%d", s.Name, s.nodes), func(node *corev1.Node) {
		node.Labels[ownPool] = s.Name
		if s.hasAgents() {
			// Each pod gets a node of its own, so the loss of one leaves the others.
			node.Status.Allocatable[corev1.ResourceCPU] = resource.MustParse("1")
		}
	}).Name
}

// awaitScheduler waits until the scheduler knows of the newest node, and so of all that nodes did before.
// Its watch may be down, and then it would put pod after pod on a node that is gone.
func (s *story) awaitScheduler() {
	probe := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: string(s.Namespace), GenerateName: "probe-"},
		Spec: corev1.PodSpec{
			Containers:   []corev1.Container{{Name: "probe", Image: "none"}},
			NodeSelector: map[string]string{corev1.LabelHostname: s.newestNode},
			Tolerations:  []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		},
	}
	Expect(scenario.Client.Create(scenario.Ctx, probe)).To(Succeed())
	Eventually(func() (string, error) {
		err := s.Namespace.Get(probe.Name, probe)
		return probe.Spec.NodeName, err
	}).ShouldNot(BeEmpty(), s.Name)
	mustDelete(probe, client.GracePeriodSeconds(0))
}

func (s *story) placed() string {
	return strings.ReplaceAll(s.spec, "PLACEMENT", strings.Replace(scenario.OnOwnNodes, "{", "{"+ownPool+": "+s.Name+", ", 1))
}

func (s *story) play() {
	s.addNode()
	if s.hasAgents() {
		s.addNode()
		s.addNode()
	}
	var labels []string
	if s.queued {
		labels = append(labels, scenario.InQueue)
	}
	s.Namespace.Apply(scenario.Manifest(s.Name, s.placed(), labels...))
	s.awaitRunning()
	if s.hasAgents() {
		s.suffer(agentMishaps, 1+s.random.IntN(2))
		s.suffer(mishaps, s.random.IntN(2))
	} else {
		s.suffer(mishaps, 1+s.random.IntN(2))
	}

	outcome := []api.Phase{api.PhaseSucceeded, api.PhaseSucceeded, api.PhaseFailed, api.PhasePreempted}[s.random.IntN(4)]
	switch outcome {
	case api.PhaseFailed:
		s.awaitSteadyPrograms()
		scenario.Exit(s.Pod(s.role, 0), 2, "fatal")
	case api.PhasePreempted:
		s.Patch(fmt.Sprintf("metadata: {annotations: {%s: Preempted}}", api.StopAnnotation))
	default:
		s.succeed()
	}
	// An elastic job may have added a pod, and so got a twin, since it was last seen running.
	s.Await(outcome, s.haveItsRestarts())
	Expect(s.LivePods()).To(BeEmpty(), s.Name)
}

// suffer takes the job through that many of these mishaps.
func (s *story) suffer(choice map[string]func(*story) int, count int) {
	for _, mishap := range shuffled(s.random, choice)[:count] {
		GinkgoWriter.Printf("%s %s: %s\n", time.Now().Format(time.TimeOnly), s.Name, mishap)
		s.restarts += choice[mishap](s)
		s.awaitRunning()
	}
}

// haveItsRestarts matches a status with the restarts that the mishaps cost, and any that lostReplies explains.
func (s *story) haveItsRestarts() OmegaMatcher {
	return HaveField("Restarts", Or(BeEquivalentTo(s.restarts), Satisfy(func(restarts int32) bool {
		extra := int(restarts) - s.restarts
		return extra > 0 && s.twins+extra <= s.lostReplies()
	})))
}

func (s *story) awaitRunning() {
	GinkgoHelper()
	status := s.Await(api.PhaseRunning, s.haveItsRestarts())
	s.twins, s.restarts = s.twins+int(status.Restarts)-s.restarts, int(status.Restarts)
	// An elastic job runs on while a pod is replaced, and may run before it has seen pod 1.
	Eventually(s.roleStatus).Should(And(HaveField("Ledger.Replacing", BeEmpty()), HaveField("Ledger.Seen", HavePrefix("0-"))), s.Name)
	if s.hasAgents() {
		s.awaitTraining()
	}
}

// lostReplies counts the requests for the job's pods that the API server's restart cut off. If such a pod was stored
// all the same, the Job controller makes a twin, and then deletes either. That is a real disruption, and costs a restart.
func (s *story) lostReplies() (count int) {
	var events corev1.EventList
	Expect(scenario.Client.List(scenario.Ctx, &events, s.Namespace.In(), client.MatchingFields{"reason": "FailedCreate"})).To(Succeed())
	for _, event := range events.Items {
		cutOff := strings.Contains(event.Message, `Post "`) || strings.Contains(event.Message, "when reading response body")
		if strings.HasPrefix(event.InvolvedObject.Name, s.Name+"-") && cutOff {
			count++
		}
	}
	return count
}

func (s *story) roleStatus() api.RoleStatus {
	roles := s.Status().Roles
	return roles[slices.IndexFunc(roles, func(role api.RoleStatus) bool { return role.Name == s.role })]
}

// succeed has the role's pods exit 0. An elastic job may be adding one, or losing it.
func (s *story) succeed() {
	Eventually(func() bool {
		for _, pod := range s.rolePods() {
			if agent := s.agents.Of(pod); agent != nil {
				agent.Finish()
			} else if !s.hasAgents() && pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
				Expect(client.IgnoreNotFound(scenario.TryPatch(pod, "metadata: {annotations: {"+cluster.RunFor+": 1ms}}"))).To(Succeed())
			}
		}
		return s.Status().Outcome != nil
	}).Should(BeTrue(), s.Name)
}

func shuffled[T any](random *rand.Rand, named map[string]T) []string {
	names := slices.Sorted(maps.Keys(named))
	random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	return names
}
