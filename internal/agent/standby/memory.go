//go:build linux

package standby

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// memoryShare returns how much of its limit a cgroup, of version 2 or 1, uses in a way that the kernel can't reclaim.
// It is 0 if there is no limit.
func memoryShare(cgroup string) float64 {
	for _, version := range []struct{ limit, usage, stat, prefix string }{
		{"memory.max", "memory.current", "memory.stat", ""},
		{"memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "memory/memory.stat", "total_"},
	} {
		// An empty key stands for a file that holds only a number.
		read := func(file, key string) float64 {
			text, _ := os.ReadFile(filepath.Join(cgroup, file))
			words := strings.Fields(string(text))
			i := slices.Index(words, key) + 1
			if i == len(words) || i == 0 && key != "" {
				return 0
			}
			number, _ := strconv.ParseFloat(words[i], 64)
			return number
		}
		if limit := read(version.limit, ""); limit > 0 {
			cache := read(version.stat, version.prefix+"inactive_file") + read(version.stat, version.prefix+"active_file")
			return (read(version.usage, "") - cache) / limit
		}
	}
	return 0
}
