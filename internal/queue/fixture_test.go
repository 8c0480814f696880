package queue

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/policy"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
	in "github.com/trainyard-dev/trainyard/test/inputs"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// fixture is a job in the LocalQueue "team". Each of its pods takes one GPU of the flavor "a100".
type fixture struct {
	State
	t        *testing.T
	usage    Usage
	priority Priority
	runtime  string
	spec     []string
}

// given lists what has happened to a job, in order.
type given []func(*fixture)

// newFixture starts with a torch job of two nodes that has no Workload yet.
func newFixture(t *testing.T, events given) *fixture {
	t.Helper()
	f := &fixture{t: t, State: State{Name: "team", Now: now, ClusterQueue: &kueue.ClusterQueue{}}}
	f.Flavors = Flavors{
		"a100": {NodeLabels: map[string]string{"accelerator": "a100"}},
		"spot": {NodeLabels: map[string]string{"spot": "true"}},
	}
	clusterQueue(`preemption: {withinClusterQueue: LowerPriority},
		resourceGroups: [{flavors: [{name: a100, resources: [{name: gpu, nominalQuota: 5}]}, {name: spot}]}]`)(f)
	f.ClusterQueue.Name = "shared"
	job("torch-distributed", in.Trainer("numNodes: 2"))(f)
	for _, event := range events {
		event(f)
	}
	f.usage.Status = f.status()
	return f
}

func (f *fixture) status() *api.TrainJobStatus { return &f.Plan.Job.Status }

func (f *fixture) decode(fields string, into any) {
	f.t.Helper()
	if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), into); err != nil {
		f.t.Fatal(err)
	}
}

// replan makes the plan and the wanted Workload from the job's spec, as the controller does.
func (f *fixture) replan() {
	f.t.Helper()
	job, runtime, _, err := in.Parse(in.Compose(f.runtime, f.spec...))
	if err != nil {
		f.t.Fatal(err)
	}
	job.UID = "job-uid"
	if f.Plan != nil {
		job.ObjectMeta, job.Status = f.Plan.Job.ObjectMeta, f.Plan.Job.Status
	}
	chain := plugins.Default(plugins.Options{})
	f.Plan = chain.Plan(job, runtime)
	f.MaxNodes, f.Want = f.Plan.Elastic.Max, nil
	if job.Status.Attempt.State == api.AttemptLive {
		return
	}
	objects, faults := chain.Build(f.Plan, plan.Attempt{Number: 1, Nodes: policy.BaseNodes(f.Plan)})
	if len(faults) > 0 {
		f.t.Fatal(faults)
	}
	f.Want = Base(f.Plan, objects.JobSet, f.Name, f.priority)
}

// What happens to the job.

func job(runtime string, spec ...string) func(*fixture) {
	return func(f *fixture) {
		f.runtime, f.spec = runtime, spec
		f.replan()
	}
}

func edited(spec ...string) func(*fixture) {
	return func(f *fixture) {
		f.spec = slices.Concat(f.spec, spec)
		f.Plan.Job.Generation++
		f.replan()
	}
}

func labelled(key, value string) func(*fixture) {
	return func(f *fixture) {
		metav1.SetMetaDataLabel(&f.Plan.Job.ObjectMeta, key, value)
		f.replan()
	}
}

// classValue sets the value of the job's priority class.
func classValue(value int32) func(*fixture) {
	return func(f *fixture) {
		f.priority.Value = value
		f.replan()
	}
}

func movedTo(queue string) func(*fixture) {
	return func(f *fixture) {
		f.Name = queue
		labelled(plan.QueueLabel, queue)(f)
	}
}

func suspended(f *fixture) { f.Plan.Job.Spec.Suspend, f.Want = new(true), nil }

func blocked(f *fixture) {
	f.Want, f.Obstacle = nil, explain.Why{Reason: "InvalidSpec", Message: "No image"}
}

func runningOn(nodes int32) func(*fixture) {
	return func(f *fixture) {
		status := f.status()
		status.Attempt.State, status.DesiredNodes, status.Clock.ActiveSince = api.AttemptLive, nodes, new(metav1.NewTime(now))
		f.Want, f.usage.Nodes = nil, nodes
	}
}

func stopping(f *fixture) {
	f.status().Attempt.State = api.AttemptStopping
	f.usage.Nodes = max(f.usage.Nodes, 2)
}

func ended(phase api.Phase) func(*fixture) {
	return func(f *fixture) {
		f.decode("outcome: {}, message: The end", f.status())
		f.status().Phase = phase
	}
}

func succeeded(role string, pods, of int32) func(*fixture) {
	return func(f *fixture) {
		f.status().Roles = append(f.status().Roles, api.RoleStatus{Name: role, Succeeded: pods, Desired: of})
	}
}

func podsReady(f *fixture) { f.usage.PodsReady = true }

func clusterQueue(spec string) func(*fixture) {
	return func(f *fixture) { f.decode(spec, &f.ClusterQueue.Spec) }
}

// theBase changes the base Workload, and first creates it if there is none.
func theBase(changes ...func(*kueue.Workload)) func(*fixture) {
	return func(f *fixture) {
		if f.Base == nil {
			f.Base = f.Want.DeepCopy()
			f.Base.UID = "base-uid"
		}
		for _, change := range changes {
			change(f.Base)
		}
	}
}

// step adds a surplus Workload, which was created just now.
func step(number int32, changes ...func(*kueue.Workload)) func(*fixture) {
	return func(f *fixture) {
		workload := f.newSurplus(number)
		workload.UID, workload.CreationTimestamp = types.UID(workload.Name), metav1.NewTime(now)
		for _, change := range changes {
			change(workload)
		}
		f.Surplus = append(f.Surplus, workload)
	}
}

// What happens to a Workload.

// with sets a condition, which changed a minute ago.
func with(kind string, status metav1.ConditionStatus, reason, message string) func(*kueue.Workload) {
	return func(w *kueue.Workload) {
		meta.SetStatusCondition(&w.Status.Conditions, metav1.Condition{
			Type: kind, Status: status, Reason: reason, Message: message, LastTransitionTime: metav1.NewTime(now.Add(-time.Minute)),
		})
	}
}

var (
	refused   = with(kueue.WorkloadQuotaReserved, "False", "Pending", "insufficient quota")
	preempted = with(kueue.WorkloadEvicted, "True", kueue.WorkloadEvictedByPreemption, "Preempted for another")
	finished  = with(kueue.WorkloadFinished, "True", "Succeeded", "")
	ready     = with(kueue.WorkloadPodsReady, "True", kueue.WorkloadStarted, "")
)

func quotaReserved(w *kueue.Workload) {
	with(kueue.WorkloadQuotaReserved, "True", "QuotaReserved", "")(w)
	w.Status.Admission = &kueue.Admission{ClusterQueue: "shared"}
	for _, set := range w.Spec.PodSets {
		w.Status.Admission.PodSetAssignments = append(w.Status.Admission.PodSetAssignments, kueue.PodSetAssignment{
			Name: set.Name, Count: new(set.Count),
			Flavors:       map[corev1.ResourceName]kueue.ResourceFlavorReference{"gpu": "a100"},
			ResourceUsage: corev1.ResourceList{"gpu": *resource.NewQuantity(int64(set.Count), resource.DecimalSI)},
		})
	}
}

func fullyAdmitted(w *kueue.Workload) {
	quotaReserved(w)
	with(kueue.WorkloadAdmitted, "True", "Admitted", "")(w)
}

func deactivated(w *kueue.Workload)  { w.Spec.Active = new(false) }
func beingDeleted(w *kueue.Workload) { w.DeletionTimestamp = new(metav1.NewTime(now)) }

func topologyAware(w *kueue.Workload) {
	w.Status.Admission.PodSetAssignments[0].TopologyAssignment = &kueue.TopologyAssignment{}
}

func reclaimed(role kueue.PodSetReference) func(*kueue.Workload) {
	return func(w *kueue.Workload) { w.Status.ReclaimablePods = []kueue.ReclaimablePod{{Name: role, Count: 2}} }
}

func aged(age time.Duration) func(*kueue.Workload) {
	return func(w *kueue.Workload) { w.CreationTimestamp = metav1.NewTime(now.Add(-age)) }
}

// expectChanges compares what Changes returns with a list such as "delete base; create step 1".
func (f *fixture) expectChanges(want string) {
	f.t.Helper()
	f.expect(func() Changes { return f.Changes(f.usage) }, want)
}

func (f *fixture) expect(decide func() Changes, want string) {
	f.t.Helper()
	before := map[string]*kueue.Workload{}
	for _, w := range f.workloads() {
		before[w.Name] = w.DeepCopy()
	}
	changes := decide()
	for _, w := range f.workloads() {
		if diff := cmp.Diff(before[w.Name], w); diff != "" {
			f.t.Errorf("Reconcile changed a Workload that belongs to the cache:\n%s", diff)
		}
	}

	var got []string
	for _, w := range changes.UpdateStatus {
		got = append(got, shortName(w)+": "+statusChanges(before[w.Name], w))
	}
	for _, w := range changes.Update {
		got = append(got, fmt.Sprintf("%s: active=%v", shortName(w), isActive(w)))
	}
	for i, workloads := range [][]*kueue.Workload{changes.RemoveFinalizer, changes.Delete, changes.Create} {
		for _, w := range workloads {
			got = append(got, []string{"remove the finalizer of ", "delete ", "create "}[i]+shortName(w))
		}
	}
	if changes.RecheckAfter != 0 {
		got = append(got, fmt.Sprint("requeue in ", changes.RecheckAfter))
	}
	if got := strings.Join(got, "; "); got != want {
		f.t.Errorf("Reconcile:\n got %s\nwant %s", got, want)
	}
}

func (f *fixture) workloads() []*kueue.Workload {
	if f.Base == nil {
		return f.Surplus
	}
	return append([]*kueue.Workload{f.Base}, f.Surplus...)
}

func shortName(w *kueue.Workload) string {
	if _, number, found := strings.Cut(w.Name, "-step-"); found {
		return "step " + number
	}
	return "base"
}

func statusChanges(before, after *kueue.Workload) string {
	var changes []string
	for _, c := range after.Status.Conditions {
		if !slices.Contains(before.Status.Conditions, c) {
			changes = append(changes, fmt.Sprintf("%s=%s/%s", c.Type, c.Status, c.Reason))
		}
	}
	slices.Sort(changes)
	if before.Status.Admission != nil && after.Status.Admission == nil {
		changes = append(changes, "no admission")
	}
	if seconds := after.Status.AccumulatedPastExecutionTimeSeconds; seconds != nil {
		changes = append(changes, fmt.Sprintf("ran %ds", *seconds))
	}
	if !slices.Equal(before.Status.ReclaimablePods, after.Status.ReclaimablePods) {
		changes = append(changes, fmt.Sprint("reclaimable ", after.Status.ReclaimablePods))
	}
	return strings.Join(changes, ", ")
}
