// Package tensorflow gives TF_CONFIG to the roles chief, worker, ps and evaluator.
package tensorflow

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	name        = "tensorflow"
	defaultPort = 2222
	configEnv   = "TF_CONFIG"
)

// TensorFlow's types of task, which are also the names of their roles.
const (
	chief     = "chief"
	worker    = "worker"
	ps        = "ps"
	evaluator = "evaluator"
)

type task struct {
	kind string
	role *plan.Role
}

// Plugin serves runtimes that set mlPolicy.tensorflow.
type Plugin struct{}

// Shape implements framework.Plugin.
func (Plugin) Shape(p *plan.Plan) {
	if p.MLPolicy().TensorFlow == nil || !p.UseFramework(name) {
		return
	}
	// Mirrored workers can do without a chief. Parameter servers can't, and a leader must have a pod.
	if role := p.Role(chief); role != nil && (role.Pods > 0 || hasServers(p)) {
		p.Leader = role
	}
	p.RefuseNumProcPerNode("one TensorFlow process uses all of a pod's devices; remove it")
	p.WarnOfCPUImage("tensorflow/tensorflow", "name an image whose tag ends in -gpu")
	isTask := false
	for _, task := range tasks(p) {
		isTask = isTask || task.role == p.Trainer
		p.ReserveEnv(task.role, "remove it", configEnv)
		if task.kind != chief && task.kind != evaluator {
			continue
		}
		if task.role.Pods > 1 || task.role == p.Sized && p.MaxNodes() > 1 {
			p.Refuse(p.SizePath(task.role), "TensorFlow allows only one %s; give role %q 1 pod", task.kind, task.role.Name)
		}
	}
	if !isTask && p.Trainer.Pods > 0 {
		p.Refuse(p.RolePath(p.Trainer).Child("name"), "the trainer role %q is no TensorFlow task; make role %q the trainer", p.Trainer.Name, worker)
	}
}

// Build implements framework.Plugin. No pod waits for its peers' names, because gRPC keeps looking them up.
func (Plugin) Build(b *framework.Builder) {
	p := b.Plan
	if p.Framework != name {
		return
	}
	var lists []string
	largest, port := p.Trainer, p.Port(defaultPort)
	for _, task := range tasks(p) {
		// An evaluator only reads checkpoints. Were it listed, the others would wait for it to join.
		if task.kind == evaluator {
			continue
		}
		if b.Pods(task.role) > b.Pods(largest) {
			largest = task.role
		}
		// No entry is shorter than the first, so a list that is far too long is refused before it is made.
		if !b.FitsEnv(task.role, configEnv, len(b.Host(task.role, 0))*int(b.Pods(task.role))) {
			return
		}
		// DNS names hold nothing that JSON escapes.
		lists = append(lists, fmt.Sprintf(`%q:["%s"]`, task.kind, strings.Join(b.Hosts(task.role, ":"+strconv.Itoa(int(port))), `","`)))
	}
	for _, task := range tasks(p) {
		config := fmt.Sprintf(`{"cluster":{%s},"task":{"type":%q,"index":%s}}`, strings.Join(lists, ","), task.kind, framework.OwnIndex)
		if !b.FitsEnv(largest, configEnv, len(config)) {
			return
		}
		main := b.Main(task.role)
		framework.AddPort(main, port)
		framework.SetEnv(main, framework.Env(configEnv, config))
		if hasServers(p) {
			// The chief then hears at once that a worker is gone, and gives its steps to the others.
			framework.DefaultEnv(main, framework.Env("GRPC_FAIL_FAST", "use_caller"))
		}
	}
}

// tasks returns the roles that TensorFlow knows and that have pods. In a runtime with no role named
// worker, a trainer role of any other name holds the workers.
func tasks(p *plan.Plan) []task {
	var found []task
	for _, role := range p.TrainingRoles() {
		if slices.Contains([]string{chief, worker, ps, evaluator}, role.Name) {
			found = append(found, task{role.Name, role})
		} else if role == p.Trainer && p.Role(worker) == nil {
			found = append(found, task{worker, role})
		}
	}
	return found
}

func hasServers(p *plan.Plan) bool { return p.Role(ps) != nil && p.Role(ps).Pods > 0 }
