package storage

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

// noSuchHost is a name server that knows no name. It answers in the process, so no query leaves it.
func noSuchHost(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	go func() {
		defer server.Close()
		var length uint16
		if binary.Read(server, binary.BigEndian, &length) != nil {
			return
		}
		message := make([]byte, length)
		if _, err := io.ReadFull(server, message); err != nil {
			return
		}
		// With these flags, a query is its own answer: NXDOMAIN.
		message[2], message[3] = 0x81, 0x83
		_, _ = server.Write(append(binary.BigEndian.AppendUint16(nil, length), message...))
	}()
	return client, nil
}

func TestNameThatDoesNotResolveYetIsRetried(t *testing.T) {
	system := net.DefaultResolver
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: noSuchHost}
	t.Cleanup(func() { net.DefaultResolver = system })
	forEachSource(t, func(r *rig, s listingSource) {
		r.Setenv(s.endpoint, "http://store.invalid:9000")
		r.failsForNow(s.address, "check the host name")
		r.equal("waits", maxAttempts-1, len(r.waits))
	})
}

func errorBody(status int, body string) fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func TestThrottledTokenServiceIsAskedAgain(t *testing.T) {
	for _, code := range []string{"Throttling", "RequestLimitExceeded", "IDPCommunicationError", "InvalidIdentityToken", "ExpiredTokenException"} {
		t.Run(code, func(t *testing.T) {
			r, token := newRig(t), filepath.Join(t.TempDir(), "token")
			listingSources["s3"].start(r, weights, "")
			refusals := make(chan fault, 1)
			refusals <- errorBody(http.StatusBadRequest, "<ErrorResponse><Error><Code>"+code+"</Code><Message>"+secret+"</Message></Error></ErrorResponse>")
			t.Setenv("AWS_ENDPOINT_URL_STS", r.serve(func(w http.ResponseWriter, req *http.Request) {
				select {
				case refuse := <-refusals:
					refuse(w, req, nil)
				default:
					securityTokenService(w, req)
				}
			}))
			t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", token)
			r.must(os.WriteFile(token, []byte(secret), 0o600))
			r.succeeds("s3://data", weights)
			r.equal("waits", 1, len(r.waits))
		})
	}
}

func TestPassingRefusalsOfABucketAreRetried(t *testing.T) {
	for code, status := range map[string]int{
		"SlowDown": 400, "RequestTimeout": 400, "ExpiredToken": 400, "RequestTimeTooSkewed": 403, "OperationAborted": 409, "": 499,
	} {
		t.Run(code, func(t *testing.T) {
			r, s := newRig(t), listingSources["s3"]
			s.start(r, weights, "w.bin", errorBody(status, "<Error><Code>"+code+"</Code></Error>"))
			r.succeeds(s.address, weights)
		})
	}
}

func TestObjectDeletedAfterTheListingEndsOnlyThisRun(t *testing.T) {
	r, s := newRig(t), listingSources["s3"]
	s.start(r, weights, "w.bin", errorBody(http.StatusNotFound, "<Error><Code>NoSuchKey</Code></Error>"))
	r.failsForNow(s.address, "deleted since")
	r.equal("waits", 0, len(r.waits))
}

func TestListingThatEndsEarlyIsAskedForAgain(t *testing.T) {
	r, s := newRig(t), listingSources["hf"]
	s.start(r, weights, "/tree/", errorBody(http.StatusOK, `[{"type": "fi`))
	r.succeeds(s.address, weights)
}

// rateLimit refuses every request until the time is up, and says so in the headers.
func (r *rig) rateLimit(window time.Duration, status int, announce func(secondsLeft int) []string) fault {
	return func(w http.ResponseWriter, req *http.Request, next http.HandlerFunc) {
		if left := epoch.Add(window).Sub(r.now()); left > 0 {
			answer(status, announce(int(left.Seconds()))...)(w, req, next)
			return
		}
		next(w, req)
	}
}

func TestAnnouncedRateLimitIsWaitedOut(t *testing.T) {
	header := func(name, format string) func(int) []string {
		return func(left int) []string { return []string{name, fmt.Sprintf(format, left)} }
	}
	for name, test := range map[string]struct {
		window   time.Duration
		status   int
		announce func(int) []string
	}{
		"the Hub":          {5 * time.Minute, 429, header("RateLimit", `"resolvers";r=0;t=%d`)},
		"several policies": {5 * time.Minute, 429, header("RateLimit", `"day";r=70;t=80000, "burst";t=%d;r=0`)},
		"an earlier draft": {5 * time.Minute, 429, header("RateLimit", "limit=10, remaining=0, reset=%d")},
		"its own header":   {5 * time.Minute, 429, header("RateLimit-Reset", "%d")},
		"a 403 that waits": {5 * time.Minute, 403, header("Retry-After", "%d")},
		"GitHub": {time.Hour, 403, func(int) []string {
			return []string{"X-RateLimit-Remaining", "0", "X-RateLimit-Reset", strconv.FormatInt(epoch.Add(time.Hour).Unix(), 10)}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			forEachSource(t, func(r *rig, s listingSource) {
				s.start(r, weights, "w.bin", times(2*maxAttempts, r.rateLimit(test.window, test.status, test.announce))...)
				r.succeeds(s.address, weights)
				r.equal("waits", 1, len(r.waits))
				r.equal("no longer than needed", true, r.waits[0] <= test.window+time.Second)
			})
		})
	}
}

func TestAnnouncedWaitsAreBoundedByTimeAndNotByCount(t *testing.T) {
	r, s := newRig(t), listingSources["hf"]
	// Other users of the same address can use up one window after another.
	spent := answer(http.StatusTooManyRequests, "RateLimit", `"api";r=0;t=300`)
	s.start(r, weights, "/tree/", times(maxAttempts+2, spent)...)
	r.succeeds(s.address, weights)
	s.start(r, weights, "/tree/", times(100, spent)...)
	r.failsForNow(s.address, "pause")
}

func TestDenialWithQuotaLeftIsFinal(t *testing.T) {
	r, s := newRig(t), listingSources["hf"]
	s.start(r, weights, "w.bin", answer(http.StatusForbidden, "RateLimit", `"api";r=499;t=200`, "X-RateLimit-Remaining", "59", "X-RateLimit-Reset", "200"))
	r.failsAtOnce(s.address, "access denied")
}
