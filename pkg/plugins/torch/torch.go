// Package torch wires the trainer role for torchrun, which reads the default of each flag from PET_<FLAG>, and
// through those variables for PyTorch's other launchers.
package torch

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	name        = "torch"
	defaultPort = 29500
	confEnv     = "PET_RDZV_CONF"
	// staticConf has torchrun wait a day for a pod that has no node yet. Its own limit is 15 minutes.
	staticConf = "timeout=86400"
	// everyGPU fails where CUDA finds none. With "auto", torchrun would start a worker for each of the machine's cores.
	everyGPU = "gpu"
)

// torchrun exits 1 whatever its worker did, and tells the worker's code only in the report that ends its log.
var workerExit = regexp.MustCompile(`(?s)Root Cause \(first observed failure\):.*?exitcode\s*:\s*(-?\d+)`)

// Plugin serves runtimes that set mlPolicy.torch.
type Plugin struct{}

// Shape implements framework.Plugin.
func (Plugin) Shape(p *plan.Plan) {
	if p.MLPolicy().Torch == nil || !p.UseFramework(name) {
		return
	}
	trainer := p.Trainer
	trainer.WorkerExit = workerExit
	trainer.Regroups, trainer.HostsRendezvous = p.Elastic.Enabled(), true

	p.ReserveEnv(trainer, "use spec.trainer.numNodes", "PET_NNODES")
	p.ReserveEnv(trainer, "use spec.trainer.numProcPerNode", "PET_NPROC_PER_NODE")
	p.ReserveEnv(trainer, "remove it", "PET_NODE_RANK", "PET_MASTER_ADDR")
	p.ReserveEnv(trainer, "remove it, and set mlPolicy.torch.port in the runtime", "PET_MASTER_PORT")
	if trainer.Regroups {
		p.ReserveEnv(trainer, "remove it", "PET_RDZV_BACKEND", "PET_RDZV_ENDPOINT", "PET_RDZV_ID", "PET_LOCAL_ADDR", hostsEnv)
		if slices.ContainsFunc(trainer.Main().Env, func(e corev1.EnvVar) bool { return e.Name == confEnv && e.ValueFrom != nil }) {
			p.ReserveEnv(trainer, "give it a value, which is added to Trainyard's, instead of valueFrom", confEnv)
		}
	}
	if command := trainer.Main().Command; slices.Equal(command, []string{"tune", "run"}) {
		p.Refuse(plan.JobPath("trainer", "command"), "only Kubeflow Trainer completes a bare `tune run`; add the recipe and its --config to the command")
	}
	for i, target := range targets(p) {
		path := p.RuntimePath("mlPolicy", name, "envInjection", "targets").Index(i)
		role := p.Role(target.JobName)
		if role == nil {
			p.RefuseUnknownRole(path.Child("jobName"), target.JobName)
			continue
		}
		for j, container := range target.ContainerNames {
			if plan.ContainerNamed(&role.Pod().Spec, container) == nil {
				p.RefuseUnknownContainer(path.Child("containerNames").Index(j), role, container, slices.Concat(role.Pod().Spec.InitContainers, role.Pod().Spec.Containers))
			}
		}
	}
}

// Watches implements framework.Watcher.
func (Plugin) Watches(p *plan.Plan) []schema.GroupVersionKind {
	if p.Framework != name || p.Trainer == nil || !joins(p) && len(p.Trainer.Main().EnvFrom) == 0 {
		return nil
	}
	return []schema.GroupVersionKind{corev1.SchemeGroupVersion.WithKind("ConfigMap")}
}

// Build implements framework.Plugin.
func (Plugin) Build(b *framework.Builder) {
	if b.Plan.Framework != name {
		return
	}
	wire := wireStatic
	if b.Plan.Trainer.Regroups {
		wire = wireElastic
	}
	main := b.Main(b.Plan.Trainer)
	framework.AddPort(main, port(b.Plan))
	wire(b, main)
	elastic, several := b.Plan.Trainer.Regroups, b.Pods(b.Plan.Trainer) > 1
	if several && !elastic {
		wireFixedGroup(b)
	}
	if (several || elastic) && joins(b.Plan) {
		addSitecustomize(b)
	}
	for _, target := range targets(b.Plan) {
		if role := b.Plan.Role(target.JobName); b.Pods(role) > 0 {
			for _, name := range target.ContainerNames {
				if container := plan.ContainerNamed(&b.Pod(role).Spec, name); container != main {
					wire(b, container)
				}
			}
		}
	}
}

func wireStatic(b *framework.Builder, container *corev1.Container) {
	trainer := b.Plan.Trainer
	framework.SetEnv(container,
		framework.Env("PET_NNODES", strconv.Itoa(int(b.Pods(trainer)))),
		framework.Env("PET_NPROC_PER_NODE", processes(b.Plan)),
		framework.IndexEnv("PET_NODE_RANK", trainer),
		framework.Env("PET_MASTER_ADDR", b.Host(trainer, 0)),
		framework.Env("PET_MASTER_PORT", fmt.Sprint(port(b.Plan))),
	)
}

func wireFixedGroup(b *framework.Builder) {
	defaults := []corev1.EnvVar{framework.Env(confEnv, staticConf)}
	// Of two values for a key, the later counts.
	if own := plan.LiteralEnv(b.Main(b.Plan.Trainer), confEnv); own != nil {
		own.Value = strings.TrimSuffix(staticConf+","+own.Value, ",")
	}
	if joins(b.Plan) {
		defaults = append(defaults, groupEnv(b)...)
	}
	setDefaults(b, defaults...)
}

// hostsEnv is "true" on the pod that hosts the rendezvous. torchrun would otherwise find that out by
// resolving the endpoint, once, which fails if the pod's own name is not in DNS yet.
const hostsEnv = "TRAININGJOB_RENDEZVOUS_HOST"

func wireElastic(b *framework.Builder, container *corev1.Container) {
	p := b.Plan
	// Every heartbeat rewrites the whole group's state, so only a small group can afford tight timers.
	const smallGroup = 16
	timers := "last_call_timeout=15,keep_alive_interval=5,keep_alive_max_attempt=4"
	if p.Elastic.Max <= smallGroup {
		timers = "last_call_timeout=3,keep_alive_interval=2,keep_alive_max_attempt=4"
	}
	// The long waits allow for a peer that is still pulling its image. Of two values for a key, the later counts.
	conf := []string{timers, "read_timeout=900,join_timeout=1800"}
	for _, variable := range container.Env {
		if variable.Name == confEnv && variable.Value != "" {
			conf = append(conf, variable.Value)
		}
	}
	least, most := p.Elastic.Min, p.Elastic.Max
	if b.Attempt.Start > 0 {
		// A rendezvous that is full waits for no last call. Further pods come in by another restart in place.
		least, most = min(least, b.Pods(p.Trainer)), b.Pods(p.Trainer)
	}
	framework.SetEnv(container,
		framework.Env("PET_NNODES", fmt.Sprintf("%d:%d", least, most)),
		framework.Env("PET_NPROC_PER_NODE", processes(p)),
		framework.Env("PET_RDZV_BACKEND", "c10d"),
		framework.Env("PET_RDZV_ENDPOINT", fmt.Sprintf("%s:%d", b.Host(p.Trainer, 0), port(p))),
		framework.Env("PET_RDZV_ID", fmt.Sprintf("%s-%d", p.Job.Name, b.Attempt.Number)),
		framework.AnnotationEnv(hostsEnv, plan.FirstAnnotation),
		framework.Env(confEnv, strings.Join(append(conf, "is_host=$("+hostsEnv+")"), ",")),
		framework.Env("PET_LOCAL_ADDR", framework.OwnHost),
	)
	defaults := []corev1.EnvVar{
		// Each node that leaves costs every survivor one of these.
		framework.Env("PET_MAX_RESTARTS", "100"),
		// With a shared store, a node that joins later waits for an address that nobody publishes again.
		framework.Env("TORCH_DISABLE_SHARE_RDZV_TCP_STORE", "1"),
	}
	if container == b.Main(p.Trainer) {
		setDefaults(b, defaults...)
	} else {
		framework.DefaultEnv(container, defaults...)
	}
}

// processes is the number of processes in a pod. torchrun counts CUDA's GPUs itself, and so sees exactly
// those that it can use.
func processes(p *plan.Plan) string {
	devices, ofRuntime := p.Trainer.Devices(), ptr.Deref(p.MLPolicy().Torch.NumProcPerNode, intstr.FromString("auto"))
	switch explicit := p.TrainerSpec().NumProcPerNode; {
	case explicit != nil:
		return strconv.Itoa(int(*explicit))
	case ofRuntime.Type == intstr.Int, ofRuntime.StrVal == everyGPU:
		return ofRuntime.String()
	case ofRuntime.StrVal == "cpu":
		return strconv.Itoa(int(p.Trainer.CPUs()))
	case devices.CUDA:
		return everyGPU
	case devices.Count() > 0:
		return strconv.Itoa(int(devices.Count()))
	case devices.Claimed:
		return everyGPU
	}
	return strconv.Itoa(int(p.Trainer.CPUs()))
}

func port(p *plan.Plan) int32 { return ptr.Deref(p.MLPolicy().Torch.Port, p.Port(defaultPort)) }

func targets(p *plan.Plan) []api.EnvInjectionTarget {
	return ptr.Deref(p.MLPolicy().Torch.EnvInjection, api.EnvInjection{}).Targets
}
