// Package plan merges a TrainJob with its runtime into a Plan: the roles, sizes, resources and
// policies that everything else works from. It does no I/O and reads no clock.
package plan

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Plan is a job merged with its runtime. Plugins shape it; after that it is only read.
//
// A Plan with Faults can't be built, but is as whole as its input allows, so that an attempt which
// is already live can still be followed to its end.
type Plan struct {
	// Job and Runtime are the input. Nothing may change them.
	Job     *api.TrainJob
	Runtime *Runtime
	// Abstract is set when a runtime is checked on its own. What a job could supply may be missing.
	Abstract bool

	// Metadata and Template are the JobSet's, apart from its replicated jobs, which are the Roles.
	Metadata api.Metadata
	Template jobset.JobSetSpec
	Roles    []*Role

	// Trainer runs the job's program, Sized has the job's number of nodes, and Leader holds rank 0.
	// The first two are nil if the runtime marks no role as the trainer.
	Trainer, Sized, Leader *Role
	// Framework is set by the plugin that wires the pods together.
	Framework string

	// RunPolicy is merged but not defaulted. Elastic and Ending are the settled forms. Its restart,
	// priority class and scheduler are merged into each role instead.
	RunPolicy api.RunPolicy
	Elastic   Elastic
	Ending    Ending
	// Workspace is nil if the job has none.
	Workspace *api.Workspace
	// Gang names the gang scheduler, if there is one.
	Gang string

	Faults   Faults
	Warnings []string
	// tooBulky means that the input was refused unmerged. Any further fault would only follow from that.
	tooBulky bool
}

// Ending is how a job ends. A zero limit is no limit.
type Ending struct {
	Complete, Fail api.EndingPolicy
	// TemplateRestarts leaves faults to the template's own failurePolicy.
	TemplateRestarts bool
	// TemplateSucceeds means that the complete policies restate the template's own successPolicy.
	TemplateSucceeds bool

	TimeLimit, StartTimeout, ActiveDeadline time.Duration

	// KeepPods keeps finished pods after the end. JobSetTTL removes them, and TTL the job, that much later.
	KeepPods       bool
	TTL, JobSetTTL *time.Duration
}

// New merges a job with its runtime. It changes neither.
func New(job *api.TrainJob, runtime *Runtime) *Plan {
	return (&Plan{Job: job, Runtime: runtime}).mergeAll()
}

// ForRuntime merges a runtime with the least job that could name it, in order to check the runtime.
func ForRuntime(runtime *Runtime) *Plan {
	return (&Plan{Job: &api.TrainJob{ObjectMeta: metav1.ObjectMeta{Name: "j"}}, Runtime: runtime, Abstract: true}).mergeAll()
}

func (p *Plan) mergeAll() *Plan {
	template := &api.JobSetTemplate{}
	if p.checkBulk(); !p.tooBulky {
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
	p.Sized, p.Leader = p.Trainer, p.Trainer
	for _, role := range p.Roles {
		p.merge(role)
		if p.Leader == nil && role.Training() {
			p.Leader = role
		}
	}
	return p
}

// Role returns the role of that name, or nil.
func (p *Plan) Role(name string) *Role {
	return p.find(func(r *Role) bool { return r.Name == name })
}

// Step returns the role whose api.StepLabel has that value, or nil.
func (p *Plan) Step(step string) *Role {
	return p.find(func(r *Role) bool { return r.Step == step })
}

func (p *Plan) find(match func(*Role) bool) *Role {
	if i := slices.IndexFunc(p.Roles, match); i >= 0 {
		return p.Roles[i]
	}
	return nil
}

// TrainingRoles returns the roles that have pods and are not initializers.
func (p *Plan) TrainingRoles() []*Role {
	return slices.DeleteFunc(slices.Clone(p.Roles), func(r *Role) bool { return !r.Training() || r.Pods == 0 })
}

// PrependRole adds a role ahead of the runtime's, and merges the job's settings into it like any other.
func (p *Plan) PrependRole(template jobset.ReplicatedJob) *Role {
	role := newRole(template)
	p.Roles = slices.Insert(p.Roles, 0, role)
	p.merge(role)
	return role
}

// SetSized makes another role than the trainer the sized one. It takes the job's image and env, but not
// its command. If trainerIsNode, the trainer's pod counts as one of the nodes and has a node's resources.
//
// Both roles are merged afresh, so call this before changing either.
func (p *Plan) SetSized(sized *Role, trainerIsNode bool) {
	p.Sized = sized
	p.Trainer.isNode = trainerIsNode && sized != p.Trainer
	for _, role := range []*Role{p.Trainer, sized} {
		dependencies := role.Job.DependsOn
		p.merge(role)
		role.Job.DependsOn = dependencies
	}
}

// IsNode reports whether a role's pods count as the job's nodes.
func (p *Plan) IsNode(role *Role) bool { return role == p.Sized || role.isNode }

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

// SizedPods is the number of the sized role's pods in a job of that many nodes. It is 0 where the trainer is the only
// node. An elastic job always has one, since its quota and its placement grow from that pod's.
func (p *Plan) SizedPods(nodes int32) int32 {
	if nodes == 1 && p.OtherNodes() == 1 && !p.Elastic.Enabled() {
		return 0
	}
	return max(nodes-p.OtherNodes(), 1)
}

// OtherNodes is how many of the job's nodes are not pods of the sized role.
func (p *Plan) OtherNodes() int32 {
	if p.Trainer != nil && p.Trainer.isNode {
		return 1
	}
	return 0
}

// TrainerSpec returns the job's spec.trainer, or an empty one.
func (p *Plan) TrainerSpec() *api.Trainer {
	if p.Job.Spec.Trainer == nil {
		return &api.Trainer{}
	}
	return p.Job.Spec.Trainer
}

// MLPolicy returns the runtime's mlPolicy, or an empty one.
func (p *Plan) MLPolicy() *api.MLPolicy {
	if p.Runtime.Spec.MLPolicy == nil {
		return &api.MLPolicy{}
	}
	return p.Runtime.Spec.MLPolicy
}

// JobPath is the path of a field in the job's spec.
func JobPath(names ...string) *field.Path { return field.NewPath("spec", names...) }

// RuntimePath is the path of a field in the runtime's spec. Among a job's faults it starts with "runtime".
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
