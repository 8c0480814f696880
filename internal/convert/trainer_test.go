package convert_test

import (
	"cmp"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/trainyard-dev/trainyard/internal/manifest"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	"github.com/trainyard-dev/trainyard/pkg/plugins"
)

const recordedFromTrainer = "testdata/trainer/recorded.yaml"

// trainerCase is an entry of testdata/trainer/cases.yaml.
type trainerCase struct {
	Runtime, Job map[string]any
	// RuntimeName defaults to r. With no Runtime, it is one that Kubeflow ships.
	RuntimeName string
	Gave        jobSetFacts
	Except      string
}

func readYAML[T any](t *testing.T, path string) (value T) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err == nil {
		err = yaml.Unmarshal(text, &value)
	}
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// manifests returns the case as Trainer takes it. The runtime is empty if Kubeflow ships it.
func (c trainerCase) manifests() (runtime, job string) {
	document := func(kind, name string, spec map[string]any) string {
		object := map[string]any{"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": kind, "metadata": map[string]any{"name": name}, "spec": spec}
		return "---\n" + string(lo.Must(yaml.Marshal(object)))
	}
	ref := map[string]any{"name": cmp.Or(c.RuntimeName, "r")}
	if c.Runtime != nil {
		runtime, ref["kind"] = document(api.TrainingRuntimeKind, cmp.Or(c.RuntimeName, "r"), c.Runtime), api.TrainingRuntimeKind
	}
	return runtime, document(api.TrainJobKind, "j", lo.Assign(c.Job, map[string]any{"runtimeRef": ref}))
}

// mustConvert returns the objects that convert prints.
func mustConvert(t *testing.T, source string) (job *api.TrainJob, runtime *plan.Runtime) {
	t.Helper()
	converted, remarks, status := pipe(t, "convert", source)
	documents, err := manifest.Read([]string{"-"}, false, strings.NewReader(converted))
	if status != 0 || err != nil {
		t.Fatalf("status %d, %v:\n%s", status, err, remarks)
	}
	for _, document := range lo.Filter(documents, func(d *manifest.Document, _ int) bool { return d.Ours() }) {
		object, _ := document.Decode()
		runtime = cmp.Or(plan.RuntimeOf(object), runtime)
		if found, ok := object.(*api.TrainJob); ok {
			job = found
		}
	}
	return job, runtime
}

// afterResuming builds a job's second attempt, so that whatever holds only for the first is noticed.
func afterResuming(t *testing.T, job *api.TrainJob, runtime *plan.Runtime) jobSetFacts {
	t.Helper()
	chain := plugins.Default(plugins.Options{})
	p := chain.Plan(job, cmp.Or(runtime, manifest.ShippedRuntimes()[job.Spec.RuntimeRef.Name]))
	attempt := p.FirstAttempt()
	attempt.Number = 2
	objects, faults := chain.Build(p, attempt)
	if len(faults) > 0 {
		t.Fatal(faults.Err())
	}
	hostfiles := lo.Map(objects.Companions, func(companion framework.Companion, _ int) string {
		configMap, _ := companion.Object.(*corev1.ConfigMap)
		return lo.FromPtr(configMap).Data["hostfile"]
	})
	return factsOfJobSet(objects.JobSet, strings.Join(hostfiles, ""))
}

var (
	// Trainyard's additions, none of which a program of Trainer's reads.
	addedByTrainyard = regexp.MustCompile(`\$TRAININGJOB_|\$TRAINYARD_|\$KUBEFLOW_TRAINER_|\$\w+_(INSTANCES|PORTS|HOSTS)(_NUM)?$|\$JOB_(COMPLETION_)?INDEX|` +
		`\$PET_RDZV_CONF|\$PRTE_MCA_prte_do_not_resolve|label trainyard.dev/|/(install-ssh-key|await-peers|trainyard-\S+|install-agent) |mount /(\S*trainyard|etc/mpi-ssh|etc/passwd|etc/hosts)`)
	// Trainer 2.4 has Open MPI 5 shorten the hostfile's names to tell hosts apart. Both values reach the same pods.
	equivalent = regexp.MustCompile(`\$PRTE_MCA_prte_keep_fqdn_hostnames`)
)

func TestPodsGetWhatTrainerGaveThem(t *testing.T) {
	recorded := readYAML[map[string]jobSetFacts](t, recordedFromTrainer)
	for name, c := range readYAML[map[string]trainerCase](t, "testdata/trainer/cases.yaml") {
		t.Run(name, func(t *testing.T) {
			runtimeText, jobText := c.manifests()
			job, runtime := mustConvert(t, runtimeText+jobText)
			got, want, keys := afterResuming(t, job, runtime), c.Gave, sets.KeySet(c.Gave)
			if want == nil {
				want = recorded[name]
				keys = sets.KeySet(want).Union(sets.KeySet(lo.OmitBy(got, func(key, _ string) bool { return addedByTrainyard.MatchString(key) })))
			}
			if len(want) == 0 {
				t.Fatalf("%s lacks this case; record it with `make test-trainer RECORD=1`", recordedFromTrainer)
			}
			except := regexp.MustCompile(cmp.Or(c.Except, "^$"))
			for _, key := range sets.List(keys) {
				if got[key] != want[key] && !except.MatchString(key) && !equivalent.MatchString(key) {
					t.Errorf("%s is %q, and was %q", key, got[key], want[key])
				}
			}
		})
	}
}

// A platform team converts its runtimes once, and researchers their jobs later.
func TestJobAndRuntimeConvertApart(t *testing.T) {
	cases := readYAML[map[string]trainerCase](t, "testdata/trainer/cases.yaml")
	for _, name := range []string{
		"torch on CPUs", "torch on GPUs", "torch on the host's network", "torch 2.1 with the runtime's process count", "torch 2.1 with cpu in the runtime",
		"torch 2.1 with cpu in the job", "torch 2.1 with auto over the runtime's number", "mpi", "mpi with the launcher as a node and no size",
		"mpi sized by its template", "mpi with the label on both roles", "an initializer with a program of its own and no URI",
	} {
		t.Run(name, func(t *testing.T) {
			runtimeText, jobText := cases[name].manifests()
			job, runtime := mustConvert(t, runtimeText+jobText)
			_, runtimeAlone := mustConvert(t, runtimeText)
			jobAlone, _ := mustConvert(t, jobText)
			together, apart := afterResuming(t, job, runtime), afterResuming(t, jobAlone, runtimeAlone)
			for _, key := range slices.Sorted(maps.Keys(lo.Assign(together, apart))) {
				if together[key] != apart[key] {
					t.Errorf("%s is %q, and %q where both are converted together", key, apart[key], together[key])
				}
			}
		})
	}
}

func TestAJobOnAShippedRuntimeRestartsAsUnderTheKubelet(t *testing.T) {
	for trainer, keepsAgent := range map[string]bool{
		"command: [torchrun, fit.py]":                                               true,
		"command: [torchrun, --max-restarts, '50', fit.py]":                         false,
		"command: [torchrun, fit.py], env: [{name: PET_MAX_RESTARTS, value: '50'}]": false,
	} {
		job, _ := mustConvert(t, jobOn("torch-distributed", "trainer: {"+trainer+"}"))
		role := plugins.Default(plugins.Options{}).Plan(job, manifest.ShippedRuntimes()["torch-distributed"]).Trainer
		if restart := role.Restart; restart.Scope != api.ScopePod || restart.Limit != 6 || !restart.OnAnyExit || role.HasAgent != keepsAgent {
			t.Errorf("with %s, the agent should be %t and is %t; the policy is %+v", trainer, keepsAgent, role.HasAgent, restart)
		}
	}
}
