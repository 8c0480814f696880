package fence

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// fileName splits the path of a fence into what its role's have in common, and the index.
var fileName = regexp.MustCompile(`^(.*-)(\d+)\.fence$`)

// StopAbsent stops the pods that get no successor, because their role goes on without their index. One pod does that for its
// role: the one that is given the indexes which are present, and else pod 0, for the pods of earlier attempts.
// It returns when the program may start.
func (f *Fence) StopAbsent(present []int32) {
	own := fileName.FindStringSubmatch(f.file)
	if own == nil || present == nil && (own[2] != "0" || f.hasStoppedEarlierAttempts) {
		return
	}
	f.hasStoppedEarlierAttempts = true
	found := make(chan bool, 1)
	go func() { found <- f.claimAbsent(own[1], present) }()
	select {
	case stoppedAny := <-found:
		if stoppedAny {
			time.Sleep(takeoverDelay)
		}
	case <-time.After(volumeTimeout):
	}
}

// claimAbsent keeps each claim's order, so that its holder gives way, and a successor doesn't.
func (f *Fence) claimAbsent(prefix string, present []int32) (claimedAny bool) {
	attemptOf := func(c claim) []int {
		numbers := numbersIn(c.order)
		return numbers[:min(len(numbers), 2)]
	}
	entries, _ := os.ReadDir(filepath.Dir(f.file))
	for _, entry := range entries {
		path := filepath.Join(filepath.Dir(f.file), entry.Name())
		match := fileName.FindStringSubmatch(path)
		if match == nil || match[1] != prefix || path == f.file {
			continue
		}
		index, _ := strconv.ParseInt(match[2], 10, 32)
		isAbsent := present != nil && !slices.Contains(present, int32(index))
		theirs, _ := read(path)
		if age := slices.Compare(attemptOf(theirs), attemptOf(f.own)); theirs.state == held && (age < 0 || age == 0 && isAbsent) {
			claimedAny = write(path, claim{theirs.order, f.own.holder, revoked}) || claimedAny
		}
	}
	return claimedAny
}
