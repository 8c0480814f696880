//go:build benchmark

package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/trainyard-dev/trainyard/test/benchmark"
)

const (
	// A fault comes at least leastGap after the last one, and once the job has trained for leastTraining.
	leastGap      = 15 * time.Second
	leastTraining = 3 * time.Second
	// victim is the index of the pod that is struck.
	victim = 1
)

// killing runs the subjects one after another, since a restart keeps the processors busy.
func killing(times *int) func(context.Context, *bench) ([][]recovery, error) {
	return func(ctx context.Context, b *bench) ([][]recovery, error) {
		var results [][]recovery
		for _, s := range b.subjects {
			recoveries, err := killWorkers(ctx, b, s, *times)
			if err != nil {
				return nil, err
			}
			results = append(results, recoveries)
		}
		return results, nil
	}
}

// killWorkers stops at the first kill that the job doesn't recover from.
func killWorkers(ctx context.Context, b *bench, s subject, times int) ([]recovery, error) {
	submitted := time.Now()
	j, err := b.submit(ctx, s)
	if err != nil {
		return nil, err
	}
	defer j.Close()
	if err := j.awaitStart(ctx, submitted); err != nil {
		return nil, err
	}
	var recoveries []recovery
	for {
		killed, err := j.Signal(ctx, victim, "KILL")
		if err != nil {
			return nil, err
		}
		result, err := j.awaitStep(ctx, killed, *killPatience)
		if err != nil {
			return nil, err
		}
		recoveries = append(recoveries, result)
		log.Printf("%s, kill %d: %s", s.title, len(recoveries), result)
		if result.instead != "" || len(recoveries) == times {
			return recoveries, j.remove(ctx)
		}
		if err := benchmark.Pause(ctx, max(leastGap, result.took+leastTraining)-time.Since(killed)); err != nil {
			return nil, err
		}
	}
}

// cutPower strikes all subjects with one power cut, because they spend minutes just waiting.
func cutPower(ctx context.Context, b *bench) ([][]recovery, error) {
	if err := b.kubectl(ctx, "", "cordon", "--selector", corev1.LabelHostname); err != nil {
		return nil, err
	}
	submitted := time.Now()
	var jobs []*job
	for _, s := range b.subjects {
		j, err := b.submit(ctx, s)
		if err != nil {
			return nil, err
		}
		defer j.Close()
		jobs = append(jobs, j)
		if err := j.place(ctx); err != nil {
			return nil, err
		}
	}
	if err := b.kubectl(ctx, "", "uncordon", "--selector", corev1.LabelHostname); err != nil {
		return nil, err
	}
	for _, j := range jobs {
		if err := j.awaitStart(ctx, submitted); err != nil {
			return nil, err
		}
	}

	cut := time.Now()
	if err := b.PowerOff(ctx, nodeOf(victim)); err != nil {
		return nil, err
	}
	notReady, err := b.awaitNotReady(ctx, nodeOf(victim))
	if err != nil {
		return nil, err
	}
	var results [][]recovery
	for _, j := range jobs {
		result, err := j.awaitStep(ctx, cut, *powerPatience)
		if err != nil {
			return nil, err
		}
		result.noticed = notReady.Sub(cut)
		log.Printf("%s, power cut: %s", j.title, result)
		results = append(results, []recovery{result})
	}
	return results, nil
}

func nodeOf(index int) string { return fmt.Sprint("node-", index+1) }

// place binds the job's first two pods, which the cordon keeps from the scheduler, so that every job loses the same rank.
func (j *job) place(ctx context.Context) error {
	pods := j.bench.clientset.CoreV1().Pods(j.name)
	for index := range 2 {
		err := wait.PollUntilContextTimeout(ctx, pollInterval, startPatience, true, func(ctx context.Context) (bool, error) {
			list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: fmt.Sprint(batchv1.JobCompletionIndexAnnotation, "=", index)})
			if err != nil || len(list.Items) == 0 {
				return false, err
			}
			binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: list.Items[0].Name}, Target: corev1.ObjectReference{Name: nodeOf(index)}}
			return true, pods.Bind(ctx, binding, metav1.CreateOptions{})
		})
		if err != nil {
			return fmt.Errorf("placing pod %d of %s: %w", index, j.title, err)
		}
	}
	return nil
}

// awaitNotReady returns when the node turned NotReady, rounded down to a second.
func (b *bench) awaitNotReady(ctx context.Context, name string) (since time.Time, err error) {
	err = wait.PollUntilContextTimeout(ctx, pollInterval, *nodeGrace+time.Minute, true, func(ctx context.Context) (bool, error) {
		node, err := b.clientset.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
		})
		if i >= 0 {
			since = node.Status.Conditions[i].LastTransitionTime.Time
		}
		return i >= 0, nil
	})
	if err != nil {
		return since, fmt.Errorf("waiting for %s to turn NotReady: %w", name, err)
	}
	return since, nil
}
