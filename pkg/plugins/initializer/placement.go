package initializer

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// narrowClaim makes a new workspace ReadWriteOnce.
func narrowClaim(b *framework.Builder) {
	for _, wanted := range b.Plan.Claims() {
		for _, companion := range b.Companions {
			if claim, isClaim := companion.Object.(*corev1.PersistentVolumeClaim); isClaim && wanted.IsWorkspace && claim.Name == wanted.Name {
				claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
			}
		}
	}
}

// keepOnOneNode has the pods of roles that run side by side follow the first of them. The scheduler doesn't enforce
// ReadWriteOnce: it would spread them, and all but one would wait for the disk for ever.
func keepOnOneNode(b *framework.Builder, roles []*plan.Role, reader *plan.Role) {
	pods := lo.SumBy(roles, func(role *plan.Role) int32 { return b.Plan.PodsIn(plan.Attempt{Nodes: b.Plan.MaxNodes()}, role) })
	if pods < 2 {
		return
	}
	for _, role := range roles {
		pod := &b.Pod(role).Spec
		pod.Affinity = cmp.Or(pod.Affinity, &corev1.Affinity{})
		pod.Affinity.PodAffinity = cmp.Or(pod.Affinity.PodAffinity, &corev1.PodAffinity{})
		required := &pod.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		*required = append(*required, corev1.PodAffinityTerm{
			TopologyKey:   corev1.LabelHostname,
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{api.JobNameLabel: b.Plan.Job.Name}},
		})
		if role != reader {
			plan.AddTolerations(&pod.Tolerations, slices.Concat(reader.Pod().Spec.Tolerations, plan.DeviceTolerations(&reader.Pod().Spec)))
		}
	}
}

// bindWhereReaderFits has the first download ask for the reader's nodes and devices, and the second wait until that has started.
// A disk stays in the zone of its first pod, and only a request makes the scheduler, or a node autoscaler, find a zone where
// those devices are free.
func bindWhereReaderFits(b *framework.Builder, initializers []*plan.Role, reader *plan.Role) {
	like := reader.Pod().Spec.DeepCopy()
	like.NodeSelector, like.Tolerations = b.Placement(reader)
	if len(initializers) == 0 || slices.ContainsFunc(initializers, func(role *plan.Role) bool { return hasOwnPlacement(b, role, like) }) {
		return
	}
	first := initializers[0]
	hasDevices := reserveDevices(&b.Pod(first).Spec, like, lo.Ternary(b.Attempt.Workspace.OnOneNode, b.Pods(reader), 1))
	for _, role := range initializers {
		job, pod := b.Job(role), &b.Pod(role).Spec
		plan.MergeMap(&pod.NodeSelector, like.NodeSelector)
		plan.AddTolerations(&pod.Tolerations, like.Tolerations)
		if affinity := nodeAffinity(like); affinity != nil {
			pod.Affinity = cmp.Or(pod.Affinity, &corev1.Affinity{})
			pod.Affinity.NodeAffinity = affinity.DeepCopy()
		}
		if hasDevices && role != first && len(job.DependsOn) == 0 {
			job.DependsOn = []jobset.DependsOn{{Name: first.Name, Status: jobset.DependencyReady}}
		}
	}
}

// hasOwnPlacement reports whether the user, the runtime or a queue's flavor has sent an initializer to nodes of its own. The
// reader's placement could contradict that.
func hasOwnPlacement(b *framework.Builder, role *plan.Role, reader *corev1.PodSpec) bool {
	selector, _ := b.Placement(role)
	affinity := nodeAffinity(&role.Pod().Spec)
	isSelected := func(settings api.Role) bool { return settings.Name == role.Name && len(settings.NodeSelector) > 0 }
	return slices.ContainsFunc(slices.Concat(b.Plan.Job.Spec.Roles, b.Plan.Runtime.Spec.Roles), isSelected) ||
		!labels.SelectorFromSet(selector).Matches(labels.Set(reader.NodeSelector)) ||
		affinity != nil && !equality.Semantic.DeepEqual(affinity, nodeAffinity(reader))
}

func nodeAffinity(pod *corev1.PodSpec) *corev1.NodeAffinity {
	return cmp.Or(pod.Affinity, &corev1.Affinity{}).NodeAffinity
}

// reserveDevices has a pod ask for the devices of so many pods like the other, at its priority, and reports whether there are any.
func reserveDevices(pod, like *corev1.PodSpec, pods int32) bool {
	devices, main := plan.ExtendedResources(like), plan.MainContainer(pod)
	for name, amount := range devices {
		amount.Mul(int64(pods))
		plan.MergeMap(&main.Resources.Requests, corev1.ResourceList{name: amount})
		plan.MergeMap(&main.Resources.Limits, corev1.ResourceList{name: amount})
	}
	if len(pod.ResourceClaims) == 0 {
		// The scheduler allocates a pod's claims whether or not a container uses them.
		pod.ResourceClaims = like.ResourceClaims
	}
	if len(devices)+len(like.ResourceClaims) == 0 {
		return false
	}
	pod.PriorityClassName = cmp.Or(pod.PriorityClassName, like.PriorityClassName)
	return true
}
