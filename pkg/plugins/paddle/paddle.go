// Package paddle wires PaddlePaddle: parameter servers and trainers where the runtime has a role named
// pserver, and otherwise paddle.distributed.launch, which is elastic if it has an etcd.
package paddle

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	name = "paddle"
	// The port lies below the range from which the launcher picks its workers' ports.
	defaultPort = 29500

	serverRole = "pserver"
	etcdRole   = "etcd"
)

// Plugin serves runtimes that set mlPolicy.paddle.
type Plugin struct{}

// Shape implements framework.Plugin.
func (Plugin) Shape(p *plan.Plan) {
	if p.MLPolicy().Paddle == nil || !p.UseFramework(name) {
		return
	}
	p.WarnOfCPUImage("paddlepaddle/paddle", "name an image whose tag has gpu and your CUDA version in it")
	if servers := p.Role(serverRole); servers != nil {
		shapeServers(p, servers)
		return
	}
	shapeEtcd(p)
	shapeLauncher(p)
}

// Watches implements framework.Watcher.
func (Plugin) Watches(p *plan.Plan) []schema.GroupVersionKind {
	if p.Framework != name || p.Trainer == nil || p.Role(serverRole) != nil || !mayLackLauncher(p.Trainer) {
		return nil
	}
	return []schema.GroupVersionKind{corev1.SchemeGroupVersion.WithKind("ConfigMap")}
}

// Build implements framework.Plugin.
func (Plugin) Build(b *framework.Builder) {
	switch p := b.Plan; {
	case p.Framework != name:
	case p.Role(serverRole) != nil:
		wireServers(b, p.Role(serverRole))
	case p.Trainer.Regroups:
		wireElastic(b)
	default:
		wireStatic(b)
	}
}
