package autoscaler

import "slices"

// capacity is the free resources of each node.
type capacity struct {
	// free has a row of width resources for each node.
	free  []int64
	width int
	// headroom is what is left of each of the loadResources below MaxLoad.
	headroom [len(loadResources)]int64

	// A node that was too full for a class stays so until it next appears in released. So each class's cursor
	// goes once through its pool and once through released, however many of its pods are placed.
	released []int
	cursors  []cursor
}

type cursor struct{ pool, released int }

func (c *capacity) clone() *capacity {
	return &capacity{free: slices.Clone(c.free), width: c.width, headroom: c.headroom, cursors: make([]cursor, len(c.cursors))}
}

func (c *capacity) fits(class *podClass, node int) bool {
	free := c.free[node*c.width:][:len(class.requests)]
	for r, request := range class.requests {
		if request > 0 && free[r] < request {
			return false
		}
	}
	return true
}

// fitsMaxLoad reports whether so many more pods would stay within MaxLoad, for the resources that they request.
func (c *capacity) fitsMaxLoad(class *podClass, pods int32) bool {
	for r, headroom := range c.headroom {
		if class.requests[r] > 0 && headroom < class.requests[r]*int64(pods) {
			return false
		}
	}
	return true
}

// seekNode advances the class's cursor to a node that one of its pods fits on, and returns that node or noNode.
func (c *capacity) seekNode(class *podClass) int {
	at := &c.cursors[class.id]
	if at.pool == 0 {
		at.released = len(c.released)
	}
	for ; at.pool < len(class.nodes); at.pool++ {
		if node := class.nodes[at.pool]; c.fits(class, node) {
			return node
		}
	}
	for ; at.released < len(c.released); at.released++ {
		if node := c.released[at.released]; class.allows[node] && c.fits(class, node) {
			return node
		}
	}
	return noNode
}

// place reserves capacity for pods and appends their nodes to placed, until that has count entries or no pod fits.
func (c *capacity) place(class *podClass, placed []int, count int) []int {
	for len(placed) < count {
		node := c.seekNode(class)
		if node == noNode {
			break
		}
		c.reserve(class, node)
		placed = append(placed, node)
	}
	return placed
}

func (c *capacity) reserve(class *podClass, nodes ...int) {
	for _, node := range nodes {
		if node != noNode {
			c.add(class, node, -1)
		}
	}
}

func (c *capacity) release(class *podClass, nodes ...int) {
	for _, node := range nodes {
		if node != noNode {
			c.add(class, node, 1)
			c.released = append(c.released, node)
		}
	}
}

func (c *capacity) add(class *podClass, node int, sign int64) {
	free := c.free[node*c.width:][:len(class.requests)]
	for r, request := range class.requests {
		free[r] += sign * request
	}
	for r := range c.headroom {
		c.headroom[r] += sign * class.requests[r]
	}
}
