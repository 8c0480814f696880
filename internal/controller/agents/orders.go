package agents

import (
	"cmp"
	"time"

	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/decision"
)

// given is what a stream has carried. A decision repeats its orders until they have had their effect.
type given struct {
	stopFor, hostsVersion int32
	// start is one more than the number of the last start, which may be 0.
	start int32
}

// Tell passes orders on to those of a job's agents that are connected. It doesn't wait for the network.
func (s *Store) Tell(key client.ObjectKey, orders decision.Orders) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	j := cmp.Or(s.jobs[key], &job{})
	for _, pod := range orders.TakeStacks {
		if a := j.agents[pod.UID]; a != nil && a.stream != nil {
			a.Stacks, a.StacksAsked = nil, time.Now()
			a.stream.send(protocol.Orders{TakeStacks: true})
		}
	}
	if orders.Fail != nil && j.agents[orders.Fail.UID] != nil {
		j.agents[orders.Fail.UID].stream.send(protocol.Orders{Fail: orders.Failure})
	}
	j.tellHosts(orders.Hosts)
	for _, order := range orders.Programs {
		if a := j.agents[order.Pod.UID]; a != nil && a.stream != nil {
			a.tell(order.Orders)
		}
	}
}

// tellHosts sends nothing if the list has only lost entries, since those expire in the agents.
func (j *job) tellHosts(hosts []protocol.Host) {
	if added := lo.Without(hosts, j.hosts...); len(added) > 0 {
		j.hostsVersion++
	}
	if j.hosts = hosts; len(hosts) == 0 {
		return
	}
	for _, a := range j.agents {
		if a.stream != nil && a.stream.given.hostsVersion < j.hostsVersion {
			a.stream.given.hostsVersion = j.hostsVersion
			a.stream.send(protocol.Orders{Hosts: hosts})
		}
	}
}

func (a *agent) tell(orders protocol.Orders) {
	switch sent := &a.stream.given; {
	case orders.Stop != nil && orders.Stop.For <= sent.stopFor, orders.Start != nil && orders.Start.Number < sent.start:
		return
	case orders.Stop != nil:
		sent.stopFor = orders.Stop.For
	case orders.Start != nil:
		sent.start = orders.Start.Number + 1
		if a.Program == nil || !a.Program.Runs() {
			a.orderedToStart = time.Now()
		}
	}
	a.stream.send(orders)
}
