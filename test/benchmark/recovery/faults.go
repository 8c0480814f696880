//go:build benchmark

package main

import (
	"context"
	"time"

	"github.com/trainyard-dev/trainyard/test/benchmark"
	"github.com/trainyard-dev/trainyard/test/cluster"
)

const dnsCache = 30 * time.Second

func killWorkers(ctx context.Context, subjects []*subject, faults int) (results, error) {
	return sideBySide(ctx, realNodes(0), subjects, faults, func(j *job, victim int) (time.Time, error) { return j.Signal(ctx, victim, "KILL") })
}

func deletePods(ctx context.Context, subjects []*subject, faults int) (results, error) {
	return sideBySide(ctx, realNodes(dnsCache), subjects, faults, func(j *job, victim int) (time.Time, error) {
		if *warmDNS {
			// A lookup doesn't renew an answer that is still cached from the job's last start.
			if err := benchmark.Pause(ctx, time.Until(j.resumed.Add(dnsCache))); err != nil {
				return time.Time{}, err
			}
			if err := j.lookUpPods(ctx); err != nil {
				return time.Time{}, err
			}
		}
		return j.DeletePod(ctx, victim)
	})
}

// lookUpPods asks DNS for each pod's name, from inside that pod. nslookup goes past /etc/hosts.
func (j *job) lookUpPods(ctx context.Context) error {
	for index := range 2 {
		worker, _ := j.Worker(index)
		if _, err := j.stage.Kubectl(ctx, "exec", "--quiet", "--namespace", j.name, worker.Pod, "--", "sh", "-c", `/busybox nslookup -type=a "$(hostname -f)."`); err != nil {
			return err
		}
	}
	return nil
}

// fault strikes the pod of an index, and returns when it did.
type fault func(j *job, victim int) (time.Time, error)

// sideBySide runs all subjects' jobs in one cluster. Whichever is struck, the others do the same light training meanwhile.
func sideBySide(ctx context.Context, options cluster.Options, subjects []*subject, faults int, strike fault) (measured results, err error) {
	err = onStage(ctx, options, func(st *stage) error {
		if err := st.startOperators(ctx, subjects); err != nil {
			return err
		}
		jobs := map[*subject]*job{}
		for _, s := range subjects {
			j, err := st.submit(ctx, s)
			if err != nil {
				return err
			}
			defer j.Close()
			if err := j.awaitFirstStep(ctx); err != nil {
				return err
			}
			jobs[s] = j
		}
		measured, err = inTurns(subjects, faults, func(s *subject, _, victim int) (recovery, error) { return jobs[s].suffer(ctx, strike, victim) })
		return err
	})
	return measured, err
}

// suffer returns once the job is at rest again. One that doesn't recover is removed, since it would go on restarting.
func (j *job) suffer(ctx context.Context, strike fault, victim int) (recovery, error) {
	if err := j.awaitLeastRun(ctx); err != nil {
		return recovery{}, err
	}
	before, _ := j.Worker(1 - victim)
	struck, err := strike(j, victim)
	if err != nil {
		return recovery{}, err
	}
	result, err := j.awaitStep(ctx, struck, *patience)
	switch {
	case err != nil:
		return result, err
	case result.instead != "":
		return result, j.remove(ctx)
	}
	err = j.awaitRest(ctx, struck)
	// A pod's name has a random end.
	after, _ := j.Worker(1 - victim)
	result.keptOtherPod = after.Pod == before.Pod
	return result, err
}
