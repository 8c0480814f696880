package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trainyard-dev/trainyard/internal/plaintext"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const (
	reconnectDelay = time.Second
	// The log of a pod on a dead node never ends, so it is cut off this long after the pod is deleted.
	lastWords = 5 * time.Second
)

// logKey is one start of a container.
type logKey struct {
	pod       types.UID
	container string
	restarts  int32
}

type logSource struct {
	logKey
	podName, label string
	// printedTo is the time of the latest line that was printed.
	printedTo time.Time
}

// logPrinter prints many logs at once, in whole lines. One goroutine calls its methods.
type logPrinter struct {
	*session
	choice  logChoice
	streams sync.WaitGroup
	cutOff  map[logKey]context.CancelFunc
}

func (s *session) logPrinter(choice logChoice) *logPrinter {
	return &logPrinter{session: s, choice: choice, cutOff: map[logKey]context.CancelFunc{}}
}

// follow starts to print those of the pod's logs that are new.
func (p *logPrinter) follow(ctx context.Context, pod *corev1.Pod, deleted bool) {
	for _, source := range p.choice.sources(pod) {
		switch cutOff, known := p.cutOff[source.logKey]; {
		case known && deleted:
			time.AfterFunc(lastWords, cutOff)
		case !known && !deleted:
			streamCtx, cancel := context.WithCancel(ctx)
			p.cutOff[source.logKey] = cancel
			p.streams.Go(func() { p.stream(streamCtx, source) })
		}
	}
}

// finish prints the rest of the logs of a job that has ended. The watch of its pods may lag behind.
func (p *logPrinter) finish(ctx context.Context, job *api.TrainJob) {
	pods, err := p.pods(ctx, job)
	if err != nil {
		p.warn("logs may be missing: %v", explainError(err))
	}
	for i := range pods {
		p.follow(ctx, &pods[i], false)
	}
	for key, cutOff := range p.cutOff {
		if !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.UID == key.pod }) {
			time.AfterFunc(lastWords, cutOff)
		}
	}
	p.streams.Wait()
}

// stream prints a log until its container has ended. Proxies and kubelets close connections well before that.
func (p *logPrinter) stream(ctx context.Context, source *logSource) {
	for ended, warned := false, false; ; {
		err := p.copy(ctx, source, !ended)
		pod, lookup := p.core.Pods(p.namespace).Get(ctx, source.podName, metav1.GetOptions{})
		if ctx.Err() != nil || apierrors.IsNotFound(lookup) {
			return
		}
		if err != nil && !warned && pod.DeletionTimestamp == nil {
			warned = true
			p.warn("%v", err)
		}
		if ended || apierrors.IsForbidden(err) {
			return
		}
		// One more read gets what was written between a break and the end.
		ended = lookup == nil && !source.runsIn(pod)
		if ended {
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(reconnectDelay):
		}
	}
}

func (s *logSource) runsIn(pod *corev1.Pod) bool {
	return pod.UID == s.pod && pod.Status.Phase != corev1.PodFailed &&
		slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(status corev1.ContainerStatus) bool {
			return status.Name == s.container && status.RestartCount == s.restarts && status.State.Running != nil
		})
}

// copy prints the lines of a log that it has not printed before.
func (p *logPrinter) copy(ctx context.Context, source *logSource, follow bool) error {
	options := &corev1.PodLogOptions{Follow: follow}
	if !source.printedTo.IsZero() {
		options.SinceTime = &metav1.Time{Time: source.printedTo}
	} else if p.choice.tail >= 0 {
		options.TailLines = &p.choice.tail
	}
	return p.read(ctx, source, options, func(line string) { p.printLine(source.label, line) })
}

// read yields the lines of a log that come after source.printedTo, without their ends.
func (p *logPrinter) read(ctx context.Context, source *logSource, options *corev1.PodLogOptions, yield func(line string)) error {
	options.Container, options.Timestamps = source.container, true
	resumeAt := source.printedTo
	body, err := p.core.Pods(p.namespace).GetLogs(source.podName, options).Stream(ctx)
	if err != nil {
		return fmt.Errorf("can't read the log of %s: %w", source.label, err)
	}
	defer body.Close()
	for lines := bufio.NewReader(body); ; {
		line, err := lines.ReadString('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return fmt.Errorf("the log of %s broke off: %w", source.label, err)
		}
		// What has no time is the kubelet's remark that the container is gone.
		stamp, text, _ := strings.Cut(line, " ")
		if at, unstamped := time.Parse(time.RFC3339Nano, stamp); unstamped == nil && at.After(resumeAt) {
			yield(strings.TrimSuffix(text, "\n"))
			if at.After(source.printedTo) {
				source.printedTo = at
			}
		}
		if err != nil {
			return nil
		}
	}
}

// printTail prints as much of a log's end as was asked for.
func (p *logPrinter) printTail(label string, lines []string) {
	if tail := p.choice.tail; tail >= 0 && tail < int64(len(lines)) {
		lines = lines[int64(len(lines))-tail:]
	}
	for _, line := range lines {
		p.printLine(label, strings.TrimSuffix(line, "\n"))
	}
}

// printLine is the only way by which a log reaches the terminal. It keeps carriage returns, so a progress bar stays one line.
func (p *logPrinter) printLine(label, line string) {
	line = plaintext.WithoutEscapes(line)
	if p.choice.prefix {
		line = label + ": " + line
	}
	p.write(p.Out, line)
}
