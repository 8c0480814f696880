package decision

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// recordProgress writes status.trainerStatus and status.progressSummary. It needs the new phase.
func recordProgress(d *draft) {
	reported := d.Observed.Agents.Progress
	if d.status.Outcome != nil {
		reported = d.Observed.Agents.LatestProgress
	}
	if reported != nil {
		enterProgress(d, reported)
	}
	trainer, summary := d.status.TrainerStatus, &d.status.ProgressSummary
	switch {
	case d.status.Reason == api.ConditionStalled:
		summary.ETA = "stalled"
	case trainer != nil && trainer.EstimatedRemainingSeconds != nil && d.status.Phase == api.PhaseRunning:
		summary.ETA = duration.HumanDuration(time.Duration(*trainer.EstimatedRemainingSeconds) * time.Second)
	default:
		summary.ETA = ""
	}
}

func enterProgress(d *draft, reported *observed.Progress) {
	trainer := trainerStatusOf(reported)
	// An agent repeats its last report to a new leader.
	if stored := d.status.TrainerStatus; stored != nil {
		if trainer.LastUpdatedTime = stored.LastUpdatedTime; equality.Semantic.DeepEqual(&trainer, stored) {
			return
		}
	}
	trainer.LastUpdatedTime = metav1.NewTime(reported.Time).Rfc3339Copy()
	d.status.TrainerStatus = &trainer

	summary := &d.status.ProgressSummary
	if percent := trainer.ProgressPercentage; percent != nil {
		summary.Done = fmt.Sprintf("%d%%", *percent)
	}
	if loss, found := metricIn(trainer.Metrics, "loss", "train_loss", "train/loss"); found {
		summary.Loss = strconv.FormatFloat(loss, 'g', 4, 64)
		if !math.IsNaN(loss) && !math.IsInf(loss, 0) {
			summary.LossHistory = withPoint(summary.LossHistory, reported.Time.Sub(d.Plan.Job.CreationTimestamp.Time), summary.Loss)
		}
	}
}

// progressMark returns how far the job has got, or nil if it has reported neither a percentage nor a step.
func progressMark(v *view) *api.ProgressMark {
	trainer := lo.FromPtr(v.status.TrainerStatus)
	if latest := v.Observed.Agents.LatestProgress; latest != nil {
		trainer = trainerStatusOf(latest)
	}
	step, hasStep := metricIn(trainer.Metrics, "current_step", "global_step", "step")
	if hasStep = hasStep && step >= 0 && step < math.MaxInt64/2; !hasStep && trainer.ProgressPercentage == nil {
		return nil
	}
	return &api.ProgressMark{Percentage: lo.FromPtr(trainer.ProgressPercentage), Step: int64(lo.Ternary(hasStep, step, 0))}
}

func trainerStatusOf(reported *observed.Progress) api.TrainerStatus {
	return api.TrainerStatus{
		ProgressPercentage: reported.Percentage, EstimatedRemainingSeconds: reported.RemainingSeconds,
		Metrics: lo.Map(reported.Metrics, func(m protocol.Metric, _ int) api.Metric { return api.Metric(m) }),
	}
}

// metricIn returns the value of the first of these metrics that is there.
func metricIn(metrics []api.Metric, names ...string) (float64, bool) {
	for _, name := range names {
		if metric, found := lo.Find(metrics, func(m api.Metric) bool { return strings.EqualFold(m.Name, name) }); found {
			value, err := strconv.ParseFloat(metric.Value, 64)
			return value, err == nil
		}
	}
	return 0, false
}

const keptLossPoints = 48

// withPoint appends to a history of the loss. Once that is full, the point whose neighbours are closest goes, so the rest stay evenly spread.
func withPoint(history string, age time.Duration, loss string) string {
	points := append(strings.Fields(history), fmt.Sprintf("%d:%s", int64(age.Seconds()), loss))
	if len(points) > keptLossPoints {
		seconds := lo.Map(points, func(point string, _ int) int {
			text, _, _ := strings.Cut(point, ":")
			number, _ := strconv.Atoi(text)
			return number
		})
		crowded := slices.MinFunc(lo.RangeFrom(1, len(points)-2), func(i, j int) int { return seconds[i+1] - seconds[i-1] - (seconds[j+1] - seconds[j-1]) })
		points = slices.Delete(points, crowded, crowded+1)
	}
	return strings.Join(points, " ")
}
