// Package version tells which release of Trainyard a program was built from.
package version

import (
	"cmp"
	"runtime/debug"
)

// version is set by release builds: -ldflags "-X github.com/trainyard-dev/trainyard/internal/version.version=v1.2.3".
var version string

// String returns the version that the linker set, or else the one that the Go toolchain recorded.
func String() string {
	var recorded string
	if info, ok := debug.ReadBuildInfo(); ok {
		recorded = info.Main.Version
	}
	return cmp.Or(version, recorded, "(devel)")
}
