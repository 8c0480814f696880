package transfer

import (
	"io/fs"
	"os"
	"syscall"
)

func ownerOf(info fs.FileInfo) *int64 { return new(int64(info.Sys().(*syscall.Stat_t).Uid)) }

// hasRoom reports whether so many more bytes fit on a file's volume. Filling that would break a running job's next checkpoint.
func hasRoom(file *os.File, bytes int64) bool {
	var volume syscall.Statfs_t
	// Volumes of object stores may report no size.
	return syscall.Fstatfs(int(file.Fd()), &volume) != nil || volume.Blocks == 0 || float64(volume.Bavail)*float64(volume.Bsize) >= float64(bytes)
}
