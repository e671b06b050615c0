package stream

import (
	"context"
	"time"
)

func (r *Run) barrierKey() Key[uint64] { return KeyOf[uint64]("catch-up." + r.ID) }

// RequestBarrier asks capture to mark the point where it has read all that the source holds now.
func (r *Run) RequestBarrier(ctx context.Context) error {
	_, err := r.barrierKey().Edit(ctx, r.store, func(number *uint64) (bool, error) {
		// By the clock, an answer that is still in the streams counts for no later request, even if this record was lost.
		*number = max(*number+1, uint64(time.Now().UnixMicro()))
		return true, nil
	})
	return err
}

// RenewBarrier makes a new request if one has ever been made, so that no earlier answer counts.
func (r *Run) RenewBarrier(ctx context.Context) error {
	if number, err := r.Barrier(ctx); err != nil || number == 0 {
		return err
	}
	return r.RequestBarrier(ctx)
}

// Barrier returns the number of the latest request, or 0. Later requests have higher numbers.
func (r *Run) Barrier(ctx context.Context) (uint64, error) {
	number, _, err := r.barrierKey().Load(ctx, r.store)
	return number, err
}
