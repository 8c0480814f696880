package inputs

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/trainyard-dev/trainyard/internal/manifest"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Place is a value in a document, and a way to replace it.
type Place struct {
	Path  *field.Path
	Value any
	Set   func(any)
}

// Places returns every place below a value that was decoded from JSON, in a fixed order.
func Places(path *field.Path, value any) []Place {
	var places []Place
	add := func(path *field.Path, child any, set func(any)) {
		places = append(append(places, Place{path, child, set}), Places(path, child)...)
	}
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			add(path.Child(key), value[key], func(v any) { value[key] = v })
		}
	case []any:
		for i := range value {
			add(path.Index(i), value[i], func(v any) { value[i] = v })
		}
	}
	return places
}

// OddValues are worth grafting anywhere.
var OddValues = []string{`null`, `""`, `0`, `-1`, `2147483647`, `1.5`, `true`, `[null]`, `[]`, `{}`, `Odd_name.`}

// Graft sets the place to what the text says in JSON, or else to the text.
func (p Place) Graft(text string) {
	var value any
	if json.Unmarshal([]byte(text), &value) != nil {
		value = text
	}
	p.Set(value)
}

// FromManifests returns an input for each TrainJob, and for each runtime with a job that only names it.
func FromManifests(documents []*manifest.Document) [][]byte {
	runtimes := map[string]any{}
	var texts [][]byte
	for _, d := range documents {
		if d.Ours() && d.GetKind() != api.TrainJobKind {
			runtimes[d.GetName()] = d.Object["spec"]
			texts = append(texts, must(json.Marshal(map[string]any{
				"job": api.TrainJobSpec{RuntimeRef: api.RuntimeRef{Name: "custom"}}, "runtime": d.Object["spec"],
			})))
		}
	}
	for _, d := range documents {
		if d.Ours() && d.GetKind() == api.TrainJobKind {
			spec, _ := d.Object["spec"].(map[string]any)
			texts = append(texts, must(json.Marshal(map[string]any{
				"name": d.GetName(), "job": spec, "runtime": runtimes[fmt.Sprint(nameOf(spec["runtimeRef"]))],
			})))
		}
	}
	return texts
}

// FindsVariable names the folder in which the fuzzers leave inputs, for test/integration/accepted to submit.
const FindsVariable = "TRAINYARD_FUZZ_FINDS"

// Keep writes an input to that folder, if there is one. The fuzzer's own corpus won't do: an input that
// the chain accepts by mistake reaches no new code.
func Keep(t *testing.T, text []byte) {
	t.Helper()
	if folder := os.Getenv(FindsVariable); folder != "" {
		path := filepath.Join(folder, fmt.Sprintf("%.8x.json", sha256.Sum256(text)))
		if err := os.WriteFile(path, text, 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
