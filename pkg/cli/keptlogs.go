package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// An agent keeps at most 64 MiB. These bound what a program has put in the folder itself.
const (
	maxKeptLogBytes  = 128 << 20
	maxKeptLogsBytes = 4 << 30
	maxKeptLogs      = 1 << 16
)

// podIndex is a place in a job, which one pod after the other fills.
type podIndex struct {
	role  string
	index int
}

func (i podIndex) String() string { return explain.Pod(i.role, int32(i.index)) }

// keptLogs are the logs that agents have kept in a workspace. They are downloaded to a temporary file before any is
// printed, so that a pager doesn't keep a helper pod alive, and a download that fails leaves no half of a log.
type keptLogs struct {
	file     *os.File
	sections map[podIndex]section
	// created is the job's creation time.
	created time.Time
}

// section is a range of bytes in the file.
type section struct{ start, end int64 }

// podsHoldWholeHistory reports whether every pod that the job has run still exists.
func podsHoldWholeHistory(job *api.TrainJob, pods []corev1.Pod) bool {
	status := &job.Status
	// The pods of an attempt that was stopped before the job's end are about to be deleted.
	if status.Attempt.Number > 1 || status.Restarts > 0 || status.Attempt.State != api.AttemptLive && status.Outcome == nil {
		return false
	}
	if status.StartRunningTime == nil && status.Outcome == nil {
		return true
	}
	count := lo.CountValuesBy(lo.ToSlicePtr(pods), roleOf)
	return len(pods) > 0 && lo.EveryBy(status.Roles, func(role api.RoleStatus) bool { return count[role.Name] >= int(role.Desired) })
}

// fetchKeptLogs returns no logs if the job keeps none, or if its pods have all that was asked for.
func (p *logPrinter) fetchKeptLogs(ctx context.Context, job *api.TrainJob, pods []corev1.Pod) (*keptLogs, error) {
	kept := &keptLogs{created: job.CreationTimestamp.Time}
	if p.choice.container != "" || podsHoldWholeHistory(job, pods) {
		return kept, nil
	}
	w := p.workspaceOf(ctx, job)
	if !w.keepsLogs() || w.plan != nil && slices.ContainsFunc(w.plan.Roles, func(r *plan.Role) bool { return r.Name == p.choice.role && !r.HasAgent }) {
		return kept, nil
	}
	var err error
	if kept.file, err = os.CreateTemp("", "trainyard-logs-"); err != nil {
		return kept, err
	}
	// An unlinked file goes with the process, however that ends. Windows refuses this, and is left to close.
	_ = os.Remove(kept.file.Name())
	folder := (&plan.Plan{Job: job}).LogFolder()
	pattern := lo.CoalesceOrEmpty(p.choice.role, "*") + "-" + lo.Ternary(p.choice.index < 0, "*", strconv.Itoa(p.choice.index))
	if err := p.execInWorkspace(ctx, w, pods, kept.file, maxKeptLogsBytes, "logs", folder, pattern); err != nil {
		return kept, err
	}
	kept.sections, err = findSections(io.NewSectionReader(kept.file, 0, maxKeptLogsBytes), p.choice)
	return kept, err
}

func (k *keptLogs) close() {
	if k.file != nil {
		_ = k.file.Close()
		_ = os.Remove(k.file.Name())
	}
}

var keptLogName = regexp.MustCompile(`^([a-z0-9][-a-z0-9]{0,62})-(0|[1-9]\d{0,8})$`)

// findSections finds the chosen logs in the output of `trainyard-agent logs`, which has them one after the other.
func findSections(output io.Reader, choice logChoice) (map[podIndex]section, error) {
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, maxKeptLogBytes)
	lines.Split(scanWholeLines)
	byName := map[string]section{}
	for offset := int64(0); lines.Scan(); {
		name, _, _ := bytes.Cut(lines.Bytes(), []byte(" "))
		log, known := byName[string(name)]
		if !known {
			log.start = offset
		}
		offset += int64(len(lines.Bytes()))
		log.end = offset
		if known || keptLogName.Match(name) {
			byName[string(name)] = log
		}
		if len(byName) > maxKeptLogs || log.end-log.start > 2*maxKeptLogBytes {
			return nil, errors.New("its folder holds more than agents would write")
		}
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	sections := map[podIndex]section{}
	for name, log := range byName {
		match := keptLogName.FindStringSubmatch(name)
		// The pattern admits only what parses.
		if index, _ := strconv.Atoi(match[2]); choice.includes(match[1], index) {
			sections[podIndex{match[1], index}] = log
		}
	}
	return sections, nil
}

// scanWholeLines is bufio.ScanLines, but keeps each line's end.
func scanWholeLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if advance = bytes.IndexByte(data, '\n') + 1; advance == 0 && atEOF {
		advance = len(data)
	}
	if advance == 0 {
		return 0, nil, nil
	}
	return advance, data[:advance], nil
}

// lines returns a log's lines, without their ends.
func (k *keptLogs) lines(of podIndex) (lines []string, err error) {
	log := k.sections[of]
	text := make([]byte, log.end-log.start)
	if _, err := k.file.ReadAt(text, log.start); err != nil {
		return nil, err
	}
	prefix := fmt.Sprintf("%s-%d ", of.role, of.index)
	for line := range strings.Lines(string(text)) {
		if line, own := strings.CutPrefix(line, prefix); own {
			lines = append(lines, strings.TrimSuffix(line, "\n"))
		}
	}
	return withoutEarlierJobs(lines, k.created), nil
}

// withoutEarlierJobs drops the part of a log that a deleted job of the same name wrote.
func withoutEarlierJobs(lines []string, created time.Time) []string {
	// The start lines go by the nodes' clocks.
	const clockSkew = 2 * time.Second
	first := len(lines)
	for i, line := range slices.Backward(lines) {
		if at, found := parseStartLine(line); found && at.Before(created.Add(-clockSkew)) {
			return lines[first:]
		} else if found {
			first = i
		}
	}
	return lines
}

// printKept prints the kept log of an index. pods are those that have that index now, the older first.
func (p *logPrinter) printKept(ctx context.Context, kept *keptLogs, of podIndex, pods []corev1.Pod) error {
	lines, err := kept.lines(of)
	if err != nil {
		return err
	}
	// What has no agent, such as an init container that failed, is in no kept log.
	var others []*logSource
	for i := range pods {
		pod := &pods[i]
		for _, source := range p.choice.sources(pod) {
			if source.container != plan.MainContainer(&pod.Spec).Name || !observed.PodOf(pod, nil).HasAgent {
				others = append(others, source)
				continue
			}
			if i < len(pods)-1 {
				continue
			}
			var own []string
			// The kept log will do for a pod whose own can't be read.
			if p.read(ctx, source, &corev1.PodLogOptions{}, func(line string) { own = append(own, line) }) == nil {
				lines = withOwnLog(lines, own, mainStartTime(pod))
			}
		}
	}
	p.printTail(of.String(), lines)
	return errors.Join(lo.Map(others, func(source *logSource, _ int) error { return p.copy(ctx, source, false) })...)
}

func mainStartTime(pod *corev1.Pod) time.Time {
	state := mainState(pod)
	if state.Running != nil {
		return state.Running.StartedAt.Time
	}
	return lo.FromPtr(state.Terminated).StartedAt.Time
}

func parseStartLine(line string) (started time.Time, found bool) {
	// The output before it may have ended in the middle of a line.
	i := strings.LastIndex(line, protocol.StartLinePrefix)
	if i < 0 {
		return started, false
	}
	started, err := time.Parse(protocol.StartLine, line[i:])
	return started, err == nil
}

// withOwnLog completes a kept log from the log of the container that writes to it. The kept one lags by up to half a second,
// and lacks what a killed agent or a full volume has lost. The container's lacks what the kubelet has rotated away.
// So for the time since the container started, the longer one is used.
func withOwnLog(kept, own []string, started time.Time) []string {
	// With no start line at all, the kept log has outgrown its size, and all of it is taken as the container's.
	first := 0
	for i, line := range slices.Backward(kept) {
		if at, found := parseStartLine(line); found && at.Before(started) {
			// The container's start line has not been written.
			return slices.Concat(kept, []string{started.UTC().Format(protocol.StartLine)}, own)
		} else if found {
			first = i + 1
			break
		}
	}
	size := func(lines []string) int { return lo.SumBy(lines, func(line string) int { return len(line) + 1 }) }
	if size(kept[first:]) > size(own) {
		return kept
	}
	return slices.Concat(kept[:first], own)
}
