package manifest_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/trainyard-dev/trainyard/internal/manifest"
)

const (
	clean = `apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  name: digits
spec:
  runtimeRef:
    name: torch-distributed
  trainer:
    numNodes: 2
    args:
    - |
      echo größe
      train
`
	fields = `"metadata": {"name": "digits"},
 "spec": {"runtimeRef": {"name": "torch-distributed"}, "trainer": {"numNodes": 2, "args": ["echo größe\ntrain\n"]}}`
	asJSON = `{"apiVersion": "trainyard.dev/v1alpha1", "kind": "TrainJob", ` + fields + "}"
)

// readFile reads the text from a file named job.yaml.
func readFile(t *testing.T, text string) ([]*manifest.Document, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("job.yaml", []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return manifest.Read([]string{"job.yaml"}, false, nil)
}

func parseOne(t *testing.T, text string) *manifest.Document {
	t.Helper()
	documents, err := readFile(t, text)
	if err != nil || len(documents) != 1 {
		t.Fatalf("got %d documents, and the error %v", len(documents), err)
	}
	return documents[0]
}

func TestFilesAsPeopleSaveThemReadAlike(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	want, _ := parseOne(t, clean).Decode()
	for name, text := range map[string]string{
		"CRLF":                         strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte-order mark":              "\ufeff" + clean,
		"PowerShell's UTF-16":          utf16,
		"comments and empty documents": "# job\n---\n\n--- # next\n" + clean + "---\n# the end",
		"anchors":                      strings.NewReplacer("metadata:", "metadata: &named", "runtimeRef:", "runtimeRef:\n    <<: *named").Replace(clean),
		"JSON":                         asJSON,
		"JSON with a byte-order mark":  "\ufeff" + asJSON,
		"List":                         `{"apiVersion": "v1", "kind": "List", "items": [` + asJSON + "]}",
		"typed list":                   `{"apiVersion": "trainyard.dev/v1alpha1", "kind": "TrainJobList", "items": [{` + fields + "}]}",
		"kubectl get": strings.Replace(clean, "  name: digits\n", `  name: digits
  uid: 5d1c0f0e
  resourceVersion: "77"
  generation: 3
  creationTimestamp: "2026-01-02T03:04:05Z"
  managedFields: [{manager: kubectl}]
  annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}
`, 1) + "status: {phase: Running}\n",
	} {
		t.Run(name, func(t *testing.T) {
			got, faults := parseOne(t, text).Decode()
			if diff := cmp.Diff(want, got); diff != "" || len(faults) > 0 {
				t.Errorf("faults: %v\n%s", faults, diff)
			}
		})
	}
}

func TestUnreadableFilesAreToldWhereAndWhy(t *testing.T) {
	for name, test := range map[string]struct{ text, want string }{
		"the line is the file's": {clean + "---\nkind: TrainJob\n  name: x\n", "job.yaml: yaml: line 16: "},
		"tabs":                   {strings.ReplaceAll(clean, "  ", "\t"), "line 4: found character that cannot start any token; indent line 4 with spaces"},
		"a Markdown fence":       {"```yaml\n" + clean + "```\n", "remove the Markdown fence on line 1"},
		"a non-breaking space":   {strings.Replace(clean, "apiVersion: ", "apiVersion:\u00a0", 1), "line 1 has a non-breaking space"},
		"Latin-1":                {strings.Replace(clean, "größe", "gr\xf6\xdfe", 1), "job.yaml: encoding: invalid UTF-8"},
		"no object":              {"import torch\n", "job.yaml: the document at line 1 is not a Kubernetes object"},
		"no kind":                {clean + "---\napiVersion: v1\n", "the document at line 15 has no kind"},
		"no apiVersion":          {"kind: TrainJob\nmetadata: {name: a}", "job.yaml: TrainJob a: apiVersion: is missing"},
		"a bad item":             {"{apiVersion: v1, kind: List, items: [3]}", "items[0] of the document at line 1"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := readFile(t, test.text); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %q", err, test.want)
			}
		})
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat("#", len(p))), nil }

func TestEndlessInputIsRefused(t *testing.T) {
	if _, err := manifest.Read([]string{"-"}, false, endless{}); err == nil || !strings.Contains(err.Error(), "stdin: brings the input to more than 16 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestRead(t *testing.T) {
	t.Chdir(t.TempDir())
	for path, text := range map[string]string{
		"jobs/a.yaml": clean, "jobs/b.json": asJSON + asJSON, "jobs/train.py": "import torch", "jobs/more/c.yml": clean,
		"bad.yaml": "[", "empty.yaml": "# nothing", "scripts/train.py": "",
	} {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for _, test := range []struct {
		paths      string
		recursive  bool
		files, err string
	}{
		{paths: "jobs", files: "jobs/a.yaml jobs/b.json jobs/b.json"},
		{paths: "jobs", recursive: true, files: "jobs/a.yaml jobs/b.json jobs/b.json jobs/more/c.yml"},
		{paths: "- jobs/a.yaml", files: "stdin jobs/a.yaml"},
		{paths: "bad.yaml jobs/a.yaml", files: "jobs/a.yaml", err: "bad.yaml: yaml: line 1"},
		{paths: "missing.yaml", err: "missing.yaml: no such file"},
		{paths: "empty.yaml", err: "empty.yaml: holds no Kubernetes object"},
		{paths: "scripts", err: "scripts: holds no .yaml, .yml or .json file"},
	} {
		documents, err := manifest.Read(strings.Fields(test.paths), test.recursive, strings.NewReader(clean))
		var files []string
		for _, document := range documents {
			files = append(files, document.File)
		}
		if got := strings.Join(files, " "); got != test.files || (err == nil) != (test.err == "") || err != nil && !strings.Contains(err.Error(), test.err) {
			t.Errorf("%+v: read %q, with the error %v", test, got, err)
		}
	}
}
