package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/rand"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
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
	workdir, requirements string
	detach, resume, fresh bool
	replace, generateName bool
	multiKueue            bool
}

func (a *app) runCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run NAME [flags] [-- COMMAND...]",
		Short: "Submit a job, follow it, and exit with its outcome",
		Long: "Submit a TrainJob, print its phases to standard error and its logs to standard output, and exit when it\n" +
			"ends. Ctrl-C leaves the job running. With -f the job comes from a file, flags override its fields, and the\n" +
			"other objects in the file are applied first.\n\n" + outcomeHelp,
		Example: a.examples(
			"run digits --nodes 2 --script train.py -- --lr 3e-4",
			"run tune --nodes 2 --workspace 20Gi --workdir . --requirements requirements.txt -- torchrun train.py",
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
	flags.BoolVar(&o.multiKueue, "multikueue", false, "have MultiKueue run the job on a worker cluster; the queue must be one that it serves")
	flags.BoolVar(&o.resume, "resume", false, "go on from the output that an earlier job left in the workspace, whatever its program was")
	flags.BoolVar(&o.fresh, "fresh", false, "set the output of an earlier job aside, and start afresh")
	flags.StringArrayVar(&o.scripts, "script", nil, "local `file` of up to 1 MiB to put in "+scriptFolder+"/; with no COMMAND, or only options, the framework's launcher runs it")
	flags.StringVar(&o.workdir, "workdir", "", "local `folder` of up to 4 MiB, compressed, to ship and run COMMAND in; .gitignore and .trainyardignore say what stays")
	flags.StringVar(&o.requirements, "requirements", "", "local `file` for pip install -r, which each pod runs once")
	flags.BoolVar(&o.replace, "replace", false, "delete the job that has this name first, if there is one")
	flags.BoolVar(&o.generateName, "generate-name", false, "add five random characters to NAME, and keep the job's files apart from others' in a shared claim")
	flags.BoolVarP(&o.detach, "detach", "d", false, "return once the job is submitted")
	flags.StringVar(&o.dryRun, "dry-run", "", "print the manifest and create nothing; in `mode` server, the cluster checks it")
	flags.Lookup("dry-run").NoOptDefVal = dryClient
	o.output.addFlag(cmd)
	o.input.addFlags(cmd)
	// This fails only for a flag that doesn't exist.
	_ = cmd.MarkFlagDirname("workdir")
	complete(cmd, "runtime", a.completeNames(&api.TrainingRuntimeList{}, &api.ClusterTrainingRuntimeList{}))
	return cmd
}

func (a *app) run(cmd *cobra.Command, o *runOptions, args []string) error {
	ctx := cmd.Context()
	names, command := args, []string(nil)
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		names, command = args[:dash], args[dash:]
	}
	if err := o.check(cmd.Flags(), names); err != nil {
		return err
	}
	sub, err := a.readSubmission(o.input)
	if err != nil {
		return err
	}
	job := sub.job
	if job.Name = o.chooseName(job, names); job.Name == "" {
		return fmt.Errorf("name the job, as in `%s NAME`, or give its file with -f", cmd.CommandPath())
	}
	if err := errors.Join(setFromFlags(job, cmd.Flags()), setExisting(job, o.resume, o.fresh)); err != nil {
		return err
	}
	if err := o.setManagedBy(job, cmd.Flags()); err != nil {
		return err
	}
	sub.anyRuntimeKind = cmd.Flags().Changed("runtime") || job.Spec.RuntimeRef.Name == ""
	job.Spec.RuntimeRef.Name = cmp.Or(job.Spec.RuntimeRef.Name, defaultRuntime)
	sub.replaces, sub.needsClaim = o.replace, cmd.Flags().Changed("claim")
	if len(o.scripts) > 0 {
		if sub.script, err = readScript(o.scripts[0]); err != nil {
			return err
		}
	}
	if sub.code, err = a.packCode(o.workdir, o.requirements); err != nil {
		return err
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
	if err := s.prepare(ctx, sub, command, o.generateName); err != nil {
		return err
	}

	if o.dryRun != "" {
		return s.rehearse(ctx, sub, o.output)
	}
	if err := s.submit(ctx, sub); err != nil {
		return err
	}
	if o.detach {
		a.write(a.Out, job.Name+" submitted")
		a.note("To follow it: %s", s.typedFollow(job))
		return nil
	}
	a.note("Submitted %s to namespace %s. Ctrl-C leaves it running.", job.Name, job.Namespace)
	logs := s.logPrinter(allLogs)
	if job.UsesMultiKueue() {
		logs = nil
		a.note("Its logs will be on a worker cluster, which this names: %s", s.typed(a.name, "status", job.Name))
	}
	if err := s.follow(ctx, job, "", logs); err != nil {
		return err
	}
	return s.outcome(job)
}

// check finds the flags that don't go together.
func (o *runOptions) check(flags *pflag.FlagSet, names []string) error {
	for _, flag := range []string{"workdir", "requirements"} {
		if flags.Changed(flag) && flags.Lookup(flag).Value.String() == "" {
			return fmt.Errorf("--%s: is empty; give it a value, or leave it out", flag)
		}
	}
	switch {
	case len(names) > 1:
		return fmt.Errorf("a job has one name, and %q has %d words; put -- before the command", strings.Join(names, " "), len(names))
	case len(o.scripts) > 1:
		return fmt.Errorf("--script takes one file, and got %s; ship their folder with --workdir", strings.Join(o.scripts, ", "))
	case len(o.scripts) > 0 && o.workdir != "":
		return fmt.Errorf("--workdir ships the script too; leave out --script, and end the line with `-- %s`", shellWord(o.scripts[0]))
	case flags.Changed("claim") && flags.Changed("workspace"):
		return errors.New("--workspace makes a new claim, and --claim uses one that exists; keep one")
	case o.replace && o.generateName:
		return errors.New("--generate-name gives a name that no job has, so there is nothing to --replace; keep one")
	case !slices.Contains([]string{"", dryClient, dryServer}, o.dryRun):
		return fmt.Errorf("--dry-run: %q is neither client nor server", o.dryRun)
	case o.dryRun == "" && flags.Changed("output"):
		return errors.New("--output is for --dry-run; add that, or leave this out")
	}
	return nil
}

// chooseName is empty if neither the command line nor the file has a name.
func (o *runOptions) chooseName(job *api.TrainJob, names []string) string {
	name := cmp.Or(lo.FirstOrEmpty(names), job.Name)
	switch {
	case name != "" && o.generateName:
		return strings.TrimSuffix(name, "-") + "-" + rand.String(5)
	case name == "" && job.GenerateName != "":
		return job.GenerateName + rand.String(5)
	}
	return name
}
