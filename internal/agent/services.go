//go:build linux

package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/agent/evidence"
	"github.com/trainyard-dev/trainyard/internal/agent/progress"
	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

// startServices starts what the program's processes talk to, and returns the variables that lead them there.
func (a *agent) startServices(command string) (env environment) {
	if hook := filepath.Join(a.Folder, pythonFolder); a.serveSocket() == nil {
		if !a.KeepPythonPath && maySetPythonPath(command) {
			env.set("PYTHONPATH", strings.Join(lo.Compact([]string{hook, os.Getenv("PYTHONPATH")}), ":"))
		}
		if _, taken := os.LookupEnv("PYTHONUSERBASE"); !taken && !a.KeepUserBase {
			env.set("PYTHONUSERBASE", hook)
		}
	}
	// A job that names a server of its own keeps it.
	if os.Getenv(progress.URLEnv) != "" {
		return env
	}
	tokenFile := filepath.Join(a.Folder, progressTokenFile)
	url, err := progress.Serve(tokenFile, func(posted *protocol.Progress) {
		a.life.show(time.Now())
		a.client.Send(protocol.Report{Progress: posted})
	})
	if err != nil {
		return env
	}
	env.set(progress.URLEnv, url)
	env.set(progress.TokenEnv, tokenFile)
	// Python sends even a request to loopback through the proxy. Of the two spellings it prefers the lower case.
	if exempt := cmp.Or(os.Getenv("no_proxy"), os.Getenv("NO_PROXY")); cmp.Or(os.Getenv("http_proxy"), os.Getenv("HTTP_PROXY")) != "" && exempt != "*" {
		env.set("no_proxy", strings.TrimPrefix(exempt+","+progress.Host, ","))
	}
	return env
}

var shell = regexp.MustCompile(`(^|/)(ba|da|z)?sh$|\.sh$`)

// maySetPythonPath is false for a shell script that would find the variable unset, and may rely on that, as in ${PYTHONPATH:-/app}.
// PYTHONUSERBASE serves instead, except in a virtual environment.
func maySetPythonPath(command string) bool {
	if os.Getenv("PYTHONPATH") != "" || !shell.MatchString(command) {
		return true
	}
	python, err := exec.LookPath("python3")
	if err == nil {
		_, err = os.Stat(filepath.Join(python, "..", "..", "pyvenv.cfg"))
	}
	return err == nil
}

// The questions that another process of the container can put to the agent.
const (
	// AskStacks is answered with protocol.Stacks as JSON.
	AskStacks = "stacks"
	// AskConnection is answered with whether the agent reaches the controller, and why not.
	AskConnection = "connection"
)

// socketTimeout is more than taking the stacks can take.
const socketTimeout = 10 * time.Second

// Ask puts a question to the agent that runs from a folder, and copies its answer.
func Ask(folder, question string, answer io.Writer) error {
	connection, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: filepath.Join(folder, socketFile)})
	if err != nil {
		return err
	}
	defer connection.Close()
	_, asking := io.WriteString(connection, question)
	if err := errors.Join(asking, connection.CloseWrite(), connection.SetDeadline(time.Now().Add(socketTimeout))); err != nil {
		return err
	}
	_, err = io.Copy(answer, connection)
	return err
}

// serveSocket takes questions, and the events of Python processes, each on a connection of its own.
func (a *agent) serveSocket() error {
	path := filepath.Join(a.Folder, socketFile)
	// A container that the kubelet has restarted finds its predecessor's.
	_ = os.Remove(path)
	listener, err := net.Listen("unix", path)
	if err != nil {
		return err
	}
	background(func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				// The agent is out of file descriptors for the moment.
				time.Sleep(checkInterval)
				continue
			}
			background(func() {
				defer connection.Close()
				_ = connection.SetDeadline(time.Now().Add(socketTimeout))
				if request, err := io.ReadAll(io.LimitReader(connection, evidence.MaxEventBytes)); err == nil {
					_, _ = io.WriteString(connection, a.answer(string(request)))
				}
			})
		}
	})
	// The program may change its user.
	return os.Chmod(path, 0o666)
}

func (a *agent) answer(request string) string {
	switch request {
	case AskStacks:
		// Strings and numbers always encode.
		text, _ := json.Marshal(a.takeStacks())
		return string(text) + "\n"
	case AskConnection:
		if err := a.client.Problem(); err != nil {
			return "Not connected to the controller at " + cmp.Or(a.Endpoint.Address, "(no address)") + ": " + err.Error() + "\n"
		}
		return "Connected to the controller at " + a.Endpoint.Address + "\n"
	}
	event, err := evidence.ParseEvent(request)
	if err != nil {
		return err.Error()
	}
	event.PID = a.standbys.ProxyOf(event.PID)
	now := time.Now()
	if retried := a.tracker.Record(event, now, a.relay.Tail); retried != nil {
		offer(a.retries, retried)
	}
	switch {
	case event.Kind == evidence.Launched:
		a.life.restart(now)
	case event.Kind == evidence.Signalling && event.Number != nil && *event.Number == int(syscall.SIGKILL) && a.inGracePeriod.Load():
		// It is killed when the pod's grace period is over.
		return "spare"
	case event.Kind == evidence.Signalling && a.standbys.RunnerOf(event.PID) != event.PID:
		return strconv.Itoa(a.standbys.RunnerOf(event.PID))
	}
	return ""
}
