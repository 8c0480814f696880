// Package xid is an example of a plugin that classifies failures. When a program crashes because its GPU broke, the
// plugin blames the node. The crash then doesn't count against restart.limit, and after a second one new pods avoid that node.
//
// NVIDIA's driver writes Xid errors to the kernel's log. The plugin sees the end of the container's log, so the
// runtime's command has to copy them there when the program fails.
package xid

import (
	"regexp"
	"slices"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

var xidLine = regexp.MustCompile(`NVRM: Xid \([^)]*\): (\d+)`)

// hardwareErrors leaves out the errors that a program can cause, such as 13, 31 and 43. Those would come again on any node.
var hardwareErrors = []string{
	"48", // Double-bit ECC error
	"64", // A memory row could not be remapped
	"74", // NVLink error
	"79", // The GPU has fallen off the bus
	"95", // Uncontained ECC error
}

// Plugin serves every job.
type Plugin struct{}

var _ framework.Classifier = Plugin{}

// Classify implements framework.Classifier.
func (Plugin) Classify(_ *plan.Plan, failure api.Failure) lifecycle.Classification {
	for _, match := range xidLine.FindAllStringSubmatch(failure.Message, -1) {
		if code := match[1]; slices.Contains(hardwareErrors, code) {
			return lifecycle.Classification{Cause: api.CauseNode, Reason: "Xid" + code}
		}
	}
	return lifecycle.Classification{}
}

// Shape implements framework.Plugin.
func (Plugin) Shape(*plan.Plan) {}

// Build implements framework.Plugin.
func (Plugin) Build(*framework.Builder) {}
