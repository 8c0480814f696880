package convert

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/podenv"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// An MPIJob becomes a job of the mpi plugin, which makes its SSH key, lists its hosts and sets Open MPI's variables. This file has
// what the API versions have in common. They differ in how the launcher reaches the workers: see mpijob_v2beta1.go and mpijob_v1.go.

const (
	// mpiKeyFolder is where the plugin always puts the key.
	mpiKeyFolder = "/etc/mpi-ssh"
	hostfileEnv  = "OMPI_MCA_orte_default_hostfile"
	slotsEnv     = "OMPI_MCA_orte_set_default_slots"
	keepNamesEnv = "OMPI_MCA_orte_keep_fqdn_hostnames"
)

var mpiRolesPath = specPath.Child("mpiReplicaSpecs")

// mpiJobSpec has the fields of every version.
type mpiJobSpec struct {
	ReplicaSpecs   replicaSpecs      `json:"mpiReplicaSpecs"`
	SlotsPerWorker *int32            `json:"slotsPerWorker"`
	RunPolicy      operatorRunPolicy `json:"runPolicy"`
}

func (s mpiJobSpec) restartPolicy(r *role) string {
	return s.ReplicaSpecs[lo.Capitalize(r.old.name)].RestartPolicy
}

// mpiDraft is the draft of an MPIJob.
type mpiDraft struct {
	*draft
	// worker is nil in a job that has none.
	launcher, worker *role
	slots            int32
	// launcherRunsRanks puts the launcher in the hostfile.
	launcherRunsRanks bool
	// keyIsRoots has the plugin put the key in /root/.ssh too.
	keyIsRoots bool
}

// readMPIRoles returns nil if the roles are not sound. The workers' main container has that name, or else is the first.
func (d *draft) readMPIRoles(old mpiJobSpec, mainContainer string) *mpiDraft {
	if !d.checkRoleCount(mpiRolesPath, len(old.ReplicaSpecs)) {
		return nil
	}
	m := &mpiDraft{draft: d, slots: ptr.Deref(old.SlotsPerWorker, 1)}
	// The workers come first, since a role can only wait for an earlier one.
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(old.ReplicaSpecs))) {
		switch spec, path := old.ReplicaSpecs[key], mpiRolesPath.Child(key); {
		case key == "Launcher":
			m.launcher = d.addRole(path, "launcher", spec.Replicas, spec.Template, func(corev1.Container) bool { return true })
			m.launcher.old = oldPods{name: "launcher", single: true, runsOthersCommands: true}
			if *m.launcher.Replicas != 1 {
				d.faults.Add(path.Child("replicas"), "is %d; an MPIJob has one launcher, so make it 1", *spec.Replicas)
			}
		case key != "Worker":
			d.faults.Add(path, "is not a role of an MPIJob, and the operator made no pod for it; remove it, or name it Launcher or Worker")
		case spec.Replicas == nil:
			d.faults.Add(path.Child("replicas"), "is missing, and the operator then made no worker; set it, or remove the role")
		case *spec.Replicas == 0:
			d.warn(path, "is left out: it has no pods")
		default:
			m.worker = d.addRole(path, "node", spec.Replicas, spec.Template, func(c corev1.Container) bool { return c.Name == mainContainer })
			m.worker.old = oldPods{name: "worker"}
		}
	}
	if m.launcher == nil {
		d.faults.Add(mpiRolesPath, "has no Launcher; add the pod that runs mpirun")
	}
	if m.slots < 1 {
		d.faults.Add(specPath.Child("slotsPerWorker"), "is %d; make it the number of ranks on each worker", m.slots)
	}
	if len(d.faults) > 0 {
		return nil
	}
	return m
}

var (
	runsMPI        = regexp.MustCompile(`\b(mpirun|mpiexec|orterun)\b`)
	killsProcesses = regexp.MustCompile(`\b(p?kill|killall)\b`)
	discoversHosts = regexp.MustCompile(`--host-discovery-script|--min-np|--min-num-proc`)
)

// retryLauncher is for a launcher that was a Job, which started it again under either restart policy.
func (m *mpiDraft) retryLauncher(backoffLimit *int32, workersRestart bool) {
	const jobsDefault = 6
	limit := ptr.Deref(backoffLimit, jobsDefault)
	m.launcher.Restart = limited(api.RestartAlways, api.ScopePod, &limit)
	if m.worker == nil {
		return
	}
	script := m.script(m.launcher)
	needsEveryWorker := runsMPI.MatchString(script) && !discoversHosts.MatchString(script)
	// The Job's long back-off gave a lost worker's replacement time to start. A restart of all waits for that.
	m.worker.Restart = &api.Restart{
		Policy: new(lo.Ternary(workersRestart, api.RestartAlways, api.RestartOnNodeFail)),
		Scope:  new(lo.Ternary(needsEveryWorker && limit > 0, api.ScopeAll, api.ScopePod)),
	}
	// A worker that had failed ended the job only through the launcher. Where that is certain to follow, it ends it at once,
	// with its own error. Some launchers kill the workers when they are done.
	if !needsEveryWorker || killsProcesses.MatchString(script) {
		m.worker.FailPolicy = new(api.EndingNone)
	}
}

// readMPIRunPolicy never has the pods deleted at the end, as the MPI Operator deleted only the workers. The launcher's log has the results.
func (m *mpiDraft) readMPIRunPolicy(old operatorRunPolicy) {
	m.readRunPolicy(specPath.Child("runPolicy"), old)
	m.job.Spec.RunPolicy.CleanPodPolicy = nil
	m.leavesPodsRunning = cmp.Or(old.CleanPodPolicy, "None") == "None"

	if m.worker != nil && !m.workersRunOwnProgram() {
		m.decides(m.launcher, api.EndingAll, m.worker)
		// Otherwise a rank's exception would be judged by the worker's restart policy, and not by the launcher's.
		overrideEnv(m.worker.main(), env(protocol.HostsRanksEnv, true))
	} else {
		m.decides(m.launcher, api.EndingAll)
	}
}

// workersRunOwnProgram is false for workers that only serve the launcher, which they do unless they are seen to train, or to run a program and then end.
func (m *mpiDraft) workersRunOwnProgram() bool {
	steps := withoutInstalls(m.steps(m.worker))
	ends := runsPython.MatchString(steps) && !idlesAtEnd.MatchString(steps)
	return (ends || trains.MatchString(steps)) && !staysUp.MatchString(withoutComments(m.script(m.worker)))
}

var (
	runsPython = regexp.MustCompile(`\b(python[\d.]*|accelerate) `)
	trains     = regexp.MustCompile(`\b(torchrun|accelerate launch|torch\.distributed\.\w+) `)
	staysUp    = regexp.MustCompile(`ssh|\bserver?\b|\bray\b`)
)

// setLauncherEnv does what the operator did to the launcher's first container. It leaves to the plugin what that sets.
func (m *mpiDraft) setLauncherEnv(variables ...corev1.EnvVar) {
	if !m.launcherRunsRanks {
		// Without these, a launcher that asks for no GPU would see all of its node's.
		variables = append(variables, env("NVIDIA_VISIBLE_DEVICES", ""), env("NVIDIA_DRIVER_CAPABILITIES", ""))
	}
	main := m.launcher.main()
	path := m.launcher.containerPath(main).Child("env")
	for _, variable := range variables {
		if i := podenv.Index(main.Env, variable.Name); i >= 0 && main.Env[i] != variable {
			m.warn(path.Key(variable.Name), "is left out: the operator overrode it too")
		}
	}
	overrideEnv(main, variables...)
	if m.worker == nil {
		return
	}
	for _, ofPlugin := range []corev1.EnvVar{
		env(hostfileEnv, hostfilePath), env("PRTE_MCA_prte_default_hostfile", hostfilePath),
		env(slotsEnv, m.slots), env("PRTE_MCA_prte_set_default_slots", m.slots),
		env(keepNamesEnv, true), env("PRTE_MCA_prte_keep_fqdn_hostnames", true),
	} {
		if own := plan.LiteralEnv(main, ofPlugin.Name); plan.HasEnv(main, ofPlugin.Name) && (own == nil || !sameSetting(own.Value, ofPlugin.Value)) {
			m.faults.Add(path.Key(ofPlugin.Name), "Trainyard sets it to %s; remove it, or export it in the launcher's command", ofPlugin.Value)
		}
		main.Env = slices.DeleteFunc(main.Env, func(e corev1.EnvVar) bool { return e.Name == ofPlugin.Name })
	}
}

// sameSetting knows Open MPI's other spellings of true.
func sameSetting(value, wanted string) bool {
	return value == wanted || wanted == "true" && slices.Contains([]string{"1", "t", "yes"}, value)
}

// finishMPI sizes the job and emits it.
func (m *mpiDraft) finishMPI() {
	if m.worker == nil {
		m.finish(m.launcher)
		return
	}
	m.checkHostNames()
	if discoversHosts.MatchString(m.script(m.launcher)) {
		m.warn(m.worker.path.Child("replicas"), "the job starts when all of these are ready, and discover_hosts.sh always lists them all")
	}
	policy := &api.MPI{SSHAuthMountPath: lo.Ternary(m.keyIsRoots, nil, new(mpiKeyFolder))}
	m.sized, m.job.Spec.Trainer.NumNodes = m.worker, m.worker.Replicas
	if m.launcherRunsRanks {
		policy.RunLauncherAsNode, m.job.Spec.Trainer.NumNodes = new(true), new(int32(min(m.pods(), unlimited)))
	}
	m.useFramework("mpi", api.MLPolicy{MPI: policy})
	m.job.Spec.Trainer.NumProcPerNode = &m.slots
	m.finish(m.launcher)
}
