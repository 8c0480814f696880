//go:build benchmark

// Command cp measures the time and the memory that `trainyard cp` takes for one large file, in each direction, on a real node.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/test/benchmark"
	"github.com/trainyard-dev/trainyard/test/cluster"
)

const targetMiB = 100

var gibibytes = flag.Int("gibibytes", 5, "size of the file; it takes three times that much disk")

func main() {
	benchmark.Main(func(ctx context.Context) error {
		c, err := cluster.Start(ctx, cluster.Options{Real: true, Nodes: 1})
		if err != nil {
			return err
		}
		return errors.Join(run(ctx, c), c.Stop(context.WithoutCancel(ctx)))
	})
}

func run(ctx context.Context, c *cluster.Cluster) error {
	program, local := filepath.Join(c.Dir, "trainyard"), filepath.Join(c.Dir, "weights")
	cli := func(args ...string) *exec.Cmd {
		return exec.CommandContext(ctx, program, append([]string{"--kubeconfig", c.Kubeconfig()}, args...)...)
	}
	if err := errors.Join(c.Install(ctx), c.StartController(ctx)); err != nil {
		return err
	}
	for _, step := range []*exec.Cmd{
		exec.CommandContext(ctx, "go", "build", "-C", c.Root, "-o", program, "./cmd/trainyard"),
		cli("run", "large", "--image", cluster.BaseImage, "--workspace", "20Gi", "--", "sh", "-c", fmt.Sprintf("head -c %dG /dev/urandom >/workspace/output/weights", *gibibytes)),
	} {
		if _, err := cluster.Output(step); err != nil {
			return err
		}
	}

	fmt.Printf("| %d GiB | Seconds | The command line's MiB | The pod's MiB | Target |\n|---|--:|--:|--:|---|\n", *gibibytes)
	for _, row := range [][3]string{{"From the job", "large:output/weights", local}, {"Again, with nothing to send", "large:output/weights", local}, {"To the job", local, "large:back"}} {
		took, own, pod, err := measure(cli("cp", row[1], row[2]))
		if err != nil {
			return err
		}
		verdict := map[bool]string{true: "met", false: "missed"}[max(own, pod) < targetMiB]
		fmt.Printf("| %s | %.0f | %d | %d | %d MiB: %s |\n", row[0], took.Seconds(), own, pod, targetMiB, verdict)
	}
	return nil
}

// measure returns the peak resident sizes, in MiB, of a command line and of the agent that it talks to.
func measure(cmd *exec.Cmd) (took time.Duration, own, pod uint64, err error) {
	began, done := time.Now(), make(chan error, 1)
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		return 0, 0, 0, err
	}
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case err := <-done:
			if err == nil && pod == 0 {
				err = errors.New("the agent's process was not found")
			}
			return time.Since(began), own, pod, err
		case <-time.After(200 * time.Millisecond):
		}
		processes, _ := procfs.AllProcs()
		for _, process := range processes {
			// A process may end at any moment.
			words, _ := process.CmdLine()
			status, _ := process.NewStatus()
			if process.PID == cmd.Process.Pid {
				own = max(own, status.VmHWM>>20)
			} else if len(words) > 1 && words[0] == protocol.Name && slices.Contains([]string{"send", "receive"}, words[1]) {
				pod = max(pod, status.VmHWM>>20)
			}
		}
	}
}
