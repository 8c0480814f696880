package install_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

const monitoringFolder = "../../../manifests/base/monitoring/"

// load reads a file of the monitoring folder.
func load(name string, into any) {
	GinkgoHelper()
	text, err := os.ReadFile(monitoringFolder + name)
	Expect(err).NotTo(HaveOccurred())
	Expect(yaml.Unmarshal(text, into)).To(Succeed())
}

// scraperToken follows the ServiceMonitor to its Service's port and to its token.
func scraperToken() string {
	GinkgoHelper()
	var monitor struct {
		Spec struct {
			Selector  struct{ MatchLabels map[string]string }
			Endpoints []struct {
				Port          string
				Authorization struct{ Credentials corev1.SecretKeySelector }
			}
		}
	}
	var service corev1.Service
	load("service-monitor.yaml", &monitor)
	load("../manager/metrics.yaml", &service)
	endpoint := monitor.Spec.Endpoints[0]
	Expect(service.Labels).To(Equal(monitor.Spec.Selector.MatchLabels))
	Expect(service.Spec.Ports).To(ContainElement(HaveField("Name", endpoint.Port)))

	scenario.Run("kubectl", "apply", "--filename", "manifests/base/monitoring/scraper.yaml")
	var secret corev1.Secret
	Eventually(func() (map[string][]byte, error) {
		err := scenario.Namespace("trainyard-system").Get(endpoint.Authorization.Credentials.Name, &secret)
		return secret.Data, err
	}).Should(HaveKey(endpoint.Authorization.Credentials.Key))
	return string(secret.Data[endpoint.Authorization.Credentials.Key])
}

var (
	// grouping matches a list of labels, which may read as metrics.
	grouping = regexp.MustCompile(`\bby \(.*?\)`)
	// series matches what reads as a metric, with its matchers, or else a function, by its opening bracket.
	series       = regexp.MustCompile(`\b[a-z]+(_[a-z]+)+(\{.*?\}|\()?`)
	alternatives = regexp.MustCompile(`(\w+)[=!]~"(.*?)"`)
	legendLabel  = regexp.MustCompile(`\{\{(\w+)\}\}`)
)

// selectors returns those of a query, and one more for each value that a regular expression lists.
func selectors(query string) []string {
	var all []string
	for _, selector := range series.FindAllString(grouping.ReplaceAllString(query, ""), -1) {
		if strings.HasSuffix(selector, "(") {
			continue
		}
		all = append(all, selector)
		name, _, _ := strings.Cut(selector, "{")
		for _, match := range alternatives.FindAllStringSubmatch(selector, -1) {
			for value := range strings.SplitSeq(match[2], "|") {
				all = append(all, name+"{"+match[1]+`="`+value+`"}`)
			}
		}
	}
	Expect(all).NotTo(BeEmpty(), query)
	return all
}

// The counts are exact because no other spec of this suite makes a job, or needs the controller.
var _ = Describe("The metrics", Ordered, ContinueOnFailure, func() {
	var target, token string
	var server prometheus

	BeforeAll(func() {
		target, token = address("controller-metrics"), scraperToken()
		server = startPrometheus(target, token)
		scenario.ServeAgents("--metrics-bind-address="+target, "--leader-elect")
	})

	It("are served only to those who have the role", func() {
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
		defer client.CloseIdleConnections()
		status := func(token string) (int, error) {
			request, err := http.NewRequest(http.MethodGet, "https://"+target+"/metrics", nil)
			if err != nil {
				return 0, err
			}
			if token != "" {
				request.Header.Set("Authorization", "Bearer "+token)
			}
			response, err := client.Do(request)
			if err != nil {
				return 0, err
			}
			return response.StatusCode, response.Body.Close()
		}
		Eventually(status).WithArguments(token).Should(Equal(http.StatusOK))
		Expect(status("")).To(Equal(http.StatusUnauthorized))
		Expect(status(strings.TrimSpace(scenario.Run("kubectl", "create", "token", "default")))).To(Equal(http.StatusForbidden))
	})

	It("tell a job's story, and name no job", func() {
		job := scenario.NewNamespace().Submit("measured", `runtimeRef: {name: torch-distributed}
trainer: {numNodes: 2}
runPolicy: {restart: {scope: All}, elastic: {policy: Manual, minNodes: 1, maxNodes: 3}}`)
		job.Await(api.PhaseRunning, scenario.OnNodes(2))
		scenario.Exit(job.Pod("node", 1), 1, "")
		job.Await(api.PhaseRunning, scenario.Restarted(1), scenario.OnNodes(2))
		scenario.Evict(job.Pod("node", 0))
		job.Await(api.PhaseRunning, scenario.Restarted(2), scenario.OnNodes(2))
		job.Scale(3)
		job.Await(api.PhaseRunning, scenario.OnNodes(3))
		server.shows(`trainyard_jobs{phase="Running"} == 1`)
		job.Finish()
		job.Await(api.PhaseSucceeded)

		server.shows(
			`trainyard_jobs_finished_total{phase="Succeeded"} == 1`,
			`trainyard_jobs{phase="Succeeded"} == 1`, `sum(trainyard_jobs) == 1`,
			`trainyard_job_restarts_total{cause="Process"} == 1`, `trainyard_job_restarts_total{cause="Disruption"} == 1`,
			`sum(trainyard_job_restarts_total) == 2`, `sum(trainyard_job_recovery_seconds_count) == 2`,
			// No agent runs in a simulated pod.
			`trainyard_job_recovery_seconds_count{step="NewAttempt"} == 2`,
			fmt.Sprintf(`trainyard_pod_held_seconds_total{job_namespace=%q} > trainyard_pod_training_seconds_total > 0`, job.Namespace),
			`trainyard_job_resizes_total{direction="up"} == 1`, `sum(trainyard_job_resizes_total) == 1`,
			`trainyard_job_first_run_seconds_count == 1`, `trainyard_job_queued_seconds_count == 0`,
			`trainyard_job_phase_seconds_total{phase="Running"} > 0`, `trainyard_job_phase_seconds_total{phase="Restarting"} > 0`,
		)
		Expect(server.query(`{job="trainyard-metrics"}`)).NotTo(ContainElement(
			HaveField("Metric", ContainElement(ContainSubstring(job.Name)))))
	})

	It("time a job's wait for Kueue", func() {
		Expect(scenario.Cluster.StartKueue(scenario.Ctx, cluster.KueueOptions{})).To(Succeed())
		ns := scenario.NewNamespace()
		job := ns.Submit("queued", "runtimeRef: {name: torch-distributed}\ntrainer: {resourcesPerNode: {requests: {cpu: 1}}}", scenario.InQueue)
		server.shows(`trainyard_jobs{phase="Queued"} == 1`, `trainyard_longest_wait_seconds{phase="Queued"} > 1`)
		ns.AddCPUQueue(1, "")
		waited := job.Await(api.PhaseRunning).StartTime.Sub(job.Get().CreationTimestamp.Time)
		server.shows(`trainyard_job_queued_seconds_count == 1`, `trainyard_longest_wait_seconds{phase="Queued"} == 0`,
			// The wait is counted from the controller's first look at the job.
			fmt.Sprintf(`trainyard_job_queued_seconds_sum > 0 <= %v`, waited.Seconds()))
	})

	It("fill every panel of the dashboard", func() {
		var dashboard struct {
			Panels []struct {
				Targets []struct{ Expr, LegendFormat string }
			}
		}
		load("dashboard.json", &dashboard)
		Expect(dashboard.Panels).NotTo(BeEmpty())
		for _, panel := range dashboard.Panels {
			Expect(panel.Targets).NotTo(BeEmpty())
			for _, target := range panel.Targets {
				query := strings.NewReplacer("$__rate_interval", "5m", "$__range", "1h").Replace(target.Expr)
				server.shows(append(selectors(query), query)...)
				for _, label := range legendLabel.FindAllStringSubmatch(target.LegendFormat, -1) {
					// Prometheus drops an empty label, such as the queue of a job in none.
					Eventually(server.query).WithArguments(query).Should(ContainElement(HaveField("Metric", HaveKey(label[1]))), query)
				}
			}
		}
	})

	It("hold every series that an alert reads, and raise none", func() {
		for _, expression := range alertExpressions() {
			server.shows(selectors(expression)...)
			server.clears(expression)
		}
		server.clears("ALERTS")
	})

	alertSpecs(&server)

	It("raise an alert when the controller is gone", func() {
		Expect(scenario.Cluster.StopController(scenario.Ctx)).To(Succeed())
		server.shows(raised("TrainyardHasNoLeader"))
	})
})
