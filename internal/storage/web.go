package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

const maxRedirects = 10

// webClient makes the plain HTTP requests of hf:// and https://.
type webClient struct {
	client   *http.Client
	remedies remedies
}

func newWebClient(transport http.RoundTripper, home *url.URL, authorization string, advice remedies) (webClient, error) {
	if strings.ContainsAny(authorization, "\r\n") {
		return webClient{}, permanentf("the token has a line break in it; %s", advice.denied)
	}
	return webClient{remedies: advice, client: &http.Client{
		Transport: homeOnly{next: transport, home: home, authorization: authorization},
		CheckRedirect: func(req *http.Request, via []*http.Request) error {
			if len(via) > maxRedirects {
				return permanentf("more than %d redirects; use the file's direct address", maxRedirects)
			}
			// It would hand a presigned query to the next host.
			req.Header.Del("Referer")
			return nil
		},
	}}, nil
}

// homeOnly decides on the credential hop by hop, so that neither a redirect nor
// a paging link can carry it off. net/http's own rule lets subdomains and other
// ports have it.
type homeOnly struct {
	next          http.RoundTripper
	home          *url.URL
	authorization string
}

func (t homeOnly) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != "https" && req.URL.Scheme != t.home.Scheme {
		return nil, permanentf("the server leads on to %s://%s, which is not encrypted; use a source that stays on https", req.URL.Scheme, req.URL.Host)
	}
	if t.authorization != "" && origin(req.URL) == origin(t.home) {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", t.authorization)
	}
	return t.next.RoundTrip(req)
}

func origin(u *url.URL) [3]string {
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	return [3]string{u.Scheme, strings.ToLower(u.Hostname()), port}
}

// get returns a 200 response.
func (c webClient) get(ctx context.Context, address string) (*http.Response, error) {
	resp, err := c.send(ctx, rangeRequest{address: address})
	if err != nil || resp.StatusCode == http.StatusOK {
		return resp, err
	}
	_ = resp.Body.Close()
	return nil, c.refusal(resp)
}

func (c webClient) send(ctx context.Context, request rangeRequest) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, request.address, nil)
	if err != nil {
		return nil, permanentError{err}
	}
	req.Header.Set("User-Agent", "trainyard-initializer")
	request.setHeaders(req.Header)
	resp, err := c.client.Do(req)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		// The wrapper adds only the address, which may be signed.
		err = wrapped.Err
	}
	return resp, err
}

func (c webClient) refusal(resp *http.Response) error {
	return c.remedies.refusal(resp.StatusCode, resp.Header.Get("X-Error-Message"))
}

func startsAt(header http.Header, offset int64) bool {
	return strings.HasPrefix(header.Get("Content-Range"), fmt.Sprintf("bytes %d-", offset))
}

func bearer(token string) string {
	if token == "" {
		return ""
	}
	return "Bearer " + token
}
