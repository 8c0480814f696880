package scenario

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// The API versions of the two kinds of PodGroup.
const (
	CoschedulingAPI = "scheduling.x-k8s.io/v1alpha1"
	VolcanoAPI      = "scheduling.volcano.sh/v1beta1"
)

// PodGroups lists the namespace's PodGroups of one API version.
func (n Namespace) PodGroups(apiVersion string) []unstructured.Unstructured {
	GinkgoHelper()
	list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": apiVersion, "kind": "PodGroupList"}}
	Expect(Client.List(Ctx, list, n.In())).To(Succeed())
	return list.Items
}
