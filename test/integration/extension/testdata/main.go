// This program is a platform team's controller and, with the argument "cli", its command line.
package main

import (
	"context"
	"os"
	"slices"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"example.com/platform/everymethod"
	"example.com/platform/examples/classifier/xid"
	"example.com/platform/examples/plugin/tracking"
	"github.com/trainyard-dev/trainyard/pkg/cli"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
	"github.com/trainyard-dev/trainyard/pkg/plugins/plain"
	"github.com/trainyard-dev/trainyard/pkg/server"
)

func newChain(options plugins.Options) framework.Chain {
	chain := append(plugins.Default(options), tracking.Plugin{Server: "http://mlflow"}, xid.Plugin{})
	return slices.Insert(chain, slices.Index(chain, framework.Plugin(plain.Plugin{})), framework.Plugin(everymethod.Plugin{}))
}

func main() {
	if len(os.Args) > 1 && os.Args[1] == "cli" {
		streams := genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}
		os.Exit(cli.Run(context.Background(), os.Args[1:], streams, newChain(plugins.Options{})))
	}
	server.Main(newChain)
}
