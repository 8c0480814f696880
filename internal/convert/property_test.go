package convert_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/trainyard-dev/trainyard/internal/convert"
	"github.com/trainyard-dev/trainyard/internal/manifest"
	"github.com/trainyard-dev/trainyard/test/inputs"
)

// sources returns the documents in testdata that convert.
func sources(t testing.TB) []*manifest.Document {
	t.Helper()
	texts := testdata(t)
	delete(texts, "refused")
	var all []*manifest.Document
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		documents, err := manifest.Read([]string{"-"}, false, bytes.NewReader(texts[name]))
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, slices.DeleteFunc(documents, func(d *manifest.Document) bool { return !convert.Converts(d) })...)
	}
	return all
}

// outcome is all that comes of converting a document.
func outcome(t *testing.T, document *manifest.Document) (text, remarks string) {
	t.Helper()
	converted, warnings, unconvertible := convert.Convert([]*manifest.Document{document})
	if (len(converted) == 0) != (unconvertible != nil) || slices.ContainsFunc(converted, convert.Converts) {
		t.Fatalf("%v gave %v, and the error %v", document.Object, converted, unconvertible)
	}
	for _, input := range inputs.FromManifests(converted) {
		inputs.Keep(t, input)
	}
	var objects []*unstructured.Unstructured
	for _, document := range converted {
		objects = append(objects, &document.Unstructured)
	}
	printed, err := manifest.Marshal(objects, "json")
	if err != nil {
		t.Fatal(err)
	}
	return string(printed), fmt.Sprint(warnings, unconvertible)
}

// leftOut reports whether the remarks say so of the field, or of one that holds it.
func leftOut(path, remarks string) bool {
	i := strings.LastIndexAny(path, ".[")
	return strings.Contains(remarks, " "+path+": is left out") || i >= 0 && leftOut(path[:i], remarks)
}

func TestEveryFieldReachesTheResultOrIsWarnedOf(t *testing.T) {
	for _, document := range sources(t) {
		before, remarks := outcome(t, document)
		for _, at := range inputs.Places(field.NewPath("spec"), document.Object["spec"]) {
			switch value := at.Value.(type) {
			case string:
				at.Set(value + "1")
			case int64:
				at.Set(value + 1)
			case bool:
				at.Set(!value)
			default:
				continue
			}
			if after, newRemarks := outcome(t, document); after == before && newRemarks == remarks && !leftOut(at.Path.String(), remarks) {
				t.Errorf("%s: %s is dropped silently", document, at.Path)
			}
			at.Set(at.Value)
		}
	}
}

// graft converts a document in which one value is replaced.
func graft(t *testing.T, document *manifest.Document, at inputs.Place, text string) {
	t.Helper()
	at.Graft(text)
	defer at.Set(at.Value)
	pristine := document.DeepCopy()
	first, remarks := outcome(t, document)
	if !equality.Semantic.DeepEqual(pristine, &document.Unstructured) {
		t.Fatalf("with %s at %s, the input was changed", text, at.Path)
	}
	if second, again := outcome(t, document); first != second || again != remarks {
		t.Fatalf("with %s at %s, two runs differ:\n%s", text, at.Path, cmp.Diff(first+remarks, second+again))
	}
}

func TestOddValuesAnywhereConvertOrAreRefused(t *testing.T) {
	for _, document := range sources(t) {
		for _, at := range inputs.Places(nil, document.Object) {
			for _, text := range inputs.OddValues {
				graft(t, document, at, text)
			}
		}
	}
}

// Changing a file's bytes mostly gives bad YAML, so this changes one value of a sound document.
func FuzzConvert(f *testing.F) {
	documents := sources(f)
	for i := range documents {
		f.Add(uint8(i), uint8(7*i), inputs.OddValues[i%len(inputs.OddValues)])
	}
	f.Fuzz(func(t *testing.T, which, where uint8, text string) {
		document := documents[int(which)%len(documents)]
		places := inputs.Places(nil, document.Object)
		graft(t, document, places[int(where)%len(places)], text)
	})
}
