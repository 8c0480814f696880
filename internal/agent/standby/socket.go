//go:build linux

package standby

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/trainyard-dev/trainyard/internal/recovery"
)

// A connection begins with one message, whose fields NUL characters separate:
//
//	begin PID KEY SCRIPT PYTHON VARIABLE...   from a process of the program. The answer is its standby's PID, or 0.
//	STATE PID REASON MESSAGE                  from a standby.
//
// A process that has got a standby keeps the connection. It either sends REASON MESSAGE, and starts cold. Or it sends "go",
// gets that back, and then waits for the standby's exit code.

const maxMessageBytes = 64 << 10

func (p *Pool) listen() error {
	// The pool runs what a message names, so only the agent's own user may send one. A container that the kubelet has
	// restarted finds its predecessor's folder.
	if err := errors.Join(os.RemoveAll(p.Folder), os.Mkdir(p.Folder, 0o700)); err != nil {
		return err
	}
	listener, err := net.Listen("unixpacket", filepath.Join(p.Folder, "pool.sock"))
	if err != nil {
		return err
	}
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				// The agent is out of file descriptors for the moment.
				time.Sleep(time.Second)
				continue
			}
			go func() {
				defer connection.Close()
				_ = recovery.Call(func() { p.serve(connection) })
			}()
		}
	}()
	return nil
}

func receive(connection net.Conn) []string {
	buffer := make([]byte, maxMessageBytes)
	size, _ := connection.Read(buffer)
	return strings.Split(string(buffer[:size]), "\x00")
}

func (p *Pool) serve(connection net.Conn) {
	fields := receive(connection)
	if len(fields) < 4 {
		return
	}
	pid, err := strconv.Atoi(fields[1])
	switch {
	case err != nil:
	case fields[0] != "begin":
		p.recordState(pid, state(fields[0]), fields[2], fields[3])
	case len(fields) >= 5:
		begun := &source{pid: pid, key: fields[2], script: fields[3], python: fields[4], env: fields[5:]}
		if offered := p.begin(begun); offered != nil {
			p.serveProxy(connection, begun, offered)
		} else {
			_, _ = fmt.Fprint(connection, 0)
		}
	}
}

func (p *Pool) recordState(pid int, told state, reason, problem string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, s := range p.standbys {
		if s.pid == pid {
			if s.state, s.since = told, time.Now(); told == failed {
				s.source.fail(reason, problem)
			}
		}
	}
}

// begin takes in a new process, and returns the standby that is its own from now on, or nil.
func (p *Pool) begin(begun *source) *standby {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	begun.start = p.start
	// It may have replaced itself with another Python.
	p.sources = append(slices.DeleteFunc(p.sources, func(s *source) bool { return s.pid == begun.pid }), begun)
	i := slices.IndexFunc(p.standbys, func(s *standby) bool { return s.source.key == begun.key && s.state == ready })
	if i < 0 {
		if slices.ContainsFunc(p.standbys, func(s *standby) bool { return s.source.key == begun.key && s.source.start < p.start }) {
			p.noteCold(begun, "NotReady", "its standby was not ready yet")
		}
		return nil
	}
	offered := p.standbys[i]
	p.standbys = slices.Delete(p.standbys, i, i+1)
	p.Adopt(offered.pid, begun.pid)
	return offered
}

// serveProxy ties the lives of a proxy and its standby together.
func (p *Pool) serveProxy(connection net.Conn, proxy *source, s *standby) {
	defer func() {
		select {
		case <-s.ended:
		default:
			// Its children are left, as they would be if the proxy were their parent.
			_ = syscall.Kill(s.pid, syscall.SIGKILL)
		}
	}()
	_, _ = fmt.Fprint(connection, s.pid)
	if !p.recordAnswer(proxy, s, receive(connection)) {
		return
	}
	_, _ = fmt.Fprint(connection, "go")
	go func() {
		<-s.ended
		_, _ = fmt.Fprint(connection, s.exitCode())
		// By then the evidence of its end has been read, and its process ID may pass on to another.
		time.Sleep(time.Minute)
		p.mutex.Lock()
		defer p.mutex.Unlock()
		if p.proxies[s.pid] == proxy.pid {
			delete(p.proxies, s.pid)
		}
	}()
	receive(connection)
}

// recordAnswer reports whether the standby takes over.
func (p *Pool) recordAnswer(proxy *source, s *standby, answer []string) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	switch {
	case proxy.start != p.start:
	case len(answer) == 2:
		p.noteCold(proxy, answer[0], answer[1])
	case answer[0] == "go":
		p.proxies[s.pid], proxy.isWarm = proxy.pid, true
	}
	return proxy.isWarm
}
