package plugins_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	in "github.com/trainyard-dev/trainyard/test/inputs"
)

// expanded returns a container's variables as the kubelet works them out: envFrom first, and then env, in which
// $(NAME) sees only what came before. Every field of the pod reads as "1".
func expanded(objects *framework.Objects, container *corev1.Container, others map[string]map[string]string) map[string]string {
	env := map[string]string{}
	for _, source := range container.EnvFrom {
		plan.MergeMap(&env, configMapOf(objects, source.ConfigMapRef.Name))
		plan.MergeMap(&env, others[source.ConfigMapRef.Name])
	}
	for _, variable := range container.Env {
		value := variable.Value
		for name, earlier := range env {
			value = strings.ReplaceAll(value, "$("+name+")", earlier)
		}
		if variable.ValueFrom != nil {
			value = "1"
		}
		env[variable.Name] = value
	}
	return env
}

func configMapOf(objects *framework.Objects, name string) map[string]string {
	for _, companion := range objects.Companions {
		if configMap, is := companion.Object.(*corev1.ConfigMap); is && configMap.Name == name {
			return configMap.Data
		}
	}
	return nil
}

func TestUsersVariableCanReferToAnyOfOurs(t *testing.T) {
	for name, runtime := range shippedRuntimes(t) {
		for _, policy := range []string{"stallTimeoutSeconds: 60", "elastic: {policy: Manual, minNodes: 2, maxNodes: 3}"} {
			t.Run(name+" with "+policy, func(t *testing.T) {
				role := plan.ForRuntime(plan.RuntimeOf(runtime)).Trainer.Name
				job := []string{in.RunPolicy(policy), in.Trainer("numNodes: 2")}
				plain := built(t, name, job...)
				for ours, want := range expanded(plain, mainOf(plain, role), nil) {
					objects := built(t, name, append(job, in.Trainer(fmt.Sprintf("env: [{name: MINE, value: '$(%s)'}]", ours)))...)
					expect(t, "$("+ours+")", expanded(objects, mainOf(objects, role), nil)["MINE"], want)
				}
			})
		}
	}
}

func TestOurVariableCanReferToTheUsersWhileTheirsRefersToIt(t *testing.T) {
	objects := built(t, torch, in.RunPolicy("elastic: {policy: Auto, maxNodes: 3}"), in.Trainer(`env: [
		{name: COPY, value: $(PET_RDZV_CONF)}, {name: EARLY, value: $(LATE)}, {name: WAIT, value: "7"},
		{name: PET_RDZV_CONF, value: join_timeout=$(WAIT)}, {name: LATE, value: late}]`))
	env := expanded(objects, mainOf(objects, "node"), nil)
	if !strings.HasSuffix(env["PET_RDZV_CONF"], ",join_timeout=7,is_host=1") {
		t.Errorf("PET_RDZV_CONF is %q", env["PET_RDZV_CONF"])
	}
	expect(t, "COPY", env["COPY"], env["PET_RDZV_CONF"])
	expect(t, "a reference to the user's own later variable", env["EARLY"], "$(LATE)")
}

func TestProgramsWithoutTorchrunAreToldTheirGroup(t *testing.T) {
	const host = "demo-node-0-0.demo"
	names := []string{"MASTER_ADDR", "MASTER_PORT", "NODE_RANK", "PL_TRAINER_NUM_NODES", "RANK", "WORLD_SIZE", "LOCAL_RANK"}
	for _, c := range []struct {
		changes []string
		want    []string
	}{
		{[]string{in.Trainer("numNodes: 2")}, []string{host, "29500", "1", "2", "1", "2", ""}},
		{[]string{in.Trainer("numNodes: 2, resourcesPerNode: {limits: {nvidia.com/gpu: 1}}")}, []string{host, "29500", "1", "2", "1", "2", "0"}},
		{[]string{in.Trainer("numNodes: 2, resourcesPerNode: {limits: {nvidia.com/gpu: 2}}")}, []string{host, "29500", "1", "2", "", "", ""}},
		{[]string{in.Trainer("numNodes: 2, env: [{name: MASTER_PORT, value: '9'}]")}, []string{host, "9", "1", "2", "1", "2", ""}},
		{[]string{in.Trainer("numNodes: 2"), in.Main("node", "envFrom: [{configMapRef: {name: mine}}]")}, []string{host, "9", "1", "2", "1", "2", ""}},
		{[]string{in.Trainer("numNodes: 1")}, make([]string, len(names))},
		{[]string{in.Trainer("numNodes: 2, env: [{name: TRAININGJOB_JOIN_GROUP, value: 'false'}]")}, make([]string, len(names))},
		{[]string{in.RunPolicy("elastic: {policy: Auto, maxNodes: 3}")}, make([]string, len(names))},
	} {
		objects := built(t, torch, c.changes...)
		env := expanded(objects, mainOf(objects, "node"), map[string]map[string]string{"mine": {"MASTER_PORT": "9"}})
		for i, name := range names {
			expect(t, fmt.Sprint(name, " under ", c.changes), env[name], c.want[i])
		}
	}
}

func TestPaddleScriptIsToldToUseTheLauncherUnlessThatShows(t *testing.T) {
	for trainer, told := range map[string]bool{
		"numNodes: 2, command: [python, train.py]":                                             true,
		"numNodes: 2, command: [bash, run.sh], env: [{name: PADDLE_TRAINERS_NUM, value: '1'}]": false,
		"numNodes: 2, command: [python], args: [-m, paddle.distributed.launch, train.py]":      false,
		"numNodes: 1, command: [python, train.py]":                                             false,
	} {
		objects := built(t, "paddle-distributed", in.Trainer(trainer))
		expect(t, trainer, strings.Contains(expanded(objects, mainOf(objects, "node"), nil)["PADDLE_TRAINERS_NUM"], "launch"), told)
	}
}

func TestFixedRendezvousOutwaitsAPeerThatHasNoNode(t *testing.T) {
	for env, want := range map[string]string{"": "timeout=86400", "{name: PET_RDZV_CONF, value: timeout=5}": "timeout=86400,timeout=5"} {
		objects := built(t, torch, in.Trainer("numNodes: 2, env: ["+env+"]"))
		expectEnv(t, mainOf(objects, "node"), map[string]string{"PET_RDZV_CONF": want})
	}
}

var launcherAsNode = in.Runtime("mlPolicy: {mpi: {runLauncherAsNode: true}}")

func TestLauncherThatIsTheOnlyNodeRunsAlone(t *testing.T) {
	objects := built(t, "mpi-distributed", launcherAsNode, in.Runtime("podGroupPolicy: {coscheduling: {}}"),
		in.Trainer("numNodes: 1, resourcesPerNode: {limits: {nvidia.com/gpu: 2}}"), in.Job("initializer: {dataset: {storageUri: 's3://data/set'}}"))
	var roles []string
	for _, job := range objects.JobSet.Spec.ReplicatedJobs {
		roles = append(roles, job.Name)
	}
	expect(t, "roles", roles, []string{"dataset-initializer", "launcher"})
	expect(t, "the hostfile", configMapOf(objects, "demo-mpi-hostfile")["hostfile"], "demo-launcher-0-0.demo slots=2\n")
	expect(t, "what the launcher waits for", objects.JobSet.Spec.ReplicatedJobs[len(roles)-1].DependsOn,
		[]jobset.DependsOn{{Name: "dataset-initializer", Status: jobset.DependencyComplete}})
}

func TestAttemptThatHasASecondNodeKeepsIt(t *testing.T) {
	attempt := "attempt: {Number: 2, Nodes: 2}"
	expect(t, "the objects", built(t, "mpi-distributed", launcherAsNode, in.Trainer("numNodes: 1"), attempt).JobSet,
		built(t, "mpi-distributed", launcherAsNode, in.Trainer("numNodes: 2"), attempt).JobSet)
}

func TestElasticJobCannotShrinkToItsLauncher(t *testing.T) {
	job, runtime, _ := parse(t, in.Compose("mpi-distributed", launcherAsNode, in.RunPolicy("elastic: {policy: Auto, maxNodes: 3}")))
	refused("spec.runPolicy.elastic.minNodes", "at least 2").check(t, chain.Check(chain.Plan(job, runtime)))
	job.Status.Attempt.Number = 1
	expect(t, "the faults of a job that has started", len(chain.Check(chain.Plan(job, runtime))), 0)
}

func TestStallProbeIgnoresTheHeartbeatOfAnEarlierContainer(t *testing.T) {
	command := slices.Clone(mainOf(built(t, torch, in.RunPolicy("stallTimeoutSeconds: 60")), "node").LivenessProbe.Exec.Command)
	folder := t.TempDir()
	heartbeat, message := filepath.Join(folder, "heartbeat"), filepath.Join(folder, "termination-log")
	command[len(command)-3], command[len(command)-1] = heartbeat, message
	write := func(path, text string, minutesAgo time.Duration) {
		at := time.Now().Add(-minutesAgo * time.Minute)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil || os.Chtimes(path, at, at) != nil {
			t.Fatalf("writing %s: %v", path, err)
		}
	}
	for _, c := range []struct {
		what, message string
		messageAge    time.Duration
		alive         bool
	}{
		{"the container started after it", "", 1, true},
		{"the container started before it", "", 9, false},
		{"the program wrote a termination message after it", "mine", 1, false},
	} {
		write(heartbeat, "", 5)
		write(message, c.message, c.messageAge)
		expect(t, "alive with an old heartbeat, where "+c.what, exec.Command(command[0], command[1:]...).Run() == nil, c.alive)
	}
}
