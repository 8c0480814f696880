//go:build e2e

package frameworks_test

import (
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/yaml"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/cli"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

const (
	openMPI5, openMPI4, mpich, intelMPI = "example.com/mpi-train:1", "example.com/openmpi-4:1", "example.com/mpich:1", "example.com/intel-mpi:1"
	// What images for the MPI Operator have in their sshd_config. The test images keep sshd and their programs in folders of their own.
	sshd  = `exec "$(command -v sshd)" -De -f /dev/null -p 2222 -h /root/.ssh/id_rsa -o StrictModes=no -o PidFile=none -o "SetEnv=PATH=$PATH"`
	train = "mpirun python3 /scripts/train.py"
	crash = `mpirun python3 -c "raise KeyError(7)"`
)

// mpiJob is an MPIJob named ring, with two workers. Its fields are lines of shell, or entries of a YAML map in flow style.
type mpiJob struct {
	version, image, spec string
	// A worker with no line has no command.
	launcher, worker string
	// These go to both roles.
	pod, container string
	// inArgs leaves the command to the image, so that the pods have no agent.
	inArgs bool
}

func (j mpiJob) manifest() string {
	role := func(line string) string {
		command := lo.Ternary(line == "", "", lo.Ternary(j.inArgs, "args", "command")+": [sh, -ec, '"+strings.ReplaceAll(line, "'", "''")+"'],")
		return `template: {spec: {
  volumes: [{name: scripts, configMap: {name: scripts}}], terminationGracePeriodSeconds: 1, ` + lo.Ternary(j.pod == "", "", j.pod+",") + `
  containers: [{name: mpi, image: "` + j.image + `", ` + command + `
    env: [{name: OMPI_ALLOW_RUN_AS_ROOT, value: "1"}, {name: OMPI_ALLOW_RUN_AS_ROOT_CONFIRM, value: "1"}, {name: OPENBLAS_NUM_THREADS, value: "1"},
      {name: OMPI_MCA_hwloc_base_binding_policy, value: none}, {name: PRTE_MCA_hwloc_default_binding_policy, value: none},
      {name: OWN, value: "` + lo.Ternary(line == j.worker, "worker", "launcher") + `"}],
    volumeMounts: [{name: scripts, mountPath: /scripts},
      {name: scripts, mountPath: ` + sshConfigOf(j.image) + `, subPath: ssh_config}], ` + j.container + `}]}}`
	}
	return `{apiVersion: kubeflow.org/` + j.version + `, kind: MPIJob, metadata: {name: ring}, spec: {
mpiReplicaSpecs: {Launcher: {` + role(j.launcher) + `}, Worker: {replicas: 2, ` + role(j.worker) + `}}, ` + j.spec + `}}`
}

// sshConfigOf is where the image's ssh looks for its settings.
func sshConfigOf(image string) string {
	environment := map[string]string{openMPI5: "mpi", openMPI4: "openmpi-4", mpich: "mpich", intelMPI: "intel-mpi"}[image]
	return filepath.Join(lo.Must(filepath.EvalSymlinks(scenario.Tool(environment))), "etc", "ssh_config")
}

func (j mpiJob) submit(ns scenario.Namespace) *scenario.Job {
	GinkgoHelper()
	Expect(scenario.Client.Create(scenario.Ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: string(ns), Name: "scripts"}, Data: map[string]string{
		"train.py":   string(lo.Must(os.ReadFile(filepath.Join(scenario.Cluster.Root, "examples", "mpi", "train.py")))),
		"ssh_config": "Port 2222\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n",
	}})).To(Succeed())

	streams, in, out, remarks := genericiooptions.NewTestIOStreams()
	in.WriteString("---\n" + j.manifest())
	Expect(cli.Run(scenario.Ctx, []string{"trainyard", "convert", "-f", "-"}, streams, plugins.Default(plugins.Options{}))).To(BeZero(), remarks.String())
	runtime, job := &api.TrainingRuntime{}, &api.TrainJob{}
	first, second, _ := strings.Cut(out.String(), "\n---\n")
	Expect(yaml.UnmarshalStrict([]byte(first), runtime)).To(Succeed())
	Expect(yaml.UnmarshalStrict([]byte(second), job)).To(Succeed())
	runtime.Namespace, job.Namespace = string(ns), string(ns)
	Expect(scenario.Client.Create(scenario.Ctx, runtime)).To(Succeed())
	return submit(job)
}

var _ = Describe("A converted MPIJob", Label("mpi"), func() {
	DescribeTable("trains, with its ranks exchanging gradients", func(old mpiJob, ranks int) {
		job := old.submit(scenario.NewNamespace())
		succeeds(job)
		log := logs(job, "launcher")
		learnedTogether(log, ranks)
		Expect(values(log, "world_size")).To(HaveEach(BeEquivalentTo(ranks)))
	},
		Entry("v2beta1 with Open MPI 5", mpiJob{version: "v2beta1", image: openMPI5, spec: "slotsPerWorker: 2", launcher: train, worker: sshd}, 4),
		Entry("v2beta1 with Open MPI 4, and a launcher that is a worker",
			mpiJob{version: "v2beta1", image: openMPI4, spec: "runLauncherAsWorker: true", launcher: train, worker: sshd}, 3),
		Entry("v2beta1 with MPICH", mpiJob{version: "v2beta1", image: mpich, spec: "mpiImplementation: MPICH", launcher: train, worker: sshd}, 2),
		Entry("v2beta1 as another user, and with no command", mpiJob{
			version: "v2beta1", image: openMPI5, spec: "sshAuthMountPath: /tmp/.ssh", container: "securityContext: {runAsUser: 1234}",
			launcher: train, worker: strings.Replace(sshd, "/root", "/tmp", 1), inArgs: true,
		}, 2),
		Entry("v2beta1 with Intel MPI", mpiJob{version: "v2beta1", image: intelMPI, spec: "mpiImplementation: Intel", launcher: train, worker: sshd}, 2),
		Entry("v2beta1 whose workers start sshd late, and whose launcher names them", mpiJob{
			version: "v2beta1", image: openMPI4, spec: "runPolicy: {backoffLimit: 0}", worker: "sleep 20; " + sshd,
			launcher: "mpirun -H ring-worker-0.ring.$TRAININGJOB_NAMESPACE.svc,ring-worker-1.ring.$TRAININGJOB_NAMESPACE.svc python3 /scripts/train.py",
		}, 2),
		Entry("v1 with Open MPI 5", mpiJob{version: "v1", image: openMPI5, spec: "slotsPerWorker: 2", launcher: train}, 4),
		Entry("v1 with Open MPI 4, on the host's network, where a worker shares the launcher's node", mpiJob{
			version: "v1", image: openMPI4, pod: "hostNetwork: true, nodeSelector: {kubernetes.io/hostname: node-1}",
			launcher: `mpirun --mca btl_tcp_if_include lo sh -c '[ "$OWN" = worker ] && exec python3 /scripts/train.py'`,
		}, 2),
		Entry("v1 with a launcher that has a GPU", mpiJob{
			version: "v1", image: openMPI5, launcher: train, container: "resources: {limits: {nvidia.com/gpu: 0}}",
		}, 3),
		Entry("v1 with Intel MPI", mpiJob{
			version: "v1", image: intelMPI, launcher: "sed 's/ slots=/:/' /etc/mpi/hostfile >/tmp/hosts; mpirun -machinefile /tmp/hosts python3 /scripts/train.py",
		}, 2),
		Entry("v1alpha2", mpiJob{version: "v1alpha2", image: openMPI4, launcher: train}, 2),
	)

	It("of v1 runs commands as kubectl exec did, as any user, and with no agent", func() {
		ns := scenario.NewNamespace()
		ns.Restrict()
		job := mpiJob{
			version: "v1", image: openMPI5, worker: "exec sleep 1d",
			launcher: `for host in $(/etc/mpi/discover_hosts.sh | cut -d: -f1) ring-node-0-1.ring; do
/etc/mpi/kubexec.sh "$host" 'echo "$OWN $(hostname) $(id -u) $PWD"; exit 3' || echo "code $?"; done`,
			container: "tty: true, workingDir: /scripts, securityContext: {runAsUser: 1234, runAsNonRoot: true, readOnlyRootFilesystem: true, " +
				"allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}",
		}.submit(ns)
		succeeds(job)
		Expect(strings.Fields(logs(job, "launcher"))).To(Equal(strings.Fields(`worker ring-node-0-0 1234 /scripts code 3
			worker ring-node-0-1 1234 /scripts code 3 worker ring-node-0-1 1234 /scripts code 3`)))
	})

	DescribeTable("fails", func(old mpiJob, restarts int, role, reason string) {
		job := old.submit(scenario.NewNamespace())
		status := job.Await(api.PhaseFailed)
		Expect(status).To(scenario.Restarted(restarts))
		Expect(lo.LastOrEmpty(status.Failures)).To(And(HaveField("Role", role), HaveField("Message", ContainSubstring(reason))))
		Expect(job.LivePods()).To(BeEmpty())
	},
		Entry("in v2beta1 when a rank has failed more often than backoffLimit", mpiJob{
			version: "v2beta1", image: openMPI5, spec: "runPolicy: {backoffLimit: 2}", launcher: crash, worker: sshd,
		}, 2, "launcher", "KeyError: 7"),
		Entry("in v2beta1 at once, if the image lacks the default command", mpiJob{version: "v2beta1", image: openMPI5, launcher: train}, 0, "node", "/usr/sbin/sshd"),
		Entry("in v1 when a rank first fails", mpiJob{version: "v1", image: openMPI4, launcher: crash}, 0, "launcher", "KeyError: 7"),
		Entry("in v1alpha2 when a rank has failed more often than backoffLimit",
			mpiJob{version: "v1alpha2", image: openMPI4, spec: "backoffLimit: 2", launcher: crash}, 2, "launcher", "KeyError: 7"),
	)

	DescribeTable("loses a worker", func(old mpiJob, end api.Phase) {
		old.launcher = `[ "$TRAININGJOB_REPLICA_RESTARTCOUNT" != 0 ] || [ -e /tmp/ran ] || { touch /tmp/ran; mpirun sh -c "echo running; sleep 1d"; exit; }; ` + train
		job := old.submit(scenario.NewNamespace())
		job.Await(api.PhaseRunning)
		Eventually(scenario.Log).WithArguments(job.Pod("launcher", 0)).Should(ContainSubstring("running\nrunning\n"))
		Expect(scenario.Client.Delete(scenario.Ctx, job.Pod("node", 1))).To(Succeed())
		job.Await(end)
		if end == api.PhaseSucceeded {
			learnedTogether(logs(job, "launcher"), 2)
		}
	},
		Entry("and starts again in v2beta1", mpiJob{version: "v2beta1", image: openMPI5, worker: sshd}, api.PhaseSucceeded),
		Entry("and fails in v1, whose launcher is not restarted", mpiJob{version: "v1", image: openMPI5}, api.PhaseFailed),
	)
})
