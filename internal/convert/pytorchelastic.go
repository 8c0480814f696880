package convert

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

type torchElastic struct {
	MinReplicas  *int32 `json:"minReplicas"`
	MaxReplicas  *int32 `json:"maxReplicas"`
	MaxRestarts  *int32 `json:"maxRestarts"`
	NProcPerNode *int32 `json:"nProcPerNode"`
	RdzvConf     []struct {
		Key   string `json:"key"`
		Value string `json:"value"`
	} `json:"rdzvConf"`
	RdzvBackend string `json:"rdzvBackend"`
	RdzvHost    string `json:"rdzvHost"`
	RdzvPort    *int32 `json:"rdzvPort"`
	RdzvID      string `json:"rdzvId"`
	Standalone  bool   `json:"standalone"`
	Metrics     []any  `json:"metrics"`
}

const rendezvousConfEnv = "PET_RDZV_CONF"

// ownRendezvous matches the settings that the torch plugin would override or contradict.
var ownRendezvous = regexp.MustCompile(`--rdzv[-_]endpoint|\nPET_(RDZV_ID|LOCAL_ADDR|MASTER_ADDR|MASTER_PORT|NODE_RANK)=`)

func (d *draft) readTorchElastic(old *torchElastic, processes string) {
	path, master, worker := specPath.Child("elasticPolicy"), d.firstOf("master"), d.firstOf("worker")
	if worker == nil {
		d.faults.Add(path, "needs a Worker with pods; add one, or remove this")
		return
	}
	least, most := *cmp.Or(old.MinReplicas, old.MaxReplicas, worker.Replicas), *cmp.Or(old.MaxReplicas, old.MinReplicas, worker.Replicas)
	if least < 1 || least > most {
		d.faults.Add(path.Child("minReplicas"), "is %d; make it at least 1, and no more than maxReplicas, which is %d", least, most)
	}
	if old.Standalone {
		d.faults.Add(path.Child("standalone"), "gave torchrun an empty PET_STANDALONE, which it can't read; remove it, and give torchrun the flag --standalone")
	}
	// The operator let a job have fewer or more pods than torchrun was told of.
	d.job.Spec.RunPolicy.Elastic = &api.Elastic{Policy: new(api.ElasticManual), MinNodes: new(min(least, *worker.Replicas)), MaxNodes: new(max(most, *worker.Replicas))}
	if master == nil {
		d.decides(worker, api.EndingAny)
	}
	if old.Metrics != nil {
		d.addAutoscaler(least, most, old.Metrics)
	}

	var conf []string
	for _, entry := range old.RdzvConf {
		conf = append(conf, entry.Key+"="+entry.Value)
	}
	for _, r := range d.roles {
		if old.MaxRestarts != nil {
			r.setEnv(env("PET_MAX_RESTARTS", *old.MaxRestarts))
		}
		if conf != nil {
			r.setEnv(env(rendezvousConfEnv, strings.Join(conf, ",")))
		}
	}

	port := *cmp.Or(old.RdzvPort, new(worker.port(pyTorchKind.port)))
	_, err := strconv.Atoi(processes)
	sameProcesses := err == nil || plan.DevicesOf(worker.main()).CUDA && processes != "cpu"
	sameRendezvous := cmp.Or(old.RdzvBackend, "c10d") == "c10d" && old.RdzvHost == "" && old.RdzvID == "" && !ownRendezvous.MatchString(d.script(worker))
	if master == nil && len(worker.pod.Spec.Containers) == 1 && sameProcesses && sameRendezvous && least <= *worker.Replicas && *worker.Replicas <= most {
		d.useTorchPlugin(worker, port, processes)
		return
	}
	for _, r := range d.roles {
		r.setEnv(
			env("PET_NNODES", fmt.Sprintf("%d:%d", least, most)),
			env("PET_RDZV_BACKEND", cmp.Or(old.RdzvBackend, "c10d")),
			env("PET_RDZV_ENDPOINT", fmt.Sprintf("%s:%d", cmp.Or(old.RdzvHost, d.host(worker, 0)), port)),
		)
		if old.RdzvID != "" {
			r.setEnv(env("PET_RDZV_ID", old.RdzvID))
		}
	}
	if old.RdzvHost == "" {
		d.awaited = worker
	}
}

// useTorchPlugin is for an elastic job that the plugin wires as the operator did. Trainyard then knows that the
// launcher can train on fewer pods than the job has.
func (d *draft) useTorchPlugin(worker *role, port int32, processes string) {
	d.useFramework("torch", api.MLPolicy{Torch: &api.Torch{Port: &port}})
	if count, err := strconv.ParseInt(processes, 10, 32); err == nil {
		d.job.Spec.Trainer.NumProcPerNode = new(int32(count))
	}
	main := worker.main()
	main.Env = lo.Reject(main.Env, func(variable corev1.EnvVar, _ int) bool {
		return variable.Name == "PET_NNODES" || variable.Name == "PET_NPROC_PER_NODE"
	})
	// The first is torchrun's own default. The second leaves the command as it is, whether or not it forms a group.
	framework.DefaultEnv(main, env("PET_MAX_RESTARTS", 0), env("TRAININGJOB_JOIN_GROUP", false))
}

// addAutoscaler emits the HorizontalPodAutoscaler that the operator made.
func (d *draft) addAutoscaler(least, most int32, metrics []any) {
	autoscaler := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler",
		"spec": map[string]any{
			"scaleTargetRef": map[string]any{"apiVersion": api.GroupVersion.String(), "kind": api.TrainJobKind, "name": d.job.Name},
			"minReplicas":    int64(least), "maxReplicas": int64(most), "metrics": metrics,
		},
	}}
	autoscaler.SetName(d.job.Name)
	autoscaler.SetNamespace(d.job.Namespace)
	d.results = append(d.results, autoscaler)
}
