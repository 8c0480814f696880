// Package everymethod uses every method that the manual of release v0.1 shows a plugin author. Don't edit it: plugins
// like this one have to compile and work against every later release.
package everymethod

import (
	"io"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Annotation turns the plugin on.
const Annotation = "example.com/every-method"

// Plugin ends a job as soon as its first pod has succeeded.
type Plugin struct{}

var (
	_ framework.Watcher    = Plugin{}
	_ framework.Terminator = Plugin{}
)

func wanted(p *plan.Plan) bool { return p.Job.Annotations[Annotation] != "" }

func (Plugin) Shape(p *plan.Plan) {
	if !wanted(p) {
		return
	}
	path := field.NewPath("metadata", "annotations").Key(Annotation)
	if p.Job.Annotations[Annotation] == "refuse" {
		p.Refuse(path, "asks to be refused")
	}
	p.Warn(path, "is only for tests")
	for _, role := range p.TrainingRoles() {
		p.ReserveEnv(role, "remove the annotation", "EVERY_METHOD")
	}
}

func (Plugin) Build(b *framework.Builder) {
	if !wanted(b.Plan) {
		return
	}
	// From the second attempt on, these include initializers that have finished.
	for _, role := range b.Plan.Roles {
		framework.SetEnv(b.Main(role), framework.Env("EVERY_METHOD", b.Host(role, 0)))
	}
	b.AddCompanion(framework.Companion{Lifetime: framework.OfAttempt, Object: &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Name: b.Plan.Job.Name + "-settings"},
	}})
	b.AddCompanion(framework.Companion{
		Lifetime: framework.OfJob,
		Object:   &corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Name: b.Plan.Job.Name + "-token"}},
		Fill: func(random io.Reader) (map[string][]byte, error) {
			token := make([]byte, 16)
			_, err := io.ReadFull(random, token)
			return map[string][]byte{"token": token}, err
		},
	})
}

func (Plugin) Watches(p *plan.Plan) []schema.GroupVersionKind {
	if !wanted(p) {
		return nil
	}
	return []schema.GroupVersionKind{corev1.SchemeGroupVersion.WithKind("ConfigMap")}
}

func (Plugin) Terminal(p *plan.Plan, progress lifecycle.Progress) lifecycle.Verdict {
	if wanted(p) && progress.Roles[p.Trainer.Name].Succeeded.Len() > 0 {
		return lifecycle.Verdict{Outcome: &api.Outcome{Phase: api.PhaseSucceeded, Reason: "one is enough", Message: "A pod has succeeded"}}
	}
	return lifecycle.Verdict{}
}
