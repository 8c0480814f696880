package queue

import (
	"slices"
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	// consumeAnnotation ties a pod to a ProvisioningRequest. The cluster autoscaler adds no node for such a pod.
	consumeAnnotation = "autoscaling.x-k8s.io/consume-provisioning-request"
	// bookingTime is how long the cluster autoscaler keeps the nodes of a ProvisioningRequest that no pod uses.
	bookingTime = 10 * time.Minute
)

// bookingEndsIn returns for how much longer the nodes that were provisioned for the job are kept for it. That is
// negative once the booking has expired, and zero if there is none.
func (s *State) bookingEndsIn() time.Duration {
	for _, check := range s.Base.Status.AdmissionChecks {
		if slices.ContainsFunc(check.PodSetUpdates, func(update kueue.PodSetUpdate) bool { return update.Annotations[consumeAnnotation] != "" }) {
			return check.LastTransitionTime.Add(bookingTime).Sub(s.Now)
		}
	}
	return 0
}

// needsNewBooking reports whether the job's download has outlasted its booking, and its training pods now find no nodes.
// They would wait for ever. A new Workload gets a new ProvisioningRequest, and its attempt has no download to wait for.
func (s *State) needsNewBooking(status *api.TrainJobStatus) bool {
	if status.Phase != api.PhasePending || status.Reason != explain.ReasonUnschedulable || s.bookingEndsIn() >= 0 {
		return false
	}
	// A download that is not kept would outlast the next booking too. MultiKueue would send the job anywhere.
	kept := s.Plan.AttemptOf(status).Finished
	repeats := func(role *plan.Role) bool {
		return !role.Training() && role.Pods > 0 && !slices.Contains(kept, role.Name)
	}
	downloaded := func(role api.RoleStatus) bool { return role.Succeeded > 0 && slices.Contains(kept, role.Name) }
	return slices.ContainsFunc(status.Roles, downloaded) && !slices.ContainsFunc(s.Plan.Roles, repeats) && !s.isPrebuilt()
}
