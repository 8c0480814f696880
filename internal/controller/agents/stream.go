package agents

import (
	"cmp"
	"net"
	"sync"
	"time"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/agent/rpc"
)

// stream is the connection of an agent that has proved its pod. Its methods never wait for the network, and do nothing on a nil stream.
type stream struct {
	identity
	peer *rpc.Agent
	// clockOffset is how far its node's clock is ahead.
	clockOffset time.Duration
	// given is guarded by the Store's mutex.
	given given

	mutex sync.Mutex
	// unsent gathers orders while earlier ones are being sent, so an agent that doesn't read costs no more memory.
	unsent  *protocol.Orders
	sending bool
}

func (s *stream) send(orders protocol.Orders) {
	if s == nil {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.unsent = new(cmp.Or(s.unsent, &protocol.Orders{}).Then(orders))
	if !s.sending {
		s.sending = true
		go s.sendUnsent()
	}
}

func (s *stream) sendUnsent() {
	for {
		s.mutex.Lock()
		orders := s.unsent
		s.unsent, s.sending = nil, orders != nil
		s.mutex.Unlock()
		if orders == nil {
			return
		}
		if err := s.peer.Send(*orders); err != nil {
			s.peer.Close(err)
		}
	}
}

func (s *stream) close() {
	if s != nil {
		s.peer.Close(net.ErrClosed)
	}
}
