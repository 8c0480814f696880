//go:build linux

package agent

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"

	"github.com/trainyard-dev/trainyard/internal/agent/remoteshell"
)

// ServeShell is the command line of the process that AcceptShell starts.
const ServeShell = "serve-shell"

// AcceptShell starts a server for the commands of the job's other pods, and then becomes the container's own command.
// It opens the port itself, so that the container fails if that is taken.
func AcceptShell(program, keyFile, ownHost string, command []string) error {
	key, err := remoteshell.ReadKey(keyFile)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", ":"+remoteshell.Port(key, ownHost))
	if err != nil {
		return fmt.Errorf("opening a port for the launcher's commands; submit the job again to get another: %w", err)
	}
	socket, err := listener.(*net.TCPListener).File()
	if err != nil {
		return err
	}
	server := exec.Command(program, ServeShell, keyFile)
	server.Stdin, server.SysProcAttr = socket, &syscall.SysProcAttr{Setsid: true}
	if err := server.Start(); err != nil {
		return err
	}
	return become(command)
}

// ServeShellOnStdin serves the socket that AcceptShell has opened.
func ServeShellOnStdin(keyFile string) error {
	key, err := remoteshell.ReadKey(keyFile)
	if err != nil {
		return err
	}
	listener, err := net.FileListener(os.Stdin)
	if err == nil {
		remoteshell.Serve(key, listener)
	}
	return err
}

// RunOn runs a line of shell in the pod of that DNS name, and returns its exit code.
func RunOn(keyFile, host, line string) (int, error) {
	key, err := remoteshell.ReadKey(keyFile)
	if err != nil {
		return 0, err
	}
	return remoteshell.Run(key, net.JoinHostPort(host, remoteshell.Port(key, host)), line, os.Stdout, os.Stderr)
}
