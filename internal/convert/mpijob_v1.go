package convert

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

type mpiJobV1Spec struct {
	mpiJobSpec     `json:",inline"`
	CleanPodPolicy string `json:"cleanPodPolicy"`
	MainContainer  string `json:"mainContainer"`
}

const (
	// Horovod uses kubexec.sh in the place of ssh only if OMPI_MCA_plm_rsh_agent is exactly this.
	kubexecPath = mpiFolder + "/kubexec.sh"
	mpiKeyFile  = mpiKeyFolder + "/id_rsa"
)

// kubexec is the new text of that script, with the references that the kubelet expands. It takes a worker's old name or its new one,
// and skips the options for ssh that the plugin gives Open MPI.
const kubexec = `#!/bin/sh
while [ "$1" = -o ]; do shift 2; done
pod=${1%%.*} own=` + framework.OwnHost + `
shift
case $pod in
  *-node-0-* | *-worker-*) ;;
  *) echo "kubexec.sh: $pod is not a worker of this job" >&2; exit 1 ;;
esac
exec ` + protocol.Executable + " " + protocol.RunOn + " " + mpiKeyFile + ` "$(TRAININGJOB_NAME)-node-0-${pod##*-}.${own#*.}" "$*"`

var v1Scripts = map[string]string{path.Base(kubexecPath): kubexec}

// mpiJobV1 converts kubeflow.org/v1, whose launcher reached the workers with `kubectl exec`. The agent's program takes the place of
// that. Where the Training Operator and the MPI Operator before it differ, it follows the Training Operator.
func mpiJobV1(c *conversion) {
	d, old := begin[mpiJobV1Spec](c)
	if d == nil {
		return
	}
	m := d.readV1Roles(old)
	if m == nil {
		return
	}
	m.launcherRunsRanks = slices.ContainsFunc(m.launcher.pod.Spec.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(lo.Keys(c.Resources.Limits), func(name corev1.ResourceName) bool { return strings.Contains(string(name), "gpu") })
	})
	for _, r := range m.roles {
		// The operator made no pod again after a failure, so ExitCode was the same as Never. It did replace a worker that was gone.
		switch policy := cmp.Or(old.restartPolicy(r), "Never"); {
		case policy != "Never" && policy != "ExitCode":
			r.Restart = m.readRestartPolicy(r.path.Child("restartPolicy"), policy, old.RunPolicy.BackoffLimit)
		case r == m.worker:
			r.Restart = &api.Restart{Policy: new(api.RestartOnNodeFail), Scope: new(api.ScopePod)}
		default:
			r.Restart = never()
		}
		m.keepOperatorLabels(r, r.old.name)
		plan.MergeMap(&r.pod.Labels, map[string]string{"mpi-job-name": m.job.Name, "mpi-job-role": r.old.name})
	}
	labelAsMaster(m.launcher)
	delete(m.launcher.pod.Labels, replicaIndexLabel)
	framework.DefaultEnv(m.launcher.main(), env("I_MPI_HYDRA_BOOTSTRAP", "rsh"), env("I_MPI_HYDRA_BOOTSTRAP_EXEC", kubexecPath))
	m.finishV1(old)
}

type mpiJobV1alpha2Spec struct {
	mpiJobV1Spec          `json:",inline"`
	BackoffLimit          *int32 `json:"backoffLimit"`
	ActiveDeadlineSeconds *int64 `json:"activeDeadlineSeconds"`
}

// mpiJobV1alpha2 converts the version before v1. Its launcher was a Job, and its workers were a StatefulSet.
func mpiJobV1alpha2(c *conversion) {
	d, old := begin[mpiJobV1alpha2Spec](c)
	if d == nil {
		return
	}
	m := d.readV1Roles(&old.mpiJobV1Spec)
	if m == nil {
		return
	}
	for _, r := range m.roles {
		plan.MergeMap(&r.pod.Labels, map[string]string{"mpi_job_name": m.job.Name, "mpi_role_type": r.old.name})
		r.old.ofJob = r == m.launcher
	}
	if deadline := old.ActiveDeadlineSeconds; deadline != nil && *deadline < 1 {
		d.faults.Add(specPath.Child("activeDeadlineSeconds"), "is %d, which would end the job at once; remove it, or raise it", *deadline)
	}
	policy := old.RunPolicy
	m.drop(specPath.Child("runPolicy"), "the operator didn't read it", map[string]bool{
		"cleanPodPolicy": policy.CleanPodPolicy != "", "ttlSecondsAfterFinished": policy.TTLSecondsAfterFinished != nil, "schedulingPolicy": policy.SchedulingPolicy != nil,
		"suspend": policy.Suspend, "managedBy": policy.ManagedBy != "",
	})
	old.RunPolicy = operatorRunPolicy{ActiveDeadlineSeconds: cmp.Or(policy.ActiveDeadlineSeconds, old.ActiveDeadlineSeconds)}
	m.retryLauncher(cmp.Or(policy.BackoffLimit, old.BackoffLimit), true)
	m.finishV1(&old.mpiJobV1Spec)
}

func (d *draft) readV1Roles(old *mpiJobV1Spec) *mpiDraft {
	return d.readMPIRoles(old.mpiJobSpec, cmp.Or(old.MainContainer, old.ReplicaSpecs["Worker"].Template.Annotations["kubectl.kubernetes.io/default-container"]))
}

func (m *mpiDraft) finishV1(old *mpiJobV1Spec) {
	m.refuseKubectl()
	if m.worker != nil {
		// Only kubexec.sh knew the workers by these names, and it still does. A name that resolves would not do: on the host's
		// network, mpirun would take a worker on the launcher's node for itself, and start its ranks in the launcher's pod.
		m.worker.old.stillServes = true
		m.giveWorkerCommand(old.MainContainer)
	}
	old.RunPolicy.CleanPodPolicy = cmp.Or(old.RunPolicy.CleanPodPolicy, choose(m.conversion, specPath.Child("cleanPodPolicy"), old.CleanPodPolicy, "None", "Running", "All"))
	m.readMPIRunPolicy(old.RunPolicy)
	m.renameConfigMap(true)
	m.setLauncherEnv(env("OMPI_MCA_plm_rsh_agent", kubexecPath), env(hostfileEnv, hostfilePath))
	framework.DefaultEnv(m.launcher.main(), env("PRTE_MCA_plm_ssh_agent", kubexecPath))
	m.addHostFiles(hostFormat{hostfile: "$host slots=$slots", discovery: "$host:$slots"}, v1Scripts)
	if m.worker != nil {
		m.replaceKubectlExec()
	}
	m.finishMPI()
}

// giveWorkerCommand has the first container sleep if it has no command, whatever its args and its image's entrypoint.
func (m *mpiDraft) giveWorkerCommand(mainContainer string) {
	r := m.worker
	if mainContainer != "" && r.main().Name != mainContainer {
		m.faults.Add(specPath.Child("mainContainer"), "%q is not a container of the Worker; name the one that runs the ranks", mainContainer)
	}
	// Where the main container has moved to the front, the first one follows it.
	if first := &r.pod.Spec.Containers[min(r.mainIndex, 1)]; len(first.Command) == 0 {
		m.drop(r.containerPath(first), "the operator overrode it too, since there is no command", map[string]bool{"args": len(first.Args) > 0})
		first.Command, first.Args = []string{"sleep"}, []string{"365d"}
	}
	if len(r.main().Command) == 0 {
		m.faults.Add(r.containerPath(r.main()).Child("command"), "is needed to start what the launcher connects to; write out the image's entrypoint, or [sleep, 365d]")
	}
}

func (m *mpiDraft) replaceKubectlExec() {
	main := m.worker.main()
	main.Command = slices.Concat([]string{protocol.Executable, protocol.AcceptShell, mpiKeyFile, framework.OwnHost}, main.Command)
	// Open MPI's daemons start others in a large job, and refuse to run without the script in any.
	m.addFileWriter(m.worker, v1Scripts)
	m.launcher.after = m.worker.Name
	if m.workersNeedLaunchersPod() {
		m.faults.Add(m.worker.path.Child("template"), "has a PodGroup or a pod affinity that needs the launcher's pod, which is now made only when the workers are ready; "+
			"remove that, and for a gang set runPolicy.schedulingPolicy")
	}
	for _, r := range m.roles {
		metav1.SetMetaDataAnnotation(&r.pod.ObjectMeta, protocol.CopyAnnotation, "true")
		if policy := r.pod.Spec.DNSPolicy; policy == corev1.DNSDefault || policy == corev1.DNSNone && r == m.launcher {
			m.faults.Add(r.path.Child("template", "spec", "dnsPolicy"), "is %s, and the pods now find each other through the cluster's DNS; remove it", policy)
		}
	}
}

// kubectlCommand is that word where a shell would run it, and not in a message or a comment.
const kubectlCommand = "(?m:^|[;&|(!`]|\\b(?:if|then|until|while|do) )\\s*kubectl\\b"

var (
	deliveredKubectl = regexp.MustCompile(`/opt/kube\b\S*|` + kubectlCommand + `[^\n;&|]* (exec|cp)\b`)
	anyKubectl       = regexp.MustCompile(deliveredKubectl.String() + `|` + kubectlCommand)
)

// refuseKubectl looks for other uses of what the operator gave the launcher: kubectl, and an account that could list and enter pods.
func (m *mpiDraft) refuseKubectl() {
	r, pattern := m.launcher, anyKubectl
	if account := r.pod.Spec.ServiceAccountName; account != "" {
		pattern = deliveredKubectl
		if len(m.input.find("ServiceAccount", account, m.job.Namespace)) == 0 {
			m.warn(r.path.Child("template", "spec", "serviceAccountName"), "the operator would create %q, and Trainyard won't; see that it exists", account)
		}
	}
	for _, container := range plan.Containers(&r.pod.Spec) {
		for _, t := range m.texts(r, container) {
			if found := pattern.FindString(*t.value); found != "" {
				m.faults.Add(t.path, "%s has %q, and the launcher gets neither kubectl nor rights to pods; run commands on a worker with %s HOST COMMAND. "+
					"The launcher starts only when all workers are ready", t.subject(), strings.TrimSpace(found), kubexecPath)
			}
		}
	}
}
