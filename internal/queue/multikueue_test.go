package queue

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	in "github.com/trainyard-dev/trainyard/test/inputs"
)

const prebuiltKey = "kueue.x-k8s.io/prebuilt-workload-name"

var onManager = edited(in.Job("managedBy: kueue.x-k8s.io/multikueue"))

func named(w *kueue.Workload) { w.Name = "the-base" }

func sentToEast(w *kueue.Workload) {
	named(w)
	fullyAdmitted(w)
	w.Status.ClusterName = new("east")
}

// evictedAgo is an eviction as Kueue writes it, which clears the cluster's name.
func evictedAgo(age time.Duration) func(*kueue.Workload) {
	return func(w *kueue.Workload) {
		preempted(w)
		w.Status.ClusterName = nil
		meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadEvicted).LastTransitionTime = metav1.NewTime(now.Add(-age))
	}
}

func deletedAgo(age time.Duration) func(*kueue.Workload) {
	return func(w *kueue.Workload) { w.DeletionTimestamp = new(metav1.NewTime(now.Add(-age))) }
}

func workerSays(phase api.Phase, state api.AttemptState) func(*fixture) {
	return func(f *fixture) {
		status := f.status()
		status.Dispatch.Workload, status.Phase, status.Attempt.State = "the-base", phase, state
		if state != "" {
			status.Attempt.Number = 1
		}
	}
}

func TestChangesOnManager(t *testing.T) {
	const released = "base: Admitted=False/NoReservation, PodsReady=False/WaitForStart, QuotaReserved=False/Pending, Requeued=True/Preempted, no admission, ran 60s"
	running, stopped := workerSays(api.PhaseRunning, api.AttemptLive), workerSays(api.PhaseQueued, api.AttemptStopped)
	justEvicted := evictedAgo(10 * time.Second)
	recalled := func(w *kueue.Workload) { *w = *withRecall(w, now) }
	noCheck := func(w *kueue.Workload) { *w = *deactivatedForNoCheck(w) }
	for _, test := range []reconcileCase{
		{"a new job", nil, "create base"},
		{"it waits for a worker", given{theBase(quotaReserved)}, nothing},
		{"an edit before that replaces the Workload", given{theBase(quotaReserved), edited(in.RunPolicy("timeLimitSeconds: 60"))}, "delete base"},
		{"an edit after that doesn't", given{theBase(sentToEast), edited(in.Trainer("numNodes: 3"))}, nothing},
		{"the worker's pods are ready", given{theBase(sentToEast), running}, "base: PodsReady=True/Started"},
		{"and no longer", given{theBase(sentToEast, ready), workerSays(api.PhaseRestarting, api.AttemptLive)}, "base: PodsReady=False/WaitForRecovery"},

		{"an eviction waits for the pods", given{theBase(sentToEast, justEvicted), running}, "requeue in 50s"},
		{"and for a worker that has yet to report", given{theBase(sentToEast, justEvicted)}, "requeue in 50s"},
		{"and for one between two attempts", given{theBase(sentToEast, justEvicted), workerSays(api.PhaseRestarting, api.AttemptStopped)}, "requeue in 50s"},
		{"and doesn't believe a copy that never ran", given{theBase(sentToEast, justEvicted, deactivated), workerSays(api.PhaseQueued, "")}, "requeue in 50s"},
		{"for longer if they have longer to stop",
			given{edited(in.Trainer("terminationGracePeriodSeconds: 600")), theBase(sentToEast, justEvicted), running}, "requeue in 10m20s"},
		{"then the quota is released", given{theBase(sentToEast, justEvicted), stopped}, released},
		{"the Workload of a lost worker is replaced", given{theBase(sentToEast, evictedAgo(time.Minute)), running}, "delete base"},
		{"unless it is deactivated", given{theBase(sentToEast, evictedAgo(time.Minute), deactivated), running}, released},
		{"so is one that a worker gave back", given{theBase(sentToEast, justEvicted), workerSays(api.PhasePending, "")}, "delete base"},
		{"a deleted one keeps its quota while pods may stop", given{theBase(sentToEast, beingDeleted), running}, "requeue in 1m0s"},
		{"and a later eviction doesn't prolong that", given{theBase(sentToEast, deletedAgo(40*time.Second), justEvicted), running}, "requeue in 20s"},
		{"nor does a later deletion", given{theBase(sentToEast, justEvicted, beingDeleted), running}, "requeue in 50s"},

		{"a suspension evicts it", given{theBase(sentToEast), running, suspended}, "base: Evicted=True/SuspendedOrStopped"},
		{"and waits for the pods", given{theBase(sentToEast, recalled), running, suspended}, "requeue in 1m0s"},
		{"and deletes it when they are gone", given{theBase(sentToEast, recalled), stopped}, "delete base"},
		{"or if there never were any", given{theBase(sentToEast, recalled), workerSays(api.PhaseQueued, "")}, "delete base"},
		{"a deactivation meanwhile outlasts it", given{theBase(named, recalled, deactivated)}, nothing},
		{"until it is undone", given{theBase(named, recalled)}, "delete base"},
		{"a queue that doesn't dispatch gets its quota back", given{theBase(fullyAdmitted)}, "base: active=false"},
		{"and isn't asked again", given{theBase(noCheck)}, nothing},
		{"but another queue is", given{theBase(noCheck), movedTo("other")}, "delete base"},
		{"a second Workload goes", given{theBase(named), func(f *fixture) { f.addToDispatch(&kueue.Workload{ObjectMeta: metav1.ObjectMeta{Name: "z"}}) }}, "delete base"},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := newFixture(t, append(given{onManager}, test.given...))
			f.expect(func() Changes { return f.ChangesOnManager(f.status()) }, test.want)
		})
	}
}

func TestARejectionByMultiKueueIsExplained(t *testing.T) {
	for message, want := range map[string]string{
		`No multikueue adapter found for owner kind "trainyard.dev/v1alpha1, Kind=TrainJob"`:                    "MultiKueueNotConfigured",
		`The owner is not managed by Kueue: Expecting .spec.managedBy to be "kueue.x-k8s.io/multikueue" not ""`: "ManagedByRequired",
		"Over budget": kueue.WorkloadDeactivated,
	} {
		f := newFixture(t, given{theBase(deactivated)})
		f.Base.Status.AdmissionChecks = []kueue.AdmissionCheckState{{State: kueue.CheckStateRejected, Message: message}}
		if got := f.Summary().Why; got.Reason != want {
			t.Errorf("%s: got %+v, want %s", message, got, want)
		}
	}
}

func TestAJobWhoseWorkloadHasFinishedIsOver(t *testing.T) {
	f := newFixture(t, given{onManager, theBase(sentToEast, finished), workerSays(api.PhaseRunning, api.AttemptLive)})
	if outcome := f.Outcome(); f.IsOnWorker() || outcome == nil || outcome.Phase != api.PhaseSucceeded {
		t.Errorf("IsOnWorker is %v, and the outcome %+v", f.IsOnWorker(), outcome)
	}
}

// arrives turns the job and its Workload into MultiKueue's copies on a worker cluster.
func arrives(f *fixture) {
	theBase(named, fullyAdmitted)(f)
	f.Base.OwnerReferences, f.Base.Finalizers = nil, nil
	f.Base.Labels = map[string]string{api.JobUIDLabel: "on-the-manager", kueue.MultiKueueOriginLabel: "multikueue"}
	f.Plan.Job.Labels = map[string]string{kueue.MultiKueueOriginLabel: "multikueue", prebuiltKey: "the-base"}
	f.Plan.Job.CreationTimestamp = metav1.NewTime(now.Add(-5 * time.Second))
}

func TestChangesOnWorker(t *testing.T) {
	isAdopted := func(f *fixture) { f.Base = adopted(f.Base, f.Plan.Job) }
	later := func(f *fixture) { f.Now = f.Now.Add(giveBackDelay) }
	testReconcile(t, []reconcileCase{
		{"the Workload is adopted", given{arrives}, "base: active=true"},
		{"once", given{arrives, isAdopted}, nothing},
		{"and never created", given{arrives, func(f *fixture) { f.Base = nil }}, nothing},
		{"a job that can't start has time to say why", given{arrives, isAdopted, blocked}, "requeue in 15s"},
		{"and is then given back", given{arrives, isAdopted, blocked, later}, "base: Finished=True/OutOfSync"},
		{"so is one that is suspended there", given{arrives, isAdopted, suspended, later}, "base: Finished=True/OutOfSync"},
		{"Kueue deletes a finished Workload itself", given{arrives, isAdopted, blocked, theBase(finished)}, nothing},
	})
}

func TestFindingThePrebuiltWorkload(t *testing.T) {
	byAnnotation := func(f *fixture) {
		delete(f.Plan.Job.Labels, prebuiltKey)
		f.Plan.Job.Annotations = map[string]string{prebuiltKey: "the-base"}
	}
	ofAnEarlierCopy := theBase(func(w *kueue.Workload) { w.OwnerReferences = []metav1.OwnerReference{{UID: "earlier"}} })
	for name, test := range map[string]struct {
		given given
		found bool
	}{
		"by a label":               {given{arrives}, true},
		"by an annotation":         {given{arrives, byAnnotation}, true},
		"not if it has an owner":   {given{arrives, ofAnEarlierCopy}, false},
		"not under any other name": {given{arrives, theBase(func(w *kueue.Workload) { w.Name = "other" })}, false},
	} {
		f := newFixture(t, test.given)
		state := &State{Plan: f.Plan}
		if state.SetWorkloads([]kueue.Workload{*f.Base}); (state.Base != nil) != test.found {
			t.Errorf("%s: got %+v", name, state.Base)
		}
	}
}

func TestAnEditOfMultiKueuesLabelsStrandsNoQuota(t *testing.T) {
	names := func(workload func(*fixture) string) func(*fixture) {
		return func(f *fixture) {
			f.Plan.Job.Labels = map[string]string{kueue.MultiKueueOriginLabel: "x", prebuiltKey: workload(f)}
		}
	}
	namesNone, namesItsOwn := names(func(*fixture) string { return "none" }), names(func(f *fixture) string { return f.Base.Name })
	unlabelled := func(f *fixture) { f.Base, f.Plan.Job.Labels = adopted(f.Base, f.Plan.Job), nil }
	readAgain := func(f *fixture) {
		workloads := lo.FromSlicePtr(f.workloads())
		f.Base, f.Surplus = nil, nil
		f.SetWorkloads(workloads)
	}
	testReconcile(t, []reconcileCase{
		{"its Workloads stay while its pods stop", given{theBase(fullyAdmitted), stopping, namesNone, readAgain}, nothing},
		{"and then go", given{auto, theBase(fullyAdmitted), step(1, fullyAdmitted), namesNone, readAgain}, "delete base; delete step 1"},
		{"also at its end", given{theBase(fullyAdmitted), ended(api.PhaseFailed), namesNone, readAgain}, "delete base"},
		{"its own is not taken for MultiKueue's", given{theBase(fullyAdmitted), namesItsOwn, readAgain}, "delete base"},
		{"a copy that loses the labels queues like any job", given{arrives, unlabelled, readAgain}, "delete base; create base"},
	})
}

func TestACopySaysWhyItGoesBackBeforeItIsEvicted(t *testing.T) {
	const want = "Going back to the manager cluster: The workload is deactivated"
	if got := newFixture(t, given{arrives, theBase(deactivated)}).Summary().Why.Message; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCheckPrebuilt(t *testing.T) {
	for edit, want := range map[string]string{
		"image: other, tolerations: [{operator: Exists}]": "",
		"numNodes: 3":                            `role "node" has 3 pods, and not 2`,
		"resourcesPerNode: {requests: {cpu: 2}}": `role "node" requests other resources`,
		"nodeSelector: {pool: other}":            `role "node" has another node selector`,
	} {
		f := newFixture(t, given{arrives, edited(in.Trainer(edit))})
		if got := f.CheckPrebuilt(f.Want); (got.Reason == "") != (want == "") || !strings.Contains(got.Message, want) {
			t.Errorf("%s: got %+v, want %q", edit, got, want)
		}
	}
}

func TestEditsBetween(t *testing.T) {
	f := newFixture(t, given{onManager})
	old := f.Plan.Job.DeepCopy()
	edited(in.Job("suspend: true"), in.RunPolicy("ttlSecondsAfterFinished: 1, restart: {limit: 1}"), in.Trainer("image: other"))(f)
	f.Plan.Job.Annotations = map[string]string{api.RestartAnnotation: "now", api.StopAnnotation: "Failed", "team": "vision"}
	want := []string{"metadata.annotations[trainyard.dev/restart]", "spec.runPolicy.restart", "spec.trainer.image"}
	if got := EditsBetween(old, f.Plan.Job); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCopiesOfOneJobShareAKey(t *testing.T) {
	key := func(name string, uid types.UID, random string) string {
		job, workload := &api.TrainJob{}, &kueue.Workload{}
		job.Name, job.UID, workload.Annotations = name, uid, map[string]string{}
		prepareForDispatch(workload, job)
		job.Labels = map[string]string{kueue.MultiKueueOriginLabel: "multikueue", prebuiltKey: fmt.Sprintf("%.58s%s", workload.GenerateName, random)}
		return ManagerJobOf(job)
	}
	for _, name := range []string{"fit", strings.Repeat("long-", 12) + "fit"} {
		if first, again, other := key(name, "a", "bcdfg"), key(name, "a", "hjklm"), key(name, "b", "bcdfg"); first != again || first == other {
			t.Errorf("got %q, then %q, and %q for another job", first, again, other)
		}
	}
}
