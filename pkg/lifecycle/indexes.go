package lifecycle

import (
	"fmt"
	"iter"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// Indexes is a set of pod indexes. The zero value is empty.
//
// It is a bitmap because every reconcile parses, searches and writes several of them. k8s.io/utils/cpuset has the
// same text form, but keeps a map, which for a job of 2,000 pods costs more than half as much as the rest of the decision.
type Indexes struct{ words []uint64 }

// maxIndex is Kubernetes' limit on the pods of an indexed Job.
const maxIndex = 100000

// ParseIndexes reads ranges such as "0-3,7", which is also how a Job lists its indexes.
// It skips what it can't read, and indexes that no Job can have.
func ParseIndexes(text string) (set Indexes) {
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		for index := first; firstErr == nil && lastErr == nil && index <= min(last, maxIndex); index++ {
			set.Add(int32(index))
		}
	}
	return set
}

// String writes the set as ranges.
func (s Indexes) String() string {
	var ranges []string
	for index := range s.All() {
		if !s.Has(index - 1) {
			ranges = append(ranges, fmt.Sprint(index))
		} else if !s.Has(index + 1) {
			ranges[len(ranges)-1] += fmt.Sprintf("-%d", index)
		}
	}
	return strings.Join(ranges, ",")
}

// IndexesBelow returns the indexes from 0 to size-1.
func IndexesBelow(size int32) (set Indexes) {
	for index := range size {
		set.Add(index)
	}
	return set
}

// Clone returns a set that shares no memory with this one.
func (s Indexes) Clone() Indexes { return Indexes{slices.Clone(s.words)} }

// Has reports whether the index is in the set.
func (s Indexes) Has(index int32) bool {
	return index >= 0 && int(index/64) < len(s.words) && s.words[index/64]&(1<<(index%64)) != 0
}

// Add puts an index, which must not be negative, in the set.
func (s *Indexes) Add(index int32) {
	for int(index/64) >= len(s.words) {
		s.words = append(s.words, 0)
	}
	s.words[index/64] |= 1 << (index % 64)
}

// Remove takes an index out of the set.
func (s *Indexes) Remove(index int32) {
	if s.Has(index) {
		s.words[index/64] &^= 1 << (index % 64)
	}
}

// Truncate removes every index from size up.
func (s *Indexes) Truncate(size int32) {
	for index := size; int(index/64) < len(s.words); index++ {
		s.Remove(index)
	}
}

// Len is the number of indexes in the set.
func (s Indexes) Len() (count int32) {
	for _, word := range s.words {
		count += int32(bits.OnesCount64(word))
	}
	return count
}

// All yields the indexes in ascending order.
func (s Indexes) All() iter.Seq[int32] {
	return func(yield func(int32) bool) {
		for index := range int32(len(s.words) * 64) {
			if s.Has(index) && !yield(index) {
				return
			}
		}
	}
}
