//go:build e2e

package launchers_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// ownRuntime takes fields of the runtime's spec, of its JobSet, of its pod and of its container.
const ownRuntime = `apiVersion: trainyard.dev/v1alpha1
kind: TrainingRuntime
metadata: {name: own}
spec:
  %s
  template:
    spec:
      %s
      replicatedJobs:
      - name: node
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec: {template: {spec: {%s containers: [{name: node, image: "` + torchImage + `", %s}]}}}`

const onOwnRuntime = "runtimeRef: {name: own, kind: TrainingRuntime}\n"

var _ = Describe("A container", func() {
	It("has variables that refer to Trainyard's, and keeps those of its envFrom", func() {
		ns := scenario.NewNamespace()
		ns.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: mine}, data: {MASTER_PORT: '1234'}}")
		ns.Apply(fmt.Sprintf(ownRuntime, "mlPolicy: {torch: {}}", "", "", "envFrom: [{configMapRef: {name: mine}}]"))
		job := ns.Submit("env", onOwnRuntime+`trainer: {numNodes: 2, command: [echo, "$(MINE)"], args: ["of $(WORLD_SIZE)"], `+
			`env: [{name: MINE, value: "$(MASTER_ADDR):$(MASTER_PORT) $(PET_NODE_RANK)"}]}`)
		job.Await(api.PhaseSucceeded)
		Expect(logs(job)).To(And(ContainSubstring("env-node-0-0.env:1234 0 of 2"), ContainSubstring("env-node-0-0.env:1234 1 of 2")))
	})

	DescribeTable("that the kubelet restarts after a stall begins with no heartbeat", func(agent string) {
		ns := scenario.NewNamespace()
		ns.Apply(fmt.Sprintf(ownRuntime, "runPolicy: {stallTimeoutSeconds: 3, agent: "+agent+"}", "failurePolicy: {maxRestarts: 0}",
			"restartPolicy: OnFailure, terminationGracePeriodSeconds: 1,", ""))
		// The first start stalls. The second takes longer than the timeout to begin, and fails if it then finds a heartbeat.
		job := ns.Submit("stall", onOwnRuntime+`trainer: {command: [sh, -c, 'cd "${TRAININGJOB_HEARTBEAT%/*}"; `+
			`if mkdir started; then touch heartbeat; sleep 1000; fi; for _ in $(seq 30); do echo loading; sleep 0.2; done; test ! -e heartbeat']}`)
		job.Await(api.PhaseSucceeded)
		Expect(job.Pods()).To(ConsistOf(HaveField("Status.ContainerStatuses", ConsistOf(HaveField("RestartCount", BeEquivalentTo(1))))))
	}, Entry("with the agent", "Enabled"), Entry("with the probe", "Disabled"))

	It("whose GPUs CUDA can't use fails, and starts no worker", Label("launchers"), Serial, func() {
		ns := scenario.NewNamespace()
		node := scenario.Run("kubectl", "get", "nodes", "--output=jsonpath={.items[0].metadata.name}")
		scenario.Run("kubectl", "patch", "node", node, "--subresource=status", "--type=merge", `--patch={"status":{"capacity":{"nvidia.com/gpu":"2"}}}`)
		job := ns.Submit("gpus", "runtimeRef: {name: torch-distributed}\nrunPolicy: {restart: {policy: Never}}\n"+
			"trainer: {command: [torchrun, --no-python, 'true'], resourcesPerNode: {limits: {nvidia.com/gpu: 2}}}")
		failedSaying(job, "Cuda is not available")
	})
})
