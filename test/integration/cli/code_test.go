package cli_test

import (
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/folders"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// project returns a folder with a script, and with so many bytes that don't compress.
func project(script string, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return folders.Tree{"train.py": "644 " + script, "table.bin": "644 " + string(data)}.Write(GinkgoT().TempDir())
}

func secrets() []corev1.Secret {
	GinkgoHelper()
	var list corev1.SecretList
	Expect(scenario.Client.List(scenario.Ctx, &list, ns.In())).To(Succeed())
	return list.Items
}

func ownedBy(job *scenario.Job) OmegaMatcher {
	return HaveField("OwnerReferences", ConsistOf(HaveField("UID", job.Get().UID)))
}

func creates(request *http.Request, resource string) bool {
	return request.Method == http.MethodPost && strings.HasSuffix(request.URL.Path, "/"+resource)
}

// lastLine is the error, after the notes on what is shipped.
func lastLine(text string) string {
	GinkgoHelper()
	Expect(strings.Count(text, "error: ")).To(Equal(1), text)
	_, line, _ := strings.Cut(text, "error: ")
	return line
}

var _ = Describe("run --workdir", func() {
	It("ships nearly 4 MiB with no more than the role edit, and the code goes with the job", func() {
		grant("edit")
		job := ns.Follow("big")
		succeeds("run big --as researcher --detach --workdir", project("", 4<<20-16<<10), "--", "train.py")
		job.Await(api.PhaseRunning)
		Expect(secrets()).To(And(HaveLen(4), HaveEach(And(ownedBy(job), HaveField("Immutable", HaveValue(BeTrue())), HaveField("Labels", BeEmpty())))))

		By("refusing the job's own manifest under another name, since that would share the Secrets")
		Expect(refuses("run copy -f", scenario.File("job.json", succeeds("status big -o json")))).To(ContainSubstring("ship the folder again with --workdir"))

		Expect(succeeds("delete big --as researcher")).To(Equal("big deleted\n"))
		Eventually(secrets).Should(BeEmpty())
	})

	It("leaves nothing if the job, or a part of the code, is refused", func() {
		folder := project("", 3<<19)
		Expect(refuses("run a --env PET_NNODES=2 --workdir", folder, "--", "train.py")).To(ContainSubstring("PET_NNODES is set by Trainyard"))
		Expect(secrets()).To(BeEmpty())

		ns.Apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: few}, spec: {hard: {secrets: 1}}}`)
		Eventually(func() string { return refuses("run a --env PET_NNODES=2 --workdir", folder, "--", "train.py") }).Should(ContainSubstring("exceeded quota"))
		Expect(secrets()).To(BeEmpty())
		expectNoJobs()
	})

	It("leaves nothing on Ctrl-C", func() {
		started := make(chan *gexec.Session, 1)
		kubeconfig := scenario.StartProxy(scenario.Cluster.Kubeconfig(), func(upstream http.RoundTripper, request *http.Request) (*http.Response, error) {
			if creates(request, "secrets") && len(started) > 0 {
				(<-started).Interrupt()
			}
			return upstream.RoundTrip(request)
		})
		run := ns.Trainyard("run a --kubeconfig "+kubeconfig+" --workdir", project("", 7<<19), "--", "train.py")
		started <- run
		scenario.Ends(run, 130)
		Expect(secrets()).To(BeEmpty())
		expectNoJobs()
	})

	It("has a whole job or none when the connection is lost", func() {
		var losesAnswer, isDown atomic.Bool
		kubeconfig := scenario.StartProxy(scenario.Cluster.Kubeconfig(), func(upstream http.RoundTripper, request *http.Request) (*http.Response, error) {
			if isDown.Load() || creates(request, "trainjobs") && !losesAnswer.Load() {
				isDown.Store(true)
				panic(http.ErrAbortHandler)
			}
			response, err := upstream.RoundTrip(request)
			if err == nil && creates(request, "trainjobs") {
				_ = response.Body.Close()
				panic(http.ErrAbortHandler)
			}
			return response, err
		})
		line := "run a --detach --kubeconfig " + kubeconfig + " --workdir " + project("", 0) + " -- train.py"
		Expect(lastLine(refuses(line))).To(shows("lost the connection", "run the same command again"))
		expectNoJobs()

		By("finding the job whose creation got no answer, and removing what the first try has left")
		isDown.Store(false)
		losesAnswer.Store(true)
		job := ns.Follow("a")
		Expect(succeeds(line)).To(Equal("a submitted\n"))
		job.Await(api.PhaseRunning)
		Expect(secrets()).To(ConsistOf(ownedBy(job)))
	})
})

var _ = It("run names each volume and Secret that doesn't exist, and creates nothing", func() {
	ns.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a.yaml: ""}}`)
	for flags, want := range map[string]string{
		"--mount pvc/data:/data":                   `spec.trainer.mounts\[0\]: .* has no PersistentVolumeClaim "data"; create it, or choose one of: kubectl get persistentvolumeclaims`,
		"--mount configmap/settings/b.yaml:/etc/b": `ConfigMap "settings" has no key "b.yaml"`,
		"--env-from secret/hf":                     `spec.trainer.envFrom\[0\]: .* has no Secret "hf"`,
		"--claim team":                             `spec.workspace.claimName: .* has no PersistentVolumeClaim "team"`,
	} {
		Expect(lastLine(refuses("run a "+flags+" --workdir", project("", 0), "--", "train.py"))).To(MatchRegexp(want))
	}
	Expect(secrets()).To(BeEmpty())
	expectNoJobs()
	succeeds("run a --detach --mount configmap/settings/a.yaml:/etc/a --env-from secret/hf -f",
		scenario.File("all.yaml", scenario.Manifest("a", twoNodes)+"\n---\n{apiVersion: v1, kind: Secret, metadata: {name: hf}}"))
})
