// Package convert rewrites the manifests of other training operators as Trainyard's.
package convert

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/trainyard-dev/trainyard/internal/manifest"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	trainerGroup  = "trainer.kubeflow.org"
	operatorGroup = "kubeflow.org"
)

var converters = map[schema.GroupKind]struct {
	version string
	convert func(*conversion)
}{
	{Group: trainerGroup, Kind: api.TrainJobKind}:               {"v1alpha1", trainerJob},
	{Group: trainerGroup, Kind: api.TrainingRuntimeKind}:        {"v1alpha1", trainerRuntime},
	{Group: trainerGroup, Kind: api.ClusterTrainingRuntimeKind}: {"v1alpha1", trainerRuntime},
	{Group: operatorGroup, Kind: "PyTorchJob"}:                  {"v1", pyTorchJob},
	{Group: operatorGroup, Kind: "TFJob"}:                       {"v1", tfJob},
	{Group: operatorGroup, Kind: "PaddleJob"}:                   {"v1", paddleJob},
	{Group: "elasticdeeplearning.ai", Kind: "AITrainingJob"}:    {"v1", aiTrainingJob},
	{Group: "paddlepaddle.org", Kind: "TrainingJob"}:            {"v1", paddleTrainingJob},
}

// Converts reports whether Convert would rewrite the document.
func Converts(document *manifest.Document) bool {
	_, ok := converters[document.GroupVersionKind().GroupKind()]
	return ok
}

// maxResultValues bounds all results together, which can be many times their sources.
const maxResultValues = 600_000

// Convert returns the documents with Trainyard's objects in the place of other operators', and a
// warning for each thing that it could not carry over. It changes none of the documents.
func Convert(documents []*manifest.Document) (converted []*manifest.Document, warnings []string, err error) {
	trainer := newTrainerInput(documents)
	var errs []error
	var total manifest.Size
	for _, document := range documents {
		c := &conversion{trainer: trainer, faults: slices.Clone(document.Duplicates)}
		kind := document.GroupVersionKind()
		switch converter, known := converters[kind.GroupKind()]; {
		case !known:
			c.results = append(c.results, &document.Unstructured)
			if likeConvertible(kind) && !document.Ours() {
				c.warn(field.NewPath("kind"), "%s of %s can't be converted, and is passed through; --help lists the kinds that can", kind.Kind, kind.GroupVersion())
			}
		case kind.Version != converter.version:
			c.faults.Add(field.NewPath("apiVersion"), "is %s; only %s/%s can be converted", kind.GroupVersion(), kind.Group, converter.version)
		default:
			c.source = document.Fresh()
			c.detach()
			converter.convert(c)
		}
		for _, result := range c.results {
			total.Add(result.Object)
		}
		if total.Values > maxResultValues || total.Bytes+total.Indentation > manifest.MaxMeasured {
			return nil, nil, fmt.Errorf("%s: brings the converted objects to more than 600,000 values or 64 MiB, which is the limit; convert fewer at a time", document)
		}
		for _, warning := range c.warnings {
			warnings = append(warnings, document.Describe(warning))
		}
		errs = append(errs, document.Err(c.faults))
		if len(c.faults) == 0 {
			for _, result := range c.results {
				converted = append(converted, &manifest.Document{Unstructured: *result, File: document.File})
			}
		}
	}
	return converted, warnings, errors.Join(errs...)
}

// likeConvertible catches other operators' jobs, and misspellings of those that can be converted.
func likeConvertible(kind schema.GroupVersionKind) bool {
	for known := range converters {
		if kind.Group == known.Group || kind.Kind == known.Kind {
			return true
		}
	}
	return strings.HasSuffix(kind.Kind, "Job") && kind.Group != "batch"
}

// conversion is the rewriting of one document.
type conversion struct {
	// source is a copy, which the converter may change.
	source *unstructured.Unstructured
	// trainer is what the whole input holds of Kubeflow Trainer's.
	trainer *trainerInput

	results          []*unstructured.Unstructured
	faults, warnings plan.Faults
}

var specPath = field.NewPath("spec")

func (c *conversion) warn(path *field.Path, format string, args ...any) {
	c.warnings.Add(path, format, args...)
}

// drop warns of those fields under a path that are set, and that the result will lack.
func (c *conversion) drop(path *field.Path, why string, isSet map[string]bool) {
	for _, name := range slices.Sorted(maps.Keys(isSet)) {
		if isSet[name] {
			c.warn(path.Child(name), "is left out: %s", why)
		}
	}
}

// detach removes what ties the source to controllers that will know nothing of the result.
func (c *conversion) detach() {
	c.drop(field.NewPath("metadata"), "it belongs to the old object", map[string]bool{
		"finalizers":      len(c.source.GetFinalizers()) > 0,
		"ownerReferences": len(c.source.GetOwnerReferences()) > 0,
	})
	c.source.SetFinalizers(nil)
	c.source.SetOwnerReferences(nil)
}

// suspended tells whether the result is suspended, given that the source is.
func (c *conversion) suspended(path *field.Path) bool {
	if c.source.GetLabels()[plan.QueueLabel] == "" {
		return true
	}
	c.warn(path, "is cleared: a job waits for its queue without it, and Kueue would never unset it")
	return false
}

// choose returns a value that must be one of those allowed, or the first of them if it is unset.
func choose[T ~string](c *conversion, path *field.Path, value T, allowed ...T) T {
	if value != "" && !slices.Contains(allowed, value) {
		c.faults.Add(path, "%q is not one of %q", value, allowed)
	} else if value != "" {
		return value
	}
	return allowed[0]
}
