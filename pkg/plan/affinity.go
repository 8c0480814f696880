package plan

import (
	"cmp"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AvoidNodes has a pod prefer to run on any other node than these.
func AvoidNodes(pod *corev1.PodSpec, nodes []string) {
	if len(nodes) == 0 {
		return
	}
	preferred := &nodeAffinity(pod).PreferredDuringSchedulingIgnoredDuringExecution
	*preferred = append(*preferred, corev1.PreferredSchedulingTerm{Weight: 100, Preference: corev1.NodeSelectorTerm{MatchFields: noneOf(nodes)}})
}

// ExcludedNodesAnnotation lists, on a pod, the nodes that Trainyard has added to its required affinity.
const ExcludedNodesAnnotation = "trainyard.dev/excluded-nodes"

// ExcludeNodes keeps a pod off these nodes. It only narrows the pod's own terms, which is allowed while a pod is gated.
func ExcludeNodes(pod *corev1.PodSpec, nodes []string) {
	if len(nodes) == 0 {
		return
	}
	required := &nodeAffinity(pod).RequiredDuringSchedulingIgnoredDuringExecution
	if *required == nil {
		*required = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{}}}
	}
	for i := range (*required).NodeSelectorTerms {
		term := &(*required).NodeSelectorTerms[i]
		term.MatchFields = append(term.MatchFields, noneOf(nodes)...)
	}
}

// RequireNode has a pod run on this node, in place of any node affinity that it had.
func RequireNode(pod *corev1.PodSpec, node string) {
	isThatNode := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}
	*nodeAffinity(pod) = corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{isThatNode}}},
	}}
}

func nodeAffinity(pod *corev1.PodSpec) *corev1.NodeAffinity {
	pod.Affinity = cmp.Or(pod.Affinity, &corev1.Affinity{})
	pod.Affinity.NodeAffinity = cmp.Or(pod.Affinity.NodeAffinity, &corev1.NodeAffinity{})
	return pod.Affinity.NodeAffinity
}

// noneOf has a requirement for each node, because one on a field takes exactly one value.
func noneOf(nodes []string) []corev1.NodeSelectorRequirement {
	return lo.Map(nodes, func(node string, _ int) corev1.NodeSelectorRequirement {
		return corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpNotIn, Values: []string{node}}
	})
}
