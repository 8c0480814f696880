package agents

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/agent/rpc"
	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/internal/plaintext"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// An agent sends at most four reports a second. The burst allows for those that a pause of the controller has piled up.
const reportRate, reportBurst = 10, 50

var (
	streams   atomic.Int64
	connected = prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "trainyard_agents_connected", Help: "Agents that have a stream to this replica."},
		func() float64 { return float64(streams.Load()) })
	refused = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "trainyard_agent_refusals_total", Help: "Streams of agents that were refused or closed, by gRPC's status code.",
	}, []string{"code"})
)

func init() { metrics.Registry.MustRegister(connected, refused) }

// Options configures the endpoint.
type Options struct {
	// Namespace is Trainyard's own.
	Namespace string
	// BindAddress is the HOST:PORT to listen on, or empty to serve no agents. Address is the one that pods are given.
	BindAddress, Address string
}

// Server is the agents' endpoint. As a manager.Runnable it starts when this replica becomes the leader.
type Server struct {
	Store
	options Options
	cluster *kube.Cluster
	reviews chan struct{}
	// connects limits how often a token is reviewed in a pod's name.
	connects allowances

	// ready is closed when endpoint and since are set.
	ready    chan struct{}
	endpoint plan.AgentEndpoint
	since    time.Time
}

// NewServer returns a Server that enqueues a job when its agents have news.
func NewServer(cluster *kube.Cluster, options Options, enqueue func(client.ObjectKey, time.Duration)) *Server {
	return &Server{
		Store:   Store{enqueue: enqueue, jobs: map[client.ObjectKey]*job{}},
		options: options, cluster: cluster, reviews: make(chan struct{}, maxReviews), ready: make(chan struct{}),
		connects: newAllowances(connectRate, connectBurst),
	}
}

// Start serves until the context ends.
func (s *Server) Start(ctx context.Context) error {
	if s.options.BindAddress == "" {
		close(s.ready)
		return nil
	}
	certificate, err := ensureCertificate(ctx, s.cluster, s.options.Namespace)
	if err != nil {
		return fmt.Errorf("the certificate for agents: %w", err)
	}
	listener, err := net.Listen("tcp", s.options.BindAddress)
	if err != nil {
		return fmt.Errorf("--agent-bind-address: %w", err)
	}
	s.endpoint = plan.AgentEndpoint{Address: s.options.Address, Certificate: base64.StdEncoding.EncodeToString(certificate.Certificate[0])}
	s.since = time.Now()
	close(s.ready)

	server := rpc.NewServer(s.serve, serverOptions(certificate)...)
	context.AfterFunc(ctx, server.Stop)
	go limitHeadroom(ctx, streams.Load)
	if err := server.Serve(newGuardedListener(listener)); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

func serverOptions(certificate tls.Certificate) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true})),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: rpc.PingInterval, Timeout: rpc.PingInterval}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: rpc.PingInterval / 2}),
		grpc.MaxConcurrentStreams(1), grpc.MaxHeaderListSize(16 << 10),
		// Thousands of connections are nearly idle, so none keeps a buffer of its own.
		grpc.ReadBufferSize(0), grpc.HeaderTableSize(0), grpc.StaticStreamWindowSize(64 << 10), grpc.StaticConnWindowSize(64 << 10),
	}
}

// Endpoint returns what a new attempt's agents need to connect.
func (s *Server) Endpoint(ctx context.Context) (plan.AgentEndpoint, error) {
	select {
	case <-s.ready:
		return s.endpoint, nil
	case <-ctx.Done():
		return plan.AgentEndpoint{}, ctx.Err()
	}
}

// Observe returns what the agents of a job's pods have reported.
func (s *Server) Observe(ctx context.Context, key client.ObjectKey, uid types.UID, pods []*observed.Pod, now time.Time) (observed.Agents, error) {
	endpoint, err := s.Endpoint(ctx)
	if err != nil {
		return observed.Agents{}, err
	}
	seen := s.reports(key, uid, pods, now)
	seen.Address, seen.Since = endpoint.Address, s.since
	return seen, nil
}

// serve lasts as long as one stream. The agent hears the error.
func (s *Server) serve(wire rpc.ServerStream) (err error) {
	connection := connectionOf(wire.Context())
	defer func() {
		connection.closeSoon()
		if err != nil {
			refused.WithLabelValues(status.Code(err).String()).Inc()
			log.Log.V(1).Info("Refused an agent", "from", connection.RemoteAddr().String(), "why", err.Error())
		}
	}()
	if connection.hadStream.Swap(true) {
		return status.Error(codes.ResourceExhausted, "a connection carries only one stream")
	}
	who, err := s.authenticate(wire.Context())
	if err != nil {
		return err
	}
	connection.trust()
	opened := &stream{identity: who, wire: wire, connection: connection}
	s.connect(opened)
	streams.Add(1)
	defer streams.Add(-1)

	err = s.receive(opened)
	refusal := ""
	if err != nil {
		refusal = plaintext.Line(status.Convert(err).Message(), protocol.MaxErrorBytes)
	}
	s.disconnect(opened, refusal)
	return err
}

// receive returns nil if it was the agent, or the network, that ended the stream.
func (s *Server) receive(from *stream) error {
	limit := rate.NewLimiter(reportRate, reportBurst)
	for {
		report, err := from.wire.Recv()
		switch code := status.Code(err); {
		case errors.Is(err, io.EOF) || code == codes.Canceled || code == codes.Unavailable:
			return nil
		case err != nil:
			return err
		case report.Version > protocol.Version:
			return status.Errorf(codes.FailedPrecondition, "it speaks version %d, and this controller only %d; restart the job", report.Version, protocol.Version)
		case !limit.Allow():
			return status.Errorf(codes.ResourceExhausted, "it sent more than %d reports a second", reportRate)
		}
		if err := report.Check(); err != nil {
			return status.Errorf(codes.InvalidArgument, "its report is invalid: %v", err)
		}
		s.record(from, report, time.Now())
		if report.Serial != 0 {
			from.send(protocol.Orders{Received: report.Serial})
		}
	}
}

// stream is one agent's connection. Its methods do nothing on a nil stream.
type stream struct {
	identity
	wire       rpc.ServerStream
	connection *connection

	mutex sync.Mutex
	// unsent gathers orders while earlier ones are being sent, so an agent that doesn't read holds up nothing.
	unsent  protocol.Orders
	sending bool
}

func (s *stream) send(orders protocol.Orders) {
	if s == nil {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.unsent = protocol.Orders{
		Received: cmp.Or(orders.Received, s.unsent.Received), TakeStacks: orders.TakeStacks || s.unsent.TakeStacks, Fail: cmp.Or(orders.Fail, s.unsent.Fail),
	}
	if !s.sending {
		s.sending = true
		go s.sendUnsent()
	}
}

func (s *stream) sendUnsent() {
	for {
		s.mutex.Lock()
		orders := s.unsent
		s.unsent, s.sending = protocol.Orders{}, orders != protocol.Orders{}
		s.mutex.Unlock()
		// After an error the stream is over, and sending stays set.
		if orders == (protocol.Orders{}) || s.wire.Send(&orders) != nil {
			return
		}
	}
}

func (s *stream) close() {
	if s != nil {
		_ = s.connection.Close()
	}
}
