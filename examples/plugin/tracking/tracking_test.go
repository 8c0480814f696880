package tracking_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/examples/plugin/tracking"
	"github.com/trainyard-dev/trainyard/manifests"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
)

func TestTracking(t *testing.T) {
	runtimes, err := manifests.Runtimes()
	if err != nil {
		t.Fatal(err)
	}
	chain := append(plugins.Default(plugins.Options{}), tracking.Plugin{Server: "http://mlflow:5000"})

	for name, test := range map[string]struct {
		annotations map[string]string
		env         []corev1.EnvVar
		want        []string
	}{
		"a job without the annotation is left alone": {},
		"a job with it gets the server and the experiment": {
			annotations: map[string]string{tracking.Annotation: "$(HOME)"},
			want:        []string{"MLFLOW_TRACKING_URI=http://mlflow:5000", "MLFLOW_EXPERIMENT_NAME=$$(HOME)"},
		},
		"an empty name is refused": {
			annotations: map[string]string{tracking.Annotation: ""},
			want:        []string{"metadata.annotations[example.com/experiment]: is empty; name an experiment, or remove it"},
		},
		"a server of the job's own is refused": {
			annotations: map[string]string{tracking.Annotation: "digits"},
			env:         []corev1.EnvVar{{Name: "MLFLOW_TRACKING_URI", Value: "http://mine"}},
			want:        []string{"spec.trainer.env[0]: MLFLOW_TRACKING_URI is set by Trainyard; use the annotation example.com/experiment"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			job := &api.TrainJob{Spec: api.TrainJobSpec{Trainer: &api.Trainer{Program: api.Program{Env: test.env}}}}
			job.Name, job.Annotations = "demo", test.annotations
			p := chain.Plan(job, plan.RuntimeOf(runtimes["torch-distributed"]))
			objects, faults := chain.Build(p, p.FirstAttempt())

			var got []string
			for _, fault := range faults {
				got = append(got, fault.String())
			}
			if objects != nil {
				for _, variable := range objects.JobSet.Spec.ReplicatedJobs[0].Template.Spec.Template.Spec.Containers[0].Env {
					if strings.HasPrefix(variable.Name, "MLFLOW_") {
						got = append(got, variable.Name+"="+variable.Value)
					}
				}
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
