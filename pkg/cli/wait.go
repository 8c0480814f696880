package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

func (a *app) waitCommand() *cobra.Command {
	var phase string
	var timeout time.Duration
	awaitable := []string{string(api.PhaseRunning), string(api.PhaseQueued), string(api.PhaseSuspended), string(api.PhaseSucceeded)}
	cmd := a.onJobs(&cobra.Command{
		Use:   "wait NAME...",
		Short: "Wait until jobs end, and exit with their outcome",
		Long: "Wait until each job ends, or reaches the phase in --for. Unlike `kubectl wait`, this returns when a job fails.\n\n" + outcomeHelp +
			"\nOf several jobs, the first that didn't succeed gives the status.",
		Example: a.examples("wait digits", "wait digits --for Running --timeout 10m", "wait -l sweep=lr"),
		PreRunE: func(*cobra.Command, []string) error {
			i := slices.IndexFunc(awaitable, func(known string) bool { return strings.EqualFold(known, phase) })
			if i < 0 {
				return fmt.Errorf("--for: %q is not one of %s", phase, strings.Join(awaitable, ", "))
			}
			phase = awaitable[i]
			return nil
		},
	}, func(ctx context.Context, s *session, jobs []*api.TrainJob) (err error) {
		if timeout != 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		late := jobs
		if len(jobs) > 1 {
			late, err = s.awaitAll(ctx, jobs, api.Phase(phase))
		} else if err = s.follow(ctx, jobs[0], api.Phase(phase), nil); err == nil {
			err = s.outcome(jobs[0])
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		return errors.Join(lo.Map(late, func(job *api.TrainJob, _ int) error {
			return fmt.Errorf("%s is not %s after %v; for the reason: %s", job.Name, phase, timeout, s.typed(s.name, "status", job.Name))
		})...)
	})
	cmd.Flags().StringVar(&phase, "for", string(api.PhaseSucceeded), "`phase` to wait for: "+strings.Join(awaitable, ", "))
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "give up after this long, such as 90s or 2h; 0 is never")
	complete(cmd, "for", cobra.FixedCompletions(awaitable, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// awaitAll waits until each job has ended, reached the phase or been deleted. It returns those that have not, if the context ends first.
func (s *session) awaitAll(ctx context.Context, jobs []*api.TrainJob, until api.Phase) (late []*api.TrainJob, err error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	changes := s.watch(&api.TrainJobList{}, &api.TrainJob{}, client.MatchingLabelsSelector{Selector: labels.Everything()})
	defer changes.Stop()

	byUID, outcomes := lo.KeyBy(jobs, (*api.TrainJob).GetUID), map[types.UID]error{}
	update := func(latest *api.TrainJob, deleted bool) {
		if byUID[latest.UID] == nil || lo.HasKey(outcomes, latest.UID) {
			return
		}
		switch status := &latest.Status; {
		case status.Phase.Final() || reached(latest, until):
			s.note("%d of %d: %s is %s: %s", len(outcomes)+1, len(jobs), latest.Name, status.Phase, status.Message)
			outcomes[latest.UID] = s.outcome(latest)
		case deleted:
			s.note("%d of %d: %s was deleted before it ended", len(outcomes)+1, len(jobs), latest.Name)
			outcomes[latest.UID] = exitStatus(1)
		}
	}
	for _, job := range jobs {
		update(job, false)
	}
	for check := time.After(controllerPatience); len(outcomes) < len(jobs); {
		select {
		case change := <-changes.ResultChan():
			if latest, ok := change.Object.(*api.TrainJob); ok {
				update(latest, change.Type == watch.Deleted)
			}
		case <-check:
			// A watch tells nothing of a job that was deleted just before it began.
			existing, err := s.jobsMatching(ctx, s.namespace, "")
			for _, job := range lo.OmitByKeys(byUID, lo.Map(existing, func(job *api.TrainJob, _ int) types.UID { return job.UID })) {
				update(job, err == nil)
			}
		case <-ctx.Done():
			late = lo.Reject(jobs, func(job *api.TrainJob, _ int) bool { return lo.HasKey(outcomes, job.UID) })
			return late, lo.Ternary[error](errors.Is(ctx.Err(), context.DeadlineExceeded), ctx.Err(), interrupted)
		}
	}
	return nil, cmp.Or(lo.Map(jobs, func(job *api.TrainJob, _ int) error { return outcomes[job.UID] })...)
}
