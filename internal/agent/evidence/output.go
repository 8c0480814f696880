package evidence

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/samber/lo"
	"golang.org/x/sys/unix"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/plaintext"
)

// ofOutput explains an exit code by the output that came before it. dump is what faulthandler wrote, if anything.
func ofOutput(output []byte, code int32, dump string) *protocol.Failure {
	failure := &protocol.Failure{}
	lines, rank, workerCode := withoutLauncherReport(linesOf(output))
	failure.Rank, failure.ExitCode = rank, workerCode
	code = *cmp.Or(failure.ExitCode, &code)
	failure.Message = strings.Join(lines, "\n")
	failure.Error = plaintext.LastLine(failure.Message)

	if signal := signalOf(code); signal != 0 {
		// A library that aborts says why first. After any other signal, the output is unrelated.
		lastWords := strings.Join(lines[max(len(lines)-recentLines, 0):], "\n")
		if signal == syscall.SIGABRT && showsLostPeer(lastWords) {
			failure.Reason = protocol.ReasonPeerLost
		}
		failure.Error = describeSignal(signal)
		if dump != "" && signal != syscall.SIGABRT {
			failure.Message = dump
		}
	} else if traceback, found := lastTraceback(lines); found {
		failure.Error, failure.Message, failure.Rank = traceback.Error, traceback.Message, cmp.Or(traceback.Rank, failure.Rank)
	} else if panicked := panicLine.FindAllString(failure.Message, -1); len(panicked) > 0 {
		failure.Error = panicked[len(panicked)-1]
	} else if failure.Error != "" && !errorWords.MatchString(failure.Error) {
		failure.Error = "Last output: " + failure.Error
	}
	if showsLostPeer(failure.Error) {
		failure.Reason = protocol.ReasonPeerLost
	}
	failure.Clean()
	return failure
}

func linesOf(output []byte) []string {
	return strings.Split(strings.TrimSpace(plaintext.Clean(string(output))), "\n")
}

// AddLogEnd gives a failure the last lines of the output that its message lacks. What explains a crash is often printed just before
// its traceback, as a NaN loss is, or after it by a wrapper, as a GPU's Xid error is.
func AddLogEnd(failure *protocol.Failure, output []byte) {
	known := lo.Keyify(strings.Split(failure.Message, "\n"))
	lines := lo.Reject(linesOf(output), func(line string, _ int) bool {
		line = rankPrefix.ReplaceAllString(line, "")
		// Frames, and the details of torchrun's report, are indented.
		return lo.HasKey(known, line) || strings.HasPrefix(line, "  ") || launcherLine.MatchString(line) || plaintext.LastLine(line) == ""
	})
	failure.LogEnd = strings.Join(lines, "\n")
	failure.Clean()
}

// errorWords tells an error from a line that only happened to be the last.
var errorWords = regexp.MustCompile(`(?i)error|exception|fatal|fail|invalid|denied|cannot|can't|not found|no such|usage`)

// panicLine is the error of Go, Java or C++, which a stack follows.
var panicLine = regexp.MustCompile(`(?m)^(panic: |fatal error: |Exception in thread |\s+what\(\): ).*`)

// signalOf returns the signal that an exit code stands for by the shells' convention, or 0.
func signalOf(code int32) syscall.Signal {
	if signal := syscall.Signal(code - 128); signal > 0 && unix.SignalName(signal) != "" {
		return signal
	}
	return 0
}

// describeSignal gives text such as "Segmentation fault (SIGSEGV)".
func describeSignal(signal syscall.Signal) string {
	words := signal.String()
	return fmt.Sprintf("%s%s (%s)", strings.ToUpper(words[:1]), words[1:], unix.SignalName(signal))
}

var (
	aborted = describeSignal(syscall.SIGABRT)
	// faults are the signals that a process brings on itself, by faulthandler's name for each.
	faults = map[string]syscall.Signal{
		"Segmentation fault": syscall.SIGSEGV, "Aborted": syscall.SIGABRT, "Bus error": syscall.SIGBUS,
		"Illegal instruction": syscall.SIGILL, "Floating point exception": syscall.SIGFPE, "Floating-point exception": syscall.SIGFPE,
	}
)

func isFault(code int32) bool {
	for _, signal := range faults {
		if signalOf(code) == signal {
			return true
		}
	}
	return false
}

// FatalErrorPrefix starts what faulthandler writes when a process dies.
const FatalErrorPrefix = "Fatal Python error: "

func ofFatalError(dump string) *protocol.Failure {
	name, _, _ := strings.Cut(strings.TrimPrefix(dump, FatalErrorPrefix), "\n")
	failure := &protocol.Failure{Error: name, Message: dump}
	if signal, known := faults[name]; known {
		failure.Error, failure.ExitCode = describeSignal(signal), new(128+int32(signal))
	}
	return failure
}

// recentLines is how close to the end of the output a traceback has to end. One further back was logged, and survived.
const recentLines = 30

var (
	// PyTorch puts rankPrefix before each line of a traceback.
	rankPrefix = regexp.MustCompile(`^\[rank(\d+)\]: ?`)
	// exceptionLine is the line that ends a traceback's frames.
	exceptionLine = regexp.MustCompile(`^[A-Za-z_][\w.<>]*(: .*|:)?$`)
)

// lastTraceback finds a Python traceback near the end of the output. It is for a Python that has missed the agent's hook, and for
// a program that prints its exception and exits.
func lastTraceback(lines []string) (failure protocol.Failure, found bool) {
	for end := len(lines) - 1; end >= max(len(lines)-recentLines, 1); end-- {
		prefix := rankPrefix.FindString(lines[end])
		exception := strings.TrimPrefix(lines[end], prefix)
		if !exceptionLine.MatchString(exception) || found && isLauncherReport(exception) {
			continue
		}
		frames := framesAbove(lines[:end], prefix)
		if !slices.ContainsFunc(frames, func(line string) bool { return strings.HasPrefix(line, `  File "`) }) {
			continue
		}
		failure, found = protocol.Failure{Error: exception, Message: strings.Join(append(frames, exception), "\n"), Rank: firstRank(rankPrefix, prefix)}, true
		// The pod's other workers may have failed after the one that had a reason of its own.
		if !showsLostPeer(exception) && !isLauncherReport(exception) {
			break
		}
	}
	return failure, found
}

// framesAbove returns the indented lines at the end that have this prefix, and the line that introduces them.
func framesAbove(lines []string, prefix string) (frames []string) {
	for _, line := range slices.Backward(lines) {
		line, own := strings.CutPrefix(line, prefix)
		if !own {
			continue
		}
		if strings.HasPrefix(line, " ") || strings.HasPrefix(line, "Traceback ") {
			frames = append(frames, line)
		}
		if !strings.HasPrefix(line, " ") {
			break
		}
	}
	slices.Reverse(frames)
	return frames
}

// firstRank returns the number that a pattern's first group matches.
func firstRank(pattern *regexp.Regexp, text string) *int32 {
	if match := pattern.FindStringSubmatch(text); match != nil {
		if rank, err := strconv.Atoi(match[1]); err == nil {
			return protocol.ValidRank(rank)
		}
	}
	return nil
}
