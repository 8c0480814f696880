package convert_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// The tables in this file are what the Training Operator v1.9 gave each shape of job, with its pods' new DNS names in place of the old.

var operatorKinds = map[string]struct{ field, container string }{
	"PyTorchJob": {"pytorch", "pytorch"}, "TFJob": {"tf", "tensorflow"}, "PaddleJob": {"paddle", "paddle"}, "XGBoostJob": {"xgb", "xgboost"}, "JAXJob": {"jax", "jax"},
}

// operatorJob returns a job named j. In its roles, POD stands for a plain template, and POD(FIELDS) for one whose container has more fields.
func operatorJob(kind, spec, roles string) string {
	container := "template: {spec: {containers: [{name: " + operatorKinds[kind].container + ", image: i, "
	roles = strings.NewReplacer("POD(", container, "POD}", container+"command: [train]}]}}}", ")END", "}]}}").Replace(roles)
	return fmt.Sprintf("{apiVersion: kubeflow.org/v1, kind: %s, metadata: {name: j}, spec: {%sReplicaSpecs: {%s}, %s}}", kind, operatorKinds[kind].field, roles, spec)
}

func TestPodsGetWhatTheOperatorGaveThem(t *testing.T) {
	const (
		masterAndWorkers = "Master: {POD}, Worker: {replicas: 2, POD}"
		torchMaster      = "PYTHONUNBUFFERED=1 MASTER_ADDR=j-master-0-0.j PET_MASTER_ADDR=j-master-0-0.j "
		torchPort        = "MASTER_PORT=23456 PET_MASTER_PORT=23456 "
		torchElastic     = "PYTHONUNBUFFERED=1 PET_RDZV_BACKEND=c10d PET_RDZV_ENDPOINT=j-worker-0-0.j:23456 PET_NPROC_PER_NODE=auto "
		tfCluster        = `TF_CONFIG={"cluster":{"master":["j-master-0-0.j:2222"],"ps":["j-ps-0-0.j:7000"],` +
			`"worker":["j-worker-0-0.j:2222","j-worker-0-1.j:2222"],"evaluator":["j-evaluator-0-0.j:2222"]},`
		paddle  = "PYTHONUNBUFFERED=1 PADDLE_JOB_ID=j "
		xgboost = "PYTHONUNBUFFERED=1 MASTER_PORT=9999 "
	)
	for name, test := range map[string]struct {
		kind, spec, roles string
		// all is what every pod has, and own what some have besides.
		all   string
		own   map[string]string
		ports map[string]int32
		// awaits is the name that every pod waits for.
		awaits string
	}{
		"PyTorch master and workers": {
			kind: "PyTorchJob", roles: masterAndWorkers, awaits: "j-master-0-0.j", ports: map[string]int32{"master 0": 23456, "worker 1": 23456},
			all: torchMaster + torchPort + "WORLD_SIZE=3 PET_NNODES=3 PET_NPROC_PER_NODE=auto",
			own: map[string]string{"master 0": "RANK=0 PET_NODE_RANK=0", "worker 0": "RANK=1 PET_NODE_RANK=1", "worker 1": "RANK=2 PET_NODE_RANK=2"},
		},
		"PyTorch with a process count, a port, and workers with no command": {
			kind: "PyTorchJob", spec: `nprocPerNode: "4"`, awaits: "j-master-0-0.j", ports: map[string]int32{"master 0": 31000, "worker 0": 23456},
			roles: "Master: {POD(ports: [{name: pytorchjob-port, containerPort: 31000}])END}, Worker: {replicas: 2, POD(args: [a])END}",
			all:   torchMaster + "MASTER_PORT=31000 PET_MASTER_PORT=31000 WORLD_SIZE=12 PET_NNODES=3 PET_NPROC_PER_NODE=4",
			own:   map[string]string{"master 0": "RANK=0 PET_NODE_RANK=0", "worker 1": "RANK=2 PET_NODE_RANK=2"},
		},
		"PyTorch master alone, whose own variables lose": {
			kind: "PyTorchJob", spec: "nprocPerNode: cpu", roles: `Master: {POD(env: [{name: RANK, value: "7"}, {name: OLD, value: $(RANK)}])END}`,
			all: torchPort + "PYTHONUNBUFFERED=1 MASTER_ADDR=j-master-0-0 PET_MASTER_ADDR=j-master-0-0 WORLD_SIZE=1 PET_NNODES=1 PET_NPROC_PER_NODE=cpu",
			own: map[string]string{"master 0": "RANK=0 PET_NODE_RANK=0 OLD=7"},
		},
		"PyTorch workers alone": {
			kind: "PyTorchJob", roles: "worker: {replicas: 2, POD}", ports: map[string]int32{"worker 0": 23456},
			all: "PYTHONUNBUFFERED=1 PET_NNODES=2 PET_NPROC_PER_NODE=auto", own: map[string]string{"worker 1": ""},
		},
		"PyTorch elastic": {
			kind: "PyTorchJob", spec: "elasticPolicy: {minReplicas: 1, maxReplicas: 4, maxRestarts: 5, rdzvId: run, rdzvConf: [{key: timeout, value: '9'}]}",
			roles: "Worker: {replicas: 2, POD}", awaits: "j-worker-0-0.j", all: torchElastic + "PET_NNODES=1:4 PET_MAX_RESTARTS=5 PET_RDZV_ID=run",
			own: map[string]string{"worker 0": "PET_RDZV_CONF=is_host=true,timeout=9", "worker 1": "PET_RDZV_CONF=is_host=false,timeout=9"},
		},
		"PyTorch elastic on etcd": {
			kind: "PyTorchJob", spec: "elasticPolicy: {maxReplicas: 3, nProcPerNode: 2, rdzvBackend: etcd, rdzvHost: etcd, rdzvPort: 2379}", roles: "Worker: {replicas: 3, POD}",
			all: "PYTHONUNBUFFERED=1 PET_RDZV_BACKEND=etcd PET_RDZV_ENDPOINT=etcd:2379 PET_NNODES=3:3 PET_NPROC_PER_NODE=2", own: map[string]string{"worker 2": ""},
		},
		"PyTorch elastic with a master": {
			kind: "PyTorchJob", spec: "elasticPolicy: {}", roles: masterAndWorkers, awaits: "j-worker-0-0.j",
			all: torchElastic + torchMaster + torchPort + "WORLD_SIZE=3 PET_NNODES=2:2",
			own: map[string]string{"master 0": "RANK=0 PET_NODE_RANK=0", "worker 0": "RANK=1 PET_NODE_RANK=1 PET_RDZV_CONF=is_host=true"},
		},
		"PyTorch with its own c10d flags": {
			kind: "PyTorchJob", roles: `Master: {POD(command: [torchrun, "--rdzv_endpoint=$(MASTER_ADDR):29400"])END}, Worker: {POD}`, awaits: "j-master-0-0.j",
			all: torchMaster + torchPort + "WORLD_SIZE=2 PET_NNODES=2 PET_NPROC_PER_NODE=auto",
			own: map[string]string{"master 0": "RANK=0 PET_NODE_RANK=0 PET_RDZV_CONF=is_host=true", "worker 0": "RANK=1 PET_NODE_RANK=1"},
		},
		"TensorFlow with every role": {
			kind: "TFJob", ports: map[string]int32{"ps 0": 7000, "evaluator 0": 2222},
			roles: masterAndWorkers + ", Evaluator: {POD}, PS: {POD(ports: [{name: tfjob-port, containerPort: 7000}])END}",
			own: map[string]string{
				"master 0":    tfCluster + `"task":{"type":"master","index":0},"environment":"cloud"}`,
				"worker 1":    tfCluster + `"task":{"type":"worker","index":1},"environment":"cloud"}`,
				"evaluator 0": tfCluster + `"task":{"type":"evaluator","index":0},"environment":"cloud"}`,
			},
		},
		"TensorFlow with dynamic workers": {
			kind: "TFJob", spec: "enableDynamicWorker: true", roles: "PS: {replicas: 2, POD}, Worker: {replicas: 2, POD}",
			own: map[string]string{
				"ps 1":     `TF_CONFIG={"cluster":{"worker":{},"ps":["j-ps-0-1.j:2222"]},"task":{"type":"ps","index":1}}`,
				"worker 1": `TF_CONFIG={"cluster":{"worker":{"1":"j-worker-0-1.j:2222"},"ps":["j-ps-0-0.j:2222","j-ps-0-1.j:2222"]},"task":{"type":"worker","index":1}}`,
			},
		},
		"TensorFlow in one pod": {kind: "TFJob", roles: "Worker: {POD}", own: map[string]string{"worker 0": ""}},
		"Paddle collective": {
			kind: "PaddleJob", roles: "Worker: {replicas: 2, POD}", awaits: "j-worker-0-0.j", ports: map[string]int32{"worker 0": 36543},
			all: paddle + "PADDLE_NNODES=2 PADDLE_MASTER=j-worker-0-0.j:36543", own: map[string]string{"worker 0": "POD_IP=j-worker-0-0.j"},
		},
		"Paddle with servers": {
			kind: "PaddleJob", roles: "Master: {replicas: 2, POD}, Worker: {POD}", awaits: "j-master-0-0.j", all: paddle + "PADDLE_NNODES=3 PADDLE_MASTER=j-master-0-0.j:36543",
			own: map[string]string{"master 1": "PADDLE_SERVER_NUM=1 POD_IP=j-master-0-1.j", "worker 0": "PADDLE_TRAINER_NUM=1 POD_IP=j-worker-0-0.j"},
		},
		"XGBoost": {
			kind: "XGBoostJob", roles: "Master: {POD}, Worker: {replicas: 2, POD(ports: [{name: xgboostjob-port, containerPort: 9991}])END}", awaits: "j-master-0-0.j",
			all: xgboost + "MASTER_ADDR=j-master-0-0.j WORLD_SIZE=3 WORKER_PORT=9991 WORKER_ADDRS=j-worker-0-0.j,j-worker-0-1.j",
			own: map[string]string{"master 0": "RANK=0", "worker 1": "RANK=2"}, ports: map[string]int32{"master 0": 9999},
		},
		"XGBoost in one pod": {kind: "XGBoostJob", roles: "Master: {POD}", all: xgboost + "MASTER_ADDR=j-master-0-0 WORLD_SIZE=1", own: map[string]string{"master 0": "RANK=0"}},
		"JAX": {
			kind: "JAXJob", roles: "Worker: {replicas: 2, POD}", awaits: "j-worker-0-0.j", ports: map[string]int32{"worker 1": 6666},
			all: "PYTHONUNBUFFERED=1 COORDINATOR_ADDRESS=j-worker-0-0.j COORDINATOR_PORT=6666 NUM_PROCESSES=2", own: map[string]string{"worker 1": "PROCESS_ID=1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := convertAndRender(t, operatorJob(test.kind, test.spec, test.roles))
			for pod, own := range test.own {
				if diff := cmp.Diff(settings(test.all+" "+own), variablesOf(got.pods[pod].Spec.Containers[0])); diff != "" {
					t.Errorf("the variables of %s (-want +got):\n%s", pod, diff)
				}
			}
			for pod, port := range test.ports {
				if ports := got.pods[pod].Spec.Containers[0].Ports; len(ports) != 1 || ports[0].ContainerPort != port {
					t.Errorf("%s has the ports %v, want only %d", pod, ports, port)
				}
			}
			for name, pod := range got.pods {
				waiter, _ := lo.Find(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == "await-peers" })
				if awaited := strings.Join(waiter.Args, " "); awaited != test.awaits {
					t.Errorf("%s waits for %q, want %q", name, awaited, test.awaits)
				}
				if role, _, _ := strings.Cut(name, " "); pod.Labels["training.kubeflow.org/job-name"] != "j" || pod.Labels["training.kubeflow.org/replica-type"] != role {
					t.Errorf("%s has the labels %v", name, pod.Labels)
				}
			}
		})
	}
}

func TestSidecarsGetTheVariablesThatTheyHad(t *testing.T) {
	const pod = "template: {spec: {containers: [{name: helper, image: i}, {name: %s, image: i}]}}"
	for kind, want := range map[string]string{"PyTorchJob": "PET_NNODES", "JAXJob": "PROCESS_ID", "PaddleJob": "PADDLE_MASTER", "TFJob": ""} {
		got := convertAndRender(t, operatorJob(kind, "", "Worker: {replicas: 2, "+fmt.Sprintf(pod, operatorKinds[kind].container)+"}"))
		containers := got.pods["worker 1"].Spec.Containers
		if env := variablesOf(containers[1]); containers[1].Name != "helper" || want == "" && len(env) > 0 || want != "" && env[want] == "" {
			t.Errorf("a %s's second container is %s, with %v", kind, containers[1].Name, env)
		}
	}
}

func TestAnElasticPyTorchJobUsesThePluginWhereThatWiresItAlike(t *testing.T) {
	got := convertAndRender(t, operatorJob("PyTorchJob", `nprocPerNode: "2", elasticPolicy: {minReplicas: 1, maxReplicas: 3, rdzvPort: 30000, metrics: [{type: Resource}]}`, "Worker: {replicas: 2, POD}"))
	want := settings("PET_NNODES=1:3 PET_NPROC_PER_NODE=2 PET_MAX_RESTARTS=0 PET_RDZV_BACKEND=c10d PET_RDZV_ENDPOINT=j-worker-0-0.j:30000")
	if diff := cmp.Diff(want, lo.PickByKeys(variablesOf(got.pods["worker 0"].Spec.Containers[0]), lo.Keys(want))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	for text, want := range map[string]bool{"framework: torch": true, "kind: HorizontalPodAutoscaler": true, "maxReplicas: 3": true} {
		if strings.Contains(got.text, text) != want {
			t.Errorf("%q is missing from:\n%s", text, got.text)
		}
	}
	if command := got.pods["worker 0"].Spec.Containers[0].Command; slices.Contains(command, "sh") || command[len(command)-1] != "train" {
		t.Errorf("the command has become %q", command)
	}
}

func TestJobsEndAsTheyDid(t *testing.T) {
	const masterAndWorkers = "Master: {POD}, Worker: {replicas: 2, POD}"
	// Each role is given as its completePolicy, with a + if its pods may finish after the job has succeeded.
	for _, test := range []struct{ kind, spec, roles, want string }{
		{"PyTorchJob", "", masterAndWorkers, "master=All worker=None+"},
		{"PyTorchJob", "runPolicy: {cleanPodPolicy: None}", masterAndWorkers, "master=All worker=None+"},
		{"PyTorchJob", "runPolicy: {cleanPodPolicy: Running}", masterAndWorkers, "master=All worker=None"},
		{"PyTorchJob", "cleanPodPolicy: All", masterAndWorkers, "master=All worker=None"},
		{"PyTorchJob", "", "Master: {POD}, Worker: {POD(command: [sleep, infinity])END}", "master=All worker=None"},
		{"PyTorchJob", "", `Master: {POD}, Worker: {POD(command: [sh, -c, "ssh-keygen -A; /usr/sbin/sshd -D -p 2222"])END}`, "master=All worker=None"},
		{"PyTorchJob", "", `Master: {POD}, Worker: {POD(command: [sh, -c, "/usr/sbin/sshd && train"])END}`, "master=All worker=None+"},
		{"PyTorchJob", "", `Master: {POD}, Worker: {POD(command: [sh, -c, "train || sleep infinity"])END}`, "master=All worker=None+"},
		{"PyTorchJob", "", `Master: {POD}, Worker: {POD(command: [sh, -c, "python t.py; sleep infinity"])END}`, "master=All worker=None+"},
		{"PyTorchJob", "", `Master: {POD}, Worker: {POD(command: [ray, start, --block, --address=head])END}`, "master=All worker=None"},
		{"PyTorchJob", "", "Worker: {replicas: 2, POD}", "worker=All"},
		{"PyTorchJob", "elasticPolicy: {}", "Worker: {replicas: 2, POD}", "worker=Any+"},
		{"PyTorchJob", "elasticPolicy: {maxReplicas: 4, minReplicas: 1}", "Worker: {POD}", "worker=Any+"},
		{"TFJob", "", "Worker: {replicas: 2, POD}, PS: {POD}", "ps=None worker=Rank0+"},
		{"TFJob", "successPolicy: AllWorkers", "Worker: {replicas: 2, POD}, Evaluator: {POD}", "worker=All evaluator=None+"},
		{"TFJob", "", "Chief: {POD}, Worker: {POD}", "chief=All worker=None+"},
		{"TFJob", "", "Chief: {POD}, Worker: {POD}, PS: {POD}, Evaluator: {POD}", "chief=All ps=None worker=None evaluator=None+"},
		{"PaddleJob", "", masterAndWorkers, "master=All worker=None+"},
		{"PaddleJob", "", "Worker: {replicas: 2, POD}", "worker=All"},
		{"XGBoostJob", "", masterAndWorkers, "master=All worker=None+"},
		{"JAXJob", "", "Worker: {replicas: 2, POD}", "worker=All"},
	} {
		endings := lo.Map(convertAndRender(t, operatorJob(test.kind, test.spec, test.roles)).job.Spec.Roles, func(role api.Role, _ int) string {
			return role.Name + "=" + string(lo.FromPtrOr(role.CompletePolicy, api.EndingAll)) + lo.Ternary(role.FinishTimeoutSeconds != nil, "+", "")
		})
		if got := strings.Join(endings, " "); got != test.want {
			t.Errorf("a %s with {%s} and {%s} ends by %q, want %q", test.kind, test.spec, test.roles, got, test.want)
		}
	}
}

func describeRestart(restart *api.Restart) string {
	text := string(*restart.Policy)
	if restart.Limit != nil {
		text += fmt.Sprint(" ", *restart.Scope, " ", *restart.Limit)
	}
	if codes := restart.ExitCodes; codes != nil {
		text += fmt.Sprintf(" on %d-%d", codes[0], codes[len(codes)-1])
	}
	if restart.FatalExitCodes != nil {
		text += fmt.Sprint(" but ", restart.FatalExitCodes)
	}
	return text
}

func TestJobsRestartAsTheyDid(t *testing.T) {
	for _, test := range []struct {
		kind, spec, role, want string
		noAgent                bool
	}{
		{kind: "PyTorchJob", role: "POD", want: "Always Pod 2147483647"},
		{kind: "PaddleJob", role: "POD", want: "Always Pod 2147483647"},
		{kind: "TFJob", role: "POD", want: "Never"},
		{kind: "JAXJob", role: "POD", want: "Never"},
		{kind: "TFJob", spec: "runPolicy: {backoffLimit: 3}", role: "restartPolicy: OnFailure, POD", want: "Always Pod 3"},
		{kind: "TFJob", spec: "backoffLimit: 3", role: "restartPolicy: ExitCode, POD", want: "OnNodeFailWithExitCode Pod 3 on 128-255"},
		{kind: "PyTorchJob", spec: "elasticPolicy: {maxRestarts: 9}", role: "POD", want: "Always Pod 2147483647"},
		{kind: "PyTorchJob", spec: "elasticPolicy: {maxRestarts: 9}", role: "restartPolicy: Never, POD", want: "Never", noAgent: true},
		{kind: "PyTorchJob", spec: "backoffLimit: 1", role: "POD(command: [torchrun, --max-restarts, '3', t.py])END", want: "Always Pod 1", noAgent: true},
		{kind: "PyTorchJob", spec: "backoffLimit: 1", role: "POD(command: [torchrun, --max_restarts=0, t.py])END", want: "Always Pod 1"},
	} {
		spec := convertAndRender(t, operatorJob(test.kind, test.spec, "Worker: {"+test.role+"}")).job.Spec
		got, noAgent := describeRestart(spec.Roles[0].Restart), lo.FromPtr(spec.RunPolicy).Agent != nil
		if got != test.want || noAgent != test.noAgent {
			t.Errorf("%+v restarts by %q; the agent is off: %t", test, got, noAgent)
		}
	}
}

func TestAnAITrainingJobKeepsItsListsAndLetsItsPodsFinish(t *testing.T) {
	const pod = "template: {spec: {containers: [{name: aitj-main, image: i, env: [{name: TRAINER_INSTANCES_NUM, value: '9'}]}]}}"
	for cleanPodPolicy, finishes := range map[string]bool{"None": true, "All": false} {
		got := convertAndRender(t, "{apiVersion: elasticdeeplearning.ai/v1, kind: AITrainingJob, metadata: {name: j}, spec: {completePolicy: Any, cleanPodPolicy: "+
			cleanPodPolicy+", replicaSpecs: {pserver: {"+pod+"}, trainer: {replicas: 2, completePolicy: Rank0, "+pod+"}}}}")
		if roles := got.job.Spec.Roles; roles[0].FinishTimeoutSeconds != nil || (roles[1].FinishTimeoutSeconds != nil) != finishes {
			t.Errorf("with %s the job is:\n%s", cleanPodPolicy, got.text)
		}
		if count := variablesOf(got.pods["pserver 0"].Spec.Containers[0])["TRAINER_INSTANCES_NUM"]; count != "2" {
			t.Errorf("TRAINER_INSTANCES_NUM is %s", count)
		}
	}
}
