package transfer

import (
	"io/fs"
	"syscall"
)

func ownerOf(info fs.FileInfo) *int64 { return new(int64(info.Sys().(*syscall.Stat_t).Uid)) }
