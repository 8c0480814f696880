package agents

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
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
	connected = prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "trainyard_agents_connected", Help: "Agents that are connected to this replica."},
		func() float64 { return float64(streams.Load()) })
	refused = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "trainyard_agent_refusals_total", Help: "Connections of agents that the controller has refused or closed.",
	}, []string{"reason"})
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
	// No agent can be admitted until the pods are listed, so their time to reconnect starts only then.
	if _, err := s.cluster.Children.GetInformer(ctx, &corev1.Pod{}); err != nil && ctx.Err() == nil {
		return fmt.Errorf("listing the agents' pods: %w", err)
	}
	listener, err := net.Listen("tcp", s.options.BindAddress)
	if err != nil {
		return fmt.Errorf("--agent-bind-address: %w", err)
	}
	s.endpoint = plan.AgentEndpoint{Address: s.options.Address, Certificate: base64.StdEncoding.EncodeToString(certificate.Certificate[0])}
	s.since = time.Now()
	close(s.ready)

	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go limitHeadroom(ctx, streams.Load)
	go s.watchForSilence(ctx)
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true}
	for guarded := newGuardedListener(listener); ; {
		accepted, err := guarded.accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return nil
		case err != nil:
			// The process may be out of file descriptors for the moment.
			log.FromContext(ctx).Error(err, "Can't accept an agent's connection")
			time.Sleep(time.Second)
		default:
			go s.serve(ctx, accepted, config)
		}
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

// serve returns once an agent has been welcomed or refused.
func (s *Server) serve(ctx context.Context, accepted *connection, config *tls.Config) {
	peer, hello, err := rpc.Accept(ctx, tls.Server(accepted, config))
	if err != nil {
		noteRefusal(accepted, err)
		return
	}
	var clockOffset time.Duration
	if !hello.Time.IsZero() {
		clockOffset = time.Until(hello.Time)
	}
	who, err := s.authenticate(ctx, hello.Token, accepted.host)
	if err != nil {
		peer.Close(err)
		noteRefusal(accepted, err)
		return
	}
	accepted.trust()
	opened := &stream{identity: who, peer: peer, clockOffset: clockOffset}
	s.connect(opened)
	streams.Add(1)
	peer.AfterClose(func(why error) {
		streams.Add(-1)
		s.disconnect(opened, noteRefusal(accepted, why))
	})
	if version := hello.Version; version < 1 || version > protocol.Version {
		peer.Close(protocol.Refuse(protocol.UnknownVersion, "it speaks version %d, and this controller %d; restart the job", version, protocol.Version))
		return
	}
	limit := rate.NewLimiter(reportRate, reportBurst)
	peer.Welcome(func(report *protocol.Report) error {
		if !limit.Allow() {
			return protocol.Refuse(protocol.TooFrequent, "it sent more than %d reports a second", reportRate)
		}
		if err := report.Check(); err != nil {
			return protocol.Refuse(protocol.Invalid, "its report is invalid: %v", err)
		}
		s.record(opened, report, time.Now())
		if report.Serial != nil {
			opened.send(protocol.Orders{Received: *report.Serial})
		}
		return nil
	})
}

// noteRefusal counts and logs the end of a connection if that was a refusal, and then returns its message.
func noteRefusal(from *connection, why error) string {
	refusal, isRefusal := errors.AsType[*protocol.Refusal](why)
	if !isRefusal {
		return ""
	}
	message := plaintext.Line(refusal.Message, protocol.MaxErrorBytes)
	refused.WithLabelValues(string(refusal.Reason)).Inc()
	log.Log.V(1).Info("Refused an agent", "from", from.host, "why", message)
	return message
}
