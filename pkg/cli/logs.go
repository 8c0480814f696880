package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// logChoice says which logs to print. A negative index or tail means all.
type logChoice struct {
	role, container string
	index           int
	tail            int64
	prefix          bool
}

var allLogs = logChoice{index: -1, tail: -1, prefix: true}

func (a *app) logsCommand() *cobra.Command {
	choice, follow, previous := allLogs, false, false
	cmd := a.onJob(&cobra.Command{
		Use:   "logs NAME",
		Short: "Print the logs of a job's pods",
		Long: "Print the log of each pod's main container, and of any init container that failed, with ROLE[INDEX]:\n" +
			"before each line. With -f, follow the job through restarts and resizes until it ends.\n\n" +
			"A job with a workspace keeps its logs there, so they include those of pods that are gone. With or without\n" +
			"one, --previous prints the end of the blamed pod's log for each of the latest failures.",
		Example: a.examples("logs digits -f", "logs digits --rank 0 --tail 20", "logs digits --previous", "logs recommender --role pserver"),
		PreRunE: func(*cobra.Command, []string) error {
			switch {
			case previous && follow:
				return errors.New("--previous prints logs that have ended, so there is nothing to follow; leave out -f")
			case previous && choice.container != "":
				return errors.New("--previous has only the log of the container that failed; leave out --container")
			}
			return nil
		},
	}, func(ctx context.Context, s *session, job *api.TrainJob) error {
		if job.UsesMultiKueue() {
			return s.logsAreOnWorkerCluster(job)
		}
		if err := choice.check(job); err != nil {
			return err
		}
		printer := s.logPrinter(choice)
		if previous {
			return printer.printFailureLogs(ctx, job)
		}
		pods, err := s.pods(ctx, job)
		if err != nil {
			return err
		}
		if follow && !job.Status.Phase.Final() {
			return s.follow(ctx, job, "", printer)
		}
		return printer.printAll(ctx, job, pods)
	})
	flags := cmd.Flags()
	flags.BoolVarP(&follow, "follow", "f", false, "keep printing until the job ends")
	flags.BoolVarP(&previous, "previous", "p", false, "print the log of the pod that got the blame for each failure, even if the pod is gone")
	flags.StringVar(&choice.role, "role", "", "only the pods of this role")
	flags.IntVar(&choice.index, "rank", -1, "only the pod with this `index` in each role, whatever the ranks of its processes; -1 is all")
	flags.StringVarP(&choice.container, "container", "c", "", "this container instead of the main one")
	flags.Int64Var(&choice.tail, "tail", -1, "start this many lines from the end of each log; -1 is all")
	flags.BoolVar(&choice.prefix, "prefix", true, "start each line with ROLE[INDEX]:")
	return cmd
}

func (c logChoice) check(job *api.TrainJob) error {
	roles := lo.Map(job.Status.Roles, func(role api.RoleStatus, _ int) string { return role.Name })
	if c.role != "" && len(roles) > 0 && !slices.Contains(roles, c.role) {
		return fmt.Errorf("--role: %s has no role %q; it has %s", job.Name, c.role, strings.Join(roles, ", "))
	}
	return nil
}

// printAll prints the log of each index: from the workspace if that has more than the pods, and otherwise from those.
func (p *logPrinter) printAll(ctx context.Context, job *api.TrainJob, pods []corev1.Pod) error {
	kept, err := p.fetchKeptLogs(ctx, job, pods)
	defer kept.close()
	if errors.Is(err, interrupted) {
		return err
	} else if err != nil {
		p.warn("can't read the logs of earlier pods from the workspace: %v", explainError(err))
	}
	podsAt := lo.GroupBy(pods, func(pod corev1.Pod) podIndex { return podIndexOf(&pod) })
	indexes := lo.Union(lo.Keys(podsAt), lo.Keys(kept.sections))
	slices.SortFunc(indexes, func(a, b podIndex) int { return compareIndexes(job, a, b) })
	var errs []error
	for _, index := range indexes {
		if lo.HasKey(kept.sections, index) {
			errs = append(errs, p.printKept(ctx, kept, index, podsAt[index]))
			continue
		}
		for _, pod := range podsAt[index] {
			for _, source := range p.choice.sources(&pod) {
				errs = append(errs, p.copy(ctx, source, false))
			}
		}
	}
	if len(errs) == 0 {
		return p.noLogs(job, p.choice, pods, err != nil)
	}
	return errors.Join(errs...)
}

// noLogs says why there is nothing to print. mayBeKept means that the workspace could not be read.
func (s *session) noLogs(job *api.TrainJob, choice logChoice, pods []corev1.Pod, mayBeKept bool) error {
	status := s.typed(s.name, "status", job.Name)
	i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return choice.covers(&pod) })
	hasRun := job.Status.StartRunningTime != nil || len(job.Status.Failures)+len(job.Status.FinishedInitializers) > 0
	gone := lo.Ternary(mayBeKept, "are gone", "are gone, and their logs with them")
	next := "For the reason: " + status
	if hasFailedPod(job) {
		next = "For the logs of those that failed: " + s.typed(s.name, "logs", job.Name, "--previous")
	}
	switch {
	case len(pods) == 0 && job.Status.Phase.Final():
		return fmt.Errorf("the pods of %s %s. %s", job.Name, gone, next)
	case len(pods) == 0 && (hasRun || job.Status.Attempt.State == api.AttemptStopped):
		return fmt.Errorf("%s is %s; its earlier pods %s; -f waits for new ones. %s", job.Name, job.Status.Phase, gone, next)
	case len(pods) > 0 && i < 0:
		return fmt.Errorf("%s has no pod of that role and index; for a list: %s", job.Name, status)
	case len(pods) > 0 && choice.container != "":
		names := lo.Map(plan.Containers(&pods[i].Spec), func(container *corev1.Container, _ int) string { return container.Name })
		return fmt.Errorf("--container: none named %q has started; %s has %s", choice.container, podName(&pods[i]), strings.Join(names, ", "))
	case hasRun || job.Status.Attempt.Number > 1:
		return fmt.Errorf("the new pods of %s have yet to start, and -f waits for them; earlier ones %s. %s", job.Name, gone, next)
	}
	return fmt.Errorf("no pod of %s has started; -f waits for them. For the reason: %s", job.Name, status)
}

// pods lists the job's pods by role and index, the older first.
func (s *session) pods(ctx context.Context, job *api.TrainJob) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := s.client.List(ctx, &list, s.in(), podsOf(job))
	slices.SortFunc(list.Items, func(a, b corev1.Pod) int {
		return cmp.Or(compareIndexes(job, podIndexOf(&a), podIndexOf(&b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	return list.Items, err
}

// compareIndexes orders roles as the job's status does.
func compareIndexes(job *api.TrainJob, a, b podIndex) int {
	place := func(name string) int {
		return slices.IndexFunc(job.Status.Roles, func(role api.RoleStatus) bool { return role.Name == name })
	}
	return cmp.Or(place(a.role)-place(b.role), strings.Compare(a.role, b.role), a.index-b.index)
}

func podIndexOf(pod *corev1.Pod) podIndex { return podIndex{roleOf(pod), indexOf(pod)} }

func roleOf(pod *corev1.Pod) string { return pod.Labels[jobset.ReplicatedJobNameKey] }

func indexOf(pod *corev1.Pod) int {
	// Only a pod that no Job made has neither.
	index, _ := strconv.Atoi(cmp.Or(pod.Annotations[plan.IndexAnnotation], pod.Annotations[batchv1.JobCompletionIndexAnnotation]))
	return index
}

func podName(pod *corev1.Pod) string { return explain.Pod(roleOf(pod), int32(indexOf(pod))) }

func (c logChoice) covers(pod *corev1.Pod) bool { return c.includes(roleOf(pod), indexOf(pod)) }

func (c logChoice) includes(role string, index int) bool {
	return (c.role == "" || c.role == role) && (c.index < 0 || c.index == index)
}

// sources returns those of a pod's chosen containers that have started.
func (c logChoice) sources(pod *corev1.Pod) []*logSource {
	if !c.covers(pod) {
		return nil
	}
	var sources []*logSource
	main := plan.MainContainer(&pod.Spec).Name
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		ended := status.State.Terminated
		blocksMain := pod.Status.Phase != corev1.PodRunning && ended != nil && ended.ExitCode != 0 &&
			slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == status.Name })
		chosen := status.Name == cmp.Or(c.container, main) || c.container == "" && blocksMain
		if !chosen || status.State.Running == nil && ended == nil {
			continue
		}
		source := &logSource{logKey: logKey{pod.UID, status.Name, status.RestartCount}, podName: pod.Name, label: podName(pod)}
		if status.Name != main {
			source.label += "/" + status.Name
		}
		sources = append(sources, source)
	}
	return sources
}
