package queue

import (
	"encoding/json"
	"fmt"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// topologyRequest translates a pod template's topology annotations. The index labels let Kueue place
// neighbouring ranks close together.
func topologyRequest(annotations map[string]string, jobs int32) (*kueue.PodSetTopologyRequest, error) {
	value := func(key string) *string {
		if text, set := annotations[key]; set {
			return &text
		}
		return nil
	}
	request := &kueue.PodSetTopologyRequest{
		Required:           value(kueue.PodSetRequiredTopologyAnnotation),
		Preferred:          value(kueue.PodSetPreferredTopologyAnnotation),
		PodSetGroupName:    value(kueue.PodSetGroupName),
		PodIndexLabel:      ptr.To(batchv1.JobCompletionIndexAnnotation),
		SubGroupIndexLabel: ptr.To(jobset.JobIndexKey),
		SubGroupCount:      &jobs,
	}
	if text := value(kueue.PodSetUnconstrainedTopologyAnnotation); text != nil {
		unconstrained, err := strconv.ParseBool(*text)
		if err != nil {
			return nil, fmt.Errorf("%s is %q; make it true or false", kueue.PodSetUnconstrainedTopologyAnnotation, *text)
		}
		request.Unconstrained = &unconstrained
	}
	if request.Required != nil && request.Preferred != nil || request.Unconstrained != nil && (request.Required != nil || request.Preferred != nil) {
		return nil, fmt.Errorf("set only one of %s, %s and %s",
			kueue.PodSetRequiredTopologyAnnotation, kueue.PodSetPreferredTopologyAnnotation, kueue.PodSetUnconstrainedTopologyAnnotation)
	}

	var err error
	if text := value(kueue.PodSetSliceRequiredTopologyConstraintsAnnotation); text != nil {
		if err = json.Unmarshal([]byte(*text), &request.PodsetSliceRequiredTopologyConstraints); err != nil {
			return nil, fmt.Errorf("%s must be a JSON list of topology and size: %w", kueue.PodSetSliceRequiredTopologyConstraintsAnnotation, err)
		}
	} else if request.PodSetSliceRequiredTopology = value(kueue.PodSetSliceRequiredTopologyAnnotation); request.PodSetSliceRequiredTopology != nil {
		if request.PodSetSliceSize, err = positive(annotations[kueue.PodSetSliceSizeAnnotation]); err != nil {
			return nil, fmt.Errorf("%s %w", kueue.PodSetSliceSizeAnnotation, err)
		}
	}
	return request, nil
}

func positive(text string) (*int32, error) {
	number, err := strconv.ParseInt(text, 10, 32)
	if err != nil || number < 1 {
		return nil, fmt.Errorf("is %q; make it a whole number above 0", text)
	}
	return ptr.To(int32(number)), nil
}
