package queue

import (
	"testing"
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	in "github.com/trainyard-dev/trainyard/test/inputs"
)

func TestSummary(t *testing.T) {
	const (
		waiting    = "Pending: Waiting in queue team"
		isAdmitted = "Admitted: Admitted by ClusterQueue shared"
		replacing  = "Pending: Waiting in queue team: its Workload is being replaced"
		removed    = "WorkloadRemoved: Waiting in queue team: its Workload was taken away, and it queues again"
		evicted    = "Preempted: Evicted: Preempted for another"
		toResume   = "; to resume, set spec.active on the Workload the-base"
	)
	type flags struct{ admitted, outdated, deactivated, overdrawn bool }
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
		{"pending", given{theBase()}, flags{}, waiting},
		{"pending, with Kueue's reason", given{theBase(with(kueue.WorkloadQuotaReserved, "False", "Inadmissible", "no such queue"))},
			flags{}, "Inadmissible: Waiting in queue team: no such queue"},
		{"reserved, with admission checks to pass", given{theBase(quotaReserved, checks)}, flags{},
			"UnsatisfiedChecks: Waiting in queue team: quota is reserved; admission check machines is Pending: ordered; admission check review is Retry"},
		{"admitted", given{theBase(fullyAdmitted)}, flags{admitted: true}, isAdmitted},
		{"evicted, with its quota still reserved", given{theBase(fullyAdmitted, preempted)}, flags{}, evicted},
		{"evicted, with its quota released", given{theBase(preempted, refused)}, flags{}, waiting + ": insufficient quota"},
		{"deactivated by an administrator", given{theBase(named, fullyAdmitted, deactivated)}, flags{deactivated: true},
			"Deactivated: The workload is deactivated" + toResume},
		{"deactivated by Kueue", given{theBase(named, deactivated, with(kueue.WorkloadEvicted, "True", "TooLong", "Out of time"))},
			flags{deactivated: true}, "TooLong: Out of time" + toResume},
		{"being deleted", given{theBase(fullyAdmitted, beingDeleted)}, flags{}, removed},
		{"deactivated, and being deleted", given{theBase(deactivated, beingDeleted)}, flags{}, removed},
		{"finished by someone else", given{theBase(fullyAdmitted, finished)}, flags{}, removed},

		{"pending, after an edit that changes the Workload", given{theBase(), newImage}, flags{outdated: true}, replacing},
		{"pending, after an edit that doesn't", given{theBase(), labelled("note", "x")}, flags{}, waiting},
		{"admitted, after an edit that needs the same quota", given{theBase(fullyAdmitted), newImage}, flags{admitted: true}, isAdmitted},
		{"admitted, after an edit that needs more pods", given{theBase(fullyAdmitted), moreNodes}, flags{admitted: true, outdated: true}, replacing},
		{"admitted, after such an edit of a running job", given{theBase(fullyAdmitted), runningOn(2), moreNodes}, flags{admitted: true}, isAdmitted},
		{"admitted, without quota that a restart needs", given{theBase(fullyAdmitted, reclaimed("node"))}, flags{admitted: true, outdated: true}, replacing},
		{"the same, but evicted", given{theBase(fullyAdmitted, reclaimed("node"), preempted)}, flags{}, evicted},

		{"Auto starts on its base alone", given{auto, theBase(fullyAdmitted)}, flags{admitted: true}, isAdmitted},
		{"Manual waits for an answer about its steps", given{manual(3), theBase(fullyAdmitted), step(1)},
			flags{}, "Pending: Asking Kueue for the nodes above minNodes"},
		{"Manual starts when they are admitted", given{manual(3), theBase(fullyAdmitted), step(1, fullyAdmitted)}, flags{admitted: true}, isAdmitted},
		{"Manual starts when one is refused", given{manual(3), theBase(fullyAdmitted), step(1, refused)}, flags{admitted: true}, isAdmitted},
		{"Manual starts when Kueue doesn't answer", given{manual(3), theBase(fullyAdmitted), step(1, aged(4*time.Second))}, flags{admitted: true}, isAdmitted},
		{"Manual that runs doesn't stop to wait", given{manual(3), theBase(fullyAdmitted), runningOn(2), step(1)}, flags{admitted: true}, isAdmitted},
		{"a step in use is admitted", given{auto, theBase(fullyAdmitted), runningOn(3), step(1, fullyAdmitted)}, flags{admitted: true}, isAdmitted},
		{"a step in use is preempted", given{auto, theBase(fullyAdmitted), runningOn(3), step(1, fullyAdmitted, preempted)},
			flags{admitted: true, overdrawn: true}, isAdmitted},
		{"a job with no steps is never overdrawn", given{theBase(fullyAdmitted), runningOn(3)}, flags{admitted: true}, isAdmitted},
	} {
		t.Run(test.name, func(t *testing.T) {
			got := newFixture(t, test.given).Summary()
			if got := (flags{got.Admitted, got.Outdated, got.Deactivated, got.Overdrawn}); got != test.flags {
				t.Errorf("got %+v, want %+v", got, test.flags)
			}
			if why := got.Why.Reason + ": " + got.Why.Message; why != test.why || got.Name != "team" {
				t.Errorf("queue %q says\n got %s\nwant %s", got.Name, why, test.why)
			}
		})
	}
}
