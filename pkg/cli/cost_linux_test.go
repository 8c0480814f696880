package cli_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/trainyard-dev/trainyard/pkg/cli"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
)

const runAsProgram = "TRAINYARD_TEST_RUN_MAIN"

// TestMain lets a benchmark run the command line in a process of its own. That process reports its own
// peak memory, since the kernel's figure for a child includes its parent's.
func TestMain(m *testing.M) {
	if os.Getenv(runAsProgram) == "" {
		m.Run()
		return
	}
	streams := genericiooptions.IOStreams{In: os.Stdin, Out: os.Stderr, ErrOut: os.Stderr}
	exit := cli.Run(context.Background(), os.Args, streams, plugins.Default(plugins.Options{}))
	if self, err := procfs.Self(); err == nil {
		if status, err := self.NewStatus(); err == nil {
			fmt.Println(status.VmHWM)
		}
	}
	os.Exit(exit)
}

// cost is what one command took. Unlike the time on the clock, CPU time hardly depends on the machine's load.
type cost struct {
	cpu     time.Duration
	peakMiB float64
}

func measure(b *testing.B, command, text string, wantStatus int) cost {
	b.Helper()
	// Go reserves far more addresses than it uses.
	const limited = `ulimit -v 2000000 && exec timeout 300 "$@"`
	args := append([]string{"-c", limited, "sh", os.Args[0], "--kubeconfig=" + b.TempDir() + "/none"}, strings.Fields(command+" -f -")...)
	cmd := exec.CommandContext(b.Context(), "sh", args...)
	var output strings.Builder
	cmd.Env, cmd.Stdin, cmd.Stderr = append(os.Environ(), runAsProgram+"=1"), strings.NewReader(text), &output
	report, err := cmd.Output()
	var peak float64
	if _, unreported := fmt.Sscan(string(report), &peak); unreported != nil || cmd.ProcessState.ExitCode() != wantStatus {
		b.Fatalf("%s: %v, want status %d:\n%.1000s", command, err, wantStatus, &output)
	}
	return cost{cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), peak / (1 << 20)}
}

// BenchmarkRefusal reports the most that any command spends on each hostile input.
func BenchmarkRefusal(b *testing.B) {
	for _, input := range hostileInputs {
		b.Run(input.name, func(b *testing.B) {
			var most cost
			for text := input.text(); b.Loop(); {
				for command := range strings.SplitSeq(input.commands, ",") {
					got := measure(b, command, text, 1)
					most = cost{max(most.cpu, got.cpu), max(most.peakMiB, got.peakMiB)}
				}
			}
			b.ReportMetric(most.cpu.Seconds(), "cpu-s")
			b.ReportMetric(most.peakMiB, "peak-MiB")
			if most.cpu > 2*time.Second || most.peakMiB > 300 {
				b.Errorf("took %s and %.0f MiB, want at most 2 s and 300 MiB", most.cpu, most.peakMiB)
			}
		})
	}
}

// BenchmarkGrowth runs sound input of a usual size, and of ten times that.
func BenchmarkGrowth(b *testing.B) {
	const worker = "containers: [{name: pytorch, image: a, resources: {limits: {cpu: 2}}}]"
	jobs := func(n int) string { return trainingRuntime("") + jobsOfThatRuntime(n, "numNodes: 4") }
	converted := func(text string) func(int) string {
		return func(n int) string { return numbered(strings.Replace(text, "big", "job-%d", 1)+"---\n", n) }
	}
	for _, test := range []struct {
		name, command string
		usual         int
		text          func(size int) string
	}{
		{"validate jobs", "validate", 500, jobs},
		{"render jobs", "render", 500, jobs},
		{"validate variables", "validate", 900, func(n int) string {
			return trainingRuntime("env: ["+numbered("{name: V%d, value: a},", n)+"]") + jobsOfThatRuntime(1, "")
		}},
		{"validate a list", "validate", 500, func(n int) string {
			return "apiVersion: v1\nkind: List\nitems:" + strings.ReplaceAll("\n"+jobsOfThatRuntime(n, ""), "\n---\n", "\n- ") + "---\n" + trainingRuntime("")
		}},
		{"convert PyTorchJobs", "convert", 500, converted(pyTorchJob(worker))},
		{"convert Trainer jobs", "convert", 500, converted(object("trainer.kubeflow.org/v1alpha1", "TrainJob", "{runtimeRef: {name: missing}}"))},
		{"convert variables", "convert", 900, func(n int) string {
			return pyTorchJob("containers: [{name: pytorch, image: a, env: [" + numbered("{name: V%d, value: a},", n) + "]}]")
		}},
	} {
		b.Run(test.name, func(b *testing.B) {
			var usual, tenfold cost
			for b.Loop() {
				usual, tenfold = measure(b, test.command, test.text(test.usual), 0), measure(b, test.command, test.text(10*test.usual), 0)
			}
			b.ReportMetric(usual.cpu.Seconds(), "cpu-s")
			b.ReportMetric(tenfold.cpu.Seconds(), "tenfold-cpu-s")
			b.ReportMetric(usual.peakMiB, "peak-MiB")
			b.ReportMetric(tenfold.peakMiB, "tenfold-peak-MiB")
			const most = 13
			if tenfold.cpu > most*usual.cpu || tenfold.peakMiB > most*usual.peakMiB {
				b.Errorf("%+v grows to %+v, which is more than %d times", usual, tenfold, most)
			}
		})
	}
}
