package pin_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/trainyard-dev/trainyard/internal/pin"
)

// No schema checks what a ControllerRevision holds.
func TestForgedRevisionCannotHangTheController(t *testing.T) {
	for workspace, refused := range map[string]bool{
		`{"size": "1e-999999999"}`:                true,
		`{"SIZE": "1e-999999999"}`:                true,
		`{"size": 1e-999999999}`:                  false,
		`{"size": "1e-999999999", "size": "1Gi"}`: false,
	} {
		_, err := pin.Decode(&appsv1.ControllerRevision{Data: runtime.RawExtension{Raw: []byte(`{"spec": {"workspace": ` + workspace + `}}`)}})
		if refused != (err != nil) || refused && !strings.Contains(err.Error(), "is not a quantity") {
			t.Errorf("%s: got %v, want a refusal: %t", workspace, err, refused)
		}
	}
}
