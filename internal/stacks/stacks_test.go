package stacks_test

import (
	"fmt"
	"testing"

	"github.com/samber/lo"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/stacks"
)

const (
	waiting  = "/app/train.py:10 in step\n/usr/lib/python3.12/site-packages/torch/distributed/distributed_c10d.py:30 in all_reduce"
	loading  = "/app/train.py:8 in step\n/usr/lib/python3.12/queue.py:180 in get"
	stepping = "/app/train.py:11 in step"
)

func groupsOf(frames ...string) []stacks.Group {
	return stacks.Groups(lo.Map(frames, func(text string, rank int) stacks.Process {
		return stacks.Process{Stack: protocol.Stack{Rank: new(int32(rank)), Frames: text}, Pod: fmt.Sprintf("node[%d]", rank)}
	}))
}

func TestRankThatTheOthersWaitForComesFirst(t *testing.T) {
	for want, frames := range map[string][]string{
		"rank 2 is at /app/train.py:8 in step":          {stepping, stepping, loading, stepping},
		"rank 1 is at /app/train.py:8 in step":          {waiting, loading},
		"ranks 1-2 are at /app/train.py:8 in step":      {waiting, loading, loading},
		"rank 1 is not answering":                       {stepping, ""},
		"all processes are at /app/train.py:10 in step": {waiting, waiting},
	} {
		if groups := groupsOf(frames...); groups[0].Summary(len(groups) == 1) != want {
			t.Errorf("got %q, want %q", groups[0].Summary(len(groups) == 1), want)
		}
	}
}

func TestAlikeStacksArePrintedOnce(t *testing.T) {
	groups := append(groupsOf(stepping, "", stepping, stepping), stacks.Groups([]stacks.Process{{Stack: protocol.Stack{Frames: loading}, Pod: "ps[0]"}})...)
	want := `rank 1 in pod node[1]:
  (no answer: the process is stopped, or waits in the kernel)

ranks 0,2-3:
  /app/train.py:11 in step

pod ps[0]:
  /app/train.py:8 in step
  /usr/lib/python3.12/queue.py:180 in get`
	if got := stacks.Format(groups); got != want {
		t.Errorf("got:\n%s", got)
	}
}
