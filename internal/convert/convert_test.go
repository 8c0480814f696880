package convert_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/samber/lo"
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
			// convert names the source's field where it can, so only the messages are alike.
			foretold := lo.EveryBy(slices.Collect(strings.Lines(warnings)), func(line string) bool {
				return strings.Contains(remarks, lo.LastOrEmpty(strings.SplitN(line, ": ", 5)))
			})
			if status != 0 || !foretold || !strings.Contains(rendered, "kind: JobSet") {
				t.Errorf("the result doesn't render, or has warnings that convert didn't give: status %d\n%s", status, warnings)
			}
			if again, _, _ := pipe(t, "convert", converted); again != converted {
				t.Errorf("converting the result changes it:\n%s", cmp.Diff(converted, again))
			}
		})
	}
}
