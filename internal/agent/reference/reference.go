// Package reference reads $(NAME) in a container's command, args and env as the kubelet does. The kubelet expands
// them only once, so a start in place with new variables has to do it again.
package reference

import (
	"regexp"
	"strings"
)

// pattern matches an escaped dollar sign, or else a reference.
var pattern = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// Expand replaces each reference to a variable that exists, and each $$ with $.
func Expand(text string, lookUp func(name string) (string, bool)) string {
	return pattern.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, exists := lookUp(match[2 : len(match)-1]); exists {
			return value
		}
		return match
	})
}

// Names lists the variables that a text refers to.
func Names(text string) (names []string) {
	Expand(text, func(name string) (string, bool) {
		names = append(names, name)
		return "", false
	})
	return names
}

// Escape returns a text in which Expand leaves the references to some names as they are, whatever variables exist.
func Escape(text string, keepAsText func(name string) bool) string {
	return pattern.ReplaceAllStringFunc(text, func(match string) string {
		if match != "$$" && keepAsText(match[2:len(match)-1]) {
			return strings.ReplaceAll(match, "$", "$$")
		}
		return match
	})
}
