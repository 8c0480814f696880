package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// anyShell prefers bash. It is no login shell, which would replace the image's PATH.
var anyShell = []string{"sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"}

func (a *app) execCommand() *cobra.Command {
	var command []string
	var stdin, tty bool
	choice := logChoice{}
	cmd := a.onJob(&cobra.Command{
		Use:   "exec NAME [flags] [-- COMMAND...]",
		Short: "Run a command, or a shell, in one of a job's pods",
		Long: "Run a command in the main container of a running pod, in the program's folder and with its requirements, and exit\n" +
			"with its status. With no command, open a shell. The pod is the trainer's first, unless --role or --rank name another.",
		Example: a.examples("exec digits", "exec digits --rank 1 -- nvidia-smi"),
	}, func(ctx context.Context, s *session, job *api.TrainJob) error {
		if job.UsesMultiKueue() {
			return s.onWorkerCluster(job, "enter a pod", "exec", job.Name)
		}
		pod, err := s.choosePod(ctx, job, choice)
		if err != nil {
			return err
		}
		if len(command) == 0 {
			command, stdin, tty = anyShell, true, true
		}
		return s.runIn(ctx, pod, command, stdin, tty)
	})
	oneJob := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			args, command = args[:dash], args[dash:]
		}
		if len(args) > 1 {
			return fmt.Errorf("put -- before the command, as in `%s NAME -- COMMAND`", cmd.CommandPath())
		}
		return oneJob(cmd, args)
	}
	flags := cmd.Flags()
	flags.StringVar(&choice.role, "role", "", "the pod's role")
	flags.IntVar(&choice.index, "rank", -1, "the pod's `index` in its role; -1 is the first that runs")
	flags.BoolVarP(&stdin, "stdin", "i", false, "pass standard input on to the command")
	flags.BoolVarP(&tty, "tty", "t", false, "give the command a terminal, if standard input is one")
	return cmd
}

func (s *session) choosePod(ctx context.Context, job *api.TrainJob, choice logChoice) (*corev1.Pod, error) {
	if err := choice.check(job); err != nil {
		return nil, err
	}
	pods, err := s.pods(ctx, job)
	if err != nil {
		return nil, err
	}
	running := lo.Filter(lo.ToSlicePtr(pods), func(pod *corev1.Pod, _ int) bool { return isRunning(pod) && choice.covers(pod) })
	if len(running) == 0 {
		return nil, fmt.Errorf("%s is %s, and has no such pod running; for its pods: %s", job.Name, job.Status.Phase, s.typed(s.name, "status", job.Name))
	}
	p := s.planOf(ctx, job)
	return lo.FindOrElse(running, running[0], func(pod *corev1.Pod) bool { return p != nil && p.Trainer != nil && roleOf(pod) == p.Trainer.Name }), nil
}

func (s *session) runIn(ctx context.Context, pod *corev1.Pod, command []string, stdin, tty bool) error {
	main := plan.MainContainer(&pod.Spec)
	if plan.MountOf(main, protocol.PackagesFolder).MountPath == protocol.PackagesFolder && hasRunningAgent(pod) {
		command = slices.Concat([]string{protocol.Executable, "exec", protocol.PackagesFolder}, command)
	}
	streams := remotecommand.StreamOptions{Stdout: s.Out, Stderr: s.ErrOut}
	if stdin {
		streams.Stdin = s.In
	}
	if terminal, isTerminal := terminalOf(s.In); tty && stdin && isTerminal {
		before, err := term.MakeRaw(terminal)
		if err != nil {
			return err
		}
		defer func() { _ = term.Restore(terminal, before) }()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		screen, _ := terminalOf(s.Out)
		streams.Tty, streams.Stderr, streams.TerminalSizeQueue = true, nil, &terminalSizes{done: ctx.Done(), terminal: screen}
	}
	err := s.stream(ctx, pod, command, streams)
	if exited, ok := errors.AsType[exec.CodeExitError](err); ok {
		return exitStatus(exited.Code)
	} else if err != nil {
		return fmt.Errorf("exec in pod %s: %w", podName(pod), err)
	}
	return nil
}

// terminalOf returns the file descriptor of a stream that is a terminal.
func terminalOf(stream any) (descriptor int, isTerminal bool) {
	file, isFile := stream.(*os.File)
	if !isFile {
		return -1, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// terminalSizes polls, because Windows has no signal for a change of size.
type terminalSizes struct {
	done     <-chan struct{}
	terminal int
	last     remotecommand.TerminalSize
}

// Next implements remotecommand.TerminalSizeQueue.
func (t *terminalSizes) Next() *remotecommand.TerminalSize {
	for {
		width, height, err := term.GetSize(t.terminal)
		if size := (remotecommand.TerminalSize{Width: uint16(width), Height: uint16(height)}); err == nil && size != t.last {
			t.last = size
			return &size
		}
		select {
		case <-t.done:
			return nil
		case <-time.After(250 * time.Millisecond):
		}
	}
}
