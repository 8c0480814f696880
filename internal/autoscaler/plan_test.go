package autoscaler_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const (
	room     = ": the cluster has room for it"
	webWaits = ": pod web can't be scheduled, and needs the room"
	unfair   = ": job b has less than its fair share"
)

func cpus(n int64) kind { return kind{cpus: n} }

func onFirstNode(pods int) []int { return make([]int, pods) }

// story sets a world up, and may run it for a while. want is every resize up to five minutes after that.
type story struct {
	name  string
	nodes []kind
	tell  func(w *world)
	want  []string
}

func tell(t *testing.T, stories []story) {
	t.Helper()
	for _, s := range stories {
		t.Run(s.name, func(t *testing.T) {
			w := newWorld(s.nodes...)
			s.tell(w)
			w.run(5*time.Minute, nil)
			if diff := cmp.Diff(s.want, w.log); diff != "" {
				t.Errorf("resizes (-want +got):\n%s", diff)
			}
		})
	}
}

func TestGrowth(t *testing.T) {
	tell(t, []story{
		{"to the maximum in one resize", []kind{cpus(8), cpus(8)}, func(w *world) {
			w.addJob(job{name: "a", kind: cpus(2), min: 1, max: 6})
		}, []string{"0 a 1>6" + room}},
		{"in whole steps", []kind{cpus(8)}, func(w *world) {
			w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 10, step: 3})
		}, []string{"0 a 1>7" + room}},
		{"not into room that is split over nodes", []kind{cpus(5), cpus(5), cpus(2)}, func(w *world) {
			w.addJob(job{name: "a", kind: cpus(3), min: 1, max: 4})
		}, []string{"0 a 1>2" + room}},
		{"by each node's GPUs, all of which may be used", []kind{{cpus: 32, gpus: 6}, {cpus: 32, gpus: 2}, cpus(32)}, func(w *world) {
			w.maxLoad = 0.5
			w.addJob(job{name: "a", kind: kind{cpus: 1, gpus: 2}, min: 1, max: 9})
		}, []string{"0 a 1>4" + room}},
		{"only on the nodes that a job selects and tolerates", []kind{cpus(2), {cpus: 4, pool: "spot"}}, func(w *world) {
			w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 9})
			w.addJob(job{name: "b", kind: kind{cpus: 1, pool: "spot"}, min: 1, max: 9})
		}, []string{"0 a 1>2" + room, "0 b 1>4" + room}},
		{"up to the pods that a node takes", []kind{cpus(1)}, func(w *world) {
			w.addJob(job{name: "a", min: 1, max: 200})
		}, []string{"0 a 1>110" + room}},
		{"up to the maximum load", []kind{cpus(100)}, func(w *world) {
			w.maxLoad = 0.97
			w.addPod("web", cpus(50), 0)
			w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 60})
		}, []string{"0 a 1>47" + room}},
		{"to equal fulfilment, not equal size", []kind{cpus(17)}, func(w *world) {
			w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 11})
			w.addJob(job{name: "b", kind: cpus(1), min: 1, max: 21})
		}, []string{"0 a 1>6" + room, "0 b 1>11" + room}},
		{"once a stopping pod has gone, and then at one go", []kind{cpus(8)}, func(w *world) {
			w.grace = 20 * time.Second
			w.stop(w.addPod("web", cpus(4), 0))
			w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 9})
		}, []string{"20 a 1>8" + room}},
		{"without waiting long for a pod that is slow to stop", []kind{cpus(8)}, func(w *world) {
			w.grace = 2 * time.Minute
			w.stop(w.addPod("web", cpus(4), 0))
			w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 9})
		}, []string{"30 a 1>4" + room, "120 a 4>8" + room}},
		{"large pods first, before small ones are spread over their room", []kind{cpus(4), cpus(4), cpus(4)}, func(w *world) {
			w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 4}, 0)
			w.addJob(job{name: "b", kind: cpus(4), min: 1, max: 2}, 1)
		}, []string{"0 b 1>2" + room, "1 a 1>4" + room}},
		{"never for a job of one size", []kind{cpus(8)}, func(w *world) {
			w.addJob(job{name: "a", kind: cpus(1), min: 2, max: 2})
		}, nil},
	})
}

func TestShrinking(t *testing.T) {
	tell(t, []story{
		{"the most fulfilled first", []kind{cpus(10)}, func(w *world) {
			w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 21}, onFirstNode(7)...)
			w.addJob(job{name: "b", kind: cpus(1), min: 1, max: 6}, onFirstNode(3)...)
			w.addPod("web", cpus(2), unbound)
		}, []string{"0 a 7>6" + webWaits, "0 b 3>2" + webWaits}},
		{"only a job whose room is of use", []kind{cpus(2), cpus(7)}, func(w *world) {
			w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 2}, 1, 0)
			w.addPod("db", cpus(1), 0)
			w.addJob(job{name: "b", kind: cpus(3), min: 1, max: 3}, 1, 1)
			w.addPod("web", cpus(3), unbound)
		}, []string{"0 b 2>1" + webWaits}},
		{"through the highest indexes to reach a pod that is in the way", []kind{{cpus: 2, gpus: 1}, cpus(3)}, func(w *world) {
			w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 4}, 0, 0, 1, 1)
			w.addPod("web", kind{cpus: 1, gpus: 1}, unbound)
		}, []string{"0 a 4>1" + webWaits, "10 a 1>4" + room}},
		{"not for a pod that would not fit anyway", []kind{cpus(4)}, func(w *world) {
			w.addJob(job{name: "a", kind: cpus(1), min: 2, max: 4}, onFirstNode(4)...)
			w.addPod("web", cpus(3), unbound)
			w.addPod("elsewhere", kind{cpus: 1, pool: "spot"}, unbound)
		}, nil},
		{"once, however long its pods take to stop", []kind{cpus(4)}, func(w *world) {
			w.grace = 4 * time.Minute
			w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 4}, onFirstNode(4)...)
			w.addPod("web", cpus(1), unbound)
		}, []string{"0 a 4>3" + webWaits}},
		{"for another job's lost worker", []kind{cpus(4)}, func(w *world) {
			w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 4}, onFirstNode(3)...)
			w.addJob(job{name: "b", kind: cpus(1), min: 2, max: 2}, 0)
		}, []string{"0 a 3>2: job b needs the room to reach its minimum"}},
		{"for its own lost worker, which takes the last one's node", []kind{cpus(3)}, func(w *world) {
			w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 4}, 0, unbound, 0, 0)
		}, []string{"0 a 4>3: no node has room for some of its pods"}},
		{"above the maximum load, only jobs that add to it", []kind{{cpus: 10, gpus: 2}}, func(w *world) {
			w.maxLoad = 0.8
			w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 9}, onFirstNode(6)...)
			w.addJob(job{name: "b", kind: kind{gpus: 1}, min: 1, max: 2}, 0, 0)
			w.addPod("web", cpus(4), 0)
		}, []string{"0 a 6>4: pods request more than 80% of the cluster's cpu"}},
		{"never below the minimum", []kind{cpus(10)}, func(w *world) {
			w.maxLoad = 0.1
			w.addJob(job{name: "a", kind: cpus(1), min: 3, max: 9}, onFirstNode(6)...)
		}, []string{"0 a 6>3: pods request more than 10% of the cluster's cpu"}},
		{"for a less fulfilled job, which grows when the room is free", []kind{cpus(10)}, func(w *world) {
			w.grace = 15 * time.Second
			w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 9}, onFirstNode(9)...)
			w.addJob(job{name: "b", kind: cpus(1), min: 1, max: 9}, 0)
		}, []string{"0 a 9>5" + unfair, "15 b 1>5" + room}},
		{"not if the two would only trade places", []kind{cpus(3)}, func(w *world) {
			w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 9}, 0, 0)
			w.addJob(job{name: "b", kind: cpus(1), min: 1, max: 9}, 0)
		}, nil},
	})
}

func TestTiming(t *testing.T) {
	visit := func(w *world, stay, away time.Duration) {
		web := w.addPod("web", cpus(2), unbound)
		w.run(stay, nil)
		w.stop(web)
		w.run(away, nil)
	}
	tell(t, []story{
		{"a cool-down holds growth back, never room, and doubles as a job flaps", []kind{cpus(4)}, func(w *world) {
			w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 4})
			w.run(2*time.Second, nil)
			visit(w, 3*time.Second, 27*time.Second)
			visit(w, 3*time.Second, 197*time.Second)
			visit(w, 3*time.Second, 0)
		}, []string{"0 a 1>4" + room, "2 a 4>2" + webWaits, "22 a 2>4" + room, "32 a 4>2" + webWaits, "72 a 2>4" + room, "232 a 4>2" + webWaits, "242 a 2>4" + room}},
		{"a job that restarts to resize cools down for longer", []kind{cpus(4)}, func(w *world) {
			w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 4, restarts: true}, onFirstNode(4)...)
			visit(w, 3*time.Second, 0)
		}, []string{"0 a 4>2" + webWaits, "60 a 2>4" + room}},
		{"fairness waits for the donor's cool-down", []kind{cpus(6)}, func(w *world) {
			w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 5})
			w.run(2*time.Second, nil)
			w.addJob(job{name: "b", kind: cpus(1), min: 1, max: 5})
		}, []string{"0 a 1>5" + room, "10 a 5>3" + unfair, "11 b 1>3" + room}},
		{"growth that stays unscheduled is rolled back, and tried ever less often", []kind{cpus(8)}, func(w *world) {
			w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 5, blockedFrom: 3})
			w.run(2*time.Minute, nil)
		}, []string{"0 a 1>5" + room, "31 a 5>3: 2 of its pods got no node in 30s", "151 a 3>5" + room, "182 a 5>3: 2 of its pods got no node in 30s"}},
		{"room that a pod doesn't use is taken back, and offered again later", []kind{cpus(4)}, func(w *world) {
			w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 4}, onFirstNode(4)...)
			w.addPod("web", cpus(2), unbound).blocked = true
			w.run(7*time.Minute, nil)
		}, []string{"0 a 4>2" + webWaits, "61 a 2>4" + room, "661 a 4>2" + webWaits}},
	})
}
