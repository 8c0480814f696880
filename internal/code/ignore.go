package code

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// IgnoreFile names what stays on the laptop besides what .gitignore does. It has the same syntax, and outranks that.
const IgnoreFile = ".trainyardignore"

// rule is a line of an ignore file.
type rule struct {
	// folder is the absolute path, with a slash at its end, below which the glob applies.
	folder, glob          string
	includes, onlyFolders bool
}

// rules holds the lines of the ignore files that have been read. Of those that match, the last decides.
type rules struct{ git, own []rule }

// rulesAbove returns the rules that the Git repository around a folder has for it. A folder that they ignore as a whole has been
// asked for all the same, so then they don't apply.
func rulesAbove(folder string) (*rules, error) {
	above := []string{folder}
	for {
		if _, err := os.Lstat(filepath.Join(above[0], ".git")); err == nil {
			break
		}
		if filepath.Dir(above[0]) == above[0] {
			return &rules{}, nil
		}
		above = slices.Insert(above, 0, filepath.Dir(above[0]))
	}
	r := &rules{}
	// In a worktree or a submodule, .git is a file.
	r.git, _ = readRules(above[0], ".git/info/exclude")
	for i, parent := range above[:len(above)-1] {
		if err := r.enter(parent); err != nil {
			return nil, err
		}
		if r.ignores(above[i+1], true) {
			r = &rules{}
		}
	}
	return r, nil
}

// enter adds the rules of a folder's ignore files.
func (r *rules) enter(folder string) error {
	git, gitErr := readRules(folder, ".gitignore")
	own, ownErr := readRules(folder, IgnoreFile)
	r.git, r.own = append(r.git, git...), append(r.own, own...)
	return errors.Join(gitErr, ownErr)
}

// enterForException reports whether IgnoreFile names something to ship in an ignored folder, which Git would not allow. If so,
// it adds the rule that ignores the rest.
func (r *rules) enterForException(folder string) bool {
	below := filepath.ToSlash(folder) + "/"
	if filepath.Base(folder) == ".git" || !slices.ContainsFunc(r.own, func(rule rule) bool { return rule.includes && strings.HasPrefix(rule.folder+rule.glob, below) }) {
		return false
	}
	r.git = append(r.git, rule{folder: below, glob: "*"})
	return true
}

func (r *rules) ignores(file string, isFolder bool) bool {
	// As to Git, no rule brings this back. Its config may hold a token.
	if filepath.Base(file) == ".git" {
		return true
	}
	for _, list := range [][]rule{r.own, r.git} {
		for _, rule := range slices.Backward(list) {
			name, below := strings.CutPrefix(filepath.ToSlash(file), rule.folder)
			// Git too takes a malformed pattern to match nothing.
			if below && (isFolder || !rule.onlyFolders) && doublestar.MatchUnvalidated(rule.glob, name) {
				return !rule.includes
			}
		}
	}
	return false
}

func readRules(folder, file string) (rules []rule, err error) {
	text, err := os.ReadFile(filepath.Join(folder, file))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	for line := range strings.Lines(string(text)) {
		// A second carriage return is part of the name, as in the usual rule for macOS's icon files.
		if parsed, isRule := parseRule(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")); isRule {
			parsed.folder = strings.TrimSuffix(filepath.ToSlash(folder), "/") + "/"
			rules = append(rules, parsed)
		}
	}
	return rules, err
}

// literalBraces escapes what is special in a glob, and not to Git.
var literalBraces = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`)

func parseRule(line string) (r rule, isRule bool) {
	pattern := strings.TrimRight(line, " ")
	if strings.HasSuffix(pattern, `\`) && pattern != line {
		pattern += " "
	}
	pattern, r.includes = strings.CutPrefix(pattern, "!")
	pattern, r.onlyFolders = strings.CutSuffix(pattern, "/")
	r.glob = literalBraces.Replace(strings.TrimPrefix(pattern, "/"))
	if strings.HasSuffix(r.glob, "/**") {
		// To Git this is all that is in a folder, and not the folder itself.
		r.glob += "/*"
	}
	if !strings.Contains(pattern, "/") {
		r.glob = "**/" + r.glob
	}
	return r, pattern != "" && !strings.HasPrefix(line, "#")
}
