package scenario

import (
	"encoding/json"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
)

// Exit ends a simulated pod with a code and the end of a log. Its program is said to have run for a
// minute, which is too long for a crash loop, and too short for a launcher's wait for its peers.
func Exit(pod *corev1.Pod, code int32, log string) {
	GinkgoHelper()
	now := time.Now()
	ended := &corev1.ContainerStateTerminated{
		ExitCode: code, Reason: "Error", Message: log, StartedAt: metav1.NewTime(now.Add(-time.Minute)), FinishedAt: metav1.NewTime(now),
	}
	if code == 0 {
		ended.Reason = "Completed"
	}
	Terminate(pod, ended)
}

// Terminate ends all containers of a simulated pod in this way.
func Terminate(pod *corev1.Pod, ended *corev1.ContainerStateTerminated) {
	GinkgoHelper()
	status := corev1.PodStatus{Phase: corev1.PodFailed, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}}
	if ended.ExitCode == 0 {
		status.Phase = corev1.PodSucceeded
	}
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses,
			corev1.ContainerStatus{Name: container.Name, Image: container.Image, State: corev1.ContainerState{Terminated: ended}})
	}
	SetStatus(pod, status)
}

// SetStatus merges a status into that of a simulated pod or node.
func SetStatus(object client.Object, status any) {
	GinkgoHelper()
	patch, err := json.Marshal(map[string]any{"status": status})
	Expect(err).NotTo(HaveOccurred())
	Expect(Client.Status().Patch(Ctx, object, client.RawPatch(types.StrategicMergePatchType, patch))).To(Succeed())
}

// Finish has every running pod of a simulated job exit 0.
func (j *Job) Finish() {
	GinkgoHelper()
	for _, pod := range j.LivePods() {
		if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			Exit(pod, 0, "")
		}
	}
}

// Age has a simulated pod's program run for a minute already, so that what ends it is no crash loop.
func Age(pod *corev1.Pod) *corev1.Pod {
	GinkgoHelper()
	for _, status := range pod.Status.ContainerStatuses {
		status.State.Running.StartedAt = metav1.NewTime(time.Now().Add(-time.Minute))
	}
	SetStatus(pod, corev1.PodStatus{ContainerStatuses: pod.Status.ContainerStatuses})
	return pod
}

// Evict evicts a pod as a drain does.
func Evict(pod *corev1.Pod) {
	GinkgoHelper()
	Expect(Client.SubResource("eviction").Create(Ctx, pod, &policyv1.Eviction{})).To(Succeed())
}

const holdStop = `metadata: {labels: {` + cluster.HoldStop + `: "true"}}`

// DeleteJobOf deletes a pod's Job as kubectl does, so that JobSet makes it again at once.
func DeleteJobOf(pod *corev1.Pod) {
	GinkgoHelper()
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: metav1.GetControllerOf(pod).Name}}
	Expect(Client.Delete(Ctx, job, client.PropagationPolicy(metav1.DeletePropagationBackground))).To(Succeed())
}

// HoldStop makes a simulated pod take its time when it is told to stop, until the test has it Exit or
// calls LetStop.
func HoldStop(pod *corev1.Pod) {
	GinkgoHelper()
	Patch(pod, holdStop)
}

// LetStop undoes HoldStop.
func LetStop(pod *corev1.Pod) {
	GinkgoHelper()
	Expect(client.IgnoreNotFound(TryPatch(pod, `metadata: {labels: {`+cluster.HoldStop+`: null}}`))).To(Succeed())
}

// FailPodsOn crashes the job's running pods on a node, as a broken GPU would, and returns the job's status.
func (j *Job) FailPodsOn(node string) api.TrainJobStatus {
	GinkgoHelper()
	for _, pod := range j.LivePods() {
		if pod.Spec.NodeName == node && pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			Exit(pod, 1, "CUDA error: uncorrectable ECC error encountered")
		}
	}
	return j.Status()
}

// pool is the label and the taint that keep a namespace's own nodes to itself.
const pool = "test.trainyard.dev/pool"

// OnOwnNodes is the placement, as YAML fields, that runs pods on the nodes of AddNode.
const OnOwnNodes = `nodeSelector: {` + pool + `: NAMESPACE}, tolerations: [{key: ` + pool + `, operator: Exists}]`

// AddNode adds a simulated node for the pods of this spec that are OnOwnNodes. adjust may be nil.
func (n Namespace) AddNode(name string, adjust func(*corev1.Node)) *corev1.Node {
	GinkgoHelper()
	node := cluster.SimulatedNode(string(n) + "-" + name)
	node.Labels[pool] = string(n)
	node.Spec.Taints = []corev1.Taint{{Key: pool, Effect: corev1.TaintEffectNoSchedule}}
	if adjust != nil {
		adjust(node)
	}
	Expect(Client.Create(Ctx, node)).To(Succeed())
	DeferCleanup(func() { Expect(client.IgnoreNotFound(Client.Delete(Ctx, node))).To(Succeed()) })
	Eventually(func(g Gomega) {
		g.Expect(Client.Get(Ctx, client.ObjectKeyFromObject(node), node)).To(Succeed())
		g.Expect(node.Status.Conditions).To(ContainElement(And(HaveField("Type", corev1.NodeReady), HaveField("Status", corev1.ConditionTrue))))
		g.Expect(node.Spec.Taints).NotTo(ContainElement(HaveField("Key", corev1.TaintNodeNotReady)))
	}).Should(Succeed())
	return node
}

// Silence cuts a simulated node's power: its pods stay as they are, and it goes on looking Ready.
func Silence(node string) {
	GinkgoHelper()
	stopKubelet(node)
	Patch(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, "spec: {unschedulable: true}")
}

func stopKubelet(node string) {
	GinkgoHelper()
	var pods corev1.PodList
	Expect(Client.List(Ctx, &pods, client.MatchingFields{"spec.nodeName": node})).To(Succeed())
	// kwok may take a moment to let go of the node.
	for i := range pods.Items {
		Expect(client.IgnoreNotFound(TryPatch(&pods.Items[i], holdStop))).To(Succeed())
	}
	Patch(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, `metadata: {labels: {`+cluster.Simulated+`: null}}`)
}

// MarkNotReady does to a silent node what the node controller does after its grace period.
func MarkNotReady(node string) {
	GinkgoHelper()
	SetReadiness(node, corev1.ConditionUnknown, time.Now())
}

// SetReadiness sets the Ready condition of a node that kwok has let go of.
func SetReadiness(node string, status corev1.ConditionStatus, since time.Time) {
	GinkgoHelper()
	SetStatus(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, map[string]any{"conditions": []corev1.NodeCondition{{
		Type: corev1.NodeReady, Status: status, Reason: "SetByTest", LastTransitionTime: metav1.NewTime(since),
	}}})
}
