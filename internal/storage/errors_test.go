package storage

import (
	"io/fs"
	"net"
	"strings"
	"syscall"
	"testing"
)

func TestDiagnoseKnowsWhatNeedsAPerson(t *testing.T) {
	for err, remedy := range map[error]string{
		&net.OpError{Err: &net.DNSError{IsNotFound: true}}: "",
		&net.OpError{Err: syscall.EACCES}:                  "",
		&net.OpError{Err: &net.DNSError{IsTimeout: true}}:  "",
		&net.OpError{Err: syscall.ECONNREFUSED}:            "",
		&fs.PathError{Err: syscall.ENOSPC}:                 "larger workspace",
		&fs.PathError{Err: syscall.EACCES}:                 "fsGroup",
		&fs.PathError{Err: syscall.EIO}:                    "",
	} {
		if got := diagnose(err); IsPermanent(got) != (remedy != "") || !strings.Contains(got.Error(), remedy) {
			t.Errorf("diagnose(%v) = %v, permanent: %t; want the remedy %q", err, got, IsPermanent(got), remedy)
		}
	}
}
