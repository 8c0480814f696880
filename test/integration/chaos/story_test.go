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
	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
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
	*world
	kind
	workspace  workspace
	agents     scenario.Agents
	random     *rand.Rand
	restarts   int
	nodes      int
	newestNode string
	// twins counts the restarts that lostReplies has explained.
	twins int
	// claim is the one that its program has last written to.
	claim *corev1.PersistentVolumeClaim
	// lastCascade is how an earlier job of its name was deleted.
	lastCascade metav1.DeletionPropagation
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
	{name: "roles", role: "trainer", spec: "runtimeRef: {name: paddle-parameter-server}\n" +
		"trainer: {numNodes: 2, PLACEMENT}\nroles: [{name: trainer, " + fmt.Sprintf(policy, "Replica") + "}]"},
	{name: "elastic", role: "node", spec: torch + "trainer: {" + oneCPU + "PLACEMENT}\nrunPolicy: {" + elastic + ", " + fmt.Sprintf(policy, "Pod") + "}"},
	{name: "queued", role: "node", queued: true, spec: torch + "trainer: {numNodes: 2, " + oneCPU + "PLACEMENT}\nrunPolicy: {" + fmt.Sprintf(policy, "All") + "}"},
	{name: "borrowing", role: "node", queued: true, spec: torch + "trainer: {" + oneCPU + "PLACEMENT}\nrunPolicy: {" + elastic + ", " + fmt.Sprintf(policy, "Pod") + "}"},
}

func newStory(number int, random *rand.Rand, w *world) *story {
	all := slices.Concat(kinds, agentKinds)
	s := &story{world: w, kind: all[number%len(all)], random: random}
	s.Job = &scenario.Job{Namespace: w.plainNamespace, Name: fmt.Sprintf("%s-%d", s.name, number)}
	if s.queued {
		s.Namespace = w.queuedNamespace
	}
	s.agents = w.fleets[s.Namespace]
	// In turn, each kind gets each workspace.
	choice := lo.Ternary(s.hasAgents(), agentWorkspaces, workspaces)
	s.workspace = choice[(number%len(all)+number/len(all))%len(choice)]
	return s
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
func (s *story) awaitScheduler() { s.scheduleAndDelete(podOn(s.newestNode)) }

// podOn returns a pod of no job, which only this node suits.
func podOn(node string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: "probe-"},
		Spec: corev1.PodSpec{
			Containers:   []corev1.Container{{Name: "probe", Image: "none"}},
			NodeSelector: map[string]string{corev1.LabelHostname: node},
			Tolerations:  []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		},
	}
}

func (s *story) scheduleAndDelete(pod *corev1.Pod) {
	Expect(scenario.Client.Create(scenario.Ctx, pod)).To(Succeed())
	Eventually(func() (string, error) {
		err := scenario.Client.Get(scenario.Ctx, client.ObjectKeyFromObject(pod), pod)
		return pod.Spec.NodeName, err
	}).ShouldNot(BeEmpty(), s.Name)
	mustDelete(pod, client.GracePeriodSeconds(0))
}

// submit creates the job, with these fields for its workspace.
func (s *story) submit(workspace string) {
	GinkgoHelper()
	var labels []string
	if s.queued {
		labels = append(labels, scenario.InQueue)
	}
	placement := strings.Replace(scenario.OnOwnNodes, "{", "{"+ownPool+": "+s.Name+", ", 1)
	s.Namespace.Apply(scenario.Manifest(s.Name, workspace+strings.ReplaceAll(s.spec, "PLACEMENT", placement), labels...))
}

func (s *story) play() {
	s.addNode()
	if s.hasAgents() {
		s.addNode()
		s.addNode()
	}
	s.submit(s.workspace.spec)
	s.awaitRunning()
	if s.workspace.spec != "" && !s.workspace.writesLate {
		s.writeOutput()
	}
	general := lo.Assign(mishaps, lo.Ternary(s.queued, queueMishaps, twinMishaps))
	if s.hasAgents() {
		s.suffer(agentMishaps, 1+s.random.IntN(2))
		s.suffer(general, s.random.IntN(2))
	} else {
		s.suffer(general, 1+s.random.IntN(2))
	}
	s.tell("workspace: " + s.workspace.name)
	s.workspace.finish(s)
}

func (s *story) tell(what string) {
	GinkgoWriter.Printf("%s %s: %s\n", time.Now().Format(time.TimeOnly), s.Name, what)
	s.tally.add(what)
}

// dump prints the job and its children as they are when its story fails. By the end of the spec they may have moved on.
func (s *story) dump() {
	GinkgoWriter.Printf("%s %s has failed\n", time.Now().Format(time.TimeOnly), s.Name)
	for _, what := range []string{"trainjob/" + s.Name, "jobsets,jobs,pods,workloads,persistentvolumeclaims --selector=" + api.JobNameLabel + "=" + s.Name} {
		GinkgoWriter.Println(scenario.Cluster.Kubectl(scenario.Ctx, strings.Fields("get --output=yaml --namespace="+string(s.Namespace)+" "+what)...))
	}
}

func (s *story) anyOutcome() api.Phase {
	return []api.Phase{api.PhaseSucceeded, api.PhaseSucceeded, api.PhaseFailed, api.PhasePreempted}[s.random.IntN(4)]
}

// end gives the job that outcome.
func (s *story) end(outcome api.Phase) {
	switch outcome {
	case api.PhaseFailed:
		s.fail()
	case api.PhasePreempted:
		s.Patch(fmt.Sprintf("metadata: {annotations: {%s: Preempted}}", api.StopAnnotation))
	default:
		s.succeed()
	}
	// An elastic job may have added a pod, and so got a twin, since it was last seen running.
	status := s.Await(outcome, s.haveItsRestarts())
	Expect(s.LivePods()).To(BeEmpty(), s.Name)
	for _, failure := range status.Failures {
		s.tally.add(fmt.Sprintf("cause: %s (%s)", failure.Cause, failure.Reason))
		if failure.InPlace {
			s.tally.add("answered in place")
		} else if failure.PodReplaced {
			s.tally.add("answered by replacing the pod")
		}
	}
}

// suffer takes the job through that many of these mishaps.
func (s *story) suffer(choice map[string]func(*story) int, count int) {
	for _, mishap := range shuffled(s.random, choice)[:count] {
		s.tell(mishap)
		s.restarts += choice[mishap](s)
		s.awaitRunning()
		s.expectOnlyCrashesCharged()
		s.expectOutputKept()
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

// fail has pod 0 exit with a fatal code. If the Job controller has just deleted a twin, that explains the exit, and the job
// restarts. Then the next pod 0 does the same.
func (s *story) fail() {
	for s.Status().Outcome == nil {
		crashed := s.aboutToCrash(0)
		scenario.Exit(crashed, 2, "fatal")
		isSuccessor := func(pod *corev1.Pod) bool {
			const index = batchv1.JobCompletionIndexAnnotation
			return pod.Annotations[index] == crashed.Annotations[index] && pod.UID != crashed.UID && pod.Status.Phase == corev1.PodRunning
		}
		var status api.TrainJobStatus
		Eventually(func() bool {
			status = s.Status()
			return status.Outcome != nil || int(status.Restarts) > s.restarts && slices.ContainsFunc(s.rolePods(), isSuccessor)
		}).Should(BeTrue(), s.Name)
		if status.Outcome == nil {
			Expect(lo.LastOrEmpty(status.Failures).Cause).To(Equal(api.CauseDisruption), "%s restarts after a fatal exit: %+v", s.Name, status.Failures)
			// This accepts no restart that lostReplies doesn't explain.
			s.awaitRunning()
		}
	}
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
