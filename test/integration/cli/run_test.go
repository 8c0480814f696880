package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// ownRuntime has the name of a shipped one.
const ownRuntime = `apiVersion: trainyard.dev/v1alpha1
kind: TrainingRuntime
metadata: {name: jax-distributed}
spec:
  template:
    spec:
      replicatedJobs:
      - name: worker
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec: {template: {spec: {containers: [{name: main, image: "own:1"}]}}}`

// grant gives the user "researcher" a ClusterRole in the namespace.
func grant(role string) {
	GinkgoHelper()
	ns.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: ` + role + `},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ` + role + `}, subjects: [{kind: User, name: researcher}]}`)
	Eventually(func() error {
		return scenario.Cluster.Command(scenario.Ctx, "kubectl", "auth", "can-i", "list", "trainjobs", "--as=researcher", "-n", string(ns)).Run()
	}).Should(Succeed())
}

func expectNoJobs() {
	GinkgoHelper()
	var jobs api.TrainJobList
	Expect(scenario.Client.List(scenario.Ctx, &jobs, ns.In())).To(Succeed())
	Expect(jobs.Items).To(BeEmpty())
}

var _ = Describe("run", func() {
	It("takes a script to Succeeded with no more than the role edit, and the script belongs to the job", func() {
		grant("edit")
		job := ns.Follow("digits")
		run := ns.Trainyard("run digits --as researcher --runtime torch-distributed --nodes 2 --script", scenario.File("train.py", "print(1)\n"))
		Eventually(run.Err).Should(gbytes.Say("==> Running: 2 of 2"))

		pod, script := job.Pod("node", 1), &corev1.ConfigMap{}
		command := pod.Spec.Containers[0].Command
		Expect(command[len(command)-2:]).To(Equal([]string{"torchrun", "/trainyard/train.py"}))
		var volume corev1.Volume
		Expect(pod.Spec.Volumes).To(ContainElement(HaveField("Name", "trainyard-script"), &volume))
		Expect(ns.Get(volume.ConfigMap.Name, script)).To(Succeed())
		Expect(script.Data).To(HaveKeyWithValue("script", "print(1)\n"))
		Expect(script.OwnerReferences).To(ConsistOf(HaveField("UID", job.Get().UID)))

		job.Finish()
		_, stderr := scenario.Ends(run, 0)
		Expect(stderr).To(MatchRegexp(`==> Succeeded: .*\n$`))
	})

	It("applies the rest of a file first, and leaves it alone when the job's name is taken", func() {
		file := func(value string) string {
			return scenario.File("all.yaml", scenario.Manifest("own", "runtimeRef: {kind: TrainingRuntime, name: jax-distributed}")+
				"\n---\n"+ownRuntime+"\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {rate: "+value+"}}")
		}
		job := ns.Follow("own")
		Expect(succeeds("run --detach --nodes 2 -f", file("fast"))).To(Equal("own submitted\n"))
		job.Await(api.PhaseRunning, scenario.OnNodes(2))

		Expect(refuses("run -f", file("slow"))).To(ContainSubstring("has a TrainJob own already"))
		settings := &corev1.ConfigMap{}
		Expect(ns.Get("settings", settings)).To(Succeed())
		Expect(settings.Data).To(HaveKeyWithValue("rate", "fast"))
	})

	It("prefers the namespace's runtime, which runtimes lists first", func() {
		ns.Apply(ownRuntime)
		Expect(succeeds("runtimes")).To(shows(`^NAME.*\njax-distributed +namespace +none +worker +own:1\n`, `torch-distributed +cluster +torch`))
		Expect(succeeds("run a --runtime jax-distributed --dry-run=server --script", scenario.File("a.py", ""))).To(shows("kind: TrainingRuntime", "name: worker"))
		expectNoJobs()
	})

	It("creates nothing that can't run", func() {
		Expect(refuses("run a --runtime torch")).To(shows(`there is no runtime "torch"`, "torch-distributed"))
		Expect(refuses("run a --runtime torch-distributed --env PET_NNODES=2 --env PET_NODE_RANK=1")).To(shows(
			`error: TrainJob a: spec.trainer.env\[0\]: PET_NNODES is set by Trainyard`, `error: TrainJob a: spec.trainer.env\[1\]: `))

		grant("trainyard-view")
		grant("trainyard-edit")
		Eventually(func() error {
			return scenario.Cluster.Command(scenario.Ctx, "kubectl", "auth", "can-i", "create", "trainjobs", "--as=researcher", "-n", string(ns)).Run()
		}).Should(Succeed())
		Expect(refuses("run a --as researcher --runtime torch-distributed --script", scenario.File("a.py", ""))).To(shows("can't store the code, which takes the role edit", "forbidden"))
		expectNoJobs()
	})

	It("leaves the job running on Ctrl-C", func() {
		job := ns.Follow("long")
		run := ns.Trainyard("run long --runtime torch-distributed")
		Eventually(run.Err).Should(gbytes.Say("==> Running"))
		_, stderr := scenario.Ends(run.Interrupt(), 130)
		Expect(stderr).To(ContainSubstring("trainyard logs -f long -n " + string(ns)))
		job.Await(api.PhaseRunning)
	})
})

var _ = It("suggests commands that reach the same cluster when a shell runs them", func() {
	job := ns.Submit("digits", twoNodes+"suspend: true")
	job.Await(api.PhaseSuspended)
	kubeconfig := filepath.Join(GinkgoT().TempDir(), "my team's $HOME")
	Expect(os.Symlink(scenario.Cluster.Kubeconfig(), kubeconfig)).To(Succeed())
	_, hint, _ := strings.Cut(refuses("restart digits --kubeconfig", kubeconfig), "to start it: ")
	scenario.Ends(scenario.Start(exec.Command("sh", "-c", `KUBECONFIG=/dev/null PATH=$0 `+hint, filepath.Dir(scenario.CLI()))), 0)
	job.Await(api.PhaseRunning)
})

var _ = It("is a kubectl plugin that completes names", func() {
	ns.Submit("digits", twoNodes+"suspend: true").Await(api.PhaseSuspended)
	folder := GinkgoT().TempDir()
	for _, name := range []string{"kubectl-trainyard", "kubectl_complete-trainyard"} {
		Expect(os.Symlink(scenario.CLI(), filepath.Join(folder, name))).To(Succeed())
	}
	GinkgoT().Setenv("PATH", folder+string(os.PathListSeparator)+os.Getenv("PATH"))
	output := func(cmd *exec.Cmd) string {
		stdout, _ := scenario.Ends(scenario.Start(cmd), 0)
		return stdout
	}
	kubectl := func(args ...string) string { return output(scenario.Cluster.Command(scenario.Ctx, "kubectl", args...)) }
	Expect(kubectl("trainyard", "status", "digits", "-n", string(ns))).To(ContainSubstring("kubectl trainyard resume digits"))
	Expect(kubectl("__complete", "trainyard", "logs", "-n", string(ns), "di")).To(HavePrefix("digits\n"))
	Expect(output(exec.Command(scenario.CLI(), "__complete", "run", "a", "--runtime", "tor"))).To(HavePrefix("torch-distributed\n"))
})

var _ = It("ends the wait for pods that outlast their job's success", func() {
	job := ns.Submit("digits", twoNodes+"roles: [{name: node, completePolicy: Rank0, finishTimeoutSeconds: 3600}]")
	job.Await(api.PhaseRunning)
	scenario.Exit(job.Pod("node", 0), 0, "")
	job.Await(api.PhaseTerminating, scenario.Because("PodsFinishing"))
	Expect(refuses("restart digits")).To(ContainSubstring("has ended as Succeeded"))
	Expect(job.LivePods()).To(HaveLen(1))
	succeeds("suspend digits")
	job.Await(api.PhaseSucceeded, scenario.Saying(`1 pod of role "node" had not finished`))
})

var _ = It("converts manifests into ones that the cluster accepts", func() {
	var files []string
	for _, name := range []string{"aitrainingjob", "appwrapper", "paddle", "paddle-trainingjob", "pytorch-elastic", "pytorch-unlike", "tensorflow", "trainer"} {
		files = append(files, filepath.Join(scenario.Cluster.Root, "internal/convert/testdata", name+".yaml"))
	}
	ns.Apply(succeeds("convert -f", files...))
	for _, name := range []string{"clicks", "boosted", "collective", "servers", "words", "sweep", "bert", "mirrored"} {
		succeeds("wait --for Running " + name)
	}
})
