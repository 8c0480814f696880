package agents

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/peer"
	"k8s.io/utils/lru"
)

const (
	// An address may open strangerRate connections a second that never prove their pod, after a burst. That bounds the TLS
	// handshakes that anyone in the cluster can ask for. Many agents may share an address, so one that is trusted is given back.
	strangerRate, strangerBurst = 5, 200
	rememberedAddresses         = 4096
	// untrustedLifetime is how long a connection gets to prove its pod.
	untrustedLifetime = 10 * time.Second
	// A connection is read at most this fast, after a burst of a few of the largest reports.
	bytesPerSecond, bytesBurst = 256 << 10, 1 << 20
)

// guardedListener bounds what each peer can cost.
type guardedListener struct {
	net.Listener
	// allowances holds a *rate.Limiter for each address.
	allowances *lru.Cache
}

func newGuardedListener(listener net.Listener) net.Listener {
	return guardedListener{listener, lru.New(rememberedAddresses)}
}

func (l guardedListener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		host, _, _ := net.SplitHostPort(accepted.RemoteAddr().String())
		allowance, known := l.allowances.Get(host)
		if !known {
			allowance = rate.NewLimiter(strangerRate, strangerBurst)
			l.allowances.Add(host, allowance)
		}
		c := &connection{Conn: accepted, allowance: allowance.(*rate.Limiter), reads: rate.NewLimiter(bytesPerSecond, bytesBurst)}
		if c.allowance.Allow() {
			c.expiry = time.AfterFunc(untrustedLifetime, func() { _ = accepted.Close() })
			return c, nil
		}
		_ = accepted.Close()
	}
}

// connection is closed after untrustedLifetime, unless it is trusted by then.
type connection struct {
	net.Conn
	allowance, reads *rate.Limiter
	expiry           *time.Timer
	hadStream        atomic.Bool
	closing          sync.Once
}

func (c *connection) Read(buffer []byte) (int, error) {
	count, err := c.Conn.Read(buffer)
	time.Sleep(c.reads.ReserveN(time.Now(), min(count, bytesBurst)).Delay())
	return count, err
}

func (c *connection) trust() {
	c.expiry.Stop()
	c.allowance.AllowN(time.Now(), -1)
}

// closeSoon leaves gRPC the time to tell the agent why its stream has ended.
func (c *connection) closeSoon() { c.closing.Do(func() { c.expiry.Reset(time.Second) }) }

// RemoteAddr is all that gRPC passes from a connection to its streams, so it carries the connection.
func (c *connection) RemoteAddr() net.Addr { return remoteAddr{c.Conn.RemoteAddr(), c} }

type remoteAddr struct {
	net.Addr
	connection *connection
}

func connectionOf(ctx context.Context) *connection {
	from, _ := peer.FromContext(ctx)
	return from.Addr.(remoteAddr).connection
}
