//go:build benchmark

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/benchmark"
	"github.com/trainyard-dev/trainyard/test/cluster"
)

// subject is a controller that is measured.
type subject struct {
	name, group, process string
	install, restart     func(*bench) error
}

var (
	trainyard = subject{
		name: "Trainyard", group: api.GroupVersion.Group, process: "controller",
		install: func(b *bench) error { return b.Install(b.ctx) },
		restart: func(b *bench) error {
			// As installed, it serves agents. That gives every training pod a scheduling gate to lift, though no agent connects here.
			agents, err := b.AgentFlags(b.ctx)
			if err != nil {
				return err
			}
			return b.StartController(b.ctx, append(agents, "--metrics-bind-address="+b.metricsAddress, "--pprof-bind-address="+flags.Pprof)...)
		},
	}
	peer = subject{
		name: benchmark.Peer, group: benchmark.PeerGroup, process: benchmark.PeerProcess,
		install: func(*bench) error { return nil },
		restart: func(b *bench) error { return b.StartPeer(b.ctx) },
	}
)

const (
	namespace = "default"
	// submitters is how many clients submit jobs at once.
	submitters = 8
)

// bench is one run's cluster.
type bench struct {
	*cluster.Cluster
	ctx            context.Context
	subject        subject
	client         client.Client
	metricsAddress string
	audit          benchmark.Audit
	written        []benchmark.Request
	reads          int
}

// abort carries an error out of a work.
type abort struct{ error }

func (*bench) must(err error) {
	if err != nil {
		panic(abort{err})
	}
}

func measure(ctx context.Context, w work, s subject) (figures []figure, err error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Minute)
	defer cancel()
	b := &bench{ctx: ctx, subject: s, metricsAddress: "0"}
	if b.Cluster, err = cluster.Start(ctx, cluster.Options{Nodes: w.nodes}); err != nil {
		return nil, err
	}
	defer func() {
		cancel()
		stopErr := b.Stop(context.WithoutCancel(ctx))
		switch cause := recover().(type) {
		case nil:
			err = stopErr
		case abort:
			err = errors.Join(cause.error, stopErr)
		default:
			panic(cause)
		}
	}()
	b.audit.Path = b.AuditLog()
	b.client, err = client.New(b.Config, client.Options{})
	b.must(err)
	b.must(s.install(b))
	b.must(s.restart(b))
	b.awaitWebhook()
	return w.run(b), nil
}

// awaitWebhook waits until the API server heeds the subject's webhook, which refuses a variable that torchrun needs.
func (b *bench) awaitWebhook() {
	invalid := b.job(`trainer: {env: [{name: PET_NNODES, value: "1"}]}`)
	invalid.SetName("probe")
	b.must(wait.PollUntilContextTimeout(b.ctx, 200*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		err := b.client.Create(ctx, invalid.DeepCopy(), client.DryRunAll)
		return err != nil && strings.Contains(err.Error(), "denied the request"), nil
	}))
}

func (b *bench) kubectl(args ...string) {
	_, err := b.Kubectl(b.ctx, args...)
	b.must(err)
}

func (b *bench) pause(duration time.Duration) { b.must(benchmark.Pause(b.ctx, duration)) }

func (b *bench) jobKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: b.subject.group, Version: "v1alpha1", Kind: "TrainJob"}
}

// job returns a job on torch-distributed. fields is the rest of its spec, in YAML.
func (b *bench) job(fields string) *unstructured.Unstructured {
	job := &unstructured.Unstructured{}
	text := "spec: {runtimeRef: {name: torch-distributed}, " + strings.ReplaceAll(fields, "\n\t\t", " ") + "}"
	b.must(yaml.Unmarshal([]byte(text), &job.Object))
	// Only a job with a command gets the agent.
	b.must(unstructured.SetNestedStringSlice(job.Object, []string{"torchrun", "train.py"}, "spec", "trainer", "command"))
	job.SetGroupVersionKind(b.jobKind())
	job.SetNamespace(namespace)
	return job
}

func (b *bench) submit(prefix string, count int, fields string) {
	template := b.job(fields)
	b.inParallel(count, func(i int) error {
		job := template.DeepCopy()
		job.SetName(fmt.Sprint(prefix, "-", i))
		return b.client.Create(b.ctx, job)
	})
}

func (b *bench) inParallel(count int, do func(int) error) {
	var group errgroup.Group
	group.SetLimit(submitters)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	b.must(group.Wait())
}

func (b *bench) count(kind schema.GroupVersionKind) int {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind)
	b.must(b.client.List(b.ctx, list))
	return len(list.Items)
}

// follow shows see every version of every object of a kind, until the run ends. With metadataOnly, it shows just that.
func (b *bench) follow(kind schema.GroupVersionKind, metadataOnly bool, see func(client.Object)) {
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	informer := dynamicinformer.NewFilteredDynamicInformer(dynamic.NewForConfigOrDie(b.Config), resource, "", 0, nil, nil).Informer()
	if metadataOnly {
		informer = metadatainformer.NewFilteredMetadataInformer(metadata.NewForConfigOrDie(b.Config), resource, "", 0, nil, nil).Informer()
	}
	handler, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { see(object.(client.Object)) },
		UpdateFunc: func(_, object any) { see(object.(client.Object)) },
	})
	b.must(err)
	go informer.RunWithContext(b.ctx)
	cache.WaitForCacheSync(b.ctx.Done(), handler.HasSynced)
}

// expect returns a function that waits until so many objects have matched, and tells when the last did.
// A nil match takes any.
func (b *bench) expect(kind schema.GroupVersionKind, count int, match func(client.Object) bool) func() time.Time {
	matched, done := sets.New[string](), make(chan time.Time, 1)
	b.follow(kind, match == nil, func(object client.Object) {
		if matched.Len() < count && (match == nil || match(object)) && matched.Insert(object.GetName()).Len() == count {
			done <- time.Now()
		}
	})
	return func() (end time.Time) {
		select {
		case end = <-done:
		case <-b.ctx.Done():
			b.must(b.ctx.Err())
		}
		return end
	}
}

// condition returns the status of a job's condition, or "" if it has none of that type.
func condition(job client.Object, kind string) string {
	conditions, _, _ := unstructured.NestedSlice(job.(*unstructured.Unstructured).Object, "status", "conditions")
	for _, c := range conditions {
		if fields := c.(map[string]any); fields["type"] == kind {
			return fields["status"].(string)
		}
	}
	return ""
}

func hasCondition(kind string) func(client.Object) bool {
	return func(job client.Object) bool { return condition(job, kind) == "True" }
}

// missesItsAgents holds half a minute after a job's pods have started, since simulated ones run no agent.
func missesItsAgents(job client.Object) bool {
	return condition(job, api.ConditionAgentsConnected) == "False"
}

// phases returns a function that lists the phase in every status that has been written since the call. Finding the agents
// missing counts as a new phase, because that too is a decision, and is written at once.
func (b *bench) phases() func() []string {
	var mutex sync.Mutex
	var phases []string
	b.follow(b.jobKind(), false, func(object client.Object) {
		mutex.Lock()
		defer mutex.Unlock()
		if phase, _, _ := unstructured.NestedString(object.(*unstructured.Unstructured).Object, "status", "phase"); phase != "" {
			phases = append(phases, fmt.Sprint(phase, missesItsAgents(object)))
		}
	})
	return func() []string {
		mutex.Lock()
		defer mutex.Unlock()
		return slices.Clone(phases)
	}
}
