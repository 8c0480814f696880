package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	dryClient = "client"
	dryServer = "server"
)

type runOptions struct {
	input                 files
	output                format
	scripts               []string
	dryRun                string
	detach, resume, fresh bool
}

func (a *app) runCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run NAME --runtime RUNTIME [flags] [-- COMMAND...]",
		Short: "Submit a job, follow it, and exit with its outcome",
		Long: "Submit a TrainJob, print its phases to standard error and its logs to standard output, and exit when it\n" +
			"ends. Ctrl-C leaves the job running. With -f the job comes from a file, flags override its fields, and the\n" +
			"other objects in the file are applied first.\n\n" + outcomeHelp,
		Example: a.examples(
			"run digits --runtime torch-distributed --nodes 2 --script train.py",
			"run digits --runtime torch-distributed --script train.py -- --lr 3e-4",
			"run llm --runtime torch-distributed --elastic 2:8 --gpus 4 --queue team-a --image example.com/llm:1 -- torchrun train.py",
			"run -f trainjob.yaml --detach",
		),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.run(cmd, &o, args) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	for _, flag := range jobFlags {
		flags.StringArray(flag.name, nil, flag.usage)
	}
	flags.BoolVar(&o.resume, "resume", false, "go on from the output that an earlier job left in the workspace, whatever its program was")
	flags.BoolVar(&o.fresh, "fresh", false, "set the output of an earlier job aside, and start afresh")
	flags.StringArrayVar(&o.scripts, "script", nil, "local `file` of up to 1 MiB to put in "+scriptFolder+"/; with no COMMAND, or only options, the framework's launcher runs it")
	flags.BoolVarP(&o.detach, "detach", "d", false, "return once the job is submitted")
	flags.StringVar(&o.dryRun, "dry-run", "", "print the manifest and create nothing; in `mode` server, the cluster checks it")
	flags.Lookup("dry-run").NoOptDefVal = dryClient
	o.output.addFlag(cmd)
	o.input.addFlags(cmd)
	complete(cmd, "runtime", a.completeNames(&api.TrainingRuntimeList{}, &api.ClusterTrainingRuntimeList{}))
	return cmd
}

func (a *app) run(cmd *cobra.Command, o *runOptions, args []string) error {
	ctx := cmd.Context()
	names, command := args, []string(nil)
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		names, command = args[:dash], args[dash:]
	}
	switch {
	case len(names) > 1:
		return fmt.Errorf("a job has one name, and %q has %d words; put -- before the command", strings.Join(names, " "), len(names))
	case len(o.scripts) > 1:
		return fmt.Errorf("--script takes one file, and got %s; put the others in an image, or in a ConfigMap that the job mounts", strings.Join(o.scripts, ", "))
	case !slices.Contains([]string{"", dryClient, dryServer}, o.dryRun):
		return fmt.Errorf("--dry-run: %q is neither client nor server", o.dryRun)
	case o.dryRun == "" && cmd.Flags().Changed("output"):
		return errors.New("--output is for --dry-run; add that, or leave this out")
	}
	sub, err := a.readSubmission(o.input)
	if err != nil {
		return err
	}
	job := sub.job
	if len(names) == 1 {
		job.Name = names[0]
	} else if job.Name == "" && job.GenerateName != "" {
		job.Name = job.GenerateName + rand.String(5)
	}
	if err := errors.Join(setFromFlags(job, cmd.Flags()), setExisting(job, o.resume, o.fresh)); err != nil {
		return err
	}
	if job.Name == "" || job.Spec.RuntimeRef.Name == "" {
		return fmt.Errorf("name the job and its runtime, as in `%s NAME --runtime RUNTIME`, or give its file with -f; `%s runtimes` lists the runtimes", cmd.CommandPath(), a.name)
	}
	var local *script
	if len(o.scripts) > 0 {
		if local, err = readScript(o.scripts[0]); err != nil {
			return err
		}
	}

	s, err := a.connectUnless(o.dryRun == dryClient)
	if err != nil {
		return err
	}
	if job.Namespace != "" && cmp.Or(*a.kube.Namespace, job.Namespace) != job.Namespace {
		return fmt.Errorf("--namespace is %s, and the file's job is in %s; leave one of them out", *a.kube.Namespace, job.Namespace)
	}
	if job.Namespace == "" {
		job.Namespace = s.namespace
	} else if job.Namespace != s.namespace {
		// Hints then name the namespace.
		s.namespace, *a.kube.Namespace = job.Namespace, job.Namespace
	}
	if err := s.prepare(ctx, sub, local, command, cmd.Flags().Changed("runtime")); err != nil {
		return err
	}

	if o.dryRun != "" {
		return s.rehearse(ctx, sub, o.output)
	}
	if err := s.submit(ctx, sub, false); err != nil {
		return err
	}
	if o.detach {
		a.write(a.Out, job.Name+" submitted")
		a.note("To follow it: %s", s.typed(a.name, "logs", "-f", job.Name))
		return nil
	}
	a.note("Submitted %s to namespace %s. Ctrl-C leaves it running.", job.Name, job.Namespace)
	if err := s.follow(ctx, job, "", s.logPrinter(allLogs)); err != nil {
		return err
	}
	return s.outcome(job)
}

// prepare finds the job's runtime, gives the job its script and its command, and checks the result.
func (s *session) prepare(ctx context.Context, sub *submission, local *script, command []string, anyKind bool) error {
	job := sub.job
	runtime, err := s.findRuntime(ctx, sub, anyKind)
	switch {
	case err != nil:
		return err
	case runtime == nil && local != nil:
		return fmt.Errorf("--script needs to know the roles of %s, which only the cluster can tell; use --dry-run=server", job.Spec.RuntimeRef.Name)
	case runtime != nil && runtime.Kind != job.RuntimeKind():
		job.Spec.RuntimeRef.Kind = &runtime.Kind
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
		name := job.Name + "-script"
		if s.client != nil {
			// The script of an earlier job of this name may be yet to be collected.
			name += "-" + rand.String(5)
		}
		sub.script = local.mount(job, p, name)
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
func (s *session) findRuntime(ctx context.Context, sub *submission, anyKind bool) (*plan.Runtime, error) {
	known, err := s.runtimes(ctx)
	if err != nil {
		return nil, err
	}
	wanted := sub.job.Spec.RuntimeRef.Name
	var names []string
	for _, runtime := range slices.Concat(sub.runtimes, known) {
		if !anyKind && runtime.Kind != sub.job.RuntimeKind() {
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
	if anyKind {
		kind = "runtime"
	}
	return nil, fmt.Errorf("there is no %s %q; namespace %s can use: %s", kind, wanted, s.namespace, cmp.Or(strings.Join(names, ", "), "none"))
}
