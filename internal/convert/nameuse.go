package convert

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// nameForm is one of the texts that now stand for what used to be a pod's one name.
type nameForm int

const (
	anyName nameForm = iota
	// oldName is JOB-ROLE-INDEX.
	oldName
	dnsName
	// objectName is the Pod's metadata.name.
	objectName
	// likeOtherNames is whichever form the container has for other pods.
	likeOtherNames
)

// formsByUse tells from the command around a reference to the pod's name, which stands there as @, what form is needed. The first row that matches wins.
var formsByUse = []struct {
	form    nameForm
	pattern *regexp.Regexp
}{
	{oldName, regexp.MustCompile(`@(#|%|/[^/]*/?}|: *-?\d|: -)`)},                                // ${@##*-}
	{likeOtherNames, regexp.MustCompile(`@ *\| *grep [^|*$^]*$`)},                                // echo @ | grep j-master-0
	{oldName, regexp.MustCompile(`@ *\| *(cut|sed|awk|grep|rev|tr)\b|<<< *@`)},                   // echo @ | cut -d- -f3
	{anyName, regexp.MustCompile(`^\W*(then |else |do )?(echo|printf|print\(|log\w*)[^>|]*$`)},   // echo running on host @
	{objectName, regexp.MustCompile(`\b(kubectl|oc) .*@|/pods/@|_namespaced_pod.*@`)},            // kubectl annotate pod @
	{oldName, regexp.MustCompile(`@ +=~|@ *!?==? *\S*\*`)},                                       // [[ @ == *-worker-0 ]]
	{dnsName, regexp.MustCompile(`@ *!?==? *\$[({]?\w*ADDR|ADDR\w*[)}]? +!?==? +@`)},             // [ @ = $MASTER_ADDR ]
	{likeOtherNames, regexp.MustCompile(`@ +!?==? | !?==? +@|\bcase +@`)},                        // [ @ = $LEADER ]
	{dnsName, regexp.MustCompile(`\b(getent \w+|nslookup|dig|ping|ssh|nc)( -\S+( \d+)?)* @`)},    // getent hosts @
	{dnsName, regexp.MustCompile(`(?i)(addr|address|host|endpoint|url|ip)[= ]@|://@|@:(\d|\$)`)}, // --local-addr=@
	{dnsName, regexp.MustCompile(`@\.[^\s.]+\.svc\b`)},                                           // @.team.svc
	{oldName, regexp.MustCompile(`/\S*@|@\S*/|environ|getenv`)},                                  // /checkpoints/@/last.pt
}

var (
	// variableReference has the name as one of its groups. The last is for os.environ["NAME"].
	variableReference = regexp.MustCompile(`\$\{(\w+)\}?|\$\((\w+)\)|\$(\w+)|(?:environ\[|environ\.get\(|getenv\()["'](\w+)`)
	assignment        = regexp.MustCompile(`^\s*(?:export |local )?(\w+)=@\s*$`)
	addressVariable   = regexp.MustCompile(`(?i)(addr|address|host|endpoint|url)$`)
	// globOfCase matches a branch of a shell's `case` that takes a name apart.
	globOfCase = regexp.MustCompile(`[-\w]\*\)|\*[-\w]+\)`)
)

// nameUse is one command that needs a variable to hold a name in some form.
type nameUse struct {
	variable string
	form     nameForm
	// command is as it is written. In shape the reference is @, and there are no quotes.
	command, shape string
}

// formsNeeded returns, for each variable, the forms that a script needs it in, each with a command that shows it.
// hasOldNames means that the script names pods, which are rewritten as their DNS names.
func formsNeeded(script string, variables sets.Set[string], hasOldNames bool) map[string]map[nameForm]string {
	needs := map[string]map[nameForm]string{}
	for variable := range variables {
		if addressVariable.MatchString(variable) {
			needs[variable] = map[nameForm]string{dnsName: variable}
		}
	}
	for _, use := range usesOf(script, variables, hasOldNames) {
		forms := needs[use.variable]
		plan.MergeMap(&forms, map[nameForm]string{use.form: cmp.Or(forms[use.form], use.command)})
		needs[use.variable] = forms
	}
	return needs
}

// usesOf returns the commands that need a certain form of these variables, or of others that were assigned their values.
func usesOf(script string, variables sets.Set[string], hasOldNames bool) []nameUse {
	var uses []nameUse
	// holds maps a variable that has been assigned the name to the one that it came from.
	holds := map[string]string{}
	for variable := range variables {
		holds[variable] = variable
	}
	casesHaveGlobs := globOfCase.MatchString(script)
	for _, match := range variableReference.FindAllStringSubmatchIndex(script, -1) {
		variable := holds[referredName(script, match)]
		if variable == "" {
			continue
		}
		before, after := commandAround(script, match[0], match[1])
		shape := strings.NewReplacer(`"`, "", `'`, "").Replace(before + "@" + after)
		if strings.Contains(script[match[0]:match[1]], "env") {
			shape += " environ"
		}
		form := formFor(shape)
		if assigned := assignment.FindStringSubmatch(shape); assigned != nil {
			holds[assigned[1]] = variable
			// A shell's own variable says nothing by its name.
			if assigned[1] != strings.ToUpper(assigned[1]) || assigned[1] == "HOST" {
				form = anyName
			}
		}
		if form == likeOtherNames {
			takesApart := casesHaveGlobs && strings.Contains(shape, "case ")
			form = lo.Ternary(hasOldNames && !takesApart, dnsName, oldName)
		}
		if form != anyName {
			uses = append(uses, nameUse{variable, form, strings.TrimSpace(before + script[match[0]:match[1]] + after), shape})
		}
	}
	return uses
}

func referredName(script string, match []int) string {
	for i := 2; i < len(match); i += 2 {
		if match[i] >= 0 {
			return script[match[i]:match[i+1]]
		}
	}
	return ""
}

func formFor(command string) nameForm {
	for _, use := range formsByUse {
		if use.pattern.MatchString(command) {
			return use.form
		}
	}
	return anyName
}

// commandAround returns the rest of the one shell command that holds a part of a script, as far as it lies near that part.
func commandAround(script string, start, end int) (before, after string) {
	const near, separators = 120, ";&\n"
	before, after = script[max(start-near, 0):start], script[end:min(end+near, len(script))]
	if i := strings.IndexAny(after, separators); i >= 0 {
		after = after[:i]
	}
	return shellPrefix.ReplaceAllString(before[strings.LastIndexAny(before, separators)+1:], ""), after
}

// shellPrefix is what precedes a script when a container's command and arguments are joined.
var shellPrefix = regexp.MustCompile(`^\S*sh( -\w+)* -\w*c `)
