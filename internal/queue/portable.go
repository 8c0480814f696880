package queue

import (
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// CodeStaysBehind is why a job that uses MultiKueue can't ship files.
const CodeStaysBehind = "MultiKueue copies no Secret or ConfigMap to the worker cluster, so shipped code would not arrive; " +
	"put it in the image, or have the command fetch it"

// checkPortable refuses what would be lost, or would lose data, when MultiKueue copies a job to a worker cluster.
// Kueue deletes that copy when the job ends or is evicted, and makes a new one each time that it is dispatched.
func checkPortable(p *plan.Plan) (faults plan.Faults) {
	if p.Elastic.Enabled() {
		source := p.PolicySource(func(r *api.RunPolicy) bool { return r.Elastic != nil }, "elastic")
		faults.Add(source.Path, "MultiKueue sends a job to a worker cluster at one size; set spec.runPolicy.elastic.policy to Never, or leave out spec.managedBy")
	}
	if p.Job.Spec.Code != nil {
		faults.Add(plan.JobPath("code"), CodeStaysBehind)
	}
	if p.Job.Annotations[api.ScriptDigestAnnotation] != "" {
		faults.Add(field.NewPath("metadata", "annotations").Key(api.ScriptDigestAnnotation), "marks a job of `trainyard run --script`. "+CodeStaysBehind)
	}

	const deleted = "MultiKueue deletes the worker cluster's copy of the job at each eviction and at its end, and the claim would go with it; make it Retain"
	if settings := p.WorkspaceSettings(); settings.ClaimName == nil && ptr.Deref(settings.WhenDeleted, api.Retain) == api.Delete {
		faults.Add(plan.JobPath("workspace", "whenDeleted"), deleted)
	}
	for i, policy := range p.Template.VolumeClaimPolicies {
		if retention := policy.RetentionPolicy; retention != nil && ptr.Deref(retention.WhenDeleted, "") == jobset.RetentionPolicyDelete {
			faults.Add(p.RuntimePath("template", "spec", "volumeClaimPolicies").Index(i).Child("retentionPolicy", "whenDeleted"), deleted)
		}
	}
	if p.AsksForArchive() {
		faults.Add(plan.JobPath("workspace", "existing"), "under MultiKueue, Archive would set the job's own checkpoints aside after each eviction; "+
			"to start afresh, give the job another name or subPath")
	}
	return faults
}

// sentFields returns a digest, by path, of each field that only the worker cluster acts on.
func sentFields(job *api.TrainJob) map[string]string {
	digests := map[string]string{}
	// A struct that was decoded from JSON always converts.
	spec, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&job.Spec)
	for name, value := range spec {
		fields, isObject := value.(map[string]any)
		if !isObject {
			digests[plan.JobPath(name).String()] = plan.Digest(value)
		}
		for inner, value := range fields {
			digests[plan.JobPath(name, inner).String()] = plan.Digest(value)
		}
	}
	metadata := field.NewPath("metadata")
	digests[metadata.Child("labels").Key(plan.QueueLabel).String()] = plan.Digest(LocalQueueOf(job))
	for _, key := range []string{api.RestartAnnotation, api.RepinAnnotation} {
		digests[metadata.Child("annotations").Key(key).String()] = plan.Digest(job.Annotations[key])
	}
	return lo.OmitByKeys(digests, []string{"spec.suspend", "spec.runPolicy.ttlSecondsAfterFinished"})
}

// EditsBetween returns the paths of the edits that would not reach a worker cluster which has the job already.
func EditsBetween(old, job *api.TrainJob) []string {
	return differing(sentFields(old), sentFields(job))
}

func differing(a, b map[string]string) []string {
	paths := lo.Reject(lo.UniqKeys(a, b), func(path string, _ int) bool { return a[path] == b[path] })
	slices.Sort(paths)
	return paths
}
