//go:build !linux

package transfer

import "io/fs"

// ownerOf matters only in a pod.
func ownerOf(fs.FileInfo) *int64 { return nil }
