package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/printers"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// noteWidth is what the other columns leave of a wide terminal.
const noteWidth = 60

func (a *app) listCommand() *cobra.Command {
	var as objectFormat
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List jobs, with their progress, and why one isn't training",
		Example: a.examples("list", "list -l sweep=lr", "list -A -o json"),
		Args:    cobra.NoArgs,
	}
	selector, everywhere := addSelectorFlag(cmd), cmd.Flags().BoolP("all-namespaces", "A", false, "list the jobs of every namespace")
	as.addFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		s, err := a.connect()
		if err != nil {
			return err
		}
		jobs, err := s.jobsMatching(cmd.Context(), lo.Ternary(*everywhere, "", s.namespace), *selector)
		if err != nil {
			return err
		}
		slices.SortStableFunc(jobs, func(a, b *api.TrainJob) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
		switch {
		case as != "":
			list := &api.TrainJobList{Items: lo.Map(jobs, func(job *api.TrainJob, _ int) api.TrainJob { return *withKind(job) })}
			list.SetGroupVersionKind(api.GroupVersion.WithKind(api.TrainJobKind + "List"))
			return as.print(a.Out, list)
		case len(jobs) == 0:
			a.note("No jobs found in %s", lo.Ternary(*everywhere, "any namespace", "namespace "+s.namespace))
			return nil
		}
		return table(a.Out, listRows(jobs, *everywhere, time.Now()))
	}
	return cmd
}

func listRows(jobs []*api.TrainJob, withNamespace bool, now time.Time) [][]any {
	rows := [][]any{{"NAMESPACE", "NAME", "PHASE", "NODES", "RESTARTS", "PROGRESS", "ETA", "LOSS", "AGE", "NOTE"}}
	for _, job := range jobs {
		status, progress := &job.Status, job.Status.ProgressSummary
		rows = append(rows, []any{
			job.Namespace, job.Name, cmp.Or(string(status.Phase), "None yet"), status.NodesSummary, status.Restarts, progress.Done, progress.ETA, progress.Loss,
			strings.TrimSuffix(ago(job.CreationTimestamp.Time, now), " ago"), clip(noteOn(job), noteWidth),
		})
	}
	if withNamespace {
		return rows
	}
	return lo.Map(rows, func(row []any, _ int) []any { return row[1:] })
}

// noteOn says why a job isn't training.
func noteOn(job *api.TrainJob) string {
	switch status := &job.Status; {
	case status.Phase == api.PhaseSucceeded || status.Phase == api.PhaseRunning && status.Reason != api.ConditionStalled:
		return ""
	case status.Phase == api.PhaseFailed:
		return cmp.Or(lastFailure(job).Error, status.Message)
	default:
		return status.Message
	}
}

// objectFormat is the flag --output of a command that otherwise prints for people.
type objectFormat string

func (f *objectFormat) addFlag(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "output", "o", "json or yaml, to print as kubectl get does")
	complete(cmd, "output", cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
}

func (f *objectFormat) String() string { return string(*f) }
func (*objectFormat) Type() string     { return "format" }

func (f *objectFormat) Set(value string) error {
	if *f = objectFormat(value); value != "json" && value != "yaml" {
		return fmt.Errorf("%q is not a format; use json or yaml", value)
	}
	return nil
}

func (f objectFormat) print(to io.Writer, object runtime.Object) error {
	if f == "yaml" {
		return new(printers.YAMLPrinter).PrintObj(object, to)
	}
	return new(printers.JSONPrinter).PrintObj(object, to)
}

// withKind returns a job as it is printed. The client drops the kind of what it reads.
func withKind(job *api.TrainJob) *api.TrainJob {
	job.SetGroupVersionKind(api.GroupVersion.WithKind(api.TrainJobKind))
	job.ManagedFields = nil
	return job
}
