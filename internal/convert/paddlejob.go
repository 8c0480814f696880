package convert

import (
	"cmp"
	"fmt"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

type paddleJobSpec struct {
	ReplicaSpecs  replicaSpecs      `json:"paddleReplicaSpecs"`
	RunPolicy     operatorRunPolicy `json:"runPolicy"`
	ElasticPolicy any               `json:"elasticPolicy"`
}

func paddleJob(c *conversion) {
	d, old := begin[paddleJobSpec](c)
	kind := operatorKind{field: "paddleReplicaSpecs", container: "paddle", roles: []string{"Master", "Worker"}, defaultRestart: "OnFailure"}
	if d == nil || !d.readOperatorJob(kind, old.ReplicaSpecs, old.RunPolicy) {
		return
	}
	d.drop(specPath, "the operator never read it; for an elastic job, use the runtime paddle-elastic", map[string]bool{
		"elasticPolicy": old.ElasticPolicy != nil,
	})
	for _, r := range d.roles {
		r.setEnv(unbuffered)
	}
	master, worker := d.firstOf("master"), d.firstOf("worker")
	if master == nil {
		d.useFramework("paddle", api.MLPolicy{Paddle: &api.Paddle{}})
		// The launcher's own default. Trainyard's is one process for each CPU.
		if devices := plan.DevicesOf(worker.main()); devices.Count() == 0 && !devices.Claimed {
			d.job.Spec.Trainer.NumProcPerNode = new(int32(1))
		}
		d.finish(worker)
		return
	}

	// These servers run under the launcher. The paddle plugin wires servers that don't.
	const defaultPort = 36543
	for _, r := range d.roles {
		count := "PADDLE_TRAINER_NUM"
		if r == master {
			count = "PADDLE_SERVER_NUM"
		}
		r.setEnv(
			framework.Env("PADDLE_JOB_ID", d.job.Name),
			framework.Env("PADDLE_NNODES", fmt.Sprint(d.pods())),
			framework.Env("PADDLE_MASTER", fmt.Sprintf("%s:%d", d.host(master, 0), master.port("master", defaultPort))),
			// The pod that serves the rendezvous is the one whose POD_IP is the same text as the master's host.
			framework.Env("POD_IP", framework.OwnHost),
			framework.Env(count, "1"),
		)
	}
	d.decides(master, api.EndingAll)
	d.finish(cmp.Or(worker, master))
}
