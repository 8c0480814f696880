package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/internal/pin"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	// readerStartTimeout leaves time to attach a cloud's disk.
	readerStartTimeout = time.Minute
	// readerLifetime ends a reader pod whose command line was killed before it could delete it.
	readerLifetime = 15 * time.Minute
	// readerRequestTimeout bounds the requests that Ctrl-C doesn't cancel.
	readerRequestTimeout = 10 * time.Second
	// imageUser is the user and the group of Trainyard's image.
	imageUser = 65532
)

// workspace is a job's folder in a claim, and what it takes to reach it from a pod.
type workspace struct {
	job   *api.TrainJob
	claim api.ClaimStatus
	// plan is nil if the job's runtime can't be read.
	plan *plan.Plan
}

// workspaceOf returns nil unless the job has started on a workspace, with an agent.
func (s *session) workspaceOf(ctx context.Context, job *api.TrainJob) *workspace {
	if job.Status.Attempt.AgentImage == "" || len(job.Status.Claims) == 0 {
		return nil
	}
	w := &workspace{job: job}
	// The status doesn't say which claim is the workspace, and the runtime may be what names it.
	settings := job.Spec.Workspace
	if runtime, err := pin.Stored(ctx, s.client, job); err == nil && runtime != nil {
		w.plan = s.chain.Plan(job, runtime)
		settings = cmp.Or(w.plan.Workspace, settings)
	}
	name := ptr.Deref(lo.FromPtr(settings).ClaimName, job.Name+"-"+plan.WorkspaceVolume)
	i := slices.IndexFunc(job.Status.Claims, func(claim api.ClaimStatus) bool { return claim.Name == name })
	if i < 0 {
		return nil
	}
	w.claim = job.Status.Claims[i]
	return w
}

// execInWorkspace runs trainyard-agent with these arguments where the workspace is at plan.WorkspacePath: in one of the
// job's pods if one runs, and otherwise in a reader pod that lasts as long as the command.
func (s *session) execInWorkspace(ctx context.Context, w *workspace, pods []corev1.Pod, stdout io.Writer, limit int64, args ...string) error {
	for i := range pods {
		if pod := &pods[i]; hasRunningAgent(pod) && pod.DeletionTimestamp == nil {
			err := s.exec(ctx, pod, stdout, limit, append([]string{protocol.Executable}, args...)...)
			if err != nil {
				return fmt.Errorf("exec in pod %s: %w", podName(pod), err)
			}
			return nil
		}
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	err := s.withReader(ctx, w.readerPod(pods), func(reader *corev1.Pod) error {
		return s.exec(ctx, reader, stdout, limit, append([]string{protocol.Name}, args...)...)
	})
	if ctx.Err() != nil {
		return interrupted
	}
	return err
}

// withReader creates a pod, uses it once it runs, and deletes it.
func (s *session) withReader(ctx context.Context, pod *corev1.Pod, use func(*corev1.Pod) error) error {
	// A create that Ctrl-C cancelled could still take effect, and leave the pod behind.
	uncancelled := func(request func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readerRequestTimeout)
		defer cancel()
		return request(ctx)
	}
	if err := uncancelled(func(ctx context.Context) error { return s.client.Create(ctx, pod, fieldOwner) }); err != nil {
		return fmt.Errorf("can't create a pod that mounts it: %w", err)
	}
	defer func() {
		if err := uncancelled(func(ctx context.Context) error { return s.client.Delete(ctx, pod) }); client.IgnoreNotFound(err) != nil {
			s.warn("%v; to delete the pod: %s", explainError(err), s.typed("kubectl", "delete", "pod", pod.Name))
		}
	}()
	s.note("Reading the workspace through the short-lived pod %s", pod.Name)
	if err := s.awaitReader(ctx, client.ObjectKeyFromObject(pod)); err != nil {
		return err
	}
	return use(pod)
}

// awaitReader gives up as soon as the scheduler or the kubelet names an obstacle.
func (s *session) awaitReader(ctx context.Context, key client.ObjectKey) error {
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, readerStartTimeout, true, func(ctx context.Context) (bool, error) {
		var pod corev1.Pod
		if err := s.client.Get(ctx, key, &pod); err != nil {
			return false, err
		}
		switch seen := observed.PodOf(&pod, nil); {
		case !seen.MayRun:
			return false, fmt.Errorf("pod %s has ended: %s", key.Name, cmp.Or(seen.Message, seen.Reason, "no reason given"))
		case seen.Waiting.Message != "" && len(pod.Spec.SchedulingGates) == 0:
			return false, fmt.Errorf("pod %s %s", key.Name, seen.Waiting.Message)
		}
		return isRunning(&pod), nil
	})
	if wait.Interrupted(err) {
		return fmt.Errorf("pod %s has not started after %v", key.Name, readerStartTimeout)
	}
	return err
}

// trainingPodSpec returns the spec of one of the job's pods with an agent, as far as that can be known.
func (w *workspace) trainingPodSpec(pods []corev1.Pod) *corev1.PodSpec {
	for i := range pods {
		if observed.PodOf(&pods[i], nil).HasAgent {
			return &pods[i].Spec
		}
	}
	if w.plan != nil {
		if role, found := lo.Find(w.plan.Roles, func(role *plan.Role) bool { return role.HasAgent }); found {
			return &role.Pod().Spec
		}
	}
	return &corev1.PodSpec{Containers: []corev1.Container{{}}}
}

// readerPod returns a pod that mounts the workspace read-only, and idles. It meets the Pod Security level "restricted".
// It has none of the job's labels, so that neither the controller nor the job's Service takes it for one of the job's.
func (w *workspace) readerPod(pods []corev1.Pod) *corev1.Pod {
	job, training := w.job, w.trainingPodSpec(pods)
	size := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("250m"), corev1.ResourceMemory: resource.MustParse("256Mi")}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: job.Namespace, Name: job.Name + "-reader-" + rand.String(5),
			Labels:          map[string]string{"app.kubernetes.io/name": "trainyard-workspace-reader"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: api.GroupVersion.String(), Kind: api.TrainJobKind, Name: job.Name, UID: job.UID}},
		},
		Spec: corev1.PodSpec{
			RestartPolicy:                 corev1.RestartPolicyNever,
			ActiveDeadlineSeconds:         new(int64(readerLifetime.Seconds())),
			TerminationGracePeriodSeconds: new(int64(1)),
			AutomountServiceAccountToken:  new(false),
			EnableServiceLinks:            new(false),
			ServiceAccountName:            training.ServiceAccountName,
			ImagePullSecrets:              training.ImagePullSecrets,
			Tolerations:                   training.Tolerations,
			SecurityContext:               readerIdentity(training),
			// A ReadWriteOnce volume may be attached to the node of a pod that is starting or stopping.
			Affinity: &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
				PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 100, PodAffinityTerm: corev1.PodAffinityTerm{
					TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{api.JobUIDLabel: string(job.UID)}},
				}}},
			}},
			Volumes: []corev1.Volume{{Name: plan.WorkspaceVolume, VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: w.claim.Name, ReadOnly: true},
			}}},
			Containers: []corev1.Container{{
				Name: "reader", Image: job.Status.Attempt.AgentImage, ImagePullPolicy: corev1.PullIfNotPresent,
				Command:      []string{protocol.Name, "idle"},
				Resources:    corev1.ResourceRequirements{Requests: size, Limits: size},
				VolumeMounts: []corev1.VolumeMount{{Name: plan.WorkspaceVolume, MountPath: plan.WorkspacePath, SubPath: w.claim.SubPath, ReadOnly: true}},
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
					Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
}

// readerIdentity is the training pod's user and groups, except that it is never root. The fsGroup becomes a supplemental
// group, because an fsGroup would have the kubelet change the group of every file in the volume.
func readerIdentity(training *corev1.PodSpec) *corev1.PodSecurityContext {
	pod, main := lo.FromPtr(training.SecurityContext), lo.FromPtr(plan.MainContainer(training).SecurityContext)
	identity := &corev1.PodSecurityContext{
		RunAsNonRoot: new(true), RunAsUser: cmp.Or(main.RunAsUser, pod.RunAsUser), RunAsGroup: cmp.Or(main.RunAsGroup, pod.RunAsGroup),
		// A workspace that Trainyard has made belongs to the image's group unless the job names another.
		SupplementalGroups: lo.Uniq(append(slices.Clone(pod.SupplementalGroups), ptr.Deref(pod.FSGroup, imageUser))),
		SeccompProfile:     &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	// Where the job leaves the choice of a user other than root to the image or to admission, so does the reader.
	if ptr.Deref(identity.RunAsUser, 0) == 0 && !lo.FromPtr(cmp.Or(main.RunAsNonRoot, pod.RunAsNonRoot)) {
		identity.RunAsUser = new(int64(imageUser))
	}
	return identity
}
