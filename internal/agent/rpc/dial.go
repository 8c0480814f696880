package rpc

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

// PingInterval is how often an agent makes sure that a silent controller is still there. It is the least that gRPC allows.
const PingInterval = 10 * time.Second

// Endpoint is where agents find the controller.
type Endpoint struct {
	// Address is HOST:PORT. The host may stand for several replicas, of which only the leader listens.
	Address string
	// Certificate is the controller's own, as DER in base64. No other is trusted.
	Certificate string
}

// ClientStream is the agent's end of a stream.
type ClientStream = grpc.BidiStreamingClient[protocol.Report, protocol.Orders]

// Dial opens a stream, on a connection of its own that lasts until the context ends.
func (e Endpoint) Dial(ctx context.Context, token string) (ClientStream, error) {
	der, err := base64.StdEncoding.DecodeString(e.Certificate)
	if err != nil {
		return nil, fmt.Errorf("the controller's certificate: %w", err)
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, fmt.Errorf("the controller's certificate: %w", err)
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	// With "passthrough", Go's dialer looks the name up afresh and tries each of its addresses.
	connection, err := grpc.NewClient("passthrough:///"+e.Address,
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: trusted, ServerName: ServerName, MinVersion: tls.VersionTLS13})),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: PingInterval, Timeout: PingInterval / 2}),
		// The container's proxy settings are for its program.
		grpc.WithNoProxy(),
		grpc.WithContextDialer(dial),
		grpc.WithReadBufferSize(0), grpc.WithStaticStreamWindowSize(64<<10), grpc.WithStaticConnWindowSize(64<<10),
	)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = connection.Close() })
	stream, err := connection.NewStream(metadata.AppendToOutgoingContext(ctx, TokenKey, token), &streamDescription, "/"+service+"/"+method, grpc.ForceCodec(codec{}))
	if err != nil {
		return nil, err
	}
	return &grpc.GenericClientStream[protocol.Report, protocol.Orders]{ClientStream: stream}, nil
}

// dial gives up soon. The address of a leader whose node has died stays in DNS, and takes its share of this time.
func dial(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: 6 * time.Second}).DialContext(ctx, "tcp", address)
}
