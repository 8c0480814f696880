package convert_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/samber/lo"
)

func wrapped(annotations string, components ...string) string {
	templates := lo.Map(components, func(component string, _ int) string { return "{template: " + component + "}" })
	return fmt.Sprintf(`{apiVersion: workload.codeflare.dev/v1beta2, kind: AppWrapper,
  metadata: {name: w, namespace: team, labels: {kueue.x-k8s.io/queue-name: lab}, annotations: {%s}}, spec: {components: [%s]}}`,
		strings.ReplaceAll(annotations, "KEY/", "workload.codeflare.dev.appwrapper/"), strings.Join(templates, ", "))
}

func TestAWrappedJobKeepsItsQueueAndItsRetries(t *testing.T) {
	for _, test := range []struct{ annotations, spec, role, want string }{
		{"", "", "restartPolicy: Never, POD", "Always All 3"},
		{"KEY/retryLimit: '0'", "", "restartPolicy: Never, POD", "Never"},
		{"KEY/retryLimit: '5', KEY/terminalExitCodes: '2,3'", "", "restartPolicy: Never, POD", "Always All 5 but [2 3]"},
		{"KEY/retryableExitCodes: '7,9'", "", "restartPolicy: Never, POD", "OnNodeFailWithExitCode All 3 on 7-9"},
		{"KEY/terminalExitCodes: '2'", "backoffLimit: 0", "POD", "Always All 3 but [2]"},
		{"", "backoffLimit: 1", "POD", "Always Pod 7"},
		{"", "", "POD", "Always Pod 2147483647"},
	} {
		got := convertAndRender(t, wrapped(test.annotations, "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}", operatorJob("PyTorchJob", test.spec, "Master: {"+test.role+"}")))
		if restart := describeRestart(got.job.Spec.Roles[0].Restart); restart != test.want {
			t.Errorf("%+v restarts by %q", test, restart)
		}
		if got.job.Labels["kueue.x-k8s.io/queue-name"] != "lab" || strings.Count(got.text, "namespace: team") != 3 || strings.Contains(got.text, "AppWrapper") {
			t.Errorf("the result is:\n%s", got.text)
		}
	}
}

func TestJobsInsideOtherObjectsAreNeverPassedOverInSilence(t *testing.T) {
	job := operatorJob("TFJob", "", "Worker: {POD}")
	for source, want := range map[string]struct {
		status int
		remark string
	}{
		wrapped("", job, "{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}}"): {1, "spec.components[1].template: this Deployment is queued and restarted together"},
		wrapped("", operatorJob("TFJob", "", "Boss: {POD}")):                             {1, "spec.components[0].template.spec.tfReplicaSpecs.Boss: is not a role"},
		wrapped("", operatorJob("TFJob", "", "Worker: {POD(volumeMounts: [{name: v, mountPath: /v}])END}")): {
			1, "AppWrapper team/w: spec.components[0].template.spec.tfReplicaSpecs.Worker.template.spec.containers[0].volumeMounts[0]",
		},
		"{apiVersion: mcad.ibm.com/v1beta1, kind: AppWrapper, metadata: {name: w}, spec: {resources: {GenericItems: [{generictemplate: " + job + "}]}}}": {0, "names no queue"},
		"{apiVersion: kubeflow.org/v1beta1, kind: Experiment, metadata: {name: e}, spec: {trialTemplate: {trialSpec: " + job + "}}}": {
			0, "spec.trialTemplate.trialSpec: holds or names a TFJob, which is not converted",
		},
		"{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: p}, spec: {podSelector: {matchLabels: {training.kubeflow.org/operator-name: x}}}}": {
			0, "spec.podSelector.matchLabels: names the label training.kubeflow.org/operator-name",
		},
		"{apiVersion: argoproj.io/v1alpha1, kind: Workflow, metadata: {name: a}, spec: {templates: [{resource: {manifest: '" + job + "'}}]}}": {
			0, "spec.templates[0].resource.manifest: holds the text of a TFJob",
		},
	} {
		if _, remarks, status := pipe(t, "convert", source); status != want.status || !strings.Contains(remarks, want.remark) {
			t.Errorf("%s\nexits %d with:\n%swant %+v", source, status, remarks, want)
		}
	}
}
