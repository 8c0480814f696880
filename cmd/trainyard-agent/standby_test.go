//go:build linux

package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

const (
	// heavy stands for a library. It knows whether a standby has imported it, since a standby's script hasn't begun by then.
	heavy = `import os, random, sys
start = "cold" if hasattr(sys.modules["__main__"], "__file__") else "warm"
seed = random.random()
print("heavy is imported", file=sys.stderr, flush=True)
`
	// trains ends a script. It does what SIGUSR1 finds in the file "order".
	trains = `
import os, signal, sys, time
signal.signal(signal.SIGUSR1, lambda *_: exec(open("order").read(), globals()))
os.write(1, f"running {heavy.start} rank={os.getenv('RANK', '0')} pid={os.getpid()}\n".encode())
while True:
    time.sleep(0.05)`
	restartCount = "TRAININGJOB_REPLICA_RESTARTCOUNT"
)

// job is a container with standbys, and its controller.
type job struct {
	*container
	controller controller
	starts     int32
}

// newJob has the library heavy, and train.py, which begins with that text.
func newJob(t *testing.T, script string) *job {
	j := &job{container: newContainer(t)}
	j.controller = j.inPlace()
	j.flags = append(j.flags, "--standby-after=200ms", "--cgroup="+j.path("cgroup"))
	j.env = append(j.env, "PYTHONPATH="+j.path("site-packages")+":"+j.path("own"), restartCount+"=0")
	j.write("site-packages/heavy.py", heavy)
	j.write("train.py", script+trains)
	t.Cleanup(func() {
		for _, pid := range j.pythons() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		j.Eventually(j.pythons).Should(BeEmpty())
	})
	return j
}

// pythons returns the processes that the agent has started, directly or not.
func (j *job) pythons() (pids []int) {
	for _, file := range lo.Must(filepath.Glob("/proc/[0-9]*/environ")) {
		if env, _ := os.ReadFile(file); strings.Contains(string(env), j.path("python")) {
			pids = append(pids, lo.Must(strconv.Atoi(filepath.Base(filepath.Dir(file)))))
		}
	}
	return pids
}

func (j *job) launchWorkers() {
	j.write(launcherFile, strings.Replace(launcher, `"RANK": rank`, `"RANK": rank, "LOCAL_RANK": rank`, 1))
	j.start("sh", "-c", "cd . && exec python3 "+j.path(launcherFile)+" 1 python3 train.py")
}

var runningLine = regexp.MustCompile(`running (\w+) rank=(\d) pid=(\d+)`)

// runs waits for the latest start to have so many processes, each cold or warm, and returns them by rank.
func (j *job) runs(count int, how string) map[string]int {
	j.t.Helper()
	lines := func() [][]string { return runningLine.FindAllStringSubmatch(string(j.stdout.Contents()), -1) }
	j.Eventually(lines).Should(HaveLen(count*int(j.starts+1)), func() string { return string(j.stderr.Contents()) })
	return lo.SliceToMap(lines()[count*int(j.starts):], func(line []string) (string, int) {
		if line[1] != how && how == "warm" {
			// That fails with the reason.
			j.isReady()
		}
		j.Expect(line[1]).To(Equal(how))
		return line[2], lo.Must(strconv.Atoi(line[3]))
	})
}

// says waits for a status that is newer than this call, and is not StandbyPreparing.
func (j *job) says(reason, message string) {
	j.t.Helper()
	for len(j.controller.reports) > 0 {
		<-j.controller.reports
	}
	var report protocol.Report
	j.Eventually(j.controller.reports).Should(Receive(&report, HaveField("Standby.Reason", Not(Equal(protocol.StandbyPreparing)))))
	j.Expect(*report.Standby).To(And(HaveField("Message", MatchRegexp(message)), HaveField("Reason", reason)))
}

func (j *job) isReady() { j.t.Helper(); j.says("", "^$") }

func (j *job) order(pid int, statement string) {
	j.write("order", statement)
	j.Expect(syscall.Kill(pid, syscall.SIGUSR1)).To(Succeed())
}

func (j *job) restart(variables ...protocol.Variable) {
	j.starts++
	j.controller.stop(j.starts, 1000)
	j.programIs(j.controller, stoppedFor(int(j.starts)))
	j.controller.start(j.starts, append(variables, set(restartCount, fmt.Sprint(j.starts)))...)
}

func (j *job) printed(pattern string) []string {
	return regexp.MustCompile(pattern).FindAllString(string(j.stdout.Contents()), -1)
}

func TestRunFromStandbySeesWhatAColdOneDoes(t *testing.T) {
	const script = `import os, random, resource, sys, traceback
import heavy
random.seed(1)
env = {name: value for name, value in os.environ.items() if not name.startswith("TRAININGJOB_REPLICA")}
print("sees", random.random(), sys.argv, sys.path, sys.flags, __name__, __file__, os.getcwd(), sorted(env.items()), os.umask(0o27),
    resource.getrlimit(resource.RLIMIT_NOFILE), os.listdir("/proc/self/fd"), os.readlink("/proc/self/fd/0"), sys.stdout.seekable(),
    [frame.name for frame in traceback.extract_stack()])
print("count", os.environ["` + restartCount + `"], os.popen("echo $` + restartCount + `").read(), flush=True)`
	for _, command := range []string{"exec python3 train.py a 'b c'", "umask 27; ulimit -n 99; export A=b; cd own; python3 -O -m train & wait"} {
		t.Run(command, func(t *testing.T) {
			j := newJob(t, script)
			j.write("own/train.py", script+trains)
			j.start("sh", "-c", command)
			j.runs(1, "cold")
			for range 2 {
				j.isReady()
				j.restart()
				j.runs(1, "warm")
			}
			j.Expect(j.printed("sees .*")).To(And(HaveLen(3), HaveEach(j.printed("sees .*")[0])))
			j.Expect(j.printed("count .*")).To(HaveExactElements("count 0 0", "count 1 1", "count 2 2"))
			j.Eventually(func() int { return strings.Count(string(j.stderr.Contents()), "heavy is imported") }).Should(Equal(3))
		})
	}
}

func TestWorkersFromStandbyShareNoSeedAndLeaveTheSameEvidence(t *testing.T) {
	j := newJob(t, "import heavy, random\nprint('seeds', heavy.seed, random.random(), hash('a'), flush=True)")
	j.launchWorkers()
	pids := j.runs(2, "cold")
	for _, test := range []struct {
		statement     string
		code          int
		error, detail string
	}{
		{"{}['input_idz']", 1, "KeyError: 'input_idz'", `train.py", line`},
		{"import ctypes; ctypes.string_at(0)", 139, "Segmentation fault (SIGSEGV)", "train.py:"},
		{"print('step 9', flush=True); os.kill(os.getpid(), 9)", 137, "Killed (SIGKILL)", "step 9"},
		{"sys.exit(7)", 7, "", ""},
	} {
		j.isReady()
		before := pids
		j.restart()
		pids = j.runs(2, "warm")
		j.Expect(j.pythons()).NotTo(ContainElement(BeElementOf(before["2"], before["3"])))
		j.Expect(j.ask("stacks")).To(MatchRegexp(`^{"processes":\[({"rank":[23],"frames":"[^"]*train.py:\d+ in [^"]*"},?){2}\]}$`))
		j.isReady()
		j.order(pids["3"], test.statement)
		j.Expect(j.programIs(j.controller, HaveField("Failure", Not(BeNil()))).Failure).To(And(failure(3, test.code, test.error), HaveField("Message", ContainSubstring(test.detail))))
	}
	seeds := j.printed(`-?[\d.]{10,}`)
	j.Expect(lo.Uniq(seeds)).To(HaveLen(5 * 2 * 3))
}

func TestRunFromStandbyGetsOneSIGTERMAndTheGracePeriod(t *testing.T) {
	const script = `import heavy, os, signal, time
def save(*_):
    os.write(1, b"saving\n")
    while heavy.start == "warm" and not os.path.exists("go"): time.sleep(0.02)
    os.write(1, b"saved\n"); os._exit(0)
signal.signal(signal.SIGTERM, save)`
	for workers, start := range map[int]func(*job){1: func(j *job) { j.start("sh", "-c", "python3 train.py; true") }, 2: (*job).launchWorkers} {
		t.Run(fmt.Sprint(workers), func(t *testing.T) {
			j := newJob(t, script)
			start(j)
			j.runs(workers, "cold")
			j.isReady()
			j.restart()
			j.runs(workers, "warm")
			j.Expect(j.cmd.Process.Signal(syscall.SIGTERM)).To(Succeed())
			j.Eventually(j.printed).WithArguments("saving").Should(HaveLen(2 * workers))
			j.Eventually(j.ask).WithArguments("stacks").Should(ContainSubstring("in save"))
			j.write("go", "")
			j.Expect(j.wait(map[int]int{1: 143, 2: 1}[workers])).To(Equal(protocol.Ending{ToldToStop: true, Exited: true}))
			j.Expect(j.printed("saving|saved")).To(HaveLen(4 * workers))
		})
	}
}

func TestStandbyEndsWithItsProxy(t *testing.T) {
	j := newJob(t, "import heavy")
	j.start("sh", "-c", "python3 train.py & echo $! >proxy; sleep 1000")
	j.runs(1, "cold")
	j.isReady()
	j.restart()
	runner := j.runs(1, "warm")["0"]
	proxy := func() (int, error) {
		return strconv.Atoi(strings.TrimSpace(string(lo.Must(os.ReadFile(j.path("proxy"))))))
	}
	j.Expect(syscall.Kill(lo.Must(proxy()), syscall.SIGKILL)).To(Succeed())
	j.Eventually(j.pythons).ShouldNot(ContainElement(runner))
}

func TestStandbyHoldsLateImportsAndNoneOfTheUsersModules(t *testing.T) {
	j := newJob(t, "import model, heavy")
	j.write("own/model.py", "import heavy, sys\nprint('model', hasattr(sys.modules['__main__'], '__file__'), flush=True)")
	// As after `pip install --target`.
	j.write("own/lazy-1.dist-info/RECORD", "lazy.py,,\n")
	j.write("own/lazy.py", heavy+"open(f'lazy-{start}', 'a').write('x')")
	j.write("site-packages/picky.py", heavy+"os.getenv('"+restartCount+"'); open(f'picky-{start}', 'w')")
	j.start("python3", "train.py")
	pid := j.runs(1, "cold")["0"]
	j.isReady()
	const late = "import lazy, picky; print('late', lazy.start, picky.start, flush=True)"
	j.order(pid, late)
	j.Eventually(j.path).WithArguments("picky-warm").Should(BeAnExistingFile())
	// The standby starts over, and stops short of the import that it can't hold.
	j.Eventually(func() string { return string(lo.Must(os.ReadFile(j.path("lazy-warm")))) }).Should(Equal("xx"))
	j.isReady()
	j.restart()
	j.order(j.runs(1, "warm")["0"], late)
	j.Eventually(j.printed).WithArguments("(model|late) .*").Should(HaveExactElements("model True", "late cold cold", "model True", "late warm cold"))
}

func TestImportMayUseTemporaryFiles(t *testing.T) {
	j := newJob(t, "import heavy")
	j.write("site-packages/heavy.py", heavy+`import subprocess, tempfile
with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile() as file:
    subprocess.run(["sh", "-c", "mkdir inner; echo a | tee inner/probe >$0", file.name], cwd=folder, check=True)
    assert open(folder + "/inner/probe").read() == open(file.name).read()`)
	j.start("python3", "train.py")
	j.runs(1, "cold")
	j.isReady()
	j.restart()
	j.runs(1, "warm")
}

func TestImportThatCannotBeHeldMakesTheStartCold(t *testing.T) {
	const openDevice = "sys.modules['trainyard_recording'].GPU_DEVICES += (os.path.abspath('gpu'),); device = open('gpu', 'a')"
	for _, test := range []struct{ script, library, reason, message string }{
		{"import os; os.environ['THREADS'] = '2'", "os.getenv('THREADS')", "ImportReadsVariable", "uses THREADS, which the script sets before it"},
		{"import os; os.environ['MODE'] = 'script'", "os.environ['MODE'] = 'library'", "ImportReadsVariable", "uses MODE"},
		{"import os; os.environ['BAR_OFF'] = '1'", "[name for name in os.environ if name.startswith('BAR_')]", "ImportReadsVariable", "searches all variables, which may read BAR_OFF"},
		{"import os; os.environ['THREADS'] = '2'", "import ctypes, _ctypes, shutil; ctypes.CDLL(shutil.copy(_ctypes.__file__, f'site-packages/{start}.so'))",
			"ImportReadsVariable", "loads native code, which may read THREADS"},
		{"", "os.getenv('" + restartCount + "')", "ImportReadsVariable", "reads " + restartCount},
		{"", "env = dict(os.environ)", "ImportReadsVariable", "reads " + restartCount},
		{"", openDevice, "ImportUsesGPU", "opens a GPU"},
		{"import torch.cuda", "assert start == 'cold'; sys.modules['torch.cuda']._initialized = True", "ImportUsesGPU", "opens a GPU"},
		{"import torch.cuda", "sys.modules['torch.cuda']._initialized = start == 'warm'", "ImportUsesGPU", "opens a GPU"},
		{"import random; random.seed(0)", "random.random()", "ImportDependsOnScript", "seeds random or draws from it"},
		{"", "import subprocess; subprocess.Popen(['sleep', '1000'])", "ImportHasSideEffect", "leaves a process running"},
		{"", "import socket; socket.socket(type=socket.SOCK_DGRAM).connect((lambda s: (s.bind(('127.0.0.1', 0)), s.getsockname())[1])(socket.socket(type=socket.SOCK_DGRAM)))",
			"ImportHasSideEffect", "connects to 127.0.0.1"},
		{"", "import settings", "ImportsOwnModule", "imports .*own/settings.py"},
		{"import os; os.getlogin = lambda: 'me'", "", "ImportDependsOnScript", "the script has replaced os.getlogin"},
		{"import os; os.getname = lambda: 'me'", "", "ImportDependsOnScript", "the script has replaced os.getname"},
		{"import functools, json; json.decoder.JSONDecoder = functools.partial(json.JSONDecoder, strict=False)", "", "ImportDependsOnScript", "replaced json.decoder.JSONDecoder"},
		{"import os; os.chdir('own')", "", "ImportDependsOnScript", "the script has changed the working directory"},
		{"import sys; sys.modules['tensorflow'] = None", "import importlib.util; importlib.util.find_spec('tensorflow')", "ImportDependsOnScript", "looks for tensorflow"},
		{"import logging; logging.basicConfig()", "import logging; logging.basicConfig()", "ImportDependsOnScript", "sets up logging"},
		{"import os; os.ready = True", "os.ready", "ImportFails", "fails without the script, with AttributeError"},
	} {
		t.Run(test.message, func(t *testing.T) {
			j := newJob(t, test.script+"\nimport heavy")
			j.write("site-packages/heavy.py", heavy+test.library)
			j.write("site-packages/torch/cuda.py", "")
			j.write("own/settings.py", "")
			j.start("python3", "train.py")
			j.runs(1, "cold")
			j.says(test.reason, "^train.py starts cold, because `import heavy` .*"+test.message)
			j.restart()
			j.runs(1, "cold")
		})
	}
}

func TestChangeBetweenTwoStartsMakesTheSecondCold(t *testing.T) {
	for _, test := range []struct{ file, text, variable, reason, message string }{
		{file: "train.py", text: "import heavy; print('edited')" + trains, message: "train.py had changed"},
		{file: "own/model.py", text: "print('edited')", message: "model.py had changed"},
		{file: "site-packages/heavy.py", text: heavy + "print('edited')", message: "heavy.py had changed"},
		{file: "config", text: "print('edited')", message: "config had changed"},
		{file: "site-packages/optional.py", text: "print('edited')", message: "optional.py had come or gone"},
		{file: "optional.py", text: "print('edited')", reason: "ImportsOwnModule", message: "optional.py has the name of a module"},
		{variable: "WORLD_SIZE", message: "WORLD_SIZE had changed, which `import heavy` reads"},
		{variable: "OMP_NUM_THREADS", reason: "StartDiffers", message: "OMP_NUM_THREADS had changed, which an import may read"},
		{file: "set-up", text: "umask 77", reason: "StartDiffers", message: "in its umask"},
		{file: "set-up", text: "set -- --resume", reason: "StartDiffers", message: "its command line had changed"},
	} {
		t.Run(test.message, func(t *testing.T) {
			j := newJob(t, "import model, heavy")
			j.write("site-packages/heavy.py", heavy+"os.getenv('WORLD_SIZE'); exec(open('config').read())\ntry: import optional\nexcept ImportError: pass")
			for _, file := range []string{"own/model.py", "config", "set-up"} {
				j.write(file, "")
			}
			j.start("sh", "-c", `. ./set-up; exec python3 -u train.py "$@"`)
			j.runs(1, "cold")
			j.isReady()
			if test.file != "" {
				j.write(test.file, test.text)
			}
			j.restart(set(cmp.Or(test.variable, "RANK"), "0"))
			j.runs(1, "cold")
			j.Expect(j.printed("edited")).To(HaveLen(strings.Count(test.text, "edited")))
			j.says(test.reason, "train.py (was|starts) cold, because .*"+test.message)
		})
	}
}

func TestStandbyThatDiesOrHangsLeavesAColdStart(t *testing.T) {
	j := newJob(t, "import heavy")
	j.start("python3", "train.py")
	running := j.runs(1, "cold")["0"]
	j.isReady()
	j.Expect(syscall.Kill(lo.Without(j.pythons(), running)[0], syscall.SIGSTOP)).To(Succeed())
	j.restart()
	running = j.runs(1, "cold")["0"]
	j.says("", "its standby did not answer")

	// The first is replaced, and its successors end by themselves.
	j.write("site-packages/heavy.py", heavy+"start == 'warm' and os._exit(3)")
	j.Expect(syscall.Kill(lo.Without(j.pythons(), running)[0], syscall.SIGKILL)).To(Succeed())
	j.Eventually(j.controller.reports).Should(Receive(HaveField("Standby.Message", HaveSuffix("has ended 3 times, the last with status 3"))))

	j.write("site-packages/heavy.py", heavy+"if start == 'warm': open('hangs', 'w'); import time; time.sleep(1000)")
	j.restart()
	j.runs(1, "cold")
	j.Eventually(j.path).WithArguments("hangs").Should(BeAnExistingFile())
	j.write("site-packages/heavy.py", heavy)
	j.restart()
	j.runs(1, "cold")
	j.says("", "its standby was not ready yet")
}

func TestStandbyGivesWayWhenMemoryIsShort(t *testing.T) {
	j := newJob(t, "import heavy")
	j.write("cgroup/memory.max", "1000\n")
	j.write("cgroup/memory.current", "990\n")
	j.write("cgroup/memory.stat", "anon 490\ninactive_file 400\nactive_file 100\n")
	j.start("python3", "train.py")
	running := j.runs(1, "cold")["0"]
	j.isReady()
	j.write("cgroup/memory.stat", "anon 990\n")
	j.Eventually(j.controller.reports).Should(Receive(HaveField("Standby.Reason", "LowMemory")))
	j.Eventually(j.pythons).Should(HaveExactElements(running))
}

func TestMPIRankHasNoStandby(t *testing.T) {
	j := newJob(t, "import heavy")
	j.start("env", "PMIX_RANK=0", "python3", "train.py")
	j.says("MPIRank", "it is an MPI rank")
}

func TestScriptFromStandardInputHasNoStandby(t *testing.T) {
	j := newJob(t, "import heavy")
	j.start("sh", "-c", "python3 - <train.py")
	j.says("NoScript", "reads it from standard input")
}

func TestRunFromStandbyGivesWayToASuccessor(t *testing.T) {
	j := newJob(t, "import heavy")
	j.flags = append(j.flags, "--fence-file="+j.path("fence"), "--fence-order=100.1.0")
	j.start("python3", "train.py")
	j.runs(1, "cold")
	j.isReady()
	j.restart()
	runner := j.runs(1, "warm")["0"]
	j.write("fence", "100.1.2 successor held")
	j.Expect(j.wait(137).Failure).To(HaveField("Error", ContainSubstring("a later pod")))
	j.Expect(j.pythons()).NotTo(ContainElement(runner))
}

func TestProgramWithNoPythonHasNoStandby(t *testing.T) {
	j := newJob(t, "")
	j.start("sleep", "1000")
	j.says("NoPython", "runs no Python")
}
