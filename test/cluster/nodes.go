package cluster

import (
	"context"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A simulated pod starts at once, and runs until a test patches its status or deletes it; a deleted one fails with
// exit code 143 and goes. Each of these keys, as a pod's label or annotation, changes that.
const (
	// HoldStart keeps a scheduled pod Pending, with its status left to the test, while it is set.
	HoldStart = "test.trainyard.dev/hold-start"
	// HoldStop keeps a deleted pod Terminating, with its status left to the test, while it is set.
	HoldStop = "test.trainyard.dev/hold-stop"
	// RunFor makes a pod succeed after the duration that it holds, such as "5s".
	RunFor = "test.trainyard.dev/run-for"
)

// Simulated is the label of the nodes that kwok plays. Without it a node falls silent, as if it had died:
// nothing renews its lease, resets its conditions, or starts and removes its pods.
const Simulated = "test.trainyard.dev/simulated"

// GPUNode is the label, with the value "true", of the nodes of Options.GPUNodes.
const GPUNode = "test.trainyard.dev/gpu"

// BaseImage is on every real node. Its pods see the host's /usr, and idle unless they have a command.
const BaseImage = "test.trainyard.dev/base:1"

// SimulatedNode returns a node for a test to adjust and create. It is the size of those that Start creates.
func SimulatedNode(name string) *corev1.Node {
	size := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("32"),
		corev1.ResourceMemory: resource.MustParse("256Gi"),
		corev1.ResourcePods:   resource.MustParse("110"),
		"nvidia.com/gpu":      resource.MustParse("8"),
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:   name,
			Labels: map[string]string{Simulated: "true", corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelTopologyZone: "zone-1"},
		},
		Status: corev1.NodeStatus{Capacity: size, Allocatable: size.DeepCopy()},
	}
}

// EnforcesMemoryLimits reports whether real nodes hold containers to their memory limits. They do where the machine's
// memory controller is on cgroup v1.
func (c *Cluster) EnforcesMemoryLimits() bool {
	_, err := os.Stat(filepath.Join(c.Dir, "cgroups-v1"))
	return err == nil
}

// PowerOff ends a real node and its pods at once, as a power cut would.
func (c *Cluster) PowerOff(ctx context.Context, node string) error {
	return c.script(ctx, "power-off", node)
}

// CutOff takes a real node off the network, until it is powered off. Its pods go on running, and can still write to their volumes.
func (c *Cluster) CutOff(ctx context.Context, node string) error {
	return c.script(ctx, "cut-off", node)
}

// PowerOn boots a real node again, and returns once it is Ready.
func (c *Cluster) PowerOn(ctx context.Context, node string) error {
	return c.script(ctx, "power-on", node)
}

// ImportImage loads an image tarball, in Docker's or the OCI format, into every real node that is on.
func (c *Cluster) ImportImage(ctx context.Context, tarball string) error {
	return c.script(ctx, "import", tarball)
}
