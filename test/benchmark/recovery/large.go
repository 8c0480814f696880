//go:build benchmark

package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/benchmark"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/simulatedagents"
)

// largeJob has simulated pods, whose agents this process plays.
type largeJob struct {
	*subject
	stage  *stage
	agents *simulatedagents.Fleet
	// resumed is when the last of its programs started.
	resumed time.Time
}

// crashLargeJobs runs all subjects' jobs in one cluster. Whichever is struck, the others' agents go on reporting.
func crashLargeJobs(ctx context.Context, subjects []*subject, faults int) (measured results, err error) {
	const podsPerNode = 100
	err = onStage(ctx, cluster.Options{Nodes: len(subjects)**largePods/podsPerNode + 1}, func(st *stage) error {
		flags, err := st.AgentFlags(ctx)
		if err != nil {
			return err
		}
		if err := st.startOperators(ctx, subjects, flags...); err != nil {
			return err
		}
		audit, jobs := &benchmark.Audit{Path: st.AuditLog()}, map[*subject]*largeJob{}
		for _, s := range subjects {
			agents, err := simulatedagents.Start(ctx, st.clientset, s.name, simulatedagents.Options{})
			if err != nil {
				return err
			}
			defer agents.Stop()
			jobs[s] = &largeJob{subject: s, stage: st, agents: agents}
			if err := jobs[s].start(ctx, audit); err != nil {
				return err
			}
		}
		measured, err = inTurns(subjects, faults, func(s *subject, _, victim int) (recovery, error) { return jobs[s].crash(ctx, audit, victim) })
		return err
	})
	return measured, err
}

func (j *largeJob) start(ctx context.Context, audit *benchmark.Audit) error {
	if err := j.stage.create(ctx, j.subject, fmt.Sprintf("trainer: {numNodes: %d, command: [torchrun, train.py]}", *largePods)); err != nil {
		return err
	}
	if err := await(ctx, "the programs of "+j.title, j.allStartedSince(time.Time{})); err != nil {
		return err
	}
	_, err := j.awaitRest(ctx, audit)
	return err
}

// crash fails one program, and times until every pod's has started again.
func (j *largeJob) crash(ctx context.Context, audit *benchmark.Audit, victim int) (result recovery, err error) {
	if err := benchmark.Pause(ctx, time.Until(j.resumed.Add(leastRun))); err != nil {
		return result, err
	}
	if _, err := audit.Next(); err != nil {
		return result, err
	}
	agent, found := lo.Find(j.agents.Agents(), func(a *simulatedagents.Agent) bool {
		return a.Pod.Annotations[batchv1.JobCompletionIndexAnnotation] == strconv.Itoa(victim) && a.Runs()
	})
	struck := time.Now()
	if !found || !agent.Crash("RuntimeError: the benchmark has struck") {
		return result, fmt.Errorf("no program runs in pod %d", victim)
	}
	if err := wait.PollUntilContextTimeout(ctx, pollInterval, *longPatience, false, j.allStartedSince(struck)); err != nil {
		return recovery{instead: fmt.Sprintf("over %.0f", longPatience.Seconds())}, ctx.Err()
	}
	result.took = j.resumed.Sub(struck)
	result.writes, err = j.awaitRest(ctx, audit)
	return result, errors.Join(err, j.agents.Err())
}

// allStartedSince also sets resumed.
func (j *largeJob) allStartedSince(moment time.Time) wait.ConditionWithContextFunc {
	return func(context.Context) (bool, error) {
		starts := lo.FilterMap(j.agents.Agents(), func(a *simulatedagents.Agent, _ int) (time.Time, bool) {
			started := lo.LastOrEmpty(a.Starts()).Time
			return started, a.Runs() && started.After(moment)
		})
		j.resumed = lo.Latest(starts...)
		return len(starts) == *largePods, nil
	}
}

// awaitRest waits until the job runs, its old pods are gone, and the controller has written nothing for a while. It returns
// how many writes the audit log has gained, events and failed ones included.
func (j *largeJob) awaitRest(ctx context.Context, audit *benchmark.Audit) (writes int, err error) {
	const quiet = 3 * time.Second
	lastWrite := time.Now()
	err = await(ctx, j.title+" to come to rest", func(ctx context.Context) (bool, error) {
		requests, err := audit.Next()
		if err != nil {
			return false, err
		}
		if count := lo.CountBy(requests, benchmark.Request.IsWrite); count > 0 {
			writes, lastWrite = writes+count, time.Now()
		}
		status, err := j.stage.status(ctx, j.subject)
		agents := j.agents.Agents()
		return status.Phase == api.PhaseRunning && len(agents) == *largePods && lo.EveryBy(agents, (*simulatedagents.Agent).Connected) &&
			time.Since(lastWrite) > quiet, err
	})
	return writes, err
}
