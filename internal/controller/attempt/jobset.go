// Package attempt creates the objects of an attempt: the JobSet, and the companions beside it.
package attempt

import (
	"context"
	"errors"
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/controller/guards"
	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Creator makes the objects of one attempt of one job.
type Creator struct {
	Cluster *kube.Cluster
	Job     *api.TrainJob
	Attempt int32
	// WasRefused means that the last try to create these objects has failed.
	WasRefused bool
}

// Check finds a refusal, or a name that is taken, before anything is written that Create can't take back.
// That includes the job's record on a claim.
func (c Creator) Check(ctx context.Context, objects *framework.Objects, queued, hasClaims bool) error {
	for i := range objects.JobSet.Spec.ReplicatedJobs {
		if err := c.checkGatedFields(ctx, &objects.JobSet.Spec.ReplicatedJobs[i]); err != nil {
			return err
		}
	}
	// A dry run costs the API server nearly as much as the JobSet itself, and most jobs have no companion but a ConfigMap.
	needsDryRun := queued || hasClaims || !lo.EveryBy(objects.Companions, c.mayTakeBack)
	if err := c.checkSubdomain(ctx, objects.JobSet); err != nil || !needsDryRun {
		return err
	}
	trial := objects.JobSet.DeepCopy()
	kube.SetOwner(trial, c.Job)
	if err := c.DryRun(ctx, trial); err != nil {
		return err
	}
	if queued && (trial.Labels[plan.QueueLabel] != "" || ptr.Deref(trial.Spec.Suspend, false)) {
		return errors.New("Kueue would count the job's JobSet a second time. Ask the platform team to add " + //nolint:staticcheck // A name.
			"TrainJob.v1alpha1.trainyard.dev to integrations.externalFrameworks in Kueue's configuration")
	}
	return nil
}

// DryRun changes a JobSet to what the API server would store.
func (c Creator) DryRun(ctx context.Context, set *jobset.JobSet) error {
	return c.explainTaken(ctx, c.Cluster.Writer.DryRunCreate(ctx, set))
}

// Create creates the companions that are missing, and then the JobSet.
func (c Creator) Create(ctx context.Context, set *jobset.JobSet, companions []framework.Companion) error {
	if err := c.applyCompanions(ctx, companions); err != nil {
		return err
	}
	kube.SetOwner(set, c.Job)
	refusal := c.explainTaken(ctx, c.Cluster.Writer.CreateJobSet(ctx, set, fmt.Sprintf("starting attempt %d", c.Attempt)))
	if refusal == nil || errors.Is(refusal, kube.ErrStale) {
		return refusal
	}
	// The edit that lifts the refusal may change what they should hold.
	for _, companion := range companions {
		if c.mayTakeBack(companion) {
			err := c.Cluster.Writer.Delete(ctx, companion.Object.(client.Object), "the JobSet was refused")
			refusal = errors.Join(refusal, client.IgnoreNotFound(err))
		}
	}
	return refusal
}

// mayTakeBack holds only for the first try, so that a lasting refusal doesn't have a ConfigMap made and deleted again and again.
func (c Creator) mayTakeBack(companion framework.Companion) bool {
	_, isConfigMap := companion.Object.(*corev1.ConfigMap)
	return isConfigMap && companion.Lifetime == framework.OfAttempt && !c.WasRefused
}

// explainTaken finds out whose JobSet is in the way, if that is why creating one failed.
func (c Creator) explainTaken(ctx context.Context, err error) error {
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	existing := &jobset.JobSet{}
	if err := c.Cluster.APIReader.Get(ctx, client.ObjectKeyFromObject(c.Job), existing); client.IgnoreNotFound(err) != nil {
		return err
	} else if err != nil || metav1.IsControlledBy(existing, c.Job) {
		return kube.ErrStale
	}
	if guards.BelongsToEarlierJob(existing, c.Job) {
		return fmt.Errorf("waiting for the old JobSet %q to be deleted", existing.Name)
	}
	return nameTaken("JobSet", c.Job.Name)
}

// checkSubdomain makes sure that the pods' names will resolve. JobSet would silently use any
// Service of that name.
func (c Creator) checkSubdomain(ctx context.Context, set *jobset.JobSet) error {
	service := &corev1.Service{}
	// The API server's cache is fresh enough, and spares etcd.
	cached := &client.GetOptions{Raw: &metav1.GetOptions{ResourceVersion: "0"}}
	if err := c.Cluster.APIReader.Get(ctx, client.ObjectKey{Namespace: set.Namespace, Name: set.Spec.Network.Subdomain}, service, cached); err != nil {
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
