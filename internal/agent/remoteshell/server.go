//go:build linux

package remoteshell

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
)

// Serve runs the commands of clients that have the key, with this process's user, folder and variables, until the
// listener is closed.
func Serve(key ssh.Signer, listener net.Listener) {
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, offered ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(offered.Marshal(), key.PublicKey().Marshal()) {
			return nil, errors.New("not the job's key")
		}
		return &ssh.Permissions{}, nil
	}}
	config.AddHostKey(key)
	for {
		switch conn, err := listener.Accept(); {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			// The process has run out of files, until some connections end.
			time.Sleep(100 * time.Millisecond)
		default:
			go serveConnection(config, conn)
		}
	}
}

func serveConnection(config *ssh.ServerConfig, conn net.Conn) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(connectTimeout))
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	_ = conn.SetDeadline(time.Time{})
	go ssh.DiscardRequests(requests)
	for offered := range channels {
		if offered.ChannelType() != "session" {
			_ = offered.Reject(ssh.UnknownChannelType, "only commands are served")
		} else if channel, requests, err := offered.Accept(); err == nil {
			go serveSession(channel, requests)
		}
	}
}

func serveSession(channel ssh.Channel, requests <-chan *ssh.Request) {
	// The requests end when the client has gone.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	started := false
	for request := range requests {
		var payload struct{ Command string }
		accepted := !started && request.Type == "exec" && ssh.Unmarshal(request.Payload, &payload) == nil
		_ = request.Reply(accepted, nil)
		if accepted {
			started = true
			go func() {
				defer channel.Close()
				status := struct{ Code uint32 }{uint32(runCommand(ctx, payload.Command, channel))}
				_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(status))
			}()
		}
	}
}

// runCommand returns the exit code as a shell would give it. A command whose client has gone is told to stop, so that
// it won't meet the ranks of the launcher's next start.
func runCommand(ctx context.Context, line string, channel ssh.Channel) int {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", line)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = channel, channel.Stderr(), &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	if err := cmd.Run(); cmd.ProcessState == nil {
		fmt.Fprintln(channel.Stderr(), "error:", err)
		return 126
	}
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return cmd.ProcessState.ExitCode()
}
