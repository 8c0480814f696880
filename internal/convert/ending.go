package convert

import (
	"regexp"
	"slices"
	"strings"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// idleCommand matches the end of a command that is there only to keep a pod alive.
var idleCommand = regexp.MustCompile(`(\bsleep +(inf|infinity|\d{4,}s?|\d+[hd])|\btail +-f +/dev/null|\bsshd( +-\S+( +[^-\s]\S*)?)*|\bwhile +(true|:) *[;\n]\s*do\s+sleep +\w+ *[;\n]\s*done)[\s;"']*(& *wait)?[\s;"']*$`)

// finishTimeout is for pods that the operator would have left running for ever. It frees the devices of one that never exits.
const finishTimeout = 24 * 60 * 60

// decides lets one role complete the job. Where the operator then left the other pods running, they may finish, unless they
// are servers, which never would.
func (d *draft) decides(decider *role, policy api.EndingPolicy, servers ...*role) {
	for _, r := range d.roles {
		r.CompletePolicy = new(api.EndingNone)
		outlasts := r != decider || policy != api.EndingAll
		if d.leavesPodsRunning && outlasts && !slices.Contains(servers, r) {
			r.letFinish()
		}
	}
	decider.CompletePolicy = &policy
}

// letFinish lets the role's pods run on after the job has succeeded, unless their command shows that they only idle.
func (r *role) letFinish() {
	if !idleCommand.MatchString(strings.Join(slices.Concat(r.main().Command, r.main().Args), " ")) {
		r.FinishTimeoutSeconds = new(int64(finishTimeout))
	}
}
