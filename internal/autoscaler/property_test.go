package autoscaler_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trainyard-dev/trainyard/internal/autoscaler"
)

const seeds = 300

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

// randomWorld has pods of one size and no pools if it is uniform.
func randomWorld(seed uint64, uniform bool) *world {
	w := newWorld()
	w.random = rand.New(rand.NewPCG(seed, 0))
	w.maxLoad, w.grace = pick(w, 1, 0.97, 0.8), pick(w, time.Second, 5*time.Second, 45*time.Second)
	kindOf := func(cpus, gpus []int64) kind {
		return kind{pick(w, cpus...), pick(w, gpus...), pick(w, "", "", "spot")}
	}
	nodeKind := func() kind { return kindOf([]int64{4, 8, 13}, []int64{0, 4}) }
	podKind := func() kind { return kindOf([]int64{1, 2, 3}, []int64{0, 0, 1, 2}) }
	if uniform {
		nodeKind, podKind = func() kind { return cpus(pick[int64](w, 4, 8, 13)) }, func() kind { return cpus(2) }
	}
	for range 1 + w.random.IntN(8) {
		w.nodes = append(w.nodes, nodeKind())
	}
	// Jobs and pods come and go, and each change finds the last one half digested.
	for i := range 12 {
		name := fmt.Sprint("x", i)
		switch event := w.random.IntN(5); {
		case event < 2:
			least, step := 1+w.random.Int32N(2), pick[int32](w, 1, 1, 2, 3)
			if uniform {
				step = 1
			}
			w.addJob(job{name: name, kind: podKind(), min: least, max: least + step*(1+w.random.Int32N(8)), step: step, restarts: w.random.IntN(8) == 0})
		case event < 4:
			w.addPod(name, podKind(), unbound)
		case len(w.others) > 0:
			w.stop(pick(w, w.others...))
		}
		w.run(pick(w, time.Second, 3*time.Second, 40*time.Second), w.check)
	}
	w.run(2*time.Hour, w.check)
	return w
}

// forWorlds checks a property of worlds that have had time to converge. Every plan on the way there has
// been through world.check.
func forWorlds(t *testing.T, uniform bool, property func(w *world) error) {
	t.Helper()
	for seed := range uint64(seeds) {
		w := randomWorld(seed, uniform)
		if err := cmp.Or(w.broken, property(w)); err != nil {
			t.Fatalf("seed %d: %v\n%s", seed, err, strings.Join(w.log, "\n"))
		}
	}
}

// check holds a plan to what is true of every plan.
func (w *world) check(cluster autoscaler.Cluster, result autoscaler.Result) {
	fail := func(format string, args ...any) { w.broken = cmp.Or(w.broken, fmt.Errorf(format, args...)) }
	var added []kind
	for _, resize := range result.Resizes {
		j := w.job(resize.Job.Name)
		if resize.Size < j.min || resize.Size > j.max || (resize.Size-j.min)%j.step != 0 || resize.Size == j.size() || resize.Why == "" {
			fail("%v is no resize for %+v", resize, *j)
		}
		for range resize.Size - j.size() {
			added = append(added, j.kind)
		}
	}
	if !packs(w.free(), added, 0) {
		fail("the pods %v don't fit into %v", added, w.free())
	}
	if len(result.Resizes) == 0 {
		return
	}
	if !reflect.DeepEqual(cluster, w.cluster()) {
		fail("the plan changed its input")
	}
	slices.Reverse(cluster.Nodes)
	slices.Reverse(cluster.Jobs)
	slices.Reverse(cluster.Pending)
	if again := autoscaler.Plan(cluster, w.history, w.now); !reflect.DeepEqual(again, result) {
		fail("the plan was %v, and in another order %v", result.Resizes, again.Resizes)
	}
}

// packs searches for a node for each pod. Of a run of equal pods, each starts at the node of the last.
func packs(free, pods []kind, from int) bool {
	if len(pods) == 0 {
		return true
	}
	for node := from; node < len(free); node++ {
		if !free[node].holds(pods[0]) {
			continue
		}
		next := 0
		if len(pods) > 1 && pods[1] == pods[0] {
			next = node
		}
		free[node].add(pods[0], -1)
		ok := packs(free, pods[1:], next)
		free[node].add(pods[0], 1)
		if ok {
			return true
		}
	}
	return false
}

// headroom is the CPUs that are left below the maximum load.
func (w *world) headroom() float64 {
	var total, free int64
	for i, node := range w.free() {
		total, free = total+w.nodes[i].cpus, free+node.cpus
	}
	return math.Round(w.maxLoad*float64(total)*1000)/1000 - float64(total-free)
}

func TestSteadyLoadCausesNoResizes(t *testing.T) {
	forWorlds(t, false, func(w *world) error {
		before := len(w.log)
		w.run(2*time.Hour, nil)
		if len(w.log) > before {
			return fmt.Errorf("%d more resizes after it had two hours to converge", len(w.log)-before)
		}
		return nil
	})
}

func TestNoPodWaitsForRoomThatSurplusHolds(t *testing.T) {
	forWorlds(t, false, func(w *world) error {
		freeAtMin := w.free()
		for _, j := range w.jobs {
			for _, p := range j.pods[j.min:] {
				if p.node == unbound {
					return fmt.Errorf("%s keeps surplus that has no node", j.name)
				}
				freeAtMin[p.node].add(p.kind, 1)
			}
		}
		for _, p := range w.pods() {
			if p.node == unbound && packs(freeAtMin, []kind{p.kind}, 0) {
				return fmt.Errorf("%s waits, though shrinking would let it fit", p.name)
			}
		}
		return nil
	})
}

func TestJobsFillTheClusterToTheMaximumLoad(t *testing.T) {
	forWorlds(t, false, func(w *world) error {
		for _, j := range w.jobs {
			switch {
			case j.size() > j.min && w.headroom() < 0:
				return fmt.Errorf("%s keeps surplus above the maximum load", j.name)
			case j.size() < j.max && j.running() && w.headroom() >= float64(j.cpus*int64(j.step)) && packs(w.free(), slices.Repeat([]kind{j.kind}, int(j.step)), 0):
				return fmt.Errorf("%s could grow", j.name)
			}
		}
		return nil
	})
}

func (j *job) running() bool {
	return !slices.ContainsFunc(j.pods, func(p *pod) bool { return p.node == unbound })
}

func TestEqualPodsAreSharedFairly(t *testing.T) {
	forWorlds(t, true, func(w *world) error {
		for _, poor := range w.jobs {
			for _, rich := range w.jobs {
				if poor.running() && rich.fulfilment(-1) > poor.fulfilment(0) {
					return fmt.Errorf("%s could give a node to %s, and still be the more fulfilled", rich.name, poor.name)
				}
			}
		}
		return nil
	})
}
