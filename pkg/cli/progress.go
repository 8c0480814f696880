package cli

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/plaintext"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const (
	maxMetricLines        = 2
	plotWidth, plotHeight = 48, 3
)

// progressRows shows what the program has reported.
func progressRows(status *api.TrainJobStatus, now time.Time) [][]any {
	trainer, summary := status.TrainerStatus, status.ProgressSummary
	if trainer == nil {
		return nil
	}
	var parts []string
	if summary.Done != "" {
		parts = append(parts, summary.Done)
	}
	if summary.ETA != "" {
		parts = append(parts, lo.Ternary(status.Reason == api.ConditionStalled, summary.ETA, "about "+summary.ETA+" left"))
	}
	parts = append(parts, "reported "+ago(trainer.LastUpdatedTime.Time, now))
	return slices.Concat(fieldRows("Progress", strings.Join(parts, ", ")), labelled("Metrics", metricLines(trainer.Metrics)), labelled("Loss", plot(lossesIn(summary.LossHistory))))
}

// metricLines lists as many metrics as fit, a loss first.
func metricLines(metrics []api.Metric) (lines []string) {
	const width = valueWidth - len("  and 256 more")
	losses, others := lo.FilterReject(metrics, func(m api.Metric, _ int) bool { return strings.Contains(strings.ToLower(m.Name), "loss") })
	for i, metric := range append(losses, others...) {
		text := clip(plaintext.Line(metric.Name, protocol.MaxMetricBytes), width/2) + "=" + clip(shortNumber(metric.Value), width/2)
		switch last := len(lines) - 1; {
		case last >= 0 && utf8.RuneCountInString(lines[last]+"  "+text) <= width:
			lines[last] += "  " + text
		case len(lines) < maxMetricLines:
			lines = append(lines, text)
		default:
			lines[last] += fmt.Sprintf("  and %d more", len(metrics)-i)
			return lines
		}
	}
	return lines
}

// shortNumber rounds a fraction to four digits, and leaves a count or a word as it is.
func shortNumber(value string) string {
	if number, err := strconv.ParseFloat(value, 64); err == nil && number != math.Trunc(number) {
		return strconv.FormatFloat(number, 'g', 4, 64)
	}
	return plaintext.Line(value, protocol.MaxMetricBytes)
}

// lossesIn returns the latest losses of a lossHistory in the order of time. It skips what is no point.
func lossesIn(history string) []float64 {
	type point struct {
		seconds int64
		loss    float64
	}
	var points []point
	for word := range strings.FieldsSeq(history) {
		secondsText, lossText, _ := strings.Cut(word, ":")
		seconds, badSeconds := strconv.ParseInt(secondsText, 10, 64)
		loss, badLoss := strconv.ParseFloat(lossText, 64)
		if badSeconds == nil && badLoss == nil && !math.IsNaN(loss) && !math.IsInf(loss, 0) {
			points = append(points, point{seconds, loss})
		}
	}
	slices.SortStableFunc(points, func(a, b point) int { return cmp.Compare(a.seconds, b.seconds) })
	return lo.Map(points[max(len(points)-plotWidth, 0):], func(p point, _ int) float64 { return p.loss })
}

// plot draws a bar for each of up to plotWidth values, with the greatest value beside the top line and the least beside the bottom one.
func plot(values []float64) []string {
	if len(values) < 2 {
		return nil
	}
	const stepsPerLine = 8
	blocks := []rune(" ▁▂▃▄▅▆▇█")
	least, most := slices.Min(values), slices.Max(values)
	barWidth := min(plotWidth/len(values), 4)
	lines := make([]string, plotHeight)
	for _, value := range values {
		share := 0.0
		// Halves can't overflow.
		if span := most/2 - least/2; span > 0 {
			share = (value/2 - least/2) / span
		}
		height := 1 + int(math.Round(share*(plotHeight*stepsPerLine-1)))
		for i := range lines {
			below := (plotHeight - 1 - i) * stepsPerLine
			lines[i] += strings.Repeat(string(blocks[lo.Clamp(height-below, 0, stepsPerLine)]), barWidth)
		}
	}
	lines[plotHeight-1] += fmt.Sprintf("  %.4g", least)
	if least == most {
		return lines[plotHeight-1:]
	}
	lines[0] += fmt.Sprintf("  %.4g", most)
	return lines
}
