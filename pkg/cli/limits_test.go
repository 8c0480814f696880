package cli_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// numbered repeats a text, with its %d counting up.
func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func object(apiVersion, kind, spec string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: big}\nspec: %s\n", apiVersion, kind, spec)
}

func trainJob(trainer string) string {
	return object("trainyard.dev/v1alpha1", "TrainJob", "{runtimeRef: {name: torch-distributed}, trainer: {"+trainer+"}}")
}

func trainingRuntime(container string) string {
	return object("trainyard.dev/v1alpha1", "TrainingRuntime", "{template: {spec: {replicatedJobs: [{name: node, template: "+
		"{metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}, spec: {template: {spec: {containers: [{name: node, image: a, "+container+"}]}}}}}]}}}")
}

func jobsOfThatRuntime(count int, trainer string) string {
	return numbered("---\n{apiVersion: trainyard.dev/v1alpha1, kind: TrainJob, metadata: {name: job-%d}, "+
		"spec: {runtimeRef: {name: big, kind: TrainingRuntime}, trainer: {"+trainer+"}}}\n", count)
}

func pyTorchJob(pod string) string {
	return object("kubeflow.org/v1", "PyTorchJob", "{pytorchReplicaSpecs: {Worker: {template: {spec: {"+pod+"}}}}}")
}

func aiTrainingJob(roles string) string {
	return object("elasticdeeplearning.ai/v1", "AITrainingJob", "{replicaSpecs: {"+roles+"}}")
}

func overrides(targets, variables int) string {
	return object("trainer.kubeflow.org/v1alpha1", "TrainJob", "{runtimeRef: {name: a}, podSpecOverrides: [{targetJobs: ["+
		numbered("r%d,", targets)+"], containers: [{name: node, env: ["+numbered("{name: V%d},", variables)+"]}]}]}")
}

const (
	absurd     = `"1e-999999999"`
	anyCommand = "validate,render,convert,run --dry-run"
)

// hostileInputs would each take minutes or gigabytes, if they were not refused.
var hostileInputs = []struct {
	name, commands, want string
	text                 func() string
}{
	{"exponent", anyCommand, "limits.cpu: " + absurd, func() string { return trainJob("resourcesPerNode: {limits: {cpu: " + absurd + "}}") }},
	{"exponent behind another fault", anyCommand, "limits.cpu", func() string {
		return trainJob("resourcesPerNode: {limits: {cpu: "+absurd+"}}") + "spec.trainer.resourcesPerNode.limits.cpu: 1\n"
	}},
	{"exponent in a converted job", "convert", "limits.cpu: " + absurd, func() string {
		return pyTorchJob("containers: [{resources: {limits: {cpu: " + absurd + "}}}]")
	}},
	{"exponent in a volume", "convert", "volumes[0].emptyDir.sizeLimit: " + absurd, func() string {
		return pyTorchJob("volumes: [{emptyDir: {sizeLimit: " + absurd + "}}]")
	}},
	{"exponent in a divisor", "convert", "resourceFieldRef.divisor: " + absurd, func() string {
		return aiTrainingJob("a: {template: {spec: {containers: [{env: [{valueFrom: {resourceFieldRef: {divisor: " + absurd + "}}}]}]}}}")
	}},
	{"large exponent", "convert", `limits.nvidia.com/gpu: "1e999999999"`, func() string {
		return object("paddlepaddle.org/v1", "TrainingJob", `{trainer: {min-instance: 1, resources: {limits: {nvidia.com/gpu: "1e999999999"}}}}`)
	}},
	{"long quantity", "convert", "overhead.cpu: ", func() string { return pyTorchJob(`overhead: {cpu: "` + strings.Repeat("7", 2<<20) + `"}`) }},
	{"aliases of a string", anyCommand, "3 MiB", func() string {
		return trainJob("image: &a " + strings.Repeat("x", 4<<20) + ", args: [" + strings.Repeat("*a,", 900) + "]")
	}},
	{"aliases across items", anyCommand, "16 MiB", func() string {
		return "{apiVersion: v1, kind: PodList, items: [&a {spec: " + strings.Repeat("x", 2<<20) + "}, " + strings.Repeat("*a,", 900) + "]}"
	}},
	{"aliases of lists", anyCommand, "values", func() string {
		text := "a0: &a0 [1, 1]\n"
		for i := range 40 {
			text += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
		}
		return text
	}},
	{"aliases after JSON", anyCommand, "stdin: ", func() string {
		return "{}\na: &a " + strings.Repeat("x", 4<<20) + "\nb: [" + strings.Repeat("*a,", 900) + "]"
	}},
	{"alias of itself", anyCommand, "100 levels", func() string { return "a: &a [*a]" }},
	{"long list", anyCommand, "values", func() string { return trainJob("args: [" + strings.Repeat("a,", 7<<20) + "]") }},
	{"densest text", anyCommand, "65,000 values", func() string { return trainJob(numbered("f%d,", 399_000)) }},
	{"many comments", anyCommand, "65,000 values", func() string { return "a:\n" + strings.Repeat("  # b\n\n  - c # d\n", 79_000) }},
	{"tag prefix", anyCommand, "%TAG", func() string {
		return "%TAG !a! " + strings.Repeat("x", 1<<20) + "\r---\r[" + strings.Repeat("!a!b c,", 5000) + "]"
	}},
	{"long key", anyCommand, "2,048 bytes", func() string {
		return `{"` + strings.Repeat("x", 1<<20) + `": {` + strings.Repeat(`"a": 1,`, 100_000) + `"a": 1}}`
	}},
	{"escapes", anyCommand, "16 MiB", func() string { return trainJob("image: " + strings.Repeat("<", 15<<20)) }},
	{"large object", anyCommand, "3 MiB", func() string { return trainJob("image: " + strings.Repeat("x", 15<<20)) }},
	{"many faults", anyCommand, "to see the rest", func() string { return trainingRuntime("args: [" + strings.Repeat("1,", 60_000) + "]") }},
	{"many unknown fields", anyCommand, "to see the rest", func() string { return trainJob(numbered("f%d: 1,", 60_000)) }},
	{"many repeated keys", anyCommand, "Duplicate value", func() string {
		return trainingRuntime("env: [" + numbered("{name: V%d}, {name: V%[1]d},", 15_000) + "]")
	}},
	{"long name", anyCommand, "unknown field", func() string {
		return strings.Replace(trainJob(numbered("f%d: 1,", 200)), "big", strings.Repeat("x", 2<<20), 1)
	}},
	{"deep YAML", anyCommand, "100 levels", func() string { return trainJob("args: " + strings.Repeat("[", 9000) + strings.Repeat("]", 9000)) }},
	{"deep JSON", anyCommand, "100 levels", func() string { return strings.Repeat(`{"a":`, 9000) + "1" + strings.Repeat("}", 9000) }},
	{"many lines", anyCommand, "1,000,000 lines", func() string { return strings.Repeat("\n", 15<<20) }},
	{"many documents", anyCommand, "10,000 documents", func() string { return strings.Repeat("a\n---\n", 300_000) }},
	{"many items", anyCommand, "10,000 documents", func() string {
		return "{apiVersion: v1, kind: PodList, items: [" + strings.Repeat("{},", 150_000) + "]}"
	}},
	{"many syntax errors", anyCommand, "line 919998: ", func() string { return strings.Repeat("\n", 900_000) + strings.Repeat("---\n@\n", 9_999) }},
	{"many jobs of a large runtime", "validate,render,convert", "64 MiB", func() string {
		return trainingRuntime("args: ["+strings.Repeat(strings.Repeat("x", 100_000)+",", 7)+"]") + jobsOfThatRuntime(5000, "")
	}},
	{"many large results", "render", "rendered objects to more than 16 MiB", func() string {
		return trainingRuntime("ports: [{containerPort: 2222}]") + jobsOfThatRuntime(5000, "numNodes: 2000")
	}},
	{"long text, deeply indented", "convert", "64 MiB", func() string {
		return object("v1", "Other", strings.Repeat("{a: ", 90)+strings.Repeat("x ", 1<<20)+strings.Repeat("}", 90))
	}},
	{"an override for many roles", "convert", "podSpecOverrides[0].targetJobs: ", func() string { return overrides(20_000, 20_000) }},
	{"many overrides", "convert", "the converted objects", func() string { return strings.Repeat(overrides(32, 500)+"---\n", 200) }},
	{"many roles", "convert", "the limit is 32", func() string { return aiTrainingJob(numbered("r_%d: {template: {spec: {containers: [{}]}}},", 10_000)) }},
	{"many containers", "convert", "entries", func() string {
		return aiTrainingJob(numbered("r_%d: {template: {spec: {containers: ["+strings.Repeat("{},", 1900)+"]}}},", 32))
	}},
	{"many hosts", "convert", "_HOSTS", func() string {
		return aiTrainingJob("a-b: {replicas: 20000, template: {spec: {containers: [{name: aitj-a, ports: [" + strings.Repeat("{name: aitj-p},", 9000) + "]}]}}}")
	}},
}

func TestHostileInputIsRefused(t *testing.T) {
	for _, input := range hostileInputs {
		t.Run(input.name, func(t *testing.T) {
			// The commands share their reader. BenchmarkRefusal runs them all.
			command, _, _ := strings.Cut(input.commands, ",")
			got := execute(t, input.text(), "trainyard", command, "-f", "-")
			if got.status != 1 || !strings.Contains(got.stderr, input.want) || len(got.stderr) > 1<<20 {
				t.Errorf("got status %d and %d bytes of errors, want %q in them:\n%.500s", got.status, len(got.stderr), input.want, got.stderr)
			}
		})
	}
}

func TestHostileQuantityInAFlagIsRefused(t *testing.T) {
	execute(t, "", "trainyard", "run", "a", "--runtime=torch-distributed", "--dry-run", "--cpus=1e-999999999").expect(t, 1, "--cpus 1e-999999999: ")
}

func TestLimitsAreForAllFilesTogether(t *testing.T) {
	comment := "#" + strings.Repeat("x", 9<<20)
	inFolder(t, "a.yaml", comment, "b.yaml", comment)
	execute(t, "", "trainyard", "validate", "-f", ".").expect(t, 1, "b.yaml: ", "16 MiB")
}

func TestOnlyRegularFilesOfAFolderAreRead(t *testing.T) {
	inFolder(t, "job.yaml", trainJob(""))
	if err := os.Symlink(os.DevNull, "device.yaml"); err != nil {
		t.Fatal(err)
	}
	execute(t, "", "trainyard", "validate", "-f", ".").expect(t, 1, "device.yaml: is not a regular file")
}

func TestTextThatLooksLikeAQuantityStaysText(t *testing.T) {
	execute(t, pyTorchJob("containers: [{name: pytorch, image: a, env: [{name: COMMIT, value: "+absurd+"}]}]"), "trainyard", "convert", "-f", "-").
		expect(t, 0, "1e-999999999")
}

func TestNoPartOfAFileIsPassedOver(t *testing.T) {
	execute(t, trainJob("")+"...\n"+trainJob("numNodes: 0"), "trainyard", "validate", "-f", "-").expect(t, 1, "stdin: ")
}

func TestInputCannotWriteToTheTerminal(t *testing.T) {
	for _, text := range []string{trainJob(`"\e[2J": 1`), object("trainyard.dev/v1alpha1", `"\e[2J"`, "{}"), pyTorchJob(`containers: [{"\e[2J": 1}]`)} {
		if got := execute(t, text, "trainyard", "convert", "-f", "-"); strings.Contains(got.stderr, "\x1b") || !strings.Contains(got.stderr, `\x1b[2J`) {
			t.Errorf("got %q", got.stderr)
		}
	}
}
