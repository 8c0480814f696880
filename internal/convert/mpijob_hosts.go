package convert

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// A launcher's script holds commands for other pods, and sshd passes no variable on to a rank. So HOSTNAME can't stand in
// for an MPI pod's old host name, and a script that relies on that name is refused.

var (
	readsHostname  = regexp.MustCompile(`(?i)hostname|uname -n`)
	readsHostfile  = regexp.MustCompile(`(?i)host_?file|discover_hosts`)
	looksForWorker = regexp.MustCompile(strings.Join([]string{
		`\b(e?grep|awk) [^\n;&|#]*\bworker\b`,                                   // grep -c worker
		`\bsed [^\n;&|#/]*/[^/\n]*\bworker\b`,                                   // sed s/worker-//
		`\blauncher[^\w\s]+worker\b`,                                            // ${HOSTNAME/launcher/worker-0}
		`[*#%]-?worker\b`,                                                       // case $host in *-worker-*)
		`(\$\{?HOSTNAME\}?|\(hostname( -[sf])?\))"? +(!?==?|=~) +\S*\bworker\b`, // [ $(hostname) = j-worker-0 ]
	}, "|"))
	// endsInLauncher matches a pattern that the new name, which goes on after that word, doesn't fit.
	endsInLauncher = regexp.MustCompile(`[*%]-?launcher([^-*]|$)|launcher\$`)
)

// checkHostNames looks at the launcher's script, and at those in the workers' ConfigMaps, which ranks may run.
func (m *mpiDraft) checkHostNames() {
	texts := m.texts(m.launcher, m.launcher.main())
	script := joined(texts)
	if !m.worker.old.stillServes {
		texts = append(texts, slices.DeleteFunc(m.texts(m.worker, m.worker.main()), func(t text) bool { return t.configMap == "" })...)
	}
	for _, t := range texts {
		subject, hasHostname := cmp.Or(t.configMap, "it"), readsHostname.MatchString(*t.value)
		hasNewNames := hasHostname || !m.worker.old.stillServes && readsHostfile.MatchString(*t.value)
		if found := looksForWorker.FindString(*t.value); found != "" && hasNewNames {
			m.faults.Add(t.path, "%s looks for the word worker in host names, in %q; a worker's host name becomes %s-node-0-INDEX, so match that", subject, found, m.job.Name)
		}
		if found := endsInLauncher.FindString(*t.value); found != "" && hasHostname {
			m.faults.Add(t.path, "%s looks for the launcher's host name, in %q; that becomes %s-launcher-0-0, so match that", subject, found, m.job.Name)
		}
	}
	needs := formsNeeded(hostnameCommand.ReplaceAllStringFunc(script, readHostnameEnv), sets.New(hostnameEnv), true)
	if use := needs[hostnameEnv][dnsName]; comparison.MatchString(use) && m.hasOldNames(texts) {
		m.faults.Add(m.launcher.containerPath(m.launcher.main()), "compares a host name with a pod's old name, in %q; "+
			"write the new host name there, %s-node-0-INDEX or %[2]s-launcher-0-0", use, m.job.Name)
	}
}

var comparison = regexp.MustCompile(` !?==? |\bcase |\bgrep `)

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
