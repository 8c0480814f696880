package convert_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	"sigs.k8s.io/yaml"

	"github.com/trainyard-dev/trainyard/internal/agent/reference"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// result is what a manifest converts to, and what that runs.
type result struct {
	text, remarks string
	job           api.TrainJob
	// pods are listed by "ROLE INDEX", with their variables and commands as a kubelet would expand them.
	pods map[string]*corev1.Pod
}

func convertAndRender(t *testing.T, source string) result {
	t.Helper()
	text, remarks, status := pipe(t, "convert", source)
	if status != 0 {
		t.Fatalf("convert exits %d:\n%s", status, remarks)
	}
	rendered, errors, status := pipe(t, "render", text)
	if status != 0 {
		t.Fatalf("render exits %d:\n%s", status, errors)
	}
	r := result{text: text, remarks: remarks, job: documentOf[api.TrainJob](t, text, "TrainJob"), pods: map[string]*corev1.Pod{}}
	var global int
	for _, role := range documentOf[jobset.JobSet](t, rendered, "JobSet").Spec.ReplicatedJobs {
		for index := range int(*role.Template.Spec.Parallelism) {
			template := role.Template.Spec.Template.DeepCopy()
			pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
			fields := map[string]string{
				"metadata.name": fmt.Sprintf("%s-%s-0-%d-x7k2p", r.job.Name, role.Name, index),
				"metadata.annotations['batch.kubernetes.io/job-completion-index']": strconv.Itoa(index),
				"metadata.labels['batch.kubernetes.io/job-completion-index']":      strconv.Itoa(index),
				"metadata.annotations['trainyard.dev/global-index']":               strconv.Itoa(global),
				"metadata.annotations['trainyard.dev/first']":                      strconv.FormatBool(index == 0),
			}
			for key, value := range pod.Labels {
				fields["metadata.labels['"+key+"']"] = value
			}
			for i := range pod.Spec.Containers {
				expand(&pod.Spec.Containers[i], fields)
			}
			r.pods[fmt.Sprint(role.Name, " ", index)] = pod
			global++
		}
	}
	return r
}

func documentOf[T any](t *testing.T, text, kind string) (object T) {
	t.Helper()
	document, found := lo.Find(strings.Split(text, "\n---\n"), func(document string) bool { return strings.Contains(document, "\nkind: "+kind+"\n") })
	if err := yaml.Unmarshal([]byte(document), &object); err != nil || !found {
		t.Fatalf("no %s (%v) in:\n%s", kind, err, text)
	}
	return object
}

func expand(container *corev1.Container, fields map[string]string) {
	known := map[string]string{}
	replace := func(text string, _ int) string {
		return reference.Expand(text, func(name string) (string, bool) { return known[name], lo.HasKey(known, name) })
	}
	for i, variable := range container.Env {
		value := replace(variable.Value, 0)
		if variable.ValueFrom != nil && variable.ValueFrom.FieldRef != nil {
			value = fields[variable.ValueFrom.FieldRef.FieldPath]
		}
		container.Env[i], known[variable.Name] = corev1.EnvVar{Name: variable.Name, Value: value}, value
	}
	container.Command, container.Args = lo.Map(container.Command, replace), lo.Map(container.Args, replace)
}

// variablesOf leaves out those that Trainyard gives every job.
func variablesOf(container corev1.Container) map[string]string {
	all := lo.SliceToMap(container.Env, func(e corev1.EnvVar) (string, string) { return e.Name, e.Value })
	return lo.OmitBy(all, func(name, _ string) bool { return strings.HasPrefix(name, "TRAININGJOB_") })
}

// settings parses "A=1 B=2".
func settings(text string) map[string]string {
	return lo.SliceToMap(strings.Fields(text), func(setting string) (string, string) {
		name, value, _ := strings.Cut(setting, "=")
		return name, value
	})
}
