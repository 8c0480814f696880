package controller

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/controller/queueing"
	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/internal/pin"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// NewScheme returns the types that the controller works with.
func NewScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, api.AddToScheme, jobset.AddToScheme, kueue.AddToScheme)
	utilruntime.Must(builder.AddToScheme(scheme))
	return scheme
}

// CacheOptions configures the manager's cache, which holds what users and administrators write.
func CacheOptions(watched kube.Namespaces) cache.Options {
	return cache.Options{
		DefaultNamespaces: watched.ForCache(),
		DefaultTransform:  trim,
		ByObject: map[client.Object]cache.ByObject{
			&appsv1.ControllerRevision{}:      {Label: labels.SelectorFromSet(labels.Set{pin.Label: "true"})},
			kube.MetadataOf(queueing.CRDKind): {Field: fields.OneTermEqualSelector("metadata.name", queueing.WorkloadCRD)},
		},
	}
}

// trim drops what the controller never reads. Nothing that is trimmed beyond its managed fields is ever
// written back whole.
func trim(object any) (any, error) {
	switch o := object.(type) {
	case *corev1.Pod:
		spec := corev1.PodSpec{NodeName: o.Spec.NodeName, RestartPolicy: o.Spec.RestartPolicy, SchedulingGates: o.Spec.SchedulingGates}
		if spec.NodeName == "" {
			spec.NodeSelector = o.Spec.NodeSelector
		}
		// Removing the gate may add to it.
		if len(spec.SchedulingGates) > 0 && o.Spec.Affinity != nil {
			spec.Affinity = &corev1.Affinity{NodeAffinity: o.Spec.Affinity.NodeAffinity}
		}
		for _, container := range o.Spec.InitContainers {
			spec.InitContainers = append(spec.InitContainers, corev1.Container{Name: container.Name, RestartPolicy: container.RestartPolicy})
		}
		if limit := observed.StorageLimit(&o.Spec); limit != nil {
			spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceEphemeralStorage: *limit}}}}
		}
		o.Spec = spec
	case *batchv1.Job:
		o.Spec, o.Annotations = batchv1.JobSpec{}, nil
	case *jobset.JobSet:
		for i := range o.Spec.ReplicatedJobs {
			template := &o.Spec.ReplicatedJobs[i].Template.Spec.Template
			claims := slices.DeleteFunc(template.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim == nil })
			*template = corev1.PodTemplateSpec{Spec: corev1.PodSpec{Volumes: slices.Clone(claims)}}
		}
	case *corev1.Node:
		ready := slices.DeleteFunc(o.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type != corev1.NodeReady })
		*o = corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: o.Name, UID: o.UID, ResourceVersion: o.ResourceVersion, Labels: o.Labels},
			Spec:       corev1.NodeSpec{Taints: o.Spec.Taints},
			Status:     corev1.NodeStatus{Conditions: slices.Clone(ready), Allocatable: o.Status.Allocatable},
		}
	}
	if o, ok := object.(metav1.Object); ok {
		o.SetManagedFields(nil)
	}
	return object, nil
}
