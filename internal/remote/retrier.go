package remote

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/jetcdc/jetcdc/internal/retry"
)

// Retrier rides out short outages. A longer one becomes the error Unavailable, after which a stage starts again from
// its checkpoint for as long as it takes. So no call here keeps the process from stopping for long.
// It is safe for concurrent use.
type Retrier struct {
	IsTransient func(error) bool
	// Unavailable reads as an adjective: "the store is unavailable".
	Unavailable error
	// Secrets are taken out of every error.
	Secrets []string
	// WaitForServer says that an address which this process has never reached is down, and not mistyped.
	// WorkedBefore says so too, unless the address is a name that does not exist.
	WaitForServer, WorkedBefore bool

	// gaveUp is when a call last failed for an outage.
	gaveUp atomic.Pointer[time.Time]
}

// Do calls attempt until it succeeds or fails for good. A nil Retrier calls it once, for a caller that retries.
func (r *Retrier) Do(ctx context.Context, server string, attempt func() error) error {
	if r == nil {
		return attempt()
	}
	policy := retry.Policy{
		Pause: 200 * time.Millisecond, LongestPause: 1600 * time.Millisecond, Tries: 5, Timeout: 30 * time.Second,
		Notify: func(err error) { slog.Warn("trying again", "server", server, "cause", err) },
	}
	err := policy.Do(ctx, r.IsTransient, func() error { return Redact(attempt(), r.Secrets...) })
	switch {
	case err == nil || !r.IsTransient(err):
		return err
	case r.isWrongAddress(err):
		return Permanent(fmt.Errorf("cannot reach %s: %w; check its address, and that it is running", server, err))
	default:
		r.gaveUp.Store(new(time.Now()))
		return fmt.Errorf("%s is %w: %w", server, r.Unavailable, err)
	}
}

func (r *Retrier) isWrongAddress(err error) bool {
	if r.WaitForServer || !errors.As(err, new(neverReached)) {
		return false
	}
	lookup, failedLookup := errors.AsType[*net.DNSError](err)
	return !r.WorkedBefore || failedLookup && lookup.IsNotFound
}

// HasGivenUp reports whether an outage has ever made a call fail.
func (r *Retrier) HasGivenUp() bool { return r != nil && r.gaveUp.Load() != nil }

// JustGaveUp reports whether that was within the last few seconds.
func (r *Retrier) JustGaveUp() bool {
	return r.HasGivenUp() && time.Since(*r.gaveUp.Load()) < 10*time.Second
}
