package framework

import (
	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"github.com/trainyard-dev/trainyard/internal/limits"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// maxJobSetBytes keeps a JobSet's JSON well within the 1.5 MiB that etcd stores.
const maxJobSetBytes = 768 << 10

// FitsEnv reports whether a variable whose value is this long can be passed to a program, and refuses
// the job if not. Call it before building a value that grows with the number of pods.
func (b *Builder) FitsEnv(role *plan.Role, name string, length int) bool {
	if len(name)+len("=")+length <= limits.MaxString {
		return true
	}
	b.Refuse(b.Plan.SizePath(role), "%s would be longer than %d bytes (128 KiB), which is Linux's limit for one variable; "+
		"use fewer pods, a shorter job name or a shorter value", name, limits.MaxString+1)
	return false
}

// FitsJobSet reports whether a JobSet can hold this many bytes, and refuses the job with the remedy if
// not. Call it before copying something large into many places.
func (b *Builder) FitsJobSet(bytes int, remedy string) bool {
	if bytes > maxJobSetBytes {
		b.Refuse(plan.JobPath(), "the JobSet would take %d KiB or more, and the limit is %d KiB; %s", bytes>>10, maxJobSetBytes>>10, remedy)
	}
	return bytes <= maxJobSetBytes
}

func (b *Builder) checkSize() {
	b.checkAnnotations("the JobSet", b.JobSet.Annotations)
	least := 0
	for _, role := range b.roles {
		least += b.Job(role).Template.Size()
		b.checkAnnotations("the Jobs of role "+role.Name, b.Job(role).Template.Annotations)
		b.checkAnnotations("the pods of role "+role.Name, b.Pod(role).Annotations)
		for _, container := range plan.Containers(&b.Pod(role).Spec) {
			for _, variable := range container.Env {
				b.FitsEnv(role, variable.Name, len(variable.Value))
			}
		}
	}
	// Roles share their strings, so the JSON can be many times the input. It is made only if it might fit.
	const remedy = "move long scripts and values to a ConfigMap"
	if len(b.faults) > 0 || !b.FitsJobSet(least, remedy) {
		return
	}
	// Nor is it made if it must. No field's name or escape makes JSON this many times longer than protobuf.
	const mostGrowth = 64
	rest := *b.JobSet
	if rest.Spec.ReplicatedJobs = nil; limits.JSONSize(&rest)+mostGrowth*least > maxJobSetBytes {
		b.FitsJobSet(limits.JSONSize(b.JobSet), remedy)
	}
}

func (b *Builder) checkAnnotations(of string, annotations map[string]string) {
	if apivalidation.ValidateAnnotationsSize(annotations) != nil {
		b.Refuse(plan.JobPath(), "the annotations of %s are above Kubernetes' limit of 256 KiB; shorten them", of)
	}
}
