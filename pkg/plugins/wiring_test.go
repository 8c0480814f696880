package plugins_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/manifests"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	in "github.com/trainyard-dev/trainyard/test/inputs"
)

const torch = "torch-distributed"

// built returns what the chain makes of a shipped runtime and its job, after these changes.
func built(t *testing.T, shipped string, changes ...string) *framework.Objects {
	t.Helper()
	job, runtime, attempt := parse(t, in.Compose(shipped, changes...))
	objects, faults := build(chain.Plan(job, runtime), attempt)
	if err := faults.Err(); err != nil {
		t.Fatal(err)
	}
	return objects
}

func podOf(objects *framework.Objects, role string) *corev1.PodTemplateSpec {
	jobs := objects.JobSet.Spec.ReplicatedJobs
	return &jobs[slices.IndexFunc(jobs, func(j jobset.ReplicatedJob) bool { return j.Name == role })].Template.Spec.Template
}

func mainOf(objects *framework.Objects, role string) *corev1.Container {
	return plan.MainContainer(&podOf(objects, role).Spec)
}

// envOf returns a container's variables, with the field's path as the value of one that comes from a field.
func envOf(container *corev1.Container) map[string]string {
	env := map[string]string{}
	for _, variable := range container.Env {
		env[variable.Name] = variable.Value
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil {
			env[variable.Name] = from.FieldRef.FieldPath
		}
	}
	return env
}

func expect(t *testing.T, what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func expectEnv(t *testing.T, container *corev1.Container, want map[string]string) {
	t.Helper()
	for name, value := range want {
		expect(t, name, envOf(container)[name], value)
	}
}

func TestJobWithOnlyARuntimeRefIsFullyWired(t *testing.T) {
	const index = "metadata.annotations['batch.kubernetes.io/job-completion-index']"
	for runtime, want := range map[string]map[string]string{
		torch: {
			"PET_NNODES": "3", "PET_NPROC_PER_NODE": "1", "PET_NODE_RANK": index,
			"PET_MASTER_ADDR": "demo-node-0-0.demo", "PET_MASTER_PORT": "29500",
		},
		"jax-distributed":     {"JAX_NUM_PROCESSES": "3", "JAX_PROCESS_ID": index, "JAX_COORDINATOR_ADDRESS": "demo-node-0-0.demo:29500"},
		"xgboost-distributed": {"DMLC_NUM_WORKER": "3", "DMLC_TASK_ID": index, "DMLC_TRACKER_URI": "demo-node-0-0.demo"},
		"paddle-distributed":  {"PADDLE_NNODES": "3", "PADDLE_RANK": index, "PADDLE_MASTER": "demo-node-0-0.demo:29500"},
	} {
		t.Run(runtime, func(t *testing.T) {
			objects := built(t, runtime, in.Runtime("mlPolicy: {numNodes: 3}"))
			expect(t, "pods", *objects.JobSet.Spec.ReplicatedJobs[0].Template.Spec.Parallelism, int32(3))
			expectEnv(t, mainOf(objects, "node"), want)
		})
	}
}

func TestJobsDevicesJoinTheRuntimesResources(t *testing.T) {
	for _, policy := range []string{"{torch: {}}", "null"} {
		objects := built(t, torch, in.Runtime("mlPolicy: "+policy),
			in.Main("node", "resources: {limits: {cpu: 8, memory: 32Gi}}"), in.Trainer("resourcesPerNode: {limits: {nvidia.com/gpu: 4}}"))
		expect(t, "under mlPolicy "+policy, asJSON(t, mainOf(objects, "node").Resources), `{"limits":{"cpu":"8","memory":"32Gi","nvidia.com/gpu":"4"}}`)
	}
}

func asJSON(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestProcessCountFollowsTheMergedResources(t *testing.T) {
	for _, c := range []struct{ runtime, trainer, want string }{
		{"{}", "", "1"},
		{"{}", "resourcesPerNode: {requests: {cpu: 2500m}}", "3"},
		{"{}", "resourcesPerNode: {requests: {cpu: 100m}}", "1"},
		{"{}", "resourcesPerNode: {limits: {cpu: 4}}", "4"},
		{"{requests: {cpu: 2}}", "resourcesPerNode: {limits: {cpu: 16}}", "2"},
		{"{requests: {cpu: 8}}", "resourcesPerNode: {limits: {memory: 1Gi}}", "8"},
		{"{limits: {nvidia.com/gpu: 8}}", "resourcesPerNode: {requests: {cpu: 4}}", "gpu"},
		{"{limits: {nvidia.com/gpu: 8}}", "resourcesPerNode: {limits: {nvidia.com/gpu: 0, cpu: 4}}", "4"},
		{"{requests: {cpu: 8}}", "resourcesPerNode: {limits: {nvidia.com/mig-1g.5gb: 1}}", "gpu"},
		{"{requests: {cpu: 8}}", "resourcesPerNode: {limits: {amd.com/gpu: 2}}", "gpu"},
		{"{requests: {cpu: 8}}", "resourcesPerNode: {limits: {mthreads.com/gpu: 2}}", "2"},
		{"{requests: {cpu: 8}}", "resourcesPerNode: {limits: {habana.ai/gaudi: 2}}", "2"},
		{"{requests: {cpu: 8}}", "resourcesPerNode: {limits: {nvidia.com/gpumem: 3000}}", "8"},
		{"{requests: {cpu: 8}}", "resourceClaimsPerNode: [{name: gpus, resourceClaimTemplateName: two}]", "gpu"},
		{"{limits: {nvidia.com/gpu: 8}}", "numProcPerNode: 2", "2"},
	} {
		objects := built(t, torch, in.Main("node", "resources: "+c.runtime), in.Trainer(c.trainer))
		expect(t, c.trainer+" over "+c.runtime, envOf(mainOf(objects, "node"))["PET_NPROC_PER_NODE"], c.want)
	}
}

func TestRuntimesProcessCountHoldsUnlessTheJobHasOne(t *testing.T) {
	const resources = "resourcesPerNode: {limits: {cpu: 6, habana.ai/gaudi: 4}}"
	for written, want := range map[string]string{"1": "1", "auto": "4", "cpu": "6", "gpu": "gpu"} {
		policy := "runtime: {mlPolicy: {torch: {numProcPerNode: " + written + "}}}"
		expect(t, written, envOf(mainOf(built(t, torch, policy, in.Trainer(resources)), "node"))["PET_NPROC_PER_NODE"], want)
		expect(t, "3 over "+written, envOf(mainOf(built(t, torch, policy, in.Trainer("numProcPerNode: 3")), "node"))["PET_NPROC_PER_NODE"], "3")
	}
}

func TestKeptSubdomainIsTheFirstAttempts(t *testing.T) {
	const keep, later = "keepSubdomain: true", "attempt: {Number: 2, Nodes: 2}"
	expect(t, "by the job", built(t, torch, in.RunPolicy(keep), later).JobSet.Spec.Network.Subdomain, "demo")
	expect(t, "by the runtime", built(t, torch, "runtime: {runPolicy: {"+keep+"}}", later).JobSet.Spec.Network.Subdomain, "demo")
	expect(t, "the template's", built(t, torch, in.RunPolicy(keep), in.JobSet("network: {subdomain: fixed}"), later).JobSet.Spec.Network.Subdomain, "fixed")
}

func TestAddressesFollowTheRoleAndTheSubdomainAndPortsStay(t *testing.T) {
	objects := built(t, torch, in.JobSet("replicatedJobs: null, network: {subdomain: fixed}"), in.NewRole("worker"),
		in.ReplicatedJob("worker", "template: {metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}}"),
		in.Main("worker", "ports: [{containerPort: 8080}]"), "attempt: {Number: 2, Nodes: 2}")
	main := mainOf(objects, "worker")
	expect(t, "ports", main.Ports, []corev1.ContainerPort{{ContainerPort: 8080}, {ContainerPort: 29500}})
	expect(t, "subdomain", objects.JobSet.Spec.Network.Subdomain, "fixed")
	expectEnv(t, main, map[string]string{
		"PET_MASTER_ADDR": "demo-worker-0-0.fixed", "TRAININGJOB_SERVICE": "demo-worker-0-$(TRAININGJOB_REPLICA_INDEX).fixed", "TRAININGJOB_PORTS": "8080,29500",
	})
}

func TestUsersTextStaysText(t *testing.T) {
	const marker = "MARKER"
	text := marker + " $(X) $$ $$(X) 'a' \"b\" `id` ; $HOME \\ %s\n\tsecond line"
	uri := "s3://data/" + marker + "$(X)$$'\"`id`"
	for name, runtime := range shippedRuntimes(t) {
		t.Run(name, func(t *testing.T) {
			objects := built(t, name, in.RunPolicy("stallTimeoutSeconds: 60"), in.Job(fmt.Sprintf("initializer: {dataset: {storageUri: %q}}", uri)),
				in.Trainer(fmt.Sprintf("image: mine, command: [run, %[1]q], args: [%[1]q], env: [{name: %[2]q, value: %[1]q}]", text, marker+" `id`")))
			main := mainOf(objects, plan.ForRuntime(plan.RuntimeOf(runtime)).Trainer.Name)
			expect(t, "command", slices.Concat(main.Command[slices.Index(main.Command, "--")+1:], main.Args), []string{"run", text, text})
			expectEnv(t, main, map[string]string{marker + " `id`": text})
			expectEnv(t, mainOf(objects, "dataset-initializer"), map[string]string{"STORAGE_URI": uri})

			// The text is in those places whole, and in no other: no script, probe or companion of ours.
			rest := asJSON(t, objects.JobSet)
			for _, whole := range []string{text, uri, marker + " `id`"} {
				rest = strings.ReplaceAll(rest, asJSON(t, whole), "")
			}
			for _, companion := range objects.Companions {
				rest += asJSON(t, companion.Object)
			}
			if strings.Contains(rest, marker) {
				t.Errorf("the text was built into something else: %s", rest)
			}
		})
	}
}

func shippedRuntimes(t *testing.T) map[string]*api.ClusterTrainingRuntime {
	t.Helper()
	runtimes, err := manifests.Runtimes()
	if err != nil {
		t.Fatal(err)
	}
	return runtimes
}

func TestMPIRanksAreWatchedForStalls(t *testing.T) {
	ranks := mainOf(built(t, "mpi-distributed", in.RunPolicy("stallTimeoutSeconds: 60")), "node")
	if !slices.Contains(ranks.Command, "--stall-timeout=60s") || ranks.LivenessProbe != nil {
		t.Errorf("got the command %v and the probe %v", ranks.Command, ranks.LivenessProbe)
	}
	ranks = mainOf(built(t, "mpi-distributed", in.RunPolicy("stallTimeoutSeconds: 60"), noAgent), "node")
	if ranks.LivenessProbe == nil || envOf(ranks)["TRAININGJOB_HEARTBEAT"] == "" {
		t.Errorf("got the probe %v and the variables %v", ranks.LivenessProbe, envOf(ranks))
	}
}

func TestLosingPaddlesEtcdRestartsAllUnderAnyScope(t *testing.T) {
	job, runtime, _ := parse(t, in.Compose("paddle-elastic", in.RunPolicy("elastic: {policy: Auto, maxNodes: 3}, restart: {scope: Pod}")))
	p := chain.Plan(job, runtime)
	expect(t, "scopes", []api.RestartScope{p.Role("etcd").Restart.Scope, p.Trainer.Restart.Scope}, []api.RestartScope{api.ScopeAll, api.ScopePod})
}
