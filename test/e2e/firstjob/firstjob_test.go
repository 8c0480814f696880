//go:build e2e

// Package firstjob_test runs the commands of docs/first-job.md as they are printed, with an installed command line, outside
// the checkout, and with no more rights than the role edit.
package firstjob_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func TestFirstJob(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "First job")
}

var _ = scenario.Suite(cluster.Options{Real: true, Environments: []string{"torch"}}, nil)

var printedCommand = regexp.MustCompile(`(?m)^\$ (.*)$`)

// setUpLaptop returns the variables of a researcher's shell.
func setUpLaptop(home string, ns scenario.Namespace) []string {
	install := exec.Command("go", "install", "-C", scenario.Cluster.Root, "./cmd/trainyard")
	install.Env = append(os.Environ(), "GOBIN="+home+"/bin")
	Expect(cluster.Output(install)).Error().NotTo(HaveOccurred())
	Expect(os.CopyFS(home+"/examples/finetune", os.DirFS(scenario.Cluster.Root+"/examples/finetune"))).To(Succeed())
	scenario.Run(scenario.Tool("torch")+"/bin/pip", "install", "--quiet", "--no-compile", "--no-index", "--find-links", scenario.Tool("wheels")+"/wheels", "--target", home+"/packages", "transformers")

	ns.Kubectl("create", "rolebinding", "researcher", "--clusterrole=edit", "--user=researcher")
	config := lo.Must(clientcmd.LoadFromFile(scenario.Cluster.Kubeconfig()))
	context := config.Contexts[config.CurrentContext]
	context.Namespace, config.AuthInfos[context.AuthInfo].Impersonate = string(ns), "researcher"
	Expect(clientcmd.WriteToFile(*config, home+"/.kube/config")).To(Succeed())
	Eventually(func() (string, error) {
		return scenario.Cluster.Kubectl(scenario.Ctx, "auth", "can-i", "create", "trainjobs", "--as=researcher", "-n", string(ns))
	}).Should(HavePrefix("yes"))
	path := strings.Join([]string{home + "/bin", scenario.Tool("torch") + "/bin", scenario.Tool("kubernetes") + "/bin", "/usr/bin", "/bin"}, ":")
	return []string{"HOME=" + home, "PATH=" + path, "PYTHONPATH=" + home + "/packages", "HF_HUB_OFFLINE=1"}
}

func numberAfter(label, text string) float64 {
	GinkgoHelper()
	match := regexp.MustCompile(label + `([\d.]+)`).FindStringSubmatch(text)
	Expect(match).NotTo(BeNil(), "%q is not in:\n%s", label, text)
	return lo.Must(strconv.ParseFloat(match[1], 64))
}

var _ = It("takes a folder of code to a fine-tuned model on the laptop, through the loss of a worker", func() {
	useMirrors(serveMirrors())
	ns, home := scenario.NewNamespace(), GinkgoT().TempDir()
	env, job := setUpLaptop(home, ns), ns.Follow("tune")

	page := string(lo.Must(os.ReadFile(scenario.Cluster.Root + "/docs/first-job.md")))
	commands := lo.Map(printedCommand.FindAllStringSubmatch(page, -1), func(match []string, _ int) string { return match[1] })
	Expect(len(commands)).To(BeNumerically("<", 10))
	shell := exec.Command("bash", "-exc", strings.Join(commands, "\n"))
	shell.Dir, shell.Env = home, env
	session := lo.Must(gexec.Start(shell, GinkgoWriter, GinkgoWriter))
	DeferCleanup(func() { <-session.Kill().Exited })
	Eventually(session).WithTimeout(15 * time.Minute).Should(gexec.Exit())
	stdout, stderr := scenario.Ends(session, 0)

	Expect(job.Phases()).To(ContainElements(api.PhaseRestarting, api.PhaseSucceeded))
	Expect(numberAfter("resumed from step ", stdout)).To(BeNumerically("<", 40))
	before, after := numberAfter("loss before training: ", stdout), numberAfter("\nloss: ", stdout)
	AddReportEntry("loss", fmt.Sprintf("%.2f before training, and %.2f for the copy", before, after))
	Expect(after).To(BeNumerically("<", before/2))
	Expect(filepath.Join(home, "examples/finetune/model/model.safetensors")).To(BeARegularFile())

	Expect(stderr).To(ContainSubstring("kubectl delete pvc tune-workspace"))
	for _, list := range []client.ObjectList{&corev1.PodList{}, &corev1.SecretList{}} {
		Eventually(func() (any, error) { return list, scenario.Client.List(scenario.Ctx, list, ns.In()) }).Should(HaveField("Items", BeEmpty()))
	}
})
