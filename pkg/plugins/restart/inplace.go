package restart

import (
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// shapeInPlace says which roles may restart in place, and which keep a standby.
func shapeInPlace(p *plan.Plan) {
	for _, role := range p.TrainingRoles() {
		written, obstacle := role.Policies.Restart, obstacleTo(p, role)
		wanted := p.ManagesRestarts && ptr.Deref(written.InPlace, true)
		role.Restart.InPlace = wanted && obstacle == ""
		role.Restart.Standby = role.Restart.InPlace && ptr.Deref(written.Standby, false)
		if wanted && obstacle != "" && p.WhyNewPods == "" {
			p.WhyNewPods = fmt.Sprintf("Role %q restarts in new pods, because %s", role.Name, obstacle)
		}
		if !ptr.Deref(written.Standby, false) || role.Restart.InPlace {
			continue
		}
		source, _ := p.RestartSource(role, func(r *api.Restart) bool { return r.Standby != nil }, "standby")
		if wanted {
			p.Warn(source.Path, "has no effect on role %q, which can't restart in place, because %s", role.Name, obstacle)
		} else {
			p.Warn(source.Path, "has no effect on role %q, since its restart.inPlace is false", role.Name)
		}
	}
}

// obstacleTo returns a clause that says why a role can't restart in place, if it can't.
func obstacleTo(p *plan.Plan, role *plan.Role) string {
	if setting := kubeletsPart(role.Main()); setting != "" {
		return "its container has a " + setting + ", which the kubelet ties to the container's own start and end"
	}
	// If any role restarts in place, the pods of all have a scheduling gate.
	if bound, found := lo.Find(p.TrainingRoles(), func(other *plan.Role) bool { return other.Pod().Spec.NodeName != "" }); found {
		return fmt.Sprintf("the pods of role %q have a nodeName, which rules out a scheduling gate; use a nodeSelector instead", bound.Name)
	}
	return ""
}

// kubeletsPart names a setting of a container that would go wrong if its program stopped and started unknown to the kubelet.
func kubeletsPart(container *corev1.Container) string {
	hooks := ptr.Deref(container.Lifecycle, corev1.Lifecycle{})
	switch {
	case container.LivenessProbe != nil:
		return "livenessProbe"
	case container.StartupProbe != nil:
		return "startupProbe"
	case hooks.PostStart != nil:
		return "postStart hook"
	case hooks.PreStop != nil:
		return "preStop hook"
	}
	return ""
}
