//go:build benchmark

package main

import (
	"context"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// residentLimit is the agent's target, in MiB.
const residentLimit = 20

// idle watches a connected agent whose program has printed one line, and then waits.
func idle(ctx context.Context, s *stage) (rows []row, err error) {
	err = s.with(ctx, program{agent: api.AgentEnabled, workspace: true, script: printOneLine}, func(r running) error {
		if err := r.log.await(ctx, firstLine); err != nil {
			return err
		}
		if err := s.awaitCondition(ctx, api.ConditionAgentsConnected); err != nil {
			return err
		}
		agent, err := r.agentProcess()
		if err != nil {
			return err
		}
		used, err := watch(ctx, agent, restTime())
		if err == nil {
			rows = []row{under("resident", used.resident, residentLimit, " MiB"), under("CPU, of one core", used.cpu, 0.5, "%")}
		}
		return err
	})
	return rows, err
}
