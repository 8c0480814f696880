package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	// logsPatience leaves time to attach a cloud's disk. copyPatience also lets an autoscaler add a node in that disk's zone.
	logsPatience, copyPatience = time.Minute, 10 * time.Minute
	// cleanupTimeout bounds the requests that Ctrl-C doesn't cancel.
	cleanupTimeout = 10 * time.Second
	// imageUser is the user and the group of Trainyard's image.
	imageUser = 65532
)

var helperLabels = map[string]string{"app.kubernetes.io/name": "trainyard-workspace-helper"}

// untilInterrupted returns a context that ends on a signal which would otherwise end the program before it has cleaned up.
func untilInterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	// A closed standard error must not end the program either. A broken connection raises the same signal, so it ends nothing.
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	return ctx, func() {
		stop()
		signal.Stop(brokenPipes)
	}
}

// cleanUp makes a request even after Ctrl-C, and repeats it for a while if the cluster doesn't answer.
func cleanUp(ctx context.Context, request func(context.Context) error) (err error) {
	_ = wait.PollUntilContextTimeout(context.WithoutCancel(ctx), 500*time.Millisecond, cleanupTimeout, true, func(ctx context.Context) (bool, error) {
		err = client.IgnoreNotFound(request(ctx))
		return err == nil || apierrors.IsForbidden(err), nil
	})
	return err
}

// podWithAgent returns one of the pods in which the agent can be run, or nil.
func podWithAgent(pods []corev1.Pod) *corev1.Pod {
	return lo.FindOrElse(lo.ToSlicePtr(pods), nil, func(pod *corev1.Pod) bool { return hasRunningAgent(pod) && pod.DeletionTimestamp == nil })
}

// execInWorkspace runs trainyard-agent with these arguments where the workspace is at plan.WorkspacePath: in one of the
// job's pods if one runs, and otherwise in a helper pod that lasts as long as the command.
func (s *session) execInWorkspace(ctx context.Context, w *workspace, pods []corev1.Pod, stdout io.Writer, limit int64, args ...string) error {
	if pod := podWithAgent(pods); pod != nil {
		if err := s.exec(ctx, pod, stdout, limit, append([]string{protocol.Executable}, args...)...); err != nil {
			return fmt.Errorf("exec in pod %s: %w", podName(pod), err)
		}
		return nil
	}
	ctx, stop := untilInterrupted(ctx)
	defer stop()
	err := s.withHelper(ctx, w.helperPod(pods, true), logsPatience, func(helper *corev1.Pod) error {
		return s.exec(ctx, helper, stdout, limit, append([]string{protocol.Name}, args...)...)
	})
	if ctx.Err() != nil {
		return interrupted
	}
	return err
}

// withHelper creates a pod, uses it once it runs, and deletes it.
func (s *session) withHelper(ctx context.Context, pod *corev1.Pod, patience time.Duration, use func(*corev1.Pod) error) error {
	// A create that Ctrl-C cancelled could still take effect, and leave the pod behind.
	uncancelled, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	s.deleteEndedHelpers(ctx)
	err := s.client.Create(uncancelled, pod, fieldOwner)
	if _, refused := errors.AsType[*apierrors.StatusError](err); !refused {
		defer func() {
			if cleanUp(ctx, func(ctx context.Context) error { return s.client.Delete(ctx, pod) }) != nil {
				s.warn("can't delete pod %s, which ends by itself in two minutes; to delete it: %s", pod.Name, s.typed("kubectl", "delete", "pod", pod.Name))
			}
		}()
	}
	if err != nil {
		return fmt.Errorf("can't create a pod that mounts the workspace: %w", err)
	}
	s.note("Reaching the workspace through the short-lived pod %s", pod.Name)
	if err := s.awaitHelper(ctx, client.ObjectKeyFromObject(pod), patience); err != nil {
		return err
	}
	return use(pod)
}

// deleteEndedHelpers removes what killed command lines have left, if this user may. Such a pod would hold up its claim's deletion.
func (s *session) deleteEndedHelpers(ctx context.Context) {
	_ = s.client.DeleteAllOf(ctx, &corev1.Pod{}, s.in(), client.MatchingLabels(helperLabels), client.MatchingFieldsSelector{Selector: fields.AndSelectors(
		fields.OneTermNotEqualSelector("status.phase", string(corev1.PodPending)), fields.OneTermNotEqualSelector("status.phase", string(corev1.PodRunning)))})
}

// awaitHelper gives up as soon as the kubelet names an obstacle. It waits out the scheduler's only with copyPatience.
func (s *session) awaitHelper(ctx context.Context, key client.ObjectKey, patience time.Duration) error {
	var obstacle explain.Why
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		var pod corev1.Pod
		if err := s.client.Get(ctx, key, &pod); err != nil {
			return false, err
		}
		switch seen := observed.PodOf(&pod, nil); {
		case !seen.MayRun:
			return false, fmt.Errorf("pod %s has ended: %s", key.Name, cmp.Or(seen.Message, seen.Reason, "no reason given"))
		case seen.Waiting.Reason == explain.ReasonImagePull:
			return false, fmt.Errorf("pod %s %s; `cp` takes Trainyard's current image with --image", key.Name, seen.Waiting.Message)
		case seen.Waiting.Reason == obstacle.Reason || seen.Waiting.Message == "":
		case len(pod.Spec.SchedulingGates) > 0 || seen.State == observed.PodUnscheduled && patience == copyPatience:
			obstacle = seen.Waiting
			s.note("Waiting up to %v, since the pod %s", patience, obstacle.Message)
		default:
			return false, fmt.Errorf("pod %s %s", key.Name, seen.Waiting.Message)
		}
		return isRunning(&pod), nil
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("pod %s has not started after %v; for the reason: %s", key.Name, patience, s.typed("kubectl", "events", "--for", "pod/"+key.Name))
	}
	return err
}

// trainingPodSpec returns the spec of one of the job's training pods, as far as that can be known.
func (w *workspace) trainingPodSpec(pods []corev1.Pod) *corev1.PodSpec {
	for i := range pods {
		if observed.PodOf(&pods[i], nil).HasAgent {
			return &pods[i].Spec
		}
	}
	if w.plan != nil && w.plan.Leader != nil {
		return &w.plan.Leader.Pod().Spec
	}
	return &corev1.PodSpec{Containers: []corev1.Container{{}}}
}

// helperPod returns a pod that mounts the workspace, and idles. It meets the Pod Security level "restricted".
// It has none of the job's labels, so that neither the controller nor the job's Service takes it for one of the job's.
func (w *workspace) helperPod(pods []corev1.Pod, readOnly bool) *corev1.Pod {
	job, training := w.job, w.trainingPodSpec(pods)
	size := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("250m"), corev1.ResourceMemory: resource.MustParse("256Mi")}
	helper := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: job.Namespace, Name: job.Name + "-files-" + rand.String(5), Labels: maps.Clone(helperLabels), OwnerReferences: ownedBy(job)},
		Spec: corev1.PodSpec{
			RestartPolicy:                 corev1.RestartPolicyNever,
			TerminationGracePeriodSeconds: new(int64(1)),
			AutomountServiceAccountToken:  new(false),
			EnableServiceLinks:            new(false),
			ServiceAccountName:            training.ServiceAccountName,
			ImagePullSecrets:              training.ImagePullSecrets,
			Tolerations:                   w.helperTolerations(training),
			SecurityContext:               helperIdentity(training),
			// A ReadWriteOnce volume may be attached to the node of a pod that is starting or stopping.
			Affinity: &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
				PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 100, PodAffinityTerm: corev1.PodAffinityTerm{
					TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{api.JobUIDLabel: string(job.UID)}},
				}}},
			}},
			Volumes: []corev1.Volume{{Name: plan.WorkspaceVolume, VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: w.claim.Name, ReadOnly: readOnly},
			}}},
			Containers: []corev1.Container{{
				Name: "helper", Image: w.image, ImagePullPolicy: corev1.PullIfNotPresent,
				Command:      []string{protocol.Name, "idle"},
				Resources:    corev1.ResourceRequirements{Requests: size, Limits: size},
				VolumeMounts: []corev1.VolumeMount{{Name: plan.WorkspaceVolume, MountPath: plan.WorkspacePath, SubPath: w.claim.SubPath, ReadOnly: readOnly}},
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
					Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
	for _, nested := range w.nestedVolumes() {
		main := &helper.Spec.Containers[0]
		nested.mount.ReadOnly = nested.mount.ReadOnly || readOnly
		main.VolumeMounts = append(main.VolumeMounts, nested.mount)
		helper.Spec.Volumes = lo.UniqBy(append(helper.Spec.Volumes, nested.volume), func(v corev1.Volume) string { return v.Name })
	}
	return helper
}

// helperTolerations lets the pod onto the training pods' nodes, since a disk may be within reach of no other. A deleted job
// doesn't tell which devices it had, so the usual ones are assumed.
func (w *workspace) helperTolerations(training *corev1.PodSpec) []corev1.Toleration {
	if !w.isOnOneNode {
		return training.Tolerations
	}
	usual := corev1.Toleration{Key: "nvidia.com/gpu", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}
	return lo.Uniq(slices.Concat(training.Tolerations, plan.DeviceTolerations(training), []corev1.Toleration{usual}))
}

// placeBeside ties a helper pod to the node of another, which has a volume attached that only one node can have.
func placeBeside(helper, other *corev1.Pod) {
	helper.Spec.Tolerations = other.Spec.Tolerations
	plan.RequireNode(&helper.Spec, other.Spec.NodeName)
}

// helperIdentity is the training pod's user and groups, except that it is never root. The fsGroup becomes a supplemental
// group, because an fsGroup would have the kubelet change the group of every file in the volume.
func helperIdentity(training *corev1.PodSpec) *corev1.PodSecurityContext {
	pod := plan.IdentityOf(training)
	identity := &corev1.PodSecurityContext{
		RunAsNonRoot: new(true), RunAsUser: pod.RunAsUser, RunAsGroup: pod.RunAsGroup,
		// A workspace that Trainyard has made belongs to the image's group unless the job names another.
		SupplementalGroups: lo.Uniq(append(pod.SupplementalGroups, ptr.Deref(pod.FSGroup, imageUser))),
		SeccompProfile:     &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	// Where the job leaves the choice of a user other than root to the image or to admission, so does the helper.
	if plan.MayBeRoot(training) {
		identity.RunAsUser = new(int64(imageUser))
	}
	return identity
}

// ownedBy is empty for a job that no longer exists.
func ownedBy(job *api.TrainJob) []metav1.OwnerReference {
	if job.UID == "" {
		return nil
	}
	return []metav1.OwnerReference{{APIVersion: api.GroupVersion.String(), Kind: api.TrainJobKind, Name: job.Name, UID: job.UID}}
}

// runHelperAs changes a helper pod's user. As root it meets only the Pod Security level "baseline".
func runHelperAs(pod *corev1.Pod, user int64) {
	pod.Spec.SecurityContext.RunAsUser, pod.Spec.SecurityContext.RunAsNonRoot = &user, new(user != 0)
	if user == 0 {
		pod.Spec.Containers[0].SecurityContext.Capabilities.Add = []corev1.Capability{"CHOWN", "DAC_OVERRIDE", "FOWNER"}
	}
}
