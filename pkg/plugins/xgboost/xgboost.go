// Package xgboost wires the trainer role for XGBoost's collective. The program on pod 0 runs the tracker.
package xgboost

import (
	"strconv"

	"github.com/trainyard-dev/trainyard/internal/dnswait"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	name        = "xgboost"
	defaultPort = 29500
)

// Plugin serves runtimes that set mlPolicy.xgboost.
type Plugin struct{}

// Shape implements framework.Plugin.
func (Plugin) Shape(p *plan.Plan) {
	if p.MLPolicy().XGBoost == nil || !p.UseFramework(name) {
		return
	}
	p.ReserveEnv(p.Trainer, "use spec.trainer.numNodes", "DMLC_NUM_WORKER")
	p.ReserveEnv(p.Trainer, "remove it", "DMLC_TRACKER_URI", "DMLC_TRACKER_PORT", "DMLC_TASK_ID")
	p.RefuseNumProcPerNode("XGBoost has one worker for each GPU, or else one that uses all of a pod's cores; remove it")
}

// Build implements framework.Plugin.
func (Plugin) Build(b *framework.Builder) {
	if b.Plan.Framework != name {
		return
	}
	trainer := b.Plan.Trainer
	main, tracker := b.Main(trainer), b.Host(trainer, 0)
	framework.AddPort(main, b.Plan.Port(defaultPort))
	framework.SetEnv(main,
		framework.Env("DMLC_TRACKER_URI", tracker),
		framework.Env("DMLC_TRACKER_PORT", strconv.Itoa(trackerPort(b))),
		framework.IndexEnv("DMLC_TASK_ID", trainer),
		framework.Env("DMLC_NUM_WORKER", strconv.Itoa(int(b.Pods(trainer))*int(max(trainer.Devices().GPUs, 1)))),
	)
	// A worker retries a refused connection, but not a failed look-up.
	dnswait.Add(b, trainer, tracker)
}

// trackerPort differs from one start in place to the next. The tracker binds without SO_REUSEADDR, so the last start's
// connections, which stay in TIME_WAIT for a minute, would keep it off the same port.
func trackerPort(b *framework.Builder) int {
	const ports = 100
	port := int(b.Plan.Port(defaultPort))
	if b.Plan.Trainer.Restart.Scope == api.ScopePod {
		// The other pods run on with the old one.
		return port
	}
	return port + int(b.Attempt.Start%ports)
}
