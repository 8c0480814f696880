package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/pin"
	records "github.com/trainyard-dev/trainyard/internal/workspace"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// workspace is a job's folder in a claim, and what it takes to reach it from a pod.
type workspace struct {
	// job has only its name if it no longer exists, or doesn't use the folder now.
	job   *api.TrainJob
	claim api.ClaimStatus
	// plan is nil if the job's runtime can't be read.
	plan *plan.Plan
	// image holds the agent. It is empty if that is unknown.
	image string
	// isOnOneNode means that the claim can't be mounted on several nodes at once.
	isOnOneNode bool
}

// nestedVolume is a volume that the program sees below the workspace's path.
type nestedVolume struct {
	mount  corev1.VolumeMount
	volume corev1.Volume
}

// nestedVolumes returns those that outlast the pods, such as a claim that is mounted at /workspace/output.
func (w *workspace) nestedVolumes() (nested []nestedVolume) {
	if w.plan == nil || w.plan.Leader == nil {
		return nil
	}
	pod := w.plan.Leader.Pod().Spec.DeepCopy()
	w.plan.MountStorage(w.plan.Leader, pod)
	for _, mount := range plan.MainContainer(pod).VolumeMounts {
		volume, _ := lo.Find(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		below, isBelow := strings.CutPrefix(path.Clean(mount.MountPath), plan.WorkspacePath+"/")
		isThereAnyway := mount.Name == plan.WorkspaceVolume && mount.SubPath == path.Join(w.claim.SubPath, below)
		if isBelow && !isThereAnyway && mount.SubPathExpr == "" && (volume.PersistentVolumeClaim != nil || volume.NFS != nil || volume.CSI != nil) {
			nested = append(nested, nestedVolume{mount, volume})
		}
	}
	return nested
}

// holdsOutput is false if the program's output folder is another volume.
func (w *workspace) holdsOutput() bool {
	return !slices.ContainsFunc(w.nestedVolumes(), func(v nestedVolume) bool { return path.Clean(v.mount.MountPath) == plan.OutputPath })
}

// keepsLogs is false for a nil workspace too.
func (w *workspace) keepsLogs() bool { return w != nil && w.job.Status.Attempt.AgentImage != "" }

// planOf returns nil if the job's runtime can't be read.
func (s *session) planOf(ctx context.Context, job *api.TrainJob) *plan.Plan {
	if runtime, err := pin.Stored(ctx, s.client, job); err == nil && runtime != nil {
		return s.chain.Plan(job, runtime)
	}
	return nil
}

// workspaceOf returns nil unless the job has started on a workspace in this cluster.
func (s *session) workspaceOf(ctx context.Context, job *api.TrainJob) *workspace {
	if len(job.Status.Claims) == 0 || job.UsesMultiKueue() {
		return nil
	}
	w := &workspace{job: job, plan: s.planOf(ctx, job), image: job.Status.Attempt.AgentImage}
	// The status doesn't say which claim is the workspace, and the runtime may be what names it.
	settings := cmp.Or(lo.FromPtr(w.plan).Workspace, job.Spec.Workspace)
	name := ptr.Deref(lo.FromPtr(settings).ClaimName, job.Name+"-"+plan.WorkspaceVolume)
	i := slices.IndexFunc(job.Status.Claims, func(claim api.ClaimStatus) bool { return claim.Name == name })
	if i < 0 {
		return nil
	}
	w.claim = job.Status.Claims[i]
	return w
}

// findWorkspace returns the workspace of a job that may be gone, or may not have started. claimFlag is empty, or names it.
func (s *session) findWorkspace(ctx context.Context, name, claimFlag string) (*workspace, error) {
	job, err := s.job(ctx, name)
	if err != nil && !errors.Is(err, errNoJob) {
		return nil, err
	}
	var w *workspace
	if job != nil && claimFlag == "" {
		if job.UsesMultiKueue() {
			return nil, s.onWorkerCluster(job, "copy its files", "cp", name+":output", name+"-output")
		}
		w = s.workspaceOf(ctx, job)
	}
	var claims corev1.PersistentVolumeClaimList
	if err := s.client.List(ctx, &claims, s.in()); err != nil {
		return nil, err
	}
	if w == nil {
		w = &workspace{job: &api.TrainJob{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name}}}
		if claimFlag != "" {
			w.claim.Name, w.claim.SubPath = parseClaim(claimFlag, name)
		} else if w.claim, err = s.claimLeftBy(name, job, claims.Items); err != nil {
			return nil, err
		}
	}
	claim, found := lo.Find(claims.Items, func(claim corev1.PersistentVolumeClaim) bool { return claim.Name == w.claim.Name })
	if !found {
		return nil, fmt.Errorf("namespace %s has no claim %q; for those that it has: %s", s.namespace, w.claim.Name, s.typed("kubectl", "get", "pvc"))
	}
	w.isOnOneNode = !records.SpansNodes(&claim)
	w.image = cmp.Or(w.image, claim.Annotations[records.ImageAnnotation])
	if w.image == "" {
		w.image = s.anyAgentImage(ctx, claims.Items)
	}
	return w, nil
}

// claimLeftBy goes by the claims' records. job is the one that has the name now, or nil.
func (s *session) claimLeftBy(name string, job *api.TrainJob, claims []corev1.PersistentVolumeClaim) (api.ClaimStatus, error) {
	var found []api.ClaimStatus
	for _, claim := range claims {
		own := claim.Name == name+"-"+plan.WorkspaceVolume
		// A claim of volumeClaimPolicies has the job's label, and is no workspace.
		if subPath, recorded := records.FolderOf(&claim, name); own || recorded && claim.Labels[api.JobNameLabel] != name {
			found = append(found, api.ClaimStatus{Name: claim.Name, SubPath: subPath})
		}
	}
	switch {
	case len(found) == 1 && (job == nil || job.Status.StartRunningTime == nil):
		return found[0], nil
	case job != nil && job.Status.StartRunningTime != nil:
		return api.ClaimStatus{}, fmt.Errorf("%s has no workspace; run it with --workspace SIZE and write to %s, or name a claim that it mounts with --claim CLAIM:/", name, plan.OutputPath)
	case len(found) > 1:
		flags := lo.Map(found, func(claim api.ClaimStatus, _ int) string {
			return "--claim " + shellWord(claim.Name+":/"+claim.SubPath)
		})
		return api.ClaimStatus{}, fmt.Errorf("jobs named %s have used several claims; choose one: %s", name, strings.Join(flags, " or "))
	case job != nil:
		return api.ClaimStatus{}, fmt.Errorf("%s has not started on a workspace; wait for it with `%s`, or name a claim with --claim", name, s.typed(s.name, "wait", name, "--for", "Running"))
	}
	return api.ClaimStatus{}, fmt.Errorf("namespace %s has no job %q, and no workspace that one has left; check the name with `%s`, or name a claim with --claim", s.namespace, name, s.typed(s.name, "list"))
}

// anyAgentImage finds Trainyard's image in the namespace's jobs and claims, since a researcher can't see the controller.
func (s *session) anyAgentImage(ctx context.Context, claims []corev1.PersistentVolumeClaim) (image string) {
	jobs, _ := s.jobsMatching(ctx, s.namespace, "")
	var newest metav1.Time
	consider := func(created metav1.Time, candidate string) {
		if candidate != "" && !created.Before(&newest) {
			newest, image = created, candidate
		}
	}
	for _, job := range jobs {
		consider(job.CreationTimestamp, job.Status.Attempt.AgentImage)
	}
	for _, claim := range claims {
		consider(claim.CreationTimestamp, claim.Annotations[records.ImageAnnotation])
	}
	return image
}
