package uri

import (
	"fmt"
	"strings"
	"testing"
)

const secret = "s3cr3t"

var valid = map[string]URI{
	"hf://distilbert/distilgpt2":      {Scheme: HuggingFace, Root: "distilbert/distilgpt2"},
	"hf://gpt2":                       {Scheme: HuggingFace, Root: "gpt2"},
	"hf://org/set@v1.0/data/train/":   {Scheme: HuggingFace, Root: "org/set", Revision: "v1.0", Path: "data/train"},
	"hf://org/set@refs%2Fpr%2F1":      {Scheme: HuggingFace, Root: "org/set", Revision: "refs/pr/1"},
	"s3://data":                       {Scheme: S3, Root: "data"},
	"s3://data/clicks/":               {Scheme: S3, Root: "data", Path: "clicks/"},
	"gs://my_data/a b/100%.csv":       {Scheme: GCS, Root: "my_data", Path: "a b/100%.csv"},
	"https://example.com:8443/a%20b":  {Scheme: HTTPS, Root: "example.com:8443", Path: "a b"},
	"https://me:s3cr3t@example.com/a": {Scheme: HTTPS, Root: "example.com", Path: "a"},
	"https://example.com/a?s=s3cr3t":  {Scheme: HTTPS, Root: "example.com", Path: "a"},
}

var invalid = map[string]string{
	"":                                 "must start with",
	"s3cr3t":                           "must start with",
	"http://me:s3cr3t@example.com/a":   "must start with",
	"cache://schema/table":             "must start with",
	"s3://data/a\n":                    "line break",
	"hf://":                            "OWNER and NAME",
	"hf://org//path":                   "OWNER and NAME",
	"hf://org/..":                      "OWNER and NAME",
	"hf://s3cr3t@org/name":             "HF_TOKEN",
	"hf://org/name?token=s3cr3t":       "HF_TOKEN",
	"hf://datasets/org/name":           "kind decides",
	"hf://org/name@":                   "REVISION is",
	"hf://org/name@..":                 "REVISION is",
	"hf://org/name/../other":           "PATH has no",
	"s3://key:s3cr3t/more@data/a":      "in the Secret",
	"s3://data/a?Signature=s3cr3t":     "in the Secret",
	"s3:///a":                          "BUCKET is",
	"gs://data//a":                     "expected gs://BUCKET[/PATH], where PATH",
	"https://me:s3cr3t/@example.com/a": "valid host",
	"https://example.com:99999/a":      "valid host",
	"https://example.com/?s=s3cr3t":    "one file",
	"https://example.com/a/%2e%2e":     "one file",
}

func public(u URI) URI {
	u.web = nil
	return u
}

func TestParseSplitsValidAddresses(t *testing.T) {
	for raw, want := range valid {
		got, err := Parse(raw)
		if err != nil || public(got) != want {
			t.Errorf("Parse(%q) = %#v, %v; want %#v", raw, got, err, want)
		}
		if printed := fmt.Sprintf("%v %+v %#v", got, got, got); strings.Contains(printed, secret) {
			t.Errorf("printing shows the credential: %s", printed)
		}
		if got.Scheme == HTTPS && got.WithCredentials() != raw {
			t.Errorf("WithCredentials() = %q, want %q", got.WithCredentials(), raw)
		}
	}
}

func TestParseSaysWhatIsExpected(t *testing.T) {
	for raw, want := range invalid {
		_, err := Parse(raw)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("Parse(%q) = %v; want an error with %q and no credential", raw, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for raw := range valid {
		f.Add(raw)
	}
	for raw := range invalid {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		u, err := Parse(raw)
		if err != nil {
			if strings.Contains(err.Error(), secret) {
				t.Fatalf("the error quotes its input: %v", err)
			}
			return
		}
		if u.Root == "" || !printable(u.String()) {
			t.Fatalf("accepted %#v", u)
		}
		if again, err := Parse(u.String()); err != nil || public(again) != public(u) {
			t.Fatalf("%#v printed as %q, which parses as %#v, %v", u, u, again, err)
		}
	})
}
