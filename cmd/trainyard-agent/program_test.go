//go:build linux

package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

func TestProgramSeesWhatItWouldWithoutTheAgent(t *testing.T) {
	c := newContainer(t)
	c.write("app/sitecustomize.py", "import builtins; builtins.theirs = True")
	c.write("signal.py", "own = True")
	c.write("report.py", `import os, sys, signal
print(sys.argv[1:], sys.stdin.read(), theirs, signal.own, [p for p in sys.path if p.startswith(os.getcwd())][1:] == [os.getcwd() + "/app"])
print(*sorted(os.environ.keys() - {"LC_CTYPE"}), os.environ["no_proxy"])
sys.exit(42)`)
	c.env = append(c.env, "PYTHONPATH=app", "http_proxy=http://127.0.0.1:1", "NO_PROXY=corp")
	c.start("/usr/bin/env", "python3", "report.py", "--", "a b", "", "$HOME")
	c.wait(42)
	c.Expect(strings.Split(string(c.stdout.Contents()), "\n")).To(HaveExactElements("['--', 'a b', '', '$HOME'] from stdin True True True",
		MatchRegexp(`^KUBEFLOW_TRAINER_SERVER_TOKEN KUBEFLOW_TRAINER_SERVER_URL NO_PROXY PATH .*PYTHONPATH.* http_proxy no_proxy corp,127.0.0.1$`), ""))
	c.Expect(c.stderr.Contents()).To(BeEmpty())
}

func TestOutputPassesThroughUnchangedAndAtOnce(t *testing.T) {
	c := newContainer(t)
	c.flags = []string{"--log-folder=" + c.path("logs"), "--log-name=node-0", "--log-bytes=100000000"}
	c.start("sh", "-c", `trap 'seq 100000; exit' USR1; printf '10%%\r\033[1m\377'; echo oops >/dev/stderr; while :; do sleep 0.05; done`)
	c.Eventually(c.stdout.Contents).Should(BeEquivalentTo("10%\r\x1b[1m\xff"))
	c.Expect(c.cmd.Process.Signal(syscall.SIGUSR1)).To(Succeed())
	c.Expect(c.wait(0)).To(Equal(protocol.Ending{Exited: true}))
	numbers := strings.Join(lo.Times(100000, func(i int) string { return fmt.Sprintln(i + 1) }), "")
	c.Expect(string(c.stdout.Contents())).To(Equal("10%\r\x1b[1m\xff" + numbers))
	c.Expect(c.stderr.Contents()).To(BeEquivalentTo("oops\n"))
	c.Expect(strings.HasSuffix(string(lo.Must(os.ReadFile(c.path("logs/node-0.log")))), numbers)).To(BeTrue())
}

func TestOrphansAreReapedAndHoldNothingUp(t *testing.T) {
	c := newContainer(t)
	c.start("sh", "-c", `orphan=$(sh -c 'sleep 0.1 >/dev/null & echo $!'); while [ -e /proc/$orphan ]; do sleep 0.05; done
		(while echo chatter; do sleep 0.05; done) & kill -SEGV $$`)
	c.Expect(c.wait(139).Failure).To(failure(-1, 139, "Segmentation fault"))
}

func TestCommandThatCannotStartSaysSo(t *testing.T) {
	c := newContainer(t)
	c.start("torchrnu")
	c.Expect(c.wait(128).Failure).To(failure(-1, 128, `"torchrnu": executable file not found`))
}

func TestMPIRunThatHasLostANodeFailsThoughItExitsZero(t *testing.T) {
	c := newContainer(t)
	c.write("output", "PRTE has lost communication with a remote daemon.\n\n  Remote daemon: [prterun-fit-13@0,2] on node fit-node-0-1\n")
	c.start("cat", "output")
	c.Expect(c.wait(0).Failure).To(BeNil(), "any other job may print that")

	c.env = append(c.env, "PRTE_MCA_prte_default_hostfile=/etc/mpi/hostfile")
	c.start("cat", "output")
	c.Expect(c.wait(1).Failure).To(And(failure(-1, 1, "lost its daemon on fit-node-0-1"), HaveField("Reason", protocol.ReasonPeerLost)))
}

func TestProgramsOwnTerminationMessageIsKept(t *testing.T) {
	c := newContainer(t)
	c.start("sh", "-c", "printf 'accuracy 0.9' >termination-log")
	c.wait(0)
	c.Expect(os.ReadFile(c.path("termination-log"))).To(BeEquivalentTo("accuracy 0.9"))
	c.start("sh", "-c", "printf 'bad shard' >termination-log; exit 3")
	c.Expect(c.wait(3).Failure.Message).To(Equal("bad shard"))
}

func TestSaveOutlivesAShellThatDiesOfSIGTERM(t *testing.T) {
	c := newContainer(t)
	c.write("train.sh", `trap 'echo saving; until [ -e go ]; do sleep 0.05; done; echo saved; exit' TERM; echo ready; while :; do sleep 0.05; done`)
	c.start("sh", "-c", "sh -c 'sh train.sh 2>&1 | tee log; true'; true")
	c.Eventually(c.stdout).Should(gbytes.Say("ready"))
	c.Expect(c.cmd.Process.Signal(syscall.SIGTERM)).To(Succeed())
	c.Eventually(c.stdout).Should(gbytes.Say("saving"))
	c.Expect(c.ending()).To(Equal(protocol.Ending{ToldToStop: true}), "this is what stays if the kubelet kills the container now")
	c.write("go", "")
	c.Expect(c.wait(143)).To(Equal(protocol.Ending{ToldToStop: true, Exited: true}))
	c.Expect(c.stdout).To(gbytes.Say("saved"))
}
