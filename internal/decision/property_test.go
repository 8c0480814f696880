package decision_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// The world itself checks, at every step, that a final status never changes, that no pod starts beside
// one that it replaces or after the end, and that Decide leaves its input alone.

const seeds = 300

type chaos struct {
	*world
	*rand.Rand
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func eachSeed(t *testing.T, test func(*testing.T, *rand.Rand)) {
	t.Helper()
	for seed := range uint64(seeds) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

// stir runs the cluster's parts in any order, with caches that lag, replies that are lost and a controller that dies.
func (c chaos) stir(steps int) {
	c.lagging = true
	reconcile := func() { c.reconcile(func() bool { return c.IntN(8) > 0 }) }
	moves := append(c.controllers(), c.watchPods, c.watchParents, reconcile, c.loseReply, c.crash, func() { c.now = c.now.Add(time.Second) })
	if c.agents != nil {
		// One agent may be far behind the others.
		someAgent := func(move func(*agent)) func() {
			return func() {
				if agents := c.liveAgents(); len(agents) > 0 {
					move(pick(c.Rand, agents...))
				}
			}
		}
		moves = append(moves, c.changeLeader, someAgent(c.runAgent), someAgent(c.deliverReport))
	}
	// Uneven weights make one part much slower than the others for a while.
	var weighted []func()
	for _, move := range moves {
		for range pick(c.Rand, 0, 1, 4, 4) {
			weighted = append(weighted, move)
		}
	}
	for range steps {
		pick(c.Rand, append(weighted, reconcile)...)()
	}
	c.lagging, c.decided = false, 0
}

func (c chaos) strike(pod *corev1.Pod) {
	if c.agents != nil && c.IntN(2) == 0 && (c.agentOf(pod).program == nil || c.agentOf(pod).program.state.Runs()) {
		c.crashProgram(pod, c.crashOf(indexOf(pod), "KeyError: 'x'"))
		return
	}
	fault := pick(c.Rand, "crash", "preempt", "evict", "delete", "power off")
	c.logf("%s: %s", fault, pod.Name)
	switch fault {
	case "crash":
		c.terminate(pod, pick[int32](c.Rand, 1, 137), "Error", "")
	case "preempt":
		c.preempt(pod)
	case "evict":
		c.evictByKubelet(pod, "Pod was terminated in response to imminent node shutdown.")
	case "delete":
		c.deletePod(pod, 30)
	default:
		c.powerOff(pod)
		c.turnNotReady(pod)
	}
}

// rest lets every timer run out, and checks that another decision then changes nothing.
func (c chaos) rest() {
	c.wait(6 * time.Minute)
	c.crash()
	for _, a := range c.liveAgents() {
		if a.program != nil && !a.program.state.Runs() && a.pod.DeletionTimestamp == nil {
			c.fatalf("at rest, the program of %s doesn't run: %+v", a.pod.Name, a.program.state)
		}
	}
	if result := c.decide(); !reflect.DeepEqual(&result.Status, c.status()) || len(result.Events) > 0 || len(c.actions(result)) > 0 {
		c.fatalf("at rest, Decide still has something to do: %+v", result)
	}
}

func TestOneFaultIsOneRestart(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		spec := pick(random, manual, "", "runPolicy: {restart: {scope: Replica}}", "runPolicy: {restart: {scope: Pod}}", "runPolicy: {failPolicy: All}")
		c := chaos{running(t, pick(random, torch, twoRoles), spec), random}
		c.termCode = pick[int32](random, 0, 1, 143)
		c.logf("programs exit %d when stopped", c.termCode)
		size := len(c.runningPods())
		for faults := range int32(3) {
			c.strike(pick(random, c.runningPods()...))
			c.stir(30)
			c.stir(30)
			c.rest()
			c.expect(api.PhaseRunning, faults+1)
			if count := len(c.runningPods()); count != size {
				c.fatalf("%d pods run, want %d", count, size)
			}
		}
	})
}

func TestOneFaultIsOneRestartInPlaceWhateverBecomesOfTheAgents(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		runtime, spec := pick(random, torch, jax, twoRoles), "trainer: {numNodes: 3, command: [train]}, "
		if runtime == twoRoles {
			spec += "roles: [{name: ps, command: [serve]}], "
		}
		spec += "runPolicy: {" + pick(random, "", "", elasticThree, "restart: {scope: Replica}", "restart: {scope: Pod}", "failPolicy: All") + "}"
		c := chaos{runningUnderAgents(t, runtime, spec), random}
		c.termCode = pick[int32](random, 0, 1, 143)
		c.logf("programs exit %d when stopped", c.termCode)
		size := len(c.runningPods())
		for faults := range int32(3) {
			c.strike(pick(random, c.runningPods()...))
			c.stir(c.IntN(30))
			if agents := c.liveAgents(); len(agents) > 0 && c.IntN(3) == 0 {
				vanished := pick(random, agents...)
				c.logf("cut off: %s", vanished.pod.Name)
				vanished.cutOffSince = c.now
				c.stir(30)
				c.wait(pick(random, time.Second, time.Minute))
				vanished.cutOffSince = time.Time{}
				c.version++
			}
			c.stir(30)
			c.rest()
			c.expect(api.PhaseRunning, faults+1)
			if count := len(c.runningPods()); count != size {
				c.fatalf("%d pods run, want %d", count, size)
			}
		}
	})
}

func TestResizesInAnyOrderSpendNoRestart(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		c := chaos{running(t, torch, manual), random}
		if random.IntN(2) == 0 {
			c.world = runningUnderAgents(t, pick(random, torch, jax), strings.Replace(manual, "numNodes: 3", "numNodes: 3, command: [train]", 1))
		}
		c.input.JobSetResizes, c.termCode = true, pick[int32](random, 0, 1, 143)
		c.logf("programs exit %d when stopped", c.termCode)
		for range 4 {
			c.scale(2 + c.IntN(4))
			c.stir(c.IntN(60))
			c.stir(c.IntN(60))
		}
		c.scale(4)
		c.rest()
		c.expectSize(4, "")
	})
}

func TestAnyHistoryEnds(t *testing.T) {
	t.Run("without agents", func(t *testing.T) { anyHistoryEnds(t, false) })
	t.Run("with agents", func(t *testing.T) { anyHistoryEnds(t, true) })
}

func anyHistoryEnds(t *testing.T, withAgents bool) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		ending := func() string { return pick(random, "All", "All", "Any", "Any", "Rank0", "None") }
		elastic := pick(random, "", "", "elastic: {policy: Manual, maxNodes: 4}")
		c := chaos{newWorld(t, pick(random, torch, twoRoles), fmt.Sprintf(
			"trainer: {numNodes: 2}, roles: [{name: worker, failPolicy: %s, completePolicy: %s}], "+
				"runPolicy: {restart: {policy: %s, scope: %s}, failPolicy: %s, completePolicy: %s, cleanPodPolicy: %s, %s}, %s",
			ending(), ending(), pick(random, "Always", "Always", "OnFailure", "OnNodeFail", "Never"), pick(random, scopes...),
			ending(), ending(), pick(random, "None", "All"), elastic, pick(random, "", "", "", withDataset))), random}
		c.termCode = pick[int32](random, 0, 1, 143)
		c.logf("programs exit %d when stopped", c.termCode)
		if withAgents {
			c.serveAgents()
			c.job.Spec.Trainer.Command = []string{"train"}
			for i := range c.runtime.Spec.Template.Spec.ReplicatedJobs {
				c.runtime.Spec.Template.Spec.ReplicatedJobs[i].Template.Spec.Template.Spec.Containers[0].Command = []string{"serve"}
			}
			c.edit("")
		}
		c.settle()
		var causes, successes int32
		for range 12 {
			switch pods, event := c.runningPods(), c.IntN(12); {
			case event == 0:
				c.edit(fmt.Sprint("suspend: ", c.IntN(2) == 0))
			case event == 1:
				c.scale(1 + c.IntN(4))
			case event == 2:
				c.annotate(api.RestartAnnotation, string(c.uid()))
				causes++
			case event < 5 || len(pods) == 0:
				c.settle()
			case event < 7:
				pod := pick(random, pods...)
				if withAgents && c.agentOf(pod).program != nil && !c.agentOf(pod).program.state.Runs() {
					continue
				}
				c.logf("succeed: %s", pod.Name)
				c.terminate(pod, 0, "Completed", "")
				successes++
			default:
				c.strike(pick(random, pods...))
				causes++
			}
			c.stir(c.IntN(30))
		}
		c.edit("suspend: false")
		c.rest()
		if c.status().Restarts > causes || c.status().Phase == api.PhaseSucceeded && successes == 0 {
			c.fatalf("%s after %d restarts, from %d faults and %d successes", c.status().Phase, c.status().Restarts, causes, successes)
		}
		for pods := c.runningPods(); len(pods) > 0; pods = c.runningPods() {
			if c.status().Phase.Final() {
				c.fatalf("%s runs after the end", pods[0].Name)
			}
			c.logf("succeed: %s", pods[0].Name)
			c.terminate(pods[0], 0, "Completed", "")
			c.rest()
		}
		if c.status().Phase.Final() && c.companions > 0 {
			c.fatalf("the companions have outlived the last attempt")
		}
		if !c.status().Phase.Final() {
			c.fatalf("nothing is left to run, and the job is %s: %+v", c.status().Phase, c.status().Roles)
		}
	})
}
