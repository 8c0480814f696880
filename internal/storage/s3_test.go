package storage

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestKeyIsAnObjectOrAFolder(t *testing.T) {
	objects := map[string]string{"set/": "", "set/a": "", "set/a/x": "x", "set2/y": "y", "set2/none": ""}
	for key, want := range map[string]map[string]string{
		"set":       {"a/x": "x"},
		"set/":      {"a/x": "x"},
		"set/a":     {"x": "x"},
		"set2/y":    {"y": "y"},
		"set2/none": {"none": ""},
	} {
		r := newRig(t)
		listingSources["s3"].start(r, objects, "")
		r.succeeds("s3://data/"+key, want)
	}
}

func TestOneObjectNeedsNoRightToList(t *testing.T) {
	r := newRig(t)
	listingSources["s3"].start(r, weights, "?", times(9, answer(http.StatusForbidden))...)
	r.succeeds("s3://data/w.bin", weights)
}

func TestObjectChecksumsAreVerified(t *testing.T) {
	for name, value := range map[string]string{
		"Sha256": checkSHA256, "Sha1": "98O8HYCOBHMq32eZZczDTKeuNEE=", "Crc32": "y/Q5Jg==", "Crc32c": checkCRC32C, "Crc64nvme": "rosUhgp5mIg=",
	} {
		r := newRig(t)
		t.Setenv("ENDPOINT", r.serve(store(map[string]string{"good": checkInput, "bad": "tampered!"}, "X-Amz-Checksum-"+name, value)))
		r.succeeds("s3://data/good", map[string]string{"good": checkInput})
		r.equal("mode", []string{"ENABLED"}, r.headers("good", "X-Amz-Checksum-Mode"))
		r.failsForNow("s3://data/bad", "wrong checksum")
	}
}

func TestObjectWithoutUsableChecksumIsKeptByItsTime(t *testing.T) {
	notMD5 := strings.Repeat("0", 32)
	for _, header := range [][]string{
		{"ETag", notMD5 + "-3", "X-Amz-Checksum-Crc32", "AAAAAA==-3"},
		{"ETag", notMD5 + "-3", "X-Amz-Checksum-Crc32", "AAAAAA==", "X-Amz-Checksum-Type", "COMPOSITE"},
		{"ETag", notMD5, "X-Amz-Server-Side-Encryption", "aws:kms"},
	} {
		r := newRig(t)
		t.Setenv("ENDPOINT", r.serve(store(weights, header...)))
		r.succeeds("s3://data", weights)
		r.succeeds("s3://data", weights)
		r.equal("requests when unchanged", 0, len(r.headers("w.bin", "Range")))
		r.must(os.WriteFile(filepath.Join(r.dir, "w.bin"), []byte(strings.ToUpper(digits)), 0o600))
		r.succeeds("s3://data", weights)
	}
}

func TestObjectThatChangesIsNotSpliced(t *testing.T) {
	r := newRig(t)
	old := store(map[string]string{"w.bin": strings.Repeat("-", len(digits))}, "ETag", "old-2")
	t.Setenv("ENDPOINT", r.serve(inject(store(weights, "ETag", "new-2"), "w.bin",
		func(w http.ResponseWriter, req *http.Request, _ http.HandlerFunc) { cutAfter(4)(w, req, old) })))
	r.succeeds("s3://data", weights)
}

func TestBucketRedirectIsNotFollowed(t *testing.T) {
	r, s := newRig(t), listingSources["s3"]
	elsewhere := r.serve(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	s.start(r, weights, "w.bin", answer(http.StatusMovedPermanently, "Location", elsewhere, "X-Amz-Bucket-Region", "eu-north-1"))
	r.failsAtOnce(s.address, `set REGION to "eu-north-1"`)
}

func (r *rig) signedBy(key, region string) {
	r.Helper()
	got := r.headers("w.bin", "Authorization")[0]
	if !strings.Contains(got, "Credential="+key+"/") || !strings.Contains(got, "/"+region+"/s3/") {
		r.Errorf("got %q, want a signature by %s for %s", got, key, region)
	}
}

func TestBothSpellingsOfKeysSign(t *testing.T) {
	for _, prefix := range []string{"", "AWS_"} {
		t.Run(prefix+"ACCESS_KEY_ID", func(t *testing.T) {
			r := newRig(t)
			listingSources["s3"].start(r, weights, "")
			t.Setenv(prefix+"ACCESS_KEY_ID", "reader")
			t.Setenv(prefix+"SECRET_ACCESS_KEY", secret)
			t.Setenv(prefix+"SESSION_TOKEN", "session")
			t.Setenv(prefix+"REGION", "ap-east-1")
			r.succeeds("s3://data", weights)
			r.signedBy("reader", "ap-east-1")
			r.equal("session", []string{"session"}, r.headers("w.bin", "X-Amz-Security-Token"))
		})
	}
}

// securityTokenService issues a key named after the action, to callers who show secret or a signature.
func securityTokenService(w http.ResponseWriter, req *http.Request) {
	action := req.FormValue("Action")
	if req.FormValue("WebIdentityToken") != secret && !strings.Contains(req.Header.Get("Authorization"), "Credential=AssumeRoleWithWebIdentity/") {
		http.Error(w, secret, http.StatusForbidden)
		return
	}
	_, _ = fmt.Fprintf(w, `<%[1]sResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><%[1]sResult><Credentials>
		<AccessKeyId>%[1]s</AccessKeyId><SecretAccessKey>s</SecretAccessKey><Expiration>2999-01-01T00:00:00Z</Expiration>
		</Credentials></%[1]sResult></%[1]sResponse>`, action)
}

func TestWebIdentityAndRole(t *testing.T) {
	r, token := newRig(t), filepath.Join(t.TempDir(), "token")
	listingSources["s3"].start(r, weights, "")
	t.Setenv("AWS_ENDPOINT_URL_STS", r.serve(securityTokenService))
	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", token)
	r.failsAtOnce("s3://data", "no such file")
	r.must(os.WriteFile(token, []byte("expired"), 0o600))
	r.failsAtOnce("s3://data", "refused to issue credentials")

	r.must(os.WriteFile(token, []byte(secret), 0o600))
	r.succeeds("s3://data", weights)
	r.signedBy("AssumeRoleWithWebIdentity", "eu-west-3")

	r.dir = t.TempDir()
	t.Setenv("ROLE_ARN", "arn:aws:iam::1:role/reader")
	r.succeeds("s3://data", weights)
	r.signedBy("AssumeRole", "eu-west-3")
}

func roleServer(w http.ResponseWriter, req *http.Request) {
	if strings.HasSuffix(req.URL.Path, "/role") {
		_, _ = fmt.Fprint(w, `{"Code": "Success", "AccessKeyId": "role", "SecretAccessKey": "s", "Expiration": "2999-01-01T00:00:00Z"}`)
		return
	}
	_, _ = fmt.Fprint(w, "role")
}

func TestPodIdentity(t *testing.T) {
	r, token := newRig(t), filepath.Join(t.TempDir(), "token")
	listingSources["s3"].start(r, weights, "")
	r.must(os.WriteFile(token, []byte(secret), 0o600))
	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", r.serve(roleServer)+"/role")
	t.Setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", token)
	r.succeeds("s3://data", weights)
	r.signedBy("role", "eu-west-3")
}

func TestNodeRoleIsUsedOnlyOnRequest(t *testing.T) {
	r := newRig(t)
	listingSources["s3"].start(r, weights, "")
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", r.serve(roleServer))
	r.succeeds("s3://data", weights)
	r.equal("requests for the role", 0, len(r.headers("role", "")))
	r.equal("signature", []string{""}, r.headers("w.bin", "Authorization"))

	r.dir = t.TempDir()
	t.Setenv("USE_METADATA_SERVER", "true")
	r.succeeds("s3://data", weights)
	r.signedBy("role", "eu-west-3")
}
