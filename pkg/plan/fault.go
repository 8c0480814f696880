package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Fault is one reason why a job can't be built.
type Fault struct {
	// Field is the path of what is wrong.
	Field string
	// Message says what is wrong and what to do.
	Message string
}

func (f Fault) String() string { return f.Field + ": " + f.Message }

// Faults is every reason why a job can't be built.
type Faults []Fault

// These limits keep the answer to hostile input short. Nobody fixes more faults than this at a time.
const (
	maxFaults      = 100
	maxFaultLength = 1000
)

func truncate(text string) string { return fmt.Sprintf("%.*s", maxFaultLength, text) }

// Add appends a fault, unless it is a duplicate or the list is full.
func (f *Faults) Add(path *field.Path, format string, args ...any) {
	if len(*f) > maxFaults {
		return
	}
	fault := Fault{Field: truncate(path.String()), Message: truncate(fmt.Sprintf(format, args...))}
	switch {
	case slices.Contains(*f, fault):
	case len(*f) == maxFaults:
		*f = append(*f, Fault{Field: fault.Field, Message: fmt.Sprintf("has a fault too; mend the first %d to see the rest", maxFaults)})
	default:
		*f = append(*f, fault)
	}
}

// Err returns the faults as one error with a line for each, or nil if there are none.
func (f Faults) Err() error {
	return errors.Join(lo.Map(f, func(fault Fault, _ int) error { return errors.New(fault.String()) })...)
}

// Refuse records a fault in the field at this path. The message should say what is wrong and what to do.
func (p *Plan) Refuse(path *field.Path, format string, args ...any) {
	if !p.overLimits {
		p.Faults.Add(path, format, args...)
	}
}

func (p *Plan) refuseEach(path *field.Path, problems []string) {
	for _, problem := range problems {
		p.Refuse(path, "%s", problem)
	}
}

// Warn records a warning for the user. The job can still be built.
func (p *Plan) Warn(path *field.Path, format string, args ...any) {
	warning := path.String() + ": " + fmt.Sprintf(format, args...)
	if !p.overLimits && !slices.Contains(p.Warnings, warning) {
		p.Warnings = append(p.Warnings, warning)
	}
}

// NoEffect records that a setting would do nothing. In the job, that is a fault. In the runtime it is only a
// warning, because the job's author can't remove the setting.
func (p *Plan) NoEffect(source Source, format string, args ...any) {
	if source.InJob {
		p.Refuse(source.Path, format, args...)
	} else {
		p.Warn(source.Path, format, args...)
	}
}

// RefuseUnknownRole records that a field names a role which the runtime lacks.
func (p *Plan) RefuseUnknownRole(path *field.Path, name string) {
	names := lo.Map(p.Roles, func(role *Role, _ int) string { return role.Name })
	slices.Sort(names)
	p.Refuse(path, "runtime %q has no role %q; it has %s", p.Runtime.Name, name, strings.Join(names, ", "))
}

// RefuseUnknownContainer records that a field names a container which is none of these containers of a role.
func (p *Plan) RefuseUnknownContainer(path *field.Path, role *Role, name string, containers []corev1.Container) {
	names := lo.Map(containers, func(container corev1.Container, _ int) string { return container.Name })
	p.Refuse(path, "role %q has no such container %q; it has %s", role.Name, name, cmp.Or(strings.Join(names, ", "), "none"))
}

// RefuseNumProcPerNode records a fault if the job sets trainer.numProcPerNode, for a plugin that has no use for it.
func (p *Plan) RefuseNumProcPerNode(format string, args ...any) {
	if p.TrainerSpec().NumProcPerNode != nil {
		p.Refuse(JobPath("trainer", "numProcPerNode"), format, args...)
	}
}

// NeedTrainer requires a trainer role for the field at this path. If the runtime has none, it records a fault and returns false.
func (p *Plan) NeedTrainer(path *field.Path) bool {
	if p.Trainer == nil {
		p.Refuse(path, "runtime %q has no trainer role; label one replicated job's template %s", p.Runtime.Name, trainerLabel)
	}
	return p.Trainer != nil
}
