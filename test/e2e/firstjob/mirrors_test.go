//go:build e2e

package firstjob_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// Pods of the test cluster reach no other network. So one of them serves a folder that holds the model, laid out as
// Hugging Face's API is, and the wheels, laid out as a package index.

const model = "distilbert/distilgpt2"

// mirror stores what huggingface.co answers, and returns the file's path.
func mirror(store, address string) string {
	GinkgoHelper()
	name, _, _ := strings.Cut(address, "?")
	response, err := http.Get("https://huggingface.co/" + address)
	Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	Expect(response).To(HaveHTTPStatus(http.StatusOK), address)
	name = filepath.Join(store, name)
	Expect(os.MkdirAll(filepath.Dir(name), 0o755)).To(Succeed())
	file := lo.Must(os.Create(name))
	Expect(io.Copy(file, response.Body)).Error().NotTo(HaveOccurred())
	Expect(file.Close()).To(Succeed())
	return name
}

func mirrorModel(store string) {
	var revision struct{ SHA string }
	Expect(json.Unmarshal(lo.Must(os.ReadFile(mirror(store, "api/models/"+model+"/revision/main"))), &revision)).To(Succeed())
	var files []struct{ Path string }
	Expect(json.Unmarshal(lo.Must(os.ReadFile(mirror(store, "api/models/"+model+"/tree/"+revision.SHA+"?recursive=true"))), &files)).To(Succeed())
	for _, file := range files {
		if lo.Contains([]string{".json", ".txt", ".safetensors"}, filepath.Ext(file.Path)) && !strings.Contains(file.Path, "/") {
			mirror(store, model+"/resolve/"+revision.SHA+"/"+file.Path)
		}
	}
}

func mirrorWheels(store string) {
	for _, wheel := range lo.Must(filepath.Glob(filepath.Join(scenario.Tool("wheels"), "wheels", "*.whl"))) {
		project, _, _ := strings.Cut(filepath.Base(wheel), "-")
		folder := filepath.Join(store, "simple", strings.ToLower(strings.ReplaceAll(project, "_", "-")))
		Expect(os.MkdirAll(folder, 0o755)).To(Succeed())
		// Pods see the tools at the same path.
		Expect(os.Symlink(wheel, filepath.Join(folder, filepath.Base(wheel)))).To(Succeed())
	}
}

// serveMirrors returns the address of the pod that serves them.
func serveMirrors() string {
	store, ns := GinkgoT().TempDir(), scenario.NewNamespace()
	mirrorModel(store)
	mirrorWheels(store)
	ns.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: mirrors}, spec: {volumes: [{name: store, hostPath: {path: %q}}],
  containers: [{name: server, image: %q, command: [python3, -m, http.server, "80", --directory, /store],
    volumeMounts: [{name: store, mountPath: /store}], readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}}]}}`, store, cluster.BaseImage))
	var pod corev1.Pod
	Eventually(func(g Gomega) {
		g.Expect(ns.Get("mirrors", &pod)).To(Succeed())
		g.Expect(pod.Status.ContainerStatuses).To(ConsistOf(HaveField("Ready", true)))
	}).Should(Succeed())
	return pod.Status.PodIP
}

// useMirrors does what the platform team of a closed network would.
func useMirrors(address string) {
	scenario.Run("kubectl", "patch", "clustertrainingruntime", "torch-distributed", "--type=merge", "--patch", fmt.Sprintf(`spec: {roles: [
  {name: model-initializer, env: [{name: HF_ENDPOINT, value: "http://%[1]s"}]},
  {name: node, env: [{name: PIP_INDEX_URL, value: "http://%[1]s/simple"}, {name: PIP_TRUSTED_HOST, value: %[1]q}]}]}`, address))
}
