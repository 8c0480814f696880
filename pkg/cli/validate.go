package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

func (a *app) validateCommand() *cobra.Command {
	var input files
	cmd := &cobra.Command{
		Use:   "validate -f FILE...",
		Short: "Check TrainJobs and runtimes as a cluster would",
		Long: "Check TrainJobs and runtimes against the CRDs and Trainyard's admission rules, and exit with status 1\n" +
			"if any would be refused. Runtimes come from the files, or else from the ones that Trainyard ships.",
		Example: a.examples("validate -f job.yaml", "validate -R -f jobs/ -f runtimes/"),
		RunE: func(_ *cobra.Command, args []string) error {
			entries, err := a.checkFiles(input, args, validating)
			if err != nil {
				return err
			}
			for _, entry := range entries {
				fmt.Fprintf(a.Out, "%s is valid\n", entry.document)
			}
			if len(entries) == 0 {
				a.warn("there is no TrainJob or runtime to check")
			}
			return nil
		},
	}
	input.addFlags(cmd)
	return cmd
}
