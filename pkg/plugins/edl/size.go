package edl

import (
	"cmp"

	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/policy"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

var _ policy.Scaler = Plugin{}

// Size implements policy.Scaler. Under Manual the spec sets the size, and under Auto the grant. A queue's grant caps both.
func (Plugin) Size(s policy.Sizing) policy.Size {
	elastic, auto := s.Plan.Elastic, s.Plan.Elastic.Policy == api.ElasticAuto
	size := policy.Size{Nodes: s.Plan.Nodes(), Why: "the spec asks for it"}
	switch {
	case !auto || s.Paused:
	case lacksPlanner(s):
		// Nothing would make nodes above the minimum give way to other pods.
		size.Nodes, size.Why = elastic.Min, "Trainyard watches only some namespaces"
	case s.Grant != nil:
		size.Nodes = elastic.Clamp(s.Grant.Nodes)
	default:
		size.Nodes = elastic.Clamp(s.Status.DesiredNodes)
	}
	if s.Grant != nil && s.Admitted {
		size.Nodes = min(size.Nodes, s.Grant.Nodes)
	}
	if s.Grant != nil && (auto || size.Nodes != s.Plan.Nodes()) {
		size.Why = cmp.Or(s.Grant.Why, size.Why)
	}
	size.MayResize = mayResize(s, size.Nodes)
	return size
}

func lacksPlanner(s policy.Sizing) bool {
	return s.NoPlanner && !s.Queued && s.Plan.Elastic.Policy == api.ElasticAuto
}

// mayResize reports whether a live attempt may be brought to that size, in place or by a new attempt.
func mayResize(s policy.Sizing, nodes int32) bool {
	elastic, current := s.Plan.Elastic, s.Status.DesiredNodes
	quotaTakenBack := s.Queued && nodes < current
	outOfBounds := elastic.Clamp(current) != current
	return s.ResizesInPlace(nodes) || mayRestart(elastic) || quotaTakenBack || outOfBounds
}

func mayRestart(elastic plan.Elastic) bool {
	return elastic.Policy == api.ElasticManual || elastic.AllowRestart
}

// Limit implements policy.Scaler.
func (Plugin) Limit(s policy.Sizing) explain.Why {
	p, elastic, nodes, attempt := s.Plan, s.Plan.Elastic, s.Status.DesiredNodes, s.Status.Attempt
	manual, auto := elastic.Policy == api.ElasticManual, elastic.Policy == api.ElasticAuto
	reach := reachableSizes(s)
	switch {
	case manual && elastic.Requested != p.Nodes():
		return explain.Because("OutOfBounds", "numNodes is %d, but runPolicy.elastic allows %d to %d in steps of %d, so the job is held at %d",
			elastic.Requested, elastic.Min, elastic.Max, elastic.Step, p.Nodes())
	case attempt.State != api.AttemptLive:
	case lacksPlanner(s):
		return explain.Because("WatchedNamespaces", "The job doesn't grow, because Trainyard watches only some namespaces (--watch-namespaces) and so can't tell "+
			"how much of the cluster is free; put the job in a Kueue queue, or make its elastic policy Manual")
	case !elastic.Enabled():
		if p.Nodes() != nodes {
			return explain.Because("NotElastic", "The job stays at %s until it is next resumed; to resize it while it runs, set runPolicy.elastic",
				explain.Count(nodes, "node"))
		}
	case reach.Max > 0 && (reach.Min > elastic.Min || reach.Max < elastic.Max):
		return explain.Because("NeedsRestart", "The pods were started for %d to %d nodes, and the job stays within that until it next restarts; "+
			"to restart it for a resize, set runPolicy.elastic.allowRestart", attempt.MinNodes, attempt.MaxNodes)
	case auto && !mayResize(s, nodes):
		return explain.Because("NeedsRestart", "A resize would replace all pods, because JobSet's ElasticJobSet gate is off or the job can't restart in place; "+
			"set runPolicy.elastic.allowRestart to permit that")
	case s.Queued && s.Grant != nil:
		if manual && nodes < p.Nodes() || auto && nodes < elastic.Clamp(elastic.Max) {
			return explain.Because("Quota", "The job is held at %s: %s", explain.Count(nodes, "node"), s.Grant.Why)
		}
	case auto && p.TrainerSpec().NumNodes != nil:
		return explain.Because("SizedByTrainyard", "numNodes is ignored, because the elastic policy is Auto; to size the job yourself, make it Manual")
	}
	return explain.Why{}
}
