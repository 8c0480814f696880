package convert

import (
	"regexp"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"
)

// nameLiteral matches a string of Python that has a pod's whole old name.
const nameLiteral = `f?["'][\w{}][-\w{}]*-(master|worker|chief|launcher)[^"']*["']`

// These patterns are for a line of Python in which @ stands for a pod's name.
var (
	cutInPython = regexp.MustCompile(`@\.(r?(split|partition)\(["'][^.:,"']|(endswith|replace|removesuffix|removeprefix)\()|@\[[-:\d]|\bre\.\w+\(.*@|` +
		`worker-[^"']+["'] +(not )?in +@|@\.startswith\([^)]*worker-[^"']`)
	// keptInPython gives a name that is as good as the one that it was given: without its domain or port, say.
	keptInPython = regexp.MustCompile(`@(\.(r?split|partition)\(["'][.:]["'](, *1)?\)\[0\]|\.(lower|strip)\(\))+|\bstr\(@\)`)
	// indexInPython takes the end of a host name, which is still the pod's index.
	indexInPython    = regexp.MustCompile(`@\.r?(split|partition)\(["']-["'](, *1)?\)\[-1\]|@\[-1\]`)
	comparedInPython = regexp.MustCompile(`(?i)@ *[!=]=.*(addr|master|worker|chief)|(addr|master|worker|chief).*[!=]= *@`)
	// comparedWithAddress and comparedWithName tell apart what it is compared with. The second is for a name that is written out.
	comparedWithAddress = regexp.MustCompile(`(?i)@ *[!=]=.*addr|addr.*[!=]= *@`)
	comparedWithName    = regexp.MustCompile(`@( *[!=]= *| +(not )?in +[\[(]|\.startswith\()` + nameLiteral + `|` + nameLiteral + `( *[!=]= *| +(not )?in +)@`)
	assignmentInPython  = regexp.MustCompile(`(?:^|\s)([\w.]+)(: *str)? *= *@\s*$`)

	hostnameInPython = regexp.MustCompile(`(socket\.)?gethostname\(\)|platform\.node\(\)`)
	// domainCutInPython matches a script that takes the domain off an address.
	domainCutInPython = regexp.MustCompile(`(?i)addr[\w"', ]*[)\]]?\.(split|partition)\(["']\.["']`)
	nameInPython      = regexp.MustCompile(`[A-Za-z_][\w.]*`)
)

// variableInPython matches an expression that reads one of these environment variables.
func variableInPython(names ...string) *regexp.Regexp {
	quoted := lo.Map(names, func(name string, _ int) string { return regexp.QuoteMeta(name) })
	return regexp.MustCompile(`(os\.)?(environ\[|environ\.get\(|getenv\()["'](` + strings.Join(quoted, "|") + `)["'][^)\]]*[)\]]`)
}

// hostnameUseInPython returns a line that takes the host name apart, or has such a comparison.
func hostnameUseInPython(script string, compared *regexp.Regexp) string {
	return findInPython(script, hostnameInPython, func(shape string) bool {
		return cutInPython.MatchString(indexInPython.ReplaceAllString(shape, "")) || compared.MatchString(shape)
	})
}

// usesInPython is usesOf for Python. A variable that is compared with no other pod's name keeps the old one.
func usesInPython(script string, variables sets.Set[string], hasOldNames bool) []nameUse {
	var uses []nameUse
	for _, variable := range sets.List(variables) {
		read := variableInPython(variable)
		use := nameUse{variable: variable, form: oldName, command: read.FindString(script)}
		if use.command == "" {
			continue
		}
		if line := findInPython(script, read, comparedWithAddress.MatchString); line != "" {
			use.form, use.command = lo.Ternary(domainCutInPython.MatchString(script), shortName, dnsName), line
		} else if line := findInPython(script, read, comparedWithName.MatchString); line != "" && hasOldNames {
			use.form, use.command = dnsName, line
		}
		uses = append(uses, use)
		isCut := func(shape string) bool { return cutInPython.MatchString(shape) && !comparedWithName.MatchString(shape) }
		if line := findInPython(script, read, isCut); line != "" {
			uses = append(uses, nameUse{variable: variable, form: oldName, command: line})
		}
	}
	return uses
}

// findInPython returns the first statement that matches once an expression, and the variables that it was assigned to, are replaced by @.
func findInPython(script string, expression *regexp.Regexp, matches func(shape string) bool) string {
	if !expression.MatchString(script) {
		return ""
	}
	holders := sets.New[string]()
	for statement := range strings.FieldsFuncSeq(withoutComments(script), func(r rune) bool { return r == '\n' || r == ';' }) {
		shape := nameInPython.ReplaceAllStringFunc(expression.ReplaceAllString(statement, "@"), func(name string) string {
			if method := strings.LastIndex(name, "."); method >= 0 && holders.Has(name[:method]) {
				return "@" + name[method:]
			} else if holders.Has(name) {
				return "@"
			}
			return name
		})
		shape = keptInPython.ReplaceAllString(shape, "@")
		if assigned := assignmentInPython.FindStringSubmatch(shape); assigned != nil {
			holders.Insert(assigned[1])
		} else if matches(shape) {
			return strings.TrimSpace(statement)
		}
	}
	return ""
}
