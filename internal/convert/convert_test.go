package convert_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/trainyard-dev/trainyard/pkg/cli"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// inputs returns the text of each testdata/NAME.yaml by its name. What convert prints for it is in NAME.golden.
func testdata(t testing.TB) map[string][]byte {
	t.Helper()
	paths, err := filepath.Glob("testdata/*.yaml")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no inputs in testdata: %v", err)
	}
	texts := map[string][]byte{}
	for _, path := range paths {
		if texts[strings.TrimSuffix(filepath.Base(path), ".yaml")], err = os.ReadFile(path); err != nil {
			t.Fatal(err)
		}
	}
	return texts
}

func pipe(t *testing.T, command, input string) (stdout, stderr string, status int) {
	streams, in, out, errOut := genericiooptions.NewTestIOStreams()
	in.WriteString(input)
	status = cli.Run(t.Context(), []string{"trainyard", command, "-f", "-"}, streams, plugins.Default(plugins.Options{}))
	return out.String(), errOut.String(), status
}

func TestGolden(t *testing.T) {
	for name, text := range testdata(t) {
		t.Run(name, func(t *testing.T) {
			converted, remarks, status := pipe(t, "convert", string(text))
			got := ""
			for line := range strings.Lines(remarks) {
				got += "# " + strings.Replace(line, "stdin: ", "", 1)
			}
			got += converted
			golden := "testdata/" + name + ".golden"
			if *update {
				if err := os.WriteFile(golden, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(golden)
			if diff := cmp.Diff(string(want), got); diff != "" || err != nil {
				t.Errorf("differs from %s (-want +got); if that is meant, run with -update: %v\n%s", golden, err, diff)
			}
			if refused := name == "refused"; refused != (status == 1) {
				t.Fatalf("exit status %d", status)
			} else if refused {
				return
			}

			rendered, warnings, status := pipe(t, "render", converted)
			foretold := strings.Contains(remarks, strings.ReplaceAll(warnings, "stdin: ", "stdin, converted: "))
			if status != 0 || !foretold || !strings.Contains(rendered, "kind: JobSet") {
				t.Errorf("the result doesn't render, or has warnings that convert didn't give: status %d\n%s", status, warnings)
			}
			if again, _, _ := pipe(t, "convert", converted); again != converted {
				t.Errorf("converting the result changes it:\n%s", cmp.Diff(converted, again))
			}
		})
	}
}

func TestExitCodePolicyRetriesDeathBySignal(t *testing.T) {
	converted, remarks, _ := pipe(t, "convert", `{apiVersion: kubeflow.org/v1, kind: TFJob, metadata: {name: j}, spec: {tfReplicaSpecs: {
  Worker: {restartPolicy: ExitCode, template: {spec: {containers: [{name: tensorflow, image: i}]}}}}}}`)
	for text, want := range map[string]bool{"- 127\n": false, "- 128\n": true, "- 255\n": true, "policy: OnNodeFailWithExitCode": true} {
		if strings.Contains(converted, text) != want {
			t.Errorf("holding %q should be %t:\n%s%s", text, want, remarks, converted)
		}
	}
}
