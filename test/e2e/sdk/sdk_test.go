//go:build e2e

// Package sdk_test has the Python SDK train functions on real pods.
package sdk_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/pythonsdk"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

const tests = pythonsdk.Project + "/tests/cluster/real/"

// environments names the files of hack/environments that each framework's tests in test_runtimes.py need.
var environments = map[string][]string{
	"torch":      {"torch"},
	"paddle":     {"paddle", "paddle-2", "etcd"},
	"tensorflow": {"tensorflow"},
	"jax":        {"jax"},
	"xgboost":    {"xgboost"},
	"mpi":        {"mpi"},
	"deepspeed":  {"deepspeed"},
}

func TestSDK(t *testing.T) {
	needed := sets.New("torch")
	for framework, names := range environments {
		if Label(framework, "long").MatchesLabelFilter(GinkgoLabelFilter()) {
			needed.Insert(names...)
		}
	}
	scenario.Suite(cluster.Options{Real: true, Environments: sets.List(needed)}, pythonsdk.Install)
	RegisterFailHandler(Fail)
	RunSpecs(t, "Python SDK")
}

var _ = Describe("The Python SDK", func() {
	It("runs a script that was written for Kubeflow's, with only its import changed", func() {
		pythonsdk.Pytest(tests + "test_kubeflow_script.py")
	})

	It("leaves text as it is, follows logs through restarts, and raises a failed job's error", func() {
		pythonsdk.Pytest(tests + "test_functions.py")
	})

	for _, framework := range sets.List(sets.KeySet(environments)) {
		It("runs functions in the runtimes of "+framework, Label(framework, "long"), func() {
			pythonsdk.Pytest(tests+"test_runtimes.py", "-k", "test_"+framework)
		})
	}
})
