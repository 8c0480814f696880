package workspace_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trainyard-dev/trainyard/internal/workspace"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	in "github.com/trainyard-dev/trainyard/test/inputs"
)

var (
	onTeams   = in.Job("workspace: {claimName: team}")
	inFolder  = in.Job("workspace: {subPath: runs/a}")
	archive   = in.Job("workspace: {existing: Archive}")
	resume    = in.Job("workspace: {existing: Resume}")
	newSeed   = in.Job("trainer: {args: [--seed=2]}")
	download  = in.Job("initializer: {dataset: {storageUri: 's3://data/a'}}")
	otherData = in.Job("initializer: {dataset: {storageUri: 's3://data/b'}}")
)

// team is a claim that jobs start on, one after the other.
type team struct {
	t      *testing.T
	have   *corev1.PersistentVolumeClaim
	common []string
	// live names the other jobs that run in the folder.
	live []string
}

func newTeam(t *testing.T, common ...string) *team {
	have := &corev1.PersistentVolumeClaim{}
	have.UID = "claim"
	return &team{t: t, have: have, common: common}
}

// claim takes a job's UID, whose first letter is the job's name.
func (m *team) claim(uid string, changes ...string) workspace.Claim {
	m.t.Helper()
	job, runtime, _, err := in.Parse(in.Compose("torch-distributed", append(changes, m.common...)...))
	if err != nil {
		m.t.Fatal(err)
	}
	job.Name, job.UID = uid[:1], types.UID(uid)
	p := chain.Plan(job, runtime)
	if err := p.Faults.Err(); err != nil {
		m.t.Fatal(err)
	}
	return workspace.Claim{Plan: p, Want: p.Claims()[0], Have: m.have, Writers: m.live}
}

func (m *team) runs(uid string, changes ...string) workspace.Start {
	m.t.Helper()
	start := m.claim(uid, changes...).Start()
	if start.Wait.Reason != "" {
		m.t.Fatalf("job %s waits: %s", uid, start.Wait.Message)
	}
	m.have = start.Claim
	return start
}

func (m *team) waits(why, uid string, changes ...string) {
	m.t.Helper()
	m.says(m.claim(uid, changes...).Start().Wait.Message, why)
}

func (m *team) says(got, want string) {
	m.t.Helper()
	if !strings.Contains(got, want) || want == "" && got != "" {
		m.t.Errorf("got %q, want %q", got, want)
	}
}

func (m *team) beside(live ...string) *team {
	m.live = live
	return m
}

func TestAJobWaitsIfItsOutputWasSetAside(t *testing.T) {
	m := newTeam(t, onTeams)
	m.runs("a")
	m.runs("b1", archive)
	m.beside("b").waits("has been set aside", "a")
	m.beside().runs("b2", resume)
	m.waits("has been set aside", "a")
	m.runs("a", resume)
	m.runs("a")
}

func TestAJobWaitsIfAnotherProgramHasUsedItsFolder(t *testing.T) {
	for why, change := range map[string]string{"ran another program": newSeed, "had other downloads": download} {
		m := newTeam(t, onTeams, inFolder)
		m.runs("a")
		m.runs("b")
		m.runs("a")
		m.runs("b", resume, change)
		m.waits(why, "a")
		m.waits(why, "a", archive)
		m.runs("a", resume)
	}
}

func TestMultiKueuesCopiesOfOneJobShareItsOutput(t *testing.T) {
	m := newTeam(t, onTeams, inFolder)
	copyFor := func(workload, uid string, changes ...string) workspace.Start {
		claim := m.claim(uid, changes...)
		claim.Plan.Job.Labels = map[string]string{"kueue.x-k8s.io/multikueue-origin": "multikueue", "kueue.x-k8s.io/prebuilt-workload-name": workload}
		return claim.Start()
	}
	m.have = copyFor("trainjob-a-1111-bcdfg", "a1").Claim
	m.says(copyFor("trainjob-a-1111-hjklm", "a2", newSeed, download).Wait.Message, "")
	m.says(copyFor("trainjob-a-2222-hjklm", "a2", newSeed).Wait.Message,
		"ran another program. Set spec.workspace.existing to Resume to go on from it, or give the job a spec.workspace.subPath")
	m.waits("ran another program", "a2", newSeed)

	m.runs("b", resume, otherData)
	m.says(copyFor("trainjob-a-1111-hjklm", "a2").Wait.Message, `An earlier job "b"`)
}

func TestLiveJobsInOneFolderBothRestart(t *testing.T) {
	m := newTeam(t, onTeams, inFolder)
	m.runs("a", archive)
	for range 3 {
		m.beside("a").runs("b", newSeed)
		m.beside("b").runs("a", archive)
	}
}

func TestADownloadWaitsForALiveJobWithOtherData(t *testing.T) {
	m := newTeam(t, onTeams)
	m.runs("a", download)
	m.beside("a").waits(`Job "a" uses other downloads`, "b", otherData, resume)
	m.runs("c")
	m.runs("b", download)
	m.waits("subPath", "b", otherData)

	m.beside().runs("b", otherData)
	// Should both be live all the same, only one of them waits.
	m.beside("b").waits(`Job "b"`, "a", download)
	m.beside("a").runs("b", otherData)
}

func TestAJobThatSeesAnothersOutputIsToldAtEveryStart(t *testing.T) {
	m := newTeam(t, onTeams)
	m.says(m.runs("a").Reused, "")
	for range 2 {
		m.says(m.runs("b", newSeed).Reused, `Job "a" has used claim "team"`)
	}
	m.says(m.runs("a").Reused, `Job "b"`)
	m.says(m.runs("a", resume).Reused, "")
	m.says(m.runs("c", in.Runtime("workspace: {existing: Archive}")).Reused, "The runtime's existing: Archive doesn't apply")
	m.says(m.runs("c", archive).Reused, "")
}

func TestAnArchiveIsInheritedOnlyUntilAnotherJobStarts(t *testing.T) {
	for _, heir := range []string{"a2", "a3"} {
		m := newTeam(t, onTeams)
		name := m.runs("a1", archive).State.Archive
		m.says(m.runs("a2").State.Archive, name)
		m.runs("b")
		m.says(m.runs(heir).State.Archive, "")
	}
}

func TestAnotherPartOfAnInputVolumeIsAnotherProgram(t *testing.T) {
	m := newTeam(t, onTeams, in.Pod("node", "volumes: [{name: config, configMap: {name: sweep}}]"))
	mount := func(file string) string {
		return in.Main("node", "volumeMounts: [{name: config, mountPath: /config.yaml, subPath: "+file+"}]")
	}
	m.runs("a1", mount("small"))
	m.runs("a2", mount("small"))
	m.waits("ran another program", "a3", mount("large"))
}

func TestAClaimRestoredForAJobIsNotReplaced(t *testing.T) {
	m := newTeam(t, in.Job("workspace: {size: 1Gi}"))
	m.have.Labels, m.have.Status.Phase = map[string]string{api.JobNameLabel: "a"}, corev1.ClaimPending
	claim := m.claim("a")
	claim.Plan.Job.Status.Claims = []api.ClaimStatus{{Name: claim.Want.Name, UID: "lost"}}
	m.says(claim.Start().Wait.Message, "")
}
