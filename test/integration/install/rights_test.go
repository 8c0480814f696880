package install_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/trainyard-dev/trainyard/test/scenario"
)

// may asks the API server about a request, written as "VERB RESOURCE[.GROUP][/SUBRESOURCE]".
func may(user string, namespace scenario.Namespace, request string) bool {
	GinkgoHelper()
	attributes := &authorizationv1.ResourceAttributes{Namespace: string(namespace)}
	attributes.Verb, request, _ = strings.Cut(request, " ")
	request, attributes.Subresource, _ = strings.Cut(request, "/")
	attributes.Resource, attributes.Group, _ = strings.Cut(request, ".")
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user, Groups: []string{"system:authenticated"}, ResourceAttributes: attributes,
	}}
	Expect(scenario.Client.Create(scenario.Ctx, review)).To(Succeed())
	return review.Status.Allowed
}

var _ = Describe("The shipped roles", func() {
	DescribeTable("add to Kubernetes' own", func(role string, allowed, refused []string) {
		ns := scenario.NewNamespace()
		scenario.Run("kubectl", "create", "rolebinding", role, "--namespace", string(ns), "--clusterrole", role, "--user", "researcher")
		for _, request := range allowed {
			Eventually(may).WithArguments("researcher", ns, request).Should(BeTrue(), request)
		}
		for _, request := range refused {
			Expect(may("researcher", ns, request)).To(BeFalse(), request)
		}
		Expect(may("researcher", "", "list clustertrainingruntimes.trainyard.dev")).To(BeTrue())
		Expect(may("researcher", "", "update clustertrainingruntimes.trainyard.dev")).To(BeFalse())
		Expect(may("researcher", "default", "list trainjobs.trainyard.dev")).To(BeFalse())
	},
		Entry("view", "view", []string{"watch trainjobs.trainyard.dev", "get trainingruntimes.trainyard.dev"}, []string{"create trainjobs.trainyard.dev"}),
		Entry("edit", "edit",
			[]string{"watch trainjobs.trainyard.dev", "create trainjobs.trainyard.dev", "patch trainjobs.trainyard.dev/scale", "create trainingruntimes.trainyard.dev"},
			[]string{"update trainjobs.trainyard.dev/status"}),
	)

	It("keep the controller from what it has no need of", func() {
		const controller = "system:serviceaccount:trainyard-system:trainyard-controller"
		Expect(may(controller, "default", "update trainjobs.trainyard.dev/status")).To(BeTrue())
		for _, request := range []string{
			"update trainjobs.trainyard.dev", "create pods", "create pods/exec", "list secrets", "update secrets", "patch nodes",
		} {
			Expect(may(controller, "default", request)).To(BeFalse(), request)
		}
	})
})
