package plugins_test

import (
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"

	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	"github.com/trainyard-dev/trainyard/test/inputs"
)

var generated = flag.Uint64("inputs", 300, "how many inputs to generate")

func TestPropertiesOfEveryPlugin(t *testing.T) {
	for _, path := range inputPaths(t) {
		t.Run(path, func(t *testing.T) { expectProperties(t, read(t, path)) })
	}
	var accepted uint64
	for seed := range *generated {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			if expectProperties(t, inputs.Generate(seed)) {
				accepted++
			}
		})
	}
	if accepted < *generated/4 || accepted > *generated*3/4 {
		t.Errorf("%d of %d generated inputs are accepted, which leaves too few of one kind", accepted, *generated)
	}
}

// Changing an input's bytes mostly gives bad YAML, so this also changes one value of it.
func FuzzChain(f *testing.F) {
	var texts [][]byte
	for _, path := range inputPaths(f) {
		texts = append(texts, read(f, path))
	}
	for seed := range uint64(100) {
		texts = append(texts, inputs.Generate(seed))
	}
	for i, text := range texts {
		f.Add(text, uint16(7*i), inputs.OddValues[i%len(inputs.OddValues)])
	}
	f.Fuzz(func(t *testing.T, text []byte, where uint16, value string) {
		var document map[string]any
		if yaml.Unmarshal(text, &document) != nil || len(document) == 0 {
			return
		}
		places := inputs.Places(nil, document)
		places[int(where)%len(places)].Graft(value)
		text, err := json.Marshal(document)
		// The CRDs keep out a long exponent, which takes hours just to parse.
		if err != nil || longExponent.Match(text) {
			return
		}
		if _, _, _, err := inputs.Parse(text); err == nil && expectProperties(t, text) {
			inputs.Keep(t, text)
		}
	})
}

// expectProperties checks what must hold whatever the input, and reports whether the chain accepts it.
func expectProperties(t *testing.T, text []byte) bool {
	t.Logf("%s", text)
	job, runtime, _ := parse(t, text)
	jobBefore, runtimeBefore := job.DeepCopy(), runtime.Spec.DeepCopy()
	chain.PlanRuntime(runtime)
	p := chain.Plan(job, runtime)
	accepted := len(chain.Check(p)) == 0

	// One plan is built from again and again, and the applier changes what it is given.
	first := render(t, p, nil)
	objects, faults := build(p, nil)
	if accepted && len(faults) > 0 {
		t.Fatalf("accepted, and then refused: %v", faults)
	}
	if objects != nil {
		for _, role := range p.Roles {
			if p.PodsIn(p.FirstAttempt(), role) > 0 {
				expectKept(t, p, role, podOf(objects, role.Name))
			}
		}
		scribbleOn(objects)
	}
	expect(t, "the same plan, built again", render(t, p, nil), first)
	expect(t, "the same input, planned again", render(t, chain.Plan(job, runtime), nil), first)
	if !reflect.DeepEqual(job, jobBefore) || !reflect.DeepEqual(&runtime.Spec, runtimeBefore) {
		t.Error("the input was changed")
	}
	return accepted
}

// expectKept checks that building has only added to a role's merged pod.
func expectKept(t *testing.T, p *plan.Plan, role *plan.Role, got *corev1.PodTemplateSpec) {
	t.Helper()
	merged := role.Pod()
	want := merged.DeepCopy()
	// These are lists that a plugin may add to anywhere, or settings that are Trainyard's.
	want.Spec.Containers, want.Spec.InitContainers, want.Spec.Volumes, want.Spec.RestartPolicy = nil, nil, nil, ""
	maps.DeleteFunc(want.Labels, func(key, _ string) bool { return reserved.MatchString(key) })
	maps.DeleteFunc(want.Annotations, func(key, _ string) bool { return reserved.MatchString(key) })
	if !equality.Semantic.DeepDerivative(want, got) {
		t.Errorf("role %s lost part of its pod:\n%s", role.Name, cmp.Diff(want, got))
	}
	for _, volume := range merged.Spec.Volumes {
		// A mount of the workspace's own claim uses the workspace's volume.
		isWorkspace := volume.Name == "workspace" || p.Workspace != nil && p.Workspace.ClaimName != nil &&
			volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == *p.Workspace.ClaimName
		isPlaceholder := volume.VolumeSource == corev1.VolumeSource{}
		if !isWorkspace && !isPlaceholder && !holds(got.Spec.Volumes, volume) {
			t.Errorf("role %s lost the volume %s", role.Name, volume.Name)
		}
	}
	built := plan.Containers(&got.Spec)
	for _, container := range plan.Containers(&merged.Spec) {
		i := slices.IndexFunc(built, func(c *corev1.Container) bool { return c.Name == container.Name })
		want := container.DeepCopy()
		want.Env = nil
		if i >= 0 {
			// A plugin may put something ahead of these.
			want.Command = slices.Concat(built[i].Command[:max(len(built[i].Command)-len(want.Command), 0)], want.Command)
			want.EnvFrom = slices.Concat(built[i].EnvFrom[:max(len(built[i].EnvFrom)-len(want.EnvFrom), 0)], want.EnvFrom)
		}
		if p.Workspace != nil {
			want.VolumeMounts = nil
		}
		if i < 0 || !equality.Semantic.DeepDerivative(want, built[i]) {
			t.Fatalf("role %s lost part of container %s", role.Name, container.Name)
		}
		for _, variable := range container.Env {
			if !holds(built[i].Env, variable) && !reserved.MatchString(variable.Name) {
				t.Errorf("role %s lost the variable %s", role.Name, variable.Name)
			}
		}
		expectReferencesExpand(t, container, built[i])
	}
}

var (
	longExponent      = regexp.MustCompile(`[0-9.][eE][+-]?[0-9]{5}`)
	reserved          = regexp.MustCompile(`^(TRAININGJOB|JOB|PET|PADDLE|TF|JAX|DMLC|OMPI|PRTE|POD|TRAINING)_|^PYTHONPATH$|^(trainyard|scheduling|volcano|yunikorn)\.`)
	variableReference = regexp.MustCompile(`\$\((TRAININGJOB_\w+|JOB_\w+)\)`)
)

// expectReferencesExpand checks that a variable which a plugin added refers only to earlier ones.
func expectReferencesExpand(t *testing.T, merged, built *corev1.Container) {
	t.Helper()
	for i, variable := range built.Env {
		for _, match := range variableReference.FindAllStringSubmatch(variable.Value, -1) {
			if !plan.HasEnv(merged, variable.Name) && !plan.HasEnv(&corev1.Container{Env: built.Env[:i]}, match[1]) {
				t.Errorf("%s uses %s, which is not set before it", variable.Name, match[1])
			}
		}
	}
}

func holds[T any](list []T, item T) bool {
	return slices.ContainsFunc(list, func(entry T) bool { return equality.Semantic.DeepEqual(entry, item) })
}

// scribbleOn overwrites every string and map, which shows up any memory that the objects share with their source.
func scribbleOn(objects *framework.Objects) {
	var scribble func(reflect.Value)
	scribble = func(value reflect.Value) {
		switch value.Kind() {
		case reflect.Pointer, reflect.Interface:
			scribble(value.Elem())
		case reflect.Slice:
			for i := range value.Len() {
				scribble(value.Index(i))
			}
		case reflect.Struct:
			for i := range value.NumField() {
				if value.Field(i).CanSet() {
					scribble(value.Field(i))
				}
			}
		case reflect.Map:
			value.Clear()
		case reflect.String:
			value.SetString("scribble")
		}
	}
	scribble(reflect.ValueOf(objects))
}

// Each process has its own seed for maps and its own addresses.
func TestEveryProcessBuildsTheSameBytes(t *testing.T) {
	hash := sha256.New()
	for seed := range uint64(100) {
		job, runtime, attempt := parse(t, inputs.Generate(seed))
		fmt.Fprint(hash, render(t, chain.Plan(job, runtime), attempt))
	}
	digest := fmt.Sprintf("%x", hash.Sum(nil))
	const variable = "TRAINYARD_TEST_DIGEST"
	if ofParent := os.Getenv(variable); ofParent != "" {
		expect(t, "the digest", digest, ofParent)
		return
	}
	for range 3 {
		child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+digest)
		if output, err := child.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS") {
			t.Fatalf("%v\n%s", err, output)
		}
	}
}
