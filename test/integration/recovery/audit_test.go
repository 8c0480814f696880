package recovery_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/test/scenario"
)

// request is one of the controller's, as the audit log has it.
type request struct {
	Verb      string
	ObjectRef struct{ Namespace, Resource, Subresource, Name string }
	Received  time.Time `json:"requestReceivedTimestamp"`
}

// requestsSince returns those that name the spec's namespace, or one of its nodes.
func requestsSince(moment time.Time) (requests []request) {
	GinkgoHelper()
	text, err := os.ReadFile(scenario.Cluster.AuditLog())
	Expect(err).NotTo(HaveOccurred())
	for line := range bytes.Lines(text) {
		if !bytes.HasSuffix(line, []byte("\n")) || !bytes.Contains(line, []byte(ns)) {
			continue
		}
		var r request
		Expect(json.Unmarshal(line, &r)).To(Succeed())
		if r.Received.After(moment) {
			requests = append(requests, r)
		}
	}
	return requests
}

// writesSince returns what each write went to, such as "trainjobs/status".
func writesSince(moment time.Time) (resources []string) {
	GinkgoHelper()
	for _, r := range requestsSince(moment) {
		if !slices.Contains([]string{"get", "list", "watch"}, r.Verb) {
			resources = append(resources, path.Join(r.ObjectRef.Resource, r.ObjectRef.Subresource))
		}
	}
	return resources
}

// awaitLeaseRead waits until the controller has found a node's agents silent, and has asked the second witness.
func awaitLeaseRead(node string, since time.Time) {
	GinkgoHelper()
	Eventually(requestsSince).WithArguments(since).WithPolling(time.Second / 2).
		Should(ContainElement(And(HaveField("ObjectRef.Resource", "leases"), HaveField("ObjectRef.Name", node))))
}
