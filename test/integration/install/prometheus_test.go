package install_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/trainyard-dev/trainyard/test/scenario"
)

// address is on loopback, at the port that the cluster keeps for that name.
func address(name string) string {
	GinkgoHelper()
	port, err := scenario.Cluster.Port(scenario.Ctx, name)
	Expect(err).NotTo(HaveOccurred())
	return "127.0.0.1:" + port
}

// prometheus is the address of a running one.
type prometheus string

// startPrometheus scrapes a target as the shipped ServiceMonitor would have it do, and evaluates the shipped alerts.
func startPrometheus(target, token string) prometheus {
	GinkgoHelper()
	var alerts struct{ Spec json.RawMessage }
	load("alerts.yaml", &alerts)
	Expect(os.WriteFile(filepath.Join(scenario.Cluster.Dir, "rules.yaml"), alerts.Spec, 0o600)).To(Succeed())
	config := filepath.Join(scenario.Cluster.Dir, "prometheus.yaml")
	Expect(os.WriteFile(config, fmt.Appendf(nil, `global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [rules.yaml]
scrape_configs:
- {job_name: trainyard-metrics, static_configs: [{targets: [%q]}],
   scheme: https, tls_config: {insecure_skip_verify: true}, authorization: {credentials: %q}}`, target, token), 0o600)).To(Succeed())
	listen := address("prometheus")
	Expect(scenario.Cluster.Spawn(scenario.Ctx, "prometheus", "prometheus", "--config.file", config,
		"--storage.tsdb.path", filepath.Join(scenario.Cluster.Dir, "prometheus"), "--web.listen-address", listen)).To(Succeed())
	return prometheus(listen)
}

type sample struct {
	Metric map[string]string
	// Value is a time, and a number as text.
	Value [2]any
}

func (p prometheus) query(expression string) ([]sample, error) {
	response, err := http.PostForm("http://"+string(p)+"/api/v1/query", url.Values{"query": {expression}})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result []sample }
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return nil, err
	}
	if answer.Error != "" {
		return nil, fmt.Errorf("%s: %s", expression, answer.Error)
	}
	return answer.Data.Result, nil
}

// shows waits until each comparison holds.
func (p prometheus) shows(comparisons ...string) {
	GinkgoHelper()
	for _, comparison := range comparisons {
		Eventually(p.query).WithArguments(comparison).ShouldNot(BeEmpty(), comparison)
	}
}
