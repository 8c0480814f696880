package cli

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// The kinds of object that a flag can name.
const claimKind, configMapKind, secretKind = "PersistentVolumeClaim", "ConfigMap", "Secret"

// kindsByWord has kubectl's words for them, and "claim".
var kindsByWord = map[string]string{
	"pvc": claimKind, "claim": claimKind, "persistentvolumeclaim": claimKind, "configmap": configMapKind, "cm": configMapKind, "secret": secretKind,
}

func addEnvSource(job *api.TrainJob, value string) error {
	word, name, _ := strings.Cut(value, "/")
	reference, source := corev1.LocalObjectReference{Name: name}, corev1.EnvFromSource{}
	switch kind := kindsByWord[strings.ToLower(word)]; {
	case kind == secretKind && name != "":
		source.SecretRef = &corev1.SecretEnvSource{LocalObjectReference: reference}
	case kind == configMapKind && name != "":
		source.ConfigMapRef = &corev1.ConfigMapEnvSource{LocalObjectReference: reference}
	default:
		return errors.New("write it as secret/NAME or configmap/NAME")
	}
	trainer := ensure(&job.Spec.Trainer)
	trainer.EnvFrom = append(trainer.EnvFrom, source)
	return nil
}

func addMount(job *api.TrainJob, value string) error {
	rest, readOnly := strings.CutSuffix(value, ":ro")
	source, folder, _ := strings.Cut(rest, ":")
	word, source, _ := strings.Cut(source, "/")
	name, subPath, _ := strings.Cut(source, "/")
	kind := kindsByWord[strings.ToLower(word)]
	if kind == "" || name == "" || !path.IsAbs(folder) || strings.Contains(folder, ":") {
		return errors.New("write it as pvc/NAME:/PATH, configmap/NAME:/PATH or secret/NAME:/PATH, with /SUBPATH after the name or :ro at the end if need be")
	}
	mount := api.Mount{Path: folder, SubPath: lo.EmptyableToPtr(subPath), ReadOnly: lo.EmptyableToPtr(readOnly)}
	switch kind {
	case claimKind:
		mount.ClaimName = &name
	case configMapKind:
		mount.ConfigMap = &name
	case secretKind:
		mount.Secret = &name
	}
	trainer := ensure(&job.Spec.Trainer)
	trainer.Mounts = append(slices.DeleteFunc(trainer.Mounts, func(old api.Mount) bool { return old.Path == folder }), mount)
	return nil
}

// parseClaim reads CLAIM[:FOLDER]. The folder defaults to the job's name, so that jobs share no checkpoints unasked.
func parseClaim(value, job string) (claim, subPath string) {
	claim, folder, _ := strings.Cut(value, ":")
	return claim, strings.Trim(cmp.Or(folder, job), "/")
}

func setClaim(job *api.TrainJob, value string) error {
	claim, subPath := parseClaim(value, job.Name)
	if claim == "" || strings.Contains(claim, "/") {
		return errors.New("write it as CLAIM or CLAIM:FOLDER")
	}
	job.Spec.Workspace = &api.Workspace{ClaimName: &claim, SubPath: lo.EmptyableToPtr(subPath), Existing: lo.FromPtr(job.Spec.Workspace).Existing}
	return nil
}

// giveOwnFolder keeps the jobs of a sweep from sharing checkpoints in a claim that they all name. The runtime may be nil.
func giveOwnFolder(job *api.TrainJob, runtime *plan.Runtime) {
	settings := (&plan.Plan{Job: job, Runtime: cmp.Or(runtime, &plan.Runtime{})}).WorkspaceSettings()
	if folder := lo.FromPtr(settings.SubPath); settings.ClaimName != nil && folder != job.Name {
		ensure(&job.Spec.Workspace).SubPath = new(path.Join(folder, job.Name))
	}
}
