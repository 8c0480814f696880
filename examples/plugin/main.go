// Command plugin is Trainyard's controller with one more plugin in its chain.
package main

import (
	"github.com/trainyard-dev/trainyard/examples/plugin/tracking"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
	"github.com/trainyard-dev/trainyard/pkg/server"
)

func main() {
	server.Main(func(options plugins.Options) framework.Chain {
		return append(plugins.Default(options), tracking.Plugin{Server: "http://mlflow.platform:5000"})
	})
}
