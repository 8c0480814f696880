package paddle

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/internal/dnswait"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	serversEnv  = "PADDLE_PSERVERS_IP_PORT_LIST"
	trainersEnv = "PADDLE_TRAINER_ENDPOINTS"
)

func shapeServers(p *plan.Plan, servers *plan.Role) {
	switch {
	case servers == p.Trainer:
		p.Refuse(p.RolePath(servers).Child("name"), "role %q holds the parameter servers; make another role the trainer", servers.Name)
	case servers.Pods == 0 && !p.Abstract:
		p.Refuse(p.SizePath(servers), "role %q needs at least 1 pod; to train without servers, use paddle-distributed", servers.Name)
	}
	p.RefuseNumProcPerNode("with parameter servers each pod runs one process; remove it, and raise numNodes")
	if p.MLPolicy().Paddle.EtcdEndpoint != nil {
		p.Warn(p.RuntimePath("mlPolicy", name, "etcdEndpoint"), "has no effect, because parameter servers don't regroup")
	}
	for _, role := range []*plan.Role{servers, p.Trainer} {
		p.ReserveEnv(role, "use spec.trainer.numNodes", "PADDLE_TRAINERS_NUM")
		p.ReserveEnv(role, "remove it", serversEnv, trainersEnv, "TRAINING_ROLE", "PADDLE_TRAINER_ID", "POD_IP", "PADDLE_PORT")
	}
}

// wireServers sets what Fleet reads when it runs without the launcher, which would start both a
// server and a trainer in every pod.
func wireServers(b *framework.Builder, servers *plan.Role) {
	trainers, port := b.Plan.Trainer, b.Plan.Port(defaultPort)
	shared := []corev1.EnvVar{
		endpoints(b, servers, serversEnv),
		endpoints(b, trainers, trainersEnv),
		framework.Env("PADDLE_TRAINERS_NUM", strconv.Itoa(int(b.Pods(trainers)))),
		// A server finds its index by looking for the text POD_IP:PADDLE_PORT in the list.
		framework.Env("POD_IP", framework.OwnHost),
		framework.Env("PADDLE_PORT", strconv.Itoa(int(port))),
	}
	wire := func(role *plan.Role, kind string) {
		main := b.Main(role)
		framework.AddPort(main, port)
		framework.SetEnv(main, shared...)
		framework.SetEnv(main, framework.Env("TRAINING_ROLE", kind), framework.IndexEnv("PADDLE_TRAINER_ID", role))
		dnswait.Add(b, role, b.Hosts(servers, "")...)
	}
	wire(servers, "PSERVER")
	wire(trainers, "TRAINER")
}

func endpoints(b *framework.Builder, role *plan.Role, variable string) corev1.EnvVar {
	// No entry is shorter than the first, so a list that is far too long is refused before it is made.
	if !b.FitsEnv(role, variable, len(b.Host(role, 0))*int(b.Pods(role))) {
		return framework.Env(variable, "")
	}
	list := strings.Join(b.Hosts(role, ":"+strconv.Itoa(int(b.Plan.Port(defaultPort)))), ",")
	// Left to the chain, the fault would also be laid on the other role, which only receives the list.
	if !b.FitsEnv(role, variable, len(list)) {
		list = ""
	}
	return framework.Env(variable, list)
}
