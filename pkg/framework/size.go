package framework

import (
	"strconv"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"github.com/trainyard-dev/trainyard/internal/limits"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// maxJobSetBytes keeps a JobSet's JSON well within the 1.5 MiB that etcd stores.
const maxJobSetBytes = 768 << 10

// FitsEnv requires that a program can be given a variable whose value is this long. If it can't, FitsEnv records
// a fault and returns false. Call it before building a value that grows with the number of pods.
func (b *Builder) FitsEnv(role *plan.Role, name string, length int) bool {
	if len(name)+len("=")+length <= limits.MaxString {
		return true
	}
	b.Refuse(b.Plan.SizePath(role), "%s would be longer than %d bytes (128 KiB), which is Linux's limit for one variable; "+
		"use fewer pods, a shorter job name or a shorter value", name, limits.MaxString+1)
	return false
}

// FitsJobSet requires that a JobSet can hold this many bytes. If it can't, FitsJobSet records a fault with the
// remedy and returns false. Call it before copying something large into many places.
func (b *Builder) FitsJobSet(bytes int, remedy string) bool {
	if bytes > maxJobSetBytes {
		b.Refuse(plan.JobPath(), "the JobSet would take %d KiB or more, and the limit is %d KiB; %s", bytes>>10, maxJobSetBytes>>10, remedy)
	}
	return bytes <= maxJobSetBytes
}

func (b *Builder) checkSize() {
	b.checkAnnotations("the JobSet", b.JobSet.Annotations)
	protobufBytes := 0
	for _, role := range b.roles {
		protobufBytes += b.Job(role).Template.Size()
		b.checkAnnotations("the Jobs of role "+strconv.Quote(role.Name), b.Job(role).Template.Annotations)
		b.checkAnnotations("the pods of role "+strconv.Quote(role.Name), b.Pod(role).Annotations)
		for _, container := range plan.Containers(&b.Pod(role).Spec) {
			for _, variable := range container.Env {
				b.FitsEnv(role, variable.Name, len(variable.Value))
			}
		}
	}
	// Roles share their strings, so the JSON can be many times the input. Don't encode it if protobuf is too large already.
	const remedy = "move long scripts and values to a ConfigMap, or use fewer pods where the framework lists them"
	if len(b.faults) > 0 || !b.FitsJobSet(protobufBytes, remedy) {
		return
	}
	// Don't encode it if it is sure to fit either. No field name or escape makes JSON this many times longer than protobuf.
	const maxGrowth = 64
	rest := *b.JobSet
	rest.Spec.ReplicatedJobs = nil
	if limits.JSONSize(&rest)+maxGrowth*protobufBytes > maxJobSetBytes {
		b.FitsJobSet(limits.JSONSize(b.JobSet), remedy)
	}
}

func (b *Builder) checkAnnotations(of string, annotations map[string]string) {
	if apivalidation.ValidateAnnotationsSize(annotations) != nil {
		b.Refuse(plan.JobPath(), "the annotations of %s are above Kubernetes' limit of 256 KiB; shorten them", of)
	}
}
