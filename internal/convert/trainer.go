package convert

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/trainyard-dev/trainyard/internal/manifest"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Kubeflow Trainer's objects have nearly Trainyard's schema. So a converter first rewrites the few fields that differ, then reads
// the object as Trainyard's, and then writes out whatever Trainer did differently with the same fields.
//
// Jobs and runtimes often have different owners. Whatever can be said in a runtime is said there, so that it holds for
// jobs which are converted later.

const oldStepLabel = trainerGroup + "/trainjob-ancestor-step"

// trainerInput lets a job see its runtime, and a runtime its jobs.
type trainerInput struct {
	runtimes map[runtimeKey]*givenRuntime
	// anywhere holds one runtime for each kind and name, whatever its namespace.
	anywhere map[runtimeKey]*givenRuntime
	// namesStepLabel means that some text, such as a script's label selector, has oldStepLabel.
	namesStepLabel bool
	// readsProcessCount means that some text has PET_NPROC_PER_NODE. It may know Trainer's word for one process a GPU, and not Trainyard's.
	readsProcessCount bool
	// copiedValues counts what the jobs so far have gained from overrides with several targets.
	copiedValues int
}

type runtimeKey struct{ kind, namespace, name string }

func keyOf(kind, namespace, name string) runtimeKey {
	if kind != api.TrainingRuntimeKind {
		return runtimeKey{kind: api.ClusterTrainingRuntimeKind, name: name}
	}
	return runtimeKey{kind, namespace, name}
}

// givenRuntime is a runtime in the input.
type givenRuntime struct {
	// read returns nil for one that is Trainyard's already, or that has faults.
	read    func() *oldRuntime
	ours    bool
	hasJobs bool
}

func newTrainerInput(documents []*manifest.Document) *trainerInput {
	input := &trainerInput{runtimes: map[runtimeKey]*givenRuntime{}, anywhere: map[runtimeKey]*givenRuntime{}}
	var jobs []*manifest.Document
	for _, document := range documents {
		switch kind := document.GetKind(); kind {
		case api.TrainJobKind:
			jobs = append(jobs, document)
		case api.TrainingRuntimeKind, api.ClusterTrainingRuntimeKind:
			given := &givenRuntime{ours: !Converts(document)}
			given.read = sync.OnceValue(func() *oldRuntime {
				if given.ours {
					return nil
				}
				return (&conversion{source: document.Fresh()}).readRuntime()
			})
			input.runtimes[keyOf(kind, document.GetNamespace(), document.GetName())] = given
			input.anywhere[keyOf(kind, "", document.GetName())] = given
		}
		for name, content := range document.Object {
			input.namesStepLabel = input.namesStepLabel || name != "metadata" && holdsText(content, oldStepLabel)
			input.readsProcessCount = input.readsProcessCount || name != "metadata" && holdsText(content, "PET_NPROC_PER_NODE")
		}
	}
	for _, job := range jobs {
		kind, _, _ := unstructured.NestedString(job.Object, "spec", "runtimeRef", "kind")
		name, _, _ := unstructured.NestedString(job.Object, "spec", "runtimeRef", "name")
		if given := input.find(keyOf(kind, job.GetNamespace(), name)); given != nil {
			given.hasJobs = true
		}
	}
	return input
}

// find returns a job's runtime, or nil. An object with no namespace may be applied to any.
func (in *trainerInput) find(key runtimeKey) *givenRuntime {
	if key.namespace == "" {
		return cmp.Or(in.runtimes[key], in.anywhere[key])
	}
	return cmp.Or(in.runtimes[key], in.runtimes[keyOf(key.kind, "", key.name)])
}

func holdsText(value any, text string) bool {
	switch value := value.(type) {
	case string:
		return strings.Contains(value, text)
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return holdsText(item, text) })
	case map[string]any:
		for _, child := range value {
			if holdsText(child, text) {
				return true
			}
		}
	}
	return false
}

// Trainer's schema has these in the metadata of templates and patches, and Trainer made no use of them.
var unusedMetadata = regexp.MustCompile(`\.metadata\.(name|namespace|finalizers|creationTimestamp)$`)

// readTrainer reads the source as one of Trainyard's objects, and reports whether it is valid as that. Any other
// unknown field is a fault: Trainer refused it too, or else a later release gives it an effect that would be lost.
func (c *conversion) readTrainer(into metav1.Object) bool {
	c.source.SetAPIVersion(api.GroupVersion.String())
	_, faults := (&manifest.Document{Unstructured: *c.source}).Decode()
	for _, fault := range faults {
		switch path := field.NewPath(fault.Field); {
		case unusedMetadata.MatchString(fault.Field) && strings.HasPrefix(fault.Message, "unknown field"):
			c.warn(path, "is left out: Trainer took only labels and annotations from here")
		case strings.HasPrefix(fault.Message, "must be of type"), strings.HasPrefix(fault.Message, "is not a whole number"):
			c.faults.Add(path, "is %s; it %s", describe(valueAt(c.source.Object, "."+fault.Field)), fault.Message)
		default:
			c.faults.Add(path, "%s", fault.Message)
		}
	}
	if len(c.faults) > 0 {
		return false
	}
	// Decode's own result has the schema's defaults, which would clutter the manifest.
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(c.source.Object, into); err != nil {
		c.faults.Add(specPath, "%v", err)
		return false
	}
	renameDomain(into.GetLabels())
	renameDomain(into.GetAnnotations())
	return true
}

// valueAt returns the value at a path such as .spec.env[0].value, or nil. A map's keys may hold dots themselves.
func valueAt(value any, path string) any {
	if path == "" {
		return value
	}
	children := map[string]any{}
	list, _ := value.([]any)
	for i, item := range list {
		children[fmt.Sprintf("[%d]", i)] = item
	}
	for key, child := range mapAt(value) {
		children["."+key] = child
	}
	for end := len(path); end > 0; end = strings.LastIndexAny(path[:end], ".[") {
		if child, found := children[path[:end]]; found {
			return valueAt(child, path[end:])
		}
	}
	return nil
}

// describe quotes a value in a message.
func describe(value any) string {
	if value == nil {
		return "nothing"
	}
	// It was read from JSON.
	text, _ := json.Marshal(value)
	return fmt.Sprintf("%.80s", text)
}

// samePaths says that a result has its source's fields, in the same places.
func samePaths() map[string]string { return map[string]string{"metadata": "metadata", "spec": "spec"} }

func (c *conversion) emitTrainer(object runtime.Object, sourcePaths map[string]string) {
	result, err := manifest.Tidy(object)
	if err != nil {
		c.faults.Add(specPath, "%v", err)
		return
	}
	c.results, c.sourcePaths[result] = append(c.results, result), sourcePaths
}

// renameDomain moves keys to Trainyard's domain. It is not for a pod's labels: Trainer gave a pod none of its own, so they
// are the user's, and every selector that matched them still does.
func renameDomain(entries map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if name, ok := strings.CutPrefix(key, trainerGroup+"/"); ok {
			entries[api.GroupVersion.Group+"/"+name] = entries[key]
			delete(entries, key)
		}
	}
}

// The group as a resource's suffix, in an API path or as a value of its own, and not as the prefix of a label or in prose.
var trainerAPI = regexp.MustCompile(`trainer\.kubeflow\.org/v1alpha1|(^|[."'=])trainer\.kubeflow\.org([^/]|$)`)

// refuseAPICalls looks for a program that reads or writes its own TrainJob.
func (c *conversion) refuseAPICalls(path *field.Path, command, args []string) {
	for i, words := range [][]string{command, args} {
		if j := slices.IndexFunc(words, trainerAPI.MatchString); j >= 0 {
			c.faults.Add(path.Child([]string{"command", "args"}[i]).Index(j), "names the API group %s, where this job won't be found; "+
				"write %s, here and in the rights of the pod's service account", trainerGroup, api.GroupVersion.Group)
		}
	}
}

// mapAt returns the object at a path, or nil if something else is there. The schema check reports that.
func mapAt(value any, path ...string) map[string]any {
	root, _ := value.(map[string]any)
	found, _, _ := unstructured.NestedFieldNoCopy(root, path...)
	object, _ := found.(map[string]any)
	return object
}
