package kube_test

import (
	"context"
	"slices"
	"testing"

	"github.com/go-logr/logr/funcr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
)

// answer is a client that gives every creation and deletion the same result.
type answer struct {
	client.Client
	err error
}

func (a answer) Create(context.Context, client.Object, ...client.CreateOption) error { return a.err }
func (a answer) Delete(context.Context, client.Object, ...client.DeleteOption) error { return a.err }

func TestOnlyAWriteThatChangesTheClusterIsLogged(t *testing.T) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	group := kube.MetadataOf(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "PodGroup"})
	group.Name = "b"
	create := func(ctx context.Context, w kube.Writer) error { return w.Create(ctx, pod, "needed") }
	dryRun := func(ctx context.Context, w kube.Writer) error { return w.DryRunCreate(ctx, pod) }
	remove := func(ctx context.Context, w kube.Writer) error { return w.DeleteByUID(ctx, group, "over") }
	for name, test := range map[string]struct {
		write  func(context.Context, kube.Writer) error
		answer error
		fails  bool
		want   []string
	}{
		"a creation":   {write: create, want: []string{`"level"=0 "msg"="Created Pod a" "kind"="Pod" "object"="a" "why"="needed"`}},
		"a deletion":   {write: remove, want: []string{`"level"=0 "msg"="Deleted PodGroup b" "kind"="PodGroup" "object"="b" "why"="over"`}},
		"a dry run":    {write: dryRun},
		"already gone": {write: remove, answer: apierrors.NewNotFound(schema.GroupResource{}, "b")},
		"another UID":  {write: remove, answer: apierrors.NewConflict(schema.GroupResource{}, "b", nil)},
		"a refusal":    {write: remove, answer: apierrors.NewForbidden(schema.GroupResource{}, "b", nil), fails: true},
	} {
		var lines []string
		ctx := log.IntoContext(t.Context(), funcr.New(func(_, line string) { lines = append(lines, line) }, funcr.Options{}))
		if err := test.write(ctx, kube.NewWriter(answer{err: test.answer})); (err != nil) != test.fails || !slices.Equal(lines, test.want) {
			t.Errorf("%s: logs %q, with the error %v", name, lines, err)
		}
	}
}
