//go:build linux

package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

// launcherFile is where the hook expects a launcher.
const launcherFile = "torch/distributed/launcher.py"

// launcher starts ranks 2 and 3 as torchrun would, as often as its first argument says.
const launcher = `import os, signal, subprocess, sys, time
def stop(*_):
    for sent in signal.SIGTERM, signal.SIGKILL:
        for worker in workers:
            if worker.poll() is None:
                os.killpg(worker.pid, sent)
    [worker.wait() for worker in workers]
signal.signal(signal.SIGTERM, lambda *_: (stop(), sys.exit(1)))
for start in range(int(sys.argv[1])):
    workers = [subprocess.Popen(sys.argv[2:], env={**os.environ, "RANK": rank, "START": str(start)}, start_new_session=True) for rank in "23"]
    while not any([worker.poll() for worker in workers]):
        time.sleep(0.02)
    stop()
sys.exit("the launcher's report")`

// worker runs a statement as rank 3 of the first start, and otherwise waits.
const worker = `import ctypes, os, signal, sys, time
if os.getenv("RANK", "3") == "3" and os.getenv("START", "0") == "0":
    exec(sys.argv[1])
while True:
    time.sleep(1)`

func (c *container) launch(starts int, statement string) {
	c.write(launcherFile, launcher)
	c.write("worker.py", worker)
	c.start("sh", "-c", `exec env python3 `+launcherFile+` "$0" python3 worker.py "$1"`, fmt.Sprint(starts), statement)
}

func TestFailedProcessIsNamedWithItsOwnError(t *testing.T) {
	for _, test := range []struct {
		statement     string
		code          int
		error, detail string
	}{
		{"{}['input_idz']", 1, "KeyError: 'input_idz'", `worker.py", line 3`},
		{"def (", 1, "SyntaxError: invalid syntax", "def ("},
		{"import torhc", 1, "ModuleNotFoundError: No module named 'torhc'", "Traceback"},
		{"sys.excepthook = lambda *_: None; 1 / 0", 1, "ZeroDivisionError", "Traceback"},
		{"raise OSError('\\x1b[2Jone\\ntwo')", 1, "OSError: one two", "Traceback"},
		{"ctypes.string_at(0)", 139, "Segmentation fault (SIGSEGV)", "worker.py:3 in <module>"},
		{"print('step 9', flush=True); os.kill(os.getpid(), 9)", 137, "Killed (SIGKILL)", "step 9"},
		{"print('no such flag'); sys.exit(2)", 2, "no such flag", "no such flag"},
	} {
		t.Run(test.error, func(t *testing.T) {
			c := newContainer(t)
			c.launch(1, test.statement)
			ownText := And(ContainSubstring(test.detail), Not(ContainSubstring("launcher")))
			c.Expect(c.wait(1).Failure).To(And(failure(3, test.code, test.error), HaveField("Message", ownText)))

			c.start("sh", "-c", `python3 worker.py "$0"; exit $?`, test.statement)
			c.Expect(c.wait(test.code).Failure).To(And(failure(-1, test.code, test.error), HaveField("Message", ownText)))
		})
	}
}

func TestHookSurvivesAScriptThatReplacesPythonPathAndHidesNoPackageOfTheUsers(t *testing.T) {
	c := newContainer(t)
	python := filepath.Join(c.pythonFolder, "python3")
	c.env = append(c.env, "HOME="+c.folder)
	plain := func(script string) string {
		return string(lo.Must((&exec.Cmd{Path: python, Args: []string{python, "-c", script}, Env: append(c.env, "PYTHONPATH=app"), Dir: c.folder}).Output()))
	}
	c.write(strings.TrimPrefix(plain("import site; print(site.USER_SITE, end='')"), c.folder)+"/installed.py", "")
	const report = "import installed, site, sys, sysconfig; print(sys.path, site.USER_BASE, sysconfig.get_path('purelib', 'posix_user'))"
	c.start("sh", "-c", `PYTHONPATH=app "$0" -c "$1"`, python, report)
	c.wait(0)
	c.Expect(string(c.stdout.Contents())).To(Equal(plain(report)))

	c.write(launcherFile, launcher)
	c.write("worker.py", worker)
	c.start("sh", "-c", `PYTHONPATH=app "$0" `+launcherFile+` 1 python3 worker.py "ctypes.string_at(0)"`, python)
	c.Expect(c.wait(1).Failure).To(And(failure(3, 139, "SIGSEGV"), HaveField("Message", ContainSubstring("worker.py:3"))))
}

func TestShellScriptFindsPythonPathUnsetIfItWas(t *testing.T) {
	c := newContainer(t)
	c.write("main.py", "import os, sys; print(os.getcwd() in sys.path[1:], 'trainyard_agent' in sys.modules)")
	c.start("sh", "-c", `echo ${PYTHONPATH:-/app}; PYTHONPATH=$PYTHONPATH:/lib python3 main.py`)
	c.wait(0)
	c.Expect(string(c.stdout.Contents())).To(Equal("/app\nTrue True\n"))
}

func TestWhatAScriptStartsIsItsOwnAffair(t *testing.T) {
	c := newContainer(t)
	c.start("python3", "-c", `import os, signal, subprocess, sys, time
env = {**os.environ, "RANK": "0"}
subprocess.run([sys.executable, "-c", "import missing"], env=env)
helper = subprocess.Popen(["sleep", "1000"], env=env)
signal.signal(signal.SIGTERM, lambda *_: (helper.kill(), helper.wait(), sys.exit(3)))
print("ready", flush=True); time.sleep(1000)`)
	c.Eventually(c.stdout).Should(gbytes.Say("ready"))
	c.Expect(c.cmd.Process.Signal(syscall.SIGTERM)).To(Succeed())
	c.Expect(c.wait(3)).To(Equal(protocol.Ending{ToldToStop: true, Exited: true}))
}

func TestWorkerThatIsNoPythonIsNamedToo(t *testing.T) {
	c := newContainer(t)
	c.write(launcherFile, launcher)
	c.start("python3", launcherFile, "1", "sh", "-c", `[ $RANK = 3 ] || exec sleep 1000; echo bad mesh; exit 9`)
	c.Expect(c.wait(1).Failure).To(And(failure(3, 9, "bad mesh"), HaveField("Message", "bad mesh")))
}

// lateCopier keeps its worker's output in a file, as PaddlePaddle's launcher does, and copies that only once the worker has ended.
const lateCopier = `import os, subprocess, sys
for statement in sys.argv[1:]:
    with open("workerlog", "a") as log:
        subprocess.Popen([sys.executable, "-uc", "import os;" + statement], env={**os.environ, "RANK": "3"}, stdout=log, stderr=log).wait()
    print(open("workerlog").read(), flush=True)
sys.exit(1)`

func TestWorkerWhoseOutputGoesToAFileIsExplainedByWhatItWroteThere(t *testing.T) {
	c := newContainer(t)
	controller := c.serve()
	c.write(launcherFile, lateCopier)
	c.start("python3", launcherFile,
		"print('what(): Connection closed by peer'); os.abort()",
		"print('what(): bad index'); os.abort()",
		"os.system('until [ -e go ]; do sleep 0.05; done'); print('x' * 20000); print('bad mesh'); os._exit(4)")
	var report protocol.Report
	c.Eventually(controller.reports).Should(Receive(&report, HaveField("Retried", Not(BeNil()))))
	c.Expect(report.Retried).To(And(failure(3, 134, "SIGABRT"), HaveField("Message", "what(): bad index")))
	c.write("go", "")
	c.Expect(c.wait(1).Failure).To(failure(3, 4, "bad mesh"))
}

func TestLauncherCannotKillAWorkerThatSavesOnSIGTERM(t *testing.T) {
	c := newContainer(t)
	c.launch(1, `
def save(*_):
    print("saving", flush=True)
    while not os.path.exists("go"): time.sleep(0.02)
    print("saved"); sys.exit()
signal.signal(signal.SIGTERM, save); print("ready", flush=True)`)
	c.Eventually(c.stdout).Should(gbytes.Say("ready"))
	c.Expect(c.cmd.Process.Signal(syscall.SIGTERM)).To(Succeed())
	c.Eventually(c.stdout).Should(gbytes.Say("saving"))
	c.Eventually(func() string { return c.ask("stacks") }).Should(MatchRegexp(`^{"processes":\[{"rank":3,"frames":"[^"]* in save"}\]}$`))
	c.write("go", "")
	c.Expect(c.wait(1)).To(Equal(protocol.Ending{ToldToStop: true, Exited: true}))
	c.Expect(c.stdout).To(gbytes.Say("saved"))
}

func TestRanksCrashIsNoFailureOfAContainerThatOnlyHostsIt(t *testing.T) {
	for hosts, want := range map[string]OmegaMatcher{"true": BeNil(), "false": failure(-1, 1, "KeyError: 7")} {
		t.Run(hosts, func(t *testing.T) {
			c := newContainer(t)
			c.env = append(c.env, protocol.HostsRanksEnv+"="+hosts)
			c.start("sh", "-c", `python3 -c "raise KeyError(7)"; echo ended; exec sleep 1d`)
			c.Eventually(c.stdout).Should(gbytes.Say("ended"))
			c.Expect(c.cmd.Process.Signal(syscall.SIGTERM)).To(Succeed())
			c.Expect(c.wait(143).Failure).To(want)
		})
	}
}

func TestAgentReportsAndObeys(t *testing.T) {
	c := newContainer(t)
	controller := c.serve()
	c.launch(2, `
import json, urllib.request
token = open(os.environ["KUBEFLOW_TRAINER_SERVER_TOKEN"]).read()
body = json.dumps({"trainerStatus": {"progressPercentage": 45}}).encode()
urllib.request.urlopen(urllib.request.Request(os.environ["KUBEFLOW_TRAINER_SERVER_URL"], body, {"Authorization": "Bearer " + token}))
while not os.path.exists("go"): time.sleep(0.02)
raise ValueError("corrupt shard")`)
	c.Eventually(controller.reports).Should(Receive(HaveField("Progress", HaveValue(Equal(protocol.Progress{Percentage: new(int32(45))})))))
	c.Eventually(func() string { return c.ask("connection") }).Should(HavePrefix("Connected"))

	c.write("go", "")
	var report protocol.Report
	c.Eventually(controller.reports).Should(Receive(&report, HaveField("Retried", Not(BeNil()))))
	c.Expect(report.Retried).To(failure(3, 1, "ValueError: corrupt shard"))
	c.Expect(string(report.Log.Text)).To(ContainSubstring("Traceback"))

	c.Eventually(func() string { return c.ask("stacks") }).Should(MatchRegexp(`(worker.py:5 in .*){2}`))
	controller.orders <- protocol.Orders{TakeStacks: true}
	c.Eventually(controller.reports).Should(Receive(&report, HaveField("Stacks", Not(BeNil()))))
	c.Expect(report.Stacks.Processes).To(And(HaveLen(2), HaveEach(HaveField("Frames", HaveSuffix("worker.py:5 in <module>")))))

	controller.orders <- protocol.Orders{Fail: &protocol.Failure{Time: time.Now(), Reason: protocol.ReasonStalled, Error: "No output"}}
	c.Expect(c.wait(137).Failure).To(And(HaveField("Reason", protocol.ReasonStalled), HaveField("Error", "No output")))
}

func TestStackSignalSparesAPythonThatHasBecomeAnotherProgram(t *testing.T) {
	c := newContainer(t)
	c.start("python3", "-c", `import os; os.execvp("sh", ["sh", "-c", "echo ready; until [ -e go ]; do sleep 0.05; done"])`)
	c.Eventually(c.stdout).Should(gbytes.Say("ready"))
	c.Expect(c.ask("stacks")).To(Equal("{}"))
	c.write("go", "")
	c.wait(0)
}

func TestAgentThatIsCutOffWatchesTheHeartbeatItself(t *testing.T) {
	c := newContainer(t)
	c.flags = []string{"--stall-timeout=1s", "--controller=127.0.0.1:1"}
	// The file of an earlier container of the pod counts for nothing.
	c.write("heartbeat", "")
	c.start("python3", "-c", `import os, signal, time
assert not os.path.exists("heartbeat")
signal.signal(signal.SIGTERM, signal.SIG_IGN)
open("heartbeat", "w").close(); time.sleep(1000)`)
	c.Expect(c.wait(137).Failure).To(And(HaveField("Error", "No heartbeat for 1s"), HaveField("Message", "<string>:4 in <module>")))
}

func TestProcessThatHangsAfterItsExceptionIsReportedWithThat(t *testing.T) {
	c := newContainer(t)
	c.flags = []string{"--stall-timeout=1s"}
	c.start("python3", "-c", `import atexit, time; atexit.register(lambda: (open("heartbeat", "w").close(), time.sleep(1000))); {}["input_idz"]`)
	c.Expect(c.wait(137).Failure).To(failure(-1, 1, "KeyError: 'input_idz'"))
}
