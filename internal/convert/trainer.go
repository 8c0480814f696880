package convert

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/trainyard-dev/trainyard/internal/manifest"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Kubeflow Trainer's objects are edited in place, so that the result differs from the source only where it must.

// trainerInput lets a job see its runtime.
type trainerInput struct{ clusterRuntimes map[string]bool }

func newTrainerInput(documents []*manifest.Document) *trainerInput {
	input := &trainerInput{clusterRuntimes: map[string]bool{}}
	for _, document := range documents {
		if document.GetKind() == api.ClusterTrainingRuntimeKind {
			input.clusterRuntimes[document.GetName()] = true
		}
	}
	return input
}

func trainerJob(c *conversion) {
	spec := mapAt(c.source.Object, "spec")
	ref := mapAt(spec, "runtimeRef")
	if ref["apiGroup"] == trainerGroup {
		ref["apiGroup"] = api.GroupVersion.Group
	}
	if spec["managedBy"] == trainerGroup+"/trainjob-controller" {
		delete(spec, "managedBy")
	}
	if spec["suspend"] == true && !c.suspended(specPath.Child("suspend")) {
		delete(spec, "suspend")
	}
	trainer := mapAt(spec, "trainer")
	// Trainer ran one pod.
	if trainer["numNodes"] == int64(0) {
		trainer["numNodes"] = int64(1)
	}
	if text, ok := trainer["numProcPerNode"].(string); ok {
		if count, err := strconv.ParseInt(text, 10, 32); err == nil {
			trainer["numProcPerNode"] = count
		} else {
			c.warn(specPath.Child("trainer", "numProcPerNode"), "%q is left out: a pod runs one process for each accelerator or, with none, for each CPU requested", text)
			delete(trainer, "numProcPerNode")
		}
	}
	c.gatherPatches(spec)

	name, _ := ref["name"].(string)
	if ref["kind"] != api.TrainingRuntimeKind && !c.trainer.clusterRuntimes[name] && shipped(name) {
		c.warn(specPath.Child("runtimeRef", "name"), "Trainyard's own %s has another image, and restarts all pods after a fault; "+
			"to keep Kubeflow's, convert that runtime too, under another name", name)
	}
	c.finishTrainer()
}

func trainerRuntime(c *conversion) {
	// Without a failurePolicy Trainyard would take over the restarts. This one is JobSet's default.
	if template := mapAt(c.source.Object, "spec", "template", "spec"); template != nil && template["failurePolicy"] == nil {
		template["failurePolicy"] = map[string]any{"maxRestarts": int64(0)}
	}
	if c.source.GetKind() == api.ClusterTrainingRuntimeKind && shipped(c.source.GetName()) {
		c.warn(field.NewPath("metadata", "name"), "applying this replaces Trainyard's own runtime of that name; rename it, here and in its jobs' runtimeRef")
	}
	c.finishTrainer()
}

func shipped(name string) bool { return manifest.ShippedRuntimes()[name] != nil }

func (c *conversion) finishTrainer() {
	c.source.SetAPIVersion(api.GroupVersion.String())
	renameDomain(c.source.Object)
	result := &manifest.Document{Unstructured: *c.source}
	for _, path := range result.Prune() {
		c.warn(field.NewPath(path), "is left out: Trainyard has no such field")
	}
	c.results = append(c.results, &result.Unstructured)
}

// gatherPatches restates as runtimePatches the fields that Trainer had for that before version 2.2.
func (c *conversion) gatherPatches(spec map[string]any) {
	patches, _ := spec["runtimePatches"].([]any)
	add := func(name string, template map[string]any) {
		patches = append(patches, map[string]any{"manager": "trainyard.dev/" + name, "trainingRuntimeSpec": map[string]any{"template": template}})
	}
	metadata := map[string]any{}
	for _, name := range []string{"labels", "annotations"} {
		if spec[name] != nil {
			metadata[name] = spec[name]
			delete(spec, name)
		}
	}
	if len(metadata) > 0 {
		add("metadata", map[string]any{"metadata": metadata})
	}
	var copied int
	for _, name := range []string{"podSpecOverrides", "podTemplateOverrides"} {
		overrides, isList := spec[name].([]any)
		for i, item := range overrides {
			pod := mapAt(item)
			targets, _ := pod["targetJobs"].([]any)
			if len(targets) == 0 {
				c.warn(specPath.Child(name).Index(i), "is left out: it has no targetJobs")
				continue
			}
			delete(pod, "targetJobs")
			var size manifest.Size
			size.Add(pod)
			copied += len(targets) * size.Values
			if copied > manifest.MaxObjectValues {
				c.faults.Add(specPath.Child(name).Index(i).Child("targetJobs"), "a patch for each of these would bring the job to more than %d values, "+
					"which is the limit; move what the roles share to the runtime", manifest.MaxObjectValues)
				return
			}
			if name == "podSpecOverrides" {
				pod = map[string]any{"spec": pod}
			}
			var jobs []any
			for _, target := range targets {
				template := map[string]any{"spec": map[string]any{"template": runtime.DeepCopyJSON(pod)}}
				jobs = append(jobs, map[string]any{"name": cmp.Or(mapAt(target)["name"], target), "template": template})
			}
			add(fmt.Sprintf("%s-%d", strings.ToLower(name), i), map[string]any{"spec": map[string]any{"replicatedJobs": jobs}})
		}
		if isList {
			delete(spec, name)
		}
	}
	if len(patches) == 0 {
		return
	}

	var kept []any
	for i, patch := range patches {
		if manager, _ := mapAt(patch)["manager"].(string); strings.HasPrefix(manager, "kueue.x-k8s.io/") {
			c.warn(specPath.Child("runtimePatches").Index(i), "is left out: Kueue added it when it admitted the old job")
		} else {
			kept = append(kept, patch)
		}
	}
	spec["runtimePatches"] = kept
	if kept == nil {
		delete(spec, "runtimePatches")
	}
}

// renameDomain moves label and annotation keys, and references to them, to Trainyard's domain. Commands
// and values are the user's text, and stay as they are.
func renameDomain(value any) {
	rename := func(key string) string {
		if name, ok := strings.CutPrefix(key, trainerGroup+"/"); ok {
			return api.GroupVersion.Group + "/" + name
		}
		return key
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			renameDomain(item)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			child := value[key]
			renameDomain(child)
			if text, ok := child.(string); ok && key == "fieldPath" {
				child = strings.Replace(text, "['"+trainerGroup+"/", "['"+api.GroupVersion.Group+"/", 1)
			} else if ok && key == "key" && value["operator"] != nil {
				child = rename(text)
			}
			delete(value, key)
			value[rename(key)] = child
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
