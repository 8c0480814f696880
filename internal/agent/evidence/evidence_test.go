package evidence_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/agent/evidence"
	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

// container plays processes from a script with one line for each step:
//
//	python PID PARENT [RANK]   worker PID PARENT RANK   gone PID   wait SECONDS   stop
//	KIND PID NUMBER            raised PID ERROR         leaving PID ERROR
type container struct {
	*evidence.Tracker
	parents map[int]int
	now     time.Time
	retried []string
}

func (c *container) Parent(pid int) int               { return c.parents[pid] }
func (*container) FatalError(int) (string, time.Time) { return "", time.Time{} }
func (*container) Forget(int)                         {}

func play(script string) *container {
	c := &container{parents: map[int]int{}, now: time.Unix(1e9, 0)}
	c.Tracker = evidence.NewTracker(c)
	for step := range strings.SplitSeq(script, ";") {
		c.now = c.now.Add(time.Millisecond)
		words := append(strings.Fields(step), "", "", "")
		pid, _ := strconv.Atoi(words[1])
		switch words[0] {
		case "wait":
			c.Sweep(c.now)
			c.now = c.now.Add(time.Duration(pid) * time.Second)
		case "stop":
			c.Stop(c.now)
		case "gone":
			delete(c.parents, pid)
		case "python", "worker":
			c.parents[pid] = lo.Must(strconv.Atoi(words[2]))
			if words[0] == "worker" {
				c.tell("launched", words[1], words[3], "")
			}
			c.tell("started", words[1], words[3], "")
		case "raised", "leaving":
			c.tell(words[0], words[1], "", strings.TrimSpace(strings.Join(words[2:], " ")))
		case "reaped":
			delete(c.parents, pid)
			fallthrough
		default:
			c.tell(words[0], words[1], words[2], "")
		}
	}
	return c
}

func (c *container) tell(kind, pid, number, exception string) {
	event := lo.Must(evidence.ParseEvent(strings.Join([]string{kind, pid, number, exception, lo.Ternary(exception == "", "", "Traceback")}, "\x00")))
	if retried := c.Record(event, c.now, func() []byte { return []byte("last words\n") }); retried != nil {
		c.retried = append(c.retried, summary(retried))
	}
}

func summary(f *protocol.Failure) string {
	if f == nil {
		return "none"
	}
	return strings.TrimSpace(fmt.Sprintf("rank %d, code %d: %s %s", lo.FromPtrOr(f.Rank, -1), lo.FromPtrOr(f.ExitCode, -1), f.Error, f.Reason))
}

const (
	torchrun = "python 10 1; worker 20 10 4; worker 21 10 5;"
	peerLost = "RuntimeError: Connection closed by peer"
)

func TestFirstCauseAmongAPodsProcesses(t *testing.T) {
	for script, want := range map[string]string{
		torchrun + "raised 20 " + peerLost + "; raised 21 KeyError; reaped 20 1; signalling 21 15; reaped 21 -15; raised 10 ChildFailedError": "rank 5, code 1: KeyError",
		torchrun + "raised 20 " + peerLost + "; reaped 20 1; reaped 21 -9":                                                                    "rank 5, code 137: Killed (SIGKILL)",
		torchrun + "raised 20 " + peerLost + "; reaped 20 1; signalling 21 15; reaped 21 -11":                                                 "rank 5, code 139: Segmentation fault (SIGSEGV)",
		torchrun + "raised 20 " + peerLost + "; reaped 20 1; signalling 21 15; raised 21 OSError; reaped 21 1; raised 10 OSError":             "rank 4, code 1: " + peerLost + " PeerLost",
		torchrun + "leaving 21 KeyError; raised 20 " + peerLost + "; reaped 20 1; signalling 21 15; reaped 21 -15":                            "rank 5, code 1: KeyError",
		torchrun + "leaving 21 Retry; joined 21 5; reaped 20 42":                                                                              "rank 4, code 42: Last output: last words",
		torchrun + "python 30 20 4; raised 30 ProbeError; gone 30; reaped 21 3":                                                               "rank 5, code 3: Last output: last words",
		"python 10 1; raised 10 ValueError: bad flag":                                                                                         "rank -1, code 7: ValueError: bad flag",
		"python 10 1; python 11 10; raised 11 KeyError; gone 11; raised 10 subprocess.CalledProcessError":                                     "rank -1, code 7: KeyError",
		"python 10 1; python 11 10; raised 11 ProbeError; gone 11; raised 10 KeyError":                                                        "rank -1, code 7: KeyError",
		"python 10 1; raised 10 ImportError; gone 10; python 11 1; gone 11":                                                                   "rank -1, code 7: Last output: last words",
		"python 10 1; python 11 10; raised 11 ProbeError; gone 11":                                                                            "rank -1, code 7: Last output: last words",
		"python 10 1; raised 10 ImportError; gone 10; wait 60":                                                                                "rank -1, code 7: Last output: last words",
		"python 10 1; python 11 10; joined 11 3; gone 11; wait 5; raised 11 KeyError":                                                         "rank 3, code 7: KeyError",
		"python 10 1; worker 20 10; joined 10 0; joined 20 1; raised 10 KeyError; raised 20 " + peerLost + "; reaped 20 1":                    "rank 0, code 7: KeyError",
	} {
		c := play(script)
		if got := summary(c.Explain(7, c.now, []byte("last words\n"))); got != want {
			t.Errorf("%s:\n got %s\nwant %s", script, got, want)
		}
	}
}

func TestOnlyWhatFailedBeforeAStopIsAFailure(t *testing.T) {
	for script, want := range map[string]string{
		torchrun + "stop; signalling 20 15; raised 21 OSError; reaped 21 1; reaped 20 -15": "none",
		torchrun + "raised 21 KeyError; stop; signalling 21 15; reaped 21 -15; wait 60":    "rank 5, code 1: KeyError",
		"python 20 1 2; raised 20 KeyError; gone 20; wait 3; stop":                         "rank 2, code 1: KeyError",
	} {
		c := play(script)
		if got := summary(c.Stop(c.now)); got != want {
			t.Errorf("%s:\n got %s\nwant %s", script, got, want)
		}
	}
}

func TestCrashThatALauncherRetriesIsReportedOnce(t *testing.T) {
	const again = "; worker 22 10 4; worker 23 10 5"
	for script, want := range map[string]string{
		torchrun + "raised 21 KeyError; raised 20 KeyError; reaped 21 1; reaped 20 1; wait 300" + again: "rank 5, code 1: KeyError",
		torchrun + "raised 21 " + peerLost + "; reaped 21 1; signalling 20 15; reaped 20 -15" + again:   "",
		torchrun + "signalling 20 15; signalling 21 15; reaped 20 -15; reaped 21 1" + again:             "",
		"python 10 1; worker 20 10 0; raised 20 SyntaxError; worker 21 10 1":                            "",
		torchrun + "reaped 20 1; reaped 21 0; gone 10; python 11 1; worker 22 11 4":                     "",
	} {
		if got := strings.Join(play(script).retried, "; "); got != want {
			t.Errorf("%s:\n got %s\nwant %s", script, got, want)
		}
	}
}

func TestStacksAreTakenOfWorkersAndNotOfLaunchersOrHelpers(t *testing.T) {
	for script, want := range map[string]string{
		torchrun + "python 30 20 4":                            "[20 21]",
		"python 10 1; python 11 10":                            "[10]",
		"python 10 1; python 11 10; python 12 10; joined 12 0": "[12]",
		"python 10 1; worker 20 10; joined 10 0; joined 20 1":  "[10 20]",
	} {
		if got := fmt.Sprint(lo.Map(play(script).Trainers(), func(t evidence.Trainer, _ int) int { return t.PID })); got != want {
			t.Errorf("%s: got %s, want %s", script, got, want)
		}
	}
}

const (
	traceback    = "Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\n    step()\n"
	torchrunsOwn = "W0101 00:00:01.000000 7 site-packages/torch/distributed/elastic/multiprocessing/api.py:1010] Sending process 9 closing signal SIGTERM\n" +
		"E0101 00:00:01.000000 7 site-packages/torch/distributed/elastic/multiprocessing/api.py:984] failed (exitcode: %d) local_rank: 1 (pid: 8) of binary: python\n" +
		traceback + "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\n=====\nRoot Cause (first observed failure):\n[0]:\n  rank      : 5 (local_rank: 1)\n" +
		"  traceback : To enable traceback see: https://pytorch.org\n=====\n"
	rule = "--------------------------------------------------------------------------\n"
)

func withRank(rank int, text string) string {
	return strings.Join(lo.Map(strings.Split(strings.TrimSpace(text), "\n"), func(line string, _ int) string { return fmt.Sprintf("[rank%d]: %s\n", rank, line) }), "")
}

var outputs = []struct {
	text string
	code int32
	want string
}{
	{"loading\n\x1b[31merror: no such file\x1b[0m\n", 2, "rank -1, code 2: error: no such file"},
	{"step 5\n", 139, "rank -1, code 139: Segmentation fault (SIGSEGV)"},
	{"panic: index out of range\n\ngoroutine 1 [running]:\nmain.main()\n", 2, "rank -1, code 2: panic: index out of range"},
	{traceback + "KeyError: 'x'\nSet HYDRA_FULL_ERROR=1 for more.\n", 1, "rank -1, code 1: KeyError: 'x'"},
	{traceback + "OSError: retrying\n" + strings.Repeat("step\n", 40) + "giving up\n", 3, "rank -1, code 3: Last output: giving up"},
	{"  File \"a.py\", line 1\n    def (\n        ^\nSyntaxError: invalid syntax\n" + fmt.Sprintf(torchrunsOwn, 1), 1, "rank 5, code 1: SyntaxError: invalid syntax"},
	{withRank(6, traceback+"KeyError: 'x'") + withRank(5, traceback+peerLost) + fmt.Sprintf(torchrunsOwn, 1), 1, "rank 6, code 1: KeyError: 'x'"},
	{withRank(5, traceback+peerLost) + fmt.Sprintf(torchrunsOwn, 1), 1, "rank 5, code 1: " + peerLost + " PeerLost"},
	{"step 5\n" + fmt.Sprintf(torchrunsOwn, -9), 1, "rank 5, code 137: Killed (SIGKILL)"},
	{"[Rank 0] Watchdog caught collective operation timeout\nterminate called\n", 134, "rank -1, code 134: Aborted (SIGABRT) PeerLost"},
	{"  what():  [/gloo/transport/tcp/pair.cc:584] TIMEOUT self_rank = 0\n\nC++ Traceback\n", 134, "rank -1, code 134: Aborted (SIGABRT) PeerLost"},
	{"bad mesh\n" + rule + "prterun detected that a process exited:\n   Process name: [prterun-a-1@1,3]\n   Exit code:    9\n" + rule, 9, "rank 3, code 9: Last output: bad mesh"},
	{rule + "There are not enough slots available.\n" + rule, 1, "rank -1, code 1: Last output: There are not enough slots available."},
	{traceback + "torch.distributed.DistBackendError: store->get('0') got error: Connection reset by peer\n", 1,
		"rank -1, code 1: torch.distributed.DistBackendError: store->get('0') got error: Connection reset by peer PeerLost"},
	{"", 1, "rank -1, code 1:"},
}

func TestProgramWithNoHookIsExplainedByItsOwnOutput(t *testing.T) {
	for _, test := range outputs {
		failure := play("wait 0").Explain(test.code, time.Now(), []byte(test.text))
		if got := summary(failure); got != test.want || strings.Contains(failure.Message, "To enable traceback") || strings.Contains(failure.Message, "prterun") {
			t.Errorf("%s:\n got %s\nwant %s\nwith the message %s", test.text, got, test.want, failure.Message)
		}
	}
}

func TestErrorsOfALostPeerAreToldFromOthersOfTheSameLibraries(t *testing.T) {
	const pair = "/paddle/third_party/gloo/gloo/transport/tcp/pair.cc:584] "
	for exception, want := range map[string]string{
		"RuntimeError: [" + pair + "TIMEOUT self_rank = 1 pair_rank = 0 peer_str = [10.0.0.1]:15267":            protocol.ReasonPeerLost,
		"RuntimeError: [" + pair + "Read error [10.0.0.1]:40330: Connection reset by peer":                      protocol.ReasonPeerLost,
		"ValueError: (InvalidArgument) TCP send error. Details: Broken pipe.":                                   protocol.ReasonPeerLost,
		"ValueError: (InvalidArgument) TCP receive error. Details: Operation not supported.":                    protocol.ReasonPeerLost,
		"ValueError: (InvalidArgument) TCP connection reset by peer. Details: Operation not supported.":         protocol.ReasonPeerLost,
		"XlaRuntimeError: INTERNAL: Gloo context initialization failed: DEADLINE_EXCEEDED: GetKeyValue() timed": protocol.ReasonPeerLost,
		"RuntimeError: [enforce fail at " + pair + "op.preamble.length <= op.nbytes. 8 vs 4":                    "",
		"ValueError: (InvalidArgument) Network fit-0:6070 cannot be connected.":                                 protocol.ReasonPeerLost,
		"RuntimeError: [" + pair + "bind: Address already in use":                                               "",
		"ValueError: (InvalidArgument) Broadcast dimension mismatch.":                                           "",
	} {
		c := play(torchrun + "raised 21 " + exception + "; reaped 21 1")
		if got := c.Explain(1, c.now, nil).Reason; got != want {
			t.Errorf("%s: got the reason %q, want %q", exception, got, want)
		}
	}
}

func TestAbortIsJudgedByTheWorkersOwnOutputWhereThereIsSuch(t *testing.T) {
	const ownFault = "what(): bad index"
	for _, test := range []struct{ own, shared, want string }{{ownFault, peerLost, ""}, {peerLost, ownFault, protocol.ReasonPeerLost}} {
		c := play(torchrun + "gone 21")
		c.Record(evidence.Event{Kind: evidence.Reaped, PID: 21, Number: new(-6), Text: test.own}, c.now, func() []byte { return []byte(test.shared) })
		if got := c.Explain(134, c.now, []byte(test.shared)); got.Reason != test.want || got.Message != test.own {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}

// The controller would ignore an ending that didn't pass its check.
func FuzzEvidencePassesTheControllersCheck(f *testing.F) {
	for _, test := range outputs {
		f.Add(test.text, uint8(test.code), "reaped\x0020\x00-9\x00\x00")
	}
	f.Add("", uint8(1), "raised\x0021\x00\x00\x1b[2JKeyError\x00Traceback")
	f.Fuzz(func(t *testing.T, output string, code uint8, text string) {
		c := play(torchrun + "wait 0")
		if event, err := evidence.ParseEvent(text); err == nil {
			c.Record(event, c.now, func() []byte { return []byte(output) })
		}
		if ending := (protocol.Ending{Failure: c.Explain(int32(code), c.now, []byte(output))}).Encode(); protocol.ParseEnding(ending) == nil || len(ending) > 4096 {
			t.Errorf("%q is no valid ending", ending)
		}
	})
}

func TestLogEndHasWhatWasPrintedAroundATracebackAndItsLaunchersReport(t *testing.T) {
	failure := &protocol.Failure{Message: traceback + "RuntimeError: CUDA error"}
	evidence.AddLogEnd(failure, []byte("loss is NaN\n"+withRank(5, failure.Message)+strings.Repeat(fmt.Sprintf(torchrunsOwn, 1), 5)+"NVRM: Xid 79\n"))
	if !strings.HasPrefix(failure.LogEnd, "loss is NaN\n") || !strings.HasSuffix(failure.LogEnd, "Xid 79") || strings.Contains(failure.LogEnd, "CUDA") {
		t.Errorf("got %q", failure.LogEnd)
	}
}
