//go:build e2e

package endings_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/recording"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// program runs what the spec writes to /shared/NODE. On SIGTERM the victim leaves its group, which its peer may
// take as a reason to crash, and then saves for three seconds.
const program = `
cd /shared
[ "$NODE" = ` + victimNode + ` ] && trap 'touch left; sleep 3; exit $CODE_ON_SIGTERM' TERM || trap 'exit 143' TERM
until [ -e "$NODE" ]; do sleep 0.1; done
. "./$NODE"
while :; do sleep 0.1; done`

// hog holds that many megabytes of memory.
func hog(megabytes int) string {
	return fmt.Sprintf("(head -c %dM /dev/zero; sleep 1000) | tail", megabytes)
}

// ending is one way for a pod to end.
type ending struct {
	name string
	// prepare runs before the job is submitted. trainer, runPolicy and limits are further YAML fields of those.
	prepare                    func()
	trainer, runPolicy, limits string
	// codeOnSIGTERM defaults to 143.
	codeOnSIGTERM string
	// The victim runs script, or else strike does something to it.
	script string
	strike func(stage)
}

// stage is a running job.
type stage struct {
	scenario.Namespace
	victim *corev1.Pod
	folder string
}

func (s stage) write(name, text string) {
	GinkgoHelper()
	Expect(os.WriteFile(filepath.Join(s.folder, name+".new"), []byte(text), 0o644)).To(Succeed())
	Expect(os.Rename(filepath.Join(s.folder, name+".new"), filepath.Join(s.folder, name))).To(Succeed())
}

// addPod adds a pod of the highest priority, which is removed at the end of the spec.
func (s stage) addPod(placement, cpu, script string) {
	s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: critical}, spec: {%s, priorityClassName: system-node-critical,
  terminationGracePeriodSeconds: 1, containers: [{name: critical, image: %q, command: [sh, -c, %q], resources: {requests: {cpu: %s}}}]}}`,
		placement, cluster.BaseImage, script, cpu))
	DeferCleanup(func() { s.Kubectl("delete", "pod", "critical") })
}

// overHalf is more than half of a node's CPUs, so that no two such pods share a node.
func overHalf() string {
	return fmt.Sprintf("%dm", node(victimNode).Status.Allocatable.Cpu().MilliValue()*6/10)
}

func preemptByKubelet(s stage) { s.addPod("nodeName: "+victimNode, overHalf(), "sleep 1000") }

func cutPower(s stage) {
	powerOff()
	s.write("left", "")
}

func label(value string) {
	for _, name := range []string{"node-1", victimNode} {
		scenario.Patch(node(name), "metadata: {labels: {example.com/driver: "+value+"}}")
	}
}

var endings = []ending{
	{name: "exit-code", script: "touch left; sleep 1; exit 3"},
	{name: "out-of-memory", limits: "memory: 64Mi", script: "touch left; sleep 1; tail /dev/zero; exit $?"},
	{name: "stall", runPolicy: "stallTimeoutSeconds: 2", script: `touch "$TRAININGJOB_HEARTBEAT"`},
	{name: "pod-deadline",
		strike: func(s stage) { scenario.Patch(s.victim, "spec: {activeDeadlineSeconds: 1}") }},
	{name: "storage-limit", limits: "ephemeral-storage: 10Mi", script: "fallocate -l 50M /tmp/fill"},
	{name: "disk-pressure-own", prepare: leaveTwoGiBOfDisk, script: "fallocate -l 4G /tmp/fill"},
	{name: "memory-pressure-own", prepare: leaveOneGiBOfMemory, script: hog(1500) + " &"},
	{name: "memory-pressure-neighbour", prepare: leaveOneGiBOfMemory,
		strike: func(s stage) { s.addPod("nodeName: "+victimNode, "0", hog(1500)) }},
	{name: "kubelet-preemption", codeOnSIGTERM: "1", strike: preemptByKubelet},
	{name: "kubelet-preemption-exit-0", codeOnSIGTERM: "0", strike: preemptByKubelet},
	{name: "scheduler-preemption",
		strike: func(s stage) {
			s.addPod("nodeSelector: {kubernetes.io/hostname: "+victimNode+"}", overHalf(), "sleep 1000")
		}},
	{name: "drain", strike: func(s stage) { scenario.Evict(s.victim) }},
	{name: "taint", strike: func(stage) {
		DeferCleanup(func() { scenario.Patch(node(victimNode), "spec: {taints: null}") })
		scenario.Patch(node(victimNode), "spec: {taints: [{key: example.com/repair, effect: NoExecute}]}")
	}},
	{name: "deletion", codeOnSIGTERM: "0",
		strike: func(s stage) { Expect(scenario.Client.Delete(scenario.Ctx, s.victim)).To(Succeed()) }},
	{name: "forced-deletion",
		strike: func(s stage) {
			Expect(scenario.Client.Delete(scenario.Ctx, s.victim, client.GracePeriodSeconds(0))).To(Succeed())
		}},
	{name: "power-cut", strike: cutPower},
	{name: "reboot", strike: func(s stage) {
		cutPower(s)
		powerOn()
	}},
	// The kubelet admits its pods again when it starts, and turns one away whose device or label has gone.
	{name: "reboot-and-rejection",
		prepare: func() { label("loaded") }, trainer: "nodeSelector: {example.com/driver: loaded}", strike: func(s stage) {
			cutPower(s)
			label("missing")
			powerOn()
		}},
}

func (e ending) submit(ns scenario.Namespace, folder string) *scenario.Job {
	return ns.Submit("ending", fmt.Sprintf(`runtimeRef: {name: torch-distributed}
runPolicy: {%s}
trainer: {numNodes: 2, image: %q, command: [bash, -c, %q], resourcesPerNode: {requests: {cpu: %s}, limits: {%s}},
  env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}, {name: CODE_ON_SIGTERM, value: %q}], %s}
`, e.runPolicy, cluster.BaseImage, program, overHalf(), e.limits, cmp.Or(e.codeOnSIGTERM, "143"), e.trainer)+scenario.PatchPods(fmt.Sprintf(
		"{spec: {volumes: [{name: shared, hostPath: {path: %q}}], containers: [{name: node, volumeMounts: [{name: shared, mountPath: /shared}]}]}}", folder)))
}

func (e ending) check(name string, peerCrashes bool) {
	if strings.Contains(name, "memory") && !scenario.Cluster.EnforcesMemoryLimits() {
		Skip("nodes have memory cgroups of their own only where the machine's memory controller is on cgroup v1")
	}
	if e.prepare != nil {
		e.prepare()
	}
	s := stage{Namespace: scenario.NewNamespace(), folder: GinkgoT().TempDir()}
	job := e.submit(s.Namespace, s.folder)
	DeferCleanup(func() {
		Expect(scenario.Client.Delete(scenario.Ctx, job.Object())).To(Succeed())
		s.Kubectl("delete", "pods", "--selector", api.JobNameLabel, "--grace-period=1", "--wait=false")
	})
	job.Await(api.PhaseRunning)
	victim, peer := job.Pod("node", 1), job.Pod("node", 0)
	if peer.Spec.NodeName == victimNode {
		victim, peer = peer, victim
	}
	s.victim = victim
	recorded := startRecording(victim, peer)

	if peerCrashes {
		s.write(peer.Spec.NodeName, `until [ -e left ]; do sleep 0.1; done; echo "Connection closed by peer"; exit 1`)
	}
	if e.strike != nil {
		e.strike(s)
	} else {
		s.write(victimNode, e.script)
	}
	Eventually(recorded.podsHaveEnded).Should(BeTrue())
	recorded.save(name)
	Eventually(job.Status).ShouldNot(HaveField("Failures", BeEmpty()))
	failure := job.Status().Failures[0]
	want := recording.Causes[name]
	Expect(failure.Cause).To(Equal(want.Cause), "%+v", failure)
	if want.Reason != "" {
		Expect(failure).To(And(HaveField("Node", victimNode), scenario.Because(want.Reason)))
	}
}

var _ = Describe("The cause that a job's status gives", Serial, Label("endings"), func() {
	for _, e := range endings {
		It("is right for "+e.name, func() { e.check(e.name, false) })
		It("is right for "+e.name+", with a peer that crashes first", func() { e.check(e.name+"-peer-first", true) })
	}

	// The pod's status says only Succeeded, so there is nothing to record.
	It("is right for a pod that passes its storage limit, and exits 0 when it is evicted", func() {
		s := stage{Namespace: scenario.NewNamespace(), folder: GinkgoT().TempDir()}
		job := ending{limits: "ephemeral-storage: 10Mi", codeOnSIGTERM: "0", runPolicy: "restart: {limit: 0}"}.submit(s.Namespace, s.folder)
		s.write("node-1", "exit 0")
		s.write(victimNode, "fallocate -l 50M /tmp/fill")
		Expect(job.Await(api.PhaseFailed).Failures).To(ConsistOf(And(scenario.Because("Evicted"), HaveField("Node", victimNode))))
	})
})
