package decision_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// cluster simulates what stands between a JobSet and its processes: JobSet's controller, the Job
// controller, the garbage collector, the scheduler and the kubelets. Every pod gets a node of its own.
type cluster struct {
	now  time.Time
	set  *jobset.JobSet
	jobs []*batchJob
	pods []*corev1.Pod
	// dead nodes have no kubelet. down is what the control plane has noticed of that.
	dead map[string]bool
	down map[string]observed.DownNode
	// diedAt is when each dead node did. renewalsStuckSince keeps every Lease from being renewed.
	diedAt             map[string]time.Time
	renewalsStuckSince time.Time
	// termCode is what programs exit with when they are told to stop.
	termCode int32
	// full keeps all pods from being scheduled, and unplaceable, if it is set, some.
	full        bool
	unplaceable func(*corev1.Pod) bool
	// managerAway stops the Job controller and the garbage collector.
	managerAway bool

	// version rises with every change, and podEvents holds the changes that no controller has seen yet.
	version   int
	podEvents []podEvent
	onStart   func(*corev1.Pod)
	// lastWords returns the termination message of a pod that is told to stop.
	lastWords func(*corev1.Pod) string
}

type podEvent struct {
	pod  *corev1.Pod
	gone bool
}

type batchJob struct {
	batchv1.Job
	set       types.UID
	completed lifecycle.Indexes
	// failedAt is when the back-off of an index began.
	failedAt map[int32]time.Time
	// stuck means that the Job controller expects a pod that it will never hear of. A change of the Job ends that
	// once the expectation has expired.
	stuck              bool
	expectationExpires time.Time
}

const jobBackoff = 10 * time.Second

func (c *cluster) uid() types.UID {
	c.version++
	return types.UID(strconv.Itoa(c.version))
}

func (c *cluster) stamp() metav1.Time { return metav1.NewTime(c.now) }

func (c *cluster) changed(pod *corev1.Pod) {
	c.version++
	gone := pod.DeletionTimestamp != nil && *pod.DeletionGracePeriodSeconds == 0 && !tracked(pod)
	c.podEvents = append(c.podEvents, podEvent{pod.DeepCopy(), gone})
	if gone {
		c.pods = slices.DeleteFunc(slices.Clone(c.pods), func(other *corev1.Pod) bool { return other == pod })
	}
}

func tracked(pod *corev1.Pod) bool { return len(pod.Finalizers) > 0 }

func ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func roleOf(object metav1.Object) string { return object.GetLabels()[jobset.ReplicatedJobNameKey] }
func ownerOf(pod *corev1.Pod) types.UID  { return pod.OwnerReferences[0].UID }

func indexOf(pod *corev1.Pod) int32 {
	index, _ := strconv.Atoi(pod.Annotations[batchv1.JobCompletionIndexAnnotation])
	return int32(index)
}

func (c *cluster) forget(pod *corev1.Pod) {
	if tracked(pod) {
		pod.Finalizers = nil
		c.changed(pod)
	}
}

func (c *cluster) deletePod(pod *corev1.Pod, grace int64) {
	if ended(pod) || pod.Spec.NodeName == "" {
		grace = 0
	}
	if pod.DeletionTimestamp != nil && grace >= *pod.DeletionGracePeriodSeconds {
		return
	}
	asked := c.now
	if pod.DeletionTimestamp != nil {
		asked = pod.DeletionTimestamp.Add(-time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second)
	}
	pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = ptr.To(metav1.NewTime(asked.Add(time.Duration(grace)*time.Second))), &grace
	c.changed(pod)
}

func (c *cluster) terminate(pod *corev1.Pod, code int32, reason, log string) {
	state := &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason, Message: log, FinishedAt: c.stamp()}
	if statuses := pod.Status.ContainerStatuses; len(statuses) > 0 {
		state.StartedAt = statuses[0].State.Running.StartedAt
	}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: state}}}
	pod.Status.Phase = corev1.PodFailed
	if code == 0 {
		pod.Status.Phase = corev1.PodSucceeded
	}
	c.changed(pod)
}

func (c *cluster) runKubelets() {
	for _, pod := range c.pods {
		switch {
		case c.dead[pod.Spec.NodeName]:
		case pod.DeletionTimestamp != nil && !ended(pod) && pod.Spec.NodeName != "":
			c.terminate(pod, c.termCode, "Error", c.lastWords(pod))
		case pod.DeletionTimestamp != nil:
			c.deletePod(pod, 0)
		case len(pod.Spec.SchedulingGates) > 0 || pod.Status.Phase != corev1.PodPending:
		case c.full && len(pod.Status.Conditions) == 0:
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "0/2 nodes fit"}}
			c.changed(pod)
		case c.full, c.unplaceable != nil && c.unplaceable(pod):
		case pod.Spec.NodeName == "":
			pod.Spec.NodeName = "node-" + string(pod.UID)
			c.changed(pod)
		default:
			c.onStart(pod)
			pod.Status = corev1.PodStatus{
				Phase:             corev1.PodRunning,
				PodIP:             "ip-" + string(pod.UID),
				Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
				ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: c.stamp()}}}},
			}
			c.changed(pod)
		}
	}
}

func (j *batchJob) is(kind batchv1.JobConditionType) bool {
	return slices.ContainsFunc(j.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == kind })
}

func (c *cluster) mark(job *batchJob, kind batchv1.JobConditionType) {
	if !job.is(kind) {
		job.Status.Conditions = append(job.Status.Conditions, batchv1.JobCondition{Type: kind, Status: corev1.ConditionTrue})
		c.version++
	}
}

func (c *cluster) podsOf(job *batchJob) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(c.pods), func(pod *corev1.Pod) bool { return ownerOf(pod) != job.UID })
}

func (c *cluster) retire(job *batchJob) {
	if job.DeletionTimestamp == nil {
		job.DeletionTimestamp = ptr.To(c.stamp())
		c.version++
	}
}

func (c *cluster) removeJob(job *batchJob) {
	c.jobs = slices.DeleteFunc(slices.Clone(c.jobs), func(other *batchJob) bool { return other == job })
	c.version++
}

func (c *cluster) collectGarbage() {
	for _, job := range c.jobs {
		if c.set == nil || job.set != c.set.UID || job.DeletionTimestamp != nil && len(c.podsOf(job)) == 0 {
			c.removeJob(job)
		}
	}
	for _, pod := range c.pods {
		if !slices.ContainsFunc(c.jobs, func(job *batchJob) bool { return job.UID == ownerOf(pod) && job.DeletionTimestamp == nil }) {
			c.deletePod(pod, 30)
			c.forget(pod)
		}
	}
}

func (c *cluster) runJobController() {
	for _, job := range c.jobs {
		if job.DeletionTimestamp == nil && !job.stuck {
			c.syncJob(job)
		}
	}
}

func (c *cluster) syncJob(job *batchJob) {
	size, suspended := *job.Spec.Parallelism, ptr.Deref(job.Spec.Suspend, false)
	active, failed := map[int32]bool{}, map[int32]*corev1.Pod{}
	for _, pod := range c.podsOf(job) {
		switch index := indexOf(pod); {
		case tracked(pod) && pod.Status.Phase == corev1.PodSucceeded && index < size:
			job.completed.Add(index)
			job.Status.CompletedIndexes = job.completed.String()
			c.forget(pod)
		case index >= size || suspended || job.is(batchv1.JobFailed) || job.completed.Has(index):
			c.forget(pod)
			if !ended(pod) {
				c.deletePod(pod, 30)
			}
		case !ended(pod) && pod.DeletionTimestamp == nil:
			active[index] = true
		case tracked(pod):
			failed[index] = pod
		}
	}
	switch {
	case job.is(batchv1.JobFailed) || job.is(batchv1.JobComplete):
	case len(failed) > 0 && job.Spec.BackoffLimitPerIndex == nil:
		c.mark(job, batchv1.JobFailed)
	case job.completed.Len() >= size:
		c.mark(job, batchv1.JobComplete)
	case suspended:
		c.mark(job, batchv1.JobSuspended)
	default:
		for index := range size {
			if !active[index] && !job.completed.Has(index) {
				c.fill(job, index, failed[index])
			}
		}
	}
}

// fill creates the pod of an index. A failed pod keeps its finalizer until its back-off is over.
func (c *cluster) fill(job *batchJob, index int32, failed *corev1.Pod) {
	failures := "0"
	if failed != nil {
		if job.failedAt[index].IsZero() {
			job.failedAt[index] = c.now
		}
		if c.now.Sub(job.failedAt[index]) < jobBackoff {
			return
		}
		failures = "1"
		defer c.forget(failed)
	}
	delete(job.failedAt, index)
	uid, template := c.uid(), &job.Spec.Template.Spec
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprintf("%s-%d-%s", job.Name, index, uid), UID: uid, Labels: job.Labels, CreationTimestamp: c.stamp(),
			Annotations: map[string]string{
				batchv1.JobCompletionIndexAnnotation: strconv.Itoa(int(index)), batchv1.JobIndexFailureCountAnnotation: failures,
			},
			Finalizers:      []string{batchv1.JobTrackingFinalizer},
			OwnerReferences: []metav1.OwnerReference{{UID: job.UID, Controller: ptr.To(true)}},
		},
		Spec: corev1.PodSpec{
			RestartPolicy: template.RestartPolicy, SchedulingGates: template.SchedulingGates, Affinity: template.Affinity, InitContainers: template.InitContainers,
		},
		Status: corev1.PodStatus{Phase: corev1.PodPending},
	}
	c.pods = append(c.pods, pod)
	c.changed(pod)
}

func (c *cluster) runJobSetController() {
	set := c.set
	if set == nil {
		return
	}
	restarts := strconv.Itoa(int(set.Status.Restarts))
	finished := slices.ContainsFunc(set.Status.Conditions, func(c metav1.Condition) bool { return c.Type != string(jobset.JobSetSuspended) })
	complete, failed := map[string]int32{}, false
	for _, job := range c.jobs {
		switch {
		case job.set != set.UID:
		case job.Labels[plan.JobSetRestartsKey] != restarts, finished && !job.is(batchv1.JobComplete) && !job.is(batchv1.JobFailed):
			c.retire(job)
		case job.is(batchv1.JobComplete):
			complete[roleOf(job)]++
		case job.is(batchv1.JobFailed):
			failed = true
		}
	}
	mark := func(kind jobset.JobSetConditionType, reason string) {
		if meta.SetStatusCondition(&set.Status.Conditions,
			metav1.Condition{Type: string(kind), Status: metav1.ConditionTrue, Reason: reason, LastTransitionTime: c.stamp()}) {
			c.version++
		}
	}
	switch {
	case finished:
	case failed && set.Spec.FailurePolicy != nil && set.Status.Restarts < set.Spec.FailurePolicy.MaxRestarts:
		set.Status.Restarts++
		c.version++
	case failed:
		mark(jobset.JobSetFailed, "FailedJobs")
	case succeeds(set, complete):
		mark(jobset.JobSetCompleted, "AllJobsCompleted")
	default:
		for i := range set.Spec.ReplicatedJobs {
			role := &set.Spec.ReplicatedJobs[i]
			if !slices.ContainsFunc(role.DependsOn, func(d jobset.DependsOn) bool { return complete[d.Name] == 0 }) {
				c.syncRole(role, restarts)
			}
		}
		if ptr.Deref(set.Spec.Suspend, false) {
			mark(jobset.JobSetSuspended, "SuspendedJobs")
		}
	}
}

func succeeds(set *jobset.JobSet, complete map[string]int32) bool {
	policy := ptr.Deref(set.Spec.SuccessPolicy, jobset.SuccessPolicy{})
	var done, wanted int32
	for _, role := range set.Spec.ReplicatedJobs {
		if len(policy.TargetReplicatedJobs) == 0 || slices.Contains(policy.TargetReplicatedJobs, role.Name) {
			done, wanted = done+complete[role.Name], wanted+role.Replicas
		}
	}
	return done == wanted || done > 0 && policy.Operator == jobset.OperatorAny
}

func (c *cluster) syncRole(role *jobset.ReplicatedJob, restarts string) {
	for replica := range int(role.Replicas) {
		name := strings.Join([]string{c.set.Name, role.Name, strconv.Itoa(replica)}, "-")
		i := slices.IndexFunc(c.jobs, func(job *batchJob) bool { return job.Name == name })
		if i < 0 {
			job := &batchJob{set: c.set.UID, failedAt: map[int32]time.Time{}}
			job.Name, job.UID, job.Labels, job.Spec = name, c.uid(), maps.Clone(role.Template.Labels), role.Template.Spec
			job.Labels[jobset.ReplicatedJobNameKey], job.Labels[jobset.JobIndexKey] = role.Name, strconv.Itoa(replica)
			job.Labels[plan.JobSetRestartsKey] = restarts
			i, c.jobs = len(c.jobs), append(c.jobs, job)
		}
		if job := c.jobs[i]; job.set == c.set.UID && (job.Spec.Suspend != c.set.Spec.Suspend || job.Spec.Parallelism != role.Template.Spec.Parallelism) {
			job.Spec.Suspend, job.Spec.Parallelism = c.set.Spec.Suspend, role.Template.Spec.Parallelism
			c.version++
		}
	}
}
