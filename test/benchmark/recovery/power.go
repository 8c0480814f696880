//go:build benchmark

package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/test/benchmark"
)

// leaseInterval is how often a kubelet renews its Lease.
const leaseInterval = 10 * time.Second

// cutPower gives each cut a cluster of its own. Two releases can't share one, and a job remembers the nodes that it has lost.
// Trainyard hears the job's other pod meanwhile, which it needs: it finds a node dead only while it hears as many others.
func cutPower(ctx context.Context, subjects []*subject, faults int) (_ results, err error) {
	var releaseSource string
	if slices.Contains(subjects, release) {
		releaseSource, err = checkOutRelease(ctx)
		defer os.RemoveAll(releaseSource)
		if err != nil {
			return nil, err
		}
	}
	return inTurns(subjects, faults, func(s *subject, round, victim int) (result recovery, err error) {
		err = onStage(ctx, realNodes(0), func(st *stage) error {
			operator := *st
			if s == release {
				// Its own scripts build and install it, into the cluster that ours have started.
				operator.Cluster = new(*st.Cluster)
				operator.Root = releaseSource
			}
			if err := operator.startOperators(ctx, []*subject{s}); err != nil {
				return err
			}
			// How soon the node is missed depends on when it last renewed its Lease, so the cuts are spread evenly over that.
			result, err = st.cutOnce(ctx, s, victim, leaseInterval*time.Duration(2*round+1)/time.Duration(2*faults))
			return err
		})
		return result, err
	})
}

func (st *stage) cutOnce(ctx context.Context, s *subject, victim int, afterRenewal time.Duration) (result recovery, err error) {
	if _, err := st.Kubectl(ctx, "cordon", "--selector", corev1.LabelHostname); err != nil {
		return result, err
	}
	j, err := st.submit(ctx, s)
	if err != nil {
		return result, err
	}
	defer j.Close()
	for _, step := range []func(context.Context) error{
		j.place, j.awaitFirstStep, j.awaitLeastRun,
		func(ctx context.Context) error { return st.awaitLeaseAge(ctx, nodeOf(victim), afterRenewal) },
	} {
		if err := step(ctx); err != nil {
			return result, err
		}
	}
	cut := time.Now()
	if err := st.PowerOff(ctx, nodeOf(victim)); err != nil {
		return result, err
	}
	if result, err = j.awaitStep(ctx, cut, *longPatience); err != nil {
		return result, err
	}
	node, err := st.clientset.CoreV1().Nodes().Get(ctx, nodeOf(victim), metav1.GetOptions{})
	if err != nil {
		return result, err
	}
	result.beforeNotReady = result.instead == "" && !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue && c.LastTransitionTime.Time.Before(j.resumed)
	})
	return result, nil
}

func nodeOf(index int) string { return fmt.Sprint("node-", index+1) }

// place binds the job's pods to a node each, while a cordon keeps them from the scheduler, and then lifts that.
func (j *job) place(ctx context.Context) error {
	pods := j.stage.clientset.CoreV1().Pods(j.name)
	for index := range 2 {
		err := await(ctx, fmt.Sprint("pod ", index), func(ctx context.Context) (bool, error) {
			list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: fmt.Sprint(batchv1.JobCompletionIndexAnnotation, "=", index)})
			if err != nil || len(list.Items) == 0 || len(list.Items[0].Spec.SchedulingGates) > 0 {
				return false, err
			}
			binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: list.Items[0].Name}, Target: corev1.ObjectReference{Name: nodeOf(index)}}
			return true, pods.Bind(ctx, binding, metav1.CreateOptions{})
		})
		if err != nil {
			return err
		}
	}
	_, err := j.stage.Kubectl(ctx, "uncordon", "--selector", corev1.LabelHostname)
	return err
}

// awaitLeaseAge returns at the next moment when the node's Lease has that age.
func (st *stage) awaitLeaseAge(ctx context.Context, node string, age time.Duration) error {
	return await(ctx, "the Lease of "+node, func(ctx context.Context) (bool, error) {
		lease, err := st.clientset.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, node, metav1.GetOptions{})
		if err != nil || lease.Spec.RenewTime == nil {
			return false, err
		}
		// A renewal may be seen a poll late.
		left := age - time.Since(lease.Spec.RenewTime.Time)
		return left > -2*pollInterval, benchmark.Pause(ctx, left)
	})
}
