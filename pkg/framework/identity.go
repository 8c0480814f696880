package framework

import (
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/podenv"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// References that the kubelet expands in the env, command and args of a training role's containers.
const (
	// OwnIndex is the pod's index in its role.
	OwnIndex = "$(" + indexEnv + ")"
	// OwnHost is the pod's DNS name, in the same form as Builder.Host returns it.
	OwnHost = "$(" + hostEnv + ")"
	// OwnRestartCount is how often the pod's role has been restarted.
	OwnRestartCount = "$(" + restartsEnv + ")"
)

const (
	nameEnv      = "TRAININGJOB_NAME"
	namespaceEnv = "TRAININGJOB_NAMESPACE"
	roleEnv      = "TRAININGJOB_REPLICA_NAME"
	indexEnv     = "TRAININGJOB_REPLICA_INDEX"
	restartsEnv  = "TRAININGJOB_REPLICA_RESTARTCOUNT"
	hostEnv      = "TRAININGJOB_SERVICE"
	portsEnv     = "TRAININGJOB_PORTS"
)

var identityNames = []string{nameEnv, namespaceEnv, roleEnv, indexEnv, restartsEnv, hostEnv, portsEnv}

// addIdentity gives every container of a role the TRAININGJOB_* variables. They come first, because $(NAME)
// expands only from earlier entries.
func (b *Builder) addIdentity(role *plan.Role) {
	env := []corev1.EnvVar{
		Env(nameEnv, b.Plan.Job.Name),
		FieldEnv(namespaceEnv, "metadata.namespace"),
		Env(roleEnv, role.Name),
		IndexEnv(indexEnv, role),
		b.restartCount(role),
	}
	hostname := b.Plan.Hostname(role, "0", OwnIndex)
	if role.Job.Replicas > 1 {
		env = append(env, AnnotationEnv("JOB_INDEX", jobset.JobIndexKey), AnnotationEnv("JOB_COMPLETION_INDEX", batchv1.JobCompletionIndexAnnotation))
		hostname = b.Plan.Hostname(role, "$(JOB_INDEX)", "$(JOB_COMPLETION_INDEX)")
	}
	env = append(env, Env(hostEnv, hostname+"."+b.subdomain()), Env(portsEnv, ""))

	for _, container := range plan.Containers(&b.Pod(role).Spec) {
		own := slices.DeleteFunc(container.Env, func(e corev1.EnvVar) bool { return podenv.Index(env, e.Name) >= 0 })
		container.Env = slices.Concat(env, own)
	}
}

// announcePorts sets TRAININGJOB_PORTS to the main container's ports. It runs after the plugins, which add ports.
func (b *Builder) announcePorts() {
	for _, role := range b.roles {
		if !role.Training() {
			continue
		}
		ports := strings.Join(Ports(b.Main(role)), ",")
		for _, container := range plan.Containers(&b.Pod(role).Spec) {
			container.Env = podenv.Merge(container.Env, Env(portsEnv, ports))
		}
	}
}

// Ports lists a container's port numbers.
func Ports(container *corev1.Container) []string {
	return lo.Map(container.Ports, func(port corev1.ContainerPort, _ int) string { return strconv.Itoa(int(port.ContainerPort)) })
}

// IndexEnv is a variable that holds the pod's index in its role.
func IndexEnv(name string, role *plan.Role) corev1.EnvVar {
	if role.Job.Replicas > 1 {
		return AnnotationEnv(name, plan.IndexAnnotation)
	}
	return AnnotationEnv(name, batchv1.JobCompletionIndexAnnotation)
}

func (b *Builder) restartCount(role *plan.Role) corev1.EnvVar {
	switch {
	case b.Attempt.Start > 0:
	case b.Plan.GatedIn(b.Attempt, role):
		return AnnotationEnv(restartsEnv, plan.RestartCountAnnotation)
	case !b.Plan.ManagesRestarts:
		return AnnotationEnv(restartsEnv, plan.JobSetRestartsKey)
	}
	return Env(restartsEnv, strconv.Itoa(int(b.Attempt.Restarts[role.Name])))
}
