// Package jax wires the trainer role for jax.distributed.
package jax

import (
	"fmt"
	"strconv"

	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	name        = "jax"
	defaultPort = 29500
)

// Plugin serves runtimes that set mlPolicy.jax.
type Plugin struct{}

// Shape implements framework.Plugin.
func (Plugin) Shape(p *plan.Plan) {
	if p.MLPolicy().JAX == nil || !p.UseFramework(name) {
		return
	}
	p.ReserveEnv(p.Trainer, "use spec.trainer.numNodes", "JAX_NUM_PROCESSES")
	p.ReserveEnv(p.Trainer, "remove it", "JAX_PROCESS_ID", "JAX_COORDINATOR_ADDRESS")
	p.RefuseNumProcPerNode("one JAX process uses all of a pod's devices; remove it")
}

// Build implements framework.Plugin. No pod waits for the coordinator's name, because gRPC keeps looking it up.
func (Plugin) Build(b *framework.Builder) {
	if b.Plan.Framework != name {
		return
	}
	trainer := b.Plan.Trainer
	main, port := b.Main(trainer), b.Plan.Port(defaultPort)
	framework.AddPort(main, port)
	framework.SetEnv(main,
		framework.Env("JAX_NUM_PROCESSES", strconv.Itoa(int(b.Pods(trainer)))),
		framework.IndexEnv("JAX_PROCESS_ID", trainer),
		framework.Env("JAX_COORDINATOR_ADDRESS", fmt.Sprintf("%s:%d", b.Host(trainer, 0), port)),
	)
}
