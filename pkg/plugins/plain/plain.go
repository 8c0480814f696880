// Package plain serves runtimes with no framework. It gives every container the addresses of every
// training role, so that any program can find its peers.
package plain

import (
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Plugin serves the jobs that no framework before it has claimed.
type Plugin struct{}

// Shape implements framework.Plugin.
func (Plugin) Shape(p *plan.Plan) {
	if p.Framework == "" {
		p.RefuseNumProcPerNode("runtime %q has no framework, so nothing would start those processes; remove it", p.Runtime.Name)
	}
}

// Build implements framework.Plugin.
func (Plugin) Build(b *framework.Builder) {
	if b.Plan.Framework != "" || b.Plan.MLPolicy().OmitPeerLists {
		return
	}
	roles := b.Plan.TrainingRoles()
	var env []corev1.EnvVar
	var containers int
	for _, role := range roles {
		env = append(env, peers(b, role)...)
		containers += len(plan.Containers(&b.Pod(role).Spec))
	}
	size := lo.SumBy(env, func(e corev1.EnvVar) int { return e.Size() })
	if !b.FitsJobSet(containers*size, "every container gets the name of every pod, so use fewer pods, fewer containers or a shorter job name") {
		return
	}
	for _, role := range roles {
		for _, container := range plan.Containers(&b.Pod(role).Spec) {
			// The lists come first, so that the container's own variables can refer to them.
			unset := lo.Reject(env, func(e corev1.EnvVar, _ int) bool { return plan.HasEnv(container, e.Name) })
			container.Env = append(unset, container.Env...)
		}
	}
}

func peers(b *framework.Builder, role *plan.Role) []corev1.EnvVar {
	prefix := strings.ToUpper(strings.ReplaceAll(role.Name, "-", "_"))
	ports := framework.Ports(b.Main(role))
	// No entry is shorter than this, so a list that is far too long is refused before it is made.
	shortest := len(b.Host(role, 0))
	if !b.FitsEnv(role, prefix+"_HOSTS", shortest*int(b.Pods(role))*max(len(ports), 1)) {
		return nil
	}
	return PeerEnv(prefix, b.Hosts(role, ""), ports)
}

// PeerEnv returns the variables that list one role's pods, its ports, and every pair of the two.
func PeerEnv(prefix string, instances, ports []string) []corev1.EnvVar {
	hosts := lo.CrossJoinBy2(instances, ports, func(instance, port string) string { return instance + ":" + port })
	list := func(name string, values []string) []corev1.EnvVar {
		return []corev1.EnvVar{
			framework.Env(prefix+name, strings.Join(values, ",")),
			framework.Env(prefix+name+"_NUM", strconv.Itoa(len(values))),
		}
	}
	return slices.Concat(list("_INSTANCES", instances), list("_PORTS", ports), list("_HOSTS", hosts))
}
