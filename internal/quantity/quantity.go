// Package quantity checks resource quantities in untrusted input before Kubernetes' own parser sees them.
// That parser takes hours over a value such as 1e-999999999.
package quantity

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
	jsonfields "k8s.io/apimachinery/third_party/forked/golang/json"
	kubejson "sigs.k8s.io/json"

	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// ErrInvalid is worded to follow the text that it is about.
var ErrInvalid = errors.New("is not a quantity, such as 2, 500m or 4Gi")

// These limits are as strict as the CRDs' pattern for a quantity.
const maxLength = 70

var longExponent = regexp.MustCompile(`[eE][+-]?[0-9]{3}`)

// Parse is resource.ParseQuantity for untrusted text.
func Parse(text string) (resource.Quantity, error) {
	if len(text) <= maxLength && !longExponent.MatchString(text) {
		if quantity, err := resource.ParseQuantity(text); err == nil {
			return quantity, nil
		}
	}
	return resource.Quantity{}, ErrInvalid
}

// Check names each bad quantity in an unstructured value that is about to be decoded into a Go type.
// The type says which strings are quantities: elsewhere, the same text can be the hash of a commit.
func Check(value, into any) plan.Faults {
	var faults plan.Faults
	checkValue(&faults, nil, value, reflect.TypeOf(into))
	return faults
}

func checkValue(faults *plan.Faults, path *field.Path, value any, goType reflect.Type) {
	for goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	switch value := value.(type) {
	case string:
		if goType != reflect.TypeFor[resource.Quantity]() {
			return
		}
		if _, err := Parse(strings.TrimSpace(value)); err != nil {
			faults.Add(path, "%.80q %v", value, err)
		}
	case []any:
		for i := 0; i < len(value) && goType.Kind() == reflect.Slice; i++ {
			checkValue(faults, path.Index(i), value[i], goType.Elem())
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if goType.Kind() == reflect.Map {
				checkValue(faults, path.Child(name), value[name], goType.Elem())
			} else if member, _, _, unknown := jsonfields.LookupPatchMetadataForStruct(goType, name); unknown == nil {
				checkValue(faults, path.Child(name), value[name], member)
			}
		}
	}
}

// Unmarshal is json.Unmarshal for a job or a runtime that no CRD's schema has checked.
func Unmarshal(text []byte, into any) error {
	var value any
	if err := kubejson.UnmarshalCaseSensitivePreserveInts(text, &value); err != nil {
		return err
	}
	if err := Check(value, into).Err(); err != nil {
		return err
	}
	// Only what was checked is decoded. The text may hold more, in a repeated key or in the digits of a number.
	checked, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return json.Unmarshal(checked, into)
}
