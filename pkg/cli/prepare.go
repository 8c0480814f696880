package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// prepare finds the job's runtime, gives the job its code and its command, and checks the result.
func (s *session) prepare(ctx context.Context, sub *submission, command []string, ownFolder bool) error {
	job, local := sub.job, sub.script
	runtime, err := s.findRuntime(ctx, sub)
	switch {
	case err != nil:
		return err
	case runtime == nil && local != nil:
		return fmt.Errorf("--script needs to know the roles of %s, which only the cluster can tell; use --dry-run=server", job.Spec.RuntimeRef.Name)
	case runtime != nil && runtime.Kind != job.RuntimeKind():
		job.Spec.RuntimeRef.Kind = &runtime.Kind
	}

	if ownFolder {
		giveOwnFolder(job, runtime)
	}
	if sub.code != nil {
		if command, err = s.attachCode(sub, runtime, command); err != nil {
			return err
		}
	}
	command, arguments := splitCommand(command, local)
	if local != nil {
		p := s.chain.Plan(job, runtime)
		command = local.inPod(command)
		if len(command) == 0 {
			if err := local.runIn(ensure(&job.Spec.Trainer), p); err != nil {
				return err
			}
		} else if !local.isNamedIn(command) {
			s.warn("%q is the command, and doesn't name %s; if these are the script's arguments, put its name before them", strings.Join(command, " "), local.local)
		}
		sub.uploads = append(sub.uploads, local.mount(job, p, s.uploadName(job, "script")))
		metav1.SetMetaDataAnnotation(&job.ObjectMeta, api.ScriptDigestAnnotation, plan.Digest(local.text))
	}
	if len(command) > 0 {
		s.setCommand(job, runtime, command)
	}
	if len(arguments) > 0 {
		trainer := ensure(&job.Spec.Trainer)
		if local == nil && len(trainer.Command)+len(trainer.Args) == 0 {
			return fmt.Errorf("the command starts with the option %[1]s; put the program before it, as in `-- torchrun train.py %[1]s`, or use --script", arguments[0])
		}
		trainer.Args = append(trainer.Args, lo.Map(arguments, func(word string, _ int) string { return literal(word) })...)
	}
	return s.checkSubmission(sub, runtime)
}

// splitCommand tells whether the words after -- are a command, or arguments for the one that the job would run
// without them. The script may be nil.
func splitCommand(words []string, local *script) (command, arguments []string) {
	switch {
	case len(words) == 0:
	case strings.HasPrefix(words[0], "-"):
		return nil, words
	case local != nil && local.isNamedBy(words[0]) && !local.isExecutable():
		return nil, words[1:]
	}
	return words, nil
}

// setCommand has the trainer run these words and no others.
func (s *session) setCommand(job *api.TrainJob, runtime *plan.Runtime, words []string) {
	trainer := ensure(&job.Spec.Trainer)
	trainer.Command, trainer.Args = lo.Map(words, func(word string, _ int) string { return literal(word) }), nil
	if runtime == nil {
		return
	}
	// A job can replace its runtime's arguments, but not clear them.
	switch role := s.chain.Plan(job, runtime).Trainer; {
	case role == nil || len(role.Main().Args) == 0:
	case len(words) > 1:
		trainer.Command, trainer.Args = trainer.Command[:1], trainer.Command[1:]
	default:
		s.warn("the runtime's arguments %q follow the command; to replace them, give it one of its own", role.Main().Args)
	}
}

// findRuntime looks in the files, and then in the cluster. Offline, a runtime that it can't find is nil.
func (s *session) findRuntime(ctx context.Context, sub *submission) (*plan.Runtime, error) {
	known, err := s.runtimes(ctx)
	if err != nil {
		return nil, err
	}
	wanted := sub.job.Spec.RuntimeRef.Name
	var names []string
	for _, runtime := range slices.Concat(sub.runtimes, known) {
		if !sub.anyRuntimeKind && runtime.Kind != sub.job.RuntimeKind() {
			continue
		}
		if runtime.Name == wanted {
			return runtime, nil
		}
		names = append(names, runtime.Name)
	}
	if s.client == nil {
		s.warn("Trainyard ships no runtime %q, so the job is not checked against it; --dry-run=server asks the cluster", wanted)
		return nil, nil
	}
	kind := sub.job.RuntimeKind()
	if sub.anyRuntimeKind {
		kind = "runtime"
	}
	return nil, fmt.Errorf("there is no %s %q; namespace %s can use: %s", kind, wanted, s.namespace, cmp.Or(strings.Join(names, ", "), "none"))
}
