package plugins_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	in "github.com/trainyard-dev/trainyard/test/inputs"
)

var shippedCode = in.Job("code: {secretNames: [code-0], digest: a, requirements: requirements.txt}")

func claimsOf(pod *corev1.PodTemplateSpec) []corev1.PersistentVolumeClaimVolumeSource {
	return lo.FilterMap(pod.Spec.Volumes, func(v corev1.Volume, _ int) (corev1.PersistentVolumeClaimVolumeSource, bool) {
		return lo.FromPtr(v.PersistentVolumeClaim), v.PersistentVolumeClaim != nil
	})
}

func TestMountsOfOneClaimShareAVolume(t *testing.T) {
	const data = "{path: /data, claimName: team, subPath: data, readOnly: true}"
	for name, test := range map[string]struct {
		other    string
		readOnly bool
	}{
		"alone":                 {in.Trainer(""), true},
		"with one that writes":  {in.Role("node", "mounts: [{path: /cache, claimName: team}]"), false},
		"with the workspace":    {in.Job("workspace: {claimName: team, subPath: runs/a}"), false},
		"with a runtime's, too": {in.Pod("node", "volumes: [{name: team, persistentVolumeClaim: {claimName: team}}]"), false},
	} {
		pod := podOf(built(t, torch, command, shippedCode, in.Trainer("mounts: ["+data+"]"), test.other), "node")
		expect(t, "the claims "+name, claimsOf(pod), []corev1.PersistentVolumeClaimVolumeSource{{ClaimName: "team", ReadOnly: test.readOnly}})
		for _, container := range []string{"node", protocol.CodeContainer} {
			mount := plan.MountOf(plan.ContainerNamed(&pod.Spec, container), "/data")
			hasVolume := slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
			expect(t, "the mount "+name, []any{mount.SubPath, mount.ReadOnly, hasVolume}, []any{"data", true, true})
		}
	}
}

func TestTheNodesOfAnMPIJobGetAllButTheCommand(t *testing.T) {
	objects := built(t, "mpi-distributed", shippedCode, in.Trainer("command: [mpirun, ./train], workingDir: /trainyard-code, "+
		"envFrom: [{secretRef: {name: keys}}], mounts: [{path: /data, claimName: team}]"))
	for _, role := range []string{"launcher", "node"} {
		main := mainOf(objects, role)
		got := []any{main.WorkingDir, len(main.EnvFrom), len(claimsOf(podOf(objects, role))), agentFlag(main, "--packages"), slices.Contains(main.Command, "mpirun")}
		expect(t, role, got, []any{"/trainyard-code", 1, 1, protocol.PackagesFolder, role == "launcher"})
	}
}

func TestAServerOfTheRuntimeGetsNoCode(t *testing.T) {
	objects := built(t, "paddle-elastic", command, shippedCode, in.RunPolicy("elastic: {policy: Auto, minNodes: 2, maxNodes: 3}"))
	expect(t, "etcd's container for code", plan.ContainerNamed(&podOf(objects, "etcd").Spec, protocol.CodeContainer) != nil, false)
}

func TestCodeLeavesThePodsSizeAsItIs(t *testing.T) {
	size := in.Trainer("resourcesPerNode: {limits: {cpu: 4, memory: 8Gi, nvidia.com/gpu: 2}}")
	with, without := podOf(built(t, torch, command, size, shippedCode), "node"), podOf(built(t, torch, command, size), "node")
	expect(t, "the requests", plan.PodRequests(&with.Spec), plan.PodRequests(&without.Spec))
}

func TestJobsWithOtherCodeOrMountsRunOtherPrograms(t *testing.T) {
	digest := func(changes ...string) string {
		job, runtime, _ := parse(t, in.Compose(torch, append([]string{command, shippedCode}, changes...)...))
		return chain.Plan(job, runtime).ProgramDigest()
	}
	expect(t, "the digest of the same code in other Secrets", digest(in.Job("code: {secretNames: [again-0]}")), digest())
	for _, change := range []string{
		in.Job("code: {digest: b}"), in.Job("code: {requirements: other.txt}"), in.Trainer("workingDir: /app"),
		in.Trainer("mounts: [{path: /data, claimName: team}]"), in.Trainer("envFrom: [{secretRef: {name: keys}}]"),
	} {
		if digest(change) == digest() {
			t.Errorf("%s leaves the digest as it was", change)
		}
	}
}

func TestTheRendezvousPortIsTheRuntimes(t *testing.T) {
	for _, size := range []string{in.Trainer("numNodes: 2"), in.RunPolicy("elastic: {policy: Auto, minNodes: 2, maxNodes: 3}")} {
		main := mainOf(built(t, torch, command, size, in.Runtime("mlPolicy: {torch: {port: 23456}}")), "node")
		if text := main.String(); strings.Contains(text, "29500") || strings.Count(text, "23456") < 2 {
			t.Errorf("with %s, the container is %s", size, text)
		}
	}
}

func TestFilesThatCannotReachAPodAreRefused(t *testing.T) {
	expectRefusals(t,
		refused("spec.trainer.mounts[0].path", "write an absolute path", in.Trainer("mounts: [{path: data, claimName: a}]")),
		refused("spec.trainer.mounts[1].path", "two volumes", in.Trainer("mounts: [{path: /a, claimName: a}, {path: /a/, secret: a}]")),
		refused("spec.trainer.mounts[0].path", "where the job's workspace goes", in.Trainer("mounts: [{path: /workspace/, claimName: a}]"), in.Job("workspace: {size: 1Gi}")),
		refused("spec.roles[0].mounts[0].subPath", "leads out of the volume", in.Role("node", "mounts: [{path: /a, claimName: a, subPath: ../b}]")),
		refused("spec.trainer.mounts[0].secret", "can't be the name", in.Trainer("mounts: [{path: /a, secret: My_Keys}]")),
		refused("spec.trainer.envFrom[0]", "exactly one", in.Trainer("envFrom: [{secretRef: {name: a}, configMapRef: {name: b}}]")),
		refused("spec.trainer.workingDir", "absolute", in.Trainer("workingDir: src")),
		refused("spec.code", "runPolicy.agent is Disabled", command, shippedCode, noAgent),
		refused("spec.code", "has no command", shippedCode),
		refused("spec.code.requirements", "leads out", command, shippedCode, in.Job("code: {requirements: /etc/passwd}")),
	)
}
