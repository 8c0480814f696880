package jobs_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

const (
	retained    = torch + "workspace: {size: 1Gi}\n"
	deleted     = torch + "workspace: {size: 1Gi, whenDeleted: Delete}\n"
	withDataset = "initializer: {dataset: {storageUri: 's3://bucket/one'}}\n"
)

func claim(name string) *corev1.PersistentVolumeClaim {
	GinkgoHelper()
	claim := &corev1.PersistentVolumeClaim{}
	Expect(ns.Get(name, claim)).To(Succeed())
	return claim
}

func awaitGone(name string, object client.Object) {
	GinkgoHelper()
	Eventually(func() error { return ns.Get(name, object) }).Should(MatchError(apierrors.IsNotFound, "NotFound"))
}

// remove deletes a job, and waits until it and its pods are gone.
func remove(job *scenario.Job, options ...client.DeleteOption) {
	GinkgoHelper()
	Expect(scenario.Client.Delete(scenario.Ctx, job.Object(), options...)).To(Succeed())
	awaitGone(job.Name, &api.TrainJob{})
	Eventually(job.Pods).Should(BeEmpty())
}

func expectKept(names ...string) {
	GinkgoHelper()
	Consistently(func(g Gomega) {
		for _, name := range names {
			kept := &corev1.PersistentVolumeClaim{}
			g.Expect(ns.Get(name, kept)).To(Succeed())
			g.Expect(kept.DeletionTimestamp).To(BeNil(), name)
		}
	}).Should(Succeed())
}

// running submits a job, finishes its download if it has one, and waits until it trains.
func running(name, spec string) *scenario.Job {
	GinkgoHelper()
	job := ns.Submit(name, spec)
	if job.Get().Spec.Initializer != nil {
		scenario.Exit(job.Pod(api.StepDataset, 0), 0, "")
	}
	job.Await(api.PhaseRunning)
	return job
}

func succeed(job *scenario.Job) {
	GinkgoHelper()
	job.Finish()
	job.Await(api.PhaseSucceeded)
}

// stopController kills the controller. The spec starts it again, unless it fails first.
func stopController() {
	GinkgoHelper()
	Expect(scenario.Cluster.KillController(scenario.Ctx)).To(Succeed())
	DeferCleanup(func() {
		if CurrentSpecReport().Failed() {
			scenario.StartController()
		}
	})
}

func runtimeWithCache(retention string) string {
	return runtime(`volumeClaimPolicies: [{`+retention+`templates: [{metadata: {name: cache},
      spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}]}]`, "node")
}

var mountsCache = custom + scenario.PatchPods(`{spec: {containers: [{name: node, volumeMounts: [{name: cache, mountPath: /cache}]}]}}`)

var _ = Describe("A deleted job's claim", Label("workspace"), func() {
	DescribeTable("follows an edit of whenDeleted", func(reach func(*scenario.Job)) {
		kept, doomed := running("kept", deleted), running("doomed", retained)
		for job, value := range map[*scenario.Job]string{kept: "Retain", doomed: "Delete"} {
			reach(job)
			job.Patch("spec: {workspace: {whenDeleted: " + value + "}}")
			remove(job)
		}
		awaitGone("doomed-workspace", &corev1.PersistentVolumeClaim{})
		expectKept("kept-workspace")
	},
		Entry("while it runs", func(*scenario.Job) {}),
		Entry("while it is suspended", (*scenario.Job).Suspend),
		Entry("after its end", succeed),
	)

	It("follows the last spec of a job that was deleted while no controller ran", Serial, func() {
		kept, doomed, orphaned := running("kept", deleted), running("doomed", deleted), running("orphaned", deleted)
		orphaned.Suspend()
		stopController()
		kept.Patch("spec: {workspace: {whenDeleted: Retain}}")
		Expect(scenario.Client.Delete(scenario.Ctx, kept.Object())).To(Succeed())
		Expect(scenario.Client.Delete(scenario.Ctx, doomed.Object(), client.PropagationPolicy(metav1.DeletePropagationForeground))).To(Succeed())
		Expect(scenario.Client.Delete(scenario.Ctx, orphaned.Object(), client.PropagationPolicy(metav1.DeletePropagationOrphan))).To(Succeed())
		Eventually(func() []string {
			job := &api.TrainJob{}
			Expect(client.IgnoreNotFound(ns.Get("orphaned", job))).To(Succeed())
			return job.Finalizers
		}).ShouldNot(ContainElement(metav1.FinalizerOrphanDependents))
		scenario.StartController()

		for _, name := range []string{"kept", "doomed", "orphaned"} {
			awaitGone(name, &api.TrainJob{})
		}
		awaitGone("doomed-workspace", &corev1.PersistentVolumeClaim{})
		expectKept("kept-workspace", "orphaned-workspace")
	})

	It("stays after the TTL if it was made for a download, and goes if Delete was written", func() {
		const ttl = "runPolicy: {ttlSecondsAfterFinished: 0}"
		for name, spec := range map[string]string{"download": torch + withDataset, "doomed": deleted} {
			running(name, spec+ttl).Finish()
			awaitGone(name, &api.TrainJob{})
		}
		awaitGone("doomed-workspace", &corev1.PersistentVolumeClaim{})
		expectKept("download-workspace")
	})

	DescribeTable("follows a runtime that gives no size", func(retention string) {
		ns.Apply(runtime("", "node") + "\n  workspace: {whenDeleted: " + retention + "}")
		remove(running("data", custom+withDataset))
		if retention == "Retain" {
			expectKept("data-workspace")
		} else {
			awaitGone("data-workspace", &corev1.PersistentVolumeClaim{})
		}
	}, Entry(nil, "Retain"), Entry(nil, "Delete"))

	It("stays if it is of volumeClaimPolicies, unless Delete was written, and no other program gets it unasked", func() {
		ns.Apply(runtimeWithCache("retentionPolicy: {whenDeleted: Delete}, "))
		remove(running("doomed", mountsCache))
		awaitGone("cache-doomed", &corev1.PersistentVolumeClaim{})

		ns.Apply(runtimeWithCache(""))
		remove(running("kept", mountsCache))
		expectKept("cache-kept")
		job := ns.Submit("kept", mountsCache+"trainer: {args: [--seed=2]}")
		job.Await(api.PhasePending, scenario.Because("WorkspaceExists"), scenario.Saying("delete the claim"))
		job.Patch("spec: {workspace: {existing: Resume}}")
		job.Await(api.PhaseRunning)
	})

	It("stays if the job only waited for it", func() {
		remove(running("name", retained))
		job := ns.Submit("name", deleted+"trainer: {args: [--seed=2]}")
		job.Await(api.PhasePending, scenario.Because("WorkspaceExists"))
		remove(job)
		expectKept("name-workspace")
	})

	It("doesn't hold up the deletion of its namespace", func() {
		running("doomed", deleted)
		Expect(scenario.Client.Delete(scenario.Ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: string(ns)}})).To(Succeed())
		awaitGone(string(ns), &corev1.Namespace{})
	})
})
