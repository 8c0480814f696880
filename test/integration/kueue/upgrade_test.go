package kueue_test

import (
	"cmp"
	"flag"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
	"github.com/trainyard-dev/trainyard/test/simulatedagents"
)

// Each folder in here holds what one release stored. None is ever changed or removed.
const releases = "testdata/releases"

var record = flag.String("record-release", "", "add a folder of this name to "+releases+", with what this version stores")

// replayed is a stored job that has been created again.
type replayed struct {
	stored
	release string
	job     *scenario.Job
	// These are from before the controller started.
	before          api.TrainJobStatus
	pods, workloads []types.UID
}

// endsAs is empty for a job that runs again.
func (r *replayed) endsAs() api.Phase {
	if phase := cmp.Or(r.becomes, r.phase); phase.Final() {
		return phase
	}
	return ""
}

// newReleaseNamespace has a queue and agents.
func newReleaseNamespace() scenario.Namespace {
	GinkgoHelper()
	ns := scenario.NewNamespace()
	ns.AddCPUQueue(4*len(storedJobs), "")
	fleets[ns] = ns.PlayAgents(simulatedagents.Options{})
	return ns
}

// restoreReleases creates every release's jobs, each release in a namespace of its own.
func restoreReleases(endpoint placeholders) (all []*replayed) {
	GinkgoHelper()
	for _, folder := range lo.Must(filepath.Glob(filepath.Join(releases, "*"))) {
		ns := newReleaseNamespace()
		for _, file := range lo.Must(filepath.Glob(filepath.Join(folder, "*"))) {
			name := strings.TrimSuffix(filepath.Base(file), ".yaml")
			s, found := lo.Find(storedJobs, func(s stored) bool { return s.name == name })
			Expect(found).To(BeTrue(), "storedJobs doesn't say what becomes of %s", file)
			r := &replayed{stored: s, release: filepath.Base(folder), job: ns.Follow(name)}
			restore(r.job, file, endpoint)
			all = append(all, r)
		}
	}
	Expect(all).NotTo(BeEmpty())
	return all
}

var _ = Describe("An upgrade", Serial, func() {
	BeforeEach(func() {
		scenario.ServeAgents()
		DeferCleanup(func() { scenario.StartController() })
	})

	if *record != "" {
		It("is recorded", func() {
			Expect(os.Mkdir(filepath.Join(releases, *record), 0o755)).To(Succeed())
			ns := newReleaseNamespace()
			for _, s := range storedJobs {
				job := ns.Submit(s.name, s.spec, s.label)
				if s.reach != nil {
					s.reach(job)
				}
				job.Await(s.phase)
				Expect(os.WriteFile(filepath.Join(releases, *record, s.name+".yaml"), save(job), 0o644)).To(Succeed())
			}
		})
		return
	}

	It("carries on with the jobs that each release stored, and disturbs no pod", func() {
		endpoint := agentEndpoint()
		Expect(scenario.Cluster.KillController(scenario.Ctx)).To(Succeed())
		all := restoreReleases(endpoint)
		// All jobs take each step before any takes the next, so that their waits overlap.
		step := func(name string, take func(*replayed)) {
			for _, r := range all {
				By(name + ": " + r.release + "/" + r.name)
				take(r)
			}
		}
		step("bringing back the pods", func(r *replayed) { restorePods(r.job) })
		step("waiting for them", func(r *replayed) {
			awaitRestoredPods(r.job)
			r.before, r.pods, r.workloads = r.job.Status(), liveUIDs(r.job), workloadUIDs(r.job)
			Expect(r.before.Phase).To(Equal(r.phase))
		})
		scenario.ServeAgents()

		step("lifting what holds it up", func(r *replayed) {
			if r.lift != nil {
				r.job.Await(r.phase)
				r.lift(r.job)
			}
		})
		step("running to its end", func(r *replayed) {
			if r.endsAs() != "" {
				return
			}
			r.job.Await(api.PhaseRunning, scenario.Restarted(r.restarts), HaveField("RuntimeRevision", r.before.RuntimeRevision))
			Expect(liveUIDs(r.job)).To(ContainElements(r.pods))
			if r.before.Phase == api.PhaseRunning {
				Expect(workloadUIDs(r.job)).To(ConsistOf(r.workloads))
			}
			if r.goOn != nil {
				r.goOn(r.job)
			}
			r.job.Finish()
		})
		step("having ended", func(r *replayed) {
			if r.endsAs() == "" {
				r.job.Await(api.PhaseSucceeded)
			} else {
				r.job.Await(r.endsAs(), scenario.Restarted(0))
			}
			if r.phase.Final() {
				Expect(r.job.Status()).To(BeComparableTo(r.before))
				Expect(r.job.Pods()).To(BeEmpty())
			}
			if r.afterwards != nil {
				r.afterwards(r.job)
			}
		})
	})
})

func workloadUIDs(job *scenario.Job) []types.UID {
	return lo.Map(job.Workloads(), func(workload kueue.Workload, _ int) types.UID { return workload.UID })
}

func liveUIDs(job *scenario.Job) (uids []types.UID) {
	for _, pod := range job.LivePods() {
		uids = append(uids, pod.UID)
	}
	return uids
}
