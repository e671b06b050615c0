package stream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetcdc/jetcdc/schema"
)

// The sink has one lane, which is lane 0.
func cursorKey(run string) string { return "cursor." + run + ".0" }

func barrierKey(run string) string { return "barrier." + run }

// Cursor is how far the sink has committed every table.
type Cursor struct {
	Link Link `msgpack:"link"`
	// Barrier is the last request to catch up that has been answered.
	Barrier  uint64 `msgpack:"barrier,omitempty"`
	Position string `msgpack:"position,omitempty"`
	// Holds is the last batch that each table has committed, where the sink stores that.
	Holds []Hold `msgpack:"holds,omitempty"`

	revision uint64
}

// Hold is a table and a batch.
type Hold struct {
	Table schema.ID `msgpack:"table"`
	Batch uint64    `msgpack:"batch"`
}

// Cursor returns the sink's cursor, which is zero before its first commit.
func (r *Run) Cursor(ctx context.Context) (Cursor, error) {
	cursor, revision, err := load[Cursor](ctx, r.store, cursorKey(r.ID))
	cursor.revision = revision
	return cursor, err
}

// SaveCursor stores a cursor that came from Cursor, unless another sink has stored one since.
func (r *Run) SaveCursor(ctx context.Context, cursor *Cursor) error {
	revision, err := save(ctx, r.store, cursorKey(r.ID), *cursor, cursor.revision)
	if isFenced(err) {
		return fmt.Errorf("%w: another sink has moved the cursor", ErrRestart)
	}
	cursor.revision = revision
	return overNATS(err)
}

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
		cursor, err := r.Cursor(ctx)
		var latest uint64
		if err == nil {
			latest, err = r.Barrier(ctx)
		}
		if err == nil && cursor.Barrier >= latest || err != nil && !errors.Is(err, ErrRestart) {
			return err
		}
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}
