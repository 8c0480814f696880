//go:build e2e

package agent_test

import (
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// recovers checks that a job whose rank 1 raises in its first start is told so, and trains to its end.
func recovers(job *scenario.Job) {
	GinkgoHelper()
	job.Await(api.PhaseSucceeded, scenario.Restarted(1), blames(1, 1, 1, keyError))
}

var _ = Describe("A job", func() {
	crashesOnce := job{trainer: "numNodes: 2, " + torchrun, env: fault("KeyError", 1) + "{name: FLUSH, value: '5'},"}

	It("recovers as user 1000, on a read-only root, in a restricted namespace", func() {
		confined := crashesOnce
		confined.restricted, confined.workspace = true, "size: 1Gi, storageClassName: disk"
		confined.trainer += ", resourcesPerNode: {limits: {cpu: 100m, memory: 2Gi}}"
		confined.pod = "securityContext: {runAsUser: 1000, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}"
		confined.container = "securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}"
		job := confined.submit()
		recovers(job)
		Expect(job.Condition(api.ConditionAgentsConnected)).To(scenario.Because("Connected"))
		Expect(job.Pods()).To(HaveEach(HaveField("Status.QOSClass", corev1.PodQOSGuaranteed)))
	})

	Context("whose agents are cut off", Serial, Ordered, func() {
		BeforeAll(func() {
			// Nothing on the cluster's own network has this address.
			scenario.StartController("--agent-address=10.88.255.254:9444")
			DeferCleanup(func() { scenario.StartController() })
		})

		It("recovers all the same, and says that they are", func() {
			idle := job{trainer: "command: [sleep, '1000']"}.submit()
			recovers(crashesOnce.submit())
			Eventually(idle.Condition).WithArguments(api.ConditionAgentsConnected).Should(And(scenario.Because("NotConnected"), scenario.Saying("10.88.255.254")))
			Expect(idle.Namespace.Kubectl("exec", idle.Pod("node", 0).Name, "--", "/run/trainyard/trainyard-agent", "connection")).To(ContainSubstring("dial tcp"))
		})

		It("still fails in a crash loop that its launcher hides", long, func() {
			policy := noRetries + ", elastic: {policy: Manual, maxNodes: 2}"
			job := job{trainer: "numNodes: 1, command: [torchrun, --no-python, python, -c, import flash_attention]", runPolicy: policy}.submit()
			job.Await(api.PhaseFailed, blames(0, 0, 1, "ModuleNotFoundError"))
		})
	})

	It("is told the remedy if it can't pull the agent's image", Serial, func() {
		scenario.StartController("--initializer-image=127.0.0.1:1/trainyard:missing")
		DeferCleanup(func() { scenario.StartController() })
		job := job{trainer: "command: ['true']"}.submit()
		job.Await(api.PhaseCreating, scenario.Because("ImagePullFailed"), scenario.Saying("imagePullSecret"), scenario.Saying("spec.runPolicy.agent"))
		job.Suspend()
		job.Patch("spec: {suspend: false, runPolicy: {agent: Disabled}}")
		job.Await(api.PhaseSucceeded)
	})

	It("reports from the host's network, beside another on its node", func() {
		ns := scenario.NewNamespace()
		ns.Apply(`{apiVersion: trainyard.dev/v1alpha1, kind: TrainingRuntime, metadata: {name: host}, spec: {template: {spec: {replicatedJobs: [{name: node,
  template: {spec: {template: {spec: {hostNetwork: true, nodeSelector: {kubernetes.io/hostname: node-1}, containers: [{name: node, image: ` + cluster.BaseImage + `,
    command: [sh, -c, 'curl --silent --oauth2-bearer $(cat $KUBEFLOW_TRAINER_SERVER_TOKEN) --data "$0" $KUBEFLOW_TRAINER_SERVER_URL; exec sleep 1000',
      '{"trainerStatus": {"metrics": [{"name": "job", "value": "$(TRAININGJOB_NAME)"}]}}']}]}}}}}]}}}}`)
		for _, name := range []string{"one", "two"} {
			job := ns.Submit(name, "runtimeRef: {kind: TrainingRuntime, name: host}")
			job.Await(api.PhaseRunning, HaveField("TrainerStatus", HaveValue(HaveField("Metrics", ConsistOf(HaveField("Value", name))))))
		}
	})

	It("is warned that its output goes with its pod", func() {
		job := job{trainer: "command: [sh, -c, 'mkdir -p /workspace/output && touch /workspace/output/model.pt']"}.submit()
		job.Await(api.PhaseSucceeded)
		Expect(job.Condition(api.ConditionOutputNotKept)).To(scenario.Saying("spec.workspace.size"))
	})

	It("is told of a ConfigMap that it mounts and that doesn't exist", long, func() {
		ns := scenario.NewNamespace()
		job := ns.Submit("fit", "runtimeRef: {name: torch-distributed}\ntrainer: {command: ['true']}\n"+
			scenario.PatchPods("{spec: {volumes: [{name: a, configMap: {name: misspelt}}], containers: [{name: node, volumeMounts: [{name: a, mountPath: /a}]}]}}"))
		job.Await(api.PhaseCreating, scenario.Because("MountFailed"), scenario.Saying(`"misspelt" not found`))
	})
})

var _ = Describe("A save on SIGTERM", func() {
	// suspend returns the job, and what is in its output folder after a suspension.
	suspend := func(trainer string) (*scenario.Job, []string) {
		job := job{trainer: trainer, workspace: "size: 1Gi"}.submit()
		Eventually(scenario.Log).WithArguments(job.Pod("node", 0)).Should(ContainSubstring("training\n"))
		job.Suspend()
		claim := &corev1.PersistentVolumeClaim{}
		Expect(job.Namespace.Get("fit-workspace", claim)).To(Succeed())
		files, err := filepath.Glob(filepath.Join(scenario.Cluster.Dir, "volumes", claim.Spec.VolumeName, "output", "*"))
		Expect(err).NotTo(HaveOccurred())
		return job, files
	}

	It("has the whole grace period, though torchrun allows 30 s and bash passes no signal on", long, func() {
		job, files := suspend("terminationGracePeriodSeconds: 300, command: [bash, -c, 'torchrun /app/save.py 60; echo over']")
		Expect(files).To(HaveLen(1))
		Expect(job.Condition(api.ConditionGracePeriodExceeded)).To(BeZero())
	})

	It("is reported if the grace period cuts it off", func() {
		job, files := suspend("terminationGracePeriodSeconds: 2, command: [python, /app/save.py, '60']")
		Expect(files).To(BeEmpty())
		Expect(job.Condition(api.ConditionGracePeriodExceeded)).To(scenario.Saying("pod node[0] was killed"))
	})
})
