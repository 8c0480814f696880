// Package disruption asks node autoscalers not to evict the pods that a job can't run without.
// The loss of any of them sends the job's programs back to their last checkpoint.
package disruption

import (
	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// annotations holds what each autoscaler reads, with the value for a pod that is needed and for one that is spare.
// Both ignore a pod that has ended, so finished pods keep no node.
var annotations = []struct {
	key, needed string
	spare       *string
}{
	// With no annotation, the cluster autoscaler would keep a spare pod's node for the sake of the agent's emptyDir.
	{"cluster-autoscaler.kubernetes.io/safe-to-evict", "false", new("true")},
	// Karpenter knows no "false", and warns of it.
	{"karpenter.sh/do-not-disrupt", "true", nil},
}

// Plugin sets each annotation that the runtime and the job leave unset.
type Plugin struct{}

// Shape implements framework.Plugin. No pod is spare in a role whose policy takes an eviction for a lasting failure.
func (Plugin) Shape(p *plan.Plan) {
	role := p.Sized
	if role == nil || !p.Elastic.Enabled() || !role.Restart.OnDisruption {
		return
	}
	role.SpareAnnotations = map[string]*string{}
	for _, annotation := range annotations {
		if !lo.HasKey(role.Pod().Annotations, annotation.key) {
			role.SpareAnnotations[annotation.key] = annotation.spare
		}
	}
}

// Build implements framework.Plugin.
func (Plugin) Build(b *framework.Builder) {
	for _, role := range b.Roles() {
		pod := b.Pod(role)
		for _, annotation := range annotations {
			if !lo.HasKey(pod.Annotations, annotation.key) {
				plan.MergeMap(&pod.Annotations, map[string]string{annotation.key: annotation.needed})
			}
		}
	}
}
