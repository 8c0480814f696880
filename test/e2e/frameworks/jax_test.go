//go:build e2e

package frameworks_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"

	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("JAX", Label("jax"), func() {
	It("trains on two pods whose names resolve late", func() {
		job := submitAheadOfDNS(example(scenario.NewNamespace(), "jax"), 2, 5*time.Second)
		succeeds(job)
		learnedTogether(logs(job, "node"), 2)
	})
})
