// Package sitecustomize has every Python of a container import a framework plugin's sitecustomize.py as it starts.
//
// The file's folder is put on PYTHONPATH. Scripts often replace that variable, so the folder is also made Python's user
// base, where a .pth file brings it back. What the image says for either variable is kept.
package sitecustomize

import (
	_ "embed"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// library is what every plugin's sitecustomize.py imports.
//
//go:embed trainyard_site.py
var library string

const (
	// Folder is where a container finds sitecustomize.py.
	Folder = "/etc/trainyard/python"
	volume = "trainyard-python"

	// imageFolder has a file for each of the image's variables that the pod's spec hides.
	imageFolder    = "/etc/trainyard/image"
	imageVolume    = "trainyard-image"
	imageContainer = "read-image-env"
	// imagePythonPath is the entry of PYTHONPATH that trainyard_site.py replaces with the image's.
	imagePythonPath = imageFolder

	pythonPathEnv = "PYTHONPATH"
	userBaseEnv   = "PYTHONUSERBASE"

	// Each minor version of Python 3 has a folder of its own in the user base.
	oldestPython, newestPython = 7, 16
)

var (
	pythonProgram = regexp.MustCompile(`^python[0-9.]*$`)
	// pythonPathAsFolder finds a use such as `pip install --target "$PYTHONPATH"`, which a second entry would break.
	pythonPathAsFolder = regexp.MustCompile(`(--target|-t|-p|cd|mkdir)[ =]+"?\$\{?PYTHONPATH\b|\$\{?PYTHONPATH\}?"?/`)
)

// UsesPythonPathAsFolder reports whether a container's command would break if PYTHONPATH had a second entry.
func UsesPythonPathAsFolder(container *corev1.Container) bool {
	return plan.CommandMatches(container, pythonPathAsFolder)
}

// Files is what a plugin has Python import.
type Files struct {
	// Source is the text of sitecustomize.py.
	Source string
	// Scripts are more files for Folder, by name. They can be executed.
	Scripts map[string]string
}

// Add gives a role's main container the files. Its command also gets the defaults, for variables that it doesn't have.
// Their values must be plain words, since they go in a line of shell or of Python.
func Add(b *framework.Builder, role *plan.Role, files Files, defaults ...corev1.EnvVar) {
	mountFiles(b, role, files)
	main := b.Main(role)
	env := environment{
		extendPythonPath: !UsesPythonPathAsFolder(main),
		defaults:         append([]corev1.EnvVar{framework.Env(userBaseEnv, Folder)}, defaults...),
	}
	// An image may have no shell, so an interpreter that the command itself needs is the first choice.
	program := interpreter(main.Command)
	ownPythonPath := plan.LiteralEnv(main, pythonPathEnv)
	switch {
	case program != "":
		main.Command = slices.Concat(env.prelude(program), main.Command)
	case ownPythonPath != nil:
		env.setIn(main, ownPythonPath.Value)
	case len(main.Command) > 0:
		main.Command = slices.Concat(env.prelude("sh"), main.Command)
	default:
		saveImageEnv(b, role)
		env.setIn(main, imagePythonPath)
	}
}

// interpreter returns a Python or a shell that the image must have for this command, or "" if the command shows none.
func interpreter(command []string) string {
	if len(command) == 0 {
		return ""
	}
	switch program, base := command[0], path.Base(command[0]); {
	case pythonProgram.MatchString(base) || base == "sh" || base == "bash":
		return program
	case program == "accelerate" || program == "deepspeed" || program == "torchrun":
		return "python3"
	}
	return ""
}

func mountFiles(b *framework.Builder, role *plan.Role, files Files) {
	data := map[string]string{"sitecustomize.py": files.Source, "trainyard_site.py": library}
	maps.Copy(data, files.Scripts)
	source := &corev1.ConfigMapVolumeSource{DefaultMode: new(int32(0o555))}
	for _, name := range slices.Sorted(maps.Keys(data)) {
		source.Items = append(source.Items, corev1.KeyToPath{Key: name, Path: name})
	}
	const pth = "trainyard.pth"
	data[pth] = fmt.Sprintf("import sys; sys.path.insert(0, %q)\n", Folder)
	for minor := oldestPython; minor <= newestPython; minor++ {
		source.Items = append(source.Items, corev1.KeyToPath{Key: pth, Path: fmt.Sprintf("lib/python3.%d/site-packages/%s", minor, pth)})
	}
	source.LocalObjectReference = b.AddConfigMap(b.Plan.Framework+"-python", data)
	b.MountReadOnly(role, Folder, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{ConfigMap: source}})
}

// saveImageEnv is for a container with no command, in which nothing can run ahead of the image's entrypoint. Only another
// container of that image can see the values that this one would have had.
func saveImageEnv(b *framework.Builder, role *plan.Role) {
	pod, main := &b.Pod(role).Spec, b.Main(role)
	if plan.ContainerNamed(pod, imageContainer) != nil {
		b.Refuse(b.Plan.RolePath(role), "role %q has a container named %q, which Trainyard needs; rename it", role.Name, imageContainer)
	}
	b.MountReadOnly(role, imageFolder, corev1.Volume{Name: imageVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})

	const script = `printf %s "$PYTHONPATH" >"$0/PYTHONPATH" && printf %s "$PYTHONUSERBASE" >"$0/PYTHONUSERBASE"`
	reader := framework.InitContainerFor(main, imageContainer, "sh", "-c", script, imageFolder)
	reader.VolumeMounts = []corev1.VolumeMount{{Name: imageVolume, MountPath: imageFolder}}
	reader.EnvFrom = slices.Clone(main.EnvFrom)
	reader.Env = lo.Filter(main.Env, func(e corev1.EnvVar, _ int) bool { return e.Name == pythonPathEnv })
	pod.InitContainers = append(pod.InitContainers, reader)
}
