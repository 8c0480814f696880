// Package diagnosis explains a stuck start where the pods themselves can't: they were refused, wait for a claim,
// or can't mount a volume. That is told only in events and in the users' own claims, which are too many to watch,
// so a job that is stuck asks.
package diagnosis

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/internal/workspace"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const (
	// A start gets firstCheck before it is checked. The checks then come further and further apart.
	firstCheck, maxCheckSpacing = 3 * time.Second, time.Minute
	warningsFreshFor            = 2 * time.Second
	// provisioningPatience is how long a claim may stay unbound, with no warning about it, before that is a problem.
	provisioningPatience = 2 * time.Minute
	combinedPrefix       = "(combined from similar events): "
)

// Diagnoser only reads. The API server goes through all of a namespace's events whatever the selector, and jobs
// get stuck by the hundred when it is slow, so they share one list of warnings.
type Diagnoser struct {
	apiReader client.Reader
	// warnings holds, for each namespace, the latest warning by the UID of its subject. Pods' warnings are under NAMESPACE/mounts.
	warnings *cache.Expiring
	listing  singleflight.Group
}

type warning struct{ name, message string }

// New returns a Diagnoser that has listed nothing yet.
func New(apiReader client.Reader) *Diagnoser {
	return &Diagnoser{apiReader: apiReader, warnings: cache.NewExpiring()}
}

// Memory is the latest check of one job: which reason is suspected, since when, when to check again, and what was found.
type Memory struct {
	reason      string
	since, next time.Time
	finding     explain.Why
}

// StartProblem returns what keeps the JobSet's pods from starting, if that is known, and when to ask again.
func (d *Diagnoser) StartProblem(ctx context.Context, f kube.Findings, last *Memory) (explain.Why, time.Duration) {
	reason := suspectedReason(f)
	if reason == "" {
		*last = Memory{}
		return explain.Why{}, 0
	}
	if reason != last.reason {
		*last = Memory{reason: reason, since: f.Now, next: f.Now.Add(firstCheck)}
		switch {
		case f.Job.Status.Reason == reason || f.Job.Status.Reason == explain.ReasonMountFailed:
			last.next = f.Now
		case reason == explain.ReasonMountFailed:
			last.next = f.Now.Add(mountPatience)
		}
	}
	if !f.Now.Before(last.next) {
		// A missing explanation must not keep the job from being run.
		if finding, err := d.check(ctx, f, last); err != nil {
			log.FromContext(ctx).Error(err, "Can't tell why the job is stuck")
		} else {
			last.finding = finding
		}
		last.next = f.Now.Add(min(max(f.Now.Sub(last.since)/2, firstCheck), maxCheckSpacing))
	}
	return last.finding, last.next.Sub(f.Now)
}

// check asks the API server about the suspected reason, and then about mounts, since a bound claim may still not mount.
func (d *Diagnoser) check(ctx context.Context, f kube.Findings, last *Memory) (explain.Why, error) {
	var message string
	var err error
	switch last.reason {
	case explain.ReasonPodsRefused:
		message, err = d.whyNoPods(ctx, f)
	case explain.ReasonVolume:
		message, err = d.whyNoVolume(ctx, f)
	}
	switch {
	case message != "" || err != nil:
		return explain.Why{Reason: last.reason, Message: message}, err
	case f.Now.Sub(last.since) >= mountPatience || f.Job.Status.Reason == explain.ReasonMountFailed:
		return d.whyNotMounted(ctx, f)
	}
	return explain.Why{}, nil
}

// suspectedReason returns the reason that a check could find, or nothing if the start is not stuck.
func suspectedReason(f kube.Findings) string {
	status := &f.Job.Status
	if !f.HasLiveJobSet() {
		return ""
	}
	// Roles that wait for another are short of pods too, but then the status gives another reason.
	if (status.Reason == explain.ReasonCreatingPods || status.Reason == explain.ReasonPodsRefused) && len(shortRoles(f)) > 0 {
		return explain.ReasonPodsRefused
	}
	if len(awaitedClaims(f)) > 0 {
		return explain.ReasonVolume
	}
	if len(mountingPods(f)) > 0 {
		return explain.ReasonMountFailed
	}
	return ""
}

func currentPods(f kube.Findings, role string) []*observed.Pod {
	return lo.Filter(f.Observed.Pods, func(pod *observed.Pod, _ int) bool {
		return pod.Role == role && pod.Attempt == f.Job.Status.Attempt.Number && !pod.Gone
	})
}

// shortRoles names the roles that have fewer pods than they should.
func shortRoles(f kube.Findings) []string {
	return lo.FilterMap(f.Job.Status.Roles, func(role api.RoleStatus, _ int) (string, bool) {
		return role.Name, len(currentPods(f, role.Name)) < int(role.Desired)
	})
}

func (d *Diagnoser) whyNoPods(ctx context.Context, f kube.Findings) (string, error) {
	// If no short role has a Job, it is the Job that was refused.
	subject, short := f.JobSet.UID, shortRoles(f)
	for _, job := range f.Observed.Jobs {
		if job.Attempt == f.Job.Status.Attempt.Number && slices.Contains(short, job.Role) {
			subject = job.UID
		}
	}
	return d.LatestWarning(ctx, f.Key.Namespace, subject)
}

// awaitedClaims returns the claims that a pod which has not started mounts, each with all of its users.
func awaitedClaims(f kube.Findings) map[string][]*observed.Pod {
	unstarted := func(pod *observed.Pod) bool {
		return pod.MayRun && (pod.State == observed.PodUnscheduled || pod.State == observed.PodStarting)
	}
	if !slices.ContainsFunc(f.Observed.Pods, unstarted) {
		return nil
	}
	users := map[string][]*observed.Pod{}
	for i := range f.JobSet.Spec.ReplicatedJobs {
		role := &f.JobSet.Spec.ReplicatedJobs[i]
		for _, volume := range role.Template.Spec.Template.Spec.Volumes {
			if claim := volume.PersistentVolumeClaim; claim != nil {
				users[claim.ClaimName] = append(users[claim.ClaimName], currentPods(f, role.Name)...)
			}
		}
	}
	maps.DeleteFunc(users, func(_ string, pods []*observed.Pod) bool { return !slices.ContainsFunc(pods, unstarted) })
	return users
}

func (d *Diagnoser) whyNoVolume(ctx context.Context, f kube.Findings) (string, error) {
	claims := awaitedClaims(f)
	for _, name := range sets.List(sets.KeySet(claims)) {
		claim := &corev1.PersistentVolumeClaim{}
		if err := d.apiReader.Get(ctx, client.ObjectKey{Namespace: f.Key.Namespace, Name: name}, claim); apierrors.IsNotFound(err) {
			return fmt.Sprintf("Claim %q doesn't exist; create it", name), nil
		} else if err != nil {
			return "", err
		}
		if claim.DeletionTimestamp != nil {
			return fmt.Sprintf("Claim %q is being deleted, so no new pod can mount it; copy its files out of a pod that still runs", name), nil
		}
		nodes, blamed := sets.New[string](), false
		pods := lo.Filter(claims[name], func(pod *observed.Pod, _ int) bool { return pod.MayRun })
		for _, pod := range pods {
			if pod.Node != "" {
				nodes.Insert(pod.Node)
			}
			words := strings.ToLower(pod.Waiting.Message)
			blamed = blamed || pod.Waiting.Reason == explain.ReasonAwaitingVolume ||
				strings.Contains(words, "persistentvolume") || strings.Contains(words, "volume node affinity") ||
				strings.Contains(words, "pod affinity rules")
		}
		shared := workspace.SpansNodes(claim)
		if claim.Status.Phase == corev1.ClaimBound {
			if !shared && len(pods) > 1 && (nodes.Len() > 1 || blamed) {
				return fmt.Sprintf("Claim %q can be mounted on only one node, and the job's pods need it on several; use a ReadWriteMany claim", name), nil
			}
			continue
		}
		// A claim may be unbound only because it waits for its pod to be scheduled.
		warning, err := d.LatestWarning(ctx, f.Key.Namespace, claim.UID)
		if warning == "" && blamed {
			warning = whyNotProvisioned(claim, f.Now)
		}
		if err != nil || warning == "" {
			continue
		}
		message := fmt.Sprintf("Claim %q is not bound: %s", name, warning)
		if shared {
			message += ". Several nodes share it, so its storage class has to offer ReadWriteMany; choose one with spec.workspace.storageClassName. " +
				"If all pods fit on one node, spec.workspace.accessModes: [ReadWriteOnce] keeps them there"
		}
		return message, nil
	}
	return "", nil
}

// whyNotProvisioned explains an unbound claim that has no warning. It returns nothing while a provisioner may be at work.
func whyNotProvisioned(claim *corev1.PersistentVolumeClaim, now time.Time) string {
	switch class := ptr.Deref(claim.Spec.StorageClassName, ""); {
	case class == "":
		return "it has no storage class, and no existing volume fits it"
	case now.Sub(claim.CreationTimestamp.Time) >= provisioningPatience:
		return fmt.Sprintf("storage class %q has provided no volume so far; check that its provisioner runs", class)
	}
	return ""
}

// LatestWarning returns the latest warning about an object that is not a pod, if there is one.
func (d *Diagnoser) LatestWarning(ctx context.Context, namespace string, subject types.UID) (string, error) {
	found, err, _ := d.listing.Do(namespace, func() (any, error) {
		if known, ok := d.warnings.Get(namespace); ok {
			return known, nil
		}
		var events corev1.EventList
		err := d.apiReader.List(ctx, &events, client.InNamespace(namespace), client.MatchingFieldsSelector{Selector: fields.AndSelectors(
			fields.OneTermEqualSelector("type", corev1.EventTypeWarning), fields.OneTermNotEqualSelector("involvedObject.kind", "Pod"))})
		latest := map[types.UID]warning{}
		for i := range events.Items {
			// An event's name ends in the time at which it was first seen.
			if event := &events.Items[i]; event.Name > latest[event.InvolvedObject.UID].name {
				latest[event.InvolvedObject.UID] = warning{event.Name, event.Message}
			}
		}
		if err == nil {
			d.warnings.Set(namespace, latest, warningsFreshFor)
		}
		return latest, err
	})
	return strings.TrimPrefix(found.(map[types.UID]warning)[subject].message, combinedPrefix), err
}
