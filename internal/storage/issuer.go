package storage

import (
	"fmt"
	"io"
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
		i.failure = i.refusal(req.URL.Host, resp)
	}
	return resp, err
}

// refusal takes only the error's code from the body, which may quote the token that was refused.
func (i *issuer) refusal(host string, resp *http.Response) error {
	// A body that can't be read has no code.
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10))
	if code := passingCode.Find(body); code != nil {
		return fmt.Errorf("%s issues no credentials for now (%s %s); if that lasts, %s", host, statusText(resp.StatusCode), code, i.remedy)
	}
	return permanentf("%s refused to issue credentials (%s); %s", host, statusText(resp.StatusCode), i.remedy)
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
