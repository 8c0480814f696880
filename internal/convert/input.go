package convert

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/trainyard-dev/trainyard/internal/manifest"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// input indexes the documents that a job's pods may depend on: ConfigMaps by their name, and Services by that of the job that they select.
type input struct {
	documents map[inputKey][]*manifest.Document
	// searched counts the bytes of ConfigMaps that have been searched for pods' names.
	searched *int
}

// maxSearched bounds that work. A ConfigMap is searched several times for each container that uses it.
const maxSearched = 256 << 20

type inputKey struct{ kind, name string }

func newInput(documents []*manifest.Document) input {
	return input{searched: new(0), documents: lo.GroupBy(documents, func(document *manifest.Document) inputKey {
		key := inputKey{document.GroupVersionKind().GroupKind().String(), document.GetName()}
		if key.kind == "Service" {
			key.name, _ = mapAt(document.Object, "spec", "selector")[jobNameLabel].(string)
		}
		return key
	})}
}

// find returns the documents that may end up in a namespace. Any may, where either has none written.
func (in input) find(kind, name, namespace string) []*manifest.Document {
	return lo.Filter(in.documents[inputKey{kind, name}], func(document *manifest.Document, _ int) bool {
		return namespace == "" || document.GetNamespace() == "" || document.GetNamespace() == namespace
	})
}

// kindInText finds a manifest that is held as a string, as in an Argo Workflow.
var kindInText = sync.OnceValue(func() *regexp.Regexp {
	kinds := lo.Map(slices.Collect(maps.Keys(converters)), func(kind schema.GroupVersionKind, _ int) string { return kind.Kind })
	return regexp.MustCompile(`\bkind["']?: *["']?(` + strings.Join(kinds, "|") + `)\b`)
})

// warnOfJobsInside tells of the jobs that a document holds or refers to, and of the old labels that it selects by, if it is passed through.
func (c *conversion) warnOfJobsInside(document *manifest.Document) {
	warnOfLabel := func(path *field.Path, key string) {
		if isLostLabel(key) {
			c.warn(path, "names the label %s, which the pods of a converted job may lack; select them by %s, %s and %s", key, jobNameLabel, replicaTypeLabel, indexLabel)
		}
	}
	var visit func(*field.Path, any)
	visit = func(path *field.Path, value any) {
		switch value := value.(type) {
		case []any:
			for i, item := range value {
				visit(path.Index(i), item)
			}
		case map[string]any:
			if kind := kindOf(value); versionsOf(kind) != nil {
				c.warn(path, "holds or names a %s, which is not converted there and still needs its operator; convert that job as a document of its own", kind.Kind)
				return
			}
			for _, key := range slices.Sorted(maps.Keys(value)) {
				warnOfLabel(path, key)
				visit(path.Child(key), value[key])
			}
		case string:
			warnOfLabel(path, value)
			if match := kindInText().FindStringSubmatch(value); match != nil && !strings.Contains(value, api.GroupVersion.String()) {
				c.warn(path, "holds the text of a %s, which is not converted there and still needs its operator; convert that job as a document of its own", match[1])
			} else if trainerAPI.MatchString(value) {
				c.warn(path, "names the API group %s, where a converted job won't be found; write %s", trainerGroup, api.GroupVersion.Group)
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(document.Object)) {
		if key != "metadata" && key != "status" {
			visit(field.NewPath(key), document.Object[key])
		}
	}
}

func kindOf(object map[string]any) schema.GroupKind {
	apiVersion, _ := object["apiVersion"].(string)
	kind, _ := object["kind"].(string)
	return schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind()
}
