package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/convert"
	"github.com/trainyard-dev/trainyard/internal/limits"
	"github.com/trainyard-dev/trainyard/internal/manifest"
	"github.com/trainyard-dev/trainyard/internal/pin"
	"github.com/trainyard-dev/trainyard/internal/queue"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// entry is one of Trainyard's objects in the input.
type entry struct {
	document *manifest.Document
	// object is nil if the document can't be decoded.
	object runtime.Object
	faults plan.Faults
	// built is a job's first attempt. Only render keeps it.
	built *framework.Objects
}

// add records faults, but for those of fields that are known to be wrong already.
func (e *entry) add(faults plan.Faults) {
	known := slices.Clone(e.faults)
	for _, fault := range faults {
		if !slices.ContainsFunc(known, func(f plan.Fault) bool { return strings.HasPrefix(fault.Field+".", f.Field+".") }) {
			e.faults = append(e.faults, fault)
		}
	}
}

type identity struct{ kind, namespace, name string }

func (a *app) identify(kind, namespace, name string) identity {
	if kind == api.ClusterTrainingRuntimeKind {
		return identity{kind: kind, name: name}
	}
	return identity{kind, cmp.Or(namespace, *a.kube.Namespace, metav1.NamespaceDefault), name}
}

// entriesOf returns an entry, not yet decoded, for each document that is Trainyard's or can be converted.
func entriesOf(documents []*manifest.Document) []*entry {
	return lo.FilterMap(documents, func(document *manifest.Document, _ int) (*entry, bool) {
		return &entry{document: document}, convert.Converts(document) || document.Ours()
	})
}

func (a *app) decodeEntry(e *entry) {
	if convert.Converts(e.document) {
		e.faults.Add(field.NewPath("apiVersion"), "%s is another operator's, and Trainyard's is %s; `%s convert -f FILE` rewrites it",
			e.document.GetAPIVersion(), api.GroupVersion, a.name)
	} else {
		e.object, e.faults = e.document.Decode()
	}
}

// purpose is what the input is checked for.
type purpose int

const (
	validating purpose = iota
	rendering
	// While converting, a job's missing runtime is a warning, and no fault.
	converting
	// convertingTheRest is for when some documents were refused. A missing runtime may be one of them, so it earns no warning.
	convertingTheRest
)

// Limits on all jobs together. A short job can stand for a large runtime, and for large objects.
const (
	maxRuntimeBytes  = 64 << 20
	maxRenderedBytes = 16 << 20
)

// catalog finds the objects of the input.
type catalog struct {
	latest map[identity]*entry
	// namespaces holds, for each kind and name, the first of the namespaces that have one.
	namespaces map[identity]string
}

// check does to documents what the API server, the webhook and the controller would, short of creating
// anything. It prints the warnings, and returns every fault as one error.
func (a *app) check(documents []*manifest.Document, goal purpose) ([]*entry, error) {
	entries := entriesOf(documents)
	given := catalog{latest: map[identity]*entry{}, namespaces: map[identity]string{}}
	for _, e := range entries {
		id := a.identify(e.document.GetKind(), e.document.GetNamespace(), e.document.GetName())
		if earlier := given.latest[id]; earlier != nil && id.name != "" {
			a.warn("%s: has the name of one in %s, and would replace it", e.document, earlier.document.File)
		}
		given.latest[id] = e
		anywhere := identity{kind: id.kind, name: id.name}
		given.namespaces[anywhere] = cmp.Or(given.namespaces[anywhere], id.namespace)
		// Jobs wait for their turn below, so that a limit is reached before all of them are decoded.
		if id.kind != api.TrainJobKind {
			a.decodeEntry(e)
		}
		if runtime := plan.RuntimeOf(e.object); runtime != nil {
			p := a.chain.PlanRuntime(runtime)
			e.add(p.Faults)
			a.warnOf(e.document, p.Warnings)
		}
	}
	if err := a.checkRuntimeBytes(entries, given); err != nil {
		return nil, err
	}
	var errs []error
	var rendered int
	for _, e := range entries {
		if e.document.GetKind() == api.TrainJobKind {
			a.decodeEntry(e)
		}
		if job, ok := e.object.(*api.TrainJob); ok {
			a.checkJob(e, job, given, goal)
		}
		errs = append(errs, e.document.Err(e.faults))
		if goal != rendering {
			e.built = nil
		} else if e.built != nil {
			rendered += limits.JSONSize(e.built)
		}
		if rendered > maxRenderedBytes {
			return nil, fmt.Errorf("%s: brings the rendered objects to more than %d MiB, which is the limit; render fewer jobs at a time", e.document, maxRenderedBytes>>20)
		}
	}
	return entries, errors.Join(errs...)
}

// checkRuntimeBytes bounds the work ahead: each job is merged with a copy of its runtime.
func (a *app) checkRuntimeBytes(entries []*entry, given catalog) error {
	sizes, total := map[*entry]int{}, 0
	for _, e := range entries {
		name, _, _ := unstructured.NestedString(e.document.Object, "spec", "runtimeRef", "name")
		kind, _, _ := unstructured.NestedString(e.document.Object, "spec", "runtimeRef", "kind")
		source := given.latest[a.identify(cmp.Or(kind, api.ClusterTrainingRuntimeKind), e.document.GetNamespace(), name)]
		if source != nil && sizes[source] == 0 {
			sizes[source] = limits.JSONSize(source.object)
		}
		total += sizes[source]
		if total > maxRuntimeBytes {
			return fmt.Errorf("%s: brings the runtimes, counted once for each of their jobs, to more than %d MiB, which is the limit; give fewer jobs at a time",
				e.document, maxRuntimeBytes>>20)
		}
	}
	return nil
}

func (a *app) checkJob(e *entry, job *api.TrainJob, given catalog, goal purpose) {
	if !job.IsManaged() && !job.UsesMultiKueue() {
		a.warn("%s: spec.managedBy: names another controller, so Trainyard leaves the job alone", e.document)
		return
	}
	if faults := pin.CheckRuntimeRef(job); len(faults) > 0 {
		e.add(faults)
		return
	}
	job.Namespace = cmp.Or(job.Namespace, *a.kube.Namespace)
	id := a.identify(job.RuntimeKind(), job.Namespace, job.Spec.RuntimeRef.Name)
	switch source := given.latest[id]; {
	case source != nil && len(source.faults) > 0:
		// The runtime's faults are reported once, as its own.
	case source != nil:
		a.warnOf(e.document, a.build(e, job, plan.RuntimeOf(source.object)))
	case id.kind == api.ClusterTrainingRuntimeKind && manifest.ShippedRuntimes()[id.name] != nil:
		a.warnOf(e.document, a.build(e, job, manifest.ShippedRuntimes()[id.name]))
	case goal == converting:
		a.warn("%s", e.document.Describe(notFound(id, given)))
	case goal != convertingTheRest:
		e.add(plan.Faults{notFound(id, given)})
	}
}

// build gives the entry the job's first attempt, or else its faults, and returns the warnings.
func (a *app) build(e *entry, job *api.TrainJob, runtime *plan.Runtime) []string {
	p := a.chain.Plan(job, runtime)
	warnings := slices.Clone(p.Warnings)
	if queue.IsQueued(job) {
		e.add(queue.Check(p))
		warnings = append(warnings, queue.Warnings(p)...)
		if ptr.Deref(job.Spec.Suspend, false) {
			warnings = append(warnings, queue.SuspendWarning)
		}
	}
	e.add(a.chain.Check(p))
	if len(e.faults) == 0 {
		e.built, e.faults = a.chain.Build(p, p.FirstAttempt())
	}
	return warnings
}

func (a *app) warnOf(document *manifest.Document, warnings []string) {
	for _, warning := range warnings {
		path, message, _ := strings.Cut(warning, ": ")
		// A converted job and its runtime can both lead to one field of the source.
		a.warnOnce(document.Describe(plan.Fault{Field: path, Message: message}))
	}
}

func notFound(wanted identity, given catalog) plan.Fault {
	missing := fmt.Sprintf("there is no %s %q", wanted.kind, wanted.name)
	if wanted.namespace != "" {
		missing += " in namespace " + wanted.namespace
	}
	otherKind := api.ClusterTrainingRuntimeKind
	if wanted.kind == otherKind {
		otherKind = api.TrainingRuntimeKind
	}
	remedy := "add its file with -f, or name a shipped ClusterTrainingRuntime: " + strings.Join(slices.Sorted(maps.Keys(manifest.ShippedRuntimes())), ", ")
	if _, found := given.namespaces[identity{kind: otherKind, name: wanted.name}]; found {
		remedy = "for the one in the files, set spec.runtimeRef.kind to " + otherKind
	} else if namespace, found := given.namespaces[identity{kind: wanted.kind, name: wanted.name}]; found {
		remedy = "the one in the files is in " + namespace + ", so give both one namespace, or pass --namespace"
	}
	return plan.Fault{Field: "spec.runtimeRef.name", Message: missing + "; " + remedy}
}
