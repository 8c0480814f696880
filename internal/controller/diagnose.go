package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// diagnosis is the latest look at why a start is stuck.
type diagnosis struct {
	// topic is what was looked into, since when, and when to look again.
	topic       string
	since, next time.Time
	finding     explain.Why
}

const (
	// A start gets this long before it is looked into. After that the looks thin out.
	firstLook      = 3 * time.Second
	maxLookSpacing = time.Minute
)

// diagnose explains a stuck start where the pods themselves can't: they were refused, or wait for a claim.
// That is told only in events and in the users' own claims, which are too many to watch, so a job that is stuck asks.
func (r *reconciler) diagnose(ctx context.Context, p *pass) error {
	last, now := &p.memo.diagnosis, p.input.Now
	topic := p.stuckOn()
	if topic == "" {
		*last = diagnosis{}
		if p.jobSet == nil && p.memo.refusal.Reason == explain.ReasonRefused {
			p.input.Observed.StartProblem = p.memo.refusal
		}
		return nil
	}
	if topic != last.topic {
		*last = diagnosis{topic: topic, since: now, next: now.Add(firstLook)}
		if p.job.Status.Reason == topic {
			last.next = now
		}
	}
	if !now.Before(last.next) {
		look := r.whyNoPods
		if topic == explain.ReasonVolume {
			look = r.whyNoVolume
		}
		// A missing explanation must not keep the job from being run.
		if message, err := look(ctx, p); err != nil {
			log.FromContext(ctx).Error(err, "Can't tell why the job is stuck")
		} else if message == "" {
			last.finding = explain.Why{}
		} else {
			last.finding = explain.Why{Reason: topic, Message: message}
		}
		last.next = now.Add(min(max(now.Sub(last.since)/2, firstLook), maxLookSpacing))
	}
	p.recheck(last.next.Sub(now))
	p.input.Observed.StartProblem = last.finding
	return nil
}

// stuckOn returns the reason that a look could find, if there is anything to look into.
func (p *pass) stuckOn() string {
	status := &p.job.Status
	if p.jobSet == nil || status.Attempt.State != api.AttemptLive {
		return ""
	}
	// Roles that wait for another are short of pods too, but then the status gives another reason.
	if (status.Reason == explain.ReasonCreatingPods || status.Reason == explain.ReasonPodsRefused) && len(p.shortRoles()) > 0 {
		return explain.ReasonPodsRefused
	}
	if len(p.awaitedClaims()) > 0 {
		return explain.ReasonVolume
	}
	return ""
}

func (p *pass) currentPods(role string) []*observed.Pod {
	return slices.DeleteFunc(slices.Clone(p.input.Observed.Pods), func(pod *observed.Pod) bool {
		return pod.Role != role || pod.Attempt != p.job.Status.Attempt.Number || pod.Gone
	})
}

func (p *pass) shortRoles() []string {
	var names []string
	for _, role := range p.job.Status.Roles {
		if len(p.currentPods(role.Name)) < int(role.Desired) {
			names = append(names, role.Name)
		}
	}
	return names
}

func (r *reconciler) whyNoPods(ctx context.Context, p *pass) (string, error) {
	// If no short role has a Job, it is the Job that was refused.
	subject, short := p.jobSet.UID, p.shortRoles()
	for _, job := range p.input.Observed.Jobs {
		if job.Attempt == p.job.Status.Attempt.Number && slices.Contains(short, job.Role) {
			subject = job.UID
		}
	}
	return r.warnings.latest(ctx, p.key.Namespace, subject)
}

// awaitedClaims returns the claims that a pod which has not started mounts, each with all of its users.
func (p *pass) awaitedClaims() map[string][]*observed.Pod {
	unstarted := func(pod *observed.Pod) bool {
		return pod.MayRun && (pod.State == observed.PodUnscheduled || pod.State == observed.PodStarting)
	}
	if !slices.ContainsFunc(p.input.Observed.Pods, unstarted) {
		return nil
	}
	users := map[string][]*observed.Pod{}
	for i := range p.jobSet.Spec.ReplicatedJobs {
		role := &p.jobSet.Spec.ReplicatedJobs[i]
		for _, volume := range role.Template.Spec.Template.Spec.Volumes {
			if claim := volume.PersistentVolumeClaim; claim != nil {
				users[claim.ClaimName] = append(users[claim.ClaimName], p.currentPods(role.Name)...)
			}
		}
	}
	for name, pods := range users {
		if !slices.ContainsFunc(pods, unstarted) {
			delete(users, name)
		}
	}
	return users
}

func (r *reconciler) whyNoVolume(ctx context.Context, p *pass) (string, error) {
	claims := p.awaitedClaims()
	for _, name := range sets.List(sets.KeySet(claims)) {
		claim := &corev1.PersistentVolumeClaim{}
		if err := r.live.Get(ctx, client.ObjectKey{Namespace: p.key.Namespace, Name: name}, claim); apierrors.IsNotFound(err) {
			return fmt.Sprintf("Claim %q doesn't exist; create it", name), nil
		} else if err != nil {
			return "", err
		}
		if claim.DeletionTimestamp != nil {
			return fmt.Sprintf("Claim %q is being deleted, so no new pod can mount it; copy its files out of a pod that still runs", name), nil
		}
		nodes, blamed := sets.New[string](), false
		for _, pod := range claims[name] {
			if pod.MayRun && pod.Node != "" {
				nodes.Insert(pod.Node)
			}
			words := strings.ToLower(pod.Waiting.Message)
			blamed = blamed || strings.Contains(words, "persistentvolume") || strings.Contains(words, "volume node affinity")
		}
		shared := slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(claim.Spec.AccessModes, corev1.ReadOnlyMany)
		if claim.Status.Phase == corev1.ClaimBound {
			if !shared && len(claims[name]) > 1 && (nodes.Len() > 1 || blamed) {
				return fmt.Sprintf("Claim %q can be mounted on only one node, and the job's pods need it on several; use a ReadWriteMany claim", name), nil
			}
			continue
		}
		// A claim may be unbound only because it waits for its pod to be scheduled.
		warning, err := r.warnings.latest(ctx, p.key.Namespace, claim.UID)
		if err != nil || warning == "" && !blamed {
			continue
		}
		message := strings.TrimSuffix(fmt.Sprintf("Claim %q is not bound: %s", name, warning), ": ")
		if shared {
			message += ". Several nodes share it, so its storage class has to offer ReadWriteMany; choose one with spec.workspace.storageClassName"
		}
		return message, nil
	}
	return "", nil
}
