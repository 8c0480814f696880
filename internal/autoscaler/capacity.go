package autoscaler

import "slices"

// ledger is the free room on each node.
type ledger struct {
	// free has a row of width resources for each node.
	free  []int64
	width int
	// headroom is what is left of each of the loadResources below MaxLoad.
	headroom [len(loadResources)]int64

	// A node that was too full for a shape stays so until it next appears in freed. So each shape goes
	// once through its pool and once through freed, however many of its pods are seated.
	freed   []int
	cursors []cursor
}

type cursor struct{ pool, freed int }

func newLedger(resources, shapes int) *ledger {
	return &ledger{width: resources, cursors: make([]cursor, shapes)}
}

func (l *ledger) clone() *ledger {
	clone := newLedger(l.width, len(l.cursors))
	clone.free, clone.headroom = slices.Clone(l.free), l.headroom
	return clone
}

func (l *ledger) fits(s *shape, node int) bool {
	free := l.free[node*l.width:][:len(s.need)]
	for r, need := range s.need {
		if need > 0 && free[r] < need {
			return false
		}
	}
	return true
}

// find returns a node that a pod of the shape fits on, or nowhere.
func (l *ledger) find(s *shape) int {
	c := &l.cursors[s.id]
	if c.pool == 0 {
		c.freed = len(l.freed)
	}
	for ; c.pool < len(s.nodes); c.pool++ {
		if node := s.nodes[c.pool]; l.fits(s, node) {
			return node
		}
	}
	for ; c.freed < len(l.freed); c.freed++ {
		if node := l.freed[c.freed]; s.allows[node] && l.fits(s, node) {
			return node
		}
	}
	return nowhere
}

// fill seats pods until there are that many seats, or no more room.
func (l *ledger) fill(s *shape, seats []int, count int) []int {
	for len(seats) < count {
		node := l.find(s)
		if node == nowhere {
			break
		}
		l.occupy(s, node)
		seats = append(seats, node)
	}
	return seats
}

func (l *ledger) occupy(s *shape, nodes ...int) {
	for _, node := range nodes {
		l.add(s, node, -1)
	}
}

func (l *ledger) release(s *shape, nodes ...int) {
	for _, node := range nodes {
		if node != nowhere {
			l.add(s, node, 1)
			l.freed = append(l.freed, node)
		}
	}
}

func (l *ledger) add(s *shape, node int, sign int64) {
	if node == nowhere {
		return
	}
	free := l.free[node*l.width:][:len(s.need)]
	for r, need := range s.need {
		free[r] += sign * need
	}
	for r := range l.headroom {
		l.headroom[r] += sign * s.need[r]
	}
}

// withinLoad reports whether so many more pods would leave what they request within MaxLoad.
func (l *ledger) withinLoad(s *shape, pods int32) bool {
	for r, headroom := range l.headroom {
		if s.need[r] > 0 && headroom < s.need[r]*int64(pods) {
			return false
		}
	}
	return true
}
