package gang

import (
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// gang is training roles whose pods are placed together.
type gang struct {
	roles []*plan.Role
	// after is what must have happened before its pods exist.
	after sets.Set[jobset.DependsOn]
}

// gangs splits an attempt's training roles wherever one waits for another to reach one of these states.
// JobSet makes a role's pods only when its wait is over, so a gang that counted both would never be whole.
func gangs(b *framework.Builder, splitAt ...jobset.DependsOnStatus) []gang {
	var all []gang
	waits := map[string]sets.Set[jobset.DependsOn]{}
	roles := slices.DeleteFunc(b.Plan.TrainingRoles(), func(role *plan.Role) bool { return b.Pods(role) == 0 })
	for i, role := range roles {
		dependencies := role.Job.DependsOn
		if startup := b.JobSet.Spec.StartupPolicy; startup != nil && startup.StartupPolicyOrder == jobset.InOrder && i > 0 {
			dependencies = []jobset.DependsOn{{Name: roles[i-1].Name, Status: jobset.DependencyReady}}
		}
		after := sets.New[jobset.DependsOn]()
		for _, dependency := range dependencies {
			earlier, training := waits[dependency.Name]
			maps.Copy(after, earlier)
			if training && slices.Contains(splitAt, dependency.Status) {
				after.Insert(dependency)
			}
		}
		waits[role.Name] = after
		if j := slices.IndexFunc(all, func(g gang) bool { return g.after.Equal(after) }); j >= 0 {
			all[j].roles = append(all[j].roles, role)
		} else {
			all = append(all, gang{[]*plan.Role{role}, after})
		}
	}
	return all
}

// name is the job's own for its first gang. A job's name has no dot, so the others can't be another job's.
func (g gang) name(b *framework.Builder) string {
	if g.after.Len() == 0 {
		return b.Plan.Job.Name
	}
	return b.Plan.Job.Name + "." + g.roles[0].Name
}

// size is the fewest pods that the gang can run with.
func (g gang) size(b *framework.Builder) int64 {
	return lo.SumBy(g.roles, func(role *plan.Role) int64 { return needed(b, role) })
}

// requests is what those pods request together.
func (g gang) requests(b *framework.Builder) corev1.ResourceList {
	requests := corev1.ResourceList{}
	for _, role := range g.roles {
		plan.AddRequests(requests, &b.Pod(role).Spec, needed(b, role))
	}
	return requests
}

// needed is the fewest pods that a role can run with. It holds through every resize of the attempt, since only a role
// that regroups may shrink below the size that it started at.
func needed(b *framework.Builder, role *plan.Role) int64 {
	if p := b.Plan; role == p.Sized && role.Regroups {
		return int64(min(p.SizedPods(p.Elastic.Min), b.Pods(role)))
	}
	return int64(b.Pods(role))
}
