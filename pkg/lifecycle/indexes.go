package lifecycle

import (
	"iter"
	"math/big"
	"math/bits"
	"regexp"

	"k8s.io/utils/cpuset"
)

// Indexes is a set of pod indexes. The zero value is empty.
type Indexes struct{ bits big.Int }

// tooManyDigits finds a number far beyond Kubernetes' limit on the pods of an indexed Job, which is 100,000.
var tooManyDigits = regexp.MustCompile(`\d{7}`)

// ParseIndexes reads ranges such as "0-3,7", which is also how a Job lists its indexes.
// It returns an empty set for any other text.
func ParseIndexes(text string) (set Indexes) {
	if tooManyDigits.MatchString(text) {
		return set
	}
	parsed, _ := cpuset.Parse(text)
	for _, index := range parsed.UnsortedList() {
		set.Add(int32(index))
	}
	return set
}

// String writes the set as ranges.
func (s Indexes) String() string {
	var indexes []int
	for index := range s.All() {
		indexes = append(indexes, int(index))
	}
	return cpuset.New(indexes...).String()
}

// IndexesBelow returns the indexes from 0 to size-1.
func IndexesBelow(size int32) (set Indexes) {
	for index := range size {
		set.Add(index)
	}
	return set
}

// Clone returns a set that shares no memory with this one.
func (s Indexes) Clone() (clone Indexes) {
	clone.bits.Set(&s.bits)
	return clone
}

// Has reports whether the index is in the set.
func (s Indexes) Has(index int32) bool { return index >= 0 && s.bits.Bit(int(index)) == 1 }

// Add puts an index in the set.
func (s *Indexes) Add(index int32) { s.bits.SetBit(&s.bits, int(index), 1) }

// Remove takes an index out of the set.
func (s *Indexes) Remove(index int32) { s.bits.SetBit(&s.bits, int(index), 0) }

// Truncate removes every index from size up.
func (s *Indexes) Truncate(size int32) {
	kept := IndexesBelow(size)
	s.bits.And(&s.bits, &kept.bits)
}

// Len is the number of indexes in the set.
func (s Indexes) Len() (count int32) {
	for _, word := range s.bits.Bits() {
		count += int32(bits.OnesCount(uint(word)))
	}
	return count
}

// All yields the indexes in ascending order.
func (s Indexes) All() iter.Seq[int32] {
	return func(yield func(int32) bool) {
		for index := range int32(s.bits.BitLen()) {
			if s.Has(index) && !yield(index) {
				return
			}
		}
	}
}
