// Package claims reads and writes a job's workspace and the claims of its volumeClaimPolicies. Package workspace decides
// what becomes of them.
package claims

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/keymutex"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/controller/runtimes"
	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/workspace"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// folderIndex finds the jobs that write to a folder.
const folderIndex = "folder"

// Manager handles the claims of all jobs.
type Manager struct {
	cluster     *kube.Cluster
	runtimes    *runtimes.Store
	folderLocks keymutex.KeyMutex
	// deletedJobs holds, by key, the last state of jobs that were edited to Delete and then deleted before they got
	// the finalizer. If no controller sees that happen, the claim stays.
	deletedJobs sync.Map
}

// Memory is what the Manager remembers of one job: whether its claims say how it ended.
type Memory struct{ endRecorded bool }

// NewManager returns a Manager that enqueues a job when a claim that was made for it changes, and when another job
// comes to its folder or leaves it.
func NewManager(ctx context.Context, c *kube.Cluster, pinned *runtimes.Store, workers int) (*Manager, error) {
	m := &Manager{cluster: c, runtimes: pinned, folderLocks: keymutex.NewHashed(16 * workers)}
	folders := func(job client.Object) []string { return workspace.FoldersInUse(&job.(*api.TrainJob).Status) }
	foldersChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return !slices.Equal(folders(e.ObjectOld), folders(e.ObjectNew)) }}
	toWriters := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, job client.Object) (requests []reconcile.Request) {
		others := func(other *api.TrainJob) bool { return other.UID != job.GetUID() }
		for _, folder := range folders(job) {
			requests = append(requests, c.Requests(ctx, others, client.InNamespace(job.GetNamespace()), client.MatchingFields{folderIndex: folder})...)
		}
		return requests
	})
	return m, errors.Join(
		c.Children.IndexField(ctx, &corev1.PersistentVolumeClaim{}, kube.OwnerIndex, kube.IndexByOwner),
		c.Cache.IndexField(ctx, &api.TrainJob{}, folderIndex, folders),
		c.Watch(c.ChildSource(&corev1.PersistentVolumeClaim{})),
		c.Watch(source.Kind[client.Object](c.Cache, &api.TrainJob{}, toWriters, foldersChanged)),
		c.Watch(source.Kind[client.Object](c.Cache, &api.TrainJob{}, handler.Funcs{DeleteFunc: m.rememberDeletedJob})),
	)
}

// LockFolder makes jobs that are about to start in one folder of a named claim take turns, so that each sees the other's record.
func (m *Manager) LockFolder(f kube.Findings) (unlock func()) {
	if !f.MayBuild() {
		return func() {}
	}
	for _, want := range f.Plan.Claims() {
		if claim := (workspace.Claim{Plan: f.Plan, Want: want}); want.Named && claim.RemovesFiles() {
			folder := path.Join(f.Key.Namespace, claim.Folder())
			m.folderLocks.LockKey(folder)
			return func() { _ = m.folderLocks.UnlockKey(folder) }
		}
	}
	return func() {}
}

// Read returns the job's claims. Have is also nil where there was no need to read it. If an attempt may be built, each
// claim's Next says how to start on it, or why that would lose, mix or silently reuse data.
func (m *Manager) Read(ctx context.Context, f kube.Findings, memory Memory) (claims []workspace.Claim, err error) {
	for _, want := range f.Plan.Claims() {
		claim := workspace.Claim{Plan: f.Plan, Want: want}
		claim.Mounted = f.HasLiveJobSet() && slices.ContainsFunc(f.JobSet.Spec.ReplicatedJobs, func(role jobset.ReplicatedJob) bool {
			return claim.IsAmong(role.Template.Spec.Template.Spec.Volumes)
		})
		// A start can't rest on a cache, and a claim that the user made is in none.
		unrecorded := claim.Listed() == nil && !memory.endRecorded && (f.JobSet != nil || f.Job.Status.Outcome != nil)
		if f.MayBuild() || want.Named && unrecorded {
			claim.Have, err = get(ctx, m.cluster.APIReader, f.Key.Namespace, want.Name)
		} else if !want.Named {
			claim.Have, err = get(ctx, m.cluster.Children, f.Key.Namespace, want.Name)
		}
		if err != nil {
			return nil, err
		}
		if err := m.adaptToClass(ctx, f, &claim); err != nil {
			return nil, err
		}
		if claim.Writers, err = m.otherWriters(ctx, f, claim); err != nil {
			return nil, err
		}
		if f.MayBuild() {
			claim.Next = claim.Start()
		}
		claims = append(claims, claim)
	}
	return claims, nil
}

// adaptToClass finds the storage class of a workspace, and asks for a claim that this class can provide.
func (m *Manager) adaptToClass(ctx context.Context, f kube.Findings, claim *workspace.Claim) error {
	var classes storagev1.StorageClassList
	if err := m.cluster.Cache.List(ctx, &classes, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	var err error
	claim.AdaptToClass(classes.Items, func() []corev1.Node {
		var nodes corev1.NodeList
		if f.MayBuild() {
			err = m.cluster.Cache.List(ctx, &nodes, client.UnsafeDisableDeepCopy)
		}
		return nodes.Items
	})
	return err
}

// Blocked returns the first reason why the job can't start on its claims, and when to read them again. The users' own
// claims are not watched.
func Blocked(f kube.Findings, claims []workspace.Claim) (explain.Why, time.Duration) {
	for _, claim := range claims {
		if claim.Next.Wait.Reason != "" {
			return claim.Next.Wait, min(max(f.Now.Sub(f.Job.CreationTimestamp.Time)/20, 2*time.Second), kube.MaxRetryDelay)
		}
	}
	return explain.Why{}, 0
}

// otherWriters names the other jobs that write to the job's folder of a claim.
func (m *Manager) otherWriters(ctx context.Context, f kube.Findings, claim workspace.Claim) (names []string, err error) {
	var jobs api.TrainJobList
	if err := m.cluster.Cache.List(ctx, &jobs, client.InNamespace(f.Key.Namespace), client.MatchingFields{folderIndex: claim.Folder()}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	for i := range jobs.Items {
		if name := jobs.Items[i].Name; name != f.Job.Name {
			names = append(names, name)
		}
	}
	if f.MayBuild() {
		// A job may have started in the folder so lately that no status in the cache lists the claim.
		for name, uid := range claim.LatestOthers() {
			if slices.Contains(names, name) {
				continue
			}
			other := &api.TrainJob{}
			if err := m.cluster.APIReader.Get(ctx, client.ObjectKey{Namespace: f.Key.Namespace, Name: name}, other); client.IgnoreNotFound(err) != nil {
				return nil, err
			}
			if other.UID == uid && claim.IsWrittenBy(&other.Status) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return names, nil
}

// TrustedDownloads is workspace.TrustedDownloads, with the API server's word on which claims exist.
func (m *Manager) TrustedDownloads(ctx context.Context, f kube.Findings, claims []workspace.Claim) (trusted []api.FinishedInitializer, err error) {
	trusted = workspace.TrustedDownloads(f.Plan, claims, f.NeedsJobSet(), func(name string) bool {
		claim, getErr := get(ctx, m.cluster.APIReader, f.Key.Namespace, name)
		err = cmp.Or(err, getErr)
		return claim != nil && claim.DeletionTimestamp == nil
	})
	return trusted, err
}

// DeleteUnusable deletes the claims that have never held data and have to be made again.
func (m *Manager) DeleteUnusable(ctx context.Context, claims []workspace.Claim) error {
	for _, claim := range claims {
		if claim.Next.Replace {
			if err := m.cluster.Writer.DeleteIfUnchanged(ctx, claim.Have, "it has never held data, and is made again"); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}

// Record writes the job's record on each claim that it has started on, and returns the entries for status.claims.
// When the job has just succeeded, it first reads each claim's Have anew.
func (m *Manager) Record(ctx context.Context, job *api.TrainJob, claims []workspace.Claim, decided *decision.Result, memory *Memory) (listed []api.ClaimStatus, err error) {
	outcome := decided.Status.Outcome
	succeeded := outcome != nil && outcome.Phase == api.PhaseSucceeded
	for i := range claims {
		claim := &claims[i]
		if succeeded && job.Status.Outcome == nil {
			if claim.Have, err = get(ctx, m.cluster.APIReader, job.Namespace, claim.Want.Name); err != nil {
				return nil, err
			}
		}
		updated, entry := claim.Track(claim.Mounted, succeeded)
		if entry != nil {
			listed = append(listed, *entry)
		}
		// Creating the attempt writes the record.
		if updated != nil && !decided.CreateJobSet {
			if err := ignoreRefusal(ctx, m.writeRecord(ctx, *claim, updated), "Can't record the job on its claim"); err != nil {
				return nil, err
			}
		}
	}
	memory.endRecorded = outcome != nil
	return listed, nil
}

// writeRecord writes a claim's new metadata. Many jobs may write their own annotations to a named claim at once, so
// that takes no lock; and a policy that protects it from edits only costs the record.
func (m *Manager) writeRecord(ctx context.Context, claim workspace.Claim, updated *corev1.PersistentVolumeClaim) error {
	const why = "recording the job on its claim"
	if equality.Semantic.DeepEqual(claim.Have.ObjectMeta, updated.ObjectMeta) {
		return nil
	}
	if claim.Want.Named {
		return ignoreRefusal(ctx, m.cluster.Writer.Patch(ctx, updated, client.MergeFrom(claim.Have), why), "Can't record the job on its claim")
	}
	return m.cluster.Writer.PatchIfUnchanged(ctx, claim.Have, updated, why)
}

// Take creates a new attempt's claims or records the job on them, and returns the companions that are left to create.
func (m *Manager) Take(ctx context.Context, job *api.TrainJob, claims []workspace.Claim, companions []framework.Companion) ([]framework.Companion, error) {
	for _, claim := range claims {
		if claim.Next.Claim == nil {
			return nil, kube.ErrStale
		}
		isThisClaim := func(companion framework.Companion) bool {
			object, isClaim := companion.Object.(*corev1.PersistentVolumeClaim)
			return isClaim && object.Name == claim.Want.Name
		}
		var err error
		if claim.Have != nil {
			err = m.takeExisting(ctx, claim)
		} else if i := slices.IndexFunc(companions, isThisClaim); i >= 0 {
			// A claim is made as the plugins built it, and not at all if no pod of the attempt mounts it.
			built := companions[i].Object.(*corev1.PersistentVolumeClaim)
			plan.MergeMap(&built.Annotations, claim.Next.Claim.Annotations)
			err = m.cluster.Writer.Create(ctx, built, "the job's pods mount it")
		}
		if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
			return nil, kube.ErrStale
		} else if err != nil {
			return nil, fmt.Errorf("claim %s: %w", claim.Want.Name, err)
		}
		if event := claim.Next.Event; event.Reason != "" {
			m.cluster.Recorder.Eventf(job, claim.Next.Claim, corev1.EventTypeNormal, event.Reason, "Reconcile", "%s", event.Message)
		}
		companions = slices.DeleteFunc(companions, isThisClaim)
	}
	return companions, nil
}

func (m *Manager) takeExisting(ctx context.Context, claim workspace.Claim) error {
	updated := claim.Next.Claim
	if err := m.writeRecord(ctx, claim, updated); err != nil || !claim.Next.Grow {
		return err
	}
	grown := updated.DeepCopy()
	grown.Spec.Resources.Requests[corev1.ResourceStorage] = *claim.Want.Spec.Resources.Requests.Storage()
	// The condition WorkspaceMismatch tells of a claim that stays too small.
	return ignoreRefusal(ctx, m.cluster.Writer.Patch(ctx, grown, client.MergeFrom(updated), "the job asks for a larger size"), "Can't expand the claim")
}

// get returns nil for a claim that doesn't exist.
func get(ctx context.Context, reader client.Reader, namespace, name string) (*corev1.PersistentVolumeClaim, error) {
	claim := &corev1.PersistentVolumeClaim{}
	if err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, claim); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return claim, nil
}

// ignoreRefusal logs and drops an error with which the API server turned down a write that the job can do without.
func ignoreRefusal(ctx context.Context, err error, message string) error {
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		log.FromContext(ctx).Error(err, message)
		return nil
	}
	return err
}
