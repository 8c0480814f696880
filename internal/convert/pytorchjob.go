package convert

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
)

type pyTorchJobSpec struct {
	ReplicaSpecs  replicaSpecs        `json:"pytorchReplicaSpecs"`
	RunPolicy     operatorRunPolicy   `json:"runPolicy"`
	ElasticPolicy *torchElastic       `json:"elasticPolicy"`
	NprocPerNode  *intstr.IntOrString `json:"nprocPerNode"`
}

type torchElastic struct {
	MinReplicas  *int32 `json:"minReplicas"`
	MaxReplicas  *int32 `json:"maxReplicas"`
	MaxRestarts  int32  `json:"maxRestarts"`
	NProcPerNode *int32 `json:"nProcPerNode"`
	RdzvConf     []struct {
		Key   string `json:"key"`
		Value string `json:"value"`
	} `json:"rdzvConf"`
	RdzvBackend string `json:"rdzvBackend"`
	RdzvHost    any    `json:"rdzvHost"`
	RdzvPort    any    `json:"rdzvPort"`
	RdzvID      any    `json:"rdzvId"`
	Standalone  bool   `json:"standalone"`
	Metrics     []any  `json:"metrics"`
}

func pyTorchJob(c *conversion) {
	d, old := begin[pyTorchJobSpec](c)
	kind := operatorKind{field: "pytorchReplicaSpecs", container: "pytorch", roles: []string{"Master", "Worker"}, defaultRestart: "OnFailure"}
	if d == nil || !d.readOperatorJob(kind, old.ReplicaSpecs, old.RunPolicy) {
		return
	}
	master, worker := d.firstOf("master"), d.firstOf("worker")
	if master != nil && *master.Replicas > 1 {
		d.faults.Add(master.path.Child("replicas"), "is %d; a PyTorchJob has one master", *master.Replicas)
		return
	}
	processes := ptr.Deref(old.NprocPerNode, intstr.FromString("auto"))
	if elastic := old.ElasticPolicy; elastic != nil && elastic.NProcPerNode != nil {
		if old.NprocPerNode == nil {
			processes = intstr.FromInt32(*elastic.NProcPerNode)
		}
		d.drop(specPath.Child("elasticPolicy"), "spec.nprocPerNode says it too", map[string]bool{"nProcPerNode": old.NprocPerNode != nil})
	}
	count, err := strconv.ParseInt(processes.String(), 10, 32)
	if err != nil {
		choose(c, specPath.Child("nprocPerNode"), processes.StrVal, "auto", "cpu", "gpu")
	}
	for _, r := range d.roles {
		r.setEnv(unbuffered)
	}

	if master != nil && worker != nil && !alike(master, worker) {
		if old.ElasticPolicy != nil {
			d.faults.Add(master.path, "an elastic job has one kind of pod; remove the Master, or make it like the Worker")
			return
		}
		d.wireMasterAndWorkers(master, worker, processes.String(), max(count, 1))
		d.finish(worker)
		return
	}

	// One role gives each pod its rank as its index.
	nodes := cmp.Or(worker, master)
	nodes.Name, nodes.Replicas = "node", new(int32(min(d.pods(), unlimited)))
	d.roles = []*role{nodes}
	d.useFramework("torch", api.MLPolicy{Torch: &api.Torch{}})
	if err == nil {
		d.job.Spec.Trainer.NumProcPerNode = new(int32(count))
	} else if processes.StrVal == "cpu" {
		d.warn(specPath.Child("nprocPerNode"), "becomes one process for each accelerator or, with none, for each CPU requested")
	}
	switch {
	case old.ElasticPolicy != nil:
		d.readTorchElastic(nodes, old.ElasticPolicy)
	case master != nil:
		d.setRendezvous(nodes, master.port("pytorchjob-port", defaultTorchPort), max(count, 1))
		nodes.setEnv(framework.Env("RANK", framework.OwnIndex))
		d.decides(nodes, api.EndingRank0)
	}
	d.finish(nodes)
}

const defaultTorchPort = 23456

func alike(a, b *role) bool {
	return equality.Semantic.DeepEqual(a.pod, b.pod) && equality.Semantic.DeepEqual(a.Restart, b.Restart)
}

// setRendezvous sets what a program that runs without torchrun reads, apart from its rank.
func (d *draft) setRendezvous(master *role, port int32, processes int64) {
	for _, r := range d.roles {
		r.setEnv(
			framework.Env("MASTER_ADDR", d.host(master, 0)),
			framework.Env("MASTER_PORT", fmt.Sprint(port)),
			framework.Env("WORLD_SIZE", fmt.Sprint(d.pods()*processes)),
		)
	}
}

// wireMasterAndWorkers writes out torchrun's variables too, since the torch plugin wires only one role.
func (d *draft) wireMasterAndWorkers(master, worker *role, processes string, count int64) {
	d.setRendezvous(master, master.port("pytorchjob-port", defaultTorchPort), count)
	for rank, r := range []*role{master, worker} {
		r.setEnv(
			framework.Env("PET_MASTER_ADDR", "$(MASTER_ADDR)"),
			framework.Env("PET_MASTER_PORT", "$(MASTER_PORT)"),
			framework.Env("PET_NNODES", fmt.Sprint(d.pods())),
			framework.Env("PET_NPROC_PER_NODE", processes),
		)
		if *r.Replicas == 1 {
			r.setEnv(framework.Env("RANK", strconv.Itoa(rank)), framework.Env("PET_NODE_RANK", strconv.Itoa(rank)))
		}
	}
	d.decides(master, api.EndingAll)
	if *worker.Replicas == 1 {
		return
	}

	// A worker's rank is its index plus one, and a pod template can't add.
	main, path := worker.main(), worker.path.Child("template", "spec", "containers").Key(worker.main().Name).Child("command")
	if len(main.Command) == 0 {
		d.faults.Add(path, "is needed to give the workers their ranks; write out the image's entrypoint, or make the Master like the Worker")
		return
	}
	const addOne = `RANK=$$((TRAININGJOB_REPLICA_INDEX + 1)); PET_NODE_RANK=$$RANK; export RANK PET_NODE_RANK; exec "$$@"`
	main.Command = slices.Concat([]string{"sh", "-c", addOne, "sh"}, main.Command)
	d.warn(path, "is started through sh, which sets RANK and PET_NODE_RANK; $(RANK) is not expanded in the command, and other containers lack both")
}

func (d *draft) readTorchElastic(nodes *role, old *torchElastic) {
	path := specPath.Child("elasticPolicy")
	d.job.Spec.RunPolicy.Elastic = &api.Elastic{
		Policy:   new(api.ElasticManual),
		MinNodes: cmp.Or(old.MinReplicas, old.MaxReplicas, nodes.Replicas),
		MaxNodes: cmp.Or(old.MaxReplicas, old.MinReplicas, nodes.Replicas),
	}
	d.decides(nodes, api.EndingAny)
	if old.MaxRestarts > 0 {
		nodes.setEnv(framework.Env("PET_MAX_RESTARTS", fmt.Sprint(old.MaxRestarts)))
	} else {
		framework.DefaultEnv(nodes.main(), framework.Env("PET_MAX_RESTARTS", "0"))
	}
	var conf []string
	for _, entry := range old.RdzvConf {
		conf = append(conf, entry.Key+"="+entry.Value)
	}
	if conf != nil {
		nodes.setEnv(framework.Env("PET_RDZV_CONF", strings.Join(conf, ",")))
	}
	d.drop(path, "Trainyard sets up a c10d rendezvous on pod 0", map[string]bool{
		"rdzvBackend": old.RdzvBackend != "" && old.RdzvBackend != "c10d",
		"rdzvHost":    old.RdzvHost != nil, "rdzvPort": old.RdzvPort != nil, "rdzvId": old.RdzvID != nil, "standalone": old.Standalone,
	})
	d.drop(path, "point a HorizontalPodAutoscaler of your own at the TrainJob", map[string]bool{"metrics": len(old.Metrics) > 0})
}
