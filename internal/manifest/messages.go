package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/trainyard-dev/trainyard/internal/quantity"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// word restates a validator's error without its repetitions.
func word(err *field.Error) plan.Fault {
	fault := plan.Fault{Field: err.Field, Message: strings.TrimPrefix(err.ErrorBody(), "Invalid value: ")}
	subject, demand, ofSchema := strings.Cut(err.Detail, " in body ")
	_, number, ofFormat := strings.Cut(err.Detail, " format")
	switch atRoot := err.Field == (*field.Path)(nil).String(); {
	case ofSchema && err.Type == field.ErrorTypeTypeInvalid:
		fault.Message = strings.Replace(strings.ReplaceAll(demand, `"`, ""), ": ", ", not ", 1)
		if strings.Contains(demand, "string:") && err.BadValue != "object" && err.BadValue != "array" {
			fault.Message += "; put the value in quotes"
		} else if err.BadValue == "string" && (strings.Contains(demand, "integer:") || strings.Contains(demand, "boolean:")) {
			fault.Message += "; write it without quotes"
		}
	case ofSchema && strings.Contains(demand, "[KMGTPE]i"):
		fault.Message = fmt.Sprintf("%.80q %v", err.BadValue, quantity.ErrInvalid)
	case ofSchema:
		fault.Message = fmt.Sprintf("is %v; it %s", err.BadValue, demand)
	case err.Type == field.ErrorTypeRequired && err.Detail == "":
		fault.Message = "is missing, and is required"
	// An error at the root has no path, and names in its text the field that it is about.
	case atRoot && ofFormat:
		_, fault.Field, _ = strings.Cut(number, " in ")
		fault.Message = "is not a whole number that the field can hold"
	case atRoot:
		subject, fault.Message, _ = strings.Cut(subject, " ")
		fault.Field = strings.Trim(subject, `"`)
	}
	return fault
}

// alternatives tells which fields there are where an unknown one stands.
func (d *definition) alternatives(path string) string {
	steps := strings.Split(path, ".")
	at := *d.structure
	for _, step := range steps[:len(steps)-1] {
		name, _, indexed := strings.Cut(step, "[")
		at = at.Properties[name]
		if indexed && at.Items != nil {
			at = *at.Items
		}
	}
	const fewEnough = 16
	names := slices.Sorted(maps.Keys(at.Properties))
	if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, steps[len(steps)-1]) }); i >= 0 {
		return "; write it as " + names[i]
	}
	if len(names) == 0 || len(names) > fewEnough || steps[0] == "metadata" {
		return "; check its spelling and indentation"
	}
	return "; the fields here are " + strings.Join(names, ", ")
}
