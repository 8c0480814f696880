package convert

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"

	"github.com/trainyard-dev/trainyard/internal/quantity"
)

// decode reads the source into a struct, warns of the fields that the struct lacks, and reports whether it could.
func (c *conversion) decode(into any) bool {
	c.faults = append(c.faults, quantity.Check(c.source.Object, into)...)
	if len(c.faults) > 0 {
		return false
	}
	text, err := json.Marshal(c.source.Object)
	var unknown []error
	if err == nil {
		unknown, err = strictjson.UnmarshalStrict(text, into, strictjson.DisallowUnknownFields)
	}
	if err != nil {
		c.refuseValue(reflect.TypeOf(into).Elem(), nil, c.source.Object, func(whole any) any { return whole })
	}
	for _, err := range unknown {
		if stray, ok := errors.AsType[strictjson.FieldError](err); ok {
			c.warn(field.NewPath(stray.FieldPath()), "is left out: the kind %s has no such field", c.source.GetKind())
		}
	}
	return err == nil
}

// refuseValue finds the smallest part of a value that can't be decoded, by trying each part alone. The decoder's
// errors lack map keys and indexes, and some have no path at all. enclose returns an object that holds only this value.
func (c *conversion) refuseValue(target reflect.Type, path *field.Path, value any, enclose func(any) any) (refused bool) {
	try := func(value any) error {
		// What was read from JSON can be written as JSON.
		text, _ := json.Marshal(enclose(value))
		return strictjson.UnmarshalCaseSensitivePreserveInts(text, reflect.New(target).Interface())
	}
	err := try(value)
	if err == nil {
		return false
	}
	switch value := value.(type) {
	case []any:
		if try([]any{}) == nil {
			for i, item := range value {
				if c.refuseValue(target, path.Index(i), item, func(item any) any { return enclose([]any{item}) }) {
					return true
				}
			}
		}
	case map[string]any:
		if try(map[string]any{}) == nil {
			for _, key := range slices.Sorted(maps.Keys(value)) {
				if c.refuseValue(target, path.Child(key), value[key], func(item any) any { return enclose(map[string]any{key: item}) }) {
					return true
				}
			}
		}
	}
	mistyped, isMistyped := errors.AsType[*json.UnmarshalTypeError](err)
	if !isMistyped {
		c.faults.Add(path, "is %s, which can't be read (%.200s); correct or remove it", describe(value), err)
		return true
	}
	wanted := map[reflect.Kind]string{
		reflect.String: "a string, in quotes", reflect.Bool: "true or false", reflect.Slice: "a list", reflect.Map: "an object", reflect.Struct: "an object",
	}[mistyped.Type.Kind()]
	c.faults.Add(path, "is %s; it must be %s", describe(value), cmp.Or(wanted, fmt.Sprintf("a whole number (%s)", mistyped.Type)))
	return true
}
