//go:build linux

package agent

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"github.com/trainyard-dev/trainyard/internal/agent/output"
	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/agent/python"
	"github.com/trainyard-dev/trainyard/internal/code"
)

// preparedFile, in the agent's folder, shows that the pod has its code. The kubelet runs an init container again when it
// has to make the pod's sandbox again.
const preparedFile = "code-prepared"

// Code says where a pod finds its job's code, and where to put it.
type Code struct {
	// Parts is a folder with the parts of the archive, whose names are in their order.
	Parts, Folder string
	// Requirements is a path in the archive, or empty. Its packages go to the folder Packages.
	Requirements, Packages string
	TerminationLog         string
}

// Prepare unpacks the code and installs its requirements, in an init container that has the program's image and user. It returns
// the container's exit code.
func (c Code) Prepare(agentFolder string) int {
	marker := filepath.Join(agentFolder, preparedFile)
	if _, err := os.Stat(marker); err == nil {
		return 0
	}
	var log []byte
	err := c.unpack()
	if err == nil && c.Requirements != "" {
		log, err = c.install()
	}
	if err == nil {
		_ = os.WriteFile(marker, nil, 0o644)
		return 0
	}
	fmt.Fprintln(os.Stderr, "error:", err)
	failure := &protocol.Failure{Time: time.Now(), Error: err.Error(), Message: string(log)}
	failure.Clean()
	_ = os.WriteFile(c.TerminationLog, []byte(protocol.Ending{Failure: failure, Exited: true}.Encode()), 0o666)
	return 1
}

func (c Code) unpack() error {
	// The kubelet's own files in the folder start with dots. The pattern is well-formed.
	parts, _ := filepath.Glob(filepath.Join(c.Parts, "[0-9]*"))
	var archive bytes.Buffer
	for _, part := range parts {
		data, err := os.ReadFile(part)
		if err != nil {
			return err
		}
		archive.Write(data)
	}
	if err := code.Unpack(&archive, c.Folder); err != nil {
		return fmt.Errorf("can't unpack the job's code: %w; submit the job again with `trainyard run --workdir`", err)
	}
	return nil
}

// pipError finds the lines in which pip, Python or the script say why they have failed.
var pipError = regexp.MustCompile(`(?m)^(?:ERROR|error|\w+Error|\S*python\S*): (.+)$`)

// install returns the end of pip's output.
func (c Code) install() ([]byte, error) {
	var relay output.Relay
	pipe, err := relay.Pipe(os.Stdout)
	if err != nil {
		return nil, err
	}
	defer pipe.Close()
	script := filepath.Join(c.Packages, "install.py")
	if err := os.WriteFile(script, python.InstallPackages, 0o644); err != nil {
		return nil, err
	}
	pip := exec.Command("python3", script, c.Packages, filepath.Join(c.Folder, c.Requirements))
	pip.Dir, pip.Stdout, pip.Stderr = c.Folder, pipe, pipe
	if err = pip.Run(); errors.Is(err, exec.ErrNotFound) {
		return nil, errors.New("can't install the requirements, because the image has no python3; use one that has, with pip")
	} else if err == nil {
		return nil, nil
	}
	log, reason := relay.Tail(), err.Error()
	for _, match := range pipError.FindAllSubmatch(log, -1) {
		reason = string(match[1])
	}
	return log, fmt.Errorf("can't install the requirements: %s", reason)
}

// UsePackages puts the programs of a folder of packages, Python among them, first on this process's PATH. The folder may be empty.
func UsePackages(folder string) {
	if folder != "" {
		// The name is valid, and the value has no NUL.
		_ = os.Setenv("PATH", filepath.Join(folder, "bin")+":"+os.Getenv("PATH"))
	}
}
