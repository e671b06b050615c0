package stream

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

func barrierKey(run string) string { return "barrier." + run }

// RequestBarrier asks capture to mark the point where it has read all that the source holds now.
func (r *Run) RequestBarrier(ctx context.Context) error {
	_, err := r.store.state.Put(ctx, barrierKey(r.ID), []byte{formatVersion})
	return overNATS(err)
}

// Barrier returns the number of the latest request, or 0. Later requests have higher numbers.
func (r *Run) Barrier(ctx context.Context) (uint64, error) {
	entry, err := r.store.state.Get(ctx, barrierKey(r.ID))
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, overNATS(err)
	}
	return entry.Revision(), nil
}

// AwaitBarrier returns once the sink has committed past the answer to the latest request. Waiting for the latest
// keeps the stages of this process running for another process that asked after it.
func (r *Run) AwaitBarrier(ctx context.Context) error {
	for {
		committed, err := r.Committed(ctx)
		var latest uint64
		if err == nil {
			latest, err = r.Barrier(ctx)
		}
		if err == nil && committed.Barrier >= latest || err != nil && !errors.Is(err, ErrRestart) {
			return err
		}
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}
