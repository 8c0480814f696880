package lifecycle_test

import (
	"math/rand/v2"
	"testing"

	"k8s.io/utils/cpuset"

	"github.com/trainyard-dev/trainyard/pkg/lifecycle"
)

func TestIndexesAgreeWithCPUSet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var got lifecycle.Indexes
	want := cpuset.New()
	for step := range 2000 {
		index := random.IntN(200)
		switch change := random.IntN(200); {
		case change == 0:
			got.Truncate(int32(index))
			for removed := index; removed < 200; removed++ {
				want = want.Difference(cpuset.New(removed))
			}
		case change < 50:
			got.Remove(int32(index))
			want = want.Difference(cpuset.New(index))
		default:
			got.Add(int32(index))
			want = want.Union(cpuset.New(index))
		}
		parsed := lifecycle.ParseIndexes(want.String())
		if got.String() != want.String() || parsed.String() != want.String() || int(got.Len()) != want.Size() {
			t.Fatalf("step %d: got %d indexes %q, and parsed %q; want %d indexes %q", step, got.Len(), got, parsed, want.Size(), want)
		}
	}
}

func TestParseIndexesSkipsWhatNoJobHas(t *testing.T) {
	for text, want := range map[string]string{
		"":                       "",
		"1,x,3-y,5":              "1,5",
		"-1,2--4,7-6":            "",
		"99999-2147483647":       "99999-100000",
		"4294967297,3":           "3",
		"0-99999999999999999999": "",
	} {
		if got := lifecycle.ParseIndexes(text).String(); got != want {
			t.Errorf("ParseIndexes(%q) = %q, want %q", text, got, want)
		}
	}
}
