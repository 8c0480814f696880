package storage

import (
	"regexp"
	"slices"
	"strings"
)

type patterns []*regexp.Regexp

var patternToken = regexp.MustCompile(`(?s)\[[^\]]+\]|.`)

// envPatterns reads the Hugging Face client's wildcards, where * also matches
// "/", and Kubeflow's bare extensions.
func envPatterns(variable string) (patterns, error) {
	var all patterns
	for pattern := range strings.SplitSeq(env(variable), ",") {
		switch pattern = strings.TrimSpace(pattern); {
		case pattern == "":
			continue
		case strings.HasSuffix(pattern, "/"):
			pattern += "*"
		case strings.HasPrefix(pattern, ".") && !strings.ContainsAny(pattern, "*?[/"):
			pattern = "*" + pattern
		}
		compiled, err := regexp.Compile("(?s)^" + patternToken.ReplaceAllStringFunc(pattern, tokenRegexp) + "$")
		if err != nil {
			return nil, permanentf("%s: %q is malformed; expected patterns such as *.bin,logs/,part-[0-4]*", variable, pattern)
		}
		all = append(all, compiled)
	}
	return all, nil
}

func tokenRegexp(token string) string {
	switch {
	case token == "*":
		return ".*"
	case token == "?":
		return "."
	case strings.HasPrefix(token, "[!"):
		return "[^" + token[2:]
	case strings.HasPrefix(token, "["):
		return token
	}
	return regexp.QuoteMeta(token)
}

func (p patterns) match(name string) bool {
	return slices.ContainsFunc(p, func(pattern *regexp.Regexp) bool { return pattern.MatchString(name) })
}
