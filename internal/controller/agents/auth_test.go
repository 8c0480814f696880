package agents

import (
	"encoding/base64"
	"strings"
	"testing"
)

func tokenWith(claims string) string {
	return "a." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c"
}

// Anyone in the cluster can send a token, and it is read before it is reviewed.
func FuzzTokenNamesAPodOnlyInItsClaims(f *testing.F) {
	f.Add(`{"kubernetes.io": {"namespace": "team", "pod": {"name": "fit-0", "uid": "1"}}}`)
	f.Add(`{"kubernetes.io": {"pod": []}}`)
	f.Fuzz(func(t *testing.T, text string) {
		if name, _ := claimedPod(text); name.Name != "" && strings.Count(text, ".") != 2 {
			t.Errorf("%q, which is no token, names %s", text, name)
		}
		if name, _ := claimedPod(tokenWith(text)); name.Name != "" && !strings.Contains(text, "{") {
			t.Errorf("the claims %q name %s", text, name)
		}
	})
}
