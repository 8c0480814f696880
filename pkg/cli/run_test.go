package cli_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// dryRun returns the job that run would create, and its script, having checked that they render.
func dryRun(t *testing.T, flags string, command ...string) (*api.TrainJob, string) {
	t.Helper()
	printed := execute(t, "", "trainyard", append(strings.Fields("run --dry-run "+flags), command...)...)
	printed.expect(t, 0)
	execute(t, printed.stdout, "trainyard", "render", "-f", "-").expect(t, 0, "kind: JobSet")
	job, script := &api.TrainJob{}, &corev1.ConfigMap{}
	for document := range strings.SplitSeq(printed.stdout, "\n---\n") {
		for kind, into := range map[string]any{"TrainJob": job, "ConfigMap": script} {
			if !strings.Contains(document, "\nkind: "+kind+"\n") {
				continue
			}
			if err := yaml.UnmarshalStrict([]byte(document), into); err != nil {
				t.Fatal(err)
			}
		}
	}
	return job, script.Data["script"]
}

func expectJob(t *testing.T, got *api.TrainJob, text string) {
	t.Helper()
	want := &api.TrainJob{TypeMeta: got.TypeMeta}
	if err := yaml.UnmarshalStrict([]byte(text), want); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestFlagsBecomeFields(t *testing.T) {
	got, _ := dryRun(t, "llm -n team --runtime torch-distributed --elastic 2:8 --nodes 4 --gpus 2 --cpus 500m --memory 8Gi --image llm:1 "+
		"--queue team-a --env A=1 --env LIST=x,y=z --env A= --workspace 5Gi --retries 0 -- torchrun train.py --nodes=9")
	expectJob(t, got, `
metadata: {name: llm, namespace: team, labels: {kueue.x-k8s.io/queue-name: team-a}}
spec:
  runtimeRef: {name: torch-distributed}
  workspace: {size: 5Gi}
  runPolicy: {elastic: {policy: Manual, minNodes: 2, maxNodes: 8}, restart: {limit: 0}}
  trainer:
    image: llm:1
    numNodes: 4
    command: [torchrun, train.py, --nodes=9]
    env: [{name: LIST, value: "x,y=z"}, {name: A}]
    resourcesPerNode:
      requests: &each {nvidia.com/gpu: 2, cpu: 500m, memory: 8Gi}
      limits: *each`)

	got, _ = dryRun(t, "auto --runtime jax-distributed --elastic 1:3")
	expectJob(t, got, `{metadata: {name: auto}, spec: {runtimeRef: {name: jax-distributed},
  runPolicy: {elastic: {policy: Auto, minNodes: 1, maxNodes: 3, allowRestart: true}}}}`)
}

func TestResumeAndFreshSayWhatBecomesOfOldOutput(t *testing.T) {
	for flag, existing := range map[string]string{"--resume": "Resume", "--fresh": "Archive"} {
		got, _ := dryRun(t, "a --runtime torch-distributed --workspace 1Gi "+flag)
		expectJob(t, got, "{metadata: {name: a}, spec: {runtimeRef: {name: torch-distributed}, workspace: {size: 1Gi, existing: "+existing+"}}}")
	}
}

func TestAJobTellsOneScriptFromAnother(t *testing.T) {
	digestOf := func(text string) string {
		inFolder(t, "train.py", text)
		got, _ := dryRun(t, "a --runtime torch-distributed --script train.py")
		return got.Annotations[api.ScriptDigestAnnotation]
	}
	if first := digestOf("seed = 1"); first != digestOf("seed = 1") || first == digestOf("seed = 2") {
		t.Errorf("the digest %q doesn't follow the script's text", first)
	}
}

func TestFlagsOverrideAFile(t *testing.T) {
	inFolder(t, "job.yaml", runtime("TrainingRuntime", "own")+
		job("base", "runtimeRef: {kind: TrainingRuntime, name: own}, trainer: {numNodes: 2, command: [a], args: [b], env: [{name: A, value: $(B)}]}"))
	got, _ := dryRun(t, "second -f job.yaml --nodes 3 --env C=1 -- c")
	expectJob(t, got, `{metadata: {name: second}, spec: {runtimeRef: {kind: TrainingRuntime, name: own},
  trainer: {numNodes: 3, command: [c], env: [{name: A, value: $(B)}, {name: C, value: "1"}]}}}`)
}

func TestFlagsOverrideWhatOutranksTheirFields(t *testing.T) {
	inFolder(t, "job.yaml", strings.Replace(runtime("TrainingRuntime", "own"), "image:", "args: [--old], image:", 1)+
		job("base", "runtimeRef: {kind: TrainingRuntime, name: own}, roles: [{name: worker, restart: {limit: 99}}]"))
	if told := execute(t, "", "trainyard", strings.Fields("run --dry-run -f job.yaml -- alone")...).stderr; !strings.Contains(told, `["--old"] follow the command`) {
		t.Errorf("got no warning of the runtime's arguments in %q", told)
	}
	got, _ := dryRun(t, "-f job.yaml --retries 0 -- python eval.py")
	expectJob(t, got, `{metadata: {name: base}, spec: {runtimeRef: {kind: TrainingRuntime, name: own}, roles: [{name: worker, restart: {}}],
  runPolicy: {restart: {limit: 0}}, trainer: {command: [python], args: [eval.py]}}}`)
}

func TestScripts(t *testing.T) {
	inFolder(t, "train.py", "print('größe')\n", "my job.sh", "\ufeff#!/bin/sh\r\necho hi\r\n",
		"job.yaml", job("a", torch+", trainer: {command: [python], args: [train.py, $(RATE)]}"),
		"flags.yaml", job("a", torch+", trainer: {args: [--lr=1]}"), "entry.yaml", job("a", torch+", trainer: {args: [train.py]}"))
	const python = "print('größe')\n"
	for _, test := range []struct{ flags, script, command, text string }{
		{"a --runtime torch-distributed", "train.py", "torchrun /trainyard/train.py", python},
		{"a --runtime paddle-distributed", "train.py", "python -m paddle.distributed.launch /trainyard/train.py", python},
		{"a --runtime paddle-parameter-server", "train.py", "python3 /trainyard/train.py", python},
		{"a --runtime mpi-distributed", "train.py", "mpirun python3 /trainyard/train.py", python},
		{"a --runtime jax-distributed", "my job.sh", "/trainyard/my job.sh", "#!/bin/sh\necho hi\n"},
		{"-f job.yaml", "./train.py", "python /trainyard/train.py $(RATE)", python},
		{"-f flags.yaml", "train.py", "torchrun /trainyard/train.py --lr=1", python},
		{"-f entry.yaml", "train.py", "/trainyard/train.py", python},
	} {
		got, text := dryRun(t, test.flags, "--script", test.script)
		trainer := got.Spec.Trainer
		if command := strings.Join(append(trainer.Command, trainer.Args...), " "); command != test.command || text != test.text {
			t.Errorf("%+v: got the command %q and the script %q", test, command, text)
		}
	}
	got, _ := dryRun(t, "a --runtime torch-distributed --script ./train.py -- python -u train.py --out=train.py")
	if diff := cmp.Diff([]string{"python", "-u", "/trainyard/train.py", "--out=train.py"}, got.Spec.Trainer.Command); diff != "" {
		t.Error(diff)
	}
}

func TestWordsThatAreNoCommandAreArguments(t *testing.T) {
	inFolder(t, "train.py", "", "job.yaml", job("a", torch+", trainer: {command: [python], args: [own.py]}"))
	const a = "a --runtime torch-distributed --script train.py -- "
	for flags, want := range map[string]string{
		a + "--lr 3e-4 $(X)":       "torchrun /trainyard/train.py --lr 3e-4 $$(X)",
		a + "train.py lr=3e-4":     "torchrun /trainyard/train.py lr=3e-4",
		"-f job.yaml -- --lr 3e-4": "python own.py --lr 3e-4",
	} {
		got, _ := dryRun(t, flags)
		if command := strings.Join(append(got.Spec.Trainer.Command, got.Spec.Trainer.Args...), " "); command != want {
			t.Errorf("%s: runs %q, want %q", flags, command, want)
		}
	}
	if told := execute(t, "", "trainyard", strings.Fields("run --dry-run "+a+"lr=3e-4")...).stderr; !strings.Contains(told, "doesn't name train.py") {
		t.Errorf("got no warning that the script won't run in %q", told)
	}
}

func TestRunRefusesBeforeItCreates(t *testing.T) {
	inFolder(t, "plain.sh", "echo hi", "big.py", strings.Repeat("#", 1<<20+1), "model.py", "\x80\x02", "train.py", "",
		"two.yaml", job("a", torch)+job("b", torch), "placed.yaml", job("a, namespace: ours", torch), "typo.yaml", job("a", torch+", trainers: {}"))
	const a = "a --runtime torch-distributed "
	for flags, want := range map[string]string{
		"--runtime torch-distributed":       "name the job",
		a + "python train.py":               "put -- before the command",
		a + "--nodes 0":                     "--nodes 0: use a whole number of at least 1",
		a + "--resume --fresh":              "exclude each other",
		a + "--nodes=":                      "--nodes: is empty",
		a + "--gpus 0.5":                    "--gpus 0.5: use a whole number",
		a + "--memory 4GB":                  "--memory 4GB: use a quantity",
		a + "--elastic 4:2":                 "MIN:MAX",
		a + "--env TOKEN":                   "--env TOKEN: write it as NAME=VALUE",
		a + "--env PET_NNODES=2":            "PET_NNODES is set by Trainyard",
		a + "--dry-run=yes":                 "neither client nor server",
		a + "--script missing.py":           "--script: open missing.py: no such file",
		a + "--script plain.sh":             "say how to run it",
		a + "--script a.py --script b.py":   "--script takes one file, and got a.py, b.py",
		a + "-- --lr 3e-4":                  "put the program before it",
		a + "--workspace 100":               "spec.workspace.size: the size is only 100 bytes",
		a + "--memory 512m":                 "such as 512Mi",
		a + "--script big.py":               "larger than 1 MiB",
		a + "--script model.py":             "as UTF-8 text",
		"a --runtime own --script train.py": "use --dry-run=server",
		"My_Job --runtime jax-distributed":  "metadata.name: becomes part of host names",
		"-f two.yaml":                       "holds 2 TrainJobs",
		"-f typo.yaml":                      "typo.yaml: TrainJob a: spec.trainers: unknown field",
		"-f placed.yaml -n theirs":          "--namespace is theirs, and the file's job is in ours",
	} {
		t.Run(flags, func(t *testing.T) {
			execute(t, "", "trainyard", strings.Fields("run --dry-run "+flags)...).expect(t, 1, want)
		})
	}
}
