//go:build benchmark

package main

import (
	"fmt"
	"log"
	"slices"
	"time"
)

// leastRun is how long a start lasts before the next fault. Trainyard repeats one that fails within 10 s in new pods.
const leastRun = 12 * time.Second

// recovery is how a job came out of one fault.
type recovery struct {
	// took runs from the fault to the next step.
	took time.Duration
	// instead says what happened, if no step came.
	instead string

	// Each of these belongs to one scenario.
	keptOtherPod, beforeNotReady bool
	writes                       int
}

func (r recovery) String() string {
	if r.instead != "" {
		return r.instead
	}
	return fmt.Sprintf("%.2f", r.took.Seconds())
}

// results holds each subject's recoveries, in order.
type results map[*subject][]recovery

// inTurns strikes every subject once in a round, one at a time, since a restart keeps the processors busy. A subject that
// doesn't recover is out. victim is the index of the pod to strike: it alternates, because Trainyard replaces a pod
// that is blamed twice running.
func inTurns(subjects []*subject, rounds int, strike func(s *subject, round, victim int) (recovery, error)) (results, error) {
	all := results{}
	for round := range rounds {
		for _, s := range orderOf(subjects, round) {
			if earlier := all[s]; len(earlier) > 0 && earlier[len(earlier)-1].instead != "" {
				continue
			}
			result, err := strike(s, round, (round+1)%2)
			if err != nil {
				return all, fmt.Errorf("%s, fault %d: %w", s.title, round+1, err)
			}
			log.Printf("%s, fault %d: %s", s.title, round+1, result)
			all[s] = append(all[s], result)
		}
	}
	return all, nil
}

// orderOf gives each subject each place in turn. Then it does so backwards, so that none always follows the same other one.
func orderOf(subjects []*subject, round int) []*subject {
	first := round % len(subjects)
	order := slices.Concat(subjects[first:], subjects[:first])
	if round/len(subjects)%2 == 1 {
		slices.Reverse(order)
	}
	return order
}
