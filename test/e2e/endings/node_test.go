//go:build e2e

package endings_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/test/scenario"
)

// victimNode is where the pod runs that each ending is done to.
const victimNode = "node-2"

func node(name string) *corev1.Node {
	GinkgoHelper()
	found := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	Expect(scenario.Client.Get(scenario.Ctx, client.ObjectKeyFromObject(found), found)).To(Succeed())
	return found
}

func powerOff() {
	GinkgoHelper()
	DeferCleanup(scenario.Cluster.PowerOn, scenario.Ctx, victimNode)
	Expect(scenario.Cluster.PowerOff(scenario.Ctx, victimNode)).To(Succeed())
}

func powerOn() {
	GinkgoHelper()
	Expect(scenario.Cluster.PowerOn(scenario.Ctx, victimNode)).To(Succeed())
}

// evictBelow has the victim's kubelet evict pods, with their grace period, while a signal is below so many bytes.
func evictBelow(signal string, bytes int64) {
	GinkgoHelper()
	path := filepath.Join(scenario.Cluster.Dir, victimNode, "kubelet.yaml")
	original, err := os.ReadFile(path)
	Expect(err).NotTo(HaveOccurred())
	rebootWith := func(configuration []byte) {
		Expect(scenario.Cluster.PowerOff(scenario.Ctx, victimNode)).To(Succeed())
		Expect(os.WriteFile(path, configuration, 0o644)).To(Succeed())
		powerOn()
	}
	DeferCleanup(rebootWith, original)
	rebootWith(fmt.Appendf(original, "evictionSoft: {%[1]s: \"%[2]d\"}\nevictionSoftGracePeriod: {%[1]s: 1s}\n"+
		"evictionMaxPodGracePeriod: 30\nevictionPressureTransitionPeriod: 1s\n", signal, bytes))
}

const gibibyte = 1 << 30

func leaveOneGiBOfMemory() {
	evictBelow("memory.available", node(victimNode).Status.Capacity.Memory().Value()-gibibyte)
}

func leaveTwoGiBOfDisk() {
	var disk syscall.Statfs_t
	Expect(syscall.Statfs(scenario.Cluster.Dir, &disk)).To(Succeed())
	evictBelow("nodefs.available", int64(disk.Bavail)*disk.Bsize-2*gibibyte)
}
