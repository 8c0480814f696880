package paddle

import (
	_ "embed"
	"fmt"
	"regexp"
	"strconv"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/dnswait"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	"github.com/trainyard-dev/trainyard/pkg/plugins/internal/sitecustomize"
)

// unbuffered is for the launcher, which relays its worker's output and never flushes it. The pod's log
// would otherwise stay empty for a long time.
var unbuffered = framework.Env("PYTHONUNBUFFERED", "1")

func shapeLauncher(p *plan.Plan) {
	p.ReserveEnv(p.Trainer, "use spec.trainer.numNodes", "PADDLE_NNODES")
	p.ReserveEnv(p.Trainer, "use spec.trainer.numProcPerNode", "PADDLE_NPROC_PER_NODE")
	p.ReserveEnv(p.Trainer, "remove it", "PADDLE_MASTER", "PADDLE_JOB_ID", "PADDLE_RANK")
	// Either list would replace the master and the number of nodes.
	p.ReserveEnv(p.Trainer, "remove it", "PADDLE_TRAINER_ENDPOINTS", "DISTRIBUTED_TRAINER_ENDPOINTS")
	if p.Trainer.Regroups {
		p.ReserveEnv(p.Trainer, "remove it", "PADDLE_ELASTIC_LEVEL")
	} else {
		p.ReserveEnv(p.Trainer, "remove it", "POD_IP")
	}
}

func wireStatic(b *framework.Builder) {
	trainer := b.Plan.Trainer
	main, master, port := b.Main(trainer), b.Host(trainer, 0), b.Plan.Port(defaultPort)
	framework.AddPort(main, port)
	framework.SetEnv(main,
		framework.Env("PADDLE_NNODES", strconv.Itoa(int(b.Pods(trainer)))),
		framework.IndexEnv("PADDLE_RANK", trainer),
		framework.Env("PADDLE_JOB_ID", b.Plan.Job.Name),
		framework.Env("PADDLE_MASTER", fmt.Sprintf("%s:%d", master, port)),
		// The node that serves the rendezvous is the one whose POD_IP is the same text as the master's host.
		framework.Env("POD_IP", framework.OwnHost),
	)
	framework.DefaultEnv(main, unbuffered)
	setProcesses(b)
	requireLauncher(b, lo.Ternary(b.Plan.Elastic.Enabled(), b.Plan.Elastic.Max, b.Pods(trainer)))
	// Pod 0 crashes if it can't resolve its own name.
	dnswait.Add(b, trainer, master)
}

func wireElastic(b *framework.Builder) {
	p := b.Plan
	main := b.Main(p.Trainer)
	// A start in place waits for no further pods, and must not meet the keys that the last one has left in etcd.
	most := lo.Ternary(b.Attempt.Start > 0, b.Pods(p.Trainer), p.Elastic.Max)
	framework.SetEnv(main,
		// A launcher that finds fewer peers than its minimum gives up and exits 0, which would pass for
		// success. With a minimum of 1 it never does, and Trainyard keeps to minNodes itself.
		framework.Env("PADDLE_NNODES", fmt.Sprintf("1:%d", most)),
		// A node that joins deletes every key that starts with the id, so no id may start with another.
		framework.Env("PADDLE_JOB_ID", plan.Digest([]any{p.Job.Namespace, p.Job.Name, p.Job.UID, b.Attempt.Number, b.Attempt.Start})),
		framework.Env("PADDLE_MASTER", etcdURL(b)),
		// At the lower levels the launcher exits when a peer leaves.
		framework.Env("PADDLE_ELASTIC_LEVEL", "1"),
	)
	framework.DefaultEnv(main,
		// Every resize spends one of these.
		framework.Env("PADDLE_MAX_RESTART", "100"),
		// How long the group must be steady before it trains. Nodes announce themselves every 5 s.
		framework.Env("PADDLE_ELASTIC_TIMEOUT", "10"),
		unbuffered,
	)
	setProcesses(b)
	requireLauncher(b, p.Elastic.Max)

	hosts := b.Hosts(p.Trainer, "")
	hosts = hosts[:min(int(p.Elastic.Min), len(hosts))]
	if etcd := p.Role(etcdRole); b.Pods(etcd) > 0 {
		hosts = append(hosts, b.Host(etcd, 0))
	}
	dnswait.Add(b, p.Trainer, hosts...)
}

const trainerCountEnv = "PADDLE_TRAINERS_NUM"

//go:embed sitecustomize.py
var sitecustomizeSource string

var launcherName = regexp.MustCompile(`paddle\.distributed\.(fleet\.)?launch|fleetrun`)

// requireLauncher makes a script that no launcher has started fail, where it would train alone in each pod.
//
// Paddle parses trainerCountEnv whenever a script asks for its peers, and the error quotes the text. A number would not
// do: a sampler would take it on trust, and give every pod the same part of the data. A launcher that the command
// doesn't show, as in `bash run.sh`, never reads it, and gives its workers the true number. Only Fleet with a static
// graph doesn't parse it either, and sitecustomize.py is for that.
func requireLauncher(b *framework.Builder, pods int32) {
	if trainer := b.Plan.Trainer; pods > 1 && mayLackLauncher(trainer) {
		framework.SetEnv(b.Main(trainer), framework.Env(trainerCountEnv,
			"start this script with python -m paddle.distributed.launch, or set "+trainerCountEnv+"=1 to run it alone"))
		// With a static graph, Fleet parses the guard's variable as it starts.
		sitecustomize.Add(b, trainer, sitecustomize.Files{Source: sitecustomizeSource}, sitecustomize.Guard("PADDLE_WITH_GLOO"))
	}
}

// mayLackLauncher is false where the command names the launcher, or the user has said how many trainers there are.
func mayLackLauncher(trainer *plan.Role) bool {
	return !plan.CommandMatches(trainer.Main(), launcherName) && !plan.HasEnv(trainer.Main(), trainerCountEnv)
}

// setProcesses leaves accelerators for the launcher to count, since it sees exactly those that it can use.
func setProcesses(b *framework.Builder) {
	trainer := b.Plan.Trainer
	processes, devices := trainer.CPUs(), trainer.Devices()
	if explicit := b.Plan.TrainerSpec().NumProcPerNode; explicit != nil {
		processes = *explicit
	} else if devices.Count() > 0 || devices.Claimed {
		return
	}
	framework.SetEnv(b.Main(trainer), framework.Env("PADDLE_NPROC_PER_NODE", strconv.Itoa(int(processes))))
}
