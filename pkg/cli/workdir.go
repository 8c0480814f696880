package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/code"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// localCode is what --workdir and --requirements ship.
type localCode struct {
	*code.Archive
	// folder is empty if there are only requirements.
	folder string
}

// packCode returns nil if there is nothing to ship.
func (a *app) packCode(folder, requirements string) (*localCode, error) {
	if folder == "" && requirements == "" {
		return nil, nil
	}
	if info, err := os.Stat(folder); folder != "" && (err != nil || !info.IsDir()) {
		return nil, fmt.Errorf("--workdir: there is no folder %s; name the one that holds your code, or ship one file with --script", folder)
	}
	if requirements != "" {
		var err error
		if requirements, err = findRequirements(folder, requirements); err != nil {
			return nil, err
		}
	}
	archive, err := code.Pack(folder, requirements)
	if _, tooLarge := errors.AsType[*code.TooLargeError](err); tooLarge && folder != "" {
		return nil, fmt.Errorf("--workdir: %s %w. Name what isn't code in %s, and send data to the workspace with `%s cp`", folder, err, code.IgnoreFile, a.name)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", lo.Ternary(folder == "", "--requirements", "--workdir"), err)
	}
	if archive.Files == 0 {
		return nil, fmt.Errorf("--workdir: %s has no file that isn't ignored; check the folder, its .gitignore and its %s", folder, code.IgnoreFile)
	}
	return &localCode{archive, folder}, nil
}

// findRequirements takes a relative path as the shell does, or as one in the folder.
func findRequirements(folder, file string) (string, error) {
	inFolder := filepath.Join(folder, file)
	here, hereErr := os.Stat(file)
	there, thereErr := os.Stat(inFolder)
	switch {
	case hereErr == nil && thereErr == nil && !os.SameFile(here, there) && filepath.IsLocal(file) && !strings.HasPrefix(filepath.ToSlash(file), "./"):
		return "", fmt.Errorf("--requirements: there are two files %s; write ./%[1]s or %s", file, inFolder)
	case hereErr == nil && !here.IsDir():
		return file, nil
	case thereErr == nil && !there.IsDir():
		return inFolder, nil
	}
	return "", fmt.Errorf("--requirements: there is no file %s; name one that pip can read, such as requirements.txt", file)
}

// attachCode puts the code in the job and its uploads, and returns the command to run. The runtime may be nil.
func (s *session) attachCode(sub *submission, runtime *plan.Runtime, command []string) ([]string, error) {
	job, local := sub.job, sub.code
	job.Spec.Code = &api.Code{Digest: local.Digest, Requirements: lo.EmptyableToPtr(local.Requirements)}
	name := s.uploadName(job, "code")
	for i, part := range lo.Chunk(local.Data, corev1.MaxSecretSize) {
		secret := &corev1.Secret{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
			ObjectMeta: metav1.ObjectMeta{Name: name + "-" + strconv.Itoa(i), Namespace: job.Namespace},
			Immutable:  new(true), Data: map[string][]byte{protocol.CodeKey: part},
		}
		sub.uploads, job.Spec.Code.SecretNames = append(sub.uploads, secret), append(job.Spec.Code.SecretNames, secret.Name)
	}
	if local.folder == "" {
		return command, nil
	}

	trainer := ensure(&job.Spec.Trainer)
	// The job's file may name a subfolder.
	if !strings.HasPrefix(lo.FromPtr(trainer.WorkingDir), protocol.CodeFolder+"/") {
		trainer.WorkingDir = new(protocol.CodeFolder)
		if err := local.checkHasScript(command); err != nil {
			return nil, err
		}
	}
	if runtime == nil {
		return command, nil
	}
	p := s.chain.Plan(job, runtime)
	if p.Trainer != nil && len(p.Trainer.Main().Command)+len(command) == 0 {
		return nil, errors.New("--workdir: say what to run there, as in `-- torchrun train.py`")
	}
	s.note("Shipping %s of %s (%s)", english.Plural(local.Files, "file", ""), local.folder, humanize.IBytes(uint64(len(local.Data))))
	if p.Workspace == nil {
		s.note("What the program writes there goes with its pods. To keep files, add --workspace SIZE, and write them to %s", plan.OutputPath)
	} else {
		s.note("What the program writes there goes with its pods. What it writes to %s is kept", plan.OutputPath)
	}
	if len(command) > 0 && path.Ext(command[0]) == ".py" {
		return slices.Concat(pythonLauncher(p), command), nil
	}
	return command, nil
}

var (
	interpreterName = regexp.MustCompile(`^(python[0-9.]*|torchrun|accelerate|deepspeed|mpirun|sh|bash)$`)
	scriptName      = regexp.MustCompile(`^[^-/$=][^$=]*\.(py|sh)$`)
	// After these options, a script's name would be an argument, or would be looked for on PATH.
	runsNoScript = regexp.MustCompile(`^(-[a-zA-Z]*[cm]|--module|--no[-_]python)$`)
)

// scriptOf returns the relative path of the file that a command runs, or "" if it shows none.
func scriptOf(command []string) string {
	switch {
	case len(command) == 0:
		return ""
	case strings.HasPrefix(command[0], "./") || path.Ext(command[0]) == ".py" && !path.IsAbs(command[0]):
		return command[0]
	case !interpreterName.MatchString(command[0]):
		return ""
	}
	for _, word := range command[1:] {
		if scriptName.MatchString(word) {
			return word
		} else if runsNoScript.MatchString(word) || path.Ext(word) == ".py" || path.Ext(word) == ".sh" {
			break
		}
	}
	return ""
}

// checkHasScript spares the user a wait in a queue, for a job that can only fail.
func (c *localCode) checkHasScript(command []string) error {
	script := scriptOf(command)
	if script == "" || c.Has(path.Clean(script)) {
		return nil
	}
	if _, err := os.Stat(filepath.Join(c.folder, script)); errors.Is(err, fs.ErrNotExist) || !filepath.IsLocal(script) {
		return fmt.Errorf("--workdir: %s has no %s; the command runs in that folder, so give the path from there", c.folder, script)
	}
	return fmt.Errorf("--workdir: %s is ignored, so it would not be shipped; add the line !%s to %s", script, path.Clean(script), code.IgnoreFile)
}
