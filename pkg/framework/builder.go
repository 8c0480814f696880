package framework

import (
	"cmp"
	"io"
	"path"
	"slices"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/recovery"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Objects is what one attempt consists of.
type Objects struct {
	// Companions are created before the JobSet.
	Companions []Companion
	JobSet     *jobset.JobSet
}

// Object is a Kubernetes object, typed or unstructured, whose apiVersion and kind are set.
type Object interface {
	metav1.Object
	runtime.Object
}

// Lifetime is how long a companion lasts.
type Lifetime int

// The lifetimes.
const (
	// OfAttempt is made anew for each attempt. Its plugin must be a Watcher of its kind.
	OfAttempt Lifetime = iota
	// OfJob is made once, and deleted with the job.
	OfJob
	// Retained is made once, and outlives the job.
	Retained
)

// Companion is an object that a JobSet needs beside it.
type Companion struct {
	Object   Object
	Lifetime Lifetime
	// Fill makes the data of a Secret when it is first created, which keeps randomness out of the chain.
	Fill func(random io.Reader) (map[string][]byte, error)
}

// Builder holds the objects of one attempt while the plugins build them.
type Builder struct {
	Objects
	Plan    *plan.Plan
	Attempt plan.Attempt

	// roles matches the JobSet's replicated jobs by position.
	roles  []*plan.Role
	faults plan.Faults
}

// Refuse records a fault that only shows at this attempt's size.
func (b *Builder) Refuse(path *field.Path, format string, args ...any) {
	b.faults.Add(path, format, args...)
}

// Roles returns the roles that have pods in this attempt.
func (b *Builder) Roles() []*plan.Role { return slices.Clone(b.roles) }

// Pods is the number of a role's pods in this attempt. A nil role has none.
func (b *Builder) Pods(role *plan.Role) int32 {
	if role == nil {
		return 0
	}
	return b.Plan.PodsIn(b.Attempt, role)
}

// Job returns a role's replicated job. A role with no pods in this attempt, such as an initializer that has finished,
// is not in the JobSet: for it, Job, Pod and Main return a copy whose changes are dropped.
func (b *Builder) Job(role *plan.Role) *jobset.ReplicatedJob {
	if i := slices.Index(b.roles, role); i >= 0 {
		return &b.JobSet.Spec.ReplicatedJobs[i]
	}
	return role.Job.DeepCopy()
}

// Pod returns a role's pod template.
func (b *Builder) Pod(role *plan.Role) *corev1.PodTemplateSpec {
	return &b.Job(role).Template.Spec.Template
}

// Main returns a role's main container.
func (b *Builder) Main(role *plan.Role) *corev1.Container {
	return plan.MainContainer(&b.Pod(role).Spec)
}

// Host is the DNS name of one of a role's pods.
func (b *Builder) Host(role *plan.Role, index int32) string {
	perJob := max(b.Pods(role)/role.Job.Replicas, 1)
	return b.Plan.Hostname(role, strconv.Itoa(int(index/perJob)), strconv.Itoa(int(index%perJob))) + "." + b.subdomain()
}

// Hosts lists the DNS names of all of a role's pods, each followed by a suffix such as ":2222".
func (b *Builder) Hosts(role *plan.Role, suffix string) []string {
	return lo.Times(int(b.Pods(role)), func(i int) string { return b.Host(role, int32(i)) + suffix })
}

func (b *Builder) subdomain() string { return b.JobSet.Spec.Network.Subdomain }

// AddCompanion adds an object to the attempt, in the job's namespace and with the job's labels.
func (b *Builder) AddCompanion(companion Companion) {
	companion.Object.SetLabels(b.withJobLabels(companion.Object.GetLabels(), companion.Lifetime))
	companion.Object.SetNamespace(b.Plan.Job.Namespace)
	if fill := companion.Fill; fill != nil {
		companion.Fill = func(random io.Reader) (data map[string][]byte, err error) {
			panicked := recovery.Call(func() { data, err = fill(random) })
			return data, cmp.Or(panicked, err)
		}
	}
	b.Companions = append(b.Companions, companion)
}

// AddConfigMap adds a ConfigMap named JOB-suffix, which lives as long as the attempt.
func (b *Builder) AddConfigMap(suffix string, data map[string]string) corev1.LocalObjectReference {
	name := b.Plan.Job.Name + "-" + suffix
	b.AddCompanion(Companion{Lifetime: OfAttempt, Object: &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Data:       data,
	}})
	return corev1.LocalObjectReference{Name: name}
}

// MountReadOnly is Mount for a volume that the container only reads.
func (b *Builder) MountReadOnly(role *plan.Role, folder string, volume corev1.Volume) {
	b.mount(role, folder, volume, true)
}

// Mount gives a role's main container a volume, and refuses the job if its name or its folder is taken.
func (b *Builder) Mount(role *plan.Role, folder string, volume corev1.Volume) {
	b.mount(role, folder, volume, false)
}

func (b *Builder) mount(role *plan.Role, folder string, volume corev1.Volume, readOnly bool) {
	pod := &b.Pod(role).Spec
	if slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == volume.Name }) {
		b.Refuse(b.Plan.RolePath(role), "role %q has a volume named %q, which Trainyard needs; rename it", role.Name, volume.Name)
	}
	pod.Volumes = append(pod.Volumes, volume)
	b.AddMount(role, corev1.VolumeMount{Name: volume.Name, MountPath: folder, ReadOnly: readOnly})
}

// AddMount mounts a volume that the pod has already in a role's main container, and refuses the job if the folder is taken.
func (b *Builder) AddMount(role *plan.Role, mount corev1.VolumeMount) {
	main, folder := b.Main(role), mount.MountPath
	if slices.ContainsFunc(main.VolumeMounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == path.Clean(folder) }) {
		b.Refuse(b.Plan.RolePath(role), "role %q mounts a volume at %s, which Trainyard needs; mount it elsewhere", role.Name, folder)
	}
	main.VolumeMounts = append(main.VolumeMounts, mount)
}

// AddPort declares a TCP port of a container, beside those that it has.
func AddPort(container *corev1.Container, port int32) {
	if !slices.ContainsFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.ContainerPort == port }) {
		container.Ports = append(container.Ports, corev1.ContainerPort{ContainerPort: port})
	}
}
