package workspace_test

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/workspace"
	"github.com/trainyard-dev/trainyard/internal/workspace/volume"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
	"github.com/trainyard-dev/trainyard/test/inputs"
)

var stories = flag.Uint64("stories", 150, "how many stories to play")

var chain = plugins.Default(plugins.Options{})

// story plays a user, the controller's I/O and the pods, for jobs of two names that take turns. A claim's files are a real folder.
type story struct {
	t       *testing.T
	random  *rand.Rand
	runtime *plan.Runtime
	// tally counts what has happened, over all stories.
	tally map[string]int
	log   []string
	// shared, if it is set, is the workspace of all jobs, so that they often meet.
	shared *api.Workspace

	// job is nil between jobs, and archive is what the pods of its live attempt were given.
	job     *api.TrainJob
	archive string
	// other is the job of the other name, which has no pods, or nil.
	other           *api.TrainJob
	name, otherName string
	claims          map[string]*corev1.PersistentVolumeClaim
	dir             string
	uids            int

	// writer is the last job that the user let have each folder's output, by the test's own account.
	writer map[string]writer
	// files is how many checkpoints each claim must hold.
	files map[string]int
	// last is each job's own account of the folders that it has started in.
	last map[visit]writer
}

type visit struct {
	uid    types.UID
	folder string
}

type writer struct {
	uid       types.UID
	program   string
	succeeded bool
	// checkpoint is the path of the file that a job goes on from.
	checkpoint string
}

func TestOutputIsNeverDeletedOrReusedUnasked(t *testing.T) {
	tally := map[string]int{}
	for seed := range *stories {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			_, runtime, _, err := inputs.Parse(inputs.Compose("torch-distributed"))
			s := &story{
				t: t, random: rand.New(rand.NewPCG(seed, 0)), runtime: runtime, tally: tally, dir: t.TempDir(),
				claims: map[string]*corev1.PersistentVolumeClaim{}, writer: map[string]writer{}, files: map[string]int{},
				name: "job", otherName: "other", last: map[visit]writer{},
			}
			s.check(err)
			s.play()
		})
	}
	for _, what := range []string{"waited", "resumed unasked", "resumed when asked", "archived", "replaced a blank claim", "deleted output", "kept output", "waited to go on"} {
		if tally[what] < int(*stories/10) {
			t.Errorf("only %d times %s, in %d stories", tally[what], what, *stories)
		}
	}
}

func pick[T any](s *story, choices ...T) T { return choices[s.random.IntN(len(choices))] }

func (s *story) retention() *api.Retention {
	return pick(s, nil, nil, ptr.To(api.Retain), ptr.To(api.Delete))
}

func (s *story) existing() *api.ExistingOutput {
	return pick(s, nil, nil, nil, nil, ptr.To(api.ExistingResume), ptr.To(api.ExistingArchive))
}

func (s *story) onTeams() *api.Workspace {
	return &api.Workspace{ClaimName: ptr.To("team"), SubPath: pick(s, nil, ptr.To("own"))}
}

func (s *story) play() {
	s.shared = pick(s, nil, s.onTeams())
	s.runtime.Spec.Workspace = &api.Workspace{WhenDeleted: s.retention(), Existing: s.existing()}
	s.add(&corev1.PersistentVolumeClaim{}, "team")
	s.claims["team"].Status.Phase = corev1.ClaimBound
	for range 160 {
		if s.job == nil {
			s.create()
			continue
		}
		pick(s, s.reconcile, s.reconcile, s.reconcile, s.train, s.train, s.train, s.edit, s.suspend, s.restart, s.finish, s.delete, s.loseStatus, s.swap, s.swap)()
		for name, want := range s.files {
			if got := s.checkpoints(name); got != want {
				s.fatalf("claim %s holds %d checkpoints, not %d", name, got, want)
			}
		}
	}
}

func (s *story) create() {
	s.job = &api.TrainJob{Spec: api.TrainJobSpec{Trainer: &api.Trainer{}}}
	s.job.Name, s.job.UID = s.name, s.uid()
	s.rewrite()
	s.note("create %s as %s", s.name, s.job.UID)
}

// rewrite gives the job a new spec. One with no size has a download, which is reason enough for a claim.
func (s *story) rewrite() {
	spec := &s.job.Spec
	spec.Trainer.Args = []string{pick(s, "--seed=1", "--seed=1", "--seed=1", "--seed=2")}
	spec.Initializer = &api.Initializer{Dataset: &api.Download{StorageURI: ptr.To(pick(s, "s3://data/a", "s3://data/a", "s3://data/a", "s3://data/b"))}}
	if spec.Workspace = s.shared.DeepCopy(); spec.Workspace == nil {
		spec.Workspace = pick(s, s.onTeams(),
			&api.Workspace{WhenDeleted: s.retention()},
			&api.Workspace{WhenDeleted: s.retention(), Size: ptr.To(resource.MustParse(pick(s, "1Gi", "2Gi")))})
	}
	spec.Workspace.Existing = s.existing()
}

// edit changes only what the webhook allows. The controller doesn't see it before the next step.
func (s *story) edit() {
	if s.job.Status.Outcome == nil && !s.job.Status.Attempt.MayHavePods() {
		s.rewrite()
	} else if s.job.Spec.Workspace.ClaimName == nil {
		s.job.Spec.Workspace.WhenDeleted = s.retention()
	}
	s.note("edit")
}

// swap stops the job's pods, as a preemption does, and turns to the job of the other name.
func (s *story) swap() {
	s.track(false)
	s.restart()
	s.job, s.other, s.name, s.otherName = s.other, s.job, s.otherName, s.name
	s.note("turn to %s", s.name)
}

func (s *story) suspend() {
	s.job.Spec.Suspend = ptr.To(!ptr.Deref(s.job.Spec.Suspend, false))
	s.restart()
}

func (s *story) restart() {
	s.job.Status.Attempt.State = api.AttemptStopped
	s.note("stop the pods")
}

func (s *story) finish() {
	if !s.job.Status.Attempt.MayHavePods() || s.writer[s.folder()].uid != s.job.UID {
		return
	}
	phase := pick(s, api.PhaseSucceeded, api.PhaseFailed)
	s.track(phase == api.PhaseSucceeded)
	s.job.Status.Attempt.State, s.job.Status.Outcome = api.AttemptStopped, &api.Outcome{Phase: phase}
	s.writer[s.folder()] = writer{uid: s.job.UID, program: s.program(), succeeded: phase == api.PhaseSucceeded}
	s.note("end as %s", phase)
}

// loseStatus restores the job from a backup that has only its spec.
func (s *story) loseStatus() {
	s.job.UID, s.job.Status = s.uid(), api.TrainJobStatus{}
	s.note("restore as %s", s.job.UID)
}

func (s *story) delete() {
	s.note("delete")
	written := s.job.Spec.Workspace.WhenDeleted
	if written == nil {
		written = s.runtime.Spec.Workspace.WhenDeleted
	}
	saysDelete := ptr.Deref(written, "") == api.Delete && s.job.Spec.Workspace.ClaimName == nil
	for name, claim := range s.claims {
		goes, wroteLast := workspace.GoesWithJob(plan.New(s.job, s.runtime), claim), s.writer[name].uid == s.job.UID
		switch {
		case goes && (!saysDelete || name == "team"):
			s.fatalf("claim %s is deleted, though nobody wrote Delete for it", name)
		case !goes && saysDelete && wroteLast && name != "team":
			s.fatalf("claim %s stays, though its job says Delete", name)
		case goes:
			s.tally["deleted output"] += min(s.files[name], 1)
			s.check(os.RemoveAll(filepath.Join(s.dir, name)))
			delete(s.claims, name)
			delete(s.files, name)
			delete(s.writer, name)
		default:
			s.tally["kept output"] += min(s.files[name], 1)
		}
	}
	s.job = nil
}

func (s *story) claim() workspace.Claim {
	p := chain.Plan(s.job, s.runtime)
	s.check(p.Faults.Err())
	want := p.Claims()[0]
	return workspace.Claim{Plan: p, Want: want, Have: s.claims[want.Name]}
}

func (s *story) track(succeeded bool) {
	updated, entry := s.claim().Track(s.job.Status.Attempt.MayHavePods(), succeeded)
	if updated != nil {
		s.claims[updated.Name] = updated
	}
	if s.job.Status.Claims = nil; entry != nil {
		s.job.Status.Claims = []api.ClaimStatus{*entry}
	}
}

func (s *story) reconcile() {
	status := &s.job.Status
	if status.Outcome != nil {
		return
	}
	if s.track(false); status.Attempt.MayHavePods() || ptr.Deref(s.job.Spec.Suspend, false) {
		return
	}
	claim := s.claim()
	start, name := claim.Start(), claim.Want.Name
	s.note("start on %s, with %s and existing=%q: %s", s.folder(), s.program(), s.choice(), start.Wait.Message)
	here := visit{s.job.UID, s.folder()}
	last, own := s.writer[s.folder()], s.last[here]
	switch {
	case start.Replace:
		// The check after each step finds out if it held anything.
		s.tally["replaced a blank claim"]++
		s.check(os.RemoveAll(filepath.Join(s.dir, name)))
		delete(s.claims, name)
		delete(s.writer, name)
		return
	case start.Wait.Reason == explain.ReasonWorkspaceExists && s.choice() != api.ExistingResume && own.uid != "" && last.uid != s.job.UID:
		s.tally["waited to go on"]++
		return
	case start.Wait.Reason == explain.ReasonWorkspaceExists && s.choice() == "":
		s.tally["waited"]++
		return
	case start.Wait.Reason != "":
		s.fatalf("the job waits for no good reason")
	case claim.Have == nil:
		s.add(start.Claim, name)
	default:
		s.claims[name] = start.Claim
	}
	// An edit of a job is that job's own affair, and Resume hands the output over, whether or not pods follow.
	// A job of the same program only carries on the work of one that has been here before.
	carriedOn := own.uid != "" && (last.program == own.program || last.program == s.program())
	if start.Reused != "" && s.folder() != "team" {
		s.fatalf("the job sees another's output outside a named claim's root")
	}
	if s.choice() == api.ExistingResume {
		own.checkpoint = ""
	}
	s.last[here] = writer{uid: s.job.UID, program: s.program(), checkpoint: own.checkpoint}
	if last.uid == s.job.UID || s.choice() == api.ExistingResume || last.program == s.program() && !last.succeeded || carriedOn || start.Reused != "" {
		if last.uid != s.job.UID && last.uid != "" {
			s.tally[map[bool]string{true: "resumed when asked", false: "resumed unasked"}[s.choice() == api.ExistingResume]]++
		}
		s.writer[s.folder()] = writer{uid: s.job.UID, program: s.program()}
	} else if last.uid != "" {
		// It is nobody's now: the pods have to set it aside.
		s.writer[s.folder()] = writer{program: "set aside"}
	}
	status.Attempt.Number++
	status.Attempt.State, s.archive = api.AttemptLive, start.State.Archive
}

// train binds the claim, runs the init container, and has the program look for a checkpoint and write one.
func (s *story) train() {
	if !s.job.Status.Attempt.MayHavePods() {
		return
	}
	want := s.claim().Want
	s.claims[want.Name].Status.Phase, s.claims[want.Name].Spec.VolumeName = corev1.ClaimBound, "volume"
	request := volume.Request{SubPath: want.SubPath, Folder: "output", Archive: s.archive, Group: volume.Unchanged, Owner: volume.Unchanged}
	output := filepath.Join(s.dir, s.folder(), "output")
	before, _ := os.ReadDir(output)
	here := visit{s.job.UID, s.folder()}
	if own := s.last[here].checkpoint; own != "" {
		if _, err := os.Stat(own); err != nil {
			s.fatalf("the job goes on, though another has set its output aside")
		}
	}
	s.check(volume.Prepare(filepath.Join(s.dir, want.Name), request, io.Discard))
	found, err := os.ReadDir(output)
	s.check(err)
	s.note("train, and find %d of %d checkpoints", len(found), len(before))
	if len(found) < len(before) {
		s.tally["archived"]++
		if slices.Contains(s.log, "ran "+string(s.job.UID)+s.folder()+s.archive) {
			s.fatalf("the job's own output was set aside")
		}
	}
	if len(found) > 0 && s.writer[s.folder()].uid != s.job.UID {
		s.fatalf("the job reuses the output of %+v", s.writer[s.folder()])
	}
	s.note("ran %s%s%s", s.job.UID, s.folder(), s.archive)
	s.last[here] = writer{uid: s.job.UID, program: s.program(), checkpoint: filepath.Join(output, fmt.Sprint("checkpoint-", s.uid()))}
	s.check(os.WriteFile(s.last[here].checkpoint, nil, 0o644))
	s.files[want.Name]++
	s.writer[s.folder()] = writer{uid: s.job.UID, program: s.program()}
}

// choice is the value of "existing" that the job or its runtime has.
func (s *story) choice() api.ExistingOutput {
	return ptr.Deref(s.job.Spec.Workspace.Existing, ptr.Deref(s.runtime.Spec.Workspace.Existing, ""))
}

func (s *story) program() string {
	return s.job.Spec.Trainer.Args[0] + " on " + *s.job.Spec.Initializer.Dataset.StorageURI
}

func (s *story) folder() string {
	return filepath.Join(ptr.Deref(s.job.Spec.Workspace.ClaimName, s.name+"-workspace"), ptr.Deref(s.job.Spec.Workspace.SubPath, ""))
}

func (s *story) add(claim *corev1.PersistentVolumeClaim, name string) {
	claim.Name, claim.UID, claim.Status.Phase = name, s.uid(), corev1.ClaimPending
	s.claims[name] = claim
	s.check(os.Mkdir(filepath.Join(s.dir, name), 0o755))
}

func (s *story) checkpoints(claim string) (count int) {
	for _, folder := range []string{"*", "own/*"} {
		found, err := filepath.Glob(filepath.Join(s.dir, claim, folder, "checkpoint-*"))
		s.check(err)
		count += len(found)
	}
	return count
}

func (s *story) uid() types.UID {
	s.uids++
	return types.UID(fmt.Sprint("uid-", s.uids))
}

func (s *story) note(format string, args ...any) { s.log = append(s.log, fmt.Sprintf(format, args...)) }

func (s *story) check(err error) {
	s.t.Helper()
	if err != nil {
		s.fatalf("%v", err)
	}
}

func (s *story) fatalf(format string, args ...any) {
	s.t.Helper()
	s.t.Fatalf("%s, after:\n%s", fmt.Sprintf(format, args...), strings.Join(s.log, "\n"))
}
