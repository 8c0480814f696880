package manifest

import (
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
)

// enoughErrors is more than are ever shown.
const enoughErrors = 300

// cappedValidator is the API server's check of a schema, which stops looking once it has enough errors.
// The library compares each error with all the earlier ones, which takes minutes for a long list.
type cappedValidator struct{ schema *spec.Schema }

func (c cappedValidator) Validate(value any, _ ...validation.ValidationOption) *validate.Result {
	var found int
	var withCap validate.Option
	child := func(schema *spec.Schema, root any, path string, formats strfmt.Registry) validate.ValueValidator {
		if found >= enoughErrors {
			schema = &spec.Schema{}
		}
		return countingValidator{validate.NewSchemaValidator(schema, root, path, formats, withCap), &found}
	}
	withCap = func(options *validate.SchemaValidatorOptions) {
		options.NewValidatorForIndex = func(_ int, schema *spec.Schema, root any, path string, formats strfmt.Registry, _ ...validate.Option) validate.ValueValidator {
			return child(schema, root, path, formats)
		}
		options.NewValidatorForField = func(_ string, schema *spec.Schema, root any, path string, formats strfmt.Registry, _ ...validate.Option) validate.ValueValidator {
			return child(schema, root, path, formats)
		}
	}
	return child(c.schema, nil, "", strfmt.Default).Validate(value)
}

type countingValidator struct {
	*validate.SchemaValidator
	found *int
}

func (c countingValidator) Validate(value any) *validate.Result {
	before := *c.found
	result := c.SchemaValidator.Validate(value)
	// The result includes the errors that the value's children have counted.
	*c.found = before + len(result.Errors)
	return result
}
