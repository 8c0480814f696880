//go:build linux

// Command trainyard-agent runs a training container's program. The plugin "agent" puts it in each pod.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/trainyard-dev/trainyard/internal/agent"
	"github.com/trainyard-dev/trainyard/internal/agent/output"
	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/workspace/volume"
)

const usage = `usage:
  trainyard-agent install FOLDER             copy the agent into a pod's volume
  trainyard-agent run [FLAG...] -- COMMAND   run a container's command
  trainyard-agent prepare-code FLAG...       unpack a job's code, and install its requirements
  trainyard-agent make-output CLAIM SUBPATH  make a job's folders in its workspace, as the program's user
  trainyard-agent exec PACKAGES COMMAND...   become a command, with the job's requirements on its PATH
  trainyard-agent accept-shell KEY HOST COMMAND...
                                             become a command, in a pod where holders of the SSH key may run others
  trainyard-agent run-on KEY HOST LINE       run a line of shell in such a pod
  trainyard-agent send ROOT PATH             send files to "trainyard cp"
  trainyard-agent receive ROOT PATH LIKE     take files from it, for the owner of LIKE
  trainyard-agent connection                 say whether the running agent reaches the controller
  trainyard-agent stacks                     print the Python stacks of its program, as JSON
  trainyard-agent logs FOLDER PATTERN        print the logs that agents have kept in a workspace
  trainyard-agent idle                       keep a pod that only mounts a workspace, for as long as it is used`

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	folder := filepath.Dir(program)
	switch count := len(args); {
	case count == 2 && args[0] == "install":
		return agent.Install(args[1])
	case count > 1 && args[0] == "run":
		config, command := parseFlags(args[1:])
		if len(command) > 0 {
			config.Folder = folder
			os.Exit(agent.Run(config, command))
		}
	case count == 1 && (args[0] == agent.AskConnection || args[0] == agent.AskStacks):
		return agent.Ask(folder, args[0], os.Stdout)
	case count == 3 && args[0] == "logs":
		return output.PrintFiles(os.Stdout, args[1], args[2])
	case count > 1 && args[0] == "prepare-code":
		os.Exit(parseCodeFlags(args[1:]).Prepare(folder))
	case count == 3 && args[0] == "make-output":
		// Where this user can't, the kubelet makes them.
		syscall.Umask(0)
		_ = volume.Prepare(args[1], volume.Request{SubPath: args[2], Folder: "output", Group: volume.Unchanged, Owner: volume.Unchanged}, os.Stderr)
		return nil
	case count > 2 && args[0] == "exec":
		return agent.Exec(args[1], args[2:])
	case count > 3 && args[0] == protocol.AcceptShell:
		return agent.AcceptShell(program, args[1], args[2], args[3:])
	case count == 2 && args[0] == agent.ServeShell:
		return agent.ServeShellOnStdin(args[1])
	case count == 4 && args[0] == protocol.RunOn:
		code, err := agent.RunOn(args[1], args[2], args[3])
		if err != nil {
			return err
		}
		os.Exit(code)
	case count == 3 && args[0] == "send":
		return agent.Send(args[1], args[2])
	case count == 4 && args[0] == "receive":
		return agent.Receive(args[1], args[2], args[3])
	case count == 1 && args[0] == "idle":
		agent.Idle()
		return nil
	}
	return errors.New(usage)
}

func parseFlags(args []string) (c agent.Config, command []string) {
	flags := flag.NewFlagSet("trainyard-agent run", flag.ExitOnError)
	flags.StringVar(&c.Endpoint.Address, "controller", "", "HOST:PORT of the controller; with none, the agent reports only through the termination message")
	flags.StringVar(&c.Endpoint.Certificate, "controller-certificate", "", "the controller's certificate, as DER in base64")
	flags.StringVar(&c.TokenFile, "token-file", filepath.Join(protocol.TokenFolder, protocol.TokenFile), "the pod's projected token")
	flags.StringVar(&c.TerminationLog, "termination-log", "/dev/termination-log", "the container's terminationMessagePath")
	flags.DurationVar(&c.StallTimeout, "stall-timeout", 0, "how old a heartbeat may get while the controller can't be reached")
	flags.BoolVar(&c.KeepPythonPath, "keep-python-path", false, "leave PYTHONPATH as it is")
	flags.BoolVar(&c.KeepUserBase, "keep-user-base", false, "leave PYTHONUSERBASE unset")
	flags.StringVar(&c.Packages, "packages", "", "folder in which prepare-code has installed the job's requirements")
	flags.StringVar(&c.LogFolder, "log-folder", "", "folder in which to keep the program's output")
	flags.StringVar(&c.LogName, "log-name", "", "name of this pod's log there")
	flags.Int64Var(&c.LogBytes, "log-bytes", 1<<20, "most that the log may hold")
	flags.StringVar(&c.ScratchOutput, "scratch-output", "", "output folder that ends with the pod, to report files in")
	flags.StringVar(&c.DownloadsClaim, "downloads-claim", "", "workspace that was made only for downloads, to report other files in")
	flags.BoolVar(&c.InPlace, "in-place", false, "keep the container when the program fails, for the controller to start it again")
	flags.StringVar(&c.SharedMemory, "shared-memory", "", "folder of shared memory that only this container uses, to clear between two starts")
	flags.DurationVar(&c.StandbyAfter, "standby-after", 0, "keep Python processes waiting for the next start, once the program has imported nothing for this long")
	flags.StringVar(&c.Cgroup, "cgroup", "/sys/fs/cgroup", "the container's cgroup, whose memory limit the standbys keep clear of")
	flags.StringVar(&c.FenceFile, "fence-file", "", "file in the workspace in which a successor of this pod announces itself")
	flags.StringVar(&c.FenceOrder, "fence-order", "", "numbers, separated by dots, that are no lower for any successor")
	// With ExitOnError it returns none.
	_ = flags.Parse(args)
	return c, flags.Args()
}

func parseCodeFlags(args []string) (c agent.Code) {
	flags := flag.NewFlagSet("trainyard-agent prepare-code", flag.ExitOnError)
	flags.StringVar(&c.Parts, "parts", "", "folder with the parts of the archive, named 0, 1 and so on")
	flags.StringVar(&c.Folder, "folder", protocol.CodeFolder, "folder to unpack it into")
	flags.StringVar(&c.Requirements, "requirements", "", "path in the archive of a file for pip")
	flags.StringVar(&c.Packages, "packages", protocol.PackagesFolder, "folder to install the packages into")
	flags.StringVar(&c.TerminationLog, "termination-log", "/dev/termination-log", "the container's terminationMessagePath")
	// With ExitOnError it returns none.
	_ = flags.Parse(args)
	return c
}
