//go:build e2e

package cluster_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/test/cluster"
)

// machineSettings returns the settings that a kubelet changes if it is let.
func machineSettings(g *WithT) string {
	output, err := exec.Command("sysctl", "kernel.panic", "kernel.panic_on_oops", "kernel.hostname", "vm.overcommit_memory", "vm.panic_on_oom").Output()
	g.Expect(err).NotTo(HaveOccurred())
	return string(output)
}

func TestReal(t *testing.T) {
	g := expect(t)
	before := machineSettings(g)
	f := start(t, cluster.Options{
		Real: true, Nodes: 3, NodeGrace: 15 * time.Second, DNSCache: 30 * time.Second, Environments: []string{"torch"},
	})
	g.Expect(machineSettings(g)).To(Equal(before))
	f.run(t, map[string]check{
		"nodes share a volume":                 shareVolume,
		"pods find each other by name":         resolveNames,
		"an environment stands in for images":  standsIn,
		"memory limits are enforced":           limitsMemory,
		"an image can be imported":             importsImage,
		"a node loses power and regains it":    losesPower,
		"Kueue admits a JobSet with real pods": runsKueue,
	})
}

func shellPod(name, node, script string) *corev1.Pod {
	pod := newPod(name, nil)
	pod.Spec.NodeName = node
	pod.Spec.Containers[0].Command = []string{"sh", "-ec", script}
	return pod
}

// output runs pod to its end and returns its log.
func (f fixture) output(ctx context.Context, g *WithT, pod *corev1.Pod) string {
	g.Expect(f.Create(ctx, pod)).To(Succeed())
	g.Eventually(f.phase(ctx, pod)).Should(BeElementOf(corev1.PodSucceeded, corev1.PodFailed))
	logs, err := f.Kubectl(ctx, "logs", pod.Name)
	g.Expect(err).NotTo(HaveOccurred())
	return logs
}

func shareVolume(ctx context.Context, g *WithT, f fixture) {
	writer := shellPod("writer", "node-1", "echo hello >/data/note")
	stranger := shellPod("stranger", "node-1", "touch /data/other")
	stranger.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1000)), FSGroup: new(int64(1000))}
	reader := shellPod("reader", "node-2", "cat /data/note")
	claim := withClaim("shared", corev1.ReadWriteMany, writer, stranger, reader)
	g.Expect(f.Create(ctx, claim)).To(Succeed())
	g.Eventually(func() (corev1.PersistentVolumeClaimPhase, error) {
		err := f.Get(ctx, client.ObjectKeyFromObject(claim), claim)
		return claim.Status.Phase, err
	}).Should(Equal(corev1.ClaimBound))
	g.Expect(f.output(ctx, g, writer)).To(BeEmpty())
	g.Expect(f.output(ctx, g, stranger)).To(ContainSubstring("Permission denied"), "the volume is root's, and fsGroup is skipped")
	g.Expect(f.output(ctx, g, reader)).To(Equal("hello\n"))
	g.Expect(filepath.Join(f.Dir, "volumes", claim.Spec.VolumeName, "note")).To(BeARegularFile())
}

func resolveNames(ctx context.Context, g *WithT, f fixture) {
	server := shellPod("server", "node-1", "exec /busybox nc -ll -p 7000 -e /busybox echo hello")
	server.Labels = map[string]string{"app": "peers"}
	server.Spec.Hostname, server.Spec.Subdomain = "server", "peers"
	g.Expect(f.Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "peers"},
		Spec:       corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: server.Labels},
	})).To(Succeed())
	g.Expect(f.Create(ctx, server)).To(Succeed())
	g.Eventually(f.phase(ctx, server)).Should(Equal(corev1.PodRunning))
	caller := shellPod("caller", "node-2", "until /busybox nc server.peers 7000 2>/dev/null; do sleep 1; done")
	g.Expect(f.output(ctx, g, caller)).To(Equal("hello\n"))

	api := shellPod("api", "node-2", `curl -sS --cacert /var/run/secrets/kubernetes.io/serviceaccount/ca.crt "https://$KUBERNETES_SERVICE_HOST/readyz"`)
	g.Expect(f.output(ctx, g, api)).To(Equal("ok"))
}

func standsIn(ctx context.Context, g *WithT, f fixture) {
	pod := shellPod("torch", "node-1", "command -v torchrun")
	pod.Spec.Containers[0].Image = "pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime"
	g.Expect(f.output(ctx, g, pod)).To(HaveSuffix("/bin/torchrun\n"))
}

func limitsMemory(ctx context.Context, g *WithT, f fixture) {
	pod := shellPod("hungry", "node-1", "sleep 1; head -c 200M /dev/zero | tail >/dev/null")
	pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("32Mi")}
	f.output(ctx, g, pod)
	g.Expect(f.Get(ctx, client.ObjectKeyFromObject(pod), pod)).To(Succeed())
	want := map[bool]string{true: "OOMKilled", false: "Completed"}[f.EnforcesMemoryLimits()]
	g.Expect(pod.Status.ContainerStatuses[0].State.Terminated.Reason).To(Equal(want))
}

func importsImage(ctx context.Context, g *WithT, f fixture) {
	const image = "test.trainyard.dev/imported:1"
	manifest := `[{"Config": "images/base/config.json", "Layers": ["images/base/layer.tar"], "RepoTags": ["` + image + `"]}]`
	g.Expect(os.WriteFile(filepath.Join(f.Dir, "manifest.json"), []byte(manifest), 0o600)).To(Succeed())
	tarball := filepath.Join(f.Dir, "imported.tar")
	g.Expect(exec.CommandContext(ctx, "tar", "-C", f.Dir, "-cf", tarball,
		"manifest.json", "images/base/config.json", "images/base/layer.tar").Run()).To(Succeed())
	// The node that another test is switching off may miss the image.
	g.Eventually(func() error { return f.ImportImage(ctx, tarball) }).Should(Succeed())
	pod := shellPod("imported", "node-2", "echo hello")
	pod.Spec.Containers[0].Image, pod.Spec.Containers[0].ImagePullPolicy = image, corev1.PullNever
	g.Expect(f.output(ctx, g, pod)).To(Equal("hello\n"))
}

func losesPower(ctx context.Context, g *WithT, f fixture) {
	pod := newPod("victim", nil)
	pod.Spec.NodeName = "node-3"
	g.Expect(f.Create(ctx, pod)).To(Succeed())
	g.Eventually(f.phase(ctx, pod)).Should(Equal(corev1.PodRunning))

	g.Expect(f.PowerOff(ctx, "node-3")).To(Succeed())
	g.Eventually(f.readiness(ctx, "node-3")).Should(Equal(corev1.ConditionUnknown))
	g.Expect(f.phase(ctx, pod)()).To(Equal(corev1.PodRunning), "nobody is left to report the pod's end")

	g.Expect(f.PowerOn(ctx, "node-3")).To(Succeed())
	g.Eventually(f.phase(ctx, pod)).Should(Equal(corev1.PodFailed))
	g.Expect(f.output(ctx, g, shellPod("after", "node-3", "echo hello"))).To(Equal("hello\n"))
}
