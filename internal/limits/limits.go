// Package limits holds the limits on the size of a spec that several packages enforce, and measures values against them.
package limits

import (
	"encoding/json"
	"math"
	"reflect"

	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	// MaxRoles is the most roles of a job, initializers included.
	MaxRoles = 32
	// MaxEntries is the most entries in all lists and maps of one spec together. Merging by name takes quadratic time.
	MaxEntries = 10000
	// MaxString is the longest argument, or NAME=value, that Linux passes to a program: MAX_ARG_STRLEN less a NUL.
	MaxString = 128<<10 - 1
	// maxQuantity is Kubernetes' own limit, though its parser takes any exponent.
	maxQuantity = math.MaxInt64
)

// Size describes a Go value and everything inside it.
type Size struct {
	// Entries counts the entries of all lists and maps.
	Entries int
	// HasHugeQuantity means that a quantity is above 2^63. Comparing 1e999999999 with another would write out all its digits.
	HasHugeQuantity bool
}

// Measure returns the Size of a value.
func Measure(value any) Size {
	var size Size
	size.add(reflect.ValueOf(value))
	return size
}

func (s *Size) add(value reflect.Value) {
	switch value.Kind() {
	case reflect.Pointer:
		s.add(value.Elem())
	case reflect.Slice:
		s.Entries += value.Len()
		for i := range value.Len() {
			s.add(value.Index(i))
		}
	case reflect.Map:
		s.Entries += value.Len()
		for entry := value.MapRange(); entry.Next(); {
			s.add(entry.Value())
		}
	case reflect.Struct:
		if value.Type() == reflect.TypeFor[resource.Quantity]() {
			quantity := value.Interface().(resource.Quantity)
			// Zero with a huge exponent comes out as NaN.
			amount := math.Abs(quantity.AsApproximateFloat64())
			s.HasHugeQuantity = s.HasHugeQuantity || amount > maxQuantity || math.IsNaN(amount)
			return
		}
		for i := range value.NumField() {
			if member := value.Field(i); member.CanInterface() {
				s.add(member)
			}
		}
	}
}

// JSONSize is the length of an API object's JSON.
func JSONSize(object any) int {
	// API types always encode.
	text, _ := json.Marshal(object)
	return len(text)
}
