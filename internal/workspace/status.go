package workspace

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// isWriter reports whether a job has pods, or is between two attempts of a restart.
func isWriter(status *api.TrainJobStatus) bool {
	return status.Attempt.MayHavePods() || status.Phase == api.PhaseRestarting || status.Phase == api.PhaseScaling
}

// FoldersInUse returns the folders that a job writes to, each as CLAIM/SUBPATH.
func FoldersInUse(status *api.TrainJobStatus) (folders []string) {
	if isWriter(status) {
		for _, claim := range status.Claims {
			folders = append(folders, path.Join(claim.Name, claim.SubPath))
		}
	}
	return folders
}

// Folder is the job's folder in the claim, as FoldersInUse writes it.
func (c Claim) Folder() string { return path.Join(c.Want.Name, c.Want.SubPath) }

// IsWrittenBy reports whether one of the LatestOthers writes to the folder. Its status may not list any claim yet.
func (c Claim) IsWrittenBy(other *api.TrainJobStatus) bool {
	return isWriter(other) && (len(other.Claims) == 0 || slices.Contains(FoldersInUse(other), c.Folder()))
}

// IsAmong reports whether one of the volumes is this claim.
func (c Claim) IsAmong(volumes []corev1.Volume) bool {
	return slices.ContainsFunc(volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == c.Want.Name
	})
}

// State is what a new attempt's pods have to know of the workspace's claim.
func State(claims []Claim) plan.WorkspaceState {
	claim, _ := lo.Find(claims, func(c Claim) bool { return c.Want.IsWorkspace })
	return claim.Next.State
}

// SetConditions adds to a decided status what is amiss with the claims of a job that runs all the same. It returns a
// warning event for each condition that is new.
func SetConditions(status *api.TrainJobStatus, job *api.TrainJob, claims []Claim, now time.Time) (events []explain.Event) {
	var mismatches, shared, reused []string
	if !isWriter(status) {
		claims = nil
	}
	for _, c := range claims {
		// Until the attempt is built, the claim may yet be asked to grow.
		if mismatch := c.Mismatch(); mismatch != "" && c.Mounted {
			mismatches = append(mismatches, mismatch)
		}
		if c.Have != nil && c.Have.DeletionTimestamp != nil {
			mismatches = append(mismatches, fmt.Sprintf("Claim %q has been deleted, and goes when the job's pods do; copy its files out now", c.Want.Name))
		}
		if len(c.Writers) > 0 {
			shared = append(shared, fmt.Sprintf("Other live jobs write to %s too: %s; give each a spec.workspace.subPath of its own", c, c.writerNames()))
		}
		// Only a start reads a named claim, so its finding stands until the next.
		stored := meta.FindStatusCondition(job.Status.Conditions, api.ConditionWorkspaceReused)
		if c.Want.IsWorkspace && c.Next.Reused != "" {
			reused = append(reused, c.Next.Reused)
		} else if c.Want.IsWorkspace && c.Next.Claim == nil && stored != nil {
			reused = append(reused, stored.Message)
		}
	}
	set := func(condition string, findings []string) {
		message := strings.Join(findings, ". ")
		if message == "" {
			meta.RemoveStatusCondition(&status.Conditions, condition)
			return
		}
		if meta.FindStatusCondition(status.Conditions, condition) == nil {
			events = append(events, explain.Event{Warning: true, Reason: condition, Message: message})
		}
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: condition, Status: metav1.ConditionTrue, Reason: condition, Message: message,
			ObservedGeneration: job.Generation, LastTransitionTime: metav1.NewTime(now).Rfc3339Copy(),
		})
		status.Message += ". " + message
	}
	set(api.ConditionWorkspaceMismatch, mismatches)
	set(api.ConditionWorkspaceShared, shared)
	set(api.ConditionWorkspaceReused, reused)
	return events
}

// TrustedDownloads returns those of the job's finished downloads that an attempt may rely on. With starting, an
// attempt is about to, and a download also has to be the one that the plan asks for, on claims that exist.
func TrustedDownloads(p *plan.Plan, claims []Claim, starting bool, exists func(claim string) bool) (trusted []api.FinishedInitializer) {
	status := &p.Job.Status
	if status.Outcome != nil || len(p.Faults) > 0 {
		return status.FinishedInitializers
	}
	// The digest of v0.1 misses some edits, so it only holds for a spec that can't have been edited since.
	unedited := status.ObservedGeneration == p.Job.Generation || status.Attempt.State == api.AttemptLive
	lost := func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && !exists(v.PersistentVolumeClaim.ClaimName)
	}
	for _, finished := range status.FinishedInitializers {
		role := p.Role(finished.Name)
		if role == nil {
			continue
		}
		if unedited && finished.Digest == p.DownloadDigestV01(role) {
			finished.Digest = p.DownloadDigest(role)
		}
		switch volumes := p.MountedVolumes(role); {
		case slices.ContainsFunc(claims, func(c Claim) bool { return c.IsAmong(volumes) && c.overwritten() }):
		case starting && finished.Digest != p.DownloadDigest(role):
			// Another download is about to write over this one, so an edit back to it has to fetch it again.
		case starting && slices.ContainsFunc(volumes, lost):
		default:
			trusted = append(trusted, finished)
		}
	}
	return trusted
}
