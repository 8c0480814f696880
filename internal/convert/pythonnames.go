package convert

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// These patterns are for a line of Python in which @ stands for a pod's name.
var (
	cutInPython = regexp.MustCompile(`@\.(r?(split|partition)\(["'][^.:,"']|(endswith|replace|removesuffix|removeprefix)\()|@\[[-:\d]|\bre\.\w+\(.*@`)
	// indexInPython takes the end of a host name, which is still the pod's index.
	indexInPython      = regexp.MustCompile(`@\.r?(split|partition)\(["']-["'](, *1)?\)\[-1\]|@\[-1\]`)
	comparedInPython   = regexp.MustCompile(`(?i)@ *[!=]=.*(addr|master|worker|chief)|(addr|master|worker|chief).*[!=]= *@`)
	assignmentInPython = regexp.MustCompile(`^\s*([\w.]+)(: *str)? *= *@\s*$`)

	hostnameInPython = regexp.MustCompile(`(socket\.)?gethostname\(\)|platform\.node\(\)`)
	nameInPython     = regexp.MustCompile(`[A-Za-z_][\w.]*`)
)

// hostnameUseInPython returns a line that takes the host name apart, or compares it with an address or a pod's name.
func hostnameUseInPython(script string) string {
	return findInPython(script, hostnameInPython, func(shape string) bool {
		return cutInPython.MatchString(indexInPython.ReplaceAllString(shape, "")) || comparedInPython.MatchString(shape)
	})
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
		if assigned := assignmentInPython.FindStringSubmatch(shape); assigned != nil {
			holders.Insert(assigned[1])
		} else if matches(shape) {
			return strings.TrimSpace(statement)
		}
	}
	return ""
}
