// Package tracking is an example of a platform team's own plugin. It points the jobs that name an
// experiment at the team's MLflow server.
package tracking

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Annotation names a job's experiment.
const Annotation = "example.com/experiment"

const (
	serverEnv     = "MLFLOW_TRACKING_URI"
	experimentEnv = "MLFLOW_EXPERIMENT_NAME"
)

// Plugin serves the jobs that have the Annotation.
type Plugin struct {
	// Server is the address of the tracking server.
	Server string
}

// Shape implements framework.Plugin.
func (Plugin) Shape(p *plan.Plan) {
	experiment, set := p.Job.Annotations[Annotation]
	if !set {
		return
	}
	if experiment == "" {
		p.Refuse(field.NewPath("metadata", "annotations").Key(Annotation), "is empty; name an experiment, or remove it")
	}
	for _, role := range p.TrainingRoles() {
		p.ReserveEnv(role, "use the annotation "+Annotation, serverEnv, experimentEnv)
	}
}

// Build implements framework.Plugin.
func (t Plugin) Build(b *framework.Builder) {
	experiment, set := b.Plan.Job.Annotations[Annotation]
	if !set {
		return
	}
	// The kubelet would expand $(NAME) in a value, and takes $$ for one $.
	literal := strings.ReplaceAll(experiment, "$", "$$")
	for _, role := range b.Plan.TrainingRoles() {
		framework.SetEnv(b.Main(role), framework.Env(serverEnv, t.Server), framework.Env(experimentEnv, literal))
	}
}
