package storage

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"time"
)

const (
	maxAttempts = 8
	maxBackoff  = 30 * time.Second
	// maxPause bounds the waits that a server asks for, taken together. It outlasts a rate limit by the hour.
	maxPause = 65 * time.Minute
)

type retrier struct {
	sleep func(context.Context, time.Duration) error
	log   *log.Logger
}

// advancedError is a failure after headway. It starts the count afresh, so that
// a large file survives any number of cuts.
type advancedError struct{ error }

func (e advancedError) Unwrap() error { return e.error }

// finalError ends this run, though a later one may do better.
type finalError struct{ error }

func (r retrier) do(ctx context.Context, what string, try func() error) error {
	var paused time.Duration
	for attempt := 1; ; {
		err := diagnose(try())
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if _, final := errors.AsType[finalError](err); err == nil || final || IsPermanent(err) {
			return err
		}
		if _, advanced := errors.AsType[advancedError](err); advanced {
			attempt, paused = 1, 0
		}
		busy, _ := errors.AsType[busyError](err)
		wait := max(backoff(attempt), busy.pause)
		// A long pause that the server asks for is no attempt: it has said when to come back.
		if busy.pause > maxBackoff {
			paused += busy.pause
		} else {
			attempt++
		}
		if attempt > maxAttempts {
			return fmt.Errorf("gave up after %d attempts: %w; %s", maxAttempts, err, unreachableRemedy(err))
		}
		if paused > maxPause {
			return fmt.Errorf("%w and asks for a pause of %s; run again after that, or use a token with a higher rate limit", err, wait)
		}
		r.log.Printf("%s: %v; trying again in %s", what, err, wait.Round(100*time.Millisecond))
		if err := r.sleep(ctx, wait); err != nil {
			return err
		}
	}
}

// The jitter keeps workers that failed together from coming back together.
func backoff(attempt int) time.Duration {
	ceiling := min(time.Second<<(attempt-1), maxBackoff)
	return ceiling - rand.N(ceiling/2)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
