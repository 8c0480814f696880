package kueue_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("A queued job that waits for its workspace", Label("workspace"), func() {
	It("holds no quota, and is admitted after the remedy", func() {
		ns.AddCPUQueue(1, "")
		spec := torch(1, "") + "workspace: {claimName: team, subPath: run}"
		first := ns.Submit("first", spec, scenario.InQueue)
		first.Await(api.PhasePending, scenario.Saying(`Claim "team" doesn't exist`))
		Expect(first.Workloads()).To(BeEmpty())
		ns.Apply("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: team}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}")
		first.Await(api.PhaseRunning)
		first.Finish()
		first.Await(api.PhaseSucceeded)

		second := ns.Submit("second", spec, scenario.InQueue)
		second.Await(api.PhasePending, scenario.Because("WorkspaceExists"))
		Expect(second.Workloads()).To(BeEmpty())
		second.Patch("spec: {workspace: {existing: Resume}}")
		second.Await(api.PhaseRunning)
	})
})
