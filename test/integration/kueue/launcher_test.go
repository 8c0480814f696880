package kueue_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

const launcherAsNode = `apiVersion: trainyard.dev/v1alpha1
kind: TrainingRuntime
metadata: {name: mpi}
spec:
  mlPolicy: {mpi: {runLauncherAsNode: true}}
  template:
    spec:
      replicatedJobs:
      - name: node
        template: {spec: {template: {spec: {containers: [{name: node, image: "example.com/mpi:1"}]}}}}
      - name: launcher
        dependsOn: [{name: node, status: Ready}]
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec: {template: {spec: {containers: [{name: node, image: "example.com/mpi:1"}]}}}`

var _ = Describe("An MPI job whose launcher is its only node", func() {
	// This is also the state in which version 0.1 left a job of one node: two pods, and a status that says two.
	It("keeps a second pod that it is running with, and has one pod and one pod's quota once it is resumed", func() {
		ns.AddCPUQueue(2, "")
		ns.Apply(launcherAsNode)
		job := ns.Submit("solo", "runtimeRef: {name: mpi, kind: TrainingRuntime}\ntrainer: {numNodes: 2, resourcesPerNode: {requests: {cpu: 1}}}", scenario.InQueue)
		job.Await(api.PhaseRunning, scenario.OnNodes(2))
		pods := liveUIDs(job)

		job.Patch("spec: {trainer: {numNodes: 1}}")
		job.Await(api.PhaseRunning, scenario.OnNodes(2), scenario.InAttempt(1))
		Consistently(liveUIDs).WithArguments(job).Should(ConsistOf(pods))
		scenario.Exit(job.Pod("node", 0), 1, "")
		job.Await(api.PhaseRunning, scenario.OnNodes(2), scenario.Restarted(1))

		job.Suspend()
		job.Patch("spec: {suspend: false}")
		job.Await(api.PhaseRunning, scenario.OnNodes(1))
		Expect(job.LivePods()).To(HaveLen(1))
		awaitReserved(1)
		job.Finish()
		job.Await(api.PhaseSucceeded)
	})
})
