package decision_test

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// memory is what a controller loses when it dies.
type memory struct {
	snapshot observed.Snapshot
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
	w.snapshot.JobSet, w.snapshot.Jobs = w.liveJobSet(), nil
	for _, job := range w.jobs {
		w.snapshot.Jobs = append(w.snapshot.Jobs, observed.JobOf(&job.Job))
	}
}

func (w *world) liveJobSet() *observed.JobSet {
	if w.set == nil {
		return nil
	}
	return observed.JobSetOf(w.set)
}

// decide calls Decide on what the caches hold, and checks that it leaves its input alone.
func (w *world) decide() decision.Result {
	in := w.input
	in.Plan, in.Chain, in.Now, in.Observed = w.plan, w.chain, w.now, w.snapshot
	if p, edited := decision.PlanAttempt(w.chain, w.job.DeepCopy(), w.runtime, nil); edited {
		in.Plan, in.PoliciesEdited = p, true
	}
	in.Observed.DownNodes = w.down
	if set := in.Observed.JobSet; w.status().Attempt.MayHavePods() && (set == nil || set.Attempt != w.status().Attempt.Number) {
		in.Observed.JobSet = w.liveJobSet()
	}
	snapshot := func() (pods []observed.Pod) {
		for _, pod := range in.Observed.Pods {
			pods = append(pods, *pod)
		}
		return pods
	}
	status, pods := w.status().DeepCopy(), snapshot()
	result := decision.Decide(in)
	compareWithOld(w, in, result)
	if !reflect.DeepEqual(status, w.status()) || !slices.Equal(pods, snapshot()) {
		w.fatalf("Decide changed its input")
	}
	return result
}

// reconcile writes one decision, and performs those of its actions that the controller lives to see.
func (w *world) reconcile(alive func() bool) {
	result, before := w.decide(), w.status()
	after := &result.Status
	w.decided, w.due = w.version, time.Time{}
	if result.RequeueAfter > 0 {
		w.due = w.now.Add(result.RequeueAfter)
	}
	anyLive := slices.ContainsFunc(w.pods, func(pod *corev1.Pod) bool { return observed.PodOf(pod, nil).MayRun })
	if before.Attempt.MayHavePods() && (!after.Attempt.MayHavePods() || after.Attempt.Number != before.Attempt.Number) && anyLive {
		if !w.lagging {
			w.fatalf("the attempt was taken for stopped, and a pod is live")
		}
		// The controller asks the API server before it believes that an attempt has stopped.
		return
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
	w.job.Status = *after
	w.snapshot.Pods = slices.DeleteFunc(w.snapshot.Pods, func(pod *observed.Pod) bool { return pod.Gone })
	for _, action := range w.actions(result.Actions) {
		if !alive() {
			w.logf("the controller dies")
			w.crash()
			return
		}
		action()
	}
}

func (w *world) actions(decided decision.Actions) (actions []func()) {
	when := func(wanted bool, action func()) {
		if wanted {
			actions = append(actions, action)
		}
	}
	onJobs := func(jobs []*observed.Job, action func(*batchJob)) {
		for _, job := range w.jobs {
			when(slices.ContainsFunc(jobs, func(j *observed.Job) bool { return j.UID == job.UID }), func() { action(job) })
		}
	}
	onPods := func(pods []decision.PodAction, action func(*corev1.Pod)) {
		for _, pod := range w.pods {
			when(slices.ContainsFunc(pods, func(p decision.PodAction) bool { return p.Pod.UID == pod.UID }), func() {
				if slices.Contains(w.pods, pod) {
					action(pod)
				}
			})
		}
	}
	when(decided.DeleteJobSet && w.set != nil, w.deleteJobSet)
	when(decided.SuspendJobSet && w.set != nil && w.set.Spec.Suspend == nil, func() { w.set.Spec.Suspend = ptr.To(true); w.version++ })
	onJobs(decided.DeleteJobsInBackground, w.removeJob)
	onJobs(decided.DeleteJobsInForeground, w.retire)
	onPods(decided.RemovePodFinalizers, w.forget)
	onPods(decided.DeletePods, func(pod *corev1.Pod) { w.deletePod(pod, 30) })
	onPods(decided.ForceDeletePods, func(pod *corev1.Pod) { w.deletePod(pod, 0) })
	for _, release := range decided.RemoveSchedulingGates {
		onPods([]decision.PodAction{{Pod: release.Pod}}, func(pod *corev1.Pod) {
			w.releases = append(w.releases, release)
			pod.Spec.SchedulingGates, pod.Annotations[plan.RestartCountAnnotation] = nil, strconv.Itoa(int(release.RestartCount))
			pod.Annotations[plan.ExcludedNodesAnnotation] = strings.Join(release.ExcludedNodes, ",")
			w.changed(pod)
		})
	}
	when(decided.CreateJobSet && w.set == nil, w.createJobSet)
	when(decided.ResizeJobSet && w.set != nil, w.resizeJobSet)
	when(decided.DeleteTrainJob, func() { w.deleted = true })
	return actions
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
	w.set = objects.JobSet
	w.set.UID = w.uid()
}

func (w *world) resizeJobSet() {
	pods := w.plan.SizedPods(w.status().DesiredNodes)
	for i, role := range w.set.Spec.ReplicatedJobs {
		if role.Name == w.plan.Sized.Name && *role.Template.Spec.Parallelism != pods {
			w.set.Spec.ReplicatedJobs[i].Template.Spec.Parallelism = &pods
			w.version++
		}
	}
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
}
