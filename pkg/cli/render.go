package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trainyard-dev/trainyard/internal/manifest"
	"github.com/trainyard-dev/trainyard/pkg/framework"
)

func (a *app) renderCommand() *cobra.Command {
	var input files
	var output format
	cmd := &cobra.Command{
		Use:   "render -f FILE...",
		Short: "Print the objects that a TrainJob would be run as",
		Long: "Print the objects of each TrainJob's first attempt. Runtimes come from the files, or else from the\n" +
			"ones that Trainyard ships. Other kinds are passed over. A Secret is printed without its data.",
		Example: a.examples("render -f job.yaml", "render -f job.yaml -f runtimes/ -o json"),
		RunE: func(_ *cobra.Command, args []string) error {
			entries, err := a.checkFiles(input, args, rendering)
			if err != nil {
				return err
			}
			var objects []*unstructured.Unstructured
			for _, entry := range entries {
				if entry.built == nil {
					continue
				}
				for _, companion := range append(entry.built.Companions, framework.Companion{Object: entry.built.JobSet}) {
					object, err := manifest.Tidy(companion.Object)
					if err != nil {
						return err
					}
					if object.GetKind() == "Secret" {
						delete(object.Object, "data")
						delete(object.Object, "stringData")
					}
					objects = append(objects, object)
				}
			}
			if len(objects) == 0 {
				a.warn("there is no TrainJob to render")
			}
			return a.print(objects, output)
		},
	}
	input.addFlags(cmd)
	output.addFlag(cmd)
	return cmd
}

// checkFiles goes on after a file that can't be read, so that one run shows every fault.
func (a *app) checkFiles(input files, args []string, goal purpose) ([]*entry, error) {
	documents, unreadable := a.read(input, args)
	entries, err := a.check(documents, goal)
	return entries, errors.Join(unreadable, err)
}
