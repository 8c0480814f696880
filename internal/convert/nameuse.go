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
	// shortName is the DNS name up to its first dot.
	shortName
	// objectName is the Pod's metadata.name.
	objectName
	// likeOtherNames is whichever form the container has for other pods.
	likeOtherNames
	// noName means that no text would do.
	noName
)

// withoutDomain matches the ways in which a shell cuts an address at its first dot.
const withoutDomain = `ADDR\w*(%%?\.\*|[)}]? *\| *cut -d ?\. )`

// formsByUse tells from a nameUse's shape what form is needed. The first row that matches wins.
var formsByUse = []struct {
	form    nameForm
	pattern *regexp.Regexp
}{
	{shortName, regexp.MustCompile(`@({%%?\.\*})? *!?==? .*` + withoutDomain + `|` + withoutDomain + `.* !?==? *@`)}, // [ @ = ${MASTER_ADDR%%.*} ]
	{noName, regexp.MustCompile(`@{%%?\.\*} *!?==? *\$[({]?\w*ADDR\w*[)}]?( |$)`)},                                   // [ ${@%%.*} = $MASTER_ADDR ]
	{oldName, regexp.MustCompile(`@{([#%/]|:[ \d])`)},                                                                // ${@##*-}
	{dnsName, regexp.MustCompile(resolves + `@ *\|`)},                                                                // getent hosts @ | awk
	{likeOtherNames, regexp.MustCompile(`@ *\| *grep [^|*$^]*$`)},                                                    // echo @ | grep j-master-0
	{oldName, regexp.MustCompile(`@ *\| *(cut|sed|awk|grep|rev|tr)\b|<<< *@`)},                                       // echo @ | cut -d- -f3
	{anyName, regexp.MustCompile(`^\W*(then |else |do )?(echo|printf|print\(|log\w*)[^>|]*$`)},                       // echo running on host @
	{objectName, regexp.MustCompile(`\b(kubectl|oc) .*@|/pods/@|_namespaced_pod.*@`)},                                // kubectl annotate pod @
	{oldName, regexp.MustCompile(`@ +=~|@ *!?==? *\S*\*`)},                                                           // [[ @ == *-worker-0 ]]
	{dnsName, regexp.MustCompile(`@ *!?==? *\$[({]?\w*ADDR|ADDR\w*(:?-[^{}]*)?[)}]? +!?==? +@`)},                     // [ @ = $MASTER_ADDR ]
	{likeOtherNames, regexp.MustCompile(`@ +!?==? | !?==? +@|\bcase +@`)},                                            // [ @ = $LEADER ]
	{dnsName, regexp.MustCompile(resolves + `@`)},                                                                    // getent hosts @
	{dnsName, regexp.MustCompile(`(?i)(addr|address|host|endpoint|url|ip)[= ]@|://@|@:(\d|\$)`)},                     // --local-addr=@
	{dnsName, regexp.MustCompile(`@\.[^\s.]+\.svc\b`)},                                                               // @.team.svc
	{oldName, regexp.MustCompile(`/\S*@|@\S*/`)},                                                                     // /checkpoints/@/last.pt
}

// resolves matches a command up to the name that it looks up.
const resolves = `\b(getent \w+|nslookup|dig|ping|ssh|nc)( [-+]\S+( \d+)?)* `

var (
	// variableReference has the name as one of its groups. It takes in a default, but no other operator within braces.
	variableReference = regexp.MustCompile(`\$\{(\w+)(?:(?::?-[^{}\n]*)?\})?|\$\((\w+)\)|\$(\w+)`)
	// copyOfAddress matches an assignment from a variable such as MASTER_ADDR.
	copyOfAddress   = regexp.MustCompile(`\b(\w+)="?(\$[^;&\n=]*ADDR[^;&\n]*)`)
	comparison      = regexp.MustCompile(` !?==? |\bcase |\bgrep `)
	assignment      = regexp.MustCompile(`^\s*(?:export |local )?(\w+)=@\s*$`)
	addressVariable = regexp.MustCompile(`(?i)(addr|address|host|endpoint|url)$`)
	// globOfCase matches a branch of a shell's `case` that takes a name apart.
	globOfCase = regexp.MustCompile(`[-\w]\*\)|\*[-\w]+\)`)
)

// nameUse is one command that needs a variable to hold a name in some form.
type nameUse struct {
	variable string
	form     nameForm
	// command is as it is written. In shape there are no quotes and the reference is @, or @{ if an operator follows: ${NAME#a} is @{#a}.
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
	for _, use := range append(usesOf(script, variables, hasOldNames), usesInPython(script, variables, hasOldNames)...) {
		forms := needs[use.variable]
		plan.MergeMap(&forms, map[nameForm]string{use.form: cmp.Or(forms[use.form], use.command)})
		needs[use.variable] = forms
	}
	return needs
}

// usesOf returns a shell's commands that need a certain form of these variables, or of others that were assigned their values.
func usesOf(script string, variables sets.Set[string], hasOldNames bool) []nameUse {
	var uses []nameUse
	// holds maps a variable that has been assigned the name to the one that it came from.
	holds := map[string]string{}
	for variable := range variables {
		holds[variable] = variable
	}
	casesHaveGlobs := globOfCase.MatchString(script)
	addresses := map[string]string{}
	for _, assigned := range copyOfAddress.FindAllStringSubmatch(script, -1) {
		addresses[assigned[1]] = assigned[2]
	}
	for _, match := range variableReference.FindAllStringSubmatchIndex(script, -1) {
		variable := holds[referredName(script, match)]
		if variable == "" {
			continue
		}
		before, after := commandAround(script, match[0], match[1])
		reference := script[match[0]:match[1]]
		shape := before + lo.Ternary(strings.Count(reference, "{") > strings.Count(reference, "}"), "@{", "@") + after
		if comparison.MatchString(shape) {
			shape = variableReference.ReplaceAllStringFunc(shape, func(other string) string { return cmp.Or(addresses[strings.Trim(other, "${}()")], other) })
		}
		shape = strings.NewReplacer(`"`, "", `'`, "").Replace(shape)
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
			uses = append(uses, nameUse{variable, form, strings.TrimSpace(before + reference + after), shape})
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
