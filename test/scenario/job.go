package scenario

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Job is a TrainJob that a spec follows.
type Job struct {
	Namespace Namespace
	Name      string

	mutex  sync.Mutex
	phases []api.Phase
}

// Manifest returns a TrainJob. spec is YAML that starts in the first column, and labels are "key: value".
func Manifest(name, spec string, labels ...string) string {
	return fmt.Sprintf("apiVersion: trainyard.dev/v1alpha1\nkind: TrainJob\nmetadata: {name: %s, labels: {%s}}\nspec:\n  %s",
		name, strings.Join(labels, ", "), strings.ReplaceAll(spec, "\n", "\n  "))
}

// PatchPods returns runtimePatches that merge YAML into the pod template of the role "node".
func PatchPods(template string) string {
	return "runtimePatches: [{manager: example.com/test, trainingRuntimeSpec: {template: {spec: {replicatedJobs: " +
		"[{name: node, template: {spec: {template: " + template + "}}}]}}}}]\n"
}

// Submit applies a Manifest, and follows the job.
func (n Namespace) Submit(name, spec string, labels ...string) *Job {
	GinkgoHelper()
	job := n.Follow(name)
	n.Apply(Manifest(name, spec, labels...))
	return job
}

// Follow follows a job that is about to be created.
func (n Namespace) Follow(name string) *Job {
	GinkgoHelper()
	j := &Job{Namespace: n, Name: name}
	n.Watch(&api.TrainJobList{}, func(object client.Object, _ bool) error {
		job := object.(*api.TrainJob)
		phase := job.Status.Phase
		if job.Name != name || phase == "" {
			return nil
		}
		j.mutex.Lock()
		defer j.mutex.Unlock()
		j.phases = slices.Compact(append(j.phases, phase))
		return nil
	})
	return j
}

// Phases returns every phase that the job has been seen in, in order.
func (j *Job) Phases() []api.Phase {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return slices.Clone(j.phases)
}

// Object returns the job with only its name filled in.
func (j *Job) Object() *api.TrainJob {
	return &api.TrainJob{ObjectMeta: metav1.ObjectMeta{Namespace: string(j.Namespace), Name: j.Name}}
}

// Get reads the job.
func (j *Job) Get() *api.TrainJob {
	GinkgoHelper()
	job := &api.TrainJob{}
	Expect(j.Namespace.Get(j.Name, job)).To(Succeed())
	return job
}

// Status reads the job's status.
func (j *Job) Status() api.TrainJobStatus { return j.Get().Status }

// Condition reads one of the job's conditions, or returns an empty one.
func (j *Job) Condition(kind string) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(j.Status().Conditions, kind), metav1.Condition{})
}

// Await waits until the job is in a phase, and its status satisfies the matchers, and returns that status.
// It gives up at once if the job ends in another phase.
func (j *Job) Await(phase api.Phase, matchers ...OmegaMatcher) api.TrainJobStatus {
	GinkgoHelper()
	var status api.TrainJobStatus
	Eventually(func(g Gomega) {
		job := j.Get()
		if status = job.Status; status.Phase.Final() && status.Phase != phase {
			StopTrying(fmt.Sprintf("%s ended as %s, not %s: %s", j.Name, status.Phase, phase, status.Message)).Now()
		}
		g.Expect(status.ObservedGeneration).To(Equal(job.Generation))
		g.Expect(status.Phase).To(Equal(phase), "%s: %s", j.Name, status.Message)
		g.Expect(status).To(And(matchers...), j.Name)
	}).Should(Succeed())
	return status
}

// Saying matches a status, or a condition, whose message holds the text.
func Saying(text string) OmegaMatcher { return HaveField("Message", ContainSubstring(text)) }

// Because matches a status, or a condition, with that reason.
func Because(reason string) OmegaMatcher { return HaveField("Reason", reason) }

// Restarted matches a status with that many restarts.
func Restarted(times int) OmegaMatcher { return HaveField("Restarts", BeEquivalentTo(times)) }

// InAttempt matches a status whose attempt has that number.
func InAttempt(number int) OmegaMatcher { return HaveField("Attempt.Number", BeEquivalentTo(number)) }

// OnNodes matches a status with that many running nodes, and no more wanted.
func OnNodes(nodes int) OmegaMatcher {
	return HaveField("NodesSummary", fmt.Sprintf("%d/%d", nodes, nodes))
}

// Patch applies a merge patch, written in YAML.
func (j *Job) Patch(patch string) {
	GinkgoHelper()
	Patch(j.Object(), patch)
}

// Suspend suspends the job, and waits until its pods are gone.
func (j *Job) Suspend() {
	GinkgoHelper()
	j.Patch("spec: {suspend: true}")
	j.Await(api.PhaseSuspended, Because("Suspended"))
}

// Scale sets the job's size through the scale subresource, as `kubectl scale` does.
func (j *Job) Scale(nodes int) {
	GinkgoHelper()
	j.Namespace.Kubectl("scale", "trainjob", j.Name, "--replicas", strconv.Itoa(nodes))
}

// JobSet reads the job's JobSet, or returns nil.
func (j *Job) JobSet() *jobset.JobSet {
	GinkgoHelper()
	set := &jobset.JobSet{}
	if err := j.Namespace.Get(j.Name, set); err != nil {
		Expect(client.IgnoreNotFound(err)).To(Succeed())
		return nil
	}
	return set
}

// Pods lists all of the job's pods.
func (j *Job) Pods() []*corev1.Pod {
	GinkgoHelper()
	var list corev1.PodList
	Expect(Client.List(Ctx, &list, j.Namespace.In(), client.MatchingLabels{api.JobNameLabel: j.Name})).To(Succeed())
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	return pods
}

// LivePods lists those of the job's pods that are Live.
func (j *Job) LivePods() []*corev1.Pod {
	return slices.DeleteFunc(j.Pods(), func(pod *corev1.Pod) bool { return !Live(pod) })
}

// Pod waits until a role's pod of that index is running, and returns it.
func (j *Job) Pod(role string, index int) *corev1.Pod {
	GinkgoHelper()
	return j.AwaitPod(role, index, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning && Live(pod) })
}

// AwaitPod waits for a role's pod of that index which is not being deleted and matches, and returns it.
func (j *Job) AwaitPod(role string, index int, match func(*corev1.Pod) bool) *corev1.Pod {
	GinkgoHelper()
	var found *corev1.Pod
	Eventually(func() *corev1.Pod {
		for _, pod := range j.Pods() {
			if pod.Labels[jobset.ReplicatedJobNameKey] == role && pod.Annotations[batchv1.JobCompletionIndexAnnotation] == strconv.Itoa(index) &&
				pod.DeletionTimestamp == nil && match(pod) {
				found = pod
			}
		}
		return found
	}).ShouldNot(BeNil(), "%s has no such pod %d in role %s", j.Name, index, role)
	return found
}

// Events lists the job's events as "REASON: MESSAGE".
func (j *Job) Events() []string {
	GinkgoHelper()
	var events corev1.EventList
	Expect(Client.List(Ctx, &events, j.Namespace.In(), client.MatchingFields{"involvedObject.kind": api.TrainJobKind, "involvedObject.name": j.Name})).To(Succeed())
	var lines []string
	for _, event := range events.Items {
		lines = append(lines, event.Reason+": "+event.Message)
	}
	return lines
}

// Log reads a real pod's log.
func Log(pod *corev1.Pod) (string, error) {
	text, err := Clientset.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(Ctx)
	return string(text), err
}
