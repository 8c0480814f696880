package plugins_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	in "github.com/trainyard-dev/trainyard/test/inputs"
)

// image stands in for a container's image: a temporary folder, and the variables that the image sets.
type image struct {
	t    *testing.T
	root string
	env  []string
}

// newImage takes variables, in which ROOT stands for the folder, and the modules that the image has.
func newImage(t *testing.T, env []string, modules map[string]string) image {
	// A virtual environment has no user site, and the machine's python3 may be in one.
	found, err := exec.Command("python3", "-c", `import sys; print(sys.base_prefix + "/bin", end="")`).Output()
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("needs python3")
	}
	i := image{t: t, root: t.TempDir(), env: append([]string{"HOME=ROOT/home", "PATH=" + string(found) + ":/usr/bin:/bin"}, env...)}
	version := i.exec(nil, "sh", "-c", `python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])'`)
	for name, text := range modules {
		i.write(strings.ReplaceAll(name, "VERSION", version), text)
	}
	return i
}

func (i image) rooted(text string) string {
	return strings.NewReplacer("/etc/trainyard", i.root+"/etc/trainyard", "ROOT", i.root).Replace(text)
}

func (i image) write(name, text string) {
	name = filepath.Join(i.root, name)
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil || os.WriteFile(name, []byte(text), 0o700) != nil {
		i.t.Fatalf("writing %s: %v", name, err)
	}
}

func (i image) exec(env map[string]string, command ...string) string {
	run := exec.Command("env", "-i")
	words := slices.Clone(i.env)
	for name, value := range env {
		words = append(words, name+"="+value)
	}
	for _, word := range append(words, command...) {
		run.Args = append(run.Args, i.rooted(word))
	}
	run.Dir = i.root
	output, err := run.CombinedOutput()
	if err != nil {
		i.t.Fatalf("%q: %v: %s", command, err, output)
	}
	return strings.ReplaceAll(strings.TrimSpace(string(output)), i.root, "")
}

// run does for a pod of a two-node PyTorch job what the kubelet would, and returns the main container's output.
func (i image) run(trainer string) string {
	objects := built(i.t, torch, noAgent, in.Trainer("numNodes: 2, "+trainer))
	pod := objects.JobSet.Spec.ReplicatedJobs[0].Template.Spec.Template.Spec
	files := pod.Volumes[slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.ConfigMap != nil })].ConfigMap
	for _, item := range files.Items {
		i.write("etc/trainyard/python/"+item.Path, strings.ReplaceAll(configMapOf(objects, files.Name)[item.Key], "/etc/trainyard", i.root+"/etc/trainyard"))
	}
	i.exec(nil, "mkdir", "-p", "/etc/trainyard/image")
	var output string
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		output = i.exec(expanded(objects, &container, nil), slices.Concat(container.Command, container.Args)...)
	}
	return output
}

// Only Trainyard's sitecustomize.py sets LOCAL_RANK on CPUs.
const report = `import os, site, sitecustomize, sys, sysconfig, in_app, in_user_site
print(os.environ["LOCAL_RANK"], sitecustomize.origin, in_user_site.origin, sysconfig.get_path("scripts", "posix_user"))
assert sys.path.index(site.getusersitepackages()) < min(sys.path.index(p) for p in site.getsitepackages() if p in sys.path)`

func TestPythonImportsSitecustomizeAndAllThatTheImageHas(t *testing.T) {
	modules := map[string]string{
		"app/report.py": report, "app/in_app.py": "", "app/sitecustomize.py": "origin = 'app'",
		"home/.local/lib/pythonVERSION/site-packages/in_user_site.py": "origin = 'home'",
		"base/lib/pythonVERSION/site-packages/in_user_site.py":        "origin = 'base'",
	}
	const (
		onPath, ownBase  = "PYTHONPATH=ROOT/none:ROOT/app", "PYTHONUSERBASE=ROOT/base"
		atHome, atBase   = "0 app home /home/.local/bin", "0 app base /base/bin"
		python, replaced = "[python3, -m, report]", "[sh, -c, 'PYTHONPATH=app python3 -m report']"
		fromPython       = `[python3, -c, 'import os; os.system("PYTHONPATH=app python3 -m report")']`
	)
	for _, c := range []struct {
		imageEnv      []string
		trainer, want string
	}{
		{[]string{onPath}, "command: " + python, atHome},
		{[]string{onPath, ownBase}, "command: " + python, atBase},
		{[]string{onPath}, "command: [env, python3, -m, report]", atHome},
		{[]string{onPath, ownBase}, "command: [env, python3, -m, report]", atBase},
		{[]string{onPath}, "args: " + python, atHome},
		{[]string{onPath, ownBase}, "args: " + python, atBase},
		{nil, "command: " + replaced, atHome},
		{nil, "args: " + replaced, atHome},
		{[]string{ownBase}, "args: " + replaced, atBase},
		{nil, "command: " + fromPython, atHome},
		{nil, "command: " + python + ", env: [{name: PYTHONPATH, value: app}]", atHome},
		{nil, "args: " + python + ", env: [{name: PYTHONPATH, value: app}]", atHome},
	} {
		t.Run(c.trainer+" in "+strings.Join(c.imageEnv, " "), func(t *testing.T) {
			expect(t, "the output", newImage(t, c.imageEnv, modules).run(c.trainer), c.want)
		})
	}
}

func TestProgramThatRunsAlonePassesOnTheImagesVariables(t *testing.T) {
	const program = `import os; os.system("echo $PYTHONPATH $PYTHONUSERBASE $PYTHON_EXEC $TORCHDYNAMO_REPRO_LEVEL $RANK")`
	for _, field := range []string{"command", "args"} {
		got := newImage(t, []string{"PYTHONPATH=/app"}, nil).run(field + ": [env, TRAININGJOB_JOIN_GROUP=false, python3, -c, " + strconv.Quote(program) + "]")
		expect(t, "what a child sees under "+field, got, "/app /home/.local")
	}
}

func TestShellScriptSeesWhatItWouldWithoutTrainyard(t *testing.T) {
	for script, want := range map[string]string{
		`echo "$0"`: "a 'b' $c",
		`echo pip install --target "$PYTHONPATH"`: "pip install --target /libraries",
		`echo ${PYTHONPATH}/train.py`:             "/libraries/train.py",
		`python3 -m site --user-base`:             "/home/.local",
	} {
		// The last step shows that Python still imports sitecustomize.py.
		script += `; python3 -c "import os; print(os.environ[\"LOCAL_RANK\"])"`
		got := newImage(t, nil, nil).run(`command: [sh, -ec, '` + script + `', "a 'b' $c"], env: [{name: PYTHONPATH, value: /libraries}]`)
		expect(t, script, got, want+"\n0")
	}
}

func TestPythonWithNoUserSiteImportsSitecustomize(t *testing.T) {
	const worker = `import os; print(os.environ["LOCAL_RANK"])`
	modules := map[string]string{
		"worker.py": worker,
		"torchrun":  `import os, subprocess; subprocess.run([os.environ["PYTHON_EXEC"], "worker.py"], check=True)`,
	}
	for _, script := range []string{
		"echo $PYTHONPATH >/dev/null; python3 worker.py",
		"PYTHONPATH=. python3 torchrun",
		"PYTHONPATH=. $PYTHON_EXEC worker.py; true",
	} {
		expect(t, script, newImage(t, []string{"PYTHONNOUSERSITE=1"}, modules).run("command: [sh, -c, '"+script+"']"), "0")
	}
}

func TestGuardIsLiftedOnlyWhilePyTorchReadsIt(t *testing.T) {
	const show = `print(os.getenv("TORCHDYNAMO_REPRO_LEVEL", "none")[:9])`
	modules := map[string]string{
		"torch/__init__.py": "", "torch/_dynamo/config.py": "import os; " + show,
		"fit.py": "import os, sys; sys.path.append('.'); " + show + "; import torch._dynamo.config; " + show,
	}
	for trainer, want := range map[string]string{
		"command: [python3, fit.py]":                                                     "Trainyard\nnone\nTrainyard",
		"command: [python3, -I, fit.py]":                                                 "Trainyard\nTrainyard\nTrainyard",
		"args: [python3, -I, fit.py]":                                                    "Trainyard\nTrainyard\nTrainyard",
		"command: [python3, -I, fit.py, torchrun]":                                       "none\nnone\nnone",
		"command: [python3, -I, fit.py, torchrun, --run-path]":                           "Trainyard\nTrainyard\nTrainyard",
		"command: [python3, fit.py], env: [{name: TORCHDYNAMO_REPRO_LEVEL, value: '4'}]": "4\n4\n4",
	} {
		expect(t, trainer, newImage(t, nil, modules).run(trainer), want)
	}
}

func TestCommandIsStartedOnlyThroughWhatItsImageMustHave(t *testing.T) {
	for command, want := range map[string]string{
		"/venv/bin/python3.12": "/venv/bin/python3.12",
		"accelerate":           "python3",
		"deepspeed":            "python3",
		"/bin/bash":            "/bin/bash",
		"./run.sh":             "sh",
		"torchrun":             "python3",
		"/venv/bin/torchrun":   "sh",
	} {
		got := mainOf(built(t, torch, noAgent, in.Trainer("numNodes: 2, command: ["+command+", train.py]")), "node").Command
		expect(t, "the first word for "+command, got[0], want)
		expect(t, "the last words", got[len(got)-2:], []string{command, "train.py"})
	}
	for _, trainer := range []string{"numNodes: 1", "numNodes: 2, env: [{name: TRAININGJOB_JOIN_GROUP, value: 'false'}]"} {
		objects := built(t, torch, noAgent, in.Trainer("command: [python, train.py], "+trainer))
		expect(t, "the command with "+trainer, mainOf(objects, "node").Command, []string{"python", "train.py"})
		expect(t, "companions", len(objects.Companions), 0)
	}
}

func TestImageNeedsNoShellWherePythonPathIsWrittenOut(t *testing.T) {
	for field, want := range map[string][]string{"command": {"/app/run"}, "args": nil} {
		objects := built(t, torch, noAgent, in.Trainer("numNodes: 2, "+field+": [/app/run], env: [{name: PYTHONPATH, value: /app}]"))
		expect(t, "the command", mainOf(objects, "node").Command, want)
		expect(t, "init containers", len(objects.JobSet.Spec.ReplicatedJobs[0].Template.Spec.Template.Spec.InitContainers), 0)
		expectEnv(t, mainOf(objects, "node"), map[string]string{"PYTHONPATH": "/etc/trainyard/python:/app"})
	}
}

func TestNameOrFolderThatLoadingNeedsIsRefused(t *testing.T) {
	const role = rolesPath + "[0]"
	twoNodes := in.Trainer("numNodes: 2, args: [fit.py]")
	expectRefusals(t,
		refused(role, `volume named "trainyard-python"`, twoNodes, in.Pod("node", "volumes: [{name: trainyard-python, emptyDir: {}}]")),
		refused(role, "mounts a volume at /etc/trainyard/python", twoNodes,
			in.Pod("node", "volumes: [{name: own, emptyDir: {}}]"), in.Main("node", "volumeMounts: [{name: own, mountPath: /etc/trainyard/python/}]")),
		refused(role, `container named "read-image-env"`, twoNodes, in.Pod("node", "initContainers: [{name: read-image-env, image: own}]")),
	)
}
