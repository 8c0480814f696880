package storage

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// The standard check input, whose digests are published for every algorithm.
const (
	checkInput  = "123456789"
	checkSHA256 = "FeKw08M4keuw8e9gnsQZQgwg4yDOlMZfvIwzEkSOsiU="
	checkCRC32C = "4waSgw=="
)

func TestWebChecksumsAreVerified(t *testing.T) {
	for name, value := range map[string]string{
		"Repr-Digest":    "sha-512=:AAAA:, sha-256=:" + checkSHA256 + ":",
		"Content-Digest": "sha-256=:" + checkSHA256 + ":",
		"Content-MD5":    "JfnnlDI7RTiF9RgfG2JNCw==",
		"X-Goog-Hash":    "crc32c=" + checkCRC32C,
	} {
		r := newRig(t)
		r.failsForNow(r.serve(content("tampered!", name, value))+"/f", "wrong checksum")
		r.succeeds(r.serve(content(checkInput, name, value))+"/f", map[string]string{"f": checkInput})
	}
}

func TestWebFileResumesAndIsKept(t *testing.T) {
	r := newRig(t)
	address := r.serve(inject(content(digits, "ETag", `"1"`), "", pass, cutAfter(4))) + "/files/w.bin"
	r.succeeds(address, weights)
	r.equal("ranges", []string{"", "", "bytes=4-"}, r.headers("w.bin", "Range"))
	r.succeeds(address, weights)
	r.equal("kept", true, strings.Contains(r.log.String(), "files fetched: 0, already there: 1"))
}

func TestWebFileThatChangesIsNotSpliced(t *testing.T) {
	for _, honoursIfRange := range []bool{true, false} {
		r := newRig(t)
		old := func(w http.ResponseWriter, req *http.Request, _ http.HandlerFunc) {
			cutAfter(4)(w, req, content(strings.Repeat("-", len(digits)), "ETag", `"1"`))
		}
		r.succeeds(r.serve(inject(func(w http.ResponseWriter, req *http.Request) {
			if !honoursIfRange {
				req.Header.Del("If-Range")
			}
			content(digits, "ETag", `"2"`)(w, req)
		}, "", old, old))+"/w.bin", weights)
	}
}

func TestCutStreamOfUnknownSizeStartsOver(t *testing.T) {
	r := newRig(t)
	chunked := func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).Flush()
		_, _ = w.Write([]byte(digits))
	}
	r.succeeds(r.serve(inject(chunked, "", pass, cutAfter(4)))+"/w.bin", weights)
	r.equal("ranges", []string{"", "", ""}, r.headers("w.bin", "Range"))
}

func TestWebCredentialsStayHome(t *testing.T) {
	for user, want := range map[string]string{"": "Bearer " + secret, "me:" + secret + "@": "Basic bWU6dDBwLXMzY3IzdA=="} {
		r := newRig(t)
		t.Setenv("HTTPS_TOKEN", secret)
		elsewhere := r.serve(content(digits))
		home := r.serve(http.RedirectHandler(elsewhere+"/blob", http.StatusFound).ServeHTTP)
		r.succeeds(strings.Replace(home, "//", "//"+user, 1)+"/w.bin?signature="+secret, weights)
		r.equal("at home", []string{want, want}, r.headers("w.bin", "Authorization"))
		r.equal("elsewhere", []string{"", ""}, r.headers("blob", "Authorization"))
		r.equal("referer", []string{"", ""}, r.headers("blob", "Referer"))
	}
}

func TestOtherSourcesTokensAreNotSent(t *testing.T) {
	r := newRig(t)
	t.Setenv("ACCESS_TOKEN", secret)
	r.succeeds(r.serve(content(digits))+"/w.bin", weights)
	r.equal("sent", []string{"", ""}, r.headers("w.bin", "Authorization"))
}

func TestSignedRedirectStaysOutOfErrors(t *testing.T) {
	r := newRig(t)
	malformed := answer(http.StatusFound, "Location", "https://me:"+secret+"@127.0.0.1/%zz?signature="+secret)
	r.failsForNow(r.serve(inject(http.NotFound, "", times(maxAttempts, malformed)...))+"/f", "Location")
}

func TestUnsafeConnectionsFailAtOnce(t *testing.T) {
	r := newRig(t)
	plain := httptest.NewServer(content(digits))
	defer plain.Close()
	r.failsAtOnce(r.serve(http.RedirectHandler(plain.URL, http.StatusFound).ServeHTTP)+"/f", "not encrypted")
	r.failsAtOnce(strings.Replace(plain.URL, "http", "https", 1)+"/f", "check the port")
	looping := r.serve(http.RedirectHandler("/f", http.StatusFound).ServeHTTP) + "/f"
	r.failsAtOnce(looping, "redirects")
	t.Setenv("CA_CERTIFICATES", "")
	r.failsAtOnce(looping, "CA_CERTIFICATES")
}
