package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

// Tidy returns a typed object as someone would write it: with no status, and none of the nulls and
// empty structs that Go's types add.
func Tidy(object runtime.Object) (*unstructured.Unstructured, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object.DeepCopyObject())
	if err != nil {
		return nil, err
	}
	delete(fields, "status")
	tidy(fields)
	return &unstructured.Unstructured{Object: fields}, nil
}

func tidy(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			tidy(item)
		}
	case map[string]any:
		for name, child := range value {
			tidy(child)
			// Elsewhere an empty object means something, as in emptyDir: {}.
			fields, isObject := child.(map[string]any)
			if child == nil || isObject && len(fields) == 0 && (name == "metadata" || name == "resources" || name == "status") {
				delete(value, name)
			}
		}
	}
}

// Marshal returns objects as YAML documents or, in the format "json", as a List.
func Marshal(objects []*unstructured.Unstructured, format string) ([]byte, error) {
	var text bytes.Buffer
	switch format {
	case "json":
		encoder := json.NewEncoder(&text)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		items := lo.Map(objects, func(object *unstructured.Unstructured, _ int) any { return object.Object })
		err := encoder.Encode(map[string]any{"apiVersion": "v1", "kind": "List", "items": items})
		return text.Bytes(), err
	case "yaml":
		for i, object := range objects {
			document, err := yaml.Marshal(object.Object)
			if err != nil {
				return nil, err
			}
			if i > 0 {
				text.WriteString("---\n")
			}
			text.Write(document)
		}
		return text.Bytes(), nil
	}
	return nil, fmt.Errorf("%q is not an output format; use yaml or json", format)
}
