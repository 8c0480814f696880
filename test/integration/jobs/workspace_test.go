package jobs_test

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

const (
	newSeed = "trainer: {args: [--seed=2]}\n"
	onTeams = torch + "workspace: {claimName: team}\n"
)

func addClaim(name string) {
	GinkgoHelper()
	ns.Apply("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: " + name + "}, spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}")
}

func awaitExists(job *scenario.Job, why string) {
	GinkgoHelper()
	job.Await(api.PhasePending, scenario.Because("WorkspaceExists"), scenario.Saying(why))
	Expect(job.JobSet()).To(BeNil())
}

// archiveOf returns the argument with which a job's pods set the old output aside, or nothing.
func archiveOf(job *scenario.Job) string {
	GinkgoHelper()
	for _, container := range job.Pod("node", 0).Spec.InitContainers {
		if strings.HasPrefix(container.Args[0], "--archive=") {
			return container.Args[0]
		}
	}
	return ""
}

var _ = Describe("A job that finds an earlier job's claim", Label("workspace"), func() {
	It("resumes, with an event, if the program is the same and had not succeeded", func() {
		remove(running("name", retained))
		job := running("name", retained+"trainer: {numNodes: 2, resourcesPerNode: {limits: {memory: 1Gi}}}")
		Eventually(job.Events).Should(ContainElement(HavePrefix("WorkspaceResumed:")))
	})

	DescribeTable("waits until it is told to resume", func(first, second, why string, finish bool) {
		addClaim("team")
		earlier := running("name", first)
		if finish {
			succeed(earlier)
		}
		remove(earlier)
		job := ns.Submit("name", second)
		awaitExists(job, why)
		Eventually(job.Events).Should(ContainElement(HavePrefix("WorkspaceExists:")))
		job.Patch("spec: {workspace: {existing: Resume}}")
		Eventually(job.LivePods).ShouldNot(BeEmpty())
	},
		Entry("after a success, with a new seed", retained, retained+newSeed, "another program", true),
		Entry("after a success, restored with no status", retained, retained, "succeeded", true),
		Entry("with another download", retained+withDataset, retained+"initializer: {dataset: {storageUri: 's3://bucket/two'}}", "other downloads", false),
		Entry("on a claim that it names", onTeams, onTeams, "succeeded", true),
	)

	It("waits if it has succeeded itself, and its status is lost", func() {
		// In a spec's own namespace a job may never leave its final phase.
		ns = "default"
		job := running("wiped", retained+"runPolicy: {cleanPodPolicy: All}")
		DeferCleanup(remove, job)
		succeed(job)
		Eventually(job.JobSet).Should(BeNil())
		Expect(scenario.Client.Status().Patch(scenario.Ctx, job.Object(), client.RawPatch(types.MergePatchType, []byte(`{"status": null}`)))).To(Succeed())
		awaitExists(job, "succeeded")
	})

	It("has every attempt's pods set the old output aside under one name, also for a successor", func() {
		remove(running("name", retained))
		job := ns.Submit("name", retained+newSeed)
		awaitExists(job, "Archive")
		job.Patch("spec: {workspace: {existing: Archive}}")
		archive := archiveOf(job)
		Expect(archive).To(HavePrefix("--archive=output-before-"))
		Eventually(job.Events).Should(ContainElement(HavePrefix("WorkspaceArchived:")))

		scenario.Exit(job.Pod("node", 0), 1, "")
		job.Await(api.PhaseRunning, scenario.Restarted(1))
		Expect(archiveOf(job)).To(Equal(archive))
		remove(job)
		Expect(archiveOf(running("name", retained+newSeed))).To(Equal(archive))
	})

	It("takes its runtime's answer only where it would have to wait", func() {
		ns.Apply(runtime("", "node") + "\n  workspace: {size: 1Gi, existing: Archive}")
		remove(running("name", custom))
		same := running("name", custom)
		Expect(archiveOf(same)).To(BeEmpty())
		remove(same)
		Expect(archiveOf(running("name", custom+newSeed))).To(HavePrefix("--archive="))
	})

	DescribeTable("replaces one that never held data", func(corrected string) {
		earlier := ns.Submit("name", torch+"workspace: {size: 1Gi, storageClassName: misspelt}")
		earlier.Await(api.PhasePending, scenario.Saying("is not bound"))
		remove(earlier)
		running("name", torch+newSeed+corrected)
		Expect(claim("name-workspace").Status.Capacity.Storage().String()).To(Equal("2Gi"))
	},
		Entry("for a corrected class", "workspace: {size: 2Gi, storageClassName: shared}"),
		Entry("for the default class", "workspace: {size: 2Gi}"),
	)

	It("names how one that holds data differs", func() {
		remove(running("name", retained))
		first := claim("name-workspace")
		job := ns.Submit("name", torch+"workspace: {size: 2Gi, storageClassName: fast}")
		job.Await(api.PhaseRunning, scenario.Saying(`its storage class is "shared", not "fast"`), scenario.Saying("it has 1Gi, not 2Gi, and can't grow"))
		Expect(job.Condition("WorkspaceMismatch").Status).To(Equal(metav1.ConditionTrue))
		Expect(claim("name-workspace").UID).To(Equal(first.UID))
	})

	It("grows one that holds data, where its class allows", func() {
		ns.Apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: NAMESPACE}, provisioner: example.com/none, allowVolumeExpansion: true}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: NAMESPACE},
  spec: {storageClassName: NAMESPACE, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /unused}}}`)
		const spec = torch + "workspace: {size: %s, storageClassName: NAMESPACE}"
		remove(running("name", fmt.Sprintf(spec, "1Gi")))
		running("name", fmt.Sprintf(spec, "2Gi"))
		Expect(claim("name-workspace").Spec.Resources.Requests.Storage().String()).To(Equal("2Gi"))
	})
})

var _ = Describe("A job whose claim is deleted", Label("workspace"), func() {
	It("waits at its next restart, and downloads again into the claim that takes the name", func() {
		job := running("lost", torch+withDataset)
		Expect(scenario.Client.Delete(scenario.Ctx, claim("lost-workspace"))).To(Succeed())
		scenario.Exit(job.Pod("node", 0), 1, "")
		awaitGone("lost-workspace", &corev1.PersistentVolumeClaim{})
		job.Await(api.PhasePending, scenario.Because("WorkspaceLost"), scenario.Saying(`Claim "lost-workspace" held the job's data`))
		Consistently(func() error { return ns.Get("lost-workspace", &corev1.PersistentVolumeClaim{}) }).ShouldNot(Succeed())

		addClaim("lost-workspace")
		download := job.Pod(api.StepDataset, 0)
		Expect(download.Spec.SecurityContext.FSGroup).To(BeNil(), "Trainyard didn't make this claim")
		scenario.Exit(download, 0, "")
		job.Await(api.PhaseRunning, scenario.Restarted(1))
	})

	It("says so while its pods still have the files, and waits after a suspension", func() {
		job := running("lost", retained)
		Expect(scenario.Client.Delete(scenario.Ctx, claim("lost-workspace"))).To(Succeed())
		job.Await(api.PhaseRunning, scenario.Saying("copy its files out"))
		job.Suspend()
		job.Patch("spec: {suspend: false}")
		job.Await(api.PhasePending, scenario.Because("WorkspaceLost"))
	})
})

var _ = Describe("A finished download", Label("workspace"), func() {
	DescribeTable("is repeated after an edit", func(edit string) {
		job := running("data", torch+withDataset)
		job.Suspend()
		job.Patch("spec: {suspend: false, " + edit + "}")
		job.Pod(api.StepDataset, 0)
	},
		Entry("of its secretRef", "initializer: {dataset: {secretRef: {name: other}}}"),
		Entry("of its command", "roles: [{name: dataset-initializer, image: 'fetch:1', command: [fetch]}]"),
	)

	It("is repeated if another was begun over it", func() {
		job := running("data", torch+withDataset)
		for _, source := range []string{"two", "one"} {
			job.Suspend()
			job.Patch("spec: {suspend: false, initializer: {dataset: {storageUri: 's3://bucket/" + source + "'}}}")
			job.Pod(api.StepDataset, 0)
		}
	})

	It("is repeated if another job has downloaded into the folder", func() {
		addClaim("team")
		job := running("first", onTeams+withDataset)
		job.Suspend()
		remove(running("second", onTeams+"initializer: {dataset: {storageUri: 's3://bucket/two'}}"))
		job.Patch("spec: {suspend: false}")
		job.Pod(api.StepDataset, 0)
	})
})

var _ = Describe("Jobs that share a claim", Label("workspace"), func() {
	BeforeEach(func() { addClaim("team") })
	inFolder := func(folder string) string { return torch + "workspace: {claimName: team, subPath: " + folder + "}\n" }
	shared := func(job *scenario.Job) metav1.ConditionStatus { return job.Condition("WorkspaceShared").Status }

	It("are told while they write to one folder", func() {
		first, apart, second := running("first", inFolder("runs/a")), running("apart", inFolder("runs/b")), running("second", inFolder("runs/a/"))
		first.Await(api.PhaseRunning, scenario.Saying(`folder "runs/a" of claim "team" too: second`))
		second.Await(api.PhaseRunning, scenario.Saying("too: first"))
		Eventually(first.Events).Should(ContainElement(HavePrefix("WorkspaceShared:")))
		Expect(shared(first)).To(Equal(metav1.ConditionTrue))
		Expect(shared(apart)).To(BeEmpty())
		succeed(second)
		Eventually(shared).WithArguments(first).Should(BeEmpty())
	})

	It("don't set aside the output of one that is live", func() {
		first := running("first", onTeams)
		second := ns.Submit("second", torch+"workspace: {claimName: team, existing: Archive}")
		awaitExists(second, "while other jobs write")
		succeed(first)
		second.Await(api.PhaseRunning)
	})

	It("don't go on from the output of one that started afresh meanwhile", func() {
		first := running("first", onTeams)
		first.Suspend()
		succeed(running("second", torch+"workspace: {claimName: team, existing: Archive}"))
		first.Patch("spec: {suspend: false}")
		first.Await(api.PhasePending, scenario.Because("WorkspaceExists"), scenario.Saying("has been set aside"))
		first.Patch("spec: {workspace: {existing: Resume}}")
		first.Await(api.PhaseRunning)
	})

	It("don't download over the data of one that is live", func() {
		first := running("first", onTeams+withDataset)
		second := ns.Submit("second", onTeams+"initializer: {dataset: {storageUri: 's3://bucket/two'}}")
		second.Await(api.PhasePending, scenario.Saying(`Job "first" uses other downloads`))
		succeed(first)
		second.Pod(api.StepDataset, 0)
	})

	It("don't download over each other's data if they are submitted together", func() {
		var manifests []string
		var jobs []*scenario.Job
		for _, name := range []string{"a", "b", "c", "d"} {
			manifests = append(manifests, scenario.Manifest(name, onTeams+"initializer: {dataset: {storageUri: 's3://bucket/"+name+"'}}"))
			jobs = append(jobs, ns.Follow(name))
		}
		ns.Apply(strings.Join(manifests, "\n---\n"))
		Eventually(func() (waiting int) {
			for _, job := range jobs {
				if strings.Contains(job.Status().Message, "uses other downloads") && job.JobSet() == nil {
					waiting++
				}
			}
			return waiting
		}).Should(Equal(len(jobs) - 1))
	})

	It("hand files on through its root, but not through another job's subPath", func() {
		succeed(running("train", onTeams))
		evaluate := running("evaluate", onTeams+newSeed)
		Eventually(evaluate.Events).Should(ContainElement(HavePrefix("WorkspaceReused:")))
		scenario.Exit(evaluate.Pod("node", 0), 1, "")
		evaluate.Await(api.PhaseRunning, scenario.Restarted(1), scenario.Saying(`Job "train" has used claim "team"`))
		Expect(evaluate.Condition("WorkspaceReused").Status).To(Equal(metav1.ConditionTrue))
		succeed(running("first", inFolder("a")))
		awaitExists(ns.Submit("second", inFolder("a")+newSeed), `An earlier job "first"`)
	})
})
