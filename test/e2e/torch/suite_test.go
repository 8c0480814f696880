//go:build e2e

// Package torch_test puts real PyTorch jobs through crashes, stalls, power cuts, preemption and resizes.
package torch_test

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestTorch(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "PyTorch")
}

var _ = scenario.Suite(cluster.Options{
	SharedStorage: true,
	Real:          true,
	Nodes:         3,
	NodeGrace:     15 * time.Second,
	ElasticJobSet: true,
	Environments:  []string{"torch"},
}, nil, "--node-loss-grace=2s")
