//go:build linux

package agent

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/samber/lo"
	"golang.org/x/sys/unix"
)

const killPollInterval = 2 * time.Millisecond

// leftovers removes what would have ended with the container: processes, shared memory, and their memory on GPUs.
type leftovers struct {
	children *children
	// sharedMemory is a folder, or empty. ownFiles were in it before the first start.
	sharedMemory string
	ownFiles     []string
	// idleGPUMemory is what the GPUs held before the first start.
	idleGPUMemory func() (mebibytes int, known bool)
}

func watchLeftovers(children *children, sharedMemory string) *leftovers {
	l := &leftovers{children: children, sharedMemory: sharedMemory, ownFiles: namesIn(sharedMemory)}
	// No program gets to a GPU as fast as nvidia-smi does, so the first start doesn't wait for this.
	l.idleGPUMemory = sync.OnceValues(l.gpuMemory)
	background(func() { l.idleGPUMemory() })
	return l
}

func namesIn(folder string) []string {
	entries, _ := os.ReadDir(folder)
	return lo.Map(entries, func(entry os.DirEntry, _ int) string { return entry.Name() })
}

// clear doesn't return while a process can't be killed. The controller then replaces the pod.
func (l *leftovers) clear() {
	for delay := killPollInterval; l.children.killProgram(); delay = min(2*delay, 10*exitPollInterval) {
		time.Sleep(delay)
	}
	if l.sharedMemory != "" {
		for _, name := range namesIn(l.sharedMemory) {
			if !slices.Contains(l.ownFiles, name) {
				_ = os.RemoveAll(filepath.Join(l.sharedMemory, name))
			}
		}
		removeSystemVMemory()
	}
	l.awaitGPUMemory()
}

// removeSystemVMemory removes the segments that this container's processes have made. The kernel shows the creator as 0
// for one of another PID namespace, which tells them apart only if the agent's namespace is the container's own.
func removeSystemVMemory() {
	table, _ := os.ReadFile("/proc/sysvipc/shm")
	for line := range strings.Lines(string(table)) {
		const id, creator = 1, 4
		if fields := strings.Fields(line); os.Getpid() == 1 && len(fields) > creator && fields[creator] != "0" {
			if segment, err := strconv.Atoi(fields[id]); err == nil {
				_, _ = unix.SysvShmCtl(segment, unix.IPC_RMID, nil)
			}
		}
	}
}

const (
	// A driver may free a process's memory many seconds after its end. The wait is given up after gpuPatience without
	// progress, since on a shared GPU the memory may be another pod's, and after gpuTimeout in all.
	gpuPatience, gpuTimeout = 10 * time.Second, 50 * time.Second
	gpuPollInterval         = 200 * time.Millisecond
	// gpuSlack, in MiB, is less than one CUDA context takes.
	gpuSlack = 128
)

func (l *leftovers) awaitGPUMemory() {
	idle, known := l.idleGPUMemory()
	began := time.Now()
	for least, progressed := 0, began; known && time.Since(progressed) < gpuPatience && time.Since(began) < gpuTimeout; time.Sleep(gpuPollInterval) {
		var used int
		if used, known = l.gpuMemory(); used <= idle+gpuSlack {
			return
		}
		if least == 0 || used < least {
			least, progressed = used, time.Now()
		}
	}
}

// gpuMemory asks the nvidia-smi that NVIDIA's container runtime puts beside the GPUs.
func (l *leftovers) gpuMemory() (mebibytes int, known bool) {
	command := []string{"nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"}
	path, missing := exec.LookPath(command[0])
	if missing != nil {
		return 0, false
	}
	answer, output, err := os.Pipe()
	if err != nil {
		return 0, false
	}
	defer answer.Close()
	process, err := l.children.start(path, command, os.Environ(), []uintptr{os.Stdin.Fd(), output.Fd(), output.Fd()}, true)
	if _ = output.Close(); err != nil {
		return 0, false
	}
	_ = answer.SetReadDeadline(time.Now().Add(gpuPatience))
	text, err := io.ReadAll(answer)
	if err != nil {
		process.signal(syscall.SIGKILL)
		return 0, false
	}
	for line := range strings.Lines(string(text)) {
		if used, err := strconv.Atoi(strings.TrimSpace(line)); err == nil {
			mebibytes, known = mebibytes+used, true
		}
	}
	return mebibytes, known
}

var oomKillCount = regexp.MustCompile(`(?m)^oom_kill (\d+)$`)

// countOOMKills reads the container's cgroup, of version 2 or 1. Under 2 the kernel usually kills the agent too.
func countOOMKills() (count int) {
	for _, file := range []string{"/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"} {
		text, _ := os.ReadFile(file)
		if match := oomKillCount.FindSubmatch(text); match != nil {
			count, _ = strconv.Atoi(string(match[1]))
		}
	}
	return count
}
