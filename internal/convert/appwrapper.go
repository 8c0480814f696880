package convert

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/trainyard-dev/trainyard/internal/manifest"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// An AppWrapper queues a job together with other objects, and runs them all again if it fails. A TrainJob is queued and
// restarted by itself, so the wrapper goes: its queue and its retries move to the job, and the other objects stand beside it.

const wrapperAnnotation = "workload.codeflare.dev.appwrapper/"

// component is one object in an AppWrapper.
type component struct {
	path   *field.Path
	object map[string]any
	// settings are the fields beside the object.
	settings map[string]any
}

// componentsOf returns nothing for any other kind. The wrappers of MCAD, which came before Kueue's, have another layout.
func componentsOf(wrapper *unstructured.Unstructured) []component {
	if kind := wrapper.GroupVersionKind(); kind.Kind != "AppWrapper" || kind.Group != "workload.codeflare.dev" && kind.Group != "mcad.ibm.com" {
		return nil
	}
	var components []component
	read := func(path *field.Path, list any, key string) {
		items, _ := list.([]any)
		for i, item := range items {
			components = append(components, component{path: path.Index(i).Child(key), object: mapAt(item, key), settings: mapAt(item)})
		}
	}
	spec := mapAt(wrapper.Object, "spec")
	read(specPath.Child("components"), spec["components"], "template")
	read(specPath.Child("resources", "GenericItems"), mapAt(spec, "resources")["GenericItems"], "generictemplate")
	return components
}

// document returns a copy of the component, in the wrapper's namespace.
func (c component) document(wrapper *unstructured.Unstructured) *manifest.Document {
	document := &manifest.Document{Unstructured: unstructured.Unstructured{Object: runtime.DeepCopyJSON(c.object)}}
	document.SetNamespace(cmp.Or(document.GetNamespace(), wrapper.GetNamespace()))
	return document
}

// withComponents returns the documents, each followed by what it wraps.
func withComponents(documents []*manifest.Document) []*manifest.Document {
	var all []*manifest.Document
	for _, document := range documents {
		all = append(all, document)
		for _, part := range componentsOf(&document.Unstructured) {
			all = append(all, part.document(&document.Unstructured))
		}
	}
	return all
}

func (c component) isConvertible() bool { return versionsOf(kindOf(c.object)) != nil }

// isJob is false for a runtime, which has no pods of its own.
func (c component) isJob() bool {
	return c.isConvertible() && strings.HasSuffix(kindOf(c.object).Kind, "Job")
}

func wrapsJob(wrapper *unstructured.Unstructured) bool {
	return slices.ContainsFunc(componentsOf(wrapper), component.isJob)
}

// kindsWithPods are those that an AppWrapper needs no podSets for.
var kindsWithPods = []string{"Pod", "Deployment", "StatefulSet", "Job", "JobSet", "RayCluster", "RayJob", "LeaderWorkerSet"}

func appWrapper(c *conversion) {
	wrapper, components := c.source, componentsOf(c.source)
	job, jobIndex, _ := lo.FindIndexOf(components, component.isJob)
	var documents []*manifest.Document
	for i, part := range components {
		switch kind := kindOf(part.object).Kind; {
		case kind == "":
			c.faults.Add(part.path.Child("kind"), "is missing; write the whole object here")
		case i != jobIndex && (part.isJob() || part.settings["podSets"] != nil || slices.Contains(kindsWithPods, kind)):
			c.faults.Add(part.path, "this %s is queued and restarted together with the job in %s, which a TrainJob can't be; give it a manifest of its own", kind, job.path)
		default:
			documents = append(documents, part.document(wrapper))
		}
	}
	if len(c.faults) > 0 {
		return
	}
	if job.settings["podSetInfos"] != nil {
		c.warn(job.path, "its podSetInfos are left out: Kueue wrote them when it admitted the wrapper, and places the job anew")
	}
	c.moveQueue(documents[jobIndex])
	for i, document := range documents {
		c.convertComponent(components[i].path, document)
	}
	if len(documents) > 1 {
		c.warn(specPath, "the objects beside the job are now created at once, and stay until you delete them")
	}
	for _, result := range c.results {
		if result.GetKind() == api.TrainJobKind && len(c.faults) == 0 {
			c.moveRetries(result)
		}
	}
}

// moveQueue gives the job the wrapper's labels, which name its queue and its priority there.
func (c *conversion) moveQueue(job *manifest.Document) {
	wrapper, spec := c.source, mapAt(c.source.Object, "spec")
	if labels := lo.Assign(job.GetLabels(), wrapper.GetLabels()); len(labels) > 0 {
		job.SetLabels(labels)
	}
	if job.GetLabels()[plan.QueueLabel] == "" {
		c.warn(field.NewPath("metadata", "labels"), "names no queue; if the job is to wait for quota, give the TrainJob the label %s", plan.QueueLabel)
	}
	c.drop(specPath, "Kueue queues the job, and its runPolicy restarts it", map[string]bool{
		"priority": spec["priority"] != nil, "schedulingSpec": spec["schedulingSpec"] != nil,
	})
}

// convertComponent adds a component's results, and its messages under the wrapper's paths.
func (c *conversion) convertComponent(path *field.Path, document *manifest.Document) {
	inner := &conversion{input: c.input, trainer: c.trainer, sourcePaths: c.sourcePaths}
	inner.convert(document)
	for _, fault := range inner.faults {
		c.faults.Add(path.Child(fault.Field), "%s", fault.Message)
	}
	for _, warning := range inner.warnings {
		c.warn(path.Child(warning.Field), "%s", warning.Message)
	}
	for _, result := range inner.results {
		c.results = append(c.results, result)
		c.sourcePaths[result] = lo.MapValues(c.sourcePaths[result], func(inComponent, _ string) string { return path.Child(inComponent).String() })
	}
}

// moveRetries has the job restart where the wrapper would have run it again. It also passes on a suspension and MultiKueue.
func (c *conversion) moveRetries(result *unstructured.Unstructured) {
	var job api.TrainJob
	// The schema check reports a job that can't be read.
	if runtime.DefaultUnstructuredConverter.FromUnstructured(result.Object, &job) != nil {
		return
	}
	spec := mapAt(c.source.Object, "spec")
	if spec["suspend"] == true && c.suspended(specPath.Child("suspend")) {
		job.Spec.Suspend = new(true)
	}
	if spec["managedBy"] == api.MultiKueueController {
		job.Spec.ManagedBy = new(api.MultiKueueController)
	}

	const defaultRetries = 3
	retries := lo.FirstOr(c.numbersIn("retryLimit"), defaultRetries)
	fatal, retryable := c.numbersIn("terminalExitCodes"), c.numbersIn("retryableExitCodes")
	restarts := lo.Compact(lo.Map(job.Spec.Roles, func(role api.Role, _ int) *api.Restart { return role.Restart }))
	if len(restarts) == 0 && retries > 0 {
		job.Spec.RunPolicy = cmp.Or(job.Spec.RunPolicy, &api.RunPolicy{})
		job.Spec.RunPolicy.Restart = cmp.Or(job.Spec.RunPolicy.Restart, never())
		restarts = append(restarts, job.Spec.RunPolicy.Restart)
	}
	for _, restart := range restarts {
		switch policy := lo.FromPtr(restart.Policy); {
		case retries == 0:
		case policy == api.RestartAlways && lo.FromPtr(restart.Limit) > 0:
			// Each of the wrapper's retries began the job's own count afresh.
			restart.Limit = new(int32(min((int64(lo.FromPtr(restart.Limit))+1)*(int64(retries)+1)-1, unlimited)))
		case retryable != nil:
			codes := lo.Without(lo.Union(restart.ExitCodes, retryable), fatal...)
			*restart = *limited(api.RestartOnNodeFailWithExitCode, api.ScopeAll, &retries)
			restart.ExitCodes = codes
		default:
			*restart = *limited(api.RestartAlways, api.ScopeAll, &retries)
			restart.FatalExitCodes = fatal
		}
	}
	tidy, err := manifest.Tidy(&job)
	if err != nil {
		c.faults.Add(specPath, "%v", err)
		return
	}
	result.Object = tidy.Object
}

// numbersIn reads one of the wrapper's annotations. Like its controller, it passes over what is not a number.
func (c *conversion) numbersIn(name string) []int32 {
	var numbers []int32
	for text := range strings.SplitSeq(c.source.GetAnnotations()[wrapperAnnotation+name], ",") {
		if number, err := strconv.ParseUint(text, 10, 31); err == nil {
			numbers = append(numbers, int32(number))
		}
	}
	return numbers
}
