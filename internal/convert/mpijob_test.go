package convert_test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// The tables in this file are what the MPI Operator v0.8 (v2beta1), the Training Operator v1.9 (v1) and the MPI Operator v0.2
// (v1alpha2) gave each shape of job, with its pods' new names in place of the old.

// mpiJob is a job named j. Its fields are entries of YAML maps, in flow style.
type mpiJob struct {
	version, spec string
	// launcher and worker are those of the first container. By default the launcher runs mpirun.
	launcher, worker string
	// launcherRole and workerRole are beside the template. There are two workers by default, and "none" leaves the role out.
	launcherRole, workerRole string
	launcherPod, workerPod   string
	// sidecar follows the workers' first container.
	sidecar string
	// file is the text of /scripts/run.sh, which both roles get from a ConfigMap.
	file string
}

func (j mpiJob) String() string {
	role := func(name, role, container, sidecar, pod string) string {
		if j.file != "" {
			container, pod = "volumeMounts: [{name: scripts, mountPath: /scripts}], "+container, "volumes: [{name: scripts, configMap: {name: scripts}}], "+pod
		}
		return fmt.Sprintf("%s: {template: {spec: {containers: [{name: first, image: i, %s}, %s], %s}}, %s}, ", name, container, sidecar, pod, role)
	}
	roles := role("Launcher", j.launcherRole, cmp.Or(j.launcher, "command: [mpirun, train]"), "", j.launcherPod)
	if j.workerRole != "none" {
		roles += role("Worker", cmp.Or(j.workerRole, "replicas: 2"), j.worker, j.sidecar, j.workerPod)
	}
	job := fmt.Sprintf("{apiVersion: kubeflow.org/%s, kind: MPIJob, metadata: {name: j}, spec: {mpiReplicaSpecs: {%s}, %s}}", cmp.Or(j.version, "v2beta1"), roles, j.spec)
	if j.file == "" {
		return job
	}
	return fmt.Sprintf("---\n%s\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: scripts}, data: {run.sh: %q}}", job, j.file)
}

func same(t *testing.T, what string, want, got any) {
	t.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// hostFiles runs the launcher's init container in a folder, and returns the hostfile and what discover_hosts.sh prints.
func hostFiles(t *testing.T, got result) (hostfile, discovered string) {
	t.Helper()
	folder := t.TempDir()
	rendered, _, _ := pipe(t, "render", got.text)
	if strings.Contains(rendered, "\nkind: ConfigMap\n") {
		lo.Must0(os.Mkdir(filepath.Join(folder, "plugin"), 0o700))
		lo.Must0(os.WriteFile(filepath.Join(folder, "plugin", "hostfile"), []byte(documentOf[corev1.ConfigMap](t, rendered, "ConfigMap").Data["hostfile"]), 0o600))
	}
	writer, _ := lo.Find(got.pods["launcher 0"].Spec.InitContainers, func(c corev1.Container) bool { return plan.MountOf(&c, "/etc/mpi").Name != "" })
	// The wait for the hosts' names would ask this machine's DNS.
	script := strings.NewReplacer("/etc/mpi", folder, "/run/mpi-hostfile", folder+"/plugin", "getent", "true").Replace(writer.Command[2])
	cmd := exec.Command("sh", slices.Concat([]string{"-ec", script}, writer.Args)...)
	cmd.Env = append(os.Environ(), "TRAININGJOB_NAMESPACE=team", "TRAININGJOB_NAME=j")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return string(lo.Must(os.ReadFile(filepath.Join(folder, "hostfile")))), string(lo.Must(exec.Command(filepath.Join(folder, "discover_hosts.sh")).Output()))
}

func TestAnMPILauncherGetsWhatTheOperatorGaveIt(t *testing.T) {
	const (
		noGPUs  = "NVIDIA_VISIBLE_DEVICES= NVIDIA_DRIVER_CAPABILITIES= "
		v2      = "K_MPI_JOB_ROLE=launcher "
		openMPI = v2 + "OMPI_MCA_orte_keep_fqdn_hostnames=true OMPI_MCA_orte_default_hostfile=/etc/mpi/hostfile OMPI_MCA_plm_rsh_args=RETRY "
		kubexec = "OMPI_MCA_plm_rsh_agent=/etc/mpi/kubexec.sh OMPI_MCA_orte_default_hostfile=/etc/mpi/hostfile "
		v1      = kubexec + "I_MPI_HYDRA_BOOTSTRAP=rsh I_MPI_HYDRA_BOOTSTRAP_EXEC=/etc/mpi/kubexec.sh "
		gpu     = "command: [mpirun], resources: {limits: {amd.com/gpu: 2}}"
	)
	for name, test := range map[string]struct {
		old mpiJob
		env string
		// hosts are how the lines start in both files, and the others what follows each there.
		hosts, inHostfile, discovered string
	}{
		"Open MPI": {
			old: mpiJob{}, env: openMPI + noGPUs + "OMPI_MCA_orte_set_default_slots=1",
			hosts: "j-node-0-0 j-node-0-1", inHostfile: ".j.team.svc slots=1", discovered: ".j.team.svc",
		},
		"one slot, though the workers have GPUs, and variables of the user's that lost": {
			old: mpiJob{
				worker:   "resources: {limits: {nvidia.com/gpu: 8}}",
				launcher: "command: [mpirun], env: [{name: NVIDIA_VISIBLE_DEVICES, value: all}, {name: OMPI_MCA_orte_default_hostfile, value: /own}]",
			},
			env: openMPI + noGPUs + "OMPI_MCA_orte_set_default_slots=1", hosts: "j-node-0-0 j-node-0-1", inHostfile: ".j.team.svc slots=1", discovered: ".j.team.svc",
		},
		"a launcher that is a worker": {
			old: mpiJob{spec: "runLauncherAsWorker: true, slotsPerWorker: 4"}, env: openMPI + "OMPI_MCA_orte_set_default_slots=4",
			hosts: "j-launcher-0-0 j-node-0-0 j-node-0-1", inHostfile: ".j.team.svc slots=4", discovered: ".j.team.svc",
		},
		"Intel MPI": {
			old:   mpiJob{spec: "mpiImplementation: Intel, slotsPerWorker: 2"},
			env:   v2 + noGPUs + "I_MPI_HYDRA_HOST_FILE=/etc/mpi/hostfile I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS=RETRY I_MPI_PERHOST=2",
			hosts: "j-node-0-0 j-node-0-1", inHostfile: ".j.team.svc:2", discovered: ".j.team.svc",
		},
		"MPICH": {
			old: mpiJob{spec: "mpiImplementation: MPICH"}, env: v2 + noGPUs + "HYDRA_HOST_FILE=/etc/mpi/hostfile HYDRA_LAUNCH_EXTRA_ARGS=RETRY",
			hosts: "j-node-0-0 j-node-0-1", inHostfile: ".j.team.svc:1", discovered: ".j.team.svc",
		},
		"no workers": {old: mpiJob{workerRole: "none"}, env: openMPI + noGPUs + "OMPI_MCA_orte_set_default_slots=1"},
		"no workers but the launcher": {
			old: mpiJob{workerRole: "none", spec: "runLauncherAsWorker: true, slotsPerWorker: 2"}, env: openMPI + "OMPI_MCA_orte_set_default_slots=2",
			hosts: "localhost", inHostfile: " slots=2",
		},
		"v1": {old: mpiJob{version: "v1", spec: "slotsPerWorker: 8"}, env: v1 + noGPUs, hosts: "j-worker-0 j-worker-1", inHostfile: " slots=8", discovered: ":8"},
		"v1 with a GPU in the launcher": {
			old: mpiJob{version: "v1", launcher: gpu}, env: v1, hosts: "j-launcher-0-0.j j-worker-0 j-worker-1", inHostfile: " slots=1", discovered: ":1",
		},
		"v1 with the user's own bootstrap, and no workers": {
			old: mpiJob{version: "v1", workerRole: "replicas: 0", launcher: "command: [mpirun], env: [{name: I_MPI_HYDRA_BOOTSTRAP, value: ssh}]"},
			env: v1 + noGPUs + "I_MPI_HYDRA_BOOTSTRAP=ssh",
		},
		"v1alpha2, where no launcher had GPUs": {
			old: mpiJob{version: "v1alpha2", launcher: gpu}, env: kubexec + noGPUs, hosts: "j-worker-0 j-worker-1", inHostfile: " slots=1", discovered: ":1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := convertAndRender(t, test.old.String())
			want := lo.MapValues(settings(test.env), func(value, _ string) string { return strings.Replace(value, "RETRY", "-o ConnectionAttempts=10", 1) })
			// The plugin gives every launcher Open MPI's variables, for both of its versions.
			have := lo.OmitBy(variablesOf(got.pods["launcher 0"].Spec.Containers[0]), func(name, _ string) bool {
				return !lo.HasKey(want, name) && (strings.HasPrefix(name, "OMPI_MCA_") || strings.HasPrefix(name, "PRTE_MCA_") || strings.HasPrefix(name, "LAUNCHER_"))
			})
			same(t, "the variables", want, have)

			lines := func(suffix string) string {
				return strings.Join(lo.Map(strings.Fields(test.hosts), func(host string, _ int) string { return host + suffix + "\n" }), "")
			}
			hostfile, discovered := hostFiles(t, got)
			same(t, "the hostfile", lines(test.inHostfile), hostfile)
			same(t, "the discovered hosts", lines(test.discovered), discovered)
		})
	}
}

func TestMPIWorkersRunWhatTheyRan(t *testing.T) {
	const accept = "/run/trainyard/trainyard-agent accept-shell /etc/mpi-ssh/id_rsa j-node-0-1.j "
	for name, test := range map[string]struct {
		old            mpiJob
		commands       []string
		probed, awaits bool
	}{
		"by default":                 {old: mpiJob{}, commands: []string{"/usr/sbin/sshd -De"}, awaits: true},
		"args for an entrypoint":     {old: mpiJob{worker: "args: [sshd, -D]"}, commands: []string{"sshd -D"}, probed: true, awaits: true},
		"a script that starts sshd":  {old: mpiJob{worker: "command: [/start]"}, commands: []string{"/start"}, probed: true, awaits: true},
		"no sign of ssh":             {old: mpiJob{launcher: "command: [/run]", worker: "command: [/run]"}, commands: []string{"/run"}, awaits: true},
		"waiting for their launcher": {old: mpiJob{workerPod: "initContainers: [{name: w, image: i, command: [wait-for, j-launcher]}]"}, commands: []string{"/usr/sbin/sshd -De"}},
		"ready only once they train": {
			old: mpiJob{spec: "runLauncherAsWorker: true", worker: "readinessProbe: {tcpSocket: {port: 80}}"}, commands: []string{"/usr/sbin/sshd -De"}, probed: true,
		},
		"awaited on request": {
			old:      mpiJob{spec: "runLauncherAsWorker: true, launcherCreationPolicy: WaitForWorkersReady", worker: "readinessProbe: {tcpSocket: {port: 22}}"},
			commands: []string{"/usr/sbin/sshd -De"}, probed: true, awaits: true,
		},
		"v1, whatever its args": {old: mpiJob{version: "v1", worker: "args: [a]"}, commands: []string{accept + "sleep 365d"}, awaits: true},
		"v1 with a command":     {old: mpiJob{version: "v1", worker: "command: [a], args: [b]"}, commands: []string{accept + "a b"}, awaits: true},
		"v1 with a mainContainer": {
			old: mpiJob{version: "v1", spec: "mainContainer: ranks", sidecar: "{name: ranks, image: i, command: [a]}"}, commands: []string{accept + "a", "sleep 365d"}, awaits: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := convertAndRender(t, test.old.String())
			containers := got.pods["node 1"].Spec.Containers
			same(t, "the commands", test.commands, lo.Map(containers, func(c corev1.Container, _ int) string {
				words := slices.Concat(c.Command, c.Args)
				return strings.Join(words[slices.Index(words, "--")+1:], " ")
			}))
			same(t, "K_MPI_JOB_ROLE", lo.Ternary(test.old.version == "", "worker", ""), variablesOf(containers[0])["K_MPI_JOB_ROLE"])
			same(t, "having a readiness probe", test.probed, containers[0].ReadinessProbe != nil)
			same(t, "being awaited", test.awaits, strings.Contains(got.text, "dependsOn:"))
		})
	}
}

func TestMPIPodsKeepTheirLabels(t *testing.T) {
	for _, test := range []struct {
		old              mpiJob
		launcher, worker string
	}{
		{mpiJob{workerRole: "replicas: 1"}, "job-name=j job-role=launcher", "job-name=j job-role=worker replica-index=0"},
		{mpiJob{workerRole: "replicas: 1", spec: "runLauncherAsWorker: true"}, "job-name=j job-role=launcher replica-index=0", "job-name=j job-role=worker"},
		{
			mpiJob{version: "v1"}, "job-name=j replica-type=launcher job-role=master mpi-job-name=j mpi-job-role=launcher",
			"job-name=j replica-type=worker mpi-job-name=j mpi-job-role=worker",
		},
		{mpiJob{version: "v1alpha2"}, "mpi_job_name=j mpi_role_type=launcher", "mpi_job_name=j mpi_role_type=worker"},
	} {
		got := convertAndRender(t, test.old.String())
		for pod, want := range map[string]string{"launcher 0": test.launcher, "node 0": test.worker} {
			old := lo.OmitBy(got.pods[pod].Labels, func(key, _ string) bool { return strings.HasPrefix(key, "trainyard.dev/") })
			same(t, fmt.Sprint("the labels of ", pod, " in ", test.old), settings(want), lo.MapKeys(old, func(_, key string) string { return filepath.Base(key) }))
		}
	}
}

func TestAnMPIJobsKeyIsWhereItWas(t *testing.T) {
	const initContainer = "initContainers: [{name: wait, image: i, volumeMounts: [{name: ssh-auth, mountPath: /root/.ssh}, {name: mpi-job-config, mountPath: /etc/mpi}]}]"
	for folder, want := range map[string]struct {
		volume string
		mode   *int32
	}{"/root/.ssh": {"mpi-ssh", new(int32(0o600))}, "/home/u/.ssh": {"ssh-auth", nil}} {
		got := convertAndRender(t, mpiJob{spec: "sshAuthMountPath: " + folder, launcherPod: initContainer, workerPod: "volumes: [{name: own, secret: {secretName: j-ssh}}]"}.String())
		for name, pod := range got.pods {
			same(t, "the volume at "+folder+" in "+name, want.volume, plan.MountOf(&pod.Spec.Containers[0], folder).Name)
			volume, _ := lo.Find(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == "ssh-auth" })
			same(t, "its mode", want.mode, volume.Secret.DefaultMode)
			same(t, "its files", []string{"id_rsa", "id_rsa.pub", "authorized_keys"}, lo.Map(volume.Secret.Items, func(item corev1.KeyToPath, _ int) string { return item.Path }))
		}
		same(t, "the Secret that a volume named", "j-mpi-ssh-auth", got.pods["node 0"].Spec.Volumes[0].Secret.SecretName)
		names := lo.Map(got.pods["launcher 0"].Spec.InitContainers, func(c corev1.Container, _ int) string { return c.Name })
		same(t, "the init containers", []string{"trainyard-agent", "await-peers", "wait", "install-ssh-key"}, names)
	}
}

func TestAnMPIJobEndsAsItDid(t *testing.T) {
	retried := func(limit int) string {
		return fmt.Sprintf("restart: {policy: Always, scope: Pod, limit: %d, resetAfterSeconds: 2147483647}", limit)
	}
	const replaced, tolerated = "restart: {policy: OnNodeFail, scope: Pod}", ", failPolicy: None"
	for name, test := range map[string]struct {
		old              mpiJob
		launcher, worker string
	}{
		"by default": {mpiJob{}, retried(6), "restart: {policy: OnNodeFail, scope: All}"},
		"under Never, which the Job retried too": {
			mpiJob{launcherRole: "restartPolicy: Never", workerRole: "replicas: 1, restartPolicy: OnFailure", spec: "runPolicy: {backoffLimit: 20}"},
			retried(20), "restart: {policy: Always, scope: All}",
		},
		"with no retries":            {mpiJob{spec: "runPolicy: {backoffLimit: 0}"}, retried(0), replaced},
		"elastic Horovod":            {mpiJob{launcher: "command: [horovodrun, --min-np, '1']"}, retried(6), replaced + tolerated},
		"killing its workers":        {mpiJob{launcher: "command: [sh, -c, 'mpirun train; mpirun pkill sshd']"}, retried(6), "restart: {policy: OnNodeFail, scope: All}" + tolerated},
		"with workers that train":    {mpiJob{launcher: "command: [python, a.py]", worker: "command: [python, a.py]"}, retried(6), replaced + tolerated + ", finishTimeoutSeconds: 86400"},
		"with those to be cleaned":   {mpiJob{launcher: "command: [a]", worker: "command: [python, a.py]", spec: "runPolicy: {cleanPodPolicy: All}"}, retried(6), replaced + tolerated},
		"v1":                         {mpiJob{version: "v1", launcherRole: "restartPolicy: ExitCode"}, "restart: {policy: Never}", replaced},
		"v1 under OnFailure":         {mpiJob{version: "v1", launcherRole: "restartPolicy: OnFailure", spec: "runPolicy: {backoffLimit: 3}"}, retried(3), replaced},
		"v1alpha2":                   {mpiJob{version: "v1alpha2", spec: "backoffLimit: 2"}, retried(2), "restart: {policy: Always, scope: All}"},
		"v1alpha2, whose policy won": {mpiJob{version: "v1alpha2", spec: "backoffLimit: 2, runPolicy: {backoffLimit: 4}"}, retried(4), "restart: {policy: Always, scope: All}"},
	} {
		t.Run(name, func(t *testing.T) {
			var want []api.Role
			lo.Must0(yaml.UnmarshalStrict([]byte("[{name: node, completePolicy: None, "+test.worker+"}, {name: launcher, completePolicy: All, "+test.launcher+"}]"), &want))
			spec := convertAndRender(t, test.old.String()).job.Spec
			same(t, "the roles", want, spec.Roles)
			same(t, "the run policy, which must keep the launcher's log", (*api.RunPolicy)(nil), spec.RunPolicy)
		})
	}
}

func TestAnMPIJobsClocksRunAsTheyDid(t *testing.T) {
	const policy = "runPolicy: {activeDeadlineSeconds: 70, ttlSecondsAfterFinished: 80}"
	for _, test := range []struct {
		old                                   mpiJob
		deadline, timeLimit, jobTTL, podsOnly int
	}{
		{old: mpiJob{spec: policy}, deadline: 70, podsOnly: 80},
		{old: mpiJob{spec: policy + ", launcherCreationPolicy: WaitForWorkersReady"}, timeLimit: 70, podsOnly: 80},
		{old: mpiJob{version: "v1", spec: policy}, deadline: 70, jobTTL: 80},
		{old: mpiJob{version: "v1alpha2", spec: policy}, deadline: 70},
		{old: mpiJob{version: "v1alpha2", spec: "activeDeadlineSeconds: 60"}, deadline: 60},
	} {
		got := convertAndRender(t, test.old.String())
		run, template := lo.FromPtr(got.job.Spec.RunPolicy), documentOf[api.TrainingRuntime](t, got.text, "TrainingRuntime").Spec.Template.Spec
		same(t, test.old.String(), []int{test.deadline, test.timeLimit, test.jobTTL, test.podsOnly}, []int{
			int(lo.FromPtr(got.job.Spec.ActiveDeadlineSeconds)), int(lo.FromPtr(run.TimeLimitSeconds)),
			int(lo.FromPtr(run.TTLSecondsAfterFinished)), int(lo.FromPtr(template.TTLSecondsAfterFinished)),
		})
	}
}
