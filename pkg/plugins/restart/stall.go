package restart

import (
	"cmp"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	heartbeatVolume = "trainyard-heartbeat"
	heartbeatFolder = "/run/trainyard"
	heartbeatFile   = heartbeatFolder + "/heartbeat"
)

// stallProbe stands in for the agent in a container that has none. It fails once the file $1 is $2 seconds old,
// and leaves the reason in the termination message $3.
//
// The file outlives a container that the kubelet restarts in its pod. The kubelet makes an empty $3 for each
// container, so a file that is older than that is an earlier container's.
const stallProbe = `[ ! -s "$3" ] && [ "$3" -nt "$1" ] && rm -f "$1"
last=$(date -r "$1" +%s 2>/dev/null) || exit 0
now=$(date +%s)
[ "$((now - last))" -le "$2" ] && exit 0
echo "` + plan.StallMessage + ` $2 seconds" | tee "$3"
exit 1`

// shapeStalls marks the roles that may stall. That leaves out one such as etcd, which is silent when all is well. MPI's ranks
// run on the sized role, though its command is sshd.
func shapeStalls(p *plan.Plan) {
	for _, role := range p.TrainingRoles() {
		source, ownCommand := p.RoleSource(role, func(r *api.Role) bool { return r.Command != nil }, "command")
		role.MayStall = role.RunsProgram() || role == p.Sized || p.Framework == "" || ownCommand && source.InJob
		if role.MayStall && p.RunPolicy.StallTimeoutSeconds != nil {
			p.ReserveEnv(role, "read the path from it", plan.HeartbeatEnv)
		}
	}
}

// addStallProbe is for a role with no agent.
func addStallProbe(b *framework.Builder, role *plan.Role) {
	timeout, main := b.Plan.RunPolicy.StallTimeoutSeconds, b.Main(role)
	if timeout == nil || !role.MayStall || role.HasAgent {
		return
	}
	source := b.Plan.PolicySource(func(r *api.RunPolicy) bool { return r.StallTimeoutSeconds != nil }, "stallTimeoutSeconds")
	if main.LivenessProbe != nil {
		if source.InJob {
			b.Refuse(source.Path, "needs the agent or the liveness probe of role %q, and the runtime has its own probe there; "+
				"give the role a command and leave runPolicy.agent Enabled, or remove the probe", role.Name)
		}
		return
	}
	b.Mount(role, heartbeatFolder, corev1.Volume{Name: heartbeatVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	framework.SetEnv(main, framework.Env(plan.HeartbeatEnv, heartbeatFile))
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
