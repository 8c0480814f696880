//go:build linux

package agent

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

// hosts keeps the addresses of the job's new pods in the container's /etc/hosts, for as long as DNS may give their
// predecessors' or none.
type hosts struct {
	file   string
	mutex  sync.Mutex
	byName map[string]hostEntry
}

type hostEntry struct {
	ip      string
	expires time.Time
}

// ownLine ends the agent's lines. The program may add others.
const ownLine = " # from Trainyard's agent\n"

func (h *hosts) add(added []protocol.Host) {
	h.mutex.Lock()
	if h.byName == nil {
		h.byName = map[string]hostEntry{}
	}
	for _, host := range added {
		h.byName[host.Name] = hostEntry{host.IP, time.Now().Add(protocol.HostLifetime)}
	}
	h.mutex.Unlock()
	h.write()
	time.AfterFunc(protocol.HostLifetime, h.write)
}

// write changes the file in place, because it is a mount point. If that fails, DNS catches up by itself.
func (h *hosts) write() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	maps.DeleteFunc(h.byName, func(_ string, entry hostEntry) bool { return !time.Now().Before(entry.expires) })
	before, err := os.ReadFile(h.file)
	if err != nil {
		return
	}
	var text []byte
	for line := range strings.Lines(string(before)) {
		if !strings.HasSuffix(line, ownLine) {
			text = append(text, strings.TrimSuffix(line, "\n")+"\n"...)
		}
	}
	suffixes := domainSuffixes()
	for _, name := range slices.Sorted(maps.Keys(h.byName)) {
		text = append(text, h.byName[name].ip...)
		for _, suffix := range suffixes {
			text = append(text, " "+name+suffix...)
		}
		text = append(text, ownLine...)
	}
	if file, err := os.OpenFile(h.file, os.O_WRONLY, 0); err == nil {
		defer file.Close()
		if _, err := file.Write(text); err == nil {
			_ = file.Truncate(int64(len(text)))
		}
	}
}

var firstSearchDomain = regexp.MustCompile(`(?m)^search\s+(\S+)`)

// domainSuffixes lists the ways in which a pod's name may go on, the longest first: .NAMESPACE.svc.cluster.local, and each part of that.
func domainSuffixes() (suffixes []string) {
	config, _ := os.ReadFile("/etc/resolv.conf")
	if match := firstSearchDomain.FindSubmatch(config); match != nil {
		for suffix := "." + string(match[1]); suffix != ""; suffix = suffix[:strings.LastIndex(suffix, ".")] {
			suffixes = append(suffixes, suffix)
		}
	}
	return append(suffixes, "")
}
