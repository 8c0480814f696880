//go:build e2e

package frameworks_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// shellRuntime runs a job's script. Its added initializer, if the job has one, keeps Trainyard's identity.
const shellRuntime = `apiVersion: trainyard.dev/v1alpha1
kind: TrainingRuntime
metadata: {name: shell}
spec:
  template:
    spec:
      replicatedJobs:
      - name: node
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec: {template: {spec: {containers: [{name: node, image: "test.trainyard.dev/base:1", command: [sh, -ec]}]}}}`

// fakeDownload writes as the initializer's user, with no store to reach.
const fakeDownload = `initializer: {dataset: {storageUri: "s3://unused/data"}}
roles: [{name: dataset-initializer, image: "test.trainyard.dev/base:1", command: [sh, -ec, "mkdir -p /workspace/dataset; id -u >/workspace/dataset/data"]}]
`

func shellJob(nodes int, script string) string {
	return fmt.Sprintf("runtimeRef: {kind: TrainingRuntime, name: shell}\ntrainer: {numNodes: %d, args: [%q]}\n", nodes, script)
}

func runAs(fields string) string {
	return scenario.PatchPods("{spec: {securityContext: {" + fields + "}}}")
}

const teamClaim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: team}, " +
	"spec: {storageClassName: shared, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}"

// ownership is a file's owner, group and mode.
func ownership(path string) string {
	GinkgoHelper()
	info, err := os.Stat(path)
	Expect(err).NotTo(HaveOccurred())
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprintf("%d:%d %v", stat.Uid, stat.Gid, info.Mode())
}

var _ = Describe("A workspace on real nodes", Label("workspace"), func() {
	var ns scenario.Namespace
	var root string
	const noRetry = "runPolicy: {restart: {policy: Never}}\n"
	const newClaim = "workspace: {size: 1Gi, storageClassName: NAMESPACE, accessModes: [ReadWriteMany]}\n"

	// addVolume adds an empty volume that only root can write to. The kubelet applies fsGroup to one of the
	// type "local". It skips a hostPath, as it does most volumes that nodes share.
	addVolume := func(kind string) {
		ns = scenario.NewNamespace()
		root = filepath.Join(scenario.Cluster.Dir, "volumes", string(ns))
		Expect(os.MkdirAll(root, 0o755)).To(Succeed())
		ns.Apply(shellRuntime + fmt.Sprintf(`
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: NAMESPACE}, spec: {storageClassName: NAMESPACE, accessModes: [ReadWriteMany], capacity: {storage: 1Gi},
  %s: {path: %q}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}}}`, kind, root))
	}
	read := func(name string) string {
		GinkgoHelper()
		text, err := os.ReadFile(filepath.Join(root, name))
		Expect(err).NotTo(HaveOccurred())
		return string(text)
	}

	DescribeTable("that Trainyard made can be written by every role", func(kind, spec string, written ...string) {
		addVolume(kind)
		ns.Submit("users", shellJob(1, "id -u >/workspace/output/model; touch /workspace/scratch")+noRetry+newClaim+spec).Await(api.PhaseSucceeded)
		Expect(read("output/model")).To(Equal(written[0] + "\n"))
		if len(written) > 1 {
			Expect(read("dataset/data")).To(Equal(written[1] + "\n"))
		}
	},
		Entry("with a download, where fsGroup is skipped", "hostPath", fakeDownload, "0", "65532"),
		Entry("as a user, where fsGroup is skipped", "hostPath", runAs("runAsUser: 1000"), "1000"),
		Entry("as a user that only the image names, where fsGroup is skipped", "hostPath", "roles: [{name: node, image: 'test.trainyard.dev/user-1000:1'}]", "1000"),
		Entry("with no root in the pod", "local", runAs("runAsUser: 1000, runAsNonRoot: true"), "1000"),
	)

	It("that is a team's keeps its owners and modes, and gives a job a folder of its own", func() {
		addVolume("local")
		theirs := filepath.Join(root, "notes")
		Expect(os.WriteFile(theirs, nil, 0o600)).To(Succeed())
		Expect(os.Chown(theirs, 1234, 1234)).To(Succeed())
		before := []string{ownership(root), ownership(theirs)}
		ns.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: team},
  spec: {storageClassName: NAMESPACE, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}`)

		ns.Submit("whole", shellJob(1, "test -e /workspace/notes")+noRetry+fakeDownload+"workspace: {claimName: team}").Await(api.PhaseSucceeded)
		Expect([]string{ownership(root), ownership(theirs)}).To(Equal(before))

		ns.Submit("part", shellJob(1, "test ! -e /workspace/notes; cp /workspace/dataset/data /workspace/output/model")+noRetry+fakeDownload+
			"workspace: {claimName: team, subPath: runs/part}").Await(api.PhaseSucceeded)
		Expect(read("runs/part/output/model")).To(Equal("65532\n"))
		Expect([]string{ownership(root), ownership(theirs)}).To(Equal(before))
	})

	DescribeTable("that is a user's can be written by an image that runs as that user", func(workspace, file string) {
		addVolume("hostPath")
		Expect(os.Chown(root, 1000, 1000)).To(Succeed())
		ns.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: own},
  spec: {storageClassName: NAMESPACE, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}`)
		ns.Submit("user", shellJob(1, "id -u >/workspace/output/model")+noRetry+"roles: [{name: node, image: 'test.trainyard.dev/user-1000:1'}]\n"+workspace).Await(api.PhaseSucceeded)
		Expect(read(file)).To(Equal("1000\n"))
	},
		Entry("in a folder of its own", "workspace: {claimName: own, subPath: runs/1}", "runs/1/output/model"),
		Entry("after the old output is set aside", "workspace: {claimName: own, existing: Archive}", "output/model"),
	)

	It("has its old output set aside once, though two pods start and restart", func() {
		addVolume("hostPath")
		first := ns.Submit("run", shellJob(1, "echo old >/workspace/output/model")+newClaim)
		first.Await(api.PhaseSucceeded)
		Expect(scenario.Client.Delete(scenario.Ctx, first.Object())).To(Succeed())
		Eventually(first.Pods).Should(BeEmpty())

		const crashesOnce = `cd /workspace/output; test ! -e model; touch start-$TRAININGJOB_REPLICA_RESTARTCOUNT-$JOB_COMPLETION_INDEX
until [ -e start-0-0 -a -e start-0-1 ]; do sleep 0.1; done; test $TRAININGJOB_REPLICA_RESTARTCOUNT = 1`
		job := ns.Submit("run", shellJob(2, crashesOnce)+newClaim)
		job.Await(api.PhasePending, scenario.Because("WorkspaceExists"))
		job.Patch("spec: {workspace: {existing: Archive}}")
		job.Await(api.PhaseSucceeded, scenario.Restarted(1))

		Expect(filepath.Glob(filepath.Join(root, "output", "*"))).To(HaveLen(4))
		Expect(filepath.Glob(filepath.Join(root, "output-before-*", "*"))).To(ConsistOf(HaveSuffix("/model")))
	})
})
