package scenario

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/trainyard-dev/trainyard/test/cluster"
)

// CLI is the path of the program that BuildCLI builds.
func CLI() string { return filepath.Join(Cluster.Dir, "trainyard") }

// BuildCLI builds the command line. Call it as a Suite is prepared.
func BuildCLI() {
	GinkgoHelper()
	output, err := exec.Command("go", "build", "-C", Cluster.Root, "-o", CLI(), "./cmd/trainyard").CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "%s", output)
}

// Run runs a program at the root of the repository, with the pinned tools, and returns its standard output.
// It must succeed.
func Run(program string, args ...string) string {
	GinkgoHelper()
	cmd := Cluster.Command(Ctx, program, args...)
	cmd.Dir = Cluster.Root
	output, err := cluster.Output(cmd)
	Expect(err).NotTo(HaveOccurred(), output)
	return output
}

// Kubectl is Run for kubectl in the namespace.
func (n Namespace) Kubectl(args ...string) string {
	GinkgoHelper()
	return Run("kubectl", append([]string{"--namespace", string(n)}, args...)...)
}

// Start starts a program with the cluster's kubeconfig. It is killed, if need be, when the spec ends.
func Start(cmd *exec.Cmd) *gexec.Session {
	GinkgoHelper()
	cmd.Env = append(cmd.Environ(), "KUBECONFIG="+Cluster.Kubeconfig(), "KUBECACHEDIR="+filepath.Join(Cluster.Dir, "kubectl-cache"))
	GinkgoWriter.Println("$", strings.Join(cmd.Args, " "))
	session, err := gexec.Start(cmd, GinkgoWriter, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { <-session.Kill().Exited })
	return session
}

// Trainyard starts the command line in the namespace, with the words of line and then these.
func (n Namespace) Trainyard(line string, words ...string) *gexec.Session {
	GinkgoHelper()
	return Start(exec.Command(CLI(), append(strings.Fields("-n "+string(n)+" "+line), words...)...))
}

// Ends waits for a program to exit with that status, and returns its standard output and standard error.
func Ends(session *gexec.Session, status int) (stdout, stderr string) {
	GinkgoHelper()
	Eventually(session).Should(gexec.Exit())
	stdout, stderr = string(session.Out.Contents()), string(session.Err.Contents())
	Expect(session.ExitCode()).To(Equal(status), "%s%s", stdout, stderr)
	return stdout, stderr
}

// File writes a file that lasts as long as the spec, and returns its path.
func File(name, text string) string {
	GinkgoHelper()
	path := filepath.Join(GinkgoT().TempDir(), name)
	Expect(os.WriteFile(path, []byte(text), 0o644)).To(Succeed())
	return path
}

// Tool installs one of hack/tools.sh, if need be, and returns its folder.
func Tool(name string) string {
	GinkgoHelper()
	Run("hack/tools.sh", name)
	home, _ := os.UserHomeDir()
	return filepath.Join(cmp.Or(os.Getenv("TRAINYARD_CACHE"), filepath.Join(home, ".cache", "trainyard")), "tools", name)
}
