//go:build e2e

package cli_test

import (
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/folders"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// results returns a folder with awkward files, and weights of this size that only their owner may read.
func results(size int) string {
	weights := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(weights)
	return lo.Assign(folders.Awkward(), folders.Tree{"weights": "600 " + string(weights)}).Write(GinkgoT().TempDir())
}

func expectCopy(line, of string) (stderr string) {
	GinkgoHelper()
	target := filepath.Join(GinkgoT().TempDir(), "new", "model")
	_, stderr = scenario.Ends(ns.Trainyard(line, target), 0)
	Expect(folders.Read(target)).To(Equal(folders.Read(of)))
	Expect(lines(stderr)).To(HaveEach(HavePrefix("==> ")))
	return stderr
}

// meteredStream is an exec's connection, which calls passed with the bytes that have come through it.
type meteredStream struct {
	io.ReadWriteCloser
	passed func(bytes int) error
}

func (s meteredStream) Read(data []byte) (int, error) {
	count, err := s.ReadWriteCloser.Read(data)
	return count, lo.CoalesceOrEmpty(err, s.passed(count))
}

func (s meteredStream) Write(data []byte) (int, error) {
	count, err := s.ReadWriteCloser.Write(data)
	return count, lo.CoalesceOrEmpty(err, s.passed(count))
}

// throughProxy returns the flag with which copies go past a function. Its error breaks the connection.
func throughProxy(passed func(total int64) error) string {
	var total atomic.Int64
	return " --kubeconfig " + scenario.StartProxy(scenario.Cluster.Kubeconfig(), func(upstream http.RoundTripper, request *http.Request) (*http.Response, error) {
		response, err := upstream.RoundTrip(request)
		if err == nil && response.StatusCode == http.StatusSwitchingProtocols {
			response.Body = meteredStream{response.Body.(io.ReadWriteCloser), func(bytes int) error { return passed(total.Add(int64(bytes))) }}
		}
		return response, err
	})
}

var _ = Describe("cp", func() {
	It("copies to and from a job that runs, has ended and has been deleted, as the role edit", func() {
		ns.Kubectl("create", "rolebinding", "researcher", "--clusterrole=edit", "--user=researcher")
		job, folder := ns.Submit("a", program(1, "sh", "until [ -e /tmp/end ]; do sleep 0.1; done")+workspace), results(1<<20)
		job.Await(api.PhaseRunning, HaveField("Claims", HaveLen(1)))
		const cp = "cp --as researcher "
		succeeds(cp + folder + " a:/workspace/output/final")
		Expect(expectCopy(cp+"a:output/final", folder)).NotTo(ContainSubstring("short-lived pod"))
		Expect(refuses(cp + "a:output/best model")).To(Equal("error: /workspace/output/best doesn't exist; /workspace/output holds final\n"))

		// The container may end before the exec does.
		Eventually(ns.Trainyard("exec a -- touch /tmp/end").Exited).Should(BeClosed())
		job.Await(api.PhaseSucceeded)
		expectCopy(cp+"a:output/final", folder)
		succeeds("delete a")
		succeeds(cp + folder + "/weights a:more/")
		target := GinkgoT().TempDir()
		succeeds(cp + "a:more/weights " + target)
		Expect(folders.Read(target)).To(Equal(folders.Tree{"weights": folders.Read(folder)["weights"]}))
		Eventually(allPods).Should(BeEmpty())
	})

	It("goes on after a broken connection and after Ctrl-C, and leaves no pod and no half of a file", func() {
		folder := results(48 << 20)
		ns.Submit("a", program(1, "sh", "true")+workspace).Await(api.PhaseSucceeded)
		succeeds("delete a")

		var carried atomic.Int64
		breakingOnce := func() string {
			var broke atomic.Bool
			return throughProxy(func(total int64) error {
				carried.Store(total)
				return lo.Ternary(total > 32<<20 && !broke.Swap(true), io.ErrUnexpectedEOF, nil)
			})
		}
		uploading := ns.Trainyard("cp " + folder + " a:output" + breakingOnce())
		Eventually(uploading.Err).Should(gbytes.Say("Trying again"))
		// Whether the break itself has raised this signal is a matter of timing.
		scenario.Ends(uploading.Signal(syscall.SIGPIPE), 0)
		Expect(carried.Load()).To(BeNumerically("<", 72<<20))
		expectCopy("cp a:output"+breakingOnce(), folder)
		Expect(carried.Load()).To(BeNumerically("~", 52<<20, 4<<20))

		target, halfway, release := GinkgoT().TempDir(), make(chan struct{}), make(chan struct{})
		reachHalfway := sync.OnceFunc(func() { close(halfway) })
		copying := ns.Trainyard("cp a:output" + throughProxy(func(total int64) error {
			if total > 24<<20 {
				reachHalfway()
				<-release
				return io.EOF
			}
			return nil
		}) + " " + target)
		Eventually(halfway).Should(BeClosed())
		scenario.Ends(copying.Interrupt(), 130)
		close(release)
		Expect(filepath.Join(target, "weights")).NotTo(BeAnExistingFile())
		Eventually(allPods).Should(BeEmpty())
		_, stderr := scenario.Ends(ns.Trainyard("cp a:output", target), 0)
		Expect(stderr).To(MatchRegexp(`; 2\d MiB of that was there already`))
		Expect(folders.Read(target)).To(Equal(folders.Read(folder)))

		By("deleting a pod that has yet to start, too")
		starting := ns.Trainyard("cp a:output", target)
		Eventually(starting.Err).WithPolling(5 * time.Millisecond).Should(gbytes.Say("short-lived pod"))
		scenario.Ends(starting.Interrupt(), 130)
		Eventually(allPods).Should(BeEmpty())
	})

	It("has a pod that ends by itself if the command line is killed, and that the next copy removes", Label("long"), func() {
		ns.Submit("a", program(1, "sh", "echo weights >/workspace/output/w")+workspace).Await(api.PhaseSucceeded)
		succeeds("delete a")
		Eventually(allPods).Should(BeEmpty())
		killed := ns.Trainyard("cp a:output", GinkgoT().TempDir())
		Eventually(killed.Err).WithPolling(5 * time.Millisecond).Should(gbytes.Say("short-lived pod"))
		killed.Kill()
		Eventually(allPods).Should(ConsistOf(HaveField("Status.Phase", corev1.PodSucceeded)))
		succeeds("cp a:output " + GinkgoT().TempDir())
		Eventually(allPods).Should(BeEmpty())
	})

	It("reads the private files of a deleted job under the restricted Pod Security level", func() {
		ns.Restrict()
		ns.Submit("a", program(1, "sh", "umask 077; mkdir /workspace/output/final; echo weights >/workspace/output/final/w")+
			"workspace: {size: 1Gi, storageClassName: disk}\n"+restricted).Await(api.PhaseSucceeded)
		succeeds("delete a")
		target := GinkgoT().TempDir()
		succeeds("cp a:output " + target)
		Expect(os.ReadFile(target + "/final/w")).To(BeEquivalentTo("weights\n"))
		Eventually(allPods).Should(BeEmpty())
	})

	It("fills a claim for a job that is yet to come, beside the pod that has the claim attached", func() {
		ns.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: disk}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
		ns.OpenToAll("disk")
		holder := ns.Submit("holder", program(1, "sh", idle)+"workspace: {claimName: disk, subPath: holder}\nrunPolicy: {agent: Disabled}").Pod("node", 0)
		ns.WatchPods(func(live []*corev1.Pod) error {
			isAway := func(pod *corev1.Pod) bool {
				return strings.Contains(pod.Name, "-files-") && !lo.Contains([]string{"", holder.Spec.NodeName}, pod.Spec.NodeName)
			}
			return lo.Validate(!slices.ContainsFunc(live, isAway), "a helper pod is on another node")
		})
		succeeds("cp --claim disk " + results(1) + " next:output/start")
		stdout, _ := scenario.Ends(ns.Trainyard("run next --retries 0 --claim disk --image test.trainyard.dev/user-1000:1 -- sh -ec",
			"cd /workspace/output; touch new start/données/new; cat start/private"), 0)
		Expect(stdout).To(Equal("node[0]: key\n"))
	})

	It("finds an output folder that is a claim of its own", func() {
		ns.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: fast}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
		scenario.Ends(ns.Trainyard(shell+" a --workspace 1Gi --mount pvc/fast:/workspace/output -- sh -c", "printf weights >/workspace/output/w"), 0)
		expectCopy("cp a:output", folders.Tree{"w": "644 weights"}.Write(GinkgoT().TempDir()))
	})

	It("gives what it uploads to the user that the job's image names", func() {
		spec := `runtimeRef: {name: jax-distributed}
trainer: {image: "test.trainyard.dev/user-1000:1", command: [sh, -c, 'cd /workspace; [ ! -e data ] || { cat data/private; touch data/new && exit; }; ` + idle + `']}
`
		job := ns.Submit("a", spec+workspace+"runPolicy: {restart: {limit: 0}}")
		job.Await(api.PhaseRunning)
		Eventually(ns.Trainyard("exec a -- sh -c", "until [ -d /workspace/logs/a ]; do sleep 0.1; done").Exited).Should(BeClosed())
		job.Suspend()
		succeeds("cp " + results(1) + " a:data")
		succeeds("resume a")
		job.Await(api.PhaseSucceeded)
		Expect(output("logs a")).To(ContainElement("node[0]: key"))
	})
})
