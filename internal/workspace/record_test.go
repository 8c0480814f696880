package workspace_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/workspace"
	"github.com/trainyard-dev/trainyard/test/inputs"
)

// onClaim returns a new job of this name that finds the claim "team".
func onClaim(t *testing.T, name string, have *corev1.PersistentVolumeClaim) workspace.Claim {
	t.Helper()
	job, runtime, _, err := inputs.Parse([]byte(`job: {runtimeRef: {name: custom}, workspace: {claimName: team}, trainer: {args: [--seed=1]},
  initializer: {dataset: {storageUri: "s3://data/a"}}}
runtime: {template: {spec: {replicatedJobs: [{name: node, template: {metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}},
  spec: {template: {spec: {containers: [{name: node, image: "train:1"}]}}}}}]}}}`))
	if err != nil {
		t.Fatal(err)
	}
	job.Name, job.UID = name, types.UID("uid-of-"+name)
	p := chain.Plan(job, runtime)
	return workspace.Claim{Plan: p, Want: p.Claims()[0], Have: have}
}

// The first record is as a release stored it. If it stops matching, an upgrade holds up every job that should resume.
func TestStoredRecordIsRead(t *testing.T) {
	for record, reason := range map[string]string{
		`{"job":"demo","uid":"earlier","serial":1,"program":"cc41118b52ec0e34","sources":"caf3988854805a2d"}`: "",
		`{"job":`: explain.ReasonWorkspaceExists,
	} {
		have := &corev1.PersistentVolumeClaim{}
		have.Annotations = map[string]string{"workspace.trainyard.dev/07c6f064befcd680": record}
		if got := onClaim(t, "demo", have).Start(); got.Wait.Reason != reason {
			t.Errorf("%s: got %+v, want the reason %q", record, got, reason)
		}
	}
}

func TestRecordsOfManyJobsFitOnAClaim(t *testing.T) {
	have := &corev1.PersistentVolumeClaim{}
	for i := range 210 {
		have = onClaim(t, fmt.Sprint("job-", i), have).Start().Claim
	}
	delete(have.Annotations, workspace.ImageAnnotation)
	if err := validation.ValidateAnnotationsSize(have.Annotations); err != nil || len(have.Annotations) != 200 {
		t.Errorf("got %d records, %v", len(have.Annotations), err)
	}
	for name, kept := range map[string]bool{"job-9": false, "job-10": true} {
		if _, entry := onClaim(t, name, have).Track(false, false); (entry != nil) != kept {
			t.Errorf("%s: got the entry %v, want one: %t", name, entry, kept)
		}
	}
}
