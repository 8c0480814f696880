package convert

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
)

type tfJobSpec struct {
	operatorSpec        `json:",inline"`
	ReplicaSpecs        replicaSpecs `json:"tfReplicaSpecs"`
	SuccessPolicy       string       `json:"successPolicy"`
	EnableDynamicWorker bool         `json:"enableDynamicWorker"`
}

var tfKind = operatorKind{
	field: "tfReplicaSpecs", container: "tensorflow", roles: []string{"Chief", "Master", "PS", "Worker", "Evaluator"}, defaultRestart: "Never",
	port: corev1.ContainerPort{Name: "tfjob-port", ContainerPort: 2222},
}

// tfJob writes TF_CONFIG out. The tensorflow plugin knows no master, lists no evaluator, and has one port for all roles.
func tfJob(c *conversion) {
	d, old := begin[tfJobSpec](c)
	if d == nil || !d.readOperatorJob(tfKind, old.ReplicaSpecs, old.operatorSpec) {
		return
	}
	chief, worker, servers := d.firstOf("chief", "master"), d.firstOf("worker"), d.firstOf("ps")
	if master := d.role("master"); master != nil && d.role("chief") != nil {
		d.faults.Add(master.path, "a TFJob has a Chief or a Master; keep one")
	}
	if chief == nil && worker == nil {
		d.faults.Add(specPath.Child(tfKind.field), "has no role that could complete the job; add a Worker or a Chief with pods")
		return
	}
	labelAsMaster(cmp.Or(chief, worker))
	// A job of one pod had no TF_CONFIG.
	if d.pods() > 1 && !d.setTFConfig(old.EnableDynamicWorker) {
		return
	}
	if old.EnableDynamicWorker && worker != nil {
		worker.FailPolicy = new(api.EndingNone)
	}

	allWorkers := choose(c, specPath.Child("successPolicy"), old.SuccessPolicy, "", "AllWorkers") != ""
	if chief != nil {
		// Beside parameter servers, a chief's workers may be servers too. They have nothing of their own to save.
		d.decides(chief, api.EndingAll, servers, lo.Ternary(servers != nil, worker, nil))
		d.drop(specPath, "the chief decides, as it did", map[string]bool{"successPolicy": allWorkers})
	} else {
		d.decides(worker, lo.Ternary(allWorkers, api.EndingAll, api.EndingRank0), servers)
	}
	d.finish(cmp.Or(worker, chief))
}

// setTFConfig reports whether the variable fits. A sparse one lists only the pod itself and, for a worker, the servers.
func (d *draft) setTFConfig(sparse bool) bool {
	if !d.checkHostList("TF_CONFIG") {
		return false
	}
	// DNS names hold nothing that JSON escapes.
	address := func(r *role, index any) string { return fmt.Sprintf(`"%s:%d"`, d.host(r, index), r.port(tfKind.port)) }
	lists := map[string]string{}
	var cluster []string
	for _, r := range d.roles {
		lists[r.Name] = strings.Join(lo.Times(int(*r.Replicas), func(i int) string { return address(r, i) }), ",")
		cluster = append(cluster, fmt.Sprintf(`%q:[%s]`, r.Name, lists[r.Name]))
	}
	for _, r := range d.roles {
		task := fmt.Sprintf(`"task":{"type":%q,"index":%s}`, r.Name, framework.OwnIndex)
		config := fmt.Sprintf(`{"cluster":{%s},%s,"environment":"cloud"}`, strings.Join(cluster, ","), task)
		if sparse {
			workers, servers := "", ""
			switch own := address(r, framework.OwnIndex); r.Name {
			case "worker":
				workers, servers = `"`+framework.OwnIndex+`":`+own, lists["ps"]
			case "ps":
				servers = own
			}
			config = fmt.Sprintf(`{"cluster":{"worker":{%s},"ps":[%s]},%s}`, workers, servers, task)
		}
		overrideEnv(r.main(), env("TF_CONFIG", config))
	}
	return true
}
