package torch

import (
	_ "embed"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Only torchrun reads PET_*, and a command such as `bash run.sh` doesn't show its launcher. So a job of several pods
// also gets the variables that other programs read, and a sitecustomize.py for what no variable can say.

//go:embed sitecustomize.py
var sitecustomize string

const (
	// joinEnv is "false" in a job whose pods are not meant to train together.
	joinEnv       = "TRAININGJOB_JOIN_GROUP"
	pythonPathEnv = "PYTHONPATH"

	pythonVolume = "trainyard-python"
	pythonFolder = "/etc/trainyard/python"
)

// A PYTHONPATH in the pod's spec would hide the image's, so these add the folder to it and then exec the command.
const (
	shellPrelude  = `export PYTHONPATH="` + pythonFolder + `${PYTHONPATH:+:$PYTHONPATH}"; exec "$@"`
	pythonPrelude = `import os, sys; ` +
		`os.environ["PYTHONPATH"] = ":".join(filter(None, ["` + pythonFolder + `", os.getenv("PYTHONPATH")])); ` +
		`os.execvp(sys.argv[1], sys.argv[1:])`
)

var (
	python         = regexp.MustCompile(`^python[0-9.]*$`)
	readPythonPath = regexp.MustCompile(`\$[{(]?PYTHONPATH\b`)
)

// joins reports whether the job can have several pods, which have to form one group.
func joins(p *plan.Plan) bool {
	optOut := literalEnv(p.Trainer.Main(), joinEnv)
	// A job that isn't elastic keeps its size through an edit of numNodes.
	return max(p.MaxNodes(), p.Job.Status.DesiredNodes) > 1 && (optOut == nil || optOut.Value != "false")
}

// warnIfUnchecked names the jobs in which Python won't find sitecustomize.py.
func warnIfUnchecked(p *plan.Plan) {
	const risk = "a program that isn't started with torchrun may train alone in each pod"
	main, field := p.Trainer.Main(), plan.JobPath("trainer", "command")
	line := strings.Join(slices.Concat(main.Command, main.Args), " ")
	switch ownProgram := p.TrainerSpec().Image != nil || len(main.Args) > 0; {
	case p.Abstract || !joins(p):
	case len(main.Command) == 0 && ownProgram && literalEnv(main, pythonPathEnv) == nil:
		p.Warn(field, "is not set, so %s; write out the image's entrypoint", risk)
	case strings.Contains(line, pythonPathEnv+"=") && !readPythonPath.MatchString(line):
		p.Warn(field, "replaces PYTHONPATH, so %s; add to it, as in PYTHONPATH=/app:$PYTHONPATH", risk)
	}
}

// groupEnv is what init_process_group, Accelerate and Lightning read when no launcher has started them.
func groupEnv(b *framework.Builder) []corev1.EnvVar {
	trainer := b.Plan.Trainer
	nodes := strconv.Itoa(int(b.Pods(trainer)))
	env := []corev1.EnvVar{
		framework.Env("MASTER_ADDR", b.Host(trainer, 0)),
		framework.Env("MASTER_PORT", strconv.Itoa(port)),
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
		source := &corev1.ConfigMapEnvSource{LocalObjectReference: addConfigMap(b, "torch-defaults", shared)}
		main.EnvFrom = slices.Insert(main.EnvFrom, 0, corev1.EnvFromSource{ConfigMapRef: source})
	}
}

// needsSitecustomize is false where there is no way to add to PYTHONPATH. torchrun is no exception: it starts
// processes on every pod, but whether they join a group is up to the script.
func needsSitecustomize(p *plan.Plan) bool {
	main := p.Trainer.Main()
	return joins(p) && (len(main.Command) > 0 || literalEnv(main, pythonPathEnv) != nil)
}

func addSitecustomize(b *framework.Builder) {
	trainer := b.Plan.Trainer
	pod, main := &b.Pod(trainer).Spec, b.Main(trainer)
	if slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == pythonVolume }) ||
		path.Clean(plan.MountOf(main, pythonFolder).MountPath) == pythonFolder {
		b.Refuse(b.Plan.RolePath(trainer), "needs a volume %q at %s, and role %q uses that name or that folder; move its own", pythonVolume, pythonFolder, trainer.Name)
	}
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: pythonVolume, VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
		LocalObjectReference: addConfigMap(b, "torch-python", map[string]string{"sitecustomize.py": sitecustomize}),
	}}})
	main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: pythonVolume, MountPath: pythonFolder, ReadOnly: true})

	if own := literalEnv(main, pythonPathEnv); own != nil {
		own.Value = strings.TrimSuffix(pythonFolder+":"+own.Value, ":")
	} else {
		main.Command = slices.Concat(prelude(main.Command[0]), main.Command)
	}
}

// prelude uses an interpreter that the program itself needs, where that is known, since an image may have no shell.
func prelude(program string) []string {
	switch base := path.Base(program); {
	case python.MatchString(base):
		return []string{program, "-c", pythonPrelude}
	case program == "accelerate" || program == "deepspeed" || program == "torchrun":
		return []string{"python3", "-c", pythonPrelude}
	case base == "sh" || base == "bash":
		return []string{program, "-c", shellPrelude, base}
	}
	return []string{"sh", "-c", shellPrelude, "sh"}
}

func addConfigMap(b *framework.Builder, suffix string, data map[string]string) corev1.LocalObjectReference {
	name := b.Plan.Job.Name + "-" + suffix
	b.AddCompanion(framework.Companion{Lifetime: framework.OfAttempt, Object: &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Data:       data,
	}})
	return corev1.LocalObjectReference{Name: name}
}

// literalEnv returns the entry that counts for a variable, if it has its value written out.
func literalEnv(container *corev1.Container, name string) *corev1.EnvVar {
	for i, variable := range slices.Backward(container.Env) {
		if variable.Name == name {
			if variable.ValueFrom != nil {
				return nil
			}
			return &container.Env[i]
		}
	}
	return nil
}
