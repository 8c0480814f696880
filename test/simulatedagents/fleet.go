// Package simulatedagents plays the agents and the programs of simulated pods, which run nothing. Each agent uses the real
// client and a real token, so the controller can't tell it from one in a pod. The controller has to serve agents: see
// cluster.Cluster.AgentFlags.
//
// A test makes faults with an Agent's methods (faults.go), and ends by asking Fleet.Err whether two starts ever ran together.
package simulatedagents

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// maxTokenRequests keeps the start of a thousand agents from crowding out the controller's requests.
const maxTokenRequests = 8

// Options adjust a Fleet. The zero value suits jobs with the restart scope All.
type Options struct {
	// Plays says whether a pod gets an agent. By default, each does whose command names a controller.
	Plays func(*corev1.Pod) bool
	// Group names the pods whose programs restart together, among those of one job. By default, all do.
	Group func(*corev1.Pod) string
	// FindsOutput says whether a claim that was made for downloads holds anything else as a pod ends. By default, no agent can tell.
	FindsOutput func(*corev1.Pod) bool
}

// Fleet is the agents of a namespace.
type Fleet struct {
	options       Options
	clientset     kubernetes.Interface
	tokenRequests chan struct{}
	stop          context.CancelFunc
	goroutines    sync.WaitGroup

	mutex  sync.Mutex
	agents map[types.UID]*Agent
	// running holds the programs that run, by job.
	running  map[string]map[*Agent]runningProgram
	problems []error
}

// Start gives an agent to each pod of the namespace as soon as that runs, until Stop or the end of the context.
func Start(ctx context.Context, clientset kubernetes.Interface, namespace string, options Options) (*Fleet, error) {
	f := &Fleet{
		options: options, clientset: clientset, tokenRequests: make(chan struct{}, maxTokenRequests),
		agents: map[types.UID]*Agent{}, running: map[string]map[*Agent]runningProgram{},
	}
	ctx, f.stop = context.WithCancel(ctx)
	pods := coreinformers.NewPodInformer(clientset, namespace, 0, nil)
	handler, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(pod any) { f.see(ctx, pod.(*corev1.Pod)) },
		UpdateFunc: func(_, pod any) { f.see(ctx, pod.(*corev1.Pod)) },
		DeleteFunc: f.forget,
	})
	if err != nil {
		f.stop()
		return nil, err
	}
	f.goroutines.Go(func() { pods.RunWithContext(ctx) })
	if !cache.WaitForCacheSync(ctx.Done(), handler.HasSynced) {
		f.Stop()
		return nil, fmt.Errorf("listing the pods of namespace %s: %w", namespace, ctx.Err())
	}
	return f, nil
}

// Stop ends all agents, and leaves their pods as they are.
func (f *Fleet) Stop() {
	f.stop()
	f.goroutines.Wait()
}

// Of returns a pod's agent. It is nil until the pod has been seen to run, and once the pod is gone.
func (f *Fleet) Of(pod *corev1.Pod) *Agent {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.agents[pod.UID]
}

// Agents returns the agents of all pods that exist, in no order.
func (f *Fleet) Agents() []*Agent {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return slices.Collect(maps.Values(f.agents))
}

// Err tells of the times that two starts of a job have run together. It is nil if there were none.
func (f *Fleet) Err() error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return errors.Join(f.problems...)
}

func (f *Fleet) see(ctx context.Context, pod *corev1.Pod) {
	if a := f.Of(pod); a != nil {
		a.follow(pod)
		return
	}
	isPlayed := endpointOf(pod).Address != "" && (f.options.Plays == nil || f.options.Plays(pod))
	if !isPlayed || pod.Status.Phase != corev1.PodRunning || hasEnded(pod) || pod.DeletionTimestamp != nil {
		return
	}
	a := startAgent(ctx, f, pod)
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.agents[pod.UID] = a
}

func (f *Fleet) forget(object any) {
	if missed, wasMissed := object.(cache.DeletedFinalStateUnknown); wasMissed {
		object = missed.Obj
	}
	a := f.Of(object.(*corev1.Pod))
	if a == nil {
		return
	}
	a.kill()
	f.mutex.Lock()
	defer f.mutex.Unlock()
	delete(f.agents, a.Pod.UID)
}
