// Trainyard's command line. Under the name kubectl-trainyard it is a kubectl plugin.
package main

import (
	"context"
	"os"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // Kubeconfigs that work with kubectl may name these providers.

	"github.com/trainyard-dev/trainyard/pkg/cli"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
)

func main() {
	streams := genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}
	os.Exit(cli.Run(context.Background(), os.Args, streams, plugins.Default(plugins.Options{})))
}
