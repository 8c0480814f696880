//go:build e2e

package upgrade_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// story is one job: what the last release brings it to, and what then becomes of it under this one.
type story struct {
	name, outcome string
	spec          func(scenario.Namespace) string
	isQueued      bool
	before, after func(*scenario.Job)
}

func fixed(spec string) func(scenario.Namespace) string {
	return func(scenario.Namespace) string { return spec }
}

const (
	newlyShipped  = "deepspeed-distributed"
	withWorkspace = "workspace: {size: 1Gi, storageClassName: shared}\n"
	halfACPU      = "resourcesPerNode: {requests: {cpu: 500m}}"
)

func trains(job *scenario.Job) { awaitTraining(job) }

// getsTheAgent takes a job whose pods are the last release's through a crash, which gives it new ones, and on to its end.
func getsTheAgent(job *scenario.Job) {
	GinkgoHelper()
	attempt := awaitTraining(job, HaveField("Attempt.AgentImage", "")).Attempt.Number
	Expect(recovers(job, crash)).To(And(HaveField("Cause", api.CauseProcess), HaveField("Action", api.ActionRestartAll)))
	Expect(job.Status()).To(scenario.InAttempt(int(attempt) + 1))
	hasTheAgent(job)
}

// hasTheAgent takes a job whose pods are this release's through a crash, which keeps them, and on to its end.
func hasTheAgent(job *scenario.Job) {
	GinkgoHelper()
	attempt := awaitAgents(job).Attempt.Number
	Expect(recovers(job, crash)).To(And(HaveField("InPlace", true), scenario.Saying("told to crash")))
	finish(job)
	Expect(job.Status()).To(scenario.InAttempt(int(attempt)))
}

// finishesWithTheAgent is for an elastic job, which a second crash could make shrink away from a node.
func finishesWithTheAgent(job *scenario.Job, nodes int) {
	GinkgoHelper()
	awaitAgents(job, scenario.OnNodes(nodes))
	finish(job)
}

func awaitAgents(job *scenario.Job, matchers ...OmegaMatcher) api.TrainJobStatus {
	GinkgoHelper()
	status := awaitTraining(job, append(matchers, HaveField("Attempt.AgentImage", newImage))...)
	Eventually(job.Condition).WithArguments(api.ConditionAgentsConnected).Should(scenario.Because("Connected"))
	return status
}

// keepsItsClaim deletes a job, and checks that its workspace stays.
func keepsItsClaim(job *scenario.Job) {
	GinkgoHelper()
	job.Namespace.Kubectl("delete", "trainjob", job.Name, "--cascade=foreground")
	Expect(job.Namespace.Get(job.Name, job.Object())).To(MatchError(apierrors.IsNotFound, "IsNotFound"))
	Expect(claimOf(job)).To(And(HaveField("DeletionTimestamp", BeNil()), HaveField("OwnerReferences", BeEmpty())))
}

func claimOf(job *scenario.Job) *corev1.PersistentVolumeClaim {
	GinkgoHelper()
	claim := &corev1.PersistentVolumeClaim{}
	Expect(job.Namespace.Get(job.Name+"-workspace", claim)).To(Succeed())
	return claim
}

// newStories returns them in the order in which they are played.
func newStories() []story {
	return []story{
		restarting(),
		{
			name: "torchrun", outcome: "keeps its earlier failure, and gets the agent with its next crash", spec: fixed(torchrun),
			before: func(job *scenario.Job) { recovers(job, crash) }, after: getsTheAgent,
		},
		{
			name: "elastic", outcome: "replaces one pod and grows in its old attempt, which ends with pod 0",
			spec: fixed(torchrun + "runPolicy: {elastic: {policy: Manual, minNodes: 2, maxNodes: 3}}"), before: trains,
			after: func(job *scenario.Job) {
				first := job.Pod("node", 0)
				Expect(recovers(job, scenario.Evict)).To(And(HaveField("Cause", api.CauseDisruption), HaveField("Action", api.ActionRestartPod)))
				job.Scale(3)
				awaitTraining(job, scenario.OnNodes(3), scenario.InAttempt(1))
				Eventually(scenario.Log).WithArguments(first).Should(ContainSubstring("start in a group of 3"))
				Expect(job.Pod("node", 0).UID).To(Equal(first.UID))
				Expect(recovers(job, func(*corev1.Pod) { scenario.Evict(first) })).To(HaveField("Action", api.ActionRestartAll))
				finishesWithTheAgent(job, 3)
			},
		},
		{
			name: "mpi", outcome: "runs its pinned runtime, which this release has changed, in new pods", spec: fixed(mpirun),
			before: trains, after: getsTheAgent,
		},
		{
			name: "one-pod", outcome: "replaces only the pod that crashes, and gets the agent when it is restarted",
			spec: fixed(shell("numNodes: 2") + "runPolicy: {restart: {scope: Pod}}"), before: trains,
			after: func(job *scenario.Job) {
				first := job.Pod("node", 0)
				Expect(recovers(job, crash)).To(HaveField("Action", api.ActionRestartPod))
				Expect(job.Pod("node", 0).UID).To(Equal(first.UID))
				job.Patch("metadata: {annotations: {" + api.RestartAnnotation + ": now}}")
				awaitTraining(job, scenario.InAttempt(2))
				hasTheAgent(job)
			},
		},
		{
			name: "heartbeat", outcome: "is found stalled by its old liveness probe",
			spec: fixed(shell("numNodes: 1") + "runPolicy: {stallTimeoutSeconds: 30}"), before: trains,
			after: func(job *scenario.Job) {
				Expect(recovers(job, func(pod *corev1.Pod) { tell(pod, "hang") })).To(scenario.Because("Stalled"))
				hasTheAgent(job)
			},
		},
		{
			name: "auto", outcome: "stays at its size until its next attempt can be resized in place",
			spec:   fixed(shell("resourcesPerNode: {requests: {cpu: 10m}}") + "runPolicy: {elastic: {policy: Auto, minNodes: 1, maxNodes: 2}}"),
			before: func(job *scenario.Job) { awaitTraining(job, scenario.OnNodes(1)) },
			after: func(job *scenario.Job) {
				recovers(job, crash)
				finishesWithTheAgent(job, 2)
				Expect(job.Status()).To(scenario.InAttempt(2))
			},
		},
		{
			name: "own-runtime", outcome: "keeps its runtime, whose name this release has taken",
			spec: func(ns scenario.Namespace) string {
				ns.Apply(`{apiVersion: trainyard.dev/v1alpha1, kind: ClusterTrainingRuntime, metadata: {name: ` + newlyShipped + `}, spec: {template: {spec: {replicatedJobs: [
  {name: node, template: {metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}},
    spec: {template: {spec: {containers: [{name: node, image: "` + cluster.BaseImage + `", command: [sh, /app/train.sh]}]}}}}}]}}}}`)
				return specOf(newlyShipped, "numNodes: 1", "")
			},
			before: trains, after: getsTheAgent,
		},
		downloaded(),
		downloading(),
		{
			name: "unschedulable", outcome: "starts when a node suits it", spec: fixed(shell("numNodes: 2, nodeSelector: {late: \"true\"}")),
			before: func(job *scenario.Job) { job.Await(api.PhasePending, scenario.Because("Unschedulable")) },
			after: func(job *scenario.Job) {
				scenario.Run("kubectl", "label", "node", "node-1", "late=true")
				getsTheAgent(job)
			},
		},
		{
			name: "disk", outcome: "waits for a claim that its class can't make, and gets one that it can when it is resumed",
			spec:   fixed(shell("numNodes: 2") + "workspace: {size: 1Gi}"),
			before: func(job *scenario.Job) { job.Await(api.PhasePending, scenario.Saying("ReadWriteMany")) },
			after: func(job *scenario.Job) {
				job.Suspend()
				job.Patch("spec: {suspend: false}")
				hasTheAgent(job)
			},
		},
		{
			name: "suspended", outcome: "resumes on its workspace", spec: fixed(shell("numNodes: 2") + withWorkspace),
			before: func(job *scenario.Job) {
				awaitTraining(job)
				job.Suspend()
			},
			after: func(job *scenario.Job) {
				job.Patch("spec: {suspend: false}")
				hasTheAgent(job)
				Expect(workspaceFile(job, "output/1.txt")).To(Equal("start 0\nstart 0\nstart 1\n"))
			},
		},
		{
			name: "admitted", outcome: "restarts on the quota that it has", isQueued: true, spec: fixed(shell("numNodes: 2, " + halfACPU)), before: trains,
			after: func(job *scenario.Job) {
				getsTheAgent(job)
				Expect(job.Phases()[1:]).NotTo(ContainElement(api.PhaseQueued))
			},
		},
		{
			name: "borrowing", outcome: "restarts on the quota that it has borrowed", isQueued: true,
			spec:   fixed(shell(halfACPU) + "runPolicy: {elastic: {policy: Auto, minNodes: 1, maxNodes: 2, allowRestart: true}}"),
			before: func(job *scenario.Job) { awaitTraining(job, scenario.OnNodes(2)) },
			after: func(job *scenario.Job) {
				recovers(job, crash)
				finishesWithTheAgent(job, 2)
			},
		},
		{
			name: "queued", outcome: "starts once the others have ended", isQueued: true, spec: fixed(shell("numNodes: 2, resourcesPerNode: {requests: {cpu: 1}}")),
			before: func(job *scenario.Job) { job.Await(api.PhaseQueued, scenario.Saying("quota")) }, after: hasTheAgent,
		},
		{
			name: "succeeded", outcome: "stays so, and leaves its output", spec: fixed(shell("numNodes: 2") + withWorkspace), before: finish,
			after: func(job *scenario.Job) {
				job.Await(api.PhaseSucceeded)
				keepsItsClaim(job)
				Expect(workspaceFile(job, "output/1.txt")).To(Equal("start 0\n"))
			},
		},
		{
			name: "failed", outcome: "stays so", spec: fixed(shell("numNodes: 2") + "runPolicy: {restart: {limit: 0}}"),
			before: func(job *scenario.Job) {
				awaitTraining(job)
				crash(job.Pod("node", 1))
				job.Await(api.PhaseFailed)
				// The last release says so before the stopped peer has gone.
				Eventually(job.Pods).ShouldNot(ContainElement(HaveField("DeletionTimestamp", Not(BeNil()))))
			},
			after: func(job *scenario.Job) {
				job.Await(api.PhaseFailed, HaveField("Failures", HaveLen(1)))
				Expect(job.LivePods()).To(BeEmpty())
			},
		},
	}
}

func restarting() story {
	var slow *corev1.Pod
	return story{
		name: "restarting", outcome: "counts its crash once, when its slow pod has stopped",
		spec: fixed(shell("numNodes: 2, terminationGracePeriodSeconds: 3600") + withWorkspace),
		before: func(job *scenario.Job) {
			awaitTraining(job)
			slow = job.Pod("node", 0)
			tell(slow, "linger")
			crash(job.Pod("node", 1))
			job.Await(api.PhaseRestarting)
			Eventually(job.Pods).Should(ConsistOf(HaveField("DeletionTimestamp", Not(BeNil()))))
		},
		after: func(job *scenario.Job) {
			// The container may end before the command has.
			_, _ = scenario.Cluster.Kubectl(scenario.Ctx, "exec", "--namespace", slow.Namespace, slow.Name, "--", "rm", "/tmp/linger")
			awaitTraining(job, scenario.Restarted(1), HaveField("Failures", ConsistOf(And(HaveField("Index", BeEquivalentTo(1)), scenario.Saying("told to crash")))))
			hasTheAgent(job)
			Expect(workspaceFile(job, "output/1.txt")).To(Equal("start 0\nstart 1\nstart 2\n"))
		},
	}
}

func downloaded() story {
	var data *dataset
	return story{
		name: "downloaded", outcome: "doesn't download again, and no longer takes its output with it",
		spec: func(scenario.Namespace) string {
			data = serveDataset("downloaded")
			return shell("numNodes: 1") + data.initializer
		},
		before: func(job *scenario.Job) {
			awaitTraining(job)
			Expect(claimOf(job).OwnerReferences).To(ConsistOf(HaveField("Name", job.Name)))
		},
		after: func(job *scenario.Job) {
			getsTheAgent(job)
			Expect(data.requests.Load()).To(BeEquivalentTo(requestsPerDownload))
			keepsItsClaim(job)
			Expect(workspaceFile(job, "dataset/data.txt")).To(Equal(datasetContent))
			Expect(workspaceFile(job, "output/0.txt")).To(Equal("start 0\nstart 1\nstart 2\n"))
		},
	}
}

func downloading() story {
	var data *dataset
	return story{
		name: "downloading", outcome: "finishes the download that it has begun, and makes no other",
		spec: func(ns scenario.Namespace) string {
			ns.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: downloading-workspace},
  spec: {storageClassName: shared, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}`)
			ns.OpenToAll("downloading-workspace")
			data = serveDataset("downloading")
			data.slow.Store(true)
			return shell("numNodes: 2") + "workspace: {claimName: downloading-workspace}\n" + data.initializer
		},
		before: func(job *scenario.Job) {
			job.Pod(api.StepDataset, 0)
			job.Await(api.PhaseCreating)
			Eventually(data.requests.Load).Should(BeEquivalentTo(requestsPerDownload))
		},
		after: func(job *scenario.Job) {
			data.slow.Store(false)
			getsTheAgent(job)
			Expect(data.requests.Load()).To(BeEquivalentTo(requestsPerDownload))
			Expect(workspaceFile(job, "dataset/data.txt")).To(Equal(datasetContent))
		},
	}
}
