package agents

import (
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

func TestNodeIsSilentOnlyIfAllItsAgentsAreAndAsManyOtherNodesAreHeard(t *testing.T) {
	type agent struct {
		node         string
		quietSeconds int
	}
	// The verdict is on the first agent's node. Each agent is of another job.
	for name, test := range map[string]struct {
		agents []agent
		silent bool
	}{
		"another node is heard":         {[]agent{{"a", 6}, {"b", 1}}, true},
		"it has missed one report":      {[]agent{{"a", 4}, {"b", 1}}, false},
		"it is the only one":            {[]agent{{"a", 6}}, false},
		"nobody is heard":               {[]agent{{"a", 6}, {"b", 4}}, false},
		"its neighbour is heard":        {[]agent{{"a", 6}, {"a", 1}, {"b", 1}}, false},
		"most nodes are silent":         {[]agent{{"a", 6}, {"b", 6}, {"c", 1}}, false},
		"others have long been cut off": {[]agent{{"a", 6}, {"b", 600}, {"c", 1}}, true},
		"it has long been cut off":      {[]agent{{"a", 600}, {"b", 1}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			now, enqueued := time.Now(), map[client.ObjectKey]bool{}
			store := &Store{enqueue: func(key client.ObjectKey, _ time.Duration) { enqueued[key] = true }, jobs: map[client.ObjectKey]*job{}}
			for i, a := range test.agents {
				opened := &stream{identity: identity{job: client.ObjectKey{Name: strconv.Itoa(i)}, podUID: types.UID("pod"), node: a.node}}
				store.connect(opened)
				store.record(opened, &protocol.Report{}, now.Add(-time.Duration(a.quietSeconds)*time.Second))
			}
			clear(enqueued)
			store.markSilentNodes(now)
			first := client.ObjectKey{Name: "0"}
			NewWithT(t).Expect([]bool{store.jobs[first].agents["pod"].NodeIsSilent, enqueued[first]}).To(HaveEach(test.silent))
		})
	}
}
