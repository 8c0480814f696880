package convert

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// The old operators named a pod JOB-ROLE-INDEX, and made that name resolve. Here a pod's DNS name is JOB-ROLE-0-INDEX.JOB.
// Either may be followed by the namespace and the cluster's domain, so those stay as they are written.

// oldPods says how an operator named a role's pods.
type oldPods struct {
	// name is the ROLE in JOB-ROLE-INDEX. It is empty if the pods had no names that could be foretold.
	name string
	// single means that the name had no index, as an MPIJob's launcher's hadn't.
	single bool
	// ofJob means that this was only the host name. The pod was a Job's, so its own name ended in random letters.
	ofJob bool
	// inSubdomain means that the DNS name went on with .JOB, or with .JOB-ROLE in the operator's earlier releases.
	inSubdomain bool
	// runsOthersCommands means that the command holds those that other pods run, so a host name in it may be theirs.
	runsOthersCommands bool
	// runsSSHD means that the scripts which its command doesn't name are for ranks, which get none of its variables.
	runsSSHD bool
	// stillServes means that the converter keeps the names working wherever they did, so they stay as they are written.
	stillServes bool

	compiled *regexp.Regexp
}

// placeholder matches a reference to a variable in Kubernetes, a shell or a Python format string.
const placeholder = `\$\{\w+\}|\$\(\w+\)|\$\w+|\{\w*\}|%[ds]`

// These patterns are for the text before or after what may be a name.
var (
	// A name that goes on like this is that of a file or of another object, or is a pattern.
	longerName = regexp.MustCompile(`^([-\w*]|\.(log|txt|out|err|json|jsonl|ya?ml|csv|pt|pth|ckpt)\b)`)
	// So is one that comes after a single slash or after other words, or that a shell is to strip from a variable.
	pathOrWords = regexp.MustCompile(`([^/]/|^/|[\w.]|[^:]-|\{\w+(##?|%%?))$`)
	// This is more likely the headless Service of a StatefulSet than a namespace.
	otherDomain = regexp.MustCompile(`^\.\w+-[-\w]+($|[^-\w.]|\.[-\w]+\.svc)`)
	// The name of a run, which a rewriting would change.
	titleArgument = regexp.MustCompile(`(?i)((run|exp|experiment)[-_](name|id)|tag)[= ]["']?$`)
	comment       = regexp.MustCompile(`(^|\s)# `)
	kubectl       = regexp.MustCompile(`\b(kubectl|oc) |^(\S*/)?(kubectl|oc)$`)
	podArgument   = regexp.MustCompile(`\bpods?/$`)
)

// pattern has two groups: what stands for the job's name, and what stands for the index.
func (o oldPods) pattern(job string) *regexp.Regexp {
	pattern := `(` + regexp.QuoteMeta(job) + `|` + placeholder + `)-` + regexp.QuoteMeta(o.name)
	if o.single {
		pattern += `()`
	} else {
		pattern += `-(\d+|\{\d+\.\.\d+\}|` + placeholder + `|)`
	}
	if o.inSubdomain {
		pattern += `(?:\.(?:` + regexp.QuoteMeta(job) + `\b|` + placeholder + `)(?:-` + regexp.QuoteMeta(o.name) + `)?)?`
	}
	return regexp.MustCompile(pattern)
}

// mention is one place that has a pod's old name.
type mention struct {
	start, end int
	// job and index are the texts that stand for those.
	job, index string
}

// mentions finds a role's old names in a text. It passes over comments, and what only looks like such a name.
func (d *draft) mentions(text string, named *role) []mention {
	if named.old.name == "" || named.old.stillServes || !strings.Contains(text, "-"+named.old.name) {
		return nil
	}
	if named.old.compiled == nil {
		named.old.compiled = named.old.pattern(d.job.Name)
	}
	var found []mention
	for _, match := range named.old.compiled.FindAllStringSubmatchIndex(text, -1) {
		m := mention{start: match[0], end: match[1], job: text[match[2]:match[3]], index: text[match[4]:match[5]]}
		before, after := commandAround(text, m.start, m.end)
		inOwnNamespace := d.job.Namespace != "" && strings.HasPrefix(after, "."+d.job.Namespace)
		isOthers := m.job != d.job.Name && (d.standsForOther(m.job) || otherDomain.MatchString(after) && !inOwnNamespace)
		isPartOfText := pathOrWords.MatchString(before) && !podArgument.MatchString(before) || longerName.MatchString(after) || titleArgument.MatchString(before)
		if !isOthers && !isPartOfText && !comment.MatchString(before) {
			found = append(found, m)
		}
	}
	return found
}

// standsForOther reports whether a reference is to a variable that the job sets to something other than its own name.
func (d *draft) standsForOther(reference string) bool {
	return slices.ContainsFunc(d.roles, func(r *role) bool {
		variable := plan.LiteralEnv(r.main(), strings.Trim(reference, "${}()"))
		return variable != nil && variable.Value != d.job.Name && !strings.Contains(variable.Value, "$(")
	})
}

func (d *draft) hasOldNames(texts []text) bool {
	return slices.ContainsFunc(texts, func(t text) bool {
		return slices.ContainsFunc(d.roles, func(named *role) bool { return len(d.mentions(*t.value, named)) > 0 })
	})
}

// rewriteOldNames replaces the pods' old names wherever a container has them written out, or puts them together from variables.
func (d *draft) rewriteOldNames() {
	for _, r := range d.roles {
		for _, container := range plan.Containers(&r.pod.Spec) {
			texts := d.texts(r, container)
			usesKubectl := kubectl.MatchString(strings.Join(container.Command, " "))
			for _, t := range texts {
				for _, named := range d.roles {
					if !r.keepsOldName[t.variable] {
						d.rewriteNamesIn(t, named, usesKubectl && t.variable == "")
					}
				}
			}
		}
	}
}

func (d *draft) rewriteNamesIn(t text, named *role, isKubectlArgument bool) {
	var rewritten strings.Builder
	var old, replacement string
	value, copied := *t.value, 0
	for _, m := range d.mentions(value, named) {
		old = value[m.start:m.end]
		switch before, _ := commandAround(value, m.start, m.end); {
		case isKubectlArgument || kubectl.MatchString(before) || podArgument.MatchString(before):
			d.faults.Add(t.path, "%s names the Pod %q, whose name would end in random letters; select it by the labels %s, %s and %s",
				t.subject(), old, jobNameLabel, replicaTypeLabel, indexLabel)
			return
		case m.index == "" && !named.old.single:
			d.faults.Add(t.path, "%s puts a pod's name together from %q, and that name would no longer resolve; write it as %s",
				t.subject(), old, d.host(named, "INDEX"))
			return
		case m.index == "0" && d.runtime.Spec.MLPolicy == nil && d.awaited == nil:
			d.awaited = named
		}
		replacement = m.job + strings.TrimPrefix(d.host(named, cmp.Or(m.index, "0")), d.job.Name)
		rewritten.WriteString(value[copied:m.start] + replacement)
		copied = m.end
	}
	if old != "" {
		d.rewrite(t, old, replacement, rewritten.String()+value[copied:])
	}
}
