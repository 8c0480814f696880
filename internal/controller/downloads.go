package controller

import (
	"context"
	"slices"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// observeDownloads forgets the finished downloads that can't be trusted, before an attempt relies on them.
func (r *reconciler) observeDownloads(ctx context.Context, p *pass) error {
	status := &p.job.Status
	if status.Outcome != nil || len(p.input.Plan.Faults) > 0 {
		return nil
	}
	var kept []api.FinishedInitializer
	for _, finished := range status.FinishedInitializers {
		role := p.input.Plan.Role(finished.Name)
		if role == nil {
			continue
		}
		// The digest of v0.1 misses some edits, so it only holds for a spec that can't have been edited since.
		unedited := status.ObservedGeneration == p.job.Generation || status.Attempt.State == api.AttemptLive
		if unedited && finished.Digest == p.input.Plan.DownloadDigestV01(role) {
			finished.Digest = p.input.Plan.DownloadDigest(role)
		}
		intact, err := r.downloadIntact(ctx, p, role, finished)
		if err != nil {
			return err
		}
		if intact {
			kept = append(kept, finished)
		}
	}
	status.FinishedInitializers = kept
	return nil
}

func (r *reconciler) downloadIntact(ctx context.Context, p *pass, role *plan.Role, finished api.FinishedInitializer) (bool, error) {
	volumes := p.input.Plan.MountedVolumes(role)
	if slices.ContainsFunc(p.claims, func(claim observedClaim) bool { return mountsClaim(volumes, claim.Want.Name) && claim.Overwritten() }) {
		return false, nil
	}
	if !p.mayBuild() {
		return true, nil
	}
	// Another download is about to write over this one, so an edit back to it has to fetch it again.
	if finished.Digest != p.input.Plan.DownloadDigest(role) {
		return false, nil
	}
	for _, volume := range volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			claim, err := getClaim(ctx, r.live, p.key.Namespace, source.ClaimName)
			if claim == nil || claim.DeletionTimestamp != nil {
				return false, err
			}
		}
	}
	return true, nil
}
