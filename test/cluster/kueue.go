package cluster

import (
	"context"
	"encoding/json"
	"fmt"
)

// KueueOptions describe Kueue's configuration. The zero value is the one that Trainyard's docs ask for.
type KueueOptions struct {
	// NoExternalFramework leaves TrainJob out of integrations.externalFrameworks.
	NoExternalFramework bool
	// Config is merged into Kueue's Configuration: {"waitForPodsReady": map[string]any{"timeout": "5s"}}.
	Config map[string]any
}

// StartKueue installs and starts Kueue, or restarts it with a new configuration, and returns once it is ready.
// Kueue runs as kueue-system/kueue-controller-manager under its released RBAC, and serves only v1beta2.
func (c *Cluster) StartKueue(ctx context.Context, options KueueOptions) error {
	var args []string
	if options.NoExternalFramework {
		args = append(args, "--no-external-framework")
	}
	if options.Config != nil {
		config, err := json.Marshal(options.Config)
		if err != nil {
			return fmt.Errorf("encoding Kueue's configuration: %w", err)
		}
		args = append(args, string(config))
	}
	return c.script(ctx, "kueue", args...)
}
