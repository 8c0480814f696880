//go:build e2e

// Package frameworks_test runs the examples on real pods, with the real frameworks.
package frameworks_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// environments names the files of hack/environments that the specs of each label need.
var environments = map[string][]string{
	"deepspeed":   {"deepspeed"},
	"torch":       {"torch"},
	"paddle":      {"paddle", "paddle-2", "etcd"},
	"tensorflow":  {"tensorflow"},
	"initializer": {"torch", "seaweedfs"},
	"jax":         {"jax"},
	"xgboost":     {"xgboost"},
	"mpi":         {"mpi", "openmpi-4", "mpich", "intel-mpi"},
}

func TestFrameworks(t *testing.T) {
	needed := sets.New[string]()
	for label, names := range environments {
		if Label(label).MatchesLabelFilter(GinkgoLabelFilter()) || Label(label, "recovery").MatchesLabelFilter(GinkgoLabelFilter()) {
			needed.Insert(names...)
		}
	}
	scenario.Suite(cluster.Options{Real: true, SharedStorage: true, ElasticJobSet: true, Environments: sets.List(needed)}, nil)
	RegisterFailHandler(Fail)
	RunSpecs(t, "Frameworks")
}
