package convert

import (
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

var (
	// idlesAtEnd matches a command whose last step never ends.
	idlesAtEnd = regexp.MustCompile(`(?s)\b(` + strings.Join([]string{
		`sleep +(inf|infinity|\d{4,}s?|\d+[hd])`,
		`tail +-f +/dev/null`,
		`sshd( +-\S+( +[^-\s]\S*)?)*`,
		`ray +start [^;&|\n]*--block[^;&|\n]*`,
		`while +(true|:) *[;\n]\s*do\s+((sleep|echo|date)\b[^;&|\n]*[;\n]\s*)+done`,
	}, "|") + `)[\s;"']*(& *wait)?[\s;"']*$`)
	// setsUpOrIdles matches a step that is known to compute nothing.
	setsUpOrIdles = regexp.MustCompile(`^\s*((exec|env|sudo|nohup|if|then|else|while|do|\w+=\S*)(\s+|$))*(\S*/)?(` + strings.Join([]string{
		`sleep|tail|wait|trap|sshd|ssh-keygen|service|ray start`,
		`apt|apt-get|yum|dnf|apk|ldconfig|nvidia-smi`,
		`mkdir|cp|ln|rm|touch|chmod|chown|cat|tee|sed|ls`,
		`echo|printf|date|hostname|set|export|ulimit|cd|test|\[\[?|true|:|fi|done|$`,
	}, "|") + `)(\s|$)`)
	// withinStep matches what only looks like the end of a step.
	withinStep = regexp.MustCompile(`\\\n|>&|&>`)
	installs   = regexp.MustCompile(`\b(python[\d.]* -m )?pip[\d.]* install [^;&|\n]*`)
)

// withoutInstalls leaves out the steps that name Python's programs and run none.
func withoutInstalls(steps string) string { return installs.ReplaceAllString(steps, "true") }

// finishTimeout is for pods that the operator would have left running for ever. It frees the devices of one that never exits.
const finishTimeout = 24 * 60 * 60

// decides lets one role complete the job. Where the operator then left the other pods running, they may finish, unless they
// are servers, which never would.
func (d *draft) decides(decider *role, policy api.EndingPolicy, servers ...*role) {
	for _, r := range d.roles {
		r.CompletePolicy = new(api.EndingNone)
		outlasts := r != decider || policy != api.EndingAll
		if d.leavesPodsRunning && outlasts && !slices.Contains(servers, r) {
			d.letFinish(r)
		}
	}
	decider.CompletePolicy = &policy
}

func (r *role) command() string {
	return strings.Join(slices.Concat(r.main().Command, r.main().Args), " ")
}

func onlySetsUpAndIdles(steps string) bool {
	each := strings.FieldsFunc(withinStep.ReplaceAllString(shellPrefix.ReplaceAllString(steps, ""), " "), func(r rune) bool { return strings.ContainsRune(";&|\n", r) })
	return lo.EveryBy(each, setsUpOrIdles.MatchString)
}

// letFinish lets the role's pods run on after the job has succeeded, unless their command shows that they only idle.
func (d *draft) letFinish(r *role) {
	steps := withoutInstalls(d.steps(r))
	idles := idlesAtEnd.FindStringSubmatch(steps)
	if idles != nil && onlySetsUpAndIdles(steps) {
		return
	}
	r.FinishTimeoutSeconds = new(int64(finishTimeout))
	if idles != nil {
		d.warn(r.containerPath(r.main()), "ends in %.80q, which would keep the job from ending for a day after it has succeeded; "+
			"remove that, or lower the role's finishTimeoutSeconds", idles[1])
	}
}
