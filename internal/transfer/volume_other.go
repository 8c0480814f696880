//go:build !linux

package transfer

import (
	"io/fs"
	"os"
)

// These matter only in a pod.

func ownerOf(fs.FileInfo) *int64 { return nil }

func hasRoom(*os.File, int64) bool { return true }
