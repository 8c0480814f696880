package decision

import (
	"fmt"
	"strings"

	"github.com/trainyard-dev/trainyard/internal/cause"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// handleFailedGang answers a scheduler that has failed the attempt's pods instead of placing them. Those pods never ran, so
// the restart policy has no say. Nor would new pods help within the attempt: they would join the same failed application.
func handleFailedGang(d *draft) {
	// JobSet may have replaced such a pod already, under a runtime's own failurePolicy, and then no role has it.
	for _, pod := range d.Observed.Pods {
		if !d.attemptIsLive() || d.isPaused() || pod.Attempt != d.status.Attempt.Number || pod.Node != "" {
			continue
		}
		words := strings.TrimSpace(cause.Tail(pod.Message))
		switch pod.Reason {
		case observed.ReasonGangRejected:
			d.endJob(api.Outcome{Phase: api.PhaseFailed, Reason: "GangRejected", Message: fmt.Sprintf(
				"YuniKorn rejected the job: %s. Check its queue and that queue's limits, and submit it again", words)})
		case observed.ReasonGangTimedOut:
			d.warn("GangTimedOut", fmt.Sprintf("YuniKorn did not find room for the whole gang in time: %s. Asking again, which counts as no restart", words))
			d.stopAttempt()
		}
	}
}
