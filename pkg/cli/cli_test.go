package cli_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/trainyard-dev/trainyard/pkg/cli"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
)

type result struct {
	stdout, stderr string
	status         int
}

// execute runs a command line. Its kubeconfig doesn't exist, so whatever tries to connect fails before it does.
func execute(t *testing.T, stdin, program string, args ...string) result {
	streams, in, out, errOut := genericiooptions.NewTestIOStreams()
	in.WriteString(stdin)
	status := cli.Run(t.Context(), append([]string{program, "--kubeconfig=" + t.TempDir() + "/none"}, args...), streams, plugins.Default(plugins.Options{}))
	return result{out.String(), errOut.String(), status}
}

// expect checks the status, and that the output which goes with it holds every one of the texts.
func (r result) expect(t *testing.T, status int, texts ...string) {
	t.Helper()
	output := r.stdout
	if status != 0 {
		output = r.stderr
	}
	if r.status != status || status != 0 && r.stdout != "" {
		t.Fatalf("got status %d, want %d:\n%s%s", r.status, status, r.stdout, r.stderr)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("%q is not in:\n%s", text, output)
		}
	}
}

// inFolder makes a new folder the working directory, with files from pairs of a name and a text.
func inFolder(t *testing.T, files ...string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for i := 0; i < len(files); i += 2 {
		if err := os.WriteFile(files[i], []byte(files[i+1]), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAsKubectlPlugin(t *testing.T) {
	execute(t, "", "/usr/bin/kubectl-trainyard", "logs", "--help").expect(t, 0, "kubectl trainyard logs NAME", "kubectl trainyard logs digits -f")
	execute(t, "", "kubectl_complete-trainyard", "re").expect(t, 0, "resume\t", "restart\t", "render\t")
	execute(t, "", "kubectl_complete-trainyard", "wait", "--for", "").expect(t, 0, "Running\n")
}

func TestVersion(t *testing.T) {
	execute(t, "", "trainyard", "version").expect(t, 0, "trainyard version ", execute(t, "", "trainyard", "--version").stdout)
}

func TestShippedRuntimesNeedNoCluster(t *testing.T) {
	execute(t, "", "trainyard", "runtimes", "--shipped").expect(t, 0, "torch-distributed", "pserver,trainer", "pytorch/pytorch:")
}

func TestMistakenCommandLines(t *testing.T) {
	for line, want := range map[string]string{
		"stat digits":            `"stat" is not a command; did you mean status?`,
		"scale digits":           "use kubectl",
		"delete":                 "either name jobs or select them",
		"wait a -l b=c":          "either name jobs or select them",
		"status a -o wide":       "use json or yaml",
		"exec a ls":              "put -- before the command",
		"cp a:output":            "name what to copy and where to",
		"cp output model":        "write one argument as JOB:PATH",
		"cp a:output b:output":   "write one argument as JOB:PATH",
		"cp a:../etc here":       "../etc is outside /workspace",
		"cp a:/workspaces here":  "is outside /workspace",
		"cp missing a:data":      "can't copy missing: no such file",
		"status":                 "name one job, as in `trainyard status NAME`",
		"logs a b":               "name one job",
		"wait a --for Finished":  `--for: "Finished" is not one of Running, `,
		"logs a -p -f":           "leave out -f",
		"logs a -p -c b":         "leave out --container",
		"render":                 "name the input with -f",
		"render -f a -o xml":     "use yaml or json",
		"validate --strict":      "see `trainyard validate --help`",
		"status digits":          "none: no such file",
		"validate -f other.yaml": "other.yaml: no such file",
	} {
		execute(t, "", "trainyard", strings.Fields(line)...).expect(t, 1, "error: ", want)
	}
}

func TestAWrongClusterIsExplained(t *testing.T) {
	noGroups := http.NewServeMux()
	noGroups.HandleFunc("/{discovery}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte("{}"))
	})
	server := httptest.NewServer(noGroups)
	defer server.Close()
	inFolder(t, "kubeconfig", "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: '"+server.URL+"'}}]}")
	execute(t, "", "trainyard", "--kubeconfig=kubeconfig", "status", "a").expect(t, 1, "has no trainyard.dev/v1alpha1 API; install Trainyard")
	server.Close()
	execute(t, "", "trainyard", "--kubeconfig=kubeconfig", "runtimes").expect(t, 1, "can't reach the cluster at "+server.URL+": ")
}
