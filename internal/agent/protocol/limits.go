package protocol

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/trainyard-dev/trainyard/internal/plaintext"
)

// The program in a pod can say whatever its agent can. So the controller refuses what breaks these limits, and cleans
// all text. The agent keeps to them by the same functions.
const (
	// MaxHelloBytes and MaxReportBytes bound an encoded message.
	MaxHelloBytes  = 16 << 10
	MaxReportBytes = 384 << 10
	// MaxOrdersBytes has room for the variables of a Start, which may list every pod.
	MaxOrdersBytes = 4 << 20
	MaxLogBytes    = 96 << 10
	MaxStacks      = 32
	MaxStackBytes  = 2 << 10
	// MaxMessageBytes is as much as the kubelet keeps of a failed container's log.
	MaxMessageBytes = 2 << 10
	// With MaxLogEndBytes too, a termination message stays within its 4 KiB.
	MaxLogEndBytes = 1200
	MaxErrorBytes  = 256
	// The limits on metrics are Kubeflow's.
	MaxMetrics     = 256
	MaxMetricBytes = 64

	maxRank  = 1 << 20
	maxQuiet = 10 * 365 * 24 * time.Hour
)

// Check returns an error for a report that no agent would send. It cleans the text of any other.
func (r *Report) Check() error {
	switch {
	case r.QuietMillis < 0 || r.QuietMillis > maxQuiet.Milliseconds():
		return fmt.Errorf("quietMillis is %d", r.QuietMillis)
	case !slices.Contains([]Heartbeat{"", HeartbeatTouched, HeartbeatDeleted}, r.Heartbeat):
		return errors.New("heartbeat has an unknown value")
	case r.Log != nil && len(r.Log.Text) > MaxLogBytes:
		return fmt.Errorf("log has more than %d bytes", MaxLogBytes)
	}
	return errors.Join(r.Output.check(), r.Program.check(), r.Retried.Check(), r.Progress.Check(), r.Stacks.check(), r.Standby.Check())
}

func (o Output) check() error {
	if !slices.Contains([]Output{"", OutputNone, OutputFound}, o) {
		return errors.New("output has an unknown value")
	}
	return nil
}

func (p *Program) check() error {
	switch {
	case p == nil:
		return nil
	case p.Start < 0 || p.StoppedFor < 0:
		return errors.New("a program's start has a negative number")
	case p.Failure != nil && p.EndTime.IsZero():
		return errors.New("a program has a failure, and no endTime")
	}
	return p.Failure.Check()
}

// Check is Report.Check for a failure, which may be nil.
func (f *Failure) Check() error {
	switch {
	case f == nil:
		return nil
	case f.Time.Year() < 1970 || f.Time.Year() > 9000 || f.StartTime.After(f.Time):
		// A status can't hold a year of five digits.
		return errors.New("a failure's time is missing, far off, or before its startTime")
	case !within(f.Rank, maxRank) || !within(f.ExitCode, 255):
		return errors.New("a failure's rank or exitCode is out of range")
	case !slices.Contains([]string{"", ReasonPeerLost, ReasonStalled}, f.Reason):
		return errors.New("a failure's reason has an unknown value")
	case len(f.Error) > MaxErrorBytes || len(f.Message) > MaxMessageBytes || len(f.LogEnd) > MaxLogEndBytes:
		return errors.New("a failure's text is too long")
	}
	f.Clean()
	return nil
}

// Clean cuts a failure's text to size, and leaves only plain text.
func (f *Failure) Clean() {
	f.Error, f.Message = plaintext.Line(f.Error, MaxErrorBytes), plaintext.Tail(f.Message, MaxMessageBytes)
	f.LogEnd = plaintext.Tail(f.LogEnd, MaxLogEndBytes)
}

// Check is Report.Check for progress, which may be nil. Its errors are for the program that has posted it.
func (p *Progress) Check() error {
	switch {
	case p == nil:
		return nil
	case !within(p.Percentage, 100):
		return fmt.Errorf("progressPercentage is %d; make it from 0 to 100", *p.Percentage)
	case p.RemainingSeconds != nil && *p.RemainingSeconds < 0:
		return fmt.Errorf("estimatedRemainingSeconds is %d; make it 0 or more", *p.RemainingSeconds)
	case len(p.Metrics) > MaxMetrics:
		return fmt.Errorf("metrics has %d entries; send at most %d", len(p.Metrics), MaxMetrics)
	}
	for i, metric := range p.Metrics {
		p.Metrics[i] = Metric{plaintext.Line(metric.Name, MaxMetricBytes), plaintext.Line(metric.Value, MaxMetricBytes)}
	}
	p.Metrics = slices.DeleteFunc(p.Metrics, func(metric Metric) bool { return metric.Name == "" })
	return nil
}

func (s *Stacks) check() error {
	if s == nil {
		return nil
	}
	if len(s.Processes) > MaxStacks {
		return fmt.Errorf("stacks has more than %d processes", MaxStacks)
	}
	for i, stack := range s.Processes {
		if !within(stack.Rank, maxRank) || len(stack.Frames) > MaxStackBytes {
			return errors.New("a stack is too long, or its rank is out of range")
		}
		s.Processes[i].Frames = plaintext.Tail(stack.Frames, MaxStackBytes)
	}
	return nil
}

// ValidRank returns a rank that a program has named, or nil if that can't be one.
func ValidRank(rank int) *int32 {
	if rank < 0 || rank > maxRank {
		return nil
	}
	return new(int32(rank))
}

func within(value *int32, most int32) bool { return value == nil || 0 <= *value && *value <= most }
