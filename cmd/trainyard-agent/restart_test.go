//go:build linux

package main

import (
	"os"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

// inPlace has the agent connect, and keep its container.
func (c *container) inPlace() controller {
	c.flags = append(c.flags, "--in-place")
	return c.serve()
}

// programIs waits for a report of the program that matches, and returns it.
func (c *container) programIs(s controller, matchers ...OmegaMatcher) *protocol.Program {
	c.t.Helper()
	var report protocol.Report
	c.Eventually(s.reports).Should(Receive(&report, HaveField("Program", And(append([]OmegaMatcher{Not(BeNil())}, matchers...)...))))
	return report.Program
}

func stoppedFor(number int) OmegaMatcher { return HaveField("StoppedFor", BeEquivalentTo(number)) }

func (s controller) stop(number int32, graceSeconds int64) {
	s.orders <- protocol.Orders{Stop: &protocol.Stop{For: number, GraceSeconds: graceSeconds}}
}

func (s controller) start(number int32, env ...protocol.Variable) {
	s.orders <- protocol.Orders{Start: &protocol.Start{Number: number, Env: env}}
}

func set(name, value string) protocol.Variable { return protocol.Variable{Name: name, Value: &value} }

func TestFailedProgramStartsAgainWithNewVariablesAndNoneOfTheOldEvidence(t *testing.T) {
	c := newContainer(t)
	s := c.inPlace()
	c.env = append(c.env, "SIZE=2", "OLD=yes", "INDEX=7")
	c.start("sh", "-c", `echo "$SIZE ${OLD-unset} $PEERS"; [ $SIZE = 3 ] && exit 5; printf 'bad shard' >termination-log; python3 -c '{}["x"]'`)
	failed := c.programIs(s, HaveField("Failure", Not(BeNil())))
	c.Expect(failed.Failure).To(And(failure(-1, 1, "KeyError: 'x'"), HaveField("Message", HaveSuffix("bad shard"))))

	s.stop(1, 30)
	c.programIs(s, stoppedFor(1))
	s.start(1, set("SIZE", "3"), protocol.Variable{Name: "OLD"}, set("PEERS", "$(INDEX) of $(SIZE), $$(SIZE) $(NONE)"))
	again := c.programIs(s, HaveField("Start", BeEquivalentTo(1)), HaveField("Failure", Not(BeNil())), HaveField("EarlierRunMillis", Not(BeNil())))
	c.Expect(again.Failure).To(And(failure(-1, 5, "3 unset"), HaveField("Message", Not(Or(ContainSubstring("KeyError"), ContainSubstring("bad shard"))))))
	c.Expect(string(c.stdout.Contents())).To(Equal("2 yes \n3 unset 7 of 3, $(SIZE) $(NONE)\n"))

	s.orders <- protocol.Orders{Exit: true}
	c.Expect(c.wait(5).Failure).To(failure(-1, 5, "3 unset"))
}

func TestProgramThatIsToldToStopHasItsGracePeriodAndLeavesNothing(t *testing.T) {
	c := newContainer(t)
	s := c.inPlace()
	c.write("shm/theirs", "")
	c.flags = append(c.flags, "--shared-memory="+c.path("shm"))
	c.start("sh", "-c", `mkdir shm/ours; (trap '' TERM; setsid sleep 1000 & echo $! >daemon)
		trap 'echo saving; until [ -e go ]; do sleep 0.05; done; echo saved; exit 0' TERM; echo ready; while :; do sleep 0.05; done`)
	c.Eventually(c.stdout).Should(gbytes.Say("ready"))
	s.stop(1, 3600)
	c.Eventually(c.stdout).Should(gbytes.Say("saving"))
	c.write("go", "")
	c.Expect(c.programIs(s, stoppedFor(1))).To(And(HaveField("Failure", BeNil()), HaveField("Killed", false)))
	c.Expect(c.stdout).To(gbytes.Say("saved"))
	c.Expect("/proc/" + strings.TrimSpace(string(lo.Must(os.ReadFile(c.path("daemon")))))).NotTo(BeAnExistingFile())
	c.Expect(os.ReadDir(c.path("shm"))).To(ConsistOf(HaveField("Name()", "theirs")))

	c.Expect(c.cmd.Process.Signal(syscall.SIGTERM)).To(Succeed())
	c.Expect(c.wait(1)).To(Equal(protocol.Ending{ToldToStop: true, Exited: true}), "exit code 0 would complete its index")
}

func TestProgramThatIgnoresTheOrderIsKilledAndAnOutdatedStartIsIgnored(t *testing.T) {
	c := newContainer(t)
	s := c.inPlace()
	c.start("sh", "-c", `trap '' TERM; echo "start $N"; [ -n "$N" ] || sleep 1000`)
	c.Eventually(c.stdout).Should(gbytes.Say("start"))
	s.stop(2, 0)
	c.programIs(s, stoppedFor(2), HaveField("Killed", true))
	s.start(1, set("N", "1"))
	s.stop(3, 0)
	c.programIs(s, stoppedFor(3))
	s.start(3, set("N", "3"))
	c.wait(0)
	c.Expect(string(c.stdout.Contents())).To(Equal("start \nstart 3\n"))
}

func TestReplacementWaitsForItsOrderAndGetsItsPeersAddresses(t *testing.T) {
	c := newContainer(t)
	s := c.inPlace()
	c.write("hosts", "127.0.0.1 localhost")
	c.env = append(c.env, protocol.AwaitsStartEnv+"=4")
	c.start("false")
	c.programIs(s, HaveField("Waiting", true))
	for _, ip := range []string{"10.0.0.200", "10.0.0.3"} {
		s.orders <- protocol.Orders{Hosts: []protocol.Host{{Name: "fit-node-0-0.fit", IP: ip}}}
	}
	s.orders <- protocol.Orders{Start: &protocol.Start{Number: 4, Command: []string{"sh", "-c", "cat hosts; echo $" + protocol.AwaitsStartEnv}}}
	c.wait(0)
	c.Expect(string(c.stdout.Contents())).To(MatchRegexp(`^127.0.0.1 localhost\n10.0.0.3 (.* )?fit-node-0-0.fit #.*\n\n$`))
}

func TestFailureEndsTheContainerWhereTheControllerCannotBeReached(t *testing.T) {
	c := newContainer(t)
	// With this certificate it doesn't even dial.
	c.flags = []string{"--in-place", "--controller=127.0.0.1:1", "--controller-certificate=none"}
	c.start("sh", "-c", "echo 'error: no data'; exit 3")
	c.Expect(c.wait(3).Failure).To(failure(-1, 3, "no data"))
}

// The stand-in for nvidia-smi counts its calls, and shows the memory as freed from the fifth.
func TestRestartWaitsForTheOldProcessesGPUMemory(t *testing.T) {
	c := newContainer(t)
	s := c.inPlace()
	c.write("bin/nvidia-smi", "#!/bin/sh\necho >>calls; case $(wc -l <calls) in 2|3|4) echo 70000 ;; *) echo 4 ;; esac; echo 4; touch asked")
	c.Expect(os.Chmod(c.path("bin/nvidia-smi"), 0o700)).To(Succeed())
	c.env[0] = strings.Replace(c.env[0], "PATH=", "PATH="+c.path("bin")+":", 1)
	c.start("sh", "-c", "until [ -e asked ]; do sleep 0.05; done; exit 1")
	c.programIs(s, HaveField("Failure", Not(BeNil())))
	s.stop(1, 30)
	c.programIs(s, stoppedFor(1))
	c.Expect(os.ReadFile(c.path("calls"))).To(HaveLen(5))
}

func TestDeletedPodWithASuccessorSavesOnlyWhileTheControllerAnswers(t *testing.T) {
	c := newContainer(t)
	s := c.inPlace()
	c.flags = append(c.flags, "--fence-file="+c.path("fence"), "--fence-order=100.1.0")
	c.start("sh", "-c", `trap 'echo saving' TERM; echo ready; while :; do sleep 0.05; done`)
	c.Eventually(c.stdout).Should(gbytes.Say("ready"))
	c.programIs(s)
	c.Expect(c.cmd.Process.Signal(syscall.SIGTERM)).To(Succeed())
	c.Eventually(c.stdout).Should(gbytes.Say("saving"))

	c.write("fence", "100.2.0 successor held")
	for range 2 {
		c.Eventually(s.reports).Should(Receive(And(HaveField("Serial", Not(BeNil())), HaveField("Program", BeNil()))))
	}
	s.isCutOff.Store(true)
	c.Expect(c.wait(137).Failure).To(HaveField("Error", ContainSubstring("a later pod")))
}

func TestPodNeverWritesAfterItsSuccessorHas(t *testing.T) {
	old := newContainer(t)
	start := func(c *container, order, name string) {
		c.flags = []string{"--fence-file=" + old.path("logs/.fence"), "--fence-order=" + order}
		c.start("sh", "-c", `trap '' TERM; while echo $1 >>$0; do [ -e stop ] && exit; sleep 0.01; done`, old.path("checkpoints"), name)
	}
	checkpoints := func() []string {
		text, _ := os.ReadFile(old.path("checkpoints"))
		return lo.Uniq(strings.Fields(string(text)))
	}
	start(old, "100.1.9", "old")
	old.Eventually(checkpoints).Should(ConsistOf("old"))

	successor, late := new(*old), new(*old)
	start(successor, "100.1.10", "new")
	old.Eventually(checkpoints).Should(ContainElement("new"))
	old.Expect(old.wait(137).Failure).To(HaveField("Error", ContainSubstring("a later pod")))
	old.write("stop", "")
	successor.wait(0)

	start(late, "100.1.8", "late")
	late.wait(1)
	old.Expect(string(lo.Must(os.ReadFile(old.path("checkpoints"))))).To(MatchRegexp(`^(old\n)+(new\n)+$`))
}
