package storage

import (
	"fmt"
	"net/http"
	"sync"
)

// issuer carries the requests for short-lived credentials and remembers how
// the last one ended, because the libraries reduce that to text.
type issuer struct {
	next   http.RoundTripper
	remedy string

	mu      sync.Mutex
	asked   bool
	failure error
}

// client follows no redirect, which would send the proof of identity elsewhere.
func (i *issuer) client() *http.Client {
	return &http.Client{
		Transport:     i,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func (i *issuer) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := i.next.RoundTrip(req)
	i.mu.Lock()
	defer i.mu.Unlock()
	i.asked, i.failure = true, err
	if err == nil && resp.StatusCode >= http.StatusMultipleChoices {
		// The body is left out: it may quote the token that was refused.
		i.failure = permanentf("%s refused to issue credentials (%s); %s", req.URL.Host, statusText(resp.StatusCode), i.remedy)
	}
	return resp, err
}

func (i *issuer) explain(err error) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	switch {
	case err == nil:
		return nil
	case i.failure != nil:
		return fmt.Errorf("getting credentials: %w", i.failure)
	case !i.asked:
		// The fault is local: a malformed key, or a token file that is not there.
		return permanentf("getting credentials: %w; %s", err, i.remedy)
	}
	return fmt.Errorf("getting credentials: %w", err)
}
