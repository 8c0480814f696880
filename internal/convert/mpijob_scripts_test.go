package convert_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/trainyard-dev/trainyard/pkg/plan"
)

func script(text string) string { return fmt.Sprintf("command: [sh, -c, %q]", text) }

func TestAnMPILaunchersScriptNamesTheNewHosts(t *testing.T) {
	for _, test := range []struct{ version, old, want string }{
		{"v2beta1", "mpirun -H j-worker-0.j.team.svc:2,j-launcher.j.team.svc", "mpirun -H j-node-0-0.j.team.svc:2,j-launcher-0-0.j.team.svc"},
		{"v2beta1", "until ssh j-worker-$i.j true; do :; done", "until ssh j-node-0-$i.j true; do :; done"},
		{"v1", "horovodrun -H j-worker-0:1,j-worker-1:1 -np $(grep -c worker /etc/mpi/hostfile)", ""},
		{"v2beta1", "mpirun -H j-worker-0.j-worker.team.svc,j-worker-1.j-worker", "mpirun -H j-node-0-0.j.team.svc,j-node-0-1.j"},
		{"v2beta1", `echo "Found $(grep -c slots /etc/mpi/hostfile) worker nodes"`, ""},
		{"v2beta1", "# check launcher/worker connectivity\nmpirun hostname", ""},
		{"v1", "N=$(grep -c worker /etc/mpi/hostfile); echo launcher on $(hostname)", ""},
		{"v2beta1", "mpirun -x NCCL_DEBUG_FILE=/data/$HOSTNAME sh -c 't >/data/$(hostname).log 2>/tmp/$HOSTNAME'", ""},
		{"v1", "echo 'Now run kubectl exec -it on this pod'", ""},
		{"v2beta1", "mpirun sh -c 'echo host $(hostname) ${HOSTNAME##*-}'", ""},
		{"v2beta1", "mpirun t --init tcp://$(hostname):29500", ""},
		{"v2beta1", "IP=$(getent hosts $(hostname) | awk '{print $1}')", ""},
		{"v2beta1", "host = socket.gethostname()\nmaster = comm.bcast(host)\nlocal = host == master", ""},
		{"v2beta1", "wc -l /etc/mpi/hostfile | awk '{print $1}'; echo waiting for worker", ""},
	} {
		got := convertAndRender(t, mpiJob{version: test.version, launcher: fmt.Sprintf("command: [sh, -c], args: [%q]", test.old)}.String())
		main := got.pods["launcher 0"].Spec.Containers[0]
		same(t, "the script", []string{cmp.Or(test.want, test.old)}, main.Args)
		same(t, "having HOSTNAME set", false, plan.HasEnv(&main, "HOSTNAME"))
	}
}

func TestAnMPIPodOnTheHostsNetworkKeepsItsHostName(t *testing.T) {
	const cutsNodesName = "mpirun sh -c 'RACK=$(hostname | cut -d- -f2) t'"
	got := convertAndRender(t, mpiJob{launcher: script(cutsNodesName), launcherPod: "hostNetwork: true", workerPod: "hostNetwork: true"}.String())
	command := got.pods["launcher 0"].Spec.Containers[0].Command
	same(t, "the script", cutsNodesName, command[len(command)-1])
}

func TestAnMPILauncherDoesntWaitForWorkersThatWaitForItsUpload(t *testing.T) {
	old := mpiJob{
		launcher:  script("aws s3 cp /prepared s3://b/ready && mpirun t"),
		workerPod: "initContainers: [{name: w, image: i, " + script("until aws s3 cp s3://b/ready /d; do sleep 1; done") + "}]",
	}
	same(t, "having dependsOn", false, strings.Contains(convertAndRender(t, old.String()).text, "dependsOn"))
}

const nearLauncher = "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {mpi-job-role: launcher}}}]}}"

func TestAnMPILauncherDoesntWaitForWorkersThatWaitForIt(t *testing.T) {
	for pod, waits := range map[string]bool{
		"": true,
		strings.Replace(nearLauncher, "mpi-job-role", "training.kubeflow.org/job-role", 1):                          false,
		"initContainers: [{name: w, image: i, command: [sh, -c, 'until test -e /shared/ready; do sleep 1; done']}]": false,
		"initContainers: [{name: w, image: i, command: [sh, -c, 'until aws s3 sync s3://b /d; do sleep 1; done']}]": true,
		"initContainers: [{name: w, image: i, command: [sh, -c, 'while read f; do wget $f; done </urls']}]":         true,
	} {
		if text := convertAndRender(t, mpiJob{workerPod: pod}.String()).text; strings.Contains(text, "dependsOn") != waits {
			t.Errorf("with {%s} the launcher should wait: %t\n%s", pod, waits, text)
		}
	}
}

func TestOnlyMPIWorkersThatTrainMayFinish(t *testing.T) {
	runsFile := script("chmod +x /scripts/run.sh && /scripts/run.sh --fast")
	for old, finishes := range map[mpiJob]bool{
		{worker: script("sleep 10; torchrun t.py")}:                                                true,
		{worker: script("accelerate launch t.py --preserve_rng")}:                                  true,
		{worker: script("python setup.py; sleep infinity")}:                                        false,
		{worker: script("python -m http.server")}:                                                  false,
		{worker: script("pip install accelerate transformers\nsleep infinity # for the launcher")}: false,
		{worker: script("python setup.py && while true; do echo alive; sleep 60; done")}:           false,
		{worker: script("torchrun t.py; sleep infinity")}:                                          true,
		{file: "./t", worker: script("torchrun --no-python /scripts/run.sh")}:                      true,
		{file: "python t.py"}:                                            false,
		{file: "python t.py", worker: runsFile}:                          true,
		{file: "python download.py\nsleep infinity\n", worker: runsFile}: false,
	} {
		if text := convertAndRender(t, old.String()).text; strings.Contains(text, "finishTimeoutSeconds") != finishes {
			t.Errorf("the workers should finish: %t\n%s", finishes, old)
		}
	}
}

func TestMPIJobsThatWouldDifferAreRefusedAndTheirRemediesConvert(t *testing.T) {
	const configMap = "volumes: [{name: hosts, configMap: {name: j-config}}]"
	for _, test := range []struct {
		old, mended mpiJob
		want        string
	}{
		{mpiJob{launcherRole: "replicas: 2"}, mpiJob{launcherRole: "replicas: 1"}, "Launcher.replicas: is 2"},
		{mpiJob{workerRole: "restartPolicy: Never"}, mpiJob{workerRole: "none"}, "Worker.replicas: is missing"},
		{mpiJob{spec: "slotsPerWorker: 0"}, mpiJob{spec: "slotsPerWorker: 1"}, "spec.slotsPerWorker: is 0"},
		{mpiJob{spec: "mpiImplementation: IntelMPI"}, mpiJob{spec: "mpiImplementation: Intel"}, `spec.mpiImplementation: "IntelMPI"`},
		{mpiJob{spec: "sshAuthMountPath: .ssh"}, mpiJob{spec: "sshAuthMountPath: /.ssh"}, `spec.sshAuthMountPath: ".ssh"`},
		{mpiJob{launcherRole: "restartPolicy: Always"}, mpiJob{launcherRole: "restartPolicy: OnFailure"}, `Launcher.restartPolicy: "Always"`},
		{mpiJob{launcherPod: "volumes: [{name: ssh-auth, emptyDir: {}}]"}, mpiJob{}, "volumes[ssh-auth]: the operator adds a volume of this name"},
		{
			mpiJob{launcher: script("grep -c worker /etc/mpi/hostfile")}, mpiJob{launcher: script("grep -c node /etc/mpi/hostfile")},
			"command[2]: it looks for the word worker",
		},
		{
			mpiJob{launcher: script("cat /etc/mpi/hostfile | grep worker-0")},
			mpiJob{launcher: script("cat /etc/mpi/hostfile | sed 's/^/Found worker: /'")}, "j-node-0-INDEX",
		},
		{mpiJob{launcher: script("mpirun -x ADDR=${HOSTNAME/launcher/worker-0} t")}, mpiJob{}, "j-node-0-INDEX"},
		{mpiJob{version: "v1", launcher: script("mpirun sh -c '[ $(hostname) = j-worker-0 ]'")}, mpiJob{version: "v1"}, "j-node-0-INDEX"},
		{mpiJob{launcher: script("F=$OMPI_MCA_orte_default_hostfile; grep -c worker $F")}, mpiJob{}, "j-node-0-INDEX"},
		{mpiJob{launcher: script("for h in $(cat /etc/mpi/hostfile); do echo ${h##*worker-}; done")}, mpiJob{}, "j-node-0-INDEX"},
		{
			mpiJob{launcher: script("case $(hostname) in *-launcher) mpirun t;; esac")},
			mpiJob{launcher: script("case $(hostname) in *-launcher-0-0*) mpirun t;; esac")}, "j-launcher-0-0",
		},
		{
			mpiJob{launcher: script(`L=j-worker-0; mpirun sh -c '[ $(hostname) = $L ]'`)},
			mpiJob{launcher: script(`L=j-node-0-0; mpirun sh -c '[ $(hostname) = $L ]'`)}, "compares a host name with a pod's old name",
		},
		{
			mpiJob{launcher: script("mpirun sh -c 'torchrun --node-rank $(hostname | cut -d- -f3) t.py'")},
			mpiJob{launcher: script(`mpirun sh -c "torchrun --node-rank \$(hostname | sed 's/.*-//') t.py"`)}, "relies on the form of a host name",
		},
		{mpiJob{file: "RANK=$(hostname | cut -d- -f3)"}, mpiJob{file: "RANK=$(hostname | sed 's/.*-//')"}, "run.sh of its ConfigMap scripts relies on the form"},
		{mpiJob{file: `rank = socket.gethostname().split("-")[2]`}, mpiJob{file: `rank = socket.gethostname().split("-")[-1]`}, "take only its index"},
		{mpiJob{file: `if socket.gethostname().startswith("j-worker"): t()`}, mpiJob{file: `if socket.gethostname().startswith("j-node"): t()`}, "j-node-0-INDEX"},
		{mpiJob{file: `if socket.gethostname() == f"{job}-worker-0": t()`}, mpiJob{}, "j-node-0-INDEX"},
		{mpiJob{file: "t --resume /ckpt/$HOSTNAME"}, mpiJob{file: "t --resume /ckpt/j-worker-$(hostname | sed 's/.*-//')"}, "write out the rest"},
		{mpiJob{launcher: script("JOB=${HOSTNAME%-*}; mpirun -H $JOB-worker-0.$JOB t")}, mpiJob{}, "relies on the form of a host name"},
		{mpiJob{file: `hosts = [l for l in open("/etc/mpi/hostfile") if "worker" in l]`}, mpiJob{}, "looks for the word worker"},
		{
			mpiJob{launcherPod: "initContainers: [{name: w, image: i, " + script("until grep worker /etc/mpi/discover_hosts.sh; do :; done") + "}]"}, mpiJob{},
			"initContainers[w].command[2]: it looks for the word worker",
		},
		{mpiJob{worker: "env: [{name: H, valueFrom: {configMapKeyRef: {name: j-config, key: hostfile}}}]"}, mpiJob{}, "uses the operator's ConfigMap j-config"},
		{mpiJob{version: "v1", workerPod: nearLauncher}, mpiJob{version: "v1"}, "needs the launcher's pod"},
		{mpiJob{launcher: script("mpirun bash -c '[[ $(hostname) == *worker-0 ]]'")}, mpiJob{}, "j-node-0-INDEX"},
		{
			mpiJob{launcher: "command: [mpirun], env: [{name: PRTE_MCA_prte_default_hostfile, value: /own}]"},
			mpiJob{launcher: "command: [mpirun], env: [{name: PRTE_MCA_prte_default_hostfile, value: /etc/mpi/hostfile}]"},
			"env[PRTE_MCA_prte_default_hostfile]: Trainyard sets it",
		},
		{
			mpiJob{spec: "runLauncherAsWorker: true", worker: `env: [{name: I, valueFrom: {fieldRef: {fieldPath: "metadata.labels['training.kubeflow.org/replica-index']"}}}]`},
			mpiJob{spec: "runLauncherAsWorker: true"}, "counted from 1",
		},
		{mpiJob{spec: "mpiImplementation: MPICH", workerPod: configMap}, mpiJob{workerPod: configMap}, "volumes[hosts].configMap: names the operator's ConfigMap"},
		{mpiJob{version: "v1", spec: "mainContainer: other"}, mpiJob{version: "v1", spec: "mainContainer: first"}, `spec.mainContainer: "other"`},
		{
			mpiJob{version: "v1", spec: "mainContainer: b", sidecar: "{name: b, image: i}"},
			mpiJob{version: "v1", spec: "mainContainer: b", sidecar: "{name: b, image: i, command: [sleep, 365d]}"}, "containers[b].command: is needed",
		},
		{
			mpiJob{version: "v1", launcher: script("/opt/kube/kubectl exec j-worker-0 -- true")}, mpiJob{version: "v1", launcher: script("/etc/mpi/kubexec.sh j-worker-0 true")},
			"/etc/mpi/kubexec.sh HOST COMMAND",
		},
		{
			mpiJob{version: "v1", launcher: script("kubectl get pods")},
			mpiJob{version: "v1", launcher: script("kubectl get pods"), launcherPod: "serviceAccountName: own"}, "neither kubectl nor rights",
		},
		{mpiJob{version: "v1alpha2", spec: "activeDeadlineSeconds: 0"}, mpiJob{version: "v1alpha2"}, "spec.activeDeadlineSeconds: is 0"},
		{mpiJob{version: "v1", launcherPod: "dnsPolicy: Default"}, mpiJob{version: "v1"}, "dnsPolicy: is Default"},
	} {
		if _, remarks, status := pipe(t, "convert", test.old.String()); status != 1 || !strings.Contains(remarks, test.want) {
			t.Errorf("%s\nexits %d, and should say %q:\n%s", test.old, status, test.want, remarks)
		}
		convertAndRender(t, test.mended.String())
	}
}
