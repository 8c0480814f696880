package plan

import (
	"slices"
	"strings"

	"github.com/samber/lo"
)

// schedulingDomains have the labels and annotations that put an object in a queue, a gang or a JobSet.
var schedulingDomains = []string{
	"trainyard.dev", "kueue.x-k8s.io", "jobset.sigs.k8s.io", "batch.kubernetes.io",
	"scheduling.x-k8s.io", "scheduling.k8s.io", "volcano.sh", "yunikorn.apache.org",
}

// A deployment tool takes whatever has one of these labels for its own. It would then prune the job's pods and claims, since
// its source doesn't list them.
var (
	toolDomains = []string{
		"argoproj.io", "fluxcd.io", "helm.sh", "applyset.kubernetes.io", "k14s.io", "carvel.dev", "cattle.io",
		"configmanagement.gke.io", "configsync.gke.io", "cli-utils.sigs.k8s.io", "skaffold.dev", "tanka.dev", "velero.io",
	}
	toolLabels = []string{"app.kubernetes.io/instance", "app.kubernetes.io/managed-by"}
)

// jobControllerLabels select a Job's pods. The API server refuses a Job whose template has other values for them.
var jobControllerLabels = []string{"job-name", "controller-uid"}

// IsSchedulingKey reports whether a label or an annotation would change how a pod is queued, grouped or placed.
func IsSchedulingKey(key string) bool { return inDomains(key, schedulingDomains) }

// PassedOnLabels returns those of the job's labels that its JobSet, Jobs, pods and claims get too, so that their costs can be assigned.
func (p *Plan) PassedOnLabels() map[string]string {
	return lo.OmitBy(p.Job.Labels, func(key, _ string) bool {
		return IsSchedulingKey(key) || inDomains(key, toolDomains) || slices.Contains(toolLabels, key) || slices.Contains(jobControllerLabels, key)
	})
}

// inDomains reports whether a key's prefix is one of the domains, or lies below one.
func inDomains(key string, domains []string) bool {
	prefix, _, hasPrefix := strings.Cut(key, "/")
	return hasPrefix && slices.ContainsFunc(domains, func(domain string) bool { return strings.HasSuffix("."+prefix, "."+domain) })
}
