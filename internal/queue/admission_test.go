package queue

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/pkg/plan"
	in "github.com/trainyard-dev/trainyard/test/inputs"
)

func TestWhatAdmissionAddsToPods(t *testing.T) {
	tolerations := []corev1.Toleration{{Key: "gpu"}}
	checkUpdates := func(w *kueue.Workload) {
		w.Status.AdmissionChecks = []kueue.AdmissionCheckState{{PodSetUpdates: []kueue.PodSetUpdate{
			{Name: "node", NodeSelector: map[string]string{"order": "7"}, Annotations: map[string]string{"request": "7"}},
			{Name: "another", NodeSelector: map[string]string{"order": "8"}},
		}}}
	}
	smallDownload := edited(in.Trainer("resourcesPerNode: {requests: {cpu: 8, memory: 32Gi}}"), in.Job("initializer: {dataset: {storageUri: 's3://data/set'}}"))
	for _, test := range []struct {
		name  string
		given given
		role  string
		// differs edits the admission of the first case into this one's.
		differs func(*plan.Admission)
	}{
		{"the flavor's labels and tolerations, and Kueue's own labels", given{theBase(fullyAdmitted)}, "node", func(*plan.Admission) {}},
		{"the admission checks' updates", given{theBase(fullyAdmitted, checkUpdates)}, "node", func(a *plan.Admission) {
			a.NodeSelector["order"], a.Annotations["request"] = "7", "7"
		}},
		{"the topology gate, and an annotation without which Kueue wouldn't remove it", given{theBase(fullyAdmitted, topologyAware)}, "node", func(a *plan.Admission) {
			a.SchedulingGates = []corev1.PodSchedulingGate{{Name: kueue.TopologySchedulingGate}}
			a.Annotations[kueue.PodSetUnconstrainedTopologyAnnotation] = "true"
		}},
		{"only the placement, for an initializer with no pod set", given{smallDownload, theBase(fullyAdmitted)}, "dataset-initializer", func(a *plan.Admission) {
			a.Labels, a.Annotations = nil, nil
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := newFixture(t, test.given)
			f.Flavors["a100"].Tolerations = tolerations
			want := plan.Admission{
				NodeSelector: map[string]string{"accelerator": "a100"}, Tolerations: tolerations,
				Annotations: map[string]string{kueue.WorkloadAnnotation: f.Base.Name},
				Labels:      map[string]string{podSetLabel: "node", localQueueLabel: "team", clusterQueueLabel: "shared"},
			}
			test.differs(&want)
			if diff := cmp.Diff(want, Admission(f.Plan, f.Base, f.Flavors)[test.role]); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestMissingFlavor(t *testing.T) {
	f := newFixture(t, given{theBase(fullyAdmitted)})
	if name, missing := MissingFlavor(f.Base, f.Flavors); missing {
		t.Errorf("%s is missing, though it exists", name)
	}
	if name, missing := MissingFlavor(f.Base, nil); !missing || name != "a100" {
		t.Errorf("got %q and %v, want a100 to be missing", name, missing)
	}
}
