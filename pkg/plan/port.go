package plan

import (
	"hash/crc32"
	"slices"
)

// These lie below the range of NodePorts, and below that from which Linux takes the ports of outgoing connections.
const firstHostPort, hostPorts = 28000, 1000

// Port returns the port on which a framework's pods reach each other. That is the usual one, unless they are on the host's
// network. There a port is a resource of the node, so each job has its own, and two can share a node. The scheduler keeps apart
// the rare two that draw the same.
func (p *Plan) Port(usual int32) int32 {
	if !slices.ContainsFunc(p.TrainingRoles(), func(role *Role) bool { return role.Pod().Spec.HostNetwork }) {
		return usual
	}
	// As a sum, it sets two names apart in every namespace or in none.
	draw := func(text string) int32 { return int32(crc32.ChecksumIEEE([]byte(text)) % hostPorts) }
	return firstHostPort + (draw(p.Job.Namespace)+draw(p.Job.Name))%hostPorts
}
