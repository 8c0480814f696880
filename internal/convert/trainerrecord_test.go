//go:build e2e

package convert_test

import (
	"context"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/onsi/gomega"
	"github.com/samber/lo"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	"sigs.k8s.io/yaml"

	"github.com/trainyard-dev/trainyard/test/cluster"
)

// TestRecordingIsWhatTrainerBuilds gives each case to Kubeflow's own controller. With -update it rewrites the recording.
func TestRecordingIsWhatTrainerBuilds(t *testing.T) {
	g := gomega.NewWithT(t)
	c, err := cluster.Start(t.Context(), cluster.Options{Nodes: cluster.NoNodes})
	g.Expect(err).NotTo(gomega.HaveOccurred())
	t.Cleanup(func() { g.Expect(c.Stop(context.Background())).To(gomega.Succeed()) })
	g.Expect(c.StartPeer(t.Context())).To(gomega.Succeed())
	kubectl := func(input string, args ...string) (string, error) {
		cmd := c.Command(t.Context(), "kubectl", args...)
		cmd.Stdin = strings.NewReader(input)
		return cluster.Output(cmd)
	}
	// Kubeflow's release gives its own images their tag.
	shipped := lo.Must(cluster.Output(c.Command(t.Context(), "sh", "-c", `kubectl kustomize "$TOOLS/peer/manifests/runtimes"`)))
	g.Eventually(kubectl, "1m").WithArguments(strings.ReplaceAll(shipped, "-runtime\n", "-runtime:v2.4.0\n"), "apply", "-f", "-").ShouldNot(gomega.BeEmpty())

	cases := lo.PickBy(readYAML[map[string]trainerCase](t, "testdata/trainer/cases.yaml"), func(_ string, c trainerCase) bool { return c.Gave == nil })
	built := map[string]jobSetFacts{}
	for i, name := range slices.Sorted(maps.Keys(cases)) {
		namespace := "case-" + strconv.Itoa(i)
		lo.Must(kubectl("", "create", "namespace", namespace))
		runtime, job := cases[name].manifests()
		// Trainer's webhook refuses a job until its cache has the runtime.
		g.Eventually(kubectl, "1m").WithArguments(runtime+job, "apply", "-n", namespace, "-f", "-").ShouldNot(gomega.BeEmpty(), name)
		set := &jobset.JobSet{}
		g.Eventually(func() error {
			text, err := kubectl("", "get", "-n", namespace, "jobset", "j", "-o", "yaml")
			return lo.CoalesceOrEmpty(err, yaml.Unmarshal([]byte(text), set))
		}, "1m").Should(gomega.Succeed(), name)
		hostfile := ""
		if factsOfJobSet(set, "")["launcher/node mount /etc/mpi"] != "" {
			g.Eventually(func() (err error) {
				hostfile, err = kubectl("", "get", "-n", namespace, "configmap", "j-mpi-hostfile", "-o", "jsonpath={.data.hostfile}")
				return err
			}, "1m").Should(gomega.Succeed(), name)
		}
		built[name] = factsOfJobSet(set, hostfile)
	}
	if *update {
		const header = "# What Kubeflow Trainer 2.4.0 built for cases.yaml. `make test-trainer RECORD=1` rewrites this file.\n"
		g.Expect(os.WriteFile(recordedFromTrainer, append([]byte(header), lo.Must(yaml.Marshal(built))...), 0o644)).To(gomega.Succeed())
	}
	g.Expect(cmp.Diff(readYAML[map[string]jobSetFacts](t, recordedFromTrainer), built)).To(gomega.BeEmpty())
}
