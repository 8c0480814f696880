package convert

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// traceRoles enters where each role came from. A job's messages name its runtime's fields under "runtime".
func (d *draft) traceRoles(trainer *role) {
	for i, r := range d.roles {
		if r.hasNoTemplate {
			continue
		}
		d.paths[specPath.Child("roles").Index(i).String()] = r.path.String()
		if r == trainer {
			main := r.path.Child("template", "spec", "containers").Index(r.mainIndex)
			d.paths["spec.trainer"], d.paths["spec.trainer.resourcesPerNode"] = main.String(), main.Child("resources").String()
			d.paths["spec.trainer.numNodes"] = r.path.Child("replicas").String()
		}
		for _, runtime := range []*field.Path{specPath, field.NewPath("runtime", "spec")} {
			job := runtime.Child("template", "spec", "replicatedJobs").Index(i)
			pod, template := job.Child("template", "spec", "template"), r.path.Child("template")
			d.paths[job.String()], d.paths[pod.String()] = r.path.String(), template.String()
			for j := range r.mainIndex + 1 {
				// The main container has moved to the front.
				from := lo.Ternary(j == 0, r.mainIndex, j-1)
				d.paths[pod.Child("spec", "containers").Index(j).String()] = template.Child("spec", "containers").Index(from).String()
			}
		}
	}
}

func (r *role) containerPath(container *corev1.Container) *field.Path {
	isInit := slices.ContainsFunc(r.pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == container.Name })
	return r.path.Child("template", "spec", lo.Ternary(isInit, "initContainers", "containers")).Key(container.Name)
}
