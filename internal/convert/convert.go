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

var converters = map[schema.GroupVersionKind]func(*conversion){
	{Group: trainerGroup, Version: "v1alpha1", Kind: api.TrainJobKind}:               trainerJob,
	{Group: trainerGroup, Version: "v1alpha1", Kind: api.TrainingRuntimeKind}:        trainerRuntime,
	{Group: trainerGroup, Version: "v1alpha1", Kind: api.ClusterTrainingRuntimeKind}: trainerRuntime,
	{Group: operatorGroup, Version: "v1", Kind: "PyTorchJob"}:                        pyTorchJob,
	{Group: operatorGroup, Version: "v1", Kind: "TFJob"}:                             tfJob,
	{Group: operatorGroup, Version: "v1", Kind: "PaddleJob"}:                         paddleJob,
	{Group: operatorGroup, Version: "v1", Kind: "JAXJob"}:                            jaxJob,
	{Group: operatorGroup, Version: "v1", Kind: "XGBoostJob"}:                        xgboostJob,
	{Group: operatorGroup, Version: "v1alpha2", Kind: "MPIJob"}:                      mpiJobV1alpha2,
	{Group: operatorGroup, Version: "v1", Kind: "MPIJob"}:                            mpiJobV1,
	{Group: operatorGroup, Version: "v2beta1", Kind: "MPIJob"}:                       mpiJobV2,
	{Group: "xgboostjob.kubeflow.org", Version: "v1", Kind: "XGBoostJob"}:            xgboostJob,
	{Group: "elasticdeeplearning.ai", Version: "v1", Kind: "AITrainingJob"}:          aiTrainingJob,
	{Group: "paddlepaddle.org", Version: "v1", Kind: "TrainingJob"}:                  paddleTrainingJob,
}

// versionsOf lists the API versions in which a kind can be converted.
func versionsOf(kind schema.GroupKind) []string {
	var versions []string
	for known := range converters {
		if known.GroupKind() == kind {
			versions = append(versions, known.GroupVersion().String())
		}
	}
	slices.Sort(versions)
	return versions
}

// Converts reports whether Convert would rewrite the document.
func Converts(document *manifest.Document) bool {
	return versionsOf(document.GroupVersionKind().GroupKind()) != nil || wrapsJob(&document.Unstructured)
}

// maxResultValues bounds all results together, which can be many times their sources.
const maxResultValues = 600_000

// Convert returns the documents with Trainyard's objects in the place of other operators', and a
// warning for each thing that it could not carry over. It changes none of the documents.
func Convert(documents []*manifest.Document) (converted []*manifest.Document, warnings []string, err error) {
	unwrapped := withComponents(documents)
	in, trainer := newInput(unwrapped), newTrainerInput(unwrapped)
	var errs []error
	var total manifest.Size
	for _, document := range documents {
		c := &conversion{input: in, trainer: trainer, faults: slices.Clone(document.Duplicates), sourcePaths: map[*unstructured.Unstructured]map[string]string{}}
		c.convert(document)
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
				origin := manifest.Origin{Document: document, Paths: c.sourcePaths[result]}
				converted = append(converted, &manifest.Document{Unstructured: *result, File: document.File, Origin: origin})
			}
		}
	}
	return converted, warnings, errors.Join(errs...)
}

func (c *conversion) convert(document *manifest.Document) {
	kind := document.GroupVersionKind()
	versions := versionsOf(kind.GroupKind())
	switch converter := converters[kind]; {
	case converter != nil:
		c.source = document.Fresh()
		c.detach()
		converter(c)
	case wrapsJob(&document.Unstructured):
		c.source = document.Fresh()
		appWrapper(c)
	case versions != nil:
		c.faults.Add(field.NewPath("apiVersion"), "is %s; only %s can be converted, so check the fields against that version, and write it here", kind.GroupVersion(), strings.Join(versions, ", "))
	default:
		c.results = append(c.results, &document.Unstructured)
		if likeConvertible(kind) && !document.Ours() {
			c.warn(field.NewPath("kind"), "%s of %s can't be converted, and is passed through; --help lists the kinds that can", kind.Kind, kind.GroupVersion())
		}
		if !document.Ours() {
			c.warnOfJobsInside(document)
		}
	}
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
	input  input
	// trainer is what the whole input holds of Kubeflow Trainer's.
	trainer *trainerInput

	results []*unstructured.Unstructured
	// sourcePaths leads from the paths in a result to those in the source that they came from.
	sourcePaths      map[*unstructured.Unstructured]map[string]string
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
