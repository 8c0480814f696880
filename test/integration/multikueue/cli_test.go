package multikueue_test

import (
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("The command line on the manager", func() {
	const run = "run fit --multikueue --queue team --cpus 1"

	It("refuses to ship files before it creates anything", func() {
		file := scenario.File("train.py", "print(1)\n")
		for flag, value := range map[string]string{"--workdir": filepath.Dir(file), "--script": file, "--requirements": file} {
			_, stderr := scenario.Ends(ns.Trainyard(run, flag, value, "--", "torchrun", "train.py"), 1)
			Expect(stderr).To(refusalOf(flag))
		}
		Expect(ns.Kubectl("get", "trainjobs,secrets,configmaps", "--output", "name")).NotTo(ContainSubstring("fit"))
	})

	It("replaces a job that a worker runs with one of the same name", func() {
		addQueues(east)
		job := ns.Submit("fit", dispatchable, scenario.InQueue)
		awaitRunning(job)
		scenario.Ends(ns.Trainyard(run+" --replace --detach -- torchrun other.py"), 0)
		Expect(awaitRunning(job).copyOf(job).Spec.Trainer.Command).To(ContainElement("other.py"))
		east.do(func() { Eventually(ns.ReservedCPUs).Should(BeEquivalentTo(1)) })
	})

	It("follows a job to its end, and sends to the worker for its pods, logs and files", func() {
		addQueues(west)
		job := ns.Follow("fit")
		following := ns.Trainyard(run + " --workspace 1Gi -- torchrun train.py")
		Eventually(job.Phases).ShouldNot(BeEmpty())
		// These give it a generation that the worker's copy doesn't have.
		scenario.Ends(ns.Trainyard("suspend fit"), 0)
		scenario.Ends(ns.Trainyard("wait fit --for Suspended"), 0)
		awaitGoneFromWorkers(job)
		scenario.Ends(ns.Trainyard("resume fit"), 0)
		scenario.Ends(ns.Trainyard("wait fit --for Running"), 0)
		awaitRunning(job)

		status, _ := scenario.Ends(ns.Trainyard("status fit"), 0)
		Expect(status).To(And(MatchRegexp(`Cluster:? +west, through MultiKueue`), ContainSubstring("1 of 1 running")))
		for _, command := range []string{"logs fit", "logs fit -f", "exec fit", "stacks fit", "restart fit", "cp fit:output " + GinkgoT().TempDir()} {
			_, stderr := scenario.Ends(ns.Trainyard(command), 1)
			Expect(stderr).To(And(ContainSubstring("worker cluster west"), ContainSubstring("--context WORKER")), command)
		}

		west.finish(job)
		scenario.Ends(following, 0)
		ns.Kubectl("wait", "trainjob/fit", "--for=condition=Complete")
		_, stderr := scenario.Ends(ns.Trainyard("logs fit"), 1)
		Expect(stderr).To(ContainSubstring("cp fit:logs"))
		_, stderr = scenario.Ends(ns.Trainyard("delete fit"), 0)
		Expect(stderr).To(ContainSubstring("on worker cluster west is kept"))
	})
})
