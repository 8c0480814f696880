package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/manifest"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

func (a *app) runtimesCommand() *cobra.Command {
	var shipped bool
	cmd := &cobra.Command{
		Use:     "runtimes",
		Short:   "List the runtimes that a job can name",
		Example: a.examples("runtimes", "runtimes --shipped"),
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := a.connectUnless(shipped)
			if err != nil {
				return err
			}
			runtimes, err := s.runtimes(cmd.Context())
			if err != nil {
				return err
			}
			if len(runtimes) == 0 {
				a.warn("the cluster has no runtime; Trainyard's chart installs the ones that --shipped lists")
				return nil
			}
			rows := [][]any{{"NAME", "SCOPE", "FRAMEWORK", "ROLES", "IMAGE"}}
			for _, runtime := range runtimes {
				rows = append(rows, a.runtimeRow(runtime))
			}
			return table(a.Out, rows)
		},
	}
	cmd.Flags().BoolVar(&shipped, "shipped", false, "list the runtimes that come with this release, without a cluster")
	return cmd
}

func (a *app) runtimeRow(runtime *plan.Runtime) []any {
	p := a.chain.PlanRuntime(runtime)
	name, scope, image := runtime.Name, "cluster", ""
	if runtime.Deprecated {
		name += " (deprecated)"
	}
	if runtime.Kind == api.TrainingRuntimeKind {
		scope = "namespace"
	}
	if p.Trainer != nil {
		image = p.Trainer.Main().Image
	}
	roles := lo.Map(p.Roles, func(role *plan.Role, _ int) string { return role.Name })
	return []any{name, scope, cmp.Or(p.Framework, "none"), strings.Join(roles, ","), cmp.Or(image, "none")}
}

// runtimes returns the namespace's runtimes and then the cluster's or, with no client, the shipped ones.
func (s *session) runtimes(ctx context.Context) ([]*plan.Runtime, error) {
	if s.client == nil {
		return slices.SortedFunc(maps.Values(manifest.ShippedRuntimes()), func(a, b *plan.Runtime) int { return cmp.Compare(a.Name, b.Name) }), nil
	}
	var runtimes []*plan.Runtime
	for _, list := range []client.ObjectList{&api.TrainingRuntimeList{}, &api.ClusterTrainingRuntimeList{}} {
		if err := s.client.List(ctx, list, s.in()); err != nil {
			return nil, fmt.Errorf("listing the runtimes: %w", err)
		}
		// This fails only for an object that is no list.
		items, _ := meta.ExtractList(list)
		for _, item := range items {
			runtimes = append(runtimes, plan.RuntimeOf(item))
		}
	}
	return runtimes, nil
}
