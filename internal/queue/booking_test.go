package queue

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	in "github.com/trainyard-dev/trainyard/test/inputs"
)

var withDownload = edited(in.Job("initializer: {dataset: {storageUri: 's3://data/set'}}"))

func TestAJobIsReadyFromItsDownloadUntilItsPodsStart(t *testing.T) {
	const downloaded = "roles: [{name: dataset-initializer, succeeded: 1}]"
	for status, want := range map[string]bool{
		"phase: Pending, roles: [{name: dataset-initializer, active: 1}]":  true,
		"phase: Pending, roles: [{name: dataset-initializer, pending: 1}]": false,
		"phase: Creating, roles: [{name: node, active: 1}]":                false,
		"phase: Creating, " + downloaded:                                   true,
		"phase: Creating, reason: ImagePullFailed, " + downloaded:          false,
		"phase: Pending, reason: Unschedulable, " + downloaded:             false,
		"phase: Restarting, " + downloaded:                                 false,
	} {
		f := newFixture(t, given{withDownload, runningOn(2)})
		f.decode(status, f.status())
		if got := decision.StartsWithDownload(f.Plan, f.status()); got != want {
			t.Errorf("%s: got %v", status, got)
		}
	}
}

func TestABookingThatExpiresDuringADownload(t *testing.T) {
	const initializer = "dataset-initializer"
	bookedAgo := func(age time.Duration) func(*fixture) {
		return theBase(func(w *kueue.Workload) {
			w.Status.AdmissionChecks = []kueue.AdmissionCheckState{{
				LastTransitionTime: metav1.NewTime(now.Add(-age)),
				PodSetUpdates:      []kueue.PodSetUpdate{{Name: "node", Annotations: map[string]string{consumeAnnotation: "request"}}},
			}}
		})
	}
	starts := func(f *fixture) {
		withDownload(f)
		theBase(fullyAdmitted)(f)
		runningOn(2)(f)
	}
	kept := func(f *fixture) {
		f.status().FinishedInitializers = []api.FinishedInitializer{{Name: initializer, Digest: f.Plan.DownloadDigest(f.Plan.Role(initializer))}}
	}
	findsNoNodes := func(f *fixture) { f.status().Phase, f.status().Reason = api.PhasePending, explain.ReasonUnschedulable }
	downloaded, expired := succeeded(initializer, 1, 1), bookedAgo(11*time.Minute)
	testReconcile(t, []reconcileCase{
		{"the job queues again", given{starts, expired, downloaded, kept, findsNoNodes}, "delete base"},
		{"not if its nodes are still there", given{starts, expired, downloaded, kept}, nothing},
		{"not before the booking ends", given{starts, bookedAgo(9 * time.Minute), downloaded, kept, findsNoNodes}, "requeue in 1m0s"},
		{"not without one", given{starts, downloaded, kept, findsNoNodes}, nothing},
		{"not if it would download again", given{starts, expired, downloaded, findsNoNodes}, nothing},
		{"and only once", given{starts, expired, kept, findsNoNodes}, nothing},
	})
}
