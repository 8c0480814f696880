package chaos_test

import (
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// mishaps each return the number of restarts that they cost.
var mishaps = map[string]func(*story) int{
	"a process crashes": func(s *story) int {
		scenario.Exit(s.aboutToCrash(1), 1, "crashed")
		return 1
	},
	"a pod is drained": func(s *story) int {
		scenario.Evict(s.Pod(s.role, 1))
		return 1
	},
	"a pod is deleted": func(s *story) int {
		mustDelete(s.Pod(s.role, 1))
		return 1
	},
	"a pod is deleted by force": func(s *story) int {
		mustDelete(s.Pod(s.role, 1), client.GracePeriodSeconds(0))
		return 1
	},
	"the JobSet is deleted": func(s *story) int {
		mustDelete(s.JobSet(), client.PropagationPolicy(metav1.DeletePropagationBackground))
		return 1
	},
	"a restart is asked for": func(s *story) int {
		s.Patch(fmt.Sprintf(`metadata: {annotations: {%s: "%d"}}`, api.RestartAnnotation, s.restarts))
		return 1
	},
	"it is suspended and resumed": func(s *story) int {
		s.Patch("spec: {suspend: true}")
		s.Await(api.PhaseSuspended)
		s.Patch("spec: {suspend: false}")
		return 0
	},
	"a Job is deleted": func(s *story) int {
		pods := s.rolePods()
		scenario.DeleteJobOf(s.Pod(s.role, 1))
		return s.costOfLosing(pods)
	},
	"its node vanishes": func(s *story) int {
		node := s.Pod(s.role, 1).Spec.NodeName
		pods := slices.DeleteFunc(s.rolePods(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != node })
		old := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}
		scenario.Patch(old, "spec: {unschedulable: true}")
		s.addNode()
		s.awaitScheduler()
		scenario.Silence(node)
		mustDelete(old)
		return s.costOfLosing(pods)
	},
}

// queueMishaps are further mishaps, for jobs in a queue.
var queueMishaps = map[string]func(*story) int{
	"its Workload is deleted": func(s *story) int {
		attempt := s.Status().Attempt.Number
		mustDelete(s.Workload())
		Eventually(s.Status).Should(HaveField("Attempt.Number", BeNumerically(">", attempt)), s.Name)
		return 0
	},
	// It writes what Kueue would. An urgent job would have Kueue choose the victims, among other stories too.
	"its Workload is preempted": func(s *story) int {
		attempt := s.Status().Attempt.Number
		Eventually(func() error {
			workload := s.Workload()
			meta.SetStatusCondition(&workload.Status.Conditions, metav1.Condition{
				Type: kueue.WorkloadEvicted, Status: metav1.ConditionTrue, Reason: kueue.WorkloadEvictedByPreemption, Message: "Preempted for another",
			})
			return scenario.Client.Status().Update(scenario.Ctx, workload)
		}).Should(Succeed(), s.Name)
		Eventually(s.Status).Should(HaveField("Attempt.Number", BeNumerically(">", attempt)), s.Name)
		return 0
	},
}

// twinMishaps are for the other jobs, since no quota covers a twin.
var twinMishaps = map[string]func(*story) int{
	// The Job controller makes a twin if the reply to a pod's creation is lost. It then removes its finalizer from either, and deletes that.
	"a pod is deleted for its twin": func(s *story) int {
		pod, job := s.Pod(s.role, 1), &batchv1.Job{}
		Expect(s.Namespace.Get(metav1.GetControllerOf(pod).Name, job)).To(Succeed())
		twin := &corev1.Pod{Spec: job.Spec.Template.Spec, ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, GenerateName: pod.GenerateName, Labels: pod.Labels, OwnerReferences: pod.OwnerReferences,
			Annotations: job.Spec.Template.Annotations, Finalizers: []string{batchv1.JobTrackingFinalizer},
		}}
		metav1.SetMetaDataAnnotation(&twin.ObjectMeta, batchv1.JobCompletionIndexAnnotation, "1")
		Expect(scenario.Client.Create(scenario.Ctx, twin)).To(Succeed())
		// The job may be restarting already, if the real Job controller has deleted the twin.
		Expect(client.IgnoreNotFound(scenario.TryPatch(pod, "metadata: {finalizers: null}"))).To(Succeed())
		Expect(client.IgnoreNotFound(scenario.Client.Delete(scenario.Ctx, pod))).To(Succeed())
		return 1
	},
}

// costOfLosing all of a role's pods is one restart. Where they restart one by one it is up to one for each,
// since an elastic job restarts all when it learns of pod 0.
func (s *story) costOfLosing(lost []*corev1.Pod) int {
	if !strings.Contains(s.spec, "scope: Pod") {
		return 1
	}
	var cost int
	Eventually(func(g Gomega) {
		pods := s.rolePods()
		g.Expect(pods).To(HaveEach(HaveField("Status.Phase", corev1.PodRunning)))
		for _, pod := range lost {
			g.Expect(pods).NotTo(ContainElement(HaveField("UID", pod.UID)))
		}
		g.Expect(pods).To(HaveLen(int(s.roleStatus().Desired)))
		cost = int(s.Status().Restarts) - s.restarts
	}).Should(Succeed(), s.Name)
	Expect(cost).To(And(BeNumerically(">=", 1), BeNumerically("<=", 3)), s.Name)
	return cost
}
