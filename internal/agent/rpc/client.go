package rpc

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

const (
	// The delay between two tries to connect doubles up to maxRetryDelay. Up to as much again is added at random.
	firstRetryDelay, maxRetryDelay = 250 * time.Millisecond, 3 * time.Second
	// minReportSpacing keeps an agent well within the rate that the controller accepts.
	minReportSpacing = 250 * time.Millisecond
)

var errNotConnected = errors.New("not connected yet")

// Client keeps a connection to the controller open. Only Run and Flush wait for the network.
type Client struct {
	Endpoint Endpoint
	// Token returns the pod's current token.
	Token func() (string, error)
	// Pulse returns the fields that are in every report.
	Pulse func() protocol.Report
	// Obey is called for each message of the controller, and must not block.
	Obey func(protocol.Orders)

	mutex sync.Mutex
	// unsent is the news that the connection has not carried. lasting is the news that a new leader has to hear too.
	unsent, lasting protocol.Report
	// serial counts the news, and received is the last that the controller has confirmed.
	serial, received int64
	// connected is set once the controller has accepted the token. problem is why the last connection ended.
	connected bool
	problem   error
	// lost is when it was last connected.
	lost time.Time
	// changed is closed and replaced whenever any of these changes.
	changed chan struct{}
}

// update makes a change, and wakes whoever waits for one.
func (c *Client) update(change func()) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	change()
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

// check evaluates a condition, and returns a channel that is closed when it may have changed.
func (c *Client) check(condition func() bool) (bool, <-chan struct{}) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	return condition(), c.changed
}

// Send queues the pointer fields of a report, each in place of its last value. It returns a serial for HasArrived.
func (c *Client) Send(news protocol.Report) (serial int64) {
	c.update(func() {
		c.serial++
		serial = c.serial
		if news.Program != nil && news.Program.Runs() {
			// These were about an earlier start.
			c.unsent.Retried, c.lasting.Retried, c.lasting.Log = nil, nil, nil
		}
		overlay(&c.unsent, news)
		news.Stacks = nil
		overlay(&c.lasting, news)
	})
	return serial
}

func overlay(report *protocol.Report, news protocol.Report) {
	report.Retried, report.Progress = cmp.Or(news.Retried, report.Retried), cmp.Or(news.Progress, report.Progress)
	report.Program = cmp.Or(news.Program, report.Program)
	report.Stacks, report.Log = cmp.Or(news.Stacks, report.Stacks), cmp.Or(news.Log, report.Log)
}

// HasArrived reports whether a controller has confirmed the news of that serial.
func (c *Client) HasArrived(serial int64) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.received >= serial
}

// Problem says why the client is not connected. It is nil if it is.
func (c *Client) Problem() error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.connected {
		return nil
	}
	return cmp.Or(c.problem, errNotConnected)
}

// IsCutOff reports whether a try to connect has failed, and no connection has been up within that long.
func (c *Client) IsCutOff(within time.Duration) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.problem != nil && time.Since(c.lost) > within
}

// Flush waits until all news has arrived, unless the controller can't be reached.
func (c *Client) Flush(ctx context.Context) {
	for {
		done, changed := c.check(func() bool { return c.received >= c.serial || c.problem != nil })
		if done {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// Run connects, again and again, until the context ends.
func (c *Client) Run(ctx context.Context) {
	for delay := firstRetryDelay; ctx.Err() == nil; delay = min(2*delay, maxRetryDelay) {
		began := time.Now()
		err := c.converse(ctx)
		c.update(func() {
			if c.connected && time.Since(began) > maxRetryDelay {
				delay = firstRetryDelay
			}
			if c.connected {
				c.lost = time.Now()
			}
			c.connected, c.problem = false, err
		})
		pause(ctx, delay+rand.N(delay))
	}
}

// converse lasts as long as one connection, and returns why that ended.
func (c *Client) converse(ctx context.Context) error {
	token, err := c.Token()
	if err != nil {
		return err
	}
	controller, err := c.Endpoint.Dial(ctx, protocol.Hello{Version: protocol.Version, Token: token, Time: time.Now()}, func(orders protocol.Orders) {
		c.update(func() { c.received = max(c.received, orders.Received) })
		c.Obey(orders)
	})
	if err != nil {
		return err
	}
	ctx = controller.Context()
	c.update(func() {
		c.connected, c.problem = true, nil
		overlay(&c.unsent, c.lasting)
	})
	for sent, asked := int64(0), (time.Time{}); ctx.Err() == nil; c.awaitNextReport(ctx, sent) {
		report := c.Pulse()
		c.update(func() {
			overlay(&report, c.unsent)
			c.unsent = protocol.Report{}
			// An answer also shows that the controller is still there.
			if c.serial > sent || time.Since(asked) >= answerInterval {
				report.Serial, sent, asked = new(c.serial), c.serial, time.Now()
			}
		})
		controller.Send(report)
	}
	return context.Cause(ctx)
}

// awaitNextReport returns when there is news, or when it is time to report without any. A restart waits for news of the
// program, so that is sent at once.
func (c *Client) awaitNextReport(ctx context.Context, sent int64) {
	began := time.Now()
	due := time.NewTimer(protocol.ReportInterval)
	defer due.Stop()
	for {
		isUrgent, changed := c.check(func() bool {
			if c.serial > sent {
				due.Reset(minReportSpacing - time.Since(began))
			}
			return c.unsent.Program != nil
		})
		if isUrgent {
			return
		}
		select {
		case <-changed:
		case <-due.C:
			return
		case <-ctx.Done():
			return
		}
	}
}

func pause(ctx context.Context, duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
}
