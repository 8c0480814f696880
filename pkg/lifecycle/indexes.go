package lifecycle

import (
	"iter"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// maxIndex is Kubernetes' own limit on the pods of an indexed Job. A tenant can write any number into the labels
// and annotations of a pod, so a larger one is read as this, which is beyond the size of every role.
const maxIndex = 100000

func parseIndex(text string) int32 { return min(number(text), maxIndex) }

// boundIndex brings a sum or product of indexes and sizes back into range.
func boundIndex(index int64) int32 { return int32(min(max(index, 0), maxIndex)) }

// Indexes is a set of pod indexes. The zero value is empty.
type Indexes struct{ words []uint64 }

// ParseIndexes reads ranges such as "0-3,7", which is also how a Job lists its indexes.
// It skips what it can't read.
func ParseIndexes(text string) Indexes {
	var set Indexes
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseInt(from, 10, 32)
		last, lastErr := strconv.ParseInt(to, 10, 32)
		for i := first; firstErr == nil && lastErr == nil && i <= min(last, maxIndex); i++ {
			set.Add(int32(i))
		}
	}
	return set
}

func firstIndexes(count int32) Indexes {
	var set Indexes
	for i := range count {
		set.Add(i)
	}
	return set
}

func (s Indexes) clone() Indexes { return Indexes{slices.Clone(s.words)} }

// Has reports whether the index is in the set.
func (s Indexes) Has(i int32) bool {
	return i >= 0 && int(i/64) < len(s.words) && s.words[i/64]&(1<<(i%64)) != 0
}

// Add puts an index in the set.
func (s *Indexes) Add(i int32) {
	i = boundIndex(int64(i))
	for int(i/64) >= len(s.words) {
		s.words = append(s.words, 0)
	}
	s.words[i/64] |= 1 << (i % 64)
}

func (s *Indexes) remove(i int32) {
	if s.Has(i) {
		s.words[i/64] &^= 1 << (i % 64)
	}
}

// truncate removes every index from size up.
func (s *Indexes) truncate(size int32) {
	for i := size; int(i/64) < len(s.words); i++ {
		s.remove(i)
	}
}

// Len is the number of indexes in the set.
func (s Indexes) Len() int32 {
	count := 0
	for _, word := range s.words {
		count += bits.OnesCount64(word)
	}
	return int32(count)
}

func (s Indexes) all() iter.Seq[int32] {
	return func(yield func(int32) bool) {
		for i := range int32(len(s.words) * 64) {
			if s.Has(i) && !yield(i) {
				return
			}
		}
	}
}

// String writes the set as ranges.
func (s Indexes) String() string {
	var text []byte
	for i := range s.all() {
		switch {
		case !s.Has(i - 1):
			if len(text) > 0 {
				text = append(text, ',')
			}
			text = strconv.AppendInt(text, int64(i), 10)
		case !s.Has(i + 1):
			text = strconv.AppendInt(append(text, '-'), int64(i), 10)
		}
	}
	return string(text)
}
