// Package chaos_test takes jobs through their stories while the controller, its view of the cluster and
// the cluster itself keep failing. The seed fixes the stories and the order of the upsets, not their timing.
package chaos_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var (
	jobs  = flag.Int("jobs", 24, "number of jobs")
	seed  = flag.Uint64("chaos-seed", 1, "seed of the stories and the upsets")
	harsh = flag.Bool("harsh", false, "restart the API server every "+harshPace.restartEvery.String())
)

// patience outlasts the back-off of watches after the API server's restart.
const patience = 3 * time.Minute

// pace is how often things break, and how the stories wait.
type pace struct {
	// inFlight is how many stories are under way at once.
	inFlight          int
	patience, polling time.Duration
	// upsetEvery and restartEvery count from the end of the last, since a busy machine may need half a minute to restart the API server.
	upsetEvery, restartEvery time.Duration
}

var (
	// The upsets go by the clock, so on a slow machine each leader gets little done, and a step may take many of them.
	usualPace = pace{inFlight: 24, patience: 10 * time.Minute, polling: time.Second, upsetEvery: 3 * time.Second}
	// A watch's back-off starts afresh only after two quiet minutes. So with --harsh it stays at its limit of 30 to 60 s, and each
	// restart costs two of those: one for the refused connection, and one before the new list. A new attempt waits in turn for the
	// watches of Kueue, JobSet, the Job controller, the scheduler and kwok. Stories then mostly wait, so more of them can at once,
	// and each leader needs longer to get through them all.
	harshPace = pace{inFlight: 100, patience: 15 * time.Minute, polling: 2 * time.Second, upsetEvery: 10 * time.Second, restartEvery: 40 * time.Second}
)

func TestChaos(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Chaos")
}

// The nodes stay Ready however long the controller manager is paused, or hears nothing of their Leases.
var _ = scenario.Suite(cluster.Options{SharedStorage: true, ElasticJobSet: true, NodeGrace: 30 * time.Minute}, func() {
	Expect(scenario.Cluster.KillController(scenario.Ctx)).To(Succeed())
	Expect(scenario.Cluster.StartKueue(scenario.Ctx, cluster.KueueOptions{})).To(Succeed())
})

var _ = It("Every job gets its outcome and its restarts, is charged only for its crashes, keeps its output, and leaves nothing else behind", Label("stories"), func() {
	var apiServer sync.RWMutex
	connectThrough(&apiServer)
	pace := lo.Ternary(*harsh, harshPace, usualPace)
	SetDefaultEventuallyTimeout(pace.patience)
	SetDefaultEventuallyPollingInterval(pace.polling)
	plain, queued := scenario.NewNamespace(), scenario.NewNamespace()
	// Half of what the queued stories would like.
	queued.AddCPUQueue(pace.inFlight/2, scenario.Preempting)
	network := startNetwork(rand.New(rand.NewPCG(*seed, 1)))
	startWebhook(network)
	serveAgents, err := scenario.Cluster.AgentFlags(scenario.Ctx)
	Expect(err).NotTo(HaveOccurred())
	controllers := startControllers(network.kubeconfig, serveAgents...)
	w := newWorld(plain, queued)

	stopUpsets := upset(pace, rand.New(rand.NewPCG(*seed, 2)), map[string]func(){
		"kill the leader":         controllers.killLeader,
		"have the leader resign":  controllers.stopLeader,
		"make one cache lag":      network.lagOneKind,
		"make another cache lag":  network.lagOneKind,
		"cut every watch":         network.cutWatches,
		"fail most calls a while": network.brownOut,
	}, func() {
		apiServer.Lock()
		defer apiServer.Unlock()
		network.down.Store(true)
		defer network.down.Store(false)
		Expect(scenario.Cluster.RestartAPIServer(scenario.Ctx)).To(Succeed())
	})
	var stories sync.WaitGroup
	slots := make(chan struct{}, pace.inFlight)
	for i := 0; i < *jobs && !CurrentSpecReport().Failed(); i++ {
		slots <- struct{}{}
		stories.Go(func() {
			defer GinkgoRecover()
			defer func() { <-slots }()
			s, finished := newStory(i, rand.New(rand.NewPCG(*seed, uint64(100+i))), w), false
			defer func() {
				if !finished {
					s.dump()
				}
			}()
			s.play()
			finished = true
		})
	}
	stories.Wait()

	AddReportEntry("stories", w.tally.String())
	// New pods would pass every story too, and so would a controller that kept every claim for downloads.
	Expect(w.tally.counts).To(And(HaveKey("answered in place"), HaveKey("answered by replacing the pod"), HaveKey("a claim with only downloads goes")))

	By("deleting the jobs")
	for _, ns := range []scenario.Namespace{plain, queued} {
		Expect(scenario.Client.DeleteAllOf(scenario.Ctx, &api.TrainJob{}, ns.In())).To(Succeed())
	}
	AddReportEntry("upsets", fmt.Sprintf("%s%4d failed calls", stopUpsets(), network.faults.Load()))
	Expect(network.faults.Load()).To(BeNumerically(">", 0))
	w.awaitNone("trainjobs,jobsets,jobs,pods,secrets,controllerrevisions,workloads")
	for _, service := range w.earlierServices.Range {
		Expect(client.IgnoreNotFound(scenario.Client.Delete(scenario.Ctx, service.(client.Object)))).To(Succeed())
	}
	w.outputs.deleteAll()
	w.awaitNone("services,persistentvolumeclaims")
	Eventually(queued.ReservedCPUs).Should(BeZero())
})

// world is what the stories share.
type world struct {
	plainNamespace, queuedNamespace scenario.Namespace

	fleets  map[scenario.Namespace]scenario.Agents
	crashes crashes
	outputs outputs
	tally   tally
	// earlierServices holds, by UID, those that were still there when their job's name passed on.
	earlierServices sync.Map
}

func newWorld(plain, queued scenario.Namespace) *world {
	w := &world{plainNamespace: plain, queuedNamespace: queued, fleets: map[scenario.Namespace]scenario.Agents{}, crashes: crashes{pods: map[string][]string{}}}
	for _, ns := range []scenario.Namespace{plain, queued} {
		w.fleets[ns] = playAgents(ns, &w.outputs)
		ns.Watch(&api.TrainJobList{}, w.crashes.check)
		ns.Watch(&corev1.PersistentVolumeClaimList{}, w.outputs.check)
	}
	return w
}

func (w *world) awaitNone(kinds string) {
	GinkgoHelper()
	for ns := range w.fleets {
		Eventually(scenario.Cluster.Kubectl).WithArguments(scenario.Ctx, "get", "--namespace", string(ns), "--output", "name", kinds).Should(BeEmpty())
	}
}

// tally counts what has happened, for the report.
type tally struct {
	mutex  sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[what]++
}

func (t *tally) String() (lines string) {
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		lines += fmt.Sprintf("%4d %s\n", t.counts[what], what)
	}
	return lines
}

// upset goes through the upsets in one random order after another. The API server restarts in the first round and in every
// eighth after it, unless the pace says how often. The function that it returns stops it, and tells how often each came.
func upset(pace pace, random *rand.Rand, upsets map[string]func(), restartAPIServer func()) (stop func() *tally) {
	ctx, cancel := context.WithCancel(scenario.Ctx)
	var counts tally
	cause := func(name string, upset func()) {
		GinkgoWriter.Println(time.Now().Format(time.TimeOnly), name)
		upset()
		counts.add(name)
	}
	restart := func() { cause("restart the API server", restartAPIServer) }
	outlasts := func(delay time.Duration) bool {
		select {
		case <-ctx.Done():
		case <-time.After(delay):
		}
		return ctx.Err() == nil
	}
	var running sync.WaitGroup
	running.Go(func() {
		defer GinkgoRecover()
		for round := 0; ; round++ {
			for i, name := range shuffled(random, upsets) {
				if !outlasts(pace.upsetEvery) {
					return
				}
				cause(name, upsets[name])
				if pace.restartEvery == 0 && round%8 == 0 && i == 1 {
					restart()
				}
			}
		}
	})
	running.Go(func() {
		defer GinkgoRecover()
		for pace.restartEvery > 0 && outlasts(pace.restartEvery) {
			restart()
		}
	})
	stop = func() *tally {
		cancel()
		running.Wait()
		return &counts
	}
	DeferCleanup(func() { stop() })
	return stop
}

// connectThrough has the test's own requests wait while the lock is held, so that they meet no faults.
func connectThrough(lock *sync.RWMutex) {
	patient := *scenario.Cluster
	patient.Config = rest.CopyConfig(patient.Config)
	patient.Config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return scenario.RoundTripper(func(request *http.Request) (*http.Response, error) {
			lock.RLock()
			defer lock.RUnlock()
			response, err := next.RoundTrip(request)
			if err != nil || request.URL.Query().Has("watch") {
				return response, err
			}
			return response, readWhole(response)
		})
	})
	scenario.Connect(&patient, false)
}

func mustDelete(object client.Object, options ...client.DeleteOption) {
	GinkgoHelper()
	Expect(scenario.Client.Delete(scenario.Ctx, object, options...)).To(Succeed(), fmt.Sprint("deleting ", object.GetName()))
}
