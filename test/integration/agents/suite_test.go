// Package agents_test plays the agents of simulated pods, honest ones and hostile ones, against the real controller and API server.
package agents_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/agent/rpc"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestAgents(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Agents")
}

var _ = scenario.Suite(cluster.Options{Nodes: 2}, func() { scenario.ServeAgents() })

var ns scenario.Namespace

var _ = BeforeEach(func() { ns = scenario.NewNamespace() })

// start runs a job of one pod.
func start(name string) (*scenario.Job, *corev1.Pod) {
	GinkgoHelper()
	job := ns.Submit(name, "runtimeRef: {name: torch-distributed}\ntrainer: {command: [torchrun, train.py]}")
	job.Await(api.PhaseRunning)
	return job, job.Pod("node", 0)
}

// endpointOf returns what a pod's agent is told.
func endpointOf(pod *corev1.Pod) (endpoint rpc.Endpoint) {
	for _, word := range pod.Spec.Containers[0].Command {
		switch flag, value, _ := strings.Cut(word, "="); flag {
		case "--controller":
			endpoint.Address = value
		case "--controller-certificate":
			endpoint.Certificate = value
		}
	}
	return endpoint
}

// tokenOf gets a token as the kubelet would. With a nil pod it is bound to none.
func tokenOf(pod *corev1.Pod, audiences ...string) string {
	GinkgoHelper()
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: audiences}}
	if pod != nil {
		request.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}
	}
	request, err := scenario.Clientset.CoreV1().ServiceAccounts(string(ns)).CreateToken(scenario.Ctx, "default", request, metav1.CreateOptions{})
	Expect(err).NotTo(HaveOccurred())
	return request.Status.Token
}

// agent is the real client, in the name of a pod.
type agent struct {
	*rpc.Client
	pulses atomic.Int32
}

func connect(pod *corev1.Pod) *agent {
	GinkgoHelper()
	token, a := tokenOf(pod, protocol.TokenAudience), &agent{}
	a.Client = &rpc.Client{
		Endpoint: endpointOf(pod), Token: func() (string, error) { return token, nil }, Obey: func(protocol.Orders) {},
		Pulse: func() protocol.Report {
			a.pulses.Add(1)
			return protocol.Report{}
		},
	}
	ctx, stop := context.WithCancel(scenario.Ctx)
	DeferCleanup(stop)
	go a.Run(ctx)
	Eventually(a.Problem).Should(Succeed())
	return a
}

func percent(done int32, metrics ...protocol.Metric) protocol.Report {
	return protocol.Report{Progress: &protocol.Progress{Percentage: &done, RemainingSeconds: new(int32(795)), Metrics: metrics}}
}

func done(text string) OmegaMatcher { return HaveField("ProgressSummary.Done", text) }
