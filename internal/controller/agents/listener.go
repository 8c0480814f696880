package agents

import (
	"net"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/lru"
)

const (
	// An address may open strangerRate connections a second that never prove their pod, after a burst. That bounds the TLS
	// handshakes that anyone in the cluster can ask for. Many agents may share an address, so one that is trusted is given back.
	strangerRate, strangerBurst = 5, 200
	// untrustedLifetime is how long a connection gets to prove its pod.
	untrustedLifetime = 10 * time.Second
	// A connection is read at most this fast, after a burst of a few of the largest reports.
	bytesPerSecond, bytesBurst = 256 << 10, 1 << 20
)

// allowances holds a rate limit for each of the keys that were used last.
type allowances struct {
	limiters *lru.Cache
	rate     rate.Limit
	burst    int
}

func newAllowances(perSecond rate.Limit, burst int) allowances {
	return allowances{lru.New(4096), perSecond, burst}
}

func (a allowances) of(key string) *rate.Limiter {
	limiter, known := a.limiters.Get(key)
	if !known {
		limiter = rate.NewLimiter(a.rate, a.burst)
		a.limiters.Add(key, limiter)
	}
	return limiter.(*rate.Limiter)
}

// guardedListener bounds what each peer can cost.
type guardedListener struct {
	net.Listener
	strangers allowances
}

func newGuardedListener(listener net.Listener) guardedListener {
	return guardedListener{listener, newAllowances(strangerRate, strangerBurst)}
}

func (l guardedListener) accept() (*connection, error) {
	for {
		accepted, err := l.Accept()
		if err != nil {
			return nil, err
		}
		host, _, _ := net.SplitHostPort(accepted.RemoteAddr().String())
		c := &connection{Conn: accepted, host: host, allowance: l.strangers.of(host), reads: rate.NewLimiter(bytesPerSecond, bytesBurst)}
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
	host             string
	allowance, reads *rate.Limiter
	expiry           *time.Timer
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
