package decision_test

import (
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/log"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/controller/actions"
	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// memory is what a controller loses when it dies.
type memory struct {
	snapshot observed.Snapshot
	// cachedSet is the JobSet of the snapshot, and decidedOn the one that the last decision saw.
	cachedSet, decidedOn *jobset.JobSet
	expectations         actions.Expectations
	reminders            actions.Reminders
	// decided is the cluster's version at the last decision, and due is when that asked to be repeated.
	decided int
	due     time.Time
}

func (w *world) crash() {
	w.memory, w.podEvents = memory{}, nil
	for _, pod := range w.pods {
		w.podEvents = append(w.podEvents, podEvent{pod: pod.DeepCopy()})
	}
	w.watchPods()
	w.watchParents()
}

func (w *world) watchPods() {
	pods := &w.snapshot.Pods
	for _, event := range w.podEvents {
		i := slices.IndexFunc(*pods, func(pod *observed.Pod) bool { return pod.UID == event.pod.UID })
		if i < 0 {
			i, *pods = len(*pods), append(*pods, nil)
		}
		summary := observed.PodOf(event.pod, (*pods)[i])
		if event.gone {
			summary.Gone, summary.MayRun = true, false
		}
		(*pods)[i] = summary
	}
	w.podEvents = nil
}

func (w *world) watchParents() {
	w.cachedSet, w.snapshot.JobSet, w.snapshot.Jobs = w.set, w.currentJobSet(), nil
	for _, job := range w.jobs {
		w.snapshot.Jobs = append(w.snapshot.Jobs, observed.JobOf(&job.Job))
	}
}

func (w *world) currentJobSet() *observed.JobSet {
	if w.set == nil {
		return nil
	}
	return observed.JobSetOf(w.set)
}

// observe returns the input of Decide, from what the caches hold.
func (w *world) observe() decision.Input {
	in := w.input
	in.Plan, in.Chain, in.Now, in.Observed = w.plan, w.chain, w.now, w.snapshot
	if p, edited := decision.PlanAttempt(w.chain, w.job.DeepCopy(), w.runtime, nil); edited {
		in.Plan, in.PoliciesEdited = p, true
	}
	in.Observed.DownNodes, in.Observed.Agents, w.decidedOn = w.down, w.agentReports(), w.cachedSet
	in.Observed.Leases = w.leases()
	if set := in.Observed.JobSet; w.status().Attempt.MayHavePods() && (set == nil || set.Attempt != w.status().Attempt.Number) {
		w.decidedOn, in.Observed.JobSet = w.set, w.currentJobSet()
	}
	return in
}

// decide calls Decide, and checks that it leaves its input alone.
func (w *world) decide() decision.Result {
	in := w.observe()
	snapshot := func() (pods []observed.Pod) {
		for _, pod := range in.Observed.Pods {
			pods = append(pods, *pod)
		}
		return pods
	}
	status, pods := w.status().DeepCopy(), snapshot()
	result := decision.Decide(in)
	if !reflect.DeepEqual(status, w.status()) || !slices.Equal(pods, snapshot()) {
		w.fatalf("Decide changed its input")
	}
	return result
}

// loseReply has the API server store a decision, and the controller take its write for failed. It then acts on nothing,
// and shows the deleted pods to the next decision again.
func (w *world) loseReply() { w.write(w.decide()) }

// reconcile writes one decision, and performs those of its actions that the controller lives to see.
func (w *world) reconcile(alive func() bool) {
	result := w.decide()
	if !w.write(result) {
		return
	}
	w.snapshot.Pods = slices.DeleteFunc(w.snapshot.Pods, func(pod *observed.Pod) bool { return pod.Gone })
	for _, action := range w.actions(result) {
		if !alive() {
			w.logf("the controller dies")
			w.crash()
			return
		}
		action()
	}
}

// write stores a decision's status, unless it rests on a stale cache.
func (w *world) write(result decision.Result) bool {
	before, after := w.status(), &result.Status
	w.decided, w.due = w.version, time.Time{}
	if result.RequeueAfter > 0 {
		w.due = w.now.Add(result.RequeueAfter)
	}
	anyMayRun := slices.ContainsFunc(w.pods, func(pod *corev1.Pod) bool { return observed.PodOf(pod, nil).MayRun })
	if result.Assumptions.NoPodRuns && anyMayRun {
		if !w.lagging {
			w.fatalf("the attempt was taken for stopped, and a pod may run")
		}
		// The controller asks the API server before it believes that an attempt has stopped.
		return false
	}
	if !reflect.DeepEqual(before, after) {
		if before.Phase.Final() {
			w.fatalf("the status changed after a final phase, to %+v", after)
		}
		w.version++
		w.logf("%s (%s), attempt %d %s: %s %v", after.Phase, after.Reason, after.Attempt.Number, after.Attempt.State, after.Message, result.Events)
		if after.Phase != before.Phase {
			w.phases = append(w.phases, after.Phase)
		}
	}
	if slices.ContainsFunc(after.Roles, func(r api.RoleStatus) bool { return len(r.Ledger.Retired) > 1024 }) {
		w.fatalf("ledger.retired is longer than the API allows")
	}
	w.job.Status, w.events = *after, append(w.events, result.Events...)
	return true
}

// actions has the controller's own code carry a decision out, and returns its writes, which have yet to take effect.
func (w *world) actions(decided decision.Result) []func() {
	server, ctx := &apiServer{world: w}, log.IntoContext(w.t.Context(), logr.Discard())
	executor := actions.Executor{Writer: kube.NewWriter(server), Pods: server, Recorder: &events.FakeRecorder{}, Job: w.job, JobSet: w.decidedOn}
	wait, err := executor.Remind(ctx, decided.UnsettledJobs, &w.reminders, w.now)
	if due := w.now.Add(wait); wait > 0 && (w.due.IsZero() || due.Before(w.due)) {
		w.due = due
	}
	errs := []error{
		err,
		executor.Apply(ctx, decided.Actions, &w.expectations),
		executor.DeleteStuckJobs(ctx, decided.Actions, func(*observed.Job) (bool, error) { return true, nil }),
	}
	if decided.ResizeJobSet {
		errs = append(errs, executor.Resize(ctx, w.plan.Sized.Name, w.plan.SizedPods(decided.Status.DesiredNodes)))
	}
	if decided.DeleteTrainJob {
		errs = append(errs, executor.DeleteTrainJob(ctx))
	}
	if err := errors.Join(errs...); err != nil {
		w.fatalf("acting: %v", err)
	}
	// The controller's code for these two needs its caches.
	writes := server.inRepeatableOrder()
	if decided.DeleteCompanions && w.companions > 0 {
		writes = append(writes, func() { w.companions = 0 })
	}
	if orders := decided.Orders; orders.Fail != nil || len(orders.TakeStacks)+len(orders.Programs)+len(orders.Hosts) > 0 {
		writes = append(writes, func() { w.obey(orders) })
	}
	if decided.CreateJobSet && w.set == nil {
		writes = append(writes, w.createJobSet)
	}
	return writes
}

func (w *world) deleteJobSet() {
	w.set = nil
	w.version++
}

func (w *world) createJobSet() {
	objects, faults := w.chain.Build(w.plan, w.plan.AttemptOf(w.status()))
	if len(faults) > 0 {
		w.fatalf("can't build the attempt: %v", faults.Err())
	}
	w.set, w.companions = objects.JobSet, len(objects.Companions)
	w.set.UID = w.uid()
}

// checkStart holds for every pod that starts: it meets no pod that it was meant to replace.
func (w *world) checkStart(pod *corev1.Pod) {
	if w.status().Phase.Final() {
		w.fatalf("%s starts after the end", pod.Name)
	}
	for _, other := range w.pods {
		if other.Status.Phase != corev1.PodRunning || w.dead[other.Spec.NodeName] {
			continue
		}
		sameSlot := roleOf(other) == roleOf(pod) && other.Labels[jobset.JobIndexKey] == pod.Labels[jobset.JobIndexKey]
		if other.Labels[api.AttemptLabel] != pod.Labels[api.AttemptLabel] || sameSlot && (ownerOf(other) != ownerOf(pod) || indexOf(other) == indexOf(pod)) {
			w.fatalf("%s starts while %s runs", pod.Name, other.Name)
		}
	}
	w.starts[roleOf(pod)]++
	w.startAgent(pod)
}
