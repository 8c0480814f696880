package cluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// Install builds Trainyard's controller and applies its CRDs, RBAC, runtimes and webhook configuration.
func (c *Cluster) Install(ctx context.Context) error { return c.script(ctx, "install") }

// StartController starts the installed controller under its ServiceAccount, and returns once it is ready.
// It first kills the one that runs, if any. The flags override the defaults of hack/cluster/trainyard.sh.
func (c *Cluster) StartController(ctx context.Context, flags ...string) error {
	return c.script(ctx, "controller", flags...)
}

// KillController ends the controller as a crash would.
func (c *Cluster) KillController(ctx context.Context) error { return c.Kill(ctx, "controller") }

// StopController asks the controller to shut down, and returns once it has.
func (c *Cluster) StopController(ctx context.Context) error {
	return c.script(ctx, "stop", "controller", "TERM")
}

// ControllerProgram returns the path of the installed controller.
func (c *Cluster) ControllerProgram() string {
	return filepath.Join(c.Dir, "bin", "trainyard-controller")
}

// ControllerKubeconfig returns the path of a kubeconfig for the controller's ServiceAccount.
func (c *Cluster) ControllerKubeconfig() string { return filepath.Join(c.Dir, "controller.kubeconfig") }

// ControllerLog returns the path of the controller's log, which spans its restarts.
func (c *Cluster) ControllerLog() string { return c.Log("controller") }

// AuditLog returns the path of a file with one audit event a line, for each request of the controller or its peer.
func (c *Cluster) AuditLog() string { return filepath.Join(c.Dir, "log", "audit.jsonl") }

// StartPeer builds Kubeflow Trainer if need be, and installs its CRDs, its webhooks and its runtime torch-distributed.
// It starts or restarts its controller, with the released RBAC and configuration, and returns once that is ready.
func (c *Cluster) StartPeer(ctx context.Context) error {
	cmd := c.command(ctx, "peer", nil)
	// The first build takes minutes, and says so.
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("starting the peer: %w", err)
	}
	return nil
}

// AgentFlags returns the flags with which a simulated cluster's controller serves agents, as a real cluster's always does.
// Something then has to play them: see the package simulatedagents.
func (c *Cluster) AgentFlags(ctx context.Context) ([]string, error) {
	port, err := c.Port(ctx, "controller-agents")
	return []string{"--agent-bind-address=127.0.0.1:" + port, "--agent-address=127.0.0.1:" + port}, err
}
