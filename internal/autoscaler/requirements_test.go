package autoscaler_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/trainyard-dev/trainyard/internal/autoscaler"
)

func TestPlacement(t *testing.T) {
	required := func(term string) string {
		return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + term + "]}}}"
	}
	for _, test := range []struct {
		node, pod string
		fits      bool
	}{
		{"metadata: {labels: {zone: a}}", required("{matchExpressions: [{key: zone, operator: In, values: [a, b]}]}"), true},
		{"metadata: {labels: {zone: c}}", required("{matchExpressions: [{key: zone, operator: In, values: [a, b]}]}"), false},
		{"metadata: {labels: {zone: a}}", required("{matchExpressions: [{key: zone, operator: Near}]}"), false},
		{"{}", required("{matchFields: [{key: metadata.name, operator: In, values: [node-0000]}]}"), true},
		{"{}", required("{matchFields: [{key: metadata.name, operator: In, values: [another]}]}"), false},
		{"{}", "nodeSelector: {zone: a}", false},
		{"spec: {taints: [{key: spot, effect: PreferNoSchedule}]}", "{}", true},
		{"spec: {taints: [{key: spot, effect: NoExecute}]}", "{}", false},
		{"spec: {taints: [{key: spot, effect: NoExecute}]}", "tolerations: [{operator: Exists}]", true},
	} {
		w := newWorld(cpus(2))
		w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 2}, 0)
		cluster := w.cluster()
		var pod corev1.PodSpec
		for text, into := range map[*string]any{&test.node: cluster.Nodes[0].Node, &test.pod: &pod} {
			if err := yaml.UnmarshalStrict([]byte(*text), into); err != nil {
				t.Fatal(err)
			}
		}
		cluster.Jobs[0].Requirements.Placement = autoscaler.PlacementOf(&pod)
		if grows := len(autoscaler.Plan(cluster, w.history, w.now).Resizes) > 0; grows != test.fits {
			t.Errorf("node %s, pod %s: the job grows: %v, want %v", test.node, test.pod, grows, test.fits)
		}
	}
}

func TestReasonNamesNothingInAnotherNamespace(t *testing.T) {
	w := newWorld(cpus(2))
	w.addJob(job{name: "a", kind: cpus(1), min: 1, max: 2}, 0, 0)
	w.addPod("secret", cpus(1), unbound).unschedulable = true
	cluster := w.cluster()
	cluster.Pending[0].Key.Namespace = "other"
	const want = "a pod in another namespace can't be scheduled, and needs the room"
	if got := autoscaler.Plan(cluster, w.history, w.now).Resizes; len(got) != 1 || got[0].Why != want {
		t.Errorf("got %v, want one resize because %q", got, want)
	}
}
