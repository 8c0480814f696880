package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/plaintext"
	"github.com/trainyard-dev/trainyard/internal/stacks"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const (
	maxParallelExecs = 16
	// stacksTimeout also ends an answer that trickles.
	stacksTimeout = 30 * time.Second
)

func (a *app) stacksCommand() *cobra.Command {
	return a.onJob(&cobra.Command{
		Use:   "stacks NAME",
		Short: "Print the Python stacks of a running job",
		Long: "Print where the main thread of each Python process is, the innermost call last. Processes with the same stack\n" +
			"are grouped, and those that are likeliest to hold the others up come first. The job goes on running.",
		Example: a.examples("stacks digits"),
	}, func(ctx context.Context, s *session, job *api.TrainJob) error {
		if job.UsesMultiKueue() {
			return s.onWorkerCluster(job, "see its stacks", "stacks", job.Name)
		}
		pods, err := s.pods(ctx, job)
		if err != nil {
			return err
		}
		running := lo.Filter(lo.ToSlicePtr(pods), func(pod *corev1.Pod, _ int) bool { return isRunning(pod) })
		asked, without := lo.FilterReject(running, func(pod *corev1.Pod, _ int) bool { return hasRunningAgent(pod) })
		switch {
		case len(running) == 0:
			return fmt.Errorf("%s has no running pod, and so no stacks; for the reason: %s", job.Name, s.typed(s.name, "status", job.Name))
		case len(asked) == 0:
			return fmt.Errorf("no running pod of %s has the agent, which takes the stacks. %s", job.Name, s.whyNoAgent(job))
		case len(without) > 0:
			s.warn("no agent, and so no stacks, in %s", listPods(without))
		}
		return s.printStacks(job, s.askForStacks(ctx, asked))
	})
}

func (s *session) whyNoAgent(job *api.TrainJob) string {
	if why := messageUnlessTrue(job, api.ConditionAgentsConnected); why != "" {
		return why
	}
	return "Only training pods have one; for what the job is doing: " + s.typed(s.name, "status", job.Name)
}

// stacksAnswer is what one pod has said, or why it hasn't.
type stacksAnswer struct {
	pod       *corev1.Pod
	processes []protocol.Stack
	err       error
}

func (s *session) askForStacks(ctx context.Context, pods []*corev1.Pod) []stacksAnswer {
	answers := make([]stacksAnswer, len(pods))
	var execs errgroup.Group
	execs.SetLimit(maxParallelExecs)
	for i, pod := range pods {
		execs.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, stacksTimeout)
			defer cancel()
			var text bytes.Buffer
			answer := stacksAnswer{pod: pod, err: s.exec(ctx, pod, &text, protocol.MaxReportBytes, protocol.Executable, "stacks")}
			if answer.err == nil {
				answer.processes, answer.err = parseStacks(text.Bytes())
			}
			answers[i] = answer
			return nil
		})
	}
	// Each error is in its answer.
	_ = execs.Wait()
	return answers
}

// parseStacks trusts nothing, since the program in a pod can answer in its agent's place.
func parseStacks(text []byte) ([]protocol.Stack, error) {
	report := protocol.Report{Stacks: &protocol.Stacks{}}
	if err := errors.Join(json.Unmarshal(text, report.Stacks), report.Check()); err != nil {
		return nil, fmt.Errorf("its answer is not an agent's: %s", plaintext.Line(err.Error(), protocol.MaxErrorBytes))
	}
	return report.Stacks.Processes, nil
}

func (s *session) printStacks(job *api.TrainJob, answers []stacksAnswer) error {
	if !slices.ContainsFunc(answers, func(a stacksAnswer) bool { return !lacksRightToExec(a.err) }) {
		return fmt.Errorf("stacks needs the right to create pods/exec in namespace %s, which the role edit has; ask the cluster's administrator for it\n%w",
			s.namespace, answers[0].err)
	}
	var processes []stacks.Process
	var withoutPython []*corev1.Pod
	for _, answer := range answers {
		if answer.err != nil {
			s.warn("can't get the stacks of pod %s: %v", podName(answer.pod), answer.err)
		} else if len(answer.processes) == 0 {
			withoutPython = append(withoutPython, answer.pod)
		}
		for _, stack := range answer.processes {
			processes = append(processes, stacks.Process{Stack: stack, Pod: podName(answer.pod)})
		}
	}
	switch {
	case len(processes) == 0 && len(withoutPython) == 0:
		return fmt.Errorf("no pod of %s has answered; for their state: %s", job.Name, s.typed(s.name, "status", job.Name))
	case len(processes) == 0:
		return fmt.Errorf("no Python process with the agent's hook runs in %s\n"+
			"If the program is still starting, try again. In a virtual environment Python loads the hook from PYTHONPATH, so add to that variable "+
			"rather than replace it. Don't start Python with -I or -S. Other languages have no stacks", listPods(withoutPython))
	case len(withoutPython) > 0:
		s.warn("no Python process with the agent's hook runs in %s", listPods(withoutPython))
	}
	s.write(s.Out, stacks.Format(stacks.Groups(processes)))
	return nil
}

// listPods names the first few pods.
func listPods(pods []*corev1.Pod) string {
	const most = 4
	names := strings.Join(lo.Map(pods[:min(len(pods), most)], func(pod *corev1.Pod, _ int) string { return podName(pod) }), ", ")
	if len(pods) > most {
		names += fmt.Sprintf(" and %d more", len(pods)-most)
	}
	return lo.Ternary(len(pods) == 1, "pod ", "pods ") + names
}
