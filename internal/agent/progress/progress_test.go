package progress_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/agent/progress"
	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

const posted = `{"trainerStatus": {"lastUpdatedTime": "2030-01-01T04:40:20.703633+00:00", "progressPercentage": 45.7, "estimatedRemainingSeconds": 795,
  "metrics": [{"name": "loss", "value": "nan"}, {"name": "\u001b[31mlr", "value": 3e-4}, {"name": ""}]}}`

func TestServerTakesWhatScriptsPostAndExplainsWhatItRefuses(t *testing.T) {
	tokenFile, received := filepath.Join(t.TempDir(), "token"), make(chan *protocol.Progress, 10)
	url := lo.Must(progress.Serve(tokenFile, func(p *protocol.Progress) { received <- p }))
	token := string(lo.Must(os.ReadFile(tokenFile)))
	for _, test := range []struct {
		token, body string
		status      int
		answer      string
	}{
		{"another pod's", posted, http.StatusUnauthorized, progress.TokenEnv},
		{token, `{"progressPercentage": 45}`, http.StatusBadRequest, "trainerStatus is missing"},
		{token, `{"trainerStatus": {"progressPercentage": 1e99}}`, http.StatusBadRequest, "from 0 to 100"},
		{token, `{"trainerStatus": {"metrics": {"loss": 1}}}`, http.StatusBadRequest, "trainerStatus.metrics"},
		{token, posted + strings.Repeat(" ", 64<<10), http.StatusRequestEntityTooLarge, "at most 65536 bytes"},
		{token, posted, http.StatusOK, "{}"},
	} {
		request := lo.Must(http.NewRequest(http.MethodPost, url, strings.NewReader(test.body)))
		request.Header.Set("Authorization", "Bearer "+test.token)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		if answer := string(lo.Must(io.ReadAll(response.Body))); response.StatusCode != test.status || !strings.Contains(answer, test.answer) {
			t.Errorf("%.60s: got %d %q, want %d %q", test.body, response.StatusCode, answer, test.status, test.answer)
		}
		response.Body.Close()
	}
	want := &protocol.Progress{Percentage: new(int32(45)), RemainingSeconds: new(int32(795)), Metrics: []protocol.Metric{{Name: "loss", Value: "nan"}, {Name: "lr", Value: "3e-4"}}}
	if diff := cmp.Diff(want, <-received); diff != "" || len(received) > 0 {
		t.Errorf("with %d more (-want +got):\n%s", len(received), diff)
	}
}

// The controller would hang up on an agent that sent anything else.
func FuzzAcceptedProgressPassesTheControllersCheck(f *testing.F) {
	f.Add([]byte(posted))
	f.Fuzz(func(t *testing.T, body []byte) {
		if parsed, err := progress.Parse(body); err == nil && parsed.Check() != nil {
			t.Errorf("%s was accepted", body)
		}
	})
}
