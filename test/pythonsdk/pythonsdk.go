// Package pythonsdk runs the tests in sdk/python/tests/cluster against a suite's cluster, with the SDK installed from its wheel.
package pythonsdk

import (
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/trainyard-dev/trainyard/test/scenario"
)

// Project is the SDK's folder, as a suite sees it.
const Project = "../../../sdk/python"

func python() string { return filepath.Join(scenario.Cluster.Dir, "python", "bin", "python") }

// Install builds the wheel and installs it, beside the pinned packages that it needs. Call it as a Suite is prepared.
func Install() {
	GinkgoHelper()
	scenario.Run("bash", "-ec", `hack/tools.sh sdk
"$TOOLS/sdk/bin/python" -m venv --clear --system-site-packages --without-pip "$0"
"$0/bin/python" -m pip wheel --no-index --no-build-isolation --no-deps --wheel-dir "$0" ./sdk/python
"$0/bin/python" -m pip install --no-index "$0"/trainyard-*.whl`, filepath.Join(scenario.Cluster.Dir, "python"))
}

// Pytest runs a file of tests in a namespace of its own. They must pass.
func Pytest(file string, flags ...string) {
	GinkgoHelper()
	editor := editorKubeconfig(scenario.NewNamespace())
	// The script that runs this puts the pinned kubectl on the PATH.
	args := []string{"ADMIN_KUBECONFIG=" + scenario.Cluster.Kubeconfig(), "KUBECONFIG=" + editor, python(), "-m", "pytest", "--verbose", "--durations=0", file}
	session := scenario.Start(scenario.Cluster.Command(scenario.Ctx, "env", append(args, flags...)...))
	Eventually(session).WithTimeout(10 * time.Minute).Should(gexec.Exit())
	Expect(session.ExitCode()).To(BeZero(), "%s", summary(session))
}

// summary is the end of pytest's output, which names the tests that failed. All of it is in the spec's output.
func summary(session *gexec.Session) string {
	output := string(session.Out.Contents())
	return output[max(strings.LastIndex(output, "short test summary"), 0):]
}

// editorKubeconfig returns a kubeconfig that has Kubernetes' role edit in the namespace, and no other.
func editorKubeconfig(ns scenario.Namespace) string {
	GinkgoHelper()
	ns.Kubectl("create", "serviceaccount", "researcher")
	ns.Kubectl("create", "rolebinding", "researcher", "--clusterrole=edit", "--serviceaccount="+string(ns)+":researcher")
	token := strings.TrimSpace(ns.Kubectl("create", "token", "researcher"))

	config, err := clientcmd.LoadFromFile(scenario.Cluster.Kubeconfig())
	Expect(err).NotTo(HaveOccurred())
	Expect(clientcmdapi.FlattenConfig(config)).To(Succeed())
	context := config.Contexts[config.CurrentContext]
	context.Namespace = string(ns)
	config.AuthInfos = map[string]*clientcmdapi.AuthInfo{context.AuthInfo: {Token: token}}
	path := filepath.Join(GinkgoT().TempDir(), "kubeconfig")
	Expect(clientcmd.WriteToFile(*config, path)).To(Succeed())

	// Kubernetes takes a moment to add Trainyard's rules to the role.
	Eventually(func() error {
		_, err := scenario.Cluster.Kubectl(scenario.Ctx, "--kubeconfig", path, "auth", "can-i", "create", "trainjobs")
		return err
	}).Should(Succeed())
	return path
}
