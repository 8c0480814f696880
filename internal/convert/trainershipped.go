package convert

import (
	"cmp"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/manifest"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const kubeflowsRegistry = "ghcr.io/kubeflow/trainer/"

// kubeflowsRuntimes are those that Kubeflow ships or shipped. For each, one of Trainyard's has the same roles, framework and user,
// and program is what a job needs besides. Kubeflow's mpi-distributed was last in Trainer 2.0.
var kubeflowsRuntimes = map[string]struct {
	ours    string
	program api.Program
}{
	"torch-distributed":     {ours: "torch-distributed"},
	"jax-distributed":       {ours: "jax-distributed"},
	"deepspeed-distributed": {ours: "deepspeed-distributed"},
	"xgboost-distributed":   {"xgboost-distributed", api.Program{Image: new(kubeflowsRegistry + "xgboost-runtime:v2.4.0")}},
	"mlx-distributed":       {"deepspeed-distributed", api.Program{Image: new(kubeflowsRegistry + "mlx-runtime:v2.4.0")}},
	"mpi-distributed": {"deepspeed-distributed", api.Program{
		Image: new("mpioperator/mpi-pi:openmpi"), Command: []string{"mpirun"}, Args: []string{"/home/mpiuser/pi"},
	}},
}

var runtimeNamePath = specPath.Child("runtimeRef", "name")

// avoidShippedName renames a runtime that would replace one of Trainyard's, until the next upgrade put that back.
func avoidShippedName(kind, name string) string {
	if kind == api.ClusterTrainingRuntimeKind && manifest.ShippedRuntimes()[name] != nil {
		return "kubeflow-" + name
	}
	return name
}

func (j *jobConversion) findRuntime() {
	ref := &j.Spec.RuntimeRef
	j.runtimeName = ref.Name
	key := keyOf(ptr.Deref(ref.Kind, ""), j.Namespace, ref.Name)
	given := j.trainer.find(key)
	_, ofKubeflow := kubeflowsRuntimes[ref.Name]
	switch {
	case given == nil && ofKubeflow && key.kind == api.ClusterTrainingRuntimeKind:
		j.useShippedRuntime()
	case given == nil:
		ref.Name = avoidShippedName(key.kind, ref.Name)
	case !given.ours:
		j.runtime, ref.Name = given.read(), avoidShippedName(key.kind, ref.Name)
	}
}

// useShippedRuntime writes into the job what a converted runtime would have.
func (j *jobConversion) useShippedRuntime() {
	name, trainer := j.runtimeName, j.trainerSpec()
	standIn := kubeflowsRuntimes[name]
	j.Spec.RuntimeRef.Name, j.onShipped = standIn.ours, true
	j.runtime = &oldRuntime{TrainingRuntime: api.TrainingRuntime{Spec: manifest.ShippedRuntimes()[standIn.ours].Spec}}
	j.runtime.roles = rolesOf(&j.runtime.Spec)

	trainer.Image = cmp.Or(trainer.Image, standIn.program.Image)
	if trainer.Command == nil {
		trainer.Command = standIn.program.Command
	}
	if trainer.Args == nil {
		trainer.Args = standIn.program.Args
	}
	setsAlone := slices.ContainsFunc(trainer.Env, func(variable corev1.EnvVar) bool { return variable.Name == aloneEnv.Name })
	if j.runtime.policy().Torch != nil && j.nodes() > 1 && !setsAlone {
		trainer.Env = append(trainer.Env, aloneEnv)
	}
	policy := cmp.Or(j.Spec.RunPolicy, &api.RunPolicy{})
	// The kubelet restarted a failed container alone, up to a Job's default backoffLimit.
	policy.Restart = cmp.Or(policy.Restart, limited(api.RestartAlways, api.ScopePod, new(int32(6))))
	policy.KeepSubdomain = cmp.Or(policy.KeepSubdomain, new(true))
	settings := lo.Map(trainer.Env, func(variable corev1.EnvVar, _ int) string { return "\n" + variable.Name + "=" + variable.Value })
	if launcherRetries.MatchString(strings.Join(slices.Concat(trainer.Command, trainer.Args, settings), " ")) {
		policy.Agent = new(api.AgentDisabled)
		j.warn(trainerPath, "runs without Trainyard's agent, which would count the crashes that torchrun retries against the restart policy")
	}
	j.Spec.RunPolicy = policy

	main, _ := j.runtime.trainers()[0].main()
	j.warn(runtimeNamePath, "is taken to be %s as Kubeflow ships it, and the job runs on Trainyard's %s with the image %s; if your cluster's differs, %s",
		name, standIn.ours, ptr.Deref(trainer.Image, main.Image), addRuntime(api.ClusterTrainingRuntimeKind, name))
}
