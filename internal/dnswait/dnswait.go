// Package dnswait holds a pod back until its peers' names resolve. A pod's name enters DNS some time
// after the pod is made, and several launchers take the first failed look-up for a fatal error.
package dnswait

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// ContainerName is the name of the init container that waits. A runtime that has one of that name keeps its own.
const ContainerName = "await-peers"

// HostResolves is a shell's test of the name in $host. A name has to resolve several times in a row, because one replica
// of the DNS server may still remember that it didn't.
const HostResolves = `(for _ in 1 2 3 4; do getent hosts "$host" >/dev/null || exit; done)`

// A pod that joins a restart in place gets the new pods' addresses from its agent instead.
const script = `trap 'exit 143' TERM
[ -z "$` + protocol.AwaitsStartEnv + `" ] || exit 0
command -v getent >/dev/null || exit 0
for host; do
  echo "waiting for $host"
  until ` + HostResolves + `; do %ssleep 1; done
done`

// Container returns an init container that waits for a host, and gives up after about this many seconds. That is for
// a host that may have finished, since a pod's name then leaves DNS.
func Container(main *corev1.Container, host string, seconds int) corev1.Container {
	return newContainer(main, fmt.Sprintf("[ $$((tries += 1)) -lt %d ] || exit 0; ", seconds), host)
}

func newContainer(main *corev1.Container, betweenTries string, hosts ...string) corev1.Container {
	waiter := framework.InitContainerFor(main, ContainerName, "sh", "-c", fmt.Sprintf(script, betweenTries), ContainerName)
	waiter.Args = hosts
	return waiter
}

// Add makes a role's pods wait for these hosts.
func Add(b *framework.Builder, role *plan.Role, hosts ...string) {
	pod, main := &b.Pod(role).Spec, b.Main(role)
	if plan.ContainerNamed(pod, ContainerName) != nil {
		return
	}
	if !ptr.Deref(b.JobSet.Spec.Network.PublishNotReadyAddresses, true) {
		b.Refuse(b.Plan.RuntimePath("template", "spec", "network", "publishNotReadyAddresses"),
			"pods of role %q wait for their peers' names before they are ready; remove it", role.Name)
	}
	waiter := newContainer(main, "", hosts...)
	if b.Attempt.InPlace && role.RestartsInPlace() {
		framework.SetEnv(&waiter, framework.AnnotationEnv(protocol.AwaitsStartEnv, plan.AwaitsStartAnnotation))
	}
	pod.InitContainers = append(pod.InitContainers, waiter)
}
