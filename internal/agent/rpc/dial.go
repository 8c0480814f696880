package rpc

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net"
	"time"

	"github.com/sourcegraph/jsonrpc2"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

// dialTimeout is short, because the address of a leader whose node has died stays in DNS, and takes its share of it.
const dialTimeout = 6 * time.Second

// Endpoint is where agents find the controller.
type Endpoint struct {
	// Address is HOST:PORT. The host may stand for several replicas, of which only the leader listens. Go's dialer tries each.
	Address string
	// Certificate is the controller's own, as DER in base64. No other is trusted.
	Certificate string
}

// Controller is an agent's end of a connection.
type Controller struct{ link link }

// Dial connects and says hello. The connection lasts until the context ends, and obey is called for each of the controller's orders.
func (e Endpoint) Dial(ctx context.Context, hello protocol.Hello, obey func(protocol.Orders)) (*Controller, error) {
	connection, err := e.dialTLS(ctx)
	if err != nil {
		return nil, err
	}
	c := &Controller{}
	c.link.start(ctx, connection, protocol.MaxOrdersBytes, func(request *jsonrpc2.Request) error {
		switch request.Method {
		case methodOrders:
			var orders protocol.Orders
			if err := decodeParams(request, &orders); err != nil {
				return err
			}
			obey(orders)
		case methodRefusal:
			refusal := &protocol.Refusal{}
			return cmp.Or(decodeParams(request, refusal), error(refusal))
		}
		// A later controller may have more to say.
		return nil
	})
	if err := c.link.rpc.Call(c.link.ctx, methodHello, hello, nil); err != nil {
		c.link.end(err)
		return nil, context.Cause(c.link.ctx)
	}
	return c, nil
}

func (e Endpoint) dialTLS(ctx context.Context) (*tls.Conn, error) {
	der, badText := base64.StdEncoding.DecodeString(e.Certificate)
	certificate, badCertificate := x509.ParseCertificate(der)
	if err := cmp.Or(badText, badCertificate); err != nil {
		return nil, fmt.Errorf("the controller's certificate: %w", err)
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	plain, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", e.Address)
	if err != nil {
		return nil, err
	}
	connection := tls.Client(plain, &tls.Config{RootCAs: trusted, ServerName: ServerName, MinVersion: tls.VersionTLS13})
	ctx, cancel := context.WithTimeout(ctx, maxSilence)
	defer cancel()
	if err := connection.HandshakeContext(ctx); err != nil {
		_ = plain.Close()
		return nil, err
	}
	return connection, nil
}

// Send takes a protocol.Report. If the connection has broken, its context tells.
func (c *Controller) Send(report any) { _ = c.link.rpc.Notify(c.link.ctx, methodReport, report) }

// Context ends with the connection. Its cause says why, and is a *protocol.Refusal if the controller has refused the agent.
func (c *Controller) Context() context.Context { return c.link.ctx }
