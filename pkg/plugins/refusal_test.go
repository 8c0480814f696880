package plugins_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/trainyard-dev/trainyard/pkg/plan"
	in "github.com/trainyard-dev/trainyard/test/inputs"
)

const (
	rolesPath   = "runtime.spec.template.spec.replicatedJobs"
	podPath     = rolesPath + "[0].template.spec.template.spec"
	patchedRole = "spec.runtimePatches[0].trainingRuntimeSpec.template.spec.replicatedJobs[0]"
	patchedPod  = patchedRole + ".template.spec.template.spec"
)

// refusal is changes to torch-distributed and its job, and the one fault that they must cause.
type refusal struct {
	field, saying string
	changes       []string
}

func refused(field, saying string, changes ...string) refusal { return refusal{field, saying, changes} }

func (r refusal) check(t *testing.T, faults plan.Faults) {
	t.Helper()
	if len(faults) != 1 || faults[0].Field != r.field || !strings.Contains(faults[0].Message, r.saying) {
		t.Errorf("want one fault, at %s and saying %q; got:\n%v", r.field, r.saying, faults.Err())
	}
}

func faultsOf(t *testing.T, changes ...string) plan.Faults {
	t.Helper()
	job, runtime, _ := parse(t, in.Compose(torch, changes...))
	return chain.Check(chain.Plan(job, runtime))
}

func expectRefusals(t *testing.T, refusals ...refusal) {
	t.Helper()
	for _, r := range refusals {
		r.check(t, faultsOf(t, r.changes...))
	}
}

func TestWhatWouldLoseDataOrHangIsRefused(t *testing.T) {
	expectRefusals(t,
		refused("spec.initializer.dataset", `would hide the volume "shared"`,
			in.Pod("node", "volumes: [{name: shared, persistentVolumeClaim: {claimName: shared}}]"),
			in.Main("node", "volumeMounts: [{name: shared, mountPath: /workspace}]"),
			in.Job("initializer: {dataset: {storageUri: 's3://data/set'}}")),
		refused("runtime.spec.template.spec.network.publishNotReadyAddresses", "before they are ready",
			in.Runtime("mlPolicy: {torch: null, xgboost: {}}"), in.Trainer("numNodes: 2"), in.JobSet("network: {publishNotReadyAddresses: false}")),
	)
}

func TestImpossibleSizeIsRefused(t *testing.T) {
	expectRefusals(t,
		refused("spec.trainer.numNodes", "is 0; it must be at least 1", in.Trainer("numNodes: 0")),
		refused("spec.trainer.numNodes", "is -3; it must be at least 1", in.Trainer("numNodes: -3")),
		refused("spec.roles[0].replicas", `role "node" needs at least 1 pod`, in.NewRole("board"), in.Role("node", "replicas: 0")),
		refused("spec.roles[0].replicas", `role "board" needs at least 1 pod`, in.NewRole("board"), in.Role("board", "replicas: -1")),
		refused("spec.trainer.numNodes", "must be a multiple", in.ReplicatedJob("node", "replicas: 2"), in.Trainer("numNodes: 3")),
		refused("spec.runPolicy.elastic.maxNodes", "needs to know", in.RunPolicy("elastic: {policy: Auto}")),
		refused("spec.runPolicy.elastic", "minNodes (4) is more than maxNodes (2)",
			in.Runtime("runPolicy: {elastic: {policy: Auto, maxNodes: 2}}"), in.RunPolicy("elastic: {minNodes: 4}")),
	)
}

func TestUnknownNameIsRefusedWithThoseThatExist(t *testing.T) {
	const roles = `runtime "custom" has no role "worker"; it has board, node`
	board := in.NewRole("board")
	expectRefusals(t,
		refused("spec.roles[0].name", roles, board, in.Role("worker", "replicas: 1")),
		refused(patchedRole+".name", roles, board, in.PatchPod("worker", "serviceAccountName: mine")),
		refused("runtime.spec.roles[0].name", roles, board, in.Runtime("roles: [{name: worker}]")),
		refused(rolesPath+"[1].dependsOn[0]", roles, board, in.ReplicatedJob("board", "dependsOn: [{name: worker, status: Ready}]")),
		refused("runtime.spec.template.spec.coordinator.replicatedJob", roles, board, in.JobSet("coordinator: {replicatedJob: worker}")),
		refused("runtime.spec.template.spec.successPolicy.targetReplicatedJobs[0]", roles, board,
			in.JobSet("successPolicy: {operator: All, targetReplicatedJobs: [worker]}")),
		refused("runtime.spec.mlPolicy.torch.envInjection.targets[0].jobName", roles, board,
			in.Runtime("mlPolicy: {torch: {envInjection: {targets: [{jobName: worker, containerNames: [a]}]}}}")),
		refused("runtime.spec.mlPolicy.torch.envInjection.targets[0].containerNames[0]", `"setup"; it has node`,
			in.Runtime("mlPolicy: {torch: {envInjection: {targets: [{jobName: node, containerNames: [setup]}]}}}")),
		refused(patchedPod+".containers[0].name", `"pytorch"; it has node`, in.PatchPod("node", "containers: [{name: pytorch}]")),
		refused(patchedPod+".initContainers[0].name", `"node"; it has none`, in.PatchPod("node", "initContainers: [{name: node}]")),
		refused(patchedPod+".containers[0].volumeMounts[0].name", `no volume "data"`,
			in.PatchPod("node", "containers: [{name: node, volumeMounts: [{name: data, mountPath: /data}]}]")),
	)
}

func TestWhatKubernetesWouldRefuseLaterIsRefusedNow(t *testing.T) {
	const resources = "spec.trainer.resourcesPerNode"
	expectRefusals(t,
		refused("metadata.name", "use at most 48 characters", "name: "+strings.Repeat("n", 49)),
		refused("metadata.name", "use at most 47 characters", "name: "+strings.Repeat("n", 48), in.RunPolicy("elastic: {policy: Auto, maxNodes: 11}")),
		refused("spec.trainer.image", "has no image", in.Main("node", "image: null")),
		refused("spec.trainer.image", "white space", in.Trainer(`image: "mine "`), in.Role("node", "replicas: 1")),
		refused(resources, `"gpu" is not a resource`, in.Trainer("resourcesPerNode: {limits: {gpu: 1}}")),
		refused(resources, "whole numbers", in.Trainer("resourcesPerNode: {limits: {nvidia.com/gpu: 500m}}")),
		refused(resources, "must equal its limit", in.Main("node", "resources: {requests: {nvidia.com/gpu: 1}}")),
		refused(resources, "request of 8 is above its limit of 2", in.Main("node", "resources: {requests: {cpu: 8}}"), in.Trainer("resourcesPerNode: {limits: {cpu: 2}}")),
		refused(resources+".claims", "resourceClaimsPerNode", in.Trainer("resourcesPerNode: {claims: [{name: gpus}]}")),
		refused("spec.trainer.tolerations[0].value", "takes no value", in.Trainer("tolerations: [{key: a, operator: Exists, value: b}]")),
		refused("spec.trainer.tolerations[0].effect", "use NoSchedule", in.Trainer("tolerations: [{key: a, effect: noschedule}]")),
		refused("spec.trainer.env[0]", "keep one", in.Trainer("env: [{name: A, value: a, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]")),
		refused("spec.runPolicy.priorityClassName", "lower-case", in.RunPolicy("priorityClassName: High")),
		refused("spec.workspace.size", "give a size", in.Job("workspace: {storageClassName: fast}")),
		refused(podPath+".initContainers[0].image", "has no image", in.Pod("node", "initContainers: [{name: setup}]")),
		refused(podPath+".containers[0].name", "a name of its own", in.Pod("node", "initContainers: [{name: node, image: setup}]")),
		refused(rolesPath+"[0].dependsOn[0]", `move "board" up`, in.NewRole("board"), in.ReplicatedJob("node", "dependsOn: [{name: board, status: Ready}]")),
	)
}

func TestSettingThatWouldHaveNoEffectIsRefused(t *testing.T) {
	workspace := in.Job("workspace: {size: 1Gi}")
	expectRefusals(t,
		refused("spec.runPolicy.restart.exitCodes", "unless the policy is ExitCode", in.RunPolicy("restart: {exitCodes: [3]}")),
		refused("spec.runPolicy.elastic", "unless its policy is Manual or Auto", in.RunPolicy("elastic: {maxNodes: 4}")),
		refused("spec.roles[0].useTrainer", "always runs spec.trainer", in.Role("node", "useTrainer: false")),
		refused("spec.runPolicy.stallTimeoutSeconds", "liveness probe", in.RunPolicy("stallTimeoutSeconds: 60"), in.Main("node", "livenessProbe: {tcpSocket: {port: 1}}")),
		refused(patchedPod+".volumes[0].name", "spec.workspace.claimName", workspace, in.PatchPod("node", "volumes: [{name: workspace, emptyDir: {}}]")),
		refused(patchedPod+".containers[0].volumeMounts[0].mountPath", "spec.workspace.claimName", workspace,
			in.PatchPod("node", "containers: [{name: node, volumeMounts: [{name: shm, mountPath: /workspace/}]}]")),
	)
}

func TestRuntimesSettingThatHasNoEffectOnlyEarnsAWarning(t *testing.T) {
	job, runtime, _ := parse(t, in.Compose(torch, noAgent, in.Runtime("runPolicy: {restart: {exitCodes: [3]}, elastic: {maxNodes: 4}}")))
	p := chain.Plan(job, runtime)
	var fields []string
	for _, warning := range p.Warnings {
		fields = append(fields, strings.Split(warning, ":")[0])
	}
	expect(t, "warnings", fields, []string{"runtime.spec.runPolicy.elastic", "runtime.spec.runPolicy.restart.exitCodes"})
	expect(t, "faults", chain.Check(p), plan.Faults(nil))
}

func TestAWorkspaceThatHidesAVolumeEarnsAWarning(t *testing.T) {
	for source, warned := range map[string]bool{
		"persistentVolumeClaim: {claimName: other}": true, "nfs: {server: files, path: /}": true,
		"persistentVolumeClaim: {claimName: shared}": false, "emptyDir: {}": false,
	} {
		job, runtime, _ := parse(t, in.Compose(torch, in.Job("workspace: {claimName: shared}"),
			in.Pod("node", "volumes: [{name: own, "+source+"}]"), in.Main("node", "volumeMounts: [{name: own, mountPath: /workspace/}]")))
		expect(t, source, strings.Contains(strings.Join(chain.Plan(job, runtime).Warnings, "\n"), `spec.workspace: hides the volume "own"`), warned)
	}
}

func TestWhatIsNotSupportedIsRefusedByName(t *testing.T) {
	expectRefusals(t,
		refused("runtime.spec.scheduling", "podGroupPolicy", in.Runtime("scheduling: {}")),
		refused("runtime.spec.mlPolicy.flux", "Flux", in.Runtime("mlPolicy: {torch: null, flux: {}}")),
		refused("runtime.spec.template.spec.managedBy", "remove it", in.JobSet("managedBy: kueue.x-k8s.io/multikueue")),
		refused("runtime.spec.template.metadata.labels[kueue.x-k8s.io/queue-name]", "put this label on the TrainJob",
			in.Runtime("template: {metadata: {labels: {kueue.x-k8s.io/queue-name: a}}}")),
	)
}

func TestEveryFaultIsToldAtOnce(t *testing.T) {
	var fields []string
	for _, fault := range faultsOf(t, in.Trainer("numNodes: 0"), in.Role("worker", "replicas: 1"), in.RunPolicy("restart: {exitCodes: [3]}")) {
		fields = append(fields, fault.Field)
	}
	expect(t, "fields", fields, []string{"spec.runPolicy.restart.exitCodes", "spec.trainer.numNodes", "spec.roles[0].name"})
}

func TestShippedRuntimesPassOnTheirOwn(t *testing.T) {
	for name, runtime := range shippedRuntimes(t) {
		if p := chain.PlanRuntime(plan.RuntimeOf(runtime)); len(p.Faults)+len(p.Warnings) > 0 {
			t.Errorf("%s: %v %v", name, p.Faults, p.Warnings)
		}
	}
}

// many joins the results of a format for each number below count.
func many(count int, format string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ", ")
}

func TestHugeInputIsRefusedBeforeAnythingLargeIsBuilt(t *testing.T) {
	const role = "{name: r%d, template: {spec: {template: {spec: {containers: [{name: node, image: a}]}}}}}"
	plain, long := in.Runtime("mlPolicy: null"), strings.Repeat("x", 100<<10)
	for name, r := range map[string]refusal{
		"nodes":         refused("spec.trainer.numNodes", "more than 20000 pods", in.Trainer("numNodes: 2147483647")),
		"elastic nodes": refused("spec.runPolicy.elastic", "more than 20000 pods", in.RunPolicy("elastic: {policy: Auto, maxNodes: 2147483647}")),
		"pods of all roles": refused("spec.roles[0].replicas", "more than 20000 pods",
			in.NewRole("board"), in.Role("board", "replicas: 15000"), in.Trainer("numNodes: 6000")),
		"Jobs":                  refused(rolesPath+"[1].replicas", "the limit is 256", in.NewRole("board"), in.ReplicatedJob("board", "replicas: 257")),
		"roles":                 refused(rolesPath, "has 501 roles", in.JobSet("replicatedJobs: ["+many(500, role)+"]")),
		"the runtime's entries": refused("runtime.spec.template", "the limit is 10000", in.Main("node", "env: ["+many(10000, "{name: V%d}")+"]")),
		"the job's entries":     refused("spec.trainer", "the limit is 10000", in.Trainer("resourcesPerNode: {claims: ["+many(10001, "{name: c%d}")+"]}")),
		"an exponent":           refused("spec.trainer", "exponent", in.Trainer(`resourcesPerNode: {requests: {cpu: 1}, limits: {cpu: "1e999999999"}}`)),
		"an exponent of zero":   refused("spec.trainer", "exponent", in.Trainer(`resourcesPerNode: {requests: {cpu: 1}, limits: {cpu: "0e999999999"}}`)),
		"an argument":           refused("spec.trainer.args[0]", "128 KiB", in.Trainer("args: ["+long+long+"]")),
		"a variable":            refused("spec.trainer.env[0]", "128 KiB", in.Trainer("env: [{name: A, value: "+long+long+"}]")),
		"annotations":           refused("spec", "256 KiB", in.Patch("metadata: {annotations: {"+many(3, "a%d: "+long)+"}}")),
		"escaped text":          refused("spec", "768 KiB", in.Trainer("args: ["+many(2, `"%d`+strings.Repeat("<", 100<<10)+`"`)+"]")),
		"a script in every role": refused("spec", "768 KiB", in.JobSet("replicatedJobs: ["+many(31, role)+"]"),
			in.Job("roles: ["+many(31, "{name: r%d, useTrainer: true}")+"]"), in.Trainer("args: ["+many(7, "a%d"+long)+"]")),
		"a peer list": refused("spec.trainer.numNodes", "NODE_HOSTS", plain, in.Trainer("numNodes: 20000"),
			in.Main("node", "ports: ["+many(5000, "{containerPort: 1%d}")+"]")),
		"peer lists in every container": refused("spec", "768 KiB", plain, in.JobSet("replicatedJobs: ["+many(31, role)+"]"),
			in.Pod("node", "initContainers: ["+many(3000, "{name: c%d, image: a}")+"]")),
	} {
		t.Run(name, func(t *testing.T) {
			job, spec, _ := parse(t, in.Compose(torch, r.changes...))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			faults := chain.Check(chain.Plan(job, spec))
			runtime.ReadMemStats(&after)
			r.check(t, faults)
			if spent := (after.TotalAlloc - before.TotalAlloc) >> 20; spent > 20 {
				t.Errorf("allocated %d MiB on the way", spent)
			}
		})
	}
}

func TestLargestJobsAreBuilt(t *testing.T) {
	expect(t, "faults", faultsOf(t, in.Trainer("numNodes: 20000, env: ["+many(128, "{name: V%d}")+"]")), plan.Faults(nil))
	expect(t, "faults with peer lists", faultsOf(t, in.Runtime("mlPolicy: null"), in.Trainer("numNodes: 3000")), plan.Faults(nil))
}

func TestAnswerToEndlessFaultsIsShort(t *testing.T) {
	faults := faultsOf(t, in.Main("node", "env: ["+many(5000, "{name: V=%d}")+"]"))
	if len(faults) != 101 || !strings.Contains(faults[100].Message, "mend the first 100") {
		t.Errorf("got %d faults, the last being %v", len(faults), faults[len(faults)-1])
	}
	faults = faultsOf(t, in.Trainer("image: '"+strings.Repeat(" x", 50000)+"'"))
	if len(faults) == 0 || slices.ContainsFunc(faults, func(f plan.Fault) bool { return len(f.Message) > 1000 }) {
		t.Errorf("want short faults; got %.2000v", faults)
	}
}
