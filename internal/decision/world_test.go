package decision_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/trainyard-dev/trainyard/internal/cause"
	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
)

var chain = plugins.Default(plugins.Options{})

const (
	workers = `{name: worker, template: {metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}},
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: node, image: train}]}}}}}`
	servers = `{name: ps, template: {spec: {parallelism: 2, template: {spec: {restartPolicy: Never, containers: [{name: node, image: serve}]}}}}}`

	// Every role of these runtimes has two pods.
	twoRoles = `{mlPolicy: {numNodes: 2}, template: {spec: {replicatedJobs: [` + workers + `,` + servers + `]}}}`
	torch    = `{mlPolicy: {numNodes: 2, torch: {}}, template: {spec: {replicatedJobs: [` + workers + `]}}}`

	// A node turns NotReady noticeTime after it dies, and is lost grace after that.
	noticeTime = 50 * time.Second
	grace      = 10 * time.Second
)

// world is one job in a simulated cluster, with a controller that does what Decide says.
type world struct {
	cluster
	memory
	t       testing.TB
	chain   framework.Chain
	job     *api.TrainJob
	runtime *plan.Runtime
	plan    *plan.Plan
	// input holds the parts of Decide's input that tests set.
	input decision.Input
	// agents is nil if the controller serves none.
	agents *agents
	// lagging is set while the controller's caches may be behind.
	lagging bool

	// companions counts those that the last attempt was built with, until they are deleted.
	companions int
	// reminded counts the patches of Jobs.
	reminded int
	phases   []api.Phase
	events   []explain.Event
	starts   map[string]int
	deleted  bool
	history  []string
}

// newWorld applies a job, whose spec is given as the inside of a YAML mapping. Nothing has run yet.
func newWorld(t testing.TB, runtime, spec string) *world {
	t.Helper()
	w := &world{t: t, chain: chain, job: &api.TrainJob{}, runtime: &plan.Runtime{Name: "test"}, starts: map[string]int{}}
	w.cluster = cluster{
		now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), termCode: 143, onStart: w.checkStart, lastWords: w.onStop,
		dead: map[string]bool{}, diedAt: map[string]time.Time{}, down: map[string]observed.DownNode{},
	}
	w.input = decision.Input{JobSetResizes: true, LostNodes: decision.LostNodePolicy{Grace: grace, ForceDelete: true}}
	w.job.Name = "demo"
	if err := yaml.UnmarshalStrict([]byte(runtime), &w.runtime.Spec); err != nil {
		t.Fatal(err)
	}
	w.edit(spec)
	return w
}

// running returns a world whose job has been training for a minute.
func running(t testing.TB, runtime, spec string) *world {
	t.Helper()
	w := newWorld(t, runtime, spec)
	w.wait(time.Minute)
	w.expect(api.PhaseRunning, 0)
	return w
}

// edit lays fields over the job's spec.
func (w *world) edit(spec string) {
	w.t.Helper()
	w.logf("edit: %s", spec)
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &w.job.Spec); err != nil {
		w.t.Fatal(err)
	}
	w.plan = w.chain.Plan(w.job, w.runtime)
	if err := w.plan.Faults.Err(); err != nil {
		w.t.Fatal(err)
	}
	w.version++
}

func (w *world) annotate(key, value string) {
	w.logf("annotate: %s=%s", key, value)
	metav1.SetMetaDataAnnotation(&w.job.ObjectMeta, key, value)
	w.version++
}

func (w *world) setQueue(queue decision.Queue) {
	w.input.Queue = &queue
	w.version++
}

func (w *world) status() *api.TrainJobStatus { return &w.job.Status }

func (w *world) controllers() []func() {
	if w.managerAway {
		return []func(){w.runJobSetController, w.runKubelets}
	}
	return []func(){w.collectGarbage, w.runJobSetController, w.runJobController, w.runKubelets, w.runAgents, w.deliverReports}
}

// runWithoutTrainyard lets the cluster go on unobserved, and then starts a controller that remembers nothing.
func (w *world) runWithoutTrainyard() {
	for range 10 {
		for _, run := range w.controllers() {
			run()
		}
	}
	w.crash()
}

// settle runs everything until nothing changes. As in a cluster, only a change or a timer wakes Trainyard.
func (w *world) settle() {
	w.t.Helper()
	for range 200 {
		version := w.version
		w.noticeSilence()
		for _, run := range w.controllers() {
			if w.decided != w.version || !w.due.IsZero() && !w.due.After(w.now) {
				w.watchPods()
				w.watchParents()
				w.reconcile(func() bool { return true })
			}
			run()
		}
		if w.version == version {
			return
		}
	}
	w.fatalf("the world doesn't come to rest")
}

func (w *world) wait(duration time.Duration) {
	w.t.Helper()
	w.settle()
	for end := w.now.Add(duration); w.now.Before(end); w.settle() {
		w.now = w.now.Add(min(jobBackoff, end.Sub(w.now)))
		if !w.due.IsZero() && w.due.Before(w.now) {
			w.now = w.due
		}
	}
}

func (w *world) runningPods() []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(w.pods), func(pod *corev1.Pod) bool {
		return pod.Status.Phase != corev1.PodRunning || w.dead[pod.Spec.NodeName]
	})
}

func (w *world) pod(role string, index int32) *corev1.Pod {
	w.t.Helper()
	for _, pod := range w.runningPods() {
		if roleOf(pod) == role && indexOf(pod) == index {
			return pod
		}
	}
	w.fatalf("%s %d is not running", role, index)
	return nil
}

func (w *world) exit(role string, index, code int32) {
	w.t.Helper()
	w.terminate(w.pod(role, index), code, "Error", "loading\nthe last words\n")
	w.settle()
}

func (w *world) preempt(pod *corev1.Pod) {
	pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: "PreemptionByScheduler", LastTransitionTime: w.stamp(),
	})
	w.deletePod(pod, 30)
}

// evictByKubelet ends a pod as the recordings in testdata show: it is marked only once its container has exited.
func (w *world) evictByKubelet(pod *corev1.Pod, message string) {
	w.terminate(pod, w.termCode, "Error", "")
	w.now = w.now.Add(time.Second)
	pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: "TerminationByKubelet", Message: message,
		LastTransitionTime: w.stamp(),
	})
	if w.termCode != 0 {
		pod.Status.Reason, pod.Status.Message = "Evicted", message
	}
	w.podEvents = w.podEvents[:len(w.podEvents)-1]
	w.changed(pod)
}

func (w *world) powerOff(pod *corev1.Pod) {
	w.dead[pod.Spec.NodeName], w.diedAt[pod.Spec.NodeName] = true, w.now
}

func (w *world) turnNotReady(pod *corev1.Pod) {
	w.down[pod.Spec.NodeName] = observed.DownNode{Since: w.now}
	w.version++
}

func (w *world) loseNode(pod *corev1.Pod) {
	w.powerOff(pod)
	w.wait(noticeTime)
	w.turnNotReady(pod)
	w.wait(grace)
}

func (w *world) expect(phase api.Phase, restarts int32) {
	w.t.Helper()
	w.settle()
	if status := w.status(); status.Phase != phase || status.Restarts != restarts {
		w.fatalf("got %s after %d restarts, want %s after %d", status.Phase, status.Restarts, phase, restarts)
	}
}

func (w *world) expectMessage(part string) {
	w.t.Helper()
	if !strings.Contains(w.status().Message, part) {
		w.fatalf("the message is %q, want %q in it", w.status().Message, part)
	}
}

// expectStarts checks how many pods of a role have ever started.
func (w *world) expectStarts(role string, want int) {
	w.t.Helper()
	if w.starts[role] != want {
		w.fatalf("%d pods of %s have started, want %d", w.starts[role], role, want)
	}
}

// expectBlame checks the latest entry of status.failures.
func (w *world) expectBlame(want api.Cause) api.Failure {
	const role, index = "worker", 1
	w.t.Helper()
	failures := w.status().Failures
	if len(failures) == 0 {
		w.fatalf("no failure is recorded")
	}
	last := failures[len(failures)-1]
	if last.Cause != want || last.Role != role || last.Index != index {
		w.fatalf("blamed %q (%s), want %s %d (%s)", cause.Describe(last), last.Cause, role, index, want)
	}
	return last
}

func (w *world) logf(format string, args ...any) {
	w.history = append(w.history, w.now.Format(time.TimeOnly)+" "+fmt.Sprintf(format, args...))
}

func (w *world) fatalf(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("%s\n%s", fmt.Sprintf(format, args...), strings.Join(w.history, "\n"))
}
