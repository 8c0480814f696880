package kueue_test

import (
	"cmp"
	"flag"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// Each folder in here holds what one release stored. None is ever changed or removed.
const releases = "testdata/releases"

var record = flag.String("record-release", "", "add a folder of this name to "+releases+", with what this version stores")

// stored is a job in one phase: how it gets there, and how it goes on after an upgrade.
type stored struct {
	name, spec, label string
	phase             api.Phase
	// reach may be nil. If the job goes on by itself, becomes is the phase that it then comes to.
	reach   func(*scenario.Job)
	becomes api.Phase
	// lift ends whatever holds the job up, and may be nil.
	lift func(*scenario.Job)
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
		lift:  func(*scenario.Job) { ns.AddNode("late", func(node *corev1.Node) { node.Labels["late"] = string(ns) }) }},
	{name: "creating", spec: torch(2, "") + held, phase: api.PhaseCreating, lift: func(job *scenario.Job) {
		for _, pod := range job.Pods() {
			scenario.Patch(pod, "metadata: {annotations: {"+cluster.HoldStart+": null}}")
		}
	}},
	{name: "running", spec: torch(2, ""), phase: api.PhaseRunning},
	{name: "admitted", spec: torch(2, ""), label: scenario.InQueue, phase: api.PhaseRunning},
	{name: "queued", spec: torch(2, ""), label: "kueue.x-k8s.io/queue-name: later", phase: api.PhaseQueued,
		reach: func(job *scenario.Job) { job.Await(api.PhaseQueued, scenario.Saying("doesn't exist")) },
		lift:  func(*scenario.Job) { ns.Apply(scenario.LocalQueue("later")) }},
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
	{name: "restarting", spec: torch(2, ""), phase: api.PhaseRestarting, becomes: api.PhaseRunning, reach: crashWithSlowPeer},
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
		node := ns.AddNode("doomed", nil)
		job.Await(api.PhaseRunning)
		scenario.Silence(node.Name)
		Expect(scenario.Client.Delete(scenario.Ctx, node)).To(Succeed())
	}},
}

var _ = Describe("An upgrade", Serial, func() {
	BeforeEach(func() { ns.AddCPUQueue(2*len(storedJobs), "") })

	if *record != "" {
		It("is recorded", func() {
			Expect(os.Mkdir(filepath.Join(releases, *record), 0o755)).To(Succeed())
			for _, s := range storedJobs {
				job := ns.Submit(s.name, s.spec, s.label)
				if s.reach != nil {
					s.reach(job)
				}
				job.Await(s.phase)
				Expect(os.WriteFile(filepath.Join(releases, *record, s.name+".yaml"), save(job), 0o644)).To(Succeed())
			}
		})
		return
	}

	folders, err := filepath.Glob(filepath.Join(releases, "*"))
	It("has a release to start from", func() { Expect(folders, err).NotTo(BeEmpty()) })
	for _, folder := range folders {
		It("carries on with the jobs that "+filepath.Base(folder)+" stored, and disturbs no pod", func() {
			Expect(scenario.Cluster.KillController(scenario.Ctx)).To(Succeed())
			DeferCleanup(func() {
				if CurrentSpecReport().Failed() {
					scenario.StartController()
				}
			})
			jobs, before, pods := map[string]*scenario.Job{}, map[string]api.TrainJobStatus{}, map[string][]types.UID{}
			for _, s := range storedJobs {
				job := ns.Follow(s.name)
				restore(job, filepath.Join(folder, s.name+".yaml"))
				jobs[s.name], before[s.name], pods[s.name] = job, job.Status(), liveUIDs(job)
				Expect(before[s.name].Phase).To(Equal(s.phase))
			}
			scenario.StartController()

			for _, s := range storedJobs {
				By(s.name)
				job, was := jobs[s.name], before[s.name]
				if s.lift != nil {
					job.Await(s.phase)
					s.lift(job)
				}
				if s.phase.Final() || s.becomes.Final() {
					job.Await(cmp.Or(s.becomes, s.phase), scenario.Restarted(0))
					continue
				}
				restarts := map[bool]int{true: 1}[s.phase == api.PhaseRestarting]
				job.Await(api.PhaseRunning, scenario.Restarted(restarts), HaveField("RuntimeRevision", was.RuntimeRevision))
				Expect(liveUIDs(job)).To(ContainElements(pods[s.name]))
				job.Finish()
				job.Await(api.PhaseSucceeded)
			}
			for _, s := range storedJobs {
				if s.phase.Final() {
					Expect(jobs[s.name].Status()).To(BeComparableTo(before[s.name]))
					Expect(jobs[s.name].Pods()).To(BeEmpty())
				}
			}
		})
	}
})

func liveUIDs(job *scenario.Job) (uids []types.UID) {
	for _, pod := range job.LivePods() {
		uids = append(uids, pod.UID)
	}
	return uids
}
