package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/internal/plaintext"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	// execSilence is how long a command may print nothing. An exec on a node that is down neither answers nor fails.
	execSilence     = 15 * time.Second
	maxExecErrBytes = 1 << 10
)

// hasRunningAgent reports whether the agent's program can be run in a pod's main container.
func hasRunningAgent(pod *corev1.Pod) bool {
	return isRunning(pod) && observed.PodOf(pod, nil).HasAgent
}

// isRunning reports whether a pod's main container runs.
func isRunning(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && mainState(pod).Running != nil
}

func mainState(pod *corev1.Pod) corev1.ContainerState {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == plan.MainContainer(&pod.Spec).Name {
			return status.State
		}
	}
	return corev1.ContainerState{}
}

// exec runs a command in a pod's main container, and copies its output. More than limit bytes are an error.
func (s *session) exec(ctx context.Context, pod *corev1.Pod, stdout io.Writer, limit int64, command ...string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(execSilence, func() { cancel(fmt.Errorf("no answer for %v", execSilence)) })
	defer silence.Stop()

	out := &boundedWriter{to: stdout, limit: limit, report: func(err error) {
		silence.Reset(execSilence)
		if err != nil {
			cancel(err)
		}
	}}
	defer out.close()
	return s.execWith(ctx, pod, nil, out, command)
}

// execWith runs a command in a pod's main container. If that fails, the error is what it has printed to standard error.
func (s *session) execWith(ctx context.Context, pod *corev1.Pod, stdin io.Reader, stdout io.Writer, command []string) error {
	var complaint strings.Builder
	errOut := &boundedWriter{to: &complaint, limit: maxExecErrBytes, report: func(error) {}}
	err := s.stream(ctx, pod, command, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: errOut})
	errOut.close()
	if err != nil && ctx.Err() == nil && complaint.Len() > 0 {
		return errors.New(strings.TrimPrefix(plaintext.Line(complaint.String(), maxExecErrBytes), "error: "))
	}
	return err
}

// stream runs a command in a pod's main container, with these streams.
func (s *session) stream(ctx context.Context, pod *corev1.Pod, command []string, streams remotecommand.StreamOptions) error {
	executor, err := s.executor(pod, &corev1.PodExecOptions{
		Container: plan.MainContainer(&pod.Spec).Name, Command: command,
		Stdin: streams.Stdin != nil, Stdout: true, Stderr: streams.Stderr != nil, TTY: streams.Tty,
	})
	if err != nil {
		return err
	}
	// SPDY's handshake doesn't heed the context.
	done := make(chan error, 1)
	// client-go logs an error for each stream of a connection that has broken, or that was given up.
	go func() { done <- executor.StreamWithContext(logr.NewContext(ctx, logr.Discard()), streams) }()
	select {
	case err = <-done:
	case <-ctx.Done():
	}
	return cmp.Or(context.Cause(ctx), err)
}

// lacksRightToExec goes by the error's text, because client-go keeps nothing else of a refused upgrade to SPDY.
func lacksRightToExec(err error) bool {
	return err != nil && strings.Contains(err.Error(), `cannot create resource "pods/exec"`)
}

// executor tries a WebSocket and then SPDY, as kubectl does.
func (s *session) executor(pod *corev1.Pod, options *corev1.PodExecOptions) (remotecommand.Executor, error) {
	url := s.core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("exec").
		VersionedParams(options, scheme.ParameterCodec).URL()
	webSocket, err := remotecommand.NewWebSocketExecutor(s.config, http.MethodGet, url.String())
	if err != nil {
		return nil, err
	}
	spdy, err := remotecommand.NewSPDYExecutor(s.config, http.MethodPost, url)
	if err != nil {
		return nil, err
	}
	return remotecommand.NewFallbackExecutor(webSocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
}

// boundedWriter passes on a limited number of bytes, until it is closed. It gives each write's result to report and
// not to its caller, since client-go would only log that.
type boundedWriter struct {
	to     io.Writer
	limit  int64
	report func(error)

	mutex   sync.Mutex
	written int64
	closed  bool
}

func (w *boundedWriter) Write(data []byte) (int, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.closed {
		return len(data), nil
	}
	count, err := w.to.Write(data[:min(int64(len(data)), w.limit-w.written)])
	w.written += int64(count)
	if err == nil && count < len(data) {
		err = fmt.Errorf("the answer is longer than %s", humanize.IBytes(uint64(w.limit)))
	}
	w.report(err)
	return len(data), nil
}

func (w *boundedWriter) close() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.closed = true
}
