// Package uri parses the addresses that datasets and models are downloaded
// from. It imports only the standard library, so that admission can check an
// address without linking the download clients.
package uri

import (
	"errors"
	"io/fs"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Scheme is the kind of store that a URI points into.
type Scheme string

// The supported schemes.
const (
	HuggingFace Scheme = "hf"
	S3          Scheme = "s3"
	GCS         Scheme = "gs"
	HTTPS       Scheme = "https"
)

// URI is a checked storage address.
type URI struct {
	Scheme Scheme
	// Root is the Hugging Face repository, the bucket, or the host and port.
	Root string
	// Path is a file or folder below Root, unescaped. Empty means all of Root.
	Path string
	// Revision is a Hugging Face branch, tag or commit, if one was given.
	Revision string

	// Behind a pointer, so that even %#v prints no credential.
	web *string
}

// Parse checks raw. Its errors never quote the input, since a malformed
// address gives no way to tell which part of it is a credential.
func Parse(raw string) (URI, error) {
	if !printable(raw) {
		return URI{}, errors.New("contains a control character or invalid UTF-8; look for a stray line break")
	}
	scheme, rest, _ := strings.Cut(raw, "://")
	switch Scheme(scheme) {
	case HuggingFace:
		return parseRepository(rest)
	case S3, GCS:
		return parseBucket(Scheme(scheme), rest)
	case HTTPS:
		return parseWeb(raw)
	default:
		return URI{}, errors.New("must start with hf://, s3://, gs:// or https://")
	}
}

// String returns the address without user, password or query: it is safe to log.
func (u URI) String() string {
	s := string(u.Scheme) + "://" + u.Root
	if u.Scheme == HTTPS {
		return (&url.URL{Scheme: string(HTTPS), Host: u.Root, Path: "/" + u.Path}).String()
	}
	if u.Revision != "" {
		s += "@" + url.PathEscape(u.Revision)
	}
	if u.Path != "" {
		s += "/" + u.Path
	}
	return s
}

// WithCredentials returns an https address as it was written, user and query
// included, and "" for other schemes. Never log it.
func (u URI) WithCredentials() string {
	if u.web == nil {
		return ""
	}
	return *u.web
}

var repositoryName = regexp.MustCompile(`^\w[\w.-]*(/\w[\w.-]*)?$`)

func parseRepository(rest string) (URI, error) {
	const form = "expected hf://OWNER/NAME[@REVISION][/PATH]"
	owner, rest, _ := strings.Cut(rest, "/")
	name, path, _ := strings.Cut(rest, "/")
	name, revision, pinned := strings.Cut(name, "@")
	u := URI{Scheme: HuggingFace, Root: strings.TrimSuffix(owner+"/"+name, "/"), Path: strings.TrimSuffix(path, "/")}
	var err error
	u.Revision, err = url.PathUnescape(revision)
	switch {
	case strings.ContainsAny(owner, "@:") || strings.ContainsAny(rest, "?#"):
		return URI{}, errors.New(form + " with no user or query; put a token in the Secret as HF_TOKEN")
	case owner == "datasets" || owner == "models":
		return URI{}, errors.New(form + " with no datasets/ or models/ in front; the initializer's kind decides that")
	case !repositoryName.MatchString(u.Root) || (name == "" && rest != ""):
		return URI{}, errors.New(form + ", where OWNER and NAME are letters, digits, '_', '-' and '.'")
	case pinned && (err != nil || !printable(u.Revision) || !plainPath(u.Revision)):
		return URI{}, errors.New(form + ", where REVISION is a branch, tag or commit, with any '/' written as %2F")
	case path != "" && !plainPath(u.Path):
		return URI{}, errors.New(form + ", where PATH has no empty, '.' or '..' part")
	}
	return u, nil
}

var bucketName = regexp.MustCompile(`^[a-zA-Z0-9][\w.-]{1,61}[a-zA-Z0-9]$`)

// Keys are taken as written, as the stores' own command-line tools take them.
func parseBucket(scheme Scheme, rest string) (URI, error) {
	form := "expected " + string(scheme) + "://BUCKET[/PATH]"
	bucket, key, _ := strings.Cut(rest, "/")
	switch {
	case strings.ContainsAny(bucket, "@:") || strings.Contains(rest, "?"):
		return URI{}, errors.New(form + " with no user, port or query; put keys and the endpoint in the Secret or env")
	case !bucketName.MatchString(bucket) || strings.Contains(bucket, ".."):
		return URI{}, errors.New(form + ", where BUCKET is 3 to 63 letters, digits, '_', '-' and '.'")
	case key != "" && !plainPath(strings.TrimSuffix(key, "/")):
		return URI{}, errors.New(form + ", where PATH has no empty, '.' or '..' part")
	}
	return URI{Scheme: scheme, Root: bucket, Path: key}, nil
}

func parseWeb(raw string) (URI, error) {
	const form = "expected https://HOST/PATH"
	parsed, err := url.Parse(raw)
	if err != nil || parsed.Hostname() == "" || !validPort(parsed.Port()) {
		return URI{}, errors.New(form + " with a valid host and port, and special characters percent-encoded")
	}
	path := strings.TrimPrefix(parsed.Path, "/")
	if !printable(path) || !plainPath(path[strings.LastIndex(path, "/")+1:]) {
		return URI{}, errors.New(form + ", where PATH ends in the name of one file")
	}
	return URI{Scheme: HTTPS, Root: parsed.Host, Path: path, web: &raw}, nil
}

func validPort(port string) bool {
	_, err := strconv.ParseUint(port, 10, 16)
	return port == "" || err == nil
}

func printable(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl)
}

// plainPath reports whether a path has no empty, "." or ".." part.
func plainPath(path string) bool { return path != "." && fs.ValidPath(path) }
