package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// reference is a field of a job that names another object, without which its pods can't start.
type reference struct {
	at         *field.Path
	kind, name string
	// key has to be in the ConfigMap or Secret, unless it is empty. The kubelet would mount an empty folder in its place.
	key string
}

func referencesOf(at *field.Path, program api.Program) (references []reference) {
	for i, mount := range program.Mounts {
		at, key := at.Child("mounts").Index(i), lo.FromPtr(mount.SubPath)
		references = append(references,
			reference{at, claimKind, lo.FromPtr(mount.ClaimName), ""},
			reference{at, configMapKind, lo.FromPtr(mount.ConfigMap), key},
			reference{at, secretKind, lo.FromPtr(mount.Secret), key})
	}
	for i, source := range program.EnvFrom {
		at, configMap, secret := at.Child("envFrom").Index(i), lo.FromPtr(source.ConfigMapRef), lo.FromPtr(source.SecretRef)
		if !lo.FromPtr(configMap.Optional) && !lo.FromPtr(secret.Optional) {
			references = append(references, reference{at, configMapKind, configMap.Name, ""}, reference{at, secretKind, secret.Name, ""})
		}
	}
	return slices.DeleteFunc(references, func(r reference) bool { return r.name == "" })
}

// checkReferences finds the volumes and Secrets that are neither in the namespace nor in the files.
func (s *session) checkReferences(ctx context.Context, sub *submission) error {
	spec := &sub.job.Spec
	references := referencesOf(plan.JobPath("trainer"), lo.FromPtr(spec.Trainer).Program)
	for i, role := range spec.Roles {
		references = append(references, referencesOf(plan.JobPath("roles").Index(i), role.Program)...)
	}
	if sub.needsClaim {
		references = append(references, reference{at: plan.JobPath("workspace", "claimName"), kind: claimKind, name: *spec.Workspace.ClaimName})
	}
	var errs []error
	for _, r := range references {
		if !sub.holds(r.kind, r.name) {
			errs = append(errs, s.checkReference(ctx, r))
		}
	}
	if spec.Code != nil && sub.code == nil && !sub.holds(secretKind, spec.Code.SecretNames[0]) {
		var part corev1.Secret
		if err := s.client.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: spec.Code.SecretNames[0]}, &part); apierrors.IsNotFound(err) || len(part.OwnerReferences) > 0 {
			errs = append(errs, errors.New("spec.code: is another job's, and goes with that one; ship the folder again with --workdir"))
		}
	}
	return errors.Join(errs...)
}

func (sub *submission) holds(kind, name string) bool {
	return slices.ContainsFunc(sub.others, func(other *unstructured.Unstructured) bool { return other.GetKind() == kind && other.GetName() == name })
}

// checkReference lets pass what it can't read, since a user may mount a Secret without the right to.
func (s *session) checkReference(ctx context.Context, r reference) error {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(r.kind))
	err := s.client.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: r.name}, object)
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("%s: namespace %s has no %s %q; create it, or choose one of: %s",
			r.at, s.namespace, r.kind, r.name, s.typed("kubectl", "get", strings.ToLower(r.kind)+"s"))
	}
	_, isText, _ := unstructured.NestedString(object.Object, "data", r.key)
	_, isBinary, _ := unstructured.NestedString(object.Object, "binaryData", r.key)
	if err == nil && r.key != "" && !isText && !isBinary {
		return fmt.Errorf("%s: %s %q has no key %q; for its keys: %s", r.at, r.kind, r.name, r.key, s.typed("kubectl", "describe", strings.ToLower(r.kind), r.name))
	}
	return nil
}
