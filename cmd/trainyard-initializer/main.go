// Command trainyard-initializer downloads a job's dataset or model into its workspace.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/trainyard-dev/trainyard/internal/storage"
)

// The controller runs the program again after exitRetry, and never after exitPermanent.
const (
	exitRetry     = 1
	exitPermanent = 2
)

const usage = "usage: STORAGE_URI=URI trainyard-initializer dataset|model [--dir FOLDER]"

const help = usage + `

Downloads URI into FOLDER, by default /workspace/dataset or /workspace/model.

  hf://OWNER/NAME[@REVISION][/PATH]
  s3://BUCKET[/PATH]
  gs://BUCKET[/PATH]
  https://HOST/PATH

Settings and credentials are environment variables: see docs/initializers.md.
Exits with 2 if trying again can't help, and with 1 if it may.`

func main() {
	if len(os.Args) > 1 && os.Args[1] == "prepare" {
		if err := prepare(os.Args[2:]); err != nil {
			fail(exitPermanent, err)
		}
		return
	}
	kind, dir, err := parseArgs(os.Args[1:])
	if errors.Is(err, flag.ErrHelp) {
		fmt.Println(help)
		return
	}
	if err != nil {
		fail(exitPermanent, fmt.Errorf("%w; %s", err, usage))
	}

	if os.Getenv(childEnv) == "" {
		os.Exit(supervise())
	}
	go func() {
		// The parent holds the other end, so this process ends with it, however it dies.
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(exitRetry)
	}()
	shareWithGroup(dir)
	becomeWriter(dir)
	if err := storage.Download(context.Background(), kind, dir, os.Stderr); storage.IsPermanent(err) {
		fail(childPermanent, err)
	} else if err != nil {
		fail(exitRetry, err)
	}
}

func parseArgs(args []string) (kind storage.Kind, dir string, err error) {
	flags := flag.NewFlagSet("trainyard-initializer", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	if len(args) > 0 && slices.Contains([]storage.Kind{storage.Dataset, storage.Model}, storage.Kind(args[0])) {
		kind, args = storage.Kind(args[0]), args[1:]
	}
	flags.StringVar(&dir, "dir", "/workspace/"+string(kind), "")
	if err := flags.Parse(args); err != nil {
		return "", "", err
	}
	if kind == "" || flags.NArg() > 0 {
		return "", "", errors.New("expected dataset or model, and then only flags")
	}
	return kind, dir, nil
}

func fail(code int, err error) {
	fmt.Fprintln(os.Stderr, "error:", err)
	os.Exit(code)
}
