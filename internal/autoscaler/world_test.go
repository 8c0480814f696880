package autoscaler_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trainyard-dev/trainyard/internal/autoscaler"
)

const gpu = "nvidia.com/gpu"

// kind is a node's size or a pod's requests. A node with a pool has a label and a taint of that name,
// and a pod with one selects and tolerates it.
type kind struct {
	cpus, gpus int64
	pool       string
}

func (k kind) list() corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(k.cpus, resource.DecimalSI), gpu: *resource.NewQuantity(k.gpus, resource.DecimalSI)}
}

func (k kind) requirements() autoscaler.Requirements {
	requirements := autoscaler.Requirements{Requests: autoscaler.Requests(k.list())}
	if k.pool != "" {
		requirements.Placement = autoscaler.PlacementOf(&corev1.PodSpec{
			NodeSelector: map[string]string{"pool": k.pool}, Tolerations: []corev1.Toleration{{Key: "pool", Value: k.pool}},
		})
	}
	return requirements
}

func (k kind) node(name string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{Allocatable: k.list()}}
	node.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("110")
	if k.pool != "" {
		node.Labels = map[string]string{"pool": k.pool}
		node.Spec.Taints = []corev1.Taint{{Key: "pool", Value: k.pool, Effect: corev1.TaintEffectNoSchedule}}
	}
	return node
}

func (k kind) holds(pod kind) bool {
	return k.pool == pod.pool && k.cpus >= pod.cpus && k.gpus >= pod.gpus
}

func (k *kind) add(pod kind, count int64) {
	k.cpus, k.gpus = k.cpus+count*pod.cpus, k.gpus+count*pod.gpus
}

const unbound = -1

type pod struct {
	kind
	name string
	node int
	// A blocked pod is never scheduled, for a reason that the planner can't see.
	blocked, unschedulable bool
	// goneAt is set while it stops.
	goneAt time.Time
}

type job struct {
	kind
	name           string
	min, max, step int32
	restarts       bool
	// blockedFrom, if not 0, is the index from which its pods are blocked.
	blockedFrom int
	pods        []*pod
}

func (j *job) size() int32 { return int32(len(j.pods)) }

func (j *job) fulfilment(steps int32) float64 {
	return float64(j.size()+steps*j.step-j.min) / float64(j.max-j.min)
}

// world is a cluster with a scheduler of its own, which picks any node that fits.
type world struct {
	nodes   []kind
	jobs    []*job
	others  []*pod
	maxLoad float64
	grace   time.Duration

	random  *rand.Rand
	now     time.Time
	history autoscaler.History
	// log has a line "SECOND JOB FROM>TO: WHY" for each resize.
	log []string
	// broken is the first rule that a plan broke.
	broken error
}

var epoch = time.Unix(1e9, 0)

func newWorld(nodes ...kind) *world {
	return &world{nodes: nodes, maxLoad: 1, grace: time.Second, now: epoch, random: rand.New(rand.NewPCG(1, 1))}
}

// addJob adds a job whose first pods are on these nodes.
func (w *world) addJob(j job, nodes ...int) {
	j.step = max(j.step, 1)
	w.jobs = append(w.jobs, &j)
	w.resize(&j, max(j.min, int32(len(nodes))))
	for i, node := range nodes {
		j.pods[i].node = node
	}
}

func (w *world) addPod(name string, k kind, node int) *pod {
	p := &pod{kind: k, name: name, node: node}
	w.others = append(w.others, p)
	return p
}

func (w *world) stop(p *pod) { p.goneAt = w.now.Add(w.grace) }

func (w *world) resize(j *job, size int32) {
	for j.size() > size {
		last := j.pods[len(j.pods)-1]
		w.stop(last)
		w.others, j.pods = append(w.others, last), j.pods[:len(j.pods)-1]
	}
	for j.size() < size {
		j.pods = append(j.pods, &pod{kind: j.kind, name: j.name, node: unbound, blocked: j.blockedFrom > 0 && len(j.pods) >= j.blockedFrom})
	}
}

func (w *world) pods() []*pod {
	pods := slices.Clone(w.others)
	for _, j := range w.jobs {
		pods = append(pods, j.pods...)
	}
	return pods
}

func (w *world) free() []kind {
	free := slices.Clone(w.nodes)
	for _, p := range w.pods() {
		if p.node != unbound {
			free[p.node].add(p.kind, -1)
		}
	}
	return free
}

func (w *world) schedule() {
	w.others = slices.DeleteFunc(w.others, func(p *pod) bool { return !p.goneAt.IsZero() && (p.node == unbound || !p.goneAt.After(w.now)) })
	free := w.free()
	for _, p := range w.pods() {
		if p.node != unbound {
			continue
		}
		order := w.random.Perm(len(free))
		i := slices.IndexFunc(order, func(node int) bool { return free[node].holds(p.kind) })
		if p.unschedulable = i < 0 || p.blocked; !p.unschedulable {
			p.node = order[i]
			free[p.node].add(p.kind, -1)
		}
	}
}

func nodeName(node int) string {
	if node == unbound {
		return ""
	}
	return fmt.Sprintf("node-%04d", node)
}

func (w *world) cluster() autoscaler.Cluster {
	cluster := autoscaler.Cluster{MaxLoad: w.maxLoad}
	for i, k := range w.nodes {
		cluster.Nodes = append(cluster.Nodes, autoscaler.Node{Node: k.node(nodeName(i))})
	}
	stopping := map[string]bool{}
	for _, p := range w.pods() {
		if p.node == unbound {
			continue
		}
		requests := autoscaler.Requests(p.list())
		cluster.Nodes[p.node].Requested.Add(requests)
		if !p.goneAt.IsZero() {
			cluster.Nodes[p.node].Terminating.Add(requests)
			stopping[p.name] = true
		}
	}
	for _, p := range w.others {
		if p.node == unbound && p.goneAt.IsZero() {
			cluster.Pending = append(cluster.Pending, autoscaler.Pod{
				Key: types.NamespacedName{Name: p.name}, UID: types.UID(p.name), Requirements: p.requirements(), Unschedulable: p.unschedulable,
			})
		}
	}
	for _, j := range w.jobs {
		planned := autoscaler.Job{
			Key: types.NamespacedName{Name: j.name}, UID: types.UID(j.name), Min: j.min, Max: j.max, Step: j.step, Size: j.size(),
			Requirements: j.requirements(), Restarts: j.restarts, Stopping: stopping[j.name],
		}
		for _, p := range j.pods {
			planned.Nodes, planned.Unschedulable = append(planned.Nodes, nodeName(p.node)), planned.Unschedulable || p.unschedulable
		}
		cluster.Jobs = append(cluster.Jobs, planned)
	}
	return cluster
}

func (w *world) job(name string) *job {
	return w.jobs[slices.IndexFunc(w.jobs, func(j *job) bool { return j.name == name })]
}

// run lets time pass. As in the controller, there is a plan only after a change or when the last one asked
// for it. check, if not nil, sees each plan before it is followed.
func (w *world) run(duration time.Duration, check func(autoscaler.Cluster, autoscaler.Result)) {
	for end := w.now.Add(duration); w.now.Before(end); {
		w.schedule()
		cluster := w.cluster()
		result := autoscaler.Plan(cluster, w.history, w.now)
		if check != nil {
			check(cluster, result)
		}
		w.history = result.History
		next := end
		planAt := func(at time.Time) {
			if at.After(w.now) && at.Before(next) {
				next = at
			}
		}
		for _, resize := range result.Resizes {
			j := w.job(resize.Job.Name)
			w.log = append(w.log, fmt.Sprintf("%.0f %s %d>%d: %s", w.now.Sub(epoch).Seconds(), j.name, j.size(), resize.Size, resize.Why))
			w.resize(j, resize.Size)
			planAt(w.now.Add(time.Second))
		}
		planAt(w.now.Add(result.RecheckAfter))
		for _, p := range w.others {
			planAt(p.goneAt)
		}
		w.now = next
	}
}
