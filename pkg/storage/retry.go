package storage

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

const (
	maxAttempts   = 8
	maxBackoff    = 30 * time.Second
	maxRetryAfter = 15 * time.Minute
)

type retrier struct {
	now   func() time.Time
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
	for attempt := 1; ; attempt++ {
		err := diagnose(try())
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if _, final := errors.AsType[finalError](err); err == nil || final || IsPermanent(err) {
			return err
		}
		if _, advanced := errors.AsType[advancedError](err); advanced {
			attempt = 1
		}
		if attempt == maxAttempts {
			return fmt.Errorf("gave up after %d attempts: %w; check that the server is up and can be reached from this pod", attempt, err)
		}
		wait := max(backoff(attempt), r.retryAfter(err))
		if wait > maxRetryAfter {
			return fmt.Errorf("%w and asks for a pause of %s; run again after that", err, wait)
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

func (r retrier) retryAfter(err error) time.Duration {
	busy, _ := errors.AsType[busyError](err)
	if seconds, err := strconv.ParseUint(busy.retryAfter, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(busy.retryAfter); err == nil {
		return date.Sub(r.now())
	}
	return 0
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
