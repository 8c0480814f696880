//go:build benchmark

package main

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"path/filepath"
	"time"

	"github.com/prometheus/procfs"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The replicas' names as processes. The standby is the cluster's own controller, so the webhook outlives the leader.
const leader, standby = "leader", "controller"

var leaseName = client.ObjectKey{Namespace: "trainyard-system", Name: "trainyard-controller"}

// replicas runs the controller, behind one address for agents.
type replicas struct {
	*stage
	forwarder *forwarder
	// addresses holds where each replica serves agents.
	addresses map[string]string
	// profiles is where the leader serves Go's profiles.
	profiles string
}

// newReplicas starts none yet. The caller closes the forwarder.
func newReplicas(ctx context.Context, s *stage, pods int) (r *replicas, err error) {
	r = &replicas{stage: s, addresses: map[string]string{}}
	for _, name := range []string{leader, standby} {
		port, err := s.Port(ctx, name+"-agents")
		if err != nil {
			return nil, err
		}
		r.addresses[name] = "127.0.0.1:" + port
	}
	r.forwarder, err = startForwarder([]string{r.addresses[leader], r.addresses[standby]}, pods)
	return r, err
}

func (r *replicas) agentFlags(name string) []string {
	return []string{"--agent-bind-address=" + r.addresses[name], "--agent-address=" + r.forwarder.Addr().String()}
}

// startOne starts a controller that takes no lease.
func (r *replicas) startOne(ctx context.Context) error {
	return r.StartController(ctx, r.agentFlags(standby)...)
}

// startTwo replaces that by a leader and a standby.
func (r *replicas) startTwo(ctx context.Context) error {
	if err := r.KillController(ctx); err != nil {
		return err
	}
	webhookPort, err := r.Port(ctx, "leader-webhook")
	if err != nil {
		return err
	}
	if r.profiles = flags.Pprof; r.profiles == "0" {
		port, err := r.Port(ctx, "leader-profiles")
		if err != nil {
			return err
		}
		r.profiles = "127.0.0.1:" + port
	}
	command := []string{
		"TMPDIR=" + filepath.Join(r.Dir, "tmp"), r.ControllerProgram(), "--kubeconfig=" + r.ControllerKubeconfig(),
		"--webhook-bind-address=127.0.0.1:" + webhookPort, "--health-probe-bind-address=0", "--pprof-bind-address=" + r.profiles,
	}
	if err := r.Spawn(ctx, leader, "env", append(command, r.agentFlags(leader)...)...); err != nil {
		return err
	}
	if _, err := r.awaitLease(ctx, time.Time{}); err != nil {
		return err
	}
	return r.StartController(ctx, append(r.agentFlags(standby), "--leader-elect=true")...)
}

// awaitLease waits until a replica takes the lease after a moment, and returns when it did.
func (r *replicas) awaitLease(ctx context.Context, moment time.Time) (taken time.Time, err error) {
	err = await(ctx, "a leader", pollInterval, func() (bool, error) {
		var lease coordinationv1.Lease
		err := r.client.Get(ctx, leaseName, &lease)
		if ptr.Deref(lease.Spec.HolderIdentity, "") != "" && lease.Spec.AcquireTime != nil {
			taken = lease.Spec.AcquireTime.Time
		}
		return taken.After(moment), client.IgnoreNotFound(err)
	})
	return taken, err
}

// shedGarbage has the leader collect its garbage, which Go would within two minutes, and waits until it has stopped
// returning memory. Otherwise the agents' memory would hide in what is left from listing the pods.
func (r *replicas) shedGarbage(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+r.profiles+"/debug/pprof/heap?gc=1", nil)
	if err != nil {
		return err
	}
	// What is in a sync.Pool survives one collection.
	for range 2 {
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		_ = response.Body.Close()
	}
	for last := math.Inf(1); ; {
		now, err := r.watch(ctx, leader, 2*time.Second)
		if err != nil || now.resident > last-1 {
			return err
		}
		last = now.resident
	}
}

func (r *replicas) watch(ctx context.Context, name string, duration time.Duration) (usage, error) {
	pid, err := r.PID(name)
	if err != nil {
		return usage{}, err
	}
	process, err := procfs.NewProc(pid)
	if err != nil {
		return usage{}, fmt.Errorf("the replica %q has ended: %w", name, err)
	}
	return watch(ctx, process, duration)
}
