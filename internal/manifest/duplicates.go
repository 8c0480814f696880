package manifest

import (
	"errors"
	"strings"

	"github.com/samber/lo"
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/json"

	"github.com/trainyard-dev/trainyard/pkg/plan"
)

func jsonDuplicates(errs []error) plan.Faults {
	var faults plan.Faults
	for _, err := range errs {
		if duplicate, ok := errors.AsType[json.FieldError](err); ok {
			faults.Add(field.NewPath(duplicate.FieldPath()), "duplicate field; keep one")
		}
	}
	return faults
}

// yamlDuplicates walks the syntax tree, because Kubernetes' strict YAML decoder also refuses a key that
// overrides one merged in with "<<", which kubectl accepts.
func yamlDuplicates(root *yaml.Node, linesAbove int) plan.Faults {
	var faults plan.Faults
	var walk func(*field.Path, *yaml.Node)
	walk = func(path *field.Path, node *yaml.Node) {
		lines := map[string]int{}
		for i, child := range node.Content {
			switch {
			case node.Kind == yaml.DocumentNode:
				walk(path, child)
			case node.Kind == yaml.SequenceNode:
				walk(path.Index(i), child)
			case i%2 == 1:
				key := node.Content[i-1]
				if first, seen := lines[key.Value]; seen && key.Tag != "!!merge" {
					faults.Add(path.Child(key.Value), "duplicate field, on lines %d and %d; keep one", linesAbove+first, linesAbove+key.Line)
				}
				lines[key.Value] = key.Line
				walk(path.Child(key.Value), child)
			}
		}
	}
	walk(nil, root)
	return faults
}

// below returns the faults under a path, relative to it.
func below(faults plan.Faults, path string) plan.Faults {
	return lo.FilterMap(faults, func(fault plan.Fault, _ int) (plan.Fault, bool) {
		rest, isBelow := strings.CutPrefix(fault.Field, path+".")
		return plan.Fault{Field: rest, Message: fault.Message}, isBelow
	})
}
