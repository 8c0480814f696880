// Package plan merges a TrainJob with its runtime into a Plan: the roles, sizes, resources and
// policies that everything else works from. It does no I/O and reads no clock.
package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Plan is a job merged with its runtime. Plugins shape it; after that it is only read.
//
// A Plan with Faults can't be built. It is still filled in as far as its input allows, so that the
// controller can see an attempt that has already started through to its end.
type Plan struct {
	// Job and Runtime are the input. Nothing may change them.
	Job     *api.TrainJob
	Runtime *Runtime
	// Abstract means that a runtime is being validated without a job, and Job is a placeholder. A plugin must
	// not refuse such a plan for lacking something that a job could supply.
	Abstract bool

	// Metadata and Template are the JobSet's metadata and spec. Template has no replicated jobs: Roles holds them.
	Metadata api.Metadata
	Template jobset.JobSetSpec
	Roles    []*Role

	// Trainer runs the job's program, Sized has the job's number of nodes, and Leader holds rank 0. They are usually
	// the same role. Trainer and Sized are nil if the runtime labels no role as the trainer.
	Trainer, Sized, Leader *Role
	// Framework names the plugin that connects the pods to each other, such as "torch". That plugin sets it.
	Framework string

	// RunPolicy is the job's run policy merged over the runtime's, without defaults. Elastic and Ending have the
	// defaults applied. The restart policy, priority class and scheduler are not here: each role has its own.
	RunPolicy api.RunPolicy
	Elastic   Elastic
	Ending    Ending
	// ManagesRestarts is set by the restart plugin when Trainyard answers failures itself. Otherwise the JobSet keeps
	// the template's own failurePolicy and back-off limits, and Trainyard follows it.
	ManagesRestarts bool
	// WhyNewPods is set by the restart plugin if a role can't restart in place, though its policy allows that.
	WhyNewPods string
	// Workspace is nil if the job has none.
	Workspace *api.Workspace
	Agent     Agent
	// Gang names the gang scheduler, if there is one.
	Gang string

	// Incomplete means that a plugin failed, and the plan was made without it. Such a plan has a fault.
	Incomplete bool
	Faults     Faults
	Warnings   []string
	// overLimits means that the input was too large to merge. Further faults would be side effects of that, and are dropped.
	overLimits bool
}

// Agent is set by the agent plugin.
type Agent struct {
	// Image is empty if no role has the agent. AvailableImage is the one that a role would get it from.
	Image, AvailableImage string
	// Reason and Message are about the first training role that has none. They are empty if all have.
	Reason, Message string
	// OutputIsScratch means that a role's output folder ends with its pod.
	OutputIsScratch bool
	// WatchesDownloadsClaim means that the job's claim was made only for its downloads, and that every container which
	// could write anything else there has the agent.
	WatchesDownloadsClaim bool
}

// Ending is how a job ends. A zero limit is no limit.
type Ending struct {
	Complete, Fail api.EndingPolicy
	// TemplateSucceeds means that the complete policies restate the template's own successPolicy.
	TemplateSucceeds bool

	TimeLimit, StartTimeout, ActiveDeadline time.Duration

	// KeepPods keeps finished pods after the job ends. The pods are deleted JobSetTTL after the end, and the job TTL after it.
	KeepPods       bool
	TTL, JobSetTTL *time.Duration
}

// New merges a job with its runtime. It changes neither.
func New(job *api.TrainJob, runtime *Runtime) *Plan {
	return (&Plan{Job: job, Runtime: runtime}).mergeAll()
}

// ForRuntime merges a runtime with an empty job, in order to validate the runtime. The plan is Abstract.
func ForRuntime(runtime *Runtime) *Plan {
	return (&Plan{Job: &api.TrainJob{ObjectMeta: metav1.ObjectMeta{Name: "j"}}, Runtime: runtime, Abstract: true}).mergeAll()
}

func (p *Plan) mergeAll() *Plan {
	template := &api.JobSetTemplate{}
	p.checkInputSize()
	if !p.overLimits {
		template = p.Runtime.Spec.Template.DeepCopy()
	}
	p.Metadata, p.Template = template.Metadata, template.Spec
	p.Template.ReplicatedJobs = nil
	for _, patch := range p.templatePatches() {
		mergeMetadata(&p.Metadata.Labels, &p.Metadata.Annotations, patch.Metadata)
	}
	p.mergeRunPolicy()
	p.mergeWorkspace()

	for i := range template.Spec.ReplicatedJobs {
		role := newRole(template.Spec.ReplicatedJobs[i])
		role.index = i
		p.Roles = append(p.Roles, role)
	}
	p.Trainer = p.Step(api.StepTrainer)
	p.Sized, p.Leader = p.Trainer, cmp.Or(p.Trainer, lo.FindOrElse(p.Roles, nil, (*Role).Training))
	for _, role := range p.Roles {
		p.mergeRole(role)
	}
	return p
}

// Role returns the role of that name, or nil.
func (p *Plan) Role(name string) *Role {
	return lo.FindOrElse(p.Roles, nil, func(r *Role) bool { return r.Name == name })
}

// Step returns the role whose api.StepLabel has that value, or nil.
func (p *Plan) Step(step string) *Role {
	return lo.FindOrElse(p.Roles, nil, func(r *Role) bool { return r.Step == step })
}

// TrainingRoles returns the roles that have pods and are not initializers.
func (p *Plan) TrainingRoles() []*Role {
	return lo.Filter(p.Roles, func(r *Role, _ int) bool { return r.Training() && r.Pods != 0 })
}

// UseFramework sets Framework to the name of a field of mlPolicy. If the runtime has no trainer role, it also records
// a fault and returns false.
func (p *Plan) UseFramework(name string) bool {
	p.Framework = name
	return p.NeedTrainer(p.RuntimePath("mlPolicy", name))
}

// PrependRole adds a role ahead of the runtime's, and merges the job's settings into it like any other.
func (p *Plan) PrependRole(template jobset.ReplicatedJob) *Role {
	role := newRole(template)
	p.Roles = slices.Insert(p.Roles, 0, role)
	p.mergeRole(role)
	return role
}

// SetSized gives the job's number of nodes to a role other than the trainer. That role gets all of the job's program
// but its command and arguments. If trainerIsNode is set, the trainer's pod counts as one of the nodes and has a node's resources.
//
// Both roles are merged again, so call this before changing either.
func (p *Plan) SetSized(sized *Role, trainerIsNode bool) {
	p.Sized = sized
	p.Trainer.countsAsNode = trainerIsNode && sized != p.Trainer
	for _, role := range []*Role{p.Trainer, sized} {
		dependencies := role.Job.DependsOn
		p.mergeRole(role)
		role.Job.DependsOn = dependencies
	}
}

// IsNode reports whether a role's pods count as the job's nodes.
func (p *Plan) IsNode(role *Role) bool { return role == p.Sized || role.countsAsNode }

// Nodes is the size that the job starts at.
func (p *Plan) Nodes() int32 {
	switch {
	case p.Sized == nil:
		return 0
	case p.Sized.startsEmpty:
		return p.OtherNodes()
	}
	return p.Sized.Pods + p.OtherNodes()
}

// SetNodes changes the size that the job starts at.
func (p *Plan) SetNodes(nodes int32) {
	pods := p.SizedPods(nodes)
	p.Sized.Pods, p.Sized.startsEmpty = max(pods, 1), pods == 0
}

// SizedPods is the number of the sized role's pods in a job of that many nodes. It is 0 if the trainer's pod is
// the only node. An elastic job always has at least 1, because its quota and placement are scaled up from that pod's.
func (p *Plan) SizedPods(nodes int32) int32 {
	if nodes == 1 && p.OtherNodes() == 1 && !p.Elastic.Enabled() {
		return 0
	}
	return max(nodes-p.OtherNodes(), 1)
}

// OtherNodes is how many of the job's nodes are not pods of the sized role: 1 if the trainer's pod is a node, and else 0.
func (p *Plan) OtherNodes() int32 {
	if p.Trainer != nil && p.Trainer.countsAsNode {
		return 1
	}
	return 0
}

// TrainerSpec returns the job's spec.trainer, or an empty one.
func (p *Plan) TrainerSpec() *api.Trainer { return cmp.Or(p.Job.Spec.Trainer, &api.Trainer{}) }

// MLPolicy returns the runtime's mlPolicy, or an empty one.
func (p *Plan) MLPolicy() *api.MLPolicy { return cmp.Or(p.Runtime.Spec.MLPolicy, &api.MLPolicy{}) }

// JobPath is the path of a field in the job's spec.
func JobPath(names ...string) *field.Path { return field.NewPath("spec", names...) }

// RuntimePath is the path of a field in the runtime's spec. It starts with "runtime", unless the plan is Abstract.
func (p *Plan) RuntimePath(names ...string) *field.Path {
	if p.Abstract {
		return field.NewPath("spec", names...)
	}
	return field.NewPath("runtime.spec", names...)
}

// RolePath is the path of a role's replicated job in the runtime.
func (p *Plan) RolePath(role *Role) *field.Path {
	path := p.RuntimePath("template", "spec", "replicatedJobs")
	if role.Added() {
		return path.Key(role.Name)
	}
	return path.Index(role.index)
}
