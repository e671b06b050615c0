package stream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// leaseLife is how long the lease of a dead process keeps a standby waiting. Leases only save work: two holders
// at once would be harmless, because every write is fenced.
const leaseLife = 5 * time.Second

// Serve runs the one active copy of a stage, standing by while another process does. It calls work again after
// each error that is marked ErrRestart. It returns nil once ctx ends or work returns nil.
func (r *Run) Serve(ctx context.Context, stage string, work func(context.Context) error) error {
	return r.serve(ctx, stage, stage, work)
}

// ServeCopy is Serve for a stage of which any number of copies are active.
func (r *Run) ServeCopy(ctx context.Context, stage string, work func(context.Context) error) error {
	return r.serve(ctx, stage, stage+"."+randomID(), work)
}

func (r *Run) serve(ctx context.Context, stage, key string, work func(context.Context) error) error {
	const shortestDelay, longestDelay = 50 * time.Millisecond, 5 * time.Second
	delay, lastDamage := shortestDelay, ""
	for {
		started := time.Now()
		err := r.store.hold(ctx, key, work)
		switch {
		case err == nil, ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, ErrRestart)):
			return nil
		case errors.Is(err, ErrDamaged) && err.Error() != lastDamage:
			// A copy that was paused finds its input purged behind a rival. Its checkpoint tells the two apart.
			lastDamage = err.Error()
			continue
		case !errors.Is(err, ErrRestart):
			return fmt.Errorf("%s: %w", stage, err)
		}
		if time.Since(started) > 2*longestDelay {
			delay = shortestDelay
		}
		slog.Warn("starting again from the checkpoint", "stage", stage, "cause", err)
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return nil
		}
		delay = min(2*delay, longestDelay)
	}
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// hold runs work under a lease, and interrupts it if another process takes the lease.
func (s *Store) hold(ctx context.Context, key string, work func(context.Context) error) error {
	revision, err := s.acquire(ctx, key)
	if err != nil {
		return err
	}
	workCtx, interrupt := context.WithCancel(ctx)
	defer interrupt()
	result := make(chan error, 1)
	go func() { result <- work(workCtx) }()

	// The lease is kept while work winds down, which may take a commit.
	leaseCtx := context.WithoutCancel(ctx)
	renewals := time.NewTicker(leaseLife / 4)
	defer renewals.Stop()
	for {
		select {
		case err := <-result:
			releaseCtx, cancel := context.WithTimeout(leaseCtx, time.Second)
			defer cancel()
			_ = s.leases.Delete(releaseCtx, key, jetstream.LastRevision(revision)) // else it expires
			return err
		case <-renewals.C:
			renewed, err := s.renew(leaseCtx, key, revision)
			if errors.Is(err, jetstream.ErrKeyExists) {
				interrupt()
				<-result
				return fmt.Errorf("%w: another copy has taken over", ErrRestart)
			}
			revision = max(revision, renewed)
		}
	}
}

func (s *Store) acquire(ctx context.Context, key string) (uint64, error) {
	for first := true; ; first = false {
		revision, err := s.leases.Create(ctx, key, nil)
		if errors.Is(err, jetstream.ErrNoStreamResponse) {
			// The bucket is in memory, so a restart of the server removes it.
			_, _ = s.bucket(ctx, s.leaseConfig())
		}
		if !errors.Is(err, jetstream.ErrKeyExists) {
			return revision, overNATS(err)
		}
		if first {
			slog.Info("standing by while another copy is active", "stage", key)
		}
		if err := sleep(ctx, leaseLife/20); err != nil {
			return 0, err
		}
	}
}

func (s *Store) leaseConfig() jetstream.KeyValueConfig {
	// In memory, so that the leases of a killed process die with its embedded server.
	return jetstream.KeyValueConfig{Bucket: s.name("leases"), TTL: leaseLife, Storage: jetstream.MemoryStorage}
}

// renew also takes back a lease that ran out unclaimed. It fails with ErrKeyExists if a rival has it.
func (s *Store) renew(ctx context.Context, key string, revision uint64) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, leaseLife)
	defer cancel()
	renewed, err := s.leases.Update(ctx, key, nil, revision)
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		_, _ = s.bucket(ctx, s.leaseConfig())
	}
	if isFenced(err) {
		return s.leases.Create(ctx, key, nil)
	}
	return renewed, err
}

// running returns the stages that hold a lease.
func (s *Store) running(ctx context.Context) ([]string, error) {
	stages, err := s.leases.Keys(ctx)
	if errors.Is(err, jetstream.ErrNoKeysFound) {
		return nil, nil
	}
	for i, key := range stages {
		stages[i], _, _ = strings.Cut(key, ".")
	}
	slices.Sort(stages)
	return slices.Compact(stages), err
}
