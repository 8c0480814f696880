package convert

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/dnswait"
	"github.com/trainyard-dev/trainyard/internal/limits"
	"github.com/trainyard-dev/trainyard/internal/manifest"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// unlimited stands in for the absence of a limit, which Trainyard has no way to say.
const unlimited = math.MaxInt32

// source is a job of an operator whose jobs hold their own pod templates.
type source[Spec any] struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            Spec              `json:"spec"`
}

// draft is the TrainJob that such a job becomes, and the TrainingRuntime of the same name that takes its pod templates.
type draft struct {
	*conversion
	job     api.TrainJob
	runtime api.TrainingRuntime
	roles   []*role
	// paths maps those of the runtime and the job to those in the source that they came from.
	paths map[string]string
	// sized is the role that the job's numNodes counts, if that is not the trainer. The converter then sets numNodes.
	sized *role
	// awaited is the role whose first pod's name the programs look up as they start, if there is one.
	awaited *role
	// leavesPodsRunning means that the operator let pods run on after the job had succeeded.
	leavesPodsRunning bool
	// omitsPeerLists means that the operator gave pods no variables like WORKER_HOSTS.
	omitsPeerLists bool
}

// role is one role of a draft.
type role struct {
	api.Role
	// path is where the source has it.
	path  *field.Path
	pod   corev1.PodTemplateSpec
	after string
	old   oldPods
	// keepsOldName holds the variables that have been given the pod's old name on purpose.
	keepsOldName map[string]bool
	// mainIndex is the main container's position in the source.
	mainIndex int
	// hasNoTemplate means that the operator made up the pod.
	hasNoTemplate bool
}

func (r *role) main() *corev1.Container { return &r.pod.Spec.Containers[0] }

// begin reads the source. The draft is nil if it can't be read.
func begin[Spec any](c *conversion) (*draft, *Spec) {
	var old source[Spec]
	if !c.decode(&old) {
		return nil, nil
	}
	metadata := old.Metadata
	if path := field.NewPath("metadata"); metadata.Name == "" {
		metadata.Name = strings.TrimRight(metadata.GenerateName, "-")
		if metadata.Name == "" {
			c.faults.Add(path.Child("name"), "is missing; name the job")
			return nil, nil
		}
		c.warn(path.Child("generateName"), "is replaced by the name %q, which the job's runtime has too", metadata.Name)
	}
	d := &draft{conversion: c, paths: map[string]string{"metadata": "metadata"}}
	d.job.SetGroupVersionKind(api.GroupVersion.WithKind(api.TrainJobKind))
	d.job.ObjectMeta = metav1.ObjectMeta{Name: metadata.Name, Namespace: metadata.Namespace, Labels: metadata.Labels, Annotations: metadata.Annotations}
	d.job.Spec = api.TrainJobSpec{
		RuntimeRef: api.RuntimeRef{Name: metadata.Name, Kind: new(api.TrainingRuntimeKind)},
		Trainer:    &api.Trainer{},
		RunPolicy:  &api.RunPolicy{},
	}
	d.runtime.SetGroupVersionKind(api.GroupVersion.WithKind(api.TrainingRuntimeKind))
	d.runtime.ObjectMeta = metav1.ObjectMeta{Name: metadata.Name, Namespace: metadata.Namespace}
	return d, &old.Spec
}

// addRole puts the first container that isMain accepts ahead of the others, which makes it the main one.
func (d *draft) addRole(path *field.Path, name string, replicas *int32, pod corev1.PodTemplateSpec, isMain func(corev1.Container) bool) *role {
	r := &role{Role: api.Role{Name: name, Replicas: new(ptr.Deref(replicas, 1))}, path: path, pod: *pod.DeepCopy()}
	spec := &r.pod.Spec
	if *r.Replicas < 0 {
		d.faults.Add(path.Child("replicas"), "is %d; it can't be negative", *r.Replicas)
	}
	if d.role(name) != nil {
		d.faults.Add(path, "would be a second role named %q; remove or rename one", name)
	}
	if len(spec.Containers) == 0 {
		d.faults.Add(path.Child("template", "spec", "containers"), "is empty; add the container to run")
		spec.Containers = []corev1.Container{{}}
	}
	if i := slices.IndexFunc(spec.Containers, isMain); i > 0 {
		spec.Containers = slices.Concat(spec.Containers[i:i+1], spec.Containers[:i], spec.Containers[i+1:])
		r.mainIndex = i
	}
	if slices.ContainsFunc(spec.Containers[1:], func(c corev1.Container) bool { return c.Name == "node" }) {
		d.faults.Add(path.Child("template", "spec", "containers"), "Trainyard would take the container named node for the main one; rename it")
	}
	d.drop(path.Child("template", "spec"), "the operator overrode it too", map[string]bool{
		"restartPolicy": spec.RestartPolicy != "" && spec.RestartPolicy != corev1.RestartPolicyNever,
	})
	spec.RestartPolicy = ""
	if spec.HostNetwork && spec.DNSPolicy == "" {
		spec.DNSPolicy = corev1.DNSClusterFirstWithHostNet
	}
	pinToNode(spec)
	d.dropKueuesMarks(r)
	for _, container := range plan.Containers(spec) {
		dropRepeatedEnv(container)
	}
	d.roles = append(d.roles, r)
	return r
}

// pinToNode restates a nodeName, which Kubernetes doesn't allow beside a scheduling gate. A pod with one paid no heed to NoSchedule taints.
func pinToNode(pod *corev1.PodSpec) {
	if pod.NodeName == "" {
		return
	}
	plan.RequireNode(pod, pod.NodeName)
	pod.Tolerations = append(pod.Tolerations, corev1.Toleration{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
	pod.NodeName = ""
}

// checkRoleCount reports whether so many roles may be added.
func (d *draft) checkRoleCount(path *field.Path, count int) bool {
	if count > limits.MaxRoles {
		d.faults.Add(path, "has %d roles; the limit is %d", count, limits.MaxRoles)
	}
	return count <= limits.MaxRoles
}

// checkEntries reports whether the pods are still small enough for a runtime. What is given to every
// container or every role multiplies them.
func (d *draft) checkEntries() bool {
	var entries int
	for _, r := range d.roles {
		entries += limits.Measure(&r.pod).Entries
		if entries > limits.MaxEntries {
			d.faults.Add(r.path, "brings the converted pods to more than %d entries in all of their lists and maps, which is the limit; "+
				"move long lists of variables to a ConfigMap", limits.MaxEntries)
			return false
		}
	}
	return true
}

func (d *draft) role(name string) *role {
	return lo.FindOrElse(d.roles, nil, func(r *role) bool { return r.Name == name })
}

// firstOf returns the first of the named roles that has pods, or nil.
func (d *draft) firstOf(names ...string) *role {
	for _, name := range names {
		if r := d.role(name); r != nil && *r.Replicas > 0 {
			return r
		}
	}
	return nil
}

func (d *draft) pods() int64 {
	return lo.SumBy(d.roles, func(r *role) int64 { return int64(*r.Replicas) })
}

// host is the DNS name of a pod, whose index is a number or a reference to one. It pins the subdomain, which would otherwise change with each attempt.
func (d *draft) host(r *role, index any) string {
	hostname := fmt.Sprintf("%s-%s-0-%v", d.job.Name, r.Name, index)
	if !d.needsDNS(r) {
		return hostname
	}
	d.runtime.Spec.Template.Spec.Network = &jobset.Network{Subdomain: d.job.Name}
	return hostname + "." + d.job.Name
}

// needsDNS is false for a job's only pod, which finds its own host name in /etc/hosts.
func (d *draft) needsDNS(r *role) bool {
	return d.pods() > 1 || d.job.Spec.RunPolicy.Elastic != nil || r.pod.Spec.HostNetwork || r.pod.Spec.Hostname != ""
}

// useFramework gives the runtime an mlPolicy.
func (d *draft) useFramework(name string, policy api.MLPolicy) {
	d.runtime.Labels, d.runtime.Spec.MLPolicy = map[string]string{api.FrameworkLabel: name}, &policy
}

// limited returns a restart policy whose limit, like the old operators', is for the whole life of the job.
func limited(policy api.RestartPolicy, scope api.RestartScope, limit *int32) *api.Restart {
	restart := &api.Restart{Policy: &policy, Scope: &scope, Limit: new(ptr.Deref(limit, unlimited))}
	if limit != nil {
		restart.ResetAfterSeconds = new(int64(unlimited))
	}
	return restart
}

func never() *api.Restart { return &api.Restart{Policy: new(api.RestartNever)} }

// finish emits the runtime and the job.
func (d *draft) finish(trainer *role) {
	if !d.checkEntries() {
		return
	}
	d.keepOwnNames()
	d.rewriteOldNames()
	d.rewriteOldLabels()
	d.awaitFirstPod()
	d.traceRoles(trainer)
	if d.omitsPeerLists && d.runtime.Spec.MLPolicy == nil {
		d.runtime.Spec.MLPolicy = &api.MLPolicy{OmitPeerLists: true}
	}
	for _, r := range d.roles {
		job := jobset.ReplicatedJob{Name: r.Name, Template: batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{Template: r.pod}}}
		if r.after != "" {
			job.DependsOn = []jobset.DependsOn{{Name: r.after, Status: jobset.DependencyReady}}
		}
		if r == trainer {
			job.Template.Labels = map[string]string{api.StepLabel: api.StepTrainer}
			d.job.Spec.Trainer.NumNodes = cmp.Or(d.job.Spec.Trainer.NumNodes, r.Replicas)
		}
		if r == trainer || r == d.sized {
			r.Replicas = nil
		}
		d.runtime.Spec.Template.Spec.ReplicatedJobs = append(d.runtime.Spec.Template.Spec.ReplicatedJobs, job)
		d.job.Spec.Roles = append(d.job.Spec.Roles, r.Role)
	}
	if *d.job.Spec.RunPolicy == (api.RunPolicy{}) {
		d.job.Spec.RunPolicy = nil
	}
	if trainer := d.job.Spec.Trainer; trainer.NumNodes == nil && trainer.NumProcPerNode == nil {
		d.job.Spec.Trainer = nil
	}
	for _, object := range []runtime.Object{&d.runtime, &d.job} {
		result, err := manifest.Tidy(object)
		if err != nil {
			d.faults.Add(specPath, "%v", err)
			return
		}
		d.results = append(d.results, result)
		d.sourcePaths[result] = d.paths
	}
}

// awaitFirstPod holds every pod back until the name of the awaited one resolves. Under the old operators that pod needed no
// DNS for its own name, and PyTorch's workers waited for it in the same way.
func (d *draft) awaitFirstPod() {
	const patience = 600
	if d.awaited == nil || !d.needsDNS(d.awaited) {
		return
	}
	for _, r := range d.roles {
		r.pod.Spec.InitContainers = append(r.pod.Spec.InitContainers, dnswait.Container(r.main(), d.host(d.awaited, 0), patience))
	}
}
