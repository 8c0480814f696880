package cli_test

import (
	"encoding/json"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

const teamClaim = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: team}, spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}`

func claim(name string) *corev1.PersistentVolumeClaim {
	GinkgoHelper()
	found := &corev1.PersistentVolumeClaim{}
	Expect(ns.Get(name, found)).To(Succeed())
	return found
}

var _ = Describe("run --replace", func() {
	It("replaces a job only by one that can run, and asks what becomes of another program's output", func() {
		job, run := ns.Follow("a"), "run a --replace --workspace 1Gi --workdir "
		succeeds(run + project("first", 0) + " --detach -- train.py")
		job.Await(api.PhaseRunning)
		first := job.Get().UID
		Expect(refuses("run a -- ls")).To(ContainSubstring("add --replace"))
		Expect(refuses(run + project("second", 0) + " --env PET_NNODES=2 -- train.py")).To(ContainSubstring("PET_NNODES"))
		Expect(job.Get().UID).To(Equal(first))

		By("resuming with the same code from another checkout")
		succeeds(run + project("first", 0) + " --detach -- train.py")
		job.Await(api.PhaseRunning)
		Expect(job.Get().UID).NotTo(Equal(first))

		following := ns.Trainyard(run + project("second", 0) + " -- train.py")
		Eventually(following.Err).Should(gbytes.Say("ran another program.*\n==> To go on from the old output: "))
		succeeds(run + project("second", 0) + " --detach --fresh -- train.py")
		job.Await(api.PhaseRunning)
		Eventually(secrets).Should(ConsistOf(ownedBy(job)))
	})

	It("keeps the claim that --resume is to go on from, though it would go with its job", func() {
		job := ns.Submit("a", twoNodes+"workspace: {size: 1Gi, whenDeleted: Delete}")
		job.Await(api.PhaseRunning, HaveField("Claims", HaveLen(1)))
		before := claim("a-workspace").UID
		succeeds("run a --replace --resume --nodes 2 --workspace 1Gi --detach -- ls")
		job.Await(api.PhaseRunning)
		Expect(claim("a-workspace")).To(And(HaveField("UID", before), HaveField("DeletionTimestamp", BeNil())))
	})
})

var _ = It("runs a sweep whose jobs share a claim and no folder, lists it, waits for it and deletes it", func() {
	ns.Apply(teamClaim)
	ns.Submit("other", twoNodes+"suspend: true")
	var jobs []*scenario.Job
	for range 3 {
		name, _, _ := strings.Cut(succeeds("run lr --generate-name --label sweep=lr --claim team --retries 0 --detach -- train"), " ")
		jobs = append(jobs, ns.Follow(name))
	}
	succeeds("wait -l sweep=lr --for Running")
	for _, job := range jobs {
		job.Await(api.PhaseRunning, HaveField("Claims", ConsistOf(HaveField("SubPath", job.Name))))
	}
	Expect(refuses("wait --timeout 1s " + jobs[0].Name + " other")).To(shows("error: "+jobs[0].Name+" is not Succeeded after 1s", "error: other is not"))

	waiting := ns.Trainyard("wait -l sweep=lr")
	scenario.Exit(jobs[1].Pod("node", 0), 1, "KeyError: 'lr'")
	jobs[0].Finish()
	Eventually(waiting.Err).Should(gbytes.Say("2 of 3: "))
	Expect(succeeds("list")).To(shows(`^NAME +PHASE +NODES +RESTARTS +PROGRESS +ETA +LOSS +AGE +NOTE\n`, `other +Suspended`, jobs[1].Name+` +Failed .*\w`, jobs[2].Name+` +Running +1/1 +0 +\d+s\n`))
	Expect(waiting.ExitCode()).To(Equal(-1), "it waits for the last one too")
	jobs[2].Finish()
	scenario.Ends(waiting, 2)

	var listed api.TrainJobList
	Expect(json.Unmarshal([]byte(succeeds("list -l sweep=lr -o json")), &listed)).To(Succeed())
	Expect(listed.Items).To(HaveLen(3))
	var shown api.TrainJob
	Expect(json.Unmarshal([]byte(succeeds("status -o json "+jobs[1].Name)), &shown)).To(Succeed())
	Expect(shown).To(And(HaveField("Kind", "TrainJob"), HaveField("Status.Phase", api.PhaseFailed), HaveField("Status.Failures", HaveLen(1))))
	Expect(succeeds("list -A -l sweep=lr")).To(shows(`^NAMESPACE `, string(ns)+` +lr-`))

	Expect(refuses("delete other missing")).To(ContainSubstring(`there is no TrainJob "missing"`))
	Expect(refuses("delete -l", " ")).To(ContainSubstring("is blank"))
	_, stderr := scenario.Ends(ns.Trainyard("delete -l sweep=lr"), 0)
	Expect(stderr).To(And(ContainSubstring("folder /"+jobs[0].Name+" of claim team"), Not(ContainSubstring("delete pvc"))))
	Expect(refuses("wait -l sweep=lr")).To(ContainSubstring("no TrainJob in namespace"))
	Expect(succeeds("list")).To(MatchRegexp(`^NAME.*\nother .*\n$`))
})

var _ = It("wait fails for one of several jobs that is deleted", func() {
	first, second := ns.Submit("a", twoNodes), ns.Submit("b", twoNodes)
	first.Await(api.PhaseRunning)
	first.Finish()
	waiting := ns.Trainyard("wait a b")
	Eventually(waiting.Err).Should(gbytes.Say("1 of 2: a is Succeeded"))
	Expect(scenario.Client.Delete(scenario.Ctx, second.Object())).To(Succeed())
	_, stderr := scenario.Ends(waiting, 1)
	Expect(stderr).To(ContainSubstring("b was deleted before it ended"))
})

var _ = It("delete says which claims it has kept, and how to remove them", func() {
	for name, workspace := range map[string]string{"kept": "{size: 2Gi}", "scratch": "{size: 1Gi, whenDeleted: Delete}"} {
		ns.Submit(name, twoNodes+"workspace: "+workspace).Await(api.PhaseRunning, HaveField("Claims", HaveLen(1)))
	}
	ns.Submit("bare", twoNodes)
	stdout, stderr := scenario.Ends(ns.Trainyard("delete kept scratch bare"), 0)
	Expect(stdout).To(Equal("kept deleted\nscratch deleted\nbare deleted\n"))
	Expect(strings.ReplaceAll(stderr, " -n "+string(ns), "")).To(Equal(`==> Kept claim kept-workspace (2Gi). To remove it: kubectl delete pvc kept-workspace
==> To copy its output: trainyard cp kept:output kept-output
==> Claim scratch-workspace goes with it
`))
	expectNoJobs()
})

var _ = It("cp and exec say what a job lacks", func() {
	ns.Submit("bare", twoNodes).Await(api.PhaseRunning)
	ns.Submit("later", twoNodes+"suspend: true\nworkspace: {size: 1Gi}").Await(api.PhaseSuspended)
	ns.Apply(teamClaim)
	for line, want := range map[string]string{
		"cp bare:output":               "bare has no workspace; run it with --workspace",
		"cp later:output":              "later has not started on a workspace",
		"cp gone:output":               `has no job "gone", and no workspace that one has left`,
		"cp --claim none gone:output":  `has no claim "none"`,
		"cp --claim team other:output": "ask your platform team and pass --image",
	} {
		target := GinkgoT().TempDir() + "/model"
		Expect(lastLine(refuses(line, target))).To(ContainSubstring(want))
		Expect(target).NotTo(BeAnExistingFile())
	}
	Expect(refuses("exec later -- ls")).To(ContainSubstring("later is Suspended, and has no such pod running"))
	Expect(refuses("exec bare --role worker -- ls")).To(ContainSubstring(`has no role "worker"; it has node`))
})
