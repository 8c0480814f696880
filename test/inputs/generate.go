package inputs

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// Generate returns an input: a shipped runtime and its job, with some changes to both. Many can't be
// built. Their pods may use the ServiceAccount "default" and the PriorityClass "system-cluster-critical".
func Generate(seed uint64) []byte {
	random := rand.New(rand.NewPCG(seed, 0))
	runtime := pick(random, slices.Sorted(maps.Keys(shipped())))
	roles := shipped()[runtime].Spec.Template.Spec.ReplicatedJobs
	var changes []string
	for range 2 + random.IntN(8) {
		kind, role := usual, pick(random, roles)
		if random.IntN(8) == 0 {
			kind = odd
		}
		words := strings.NewReplacer("ROLE", role.Name, "MAIN", role.Template.Spec.Template.Spec.Containers[0].Name,
			"COUNT", strconv.Itoa(pick(random, []int{1, 2, 2, 4, 10, 11, 128})),
			"LONG", strings.Repeat("n", 30+random.IntN(25)),
			"ENDING", pick(random, []string{"All", "Any", "Rank0", "None"}))
		for change := range strings.SplitSeq(pick(random, kind), and) {
			changes = append(changes, words.Replace(change))
		}
	}
	return Compose(runtime, changes...)
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

// and joins changes that are made together.
const and = "\n---\n"

func container(fields string) string { return Pod("ROLE", "containers: [{name: MAIN, "+fields+"}]") }

func patchContainer(fields string) string {
	return PatchPod("ROLE", "containers: [{name: MAIN, "+fields+"}]")
}

var usual = []string{
	"name: LONG",
	"attempt: {Number: 12, Nodes: 2, AvoidNodes: [node-1, node-2], Finished: [dataset-initializer]}" + and + Trainer("numNodes: 2"),
	"attempt: {Number: 1, Nodes: 2, Admission: {ROLE: {NodeSelector: {flavor: a}, Tolerations: [{key: spot, operator: Exists}], " +
		"SchedulingGates: [{name: kueue.x-k8s.io/topology}]}}}" + and + Trainer("numNodes: 2"),

	Trainer("numNodes: COUNT"),
	Trainer("numProcPerNode: COUNT"),
	Trainer(`image: "example.com/train:1", command: [python, train.py], args: ["$(A)", "$$"], env: [{name: A, value: "$(B)"}]`),
	Trainer("resourcesPerNode: {limits: {nvidia.com/gpu: COUNT}}"),
	Trainer("resourcesPerNode: {requests: {cpu: 2500m, memory: 1Gi, amd.com/gpu: 1, hugepages-2Mi: 4Mi}}"),
	Trainer("resourceClaimsPerNode: [{name: gpus, resourceClaimTemplateName: two-gpus}]"),
	Trainer("nodeSelector: {pool: spot}, tolerations: [{key: spot, operator: Exists}], terminationGracePeriodSeconds: 0"),
	Job("workspace: {size: 1Gi, whenDeleted: Delete}"),
	Job("workspace: {claimName: shared, subPath: runs/a, existing: Archive}"),
	Job(`initializer: {dataset: {storageUri: "s3://data/clicks", secretRef: {name: keys}}}`),
	Job(`initializer: {model: {storageUri: "hf://owner/name"}}`),
	Job("activeDeadlineSeconds: 60"),
	Job("code: {secretNames: [code-0, code-1], digest: a, requirements: requirements.txt}") + and + Trainer("command: [python, train.py], workingDir: /trainyard-code"),
	Trainer("envFrom: [{secretRef: {name: keys}}], mounts: [{path: /data, claimName: shared, subPath: data, readOnly: true}, {path: /etc/keys, secret: keys}]"),
	Role("ROLE", "mounts: [{path: /data, configMap: settings}, {path: /more, claimName: shared}]"),
	Role("ROLE", "replicas: COUNT"),
	Role("ROLE", "replicas: 0"),
	Role("ROLE", "useTrainer: true, resources: {limits: {memory: 2Gi}}"),
	Role("ROLE", "completePolicy: ENDING"),
	Role("ROLE", "failPolicy: ENDING"),
	Role("ROLE", "restart: {scope: Replica}"),
	RunPolicy("restart: {scope: Pod}"),
	RunPolicy("restart: {policy: ExitCode, exitCodes: [3], fatalExitCodes: [2]}"),
	RunPolicy("restart: {policy: Never}"),
	RunPolicy("completePolicy: ENDING"),
	RunPolicy("failPolicy: ENDING"),
	RunPolicy("elastic: {policy: Auto, minNodes: 2, maxNodes: 100, step: 2}"),
	RunPolicy("elastic: {policy: Manual, maxNodes: 16}") + and + Trainer("numNodes: COUNT"),
	RunPolicy("stallTimeoutSeconds: COUNT"),
	RunPolicy("priorityClassName: system-cluster-critical, schedulerName: second"),
	Patch("metadata: {labels: {team: a}, annotations: {scheduling.volcano.sh/queue-name: research}}"),
	PatchPod("ROLE", "serviceAccountName: default, securityContext: {runAsUser: 1000}, schedulingGates: [{name: example.com/hold}]"),
	PatchPod("ROLE", "volumes: [{name: cache, emptyDir: {}}]") + and + patchContainer("volumeMounts: [{name: cache, mountPath: /cache}]"),
	PatchPod("ROLE", "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "+
		"{nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]}}}"),

	Runtime("mlPolicy: null"),
	Runtime("podGroupPolicy: {coscheduling: {}, volcano: null, yunikorn: null}"),
	Runtime("podGroupPolicy: {coscheduling: null, volcano: {networkTopology: {mode: soft}}, yunikorn: null}"),
	Runtime("podGroupPolicy: {coscheduling: null, volcano: {networkTopology: {highestTierName: rack}}, yunikorn: null}"),
	Runtime("podGroupPolicy: {coscheduling: null, volcano: null, yunikorn: {queue: root.a, gangSchedulingStyle: Hard}}"),
	Runtime("workspace: {size: 10Gi, storageClassName: fast}"),
	NewRole("board"),
	NewRole("export") + and + ReplicatedJob("export", "dependsOn: [{name: ROLE, status: Complete}]"),
	JobSet("network: {subdomain: fixed}"),
	JobSet("coordinator: {replicatedJob: ROLE}"),
	JobSet("startupPolicy: {startupPolicyOrder: InOrder}"),
	JobSet("ttlSecondsAfterFinished: 0, suspend: true"),
	JobSet("successPolicy: {operator: Any, targetReplicatedJobs: [ROLE]}"),
	JobSet("failurePolicy: {maxRestarts: 3, rules: [{name: fatal, action: FailJobSet, targetReplicatedJobs: [ROLE]}]}"),
	JobSet("volumeClaimPolicies: [{templates: [{metadata: {name: scratch}, spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}]}]") +
		and + container("volumeMounts: [{name: scratch, mountPath: /scratch}]"),
	ReplicatedJob("ROLE", "replicas: 2") + and + Trainer("numNodes: 4"),
	ReplicatedJob("ROLE", "groupName: group, template: {spec: {parallelism: COUNT, backoffLimit: 3, activeDeadlineSeconds: 9, ttlSecondsAfterFinished: 0}}"),
	Pod("ROLE", "restartPolicy: OnFailure, hostNetwork: true"),
	Pod("ROLE", `initContainers: [{name: proxy, image: "example.com/proxy:1", restartPolicy: Always, resources: {requests: {cpu: 100m}}}]`),
	container("ports: [{containerPort: 8080}, {containerPort: 29500, name: peers}], env: [{name: B, value: b}]"),
	container("resources: {requests: {cpu: 1, memory: 512Mi}, limits: {cpu: 4}}"),
}

// odd changes are mistakes, or become mistakes beside others. The chain refuses them, or builds something valid.
var odd = []string{
	"name: 1st",
	Trainer("numNodes: 0"),
	Trainer("numNodes: 20000"),
	Trainer(`image: "example.com/train:1 "`),
	Trainer(`env: [{name: "A=B", value: c}]`),
	Trainer("resourcesPerNode: {limits: {gpu: 1}}"),
	Trainer("resourcesPerNode: {limits: {nvidia.com/gpu: 500m}}"),
	Trainer("resourcesPerNode: {limits: {hugepages-2Mi: 2Mi}}"),
	Trainer("resourcesPerNode: {claims: [{name: gpus}]}"),
	Trainer("tolerations: [{operator: Equal, value: a}]"),
	Trainer("tolerations: [{key: a, operator: Exists, tolerationSeconds: 5}]"),
	Trainer(`nodeSelector: {pool: "a b"}`),
	Job("workspace: {size: 1Gi, storageClassName: Fast_SSD}"),
	Job(`initializer: {dataset: {storageUri: "s3://data/clicks", secretRef: {name: My Keys}}}`),
	RunPolicy("priorityClassName: High"),
	Trainer("mounts: [{path: /workspace, claimName: shared}]"),
	Trainer("mounts: [{path: /trainyard-code, secret: keys, subPath: ../a}]"),
	Trainer("envFrom: [{prefix: A}]"),
	PatchPod("ROLE", "serviceAccountName: Me"),
	PatchPod("ROLE", "schedulingGates: [{name: trainyard.dev/start}]"),
	PatchPod("ROLE", "volumes: [{name: trainyard-heartbeat, emptyDir: {}}]") + and + RunPolicy("stallTimeoutSeconds: 60"),
	PatchPod("ROLE", "volumes: [{name: my_data, emptyDir: {}}]"),
	patchContainer("volumeMounts: [{name: missing, mountPath: /missing}]"),
	JobSet("coordinator: {replicatedJob: ROLE, podIndex: COUNT}"),
	JobSet("network: {subdomain: a.b}"),
	ReplicatedJob("ROLE", "dependsOn: [{name: ROLE, status: Ready}]"),
	ReplicatedJob("ROLE", "template: {spec: {completionMode: NonIndexed}}"),
	Pod("ROLE", "restartPolicy: Always") + and + JobSet("failurePolicy: {maxRestarts: 1}"),
	Pod("ROLE", `initContainers: [{name: MAIN, image: "example.com/setup:1"}]`),
	container("resources: {requests: {nvidia.com/gpu: 1}}"),
}
