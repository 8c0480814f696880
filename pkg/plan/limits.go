package plan

import (
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/trainyard-dev/trainyard/internal/limits"
)

// Limits on what is built. Each is far above what a real job needs.
const (
	maxPods      = 20000
	maxJobs      = 256
	maxProcesses = 4096
)

// checkInputSize refuses a job or a runtime that is so large that merging it would take too long.
func (p *Plan) checkInputSize() {
	if roles := len(p.Runtime.Spec.Template.Spec.ReplicatedJobs); roles > limits.MaxRoles {
		p.refuseTooManyRoles(roles)
	}
	p.checkSpecSize(p.RuntimePath(), reflect.ValueOf(&p.Runtime.Spec).Elem())
	p.checkSpecSize(JobPath(), reflect.ValueOf(&p.Job.Spec).Elem())
	p.overLimits = len(p.Faults) > 0
}

func (p *Plan) refuseTooManyRoles(count int) {
	p.Refuse(p.RuntimePath("template", "spec", "replicatedJobs"), "has %d roles, initializers included; the limit is %d", count, limits.MaxRoles)
}

// checkSpecSize blames the largest field of a spec that has too many entries.
func (p *Plan) checkSpecSize(path *field.Path, spec reflect.Value) {
	child := func(i int) *field.Path {
		name, _, _ := strings.Cut(spec.Type().Field(i).Tag.Get("json"), ",")
		return path.Child(name)
	}
	var total, most, largest int
	for i := range spec.NumField() {
		size := limits.Measure(spec.Field(i).Interface())
		if size.HasHugeQuantity {
			p.Refuse(child(i), "holds a quantity above 2^63, which Kubernetes can't count; check its exponent")
		}
		total += size.Entries
		if size.Entries > most {
			most, largest = size.Entries, i
		}
	}
	if total > limits.MaxEntries {
		p.Refuse(child(largest), "brings the spec to %d entries in all of its lists and maps, and the limit is %d; "+
			"move long lists of variables to a ConfigMap", total, limits.MaxEntries)
	}
}
