// Package scenario is the vocabulary of the Ginkgo suites that need a cluster: it starts one with
// Trainyard in it, submits jobs, waits for what they do, and plays the part of simulated pods' programs.
package scenario

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
)

// These are set by Suite, or by Connect.
var (
	Cluster   *cluster.Cluster
	Client    client.WithWatch
	Clientset kubernetes.Interface
	Ctx       = context.Background()

	controllerFlags []string
)

// Suite gives a suite one cluster with Trainyard running in it, shared by its parallel processes.
// prepare, if not nil, runs once before the specs. Call it as `var _ = scenario.Suite(...)`.
func Suite(options cluster.Options, prepare func(), flags ...string) bool {
	controllerFlags = flags
	var started *cluster.Cluster
	SynchronizedBeforeSuite(func() []byte {
		var err error
		started, err = cluster.Start(Ctx, options)
		Expect(err).NotTo(HaveOccurred())
		Expect(started.Install(Ctx)).To(Succeed())
		Connect(started, options.Real)
		StartController()
		if prepare != nil {
			prepare()
		}
		return []byte(started.Dir)
	}, func(dir []byte) {
		attached, err := cluster.Attach(Ctx, string(dir))
		Expect(err).NotTo(HaveOccurred())
		Connect(attached, options.Real)
	})
	ReportAfterSuite("failures", repeatFailures)
	return SynchronizedAfterSuite(func() {}, func() {
		if started == nil {
			return
		}
		text, err := os.ReadFile(started.ControllerLog())
		Expect(started.Stop(Ctx)).To(Succeed())
		Expect(err).NotTo(HaveOccurred())
		for line := range strings.Lines(string(text)) {
			Expect(line).NotTo(ContainSubstring("panic"))
			Expect(line).NotTo(ContainSubstring(`User \"system:serviceaccount:trainyard-system`), "the shipped RBAC role is too small")
		}
	})
}

// repeatFailures prints why each spec failed next to Ginkgo's summary, which says only where. The first account may be
// thousands of lines earlier, and cut from a CI log.
func repeatFailures(report Report) {
	for _, spec := range report.SpecReports {
		if !spec.Failed() {
			continue
		}
		messages := []string{spec.Failure.Message}
		for _, later := range spec.AdditionalFailures {
			messages = append(messages, later.Failure.Message)
		}
		for _, message := range messages {
			fmt.Printf("%s: %.900s\n", spec.FullText(), strings.Join(strings.Fields(message), " "))
		}
	}
}

// Connect points this package at a cluster.
func Connect(c *cluster.Cluster, realPods bool) {
	log.SetLogger(logr.Discard())
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, api.AddToScheme, jobset.AddToScheme, kueue.AddToScheme)
	Expect(builder.AddToScheme(scheme)).To(Succeed())
	var err error
	Cluster = c
	Client, err = client.NewWithWatch(c.Config, client.Options{Scheme: scheme})
	Expect(err).NotTo(HaveOccurred())
	Clientset, err = kubernetes.NewForConfig(c.Config)
	Expect(err).NotTo(HaveOccurred())

	SetDefaultEventuallyTimeout(time.Minute)
	if realPods {
		SetDefaultEventuallyTimeout(4 * time.Minute)
	}
	SetDefaultEventuallyPollingInterval(150 * time.Millisecond)
	SetDefaultConsistentlyDuration(2 * time.Second)
	SetDefaultConsistentlyPollingInterval(150 * time.Millisecond)
}

// StartController starts or restarts the controller with the suite's flags and these, and waits until
// the API server heeds its webhook.
func StartController(flags ...string) {
	GinkgoHelper()
	flags = append(append([]string{}, controllerFlags...), flags...)
	Expect(Cluster.StartController(Ctx, flags...)).To(Succeed())
	if strings.Contains(strings.Join(flags, " "), "--enable-webhook=false") {
		return
	}
	invalid := &api.TrainJob{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "probe"}}
	invalid.Spec.RuntimeRef = api.RuntimeRef{Name: "any", Kind: new("Unknown")}
	Eventually(func() error { return Client.Create(Ctx, invalid.DeepCopy(), client.DryRunAll) }).Should(MatchError(ContainSubstring("not a kind of runtime")))
}

// Namespace is one spec's own namespace.
type Namespace string

// NewNamespace makes a namespace whose jobs are deleted when the spec ends. Until then it checks that
// a final phase never changes, and that two attempts of a job never have live pods together.
func NewNamespace() Namespace {
	GinkgoHelper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "spec-"}}
	Expect(Client.Create(Ctx, namespace)).To(Succeed())
	n := Namespace(namespace.Name)
	Eventually(func() error { return n.Get("default", &corev1.ServiceAccount{}) }).Should(Succeed())
	DeferCleanup(func() {
		if CurrentSpecReport().Failed() {
			n.dump()
		}
		Expect(Client.DeleteAllOf(Ctx, &api.TrainJob{}, n.In())).To(Succeed())
	})
	final := map[types.UID]api.Phase{}
	n.Watch(&api.TrainJobList{}, func(object client.Object, _ bool) error {
		phase := object.(*api.TrainJob).Status.Phase
		if before := final[object.GetUID()]; before != "" && before != phase {
			return fmt.Errorf("%s went from the final phase %s to %s", object.GetName(), before, phase)
		}
		if phase.Final() {
			final[object.GetUID()] = phase
		}
		return nil
	})
	n.WatchPods(func(live []*corev1.Pod) error {
		attempts := map[string]*corev1.Pod{}
		for _, pod := range live {
			job := pod.Labels[api.JobUIDLabel]
			if other := attempts[job]; other != nil && other.Labels[api.AttemptLabel] != pod.Labels[api.AttemptLabel] {
				return fmt.Errorf("%s of attempt %s and %s of attempt %s are live together",
					other.Name, other.Labels[api.AttemptLabel], pod.Name, pod.Labels[api.AttemptLabel])
			}
			attempts[job] = pod
		}
		return nil
	})
	return n
}

// In restricts a list, or a deletion, to the namespace.
func (n Namespace) In() client.InNamespace { return client.InNamespace(n) }

// Get reads an object of the namespace.
func (n Namespace) Get(name string, object client.Object) error {
	return Client.Get(Ctx, client.ObjectKey{Namespace: string(n), Name: name}, object)
}

// TryApply applies YAML documents, strictly. Those of namespaced kinds go to this namespace, and every
// NAMESPACE in the text becomes its name, which keeps cluster-wide objects apart.
func (n Namespace) TryApply(manifest string) error {
	for document := range strings.SplitSeq(strings.ReplaceAll(manifest, "NAMESPACE", string(n)), "\n---\n") {
		object := &unstructured.Unstructured{}
		if err := yaml.UnmarshalStrict([]byte(document), &object.Object); err != nil {
			return err
		}
		if namespaced, err := Client.IsObjectNamespaced(object); err != nil {
			return err
		} else if namespaced {
			object.SetNamespace(string(n))
		}
		patch, err := object.MarshalJSON()
		if err != nil {
			return err
		}
		if err := Client.Patch(Ctx, object, client.RawPatch(types.ApplyPatchType, patch), client.FieldOwner("spec"), client.ForceOwnership); err != nil {
			return err
		}
	}
	return nil
}

// Apply is TryApply, and must succeed.
func (n Namespace) Apply(manifest string) {
	GinkgoHelper()
	Expect(n.TryApply(manifest)).To(Succeed())
}

// TryPatch applies a merge patch, written in YAML.
func TryPatch(object client.Object, patch string) error {
	data, err := yaml.YAMLToJSONStrict([]byte(patch))
	if err != nil {
		return err
	}
	return Client.Patch(Ctx, object, client.RawPatch(types.MergePatchType, data))
}

// Patch is TryPatch, and must succeed.
func Patch(object client.Object, patch string) {
	GinkgoHelper()
	Expect(TryPatch(object, patch)).To(Succeed())
}

// dump prints what a failed spec left, and what the controller said of it.
func (n Namespace) dump() {
	GinkgoWriter.Println(Cluster.Kubectl(Ctx, "get", "--namespace", string(n), "--output", "wide", "trainjobs,jobsets,jobs,pods,events"))
	var jobs api.TrainJobList
	if Client.List(Ctx, &jobs, n.In(), client.Limit(3)) == nil {
		for _, job := range jobs.Items {
			status, _ := yaml.Marshal(job.Status)
			GinkgoWriter.Printf("status of %s:\n%s\n", job.Name, status)
		}
	}
	text, _ := os.ReadFile(Cluster.ControllerLog())
	for line := range strings.Lines(string(text)) {
		if strings.Contains(line, string(n)) {
			GinkgoWriter.Printf("%.600s\n", line)
		}
	}
}
