//go:build e2e

// Package endings_test ends a pod in each way that a real kubelet can, and checks what gets the blame.
// With --record-endings it also rewrites the recordings that internal/decision's tests replay.
package endings_test

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestEndings(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Endings")
}

var _ = scenario.Suite(cluster.Options{Real: true, NodeGrace: 20 * time.Second}, nil)
