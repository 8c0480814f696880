//go:build e2e

package launchers_test

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

var _ = Describe("A PyTorch script under plain python", func() {
	It("forms one group with two processes a pod", func() {
		trainedAsOneGroup(submit(torchImage, 2, fixedSize, "python", "/app/with_torch.py", "environment"), 4)
	})

	It("fails with the remedy if each pod would train alone", func() {
		failedSaying(submit(torchImage, 1, fixedSize, "bash", "-c", "python /app/with_torch.py alone"), "Start it as `torchrun SCRIPT`")
	})
})

var _ = Describe("A PyTorch script under torchrun", func() {
	It("fails with the remedy if it joins no group", func() {
		failedSaying(submit(torchImage, 1, fixedSize, "torchrun", "/app/with_torch.py", "alone"), "have it call init_process_group")
	})
})

var _ = Describe("Two pods", Label("launchers"), func() {
	for _, script := range []string{"with_trainer.py", "with_lightning.py"} {
		for _, launcher := range []string{"python", "accelerate launch", "deepspeed"} {
			for _, processes := range []int{1, 2} {
				line := launcher + " /app/" + script
				for _, command := range [][]string{strings.Fields(line), {"bash", "-c", line}} {
					It(fmt.Sprintf("of %d processes form one group under %q", processes, command), func() {
						trainedAsOneGroup(submit(launchersImage, processes, fixedSize, command...), 2*processes)
					})
				}
			}
		}
	}

	DescribeTable("form one group",
		func(processes int, runPolicy, line string, size int) {
			trainedAsOneGroup(submit(launchersImage, processes, runPolicy, "bash", "-c", line), size)
		},
		Entry("of one process each, with PyTorch alone", 1, fixedSize, "python /app/with_torch.py environment", 2),
		Entry("when the script begins by reading its local rank", 2, fixedSize, "python /app/with_torch.py read LOCAL_RANK --m -- x", 4),
		Entry("when the script spawns its workers", 1, fixedSize, "python /app/with_torch.py spawn", 4),
		Entry("when the script calls torchrun", 2, fixedSize, "python /app/with_torch.py torchrun", 4),
		Entry("when Lightning is told its devices", 1, fixedSize, "python /app/with_lightning.py devices=2 num_nodes=2", 4),
		Entry("with Lightning under torchrun", 1, fixedSize, "torchrun /app/with_lightning.py", 2),
		Entry("when accelerate calls torchrun, as it does on GPUs", 1, fixedSize,
			"accelerate launch --multi_gpu --num_processes 2 /app/with_torch.py environment", 2),
		Entry("when accelerate is given every flag", 1, fixedSize, "accelerate launch --multi_gpu --num_processes 4 --num_machines 2 "+
			"--machine_rank $NODE_RANK --main_process_ip $MASTER_ADDR --main_process_port 1234 /app/with_torch.py environment", 4),
		Entry("in an elastic job with Trainer", 1, elastic, "python /app/with_trainer.py", 2),
		Entry("in an elastic job where accelerate calls torchrun", 1, elastic, "accelerate launch --multi_gpu /app/with_lightning.py", 2),
	)

	DescribeTable("form one group under a plain torchrun",
		func(runPolicy string, command ...string) {
			trainedAsOneGroup(submit(launchersImage, 1, runPolicy, append([]string{"torchrun"}, command...)...), 2)
		},
		Entry("with Trainer on CPUs", fixedSize, "/app/with_trainer.py"),
		Entry("in an elastic job with Lightning", elastic, "/app/with_lightning.py"),
		Entry("when the optimizer's step is compiled", fixedSize, "/app/with_torch.py", "compiled"),
	)

	DescribeTable("fail with the remedy",
		func(runPolicy, line, remedy string) {
			failedSaying(submit(launchersImage, 1, runPolicy, "bash", "-c", line), remedy)
		},
		Entry("when each makes a group of its own", fixedSize, "python /app/with_torch.py spawn-in-pod", "trains without the others"),
		Entry("when Lightning is told of one node", fixedSize, "python /app/with_lightning.py num_nodes=1", "num_nodes=2"),
		Entry("when Lightning is told of too many", fixedSize, "python /app/with_lightning.py num_nodes=3", "num_nodes=2"),
		Entry("in an elastic job with deepspeed", elastic, "deepspeed /app/with_trainer.py", "torchrun SCRIPT"),
		Entry("in an elastic job with Lightning under python", elastic, "python /app/with_lightning.py num_nodes=2", "torchrun SCRIPT"),
	)

	It("of two processes fail with the remedy when the script begins by reading RANK", func() {
		failedSaying(submit(launchersImage, 2, fixedSize, "python", "/app/with_torch.py", "read", "RANK"), "torchrun SCRIPT")
	})

	It("fail with the remedy when torchrun's flags keep it to one machine", func() {
		job := submit(launchersImage, 1, fixedSize, "torchrun", "--standalone", "--nnodes=1", "/app/with_torch.py", "environment")
		failedSaying(job, "with no flags")
	})

	It("train alone if they are told to", func() {
		job := submit(launchersImage, 1, fixedSize, "bash", "-c", "TRAININGJOB_JOIN_GROUP=false python /app/with_lightning.py")
		job.Await(api.PhaseSucceeded)
		Expect(strings.Count(logs(job), "rank=0 world_size=1 ")).To(Equal(2))
	})
})
