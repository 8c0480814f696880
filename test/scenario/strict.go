package scenario

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Restrict enforces the Pod Security level "restricted" in the namespace.
func (n Namespace) Restrict() {
	GinkgoHelper()
	Patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: string(n)}}, "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}")
}

// VolumeOf waits until a claim is bound, and returns its volume's folder on this machine.
func (n Namespace) VolumeOf(name string) string {
	GinkgoHelper()
	claim := &corev1.PersistentVolumeClaim{}
	Eventually(func(g Gomega) {
		g.Expect(n.Get(name, claim)).To(Succeed())
		g.Expect(claim.Spec.VolumeName).NotTo(BeEmpty())
	}).Should(Succeed())
	return filepath.Join(Cluster.Dir, "volumes", claim.Spec.VolumeName)
}

// OpenToAll lets every user write to a claim's root, as a team does for a volume that its members share.
func (n Namespace) OpenToAll(claim string) {
	GinkgoHelper()
	Expect(os.Chmod(n.VolumeOf(claim), os.ModePerm)).To(Succeed())
}
