// Package failurelogs keeps the end of the blamed pod's log for each failure in a job's status. It takes the log from the pod's
// agent. Where that has sent none, as when the kernel has killed it too, it asks the kubelet before the pod is deleted.
package failurelogs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/controller/agents"
	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/failurelog"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// fetchTimeout is the most that a log may hold up a restart.
const fetchTimeout = 2 * time.Second

// Keeper fetches and stores the logs of all jobs.
type Keeper struct {
	Writer kube.Writer
	Pods   corev1client.PodsGetter
	Agents *agents.Store
}

// Memory holds the logs that are not stored yet, by the names of their ConfigMaps. A suspect's waits here until it gets the blame.
type Memory struct{ logs map[string][]byte }

// Fetch gets the logs of the failures and suspects that a decision has added. It has to come before their pods are deleted.
func (k Keeper) Fetch(ctx context.Context, f kube.Findings, before, after *api.TrainJobStatus, memory *Memory) {
	known, wanted := byName(f.Job, withSuspects(before)), byName(f.Job, withSuspects(after))
	maps.DeleteFunc(memory.logs, func(name string, _ []byte) bool { return !lo.HasKey(wanted, name) })
	var fetches sync.WaitGroup
	var mutex sync.Mutex
	for name, failure := range wanted {
		if lo.HasKey(known, name) {
			continue
		}
		fetches.Go(func() {
			text := k.Agents.TakeLog(f.Key, failure.Pod, failure.Time.Time)
			if text == nil {
				text = k.askKubelet(ctx, f, failure)
			}
			mutex.Lock()
			defer mutex.Unlock()
			if len(text) > 0 {
				memory.logs = lo.Assign(memory.logs, map[string][]byte{name: text})
			}
		})
	}
	fetches.Wait()
}

// Store writes the logs of the status's failures, and deletes those of the failures that have dropped out of it.
func (k Keeper) Store(ctx context.Context, job *api.TrainJob, before, after *api.TrainJobStatus, memory *Memory) error {
	var errs []error
	current := byName(job, after.Failures)
	for name := range byName(job, before.Failures) {
		if !lo.HasKey(current, name) {
			old := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: job.Namespace, Name: name}}
			errs = append(errs, client.IgnoreNotFound(k.Writer.Delete(ctx, old, "its failure is no longer in the status")))
		}
	}
	for name, text := range memory.logs {
		failure, blamed := current[name]
		if !blamed {
			continue
		}
		kept := failurelog.New(job, failure, text)
		kube.SetOwner(kept, job)
		err := client.IgnoreAlreadyExists(k.Writer.Create(ctx, kept, "it keeps the log of a failed pod"))
		if apierrors.IsForbidden(err) {
			// A quota or a policy will go on refusing it.
			log.FromContext(ctx).Error(err, "Can't keep the log of a failed pod")
		} else if err != nil {
			errs = append(errs, err)
			continue
		}
		delete(memory.logs, name)
	}
	return errors.Join(errs...)
}

func withSuspects(status *api.TrainJobStatus) []api.Failure {
	suspects := lo.Map(status.Roles, func(role api.RoleStatus, _ int) *api.Failure { return role.Ledger.Suspect })
	for i, role := range status.Roles {
		// Its agent sends no log, and the kubelet can still be asked if it gets the blame. That seldom happens, and would hold the restart up.
		if suspects[i] != nil && role.Ledger.Restart != nil && suspects[i].Reason == protocol.ReasonPeerLost {
			suspects[i] = nil
		}
	}
	return append(lo.FromSlicePtr(lo.Compact(append(suspects, status.Attempt.Suspect))), status.Failures...)
}

// byName leaves out the failures that name no pod.
func byName(job *api.TrainJob, failures []api.Failure) map[string]api.Failure {
	return lo.FilterSliceToMap(failures, func(failure api.Failure) (string, api.Failure, bool) {
		return failurelog.Name(job, failure), failure, failure.Pod != ""
	})
}

// askKubelet returns nil if the log can't be had.
func (k Keeper) askKubelet(ctx context.Context, f kube.Findings, failure api.Failure) []byte {
	pod, found := lo.Find(f.Observed.Pods, func(pod *observed.Pod) bool { return pod.Name == failure.Pod })
	role := f.Plan.Role(failure.Role)
	if !found || role == nil || pod.Gone || pod.Started.IsZero() || lo.HasKey(f.Observed.DownNodes, pod.Node) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	var text []byte
	// The kubelet counts a log's end only in lines. The first number is enough unless they are very short.
	for _, lines := range []int64{2000, protocol.MaxLogBytes} {
		options := &corev1.PodLogOptions{Container: cmp.Or(pod.FailedContainer, role.Main().Name), TailLines: &lines}
		longer, err := readTail(k.Pods.Pods(f.Key.Namespace).GetLogs(pod.Name, options).Stream(ctx))
		if err != nil {
			log.FromContext(ctx).V(1).Info("Can't read the log of a failed pod", "pod", pod.Name, "why", err.Error())
			break
		}
		// The kubelet answers with this text, and no error, for a container that is gone.
		if bytes.HasPrefix(longer, []byte("unable to retrieve container logs for ")) {
			break
		}
		if text = longer; len(text) == protocol.MaxLogBytes || int64(bytes.Count(text, []byte("\n"))) < lines-1 {
			break
		}
	}
	return text
}

func readTail(body io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer body.Close()
	var tail bytes.Buffer
	for err == nil {
		_, err = io.CopyN(&tail, body, protocol.MaxLogBytes)
		tail.Next(max(tail.Len()-protocol.MaxLogBytes, 0))
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return tail.Bytes(), nil
}
