// Command trainyard-controller runs TrainJobs, and serves the webhook that validates them.
package main

import (
	"github.com/trainyard-dev/trainyard/pkg/plugins"
	"github.com/trainyard-dev/trainyard/pkg/server"
)

func main() {
	server.Main(plugins.Default)
}
