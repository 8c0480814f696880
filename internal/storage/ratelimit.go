package storage

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// busyAsError turns "try later" answers into errors, which is the only way for
// their headers to get through minio-go to the retrier.
type busyAsError struct {
	next http.RoundTripper
	now  func() time.Time
}

func (t busyAsError) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if err != nil || resp.StatusCode < http.StatusBadRequest {
		return resp, err
	}
	pause := announcedPause(resp.Header, t.now())
	// GitHub, for one, answers 403 when its rate limit is reached.
	if limited := resp.StatusCode == http.StatusForbidden && pause > 0; !limited && !isBusy(resp.StatusCode) {
		return resp, nil
	}
	_ = resp.Body.Close()
	return nil, busyError{status: resp.StatusCode, pause: pause}
}

func isBusy(status int) bool {
	const proxyClosedRequest = 499 // nginx's own
	return status == http.StatusRequestTimeout || status == http.StatusTooEarly || status == http.StatusTooManyRequests ||
		(status >= proxyClosedRequest && status != http.StatusNotImplemented)
}

// passingCode matches the error codes that come with a 4xx status, and yet pass: throttling, an identity
// provider that the token service can't reach, a token that is about to be renewed, and a node's wrong clock.
var passingCode = regexp.MustCompile(`\b(Throttling(Exception)?|RequestThrottled|RequestLimitExceeded|TooManyRequestsException|SlowDown\w*|` +
	`RequestTimeout|RequestTimeTooSkewed|OperationAborted|IDPCommunicationError|InvalidIdentityToken|ExpiredToken(Exception)?|` +
	`rateLimitExceeded|temporarily_unavailable)\b`)

type busyError struct {
	status int
	// pause is how long the server has asked to be left alone, or zero.
	pause time.Duration
}

func (e busyError) Error() string { return "the server answered " + statusText(e.status) }

var (
	quotaSpent = regexp.MustCompile(`\b(?:r|remaining)\s*=\s*0\b`)
	quotaReset = regexp.MustCompile(`\b(?:t|reset)\s*=\s*(\d+)`)
)

// announcedPause returns the longest wait that the headers ask for.
func announcedPause(header http.Header, now time.Time) time.Duration {
	pause := seconds(header.Get("Retry-After"))
	if date, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		pause = max(date.Sub(now), 0)
	}

	// The Hub follows the IETF's draft: a list of quotas such as `"api";r=0;t=55`. Earlier drafts gave one
	// quota, as `remaining=0, reset=55` or in a header for each.
	var resets []string
	quotas := []string{strings.Join(header.Values("RateLimit"), ",")}
	if strings.Contains(quotas[0], ";") {
		quotas = strings.Split(quotas[0], ",")
	}
	for _, quota := range quotas {
		if reset := quotaReset.FindStringSubmatch(quota); reset != nil && quotaSpent.MatchString(quota) {
			resets = append(resets, reset[1])
		}
	}
	for _, prefix := range []string{"RateLimit-", "X-RateLimit-"} {
		if cmp.Or(header.Get(prefix+"Remaining"), "0") == "0" {
			resets = append(resets, header.Get(prefix+"Reset"))
		}
	}
	for _, reset := range resets {
		wait := seconds(reset)
		// No window is this long, so it is a time since 1970.
		if wait > 1e9*time.Second {
			wait = time.Unix(0, 0).Add(wait).Sub(now)
		}
		if reset != "" {
			// The server has rounded it, perhaps down.
			pause = max(pause, wait+time.Second)
		}
	}
	return pause
}

func seconds(text string) time.Duration {
	whole, _, _ := strings.Cut(text, ".")
	n, err := strconv.ParseUint(whole, 10, 32)
	if err != nil {
		return 0
	}
	return time.Duration(n) * time.Second
}
