package convert

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/dnswait"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// A launcher's script holds commands for other pods, and sshd passes no variable on to a rank. So HOSTNAME can't stand in
// for an MPI pod's old host name, and a script that relies on that name is refused.

var (
	readsHostname  = regexp.MustCompile(`(?i)hostname|uname -n`)
	readsHostfile  = regexp.MustCompile(`(?i)host_?file|discover_hosts`)
	looksForWorker = regexp.MustCompile(strings.Join([]string{
		`\b(e?grep|awk) ([^\n;&|#()]|\([^\n()]*\))*\bworker\b`,                      // grep -c worker
		`\bsed [^\n;&|#/]*/[^/\n]*\bworker\b`,                                       // sed s/worker-//
		`\blauncher[^\w\s]+worker\b`,                                                // ${HOSTNAME/launcher/worker-0}
		`[*#%]-?worker\b`,                                                           // case $host in *-worker-*)
		`(\$\{?HOSTNAME\}?|\(hostname( -[sf])?\))"? +(!?==?|=~) +\S*\bworker\b`,     // [ $(hostname) = j-worker-0 ]
		`["']([\w{}]*-)*worker-?\d*["'] +(not )?in +(l|line|h|host\w*|socket\S*)\b`, // if "worker" in line
		`\.startswith\(f?["'][^"']*-worker\b`,                                       // host.startswith("j-worker")
	}, "|"))
	// endsInLauncher matches a pattern that the new name, which goes on after that word, doesn't fit.
	endsInLauncher = regexp.MustCompile(`[*%]-?launcher([^-*]|$)|launcher\$`)

	// These match a nameUse's shape.
	cutsName = regexp.MustCompile(`@{([#%]|:[ \d])|\b(echo|printf) [^|(]*@ *\| *(cut|sed|awk)\b|<<< *@`)
	// cutsAlike gives the same part of both names: the index at the end, or what precedes a domain.
	cutsAlike = regexp.MustCompile(`@{(##\*-|%%?\.\*)}|@ *\| *(sed s/\.\*-//|awk -F ?- {print \\?\$NF}|cut -d ?\. )`)
	inPath    = regexp.MustCompile(`/\S*@([^{]|$)|@/`)
	// isScratch is a file that no later job reads, or an address.
	isScratch = regexp.MustCompile(`(?i)(/tmp/|log|prof|nsys|trace|debug|://)\S*[ =]?\S*@|@\S*\.(log|out|err|txt)\b`)
)

// checkHostNames looks at the launcher's scripts, and at those in the workers' ConfigMaps that are for ranks.
func (m *mpiDraft) checkHostNames() {
	texts, _ := m.splitTexts(m.worker, m.worker.main())
	for _, container := range plan.Containers(&m.launcher.pod.Spec) {
		if container.Name != dnswait.ContainerName {
			texts = append(texts, m.texts(m.launcher, container)...)
		}
	}
	// Both roles may mount the same file.
	for _, t := range lo.UniqBy(texts, func(t text) string { return cmp.Or(t.configMap, t.path.String()) }) {
		m.checkHostNamesIn(t)
	}
	script := hostnameCommand.ReplaceAllStringFunc(m.script(m.launcher), readHostnameEnv)
	use := formsNeeded(script, sets.New(hostnameEnv), true)[hostnameEnv][dnsName]
	if m.hostnamesChange() && comparison.MatchString(use) && m.hasOldNames(texts) {
		m.faults.Add(m.launcher.containerPath(m.launcher.main()), "compares a host name with a pod's old name, in %q; "+
			"write the new host name there, %s-node-0-INDEX or %[2]s-launcher-0-0", use, m.job.Name)
	}
}

// hostnamesChange is false on the host's network, where a pod has its node's host name, as it had.
func (m *mpiDraft) hostnamesChange() bool {
	return !m.launcher.pod.Spec.HostNetwork || !m.worker.pod.Spec.HostNetwork
}

func (m *mpiDraft) checkHostNamesIn(t text) {
	script := withoutComments(*t.value)
	if found := m.searchForWorker(script); found != "" {
		m.faults.Add(t.path, "%s looks for the word worker in host names, in %q; a worker's host name becomes %s-node-0-INDEX, so match that", t.subject(), found, m.job.Name)
	} else if !m.hostnamesChange() {
		return
	} else if found := endsInLauncher.FindString(script); found != "" && readsHostname.MatchString(script) {
		m.faults.Add(t.path, "%s looks for the launcher's host name, in %q; that becomes %s-launcher-0-0, so match that", t.subject(), found, m.job.Name)
	} else if found := cmp.Or(hostnameUseInShell(script), hostnameUseInPython(script, comparedWithName)); found != "" {
		m.faults.Add(t.path, "%s relies on the form of a host name, in %q; the launcher's becomes %s-launcher-0-0 and a worker's %[3]s-node-0-INDEX, "+
			"so take only its index, as $(hostname | sed 's/.*-//') does, and write out the rest", t.subject(), found, m.job.Name)
	}
}

// searchForWorker returns a search for that word among names that no longer have it. A hostfile of v1 still does.
func (m *mpiDraft) searchForWorker(script string) string {
	hasHostname, hostfileIsNew := m.hostnamesChange() && readsHostname.MatchString(script), !m.worker.old.stillServes && readsHostfile.MatchString(script)
	for _, match := range looksForWorker.FindAllStringIndex(script, -1) {
		before, after := commandAround(script, match[0], match[1])
		if hostfileIsNew || hasHostname && !readsHostfile.MatchString(before+after) {
			return script[match[0]:match[1]]
		}
	}
	return ""
}

// hostnameUseInShell returns a command that would cut another part out of the new host name, or find other files by it.
func hostnameUseInShell(script string) string {
	for _, use := range usesOf(hostnameCommand.ReplaceAllStringFunc(script, readHostnameEnv), sets.New(hostnameEnv), false) {
		isCut := cutsName.MatchString(use.shape)
		if isCut && !cutsAlike.MatchString(use.shape) || !isCut && inPath.MatchString(use.shape) && !isScratch.MatchString(use.shape) {
			return strings.Replace(use.command, readHostnameEnv("hostname | "), "hostname | ", 1)
		}
	}
	return ""
}

// workersNeedLaunchersPod reports whether the workers may get no node until the launcher's pod exists.
func (m *mpiDraft) workersNeedLaunchersPod() bool {
	pod := m.worker.pod
	inOwnGang := pod.Annotations[volcanoGroupAnnotation] != "" || pod.Labels[coschedulingGroupLabel] != ""
	near := ptr.Deref(ptr.Deref(pod.Spec.Affinity, corev1.Affinity{}).PodAffinity, corev1.PodAffinity{})
	return inOwnGang || slices.ContainsFunc(near.RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		return err == nil && selector.Matches(labels.Set(m.launcher.pod.Labels)) && !selector.Matches(labels.Set(pod.Labels))
	})
}
