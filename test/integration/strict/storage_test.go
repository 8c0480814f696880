package strict_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

const (
	oneGPU = "resourcesPerNode: {limits: {nvidia.com/gpu: 1}}"
	shared = "workspace: {size: 1Gi, storageClassName: shared}\n"
)

var holdsNoGPU = HaveField("Spec.Containers", HaveEach(HaveField("Resources.Limits", BeEmpty())))

var _ = Describe("A GPU job's download", func() {
	It("passes the taint of the nodes that the job selects, and takes no GPU", func() {
		job := ns.Submit("selects", torch+dataset+shared+"trainer: {"+oneGPU+", nodeSelector: {"+cluster.GPUNode+": 'true'}}")
		download := job.Pod(api.StepDataset, 0)
		Expect(download).To(And(on(gpuNode), holdsNoGPU))
		scenario.Exit(download, 0, "")
		job.Await(api.PhaseRunning)
	})

	It("gets its disk in the zone that has GPUs, though the job selects no node", func() {
		job := ns.Submit("zonal", torch+both+"trainer: {"+oneGPU+"}")
		first, second := job.Pod(api.StepDataset, 0), job.Pod(api.StepModel, 0)
		Expect(first).To(on(gpuNode))
		Expect(second).To(And(on(gpuNode), holdsNoGPU), "the two can only run side by side on one node")

		By("letting go of the GPU once the disk is there")
		job.Suspend()
		job.Patch("spec: {suspend: false}")
		job.Await(api.PhaseCreating, scenario.InAttempt(2))
		first, second = job.Pod(api.StepDataset, 0), job.Pod(api.StepModel, 0)
		Expect([]*corev1.Pod{first, second}).To(HaveEach(holdsNoGPU))
		scenario.Exit(first, 0, "")
		scenario.Exit(second, 0, "")
		job.Await(api.PhaseRunning)
		Expect(job.Pod("node", 0)).To(on(gpuNode))
	})

	It("says why its disk isn't made, while the second download waits for the first", func() {
		ns.Apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: NAMESPACE}, provisioner: ebs.csi.aws.com, volumeBindingMode: WaitForFirstConsumer}")
		job := ns.Submit("unmade", torch+both+"workspace: {size: 1Gi, storageClassName: NAMESPACE}\ntrainer: {"+oneGPU+"}")
		job.AwaitPod(api.StepDataset, 0, func(*corev1.Pod) bool { return true })
		claim := workspaceOf(job)
		ns.Apply(`{apiVersion: v1, kind: Event, metadata: {name: full}, type: Warning, reason: ProvisioningFailed, message: the account has no quota for disks,
  involvedObject: {kind: PersistentVolumeClaim, namespace: NAMESPACE, name: ` + claim.Name + `, uid: ` + string(claim.UID) + `}}`)
		job.Await(api.PhasePending, scenario.Because("VolumeNotReady"), scenario.Saying("no quota for disks"))
		Expect(job.Pods()).To(HaveLen(1))
	})

	It("gets its disk in the zone whose GPUs are free", func() {
		inZone := func(zone string) func(*corev1.Node) {
			return func(node *corev1.Node) { node.Labels[corev1.LabelTopologyZone] = zone }
		}
		ns.AddNode("a", inZone("zone-a"))
		ns.AddNode("b", inZone("zone-b"))
		const wholeNode = "trainer: {resourcesPerNode: {limits: {nvidia.com/gpu: 8}}, " + scenario.OnOwnNodes + "}"
		busy := ns.Submit("busy", torch+wholeNode).Pod("node", 0).Spec.NodeName

		job := ns.Submit("next", torch+dataset+wholeNode)
		download := job.Pod(api.StepDataset, 0)
		Expect(download).NotTo(on(busy))
		scenario.Exit(download, 0, "")
		job.Await(api.PhaseRunning)
	})
})

var _ = Describe("A job of several pods, where the default class makes disks,", func() {
	const small = torch + "workspace: {size: 1Gi}\ntrainer: {numNodes: 3}\n"

	expectOnOneNode := func(job *scenario.Job) {
		GinkgoHelper()
		Expect(job.LivePods()).To(And(HaveLen(3), HaveEach(on(job.Pod("node", 0).Spec.NodeName))))
	}

	It("runs on one node, also after a restart", func() {
		job := ns.Submit("small", small)
		job.Await(api.PhaseRunning, HaveField("Conditions", Not(ContainElement(HaveField("Type", api.ConditionWorkspaceMismatch)))))
		Expect(workspaceOf(job).Spec.AccessModes).To(ConsistOf(corev1.ReadWriteOnce))
		expectOnOneNode(job)

		scenario.Exit(job.Pod("node", 1), 1, "")
		job.Await(api.PhaseRunning, scenario.Restarted(1))
		expectOnOneNode(job)
	})

	It("runs on one node with a disk that it names", func() {
		ns.Apply("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: team}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}")
		job := ns.Submit("named", torch+"workspace: {claimName: team}\ntrainer: {numNodes: 3}")
		job.Await(api.PhaseRunning)
		expectOnOneNode(job)
	})

	It("holds no node if its pods fit on none, and goes on with the class that the status asks for", func() {
		job := ns.Submit("large", torch+"workspace: {size: 1Gi}\ntrainer: {numNodes: 2, resourcesPerNode: {requests: {cpu: 20}}}")
		job.Await(api.PhasePending, scenario.Because("VolumeNotReady"), scenario.Saying("ReadWriteMany; choose one with spec.workspace.storageClassName"))
		Expect(job.Pods()).To(HaveEach(on("")))

		job.Suspend()
		job.Patch("spec: {suspend: false, workspace: {storageClassName: shared}}")
		job.Await(api.PhaseRunning)
		Expect(job.Pod("node", 0)).NotTo(on(job.Pod("node", 1).Spec.NodeName))
	})

	It("says why, when it has outgrown the node of its disk", func() {
		ns.AddNode("a", nil)
		ns.AddNode("b", nil)
		job := ns.Submit("grown", torch+"workspace: {size: 1Gi}\ntrainer: {resourcesPerNode: {requests: {cpu: 20}}, "+scenario.OnOwnNodes+"}")
		job.Await(api.PhaseRunning)
		job.Suspend()
		job.Patch("spec: {suspend: false, trainer: {numNodes: 2}}")
		job.Await(api.PhasePending, scenario.Saying(`Claim "grown-workspace" can be mounted on only one node`))
	})
})
