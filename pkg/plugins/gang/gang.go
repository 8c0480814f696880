// Package gang has a gang scheduler place a job's training pods all together or not at all.
//
// Initializers are left alone. They finish before any training pod exists, so as members they would
// wait for ever.
package gang

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// The values of plan.Plan.Gang.
const (
	coscheduling = "Coscheduling"
	volcano      = "Volcano"
	yuniKorn     = "YuniKorn"
)

var schedulers = map[string]struct {
	// name is the one that the project's own Helm chart gives its scheduler.
	name  string
	kinds []schema.GroupVersionKind
	build func(*framework.Builder)
}{
	coscheduling: {"scheduler-plugins-scheduler", []schema.GroupVersionKind{CoschedulingKind}, buildCoscheduling},
	volcano:      {"volcano", []schema.GroupVersionKind{volcanoKind}, buildVolcano},
	yuniKorn:     {"yunikorn", nil, buildYuniKorn},
}

// Plugin serves a runtime's podGroupPolicy. It comes last, so that it counts the pods as they will run.
type Plugin struct{}

// Shape implements framework.Plugin.
func (Plugin) Shape(p *plan.Plan) {
	switch policy := p.Runtime.Spec.PodGroupPolicy; {
	case policy == nil:
		return
	case policy.Coscheduling != nil:
		p.Gang = coscheduling
	case policy.Volcano != nil:
		p.Gang = volcano
		checkVolcano(p)
	case policy.YuniKorn != nil:
		p.Gang = yuniKorn
		checkYuniKorn(p)
	default:
		p.Warn(p.RuntimePath("podGroupPolicy"), "has no effect; set one of coscheduling, volcano and yunikorn")
		return
	}
	chooseScheduler(p)
}

// chooseScheduler gives all training roles one scheduler: the one that any of them names, or else the usual one.
func chooseScheduler(p *plan.Plan) {
	var name string
	var source plan.Source
	for _, role := range p.TrainingRoles() {
		own := role.Pod().Spec.SchedulerName
		if own == "" {
			continue
		}
		ownSource := p.SchedulerSource(role)
		if name == "" || ownSource.InJob {
			source = ownSource
		}
		name = cmp.Or(name, own)
		if own != name {
			p.Refuse(source.Path, "a gang can't be split between the schedulers %q and %q; name one in runPolicy.schedulerName", name, own)
		}
	}
	// Coscheduling is a plugin, which a cluster may well have built into its default scheduler.
	if name == corev1.DefaultSchedulerName && p.Gang != coscheduling {
		p.NoEffect(source, "%s knows nothing of the runtime's %s gang; remove it", name, p.Gang)
		name = ""
	}
	for _, role := range p.TrainingRoles() {
		role.Pod().Spec.SchedulerName = cmp.Or(name, schedulers[p.Gang].name)
	}
}

// Watches implements framework.Watcher.
func (Plugin) Watches(p *plan.Plan) []schema.GroupVersionKind { return schedulers[p.Gang].kinds }

// Build implements framework.Plugin.
func (Plugin) Build(b *framework.Builder) {
	if scheduler, ours := schedulers[b.Plan.Gang]; ours {
		scheduler.build(b)
	}
}

func policyOf(p *plan.Plan) api.PodGroupPolicy {
	return ptr.Deref(p.Runtime.Spec.PodGroupPolicy, api.PodGroupPolicy{})
}
