package workspace

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/autoscaler"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// diskProvisioners make volumes that only one node can mount. A StorageClass doesn't say which access modes it offers, so
// this lists the defaults of the large clouds and of local clusters. Rook puts a namespace in front of its name.
var diskProvisioners = []string{
	"ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com", "kubernetes.io/aws-ebs",
	"pd.csi.storage.gke.io", "kubernetes.io/gce-pd",
	"disk.csi.azure.com", "kubernetes.io/azure-disk",
	"cinder.csi.openstack.org", "blockvolume.csi.oraclecloud.com", "dobs.csi.digitalocean.com", "csi.hetzner.cloud", "rbd.csi.ceph.com",
	"rancher.io/local-path", "openebs.io/local", "topolvm.io",
}

const defaultClassAnnotation = "storageclass.kubernetes.io/is-default-class"

var readWriteOnce = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}

// AdaptToClass sets the Class of a workspace's claim. A job of several pods wants ReadWriteMany by default, which a class of
// disks would never provide. So it wants ReadWriteOnce instead, if it has such a disk already or its pods fit on one node.
func (c *Claim) AdaptToClass(classes []storagev1.StorageClass, nodes func() []corev1.Node) {
	if !c.Want.IsWorkspace {
		return
	}
	exists, name := c.Have != nil && !c.blank(), c.Want.Spec.StorageClassName
	if exists {
		name = new(ptr.Deref(c.Have.Spec.StorageClassName, ""))
	}
	c.Class = findClass(classes, name)
	if c.Want.Named || len(c.Plan.Workspace.AccessModes) > 0 || !c.isDisk() || slices.Equal(c.Want.Spec.AccessModes, readWriteOnce) {
		return
	}
	if exists && slices.Equal(c.Have.Spec.AccessModes, readWriteOnce) || !exists && fitsOnOneNode(c.Plan, nodes()) {
		c.Want.PersistentVolumeClaim = c.Want.DeepCopy()
		c.Want.Spec.AccessModes = readWriteOnce
	}
}

// findClass returns the class of this name, or for no name the default. Of several defaults Kubernetes takes the newest.
func findClass(classes []storagev1.StorageClass, name *string) *storagev1.StorageClass {
	matches := lo.Filter(lo.ToSlicePtr(classes), func(class *storagev1.StorageClass, _ int) bool {
		return name == nil && class.Annotations[defaultClassAnnotation] == "true" || name != nil && class.Name == *name
	})
	return lo.MaxBy(matches, func(a, b *storagev1.StorageClass) bool {
		return a.CreationTimestamp.After(b.CreationTimestamp.Time) || a.CreationTimestamp.Equal(&b.CreationTimestamp) && a.Name < b.Name
	})
}

func (c Claim) isDisk() bool {
	return c.Class != nil && slices.ContainsFunc(diskProvisioners, func(name string) bool { return strings.HasSuffix(c.Class.Provisioner, name) })
}

// isOnOneNode goes by the access mode alone only where that is what the job asks for. Many claims on NFS say
// ReadWriteOnce, and are mounted on several nodes all the same.
func (c Claim) isOnOneNode() bool {
	return c.Want.IsWorkspace && slices.Equal(c.Have.Spec.AccessModes, readWriteOnce) && (c.isDisk() || slices.Equal(c.Want.Spec.AccessModes, readWriteOnce))
}

// SpansNodes reports whether a claim's access modes let several nodes mount it at once.
func SpansNodes(claim *corev1.PersistentVolumeClaim) bool {
	return lo.Some(claim.Spec.AccessModes, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany, corev1.ReadOnlyMany})
}

func (c Claim) isBoundByFirstPod() bool {
	return !SpansNodes(c.Have) && c.Have.Spec.VolumeName == "" && c.Class != nil &&
		ptr.Deref(c.Class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
}

// fitsOnOneNode reports whether the job's training pods, at its largest, can follow the first of them to whichever node that
// gets. It is false for a job with devices: if that node were busy, the first pod would hold its own while the others wait.
func fitsOnOneNode(p *plan.Plan, nodes []corev1.Node) bool {
	roles := p.TrainingRoles()
	total := corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(p.MaxTrainingPods(), resource.DecimalSI)}
	// Each role's pods could go to these nodes.
	var candidates [][]*corev1.Node
	for _, role := range roles {
		pod := &role.Pod().Spec
		if len(plan.ExtendedResources(pod))+len(pod.ResourceClaims) > 0 || keepsApart(pod) {
			return false
		}
		plan.AddRequests(total, pod, int64(p.PodsIn(plan.Attempt{Nodes: p.MaxNodes()}, role)))
		allows, requests := autoscaler.PlacementOf(pod).Matcher(), plan.PodRequests(pod)
		candidates = append(candidates, lo.Filter(lo.ToSlicePtr(nodes), func(node *corev1.Node, _ int) bool { return allows(node) && holds(node, requests) }))
	}
	return lo.EveryBy(candidates, func(some []*corev1.Node) bool {
		return len(some) > 0 && slices.Equal(some, candidates[0]) && lo.EveryBy(some, func(node *corev1.Node) bool { return holds(node, total) })
	})
}

// holds reports whether a node, if it were empty, would have room for these requests. One that has only just registered reports no size.
func holds(node *corev1.Node, requests corev1.ResourceList) bool {
	return len(node.Status.Allocatable) > 0 && lo.EveryBy(lo.Keys(requests), func(name corev1.ResourceName) bool {
		return requests.Name(name, resource.DecimalSI).Cmp(node.Status.Allocatable[name]) <= 0
	})
}

// keepsApart reports whether two pods of this spec may be unable to share a node.
func keepsApart(pod *corev1.PodSpec) bool {
	repels := pod.Affinity != nil && pod.Affinity.PodAntiAffinity != nil && len(pod.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0
	spreads := slices.ContainsFunc(pod.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == corev1.DoNotSchedule })
	return pod.HostNetwork || repels || spreads
}
