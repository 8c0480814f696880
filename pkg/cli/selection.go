package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// onJob makes a command take the name of a job, and run with that job.
func (a *app) onJob(cmd *cobra.Command, run func(context.Context, *session, *api.TrainJob) error) *cobra.Command {
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return fmt.Errorf("name one job, as in `%s NAME`; `%s list` lists them", cmd.CommandPath(), a.name)
		}
		return nil
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.completeNames(&api.TrainJobList{})(cmd, args, prefix)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := a.connect()
		if err != nil {
			return err
		}
		job, err := s.job(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		return run(cmd.Context(), s, job)
	}
	return cmd
}

// onJobs makes a command take the names of jobs or a selector, and run with those jobs once it has found them all.
func (a *app) onJobs(cmd *cobra.Command, run func(context.Context, *session, []*api.TrainJob) error) *cobra.Command {
	selector := addSelectorFlag(cmd)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if (len(args) == 0) == (*selector == "") || slices.Contains(args, "") {
			return fmt.Errorf("either name jobs or select them, as in `%[1]s NAME...` or `%[1]s -l KEY=VALUE`; `%s list` lists them", cmd.CommandPath(), a.name)
		}
		return nil
	}
	cmd.ValidArgsFunction = a.completeNames(&api.TrainJobList{})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := a.connect()
		if err != nil {
			return err
		}
		var jobs []*api.TrainJob
		if *selector == "" {
			jobs, err = s.jobsNamed(cmd.Context(), args)
		} else if jobs, err = s.jobsMatching(cmd.Context(), s.namespace, *selector); err == nil && len(jobs) == 0 {
			err = fmt.Errorf("no TrainJob in namespace %s matches %q; label jobs with `%s run --label`", s.namespace, *selector, a.name)
		}
		if err != nil {
			return err
		}
		return run(cmd.Context(), s, jobs)
	}
	return cmd
}

func addSelectorFlag(cmd *cobra.Command) *string {
	return cmd.Flags().StringP("selector", "l", "", "label `query` that chooses the jobs, such as sweep=lr")
}

// errNoJob is for a name that no job has.
var errNoJob = errors.New("there is no TrainJob")

func (s *session) job(ctx context.Context, name string) (*api.TrainJob, error) {
	// This is how `kubectl get -o name` prints it.
	name = strings.TrimPrefix(name, "trainjob."+api.GroupVersion.Group+"/")
	job := &api.TrainJob{}
	err := s.client.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: name}, job)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%w %q in namespace %s; `%s list -A` lists them all", errNoJob, name, s.namespace, s.name)
	}
	return job, err
}

func (s *session) jobsNamed(ctx context.Context, names []string) ([]*api.TrainJob, error) {
	var jobs []*api.TrainJob
	for _, name := range names {
		job, err := s.job(ctx, name)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, job)
	}
	return lo.UniqBy(jobs, (*api.TrainJob).GetUID), nil
}

// jobsMatching looks in every namespace if the namespace is empty.
func (s *session) jobsMatching(ctx context.Context, namespace, query string) ([]*api.TrainJob, error) {
	selector, err := labels.Parse(query)
	if err != nil {
		return nil, fmt.Errorf("--selector: %w; write it as KEY=VALUE", err)
	}
	// To the API server, blanks select everything.
	if query != "" && selector.Empty() {
		return nil, errors.New("--selector: is blank; write it as KEY=VALUE")
	}
	var list api.TrainJobList
	err = s.client.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: selector})
	return lo.ToSlicePtr(list.Items), err
}
