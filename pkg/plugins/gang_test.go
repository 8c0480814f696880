package plugins_test

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trainyard-dev/trainyard/pkg/framework"
	in "github.com/trainyard-dev/trainyard/test/inputs"
)

func gangOf(scheduler string) string { return in.Runtime("podGroupPolicy: {" + scheduler + ": {}}") }

// podGroups returns one field of each PodGroup's spec, as JSON, by the group's name.
func podGroups(t *testing.T, objects *framework.Objects, field string) map[string]string {
	t.Helper()
	groups := map[string]string{}
	for _, companion := range objects.Companions {
		if group, ok := companion.Object.(*unstructured.Unstructured); ok {
			groups[group.GetName()] = asJSON(t, group.Object["spec"].(map[string]any)[field])
		}
	}
	return groups
}

func TestGangCountsTheTrainingPodsAtTheMergedResources(t *testing.T) {
	job := func(scheduler string) *framework.Objects {
		objects := built(t, torch, gangOf(scheduler), in.NewRole("board"),
			in.Main("node", "resources: {requests: {cpu: 1, memory: 1Gi}}"),
			in.Pod("node", "initContainers: [{name: proxy, image: proxy, restartPolicy: Always, resources: {requests: {cpu: 500m}}}]"),
			in.Job(`initializer: {dataset: {storageUri: "s3://data/clicks"}}`),
			in.Trainer("numNodes: 4, resourcesPerNode: {requests: {cpu: 2}, limits: {nvidia.com/gpu: 2}}"),
			in.Role("board", "resources: {limits: {memory: 2Gi}}"))
		initializer := podOf(objects, "dataset-initializer")
		expect(t, "the initializer's scheduler", initializer.Spec.SchedulerName, "")
		expect(t, "the initializer's annotations", initializer.Annotations,
			podOf(built(t, torch, in.Job(`initializer: {dataset: {storageUri: "s3://data/clicks"}}`)), "dataset-initializer").Annotations)
		expect(t, "the initializer's group", initializer.Labels["scheduling.x-k8s.io/pod-group"]+initializer.Labels["yunikorn.apache.org/app-id"], "")
		return objects
	}
	for scheduler, resources := range map[string]string{"coscheduling": `{"cpu":"10","memory":"6Gi","nvidia.com/gpu":"8"}`, "volcano": "null"} {
		objects := job(scheduler)
		expect(t, scheduler, podGroups(t, objects, "minMember"), map[string]string{"demo": "5"})
		expect(t, scheduler, podGroups(t, objects, "minResources"), map[string]string{"demo": resources})
	}
	expect(t, "yunikorn", podOf(job("yunikorn"), "board").Annotations["yunikorn.apache.org/task-groups"],
		`[{"name":"node","minMember":4,"minResource":{"cpu":"2500m","memory":"1Gi","nvidia.com/gpu":"2"}},`+
			`{"name":"board","minMember":1,"minResource":{"memory":"2Gi"}}]`)
}

func TestGangOfAnElasticJobIsWhatItsLauncherNeeds(t *testing.T) {
	for runtime, want := range map[string]string{torch: "2", "jax-distributed": "4"} {
		objects := built(t, runtime, gangOf("volcano"), in.Trainer("numNodes: 4"), in.RunPolicy("elastic: {policy: Manual, minNodes: 2, maxNodes: 4}"))
		expect(t, runtime, podGroups(t, objects, "minMember"), map[string]string{"demo": want})
	}
}

func TestGangNeverWaitsForPodsThatCanNotExistYet(t *testing.T) {
	after := func(role, other, status string) string {
		return in.ReplicatedJob(role, "dependsOn: [{name: "+other+", status: "+status+"}]")
	}
	for name, c := range map[string]struct {
		changes []string
		want    map[string]string
	}{
		"together":        {nil, map[string]string{"demo": "6"}},
		"after one":       {[]string{after("a", "node", "Ready"), after("b", "node", "Ready")}, map[string]string{"demo": "4", "demo.a": "2"}},
		"in a chain":      {[]string{after("a", "node", "Ready"), after("b", "a", "Complete")}, map[string]string{"demo": "4", "demo.a": "1", "demo.b": "1"}},
		"in order":        {[]string{in.JobSet("startupPolicy: {startupPolicyOrder: InOrder}")}, map[string]string{"demo": "4", "demo.a": "1", "demo.b": "1"}},
		"after no pods":   {[]string{after("b", "a", "Ready"), in.Role("a", "replicas: 0")}, map[string]string{"demo": "5"}},
		"at the minimum":  {[]string{in.RunPolicy("elastic: {policy: Manual, minNodes: 2, maxNodes: 8}")}, map[string]string{"demo": "4"}},
		"in several Jobs": {[]string{in.ReplicatedJob("a", "replicas: 3, template: {spec: {parallelism: 2}}")}, map[string]string{"demo": "11"}},
	} {
		changes := append([]string{gangOf("coscheduling"), in.Trainer("numNodes: 4"), in.NewRole("a"), in.NewRole("b")}, c.changes...)
		expect(t, name, podGroups(t, built(t, torch, changes...), "minMember"), c.want)
	}
}

func TestGangHasOneScheduler(t *testing.T) {
	for _, c := range []struct{ gang, change, want string }{
		{"coscheduling", "{}", "scheduler-plugins-scheduler"},
		{"coscheduling", in.RunPolicy("schedulerName: default-scheduler"), "default-scheduler"},
		{"volcano", in.Pod("node", "schedulerName: volcano-gpu"), "volcano-gpu"},
		{"volcano", in.Pod("node", "schedulerName: default-scheduler"), "volcano"},
		{"yunikorn", "{}", "yunikorn"},
	} {
		objects := built(t, torch, gangOf(c.gang), in.NewRole("board"), c.change)
		expect(t, c.gang+" and "+c.change, []string{podOf(objects, "node").Spec.SchedulerName, podOf(objects, "board").Spec.SchedulerName}, []string{c.want, c.want})
	}
	expectRefusals(t, refused(patchedPod+".schedulerName", `split between the schedulers "one" and "other"`,
		gangOf("volcano"), in.Pod("node", "schedulerName: one"), in.NewRole("board"), in.PatchPod("board", "schedulerName: other")))
}

func TestJobChoosesItsYuniKornQueueAndEachAttemptIsAnApplication(t *testing.T) {
	labels := func(changes ...string) map[string]string {
		return podOf(built(t, torch, append(changes, in.Runtime("podGroupPolicy: {yunikorn: {queue: root.shared}}"))...), "node").Labels
	}
	first, second := labels(), labels("attempt: {Number: 2, Nodes: 1}", in.Patch("metadata: {labels: {yunikorn.apache.org/queue: root.mine}}"))
	const queue, id = "yunikorn.apache.org/queue", "yunikorn.apache.org/app-id"
	expect(t, "queues", []string{first[queue], second[queue]}, []string{"root.shared", "root.mine"})
	if first[id] == second[id] {
		t.Errorf("both attempts are the application %q", first[id])
	}
}

func TestYuniKornPlacesAllOrNothingUnlessToldOtherwise(t *testing.T) {
	for policy, want := range map[string]string{
		"":                              "gangSchedulingStyle=Hard",
		"placeholderTimeoutSeconds: 30": "placeholderTimeoutInSeconds=30 gangSchedulingStyle=Hard",
		"gangSchedulingStyle: Soft":     "gangSchedulingStyle=Soft",
	} {
		pod := podOf(built(t, torch, in.Runtime("podGroupPolicy: {yunikorn: {"+policy+"}}")), "node")
		expect(t, policy, pod.Annotations["yunikorn.apache.org/schedulingPolicyParameters"], want)
	}
}

func TestYuniKornsPlaceholdersFollowEachOtherToTheNodeOfADisk(t *testing.T) {
	pod := podOf(built(t, torch, gangOf("yunikorn"), in.Trainer("numNodes: 2"), in.Job("workspace: {size: 1Gi}"),
		"attempt: {Number: 1, Nodes: 2, Workspace: {OnOneNode: true}}"), "node")
	var groups []struct{ Affinity corev1.Affinity }
	if err := json.Unmarshal([]byte(pod.Annotations["yunikorn.apache.org/task-groups"]), &groups); err != nil {
		t.Fatal(err)
	}
	follows := func(affinity *corev1.Affinity) map[string]string {
		return affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector.MatchLabels
	}
	const id = "yunikorn.apache.org/app-id"
	expect(t, "the placeholders", follows(&groups[0].Affinity), map[string]string{id: pod.Labels[id]})
	expect(t, "the pods", follows(pod.Spec.Affinity), map[string]string{"trainyard.dev/trainjob-name": "demo"})
}
