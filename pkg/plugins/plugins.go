// Package plugins holds the default chain. A platform team that needs a private plugin inserts it
// into this chain, before or after a plugin of a given name, in a main package of its own.
package plugins

import (
	"cmp"

	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plugins/agent"
	"github.com/trainyard-dev/trainyard/pkg/plugins/disruption"
	"github.com/trainyard-dev/trainyard/pkg/plugins/edl"
	"github.com/trainyard-dev/trainyard/pkg/plugins/gang"
	"github.com/trainyard-dev/trainyard/pkg/plugins/initializer"
	"github.com/trainyard-dev/trainyard/pkg/plugins/jax"
	"github.com/trainyard-dev/trainyard/pkg/plugins/mpi"
	"github.com/trainyard-dev/trainyard/pkg/plugins/paddle"
	"github.com/trainyard-dev/trainyard/pkg/plugins/plain"
	"github.com/trainyard-dev/trainyard/pkg/plugins/restart"
	"github.com/trainyard-dev/trainyard/pkg/plugins/tensorflow"
	"github.com/trainyard-dev/trainyard/pkg/plugins/terminal"
	"github.com/trainyard-dev/trainyard/pkg/plugins/torch"
	"github.com/trainyard-dev/trainyard/pkg/plugins/xgboost"
)

// Options configures the default chain.
type Options struct {
	// InitializerImage is Trainyard's own, which holds trainyard-initializer and trainyard-agent. It defaults to initializer.DefaultImage.
	InitializerImage string
}

// Default returns the plugins in the order in which they run. Each has the name of its package, and Folders is "folders".
func Default(options Options) framework.Chain {
	return framework.Chain{
		initializer.Plugin{Image: options.InitializerImage},

		// A runtime's mlPolicy may name only one framework. plain takes the jobs that have none.
		torch.Plugin{},
		paddle.Plugin{},
		tensorflow.Plugin{},
		jax.Plugin{},
		xgboost.Plugin{},
		mpi.Plugin{},
		plain.Plugin{},

		// It follows the frameworks, because it goes by the volumes that they add.
		initializer.Folders{Image: options.InitializerImage},
		edl.Plugin{},
		restart.Plugin{},
		terminal.Plugin{},
		disruption.Plugin{},
		// It follows every plugin that changes a command.
		agent.Plugin{Image: cmp.Or(options.InitializerImage, initializer.DefaultImage)},
		gang.Plugin{},
	}
}
