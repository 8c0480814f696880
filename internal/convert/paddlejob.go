package convert

import (
	"cmp"
	"fmt"
	"regexp"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
)

type paddleJobSpec struct {
	operatorSpec  `json:",inline"`
	ReplicaSpecs  replicaSpecs `json:"paddleReplicaSpecs"`
	ElasticPolicy any          `json:"elasticPolicy"`
}

var paddleKind = operatorKind{
	field: "paddleReplicaSpecs", container: "paddle", roles: []string{"Master", "Worker"}, defaultRestart: "OnFailure",
	port: corev1.ContainerPort{Name: "master", ContainerPort: 36543},
}

var readsPodIP = regexp.MustCompile(`\$[({]?POD_IP\b`)

// paddleJob writes the launcher's variables out. With a Master, whose pods are parameter servers, those run under the launcher too.
func paddleJob(c *conversion) {
	d, old := begin[paddleJobSpec](c)
	if d == nil || !d.readOperatorJob(paddleKind, old.ReplicaSpecs, old.operatorSpec) {
		return
	}
	d.drop(specPath, neverRead+"; for an elastic job, use the runtime paddle-elastic", map[string]bool{"elasticPolicy": old.ElasticPolicy != nil})
	master, worker := d.firstOf("master"), d.firstOf("worker")
	d.awaited = cmp.Or(master, worker)
	for _, r := range d.roles {
		if readsPodIP.MatchString(d.script(r)) {
			d.faults.Add(r.containerPath(r.main()), "reads POD_IP, which has to be the pod's DNS name for Paddle's launcher to find its master; give your variable another name")
		}
		r.setEnv(
			unbuffered, env("PADDLE_JOB_ID", d.job.Name), env("PADDLE_NNODES", d.pods()),
			env("PADDLE_MASTER", fmt.Sprintf("%s:%d", d.host(d.awaited, 0), d.awaited.port(paddleKind.port))),
			// The pod that serves the rendezvous is the one whose POD_IP is the same text as the master's host.
			env("POD_IP", d.host(r, framework.OwnIndex)),
		)
		if master != nil {
			r.setEnv(env(lo.Ternary(r == master, "PADDLE_SERVER_NUM", "PADDLE_TRAINER_NUM"), 1))
		}
	}
	if master != nil {
		master.pod.Labels[jobRoleLabel] = "master"
		d.decides(master, api.EndingAll)
	}
	d.finish(cmp.Or(worker, master))
}
