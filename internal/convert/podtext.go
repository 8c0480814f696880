package convert

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// text is a string that a container runs or reads, and that may name a pod.
type text struct {
	path  *field.Path
	value *string
	// variable is the name of the variable whose value it is, if any.
	variable string
	// configMap says where it is, if it is in a ConfigMap. Other pods may use that too, so it is never changed.
	configMap string
}

// subject starts a message about the text, after its path.
func (t text) subject() string { return cmp.Or(t.configMap, "it") }

// rewrite gives a text a new value. Where it can't, it refuses the job, with the remedy.
func (d *draft) rewrite(t text, old, replacement, value string) {
	if t.configMap != "" {
		d.faults.Add(t.path, "%s has %q, which would no longer work; write %s there instead", t.configMap, old, replacement)
		return
	}
	*t.value = value
	d.warn(t.path, "%q is rewritten as %q", old, replacement)
}

// texts returns a container's command, variables, hooks and probes, and what it gets from ConfigMaps that are in the input.
func (d *draft) texts(r *role, container *corev1.Container) []text {
	var texts []text
	path := r.containerPath(container)
	addAll := func(path *field.Path, values []string) {
		for i := range values {
			texts = append(texts, text{path: path.Index(i), value: &values[i]})
		}
	}
	addAll(path.Child("command"), container.Command)
	addAll(path.Child("args"), container.Args)
	for i, variable := range container.Env {
		texts = append(texts, text{path: path.Child("env").Key(variable.Name), value: &container.Env[i].Value, variable: variable.Name})
	}
	hooks := ptr.Deref(container.Lifecycle, corev1.Lifecycle{})
	actions := map[string]*corev1.ExecAction{
		"lifecycle.postStart": ptr.Deref(hooks.PostStart, corev1.LifecycleHandler{}).Exec,
		"lifecycle.preStop":   ptr.Deref(hooks.PreStop, corev1.LifecycleHandler{}).Exec,
		"livenessProbe":       ptr.Deref(container.LivenessProbe, corev1.Probe{}).Exec,
		"readinessProbe":      ptr.Deref(container.ReadinessProbe, corev1.Probe{}).Exec,
		"startupProbe":        ptr.Deref(container.StartupProbe, corev1.Probe{}).Exec,
	}
	for _, name := range slices.Sorted(maps.Keys(actions)) {
		if action := actions[name]; action != nil {
			addAll(path.Child(name, "exec", "command"), action.Command)
		}
	}
	for _, name := range sets.List(configMapsOf(&r.pod.Spec, container)) {
		for _, document := range d.input.find("ConfigMap", name, d.job.Namespace) {
			data := mapAt(document.Object, "data")
			for _, key := range slices.Sorted(maps.Keys(data)) {
				value, _ := data[key].(string)
				const leastCost = 1 << 10
				if *d.input.searched += max(len(value), leastCost); *d.input.searched > maxSearched {
					d.faults.Add(r.path, "its ConfigMaps, with those of the jobs before it, are too large to search for pods' names; convert fewer jobs at a time")
					return texts
				}
				texts = append(texts, text{path: path, value: &value, variable: key, configMap: "the key " + key + " of its ConfigMap " + name})
			}
		}
	}
	return texts
}

func configMapsOf(pod *corev1.PodSpec, container *corev1.Container) sets.Set[string] {
	names, mounted := sets.New[string](), sets.New[string]()
	for _, source := range container.EnvFrom {
		if source.ConfigMapRef != nil {
			names.Insert(source.ConfigMapRef.Name)
		}
	}
	for _, variable := range container.Env {
		if source := variable.ValueFrom; source != nil && source.ConfigMapKeyRef != nil {
			names.Insert(source.ConfigMapKeyRef.Name)
		}
	}
	for _, mount := range container.VolumeMounts {
		mounted.Insert(mount.Name)
	}
	for _, volume := range pod.Volumes {
		if !mounted.Has(volume.Name) {
			continue
		}
		if volume.ConfigMap != nil {
			names.Insert(volume.ConfigMap.Name)
		}
		for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			if source.ConfigMap != nil {
				names.Insert(source.ConfigMap.Name)
			}
		}
	}
	return names
}

// joined returns texts as one script, with each variable as an assignment on a line of its own, unless it holds a script itself.
func joined(texts []text) string {
	var all strings.Builder
	for _, t := range texts {
		switch {
		case t.variable == "":
			all.WriteString(*t.value + " ")
		case strings.Contains(*t.value, "\n"):
			all.WriteString("\n" + *t.value + "\n")
		default:
			all.WriteString("\n" + t.variable + "=" + *t.value + "\n")
		}
	}
	return all.String()
}

var comments = regexp.MustCompile(`(?m)^\s*#.*$|\s# .*$`)

func withoutComments(script string) string { return comments.ReplaceAllString(script, "") }

var (
	fileName      = regexp.MustCompile(`[-\w.]+`)
	simpleCommand = regexp.MustCompile(`[^;&|\n]+|[;&|\n]+`)
	// startsScript matches what precedes a script's name in a step that only runs it.
	startsScript = regexp.MustCompile(`^\s*(\S*sh |-\w+ |exec |source |\. )*\S*$`)
	shellShebang = regexp.MustCompile(`^#!.*sh\b`)
)

// steps is a role's command, with the text of each shell script from a ConfigMap in the last place that names it.
func (d *draft) steps(r *role) string {
	scripts := map[string]string{}
	for _, t := range d.texts(r, r.main()) {
		if t.configMap != "" && (strings.HasSuffix(t.variable, ".sh") || shellShebang.MatchString(*t.value)) {
			scripts[t.variable] = *t.value
		}
	}
	steps := simpleCommand.FindAllString(withoutComments(r.command()), -1)
	for i, step := range slices.Backward(steps) {
		if name, found := lo.Find(fileName.FindAllString(step, -1), func(name string) bool { return scripts[name] != "" }); found {
			before, _, _ := strings.Cut(step, name)
			steps[i] = lo.Ternary(startsScript.MatchString(before), "", step) + "\n" + withoutComments(scripts[name]) + "\n"
			delete(scripts, name)
		}
	}
	return strings.Join(steps, "")
}

// script is all that a role's main container runs or reads.
func (d *draft) script(r *role) string { return joined(d.texts(r, r.main())) }
