package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"sync/atomic"

	"github.com/sourcegraph/jsonrpc2"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

// Agent is the controller's end of a connection.
type Agent struct {
	link    link
	helloID jsonrpc2.ID
	receive atomic.Pointer[func(*protocol.Report) error]
}

// Accept waits for an agent's hello. The caller then has to Welcome the agent, or to Close the connection. So does the end of the context.
func Accept(ctx context.Context, connection *tls.Conn) (*Agent, protocol.Hello, error) {
	// The handshake takes a large stack, which the goroutine that reads would keep.
	if err := connection.HandshakeContext(ctx); err != nil {
		return nil, protocol.Hello{}, errors.Join(err, connection.NetConn().Close())
	}
	a, greeted, saidHello := &Agent{link: link{refuses: true}}, make(chan *protocol.Hello, 1), false
	a.link.start(ctx, connection, protocol.MaxHelloBytes, func(request *jsonrpc2.Request) error {
		switch receive := a.receive.Load(); {
		case request.Method == methodHello && !saidHello:
			saidHello, a.helloID = true, request.ID
			hello := &protocol.Hello{}
			if err := decodeParams(request, hello); err != nil {
				return err
			}
			greeted <- hello
			return nil
		case request.Method == methodReport && receive != nil:
			report := &protocol.Report{}
			if err := decodeParams(request, report); err != nil {
				return err
			}
			return (*receive)(report)
		}
		return protocol.Refuse(protocol.Invalid, "a message came out of turn")
	})
	select {
	case hello := <-greeted:
		return a, *hello, nil
	case <-a.link.ctx.Done():
		return nil, protocol.Hello{}, context.Cause(a.link.ctx)
	}
}

// Welcome answers the hello, and has receive called for each report. An error from that closes the connection.
func (a *Agent) Welcome(receive func(*protocol.Report) error) {
	a.receive.Store(&receive)
	a.link.maxBytes.Store(protocol.MaxReportBytes)
	if err := a.link.rpc.Reply(a.link.ctx, a.helloID, struct{}{}); err != nil {
		a.Close(err)
	}
}

// Send waits for the network.
func (a *Agent) Send(orders protocol.Orders) error {
	return a.link.rpc.Notify(a.link.ctx, methodOrders, orders)
}

// Close ends the connection. If the reason is a *protocol.Refusal, it first tells the agent, and so waits for the network.
func (a *Agent) Close(why error) { a.link.end(why) }

// AfterClose calls a function, with the reason, once the connection has ended.
func (a *Agent) AfterClose(closed func(why error)) {
	context.AfterFunc(a.link.ctx, func() { closed(context.Cause(a.link.ctx)) })
}
