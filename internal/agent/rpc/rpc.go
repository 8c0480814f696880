// Package rpc carries the agent's protocol as JSON-RPC 2.0 over one TLS connection, with a line for each message. The agent
// calls "hello". From then on it notifies the controller of each "report", and the controller notifies it of "orders", or of a "refusal"
// before it hangs up.
//
// A leader holds thousands of idle connections. gRPC would keep four goroutines for each, and much more heap.
package rpc

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log"
	"sync/atomic"
	"time"

	"github.com/sourcegraph/jsonrpc2"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

// ServerName is in the controller's certificate, whatever address the agents dial.
const ServerName = "trainyard-agents"

const (
	methodHello, methodReport   = "hello", "report"
	methodOrders, methodRefusal = "orders", "refusal"

	// maxSilence is how long either side waits to hear from the other. An agent asks for an answer every answerInterval.
	maxSilence, answerInterval = 15 * time.Second, 8 * time.Second
)

// link is one end of a connection.
type link struct {
	// ctx ends with the connection, and its cause says why.
	ctx    context.Context
	hangUp context.CancelCauseFunc
	rpc    *jsonrpc2.Conn

	connection *tls.Conn
	lines      *bufio.Reader
	maxBytes   atomic.Int64
	// ready is closed when rpc is set, which may be after its first read.
	ready chan struct{}
	// refuses means that the other side is told why a message of its can't be read.
	refuses bool
}

// start has handle called for each message, one at a time. An error from it ends the connection.
func (l *link) start(ctx context.Context, connection *tls.Conn, maxBytes int64, handle func(*jsonrpc2.Request) error) {
	l.ctx, l.hangUp = context.WithCancelCause(ctx)
	l.connection, l.lines, l.ready = connection, bufio.NewReaderSize(connection, 256), make(chan struct{})
	l.maxBytes.Store(maxBytes)
	// The library drops a response that answers no call, so a flood of those would meet no limit.
	refuseStrayResponse := jsonrpc2.OnRecv(func(request *jsonrpc2.Request, _ *jsonrpc2.Response) {
		if request == nil {
			l.end(protocol.Refuse(protocol.Invalid, "a message answers no call"))
		}
	})
	l.rpc = jsonrpc2.NewConn(l.ctx, l, handler(func(request *jsonrpc2.Request) {
		if err := handle(request); err != nil {
			l.end(err)
		}
	}), refuseStrayResponse, jsonrpc2.SetLogger(log.New(io.Discard, "", 0)))
	close(l.ready)
}

type handler func(*jsonrpc2.Request)

func (h handler) Handle(_ context.Context, _ *jsonrpc2.Conn, request *jsonrpc2.Request) { h(request) }

func (l *link) end(why error) {
	if refusal, isRefusal := errors.AsType[*protocol.Refusal](why); isRefusal && l.refuses && l.ctx.Err() == nil {
		// The connection ends either way.
		_ = l.rpc.Notify(l.ctx, methodRefusal, refusal)
	}
	l.hangUp(why)
}

// ReadObject implements jsonrpc2.ObjectStream. Unlike the library's own, it bounds a message and keeps no large buffer.
func (l *link) ReadObject(object any) error {
	<-l.ready
	err := errors.Join(l.ctx.Err(), l.connection.SetReadDeadline(time.Now().Add(maxSilence)))
	var line []byte
	for more := err == nil; more; {
		var part []byte
		part, err = l.lines.ReadSlice('\n')
		if line, more = append(line, part...), errors.Is(err, bufio.ErrBufferFull); int64(len(line)) > l.maxBytes.Load() {
			err, more = protocol.Refuse(protocol.TooLarge, "a message has more than %d bytes", l.maxBytes.Load()), false
		}
	}
	if err == nil {
		err = decode(line, object)
	}
	if err != nil {
		l.end(err)
	}
	return err
}

func decode(text []byte, object any) error {
	if err := json.Unmarshal(text, object); err != nil {
		return protocol.Refuse(protocol.Invalid, "a message can't be read: %v", err)
	}
	return nil
}

func decodeParams(request *jsonrpc2.Request, params any) error {
	if request.Params == nil {
		return protocol.Refuse(protocol.Invalid, "a message has no params")
	}
	return decode(*request.Params, params)
}

// WriteObject implements jsonrpc2.ObjectStream. The next read finds out that the connection has broken, and may still get a refusal.
func (l *link) WriteObject(object any) error {
	return errors.Join(l.connection.SetWriteDeadline(time.Now().Add(maxSilence)), json.NewEncoder(l.connection).Encode(object))
}

// Close implements jsonrpc2.ObjectStream. It skips TLS's farewell, which would wait for a peer that doesn't read.
func (l *link) Close() error { return l.connection.NetConn().Close() }
