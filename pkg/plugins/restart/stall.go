package restart

import (
	"cmp"
	"path"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	heartbeatEnv    = "TRAININGJOB_HEARTBEAT"
	heartbeatVolume = "trainyard-heartbeat"
	heartbeatFolder = "/run/trainyard"
	heartbeatFile   = heartbeatFolder + "/heartbeat"
)

// stallProbe fails once the file $1 is $2 seconds old, and leaves the reason in the termination message $3.
// The kubelet runs it, so a stall is noticed with no traffic to the API server, even while no controller runs.
//
// The file outlives a container that the kubelet restarts in its pod. The kubelet makes an empty $3 for each
// container, so a file that is older than that is an earlier container's.
const stallProbe = `[ ! -s "$3" ] && [ "$3" -nt "$1" ] && rm -f "$1"
last=$(date -r "$1" +%s 2>/dev/null) || exit 0
now=$(date +%s)
[ "$((now - last))" -le "$2" ] && exit 0
echo "` + plan.StallMessage + ` $2 seconds" | tee "$3"
exit 1`

func checkStall(p *plan.Plan) {
	if p.RunPolicy.StallTimeoutSeconds == nil {
		return
	}
	source := p.PolicySource(func(r *api.RunPolicy) bool { return r.StallTimeoutSeconds != nil }, "stallTimeoutSeconds")
	for _, role := range p.TrainingRoles() {
		if !watched(p, role) {
			continue
		}
		p.ReserveEnv(role, "read the path from it", heartbeatEnv)
		if role.Main().LivenessProbe != nil {
			p.NoEffect(source, "needs the liveness probe of role %q, and the runtime has its own there; remove one", role.Name)
		}
		if slices.ContainsFunc(role.Pod().Spec.Volumes, func(v corev1.Volume) bool { return v.Name == heartbeatVolume }) ||
			path.Clean(plan.MountOf(role.Main(), heartbeatFolder).MountPath) == heartbeatFolder {
			p.Refuse(source.Path, "needs a volume %q at %s, and role %q uses that name or that folder; move its own", heartbeatVolume, heartbeatFolder, role.Name)
		}
	}
}

// watched leaves out roles such as etcd, whose images may have no shell to run the probe. MPI's ranks
// run on the sized role, though its command is sshd.
func watched(p *plan.Plan, role *plan.Role) bool {
	source, ownCommand := p.RoleSource(role, func(r *api.Role) bool { return r.Command != nil }, "command")
	return role.Training() && (role.RunsProgram() || role == p.Sized || p.Framework == "" || ownCommand && source.InJob)
}

func watchForStalls(b *framework.Builder, role *plan.Role) {
	timeout, main := b.Plan.RunPolicy.StallTimeoutSeconds, b.Main(role)
	if timeout == nil || !watched(b.Plan, role) || main.LivenessProbe != nil {
		return
	}
	pod := &b.Pod(role).Spec
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: heartbeatVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: heartbeatVolume, MountPath: heartbeatFolder})
	framework.SetEnv(main, framework.Env(heartbeatEnv, heartbeatFile))
	main.LivenessProbe = &corev1.Probe{
		ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{
			"sh", "-c", stallProbe, "stall-probe",
			heartbeatFile, strconv.FormatInt(*timeout, 10), cmp.Or(main.TerminationMessagePath, corev1.TerminationMessagePathDefault),
		}}},
		PeriodSeconds: int32(min(max(*timeout/5, 1), 30)),
		// A probe that times out also fails, so on a busy node it gets as long as the program does.
		TimeoutSeconds:   int32(min(max(*timeout, 30), 3600)),
		FailureThreshold: 1,
		// A program that hangs won't act on SIGTERM. The kubelet heeds this only if another container keeps the pod up.
		TerminationGracePeriodSeconds: new(int64(2)),
	}
}
