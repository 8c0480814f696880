// Package cli holds the commands of the program trainyard.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/trainyard-dev/trainyard/internal/plaintext"
	"github.com/trainyard-dev/trainyard/internal/version"
	"github.com/trainyard-dev/trainyard/pkg/framework"
)

// app is what every command works with.
type app struct {
	genericiooptions.IOStreams
	// name is what the user types to start the program.
	name  string
	kube  *genericclioptions.ConfigFlags
	chain framework.Chain
	// writing keeps the lines of many logs whole.
	writing sync.Mutex
	// warned holds what warnOnce has printed.
	warned sync.Map
}

// Commands are listed in the order in which they are needed.
func init() { cobra.EnableCommandSorting = false }

// Run runs a command line, whose first word is the program, and returns its exit status. A platform team
// passes the chain that its controller runs.
func Run(ctx context.Context, args []string, streams genericiooptions.IOStreams, chain framework.Chain) int {
	a := &app{IOStreams: streams, name: "trainyard", kube: genericclioptions.NewConfigFlags(true), chain: chain}
	switch program := filepath.Base(args[0]); {
	case strings.HasPrefix(program, "kubectl-"):
		a.name, args = "kubectl trainyard", args[1:]
	case strings.HasPrefix(program, "kubectl_complete-"):
		// kubectl asks a program of this name for a plugin's completions.
		args = append([]string{cobra.ShellCompRequestCmd}, args[1:]...)
	default:
		args = args[1:]
	}
	root := a.root()
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if status, told := errors.AsType[exitStatus](err); told || err == nil {
		return int(status)
	}
	for line := range strings.SplitSeq(plaintext.Clean(explainError(err).Error()), "\n") {
		if strings.TrimSpace(line) != "" {
			a.write(a.ErrOut, "error: "+line)
		}
	}
	return 1
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use: "trainyard",
		Long: "Trainyard runs distributed training on Kubernetes.\n\n" +
			"It connects as kubectl does, and takes all of kubectl's connection flags, such as --as and --server.",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: a.name},
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,

		SuggestionsMinimumDistance: 2,
		DisableFlagsInUseLine:      true,
		Args:                       cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("%q is not a command; did you mean %s?", args[0], strings.Join(near, " or "))
			}
			return fmt.Errorf("%q is not a command; see `%s --help`, and use kubectl to edit and scale jobs", args[0], a.name)
		},
	}
	root.SetIn(a.In)
	root.SetOut(a.Out)
	root.SetErr(a.ErrOut)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	a.kube.AddFlags(root.PersistentFlags())
	root.PersistentFlags().VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = flag.Name != "namespace" && flag.Name != "context" && flag.Name != "kubeconfig"
	})

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Run and watch:", a.runCommand(), a.listCommand(), a.statusCommand(), a.logsCommand(), a.stacksCommand(), a.waitCommand(), a.runtimesCommand())
	group("Reach into a job:", a.cpCommand(), a.execCommand())
	group("Steer:", a.suspendCommand(), a.resumeCommand(), a.restartCommand(), a.deleteCommand())
	group("With files alone:", a.renderCommand(), a.validateCommand(), a.convertCommand())
	root.AddCommand(&cobra.Command{
		Use:   "version",
		Short: "Print the version of this program",
		Args:  cobra.NoArgs,
		Run:   func(*cobra.Command, []string) { a.write(a.Out, a.name+" version "+root.Version) },
	})
	complete(root, "namespace", a.completeNames(&corev1.NamespaceList{}))
	complete(root, "context", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		// A kubeconfig that can't be read has no contexts to offer.
		config, _ := a.kube.ToRawKubeConfigLoader().RawConfig()
		return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
	})
	return root
}

// examples indents command lines, and starts each with the program's name.
func (a *app) examples(lines ...string) string {
	return "  " + a.name + " " + strings.Join(lines, "\n  "+a.name+" ")
}

func (a *app) warn(format string, args ...any) {
	a.write(a.ErrOut, "warning: "+plaintext.Clean(fmt.Sprintf(format, args...)))
}

func (a *app) warnOnce(text string) {
	if _, repeated := a.warned.LoadOrStore(text, true); !repeated {
		a.warn("%s", text)
	}
}

// note tells of a job's progress, apart from its logs.
func (a *app) note(format string, args ...any) {
	a.write(a.ErrOut, "==> "+plaintext.Clean(fmt.Sprintf(format, args...)))
}

func (a *app) write(to io.Writer, line string) {
	a.writing.Lock()
	defer a.writing.Unlock()
	fmt.Fprintln(to, line)
}
