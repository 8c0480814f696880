//go:build benchmark

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/benchmark"
	"github.com/trainyard-dev/trainyard/test/cluster"
)

const (
	podsPerJob = 100
	// settleTime is how long the controller must have made no request to be at rest.
	settleTime = 4 * time.Second
)

// manyAgents measures a controller with simulated pods: before their agents connect, with them, and through a change of leader.
func manyAgents(ctx context.Context) (rows []row, err error) {
	count := flags.Scaled(*agentCount)
	s, err := startStage(ctx, cluster.Options{Nodes: 1})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.stop(ctx)) }()
	// The agents stop before the cluster does.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r, err := newReplicas(ctx, s, count)
	if err != nil {
		return nil, err
	}
	defer r.forwarder.Close()

	log.Printf("Starting %d simulated pods", count)
	if err := startPods(ctx, r, count); err != nil {
		return nil, err
	}
	log.Print("Starting two new replicas, and requesting tokens")
	if err := r.startTwo(ctx); err != nil {
		return nil, err
	}
	agents, err := newCrowd(ctx, s)
	if err != nil {
		return nil, err
	}
	if len(agents) != count {
		return nil, fmt.Errorf("there are %d pods, not %d", len(agents), count)
	}
	if rows, err = connect(ctx, r, agents); err != nil {
		return nil, err
	}
	more, err := changeLeader(ctx, r, agents)
	return append(rows, more...), err
}

func startPods(ctx context.Context, r *replicas, count int) error {
	if err := r.startOne(ctx); err != nil {
		return err
	}
	runtime, err := createBoundRuntime(ctx, r.stage)
	if err != nil {
		return err
	}
	for first := 0; first < count; first += podsPerJob {
		job := newJob(fmt.Sprint("job-", first/podsPerJob), min(podsPerJob, count-first), "torchrun", "train.py")
		job.Spec.RuntimeRef.Name = runtime
		if err := r.client.Create(ctx, job); err != nil {
			return err
		}
	}
	return r.awaitCondition(ctx, api.ConditionRunning)
}

// createBoundRuntime copies the shipped runtime, with its pods bound to the one node, which kwok lets hold any number.
// That spares the scheduler's work and the scheduling gates, which are not what is measured.
func createBoundRuntime(ctx context.Context, s *stage) (name string, err error) {
	var runtime api.ClusterTrainingRuntime
	if err := s.client.Get(ctx, client.ObjectKey{Name: shippedRuntime}, &runtime); err != nil {
		return "", err
	}
	runtime.ObjectMeta = metav1.ObjectMeta{Name: "bound", Labels: runtime.Labels}
	runtime.Spec.Template.Spec.ReplicatedJobs[0].Template.Spec.Template.Spec.NodeName = "node-1"
	return runtime.Name, s.client.Create(ctx, &runtime)
}

// connect compares the leader at rest before the agents connect, and afterwards.
func connect(ctx context.Context, r *replicas, agents crowd) ([]row, error) {
	audit := &benchmark.Audit{Path: r.AuditLog()}
	if err := settle(ctx, r, audit); err != nil {
		return nil, err
	}
	without, err := r.watch(ctx, leader, restTime()/6)
	if err != nil {
		return nil, err
	}
	log.Print("Connecting the agents")
	began := time.Now()
	agents.run(ctx)
	if _, err := agents.awaitConnected(ctx, began); err != nil {
		return nil, err
	}
	if err := r.awaitCondition(ctx, api.ConditionAgentsConnected); err != nil {
		return nil, err
	}
	if err := settle(ctx, r, audit); err != nil {
		return nil, err
	}
	log.Print("Watching the leader at rest")
	with, err := r.watch(ctx, leader, restTime())
	if err != nil {
		return nil, err
	}
	requests, err := nextRequests(audit)
	if err != nil {
		return nil, err
	}
	for _, request := range requests[:min(len(requests), 10)] {
		log.Printf("A request at rest: %s %v", request.Verb, request.ObjectRef)
	}
	return []row{
		figure(fmt.Sprintf("the leader's resident size with %d pods, and no agent", len(agents)), without.resident, " MiB"),
		figure("with the agents", with.resident, " MiB"),
		under("more by", with.resident-without.resident, 200, " MiB"),
		figure("its peak since it started, with no agent", without.peak, " MiB"),
		figure("with the agents", with.peak, " MiB"),
		figure("its CPU at rest, of one core, with no agent", without.cpu, "%"),
		figure("with the agents", with.cpu, "%"),
		none(fmt.Sprintf("API requests in %.0f s at rest, leader election aside", restTime().Seconds()), len(requests)),
	}, nil
}

// changeLeader kills the leader, so the standby has to wait for the lease to run out.
func changeLeader(ctx context.Context, r *replicas, agents crowd) ([]row, error) {
	log.Print("Killing the leader")
	killed := time.Now()
	if err := r.Kill(ctx, leader); err != nil {
		return nil, err
	}
	taken, err := r.awaitLease(ctx, killed)
	if err != nil {
		return nil, err
	}
	last, err := agents.awaitConnected(ctx, taken)
	if err != nil {
		return nil, err
	}
	successor, err := r.watch(ctx, standby, time.Second)
	if err != nil {
		return nil, err
	}
	return []row{
		atMost("all reconnected, from the new leader's taking the lease", last.Sub(taken).Seconds(), 30, " s"),
		figure("from the old one's being killed", last.Sub(killed).Seconds(), " s"),
		figure("the new leader's resident size then", successor.resident, " MiB"),
	}, nil
}

// settle waits until the controller is at rest. If it never is, the measurement goes ahead and shows that.
func settle(ctx context.Context, r *replicas, audit *benchmark.Audit) error {
	for began, last := time.Now(), time.Now(); time.Since(last) < settleTime && time.Since(began) < time.Minute; {
		if err := benchmark.Pause(ctx, pollInterval); err != nil {
			return err
		}
		requests, err := nextRequests(audit)
		if err != nil {
			return err
		}
		if len(requests) > 0 {
			last = time.Now()
		}
	}
	return r.shedGarbage(ctx)
}

// nextRequests returns both replicas' requests since the last call, reads included, but for those of leader election.
func nextRequests(audit *benchmark.Audit) ([]benchmark.Request, error) {
	requests, err := audit.Next()
	return slices.DeleteFunc(requests, func(request benchmark.Request) bool {
		return request.ObjectRef.Resource == "leases" && request.ObjectRef.Name == leaseName.Name
	}), err
}
