package agents

import (
	"net"
	"testing"

	"github.com/samber/lo"
)

// queue is a listener whose connections all come from one address.
type queue struct {
	net.Listener
	left int
}

func (q *queue) Accept() (net.Conn, error) {
	if q.left--; q.left < 0 {
		return nil, net.ErrClosed
	}
	connection, _ := net.Pipe()
	return connection, nil
}

func TestAddressRunsOutOfConnectionsUnlessTheyProveTheirPods(t *testing.T) {
	const offered = 5000
	for _, trusted := range []bool{false, true} {
		listener, accepted := newGuardedListener(&queue{left: offered}), 0
		for c, err := listener.accept(); err == nil; c, err = listener.accept() {
			if accepted++; trusted {
				c.trust()
			}
		}
		if lo.Ternary(trusted, accepted != offered, accepted < strangerBurst || accepted > offered/2) {
			t.Errorf("with trusted=%v, %d were accepted", trusted, accepted)
		}
	}
}
