package cli

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/cause"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/failurelog"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// printFailureLogs serves `logs --previous`.
func (p *logPrinter) printFailureLogs(ctx context.Context, job *api.TrainJob) error {
	all := job.Status.Failures
	isChosen := func(failure api.Failure) bool { return p.choice.includes(failure.Role, int(failure.Index)) }
	switch {
	case len(all) == 0:
		return fmt.Errorf("%s has had no failure, and --previous prints the logs of failed pods; for its other logs: %s", job.Name, p.typed(p.name, "logs", job.Name))
	case !slices.ContainsFunc(all, isChosen):
		return fmt.Errorf("no failure of %s is blamed on a pod of that role and index; for a list: %s", job.Name, p.typed(p.name, "status", job.Name))
	}
	for i, failure := range all {
		if !isChosen(failure) {
			continue
		}
		p.note("Failure %d of %d, %s: %s", i+1, len(all), ago(failure.Time.Time, time.Now()), cause.Describe(failure))
		text, err := p.failureLog(ctx, job, failure)
		if err != nil {
			if !apierrors.IsNotFound(err) {
				p.warn("can't read its log: %v", explainError(err))
			}
			if text = failure.Message; text == "" {
				p.note("Nothing is left of its log.")
			} else {
				p.note("Only this is left of it, from the job's status:")
			}
		}
		p.printTail(explain.Pod(failure.Role, failure.Index), slices.Collect(strings.Lines(text)))
	}
	return nil
}

func (s *session) failureLog(ctx context.Context, job *api.TrainJob, failure api.Failure) (string, error) {
	// The controller writes the ConfigMap just after the status.
	tries := wait.Backoff{Steps: 1, Duration: 250 * time.Millisecond}
	if time.Since(failure.Time.Time) < time.Minute {
		tries.Steps = 6
	}
	var stored corev1.ConfigMap
	key := client.ObjectKey{Namespace: job.Namespace, Name: failurelog.Name(job, failure)}
	if err := retry.OnError(tries, apierrors.IsNotFound, func() error { return s.client.Get(ctx, key, &stored) }); err != nil {
		return "", err
	}
	text, err := failurelog.Read(&stored)
	if err != nil {
		return "", fmt.Errorf("ConfigMap %s is damaged: %w", key.Name, err)
	}
	// A log that was cut to size starts in the middle of a line. A long one is a progress bar, and worth keeping.
	if i := bytes.IndexByte(text, '\n'); len(text) == protocol.MaxLogBytes && i < protocol.MaxMessageBytes {
		text = text[i+1:]
	}
	return string(text), nil
}

// hasFailedPod reports whether `logs --previous` has anything to print.
func hasFailedPod(job *api.TrainJob) bool {
	return slices.ContainsFunc(job.Status.Failures, func(failure api.Failure) bool { return failure.Pod != "" })
}
