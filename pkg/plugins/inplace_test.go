package plugins_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/agent/reference"
	"github.com/trainyard-dev/trainyard/internal/nextstart"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	in "github.com/trainyard-dev/trainyard/test/inputs"
)

var oneToFour = in.RunPolicy("elastic: {policy: Manual, minNodes: 1, maxNodes: 4}")

func planOf(t *testing.T, runtime string, changes ...string) *plan.Plan {
	t.Helper()
	job, parsed, _ := parse(t, in.Compose(runtime, changes...))
	return chain.Plan(job, parsed)
}

// asStarted expands a container's command and variables as the kubelet does. A variable from the downward API is its path.
func asStarted(container *corev1.Container) (command []string, env map[string]string) {
	env = map[string]string{}
	lookUp := func(name string) (string, bool) { return env[name], lo.HasKey(env, name) }
	for _, variable := range container.Env {
		value := reference.Expand(variable.Value, lookUp)
		if variable.ValueFrom != nil {
			value = variable.ValueFrom.FieldRef.FieldPath
		}
		env[variable.Name] = value
	}
	for _, word := range slices.Concat(container.Command[slices.Index(container.Command, "--")+1:], container.Args) {
		command = append(command, reference.Expand(word, lookUp))
	}
	return command, env
}

func TestStartInPlaceGetsWhatANewPodOfThatSizeWould(t *testing.T) {
	references := in.Trainer(`numNodes: 2, command: [sh, -c, 'run $(RUN) $(date $$) $$(RUN) $(HOME)'], args: ['--size=$(JAX_NUM_PROCESSES)$(PET_NNODES)'],
		env: [{name: RUN, value: 'try-$(TRAININGJOB_REPLICA_RESTARTCOUNT) $(LATER)'}, {name: LATER, value: x}]`)
	for _, runtime := range []string{
		"torch-distributed", "jax-distributed", "xgboost-distributed", "mpi-distributed", "tensorflow-distributed", "tensorflow-parameter-server",
		"paddle-distributed", "paddle-elastic", "paddle-parameter-server",
	} {
		p := planOf(t, runtime, references, oneToFour)
		created, next := p.FirstAttempt(), p.FirstAttempt()
		next.Nodes, next.Start, next.Restarts = 3, 1, lo.SliceToMap(p.Roles, func(role *plan.Role) (string, int32) { return role.Name, 5 })
		expect(t, runtime+" resizes in place", p.Sized.Regroups || nextstart.Covers(chain, p, created, 1, 4), true)
		starts := lo.Must(nextstart.Changes(chain, p, created, next))
		before, after := lo.T2(chain.Build(p, created)).A, lo.T2(chain.Build(p, next)).A
		for role, start := range starts {
			command, env := asStarted(mainOf(before, role))
			env["HOME"] = "/from/the/image"
			lookUp := func(name string) (string, bool) { return env[name], lo.HasKey(env, name) }
			for _, variable := range start.Env {
				value := reference.Expand(lo.FromPtr(variable.Value), lookUp)
				if env[variable.Name] = value; variable.Value == nil {
					delete(env, variable.Name)
				}
			}
			if start.Command != nil {
				command = lo.Map(start.Command, func(word string, _ int) string { return reference.Expand(word, lookUp) })
			}
			delete(env, "HOME")
			wantCommand, wantEnv := asStarted(mainOf(after, role))
			expect(t, runtime+": the start of "+role, []any{command, env}, []any{wantCommand, wantEnv})
			expect(t, runtime+": the restart count", env["TRAININGJOB_REPLICA_RESTARTCOUNT"], "5")
			expect(t, runtime+": what stays is left alone", slices.ContainsFunc(start.Env, func(v protocol.Variable) bool { return v.Name == "LATER" }), false)
		}
	}
}

// peerList stands for a team's plugin whose file depends on the job's size.
type peerList struct{}

func (peerList) Shape(*plan.Plan) {}
func (peerList) Build(b *framework.Builder) {
	b.AddConfigMap("peers", map[string]string{"peers": strings.Join(b.Hosts(b.Plan.Trainer, ""), "\n")})
}

func TestJobIsNotResizedInPlaceIfAFileDependsOnItsSize(t *testing.T) {
	p := planOf(t, "jax-distributed", command, in.Trainer("numNodes: 2"), oneToFour)
	expect(t, "resizing in place", nextstart.Covers(chain.InsertAfter("jax", peerList{}), p, p.FirstAttempt(), 1, 4), false)
}

func TestRoleRestartsInNewPodsIfTheKubeletWatchesItsProgram(t *testing.T) {
	for _, setting := range []string{
		"livenessProbe: {tcpSocket: {port: 80}}", "startupProbe: {tcpSocket: {port: 80}}",
		"lifecycle: {postStart: {exec: {command: [warm]}}}", "lifecycle: {preStop: {exec: {command: [save]}}}",
	} {
		p := planOf(t, torch, command, in.Main("node", setting))
		expect(t, "with "+setting, []bool{p.RestartsInPlace(), p.WhyNewPods != ""}, []bool{false, true})
	}
}

func TestSharedMemoryIsClearedOnlyIfNobodyElseUsesIt(t *testing.T) {
	const shm = "volumeMounts: [{name: shm, mountPath: /dev/shm}]"
	noMount, loader := in.Main("node", "volumeMounts: []"), in.Pod("node", "containers: [{name: loader, image: p}]")
	for want, cases := range map[string][][]string{
		"/dev/shm": {nil, {noMount}, {loader}, {in.Pod("node", "initContainers: [{name: stage, image: p, "+shm+"}]")}},
		"unset": {
			{in.Pod("node", "containers: [{name: loader, image: p, "+shm+"}]")},
			{in.Pod("node", "initContainers: [{name: loader, image: p, restartPolicy: Always, "+shm+"}]")},
			{in.Pod("node", "volumes: [{name: data, nfs: {server: a, path: /}}]"), in.Main("node", "volumeMounts: [{name: data, mountPath: /dev/shm/data}]")},
			{in.Pod("node", "volumes: [{name: shm, emptyDir: null, hostPath: {path: /dev/shm}}]")},
			{noMount, in.Pod("node", "hostIPC: true")},
			{noMount, loader},
		},
	} {
		for _, changes := range cases {
			main := mainOf(built(t, torch, append(changes, command)...), "node")
			expect(t, strings.Join(changes, ", "), agentFlag(main, "--shared-memory"), want)
		}
	}
}
