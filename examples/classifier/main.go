// Command classifier is Trainyard's controller with a plugin that blames a GPU's hardware errors on its node.
package main

import (
	"github.com/trainyard-dev/trainyard/examples/classifier/xid"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
	"github.com/trainyard-dev/trainyard/pkg/server"
)

func main() {
	server.Main(func(options plugins.Options) framework.Chain {
		return plugins.Default(options).InsertBefore("restart", xid.Plugin{})
	})
}
