package convert

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

var (
	jobSetPath = specPath.Child("template", "spec")
	policyPath = specPath.Child("mlPolicy")
)

// oldRuntime is a runtime of either kind, as Trainer understood it.
type oldRuntime struct {
	api.TrainingRuntime
	roles []oldRole
	// before22 means that it has a field which Trainer 2.2 removed.
	before22 bool
	// unusedMPI means that it had an MPI policy which reached no container. Spec no longer has it.
	unusedMPI bool
}

// oldRole is one of its replicated jobs.
type oldRole struct {
	*jobset.ReplicatedJob
	path *field.Path
}

func (r oldRole) step() string                 { return r.Template.Labels[api.StepLabel] }
func (r oldRole) pod() *corev1.PodTemplateSpec { return &r.Template.Spec.Template }
func (r oldRole) podPath() *field.Path         { return r.path.Child("template", "spec", "template", "spec") }

// main returns the role's main container, and its path. A role with none is refused when the result is checked.
func (r oldRole) main() (*corev1.Container, *field.Path) {
	containers := r.pod().Spec.Containers
	if len(containers) == 0 {
		return &corev1.Container{}, r.podPath()
	}
	main := plan.MainContainer(&r.pod().Spec)
	return main, r.podPath().Child("containers").Index(slices.Index(lo.ToSlicePtr(containers), main))
}

func rolesOf(spec *api.TrainingRuntimeSpec) []oldRole {
	return lo.Map(lo.ToSlicePtr(spec.Template.Spec.ReplicatedJobs), func(job *jobset.ReplicatedJob, i int) oldRole {
		return oldRole{job, jobSetPath.Child("replicatedJobs").Index(i)}
	})
}

func (r *oldRuntime) policy() *api.MLPolicy { return cmp.Or(r.Spec.MLPolicy, &api.MLPolicy{}) }

func (r *oldRuntime) role(name string) (oldRole, bool) {
	return lo.Find(r.roles, func(role oldRole) bool { return role.Name == name })
}

// trainers returns the roles that got a job's command. Trainer allowed any number.
func (r *oldRuntime) trainers() []oldRole {
	return lo.Filter(r.roles, func(role oldRole, _ int) bool { return role.step() == api.StepTrainer })
}

// pods is the size of a role in a job that gives none.
func (r *oldRuntime) pods(role oldRole) int32 {
	if role.step() == api.StepTrainer && r.Spec.MLPolicy != nil {
		return ptr.Deref(r.policy().NumNodes, 1)
	}
	return int32(min(int64(max(ptr.Deref(role.Template.Spec.Parallelism, 1), 1))*int64(max(role.Replicas, 1)), unlimited-1))
}

// readRuntime returns nil for a runtime that has faults.
func (c *conversion) readRuntime() *oldRuntime {
	old := &oldRuntime{}
	policy, template := mapAt(c.source.Object, "spec", "mlPolicy"), mapAt(c.source.Object, "spec", "template", "spec")
	torch := mapAt(policy, "torch")
	old.before22 = torch["numProcPerNode"] != nil || torch["elasticPolicy"] != nil
	c.drop(policyPath.Child("torch"), "Trainer never read it; for an elastic job, use runPolicy.elastic", map[string]bool{"elasticPolicy": torch["elasticPolicy"] != nil})
	delete(torch, "elasticPolicy")
	unquoteProcessCount(torch)
	// These values meant the same as none.
	for _, unset := range []struct {
		in    map[string]any
		name  string
		value any
	}{{torch, "numProcPerNode", "auto"}, {policy, "numNodes", int64(0)}, {mapAt(policy, "mpi"), "mpiImplementation", ""}} {
		if unset.in[unset.name] == unset.value {
			delete(unset.in, unset.name)
		}
	}
	// Trainer 2.4 has these from a later JobSet than Trainyard needs.
	if template["scheduling"] != nil {
		c.faults.Add(jobSetPath.Child("scheduling"), "is not supported; use spec.podGroupPolicy for gang scheduling")
	}
	if seconds, set := template["activeDeadlineSeconds"].(int64); set && (seconds < 1 || seconds > unlimited) {
		c.faults.Add(jobSetPath.Child("activeDeadlineSeconds"), "is %d; make it at least 1, and at most %d", seconds, unlimited)
	} else if set {
		// This fails only under a runPolicy that is no object, which the schema check reports.
		_ = unstructured.SetNestedField(c.source.Object, seconds, "spec", "runPolicy", "timeLimitSeconds")
	}
	if _, set := template["activeDeadlineSeconds"].(int64); set {
		delete(template, "activeDeadlineSeconds")
	}
	delete(template, "scheduling")

	if !c.readTrainer(&old.TrainingRuntime) {
		return nil
	}
	old.roles = rolesOf(&old.Spec)
	for _, role := range old.roles {
		if step, set := role.Template.Labels[oldStepLabel]; set {
			role.Template.Labels[api.StepLabel] = step
		}
	}
	c.dropUnusedMPI(old)
	return old
}

// unquoteProcessCount reads "4" as 4. Before Trainer 2.2 the field also took a string.
func unquoteProcessCount(in map[string]any) {
	text, _ := in["numProcPerNode"].(string)
	if count, err := strconv.ParseInt(text, 10, 32); err == nil {
		in["numProcPerNode"] = count
	}
}

func trainerRuntime(c *conversion) {
	old := c.readRuntime()
	if old == nil {
		return
	}
	given := c.trainer.runtimes[keyOf(old.Kind, old.Namespace, old.Name)]
	r := runtimeConversion{conversion: c, oldRuntime: old, hasJobs: given != nil && given.hasJobs}
	if name := avoidShippedName(r.Kind, r.Name); name != r.Name {
		c.warn(field.NewPath("metadata", "name"), "becomes %s, here and in the jobs that are converted with it, since the name is that of one of Trainyard's own", name)
		r.Name = name
	}
	r.keepDefaults()
	r.keepNames()
	r.removeQueueLabels()
	r.keepInitializers()
	r.checkContainers()
	if r.policy().MPI != nil {
		r.wireMPI()
	} else {
		r.wireTrainer()
	}
	c.emitTrainer(&r.TrainingRuntime, samePaths())
	// A reader would take an empty failurePolicy for litter.
	for _, result := range c.results {
		if policy := mapAt(result.Object, "spec", "template", "spec", "failurePolicy"); policy != nil && len(policy) == 0 {
			policy["maxRestarts"] = int64(0)
		}
	}
}

// runtimeConversion edits a runtime in place.
type runtimeConversion struct {
	*conversion
	*oldRuntime
	// hasJobs means that the input has a job of this runtime.
	hasJobs bool
}

// keepDefaults writes out the defaults of Trainer and JobSet that are not Trainyard's.
func (r runtimeConversion) keepDefaults() {
	template := &r.Spec.Template.Spec
	r.Spec.RunPolicy = cmp.Or(r.Spec.RunPolicy, &api.RunPolicy{})
	// Without a failurePolicy Trainyard would take over the restarts. This one is JobSet's default, and restarts nothing.
	template.FailurePolicy = cmp.Or(template.FailurePolicy, &jobset.FailurePolicy{})
	// A claim that was kept would hand its files to the next job of the same name.
	for i := range template.VolumeClaimPolicies {
		policy := &template.VolumeClaimPolicies[i]
		policy.RetentionPolicy = cmp.Or(policy.RetentionPolicy, &jobset.VolumeRetentionPolicy{})
		policy.RetentionPolicy.WhenDeleted = cmp.Or(policy.RetentionPolicy.WhenDeleted, new(jobset.RetentionPolicyDelete))
	}
	// Trainer named no scheduler, so Coscheduling was built into the default one.
	named := slices.ContainsFunc(r.roles, func(role oldRole) bool { return role.pod().Spec.SchedulerName != "" })
	if gang := r.Spec.PodGroupPolicy; gang != nil && gang.Coscheduling != nil && !named {
		r.Spec.RunPolicy.SchedulerName = cmp.Or(r.Spec.RunPolicy.SchedulerName, new(corev1.DefaultSchedulerName))
	}
	for _, role := range r.roles {
		if !r.trainer.namesStepLabel {
			delete(role.Template.Labels, oldStepLabel)
		}
		// mlPolicy sized the trainer, even where it had no numNodes.
		if job := &role.Template.Spec; role.step() == api.StepTrainer && r.Spec.MLPolicy != nil {
			r.drop(role.path.Child("template", "spec"), "Trainer replaced it with numNodes", map[string]bool{"parallelism": ptr.Deref(job.Parallelism, 1) != 1})
			job.Parallelism, job.Completions = nil, nil
		}
	}
}

// keepNames gives every pod the DNS name that it had. A script in the image may build such names, where no converter sees it.
func (r runtimeConversion) keepNames() {
	r.Spec.RunPolicy.KeepSubdomain = cmp.Or(r.Spec.RunPolicy.KeepSubdomain, new(true))
	const why = "every pod has an index and a DNS name here, from its start"
	if network := r.Spec.Template.Spec.Network; network != nil {
		if !ptr.Deref(network.EnableDNSHostnames, true) {
			r.warn(jobSetPath.Child("network", "enableDNSHostnames"), "is left out: %s", why)
			network.EnableDNSHostnames = nil
		}
		// These frameworks' pods wait for each other's names before they are ready.
		if !ptr.Deref(network.PublishNotReadyAddresses, true) && (r.policy().MPI != nil || r.policy().XGBoost != nil) {
			r.warn(jobSetPath.Child("network", "publishNotReadyAddresses"), "is left out: %s", why)
			network.PublishNotReadyAddresses = nil
		}
	}
	for _, role := range r.roles {
		if job := &role.Template.Spec; ptr.Deref(job.CompletionMode, "") == batchv1.NonIndexedCompletion {
			r.warn(role.path.Child("template", "spec", "completionMode"), "is left out: %s", why)
			job.CompletionMode = nil
		}
	}
}

// keepInitializers is for the initializer roles that Trainyard's plugin would treat differently.
func (r runtimeConversion) keepInitializers() {
	const uriEnv, kubeflowsImages = "STORAGE_URI", "kubeflow/trainer/"
	isInitializer := func(role oldRole) bool { return role.step() == api.StepDataset || role.step() == api.StepModel }
	for _, role := range lo.Filter(r.roles, func(role oldRole, _ int) bool { return isInitializer(role) }) {
		main, path := role.main()
		for i, dependency := range role.DependsOn {
			if other, found := r.role(dependency.Name); found && !isInitializer(other) {
				r.faults.Add(role.path.Child("dependsOn").Index(i), "initializers run first here, so one can't wait for role %q; "+
					"move that role's work to an init container of this one, and remove both the role and this entry", other.Name)
			}
		}
		if uri := plan.LiteralEnv(main, uriEnv); uri != nil && strings.HasPrefix(uri.Value, "cache://") {
			r.faults.Add(path.Child("env"), "%s is %q, and Kubeflow's data cache is not supported; name the data's own location", uriEnv, uri.Value)
		}
		// With nothing to download it would be left out. Kubeflow's own image would only have failed.
		own := !strings.Contains(main.Image, kubeflowsImages)
		if !plan.HasEnv(main, uriEnv) && main.Command == nil && main.Args == nil && (own || main.EnvFrom != nil) {
			main.Env = append(main.Env, corev1.EnvVar{Name: uriEnv, Value: lo.Ternary(main.EnvFrom != nil, "$("+uriEnv+")", "")})
		}
		// With nothing mounted where downloads go, the job would get a workspace, which hides every image's own /workspace.
		folder := plan.WorkspacePath + "/" + strings.TrimSuffix(role.step(), "-initializer")
		if own && len(main.VolumeMounts) > 0 && plan.MountOf(main, folder).Name == "" {
			const volume = "no-workspace"
			main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: folder})
			role.pod().Spec.Volumes = append(role.pod().Spec.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
		}
	}
}

// ourVariables are those that Trainyard overwrites in every container, and that Trainer left alone.
var ourVariables = []string{
	"TRAININGJOB_NAME", "TRAININGJOB_NAMESPACE", "TRAININGJOB_REPLICA_NAME", "TRAININGJOB_REPLICA_INDEX",
	"TRAININGJOB_REPLICA_RESTARTCOUNT", "TRAININGJOB_SERVICE", "TRAININGJOB_PORTS",
}

func (r runtimeConversion) checkContainers() {
	check := func(path *field.Path, containers []corev1.Container) {
		for i, container := range containers {
			r.refuseAPICalls(path.Index(i), container.Command, container.Args)
			for j, variable := range container.Env {
				if slices.Contains(ourVariables, variable.Name) {
					r.faults.Add(path.Index(i).Child("env").Index(j), "%s is set by Trainyard; choose another name", variable.Name)
				}
			}
		}
	}
	for _, role := range r.roles {
		check(role.podPath().Child("initContainers"), role.pod().Spec.InitContainers)
		check(role.podPath().Child("containers"), role.pod().Spec.Containers)
	}
}

// aloneEnv has Trainyard give PyTorch only torchrun's variables, as Trainer did, and let a program train without the other pods.
var aloneEnv = corev1.EnvVar{Name: "TRAININGJOB_JOIN_GROUP", Value: "false"}

// wireTrainer is for every framework but MPI.
func (r runtimeConversion) wireTrainer() {
	trainers, policy := r.trainers(), r.policy()
	if len(trainers) == 0 {
		// Flux is refused when the result is checked.
		if policy.Flux == nil {
			r.drop(specPath, noTrainerRole, map[string]bool{"mlPolicy": *policy != api.MLPolicy{}})
			r.Spec.MLPolicy = nil
		}
		return
	}
	for _, role := range trainers[1:] {
		r.shareProgram(role).Replicas = new(r.pods(role))
		delete(role.Template.Labels, api.StepLabel)
	}
	if policy.Torch == nil {
		return
	}
	if main, _ := trainers[0].main(); !plan.HasEnv(main, aloneEnv.Name) {
		main.Env = append(main.Env, aloneEnv)
	}
	// On the host's network Trainyard would draw a port for each job.
	if slices.ContainsFunc(r.roles, func(role oldRole) bool { return role.pod().Spec.HostNetwork }) {
		policy.Torch.Port = cmp.Or(policy.Torch.Port, new(int32(29500)))
	}
}

// shareProgram has a role run a job's command beside the trainer.
func (r runtimeConversion) shareProgram(role oldRole) *api.Role {
	entry := entryOf(&r.Spec.Roles, role.Name)
	entry.UseTrainer = new(true)
	return entry
}

// entryOf returns a role's entry in a list of roles, and adds one if there is none.
func entryOf(roles *[]api.Role, name string) *api.Role {
	i := slices.IndexFunc(*roles, func(role api.Role) bool { return role.Name == name })
	if i < 0 {
		i, *roles = len(*roles), append(*roles, api.Role{Name: name})
	}
	return &(*roles)[i]
}
