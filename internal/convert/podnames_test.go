package convert_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/samber/lo"
)

func withScript(script string) string {
	return operatorJob("PyTorchJob", "", "Master: {POD}, Worker: {replicas: 2, POD(command: [sh, -c, "+strconv.Quote(script)+"], "+
		"env: [{name: ME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}])END}")
}

func TestOldNamesInAScriptAreRewritten(t *testing.T) {
	for script, want := range map[string]string{
		"ping j-master-0": "ping j-master-0-0.j",
		"t --init tcp://j-worker-1:99 j-master-0,x":                                          "t --init tcp://j-worker-0-1.j:99 j-master-0-0.j,x",
		"ping j-master-0.team.svc.cluster.local":                                             "ping j-master-0-0.j.team.svc.cluster.local",
		"ping ${HOST:-j-master-0}":                                                           "ping ${HOST:-j-master-0-0.j}",
		"for i in 0 1; do ping j-worker-$i; done":                                            "for i in 0 1; do ping j-worker-0-$i.j; done",
		"ping ${JOB}-master-0 j-worker-{0..1}":                                               "ping ${JOB}-master-0-0.j j-worker-0-{0..1}.j",
		`python -c 'ping(f"j-worker-{i}")'`:                                                  `python -c 'ping(f"j-worker-0-{i}.j")'`,
		"cat /data/j-master-0/a j-worker-1.log":                                              "",
		"ping other-j-master-0 redis-master-0":                                               "",
		"echo j-master-0-old j-master-0_b j-workers":                                         "",
		"echo $(hostname) $HOSTNAME; hostname -i":                                            "",
		"[ $(hostname) = $MASTER_ADDR ]":                                                     "[ ${HOSTNAME} = $MASTER_ADDR ]",
		"echo ${HOSTNAME#j-worker-} j-worker-*":                                              "",
		"ping ${RELEASE}-master-0.redis-headless":                                            "",
		"t --run-name j-master-0 --tag=${SIZE}-worker-1":                                     "",
		"# kubectl logs j-master-0":                                                          "",
		"cat /etc/hostname | cut -d- -f3":                                                    `echo "${HOSTNAME}" | cut -d- -f3`,
		"i=$(uname -n | cut -d- -f3)":                                                        `i=$(echo "${HOSTNAME}" | cut -d- -f3)`,
		"kubectl get pods -l training.kubeflow.org/replica-index=0":                          "kubectl get pods -l batch.kubernetes.io/job-completion-index=0",
		"nc ${MASTER_ADDR:-localhost} ${PADDLE_MASTER%:*}; echo $WORKER_ADDRS | cut -d, -f1": "",
		`python -c 'print(socket.gethostname()); step = checkpoint.split("-")[1]'`:           "",
		`python -c 'pass; h = socket.gethostname(); rank = h.split("-")[-1]; local = [p for p in peers if p == h]'`: "",
		"curl $MASTER_ADDR/health --max-time 5; nc ${MASTER_ADDR}/a-b":                                              "",
		`python -c 'pass; a = os.environ["MASTER_ADDR"]; re.match(r"^[a-z0-9.-]+$", a); a.replace("tcp://", "")'`:   "",
		`python -c 'pass; lead = "master" in socket.gethostname().lower()'`:                                         "",
		"hostname | cut -d- -f3": `echo "${HOSTNAME}" | cut -d- -f3`,
	} {
		command := convertAndRender(t, withScript(script)).pods["worker 1"].Spec.Containers[0].Command
		if got := command[len(command)-1]; got != lo.CoalesceOrEmpty(want, script) {
			t.Errorf("%q has become %q, want %q", script, got, want)
		}
	}
}

func TestAPodsOwnNameServesAsItDid(t *testing.T) {
	const oldName, address, short = "j-worker-1", "j-worker-0-1.j", "j-worker-0-1"
	for script, want := range map[string]struct{ me, hostname string }{
		"train --out /data/$ME":                                                         {me: oldName},
		"train --rank ${ME##*-}":                                                        {me: oldName},
		`getent hosts "$ME"`:                                                            {me: address},
		"torchrun --local-addr=$(ME)":                                                   {me: address},
		`[ "$ME" = j-worker-1 ] && lead`:                                                {me: address},
		"kubectl annotate pod $ME done=yes":                                             {me: "j-worker-0-1-x7k2p"},
		`case $HOSTNAME in *-worker-0) lead;; esac`:                                     {me: oldName, hostname: oldName},
		"name=$(hostname); train --rank ${name##*-}":                                    {me: oldName, hostname: oldName},
		`if [ "$(hostname)" == "$MASTER_ADDR" ]; then x`:                                {me: oldName, hostname: address},
		"case $HOSTNAME in j-master-0) lead;; esac":                                     {me: oldName, hostname: address},
		`[ "$HOSTNAME" == "${JOB}-master-0" ]`:                                          {me: oldName, hostname: address},
		`LEADER=j-master-0; [ "$ME" == "$LEADER" ]`:                                     {me: address},
		"echo $HOSTNAME | grep -q j-master-0":                                           {me: oldName, hostname: address},
		"train --resume /ckpt/$HOSTNAME/last.pt":                                        {me: oldName, hostname: oldName},
		`python -c 'h = os.environ["HOSTNAME"]'`:                                        {me: oldName, hostname: oldName},
		"serve $ME.team.svc.cluster.local":                                              {me: address},
		"curl https://api/v1/namespaces/n/pods/$ME":                                     {me: "j-worker-0-1-x7k2p"},
		"kubectl label pod $HOSTNAME a=b":                                               {me: oldName, hostname: "j-worker-0-1-x7k2p"},
		`echo "Running on host $HOSTNAME, host=$ME"; R=${HOSTNAME##*-}`:                 {me: oldName, hostname: oldName},
		"serve ${ME}:29500 $(hostname):29400":                                           {me: address, hostname: address},
		"serve --host ${HOSTNAME:-localhost} --id ${ME:2}":                              {me: oldName, hostname: address},
		"ip=$(getent hosts $ME | awk '{print $1}')":                                     {me: address},
		`[ "$(hostname)" = "${MASTER_ADDR%%.*}" ]`:                                      {me: oldName, hostname: short},
		`M=$(echo $MASTER_ADDR | cut -d. -f1); [ $ME = $M ]`:                            {me: short},
		`M="${MASTER_ADDR:-localhost}"; [ "$M" = "$ME" ]`:                               {me: address},
		`if os.environ["HOSTNAME"] == os.environ["MASTER_ADDR"]: lead()`:                {me: oldName, hostname: address},
		"me = os.getenv('ME')\nif me == os.getenv('MASTER_ADDR').split('.')[0]: lead()": {me: short},
		`if os.environ["ME"] == "j-worker-1": lead()`:                                   {me: address},
		`if "worker-1" in os.environ["HOSTNAME"]: lead()`:                               {me: oldName, hostname: oldName},
		"serve --host $HOSTNAME":                                                        {me: oldName, hostname: address},
	} {
		env := variablesOf(convertAndRender(t, withScript(script)).pods["worker 1"].Spec.Containers[0])
		if env["ME"] != want.me || env["HOSTNAME"] != want.hostname {
			t.Errorf("for %q, ME is %q and HOSTNAME is %q, want %+v", script, env["ME"], env["HOSTNAME"], want)
		}
	}
}

func TestOldLabelsStillReadAndSelect(t *testing.T) {
	label := func(name, key string) string {
		return fmt.Sprintf(`{name: %s, valueFrom: {fieldRef: {fieldPath: "metadata.labels['%s']"}}}`, name, key)
	}
	got := convertAndRender(t, operatorJob("PyTorchJob", "", `Master: {POD}, Worker: {replicas: 2, template: {spec: {
  affinity: {podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {topologyKey: zone, labelSelector: {
    matchLabels: {training.kubeflow.org/job-name: j, training.kubeflow.org/job-role: master, pytorch-job-name: j},
    matchExpressions: [{key: training.kubeflow.org/replica-index, operator: In, values: ["0"]}]}}}]}},
  containers: [{name: pytorch, image: i, env: [`+label("INDEX", "training.kubeflow.org/replica-index")+", "+label("ROLE", "training.kubeflow.org/replica-type")+", "+
		label("JOB", "job-name")+"]}]}}}"))
	worker := got.pods["worker 1"]
	if env := variablesOf(worker.Spec.Containers[0]); env["INDEX"] != "1" || env["ROLE"] != "worker" || env["JOB"] != "j" {
		t.Errorf("the variables are %v", env)
	}
	selector := worker.Spec.Affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution[0].PodAffinityTerm.LabelSelector
	for key, value := range selector.MatchLabels {
		if got.pods["master 0"].Labels[key] != value {
			t.Errorf("the master lacks the label %s=%s", key, value)
		}
	}
	if key := selector.MatchExpressions[0].Key; key != "batch.kubernetes.io/job-completion-index" || len(selector.MatchLabels) != 3 {
		t.Errorf("the selector is %v", selector)
	}
}

func TestWhatCantBeKeptIsRefusedWithTheFieldAndTheRemedy(t *testing.T) {
	const (
		worker    = "spec.pytorchReplicaSpecs.Worker"
		configMap = "\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: scripts}, data: {run.sh: 'ping j-worker-0'}}"
		service   = "\n---\n{apiVersion: v1, kind: Service, metadata: {name: board}, spec: {selector: {training.kubeflow.org/job-name: j, training.kubeflow.org/replica-index: '1'}}}"
	)
	ownName := func(i int) string {
		return fmt.Sprintf("{name: ME%d, valueFrom: {fieldRef: {fieldPath: metadata.name}}}", i)
	}
	workers := func(fields string) string { return operatorJob("PyTorchJob", "", "Worker: {"+fields+"}") }
	for source, want := range map[string][]string{
		withScript(`ping "j-worker-$((n + 1))"`):  {worker + ".template.spec.containers[pytorch].command[2]", "write it as j-worker-0-INDEX.j"},
		withScript("kubectl wait pod/j-master-0"): {"command[2]", `the Pod "j-master-0"`, "select it by the labels"},
		workers(`replicas: 2, POD(env: [{name: R, valueFrom: {fieldRef: {fieldPath: "metadata.labels['training.kubeflow.org/job-role']"}}}])END`): {worker + ".template.spec", "which is 0 on that pod"},
		operatorJob("PaddleJob", "", "Worker: {POD(args: [$(POD_IP)])END}"):                                                                       {"containers[paddle]", "another name"},
		withScript(`ping $ME; echo ${ME##*-}`):                                                               {"containers[pytorch].env[ME]", "use TRAININGJOB_SERVICE"},
		withScript(`python -c 'socket.gethostname().split("-")'`):                                            {"containers[pytorch]", `read os.environ["HOSTNAME"]`},
		withScript("host = socket.gethostname()\nif host == os.environ['MASTER_ADDR']: prepare()"):           {"command[2]", `in "if host == os.environ`},
		withScript("self.host = platform.node()\nrank = self.host.split('-')[2]"):                            {"command[2]", `in "rank = self.host.split`},
		withScript("host = socket.gethostname().split('.')[0].lower()\nrank = host.split('-')[2]"):           {`in "rank = host.split`},
		withScript(`if "worker-1" in socket.gethostname(): evaluate()`):                                      {`read os.environ["HOSTNAME"]`},
		withScript(`[ "${ME%%.*}" = "$MASTER_ADDR" ]`):                                                       {"env[ME]", "compare the whole name"},
		withScript("me = os.environ['ME']\nlead = me == master_addr\nrank = me.split('-')[2]"):               {"env[ME]", "no one value serves both"},
		withScript(`job = re.sub(r"-master-0$", "", os.environ["MASTER_ADDR"])`):                             {"takes a pod's address apart"},
		workers("POD(env: [" + strings.Join(lo.Times(33, ownName), ", ") + "])END"):                          {"containers[pytorch].env", "33 variables", "at most 32"},
		withScript("train --output /ckpt/${MASTER_ADDR%-master-0}"):                                          {"command[2]", "takes a pod's address apart", "use TRAININGJOB_NAME"},
		withScript("ping ${MASTER_ADDR/master-0/worker-$i}"):                                                 {"command[2]", "as j-ROLE-0-INDEX.j"},
		withScript(`job=$(echo $MASTER_ADDR | sed "s/-master-0//")`):                                         {"takes a pod's address apart"},
		withScript("first = os.getenv('MASTER_ADDR', 'localhost')\nping(first.replace('master', 'worker'))"): {"takes a pod's address apart"},
		workers("replicas: 2, POD(envFrom: [{configMapRef: {name: scripts}}])END") + configMap:               {"run.sh of its ConfigMap scripts", "write j-worker-0-0.j there"},
		workers("replicas: 2, POD") + service:                                                                {"the Service board", "select only by"},
		workers("template: {metadata: {labels: {kueue.x-k8s.io/queue-name: q}}, spec: {containers: [{name: c, image: i}]}}"): {
			worker + ".template.metadata.labels[kueue.x-k8s.io/queue-name]", "move it to the PyTorchJob's own metadata.labels",
		},
		operatorJob("PyTorchJob", "runPolicy: {managedBy: example.com/x}", "Worker: {POD}"): {"spec.runPolicy.managedBy", `"example.com/x"`, "remove it"},
		operatorJob("PyTorchJob", "nprocPerNode: $N", "Worker: {POD}"):                      {"spec.nprocPerNode", `"$N"`, "make it a number"},
		operatorJob("PyTorchJob", "nprocPerNode: [2]", "Worker: {POD}"):                     {"spec.nprocPerNode", "[2]"},
		workers("replicas: two, POD"):                                                       {worker + ".replicas", `"two"`, "whole number"},
		workers("POD(env: [{name: A, value: 1}])END"):                                       {worker + ".template.spec.containers[0].env[0].value", "is 1", "in quotes"},
		workers("POD(resources: {limits: {memory: 4GB}})END"):                               {"containers[0].resources.limits.memory", `"4GB"`},
		workers("POD(readinessProbe: {tcpSocket: {port: 1.5}})END"):                         {worker + ".template.spec.containers[0].readinessProbe.tcpSocket.port", "1.5"},
		workers("template: {metadata: {creationTimestamp: today}}"):                         {worker + ".template.metadata.creationTimestamp", `"today"`},
		// These are found in the result, and traced to the source.
		workers("template: {spec: {containers: [{name: side, image: i}, {name: pytorch, image: i, volumeMounts: [{name: data, mountPath: /d}]}]}}"): {
			"PyTorchJob j: " + worker + ".template.spec.containers[1].volumeMounts[0]", "data",
		},
		operatorJob("PyTorchJob", "runPolicy: {backoffLimit: -1}", "Worker: {POD}"):          {"PyTorchJob j: spec.runPolicy.backoffLimit", "-1"},
		operatorJob("PyTorchJob", "runPolicy: {activeDeadlineSeconds: -5}", "Worker: {POD}"): {"PyTorchJob j: spec.runPolicy.activeDeadlineSeconds", "-5"},
	} {
		text, errors, status := pipe(t, "convert", "# YAML\n"+source)
		if status != 1 || text != "" || !lo.EveryBy(want, func(part string) bool { return strings.Contains(errors, part) }) {
			t.Errorf("%s\nexits %d with:\n%swant %q", source, status, errors, want)
		}
	}
}

func TestAPodIsTakenAsTheOperatorWouldHaveMadeIt(t *testing.T) {
	source := strings.Replace(operatorJob("PyTorchJob", "", `Worker: {template: {
  metadata: {labels: {kueue.x-k8s.io/queue-name: q, kueue.x-k8s.io/podset: worker}, annotations: {kueue.x-k8s.io/workload: old}},
  spec: {schedulingGates: [{name: kueue.x-k8s.io/topology}],
    affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {job-name: download}}}]}},
    containers: [{name: c, image: i, env: [{name: LIB, value: /a}, {name: LIB, value: "$(LIB):/b"}]}]}}}`), "{name: j}", "{name: j, labels: {kueue.x-k8s.io/queue-name: q}}", 1)
	got := convertAndRender(t, source)
	if strings.Count(got.text, "kueue.x-k8s.io/") != 1 || !strings.Contains(got.text, " job-name: download") || variablesOf(got.pods["worker 0"].Spec.Containers[0])["LIB"] != "/a:/b" {
		t.Errorf("the result is:\n%s", got.text)
	}
}

func TestAPodBoundToANodeStillRunsThere(t *testing.T) {
	pod := convertAndRender(t, operatorJob("PyTorchJob", "", "Worker: {template: {spec: {nodeName: gpu-7, containers: [{name: c, image: i}]}}}")).pods["worker 0"].Spec
	term := pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0]
	if pod.NodeName != "" || term.MatchFields[0].Values[0] != "gpu-7" || len(pod.Tolerations) != 1 {
		t.Errorf("the pod is %+v", pod)
	}
}

func TestAWorkerThatIdlesInAScriptFromAConfigMapIsStopped(t *testing.T) {
	const worker = "Worker: {template: {spec: {volumes: [{name: s, configMap: {name: s}}], " +
		"containers: [{name: pytorch, image: i, command: [bash, /s/worker.sh], volumeMounts: [{name: s, mountPath: /s}]}]}}}"
	for file, finishes := range map[string]bool{
		"service ssh start\nsleep infinity\n": false,
		"set -e\nA=b apt-get install -y \\\n  openssh-server >/dev/null 2>&1\nexec /usr/sbin/sshd -De\n": false,
		"if [ -d /k ]; then cp /k/* ~/.ssh; fi; while true; do sleep 5; done":                            false,
		"python train.py\n":                           true,
		"env A=b ./train --steps 9\nsleep infinity\n": true,
		"cd /src && make train || sleep infinity":     true,
	} {
		source := fmt.Sprintf("---\n%s\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: s}, data: {worker.sh: %q}}",
			operatorJob("PyTorchJob", "", "Master: {POD}, "+worker), file)
		if strings.Contains(convertAndRender(t, source).text, "finishTimeoutSeconds") != finishes {
			t.Errorf("a worker that runs %q should finish: %t", file, finishes)
		}
	}
}
