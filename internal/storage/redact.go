package storage

import (
	"errors"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/storage/uri"
)

var (
	// Redirects bring signed addresses that can't be known beforehand.
	queryString = regexp.MustCompile(`\?[^\s"]*=[^\s"]*`)
	userInfo    = regexp.MustCompile(`://[^\s"/]*@`)
)

const (
	redacted = "[redacted]"
	// Hiding anything shorter would garble ordinary words, and so give it away.
	shortestSecret = 6
)

// redactor covers what our own messages can't: libraries quote addresses in
// their errors, and servers quote requests in theirs.
type redactor []string

func newRedactor(address uri.URI) redactor {
	secrets := lo.Map(slices.Concat(hubTokenVars, webTokenVars, s3SecretVars, s3SessionVars, gcsTokenVars), func(name string, _ int) string { return env(name) })
	if u, err := url.Parse(address.WithCredentials()); err == nil {
		password, _ := u.User.Password()
		secrets = append(secrets, u.RawQuery, password)
	}
	return slices.DeleteFunc(secrets, func(s string) bool { return len(s) < shortestSecret })
}

func (r redactor) redact(text string) string {
	for _, secret := range r {
		text = strings.ReplaceAll(text, secret, redacted)
	}
	text = queryString.ReplaceAllString(text, "?"+redacted)
	return userInfo.ReplaceAllString(text, "://"+redacted+"@")
}

// error returns one line, and drops the chain so that no caller can unwrap a secret.
func (r redactor) error(err error) error {
	clean := errors.New(strings.Join(strings.Fields(r.redact(err.Error())), " "))
	if IsPermanent(err) {
		return permanentError{clean}
	}
	return clean
}

type redactingWriter struct {
	secrets redactor
	out     io.Writer
}

func (w redactingWriter) Write(line []byte) (int, error) {
	_, err := io.WriteString(w.out, w.secrets.redact(string(line)))
	return len(line), err
}
