//go:build benchmark

package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
)

// pollInterval costs no precision, since the times come from the program and from its log.
const pollInterval = 250 * time.Millisecond

// startRealStage starts a cluster with one real node, and the controller.
func startRealStage(ctx context.Context) (*stage, error) {
	s, err := startStage(ctx, cluster.Options{Real: true, Nodes: 1})
	if err != nil {
		return nil, err
	}
	if err = s.StartController(ctx); err == nil {
		// A node's first pod is slow, which the first run would pay for.
		_, err = timeStart(ctx, s, api.AgentEnabled)
	}
	if err != nil {
		return nil, errors.Join(err, s.stop(ctx))
	}
	return s, nil
}

// program is a Python script in a job of one real pod.
type program struct {
	agent     api.AgentPolicy
	workspace bool
	script    string
	args      []string
}

// running is a program whose job has been created.
type running struct {
	name    string
	created time.Time
	log     *containerLog
}

// stayAlive ends each script, so that its agent and its log are still there to be measured.
const stayAlive = `
import signal, sys
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
signal.pause()
`

// with runs a program until use returns, and then waits until its pod is gone.
func (s *stage) with(ctx context.Context, p program, use func(running) error) error {
	name := "job-" + rand.String(10)
	// The name is the last argument, by which agentProcess tells this agent from others on the machine.
	job := newJob(name, 1, slices.Concat([]string{"python3", "-c", p.script + stayAlive}, p.args, []string{name})...)
	job.Spec.RunPolicy = &api.RunPolicy{Agent: &p.agent}
	if p.workspace {
		job.Spec.Workspace = &api.Workspace{Size: new(resource.MustParse("50Gi"))}
	}
	r := running{name, time.Now(), &containerLog{pattern: filepath.Join(s.Dir, "node-1", "log", "pods", namespace+"_"+name+"-*", "node", "0.log")}}
	defer r.log.close()
	if err := s.client.Create(ctx, job); err != nil {
		return err
	}
	if err := use(r); err != nil {
		return err
	}
	if err := s.client.Delete(ctx, job); err != nil {
		return err
	}
	return await(ctx, "the pod to go", pollInterval, func() (bool, error) {
		var pods corev1.PodList
		err := s.client.List(ctx, &pods, client.InNamespace(namespace))
		return len(pods.Items) == 0, err
	})
}

// agentProcess finds the pod's agent among the machine's processes.
func (r running) agentProcess() (procfs.Proc, error) {
	processes, err := procfs.AllProcs()
	if err != nil {
		return procfs.Proc{}, err
	}
	for _, process := range processes {
		if args, _ := process.CmdLine(); len(args) > 0 && args[0] == protocol.Executable && args[len(args)-1] == r.name {
			return process, nil
		}
	}
	return procfs.Proc{}, fmt.Errorf("no agent runs in %s", r.name)
}

// alternate measures with the agent and without it, in turns. Each goes first in every other run.
func alternate(runs int, measure func(api.AgentPolicy) (float64, error)) (with, without []float64, err error) {
	values := map[api.AgentPolicy][]float64{}
	order := []api.AgentPolicy{api.AgentEnabled, api.AgentDisabled}
	for range runs {
		for _, agent := range order {
			value, err := measure(agent)
			if err != nil {
				return nil, nil, err
			}
			values[agent] = append(values[agent], value)
		}
		slices.Reverse(order)
	}
	return values[api.AgentEnabled], values[api.AgentDisabled], nil
}
