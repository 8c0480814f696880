package policy

import (
	"time"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Restarter is the plugin that owns restart policy. Without one, Trainyard restarts nothing after a failure.
type Restarter interface {
	// Retry says whether a role restarts after a failure, and which pods start again.
	Retry(role Role, failure api.Failure) Retry
	// Charge says what a restart for that failure costs.
	Charge(role Role, failure api.Failure, status *api.TrainJobStatus, now time.Time) Charge
}

// Role is a role in the current attempt.
type Role struct {
	*plan.Role
	Budget api.RestartBudget
	// StartedElastic means that the attempt's launcher regroups. The plan's Regroups may have been set by a later edit.
	StartedElastic bool
	// Progress is how far the job has got, or nil if it hasn't said.
	Progress *api.ProgressMark
}

// Retry is a restart policy's answer to a failure.
type Retry struct {
	Scope api.RestartScope
	// WhyNot is a clause that says why there is no restart. It is empty if there is one.
	WhyNot string
	// Fatal means that the failure is of a kind that is never retried.
	Fatal bool
}

// Charge holds the new values of the role's budget and of status.blamedNodes.
type Charge struct {
	Budget      api.RestartBudget
	BlamedNodes []string
}

// QuickFailure is how soon after its start a pod must fail for that to count towards a crash loop.
const QuickFailure = 10 * time.Second
