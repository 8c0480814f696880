package plan

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// IdentityOf returns a copy of a pod's security context, with the user and the group of its main container.
func IdentityOf(pod *corev1.PodSpec) *corev1.PodSecurityContext {
	identity := cmp.Or(pod.SecurityContext.DeepCopy(), &corev1.PodSecurityContext{})
	if main := MainContainer(pod).SecurityContext.DeepCopy(); main != nil {
		identity.RunAsUser = cmp.Or(main.RunAsUser, identity.RunAsUser)
		identity.RunAsGroup = cmp.Or(main.RunAsGroup, identity.RunAsGroup)
		identity.RunAsNonRoot = cmp.Or(main.RunAsNonRoot, identity.RunAsNonRoot)
	}
	return identity
}

// MayBeRoot reports whether the pod's spec lets its main container run as root. Its image may still name another user.
func MayBeRoot(pod *corev1.PodSpec) bool {
	identity := IdentityOf(pod)
	return ptr.Deref(identity.RunAsUser, 0) == 0 && !ptr.Deref(identity.RunAsNonRoot, false)
}
