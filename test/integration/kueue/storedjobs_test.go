package kueue_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/failurelog"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
	"github.com/trainyard-dev/trainyard/test/simulatedagents"
)

// stored is a job in one phase: how it gets there, and how it goes on after an upgrade. Each function may be nil.
type stored struct {
	name, spec, label string
	phase             api.Phase
	reach             func(*scenario.Job)
	// If the job goes on by itself, becomes is the phase that it then comes to.
	becomes api.Phase
	// lift ends whatever holds the job up.
	lift func(*scenario.Job)
	// restarts is its count once it runs again. goOn is called then, and afterwards when it has ended.
	restarts         int
	goOn, afterwards func(*scenario.Job)
}

const (
	never  = "runPolicy: {restart: {policy: Never}}"
	manual = "runPolicy: {elastic: {policy: Manual, minNodes: 1, maxNodes: 4}}"
)

var held = scenario.PatchPods(`{metadata: {annotations: {` + cluster.HoldStart + `: "true"}}}`)

// crashWithSlowPeer leaves a job waiting for its last pod to stop.
func crashWithSlowPeer(job *scenario.Job) {
	job.Await(api.PhaseRunning)
	scenario.HoldStop(job.Pod("node", 0))
	scenario.Exit(job.Pod("node", 1), 1, "crashed")
	Eventually(job.JobSet).Should(BeNil())
}

var storedJobs = []stored{
	{name: "pending", spec: torch(2, "nodeSelector: {late: NAMESPACE}, tolerations: [{operator: Exists}]"), phase: api.PhasePending,
		reach: func(job *scenario.Job) { job.Await(api.PhasePending, scenario.Because("Unschedulable")) },
		lift: func(job *scenario.Job) {
			job.Namespace.AddNode("late", func(node *corev1.Node) { node.Labels["late"] = string(job.Namespace) })
		}},
	{name: "creating", spec: torch(2, "") + held, phase: api.PhaseCreating, lift: func(job *scenario.Job) {
		for _, pod := range job.Pods() {
			scenario.Patch(pod, "metadata: {annotations: {"+cluster.HoldStart+": null}}")
		}
	}},
	{name: "running", spec: torch(2, ""), phase: api.PhaseRunning},
	{name: "admitted", spec: torch(2, ""), label: scenario.InQueue, phase: api.PhaseRunning},
	{name: "queued", spec: torch(2, ""), label: "kueue.x-k8s.io/queue-name: later", phase: api.PhaseQueued,
		reach: func(job *scenario.Job) { job.Await(api.PhaseQueued, scenario.Saying("doesn't exist")) },
		lift:  func(job *scenario.Job) { job.Namespace.Apply(scenario.LocalQueue("later")) }},
	{name: "suspended", spec: torch(2, ""), phase: api.PhaseSuspended,
		reach: func(job *scenario.Job) {
			job.Await(api.PhaseRunning)
			job.Suspend()
		},
		lift: func(job *scenario.Job) { job.Patch("spec: {suspend: false}") }},
	{name: "scaling", spec: torch(2, "") + manual, phase: api.PhaseScaling, becomes: api.PhaseRunning, reach: func(job *scenario.Job) {
		job.Await(api.PhaseRunning, scenario.OnNodes(2))
		scenario.HoldStop(job.Pod("node", 1))
		job.Scale(1)
		Eventually(func() int32 { return *job.JobSet().Spec.ReplicatedJobs[0].Template.Spec.Parallelism }).Should(BeEquivalentTo(1))
	}},
	{name: "restarting", spec: torch(2, ""), phase: api.PhaseRestarting, becomes: api.PhaseRunning, restarts: 1, reach: crashWithSlowPeer},
	{name: "terminating", spec: torch(2, "") + "runPolicy: {restart: {policy: Never}, cleanPodPolicy: All}", phase: api.PhaseTerminating, becomes: api.PhaseFailed,
		reach: crashWithSlowPeer},
	{name: "succeeded", spec: torch(2, ""), phase: api.PhaseSucceeded, reach: func(job *scenario.Job) {
		job.Await(api.PhaseRunning)
		job.Finish()
	}},
	{name: "failed", spec: torch(2, "") + never, phase: api.PhaseFailed, reach: func(job *scenario.Job) { scenario.Exit(job.Pod("node", 1), 3, "crashed") }},
	{name: "timeout", spec: torch(2, "") + "runPolicy: {timeLimitSeconds: 1}", phase: api.PhaseTimeout},
	{name: "preempted", spec: torch(2, "") + never, phase: api.PhasePreempted, reach: func(job *scenario.Job) {
		job.Await(api.PhaseRunning)
		scenario.Evict(job.Pod("node", 1))
	}},
	{name: "node-fail", spec: torch(1, scenario.OnOwnNodes) + never, phase: api.PhaseNodeFail, reach: func(job *scenario.Job) {
		node := job.Namespace.AddNode("doomed", nil)
		job.Await(api.PhaseRunning)
		scenario.Silence(node.Name)
		Expect(scenario.Client.Delete(scenario.Ctx, node)).To(Succeed())
	}},

	{name: "in-place", spec: withAgent + withData + "workspace: {size: 1Gi, storageClassName: shared, whenDeleted: Delete}", label: scenario.InQueue,
		phase: api.PhaseRunning, restarts: 1, reach: trainThroughACrash, goOn: crashAgain, afterwards: func(job *scenario.Job) {
			Expect(scenario.Client.Delete(scenario.Ctx, job.Object())).To(Succeed())
			Eventually(func() bool {
				claim := &corev1.PersistentVolumeClaim{}
				return apierrors.IsNotFound(job.Namespace.Get(job.Name+"-workspace", claim)) || claim.DeletionTimestamp != nil
			}).Should(BeTrue(), "the claim goes with the job")
		}},
	{name: "stopping-in-place", spec: withAgent, phase: api.PhaseRestarting, becomes: api.PhaseRunning, restarts: 1,
		reach: func(job *scenario.Job) {
			agentsOf(job).AwaitTraining(job)
			agentOf(job, 0).Lag(time.Hour)
			raiseKeyError(job)
		},
		goOn: func(job *scenario.Job) {
			agentsOf(job).AwaitTraining(job, scenario.InAttempt(1), HaveField("Failures", ConsistOf(HaveField("Error", keyError.Error))))
			Expect(agentOf(job, 0).Starts()).To(HaveLen(2))
		}},
	{name: "downloaded", spec: withAgent + withData + sharedWorkspace, phase: api.PhaseSuspended,
		reach: func(job *scenario.Job) {
			download(job)
			job.Suspend()
		},
		// The job would wait for a second download for ever.
		lift: func(job *scenario.Job) { job.Patch("spec: {suspend: false}") }},
	{name: "unfinished", spec: withAgent + withData + sharedWorkspace + never, phase: api.PhaseFailed,
		reach: func(job *scenario.Job) {
			download(job)
			raiseKeyError(job)
		},
		afterwards: func(job *scenario.Job) {
			By("reading the claim's record, for a job with other code and then for one with the same")
			again := &api.TrainJob{ObjectMeta: job.Object().ObjectMeta, Spec: job.Get().Spec}
			Expect(scenario.Client.Delete(scenario.Ctx, job.Object())).To(Succeed())
			again.Spec.Code.Digest = "edited"
			Eventually(func() error { return scenario.Client.Create(scenario.Ctx, again.DeepCopy()) }).Should(Succeed())
			job.Await(api.PhasePending, scenario.Because("WorkspaceExists"))
			Expect(scenario.Client.Delete(scenario.Ctx, job.Object())).To(Succeed())
			again.Spec.Code.Digest = codeDigest
			Eventually(func() error { return scenario.Client.Create(scenario.Ctx, again.DeepCopy()) }).Should(Succeed())
			job.Pod(api.StepDataset, 0)
		}},
}

const (
	codeDigest      = "0123456789abcdef"
	sharedWorkspace = "workspace: {size: 1Gi, storageClassName: shared}\n"
	withData        = "initializer: {dataset: {storageUri: s3://datasets/clusters/}}\n" +
		"code: {secretNames: [code], digest: " + codeDigest + ", requirements: requirements.txt}\n"
	crashLog = "step 45\nKeyError: 'input_idz'\n"
)

var (
	withAgent = torch(2, "command: [torchrun, train.py], mounts: [{path: /settings, configMap: settings}]")
	keyError  = protocol.Failure{
		Rank: new(int32(3)), ExitCode: new(int32(1)), Error: "KeyError: 'input_idz'", Message: "Traceback (most recent call last):\nKeyError: 'input_idz'",
	}
	// fleets has the agents of each namespace in which an upgrade is played.
	fleets = map[scenario.Namespace]scenario.Agents{}
)

func agentsOf(job *scenario.Job) scenario.Agents { return fleets[job.Namespace] }

func agentOf(job *scenario.Job, index int) *simulatedagents.Agent {
	GinkgoHelper()
	return agentsOf(job).In(job.Pod("node", index))
}

func raiseKeyError(job *scenario.Job) {
	GinkgoHelper()
	Expect(agentOf(job, 1).FailWith(keyError)).To(BeTrue())
}

func download(job *scenario.Job) {
	scenario.Exit(job.Pod(api.StepDataset, 0), 0, "")
	agentsOf(job).AwaitTraining(job)
}

// trainThroughACrash leaves a job with progress, a failure and its log.
func trainThroughACrash(job *scenario.Job) {
	download(job)
	agentOf(job, 0).Send(protocol.Report{Progress: &protocol.Progress{
		Percentage: new(int32(45)), RemainingSeconds: new(int32(795)), Metrics: []protocol.Metric{{Name: "loss", Value: "0.23"}, {Name: "step", Value: "45"}},
	}})
	job.Await(api.PhaseRunning, HaveField("ProgressSummary.Loss", "0.23"))
	// The lag lets the log arrive before the failure.
	crashing := agentOf(job, 1)
	crashing.Lag(time.Second)
	raiseKeyError(job)
	crashing.Send(protocol.Report{Log: &protocol.Log{Time: crashing.Program().EndTime, Text: []byte(crashLog)}})
	agentsOf(job).AwaitTraining(job, scenario.Restarted(1))
	Eventually(firstFailuresLog).WithArguments(job).Should(Equal(crashLog))
}

func firstFailuresLog(job *scenario.Job) (string, error) {
	stored, kept := job.Get(), &corev1.ConfigMap{}
	if err := job.Namespace.Get(failurelog.Name(stored, stored.Status.Failures[0]), kept); err != nil {
		return "", err
	}
	return string(lo.Must(failurelog.Read(kept))), nil
}

// crashAgain checks what trainThroughACrash has left, and that the job still restarts in place.
func crashAgain(job *scenario.Job) {
	pods := liveUIDs(job)
	agentsOf(job).AwaitTraining(job)
	Expect(agentOf(job, 0).Crash("ValueError: bad batch")).To(BeTrue())
	agentsOf(job).AwaitTraining(job, scenario.Restarted(2), HaveField("ProgressSummary.Done", "45%"), HaveField("Failures", HaveExactElements(
		And(HaveField("Rank", keyError.Rank), HaveField("Error", keyError.Error)), HaveField("InPlace", true))))
	Expect(liveUIDs(job)).To(ConsistOf(pods))
	Expect(firstFailuresLog(job)).To(Equal(crashLog))
}
