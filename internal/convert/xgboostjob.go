package convert

import (
	"cmp"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

type xgboostJobSpec struct {
	operatorSpec `json:",inline"`
	ReplicaSpecs replicaSpecs `json:"xgbReplicaSpecs"`
}

var xgboostKind = operatorKind{
	field: "xgbReplicaSpecs", container: "xgboost", roles: []string{"Master", "Worker"}, defaultRestart: "Never",
	port: corev1.ContainerPort{Name: "xgboostjob-port", ContainerPort: 9999},
}

// xgboostJob writes the operator's variables out, which are not the DMLC_* ones of the xgboost plugin. LightGBM jobs use this kind too.
func xgboostJob(c *conversion) {
	d, old := begin[xgboostJobSpec](c)
	if d == nil || !d.readOperatorJob(xgboostKind, old.ReplicaSpecs, old.operatorSpec) || !d.checkHostList("WORKER_ADDRS") {
		return
	}
	master, worker := d.firstOf("master"), d.firstOf("worker")
	if master == nil {
		d.faults.Add(specPath.Child(xgboostKind.field), "has no Master, which runs the tracker; add one")
		return
	}
	d.onePod(master)
	labelAsMaster(master)
	for _, r := range d.roles {
		r.setEnv(unbuffered, env("MASTER_ADDR", d.host(master, 0)), env("MASTER_PORT", master.port(xgboostKind.port)), env("WORLD_SIZE", d.pods()), d.rankEnv("RANK", r))
		if worker != nil {
			hosts := lo.Times(int(*worker.Replicas), func(i int) string { return d.host(worker, i) })
			r.setEnv(env("WORKER_ADDRS", strings.Join(hosts, ",")), env("WORKER_PORT", worker.port(xgboostKind.port)))
		}
	}
	d.awaited = master
	d.decides(master, api.EndingAll)
	d.finish(cmp.Or(worker, master))
}
