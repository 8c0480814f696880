package convert

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/trainyard-dev/trainyard/internal/limits"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// replicaSpecs are the roles of any of the Training Operator's kinds.
type replicaSpecs map[string]struct {
	Replicas      *int32                 `json:"replicas"`
	RestartPolicy string                 `json:"restartPolicy"`
	Template      corev1.PodTemplateSpec `json:"template"`
}

// operatorKind is what differs between the Training Operator's kinds.
type operatorKind struct {
	field, container string
	// roles are in the order of their ranks.
	roles          []string
	defaultRestart string
	// port is added to a main container that has none of its name.
	port corev1.ContainerPort
}

// operatorSpec is what the Training Operator's kinds have in common.
type operatorSpec struct {
	RunPolicy operatorRunPolicy `json:"runPolicy"`
	// The operators that came before it, one for each kind, had these fields directly in the spec.
	operatorRunPolicy `json:",inline"`
}

// readOperatorJob adds the roles and the run policy, and reports whether they are sound.
func (d *draft) readOperatorJob(kind operatorKind, specs replicaSpecs, common operatorSpec) bool {
	if !d.checkRoleCount(specPath.Child(kind.field), len(specs)) {
		return false
	}
	policyPath, policy := specPath.Child("runPolicy"), common.RunPolicy
	if policy == (operatorRunPolicy{}) {
		policyPath, policy = specPath, common.operatorRunPolicy
	} else if common.operatorRunPolicy != (operatorRunPolicy{}) {
		d.faults.Add(policyPath, "some of its fields are also directly in the spec, where only older operators read them; move those here, or remove them")
	}
	rank := func(key string) int {
		return slices.IndexFunc(kind.roles, func(known string) bool { return strings.EqualFold(known, key) })
	}
	for _, key := range slices.SortedFunc(maps.Keys(specs), func(a, b string) int { return cmp.Or(rank(a)-rank(b), strings.Compare(a, b)) }) {
		spec, path, name := specs[key], specPath.Child(kind.field, key), strings.ToLower(key)
		if rank(key) < 0 {
			d.faults.Add(path, "is not a role of a %s, which has %s", d.source.GetKind(), strings.Join(kind.roles, ", "))
		}
		r := d.addRole(path, name, spec.Replicas, spec.Template, func(c corev1.Container) bool { return c.Name == kind.container })
		r.old = oldPods{name: name}
		r.Restart = d.readRestartPolicy(path.Child("restartPolicy"), cmp.Or(spec.RestartPolicy, kind.defaultRestart), policy.BackoffLimit)
		r.declarePort(kind.port)
		d.keepOperatorLabels(r, name)
	}
	if d.pods() == 0 {
		d.faults.Add(specPath.Child(kind.field), "has no role with pods; add one of %s", strings.Join(kind.roles, ", "))
	}
	d.readRunPolicy(policyPath, policy)
	d.omitsPeerLists = true
	d.leavesPodsRunning = cmp.Or(policy.CleanPodPolicy, "None") == "None"
	return len(d.faults) == 0
}

// readRestartPolicy restarts a failed pod alone, as the kubelet or the operator did.
func (d *draft) readRestartPolicy(path *field.Path, policy string, limit *int32) *api.Restart {
	switch choose(d.conversion, path, policy, "Never", "OnFailure", "Always", "ExitCode") {
	case "Never":
		return never()
	case "ExitCode":
		restart := limited(api.RestartOnNodeFailWithExitCode, api.ScopePod, limit)
		restart.ExitCodes = lo.RangeWithSteps[int32](128, 256, 1)
		return restart
	case "Always":
		d.warn(path, "a pod that succeeds is not started again")
	}
	return limited(api.RestartAlways, api.ScopePod, limit)
}

// onePod refuses a role that the operator allowed only one pod, if it has more.
func (d *draft) onePod(r *role) {
	if r != nil && *r.Replicas > 1 {
		d.faults.Add(r.path.Child("replicas"), "is %d; a %s has one %s, so make it 1", *r.Replicas, d.source.GetKind(), r.Name)
	}
}

// labelAsMaster keeps the label of the pod that leads. In a role of several pods, only the first had it, which a template can't say.
func labelAsMaster(r *role) {
	if *r.Replicas == 1 {
		r.pod.Labels[jobRoleLabel] = "master"
	}
}

func (r *role) declarePort(port corev1.ContainerPort) {
	isDeclared := func(own corev1.ContainerPort) bool {
		return own.Name == port.Name || own.ContainerPort == port.ContainerPort
	}
	if main := r.main(); port.Name != "" && !slices.ContainsFunc(main.Ports, isDeclared) {
		main.Ports = append(main.Ports, port)
	}
}

// port returns the number of the main container's port of that name, or else the default.
func (r *role) port(standard corev1.ContainerPort) int32 {
	return lo.FindOrElse(r.main().Ports, standard, func(own corev1.ContainerPort) bool { return own.Name == standard.Name }).ContainerPort
}

// rankEnv is a variable that counts through the pods of all roles.
func (d *draft) rankEnv(name string, r *role) corev1.EnvVar {
	return framework.AnnotationEnv(name, lo.Ternary(r == d.roles[0], batchv1.JobCompletionIndexAnnotation, plan.GlobalIndexAnnotation))
}

// checkHostList reports whether a variable could list the addresses of all of the job's pods.
func (d *draft) checkHostList(variable string) bool {
	fits := d.pods()*int64(len(d.job.Name+d.job.Name+`"-worker-0-0.",`)) <= limits.MaxString
	if !fits {
		d.faults.Add(d.roles[len(d.roles)-1].path.Child("replicas"), "brings the job to %d pods, and %s to more than 128 KiB, "+
			"which is Linux's limit for a variable; use fewer pods or a shorter name", d.pods(), variable)
	}
	return fits
}
