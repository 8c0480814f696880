package chaos_test

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// podBlinds come between a Job controller and the cluster's pods, as the API server's restart does: while they are
// down it hears of no pod, and afterwards it has to list them again.
type podBlinds struct {
	down, mustList atomic.Bool
	cutWatch       atomic.Pointer[context.CancelFunc]
}

// startJobController has a Job controller behind blinds stand in for the cluster's own, until the spec ends.
func startJobController() *podBlinds {
	GinkgoHelper()
	pauseControllerManager()
	blinds := &podBlinds{}
	Expect(scenario.Cluster.Spawn(scenario.Ctx, "job-controller", "kube-controller-manager", "--controllers=job-controller",
		"--kubeconfig="+scenario.StartProxy(scenario.Cluster.Kubeconfig(), blinds.carry), "--leader-elect=false", "--secure-port=0")).To(Succeed())
	DeferCleanup(scenario.Cluster.Kill, scenario.Ctx, "job-controller")
	return blinds
}

func (b *podBlinds) carry(upstream http.RoundTripper, request *http.Request) (*http.Response, error) {
	switch {
	case request.URL.Path != "/api/v1/pods":
	case b.down.Load():
		return refusal(apierrors.NewServiceUnavailable("the blinds are down"))
	case !request.URL.Query().Has("watch"):
		b.mustList.Store(false)
	case b.mustList.Load():
		return refusal(apierrors.NewResourceExpired("too old resource version"))
	default:
		ctx, cancel := context.WithCancel(request.Context())
		b.cutWatch.Store(&cancel)
		request = request.WithContext(ctx)
	}
	return upstream.RoundTrip(request)
}

func (b *podBlinds) lower() {
	b.down.Store(true)
	b.mustList.Store(true)
	(*b.cutWatch.Load())()
}

func (b *podBlinds) raise() { b.down.Store(false) }

var _ = Describe("A pod that comes and goes unseen by the Job controller", Serial, func() {
	var (
		job  *scenario.Job
		node *corev1.Node
		// awaitUnseenEnd waits until that pod is gone, and then lets the Job controller see again.
		awaitUnseenEnd func()
		unseen         *corev1.Pod
	)

	batchJob := func() (*batchv1.Job, error) {
		found := &batchv1.Job{}
		return found, job.Namespace.Get("job-node-0", found)
	}

	BeforeEach(func() {
		SetDefaultEventuallyTimeout(patience)
		scenario.StartController()
		DeferCleanup(scenario.Cluster.KillController, scenario.Ctx)
		ns := scenario.NewNamespace()
		node = ns.AddNode("only", nil)
		blinds := startJobController()
		job = ns.Submit("job", torch+"trainer: {numNodes: 2, "+scenario.OnOwnNodes+"}\n"+
			"runPolicy: {elastic: {policy: Manual, minNodes: 2, maxNodes: 3}, restart: {fatalExitCodes: [2]}}")
		job.Await(api.PhaseRunning)
		// Until it has seen these two pods, the Job controller would create no third.
		Eventually(batchJob).Should(HaveField("Status.Ready", HaveValue(BeEquivalentTo(2))))
		scenario.Patch(node, "spec: {unschedulable: true}")

		blinds.lower()
		job.Scale(3)
		unseen = job.AwaitPod("node", 2, func(pod *corev1.Pod) bool { return len(pod.Spec.SchedulingGates) == 0 })
		Eventually(job.Status).Should(HaveField("Roles", ConsistOf(HaveField("Ledger.Seen", "0-2"))))
		awaitUnseenEnd = func() {
			Eventually(ns.Get).WithArguments(unseen.Name, &corev1.Pod{}).Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
			blinds.raise()
		}
	})

	It("doesn't keep its job from succeeding", func() {
		job.Finish()
		awaitUnseenEnd()
		job.Await(api.PhaseSucceeded, scenario.Restarted(0))
	})

	It("doesn't keep the other pods of a failed job running", func() {
		mustDelete(unseen)
		awaitUnseenEnd()
		crashed := job.Pod("node", 1)
		scenario.Exit(crashed, 2, "fatal")
		job.Await(api.PhaseFailed, scenario.Restarted(1))
		Eventually(job.Pods).Should(ConsistOf(HaveField("UID", crashed.UID)))
	})

	It("is replaced once the Job controller has stopped expecting it", Label("long"), func() {
		mustDelete(unseen)
		awaitUnseenEnd()
		scenario.Patch(node, "spec: {unschedulable: false}")
		Eventually(job.Status).WithTimeout(5*time.Minute + patience).Should(scenario.OnNodes(3))
		job.Await(api.PhaseRunning, scenario.InAttempt(1), scenario.Restarted(1))
		Expect(batchJob()).To(HaveField("Annotations", HaveKey("trainyard.dev/reminded")))
	})
})

var _ = It("A pod that finished unseen keeps its log, also if the Job controller ignores the job's end", Serial, func() {
	network, ns := startBehindNetwork(8)
	job := ns.Submit("job", torch+"trainer: {numNodes: 3}\nroles: [{name: node, completePolicy: Any}]")
	job.Await(api.PhaseRunning)
	seen, unseen := job.Pod("node", 0), job.Pod("node", 1)
	pauseControllerManager()

	scenario.Exit(seen, 0, "")
	job.Await(api.PhaseTerminating)
	network.silence("pods", 2*longLag)
	scenario.Exit(unseen, 0, "")
	job.Await(api.PhaseSucceeded)
	Eventually(job.Pods).Should(ConsistOf(HaveField("UID", seen.UID), HaveField("UID", unseen.UID)))
})
