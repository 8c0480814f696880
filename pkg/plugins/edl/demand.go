package edl

import (
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/cause"
	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/internal/policy"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

// Demand implements policy.Scaler.
func (Plugin) Demand(s policy.Sizing) policy.Demand {
	p, status, auto := s.Plan, s.Status, s.Plan.Elastic.Policy == api.ElasticAuto
	demand := reachableSizes(s)
	demand.ExcludedNodes, demand.RecheckAfter = excludedNodes(s)

	// A queue counts quota and knows no nodes, and only the pods of a role that regroups can be made to keep off a node.
	// Other pods merely prefer other nodes, so each that is on an excluded node found no other. The job shrinks by that many.
	if s.Queued && auto && p.Elastic.AllowRestart && !p.Sized.Regroups && len(demand.ExcludedNodes) > 0 {
		demand.Max = p.Elastic.Clamp(status.DesiredNodes - podsOn(s, demand.ExcludedNodes))
		demand.WhyMax = "its pods keep failing on " + strings.Join(demand.ExcludedNodes, ", ")
	}
	training := status.Clock.ActiveSince != nil && status.StartRunningTime != nil && status.Attempt.MayHavePods() && !policy.Finishing(p)
	demand.ForPlanner = auto && !s.Queued && !s.NoPlanner && demand.Max > 0 && training && len(p.Faults) == 0
	return demand
}

// reachableSizes is the job's bounds if it may restart for a resize. Otherwise it is the part of them that the
// launcher was started with.
func reachableSizes(s policy.Sizing) policy.Demand {
	elastic, attempt := s.Plan.Elastic, s.Status.Attempt
	if mayRestart(elastic) {
		return policy.Demand{Min: elastic.Min, Max: elastic.Max, Restarts: !s.ResizesInPlace(elastic.Min) || !s.ResizesInPlace(elastic.Max)}
	}
	low, high := elastic.Clamp(attempt.MinNodes+elastic.Step-1), elastic.Clamp(attempt.MaxNodes)
	if !s.ResizesInPlace(low) || !s.ResizesInPlace(high) {
		return policy.Demand{}
	}
	return policy.Demand{Min: low, Max: high}
}

// excludedNodes returns the nodes that were blamed twice, the last time within restart.resetAfterSeconds, and how
// soon that may change.
func excludedNodes(s policy.Sizing) (nodes []string, expires time.Duration) {
	sized, blamedTwice := s.Plan.Sized, s.Plan.AttemptOf(s.Status).AvoidNodes
	for _, failure := range slices.Backward(s.Status.Failures) {
		left := failure.Time.Add(sized.Restart.ResetAfter).Sub(s.Now)
		if left > 0 && cause.BlamesNode(failure) && slices.Contains(blamedTwice, failure.Node) && !slices.Contains(nodes, failure.Node) {
			nodes, expires = append(nodes, failure.Node), lifecycle.Sooner(expires, left)
		}
	}
	// A node on which a pod keeps running is not excluded. Without regrouping, only a pod that has outlived the failure shows that.
	lastFailure := lo.LastOrEmpty(s.Status.Failures)
	for _, pod := range s.Pods {
		hasOutlivedFailure := (lastFailure.InPlace || lastFailure.PodReplaced) && pod.Started.Before(lastFailure.Time.Time)
		if !sized.Regroups && !hasOutlivedFailure || pod.State != observed.PodRunning || !isSizedPodOn(s, pod, nodes) {
			continue
		}
		if left := pod.Started.Add(policy.QuickFailure).Sub(s.Now); left > 0 {
			expires = lifecycle.Sooner(expires, left)
		} else {
			nodes = slices.DeleteFunc(nodes, func(node string) bool { return node == pod.Node })
		}
	}
	return nodes, expires
}

// podsOn counts the current attempt's pods of the sized role that are on these nodes.
func podsOn(s policy.Sizing, nodes []string) int32 {
	return int32(lo.CountBy(s.Pods, func(pod *observed.Pod) bool {
		current := s.Status.Attempt.MayHavePods() && pod.Attempt == s.Status.Attempt.Number
		return current && pod.State != observed.PodFailed && isSizedPodOn(s, pod, nodes)
	}))
}

func isSizedPodOn(s policy.Sizing, pod *observed.Pod, nodes []string) bool {
	return pod.Role == s.Plan.Sized.Name && pod.MayRun && pod.Stop == nil && slices.Contains(nodes, pod.Node)
}
