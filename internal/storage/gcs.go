package storage

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"slices"

	"cloud.google.com/go/compute/metadata"
	"github.com/minio/minio-go/v7"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/trainyard-dev/trainyard/internal/storage/uri"
)

var gcsTokenVars = []string{"GOOGLE_OAUTH_ACCESS_TOKEN"}

const gcsScope = "https://www.googleapis.com/auth/devstorage.read_only"

func newGCS(ctx context.Context, address uri.URI, transport http.RoundTripper, retry retrier) (source, error) {
	endpoint, err := envURL("https://storage.googleapis.com", "GCS_ENDPOINT")
	if err != nil {
		return nil, err
	}
	tokens, err := gcsTokens(ctx, transport)
	if err != nil {
		return nil, err
	}
	denied := "check that the account has the role roles/storage.objectViewer on the bucket"
	if tokens == nil {
		denied = "no credentials were given: put a key in the Secret as GOOGLE_APPLICATION_CREDENTIALS_JSON, " +
			"or set USE_METADATA_SERVER=true for Workload Identity"
	}
	return newBucket(address, endpoint, minio.Options{
		Transport:    gcsDialect{next: transport, tokens: tokens},
		BucketLookup: minio.BucketLookupPath,
		// Any region spares the lookup, which needs a right that readers lack.
		Region: "auto",
	}, retry, denied)
}

// gcsTokens returns nil for anonymous access.
func gcsTokens(ctx context.Context, transport http.RoundTripper) (oauth2.TokenSource, error) {
	useMetadata, err := useMetadataServer()
	if err != nil {
		return nil, err
	}
	if token := env(gcsTokenVars...); token != "" {
		return oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token}), nil
	}
	if name, key := lookupEnv("GOOGLE_APPLICATION_CREDENTIALS_JSON"); key != "" {
		return keyTokens(ctx, transport, name, []byte(key))
	}
	if name, path := lookupEnv("GOOGLE_APPLICATION_CREDENTIALS"); path != "" {
		key, err := os.ReadFile(path)
		if err != nil {
			// Not quoted: the usual mistake is to put the key itself here.
			return nil, permanentf("%s: names no readable file; to pass the key itself, use %[1]s_JSON", name)
		}
		return keyTokens(ctx, transport, name, key)
	}
	if useMetadata {
		return explainedTokens{google.ComputeTokenSource("", gcsScope), explainMetadata}, nil
	}
	return nil, nil
}

func keyTokens(ctx context.Context, transport http.RoundTripper, variable string, key []byte) (oauth2.TokenSource, error) {
	invalid := permanentf("%s: expected Google's JSON for a service_account, external_account or authorized_user", variable)
	var head struct {
		Type google.CredentialsType `json:"type"`
	}
	accepted := []google.CredentialsType{google.ServiceAccount, google.ExternalAccount, google.AuthorizedUser}
	if json.Unmarshal(key, &head) != nil || !slices.Contains(accepted, head.Type) {
		return nil, invalid
	}
	via := &issuer{next: transport, remedy: "check that the key in " + variable + " is whole and still valid"}
	ctx = context.WithValue(ctx, oauth2.HTTPClient, via.client())
	creds, err := google.CredentialsFromJSONWithType(ctx, key, head.Type, gcsScope)
	if err != nil {
		return nil, invalid
	}
	return explainedTokens{creds.TokenSource, via.explain}, nil
}

// gcsDialect bridges the ways in which Cloud Storage's XML API differs from S3.
// The bucket client follows no redirect, so the token reaches only the endpoint.
type gcsDialect struct {
	next   http.RoundTripper
	tokens oauth2.TokenSource
}

func (t gcsDialect) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	// Cloud Storage sends its hash unasked, and has no such header.
	req.Header.Del("X-Amz-Checksum-Mode")
	// Or an object stored gzipped is unpacked on the way, and fits neither size nor hash.
	if req.URL.RawQuery == "" {
		req.Header.Set("Accept-Encoding", "gzip")
	}
	if t.tokens != nil {
		token, err := t.tokens.Token()
		if err != nil {
			return nil, err
		}
		token.SetAuthHeader(req)
	}
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	resp.Header.Set("X-Amz-Checksum-Crc32c", headerMember(resp.Header, "X-Goog-Hash", "crc32c"))
	return resp, nil
}

type explainedTokens struct {
	oauth2.TokenSource
	explain func(error) error
}

func (s explainedTokens) Token() (*oauth2.Token, error) {
	token, err := s.TokenSource.Token()
	return token, s.explain(err)
}

// The metadata library uses a client of its own, so no issuer can watch it.
func explainMetadata(err error) error {
	_, unbound := errors.AsType[metadata.NotDefinedError](err)
	answer, answered := errors.AsType[*metadata.Error](err)
	if unbound || (answered && !isBusy(answer.Code)) {
		return permanentf("the metadata server refused to issue a token; bind the pod's service account to a Google identity")
	}
	return err
}
