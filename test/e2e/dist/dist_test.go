//go:build e2e

// Package dist_test tags a copy of the repository, and makes a release in a clone of that. It installs the chart, the command
// line and the Python SDK in each way that the docs print, away from any checkout, and runs a job with each. CI leaves it out.
package dist_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestDist(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Dist")
}

const (
	origin = "https://github.com/trainyard-dev/trainyard"
	// tag is a pre-release, which Python spells in a way of its own.
	tag, wheelVersion = "v0.99.1-rc.1", "0.99.1rc1"
)

var (
	// repository stands in for origin.
	repository string
	// release is a copy of the clone's folder dist.
	release string
	// goCaches are this machine's build cache and module cache.
	goCaches []string
)

// laptop is the home folder of someone who has installed nothing yet.
type laptop string

func newLaptop() laptop { return laptop(GinkgoT().TempDir()) }

// run runs a script in the home folder, and returns its standard output. Git finds origin in the repository, and can reach no
// other. Go has a module cache of its own, which it fills from this machine's. pip uses the real index.
func (home laptop) run(script string) string {
	GinkgoHelper()
	By(script)
	cmd := exec.CommandContext(scenario.Ctx, "bash", "-ec", script)
	cmd.Dir = string(home)
	cmd.Env = append(cmd.Environ(), "HOME="+cmd.Dir, "KUBECONFIG="+scenario.Cluster.Kubeconfig(), "PYTHONPATH=",
		"PATH="+strings.Join([]string{cmd.Dir + "/.local/bin", cmd.Dir + "/go/bin", cmd.Dir + "/venv/bin", os.Getenv("PATH")}, ":"),
		"TRAINYARD_CACHE="+filepath.Dir(filepath.Dir(scenario.Tool("sdk"))),
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0="+origin,
		"GOPATH="+cmd.Dir+"/go", "GOBIN=", "GOMODCACHE=", "GOPRIVATE=github.com/trainyard-dev", "GOSUMDB=off", "GOPROXY=file://"+goCaches[1]+"/cache/download",
		// With -trimpath, the build cache serves every folder.
		"GOCACHE="+goCaches[0], "GOFLAGS=-trimpath -modcacherw")
	output, err := cluster.Output(cmd)
	Expect(err).NotTo(HaveOccurred(), output)
	return output
}

// download puts the files of the release in a folder of the laptop.
func (home laptop) download(folder string) {
	GinkgoHelper()
	Expect(os.CopyFS(filepath.Join(string(home), folder), os.DirFS(release))).To(Succeed())
}

func printed(page, text string) string {
	GinkgoHelper()
	return scenario.CodeBlock(filepath.Join(scenario.Cluster.Root, page), text)
}

var _ = BeforeSuite(func() {
	c, err := cluster.Start(scenario.Ctx, cluster.Options{Real: true, Environments: []string{"torch"}})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { Expect(c.Stop(scenario.Ctx)).To(Succeed()) })
	scenario.Connect(c, true)
	Expect(cluster.Output(exec.Command("go", "mod", "download", "-C", c.Root))).Error().NotTo(HaveOccurred())
	goCaches = strings.Split(scenario.Run("go", "env", "GOCACHE", "GOMODCACHE"), "\n")

	By("publishing the files as they are now, committed or not")
	repository, release = GinkgoT().TempDir(), GinkgoT().TempDir()
	scenario.Run("bash", "-eo", "pipefail", "-c", `git ls-files -z --cached --others --exclude-standard | tar --create --null --ignore-failed-read --files-from=- | tar --extract --directory "$0"
export GIT_CONFIG_GLOBAL=/dev/null
cd "$0" && git init --initial-branch=main && git add . && git -c user.name=Test -c user.email=test@example.com commit --message=All && git tag "$1"`, repository, tag)

	builder := newLaptop()
	builder.run("git clone " + origin + " && make -C trainyard dist PLATFORMS=linux/" + runtime.GOARCH)
	Expect(os.CopyFS(release, os.DirFS(string(builder)+"/trainyard/dist"))).To(Succeed())

	By("installing the packaged chart")
	scenario.LoadImage(c.Root, tag, "trainyard.dev/trainyard:"+tag)
	scenario.Run("helm", "install", "trainyard", filepath.Join(release, "trainyard-"+tag[1:]+".tgz"), "--namespace=trainyard-system", "--create-namespace", "--wait")
})

var _ = It("has a checksum for each file of the release", func() {
	home := newLaptop()
	home.download(".")
	Expect(strings.Fields(home.run("sha256sum --check checksums.txt | cut -d: -f1"))).To(ConsistOf(
		"trainyard_"+tag+"_linux_"+runtime.GOARCH+".tar.gz", "trainyard-"+tag[1:]+".tgz", "trainyard-"+wheelVersion+"-py3-none-any.whl"))
})

var _ = DescribeTable("The command line knows its version, and runs a job", func(install func(laptop)) {
	home, ns := newLaptop(), scenario.NewNamespace()
	install(home)
	Expect(home.run("command -v trainyard")).To(HavePrefix(string(home)))
	Expect(home.run("trainyard version")).To(Equal("trainyard version " + tag + "\n"))
	home.run(`echo 'import os; print("rank", os.environ["RANK"], "of", os.environ["WORLD_SIZE"])' >hello.py`)
	Expect(home.run("trainyard run hello --nodes 2 --script hello.py --namespace " + string(ns))).To(And(ContainSubstring("rank 0 of 2"), ContainSubstring("rank 1 of 2")))
},
	Entry("from its archive", func(home laptop) {
		home.download(".")
		home.run(strings.ReplaceAll(printed("docs/install.md", "tar -xzf"), "amd64", runtime.GOARCH))
	}),
	Entry("from the repository's URL", func(home laptop) { home.run(printed("docs/install.md", "go install github.com")) }),
	Entry("from a clone, which then goes", func(home laptop) {
		home.run("git clone " + origin + " && (cd trainyard && go install ./cmd/trainyard) && rm -rf trainyard")
	}),
)

var _ = DescribeTable("The Python SDK runs its README's program", func(requirement string) {
	home := newLaptop()
	home.download("dist")
	home.run(scenario.Tool("sdk") + "/bin/python -m venv venv")
	commands := scenario.DocumentedCommands(filepath.Join(scenario.Cluster.Root, "docs/python.md"), "pip install")
	install, found := lo.Find(commands, func(command string) bool { return strings.Contains(command, requirement) })
	Expect(found).To(BeTrue(), "%v", commands)
	// The release has the wheel already.
	home.run(strings.TrimPrefix(install, "make wheel && "))

	Expect(os.WriteFile(string(home)+"/train.py", []byte(printed("sdk/python/README.md", "TrainerClient()")), 0o644)).To(Succeed())
	Expect(home.run("python train.py")).To(ContainSubstring("rank 0 of 2"))
},
	Entry("from its wheel", ".whl"),
	Entry("from the repository's URL", "git+"),
)
