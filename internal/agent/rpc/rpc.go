// Package rpc carries the agent's protocol over one gRPC stream. The messages are JSON, like the termination message
// and the progress that programs post, so there is no generated code.
package rpc

import (
	"encoding/json"

	"google.golang.org/grpc"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

const (
	// ServerName is in the controller's certificate, whatever address the agents dial.
	ServerName = "trainyard-agents"
	// TokenKey is the metadata in which an agent sends its token.
	TokenKey = "authorization"

	service, method = "trainyard.agent.v1.Controller", "Connect"
)

// ServerStream is the controller's end of a stream.
type ServerStream = grpc.BidiStreamingServer[protocol.Report, protocol.Orders]

// NewServer returns a server that calls handle for each stream.
func NewServer(handle func(ServerStream) error, options ...grpc.ServerOption) *grpc.Server {
	server := grpc.NewServer(append(options, grpc.ForceServerCodec(codec{}), grpc.MaxRecvMsgSize(protocol.MaxReportBytes))...)
	description := streamDescription
	description.Handler = func(_ any, stream grpc.ServerStream) error {
		return handle(&grpc.GenericServerStream[protocol.Report, protocol.Orders]{ServerStream: stream})
	}
	server.RegisterService(&grpc.ServiceDesc{ServiceName: service, Streams: []grpc.StreamDesc{description}}, nil)
	return server
}

var streamDescription = grpc.StreamDesc{StreamName: method, ClientStreams: true, ServerStreams: true}

type codec struct{}

func (codec) Marshal(message any) ([]byte, error)      { return json.Marshal(message) }
func (codec) Unmarshal(data []byte, message any) error { return json.Unmarshal(data, message) }
func (codec) Name() string                             { return "json" }
