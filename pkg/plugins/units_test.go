package plugins_test

import (
	"testing"

	"github.com/trainyard-dev/trainyard/pkg/plan"
	in "github.com/trainyard-dev/trainyard/test/inputs"
)

func TestSizeWithNoUnitOrTheWrongOneIsRefusedUntilTheJobHasStarted(t *testing.T) {
	const perNode, claim = "spec.trainer.resourcesPerNode", "spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 100}}}"
	for _, r := range []refusal{
		refused("spec.workspace.size", "only 100 bytes", in.Job("workspace: {size: 100}")),
		refused("runtime.spec.workspace.size", "such as 500Mi", in.Runtime("workspace: {size: 500m}")),
		refused(perNode, "such as 512Mi", in.Trainer("resourcesPerNode: {requests: {memory: 512m}, limits: {memory: 512m}}")),
		refused(perNode, "memory is only 16384 bytes", in.Trainer("resourcesPerNode: {requests: {memory: 16384}, limits: {memory: 16Gi}}")),
		refused(perNode, "ephemeral-storage is only 20 bytes", in.Trainer("resourcesPerNode: {limits: {ephemeral-storage: 20}}")),
		refused(patchedPod+".volumes[0].emptyDir.sizeLimit", "such as 64Mi", in.PatchPod("node", "volumes: [{name: tmp, emptyDir: {sizeLimit: 64m}}]")),
		refused(patchedPod+".volumes[0].ephemeral.volumeClaimTemplate.spec.resources.requests", "only 100 bytes",
			in.PatchPod("node", "volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {"+claim+"}}}]")),
		refused("runtime.spec.template.spec.volumeClaimPolicies[0].templates[0].spec.resources.requests", "only 100 bytes",
			in.JobSet("volumeClaimPolicies: [{templates: [{metadata: {name: data}, "+claim+"}]}]"), in.Main("node", "volumeMounts: [{name: data, mountPath: /data}]")),
	} {
		job, runtime, _ := parse(t, in.Compose(torch, append(r.changes, noAgent)...))
		r.check(t, chain.Check(chain.Plan(job, runtime)))
		job.Status.Attempt.Number = 1
		p := chain.Plan(job, runtime)
		expect(t, "the faults of a job that has started", chain.Check(p), plan.Faults(nil))
		expect(t, "its warnings", len(p.Warnings), 1)
	}
	for _, size := range []string{"0", "512M", "1.1Gi", "64Ki", "1073741824"} {
		expect(t, "the faults of "+size, faultsOf(t, in.Trainer("resourcesPerNode: {requests: {cpu: 500m, memory: "+size+"}}")), plan.Faults(nil))
	}
}
