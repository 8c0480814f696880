package controller

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// create builds the attempt and creates its objects. If that fails, the next pass reports why, and tries again.
func (r *reconciler) create(ctx context.Context, p *pass) error {
	err := r.createAttempt(ctx, p)
	switch {
	case err == nil:
		p.memo.created, p.memo.refusal, p.memo.companions = p.decision.Status.Attempt.Number, explain.Why{}, nil
	case !errors.Is(err, errStale):
		p.memo.refusal = explain.Why{Reason: explain.ReasonRefused, Message: err.Error()}
	}
	return err
}

func (r *reconciler) createAttempt(ctx context.Context, p *pass) error {
	objects, err := r.build(ctx, p)
	if err != nil {
		return err
	}
	set := objects.JobSet
	own(set, p.job)
	if err := r.checkSubdomain(ctx, set); err != nil {
		return err
	}
	// A dry run finds a refusal, or a name that is taken, before anything is left lying about.
	if p.queue != nil || len(objects.Companions) > 0 {
		trial := set.DeepCopy()
		if err := r.writer.Create(ctx, trial, client.DryRunAll); err != nil {
			return r.explainTaken(ctx, p, err)
		}
		if p.queue != nil && (trial.Labels[plan.QueueLabel] != "" || ptr.Deref(trial.Spec.Suspend, false)) {
			return errors.New("Kueue would count the job's JobSet a second time. Ask the platform team to add " + //nolint:staticcheck // A name.
				"TrainJob.v1alpha1.trainyard.dev to integrations.externalFrameworks in Kueue's configuration")
		}
	}
	others, err := r.takeClaims(ctx, p, objects.Companions)
	if err != nil {
		return err
	}
	if err := r.applyCompanions(ctx, p, others); err != nil {
		return err
	}
	return r.explainTaken(ctx, p, r.terse.createJobSet(ctx, set))
}

func (r *reconciler) build(ctx context.Context, p *pass) (*framework.Objects, error) {
	attempt := p.input.Plan.AttemptOf(&p.decision.Status)
	attempt.Workspace = p.workspaceState()
	if p.queue != nil {
		var err error
		if attempt.Admission, err = r.confirmAdmission(ctx, p); err != nil {
			return nil, err
		}
	}
	objects, faults := r.options.Chain.Build(p.input.Plan, attempt)
	return objects, faults.Err()
}

// explainTaken finds out whose JobSet is in the way, if that is why creating one failed.
func (r *reconciler) explainTaken(ctx context.Context, p *pass, err error) error {
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	existing := &jobset.JobSet{}
	if err := r.live.Get(ctx, p.key, existing); client.IgnoreNotFound(err) != nil {
		return err
	} else if err != nil || metav1.IsControlledBy(existing, p.job) {
		return errStale
	}
	return nameTaken("JobSet", p.key.Name)
}

// checkSubdomain makes sure that the pods' names will resolve. JobSet would silently settle for any
// Service of that name.
func (r *reconciler) checkSubdomain(ctx context.Context, set *jobset.JobSet) error {
	service := &corev1.Service{}
	// The API server's cache is fresh enough, and spares etcd.
	cached := &client.GetOptions{Raw: &metav1.GetOptions{ResourceVersion: "0"}}
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: set.Namespace, Name: set.Spec.Network.Subdomain}, service, cached); err != nil {
		return client.IgnoreNotFound(err)
	}
	// A platform team may have made a headless Service for a fixed subdomain itself.
	selects := service.Spec.Selector[jobset.JobSetNameKey]
	if service.Spec.ClusterIP == corev1.ClusterIPNone && (selects == set.Name || selects == "" && service.Name != set.Name) {
		return nil
	}
	return nameTaken("Service", service.Name)
}

func nameTaken(kind, name string) error {
	return fmt.Errorf("the name of %s %q is taken by one that is not this job's; delete that, or give the job another name", kind, name)
}

func own(object metav1.Object, job *api.TrainJob) {
	object.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(job, api.GroupVersion.WithKind(api.TrainJobKind))})
}
