package cli

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/internal/manifest"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	scriptFolder  = "/trainyard"
	scriptManager = "trainyard.dev/script"
	scriptKey     = "script"
)

// script is a local file that travels to the pods in a ConfigMap.
type script struct {
	local string
	text  []byte
}

func readScript(path string) (*script, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--script: %w", err)
	}
	defer file.Close()
	text, err := manifest.ReadText(file, corev1.MaxSecretSize+1)
	if err != nil {
		return nil, fmt.Errorf("--script: %s: %w", path, err)
	}
	if len(text) > corev1.MaxSecretSize {
		return nil, fmt.Errorf("--script: %s is larger than 1 MiB, which is all that a ConfigMap holds; ship it with --workdir", path)
	}
	// Neither the kernel nor a shell takes Windows' line ends.
	return &script{local: path, text: bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))}, nil
}

func (s *script) remote() string { return scriptFolder + "/" + filepath.Base(s.local) }

func (s *script) isExecutable() bool { return bytes.HasPrefix(s.text, []byte("#!")) }

func (s *script) isNamedBy(word string) bool {
	return filepath.Clean(word) == filepath.Clean(s.local) || word == filepath.Base(s.local)
}

// isNamedIn reports whether a command may run the script, also as a module or from a shell's line.
func (s *script) isNamedIn(command []string) bool {
	return strings.Contains(strings.Join(command, " "), strings.TrimSuffix(filepath.Base(s.local), ".py"))
}

// inPod returns the words with the script's name made its path in the pod.
func (s *script) inPod(words []string) []string {
	words = slices.Clone(words)
	for i, word := range words {
		if s.isNamedBy(word) {
			words[i] = s.remote()
		}
	}
	return words
}

// runIn has a job run the script: with the job's own command if it has one, and else in the way that its
// framework starts a script.
func (s *script) runIn(trainer *api.Trainer, p *plan.Plan) error {
	trainer.Command, trainer.Args = s.inPod(trainer.Command), s.inPod(trainer.Args)
	// Arguments that name the script are meant for the image's entry point.
	if len(trainer.Command) > 0 || slices.Contains(trainer.Args, s.remote()) {
		return nil
	}
	var words []string
	if filepath.Ext(s.local) == ".py" {
		words = pythonLauncher(p)
	} else if !s.isExecutable() {
		return fmt.Errorf("--script: %s is no .py file and has no #! line; say how to run it, as in `-- sh %[1]s`", s.local)
	}
	trainer.Command = slices.Concat(words, []string{literal(s.remote())})
	return nil
}

// pythonLauncher returns the words with which a job's framework starts a Python script.
func pythonLauncher(p *plan.Plan) []string {
	switch {
	case p.Framework == "torch":
		return []string{"torchrun"}
	case p.Framework == "paddle" && p.Role("pserver") == nil:
		return []string{"python", "-m", "paddle.distributed.launch"}
	case p.Framework == "mpi":
		return []string{"mpirun", "python3"}
	}
	return []string{"python3"}
}

// mount patches the script into the job's training roles, and returns the ConfigMap that has to hold it.
func (s *script) mount(job *api.TrainJob, p *plan.Plan, name string) *corev1.ConfigMap {
	const volume = plan.ScriptVolume
	patch := &api.RuntimeSpecPatch{}
	for _, role := range p.TrainingRoles() {
		rolePatch := api.RolePatch{Name: role.Name}
		rolePatch.Template.Spec.Template.Spec = api.PodSpecPatch{
			Volumes: []corev1.Volume{{Name: volume, VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
				LocalObjectReference: corev1.LocalObjectReference{Name: name},
				Items:                []corev1.KeyToPath{{Key: scriptKey, Path: filepath.Base(s.local), Mode: new(int32(0o555))}},
			}}}},
			Containers: []api.ContainerPatch{{Name: role.Main().Name, VolumeMounts: []corev1.VolumeMount{{Name: volume, MountPath: scriptFolder}}}},
		}
		patch.Template.Spec.ReplicatedJobs = append(patch.Template.Spec.ReplicatedJobs, rolePatch)
	}
	others := slices.DeleteFunc(job.Spec.RuntimePatches, func(p api.RuntimePatch) bool { return p.Manager == scriptManager })
	job.Spec.RuntimePatches = slices.Concat(others, []api.RuntimePatch{{Manager: scriptManager, TrainingRuntimeSpec: patch}})
	return &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: job.Namespace},
		Data:       map[string]string{scriptKey: string(s.text)},
	}
}
