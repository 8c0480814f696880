package manifest

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	"github.com/trainyard-dev/trainyard/internal/quantity"
	"github.com/trainyard-dev/trainyard/manifests"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

var apiVersion = api.GroupVersion.String()

// definition is what the API server makes of a CRD.
type definition struct {
	structure *schema.Structural
	values    cappedValidator
	rules     func() *cel.Validator
}

var kinds = map[string]struct {
	definition func() *definition
	empty      runtime.Object
}{
	api.TrainJobKind:               {define("trainjobs"), &api.TrainJob{}},
	api.TrainingRuntimeKind:        {define("trainingruntimes"), &api.TrainingRuntime{}},
	api.ClusterTrainingRuntimeKind: {define("clustertrainingruntimes"), &api.ClusterTrainingRuntime{}},
}

// define reads an embedded CRD on first use. The CRDs are generated, so an error here is a bug in the build.
func define(plural string) func() *definition {
	return sync.OnceValue(func() *definition {
		text, err := manifests.Files.ReadFile("base/crds/trainyard.dev_" + plural + ".yaml")
		utilruntime.Must(err)
		var crd apiextensionsv1.CustomResourceDefinition
		utilruntime.Must(yaml.Unmarshal(text, &crd))
		var properties apiextensions.JSONSchemaProps
		utilruntime.Must(apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(crd.Spec.Versions[0].Schema.OpenAPIV3Schema, &properties, nil))
		d := &definition{}
		d.structure, err = schema.NewStructural(&properties)
		utilruntime.Must(err)
		d.rules = sync.OnceValue(func() *cel.Validator { return cel.NewValidator(d.structure, true, celconfig.PerCallLimit) })
		_, d.values.schema, err = validation.NewSchemaValidator(&properties)
		utilruntime.Must(err)
		return d
	})
}

// ShippedRuntimes returns Trainyard's own runtimes by name, with the defaults that a cluster gives them.
// Callers share the result, and must not change it.
var ShippedRuntimes = sync.OnceValue(func() map[string]*plan.Runtime {
	objects, err := manifests.Runtimes()
	utilruntime.Must(err)
	runtimes := map[string]*plan.Runtime{}
	for name, object := range objects {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		utilruntime.Must(err)
		defaulting.Default(fields, kinds[api.ClusterTrainingRuntimeKind].definition().structure)
		utilruntime.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(fields, object))
		runtimes[name] = plan.RuntimeOf(object)
	}
	return runtimes
})

// Ours reports whether the document is one of Trainyard's kinds, or is evidently meant to be.
func (d *Document) Ours() bool {
	_, known := kinds[d.GetKind()]
	return known || strings.Contains(strings.ToLower(d.GetAPIVersion()), "trainyard")
}

// Decode returns the TrainJob or runtime that the API server would store on being asked to create the
// document, and every reason why it would refuse to. The object is nil if the faults leave none.
func (d *Document) Decode() (runtime.Object, plan.Faults) {
	faults := slices.Clone(d.Duplicates)
	kind, known := kinds[d.GetKind()]
	if d.GetAPIVersion() != apiVersion {
		faults.Add(field.NewPath("apiVersion"), "is %q; Trainyard's is %s", d.GetAPIVersion(), apiVersion)
	}
	if !known {
		faults.Add(field.NewPath("kind"), "is none of Trainyard's: %s", strings.Join(slices.Sorted(maps.Keys(kinds)), ", "))
		return nil, faults
	}

	fresh := d.Fresh()
	// A job that was converted, or built from flags, has not been measured as text.
	var size Size
	size.Add(fresh.Object)
	if size.tooLarge() {
		faults.Add(field.NewPath("spec"), "makes the object larger than 3 MiB or 65,000 values, which is the limit; %s", useConfigMap)
		return nil, faults
	}
	if d.GetKind() == api.ClusterTrainingRuntimeKind {
		fresh.SetNamespace("")
	}
	if prefix := fresh.GetGenerateName(); fresh.GetName() == "" && prefix != "" {
		fresh.SetName(prefix + "xxxxx")
	}
	faults = append(faults, kind.definition().admit(fresh.Object)...)
	if bad := quantity.Check(fresh.Object, kind.empty); len(bad) > 0 {
		// As a rule, the schema has named them already.
		return nil, append(faults, slices.DeleteFunc(bad, func(fault plan.Fault) bool { return slices.Contains(faults, fault) })...)
	}
	object := kind.empty.DeepCopyObject()
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fresh.Object, object); err != nil {
		if len(faults) == 0 {
			faults.Add(field.NewPath("spec"), "%v", err)
		}
		return nil, faults
	}
	return object, faults
}

// Prune removes from one of Trainyard's objects the fields that its CRD lacks, and returns their paths.
func (d *Document) Prune() []string { return kinds[d.GetKind()].definition().prune(d.Object) }

func (d *definition) prune(object map[string]any) []string {
	return pruning.PruneWithOptions(object, d.structure, true, schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
}

// Fresh returns a copy of the object without what a cluster adds to it.
func (d *Document) Fresh() *unstructured.Unstructured {
	fresh := d.DeepCopy()
	delete(fresh.Object, "status")
	for _, name := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
		"deletionGracePeriodSeconds", "managedFields", "selfLink"} {
		unstructured.RemoveNestedField(fresh.Object, "metadata", name)
	}
	unstructured.RemoveNestedField(fresh.Object, "metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
	if annotations, found, _ := unstructured.NestedMap(fresh.Object, "metadata", "annotations"); found && len(annotations) == 0 {
		fresh.SetAnnotations(nil)
	}
	return fresh
}

// admit prunes, defaults and validates an object, in the API server's order.
func (d *definition) admit(object map[string]any) plan.Faults {
	var errs field.ErrorList
	metadata, _, unknown, err := objectmeta.GetObjectMetaWithOptions(object, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if path := field.NewPath("metadata"); err != nil {
		errs = append(errs, field.TypeInvalid(path, field.OmitValueType{}, err.Error()+"; quote names, labels and annotations that look like numbers or booleans"))
	} else {
		metadata = cmp.Or(metadata, &metav1.ObjectMeta{})
		errs = metavalidation.ValidateObjectMeta(metadata, metadata.Namespace != "", metavalidation.NameIsDNSSubdomain, path)
	}
	unknown = append(unknown, d.prune(object)...)
	defaulting.PruneNonNullableNullsWithoutDefaults(object, d.structure)
	defaulting.Default(object, d.structure)

	errs = append(errs, validation.ValidateCustomResource(nil, object, d.values)...)
	errs = append(errs, listtype.ValidateListSetsAndMaps(nil, d.structure, object)...)
	// The rules take it for granted that required fields are there, with the right type and a bounded size.
	blocking := []field.ErrorType{field.ErrorTypeRequired, field.ErrorTypeTypeInvalid, field.ErrorTypeTooLong, field.ErrorTypeTooMany}
	if len(errs) < enoughErrors && !slices.ContainsFunc(errs, func(e *field.Error) bool { return slices.Contains(blocking, e.Type) }) {
		broken, _ := d.rules().Validate(context.Background(), nil, d.structure, object, nil, celconfig.RuntimeCELCostBudget)
		errs = append(errs, broken...)
	}

	return d.faults(unknown, errs)
}

// faults returns one fault for a field, in the order of their paths.
func (d *definition) faults(unknown []string, errs field.ErrorList) plan.Faults {
	messages := map[string]string{}
	for _, path := range unknown[:min(len(unknown), enoughErrors)] {
		messages[path] = "unknown field" + d.alternatives(path)
	}
	errs = errs[:min(len(errs), enoughErrors)]
	// The validators walk maps, in no fixed order. Of a field's errors, the one about its type says most.
	slices.SortFunc(errs, func(a, b *field.Error) int {
		return cmp.Or(cmp.Compare(b.Type, a.Type), cmp.Compare(a.Field, b.Field), cmp.Compare(a.Detail, b.Detail))
	})
	for _, err := range errs {
		if fault := word(err); messages[fault.Field] == "" {
			messages[fault.Field] = fault.Message
		}
	}
	var faults plan.Faults
	for _, path := range slices.Sorted(maps.Keys(messages)) {
		faults.Add(field.NewPath(path), "%s", messages[path])
	}
	return faults
}
