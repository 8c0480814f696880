package kueue_test

import (
	"encoding/base64"
	"encoding/pem"
	"maps"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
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

// placeholders stand, in a stored file, for the values that differ from cluster to cluster.
type placeholders map[string]string

// roleJob stands for the UID of a role's Job.
const roleJob = "ROLE-JOB"

// agentEndpoint returns where agents find the controller, which has to be serving them.
func agentEndpoint() placeholders {
	GinkgoHelper()
	var certificate *pem.Block
	Eventually(func(g Gomega) {
		secret := &corev1.Secret{}
		g.Expect(scenario.Namespace("trainyard-system").Get("trainyard-agents-cert", secret)).To(Succeed())
		certificate, _ = pem.Decode(secret.Data[corev1.TLSCertKey])
		g.Expect(certificate).NotTo(BeNil())
	}).Should(Succeed())
	return placeholders{
		"AGENTS-ADDRESS":     "127.0.0.1:" + lo.Must(scenario.Cluster.Port(scenario.Ctx, "controller-agents")),
		"AGENTS-CERTIFICATE": base64.StdEncoding.EncodeToString(certificate.Bytes),
	}
}

// learn adds the UID that the API server has given an object, and what is derived from it.
func (p placeholders) learn(object client.Object) {
	switch object.GetObjectKind().GroupVersionKind().Kind {
	case api.TrainJobKind:
		// The hash is spelled out here, because the names of stored objects depend on it.
		p["JOB-UID"], p["-JOB-HASH"] = string(object.GetUID()), "-"+plan.Digest(object.GetUID())[:5]
	case "PersistentVolumeClaim":
		p["CLAIM-UID"] = string(object.GetUID())
	}
}

func replace(text string, replacements map[string]string) string {
	for from, to := range replacements {
		text = strings.ReplaceAll(text, from, to)
	}
	return text
}

// storedFor returns a job, and what Trainyard has stored for it, less what other controllers have added. The JobSet of a
// job that has ended is left out, because a copy of it would run again.
func storedFor(job *scenario.Job) []client.Object {
	GinkgoHelper()
	stored, revision := job.Get(), &appsv1.ControllerRevision{}
	Expect(job.Namespace.Get(stored.Status.RuntimeRevision, revision)).To(Succeed())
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
	for _, listed := range stored.Status.Claims {
		claim := &corev1.PersistentVolumeClaim{}
		Expect(job.Namespace.Get(listed.Name, claim)).To(Succeed())
		maps.DeleteFunc(claim.Annotations, func(key, _ string) bool { return strings.Contains(key, "kubernetes.io/") })
		claim.Spec.VolumeName, claim.Status = "", corev1.PersistentVolumeClaimStatus{}
		objects = append(objects, claim)
	}
	var configMaps corev1.ConfigMapList
	Expect(scenario.Client.List(scenario.Ctx, &configMaps, job.Namespace.In())).To(Succeed())
	for _, configMap := range configMaps.Items {
		// An attempt's own hold what its pods mount, which no later release reads.
		if metav1.IsControlledBy(&configMap, stored) && configMap.Labels[api.AttemptLabel] == "" {
			objects = append(objects, &configMap)
		}
	}
	if set := job.JobSet(); set != nil && !stored.Status.Phase.Final() {
		objects = append(objects, set)
	}
	return objects
}

// save returns what is storedFor a job, as YAML documents.
func save(job *scenario.Job) []byte {
	GinkgoHelper()
	values := agentEndpoint()
	values["NAMESPACE"] = string(job.Namespace)
	var documents []string
	for _, object := range storedFor(job) {
		object.GetObjectKind().SetGroupVersionKind(lo.Must(scenario.Client.GroupVersionKindFor(object)))
		object.SetManagedFields(nil)
		object.SetResourceVersion("")
		values.learn(object)
		documents = append(documents, string(lo.Must(yaml.Marshal(object))))
	}
	return []byte(replace(strings.Join(documents, "---\n"), lo.Invert(values)))
}

// restore creates what save returned, strictly, so that no field can get lost. JobSet and Kueue then bring
// back the pods and the admission. No Trainyard controller runs meanwhile.
func restore(job *scenario.Job, file string, endpoint placeholders) {
	GinkgoHelper()
	values := maps.Clone(endpoint)
	values["NAMESPACE"] = string(job.Namespace)
	parse := func(document string) *unstructured.Unstructured {
		object := &unstructured.Unstructured{}
		Expect(yaml.Unmarshal([]byte(replace(document, values)), object)).To(Succeed())
		return object
	}
	documents := strings.Split(string(lo.Must(os.ReadFile(file))), "\n---\n")
	for _, document := range documents {
		object := parse(document)
		Expect(client.IgnoreAlreadyExists(scenario.Client.Create(scenario.Ctx, object, client.FieldValidation("Strict")))).To(Succeed())
		values.learn(object)
	}
	withStatus := parse(documents[0])
	withStatus.SetResourceVersion(job.Get().ResourceVersion)
	Expect(scenario.Client.Status().Update(scenario.Ctx, withStatus, client.FieldValidation("Strict"))).To(Succeed())
}

// restorePods lets the pods of a restored job start.
func restorePods(job *scenario.Job) {
	GinkgoHelper()
	status := job.Status()
	if status.Attempt.State != api.AttemptLive {
		return
	}
	if len(status.FinishedInitializers) > 0 {
		scenario.Exit(job.Pod(api.StepDataset, 0), 0, "")
	}
	for index := range int(status.DesiredNodes) {
		scenario.Patch(job.AwaitPod("node", index, func(*corev1.Pod) bool { return true }), "spec: {schedulingGates: null}")
	}
}

// awaitRestoredPods waits until they are as they were, and brings what the status says of them up to date.
func awaitRestoredPods(job *scenario.Job) {
	GinkgoHelper()
	stored := job.Get()
	status := &stored.Status
	if status.Attempt.State != api.AttemptLive {
		return
	}
	if status.Queue != "" {
		job.Workload(scenario.Is(kueue.WorkloadAdmitted))
	}
	for index := range int(status.DesiredNodes) {
		if status.StartRunningTime != nil {
			job.Pod("node", index)
		}
	}
	for i, role := range status.Roles {
		ledger := &status.Roles[i].Ledger
		if ledger.Job == roleJob {
			ledger.Job = metav1.GetControllerOf(job.AwaitPod(role.Name, 0, func(*corev1.Pod) bool { return true })).UID
		}
		// Otherwise the restored pods would pass for successors of those that the ledger has seen.
		if ledger.LastCreated != nil {
			ledger.LastCreated = new(metav1.Now())
		}
		// A restart that began on the day of the release would be overdue.
		if ledger.Restart != nil {
			ledger.Restart.BeginTime = metav1.NowMicro()
		}
	}
	Expect(scenario.Client.Status().Update(scenario.Ctx, stored)).To(Succeed())
}
