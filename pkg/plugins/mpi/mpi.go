// Package mpi wires Open MPI. The trainer role is the launcher: it runs mpirun, which starts the ranks
// on the pods of the role named node through SSH.
package mpi

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/dnswait"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	name     = "mpi"
	nodeRole = "node"

	hostfileVolume = "mpi-hostfile"
	hostfileFolder = "/etc/mpi"
	hostfileKey    = "hostfile"
	// maxHostfile leaves room for the same names in the JobSet, where the launcher waits for them.
	maxHostfile = 512 << 10
)

// Open MPI 4 and 5 spell the same settings differently.
var (
	hostfileEnv  = []string{"OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile"}
	slotsEnv     = []string{"OMPI_MCA_orte_set_default_slots", "PRTE_MCA_prte_set_default_slots"}
	keepNamesEnv = []string{"OMPI_MCA_orte_keep_fqdn_hostnames", "PRTE_MCA_prte_keep_fqdn_hostnames"}
	sshArgsEnv   = []string{"OMPI_MCA_plm_rsh_args", "PRTE_MCA_plm_ssh_args"}
)

// Plugin serves runtimes that set mlPolicy.mpi.
type Plugin struct{}

// Shape implements framework.Plugin.
func (Plugin) Shape(p *plan.Plan) {
	policy, path := p.MLPolicy().MPI, p.RuntimePath("mlPolicy", name)
	if policy == nil || !p.UseFramework(name) {
		return
	}
	launcher, nodes := p.Trainer, p.Role(nodeRole)
	if nodes == nil || nodes == launcher || !nodes.Training() {
		p.Refuse(path, "needs a trainer role that runs mpirun, and another role named %q that runs sshd", nodeRole)
		return
	}
	p.SetSized(nodes, ptr.Deref(policy.RunLauncherAsNode, false))
	promiseVolumes(launcher, keyVolume, hostfileVolume)
	promiseVolumes(nodes, keyVolume)

	// A job that has started is left to finish, with one pod beside its launcher.
	if p.IsNode(launcher) && p.Elastic.Enabled() && p.Elastic.Min < 2 && p.Job.Status.Attempt.Number == 0 && !p.Abstract {
		p.Refuse(plan.JobPath("runPolicy", "elastic", "minNodes"),
			"the launcher is one of the nodes, and an elastic job needs another beside it; make it at least 2")
	}
	if launcher.Pods > 1 {
		p.Refuse(p.SizePath(launcher), "each pod of role %q would start all the ranks; give it 1, and use spec.trainer.numNodes", launcher.Name)
	}
	if !strings.HasPrefix(keyFolder(p), "/") {
		p.Refuse(path.Child("sshAuthMountPath"), "%q is not an absolute path; name the .ssh folder of the image's user", keyFolder(p))
	}
	p.ReserveEnv(launcher, "use spec.trainer.numProcPerNode", slotsEnv...)
	p.ReserveEnv(launcher, "remove it", hostfileEnv...)
	p.ReserveEnv(launcher, "remove it", keepNamesEnv...)
}

// Watches implements framework.Watcher. The hostfile names one attempt's pods.
func (Plugin) Watches(p *plan.Plan) []schema.GroupVersionKind {
	if p.Framework != name {
		return nil
	}
	return []schema.GroupVersionKind{corev1.SchemeGroupVersion.WithKind("ConfigMap")}
}

// Build implements framework.Plugin.
func (Plugin) Build(b *framework.Builder) {
	p := b.Plan
	if p.Framework != name {
		return
	}
	var hosts []string
	for _, role := range b.Roles() {
		if p.IsNode(role) {
			hosts = append(hosts, b.Hosts(role, "")...)
		}
	}
	removePlaceholders(&b.Pod(p.Trainer).Spec)
	removePlaceholders(&b.Pod(p.Sized).Spec)
	addKey(b)
	allowChroot(b, p.Sized)
	searchPeers(b, p.Trainer)
	searchPeers(b, p.Sized)
	if p.Elastic.Enabled() && b.Attempt.InPlace && p.Trainer.RestartsInPlace() {
		writeHostfileAtEachStart(b)
	} else if !addHostfile(b, hosts) {
		return
	}
	main := b.Main(p.Trainer)
	framework.SetEnv(main, each(hostfileEnv, hostfileFolder+"/"+hostfileKey)...)
	framework.SetEnv(main, each(slotsEnv, strconv.Itoa(int(slots(p))))...)
	framework.SetEnv(main, each(keepNamesEnv, "true")...)
	framework.DefaultEnv(main, each(sshArgsEnv, "-o ConnectionAttempts=10")...)
	if p.IsNode(p.Trainer) {
		// Open MPI 5 would not know the launcher's own name in the hostfile, and would try to reach it with ssh.
		framework.DefaultEnv(main, framework.Env("PRTE_MCA_prte_do_not_resolve", "false"))
	}
	// ssh retries a refused connection, but not a failed look-up.
	dnswait.Add(b, p.Trainer, hosts...)
}

func addHostfile(b *framework.Builder, hosts []string) bool {
	p := b.Plan
	suffix := fmt.Sprintf(" slots=%d\n", slots(p))
	hostfile := strings.Join(hosts, suffix) + suffix
	if len(hostfile) > maxHostfile {
		b.Refuse(p.SizePath(p.Sized), "the hostfile would be longer than %d KiB, which is the limit; use fewer nodes or a shorter job name", maxHostfile>>10)
		return false
	}
	reference := b.AddConfigMap(hostfileVolume, map[string]string{hostfileKey: hostfile})
	volume := corev1.Volume{Name: hostfileVolume, VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: reference, DefaultMode: new(int32(0o444))},
	}}
	if pod := &b.Pod(p.Trainer).Spec; rewritesHostfile(pod) {
		pod.Volumes = append(pod.Volumes, volume)
	} else {
		b.MountReadOnly(p.Trainer, hostfileFolder, volume)
	}
	return true
}

// rewritesHostfile reports whether an init container of the launcher mounts both the hostfile and a volume that the main
// container has in its place. That is how a runtime gives the file another format, or puts others beside it.
func rewritesHostfile(pod *corev1.PodSpec) bool {
	own := plan.MountOf(plan.MainContainer(pod), hostfileFolder)
	return own.MountPath == hostfileFolder && own.Name != hostfileVolume && slices.ContainsFunc(pod.InitContainers, func(c corev1.Container) bool {
		return lo.Every(lo.Map(c.VolumeMounts, func(m corev1.VolumeMount, _ int) string { return m.Name }), []string{own.Name, hostfileVolume})
	})
}

// searchPeers lets a role's pods find the job's others by their bare host names. Those are what ranks tell each other
// to agree on a MASTER_ADDR, and what the launchers of MPICH and Intel MPI tell their proxies.
func searchPeers(b *framework.Builder, role *plan.Role) {
	pod := &b.Pod(role).Spec
	pod.DNSConfig = cmp.Or(pod.DNSConfig, &corev1.PodDNSConfig{})
	domain := b.JobSet.Spec.Network.Subdomain + "." + cmp.Or(b.Plan.Job.Namespace, "default") + ".svc.cluster.local"
	pod.DNSConfig.Searches = lo.Uniq(append(pod.DNSConfig.Searches, domain))
}

// hostfileScript takes the start and the end of a node's line, the number of nodes, the launcher's own line, and then the command.
const hostfileScript = `{
  [ -z "$4" ] || echo "$4"
  index=0
  while [ "$index" -lt "$3" ]; do echo "$1$index$2"; : $((index += 1)); done
} >` + hostfileFolder + "/" + hostfileKey + ` && shift 4 && exec "$@"`

// writeHostfileAtEachStart is for a job that is resized in place. An edit of a ConfigMap would reach the pod a minute late.
func writeHostfileAtEachStart(b *framework.Builder) {
	p, main := b.Plan, b.Main(b.Plan.Trainer)
	suffix, own := fmt.Sprint(" slots=", slots(p)), ""
	if p.IsNode(p.Trainer) {
		own = b.Host(p.Trainer, 0) + suffix
	}
	start := p.Hostname(p.Sized, "0", "")
	end := strings.TrimPrefix(b.Host(p.Sized, 0), start+"0") + suffix
	b.Mount(p.Trainer, hostfileFolder, corev1.Volume{Name: hostfileVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	main.Command = append([]string{"sh", "-c", hostfileScript, "write-hostfile", start, end, strconv.Itoa(int(b.Pods(p.Sized))), own}, main.Command...)
}

// slots is the number of ranks on each node.
func slots(p *plan.Plan) int32 {
	if explicit := p.TrainerSpec().NumProcPerNode; explicit != nil {
		return *explicit
	}
	if ofRuntime := ptr.Deref(p.MLPolicy().MPI.NumProcPerNode, 1); ofRuntime > 1 {
		return ofRuntime
	}
	return max(p.Sized.Devices().Count(), 1)
}

func each(names []string, value string) []corev1.EnvVar {
	return lo.Map(names, func(name string, _ int) corev1.EnvVar { return framework.Env(name, value) })
}
