package queue

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

func TestTopologyAnnotations(t *testing.T) {
	const (
		required      = kueue.PodSetRequiredTopologyAnnotation
		unconstrained = kueue.PodSetUnconstrainedTopologyAnnotation
		slice         = kueue.PodSetSliceRequiredTopologyAnnotation
		sliceSize     = kueue.PodSetSliceSizeAnnotation
		layers        = kueue.PodSetSliceRequiredTopologyConstraintsAnnotation
	)
	for name, test := range map[string]struct {
		annotations map[string]string
		want        kueue.PodSetTopologyRequest
		wantError   string
	}{
		"none":          {},
		"required":      {annotations: map[string]string{required: "rack"}, want: kueue.PodSetTopologyRequest{Required: new("rack")}},
		"unconstrained": {annotations: map[string]string{unconstrained: "true"}, want: kueue.PodSetTopologyRequest{Unconstrained: new(true)}},
		"slices": {
			annotations: map[string]string{required: "block", slice: "rack", sliceSize: "4"},
			want:        kueue.PodSetTopologyRequest{Required: new("block"), PodSetSliceRequiredTopology: new("rack"), PodSetSliceSize: new(int32(4))},
		},
		"two kinds at once":   {annotations: map[string]string{required: "rack", unconstrained: "true"}, wantError: "set only one of"},
		"not a boolean":       {annotations: map[string]string{unconstrained: "yes"}, wantError: "make it true or false"},
		"slices with no size": {annotations: map[string]string{slice: "rack"}, wantError: sliceSize + ` is ""`},
		"layers not in JSON":  {annotations: map[string]string{layers: "rack=4"}, wantError: "must be a JSON list"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := topologyRequest(test.annotations, 1)
			if test.wantError != "" {
				if err == nil || !strings.Contains(err.Error(), test.wantError) {
					t.Fatalf("got the error %v, want one with %q", err, test.wantError)
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			indexing := cmpopts.IgnoreFields(test.want, "PodIndexLabel", "SubGroupIndexLabel", "SubGroupCount")
			if diff := cmp.Diff(test.want, *got, indexing); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
