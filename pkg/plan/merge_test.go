package plan_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/trainyard-dev/trainyard/pkg/plan"
	in "github.com/trainyard-dev/trainyard/test/inputs"
)

func merged(t *testing.T, changes ...string) *plan.Plan {
	t.Helper()
	job, runtime, _, err := in.Parse(in.Compose("torch-distributed", changes...))
	if err != nil {
		t.Fatal(err)
	}
	return plan.New(job, runtime)
}

// expectYAML compares a value with one of its type that is written in YAML.
func expectYAML[T any](t *testing.T, got T, text string) {
	t.Helper()
	var want T
	if err := yaml.UnmarshalStrict([]byte(text), &want); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestEachSourceWinsOverThoseBeforeIt(t *testing.T) {
	ofRuntime := func(fields string) string { return in.Runtime("roles: [{name: node, " + fields + "}]") }
	patchMain := func(fields string) string { return in.PatchPod("node", "containers: [{name: node, "+fields+"}]") }
	runtimePolicy := func(fields string) string { return in.Runtime("runPolicy: {" + fields + "}") }
	main, pod := func(f string) string { return in.Main("node", f) }, func(f string) string { return in.Pod("node", f) }
	patch, role := func(f string) string { return in.PatchPod("node", f) }, func(f string) string { return in.Role("node", f) }
	const env, memory, selector = `env: [{name: A, value: "N"}]`, "resources: {limits: {memory: N}}", `nodeSelector: {pool: "N"}`
	const grace, limit = "terminationGracePeriodSeconds: N", "restart: {limit: N}"

	// Each source sets the field to its own place in the list, which stands for N.
	for name, field := range map[string]struct {
		sources []string
		read    func(*plan.Role) any
	}{
		"pods": {
			[]string{
				in.Runtime("mlPolicy: {numNodes: null}, template: {spec: {replicatedJobs: [{name: node, template: {spec: {parallelism: N}}}]}}"),
				in.Runtime("mlPolicy: {numNodes: N}"), ofRuntime("replicas: N"), in.Trainer("numNodes: N"), role("replicas: N"),
			},
			func(r *plan.Role) any { return r.Pods },
		},
		"image": {
			[]string{main(`image: "N"`), ofRuntime(`image: "N"`), in.Trainer(`image: "N"`), role(`image: "N"`)},
			func(r *plan.Role) any { return r.Main().Image },
		},
		"args": {
			[]string{main(`args: ["N"]`), ofRuntime(`args: ["N"]`), in.Trainer(`args: ["N"]`), role(`args: ["N"]`)},
			func(r *plan.Role) any { return strings.Join(r.Main().Args, " ") },
		},
		"env": {
			[]string{main(env), ofRuntime(env), patchMain(env), in.Trainer(env), role(env)},
			func(r *plan.Role) any { return r.Main().Env[len(r.Main().Env)-1].Value },
		},
		"resources": {
			[]string{main(memory), ofRuntime(memory), patchMain(memory), in.Trainer("resourcesPerNode: {limits: {memory: N}}"), role(memory)},
			func(r *plan.Role) any { return r.Main().Resources.Limits.Memory().Value() },
		},
		"nodeSelector": {
			[]string{pod(selector), ofRuntime(selector), patch(selector), in.Trainer(selector), role(selector)},
			func(r *plan.Role) any { return r.Pod().Spec.NodeSelector["pool"] },
		},
		"terminationGracePeriodSeconds": {
			[]string{pod(grace), ofRuntime(grace), patch(grace), in.Trainer(grace), role(grace)},
			func(r *plan.Role) any { return *r.Pod().Spec.TerminationGracePeriodSeconds },
		},
		"schedulerName": {
			[]string{pod(`schedulerName: "N"`), runtimePolicy(`schedulerName: "N"`), patch(`schedulerName: "N"`), in.RunPolicy(`schedulerName: "N"`)},
			func(r *plan.Role) any { return r.Pod().Spec.SchedulerName },
		},
		"restart": {
			[]string{runtimePolicy(limit), ofRuntime(limit), in.RunPolicy(limit), role(limit)},
			func(r *plan.Role) any { return *r.Policies.Restart.Limit },
		},
	} {
		t.Run(name, func(t *testing.T) {
			var changes []string
			for i, source := range field.sources {
				want := strconv.Itoa(i + 2)
				changes = append(changes, placeholder.ReplaceAllString(source, want))
				if got := fmt.Sprint(field.read(merged(t, changes...).Trainer)); got != want {
					t.Errorf("is %s after %s", got, changes[i])
				}
			}
		})
	}
}

var placeholder = regexp.MustCompile(`\bN\b`)

func TestListsReplaceAndMapsMerge(t *testing.T) {
	p := merged(t,
		in.Pod("node", "nodeSelector: {zone: a, pool: steady}, tolerations: [{key: a}, {key: b}], securityContext: {runAsUser: 1, fsGroup: 2}"),
		in.Main("node", "command: [python, a.py], args: [--fast]"),
		in.PatchPod("node", "securityContext: {runAsUser: 3}, volumes: [{name: shm, configMap: {name: other}}]"),
		in.Trainer("nodeSelector: {pool: spot}, tolerations: [{key: c}], command: [torchrun]"))
	pod := p.Trainer.Pod().Spec
	expectYAML(t, pod.NodeSelector, "{zone: a, pool: spot}")
	expectYAML(t, pod.Tolerations, "[{key: c}]")
	expectYAML(t, pod.SecurityContext, "{runAsUser: 3, fsGroup: 2}")
	expectYAML(t, pod.Volumes, "[{name: shm, configMap: {name: other}}]")
	expectYAML(t, slices.Concat(p.Trainer.Main().Command, p.Trainer.Main().Args), "[torchrun, --fast]")
}

func TestTrainerReachesOnlyTheRolesThatUseIt(t *testing.T) {
	p := merged(t, in.NewRole("server"), in.NewRole("store"), in.Runtime("roles: [{name: server, useTrainer: true}]"),
		in.Trainer("image: mine, command: [run], numNodes: 3, nodeSelector: {pool: gpu}, resourcesPerNode: {limits: {cpu: 1}}"))
	expectYAML(t, p.Role("server").Pod().Spec, "containers: [{name: node, image: mine, command: [run]}]")
	expectYAML(t, p.Role("store").Pod().Spec, `containers: [{name: node, image: "example.com/store:1"}]`)
	expectYAML(t, []int32{p.Trainer.Pods, p.Role("server").Pods}, "[3, 1]")
}

func TestResourcesMergeByKey(t *testing.T) {
	for name, c := range map[string]struct{ runtime, job, want string }{
		"a device's limit moves its request": {
			"{requests: {nvidia.com/gpu: 1}, limits: {nvidia.com/gpu: 1}}", "{limits: {nvidia.com/gpu: 4}}",
			"{requests: {nvidia.com/gpu: 4}, limits: {nvidia.com/gpu: 4}}",
		},
		"a device's request moves its limit": {
			"{limits: {nvidia.com/gpu: 1}}", "{requests: {nvidia.com/gpu: 4}}", "{requests: {nvidia.com/gpu: 4}, limits: {nvidia.com/gpu: 4}}",
		},
		"a CPU limit leaves the request": {"{requests: {cpu: 1}}", "{limits: {cpu: 4}}", "{requests: {cpu: 1}, limits: {cpu: 4}}"},
		"claims are kept":                {"{claims: [{name: a}]}", "{claims: [{name: b}], limits: {cpu: 1}}", "{claims: [{name: a}, {name: b}], limits: {cpu: 1}}"},
	} {
		t.Run(name, func(t *testing.T) {
			p := merged(t, in.Main("node", "resources: "+c.runtime), in.Trainer("resourcesPerNode: "+c.job))
			expectYAML(t, p.Trainer.Main().Resources, c.want)
		})
	}
}

func TestOnlyWholeDevicesAndSlicesAreAccelerators(t *testing.T) {
	gpus, others := plan.Devices{GPUs: 2, CUDA: true}, plan.Devices{Others: 2}
	for name, want := range map[string]plan.Devices{
		"nvidia.com/gpu": gpus, "amd.com/gpu": gpus, "nvidia.com/gpu.shared": gpus,
		"nvidia.com/mig-1g.5gb": gpus, "nvidia.com/mig-3g.40gb": gpus, "mthreads.com/gpu": {GPUs: 2},

		"google.com/tpu": others, "habana.ai/gaudi": others, "aws.amazon.com/neuron": others,
		"gpu.intel.com/i915": others, "huawei.com/Ascend910": others, "cambricon.com/mlu": others,

		"nvidia.com/gpumem": {}, "nvidia.com/gpucores": {}, "nvidia.com/gpumem-percentage": {}, "aliyun.com/gpu-mem": {},
		"volcano.sh/vgpu-memory": {}, "gpu.intel.com/millicores": {}, "gpu.intel.com/memory.max": {}, "koordinator.sh/gpu": {},
		"huawei.com/Ascend910-memory": {}, "rdma/hca": {}, "vpc.amazonaws.com/efa": {}, "hugepages-2Mi": {}, "cpu": {},
	} {
		if got := merged(t, in.Trainer("resourcesPerNode: {limits: {"+name+": 2}}")).Trainer.Devices(); got != want {
			t.Errorf("%s counts as %+v, not %+v", name, got, want)
		}
	}
}
