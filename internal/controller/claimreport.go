package controller

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// folderIndex finds the live jobs that use a folder, written as CLAIM/SUBPATH.
const folderIndex = "folder"

func folderKey(claim, subPath string) string { return path.Join(claim, subPath) }

// isWriter reports whether a job has pods, or is between two attempts of a restart.
func isWriter(status *api.TrainJobStatus) bool {
	return status.Attempt.MayHavePods() || status.Phase == api.PhaseRestarting || status.Phase == api.PhaseScaling
}

func foldersInUse(object client.Object) []string {
	var folders []string
	if status := &object.(*api.TrainJob).Status; isWriter(status) {
		for _, claim := range status.Claims {
			folders = append(folders, folderKey(claim.Name, claim.SubPath))
		}
	}
	return folders
}

var foldersChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	return !slices.Equal(foldersInUse(e.ObjectOld), foldersInUse(e.ObjectNew))
}}

// toWriters wakes the jobs that share a folder with this one.
func (r *reconciler) toWriters(ctx context.Context, job client.Object) []reconcile.Request {
	var requests []reconcile.Request
	for _, folder := range foldersInUse(job) {
		others := func(other *api.TrainJob) bool { return other.UID != job.GetUID() }
		requests = append(requests, r.toJobs(others, client.InNamespace(job.GetNamespace()), client.MatchingFields{folderIndex: folder})(ctx, job)...)
	}
	return requests
}

// otherWriters names the other live jobs that use the job's folder of a claim.
func (r *reconciler) otherWriters(ctx context.Context, p *pass, claim plan.Claim) ([]string, error) {
	var jobs api.TrainJobList
	err := r.cache.List(ctx, &jobs, client.InNamespace(p.key.Namespace), client.MatchingFields{folderIndex: folderKey(claim.Name, claim.SubPath)}, client.UnsafeDisableDeepCopy)
	var names []string
	for i := range jobs.Items {
		if name := jobs.Items[i].Name; name != p.job.Name {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, err
}

// addLatestWriters adds the jobs that have started in the folder so lately that no status in the cache lists the claim.
func (r *reconciler) addLatestWriters(ctx context.Context, claim *observedClaim) error {
	for name, uid := range claim.LatestOthers() {
		if slices.Contains(claim.Writers, name) {
			continue
		}
		other := &api.TrainJob{}
		if err := r.live.Get(ctx, client.ObjectKey{Namespace: claim.Have.Namespace, Name: name}, other); client.IgnoreNotFound(err) != nil {
			return err
		}
		inFolder := len(other.Status.Claims) == 0 || slices.Contains(foldersInUse(other), folderKey(claim.Want.Name, claim.Want.SubPath))
		if other.UID == uid && isWriter(&other.Status) && inFolder {
			claim.Writers = append(claim.Writers, name)
		}
	}
	slices.Sort(claim.Writers)
	return nil
}

// reportClaims adds to the decided status what is amiss with the claims of a job that runs all the same.
func (p *pass) reportClaims() {
	var mismatches, shared, reused []string
	claims := p.claims
	if !isWriter(&p.decision.Status) {
		claims = nil
	}
	for _, claim := range claims {
		// Until the attempt is built, the claim may yet be asked to grow.
		if mismatch := claim.Mismatch(); mismatch != "" && p.mounts(claim.Want.Name) {
			mismatches = append(mismatches, mismatch)
		}
		if claim.Have != nil && claim.Have.DeletionTimestamp != nil {
			mismatches = append(mismatches, fmt.Sprintf("Claim %q has been deleted, and goes when the job's pods do; copy its files out now", claim.Want.Name))
		}
		if len(claim.Writers) > 0 {
			shared = append(shared, fmt.Sprintf("Other live jobs write to %s too: %s; give each a spec.workspace.subPath of its own", claim, claim.WriterNames()))
		}
		// Only a start reads a named claim, so its finding stands until the next.
		switch found := meta.FindStatusCondition(p.stored.Conditions, api.ConditionWorkspaceReused); {
		case !claim.Want.IsWorkspace:
		case claim.start.Reused != "":
			reused = append(reused, claim.start.Reused)
		case claim.start.Claim == nil && found != nil:
			reused = append(reused, found.Message)
		}
	}
	p.warnWhile(api.ConditionWorkspaceMismatch, mismatches)
	p.warnWhile(api.ConditionWorkspaceShared, shared)
	p.warnWhile(api.ConditionWorkspaceReused, reused)
}

// warnWhile sets a condition while there are findings, and puts them in the job's message. It starts with an event.
func (p *pass) warnWhile(condition string, findings []string) {
	status, message := &p.decision.Status, strings.Join(findings, ". ")
	if message == "" {
		meta.RemoveStatusCondition(&status.Conditions, condition)
		return
	}
	if meta.FindStatusCondition(status.Conditions, condition) == nil {
		p.decision.Events = append(p.decision.Events, explain.Event{Warning: true, Reason: condition, Message: message})
	}
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: condition, Status: metav1.ConditionTrue, Reason: condition, Message: message,
		ObservedGeneration: p.job.Generation, LastTransitionTime: metav1.NewTime(p.input.Now).Rfc3339Copy(),
	})
	status.Message += ". " + message
}
