package plan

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
)

// ErrNotQuantity follows the text that it is about.
var ErrNotQuantity = errors.New("is not a quantity, such as 2, 500m or 4Gi")

// These are as strict as the CRDs' pattern for a quantity.
const maxQuantityLength = 70

var longExponent = regexp.MustCompile(`[eE][+-]?[0-9]{3}`)

// ParseQuantity is for untrusted text. Kubernetes' own parser takes hours over 1e-999999999.
func ParseQuantity(text string) (resource.Quantity, error) {
	if len(text) <= maxQuantityLength && !longExponent.MatchString(text) {
		if quantity, err := resource.ParseQuantity(text); err == nil {
			return quantity, nil
		}
	}
	return resource.Quantity{}, ErrNotQuantity
}

// CheckQuantities names each bad quantity in an unstructured value that is about to be decoded into a Go type.
// It goes by the type, since the same text elsewhere can be a commit's hash.
func CheckQuantities(value, into any) Faults {
	var faults Faults
	checkQuantities(&faults, nil, value, reflect.TypeOf(into))
	return faults
}

func checkQuantities(faults *Faults, path *field.Path, value any, goType reflect.Type) {
	for goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	switch value := value.(type) {
	case string:
		if goType != reflect.TypeFor[resource.Quantity]() {
			return
		}
		if _, err := ParseQuantity(strings.TrimSpace(value)); err != nil {
			faults.Add(path, "%.80q %v", value, err)
		}
	case []any:
		for i := 0; i < len(value) && goType.Kind() == reflect.Slice; i++ {
			checkQuantities(faults, path.Index(i), value[i], goType.Elem())
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if goType.Kind() == reflect.Map {
				checkQuantities(faults, path.Child(name), value[name], goType.Elem())
			} else if member, _, _, unknown := jsonfields.LookupPatchMetadataForStruct(goType, name); unknown == nil {
				checkQuantities(faults, path.Child(name), value[name], member)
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
	if err := CheckQuantities(value, into).Err(); err != nil {
		return err
	}
	// Only what was checked is decoded. The text may hold more, in a repeated key or in the digits of a number.
	checked, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return json.Unmarshal(checked, into)
}
