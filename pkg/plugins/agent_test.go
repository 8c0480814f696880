package plugins_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	in "github.com/trainyard-dev/trainyard/test/inputs"
)

var command = in.Trainer("command: [python, train.py]")

func agentFlag(container *corev1.Container, name string) string {
	for _, word := range container.Command[:slices.Index(container.Command, "--")] {
		if value, found := strings.CutPrefix(word, name); found {
			return strings.TrimPrefix(value, "=")
		}
	}
	return "unset"
}

func TestAgentChangesNeitherThePodsSizeNorItsQoSClass(t *testing.T) {
	sidecar := in.Pod("node", "initContainers: [{name: proxy, image: p, restartPolicy: Always, resources: {limits: {cpu: 1, memory: 1Gi}}}]")
	for _, resources := range []string{"{}", "{requests: {cpu: 500m}}", "{limits: {cpu: 4, memory: 8Gi, nvidia.com/gpu: 1}}"} {
		changes := []string{command, sidecar, in.Trainer("resourcesPerNode: " + resources)}
		with, without := podOf(built(t, torch, changes...), "node").Spec, podOf(built(t, torch, append(changes, noAgent)...), "node").Spec
		expect(t, "the requests with "+resources, plan.PodRequests(&with), plan.PodRequests(&without))
		installer, main := plan.ContainerNamed(&with, protocol.Name).Resources, plan.MainContainer(&with).Resources
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			expect(t, "the installer's request and limit", []any{installer.Requests[name], installer.Limits[name]}, []any{main.Requests[name], main.Limits[name]})
		}
	}
}

func TestRoleThatCannotHaveTheAgentRunsWithoutAndIsToldWhy(t *testing.T) {
	for reason, changes := range map[string][]string{
		"NoCommand": nil,
		"Terminal":  {command, in.Main("node", "tty: true")},
		"NameTaken": {command, in.Main("node", "volumeMounts: [{name: shm, mountPath: /run/trainyard/}]")},
	} {
		job, runtime, _ := parse(t, in.Compose(torch, changes...))
		p := chain.Plan(job, runtime)
		expect(t, "the reason", p.Agent.Reason, reason)
		expect(t, "the warnings", len(p.Warnings), 1)
		expect(t, "the init containers with "+reason, len(podOf(built(t, torch, changes...), "node").Spec.InitContainers), 0)
	}
}

func TestRoleWithoutTheAgentCanAskForItsFile(t *testing.T) {
	job, runtime, _ := parse(t, in.Compose(torch, command, noAgent))
	runtime.Spec.Template.Spec.ReplicatedJobs[0].Template.Spec.Template.Annotations = map[string]string{protocol.CopyAnnotation: "true"}
	p := chain.Plan(job, runtime)
	objects, faults := chain.Build(p, p.FirstAttempt())
	expect(t, "the faults", len(faults), 0)
	pod := &podOf(objects, "node").Spec
	expect(t, "the init container", pod.InitContainers[0].Name, "copy-agent")
	expect(t, "the volume", plan.MountOf(plan.MainContainer(pod), protocol.Executable).Name, protocol.Name)
	expect(t, "the command", plan.MainContainer(pod).Command, []string{"python", "train.py"})
}

func TestAgentLeavesTheLivenessProbeToTheRuntime(t *testing.T) {
	changes := []string{command, in.RunPolicy("stallTimeoutSeconds: 60"), in.Main("node", "livenessProbe: {tcpSocket: {port: 80}}")}
	expect(t, "the probe's port", mainOf(built(t, torch, changes...), "node").LivenessProbe.TCPSocket.Port.IntValue(), 80)
}

func TestAgentTakesNoneOfATightStorageLimit(t *testing.T) {
	for limit, want := range map[string]corev1.StorageMedium{"10Mi": corev1.StorageMediumMemory, "20Gi": corev1.StorageMediumDefault} {
		volumes := podOf(built(t, torch, command, in.Trainer("resourcesPerNode: {limits: {ephemeral-storage: "+limit+"}}")), "node").Spec.Volumes
		expect(t, "the medium with "+limit, volumes[len(volumes)-1].EmptyDir.Medium, want)
	}
}

func TestAgentsFlags(t *testing.T) {
	download := in.Job("initializer: {model: {storageUri: 'hf://a/b'}}")
	for _, test := range []struct {
		flag, want string
		changes    []string
	}{
		{"--log-bytes", "unset", nil},
		{"--log-bytes", "5368709", []string{in.Job("workspace: {size: 1Gi}"), in.Trainer("numNodes: 2")}},
		{"--log-bytes", "67108864", []string{in.Job("workspace: {size: 1Ti}")}},
		{"--scratch-output", "/workspace/output", nil},
		{"--scratch-output", "unset", []string{in.Pod("node", "volumes: [{name: own, nfs: {server: a, path: /}}]"), in.Main("node", "volumeMounts: [{name: own, mountPath: /workspace}]")}},
		{"--downloads-claim", "/workspace", []string{download}},
		{"--downloads-claim", "unset", []string{download, in.Job("workspace: {size: 1Gi}")}},
		{"--downloads-claim", "unset", []string{download, in.Runtime("workspace: {whenDeleted: Retain}")}},
		{"--downloads-claim", "unset", []string{download, in.Pod("node", "containers: [{name: uploader, image: u}]")}},
		{"--keep-python-path", "", []string{in.Trainer(`command: [sh, -c, 'cd $PYTHONPATH && python train.py']`)}},
		{"--keep-user-base", "unset", nil},
		{"--keep-user-base", "", []string{in.Trainer("numNodes: 2")}},
		{"--termination-log", "/tmp/end", []string{in.Main("node", "terminationMessagePath: /tmp/end")}},
	} {
		main := mainOf(built(t, torch, append([]string{command}, test.changes...)...), "node")
		expect(t, test.flag+" with "+strings.Join(test.changes, ", "), agentFlag(main, test.flag), test.want)
	}
}
