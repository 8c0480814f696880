package controller

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/source"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/workspace"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// observedClaim is one of the job's claims in one pass. Have is also nil if there was no need to read it.
type observedClaim struct {
	workspace.Claim
	// start is only decided while an attempt may be built.
	start workspace.Start
}

// minClaimPoll is how soon a blocked job looks at its claims again. The users' own claims are not watched.
const minClaimPoll = 2 * time.Second

// watchClaims wakes a job when a claim that was made for it changes, and when another job comes to its folder or leaves it.
func (r *reconciler) watchClaims(ctx context.Context) error {
	return errors.Join(
		r.children.IndexField(ctx, &corev1.PersistentVolumeClaim{}, ownerIndex, indexByOwner),
		r.cache.IndexField(ctx, &api.TrainJob{}, folderIndex, foldersInUse),
		r.controller.Watch(source.Kind[client.Object](r.children, &corev1.PersistentVolumeClaim{}, handler.EnqueueRequestsFromMapFunc(toOwner))),
		r.controller.Watch(source.Kind[client.Object](r.cache, &api.TrainJob{}, handler.EnqueueRequestsFromMapFunc(r.toWriters), foldersChanged)),
		r.controller.Watch(source.Kind[client.Object](r.cache, &api.TrainJob{}, handler.Funcs{DeleteFunc: r.deletedJobs.remember})),
	)
}

// observeClaims reads the job's claims, and blocks an attempt that would lose, mix or silently reuse data.
func (r *reconciler) observeClaims(ctx context.Context, p *pass) error {
	starting := p.mayBuild() && p.input.Blocked.Reason == ""
	for _, want := range p.input.Plan.Claims() {
		claim := observedClaim{Claim: workspace.Claim{Plan: p.input.Plan, Want: want}}
		if starting && want.Named && claim.RemovesFiles() {
			// Jobs that are submitted together take turns, so that each sees the other's record.
			folder := path.Join(p.key.Namespace, folderKey(want.Name, want.SubPath))
			r.folderLocks.LockKey(folder)
			p.unlockFolder = func() { _ = r.folderLocks.UnlockKey(folder) }
		}
		// A start can't rest on a cache, and a claim that the user made is in none.
		unrecorded := claim.Listed() == nil && !p.memo.claimsRecorded && (p.jobSet != nil || p.job.Status.Outcome != nil)
		var err error
		if starting || want.Named && unrecorded {
			claim.Have, err = getClaim(ctx, r.live, p.key.Namespace, want.Name)
		} else if !want.Named {
			claim.Have, err = getClaim(ctx, r.children, p.key.Namespace, want.Name)
		}
		if err != nil {
			return err
		}
		if claim.Writers, err = r.otherWriters(ctx, p, want); err != nil {
			return err
		}
		if starting {
			if err := r.addLatestWriters(ctx, &claim); err != nil {
				return err
			}
			claim.start = claim.Start()
		}
		if claim.start.Wait.Reason != "" && p.input.Blocked.Reason == "" {
			p.input.Blocked = claim.start.Wait
			p.recheck(min(max(p.input.Now.Sub(p.job.CreationTimestamp.Time)/20, minClaimPoll), maxRetryDelay))
		}
		if claim.start.Replace {
			if err := r.deleteClaim(ctx, claim.Have, "it has never held data, and is made again"); err != nil {
				return err
			}
		}
		p.claims = append(p.claims, claim)
	}
	return nil
}

// getClaim returns nil for a claim that doesn't exist.
func getClaim(ctx context.Context, reader client.Reader, namespace, name string) (*corev1.PersistentVolumeClaim, error) {
	claim := &corev1.PersistentVolumeClaim{}
	if err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, claim); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return claim, nil
}

// deleteClaim deletes a claim unless it has changed since it was read.
func (r *reconciler) deleteClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim, why string) error {
	log.FromContext(ctx).Info("Deleting a claim", "claim", claim.Name, "why", why)
	return client.IgnoreNotFound(r.writer.Delete(ctx, claim, client.Preconditions{UID: &claim.UID, ResourceVersion: &claim.ResourceVersion}))
}

// recordClaims brings the claims and the decided status in line with each other. It comes before the status is
// written, so that a claim knows of its job's success before anyone can see that and delete the job.
func (r *reconciler) recordClaims(ctx context.Context, p *pass) error {
	if err := r.keepClaims(ctx, p); err != nil {
		return err
	}
	status := &p.decision.Status
	succeeded := status.Outcome != nil && status.Outcome.Phase == api.PhaseSucceeded
	var listed []api.ClaimStatus
	for i := range p.claims {
		claim := &p.claims[i]
		if succeeded && p.stored.Outcome == nil {
			var err error
			if claim.Have, err = getClaim(ctx, r.live, p.key.Namespace, claim.Want.Name); err != nil {
				return err
			}
		}
		updated, entry := claim.Track(p.mounts(claim.Want.Name), succeeded)
		if entry != nil {
			listed = append(listed, *entry)
		}
		// Creating the attempt writes the record.
		if updated != nil && !p.decision.CreateJobSet {
			if err := logRefusal(ctx, r.patchClaim(ctx, claim.Claim, updated), "Can't record the job on its claim"); err != nil {
				return err
			}
		}
	}
	p.memo.claimsRecorded = status.Outcome != nil
	if p.stored.Phase.Final() {
		return nil
	}
	// A plan with faults may lack claims that the job has.
	if len(p.input.Plan.Faults) == 0 {
		status.Claims = listed
	}
	p.reportClaims()
	return nil
}

// mounts reports whether the pods of the live attempt mount a claim.
func (p *pass) mounts(claim string) bool {
	if p.jobSet == nil || p.stored.Attempt.State != api.AttemptLive {
		return false
	}
	return slices.ContainsFunc(p.jobSet.Spec.ReplicatedJobs, func(role jobset.ReplicatedJob) bool {
		return mountsClaim(role.Template.Spec.Template.Spec.Volumes, claim)
	})
}

func mountsClaim(volumes []corev1.Volume, claim string) bool {
	return slices.ContainsFunc(volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim
	})
}

// patchClaim writes a claim's new metadata. Many jobs may write their own annotations to a named claim at once, so
// that takes no lock; and a policy that protects it from edits only costs the record.
func (r *reconciler) patchClaim(ctx context.Context, claim workspace.Claim, updated *corev1.PersistentVolumeClaim) error {
	if equality.Semantic.DeepEqual(claim.Have.ObjectMeta, updated.ObjectMeta) {
		return nil
	}
	if claim.Want.Named {
		return logRefusal(ctx, r.writer.Patch(ctx, updated, client.MergeFrom(claim.Have)), "Can't record the job on its claim")
	}
	return r.writer.Patch(ctx, updated, client.MergeFromWithOptions(claim.Have, client.MergeFromWithOptimisticLock{}))
}

// logRefusal logs and drops an error with which the API server turned down a write that the job can do without.
func logRefusal(ctx context.Context, err error, message string) error {
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		log.FromContext(ctx).Error(err, message)
		return nil
	}
	return err
}

// workspaceState is what the attempt's pods have to know of the workspace's claim.
func (p *pass) workspaceState() plan.WorkspaceState {
	for _, claim := range p.claims {
		if claim.Want.IsWorkspace {
			return claim.start.State
		}
	}
	return plan.WorkspaceState{}
}

// takeClaims creates the job's claims or records the job on them, and returns the companions that are left to create.
func (r *reconciler) takeClaims(ctx context.Context, p *pass, companions []framework.Companion) ([]framework.Companion, error) {
	for _, claim := range p.claims {
		if claim.start.Claim == nil {
			return nil, errStale
		}
		var built client.Object
		companions = slices.DeleteFunc(companions, func(companion framework.Companion) bool {
			object, isClaim := companion.Object.(*corev1.PersistentVolumeClaim)
			if isClaim = isClaim && object.Name == claim.Want.Name; isClaim {
				built = object
			}
			return isClaim
		})
		if err := r.takeClaim(ctx, claim, built); apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
			return nil, errStale
		} else if err != nil {
			return nil, fmt.Errorf("claim %s: %w", claim.Want.Name, err)
		}
		if event := claim.start.Event; event.Reason != "" {
			r.recorder.Eventf(p.job, claim.start.Claim, corev1.EventTypeNormal, event.Reason, "Reconcile", "%s", event.Message)
		}
	}
	return companions, nil
}

// takeClaim makes a missing claim as the plugins built it. built is nil if no pod of the attempt mounts the claim.
func (r *reconciler) takeClaim(ctx context.Context, claim observedClaim, built client.Object) error {
	updated := claim.start.Claim
	if claim.Have == nil {
		if built == nil {
			return nil
		}
		annotations := built.GetAnnotations()
		plan.MergeMap(&annotations, updated.Annotations)
		built.SetAnnotations(annotations)
		return r.writer.Create(ctx, built)
	}
	if err := r.patchClaim(ctx, claim.Claim, updated); err != nil || !claim.start.Grow {
		return err
	}
	grown := updated.DeepCopy()
	grown.Spec.Resources.Requests[corev1.ResourceStorage] = *claim.Want.Spec.Resources.Requests.Storage()
	// The condition WorkspaceMismatch tells of a claim that stays too small.
	return logRefusal(ctx, r.writer.Patch(ctx, grown, client.MergeFrom(updated)), "Can't expand the claim")
}
