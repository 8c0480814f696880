// Package cluster gives tests and benchmarks a local Kubernetes cluster. It is a thin wrapper over hack/cluster.sh.
//
// Two environment variables help with debugging:
//
//	TRAINYARD_TEST_CLUSTER  a state folder: Start uses the cluster there, starting it if need be, and Stop leaves it running
//	TRAINYARD_LOGS          a folder that receives the logs of every cluster that is stopped
package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Options describe a cluster. The zero value is a simulated one with two nodes.
type Options struct {
	// Real runs kubelets and containerd, which needs root. Otherwise kwok plays the nodes.
	Real bool
	// Nodes is the number of nodes, which are called node-1, node-2 and so on. Zero means two; see NoNodes.
	Nodes int
	// GPUNodes, if it is set, leaves GPUs to that many of the last nodes, which get a taint for it and the label GPUNode.
	GPUNodes int
	// SharedStorage makes the default StorageClass "shared", which is ReadWriteMany. Otherwise it is "disk", which is
	// ReadWriteOnce and stays in the zone of its first pod. Odd nodes are in zone-1, and even ones in zone-2.
	SharedStorage bool
	// NodeGrace is how long a silent node stays Ready. Zero means Kubernetes' default, 50 s.
	NodeGrace time.Duration
	// ElasticJobSet turns on JobSet's feature gate of that name.
	ElasticJobSet bool
	// Environments names the files of hack/environments that stand in for images on real nodes.
	Environments []string
	// DNSCache makes a real cluster's DNS cache its answers for this long.
	DNSCache time.Duration
}

// NoNodes, as Options.Nodes, leaves it to the test to create the nodes.
const NoNodes = -1

func (o Options) args() []string {
	var args []string
	if o.Real {
		args = append(args, "--real")
	}
	if o.Nodes != 0 {
		args = append(args, "--nodes", strconv.Itoa(max(o.Nodes, 0)))
	}
	if o.GPUNodes != 0 {
		args = append(args, "--gpu-nodes", strconv.Itoa(o.GPUNodes))
	}
	if o.SharedStorage {
		args = append(args, "--shared-storage")
	}
	if o.NodeGrace != 0 {
		args = append(args, "--node-grace", seconds(o.NodeGrace))
	}
	if o.ElasticJobSet {
		args = append(args, "--elastic-jobset")
	}
	for _, name := range o.Environments {
		args = append(args, "--environment", name)
	}
	if o.DNSCache != 0 {
		args = append(args, "--dns-cache", seconds(o.DNSCache))
	}
	return args
}

func seconds(d time.Duration) string { return strconv.Itoa(int(d.Seconds())) }

// A Cluster is a running cluster with JobSet and a default StorageClass.
type Cluster struct {
	// Dir is the state folder. Other processes pass it to Attach.
	Dir string
	// Root is the root of the repository.
	Root string
	// Config connects as an administrator, with no client-side rate limit.
	Config *rest.Config

	owned bool
}

// Start starts a cluster, which ends with Stop or with this process. It holds no Trainyard yet: see Install.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	if dir := os.Getenv("TRAINYARD_TEST_CLUSTER"); dir != "" {
		if kept, err := Attach(ctx, dir); err == nil {
			return kept, nil
		}
		return up(ctx, dir, options.args())
	}
	dir, err := os.MkdirTemp("", "trainyard-")
	if err != nil {
		return nil, err
	}
	c, err := up(ctx, dir, append(options.args(), "--owner", strconv.Itoa(os.Getpid())))
	if err != nil {
		// The folder is still there, and empty, if the script refused to begin.
		_ = os.Remove(dir)
		return nil, err
	}
	c.owned = true
	return c, nil
}

func up(ctx context.Context, dir string, args []string) (*Cluster, error) {
	c, err := at(dir)
	if err != nil {
		return nil, err
	}
	if err := c.script(ctx, "up", args...); err != nil {
		return nil, err
	}
	return Attach(ctx, dir)
}

// Attach connects to the running cluster whose state folder is dir.
func Attach(ctx context.Context, dir string) (*Cluster, error) {
	c, err := at(dir)
	if err != nil {
		return nil, err
	}
	if err := c.script(ctx, "status"); err != nil {
		return nil, err
	}
	if c.Config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig()); err != nil {
		return nil, err
	}
	c.Config.QPS = -1
	return c, nil
}

func at(dir string) (*Cluster, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	root, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	for ; root != filepath.Dir(root); root = filepath.Dir(root) {
		if _, err := os.Stat(filepath.Join(root, "hack", "cluster.sh")); err == nil {
			return &Cluster{Dir: dir, Root: root}, nil
		}
	}
	return nil, errors.New("no hack/cluster.sh above the working directory: run this inside the repository")
}

// Stop ends the cluster and removes its state folder. It leaves alone a cluster that was attached to or kept.
func (c *Cluster) Stop(ctx context.Context) error {
	if c == nil || !c.owned {
		return nil
	}
	return c.script(ctx, "down")
}

// Kubeconfig returns the path of the administrator's kubeconfig.
func (c *Cluster) Kubeconfig() string { return filepath.Join(c.Dir, "kubeconfig") }

// Log returns the path of a process's log, such as that of "controller", "jobset", "kueue" or "node-1".
func (c *Cluster) Log(process string) string { return filepath.Join(c.Dir, "log", process+".log") }

// Command prepares a program, such as kubectl, to run on the cluster's network as its administrator.
func (c *Cluster) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	return c.command(ctx, "run", append([]string{program}, args...))
}

// Kubectl runs kubectl, and returns its Output.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (string, error) {
	return Output(c.Command(ctx, "kubectl", args...))
}

// Output runs a command and returns its standard output. An error holds its standard error.
func Output(cmd *exec.Cmd) (string, error) {
	var complaints strings.Builder
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", cmd, err, &complaints)
	}
	return string(output), err
}

// Spawn starts a program on the cluster's network. It logs to Log(process) and ends with the cluster, or with Kill.
func (c *Cluster) Spawn(ctx context.Context, process, program string, args ...string) error {
	return c.script(ctx, "spawn", append([]string{process, program}, args...)...)
}

// Port returns a port that is kept for this name until the cluster stops.
func (c *Cluster) Port(ctx context.Context, name string) (string, error) {
	port, err := Output(c.command(ctx, "port", []string{name}))
	return strings.TrimSpace(port), err
}

// Kill ends a process with SIGKILL, and returns once it is gone.
func (c *Cluster) Kill(ctx context.Context, process string) error {
	return c.script(ctx, "stop", process)
}

// PID returns the id of a process.
func (c *Cluster) PID(process string) (pid int, err error) {
	record, err := os.ReadFile(filepath.Join(c.Dir, "run", process))
	if err == nil {
		_, err = fmt.Sscan(string(record), &pid)
	}
	return pid, err
}

// RestartAPIServer kills the API server, and returns once a new one is ready. That one also gets these flags.
func (c *Cluster) RestartAPIServer(ctx context.Context, flags ...string) error {
	return c.script(ctx, "restart-apiserver", flags...)
}

func (c *Cluster) command(ctx context.Context, action string, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(c.Root, "hack", "cluster.sh"), append([]string{action}, args...)...)
	cmd.Env = append(os.Environ(), "TRAINYARD_CLUSTER="+c.Dir)
	// SIGTERM lets an unfinished "up" remove what it has started.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 30 * time.Second
	return cmd
}

func (c *Cluster) script(ctx context.Context, action string, args ...string) error {
	_, err := Output(c.command(ctx, action, args))
	return err
}
