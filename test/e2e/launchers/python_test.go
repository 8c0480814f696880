//go:build e2e

package launchers_test

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const (
	// inVenv makes a virtual environment with the image's packages the default. Like any, it has no user site.
	inVenv = `python -m venv --without-pip /tmp/venv && packages='import site; print(site.getsitepackages()[0])' && ` +
		`python -c "$packages" > "$(/tmp/venv/bin/python -c "$packages")/image.pth" && PATH=/tmp/venv/bin:$PATH && `
	keepPythonPath = "Trainyard needs /etc/trainyard/python on PYTHONPATH"
)

var _ = Describe("A container with no command", func() {
	// The module is on the image's PYTHONPATH.
	It("forms one group, also in a virtual environment, and keeps the image's PYTHONPATH", func() {
		trainedAsOneGroup(submitAs("args", torchImage, 1, fixedSize, "sh", "-c", inVenv+"python -m with_torch environment"), 2)
	})

	It("fails with the remedy if each pod would train alone", func() {
		failedSaying(submitAs("args", torchImage, 1, fixedSize, "python", "/app/with_torch.py", "alone"), "trains without the others")
	})

	It("forms one group with Trainer when its entrypoint replaces PYTHONPATH", Label("launchers"), func() {
		trainedAsOneGroup(submitAs("args", launchersImage, 2, fixedSize, "sh", "-c", "PYTHONPATH=. python /app/with_trainer.py"), 4)
	})
})

var _ = Describe("A script that replaces PYTHONPATH", Label("launchers"), func() {
	It("forms one group under deepspeed", func() {
		trainedAsOneGroup(submit(launchersImage, 1, fixedSize, "bash", "-c", "PYTHONPATH=. deepspeed /app/with_trainer.py"), 2)
	})

	It("in a virtual environment fails with the remedy", func() {
		failedSaying(submit(launchersImage, 2, fixedSize, "bash", "-c", inVenv+"PYTHONPATH=. python /app/with_trainer.py"), keepPythonPath)
	})

	// As in a file such as run.sh, the command doesn't show the launcher.
	const torchrun = inVenv + "launcher=torch.distributed; PYTHONPATH=. python -m $launcher.run "

	It("in a virtual environment forms one group under torchrun", func() {
		trainedAsOneGroup(submit(launchersImage, 1, fixedSize, "bash", "-c", torchrun+"/app/with_trainer.py"), 2)
	})

	It("in a virtual environment fails under torchrun if it joins no group", func() {
		failedSaying(submit(launchersImage, 1, fixedSize, "bash", "-c", torchrun+"/app/with_torch.py alone"), "trains without the others")
	})

	Context("in a virtual environment, where torchrun skips PYTHON_EXEC,", func() {
		const torchrun = inVenv + "PYTHONPATH=/app python -m torch.distributed.run "

		It("fails with the remedy under --run-path", func() {
			failedSaying(submit(torchImage, 1, fixedSize, "bash", "-c", torchrun+"--run-path /app/with_torch.py alone"), keepPythonPath)
		})

		It("fails, and logs the remedy, under --no-python", func() {
			job := submit(torchImage, 1, fixedSize, "bash", "-c", torchrun+"--no-python python /app/with_torch.py alone")
			job.Await(api.PhaseFailed)
			Expect(logs(job)).To(ContainSubstring(keepPythonPath))
		})
	})
})

var _ = DescribeTable("torchrun forms one group with a flag that skips PYTHON_EXEC", func(flags ...string) {
	command := slices.Concat([]string{"torchrun"}, flags, []string{"/app/with_torch.py", "environment"})
	trainedAsOneGroup(submit(torchImage, 1, fixedSize, command...), 2)
},
	Entry("--no-python", Label("launchers"), "--no-python", "python"),
	Entry("--run-path", Label("launchers"), "--run-path"),
)

var _ = Describe("Python in isolated mode", func() {
	It("fails with the remedy when it is about to train", func() {
		program := "import torch; torch.optim.SGD(torch.nn.Linear(1, 1).parameters())"
		failedSaying(submit(torchImage, 1, fixedSize, "python", "-I", "-c", program), keepPythonPath)
	})
})
