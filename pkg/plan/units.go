package plan

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// validateBytes catches a size whose unit is missing or mistyped. Kubernetes reads 100 as 100 bytes and 512m as half
// a byte, and accepts both. A job that has started gets only a warning, so that it can start again.
func (p *Plan) validateBytes(path *field.Path, what string, size *resource.Quantity) {
	const mebibyte = 1 << 20
	if size == nil || size.Sign() <= 0 || size.Format == resource.BinarySI || size.CmpInt64(mebibyte) >= 0 {
		return
	}
	report := p.Refuse
	if p.Job.Status.Attempt.Number > 0 {
		report = p.Warn
	}
	if number, milli := strings.CutSuffix(size.String(), "m"); milli {
		report(path, "%s is %s, and m means thousandths of a byte; write the unit as Mi or Gi, such as %sMi", what, size, number)
	} else {
		report(path, "%s is only %d bytes; write it with the unit Mi or Gi, such as 10Gi", what, size.Value())
	}
}

func (p *Plan) validateResourceUnits(path *field.Path, resources corev1.ResourceRequirements) {
	for _, name := range []corev1.ResourceName{corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
		for _, list := range []corev1.ResourceList{resources.Requests, resources.Limits} {
			p.validateBytes(path, string(name), new(list[name]))
		}
	}
}

func (p *Plan) validateVolumeUnits(path *field.Path, volume corev1.Volume) {
	if volume.EmptyDir != nil {
		p.validateBytes(path.Child("emptyDir", "sizeLimit"), "the limit", volume.EmptyDir.SizeLimit)
	}
	if volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil {
		p.validateClaimUnits(path.Child("ephemeral", "volumeClaimTemplate"), &volume.Ephemeral.VolumeClaimTemplate.Spec)
	}
}

func (p *Plan) validateClaimUnits(path *field.Path, claim *corev1.PersistentVolumeClaimSpec) {
	p.validateBytes(path.Child("spec", "resources", "requests"), "storage", claim.Resources.Requests.Storage())
}

func (p *Plan) validateWorkspaceUnits() {
	if p.Workspace == nil {
		return
	}
	path := p.RuntimePath("workspace", "size")
	if own := p.Job.Spec.Workspace; own != nil && own.Size != nil {
		path = JobPath("workspace", "size")
	}
	p.validateBytes(path, "the size", p.Workspace.Size)
}
