package scenario

import (
	. "github.com/onsi/ginkgo/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Restrict enforces the Pod Security level "restricted" in the namespace.
func (n Namespace) Restrict() {
	GinkgoHelper()
	Patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: string(n)}}, "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}")
}
