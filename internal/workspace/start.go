package workspace

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/queue"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// reasonTerminating is no trouble to warn of: it passes by itself.
const reasonTerminating = "ClaimTerminating"

// Start is what has to happen to a claim before an attempt is built.
type Start struct {
	// Wait is why the job can't start on the claim. With Replace, the claim is to be deleted meanwhile.
	Wait    explain.Why
	Replace bool

	// Claim is the claim to create, or else the existing one with the job's record.
	Claim *corev1.PersistentVolumeClaim
	// Grow asks for the size that the job wants.
	Grow  bool
	State plan.WorkspaceState
	// Event, if it has a reason, tells what becomes of an earlier job's output.
	Event explain.Event
	// Reused warns that the job sees the output of another, for as long as it runs. It is empty if not.
	Reused string
}

func wait(reason, format string, args ...any) Start {
	return Start{Wait: explain.Because(reason, format, args...)}
}

// Start decides whether, and how, the job's next attempt can use the claim.
func (c Claim) Start() Start {
	job, name := c.Plan.Job, c.Want.Name
	gone := c.Have == nil || c.Have.DeletionTimestamp != nil
	switch {
	case gone && (c.Listed() != nil || c.Have != nil && c.taken() && !c.blank()):
		remedy := "Restore it under that name"
		if c.Want.IsWorkspace {
			remedy += ", name another claim in spec.workspace.claimName"
		}
		return wait(explain.ReasonWorkspaceLost, "Claim %q held the job's data, and has been deleted. %s, or delete the job and submit it again to start from nothing", name, remedy)
	case c.Have == nil && c.Want.Named:
		return wait(explain.ReasonVolume, "Claim %q doesn't exist; create it", name)
	case c.Have == nil:
		return c.create()
	case gone || !c.Want.Named && slices.ContainsFunc(c.Have.OwnerReferences, c.isEarlierJob):
		return wait(reasonTerminating, "Waiting for the old claim %q to be deleted", name)
	case !c.Want.Named && c.Listed() == nil && (!c.made() || slices.ContainsFunc(c.Have.OwnerReferences, func(o metav1.OwnerReference) bool { return o.UID != job.UID })):
		return wait(explain.ReasonVolume, "the name of PersistentVolumeClaim %q is taken by one that is not this job's; "+
			"delete that, use it through spec.workspace.claimName, or give the job another name", name)
	case c.blank() && c.Listed() == nil && (!c.taken() || c.record() == nil || c.record().Request != plan.Digest(c.Want.Spec)):
		// Nothing in the spec of an unbound claim can change.
		start := wait(reasonTerminating, "Replacing claim %q, which has never held data", name)
		start.Replace = true
		return start
	}
	if other := c.rivalDownload(); other != "" {
		return wait(explain.ReasonVolume, "Job %q uses other downloads in %s, which this job's would remove. "+
			"Wait for it to end, or give this job a spec.workspace.subPath of its own", other, c)
	}
	if c.taken() {
		return c.takeAgain()
	}
	return c.takeOver()
}

// rivalDownload names a writer whose downloads this job's would remove, or is empty. Of two such jobs that are
// both writers, the one that started last goes on, so they never wait for each other.
func (c Claim) rivalDownload() string {
	sources, own := c.Plan.SourcesDigest(), c.record()
	if !c.Want.IsWorkspace || sources == "" {
		return ""
	}
	if own != nil && (!c.taken() || own.Sources != sources) {
		own = nil
	}
	for _, other := range successors(c.Have, c.Want.SubPath, own) {
		if other.Sources != "" && other.Sources != sources && slices.Contains(c.Writers, other.Job) {
			return other.Job
		}
	}
	return ""
}

func (c Claim) isEarlierJob(owner metav1.OwnerReference) bool {
	return owner.Kind == api.TrainJobKind && owner.Name == c.Plan.Job.Name && owner.UID != c.Plan.Job.UID
}

func (c Claim) create() Start {
	c.Have = c.Want.DeepCopy()
	c.Have.Namespace = c.Plan.Job.Namespace
	metav1.SetMetaDataLabel(&c.Have.ObjectMeta, api.JobNameLabel, c.Plan.Job.Name)
	return c.take(nil, "", explain.Event{})
}

// takeAgain decides for a job that has started in the folder before. Other jobs may have used it since.
func (c Claim) takeAgain() Start {
	now := newRecord(c.Plan, c.Want)
	own := cmp.Or(c.record(), now)
	if c.existing() == api.ExistingResume {
		return c.take(own, "", explain.Event{})
	}
	const remedy = "Set spec.workspace.existing to Resume to go on from what output/ holds now, or give the job a spec.workspace.subPath of its own"
	reused := own.Reused
	for _, later := range successors(c.Have, c.Want.SubPath, own) {
		switch {
		case later.Archives > own.Archives:
			return wait(explain.ReasonWorkspaceExists, "Since this job last ran, its output/ in %s has been set aside, and job %q has started there. %s", c, later.Job, remedy)
		case later.computesAs(own) || later.computesAs(now) || slices.Contains(c.Writers, later.Job):
		case c.handsOn():
			reused = later.Job
		default:
			return wait(explain.ReasonWorkspaceExists, "Since this job last ran, job %q has used %s, and %s. %s", later.Job, c, c.objection(later), remedy)
		}
	}
	return c.take(own, reused, explain.Event{})
}

// takeOver decides for a job that is new to a folder which may hold an earlier job's output.
func (c Claim) takeOver() Start {
	earlier, later := c.record(), successors(c.Have, c.Want.SubPath, c.record())
	if len(later) > 0 && !c.handsOn() && len(c.Writers) == 0 {
		earlier, later = later[len(later)-1], nil
	}
	objection, existing := c.objection(earlier), c.existing()
	archives := c.Plan.AsksForArchive() || existing == api.ExistingArchive && objection != ""
	switch {
	case archives && !c.Want.IsWorkspace && (objection != "" || c.Plan.Workspace == nil):
		return wait(explain.ReasonWorkspaceExists, "An earlier job has used %s, and Archive applies only to a workspace. "+
			"Delete the claim to start afresh, or set spec.workspace.existing to Resume", c)
	case archives && c.Want.IsWorkspace:
		return c.take(&record{Archive: c.Plan.ArchiveName()}, "", explain.Event{})
	case objection != "" && existing != api.ExistingResume:
		afresh := "to Archive to set its output/ aside and start afresh"
		switch {
		case !c.Want.IsWorkspace:
			afresh = "delete the claim to start afresh"
		case c.Plan.Job.PrebuiltWorkload() != "":
			afresh = "give the job a spec.workspace.subPath of its own to start afresh"
		}
		return wait(explain.ReasonWorkspaceExists, "An earlier job %q has used %s, and %s. Set spec.workspace.existing to Resume to go on from it, or %s",
			earlier.Job, c, objection, afresh)
	case len(later) > 0 && existing != api.ExistingResume:
		return c.take(earlier, later[len(later)-1].Job, explain.Event{})
	case earlier == nil && c.Want.Named:
		return c.take(nil, "", explain.Event{})
	}
	return c.take(earlier, "", explain.Event{Reason: "WorkspaceResumed", Message: fmt.Sprintf("The job resumes from what an earlier job left in %s", c)})
}

// objection says why the job must not resume from an earlier one unasked, or is empty.
func (c Claim) objection(earlier *record) string {
	switch {
	case earlier == nil:
		return ""
	case earlier.ManagerJob != "" && earlier.ManagerJob == queue.ManagerJobOf(c.Plan.Job) && !earlier.Succeeded:
		// It is this job, however it has been edited since.
		return ""
	case earlier.Program != c.Plan.ProgramDigest():
		return "ran another program"
	case earlier.Sources != c.Plan.SourcesDigest():
		return "had other downloads"
	case earlier.Succeeded:
		return "succeeded"
	}
	return ""
}

// take records the job on the claim. It inherits the archive of the record before it, because that job's pods may
// never have started, and then the output from before it is still in place. If another job has started in the
// folder since, the output is that job's, and nobody asked to set it aside.
func (c Claim) take(before *record, reused string, event explain.Event) Start {
	own := newRecord(c.Plan, c.Want)
	own.Request, own.Reused = plan.Digest(c.Want.Spec), reused
	if before != nil && c.existing() != api.ExistingResume &&
		(before.Archive == c.Plan.ArchiveName() || len(successors(c.Have, c.Want.SubPath, before)) == 0) {
		own.Archive = before.Archive
	}
	for _, other := range successors(c.Have, c.Want.SubPath, nil) {
		own.Archives = max(own.Archives, other.Archives)
	}
	if own.Archive == "" && c.Want.IsWorkspace && c.Plan.AsksForArchive() {
		own.Archive = c.Plan.ArchiveName()
	}
	stored := c.record()
	if own.Archive == c.Plan.ArchiveName() && c.Have.UID != "" && (stored == nil || stored.Archive != own.Archive) {
		if len(c.Writers) > 0 {
			return wait(explain.ReasonWorkspaceExists, "The old output/ can't be set aside while other jobs write to %s: %s. "+
				"Wait for them, or give the job a spec.workspace.subPath of its own", c, c.writerNames())
		}
		own.Archives, own.Reused = own.Archives+1, ""
		event = explain.Event{Reason: "WorkspaceArchived", Message: fmt.Sprintf("Whatever output/ holds in %s is set aside as %s/", c, own.Archive)}
	}

	own.Serial = 1
	if all := records(c.Have); len(all) > 0 {
		newest := all[len(all)-1]
		own.Serial = newest.Serial + 1
		if newest.UID == own.UID && newest.SubPath == own.SubPath && newest.Serial > 0 {
			own.Serial = newest.Serial
		}
	}
	larger := c.Want.Spec.Resources.Requests.Storage().Cmp(*c.Have.Spec.Resources.Requests.Storage()) > 0
	return Start{
		Claim: c.withRecord(own), Event: event, Reused: c.reuseWarning(own.Reused),
		Grow: larger && c.made() && c.Have.Status.Phase == corev1.ClaimBound,
		State: plan.WorkspaceState{
			Archive:    own.Archive,
			MadeByHand: !c.Want.Named && !c.made(),
			OnOneNode:  c.isOnOneNode(), BoundByFirstPod: c.isBoundByFirstPod(),
		},
	}
}

func (c Claim) reuseWarning(other string) string {
	if other == "" {
		return ""
	}
	warning := fmt.Sprintf("Job %q has used %s, and this job sees its output. For a folder of its own, set spec.workspace.subPath", other, c)
	if c.existing() == api.ExistingArchive && !c.Plan.AsksForArchive() {
		warning += ". The runtime's existing: Archive doesn't apply here; to start afresh, write it in the job"
	}
	return warning
}
