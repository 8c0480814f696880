package evidence

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

// This file holds the words of frameworks and launchers.

// lostPeer matches the errors with which a process answers the death of another. A wrong match only puts a failure behind the others,
// or leaves it to its launcher's limit. A missing one can blame the wrong rank, or count a resize as a crash.
var lostPeer = regexp.MustCompile(strings.Join([]string{
	// Gloo, which PyTorch, PaddlePaddle and JAX use on CPUs.
	`Connection closed by peer`,
	`(?i:gloo).*(Connection reset by peer|Connection refused|No route to host|Broken pipe|Read error|Socket closed|` +
		`Timed out waiting|TIMEOUT self_rank|DEADLINE_EXCEEDED)`,
	// PaddlePaddle's store.
	`TCP (send error|receive error|connection reset by peer)\. Details`, `Network \S+ cannot be connected`,
	// NCCL.
	`remote process exit`, `ncclRemoteError`, `NCCL communicator was aborted`, `Watchdog caught collective operation timeout`,
	`(?s)(DistBackendError|NCCL error).*(?i:connection (reset|refused|abort|closed)|broken pipe|socket\w*(connect|progress|recv|send))`,
	// PyTorch's store, and torchrun's rendezvous.
	`DistNetworkError`, `DistStoreError`, `Rendezvous(Connection|Closed|Timeout)Error`,
	// TensorFlow and JAX.
	`UnavailableError`, `UNAVAILABLE: `, `Collective ops is aborted`, `(?i:coordination service)`, `JAX distributed service`,
	// XGBoost's collective, and MPI.
	`src/collective/.*(?i:connection|socket|poll|recv|send|allreduce|broadcast|allgather)`, `MPI_ERR_PROC_(FAILED|ABORTED)`,
}, "|"))

func showsLostPeer(text string) bool { return lostPeer.MatchString(text) }

// launcherReport matches the exceptions that only say that another process has failed.
var launcherReport = regexp.MustCompile(`^[\w.]*\b(ChildFailedError|CalledProcessError|SignalException|ProcessExitedException)\b`)

func isLauncherReport(exception string) bool { return launcherReport.MatchString(exception) }

var (
	// torchrun's report starts with this line, which has the exit code or the negated signal.
	torchrunFailed = regexp.MustCompile(`^E\d{4} .*\] failed \(exitcode: (-?\d{1,3})\) local_rank`)
	torchrunRank   = regexp.MustCompile(`(?s)Root Cause \(first observed failure\):.*?rank\s*: (\d+)`)
	// mpirun puts each message between two of these rules.
	mpirunRule = regexp.MustCompile(`^-{74}$`)
	mpirunRank = regexp.MustCompile(`(?:process rank |invoked on rank |Process name: \[.*,)(\d+)`)
	// launcherLine is a line that torchrun, DeepSpeed or PaddlePaddle's launcher logs.
	launcherLine = regexp.MustCompile(`^[EWI]\d{4} .*torch/distributed/(elastic|run)|\[(INFO|ERROR|WARNING)\] \[(launch|runner)\.py:|^LAUNCH (INFO|WARNING|ERROR)`)
)

// mpirunHostfileEnv is set in the launcher's pod of an MPI job.
const mpirunHostfileEnv = "PRTE_MCA_prte_default_hostfile"

var mpirunLostDaemon = regexp.MustCompile(`(?ms)^PRTE has lost communication with a remote daemon\.$.*?^  Remote daemon: \S+ on node (\S+)`)

// BehindSuccess returns the failure of a program that has exited 0 though its training was cut short, or nil. The mpirun of
// Open MPI 5 does that when it loses a node, after it has killed the ranks on all others.
func BehindSuccess(output []byte, now time.Time) *protocol.Failure {
	match := mpirunLostDaemon.FindSubmatch(output)
	if match == nil || os.Getenv(mpirunHostfileEnv) == "" {
		return nil
	}
	line := "mpirun has lost its daemon on " + string(match[1]) + " and ended all ranks, though it exited 0"
	failure := &protocol.Failure{Time: now, ExitCode: new(int32(1)), Reason: protocol.ReasonPeerLost, Error: line, Message: line}
	failure.Clean()
	return failure
}

// withoutLauncherReport leaves the lines that the program printed, and returns what the launcher said of the failed worker.
func withoutLauncherReport(lines []string) (own []string, rank, code *int32) {
	for i, line := range slices.Backward(lines) {
		if match := torchrunFailed.FindStringSubmatch(line); match != nil {
			report := strings.Join(lines[i:], "\n")
			// Without the summary, torchrun has started its workers again since.
			if rank = firstRank(torchrunRank, report); rank != nil {
				// The pattern admits only numbers.
				status, _ := strconv.Atoi(match[1])
				lines, code = lines[:i], new(exitCodeOf(status))
			}
			break
		}
	}
	for i := 0; i < len(lines); i++ {
		length := -1
		if mpirunRule.MatchString(lines[i]) {
			length = slices.IndexFunc(lines[i+1:], mpirunRule.MatchString)
		}
		if length >= 0 {
			box := strings.Join(lines[i+1:i+1+length], "\n")
			// Any other box says why mpirun itself has failed.
			if named := firstRank(mpirunRank, box); named != nil || strings.Contains(box, "Primary job") {
				rank, i = named, i+length+1
				continue
			}
		}
		if !launcherLine.MatchString(lines[i]) {
			own = append(own, lines[i])
		}
	}
	return own, rank, code
}

// exitCodeOf turns Python's account of a process's end, in which a signal's number is negated, into a shell's.
func exitCodeOf(status int) int32 {
	if status < 0 {
		status = 128 - status
	}
	return int32(uint8(status))
}
