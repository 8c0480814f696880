package convert

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

type pyTorchJobSpec struct {
	operatorSpec  `json:",inline"`
	ReplicaSpecs  replicaSpecs        `json:"pytorchReplicaSpecs"`
	ElasticPolicy *torchElastic       `json:"elasticPolicy"`
	NprocPerNode  *intstr.IntOrString `json:"nprocPerNode"`
}

var pyTorchKind = operatorKind{
	field: "pytorchReplicaSpecs", container: "pytorch", roles: []string{"Master", "Worker"}, defaultRestart: "OnFailure",
	port: corev1.ContainerPort{Name: "pytorchjob-port", ContainerPort: 23456},
}

// pyTorchJob writes the operator's variables out. The torch plugin would set others, and start some commands in another way.
func pyTorchJob(c *conversion) {
	d, old := begin[pyTorchJobSpec](c)
	if d == nil || !d.readOperatorJob(pyTorchKind, old.ReplicaSpecs, old.operatorSpec) {
		return
	}
	master, worker := d.firstOf("master"), d.firstOf("worker")
	d.onePod(master)
	processes, count := d.readProcesses(old)
	for _, r := range d.roles {
		r.setEnv(unbuffered, env("PET_NNODES", d.pods()), env("PET_NPROC_PER_NODE", processes))
	}
	labelAsMaster(cmp.Or(master, worker))
	if master != nil {
		d.wireMaster(master, d.pods()*count)
		d.decides(master, api.EndingAll)
	}
	if old.ElasticPolicy != nil {
		d.readTorchElastic(old.ElasticPolicy, processes)
	}
	d.markRendezvousHost(master, worker)
	d.leaveRetriesToTorchrun()
	d.finish(cmp.Or(worker, master))
}

// readProcesses returns what torchrun was told, and the number that the operator counted with in WORLD_SIZE.
func (d *draft) readProcesses(old *pyTorchJobSpec) (processes string, count int64) {
	deprecated := lo.FromPtr(old.ElasticPolicy).NProcPerNode
	switch path := specPath.Child("nprocPerNode"); {
	case deprecated != nil && old.NprocPerNode != nil:
		d.faults.Add(path, "is set together with elasticPolicy.nProcPerNode, which the operator refused too; remove one")
	case deprecated != nil:
		return fmt.Sprint(*deprecated), 1
	case old.NprocPerNode != nil:
		processes = old.NprocPerNode.String()
		if count, err := strconv.ParseInt(processes, 10, 32); err == nil && count > 0 {
			return processes, count
		}
		if !slices.Contains([]string{"auto", "cpu", "gpu", "xpu"}, processes) {
			d.faults.Add(path, "is %q; make it a number from 1, or auto, cpu or gpu", processes)
		}
	}
	return cmp.Or(processes, "auto"), 1
}

func (d *draft) wireMaster(master *role, worldSize int64) {
	host, port := d.host(master, 0), master.port(pyTorchKind.port)
	for _, r := range d.roles {
		r.setEnv(
			env("MASTER_ADDR", host), env("MASTER_PORT", port), env("PET_MASTER_ADDR", host), env("PET_MASTER_PORT", port),
			env("WORLD_SIZE", worldSize), d.rankEnv("RANK", r), d.rankEnv("PET_NODE_RANK", r),
		)
	}
	d.awaited = master
}

// Without the flag, torchrun reads the variable.
var rendezvousEndpoint = regexp.MustCompile(`(?:--rdzv[-_]endpoint[= ]+|\nPET_RDZV_ENDPOINT=)["']?(\S+)`)

// markRendezvousHost tells the pod that a c10d rendezvous names that it is the host. torchrun used to see that the
// name was its host name, and before PyTorch 2 it had no other way that works here.
func (d *draft) markRendezvousHost(master, worker *role) {
	for _, r := range lo.Compact([]*role{master, worker}) {
		endpoint := rendezvousEndpoint.FindStringSubmatch(d.script(r))
		if endpoint == nil || d.runtime.Spec.MLPolicy != nil {
			continue
		}
		ownName := regexp.MustCompile(`-` + r.Name + `-0(-0)?([.:"']|$)`)
		own := plan.LiteralEnv(r.main(), rendezvousConfEnv)
		if (ownName.MatchString(endpoint[1]) || r == master && strings.Contains(endpoint[1], "MASTER_ADDR")) && (own != nil || !plan.HasEnv(r.main(), rendezvousConfEnv)) {
			const isFirst = "TRAININGJOB_RENDEZVOUS_HOST"
			// Of two values for a key, the later counts.
			conf := lo.Compact([]string{"is_host=$(" + isFirst + ")", lo.FromPtr(own).Value})
			framework.SetEnv(r.main(), framework.AnnotationEnv(isFirst, plan.FirstAnnotation), env(rendezvousConfEnv, strings.Join(conf, ",")))
		}
	}
}

// A value that isn't a plain 0 may be a variable.
var launcherRetries = regexp.MustCompile(`(--max[-_]restarts[= ]+|\nPET_MAX_RESTARTS=)["']?[^0"'\s]`)

// leaveRetriesToTorchrun keeps the crashes that torchrun retries from counting against a restart policy that never saw them.
func (d *draft) leaveRetriesToTorchrun() {
	for _, r := range d.roles {
		retriesAll := *r.Restart.Policy == api.RestartAlways && *r.Restart.Limit == unlimited
		if !retriesAll && launcherRetries.MatchString(d.script(r)) {
			d.job.Spec.RunPolicy.Agent = new(api.AgentDisabled)
			d.warn(r.path, "runs without Trainyard's agent, which would count the crashes that torchrun retries against the restart policy")
		}
	}
}
