package install_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = It("The controller can read no Secret but its webhook's, in any namespace and by any verb", func() {
	const controller = "system:serviceaccount:trainyard-system:trainyard-controller"
	for _, namespace := range []scenario.Namespace{"", "default", "trainyard-system"} {
		// The last four answer with the object.
		for verb := range strings.FieldsSeq("get list watch patch update delete deletecollection") {
			Expect(may(controller, namespace, verb+" secrets")).To(BeFalse(), "%s in %q", verb, namespace)
		}
	}

	list := func(name string) (string, error) {
		output, err := command("kubectl", "get", "secrets", "--namespace=trainyard-system", "--as", controller, "--field-selector=metadata.name="+name).CombinedOutput()
		return string(output), err
	}
	Expect(list("trainyard-webhook-cert")).To(ContainSubstring("trainyard-webhook-cert"))
	refusal, err := list("trainyard-scraper")
	Expect(err).To(HaveOccurred())
	Expect(refusal).To(ContainSubstring("forbidden"))
})
