package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/manifests"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/convert"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/manifest"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	"github.com/trainyard-dev/trainyard/pkg/queue"
)

// entry is one of Trainyard's objects in the input.
type entry struct {
	document *manifest.Document
	// object is nil if the document can't be decoded.
	object runtime.Object
	faults plan.Faults
	// built is a job's first attempt.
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

// decode returns Trainyard's objects among the documents, with what the API server would say of each.
func (a *app) decode(documents []*manifest.Document) []*entry {
	var entries []*entry
	for _, document := range documents {
		e := &entry{document: document}
		switch {
		case convert.Converts(document):
			e.faults.Add(field.NewPath("apiVersion"), "%s is another operator's, and Trainyard's is %s; `%s convert -f FILE` rewrites it",
				document.GetAPIVersion(), api.GroupVersion, a.name)
		case document.Ours():
			e.object, e.faults = document.Decode()
		default:
			continue
		}
		entries = append(entries, e)
	}
	return entries
}

// check does to documents what the API server, the webhook and the controller would, short of creating
// anything. It prints the warnings, and returns every fault as one error. A job whose runtime is neither
// given nor shipped is a fault if needRuntimes is set, and otherwise earns a warning.
func (a *app) check(documents []*manifest.Document, needRuntimes bool) ([]*entry, error) {
	entries := a.decode(documents)
	latest := map[identity]*entry{}
	for _, e := range entries {
		id := a.identify(e.document.GetKind(), e.document.GetNamespace(), e.document.GetName())
		if earlier := latest[id]; earlier != nil && id.name != "" {
			a.warn("%s: has the name of one in %s, and would replace it", e.document, earlier.document.File)
		}
		latest[id] = e
		if runtime := plan.RuntimeOf(e.object); runtime != nil {
			p := a.chain.PlanRuntime(runtime)
			e.add(p.Faults)
			a.warnOf(e.document, p.Warnings)
		}
	}
	var errs []error
	for _, e := range entries {
		if job, ok := e.object.(*api.TrainJob); ok {
			errs = append(errs, a.checkJob(e, job, latest, needRuntimes))
		}
		errs = append(errs, e.document.Err(e.faults))
	}
	return entries, errors.Join(errs...)
}

func (a *app) checkJob(e *entry, job *api.TrainJob, given map[identity]*entry, needRuntime bool) error {
	if !plan.Managed(job) {
		a.warn("%s: spec.managedBy: names another controller, so Trainyard leaves the job alone", e.document)
		return nil
	}
	if faults := plan.CheckRuntimeRef(job); len(faults) > 0 {
		e.add(faults)
		return nil
	}
	job.Namespace = cmp.Or(job.Namespace, *a.kube.Namespace)
	id := a.identify(plan.RuntimeKind(job), job.Namespace, job.Spec.RuntimeRef.Name)
	source := given[id]
	if source == nil {
		shipped, err := shippedRuntimes()
		if err != nil {
			return err
		}
		document := shipped[id.name]
		if document == nil || id.kind != api.ClusterTrainingRuntimeKind {
			fault := plan.Fault{Field: "spec.runtimeRef.name", Message: notFound(id, given, slices.Sorted(maps.Keys(shipped)))}
			if needRuntime {
				e.add(plan.Faults{fault})
			} else {
				a.warn("%s: %s", e.document, fault)
			}
			return nil
		}
		source = a.decode([]*manifest.Document{document})[0]
	}
	// The runtime's faults are told of once, as its own.
	if len(source.faults) > 0 && given[id] != nil {
		return nil
	}
	if err := source.document.Err(source.faults); err != nil {
		return err
	}

	a.warnOf(e.document, a.build(e, job, plan.RuntimeOf(source.object)))
	return nil
}

// build gives the entry the job's first attempt, or else its faults, and returns the warnings.
func (a *app) build(e *entry, job *api.TrainJob, runtime *plan.Runtime) []string {
	p := a.chain.Plan(job, runtime)
	warnings := slices.Clone(p.Warnings)
	if job.Labels[plan.QueueLabel] != "" {
		e.add(queue.Check(p))
		if ptr.Deref(job.Spec.Suspend, false) {
			warnings = append(warnings, queue.SuspendWarning)
		}
	}
	if e.add(a.chain.Check(p)); len(e.faults) == 0 {
		e.built, e.faults = a.chain.Build(p, p.FirstAttempt())
	}
	return warnings
}

func (a *app) warnOf(document *manifest.Document, warnings []string) {
	for _, warning := range warnings {
		a.warn("%s: %s", document, warning)
	}
}

func notFound(wanted identity, given map[identity]*entry, shipped []string) string {
	missing := fmt.Sprintf("there is no %s %q", wanted.kind, wanted.name)
	if wanted.namespace != "" {
		missing += " in namespace " + wanted.namespace
	}
	var hints []string
	for id := range given {
		switch {
		case id.name != wanted.name || id.kind == api.TrainJobKind:
		case id.kind != wanted.kind:
			hints = append(hints, "for the one in the files, set spec.runtimeRef.kind to "+id.kind)
		default:
			hints = append(hints, "the one in the files is in "+id.namespace+", so give both one namespace, or pass --namespace")
		}
	}
	if len(hints) > 0 {
		return missing + "; " + slices.Min(hints)
	}
	return missing + "; add its file with -f, or name a shipped ClusterTrainingRuntime: " + strings.Join(shipped, ", ")
}

// shippedRuntimes returns them as documents, so that they get the CRD's defaults as they do in a cluster.
var shippedRuntimes = sync.OnceValues(func() (map[string]*manifest.Document, error) {
	paths, err := fs.Glob(manifests.Files, "base/runtimes/*")
	if err != nil {
		return nil, err
	}
	runtimes := map[string]*manifest.Document{}
	for _, path := range paths {
		text, err := manifests.Files.ReadFile(path)
		if err != nil {
			return nil, err
		}
		documents, err := manifest.Parse(path, bytes.NewReader(text))
		if err != nil {
			return nil, err
		}
		for _, document := range documents {
			runtimes[document.GetName()] = document
		}
	}
	return runtimes, nil
})
