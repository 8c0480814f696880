package queue

import (
	"testing"
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	in "github.com/trainyard-dev/trainyard/test/inputs"
)

func TestRead(t *testing.T) {
	const (
		waiting    = "Pending: Waiting in queue team"
		isAdmitted = "Admitted: Admitted by ClusterQueue shared"
		replacing  = "Pending: Waiting in queue team: its Workload is being replaced"
		removed    = "WorkloadRemoved: Waiting in queue team: its Workload was taken away, and it queues again"
		evicted    = "Preempted: Evicted: Preempted for another"
		toResume   = "; to resume, set spec.active on the Workload the-base"
	)
	type flags struct{ admitted, outdated, deactivated, overdrawn bool }
	named := func(w *kueue.Workload) { w.Name = "the-base" }
	checks := func(w *kueue.Workload) {
		w.Status.AdmissionChecks = []kueue.AdmissionCheckState{
			{Name: "budget", State: "Ready"}, {Name: "machines", State: "Pending", Message: "ordered"}, {Name: "review", State: "Retry"},
		}
	}
	newImage, moreNodes := edited(in.Trainer("image: other")), edited(in.Trainer("numNodes: 3"))

	for _, test := range []struct {
		name  string
		given given
		flags flags
		why   string
	}{
		{"no Workload yet", nil, flags{}, waiting},
		{"no Workload can be made", given{blocked}, flags{}, "InvalidSpec: No image"},
		{"pending", given{base()}, flags{}, waiting},
		{"pending, with Kueue's reason", given{base(with(kueue.WorkloadQuotaReserved, "False", "Inadmissible", "no such queue"))},
			flags{}, "Inadmissible: Waiting in queue team: no such queue"},
		{"reserved, with admission checks to pass", given{base(quotaReserved, checks)}, flags{},
			"UnsatisfiedChecks: Waiting in queue team: quota is reserved; admission check machines is Pending: ordered; admission check review is Retry"},
		{"admitted", given{base(admitted)}, flags{admitted: true}, isAdmitted},
		{"evicted, with its quota still reserved", given{base(admitted, preempted)}, flags{}, evicted},
		{"evicted, with its quota released", given{base(preempted, refused)}, flags{}, waiting + ": insufficient quota"},
		{"deactivated by an administrator", given{base(named, admitted, deactivated)}, flags{deactivated: true},
			"Deactivated: The workload is deactivated" + toResume},
		{"deactivated by Kueue", given{base(named, deactivated, with(kueue.WorkloadEvicted, "True", "TooLong", "Out of time"))},
			flags{deactivated: true}, "TooLong: Out of time" + toResume},
		{"being deleted", given{base(admitted, beingDeleted)}, flags{}, removed},
		{"deactivated, and being deleted", given{base(deactivated, beingDeleted)}, flags{}, removed},
		{"finished by someone else", given{base(admitted, finished)}, flags{}, removed},

		{"pending, after an edit that changes the Workload", given{base(), newImage}, flags{outdated: true}, replacing},
		{"pending, after an edit that doesn't", given{base(), labelled("note", "x")}, flags{}, waiting},
		{"admitted, after an edit that needs the same quota", given{base(admitted), newImage}, flags{admitted: true}, isAdmitted},
		{"admitted, after an edit that needs more pods", given{base(admitted), moreNodes}, flags{admitted: true, outdated: true}, replacing},
		{"admitted, after such an edit of a running job", given{base(admitted), runningOn(2), moreNodes}, flags{admitted: true}, isAdmitted},
		{"admitted, without quota that a restart needs", given{base(admitted, reclaimed("node"))}, flags{admitted: true, outdated: true}, replacing},
		{"the same, but evicted", given{base(admitted, reclaimed("node"), preempted)}, flags{}, evicted},

		{"Auto starts on its base alone", given{auto, base(admitted)}, flags{admitted: true}, isAdmitted},
		{"Manual waits for an answer about its steps", given{manual(3), base(admitted), stepNo(1)},
			flags{}, "Pending: Asking Kueue for the nodes above minNodes"},
		{"Manual starts when they are admitted", given{manual(3), base(admitted), stepNo(1, admitted)}, flags{admitted: true}, isAdmitted},
		{"Manual starts when one is refused", given{manual(3), base(admitted), stepNo(1, refused)}, flags{admitted: true}, isAdmitted},
		{"Manual starts when Kueue doesn't answer", given{manual(3), base(admitted), stepNo(1, aged(4*time.Second))}, flags{admitted: true}, isAdmitted},
		{"Manual that runs doesn't stop to wait", given{manual(3), base(admitted), runningOn(2), stepNo(1)}, flags{admitted: true}, isAdmitted},
		{"a step in use is admitted", given{auto, base(admitted), runningOn(3), stepNo(1, admitted)}, flags{admitted: true}, isAdmitted},
		{"a step in use is preempted", given{auto, base(admitted), runningOn(3), stepNo(1, admitted, preempted)},
			flags{admitted: true, overdrawn: true}, isAdmitted},
		{"a job with no steps is never overdrawn", given{base(admitted), runningOn(3)}, flags{admitted: true}, isAdmitted},
	} {
		t.Run(test.name, func(t *testing.T) {
			got := newFixture(t, test.given).Read()
			if got := (flags{got.Admitted, got.Outdated, got.Deactivated, got.Overdrawn}); got != test.flags {
				t.Errorf("got %+v, want %+v", got, test.flags)
			}
			if why := got.Why.Reason + ": " + got.Why.Message; why != test.why || got.Name != "team" {
				t.Errorf("queue %q says\n got %s\nwant %s", got.Name, why, test.why)
			}
		})
	}
}
