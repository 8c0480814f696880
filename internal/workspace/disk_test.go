package workspace_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/yaml"

	"github.com/trainyard-dev/trainyard/internal/workspace"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
	in "github.com/trainyard-dev/trainyard/test/inputs"
)

const storageClasses = `
- {metadata: {name: old-default, creationTimestamp: "2020-01-01T00:00:00Z", annotations: {storageclass.kubernetes.io/is-default-class: "true"}}, provisioner: nfs.csi.k8s.io}
- {metadata: {name: standard, creationTimestamp: "2024-01-01T00:00:00Z", annotations: {storageclass.kubernetes.io/is-default-class: "true"}},
   provisioner: rancher.io/local-path, volumeBindingMode: WaitForFirstConsumer}
- {metadata: {name: rook}, provisioner: rook-ceph.rbd.csi.ceph.com}
- {metadata: {name: nfs}, provisioner: nfs.csi.k8s.io, volumeBindingMode: WaitForFirstConsumer}`

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestClaimIsOneThatItsClassCanProvide(t *testing.T) {
	const once, many = corev1.ReadWriteOnce, corev1.ReadWriteMany
	nodes := decode[[]corev1.Node](t, `
- {metadata: {labels: {pool: large}}, status: {allocatable: {pods: 110, cpu: 32, nvidia.com/gpu: 8}}}
- {metadata: {labels: {pool: small}}, status: {allocatable: {pods: 110, cpu: 4}}}
- {spec: {taints: [{key: system, effect: NoSchedule}]}, status: {allocatable: {pods: 110, cpu: 2}}}`)
	cpus := func(count string) string { return in.Trainer("resourcesPerNode: {requests: {cpu: " + count + "}}") }
	named := func(class string) string {
		return "{metadata: {name: team}, spec: {storageClassName: " + class + ", accessModes: [ReadWriteOnce], volumeName: pv}}"
	}
	for _, test := range []struct {
		name, have                 string
		changes                    []string
		mode                       corev1.PersistentVolumeAccessMode
		onOneNode, boundByFirstPod bool
	}{
		{name: "pods that fit on every node that they tolerate", changes: []string{cpus("2")}, mode: once, onOneNode: true, boundByFirstPod: true},
		{name: "a disk that is made at once", changes: []string{in.Job("workspace: {storageClassName: rook}")}, mode: once, onOneNode: true},
		{name: "pods that don't fit", changes: []string{cpus("20")}, mode: many},
		{name: "pods that fit wherever the first can go", changes: []string{cpus("8")}, mode: once, onOneNode: true, boundByFirstPod: true},
		{name: "pods whose first could take too small a node", changes: []string{cpus("3")}, mode: many},
		{name: "pods with GPUs", changes: []string{in.Trainer("resourcesPerNode: {limits: {nvidia.com/gpu: 1}}")}, mode: many},
		{name: "an elastic job that could outgrow the node", changes: []string{cpus("2"), in.RunPolicy("elastic: {policy: Manual, minNodes: 1, maxNodes: 3}")}, mode: many},
		{name: "a node that the job doesn't select", changes: []string{in.Trainer("nodeSelector: {pool: cpu}")}, mode: many},
		{name: "pods that share no node's network", changes: []string{in.Pod("node", "hostNetwork: true")}, mode: many},
		{name: "a role that could lead the others astray", changes: []string{cpus("8"), in.NewRole("server")}, mode: many},
		{name: "a file system", changes: []string{in.Job("workspace: {storageClassName: nfs}")}, mode: many},
		{name: "the job's own ReadWriteMany", changes: []string{in.Job("workspace: {accessModes: [ReadWriteMany]}")}, mode: many},
		{name: "the job's own ReadWriteOnce", changes: []string{in.Job("workspace: {storageClassName: nfs, accessModes: [ReadWriteOnce]}")}, mode: once, onOneNode: true, boundByFirstPod: true},
		{name: "a named disk", have: named("standard"), mode: once, onOneNode: true},
		{name: "a named claim on NFS that only says ReadWriteOnce", have: named("nfs"), mode: once},
	} {
		t.Run(test.name, func(t *testing.T) {
			claim, asked := workspace.Claim{}, in.Job("workspace: {size: 1Gi}")
			if test.have != "" {
				claim.Have, asked = decode[*corev1.PersistentVolumeClaim](t, test.have), in.Job("workspace: {claimName: team}")
			}
			job, runtime, _, err := in.Parse(in.Compose("torch-distributed", append([]string{in.Trainer("numNodes: 2"), asked}, test.changes...)...))
			if err != nil {
				t.Fatal(err)
			}
			claim.Plan = plugins.Default(plugins.Options{}).Plan(job, runtime)
			claim.Want = claim.Plan.Claims()[0]
			claim.AdaptToClass(decode[[]storagev1.StorageClass](t, storageClasses), func() []corev1.Node { return nodes })
			start := claim.Start()
			if mode, state := start.Claim.Spec.AccessModes[0], start.State; mode != test.mode || state.OnOneNode != test.onOneNode || state.BoundByFirstPod != test.boundByFirstPod {
				t.Errorf("got %s and %+v", mode, state)
			}
		})
	}
}
