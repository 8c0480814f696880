package restart

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// shapeInPlace says which roles may restart in place, and which keep a standby.
func shapeInPlace(p *plan.Plan) {
	for _, role := range p.TrainingRoles() {
		written, obstacle := role.Policies.Restart, kubeletsPart(role.Main())
		wanted := p.ManagesRestarts && ptr.Deref(written.InPlace, true)
		role.Restart.InPlace = wanted && obstacle == ""
		role.Restart.Standby = role.Restart.InPlace && ptr.Deref(written.Standby, false)
		if wanted && obstacle != "" && p.WhyNewPods == "" {
			p.WhyNewPods = fmt.Sprintf("Role %q restarts in new pods, because its container has a %s, which the kubelet ties to the container's own start and end",
				role.Name, obstacle)
		}
		if !ptr.Deref(written.Standby, false) || role.Restart.InPlace {
			continue
		}
		source, _ := p.RestartSource(role, func(r *api.Restart) bool { return r.Standby != nil }, "standby")
		if wanted {
			p.Warn(source.Path, "has no effect on role %q, whose %s keeps it from restarting in place", role.Name, obstacle)
		} else {
			p.Warn(source.Path, "has no effect on role %q, since its restart.inPlace is false", role.Name)
		}
	}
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
