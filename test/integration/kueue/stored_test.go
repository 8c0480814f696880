package kueue_test

import (
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// roleJob stands for the UID of a role's Job.
const roleJob = "ROLE-JOB"

// save returns a job, and what Trainyard has stored for it, as YAML documents. The JobSet of a job that has
// ended is left out, because a copy of it would run again.
func save(job *scenario.Job) []byte {
	GinkgoHelper()
	stored, revision := job.Get(), &appsv1.ControllerRevision{}
	Expect(ns.Get(stored.Status.RuntimeRevision, revision)).To(Succeed())
	for i := range stored.Status.Roles {
		if ledger := &stored.Status.Roles[i].Ledger; ledger.Job != "" {
			ledger.Job = roleJob
		}
	}
	objects := []client.Object{stored, revision}
	for _, workload := range job.Workloads() {
		workload.Status = kueue.WorkloadStatus{}
		objects = append(objects, &workload)
	}
	if set := job.JobSet(); set != nil && !stored.Status.Phase.Final() {
		objects = append(objects, set)
	}
	var documents []string
	for _, object := range objects {
		kind, err := scenario.Client.GroupVersionKindFor(object)
		Expect(err).NotTo(HaveOccurred())
		object.GetObjectKind().SetGroupVersionKind(kind)
		object.SetManagedFields(nil)
		object.SetResourceVersion("")
		text, err := yaml.Marshal(object)
		Expect(err).NotTo(HaveOccurred())
		documents = append(documents, string(text))
	}
	return []byte(portable(stored).Replace(strings.Join(documents, "---\n")))
}

// The API server chooses UIDs, so placeholders stand for the job's and for what is derived from it.
func portable(job *api.TrainJob) *strings.Replacer {
	return strings.NewReplacer(job.Namespace, "NAMESPACE", string(job.UID), "JOB-UID", "-"+uidHash(job), "-JOB-HASH")
}

// uidHash is spelled out here, because the names of stored Workloads depend on it.
func uidHash(job client.Object) string { return plan.Digest(job.GetUID())[:5] }

// restore creates what save returned, strictly, so that no field can get lost. JobSet and Kueue then bring
// back the pods and the admission. No Trainyard controller runs meanwhile.
func restore(job *scenario.Job, file string) {
	GinkgoHelper()
	text, err := os.ReadFile(file)
	Expect(err).NotTo(HaveOccurred())
	local := strings.NewReplacer("NAMESPACE", string(ns))
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		object := &unstructured.Unstructured{}
		Expect(yaml.Unmarshal([]byte(local.Replace(document)), object)).To(Succeed())
		status := object.Object["status"]
		Expect(client.IgnoreAlreadyExists(scenario.Client.Create(scenario.Ctx, object, client.FieldValidation("Strict")))).To(Succeed())
		if object.GetKind() == api.TrainJobKind {
			local = strings.NewReplacer("NAMESPACE", string(ns), "JOB-UID", string(object.GetUID()), "JOB-HASH", uidHash(object))
			object.Object["status"] = status
			Expect(scenario.Client.Status().Update(scenario.Ctx, object, client.FieldValidation("Strict"))).To(Succeed())
		}
	}

	status := job.Status()
	if status.Attempt.State != api.AttemptLive {
		return
	}
	if status.Queue != "" {
		job.Workload(scenario.Is(kueue.WorkloadAdmitted))
	}
	for index := range int(status.DesiredNodes) {
		pod := job.AwaitPod("node", index, func(*corev1.Pod) bool { return true })
		scenario.Patch(pod, "spec: {schedulingGates: null}")
		if status.StartRunningTime != nil {
			job.Pod("node", index)
		}
	}
	stored := job.Get()
	for i, role := range stored.Status.Roles {
		if role.Ledger.Job == roleJob {
			stored.Status.Roles[i].Ledger.Job = metav1.GetControllerOf(job.Pods()[0]).UID
			Expect(scenario.Client.Status().Update(scenario.Ctx, stored)).To(Succeed())
		}
	}
}
