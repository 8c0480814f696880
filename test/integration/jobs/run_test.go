package jobs_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("A job", func() {
	It("goes through Pending, Creating and Running to Succeeded, and counts its pods", func() {
		job := ns.Submit("train", twoNodes+scenario.PatchPods(`{metadata: {labels: {`+cluster.HoldStart+`: "true"}}}`))
		job.Await(api.PhaseCreating, HaveField("Roles", ConsistOf(HaveField("Scheduled", BeEquivalentTo(2)))))
		Expect(metav1.IsControlledBy(job.JobSet(), job.Get())).To(BeTrue())
		for _, pod := range job.Pods() {
			scenario.Patch(pod, `metadata: {labels: {`+cluster.HoldStart+`: null}}`)
		}
		job.Await(api.PhaseRunning, scenario.OnNodes(2))
		Expect(ns.Kubectl("get", "trainjobs", "-o", "wide")).To(MatchRegexp(`train +Running +2/2 +0 +torch-distributed +\w+ +2 of 2 training pods running`))

		scenario.Exit(job.Pod("node", 1), 0, "")
		job.Await(api.PhaseRunning, HaveField("Roles", ConsistOf(And(HaveField("Active", BeEquivalentTo(1)), HaveField("Succeeded", BeEquivalentTo(1))))))
		job.Finish()
		status := job.Await(api.PhaseSucceeded)
		Expect(meta.IsStatusConditionTrue(status.Conditions, api.ConditionComplete)).To(BeTrue())
		Expect([]*metav1.Time{status.StartTime, status.StartRunningTime, status.EndTime}).To(HaveEach(Not(BeNil())))
		Eventually(job.Phases).Should(Equal([]api.Phase{api.PhasePending, api.PhaseCreating, api.PhaseRunning, api.PhaseSucceeded}))
		Eventually(job.Events).Should(ContainElements(HavePrefix("Running:"), HavePrefix("Succeeded:")))
		Expect(job.Pods()).To(HaveLen(2), "finished pods are kept for their logs")
	})

	It("gives the pods of a role that is split over several Jobs one range of indexes", func() {
		ns.Apply(strings.Replace(runtime("", "node"), "{name: node, template:", "{name: node, replicas: 2, template:", 1))
		job := ns.Submit("slices", custom+"trainer: {numNodes: 4}")
		job.Await(api.PhaseRunning, scenario.OnNodes(4))
		var indexes []string
		for _, pod := range job.Pods() {
			indexes = append(indexes, pod.Annotations["trainyard.dev/index"])
		}
		Expect(indexes).To(ConsistOf("0", "1", "2", "3"))
		job.Finish()
		job.Await(api.PhaseSucceeded)
	})

	It("is left alone if another controller manages it", func() {
		other := ns.Submit("theirs", twoNodes+"managedBy: example.com/other")
		version := other.Get().ResourceVersion
		ns.Submit("ours", twoNodes).Await(api.PhaseRunning)
		Expect(other.Get().ResourceVersion).To(Equal(version))
		Expect(other.JobSet()).To(BeNil())
	})

	DescribeTable("leaves nothing behind when it is deleted", func(policy metav1.DeletionPropagation) {
		job := ns.Submit("gone", twoNodes+"workspace: {size: 1Gi, whenDeleted: Delete}")
		job.Await(api.PhaseRunning)
		first, slow := job.JobSet().UID, job.Pod("node", 0)
		var seen []types.UID
		DeferCleanup(func() { Expect(seen).To(HaveEach(first), "a JobSet was created again") })
		ns.Watch(&jobset.JobSetList{}, func(set client.Object, _ bool) error {
			seen = append(seen, set.GetUID())
			return nil
		})
		scenario.HoldStop(slow)
		Expect(scenario.Client.Delete(scenario.Ctx, job.Object(), client.PropagationPolicy(policy))).To(Succeed())
		Eventually(job.Pods).Should(HaveLen(1))
		scenario.LetStop(slow)
		for _, list := range []client.ObjectList{
			&api.TrainJobList{}, &jobset.JobSetList{}, &batchv1.JobList{}, &corev1.PodList{}, &corev1.ServiceList{},
			&corev1.PersistentVolumeClaimList{}, &appsv1.ControllerRevisionList{},
		} {
			Eventually(func() (int, error) {
				err := scenario.Client.List(scenario.Ctx, list, ns.In())
				return meta.LenList(list), err
			}).Should(BeZero(), "%T", list)
		}
	}, Entry("in the foreground", metav1.DeletePropagationForeground), Entry("in the background", metav1.DeletePropagationBackground))

	It("waits for the pods of a deleted job that had its name", func() {
		old := ns.Submit("again", twoNodes)
		slow := old.Pod("node", 0)
		old.Await(api.PhaseRunning)
		scenario.HoldStop(slow)
		Expect(scenario.Client.Delete(scenario.Ctx, old.Object())).To(Succeed())
		job := ns.Submit("again", twoNodes)
		job.Await(api.PhasePending, scenario.Saying("earlier job of this name"))
		scenario.LetStop(slow)
		job.Await(api.PhaseRunning, scenario.Restarted(0))
	})

	It("leaves a pod alone that only carries its labels", func() {
		job := ns.Submit("copied", twoNodes)
		original := job.Pod("node", 0)
		debug := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: string(ns), Name: "debug", Labels: original.Labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "shell", Image: "shell:1"}}},
		}
		delete(debug.Labels, batchv1.ControllerUidLabel)
		Expect(scenario.Client.Create(scenario.Ctx, debug)).To(Succeed())
		job.Suspend()
		Expect(job.LivePods()).To(ConsistOf(And(HaveField("Name", "debug"), HaveField("DeletionTimestamp", BeNil()))))
	})
})

var _ = Describe("A job's workspace", func() {
	It("survives a restart, a suspension and the job, and serves the next job of that name", func() {
		job := ns.Submit("keep", twoNodes+"workspace: {size: 1Gi}")
		job.Await(api.PhaseRunning)
		first := claim("keep-workspace")
		Expect(first.OwnerReferences).To(BeEmpty())
		scenario.Exit(job.Pod("node", 0), 1, "")
		job.Await(api.PhaseRunning, scenario.Restarted(1))
		job.Patch("spec: {suspend: true}")
		job.Await(api.PhaseSuspended)
		Expect(scenario.Client.Delete(scenario.Ctx, job.Object())).To(Succeed())
		ns.Submit("keep", twoNodes+"workspace: {size: 1Gi}").Await(api.PhaseRunning)
		Expect(claim("keep-workspace").UID).To(Equal(first.UID))
	})

	It("can be mended while its claim has never bound", func() {
		job := ns.Submit("unbound", twoNodes+"workspace: {size: 1Gi, storageClassName: missing}")
		job.Await(api.PhasePending, scenario.Because("VolumeNotReady"), scenario.Saying(`Claim "unbound-workspace" is not bound`), scenario.Saying("ReadWriteMany"))
		job.Suspend()
		job.Patch("spec: {suspend: false, workspace: {storageClassName: shared, whenDeleted: Delete}}")
		job.Await(api.PhaseRunning)
		Expect(claim("unbound-workspace").Spec.StorageClassName).To(HaveValue(Equal("shared")))
	})

	It("is named when it doesn't exist", func() {
		ns.Submit("lacking", twoNodes+"workspace: {claimName: nowhere}").Await(api.PhasePending, scenario.Saying(`Claim "nowhere" doesn't exist`))
	})

	DescribeTable("is named when several nodes need it and only one can mount it", func(workspace string, phase api.Phase) {
		ns.AddNode("a", nil)
		ns.AddNode("b", nil)
		ns.Apply("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: once}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}")
		job := ns.Submit("narrow", torch+workspace+
			"trainer: {numNodes: 2, resourcesPerNode: {limits: {nvidia.com/gpu: 8}}, "+scenario.OnOwnNodes+"}\n"+
			scenario.PatchPods(`{metadata: {labels: {`+cluster.HoldStart+`: "true"}}}`))
		job.Await(phase, scenario.Saying("can be mounted on only one node"))
	},
		Entry("whose pods are kept together", "workspace: {size: 1Gi, accessModes: [ReadWriteOnce]}\n", api.PhasePending),
		Entry("whose class is not known to make disks", "workspace: {claimName: once}\n", api.PhaseCreating),
	)

	It("holds a download that is not repeated after a restart, unless its source is edited", func() {
		job := ns.Submit("data", twoNodes+"initializer: {dataset: {storageUri: 's3://bucket/one'}}")
		download := job.Pod("dataset-initializer", 0)
		job.Await(api.PhaseCreating, scenario.Saying("dataset-initializer"))
		Expect(job.Pods()).To(HaveLen(1))
		scenario.Exit(download, 0, "")
		scenario.Exit(job.Pod("node", 0), 1, "")
		job.Await(api.PhaseRunning, scenario.Restarted(1))
		Expect(job.JobSet().Spec.ReplicatedJobs).To(ConsistOf(HaveField("Name", "node")))

		job.Suspend()
		job.Patch("spec: {suspend: false, initializer: {dataset: {storageUri: 's3://bucket/two'}}}")
		scenario.Exit(job.Pod("dataset-initializer", 0), 2, "error: s3://bucket/two has no objects")
		job.Await(api.PhaseFailed, scenario.Saying("has no objects"), scenario.Restarted(1))
	})

	It("may be a claim of the template's volumeClaimPolicies, which outlives a restart", func() {
		ns.Apply(runtime(`volumeClaimPolicies: [{templates: [{metadata: {name: cache},
      spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}]}]`, "node"))
		job := ns.Submit("policy", custom+scenario.PatchPods(`{spec: {containers: [{name: node, volumeMounts: [{name: cache, mountPath: /cache}]}]}}`))
		job.Await(api.PhaseRunning)
		first := claim("cache-policy")
		scenario.Exit(job.Pod("node", 0), 1, "")
		job.Await(api.PhaseRunning, scenario.Restarted(1))
		Expect(claim("cache-policy").UID).To(Equal(first.UID))
	})
})
