package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trainyard-dev/trainyard/internal/manifest"
)

// files is the flags that name a command's input.
type files struct {
	paths     []string
	recursive bool
}

func (f *files) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&f.paths, "filename", "f", nil,
		fmt.Sprintf("YAML or JSON `file`, a folder, or - for standard input; may be repeated, up to %d MiB in all", manifest.MaxBytes>>20))
	cmd.Flags().BoolVarP(&f.recursive, "recursive", "R", false, "read subfolders too")
	// This fails only for a flag that doesn't exist.
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
}

// read takes the command's arguments for files too, since that is what a shell makes of -f *.yaml.
func (a *app) read(f files, args []string) ([]*manifest.Document, error) {
	paths := slices.Concat(f.paths, args)
	if len(paths) == 0 {
		return nil, errors.New("name the input with -f FILE, or -f - for standard input")
	}
	return manifest.Read(paths, f.recursive, a.In)
}

// format is the flag --output.
type format string

func (f *format) addFlag(cmd *cobra.Command) {
	*f = "yaml"
	cmd.Flags().VarP(f, "output", "o", "yaml, or json for a List")
	complete(cmd, "output", cobra.FixedCompletions([]string{"yaml", "json"}, cobra.ShellCompDirectiveNoFileComp))
}

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

func (f *format) Set(value string) error {
	*f = format(value)
	_, err := manifest.Marshal(nil, value)
	return err
}

func (a *app) print(objects []*unstructured.Unstructured, as format) error {
	text, err := manifest.Marshal(objects, string(as))
	if err == nil {
		_, err = a.Out.Write(text)
	}
	return err
}

func complete(cmd *cobra.Command, flag string, with cobra.CompletionFunc) {
	// This fails only for a flag that doesn't exist.
	_ = cmd.RegisterFlagCompletionFunc(flag, with)
}
