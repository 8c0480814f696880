package queue

import (
	"testing"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	in "github.com/trainyard-dev/trainyard/test/inputs"
)

type reconcileCase struct {
	name  string
	given given
	want  string
}

const nothing = ""

func testReconcile(t *testing.T, cases []reconcileCase) {
	t.Helper()
	for _, test := range cases {
		t.Run(test.name, func(t *testing.T) { newFixture(t, test.given).expectChanges(test.want) })
	}
}

func TestCreatingTheBase(t *testing.T) {
	testReconcile(t, []reconcileCase{
		{"a new job", nil, "create base"},
		{"not twice", given{base()}, nothing},
		{"not while earlier pods stop", given{stopping}, nothing},
		{"not for a job that can't be built", given{blocked}, nothing},
		{"not for a job that has ended", given{ended(api.PhaseFailed)}, nothing},
	})
}

func TestEviction(t *testing.T) {
	evictedFor := func(reason string) func(*kueue.Workload) { return with(kueue.WorkloadEvicted, "True", reason, "") }
	const (
		released = "PodsReady=False/WaitForStart, QuotaReserved=False/Pending, "
		stopped  = "base: Admitted=False/NoReservation, " + released
	)
	ranBefore := func(w *kueue.Workload) { w.Status.AccumulatedPastExecutionTimeSeconds = new(int32(40)) }
	testReconcile(t, []reconcileCase{
		{"the quota stays reserved while pods run", given{base(admitted, preempted), runningOn(2)}, nothing},
		{"and while they stop", given{base(admitted, preempted), stopping}, nothing},
		{"then it is released, and a preempted Workload is requeued", given{base(admitted, preempted)},
			stopped + "Requeued=True/Preempted, no admission, ran 60s"},
		{"so is one that lost a node", given{base(admitted, evictedFor(kueue.WorkloadEvictedDueToNodeFailures))},
			stopped + "Requeued=True/NodeFailures, no admission, ran 60s"},
		{"Kueue requeues any other", given{base(admitted, evictedFor(kueue.WorkloadEvictedByPodsReadyTimeout))},
			stopped + "Requeued=False/PodsReadyTimeout, no admission, ran 60s"},
		{"a deactivated one is released, and stays", given{base(admitted, deactivated, evictedFor(kueue.WorkloadDeactivated))},
			stopped + "Requeued=False/Deactivated, no admission, ran 60s"},
		{"execution time adds up, and reclaimable pods are reset", given{base(admitted, ranBefore, reclaimed("node"), preempted)},
			stopped + "Requeued=True/Preempted, no admission, ran 100s, reclaimable []"},
		{"one that was never admitted has no execution time", given{base(quotaReserved, preempted)},
			"base: " + released + "Requeued=True/Preempted, no admission"},
		{"the quota is released only once", given{base(preempted, refused)}, nothing},
	})
}

func TestDeletingTheBase(t *testing.T) {
	testReconcile(t, []reconcileCase{
		{"a suspended job keeps its quota while pods stop", given{base(admitted), suspended, stopping}, nothing},
		{"and loses it when they are gone", given{base(admitted), suspended}, "delete base"},
		{"a suspended job leaves the queue", given{base(), suspended}, "delete base"},
		{"so does one that can't be built", given{base(admitted), blocked}, "delete base"},
		{"a deleted Workload keeps its finalizer while pods stop", given{base(admitted, beingDeleted), stopping}, nothing},
		{"and loses it when they are gone", given{base(admitted, beingDeleted)}, "delete base"},
		{"a Workload that someone else finished is replaced", given{base(admitted, finished)}, "delete base"},
		{"suspending doesn't undo a deactivation", given{base(deactivated), suspended}, nothing},
		{"nor does an edit", given{base(deactivated), edited(in.Trainer("numNodes: 3"))}, nothing},
		{"deleting the Workload does", given{base(deactivated, beingDeleted)}, "delete base"},
	})
}

func TestEditingTheJob(t *testing.T) {
	newImage, newClass := edited(in.Trainer("image: other")), labelled(PriorityLabel, "high")
	testReconcile(t, []reconcileCase{
		{"a pending Workload is replaced if the edit shows in it", given{base(), newImage}, "delete base"},
		{"and keeps its place if not", given{base(), labelled("note", "x")}, nothing},
		{"an admitted one stays if its quota is enough", given{base(admitted), newImage}, nothing},
		{"but not for more pods", given{base(admitted), edited(in.Trainer("numNodes: 3"))}, "delete base"},
		{"or fewer", given{base(admitted), edited(in.Trainer("numNodes: 1"))}, "delete base"},
		{"or other requests", given{base(admitted), edited(in.Trainer("resourcesPerNode: {requests: {cpu: 3}}"))}, "delete base"},
		{"or other nodes", given{base(admitted), edited(in.Trainer("nodeSelector: {zone: b}"))}, "delete base"},
		{"or another role", given{base(admitted), edited(in.NewRole("extra"))}, "delete base"},
		{"or another queue", given{base(admitted), movedTo("other")}, "delete base"},
		{"nothing is replaced while pods stop", given{base(admitted), stopping, movedTo("other")}, nothing},
		{"a new priority class replaces a pending Workload", given{base(), newClass, classValue(100)}, "delete base"},
		{"but not one that has quota", given{base(quotaReserved), newClass, classValue(100)}, nothing},
		{"a new value of the same class is no edit of the job", given{base(), classValue(100)}, nothing},
	})
}

func TestTheEndOfAJob(t *testing.T) {
	noFinalizer := func(w *kueue.Workload) { w.Finalizers = nil }
	testReconcile(t, []reconcileCase{
		{"the quota stays reserved while pods stop", given{base(admitted), ended(api.PhaseTerminating), stopping}, nothing},
		{"success", given{base(admitted), ended(api.PhaseSucceeded)}, "base: Finished=True/Succeeded"},
		{"failure", given{base(admitted), ended(api.PhaseFailed)}, "base: Finished=True/Failed"},
		{"any other end is a failure", given{base(admitted, preempted), ended(api.PhaseTimeout)}, "base: Finished=True/Failed"},
		{"then the finalizer is removed", given{base(admitted, finished), ended(api.PhaseSucceeded)}, "free base"},
		{"and the Workload stays", given{base(admitted, finished, noFinalizer), ended(api.PhaseSucceeded)}, nothing},
	})
}

func TestPodsReady(t *testing.T) {
	recovering := with(kueue.WorkloadPodsReady, "False", kueue.WorkloadWaitForRecovery, "")
	requeued := with(kueue.WorkloadPodsReady, "False", kueue.WorkloadWaitForStart, "")
	testReconcile(t, []reconcileCase{
		{"pods that have yet to start", given{base(admitted), runningOn(2)}, nothing},
		{"they start", given{base(admitted), runningOn(2), podsReady}, "base: PodsReady=True/Started"},
		{"they stay ready", given{base(admitted, ready), runningOn(2), podsReady}, nothing},
		{"one fails", given{base(admitted, ready), runningOn(2)}, "base: PodsReady=False/WaitForRecovery"},
		{"it is replaced", given{base(admitted, recovering), runningOn(2), podsReady}, "base: PodsReady=True/Recovered"},
		{"they start after an eviction", given{base(admitted, requeued), runningOn(2), podsReady}, "base: PodsReady=True/Started"},
	})
}

func TestReclaimablePods(t *testing.T) {
	// The job has two roles: two trainers and a parameter server.
	twoRoles := func(spec ...string) func(*fixture) {
		return func(f *fixture) {
			job("paddle-parameter-server", append(spec, in.Trainer("numNodes: 2"))...)(f)
			base(admitted)(f)
			runningOn(2)(f)
		}
	}
	const trainers = "base: reclaimable [{trainer 2}]"
	byPod, trainersDone := in.RunPolicy("restart: {policy: OnFailure, scope: Pod}"), succeeded("trainer", 2, 2)
	asAWhole := in.RunPolicy("restart: {policy: OnFailure, scope: All}")
	largeDownload := edited(in.Trainer("resourcesPerNode: {requests: {cpu: 1m}}"), in.Job("initializer: {dataset: {storageUri: 's3://data/set'}}"))
	downloaded := func(f *fixture) {
		role := f.Plan.Role("dataset-initializer")
		f.status().FinishedInitializers = []api.FinishedInitializer{{Name: role.Name, Digest: f.Plan.DownloadDigest(role)}}
	}
	testReconcile(t, []reconcileCase{
		{"a role that has succeeded, where pods restart alone", given{twoRoles(byPod), trainersDone}, trainers},
		{"or never", given{twoRoles(in.RunPolicy("restart: {policy: Never, scope: All}")), trainersDone}, trainers},
		{"only once", given{twoRoles(byPod), trainersDone, base(reclaimed("trainer"))}, nothing},
		{"not while one of its pods runs", given{twoRoles(byPod), succeeded("trainer", 1, 2)}, nothing},
		{"not before it has pods", given{twoRoles(byPod), succeeded("trainer", 0, 0)}, nothing},
		{"not while the attempt stops", given{twoRoles(byPod), trainersDone, stopping}, nothing},
		{"not if another role could restart them all", given{twoRoles(asAWhole), trainersDone}, nothing},
		{"unless that has succeeded too", given{twoRoles(asAWhole), trainersDone, succeeded("pserver", 1, 1)}, "base: reclaimable [{pserver 1} {trainer 2}]"},
		{"not if JobSet does the restarts", given{twoRoles(in.JobSet("failurePolicy: {maxRestarts: 3}")), trainersDone}, nothing},
		{"an initializer with a pod set of its own, once it has finished", given{largeDownload, base(admitted), runningOn(2), downloaded},
			"base: reclaimable [{dataset-initializer 1}]"},
		{"and not before", given{largeDownload, base(admitted), runningOn(2)}, nothing},
	})
}
