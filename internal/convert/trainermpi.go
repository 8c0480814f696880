package convert

import (
	"path"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Trainer's MPI plugin found its roles by these names, whichever had the trainer's label.
const launcherName, nodeName = "launcher", "node"

// Trainer and Trainyard give MPI's volumes the same names.
const mpiKeyVolume, mpiHostfileVolume = "mpi-ssh-auth", "mpi-hostfile"

// mpiRoles returns the launcher and the nodes, if this is an MPI runtime that has both.
func (r *oldRuntime) mpiRoles() (launcher, nodes oldRole, found bool) {
	launcher, hasLauncher := r.role(launcherName)
	if !hasLauncher {
		launcher, hasLauncher = lo.Find(r.trainers(), func(role oldRole) bool { return role.Name != nodeName })
	}
	nodes, hasNodes := r.role(nodeName)
	return launcher, nodes, hasLauncher && hasNodes && r.policy().MPI != nil
}

func (r *oldRuntime) launcherIsNode() bool {
	return r.policy().MPI != nil && ptr.Deref(r.policy().MPI.RunLauncherAsNode, false)
}

// dropUnusedMPI is for a runtime that brings its own keys and hostfile, which Trainyard's would hide. Trainer gave those
// only to a container named node, in a role of one of the two names.
func (c *conversion) dropUnusedMPI(old *oldRuntime) {
	wired := slices.ContainsFunc(old.roles, func(role oldRole) bool {
		main, _ := role.main()
		return main.Name == nodeName && (role.Name == launcherName || role.Name == nodeName)
	})
	if old.policy().MPI != nil && !wired && !c.namesMPIVolumes() {
		c.warn(policyPath.Child("mpi"), "is left out: Trainer gave no container a key or a hostfile, since none is named node in a role named launcher or node")
		old.Spec.MLPolicy.MPI, old.unusedMPI = nil, true
	}
}

func (c *conversion) namesMPIVolumes() bool {
	return holdsText(c.source.Object["spec"], mpiKeyVolume) || holdsText(c.source.Object["spec"], mpiHostfileVolume)
}

// sizeUnderUnusedMPI keeps the one effect that such a policy had: a job's numNodes sized the role named node, and no other.
func (j *jobConversion) sizeUnderUnusedMPI() {
	trainer := j.trainerSpec()
	if _, found := j.runtime.role(nodeName); found && trainer.NumNodes != nil {
		entryOf(&j.Spec.Roles, nodeName).Replicas = trainer.NumNodes
	} else {
		j.drop(trainerPath, "under MPI Trainer sized only a role named node", map[string]bool{"numNodes": trainer.NumNodes != nil})
	}
	trainer.NumNodes = nil
	if j.namesMPIVolumes() {
		j.faults.Add(specPath, "uses MPI's key or hostfile, which only roles named launcher and node get here; give those names to the runtime's roles, and the name node to their main containers")
	}
}

func (r runtimeConversion) wireMPI() {
	launcher, hasLauncher := r.role(launcherName)
	_, hasNodes := r.role(nodeName)
	alone := hasLauncher && !hasNodes && r.launcherIsNode()
	if alone {
		// Trainer let such a launcher run alone. Trainyard's plugin needs the other role, which has no pod in a job of one node.
		nodes := jobset.ReplicatedJob{Name: nodeName}
		nodes.Template.Spec.Template = *launcher.pod().DeepCopy()
		r.Spec.Template.Spec.ReplicatedJobs = append(r.Spec.Template.Spec.ReplicatedJobs, nodes)
		r.roles = rolesOf(&r.Spec)
	}
	launcher, nodes, found := r.mpiRoles()
	if !found {
		r.faults.Add(policyPath.Child("mpi"), "needs a role named launcher that runs mpirun and one named node that runs sshd, and the roles are %q; "+
			"rename or add them, or remove this if the pods need no key and no hostfile", lo.Map(r.roles, func(role oldRole, _ int) string { return role.Name }))
		return
	}
	r.sizeMPI(launcher, nodes)
	if alone {
		r.policy().NumNodes = new(int32(1))
	}
	r.labelLauncher(launcher)
	for _, role := range []oldRole{launcher, nodes} {
		main, mainPath := role.main()
		r.dropReplacedVolumes(role.podPath(), &role.pod().Spec.Volumes)
		r.dropReplacedMounts(r.oldRuntime, role.Name, mainPath, &main.VolumeMounts)
	}
	// Trainyard's value for this is only a default.
	const sshArgs = "OMPI_MCA_plm_rsh_args"
	main, mainPath := launcher.main()
	dropItems(r.conversion, mainPath.Child("env"), &main.Env, "Trainer replaced it", func(variable corev1.EnvVar) bool { return variable.Name == sshArgs })
	r.startNodesFirst(launcher, nodes)
}

// sizeMPI makes mlPolicy.numNodes the number of nodes. Under Trainer it sized the role with the trainer's label.
func (r runtimeConversion) sizeMPI(launcher, nodes oldRole) {
	if launchers := r.pods(launcher); launchers > 1 && launcher.step() == api.StepTrainer {
		r.faults.Add(policyPath.Child("numNodes"), "is %d, which under Trainer was the number of launchers, each of which started all the ranks; "+
			"make it 1, and give the number of nodes in each job's spec.trainer.numNodes", launchers)
	}
	count := r.pods(nodes)
	if r.launcherIsNode() {
		count++
	}
	if written := ptr.Deref(r.policy().NumNodes, 1); written > 1 && len(r.trainers()) == 0 {
		r.warn(policyPath.Child("numNodes"), "becomes %d, the size of the roles: Trainer ignored the %d, since no role has the label %s: trainer", count, written, oldStepLabel)
	}
	r.policy().NumNodes = &count
	nodes.Template.Spec.Parallelism, nodes.Template.Spec.Completions = nil, nil
}

// labelLauncher makes the launcher the only trainer role. If it was none before, each job keeps its command away from it.
func (r runtimeConversion) labelLauncher(launcher oldRole) {
	wasTrainer := launcher.step() == api.StepTrainer
	for _, role := range r.trainers() {
		if role.Name == launcher.Name {
			continue
		}
		if wasTrainer {
			r.shareProgram(role)
		} else if !r.hasJobs {
			r.faults.Add(role.path.Child("template", "metadata", "labels").Key(oldStepLabel), "sent a job's command to this role, and here it goes to the launcher; "+
				"add this runtime's jobs with -f, which keeps their commands where they were, or move the label to the launcher")
		}
		delete(role.Template.Labels, api.StepLabel)
	}
	if !wasTrainer && !r.hasJobs {
		r.warn(launcher.path, "becomes the trainer role. Trainer ignored a job's command, args and env for it, so convert a job that has those together with this runtime")
	}
	plan.MergeMap(&launcher.Template.Labels, map[string]string{api.StepLabel: api.StepTrainer})
}

// startNodesFirst undoes an order in which nothing would start, because here the launcher is ready only once the nodes have names.
func (r runtimeConversion) startNodesFirst(launcher, nodes oldRole) {
	dropItems(r.conversion, nodes.path.Child("dependsOn"), &nodes.DependsOn, "the launcher waits for the nodes here", func(dependency jobset.DependsOn) bool {
		return dependency.Name == launcher.Name && dependency.Status == jobset.DependencyReady
	})
	startup := r.Spec.Template.Spec.StartupPolicy
	if startup != nil && startup.StartupPolicyOrder == jobset.InOrder && slices.Index(r.roles, launcher) < slices.Index(r.roles, nodes) {
		*launcher.ReplicatedJob, *nodes.ReplicatedJob = *nodes.ReplicatedJob, *launcher.ReplicatedJob
	}
}

// dropReplacedVolumes removes the volumes that Trainer's MPI plugin overwrote with its own.
func (c *conversion) dropReplacedVolumes(pod *field.Path, volumes *[]corev1.Volume) {
	dropItems(c, pod.Child("volumes"), volumes, "the job gets a volume of this name, which replaced it under Trainer too", func(volume corev1.Volume) bool {
		return volume.Name == mpiKeyVolume || volume.Name == mpiHostfileVolume
	})
}

// dropReplacedMounts does the same for the mounts of a role's main container.
func (c *conversion) dropReplacedMounts(runtime *oldRuntime, role string, container *field.Path, mounts *[]corev1.VolumeMount) {
	keyFolder := path.Clean(ptr.Deref(runtime.policy().MPI.SSHAuthMountPath, "/root/.ssh"))
	dropItems(c, container.Child("volumeMounts"), mounts, "MPI's key or hostfile goes there, and replaced it under Trainer too", func(mount corev1.VolumeMount) bool {
		folder := path.Clean(mount.MountPath)
		return folder == keyFolder || folder == "/etc/mpi" && role != nodeName
	})
}

// dropItems removes some of a list's items, with a warning for each.
func dropItems[T any](c *conversion, path *field.Path, list *[]T, why string, unwanted func(T) bool) {
	*list = lo.Filter(*list, func(item T, i int) bool {
		if unwanted(item) {
			c.warn(path.Index(i), "is left out: %s", why)
		}
		return !unwanted(item)
	})
	if len(*list) == 0 {
		*list = nil
	}
}

// wireMPI keeps a job's size, and the roles that its command reached.
func (j *jobConversion) wireMPI() {
	launcher, _, found := j.runtime.mpiRoles()
	if !found {
		return
	}
	trainer := j.trainerSpec()
	if nodes := trainer.NumNodes; j.runtime.launcherIsNode() && (ptr.Deref(nodes, 0) == 1 || nodes == nil && j.onShipped) {
		j.warn(trainerPath.Child("numNodes"), "becomes 2, since Trainer always ran ranks in one pod beside the launcher; with 1 the launcher would run alone")
		trainer.NumNodes = new(int32(2))
	}
	if launcher.step() == api.StepTrainer {
		// Here the job's variables would reach the nodes too.
		if !j.runtime.launcherIsNode() && len(j.runtime.trainers()) == 1 && trainer.Env != nil {
			entry := entryOf(&j.Spec.Roles, launcher.Name)
			entry.Env, trainer.Env = trainer.Env, nil
			j.moved(trainerPath.Child("env"), specPath.Child("roles").Index(len(j.Spec.Roles)-1).Child("env"))
		}
		return
	}
	trainers := j.runtime.trainers()
	for _, role := range trainers {
		entry := entryOf(&j.Spec.Roles, role.Name)
		entry.Command, entry.Args, entry.Env = trainer.Command, trainer.Args, trainer.Env
	}
	if len(trainers) == 0 && j.runtime.launcherIsNode() && trainer.Env != nil {
		entryOf(&j.Spec.Roles, nodeName).Env, trainer.Env = trainer.Env, nil
	}
	if len(trainers) == 0 {
		j.drop(trainerPath, noTrainerRole, map[string]bool{"command": trainer.Command != nil, "args": trainer.Args != nil, "env": trainer.Env != nil})
	}
	trainer.Command, trainer.Args, trainer.Env = nil, nil, nil
}
