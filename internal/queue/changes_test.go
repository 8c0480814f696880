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
		{"not twice", given{theBase()}, nothing},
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
		{"the quota stays reserved while pods run", given{theBase(fullyAdmitted, preempted), runningOn(2)}, nothing},
		{"and while they stop", given{theBase(fullyAdmitted, preempted), stopping}, nothing},
		{"then it is released, and a preempted Workload is requeued", given{theBase(fullyAdmitted, preempted)},
			stopped + "Requeued=True/Preempted, no admission, ran 60s"},
		{"so is one that lost a node", given{theBase(fullyAdmitted, evictedFor(kueue.WorkloadEvictedDueToNodeFailures))},
			stopped + "Requeued=True/NodeFailures, no admission, ran 60s"},
		{"Kueue requeues any other", given{theBase(fullyAdmitted, evictedFor(kueue.WorkloadEvictedByPodsReadyTimeout))},
			stopped + "Requeued=False/PodsReadyTimeout, no admission, ran 60s"},
		{"a deactivated one is released, and stays", given{theBase(fullyAdmitted, deactivated, evictedFor(kueue.WorkloadDeactivated))},
			stopped + "Requeued=False/Deactivated, no admission, ran 60s"},
		{"execution time adds up, and reclaimable pods are reset", given{theBase(fullyAdmitted, ranBefore, reclaimed("node"), preempted)},
			stopped + "Requeued=True/Preempted, no admission, ran 100s, reclaimable []"},
		{"one that was never admitted has no execution time", given{theBase(quotaReserved, preempted)},
			"base: " + released + "Requeued=True/Preempted, no admission"},
		{"the quota is released only once", given{theBase(preempted, refused)}, nothing},
	})
}

func TestDeletingTheBase(t *testing.T) {
	testReconcile(t, []reconcileCase{
		{"a suspended job keeps its quota while pods stop", given{theBase(fullyAdmitted), suspended, stopping}, nothing},
		{"and loses it when they are gone", given{theBase(fullyAdmitted), suspended}, "delete base"},
		{"a suspended job leaves the queue", given{theBase(), suspended}, "delete base"},
		{"so does one that can't be built", given{theBase(fullyAdmitted), blocked}, "delete base"},
		{"a deleted Workload keeps its finalizer while pods stop", given{theBase(fullyAdmitted, beingDeleted), stopping}, nothing},
		{"and loses it when they are gone", given{theBase(fullyAdmitted, beingDeleted)}, "delete base"},
		{"a Workload that someone else finished is replaced", given{theBase(fullyAdmitted, finished)}, "delete base"},
		{"suspending doesn't undo a deactivation", given{theBase(deactivated), suspended}, nothing},
		{"nor does an edit", given{theBase(deactivated), edited(in.Trainer("numNodes: 3"))}, nothing},
		{"deleting the Workload does", given{theBase(deactivated, beingDeleted)}, "delete base"},
	})
}

func TestEditingTheJob(t *testing.T) {
	newImage, newClass := edited(in.Trainer("image: other")), labelled(PriorityLabel, "high")
	testReconcile(t, []reconcileCase{
		{"a pending Workload is replaced if the edit shows in it", given{theBase(), newImage}, "delete base"},
		{"and keeps its place if not", given{theBase(), labelled("note", "x")}, nothing},
		{"an admitted one stays if its quota is enough", given{theBase(fullyAdmitted), newImage}, nothing},
		{"but not for more pods", given{theBase(fullyAdmitted), edited(in.Trainer("numNodes: 3"))}, "delete base"},
		{"or fewer", given{theBase(fullyAdmitted), edited(in.Trainer("numNodes: 1"))}, "delete base"},
		{"or other requests", given{theBase(fullyAdmitted), edited(in.Trainer("resourcesPerNode: {requests: {cpu: 3}}"))}, "delete base"},
		{"or other nodes", given{theBase(fullyAdmitted), edited(in.Trainer("nodeSelector: {zone: b}"))}, "delete base"},
		{"or another role", given{theBase(fullyAdmitted), edited(in.NewRole("extra"))}, "delete base"},
		{"or another queue", given{theBase(fullyAdmitted), movedTo("other")}, "delete base"},
		{"nothing is replaced while pods stop", given{theBase(fullyAdmitted), stopping, movedTo("other")}, nothing},
		{"a new priority class replaces a pending Workload", given{theBase(), newClass, classValue(100)}, "delete base"},
		{"but not one that has quota", given{theBase(quotaReserved), newClass, classValue(100)}, nothing},
		{"a new value of the same class is no edit of the job", given{theBase(), classValue(100)}, nothing},
	})
}

func TestTheEndOfAJob(t *testing.T) {
	noFinalizer := func(w *kueue.Workload) { w.Finalizers = nil }
	testReconcile(t, []reconcileCase{
		{"the quota stays reserved while pods stop", given{theBase(fullyAdmitted), ended(api.PhaseTerminating), stopping}, nothing},
		{"success", given{theBase(fullyAdmitted), ended(api.PhaseSucceeded)}, "base: Finished=True/Succeeded"},
		{"failure", given{theBase(fullyAdmitted), ended(api.PhaseFailed)}, "base: Finished=True/Failed"},
		{"any other end is a failure", given{theBase(fullyAdmitted, preempted), ended(api.PhaseTimeout)}, "base: Finished=True/Failed"},
		{"then the finalizer is removed", given{theBase(fullyAdmitted, finished), ended(api.PhaseSucceeded)}, "remove the finalizer of base"},
		{"and the Workload stays", given{theBase(fullyAdmitted, finished, noFinalizer), ended(api.PhaseSucceeded)}, nothing},
	})
}

func TestPodsReady(t *testing.T) {
	recovering := with(kueue.WorkloadPodsReady, "False", kueue.WorkloadWaitForRecovery, "")
	requeued := with(kueue.WorkloadPodsReady, "False", kueue.WorkloadWaitForStart, "")
	testReconcile(t, []reconcileCase{
		{"pods that have yet to start", given{theBase(fullyAdmitted), runningOn(2)}, nothing},
		{"they start", given{theBase(fullyAdmitted), runningOn(2), podsReady}, "base: PodsReady=True/Started"},
		{"they stay ready", given{theBase(fullyAdmitted, ready), runningOn(2), podsReady}, nothing},
		{"one fails", given{theBase(fullyAdmitted, ready), runningOn(2)}, "base: PodsReady=False/WaitForRecovery"},
		{"it is replaced", given{theBase(fullyAdmitted, recovering), runningOn(2), podsReady}, "base: PodsReady=True/Recovered"},
		{"they start after an eviction", given{theBase(fullyAdmitted, requeued), runningOn(2), podsReady}, "base: PodsReady=True/Started"},
	})
}

func TestReclaimablePods(t *testing.T) {
	// The job has two roles: two trainers and a parameter server.
	twoRoles := func(spec ...string) func(*fixture) {
		return func(f *fixture) {
			job("paddle-parameter-server", append(spec, in.Trainer("numNodes: 2"))...)(f)
			theBase(fullyAdmitted)(f)
			runningOn(2)(f)
		}
	}
	const trainers = "base: reclaimable [{trainer 2}]"
	byPod, trainersDone := in.RunPolicy("restart: {policy: OnFailure, scope: Pod}"), succeeded("trainer", 2, 2)
	asAWhole := in.RunPolicy("restart: {policy: OnFailure, scope: All}")
	largeDownload := edited(in.Trainer("resourcesPerNode: {requests: {cpu: 1m}}"), in.Job("initializer: {dataset: {storageUri: 's3://data/set'}}"))
	serverRegroups := func(f *fixture) { f.Plan.Role("pserver").Regroups = true }
	downloaded := func(f *fixture) {
		role := f.Plan.Role("dataset-initializer")
		f.status().FinishedInitializers = []api.FinishedInitializer{{Name: role.Name, Digest: f.Plan.DownloadDigest(role)}}
	}
	testReconcile(t, []reconcileCase{
		{"a role that has succeeded, where pods restart alone", given{twoRoles(byPod), trainersDone}, trainers},
		{"or never", given{twoRoles(in.RunPolicy("restart: {policy: Never, scope: All}")), trainersDone}, trainers},
		{"only once", given{twoRoles(byPod), trainersDone, theBase(reclaimed("trainer"))}, nothing},
		{"not while one of its pods runs", given{twoRoles(byPod), succeeded("trainer", 1, 2)}, nothing},
		{"not before it has pods", given{twoRoles(byPod), succeeded("trainer", 0, 0)}, nothing},
		{"not while the attempt stops", given{twoRoles(byPod), trainersDone, stopping}, nothing},
		{"not if another role could restart them all", given{twoRoles(asAWhole), trainersDone}, nothing},
		{"unless that has succeeded too", given{twoRoles(asAWhole), trainersDone, succeeded("pserver", 1, 1)}, "base: reclaimable [{pserver 1} {trainer 2}]"},
		{"not if another role regroups, which can restart them all too", given{twoRoles(byPod), trainersDone, serverRegroups}, nothing},
		{"an initializer with a pod set of its own, once it has finished", given{largeDownload, theBase(fullyAdmitted), runningOn(2), downloaded},
			"base: reclaimable [{dataset-initializer 1}]"},
		{"but not if JobSet does the restarts",
			given{largeDownload, edited(in.JobSet("failurePolicy: {maxRestarts: 3}")), theBase(fullyAdmitted), runningOn(2), downloaded}, nothing},
		{"and not before it has finished", given{largeDownload, theBase(fullyAdmitted), runningOn(2)}, nothing},
	})
}
