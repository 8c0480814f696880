package plan

import (
	"regexp"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const (
	mainContainerName = "node"
	trainerLabel      = api.StepLabel + ": " + api.StepTrainer
)

// Role is a group of pods with one template: one replicated job of the JobSet.
type Role struct {
	Name string
	// Step is the value of the role's api.StepLabel.
	Step string
	// Job is the merged replicated job. Its size is set when an attempt is built.
	Job jobset.ReplicatedJob
	// Pods is the number of pods over all of the role's Jobs. A role with none is left out of the JobSet.
	Pods int32
	// Policies is what the runtime and the job set, before defaults.
	Policies Policies

	// Restart, Complete and Fail are the Policies with defaults applied. The restart and terminal plugins set them.
	Restart        Restart
	Complete, Fail api.EndingPolicy
	// FinishTimeout is how long the role's pods may run on once the job has succeeded. The terminal plugin sets it.
	FinishTimeout time.Duration

	// Regroups is set by a framework whose launcher carries on when this role's pods come and go.
	Regroups bool
	// HostsRendezvous means that such a launcher can't survive the loss of pod 0.
	HostsRendezvous bool
	// WorkerExit finds, in the end of a launcher's log, the exit code of the worker that failed first. Its first
	// group is the code, or the negated number of a signal. It is used only for a pod that has no agent.
	WorkerExit *regexp.Regexp

	// HasAgent is set by the agent plugin if the main container's command runs under the agent.
	HasAgent bool
	// MayStall is set by the restart plugin if the role runs the job's own program, whose silence would be a stall.
	MayStall bool
	// SpareAnnotations are set by the disruption plugin. A pod that an elastic job can run without gets them as its gate
	// is removed, and nil removes one.
	SpareAnnotations map[string]*string

	template jobset.ReplicatedJob
	// index is the role's position in the runtime's template, or -1 if a plugin added it.
	index        int
	usesTrainer  bool
	countsAsNode bool
	// startsEmpty means that the job's size leaves the sized role no pod. Pods is still 1, so that the plugins
	// give the role its policies, which a running attempt of another size needs.
	startsEmpty bool
}

// Policies holds a role's policies as they were written.
type Policies struct {
	Restart              api.Restart
	Complete, Fail       *api.EndingPolicy
	FinishTimeoutSeconds *int64
}

// Restart is a role's restart policy, with its defaults.
type Restart struct {
	Scope api.RestartScope
	// The failures that are retried. OnAnyExit covers every process failure, and ExitCodes only those listed.
	OnAnyExit, OnNodeLoss, OnDisruption bool
	ExitCodes, FatalExitCodes           []int32
	Limit                               int32
	ResetAfter                          time.Duration
	// InPlace and Standby take effect only in a role that has the agent.
	InPlace, Standby bool
}

// RestartsInPlace reports whether the role's program can be started again in its pod.
func (r *Role) RestartsInPlace() bool { return r.HasAgent && r.Restart.InPlace }

func newRole(template jobset.ReplicatedJob) *Role {
	template.Replicas = max(template.Replicas, 1)
	// Validation refuses a role with no container. This placeholder lets the code before it rely on a main container.
	if pod := &template.Template.Spec.Template.Spec; len(pod.Containers) == 0 {
		pod.Containers = []corev1.Container{{}}
	}
	return &Role{Name: template.Name, Step: template.Template.Labels[api.StepLabel], template: template, index: -1}
}

// Training reports whether the role is anything but an initializer.
func (r *Role) Training() bool { return r.Step != api.StepDataset && r.Step != api.StepModel }

// Added reports whether the role comes from a plugin and not from the runtime.
func (r *Role) Added() bool { return r.index < 0 }

// RunsProgram reports whether the role gets the command of the job's trainer.
func (r *Role) RunsProgram() bool { return r.usesTrainer }

// PassOnDependencies is for a role that is left out. A job that waited for it then waits for what it would have, such as the initializers.
func (r *Role) PassOnDependencies(job *jobset.ReplicatedJob) {
	waitsFor := func(name string) bool {
		return slices.ContainsFunc(job.DependsOn, func(d jobset.DependsOn) bool { return d.Name == name })
	}
	for _, dependency := range r.Job.DependsOn {
		if waitsFor(r.Name) && !waitsFor(dependency.Name) {
			job.DependsOn = append(job.DependsOn, dependency)
		}
	}
}

// Pod returns the role's pod template.
func (r *Role) Pod() *corev1.PodTemplateSpec { return &r.Job.Template.Spec.Template }

// Main returns the role's main container.
func (r *Role) Main() *corev1.Container { return MainContainer(&r.Pod().Spec) }

// MainContainer returns the container named node, or else the first.
func MainContainer(pod *corev1.PodSpec) *corev1.Container {
	i := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == mainContainerName })
	return &pod.Containers[max(i, 0)]
}

// Containers returns every container of a pod, init containers first.
func Containers(pod *corev1.PodSpec) []*corev1.Container {
	return append(lo.ToSlicePtr(pod.InitContainers), lo.ToSlicePtr(pod.Containers)...)
}

// ContainerNamed returns a pod's container or init container of this name, or nil.
func ContainerNamed(pod *corev1.PodSpec, name string) *corev1.Container {
	return lo.FindOrElse(Containers(pod), nil, func(container *corev1.Container) bool { return container.Name == name })
}

// GatedIn is Gated for one attempt. Where programs restart in place, a Job has to outlive any one of its pods.
func (p *Plan) GatedIn(attempt Attempt, role *Role) bool {
	return p.Gated(role) || attempt.InPlace && role.Training()
}

// Gated reports whether Trainyard lets this role's pods start one by one, by removing a scheduling gate, in every attempt.
//
// One failed Job fails the whole JobSet. Where a pod's failure always ends the attempt, that is just
// what is wanted. Everywhere else the role's Jobs must never fail, and then only a gate keeps them from
// starting replacements that nobody asked for. A role of several Jobs is gated too, as is one that asks for more than its
// index: a template can't add or compare, so such values are written when the gate is removed.
func (p *Plan) Gated(role *Role) bool {
	if role.Job.Replicas > 1 || role.ReadsAnnotation(GlobalIndexAnnotation) || role.ReadsAnnotation(FirstAnnotation) {
		return true
	}
	if !p.ManagesRestarts || !role.Training() {
		return false
	}
	return role.Restart.Scope != api.ScopeAll || role.Regroups || !p.Decisive(role) || role.FinishTimeout > 0
}

// ReadsAnnotation reports whether a variable of the role's pods takes its value from this annotation of theirs.
func (r *Role) ReadsAnnotation(key string) bool {
	path := "metadata.annotations['" + key + "']"
	return slices.ContainsFunc(Containers(&r.Pod().Spec), func(container *corev1.Container) bool {
		return slices.ContainsFunc(container.Env, func(variable corev1.EnvVar) bool {
			source := variable.ValueFrom
			return source != nil && source.FieldRef != nil && source.FieldRef.FieldPath == path
		})
	})
}

// Decisive reports whether the job fails as soon as any one pod of the role has failed for good.
func (p *Plan) Decisive(role *Role) bool {
	if !role.Training() {
		return true
	}
	return role.Fail == api.EndingAny && (p.Ending.Fail == api.EndingAny || p.Ending.Fail == api.EndingRank0 && role == p.Leader)
}
