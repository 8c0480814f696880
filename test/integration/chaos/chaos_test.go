// Package chaos_test takes jobs through their stories while the controller, its view of the cluster and
// the cluster itself keep failing. The seed fixes the stories and the order of the upsets, not their timing.
package chaos_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var (
	jobs = flag.Int("jobs", 24, "number of jobs")
	seed = flag.Uint64("chaos-seed", 1, "seed of the stories and the upsets")
)

const (
	// inFlight is how many stories are under way at once, and upsetEvery how often something breaks.
	inFlight   = 24
	upsetEvery = 3 * time.Second
	// patience outlasts the back-off of watches after the API server's restart.
	patience = 3 * time.Minute
)

func TestChaos(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Chaos")
}

// The nodes stay Ready however long the controller manager is paused.
var _ = scenario.Suite(cluster.Options{SharedStorage: true, ElasticJobSet: true, NodeGrace: 5 * time.Minute}, func() {
	Expect(scenario.Cluster.KillController(scenario.Ctx)).To(Succeed())
	Expect(scenario.Cluster.StartKueue(scenario.Ctx, cluster.KueueOptions{})).To(Succeed())
})

var _ = It("Every job gets its outcome and its restarts, and leaves nothing behind", func() {
	var apiServer sync.RWMutex
	connectThrough(&apiServer)
	plain, queued := scenario.NewNamespace(), scenario.NewNamespace()
	// Half of what the queued stories would like.
	queued.AddCPUQueue(inFlight/2, scenario.Preempting)
	network := startNetwork(rand.New(rand.NewPCG(*seed, 1)))
	startWebhook(network)
	serveAgents, err := scenario.Cluster.AgentFlags(scenario.Ctx)
	Expect(err).NotTo(HaveOccurred())
	controllers := startControllers(network.kubeconfig, serveAgents...)
	agents := map[scenario.Namespace]scenario.Agents{plain: playAgents(plain), queued: playAgents(queued)}

	stopUpsets := upset(rand.New(rand.NewPCG(*seed, 2)), map[string]func(){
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
	slots := make(chan struct{}, inFlight)
	for i := 0; i < *jobs && !CurrentSpecReport().Failed(); i++ {
		slots <- struct{}{}
		stories.Go(func() {
			defer GinkgoRecover()
			defer func() { <-slots }()
			newStory(i, rand.New(rand.NewPCG(*seed, uint64(100+i))), plain, queued, agents).play()
		})
	}
	stories.Wait()

	answers := countAnswers(plain, queued)
	AddReportEntry("failures", fmt.Sprint(answers))
	// New pods would pass every story too.
	Expect(answers).To(And(HaveKey("in place"), HaveKey("pod replaced")))

	By("deleting the jobs")
	for _, ns := range []scenario.Namespace{plain, queued} {
		Expect(scenario.Client.DeleteAllOf(scenario.Ctx, &api.TrainJob{}, ns.In())).To(Succeed())
	}
	AddReportEntry("upsets", fmt.Sprintf("%v, and %d failed calls", stopUpsets(), network.faults.Load()))
	Expect(network.faults.Load()).To(BeNumerically(">", 0))
	for _, ns := range []scenario.Namespace{plain, queued} {
		Eventually(func() (string, error) {
			return scenario.Cluster.Kubectl(scenario.Ctx, "get", "--namespace", string(ns), "--output", "name",
				"trainjobs,jobsets,jobs,pods,services,secrets,persistentvolumeclaims,controllerrevisions,workloads")
		}).Should(BeEmpty())
	}
	Eventually(queued.ReservedCPUs).Should(BeZero())
})

// countAnswers counts the jobs' failures by the step that answered each, and those that two witnesses have found.
func countAnswers(namespaces ...scenario.Namespace) map[string]int {
	counts := map[string]int{}
	for _, ns := range namespaces {
		var all api.TrainJobList
		Expect(scenario.Client.List(scenario.Ctx, &all, ns.In())).To(Succeed())
		for _, job := range all.Items {
			for _, failure := range job.Status.Failures {
				switch {
				case failure.InPlace:
					counts["in place"]++
				case failure.PodReplaced:
					counts["pod replaced"]++
				default:
					counts["other"]++
				}
				if failure.Reason == "NodeSilent" {
					counts["of all these, a silent node"]++
				}
			}
		}
	}
	return counts
}

// upset goes through the upsets in one random order after another. The rare one comes in the first round,
// and in every eighth after it. The function that it returns stops it, and tells how often each came.
func upset(random *rand.Rand, upsets map[string]func(), rare func()) (stop func() map[string]int) {
	ctx, cancel := context.WithCancel(scenario.Ctx)
	counts := map[string]int{}
	var running sync.WaitGroup
	running.Go(func() {
		defer GinkgoRecover()
		for round := 0; ; round++ {
			for i, name := range shuffled(random, upsets) {
				select {
				case <-ctx.Done():
					return
				case <-time.After(upsetEvery):
				}
				GinkgoWriter.Println(time.Now().Format(time.TimeOnly), name)
				upsets[name]()
				counts[name]++
				if round%8 == 0 && i == 1 {
					rare()
					counts["restart the API server"]++
				}
			}
		}
	})
	stop = func() map[string]int {
		cancel()
		running.Wait()
		return counts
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
	SetDefaultEventuallyTimeout(patience)
	SetDefaultEventuallyPollingInterval(500 * time.Millisecond)
}

func mustDelete(object client.Object, options ...client.DeleteOption) {
	GinkgoHelper()
	Expect(scenario.Client.Delete(scenario.Ctx, object, options...)).To(Succeed(), fmt.Sprint("deleting ", object.GetName()))
}
