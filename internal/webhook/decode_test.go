package webhook

import (
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// The API server checks the CRD's schema first, but any pod can call the webhook itself.
func TestRequestThatNoSchemaCheckedCannotHangTheWebhook(t *testing.T) {
	_, _, err := decode[api.TrainJob](admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{
		Object: runtime.RawExtension{Raw: []byte(`{"spec": {"workspace": {"size": "1e-999999999"}}}`)},
	}})
	if err == nil || !strings.Contains(err.Error(), "spec.workspace.size") {
		t.Errorf("got %v", err)
	}
}
