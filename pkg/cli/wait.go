package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

func (a *app) waitCommand() *cobra.Command {
	var phase string
	var timeout time.Duration
	awaitable := []string{string(api.PhaseRunning), string(api.PhaseQueued), string(api.PhaseSuspended), string(api.PhaseSucceeded)}
	cmd := a.onJob(&cobra.Command{
		Use:     "wait NAME",
		Short:   "Wait until a job ends, and exit with its outcome",
		Long:    "Wait until a job ends, or reaches the phase in --for. Unlike `kubectl wait`, this returns when the job fails.\n\n" + outcomeHelp,
		Example: a.examples("wait digits", "wait digits --for Running --timeout 10m"),
		PreRunE: func(*cobra.Command, []string) error {
			i := slices.IndexFunc(awaitable, func(known string) bool { return strings.EqualFold(known, phase) })
			if i < 0 {
				return fmt.Errorf("--for: %q is not one of %s", phase, strings.Join(awaitable, ", "))
			}
			phase = awaitable[i]
			return nil
		},
	}, func(ctx context.Context, s *session, job *api.TrainJob) error {
		if timeout != 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		if err := s.follow(ctx, job, api.Phase(phase), nil); errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("%s is not %s after %v; for the reason: %s", job.Name, phase, timeout, s.typed(s.name, "status", job.Name))
		} else if err != nil {
			return err
		}
		return s.outcome(job)
	})
	cmd.Flags().StringVar(&phase, "for", string(api.PhaseSucceeded), "`phase` to wait for: "+strings.Join(awaitable, ", "))
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "give up after this long, such as 90s or 2h; 0 is never")
	complete(cmd, "for", cobra.FixedCompletions(awaitable, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}
