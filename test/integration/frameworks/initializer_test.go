package frameworks_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

const bothDownloads = "initializer: {dataset: {storageUri: 's3://data/clicks'}, model: {storageUri: 'hf://owner/name'}}\n"

// oneNodeClaim is bound to a disk of the node "a".
const oneNodeClaim = `apiVersion: v1
kind: PersistentVolume
metadata: {name: NAMESPACE}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  local: {path: /disk}
  claimRef: {namespace: NAMESPACE, name: disk}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [NAMESPACE-a]}]}]}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: disk}
spec: {accessModes: [ReadWriteOnce], storageClassName: "", volumeName: NAMESPACE, resources: {requests: {storage: 1Gi}}}`

var _ = Describe("A job's downloads", func() {
	spec := on("torch-distributed") + bothDownloads
	finished := func(role string) OmegaMatcher {
		return HaveField("FinishedInitializers", ContainElement(HaveField("Name", role)))
	}

	It("are not repeated after a restart or a suspension", func() {
		job := ns.Submit("once", spec)
		scenario.Exit(job.Pod(api.StepDataset, 0), 0, "")
		scenario.Exit(job.Pod(api.StepModel, 0), 0, "")
		job.Await(api.PhaseRunning)

		scenario.Exit(job.Pod("node", 1), 1, "")
		job.Await(api.PhaseRunning, scenario.Restarted(1))
		Expect(job.JobSet().Spec.ReplicatedJobs).To(ConsistOf(HaveField("Name", "node")))

		job.Patch("spec: {suspend: true}")
		job.Await(api.PhaseSuspended)
		job.Patch("spec: {suspend: false}")
		job.Await(api.PhaseRunning)
		Expect(job.JobSet().Spec.ReplicatedJobs).To(ConsistOf(HaveField("Name", "node")))
	})

	It("are tried again after a passing fault, but for the one that had finished", func() {
		job := ns.Submit("flaky", spec)
		scenario.Exit(job.Pod(api.StepDataset, 0), 0, "")
		job.Await(api.PhaseCreating, finished(api.StepDataset))
		scenario.Exit(job.Pod(api.StepModel, 0), 1, "error: the connection was cut")

		scenario.Exit(job.Pod(api.StepModel, 0), 0, "")
		job.Await(api.PhaseRunning, scenario.Restarted(1), HaveField("Failures", ConsistOf(scenario.Saying("the connection was cut"))))
		Expect(job.JobSet().Spec.ReplicatedJobs).NotTo(ContainElement(HaveField("Name", api.StepDataset)))
	})

	It("fail the job at once when trying again can't help, with the program's message", func() {
		const message = "error: s3://data/clicks: access denied"
		job := ns.Submit("denied", spec)
		job.Pod(api.StepModel, 0)
		scenario.Exit(job.Pod(api.StepDataset, 0), 2, message)

		job.Await(api.PhaseFailed, scenario.Restarted(0), scenario.Saying(message), HaveField("Failures", ConsistOf(And(
			HaveField("Role", api.StepDataset), HaveField("ExitCode", HaveValue(BeEquivalentTo(2))), scenario.Saying(message)))))
		Expect(job.LivePods()).To(BeEmpty())
		Expect(job.Pods()).NotTo(ContainElement(ofRole("node")))
	})

	It("go to a claim that one node can mount, if the job has one pod", func() {
		ns.Submit("single", "runtimeRef: {name: torch-distributed}\n"+bothDownloads).Pod(api.StepDataset, 0)
		Expect(claims()).To(ConsistOf(HaveField("Spec.AccessModes", ConsistOf(corev1.ReadWriteOnce))))
	})

	It("say that several nodes need ReadWriteMany, while no storage class provides the claim", func() {
		job := ns.Submit("unbound", spec+"workspace: {size: 1Gi, storageClassName: block}")
		job.Await(api.PhasePending, scenario.Because("VolumeNotReady"), scenario.Saying(`"unbound-workspace"`), scenario.Saying("ReadWriteMany"))
	})

	It("name a claim that they could fill but the nodes can't share", func() {
		ns.AddNode("a", nil)
		ns.AddNode("b", nil)
		ns.Apply(oneNodeClaim)
		job := ns.Submit("narrow", "runtimeRef: {name: torch-distributed}\nworkspace: {claimName: disk}\n"+
			"initializer: {dataset: {storageUri: 's3://data/clicks'}}\n"+
			"trainer: {numNodes: 2, resourcesPerNode: {limits: {nvidia.com/gpu: 8}}, "+scenario.OnOwnNodes+"}")
		scenario.Exit(job.Pod(api.StepDataset, 0), 0, "")
		job.Await(api.PhasePending, scenario.Saying(`Claim "disk" can be mounted on only one node`), scenario.Saying("ReadWriteMany"))
	})
})
