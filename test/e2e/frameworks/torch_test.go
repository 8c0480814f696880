//go:build e2e

package frameworks_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("PyTorch", Label("torch"), func() {
	It("trains on two pods whose names resolve late", func() {
		object := example(scenario.NewNamespace(), "torch")
		object.Spec.Trainer.Args = []string{"--steps=100", "--log-every=100"}
		job := submitAheadOfDNS(object, 2, 8*time.Second)
		succeeds(job)

		log := logs(job, "node")
		Expect(values(log, "world_size")).To(HaveEach(2.0))
		Expect(values(log, "test_accuracy")).To(And(HaveLen(2), HaveEach(BeNumerically(">", 0.85))))
		// Each rank has half of the batch, and this is the sum over both.
		losses := values(log, "loss")
		Expect(losses).To(HaveLen(2))
		Expect(losses[0]).To(Equal(losses[1]))
	})
})
