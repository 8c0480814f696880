package convert_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/trainyard-dev/trainyard/pkg/plan"
)

func trainerObject(kind, metadata, spec string) string {
	return "---\n{apiVersion: trainer.kubeflow.org/v1alpha1, kind: " + kind + ", metadata: {" + metadata + "}, spec: {" + spec + "}}\n"
}

// jobOn is a job on the ClusterTrainingRuntime of that name.
func jobOn(runtime, spec string) string {
	return trainerObject("TrainJob", "name: j", "runtimeRef: {name: "+runtime+"}, "+spec)
}

func runtimeOfRoles(policy string, roles ...string) string {
	return trainerObject("ClusterTrainingRuntime", "name: r", "mlPolicy: {"+policy+"}, template: {spec: {replicatedJobs: ["+strings.Join(roles, ", ")+"]}}")
}

// replicatedJob has one container, with these fields.
func replicatedJob(name, step, container string) string {
	labels := ""
	if step != "" {
		labels = "trainer.kubeflow.org/trainjob-ancestor-step: " + step
	}
	return "{name: " + name + ", template: {metadata: {labels: {" + labels + "}}, spec: {template: {spec: {containers: [{name: node, image: i, " + container + "}]}}}}}"
}

func TestTrainerRefusalsNameTheSourcesFieldAndARemedyThatWorks(t *testing.T) {
	const shipped = "torch-distributed"
	node := replicatedJob("node", "trainer", "")
	torch := runtimeOfRoles("torch: {}", node)
	with := func(runtime, fields string) string {
		return strings.Replace(runtime, "replicatedJobs:", fields+", replicatedJobs:", 1)
	}
	for _, c := range []struct {
		source, want string
		// The remedy: replace old with new, or with no old add new.
		old, new string
	}{
		{jobOn(shipped, "trainer: {numNodes: 0}"), "spec.trainer.numNodes: is 0", "trainer: {numNodes: 0}", "trainer: {numNodes: 1}, suspend: true"},
		{jobOn(shipped, "trainer: {numNodes: two}"), `spec.trainer.numNodes: is "two"; it must be of type integer`, "two", "2"},
		{jobOn(shipped, "trainer: {numNodes: 99999999999}"), "spec.trainer.numNodes: is 99999999999", "99999999999", "9"},
		{jobOn(shipped, "managedBy: example.com/other"), `spec.managedBy: is "example.com/other"`, "managedBy: example.com/other", ""},
		{jobOn(shipped, "trainer: {numNode: 2}"), "spec.trainer.numNode: unknown field", "numNode:", "numNodes:"},
		{jobOn(shipped, "trainer: {numProcPerNode: all}"), `spec.trainer.numProcPerNode: is "all"`, "all", "auto"},
		{jobOn(shipped, "trainer: {numProcPerNode: gpu}"), `spec.trainer.numProcPerNode: is "gpu", and the job asks for no GPUs`, "gpu}", "2}"},
		{jobOn(shipped, "trainer: {resourcesPerNode: {limits: {aliyun.com/gpu-mem: 8}}}"), "spec.trainer.numProcPerNode: under Trainer a pod ran a process for each GPU that it found, and aliyun.com/gpu-mem",
			"trainer: {", "trainer: {numProcPerNode: 1, "},
		{jobOn("deepspeed-distributed", "trainer: {numProcPerNode: auto}"), `spec.trainer.numProcPerNode: is "auto", which Trainer refused for MPI`, "auto", "2"},
		{jobOn("jax-distributed", "trainer: {env: [{name: JAX_NUM_PROCESSES, value: '4'}]}"), "spec.trainer.env[0]: JAX_NUM_PROCESSES is set by Trainyard; use spec.trainer.numNodes",
			"trainer: {", "trainer: {numNodes: 4, "},
		{jobOn("xgboost-distributed", "trainer: {resourcesPerNode: {limits: {nvidia.com/mig-1g.5gb: 2}}}"), "spec.trainer.resourcesPerNode: Trainer set DMLC_NUM_WORKER for 1", "mig-1g.5gb", "gpu"},
		{jobOn(shipped, "trainer: {command: [kubectl, get, trainjobs.trainer.kubeflow.org]}"), "spec.trainer.command[2]: names the API group", "trainjobs.trainer.kubeflow.org", "trainjobs.trainyard.dev"},
		{jobOn(shipped, "initializer: {dataset: {storageUri: 'cache://data/b'}}"), "spec.initializer.dataset.storageUri: Kubeflow's data cache", "cache:", "s3:"},
		{jobOn("torch-distributed-with-cache", ""), "spec.runtimeRef.name: torch-distributed-with-cache needs Kubeflow's data cache", "-with-cache", ""},

		{jobOn("r", "trainer: {numProcPerNode: auto}"), `spec.trainer.numProcPerNode: is "auto", and how many that is depends on the runtime "r"`, "", torch},
		{jobOn("r", "trainer: {resourcesPerNode: {limits: {nvidia.com/mig-1g.5gb: 1}}}"), "spec.trainer.resourcesPerNode: Trainer and Trainyard count these devices differently", "", torch},
		{jobOn("torchtune-llama3.2-1b", "trainer: {command: [tune, run]}"), "kubectl get clustertrainingruntime.trainer.kubeflow.org torchtune-llama3.2-1b -o yaml",
			"", strings.Replace(torch, "name: r}", "name: torchtune-llama3.2-1b}", 1)},
		{torch + jobOn("r", "trainer: {command: [tune, run]}"), "spec.trainer.command: Trainer took torchtune's config from a runtime named like", "run]", "run, recipe, --config, mine]"},
		{runtimeOfRoles("", replicatedJob("node", "trainer", "args: [a]")) + jobOn("r", "trainer: {args: []}"), `spec.trainer.args: is empty, which here leaves the runtime's ["a"]`, "args: [a]", ""},
		{runtimeOfRoles("torch: {numProcPerNode: auto}", replicatedJob("node", "trainer", "resources: {limits: {memory: 1Gi}}")) + jobOn("r", "trainer: {resourcesPerNode: {limits: {cpu: 1}}}"),
			"spec.trainer.resourcesPerNode.limits: has no memory", "cpu: 1", "cpu: 1, memory: 8Gi"},

		{jobOn(shipped, "podSpecOverrides: {targetJobs: [{name: node}]}"), `spec.podSpecOverrides: must be a list; found {"targetJobs"`, "{targetJobs: [{name: node}]}", "[{targetJobs: [{name: node}]}]"},
		{jobOn(shipped, "podSpecOverrides: [node]"), `spec.podSpecOverrides[0]: must be an object; found "node"`, "[node]", "[{targetJobs: [node]}]"},
		{jobOn(shipped, "podTemplateOverrides: [{spec: {}}]"), "spec.podTemplateOverrides[0].targetJobs: must list the roles", "{spec: {}}", "{targetJobs: [{name: node}]}"},
		{jobOn(shipped, "podTemplateOverrides: [{targetJobs: [{name: worker}]}]"), `spec.podTemplateOverrides[0].targetJobs[0].name: runtime "torch-distributed" has no role "worker"`, "worker", "node"},
		{jobOn(shipped, "podSpecOverrides: [{targetJobs: [{name: node}], nodeSelector: {spot: true}}]"), "spec.podSpecOverrides[0].nodeSelector.spot: is true; it must be of type string", "true", "'true'"},
		{jobOn(shipped, "podTemplateOverrides: [{targetJobs: [{name: node}], spec: {containers: [{name: node, volumeMounts: [{name: v, mountPath: /v}]}]}}]"),
			`spec.podTemplateOverrides[0].spec.containers[0].volumeMounts[0].name: role "node" has no volume "v"`, "{containers:", "{volumes: [{name: v, emptyDir: {}}], containers:"},
		{jobOn(shipped, "podSpecOverrides: [{targetJobs: [{nam: node}]}]"), "spec.podSpecOverrides[0].targetJobs[0].name: is missing", "nam:", "name:"},
		{jobOn(shipped, "podSpecOverrides: [{targetJobs: [{name: node}], volumes: [{name: shm, emptyDir: {}}], containers: [{name: node, volumeMounts: [{name: shm, mountPath: /data}]}]}]"),
			"spec.podSpecOverrides[0].volumes: has one named shm for /data", "shm, emptyDir: {}}], containers: [{name: node, volumeMounts: [{name: shm", "data, emptyDir: {}}], containers: [{name: node, volumeMounts: [{name: data"},
		{jobOn(shipped, "labels: {size: 7}"), "spec.labels.size: is 7; it must be of type string", "7", "'7'"},

		{runtimeOfRoles("torch: {numProcPerNode: all}", node), `spec.mlPolicy.torch.numProcPerNode: "all": must be auto, cpu, gpu or a number`, "all", "gpu"},
		{runtimeOfRoles("flux: {numProcPerNode: 2}", node), "spec.mlPolicy.flux", "flux: {numProcPerNode: 2}", ""},
		{with(torch, "scheduling: {}"), "spec.template.spec.scheduling: is not supported", "scheduling: {}, ", ""},
		{with(torch, "activeDeadlineSeconds: 0"), "spec.template.spec.activeDeadlineSeconds: is 0", "Seconds: 0", "Seconds: 1"},
		{runtimeOfRoles("", replicatedJob("node", "trainer", "env: [{name: TRAININGJOB_NAME, value: a}]")), "containers[0].env[0]: TRAININGJOB_NAME is set by Trainyard", "TRAININGJOB_NAME", "NAME"},
		{runtimeOfRoles("numNodes: 2, mpi: {}", replicatedJob("launcher", "trainer", ""), replicatedJob("node", "", "")), "spec.mlPolicy.numNodes: is 2, which under Trainer was the number of launchers", "numNodes: 2", "numNodes: 1"},
		{runtimeOfRoles("mpi: {}", replicatedJob("launcher", "", ""), replicatedJob("worker", "", "")), `spec.mlPolicy.mpi: needs a role named launcher that runs mpirun and one named node that runs sshd, and the roles are ["launcher" "worker"]`, "worker", "node"},
		{runtimeOfRoles("mpi: {}", replicatedJob("launcher", "", ""), node), "replicatedJobs[1].template.metadata.labels[trainer.kubeflow.org/trainjob-ancestor-step]: sent a job's command to this role", "", jobOn("r", "")},
		{strings.Replace(torch, "template: {spec:", "template: {metadata: {labels: {kueue.x-k8s.io/queue-name: lab}}, spec:", 1), `spec.template.metadata.labels[kueue.x-k8s.io/queue-name]: is "lab"`, "", jobOn("r", "")},
		{runtimeOfRoles("", replicatedJob("first", "", ""), strings.Replace(replicatedJob("data", "dataset-initializer", ""), "{", "{dependsOn: [{name: first, status: Complete}], ", 1), node),
			"replicatedJobs[1].dependsOn[0]: initializers run first here", "{name: first, status: Complete}", ""},
	} {
		t.Run(c.want, func(t *testing.T) {
			_, remarks, status := pipe(t, "convert", c.source)
			if _, errors, _ := strings.Cut(remarks, "error: "); status != 1 || !strings.Contains(errors, c.want) || strings.Contains(errors, "converted: ") {
				t.Errorf("status %d:\n%s", status, remarks)
			}
			mended := c.new + c.source
			if c.old != "" {
				mended = strings.Replace(c.source, c.old, c.new, 1)
			}
			mustConvert(t, mended)
		})
	}
}

func TestTheQueueLabelEndsUpOnTheJobAlone(t *testing.T) {
	const label = "labels: {kueue.x-k8s.io/queue-name: lab, kueue.x-k8s.io/priority-class: high}"
	torch := runtimeOfRoles("torch: {}", replicatedJob("node", "trainer", ""))
	queued := func(job string) string { return strings.Replace(job, "name: j", "name: j, "+label, 1) }
	onPods := "podTemplateOverrides: [{targetJobs: [{name: node}], metadata: {" + label + "}}]"
	for name, source := range map[string]string{
		"on the job and its pods":       queued(jobOn("torch-distributed", onPods)),
		"on the job, and another queue": queued(jobOn("torch-distributed", strings.ReplaceAll(onPods, "lab,", "other,"))),
		"on the JobSet":                 jobOn("torch-distributed", "suspend: true, "+label),
		"on the runtime's JobSet":       strings.Replace(torch, "template: {spec:", "template: {metadata: {"+label+"}, spec:", 1) + jobOn("r", ""),
		"on the job and runtime's pods": strings.Replace(torch, "{template: {spec: {containers", "{template: {metadata: {"+label+"}, spec: {containers", 1) + queued(jobOn("r", "")),
	} {
		t.Run(name, func(t *testing.T) {
			job, _ := mustConvert(t, source)
			if diff := cmp.Diff(map[string]string{plan.QueueLabel: "lab", "kueue.x-k8s.io/priority-class": "high"}, job.Labels); diff != "" || job.Spec.Suspend != nil {
				t.Errorf("suspend is %v, and the labels differ:\n%s", job.Spec.Suspend, diff)
			}
			if converted, _, _ := pipe(t, "convert", source); strings.Count(converted, "kueue.x-k8s.io/") != 2 {
				t.Errorf("the labels are elsewhere too:\n%s", converted)
			}
		})
	}
}

func TestAnMPIJobsVariablesStayOnALauncherThatIsNoNode(t *testing.T) {
	got := convertAndRender(t, runtimeOfRoles("mpi: {}", replicatedJob("launcher", "trainer", ""), replicatedJob("node", "", "command: [sshd]"))+
		jobOn("r", "trainer: {command: [mpirun], env: [{name: NVIDIA_VISIBLE_DEVICES, value: void}]}"))
	for pod, want := range map[string]string{"launcher 0": "void", "node 0": ""} {
		if value := variablesOf(got.pods[pod].Spec.Containers[0])["NVIDIA_VISIBLE_DEVICES"]; value != want {
			t.Errorf("%s has %q, want %q", pod, value, want)
		}
	}
}

func TestAScriptThatReadsTheProcessCountGetsANumber(t *testing.T) {
	got := convertAndRender(t, jobOn("torch-distributed", `trainer: {resourcesPerNode: {limits: {nvidia.com/gpu: 4}},
  command: [sh, -c, '[ "$PET_NPROC_PER_NODE" = auto ] # see trainer.kubeflow.org']}`))
	if count := variablesOf(got.pods["node 0"].Spec.Containers[0])["PET_NPROC_PER_NODE"]; count != "4" {
		t.Errorf("PET_NPROC_PER_NODE is %q", count)
	}
}
