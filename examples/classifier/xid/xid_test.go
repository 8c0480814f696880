package xid_test

import (
	"testing"

	"github.com/trainyard-dev/trainyard/examples/classifier/xid"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

func TestOnlyHardwareErrorsAreTheNodes(t *testing.T) {
	const (
		offTheBus = "NVRM: Xid (PCI:0000:3b:00): 79, pid=4711, GPU has fallen off the bus.\n"
		pageFault = "NVRM: Xid (PCI:0000:3b:00): 31, pid=4711, name=python, MMU Fault\n"
	)
	blamesNode := lifecycle.Classification{Cause: api.CauseNode, Reason: "Xid79"}
	for log, want := range map[string]lifecycle.Classification{
		"RuntimeError: CUDA error: unspecified launch failure\n" + offTheBus: blamesNode,
		pageFault + offTheBus:   blamesNode,
		pageFault:               {},
		"KeyError: 'input_ids'": {},
	} {
		if got := (xid.Plugin{}).Classify(nil, api.Failure{Cause: api.CauseProcess, Message: log}); got != want {
			t.Errorf("%q: got %+v, want %+v", log, got, want)
		}
	}
}
