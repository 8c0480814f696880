package multikueue_test

import (
	"context"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
	"github.com/trainyard-dev/trainyard/test/simulatedagents"
)

// worker is a worker cluster. The manager reaches it over a link that a spec can cut.
type worker struct {
	name      string
	cluster   *cluster.Cluster
	client    client.WithWatch
	clientset kubernetes.Interface
	agents    scenario.Agents
	// link ends when it is cut, and with it the manager's connections.
	link atomic.Pointer[context.Context]
	cut  context.CancelFunc
}

// do points the package scenario at the worker for the length of a function.
func (w *worker) do(steps func()) {
	GinkgoHelper()
	manager, managerClient, managerClientset := scenario.Cluster, scenario.Client, scenario.Clientset
	defer func() {
		scenario.Cluster, scenario.Client, scenario.Clientset = manager, managerClient, managerClientset
	}()
	scenario.Cluster, scenario.Client, scenario.Clientset = w.cluster, w.client, w.clientset
	steps()
}

// start starts the cluster, and gives the manager a kubeconfig for it with the rights of examples/multikueue.
func (w *worker) start() {
	const keep = "TRAINYARD_TEST_CLUSTER"
	if manager := os.Getenv(keep); manager != "" {
		Expect(os.Setenv(keep, manager+"-"+w.name)).To(Succeed())
		defer func() { Expect(os.Setenv(keep, manager)).To(Succeed()) }()
	}
	var err error
	w.cluster, err = cluster.Start(scenario.Ctx, cluster.Options{})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { Expect(w.cluster.Stop(scenario.Ctx)).To(Succeed()) })
	Expect(w.cluster.Install(scenario.Ctx)).To(Succeed())

	var token string
	w.do(func() {
		scenario.Connect(w.cluster, false)
		w.client, w.clientset = scenario.Client, scenario.Clientset
		scenario.ServeAgents()
		Expect(w.cluster.StartKueue(scenario.Ctx, cluster.KueueOptions{})).To(Succeed())
		scenario.Run("kubectl", "apply", "-f", "examples/multikueue/worker.yaml")
		token = strings.TrimSpace(scenario.Run("kubectl", "create", "token", "multikueue", "--namespace", "kueue-system"))
	})
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		CurrentContext: w.name,
		Contexts:       map[string]*clientcmdapi.Context{w.name: {Cluster: w.name, AuthInfo: w.name}},
		Clusters:       map[string]*clientcmdapi.Cluster{w.name: {Server: "https://" + w.listen(), CertificateAuthorityData: w.cluster.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{w.name: {Token: token}},
	})
	Expect(err).NotTo(HaveOccurred())
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "kueue-system", Name: w.name}, Data: map[string][]byte{"kubeconfig": kubeconfig}}
	Expect(client.IgnoreNotFound(scenario.Client.Delete(scenario.Ctx, secret))).To(Succeed())
	Expect(scenario.Client.Create(scenario.Ctx, secret)).To(Succeed())
}

// listen forwards connections to the worker's API server, and returns the address to make them to.
func (w *worker) listen() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(listener.Close)
	w.connect()
	go func() {
		for {
			incoming, err := listener.Accept()
			if err != nil {
				return
			}
			go forward(*w.link.Load(), incoming, strings.TrimPrefix(w.cluster.Config.Host, "https://"))
		}
	}()
	return listener.Addr().String()
}

func forward(link context.Context, incoming net.Conn, address string) {
	defer func() { _ = incoming.Close() }()
	outgoing, err := new(net.Dialer).DialContext(link, "tcp", address)
	if err != nil {
		return
	}
	defer func() { _ = outgoing.Close() }()
	ctx, hangUp := context.WithCancel(link)
	defer hangUp()
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		hangUp()
	}
	go pipe(outgoing, incoming)
	go pipe(incoming, outgoing)
	<-ctx.Done()
}

// connect mends the link, if it is cut.
func (w *worker) connect() {
	if current := w.link.Load(); current == nil || (*current).Err() != nil {
		link, cut := context.WithCancel(scenario.Ctx)
		w.link.Store(&link)
		w.cut = cut
	}
}

func (w *worker) addQueue() {
	GinkgoHelper()
	w.do(func() { ns.AddCPUQueue(4, scenario.Preempting) })
}

// copyOf returns the worker's copy of a job, or nil.
func (w *worker) copyOf(job *scenario.Job) *api.TrainJob {
	GinkgoHelper()
	found := job.Object()
	if err := w.client.Get(scenario.Ctx, client.ObjectKeyFromObject(found), found); err != nil {
		Expect(client.IgnoreNotFound(err)).To(Succeed())
		return nil
	}
	return found
}

func (w *worker) livePods(job *scenario.Job) (pods []*corev1.Pod) {
	w.do(func() { pods = job.LivePods() })
	return pods
}

// finish has each of the job's programs exit 0.
func (w *worker) finish(job *scenario.Job) {
	GinkgoHelper()
	w.do(func() { w.agents.AwaitTraining(job) })
	for _, pod := range w.livePods(job) {
		Expect(w.agents.In(pod).Finish()).To(BeTrue())
	}
}

// holdStop keeps one of the job's pods from stopping until the returned function is called.
func (w *worker) holdStop(job *scenario.Job) (letStop func()) {
	GinkgoHelper()
	var slow *simulatedagents.Agent
	w.do(func() {
		w.agents.AwaitTraining(job)
		slow = w.agents.In(job.Pod("node", 0))
		slow.Pause()
		scenario.HoldStop(slow.Pod)
	})
	return func() {
		slow.Resume()
		w.do(func() { scenario.LetStop(slow.Pod) })
	}
}
