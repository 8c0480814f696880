package workspace

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// maxWritersNamed bounds a message.
const maxWritersNamed = 3

// Claim is a claim as a job wants it, and as the cluster has it.
type Claim struct {
	Plan *plan.Plan
	Want plan.Claim
	// Have is nil if the claim doesn't exist. Nothing here changes it.
	Have *corev1.PersistentVolumeClaim
	// Class is the storage class of the workspace's claim, or nil. See AdaptToClass.
	Class *storagev1.StorageClass
	// Writers names the other jobs that write to the same folder.
	Writers []string
	// Mounted means that the pods of the live attempt mount the claim.
	Mounted bool
	// Next is the result of Start. It is only decided while an attempt may be built.
	Next Start
}

// Listed returns the claim's entry in the job's status, or nil.
func (c Claim) Listed() *api.ClaimStatus {
	claims := c.Plan.Job.Status.Claims
	if i := slices.IndexFunc(claims, func(s api.ClaimStatus) bool { return s.Name == c.Want.Name }); i >= 0 {
		return &claims[i]
	}
	return nil
}

func (c Claim) record() *record { return recordOf(c.Have, c.Plan.Job.Name, c.Want.SubPath) }

// taken reports whether this very job has started in the folder. Its status says so after a restore, which gives
// it a new UID. A job that has succeeded and lost its status counts as an earlier job.
func (c Claim) taken() bool {
	if listed := c.Listed(); listed != nil && listed.SubPath == c.Want.SubPath {
		return true
	}
	own := c.record()
	return own != nil && own.UID == c.Plan.Job.UID && !own.Succeeded
}

// made reports whether Trainyard, or JobSet before it, made the claim for a job of this name.
func (c Claim) made() bool {
	name := c.Plan.Job.Name
	return !c.Want.Named && (c.Have.Labels[api.JobNameLabel] == name || c.Have.Labels[jobset.JobSetNameKey] == name)
}

// handsOn reports whether jobs of different names hand files on through the folder, as they do through the root
// of a named claim. Any other folder is one job's.
func (c Claim) handsOn() bool { return c.Want.Named && c.Want.SubPath == "" }

// existing is what the job, or else its runtime, says of an earlier job's output.
func (c Claim) existing() api.ExistingOutput {
	return ptr.Deref(c.Plan.WorkspaceSettings().Existing, "")
}

// RemovesFiles reports whether the job's start may take files from another job in its folder.
func (c Claim) RemovesFiles() bool {
	return c.Want.IsWorkspace && (c.Plan.SourcesDigest() != "" || c.existing() == api.ExistingArchive)
}

// LatestOthers returns, by name, the other job that last started in the folder, and the one that last downloaded into it.
func (c Claim) LatestOthers() map[string]types.UID {
	if c.Have == nil {
		return nil
	}
	others := map[string]types.UID{}
	for _, other := range slices.Backward(successors(c.Have, c.Want.SubPath, nil)) {
		if other.Job == c.Plan.Job.Name || len(others) > 0 && other.Sources == "" {
			continue
		}
		others[other.Job] = other.UID
		if other.Sources != "" {
			break
		}
	}
	return others
}

// writerNames lists the first few of the Writers for a message.
func (c Claim) writerNames() string {
	return strings.Join(c.Writers[:min(len(c.Writers), maxWritersNamed)], ", ")
}

// blank reports whether the claim has never held data. One that is being restored is unbound for a while too.
func (c Claim) blank() bool {
	have, want := &c.Have.Spec, &c.Want.Spec
	restoring := have.DataSourceRef != nil && want.DataSource == nil && want.DataSourceRef == nil ||
		!equality.Semantic.DeepEqual(have.Selector, want.Selector) ||
		slices.ContainsFunc(records(c.Have), func(r *record) bool { return r.Succeeded })
	return c.made() && c.Have.Status.Phase == corev1.ClaimPending && have.VolumeName == "" && !restoring
}

// String names the job's folder in a message.
func (c Claim) String() string {
	if c.Want.SubPath != "" {
		return fmt.Sprintf("folder %q of claim %q", c.Want.SubPath, c.Want.Name)
	}
	return fmt.Sprintf("claim %q", c.Want.Name)
}

// Track returns the claim with its record brought up to date, and its entry for the job's status. Both are nil
// if the job has not started on it. mounted tells that the job's pods have it, and succeeded how the job ends.
func (c Claim) Track(mounted, succeeded bool) (*corev1.PersistentVolumeClaim, *api.ClaimStatus) {
	job := c.Plan.Job
	if c.Have == nil {
		return nil, c.Listed()
	}
	// Release v0.1 recorded nothing, on the claim or in status.
	unrecorded := len(job.Status.Claims) == 0 && c.record() == nil &&
		(job.Status.Outcome != nil && job.Status.StartRunningTime != nil || c.Have.Labels[api.JobUIDLabel] == string(job.UID) && len(records(c.Have)) == 0)
	if !mounted && !c.taken() && !unrecorded {
		return nil, c.Listed()
	}
	own := c.record()
	if own == nil || !c.taken() && own.UID != job.UID {
		own = newRecord(c.Plan, c.Want)
	}
	own.UID, own.Succeeded = job.UID, own.Succeeded || succeeded
	updated := c.withRecord(own)
	if c.blank() {
		return updated, c.Listed()
	}
	return updated, &api.ClaimStatus{Name: c.Want.Name, UID: c.Have.UID, SubPath: c.Want.SubPath}
}

// withRecord returns a copy of the claim that holds the record and, if it was made for the job, the job's labels.
func (c Claim) withRecord(own *record) *corev1.PersistentVolumeClaim {
	updated := c.Have.DeepCopy()
	own.store(updated)
	if image := c.Plan.Agent.AvailableImage; image != "" && c.Want.IsWorkspace {
		metav1.SetMetaDataAnnotation(&updated.ObjectMeta, ImageAnnotation, image)
	}
	if c.made() {
		plan.MergeMap(&updated.Labels, lo.OmitByKeys(c.Plan.PassedOnLabels(), lo.Keys(c.Want.Labels)))
		metav1.SetMetaDataLabel(&updated.ObjectMeta, api.JobNameLabel, c.Plan.Job.Name)
		metav1.SetMetaDataLabel(&updated.ObjectMeta, api.JobUIDLabel, string(c.Plan.Job.UID))
	}
	return updated
}

// overwritten reports whether the job's finished downloads may be gone from the claim: it has been replaced, or
// another job has downloaded something else into the folder since.
func (c Claim) overwritten() bool {
	if c.Have == nil {
		return false
	}
	if listed := c.Listed(); listed != nil && listed.UID != c.Have.UID {
		return true
	}
	own := c.record()
	return own != nil && slices.ContainsFunc(successors(c.Have, c.Want.SubPath, own), func(r *record) bool {
		return r.Sources != "" && r.Sources != own.Sources
	})
}

// Mismatch says how a claim that was made for the job falls short of what the job asks for, or is empty.
func (c Claim) Mismatch() string {
	if c.Have == nil || !c.made() || c.Have.Status.Phase != corev1.ClaimBound {
		return ""
	}
	have, want := &c.Have.Spec, &c.Want.Spec
	var differences []string
	if class := ptr.Deref(have.StorageClassName, ""); ptr.Deref(want.StorageClassName, class) != class {
		differences = append(differences, fmt.Sprintf("its storage class is %q, not %q", class, *want.StorageClassName))
	}
	if !slices.Contains(have.AccessModes, corev1.ReadWriteMany) &&
		slices.ContainsFunc(want.AccessModes, func(mode corev1.PersistentVolumeAccessMode) bool { return !slices.Contains(have.AccessModes, mode) }) {
		differences = append(differences, fmt.Sprintf("its access modes are %v, not %v", have.AccessModes, want.AccessModes))
	}
	if size, capacity := want.Resources.Requests.Storage(), c.Have.Status.Capacity.Storage(); size.Cmp(*capacity) > 0 {
		why := "can't grow"
		if size.Cmp(*have.Resources.Requests.Storage()) <= 0 {
			why = "has yet to grow"
		}
		differences = append(differences, fmt.Sprintf("it has %s, not %s, and %s", capacity, size, why))
	}
	if len(differences) == 0 {
		return ""
	}
	return fmt.Sprintf("Claim %q is used as it is, because it holds data: %s", c.Want.Name, strings.Join(differences, "; "))
}

// GoesWithJob reports whether a claim is deleted with the job, whose last spec the plan holds. A claim that the job
// only waited for is still the earlier job's.
func GoesWithJob(p *plan.Plan, claim *corev1.PersistentVolumeClaim) bool {
	if !slices.Contains(p.ClaimsToDelete(), claim.Name) || claim.Labels[api.JobUIDLabel] != string(p.Job.UID) {
		return false
	}
	// Another job may have named the claim since, and written its output there.
	if p.HoldsOnlyDownloads() && slices.ContainsFunc(records(claim), func(r *record) bool { return r.UID != p.Job.UID }) {
		return false
	}
	return !slices.ContainsFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID != p.Job.UID })
}
