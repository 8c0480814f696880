package jobs_test

import (
	"maps"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// storeAsV01 rewrites a job and its claim to what release v0.1 stored: no finalizer and no record, a digest of
// less, and an owner reference unless the claim was to be retained. No controller runs meanwhile.
func storeAsV01(job *scenario.Job, owned bool) {
	GinkgoHelper()
	job.Patch("metadata: {finalizers: null}")
	stored, old := job.Get(), claim(job.Name+"-workspace")
	stored.Status.Claims = nil
	for i := range stored.Status.FinishedInitializers {
		env := []corev1.EnvVar{{Name: "STORAGE_URI", Value: *stored.Spec.Initializer.Dataset.StorageURI}}
		stored.Status.FinishedInitializers[i].Digest = plan.Digest([]any{[]string{old.Name}, nil, env})
	}
	Expect(scenario.Client.Status().Update(scenario.Ctx, stored)).To(Succeed())
	maps.DeleteFunc(old.Annotations, func(key, _ string) bool { return strings.Contains(key, "trainyard.dev/") })
	if owned {
		old.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(stored, api.GroupVersion.WithKind(api.TrainJobKind))}
	}
	Expect(scenario.Client.Update(scenario.Ctx, old)).To(Succeed())
}

var _ = Describe("The claims that v0.1 stored", Label("workspace"), Serial, func() {
	It("carry on in every phase, with no pod disturbed and no download repeated", func() {
		const download = torch + withDataset
		jobs := map[string]*scenario.Job{"downloading": ns.Submit("downloading", download)}
		for _, name := range []string{"running", "suspended", "restarting", "succeeded", "failed"} {
			jobs[name] = running(name, download+"runPolicy: {restart: {policy: ExitCode, exitCodes: [1]}}")
		}
		jobs["doomed"], jobs["left"] = running("doomed", deleted), running("left", retained)
		fetching := jobs["downloading"].Pod(api.StepDataset, 0)
		jobs["suspended"].Suspend()
		succeed(jobs["succeeded"])
		scenario.Exit(jobs["failed"].Pod("node", 0), 3, "")
		jobs["failed"].Await(api.PhaseFailed)
		stopping := jobs["restarting"].Pod("node", 0)
		scenario.HoldStop(stopping)
		jobs["restarting"].Patch("metadata: {annotations: {" + api.RestartAnnotation + ": now}}")
		jobs["restarting"].Await(api.PhaseRestarting)

		stopController()
		claims, pods := map[string]types.UID{}, map[string][]types.UID{}
		for name, job := range jobs {
			storeAsV01(job, name != "left")
			claims[name], pods[name] = claim(name+"-workspace").UID, uids(job.LivePods())
		}
		ended := jobs["succeeded"].Status()
		remove(jobs["left"])
		scenario.StartController()

		for name := range jobs {
			Eventually(claim).WithArguments(name+"-workspace").Should(HaveField("OwnerReferences", BeEmpty()), name)
		}
		for _, name := range []string{"downloading", "running", "doomed"} {
			Expect(uids(jobs[name].LivePods())).To(ConsistOf(pods[name]), name)
		}
		Expect(jobs["succeeded"].Status()).To(BeComparableTo(ended))

		By("going on with no second download")
		scenario.Exit(fetching, 0, "")
		jobs["downloading"].Await(api.PhaseRunning, scenario.InAttempt(1))
		scenario.Exit(jobs["running"].Pod("node", 0), 1, "")
		jobs["suspended"].Patch("spec: {suspend: false}")
		scenario.LetStop(stopping)
		for _, name := range []string{"running", "suspended", "restarting"} {
			jobs[name].Await(api.PhaseRunning, scenario.InAttempt(2))
			Expect(jobs[name].JobSet().Spec.ReplicatedJobs).To(ConsistOf(HaveField("Name", "node")), name)
		}

		By("resuming a claim that has no record of its job")
		running("left", retained+newSeed)

		By("going with their jobs only where Delete was written")
		for _, name := range []string{"succeeded", "failed", "doomed"} {
			remove(jobs[name])
		}
		awaitGone("doomed-workspace", &corev1.PersistentVolumeClaim{})
		delete(claims, "doomed")
		for name, uid := range claims {
			Expect(claim(name+"-workspace")).To(And(HaveField("UID", uid), HaveField("DeletionTimestamp", BeNil())), name)
		}

		By("knowing how their jobs ended")
		awaitExists(ns.Submit("succeeded", download), "succeeded")
		ns.Submit("failed", download).Pod(api.StepDataset, 0)
	})
})
