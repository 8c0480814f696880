package controller

import (
	"time"

	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// penalty keeps a job whose JobSet is refused from sitting on quota that it can't use.
type penalty struct {
	// refusedSince is when the attempt was first seen to be refused.
	refusedSince time.Time
	// The job stays out of its queue for pause, which ends at until or with an edit of this generation.
	pause      time.Duration
	until      time.Time
	generation int64
}

const (
	// refusalPatience outlasts a restart of JobSet's webhook, which should cost no job its place.
	refusalPatience      = time.Minute
	firstPause, maxPause = 15 * time.Second, 10 * time.Minute
)

// yieldIfRefused blocks a queued job for a while once its attempt has been refused for too long. That
// stops the attempt and deletes the Workload.
func (p *pass) yieldIfRefused() {
	current, refusal, now := &p.memo.penalty, p.memo.refusal, p.input.Now
	if refusal.Reason != explain.ReasonRefused || p.jobSet != nil || current.generation != p.job.Generation {
		*current = penalty{generation: p.job.Generation}
		return
	}
	switch {
	case p.job.Status.Attempt.State != api.AttemptLive || now.Before(current.until):
		current.refusedSince = time.Time{}
	case current.refusedSince.IsZero():
		current.refusedSince = now
	case now.Sub(current.refusedSince) >= refusalPatience:
		current.pause = min(max(2*current.pause, firstPause), maxPause)
		current.until = now.Add(current.pause)
	}
	if now.Before(current.until) && p.input.Blocked.Reason == "" {
		p.input.Blocked = explain.Why{Reason: refusal.Reason, Message: refusal.Message + ". Its quota has been given back, and it will queue again"}
		p.recheck(current.until.Sub(now))
	}
}
