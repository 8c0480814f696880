package plugins_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	in "github.com/trainyard-dev/trainyard/test/inputs"
)

func TestPodsOnTheHostsNetworkGetTheClustersDNS(t *testing.T) {
	for written, want := range map[string]corev1.DNSPolicy{
		"":                          corev1.DNSClusterFirstWithHostNet,
		", dnsPolicy: ClusterFirst": corev1.DNSClusterFirstWithHostNet,
		", dnsPolicy: Default":      corev1.DNSDefault,
	} {
		expect(t, "dnsPolicy"+written, podOf(built(t, torch, in.PatchPod("node", "hostNetwork: true"+written)), "node").Spec.DNSPolicy, want)
	}
}

func TestEachJobOnTheHostsNetworkHasItsOwnPort(t *testing.T) {
	for runtime, role := range map[string]string{
		torch: "node", "jax-distributed": "node", "xgboost-distributed": "node", "paddle-distributed": "node", "tensorflow-distributed": "worker",
	} {
		ports := lo.Map([]string{"first", "second"}, func(name string, _ int) int32 {
			main := mainOf(built(t, runtime, "name: "+name, in.Trainer("numNodes: 2"), in.PatchPod(role, "hostNetwork: true")), role)
			port := main.Ports[0].ContainerPort
			told := lo.OmitByKeys(envOf(main), []string{"TRAININGJOB_PORTS"})
			if port < 28000 || port > 28999 || !strings.Contains(fmt.Sprint(told), fmt.Sprint(port)) {
				t.Errorf("%s declares port %d, and its variables are %v", runtime, port, told)
			}
			return port
		})
		expect(t, runtime+": different ports", len(lo.Uniq(ports)), 2)
	}
	chosen := built(t, torch, in.Runtime("mlPolicy: {torch: {port: 7000}}"), in.Pod("node", "hostNetwork: true"))
	expectEnv(t, mainOf(chosen, "node"), map[string]string{"PET_MASTER_PORT": "7000"})
}

func TestOnlyAnImageThatIsKnownToLackCUDAEarnsAWarning(t *testing.T) {
	const digest = "@sha256:0123"
	for image, want := range map[string]bool{
		"tensorflow/tensorflow":                            true,
		"mirror.example.com:5000/tensorflow/tensorflow:2":  true,
		"tensorflow/tensorflow:2.20.0" + digest:            true,
		"tensorflow/tensorflow" + digest:                   false,
		"tensorflow/tensorflow:2.20.0-gpu-jupyter":         false,
		"nvcr.io/nvidia/tensorflow:25.02-tf2-py3":          false,
		"example.com/not-tensorflow/tensorflow-trainer:v1": false,
	} {
		p := planOf(t, "tensorflow-distributed", in.Trainer("command: [python], image: '"+image+"', resourcesPerNode: {limits: {nvidia.com/gpu: 1}}"))
		expect(t, image, strings.Contains(fmt.Sprint(p.Warnings), "has no CUDA"), want)
	}
	expect(t, "the warnings of a job with no GPU", len(planOf(t, "tensorflow-distributed", in.Trainer("command: [python]")).Warnings), 0)
}

func TestLabelsThatWouldHaveAChildAdoptedAreNotPassedOn(t *testing.T) {
	kept := map[string]string{"team": "a", "app.kubernetes.io/part-of": "a", "example.com/cost-center": "a", "not-fluxcd.io/name": "a"}
	dropped := []string{
		"kueue.x-k8s.io/queue-name", "app.kubernetes.io/instance", "app.kubernetes.io/managed-by", "argocd.argoproj.io/instance", "helm.toolkit.fluxcd.io/name",
		"applyset.kubernetes.io/part-of", "scheduling.x-k8s.io/pod-group", "trainyard.dev/attempt", "controller-uid",
	}
	p := planOf(t, torch, in.ReplicatedJob("node", "template: {spec: {template: {metadata: {labels: {team: runtime}}}}}"))
	p.Job.Labels = lo.Assign(kept, lo.SliceToMap(dropped, func(key string) (string, string) { return key, "a" }))
	expect(t, "labels", p.PassedOnLabels(), kept)
	objects, _ := build(p, nil)
	expect(t, "the pod's own label", podOf(objects, "node").Labels["team"], "runtime")
}

func TestDownloadIsRootOnlyOnAnothersVolumeForATrainerThatMayBe(t *testing.T) {
	named := in.Job("workspace: {claimName: team}")
	ownRole := in.ReplicatedJob("fetch", "template: {metadata: {labels: {"+api.StepLabel+": "+api.StepDataset+"}}, spec: {template: {spec: {containers: [{name: node}]}}}}")
	if args := podOf(built(t, torch, named, withDownload), api.StepDataset).Spec.InitContainers[0].Args; strings.Contains(fmt.Sprint(args), "--owner") {
		t.Errorf("the folder of a download that is root should get the owner of the one above it, but the arguments are %q", args)
	}
	for _, test := range []struct {
		name, role string
		changes    []string
		user       int64
	}{
		{"a named claim", api.StepDataset, []string{named}, 0},
		{"the runtime's own role", "fetch", []string{named, ownRole}, -1},
		{"a claim that Trainyard makes", api.StepDataset, nil, 65532},
		{"a trainer with a user", api.StepDataset, []string{named, in.Pod("node", "securityContext: {runAsUser: 1000}")}, 1000},
		{"a trainer that forbids root", api.StepDataset, []string{named, in.Pod("node", "securityContext: {runAsNonRoot: true}")}, 65532},
		{"a download with a user", api.StepDataset, []string{named, in.PatchPod(api.StepDataset, "securityContext: {runAsUser: 7}")}, 7},
		{"a downloader of the user's", api.StepDataset, []string{named, in.Role(api.StepDataset, "image: aws, command: [aws]")}, 65532},
	} {
		pod := podOf(built(t, torch, append(test.changes, withDownload)...), test.role)
		expect(t, test.name, ptr.Deref(plan.IdentityOf(&pod.Spec).RunAsUser, -1), test.user)
	}
}

func TestDownloadThatBindsADiskAsksForTheDevicesOfItsNode(t *testing.T) {
	const twoByTwo = "numNodes: 2, nodeSelector: {pool: gpu}, resourcesPerNode: {limits: {nvidia.com/gpu: 2}}"
	for _, test := range []struct {
		name, runtime, workspace, change string
		gpus                             int64
		pool                             string
	}{
		{name: "one pod's", runtime: torch, workspace: "BoundByFirstPod: true", gpus: 2, pool: "gpu"},
		{name: "all pods', if they share the node", runtime: torch, workspace: "BoundByFirstPod: true, OnOneNode: true", gpus: 4, pool: "gpu"},
		{name: "MPI's nodes', not its launcher's", runtime: "mpi-distributed", workspace: "BoundByFirstPod: true", gpus: 2, pool: "gpu"},
		{name: "none in a zone that the user chose", runtime: torch, workspace: "BoundByFirstPod: true", change: in.Role(api.StepDataset, "nodeSelector: {pool: gpu}"), pool: "gpu"},
		{name: "none on a flavor of its own", runtime: torch, workspace: "BoundByFirstPod: true", change: "attempt: {Admission: {" + api.StepDataset + ": {NodeSelector: {flavor: cpu}}}}", pool: "gpu"},
		{name: "none once the disk exists", runtime: torch, workspace: "OnOneNode: true", pool: "gpu"},
		{name: "none with a placement of its own", runtime: torch, workspace: "BoundByFirstPod: true", change: in.Role(api.StepDataset, "nodeSelector: {pool: cpu}"), pool: "cpu"},
	} {
		objects := built(t, test.runtime, withDownload, in.Trainer(twoByTwo), in.Pod("node", "priorityClassName: high"),
			"attempt: {Number: 1, Nodes: 2, Workspace: {"+test.workspace+"}}", lo.CoalesceOrEmpty(test.change, "{}"))
		pod := &podOf(objects, api.StepDataset).Spec
		expect(t, test.name, []any{plan.DevicesOf(&pod.Containers[0]).GPUs, pod.NodeSelector["pool"]}, []any{int32(test.gpus), test.pool})
		expect(t, test.name+": has the trainer's priority", pod.PriorityClassName == "high", test.gpus > 0)
	}
}
