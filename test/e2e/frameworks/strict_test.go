//go:build e2e

package frameworks_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func applyExampleRuntime(ns scenario.Namespace, folder string) {
	GinkgoHelper()
	ns.Apply(string(lo.Must(os.ReadFile(filepath.Join(scenario.Cluster.Root, "examples", folder, "runtime.yaml")))))
}

var _ = Describe("The example runtime", Label("torch"), func() {
	It("for the level restricted trains there, on a disk that belongs to root", func() {
		ns := scenario.NewNamespace()
		ns.Restrict()
		applyExampleRuntime(ns, "restricted")
		object := example(ns, "torch")
		object.Spec.RuntimeRef.Name, object.Spec.Workspace.StorageClassName = "torch-restricted", new("disk")
		object.Spec.Trainer.Args = []string{"--steps=20"}
		job := submit(object)
		succeeds(job)
		Expect(values(logs(job, "node"), "test_accuracy")).To(HaveLen(2))
		Expect(ownership(filepath.Join(ns.VolumeOf("digits-workspace"), "output", "checkpoint.pt"))).To(HavePrefix("1000:"))
	})

	// The test's nodes have no adapter, only its resource. They also share one address, so two jobs with one port would fail.
	It("for RDMA runs two jobs at once on the same nodes' network", func() {
		const program = `import os, pathlib, time, torch.distributed as dist
dist.init_process_group("gloo")
effective = int(pathlib.Path("/proc/self/status").read_text().split("CapEff:")[1].split()[0], 16)
print(f"world_size={dist.get_world_size()} ipc_lock={effective >> 14 & 1}", flush=True)
pathlib.Path("/workspace/met-" + os.environ["TRAININGJOB_NAME"]).touch()
while len(list(pathlib.Path("/workspace").glob("met-*"))) < 2:
    time.sleep(0.1)
dist.barrier()`
		for _, node := range []string{"node-1", "node-2"} {
			adapters := corev1.ResourceList{"rdma/rdma_shared_device_a": resource.MustParse("63")}
			scenario.SetStatus(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, map[string]any{"capacity": adapters})
		}
		ns := scenario.NewNamespace()
		applyExampleRuntime(ns, "rdma")
		ns.Apply(teamClaim)
		jobs := lo.Map([]string{"first", "second"}, func(name string, _ int) *scenario.Job {
			return submit(&api.TrainJob{ObjectMeta: metav1.ObjectMeta{Namespace: string(ns), Name: name}, Spec: api.TrainJobSpec{
				RuntimeRef: api.RuntimeRef{Name: "torch-rdma"}, Workspace: &api.Workspace{ClaimName: new("team")},
				Trainer: &api.Trainer{Program: api.Program{Command: []string{"python", "-c", program}, Env: modest}},
			}})
		})
		for _, job := range jobs {
			succeeds(job)
			Expect(strings.Count(logs(job, "node"), "world_size=2 ipc_lock=1")).To(Equal(2))
		}
	})
})

var _ = Describe("Open MPI", Label("mpi"), func() {
	DescribeTable("reaches its nodes", func(user, pod, container string) {
		role := func(name string) string {
			return fmt.Sprintf("{name: %s, template: {spec: {template: {spec: {securityContext: {%s}, containers: [{name: node, securityContext: {%s}}]}}}}}", name, pod, container)
		}
		job := scenario.NewNamespace().Submit("ssh", `runtimeRef: {name: mpi-distributed}
trainer: {numNodes: 2, command: [mpirun, sh, -c, 'echo user=$(id -u)']}
runPolicy: {restart: {limit: 0}}
runtimePatches: [{manager: example.com/test, trainingRuntimeSpec: {template: {spec: {replicatedJobs: [`+role("launcher")+", "+role("node")+"]}}}}]")
		succeeds(job)
		Expect(strings.Count(logs(job, "launcher"), "user="+user+"\n")).To(Equal(2))
	},
		Entry("as root with an fsGroup", "0", "fsGroup: 2000", ""),
		Entry("as a user that the image has no account for", "1000", "runAsUser: 1000", ""),
		Entry("as a user whose account has no shell, with an fsGroup", "65534", "fsGroup: 2000", "runAsUser: 65534"),
		// The nodes have CRI-O's default capabilities, which lack the SYS_CHROOT that root's sshd needs.
		Entry("as root, with capabilities of its own", "0", "", "capabilities: {add: [IPC_LOCK]}"),
	)
})
