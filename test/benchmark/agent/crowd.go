//go:build benchmark

package main

import (
	"context"
	"fmt"
	"log"
	"strings"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/agent/rpc"
)

// crowd is the agents of all simulated pods. They run in this process.
type crowd []*simulatedAgent

// simulatedAgent is the agent's own client, for a program that has no news.
type simulatedAgent struct {
	rpc.Client
	// answered is when a controller last did, which it does once on each new connection.
	answered atomic.Pointer[time.Time]
}

// newCrowd gives an agent what it would find in its pod: the endpoint in its command, and a token that is bound to the pod.
func newCrowd(ctx context.Context, s *stage) (crowd, error) {
	var pods corev1.PodList
	if err := s.client.List(ctx, &pods, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	agents := make(crowd, len(pods.Items))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, pod := range pods.Items {
		group.Go(func() error {
			token, err := requestToken(ctx, s, &pod)
			a := &simulatedAgent{}
			a.Endpoint = rpc.Endpoint{Address: agentFlag(&pod, "--controller="), Certificate: agentFlag(&pod, "--controller-certificate=")}
			a.Token = func() (string, error) { return token, nil }
			a.Pulse = func() protocol.Report { return protocol.Report{} }
			a.Obey = func(protocol.Orders) { a.answered.Store(new(time.Now())) }
			agents[i] = a
			return err
		})
	}
	return agents, group.Wait()
}

func agentFlag(pod *corev1.Pod, prefix string) string {
	for _, arg := range pod.Spec.Containers[0].Command {
		if value, found := strings.CutPrefix(arg, prefix); found {
			return value
		}
	}
	return ""
}

func requestToken(ctx context.Context, s *stage, pod *corev1.Pod) (string, error) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Spec.ServiceAccountName}}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences:      []string{protocol.TokenAudience},
		BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
	}}
	err := s.client.SubResource("token").Create(ctx, account, request)
	return request.Status.Token, err
}

// run starts all agents at once. They stop with the context.
func (c crowd) run(ctx context.Context) {
	for _, a := range c {
		go a.Run(ctx)
	}
}

// awaitConnected waits until every agent has a connection that began after a moment, and returns when the last got its own.
func (c crowd) awaitConnected(ctx context.Context, moment time.Time) (last time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	logged := time.Now()
	err = await(ctx, fmt.Sprint(len(c), " agents to connect"), pollInterval, func() (bool, error) {
		missing := map[string]int{}
		for _, a := range c {
			if problem, answered := a.Problem(), a.answered.Load(); problem != nil || answered == nil || answered.Before(moment) {
				missing[lo.LastOrEmpty(strings.Split(fmt.Sprint(problem), ": "))]++
			} else if answered.After(last) {
				last = *answered
			}
		}
		if time.Since(logged) > 5*time.Second {
			log.Printf("Not connected yet, by their last error: %v", missing)
			logged = time.Now()
		}
		return len(missing) == 0, nil
	})
	return last, err
}
