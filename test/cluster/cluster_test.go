package cluster_test

import (
	"context"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/trainyard-dev/trainyard/test/cluster"
)

func init() { log.SetLogger(zap.New()) }

// A fixture is a cluster and a client of it.
type fixture struct {
	*cluster.Cluster
	client.Client
}

func start(t *testing.T, options cluster.Options) fixture {
	t.Helper()
	t.Setenv("TRAINYARD_TEST_CLUSTER", "")
	g := expect(t)
	c, err := cluster.Start(t.Context(), options)
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() {
		g.Expect(c.Stop(context.Background())).To(Succeed())
		g.Expect(c.Dir).NotTo(BeAnExistingFile())
	})
	k8s, err := client.New(c.Config, client.Options{})
	g.Expect(err).NotTo(HaveOccurred())
	return fixture{c, k8s}
}

type check func(context.Context, *WithT, fixture)

// run runs the checks side by side, since they mostly wait.
func (f fixture) run(t *testing.T, checks map[string]check) {
	t.Helper()
	for name, check := range checks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(t.Context(), expect(t), f)
		})
	}
}

func expect(t *testing.T) *WithT {
	t.Helper()
	g := NewWithT(t)
	g.SetDefaultEventuallyTimeout(2 * time.Minute)
	g.SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	g.SetDefaultConsistentlyDuration(2 * time.Second)
	g.SetDefaultConsistentlyPollingInterval(100 * time.Millisecond)
	return g
}

func newPod(name string, annotations map[string]string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Annotations: annotations},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{{Name: "main", Image: cluster.BaseImage}},
		},
	}
}

// withClaim returns a new claim of the class that has its name, which it mounts at /data in the pods.
func withClaim(name string, mode corev1.PersistentVolumeAccessMode, pods ...*corev1.Pod) *corev1.PersistentVolumeClaim {
	for _, pod := range pods {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	}
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &name,
			AccessModes:      []corev1.PersistentVolumeAccessMode{mode},
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{"storage": resource.MustParse("1Ti")}},
		},
	}
}

const gone corev1.PodPhase = "gone"

// phase returns a function that refreshes pod and gives its phase.
func (f fixture) phase(ctx context.Context, pod *corev1.Pod) func() (corev1.PodPhase, error) {
	return func() (corev1.PodPhase, error) {
		err := f.Get(ctx, client.ObjectKeyFromObject(pod), pod)
		if apierrors.IsNotFound(err) {
			return gone, nil
		}
		return pod.Status.Phase, err
	}
}

func (f fixture) readiness(ctx context.Context, name string) func() (corev1.ConditionStatus, error) {
	return func() (corev1.ConditionStatus, error) {
		var node corev1.Node
		err := f.Get(ctx, client.ObjectKey{Name: name}, &node)
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady {
				return condition.Status, err
			}
		}
		return "", err
	}
}

func merge(patch string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(patch)) }

func TestSimulated(t *testing.T) {
	f := start(t, cluster.Options{NodeGrace: 15 * time.Second})
	f.run(t, map[string]check{
		"a pod keeps the status that a test gives it": keepsStatus,
		"a deleted pod fails before it goes":          failsWhenDeleted,
		"a pod can be held at both ends":              holds,
		"a pod can succeed by itself":                 runsFor,
		"a node can fall silent":                      fallsSilent,
		"claims bind":                                 claimsBind,
		"Kueue starts and restarts":                   runsKueue,
	})
	t.Run("devices are served", func(t *testing.T) {
		err := f.Create(t.Context(), &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}})
		if meta.IsNoMatchError(err) && os.Getenv("KUBERNETES_VERSION") != "" {
			t.Skip("resource.k8s.io/v1 needs Kubernetes 1.34")
		}
		expect(t).Expect(err).NotTo(HaveOccurred())
	})
}

func keepsStatus(ctx context.Context, g *WithT, f fixture) {
	pod := newPod("patched", nil)
	pod.Spec.InitContainers = []corev1.Container{{Name: "first", Image: cluster.BaseImage}}
	g.Expect(f.Create(ctx, pod)).To(Succeed())
	g.Eventually(f.phase(ctx, pod)).Should(Equal(corev1.PodRunning))
	g.Consistently(f.phase(ctx, pod)).Should(Equal(corev1.PodRunning))
	g.Expect(f.Status().Patch(ctx, pod, merge(`{"status": {"phase": "Failed"}}`))).To(Succeed())
	g.Consistently(f.phase(ctx, pod)).Should(Equal(corev1.PodFailed))
}

func failsWhenDeleted(ctx context.Context, g *WithT, f fixture) {
	pod := newPod("deleted", nil)
	pod.Finalizers = []string{"test.trainyard.dev/keep"}
	g.Expect(f.Create(ctx, pod)).To(Succeed())
	g.Eventually(f.phase(ctx, pod)).Should(Equal(corev1.PodRunning))
	g.Expect(f.Delete(ctx, pod)).To(Succeed())
	g.Eventually(f.phase(ctx, pod)).Should(Equal(corev1.PodFailed))
	g.Expect(pod.Status.ContainerStatuses).To(ConsistOf(HaveField("State.Terminated.ExitCode", int32(143))))
	g.Expect(f.Patch(ctx, pod, merge(`{"metadata": {"finalizers": null}}`))).To(Succeed())
	g.Eventually(f.phase(ctx, pod)).Should(Equal(gone))
}

func holds(ctx context.Context, g *WithT, f fixture) {
	pod := newPod("held", map[string]string{cluster.HoldStart: ""})
	pod.Labels = map[string]string{cluster.HoldStop: "true"}
	pod.Spec.NodeName = "node-1"
	g.Expect(f.Create(ctx, pod)).To(Succeed())
	g.Consistently(f.phase(ctx, pod)).Should(Equal(corev1.PodPending))
	g.Expect(f.Patch(ctx, pod, merge(`{"metadata": {"annotations": null}}`))).To(Succeed())
	g.Eventually(f.phase(ctx, pod)).Should(Equal(corev1.PodRunning))
	g.Expect(f.Delete(ctx, pod)).To(Succeed())
	g.Consistently(f.phase(ctx, pod)).Should(Equal(corev1.PodRunning))
	g.Expect(f.Patch(ctx, pod, merge(`{"metadata": {"labels": null}}`))).To(Succeed())
	g.Eventually(f.phase(ctx, pod)).Should(Equal(gone))

	waiting := newPod("waiting", map[string]string{cluster.HoldStart: "true"})
	waiting.Spec.NodeName = "node-1"
	g.Expect(f.Create(ctx, waiting)).To(Succeed())
	g.Expect(f.Status().Patch(ctx, waiting, merge(`{"status": {"containerStatuses": [
		{"name": "main", "image": "none", "state": {"waiting": {"reason": "ErrImagePull", "message": "no: such image"}}}]}}`))).To(Succeed())
	g.Expect(f.Delete(ctx, waiting)).To(Succeed())
	g.Eventually(f.phase(ctx, waiting)).Should(Equal(gone))
}

func runsFor(ctx context.Context, g *WithT, f fixture) {
	pod := newPod("brief", map[string]string{cluster.RunFor: "3s"})
	g.Expect(f.Create(ctx, pod)).To(Succeed())
	g.Eventually(f.phase(ctx, pod)).Should(Equal(corev1.PodSucceeded))
	run := pod.Status.ContainerStatuses[0].State.Terminated
	g.Expect(run.FinishedAt.Sub(run.StartedAt.Time)).To(BeNumerically(">=", 3*time.Second))
}

func fallsSilent(ctx context.Context, g *WithT, f fixture) {
	node := cluster.SimulatedNode("mortal")
	node.Spec.Unschedulable = true
	pod := newPod("stranded", nil)
	pod.Spec.NodeName = node.Name
	g.Expect(f.Create(ctx, node)).To(Succeed())
	g.Expect(f.Create(ctx, pod)).To(Succeed())
	g.Eventually(f.phase(ctx, pod)).Should(Equal(corev1.PodRunning))

	g.Expect(f.Patch(ctx, node, merge(`{"metadata": {"labels": {"`+cluster.Simulated+`": null}}}`))).To(Succeed())
	g.Eventually(f.readiness(ctx, node.Name)).Should(Equal(corev1.ConditionUnknown))
	g.Expect(f.Delete(ctx, pod)).To(Succeed())
	g.Consistently(f.phase(ctx, pod)).Should(Equal(corev1.PodRunning))

	g.Expect(f.Patch(ctx, node, merge(`{"metadata": {"labels": {"`+cluster.Simulated+`": "true"}}}`))).To(Succeed())
	g.Eventually(f.readiness(ctx, node.Name)).Should(Equal(corev1.ConditionTrue))
	g.Eventually(f.phase(ctx, pod)).Should(Equal(gone))
}

func claimsBind(ctx context.Context, g *WithT, f fixture) {
	for class, mode := range map[string]corev1.PersistentVolumeAccessMode{"shared": corev1.ReadWriteMany, "disk": corev1.ReadWriteOnce} {
		pod := newPod(class, nil)
		g.Expect(f.Create(ctx, withClaim(class, mode, pod))).To(Succeed())
		g.Expect(f.Create(ctx, pod)).To(Succeed())
		g.Eventually(f.phase(ctx, pod)).Should(Equal(corev1.PodRunning))
	}
}

func runsKueue(ctx context.Context, g *WithT, f fixture) {
	g.Expect(f.StartKueue(ctx, cluster.KueueOptions{NoExternalFramework: true})).To(Succeed())
	g.Expect(os.ReadFile(f.Log("kueue"))).NotTo(ContainSubstring("TrainJob.v1alpha1.trainyard.dev"))
	config := map[string]any{"waitForPodsReady": map[string]any{"timeout": "17m"}}
	g.Expect(f.StartKueue(ctx, cluster.KueueOptions{Config: config})).To(Succeed())
	g.Expect(os.ReadFile(f.Log("kueue"))).To(And(ContainSubstring("TrainJob.v1alpha1.trainyard.dev"), ContainSubstring("17m0s")))

	for _, args := range [][]string{
		{"apply", "-f", "testdata/queued-jobset.yaml"},
		{"wait", "--for=condition=Completed", "--timeout=2m", "jobset/queued"},
		{"wait", "--for=condition=Admitted", "--all", "workloads"},
	} {
		g.Expect(f.Kubectl(ctx, args...)).Error().NotTo(HaveOccurred())
	}
}

func TestClusterEndsWithItsOwner(t *testing.T) {
	g := expect(t)
	owner := exec.CommandContext(t.Context(), "sleep", "infinity")
	g.Expect(owner.Start()).To(Succeed())
	dir := t.TempDir()
	up := exec.CommandContext(t.Context(), "../../hack/cluster.sh", "up", "--nodes", "0", "--owner", strconv.Itoa(owner.Process.Pid))
	up.Env = append(os.Environ(), "TRAINYARD_CLUSTER="+dir)
	output, err := up.CombinedOutput()
	g.Expect(err).NotTo(HaveOccurred(), "%s", output)
	c, err := cluster.Attach(t.Context(), dir)
	g.Expect(err).NotTo(HaveOccurred())
	k8s, err := client.New(c.Config, client.Options{})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(c.Stop(t.Context())).To(Succeed())
	g.Expect(k8s.List(t.Context(), &corev1.NodeList{})).To(Succeed(), "Stop leaves an attached cluster alone")

	g.Expect(owner.Process.Kill()).To(Succeed())
	g.Eventually(dir).ShouldNot(BeAnExistingFile())
	g.Expect(k8s.List(t.Context(), &corev1.NodeList{})).NotTo(Succeed())
}

func TestStartSparesAForeignFolder(t *testing.T) {
	g := expect(t)
	dir := t.TempDir()
	g.Expect(os.WriteFile(dir+"/thesis.tex", nil, 0o600)).To(Succeed())
	t.Setenv("TRAINYARD_TEST_CLUSTER", dir)
	g.Expect(cluster.Start(t.Context(), cluster.Options{})).Error().To(MatchError(ContainSubstring("neither empty nor")))
	g.Expect(dir + "/thesis.tex").To(BeAnExistingFile())
}
