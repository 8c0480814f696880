//go:build benchmark

package main

import (
	"io"
	"net"
)

// forwarder stands in for the headless Service: it is one address, at which an agent reaches whichever replica listens.
type forwarder struct {
	net.Listener
	replicas []string
}

// startForwarder serves until Close. The controller limits the connections that one address may have waiting for their
// review. Pods have an address each, so connections come from that many addresses of loopback, in turn.
func startForwarder(replicas []string, pods int) (*forwarder, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	f := &forwarder{listener, replicas}
	go func() {
		for pod := 0; ; pod = (pod + 1) % pods {
			agent, err := f.Accept()
			if err != nil {
				return
			}
			go f.forward(agent, net.IPv4(127, byte(1+pod>>16), byte(pod>>8), byte(pod)))
		}
	}()
	return f, nil
}

func (f *forwarder) forward(agent net.Conn, source net.IP) {
	defer agent.Close()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: source}}
	for _, address := range f.replicas {
		if replica, err := dialer.Dial("tcp", address); err == nil {
			go pass(replica, agent)
			pass(agent, replica)
			return
		}
	}
}

// pass hides from io.CopyBuffer that these are sockets, or it would hold a pipe's two file descriptors for each direction.
func pass(to, from net.Conn) {
	defer to.Close()
	_, _ = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, 4<<10))
}
