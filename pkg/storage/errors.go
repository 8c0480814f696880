package storage

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"syscall"
)

// IsPermanent reports whether running again with the same settings would fail again.
func IsPermanent(err error) bool {
	_, ok := errors.AsType[permanentError](err)
	return ok
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

func permanentf(format string, args ...any) error {
	return permanentError{fmt.Errorf(format, args...)}
}

// diagnose marks the network and disk errors that need a person, and says what to do.
func diagnose(err error) error {
	dns, isDNS := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case err == nil || IsPermanent(err):
		return err
	case isDNS && dns.IsNotFound:
		return permanentf("%w; check the host name in storageUri or the endpoint", dns)
	case untrusted:
		return permanentf("%w; for a private authority, set CA_CERTIFICATES to its PEM certificate", err)
	case notTLS || errors.Is(err, http.ErrSchemeMismatch):
		return permanentf("%w; check the port, or start the endpoint with http://", err)
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
		return permanentf("%w; use a larger workspace, or leave files out with IGNORE_PATTERNS", err)
	case errors.Is(err, syscall.EACCES) || errors.Is(err, syscall.EROFS):
		return permanentf("%w; make the workspace writable for this user, such as with the pod's fsGroup", err)
	case errors.Is(err, syscall.ENAMETOOLONG):
		return permanentf("%w; rename it at the source, or leave it out with IGNORE_PATTERNS", err)
	}
	return err
}

// remedies is a source's advice for the two refusals that a user can mend.
type remedies struct{ denied, missing string }

// refusal is for the answers that busyAsError lets through, which are all final.
func (r remedies) refusal(status int, detail string) error {
	answer := statusText(status)
	if detail != "" {
		answer += fmt.Sprintf(" %.200q", detail)
	}
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return permanentf("access denied (%s); %s", answer, r.denied)
	case http.StatusNotFound, http.StatusGone:
		return permanentf("not found (%s); %s", answer, r.missing)
	default:
		return permanentf("the server refused the request (%s); check storageUri, the endpoint and the credentials", answer)
	}
}

func statusText(status int) string {
	return fmt.Sprintf("HTTP %d %s", status, http.StatusText(status))
}
