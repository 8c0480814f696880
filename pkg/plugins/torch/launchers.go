package torch

import (
	_ "embed"
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	"github.com/trainyard-dev/trainyard/pkg/plugins/internal/sitecustomize"
)

// Only torchrun reads PET_*, and a command such as `bash run.sh` doesn't show its launcher. So a job of several pods
// also gets the variables that other programs read, and a sitecustomize.py for what no variable can say.

var (
	//go:embed sitecustomize.py
	sitecustomizeSource string
	//go:embed worker-python.sh
	workerPythonSource string
)

// joinEnv is "false" in a job whose pods are not meant to train together.
const joinEnv = "TRAININGJOB_JOIN_GROUP"

// PyTorch parses this variable by the time it makes an optimizer.
var guard = sitecustomize.Guard("TORCHDYNAMO_REPRO_LEVEL")

var (
	torchrunName = regexp.MustCompile(`\btorchrun\b|torch\.distributed\.(run|launch)`)
	// With these flags torchrun doesn't start its workers through PYTHON_EXEC.
	skipsPythonExec = regexp.MustCompile(`--(no[-_]python|run[-_]path)\b`)
)

// joins reports whether the job can have several pods, which have to form one group.
func joins(p *plan.Plan) bool {
	optOut := plan.LiteralEnv(p.Trainer.Main(), joinEnv)
	// A job that isn't elastic keeps its size through an edit of numNodes.
	return max(p.MaxNodes(), p.Job.Status.DesiredNodes) > 1 && (optOut == nil || optOut.Value != "false")
}

// groupEnv is what init_process_group, Accelerate and Lightning read when no launcher has started them.
func groupEnv(b *framework.Builder) []corev1.EnvVar {
	trainer := b.Plan.Trainer
	nodes := strconv.Itoa(int(b.Pods(trainer)))
	env := []corev1.EnvVar{
		framework.Env("MASTER_ADDR", b.Host(trainer, 0)),
		framework.Env("MASTER_PORT", strconv.Itoa(int(port(b.Plan)))),
		framework.IndexEnv("NODE_RANK", trainer),
		framework.Env("PL_TRAINER_NUM_NODES", nodes),
	}
	count, oneDevice := processes(b.Plan), trainer.Devices().Count() == 1
	if count != "1" && (count != everyGPU || !oneDevice) {
		return env
	}
	env = append(env, framework.IndexEnv("RANK", trainer), framework.Env("WORLD_SIZE", nodes))
	// With LOCAL_RANK set, Lightning starts no more processes, though on CPUs the script may ask for some.
	if oneDevice {
		env = append(env, framework.Env("LOCAL_RANK", "0"))
	}
	return env
}

// setDefaults sets the variables that the main container gets neither from env nor from envFrom. An entry of env
// would beat envFrom, so there the values that all pods share go in a ConfigMap, which is listed first.
func setDefaults(b *framework.Builder, env ...corev1.EnvVar) {
	main, shared := b.Main(b.Plan.Trainer), map[string]string{}
	for _, variable := range env {
		if len(main.EnvFrom) > 0 && variable.ValueFrom == nil {
			shared[variable.Name] = variable.Value
		} else {
			framework.DefaultEnv(main, variable)
		}
	}
	if len(shared) > 0 {
		source := &corev1.ConfigMapEnvSource{LocalObjectReference: b.AddConfigMap("torch-defaults", shared)}
		main.EnvFrom = slices.Insert(main.EnvFrom, 0, corev1.EnvFromSource{ConfigMapRef: source})
	}
}

// addSitecustomize makes no exception for torchrun: it starts processes on every pod, but whether they join a group is
// up to the script.
func addSitecustomize(b *framework.Builder) {
	const workerPython = "worker-python.sh"
	trainer := b.Plan.Trainer
	defaults := []corev1.EnvVar{framework.Env("PYTHON_EXEC", sitecustomize.Folder+"/"+workerPython)}
	// torchrun itself may miss the file, since its workers won't.
	if main := trainer.Main(); !plan.CommandMatches(main, torchrunName) || plan.CommandMatches(main, skipsPythonExec) {
		defaults = append(defaults, guard)
	}
	files := sitecustomize.Files{Source: sitecustomizeSource, Scripts: map[string]string{workerPython: workerPythonSource}}
	sitecustomize.Add(b, trainer, files, defaults...)
}
