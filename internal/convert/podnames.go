package convert

import (
	"cmp"
	"regexp"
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
	// inSubdomain means that the DNS name went on with .JOB.
	inSubdomain bool
	// runsOthersCommands means that the command holds those that other pods run, so a host name in it may be theirs.
	runsOthersCommands bool
	// stillServes means that the converter keeps the names working wherever they did, so they stay as they are written.
	stillServes bool
}

// placeholder matches a reference to a variable in Kubernetes, a shell or a Python format string.
const placeholder = `\$\{\w+\}|\$\(\w+\)|\$\w+|\{\w*\}|%[ds]`

var (
	// A name that goes on like this is that of a file or of another object.
	longerName = regexp.MustCompile(`^([-\w]|\.(log|txt|out|err|json|ya?ml|csv|pt|pth|ckpt)\b)`)
	// So is one that comes after a single slash, or after other words.
	pathOrWords = regexp.MustCompile(`([^/]/|^/|[\w.]|[^:]-)$`)
)

// rewriteOldNames replaces the pods' old names wherever a container has them written out, or puts them together from variables.
func (d *draft) rewriteOldNames() {
	for _, named := range d.roles {
		if named.old.name == "" || named.old.stillServes {
			continue
		}
		pattern := named.old.pattern(d.job.Name)
		for _, r := range d.roles {
			for _, container := range plan.Containers(&r.pod.Spec) {
				for _, t := range d.texts(r, container) {
					if !r.keepsOldName[t.variable] {
						d.rewriteNamesIn(t, named, pattern)
					}
				}
			}
		}
	}
}

// pattern has two groups: what stands for the job's name, and what stands for the index.
func (o oldPods) pattern(job string) *regexp.Regexp {
	pattern := `(` + regexp.QuoteMeta(job) + `|` + placeholder + `)-` + regexp.QuoteMeta(o.name)
	if o.single {
		pattern += `()`
	} else {
		pattern += `-(\d+|\{\d+\.\.\d+\}|` + placeholder + `|)`
	}
	if o.inSubdomain {
		pattern += `(?:\.(?:` + regexp.QuoteMeta(job) + `\b|` + placeholder + `))?`
	}
	return regexp.MustCompile(pattern)
}

func (d *draft) rewriteNamesIn(t text, named *role, pattern *regexp.Regexp) {
	var rewritten strings.Builder
	var old, replacement string
	value, copied := *t.value, 0
	for _, match := range pattern.FindAllStringSubmatchIndex(value, -1) {
		start, end := match[0], match[1]
		job, index := value[match[2]:match[3]], value[match[4]:match[5]]
		// Two characters tell what precedes it.
		if pathOrWords.MatchString(value[max(start-2, 0):start]) || longerName.MatchString(value[end:min(end+len(".jsonl"), len(value))]) {
			continue
		}
		if index == "" && !named.old.single {
			d.faults.Add(t.path, "%s puts a pod's name together from %q, and that name would no longer resolve; write it as %s",
				cmp.Or(t.configMap, "it"), value[start:end], d.host(named, "INDEX"))
			return
		}
		old, replacement = value[start:end], job+strings.TrimPrefix(d.host(named, cmp.Or(index, "0")), d.job.Name)
		rewritten.WriteString(value[copied:start] + replacement)
		copied = end
		if index == "0" && d.runtime.Spec.MLPolicy == nil && d.awaited == nil {
			d.awaited = named
		}
	}
	if old != "" {
		d.rewrite(t, old, replacement, rewritten.String()+value[copied:])
	}
}
