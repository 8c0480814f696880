// Package policy declares the questions of restart policy and elastic policy that a decision asks of the chain.
// The restart plugin and the EDL plugin answer them.
package policy

import (
	"cmp"
	"time"

	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Has reports whether a chain has a plugin with a capability, such as Restarter.
func Has[Capability, Plugin any](chain []Plugin) bool { return any(find[Capability](chain)) != nil }

func find[Capability, Plugin any](chain []Plugin) (none Capability) {
	for _, plugin := range chain {
		if capable, ok := any(plugin).(Capability); ok {
			return capable
		}
	}
	return none
}

// RestarterOf returns a chain's restart plugin, or else one that retries nothing.
func RestarterOf[Plugin any](chain []Plugin) Restarter {
	return cmp.Or[Restarter](find[Restarter](chain), absent{})
}

// ScalerOf returns a chain's EDL plugin, or else one that resizes nothing.
func ScalerOf[Plugin any](chain []Plugin) Scaler {
	return cmp.Or[Scaler](find[Scaler](chain), absent{})
}

type absent struct{}

func (absent) Retry(Role, api.Failure) Retry {
	return Retry{Scope: api.ScopeAll, WhyNot: "the controller's chain has no restart plugin"}
}
func (absent) Charge(Role, api.Failure, *api.TrainJobStatus, time.Time) Charge { return Charge{} }
func (absent) Demand(Sizing) Demand                                            { return Demand{} }
func (absent) Size(s Sizing) Size                                              { return Size{Nodes: s.Plan.Nodes()} }
func (absent) Limit(Sizing) explain.Why                                        { return explain.Why{} }
