//go:build e2e

package cli_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os/exec"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/folders"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// restricted is for the Pod Security level of that name, with a root that can't be written and a user who has no home.
var restricted = scenario.PatchPods(`{spec: {securityContext: {runAsUser: 1000, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}},
  containers: [{name: node, securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}}]}}`)

// wheel returns a package of one module, which needs the packages in requires.
func wheel(name, version, module string, requires ...string) folders.Tree {
	info, metadata := name+"-"+version+".dist-info/", "Metadata-Version: 2.1\nName: "+name+"\nVersion: "+version+"\n"
	for _, other := range requires {
		metadata += "Requires-Dist: " + other + "\n"
	}
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for file, text := range map[string]string{
		name + ".py": module, info + "METADATA": metadata, info + "RECORD": "", info + "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
	} {
		lo.Must(lo.Must(archive.Create(file)).Write([]byte(text)))
	}
	Expect(archive.Close()).To(Succeed())
	return folders.Tree{"wheels/" + name + "-" + version + "-py3-none-any.whl": "644 " + data.String()}
}

var _ = Describe("a shipped folder", func() {
	It("arrives as it was, belongs to the image's user, and sees the job's volumes and Secrets", func() {
		ns.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {TOKEN: s3cret}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {rate: fast}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: team}, spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}`)
		ns.OpenToAll("team")
		folder := folders.Awkward().Write(GinkgoT().TempDir())
		const script = `set -e; touch données/new; rm données/new; cp -a . /workspace/output/seen; touch /all/b/output/x 2>/dev/null || echo "$TOKEN $(cat /etc/rate /keys/TOKEN) $(ls /all)"`
		stdout, _ := scenario.Ends(ns.Trainyard("run b --retries 0 --runtime jax-distributed --image test.trainyard.dev/user-1000:1 --claim team --mount pvc/team:/all:ro "+
			"--mount configmap/settings/rate:/etc/rate --mount secret/keys:/keys --env-from secret/keys --workdir", folder, "--", "sh", "-c", script), 0)
		Expect(stdout).To(Equal("node[0]: s3cret fasts3cret b\n"))

		seen := GinkgoT().TempDir()
		succeeds("cp b:output/seen " + seen)
		Expect(folders.Read(seen)).To(Equal(folders.Read(folder)))
	})

	It("has its requirements installed once a pod, over the image's, for a restricted user and the image's torchrun", func() {
		ns.Restrict()
		folder := lo.Assign(wheel("greeting", "1.0", "TEXT = 'hello'", "torch"), wheel("joblib", "99.0", "__version__ = 'newer'"), folders.Tree{
			"deps/train.txt": "644 \ufeff-r base.txt\r\njoblib>=99\r\n", "deps/base.txt": "644 --no-index\n--find-links ../wheels\ngreeting",
			"train.py": `644 import os, greeting, joblib, signal
print(greeting.TEXT, joblib.__version__, os.stat(greeting.__file__).st_ctime_ns, flush=True)
signal.pause()`,
		}).Write(GinkgoT().TempDir())
		job := ns.Follow("a")
		scenario.Ends(ns.Trainyard("run --detach --requirements deps/train.txt --workdir", folder,
			"-f", scenario.File("job.yaml", scenario.Manifest("a", "runtimeRef: {name: torch-distributed}\n"+restricted)), "--env", "TMPDIR=/dev/shm", "--", "train.py"), 0)
		job.Await(api.PhaseRunning)
		greetings := func() []string {
			return lo.Filter(output("logs a"), func(line string, _ int) bool { return strings.Contains(line, "hello newer") })
		}
		Eventually(greetings).Should(HaveLen(1))
		succeeds("restart a")
		Eventually(greetings).Should(HaveLen(2))
		Expect(lo.Uniq(greetings())).To(HaveLen(1), "the package's file is the same")

		By("running commands where the program runs")
		stdout, stderr := scenario.Ends(ns.Trainyard("exec a -- python -c", "import greeting, os, sys; print(greeting.TEXT, os.getcwd(), sys.argv[1]); sys.exit('no')", "$(A) b"), 1)
		Expect([]string{stdout, stderr}).To(HaveExactElements("hello /trainyard-code $(A) b\n", "no\n"))
		shell := exec.Command(scenario.CLI(), "-n", string(ns), "exec", "a")
		shell.Stdin = strings.NewReader("id -u; exit 7\n")
		stdout, _ = scenario.Ends(scenario.Start(shell), 7)
		Expect(stdout).To(Equal("1000\n"))
	})

	It("has its requirements installed over an image whose Python is a virtual environment", func() {
		image, tools := GinkgoT().TempDir(), wheel("tool", "1.0", "").Write(GinkgoT().TempDir())
		scenario.Run(scenario.Tool("torch")+"/bin/python", "-m", "venv", image)
		scenario.Run(image+"/bin/pip", "install", "--quiet", "--no-index", "--find-links", tools+"/wheels", "tool")
		folders.Tree{"bin/launch": "755 #!" + image + "/bin/python\nimport greeting, tool; print(greeting.TEXT)"}.Write(image)
		spec := "runtimeRef: {name: torch-distributed}\n" + scenario.PatchPods(fmt.Sprintf(
			"{spec: {volumes: [{name: image, hostPath: {path: %q}}], containers: [{name: node, volumeMounts: [{name: image, mountPath: %[1]q, readOnly: true}]}]}}", image))
		folder := lo.Assign(wheel("greeting", "1.0", "TEXT = 'hello'", "tool"), folders.Tree{"r.txt": "644 --no-index\n--find-links wheels\ngreeting"}).Write(GinkgoT().TempDir())
		stdout, _ := scenario.Ends(ns.Trainyard("run --retries 0 --requirements r.txt --env PATH="+image+"/bin:/usr/bin --workdir", folder,
			"-f", scenario.File("job.yaml", scenario.Manifest("a", spec)), "--", "sh", "-c", `launch && python "$(command -v launch)"`), 0)
		Expect(stdout).To(Equal("node[0]: hello\nnode[0]: hello\n"))
	})

	It("waits out an outage of the package index, at no cost to the restart limit", func() {
		const server = `import http.server as h, os
os.chdir("/index")
answers = [503, 429]
class Index(h.SimpleHTTPRequestHandler):
    def do_GET(self): self.send_error(answers.pop()) if answers else super().do_GET()
h.HTTPServer(("", 80), Index).serve_forever()`
		ns.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: index}, spec: {volumes: [{name: index, hostPath: {path: %q}}],
  containers: [{name: server, image: %q, command: [python3, -c, %q], volumeMounts: [{name: index, mountPath: /index/wheels, subPath: wheels}],
    readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}}]}}`, wheel("wheels", "1.0", "").Write(GinkgoT().TempDir()), cluster.BaseImage, server))
		ns.Kubectl("wait", "pod/index", "--for=condition=Ready", "--timeout=2m")
		address := allPods()[0].Status.PodIP
		scenario.Ends(ns.Trainyard("run a --retries 0 --env PIP_RETRIES=0 --env PIP_TRUSTED_HOST="+address+" --env PIP_INDEX_URL=http://"+address,
			"--requirements", scenario.File("r.txt", "wheels"), "--", "python", "-c", "import wheels"), 0)
		Expect(strings.Count(succeeds("logs a -c prepare-code"), "trying again")).To(Equal(2))

		By("not waiting for a package that it lacks")
		scenario.Ends(ns.Trainyard("run b --retries 0 --env PIP_TRUSTED_HOST="+address+" --env PIP_INDEX_URL=http://"+address, "--requirements", scenario.File("r.txt", "misspelt"), "--", "true"), 2)
	})

	It("fails with pip's own reason if a requirement doesn't exist", func() {
		stdout, stderr := scenario.Ends(ns.Trainyard("run a --retries 0 --script", scenario.File("train.py", "print('started')"),
			"--requirements", scenario.File("r.txt", "--no-index\nno-such-package")), 2)
		Expect(stderr).To(MatchRegexp(`==> Failed: .*can't install the requirements: No matching distribution found for no-such-package`))
		Expect(stdout).To(And(ContainSubstring("node[0]/prepare-code: ERROR: "), Not(ContainSubstring("started"))))
	})
})
