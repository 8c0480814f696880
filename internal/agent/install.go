//go:build linux

package agent

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/agent/python"
)

// What the agent's folder holds beside the program.
const (
	pythonFolder = "python"
	// stacksFolder has a file for each Python process, which faulthandler writes to.
	stacksFolder      = "stacks"
	standbyFolder     = "standby"
	socketFile        = "agent.sock"
	progressTokenFile = "progress-token"
)

// Install copies this program, the Python hook and the pod's hosts file into a folder, for another container to run as any user.
func Install(folder string) error {
	syscall.Umask(0)
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	// The kubelet runs an init container again, on the same volume, when it has to make the pod's sandbox again.
	copied, err := os.OpenFile(filepath.Join(folder, protocol.Name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, self)
	errs := []error{err, copied.Close(), os.MkdirAll(filepath.Join(folder, stacksFolder), 0o777), os.MkdirAll(filepath.Join(folder, pythonFolder), 0o755)}
	hosts, err := os.ReadFile("/etc/hosts")
	errs = append(errs, err, os.WriteFile(filepath.Join(folder, protocol.HostsFile), hosts, 0o666))
	// Embedded files can always be read.
	files, _ := fs.ReadDir(python.Files, ".")
	for _, file := range files {
		text, _ := fs.ReadFile(python.Files, file.Name())
		errs = append(errs, os.WriteFile(filepath.Join(folder, pythonFolder, file.Name()), text, 0o644))
	}
	return errors.Join(append(errs, installUserBase(filepath.Join(folder, pythonFolder)))...)
}

// installUserBase makes the hook's folder one that PYTHONUSERBASE can name. Each version of Python has a folder of its own there.
func installUserBase(folder string) error {
	versions := []string{"2.7"}
	for minor := 5; minor <= 20; minor++ {
		versions = append(versions, fmt.Sprintf("3.%d", minor), fmt.Sprintf("3.%dt", minor))
	}
	line := fmt.Appendf(nil, "import sys; sys.path.insert(0, %q)\n", folder)
	var errs []error
	for _, version := range versions {
		packages := filepath.Join(folder, "lib", "python"+version, "site-packages")
		errs = append(errs, os.MkdirAll(packages, 0o755), os.WriteFile(filepath.Join(packages, "trainyard.pth"), line, 0o644))
	}
	return errors.Join(errs...)
}
