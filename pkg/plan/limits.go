package plan

import (
	"math"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Limits on what is built. Each is far above what a real job needs.
const (
	maxPods      = 20000
	maxJobs      = 256
	maxProcesses = 4096
	// MaxRoles counts initializers too.
	MaxRoles = 32
	// MaxEntries counts all lists and maps of one spec together. Merging by name takes their square.
	MaxEntries = 10000
	// maxQuantity is Kubernetes' own, though its parser takes any exponent.
	maxQuantity = math.MaxInt64
)

// MaxString is the longest argument, or NAME=value, that Linux passes to a program: MAX_ARG_STRLEN less a NUL.
const MaxString = 128<<10 - 1

// checkBulk refuses input that would take too long even to merge.
func (p *Plan) checkBulk() {
	if roles := len(p.Runtime.Spec.Template.Spec.ReplicatedJobs); roles > MaxRoles {
		p.refuseRoles(roles)
	}
	p.checkBulkOf(p.RuntimePath(), reflect.ValueOf(&p.Runtime.Spec).Elem())
	p.checkBulkOf(JobPath(), reflect.ValueOf(&p.Job.Spec).Elem())
	p.tooBulky = len(p.Faults) > 0
}

func (p *Plan) refuseRoles(count int) {
	p.Refuse(p.RuntimePath("template", "spec", "replicatedJobs"), "has %d roles, initializers included; the limit is %d", count, MaxRoles)
}

func (p *Plan) checkBulkOf(path *field.Path, spec reflect.Value) {
	child := func(i int) *field.Path {
		name, _, _ := strings.Cut(spec.Type().Field(i).Tag.Get("json"), ",")
		return path.Child(name)
	}
	var total, most, largest int
	for i := range spec.NumField() {
		var size bulk
		size.add(spec.Field(i))
		if size.absurdQuantity {
			p.Refuse(child(i), "holds a quantity above 2^63, which Kubernetes can't count; check its exponent")
		}
		if total += size.entries; size.entries > most {
			most, largest = size.entries, i
		}
	}
	if total > MaxEntries {
		p.Refuse(child(largest), "brings the spec to %d entries in all of its lists and maps, and the limit is %d; "+
			"move long lists of variables to a ConfigMap", total, MaxEntries)
	}
}

// CountEntries returns what a value counts for against MaxEntries.
func CountEntries(value any) int {
	var size bulk
	size.add(reflect.ValueOf(value))
	return size.entries
}

// bulk is the measure of a value and of everything inside it.
type bulk struct {
	entries int
	// To compare 1e999999999 with another quantity is to write out its digits.
	absurdQuantity bool
}

func (b *bulk) add(value reflect.Value) {
	switch value.Kind() {
	case reflect.Pointer:
		b.add(value.Elem())
	case reflect.Slice:
		b.entries += value.Len()
		for i := range value.Len() {
			b.add(value.Index(i))
		}
	case reflect.Map:
		b.entries += value.Len()
		for entry := value.MapRange(); entry.Next(); {
			b.add(entry.Value())
		}
	case reflect.Struct:
		if value.Type() == reflect.TypeFor[resource.Quantity]() {
			quantity := value.Interface().(resource.Quantity)
			// Zero with such an exponent comes out as NaN.
			amount := math.Abs(quantity.AsApproximateFloat64())
			b.absurdQuantity = b.absurdQuantity || amount > maxQuantity || math.IsNaN(amount)
			return
		}
		for i := range value.NumField() {
			if member := value.Field(i); member.CanInterface() {
				b.add(member)
			}
		}
	}
}
