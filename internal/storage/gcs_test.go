package storage

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
)

func issueToken(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, secret)
}

func TestGoogleHashIsVerifiedOnTheStoredBytes(t *testing.T) {
	r := newRig(t)
	objects := map[string]string{"good": checkInput, "bad": "tampered!"}
	t.Setenv("GCS_ENDPOINT", r.serve(store(objects, "X-Goog-Hash", "md5=AAAA", "X-Goog-Hash", "crc32c="+checkCRC32C)))
	r.succeeds("gs://data/good", map[string]string{"good": checkInput})
	r.equal("encoding", []string{"gzip"}, r.headers("good", "Accept-Encoding"))
	r.failsForNow("gs://data/bad", "CRC32C")
}

func TestGoogleTokenDoesNotFollowRedirect(t *testing.T) {
	r, s := newRig(t), listingSources["gs"]
	t.Setenv("GOOGLE_OAUTH_ACCESS_TOKEN", secret)
	elsewhere := r.serve(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	s.start(r, weights, "w.bin", answer(http.StatusTemporaryRedirect, "Location", elsewhere))
	r.failsAtOnce(s.address, "307")
	r.equal("token", []string{"Bearer " + secret}, r.headers("w.bin", "Authorization"))
}

func TestServiceAccountKey(t *testing.T) {
	r, s := newRig(t), listingSources["gs"]
	s.start(r, weights, "")
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	r.must(err)
	valid := string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(private)}))
	key := func(private string, tokens http.HandlerFunc) []byte {
		key, err := json.Marshal(map[string]string{"type": "service_account", "private_key": private, "token_uri": r.serve(tokens)})
		r.must(err)
		return key
	}

	path := filepath.Join(t.TempDir(), "key.json")
	r.must(os.WriteFile(path, key(valid, issueToken), 0o600))
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", path)
	r.succeeds(s.address, weights)
	r.equal("token", []string{"Bearer " + secret}, r.headers("w.bin", "Authorization"))

	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS_JSON", string(key(secret, issueToken)))
	r.failsAtOnce(s.address, "is whole and still valid")
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS_JSON", string(key(valid, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, secret, http.StatusBadRequest)
	})))
	r.failsAtOnce(s.address, "refused to issue credentials")
}

func TestWorkloadIdentityIsUsedOnlyOnRequest(t *testing.T) {
	r, s := newRig(t), listingSources["gs"]
	s.start(r, weights, "")
	server := httptest.NewServer(inject(issueToken, "", answer(http.StatusNotFound)))
	defer server.Close()
	// With this set, the library asks no other address.
	t.Setenv("GCE_METADATA_HOST", server.Listener.Addr().String())
	r.succeeds(s.address, weights)
	r.equal("token", []string{""}, r.headers("w.bin", "Authorization"))

	r.dir = t.TempDir()
	t.Setenv("USE_METADATA_SERVER", "true")
	r.failsAtOnce(s.address, "bind the pod's service account")
	r.succeeds(s.address, weights)
	r.equal("token", []string{"Bearer " + secret}, r.headers("w.bin", "Authorization"))
}
