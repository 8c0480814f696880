package protocol_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

// fixtures returns a file of each release's. They are never edited: a release that adds a field adds a folder.
func fixtures(t testing.TB, name string) []string {
	paths, _ := filepath.Glob("testdata/*/" + name)
	if len(paths) == 0 {
		t.Fatalf("no fixture %s", name)
	}
	return lo.Map(paths, func(path string, _ int) string { return string(lo.Must(os.ReadFile(path))) })
}

// expectUnderstood reads each fixture of a name as a T, and checks that nothing is lost.
func expectUnderstood[T any](t *testing.T, name string, check func(*T) error) {
	t.Helper()
	for _, text := range fixtures(t, name) {
		var message T
		var want, got any
		lo.Must0(json.Unmarshal([]byte(text), &message))
		if check != nil {
			lo.Must0(check(&message))
		}
		lo.Must0(json.Unmarshal([]byte(text), &want))
		lo.Must0(json.Unmarshal(lo.Must(json.Marshal(message)), &got))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-fixture +as understood):\n%s", name, diff)
		}
	}
}

func TestEveryReleasesMessagesAreUnderstoodWhole(t *testing.T) {
	expectUnderstood[protocol.Hello](t, "hello.json", nil)
	expectUnderstood(t, "report.json", (*protocol.Report).Check)
	expectUnderstood[protocol.Orders](t, "orders.json", nil)
	expectUnderstood[protocol.Refusal](t, "refusal.json", nil)
	for _, text := range fixtures(t, "ending.txt") {
		if ending := protocol.ParseEnding(text); ending == nil || ending.Encode() != text {
			t.Errorf("%q was read as %+v", text, ending)
		}
	}
}

// addFields notes, for each field of the protocol in a message, whether any message has set it.
func addFields(isSet map[string]bool, value reflect.Value) {
	switch {
	case value.Kind() == reflect.Pointer && !value.IsNil():
		addFields(isSet, value.Elem())
	case value.Kind() == reflect.Slice:
		for i := range value.Len() {
			addFields(isSet, value.Index(i))
		}
	case value.Kind() == reflect.Struct && value.Type().PkgPath() == reflect.TypeFor[protocol.Hello]().PkgPath():
		for field, content := range value.Fields() {
			name := value.Type().Name() + "." + field.Name
			isSet[name] = isSet[name] || !content.IsZero()
			addFields(isSet, content)
		}
	}
}

func TestEveryFieldIsInAFixture(t *testing.T) {
	isSet := map[string]bool{}
	for name, message := range map[string]any{
		"hello.json": &protocol.Hello{}, "report.json": &protocol.Report{}, "orders.json": &protocol.Orders{}, "refusal.json": &protocol.Refusal{},
	} {
		for _, text := range fixtures(t, name) {
			lo.Must0(json.Unmarshal([]byte(text), message))
			addFields(isSet, reflect.ValueOf(message))
		}
	}
	for _, text := range fixtures(t, "ending.txt") {
		addFields(isSet, reflect.ValueOf(protocol.ParseEnding(text)))
	}
	if missing := lo.Keys(lo.PickByValues(isSet, []bool{false})); len(missing) > 0 {
		t.Errorf("no fixture sets %v; add them to the next release's folder in testdata", missing)
	}
}

func TestEndingSurvivesTheKubeletsCut(t *testing.T) {
	failure := &protocol.Failure{Time: time.Now(), Error: strings.Repeat(`"`, 1000), Message: strings.Repeat("x", 5000), LogEnd: strings.Repeat("x", 5000)}
	failure.StartTime, failure.Rank, failure.ExitCode, failure.Reason = failure.Time, new(int32(1<<20)), new(int32(255)), protocol.ReasonPeerLost
	failure.Clean()
	text := protocol.Ending{Failure: failure, Exited: true, ToldToStop: true, Output: protocol.OutputFound}.Encode()
	// That is the share of one container in twelve.
	if ending := protocol.ParseEnding(text[:1024]); len(text) > 4096 || ending == nil || ending.Failure.Error != failure.Error {
		t.Errorf("%d bytes were read as %+v", len(text), ending)
	}
}

func TestReportThatNoAgentWouldSendIsRefused(t *testing.T) {
	const time = `"time": "2030-01-01T00:00:00Z"`
	for _, text := range []string{
		`{"standby": {"reason": "Not one word"}}`,
		`{"quietMillis": -1}`, `{"quietMillis": 9223372036854775807}`, `{"heartbeat": "x"}`, `{"output": "x"}`,
		`{"retried": {}}`, `{"retried": {"time": "9999-12-31T23:59:59-23:00"}}`, `{"retried": {` + time + `, "startTime": "2031-01-01T00:00:00Z"}}`,
		`{"retried": {` + time + `, "rank": 2147483647}}`, `{"retried": {` + time + `, "exitCode": -1}}`, `{"retried": {` + time + `, "reason": "OOMKilled"}}`,
		`{"progress": {"progressPercentage": 101}}`, `{"progress": {"estimatedRemainingSeconds": -1}}`,
		`{"progress": {"metrics": [` + strings.Repeat("{},", protocol.MaxMetrics) + `{}]}}`,
		`{"stacks": {"processes": [` + strings.Repeat("{},", protocol.MaxStacks) + `{}]}}`, `{"stacks": {"processes": [{"rank": -1}]}}`,
		`{"retried": {` + time + `, "message": "` + strings.Repeat("x", protocol.MaxMessageBytes+1) + `"}}`,
		`{"stacks": {"processes": [{"frames": "` + strings.Repeat("x", protocol.MaxStackBytes+1) + `"}]}}`,
		`{"log": {"text": "` + strings.Repeat("AAAA", protocol.MaxLogBytes/3+1) + `"}}`,
	} {
		var report protocol.Report
		lo.Must0(json.Unmarshal([]byte(text), &report))
		if report.Check() == nil {
			t.Errorf("%.100s passed", text)
		}
	}
}

func expectPlain(t *testing.T, text string, size int) {
	t.Helper()
	if len(text) > size || strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
		t.Errorf("%q got through", text)
	}
}

func expectPlainFailure(t *testing.T, failure *protocol.Failure) {
	t.Helper()
	if failure != nil {
		expectPlain(t, failure.Error, protocol.MaxErrorBytes)
		expectPlain(t, failure.Message, protocol.MaxMessageBytes)
		lo.Must(failure.Time.UTC().MarshalJSON())
	}
}

func FuzzReport(f *testing.F) {
	for _, text := range fixtures(f, "report.json") {
		f.Add(text)
		f.Add(strings.NewReplacer("loss", `\u001b[2J`, "Error", `\u001b]0;`, "step", `\u009b`).Replace(text))
	}
	f.Fuzz(func(t *testing.T, text string) {
		var report protocol.Report
		if json.Unmarshal([]byte(text), &report) != nil || report.Check() != nil {
			return
		}
		expectPlainFailure(t, report.Retried)
		for _, metric := range lo.FromPtr(report.Progress).Metrics {
			expectPlain(t, metric.Name, protocol.MaxMetricBytes)
			expectPlain(t, metric.Value, protocol.MaxMetricBytes)
		}
		for _, stack := range lo.FromPtr(report.Stacks).Processes {
			expectPlain(t, stack.Frames, protocol.MaxStackBytes)
		}
	})
}

func FuzzEnding(f *testing.F) {
	for _, text := range fixtures(f, "ending.txt") {
		f.Add(text)
		f.Add(text + "\x1b[2J\r\x00")
	}
	f.Fuzz(func(t *testing.T, text string) {
		expectPlainFailure(t, lo.FromPtr(protocol.ParseEnding(text)).Failure)
	})
}
