package storage

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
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
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	// A firewall refuses a connection with the same numbers as a volume does a write.
	_, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case err == nil || IsPermanent(err):
		return err
	case untrusted:
		return permanentf("%w; for a private authority, set CA_CERTIFICATES to its PEM certificate", err)
	case notTLS || errors.Is(err, http.ErrSchemeMismatch):
		return permanentf("%w; check the port, or start the endpoint with http://", err)
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
		return permanentf("%w; use a larger workspace, or leave files out with IGNORE_PATTERNS", err)
	case isReadOnly(err) && !isNetwork:
		return permanentf("%w; make the workspace writable for this user, such as with the pod's fsGroup", err)
	case errors.Is(err, syscall.ENAMETOOLONG):
		return permanentf("%w; rename it at the source, or leave it out with IGNORE_PATTERNS", err)
	}
	return err
}

// unreachableRemedy is for a fault that has outlasted the retries. An unknown name is such a fault, and no
// permanent one, because the store's Service may have been created a moment after the job.
func unreachableRemedy(err error) string {
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		return "check the host name in storageUri or the endpoint"
	}
	return "check that the server is up and can be reached from this pod"
}

// isBadPath reports whether a path can't be used as it is, unlike one on a volume that fails for a while.
func isBadPath(err error) bool {
	// The one error of os.Root that has no number is a link that leads outside.
	errno, ok := errors.AsType[syscall.Errno](err)
	return !ok || slices.Contains([]syscall.Errno{syscall.EEXIST, syscall.ENOTDIR, syscall.EISDIR, syscall.ENOTEMPTY, syscall.ELOOP,
		syscall.EINVAL, syscall.EILSEQ, syscall.EXDEV, syscall.ENAMETOOLONG}, errno) || isReadOnly(err)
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
