package capture

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/jetcdc/jetcdc/stages/lanes"
	"github.com/jetcdc/jetcdc/stages/stream"
)

// pendingAcks are the source's cursors after the batches that the sink has yet to commit.
type pendingAcks struct {
	mutex   sync.Mutex
	waiting []pendingAck
	// failing keeps a lasting failure from filling the log.
	failing bool
}

type pendingAck struct {
	batch  uint64
	cursor []byte
}

// add forgets the one before it while the sink is far behind, which only makes an acknowledgement late.
func (r *pendingAcks) add(batch uint64, cursor []byte) {
	const most = 4096
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.waiting = append(r.waiting[:min(len(r.waiting), most)], pendingAck{batch, cursor})
}

func (r *pendingAcks) isEmpty() bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return len(r.waiting) == 0
}

// take returns the latest one up to a batch, and forgets the earlier ones.
func (r *pendingAcks) take(committed uint64) (latest pendingAck) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.waiting = slices.DeleteFunc(r.waiting, func(next pendingAck) bool {
		if next.batch <= committed && next.batch >= latest.batch {
			latest = next
		}
		return next.batch <= committed
	})
	return latest
}

func (s *Stage) expectAck(batch uint64, cursor []byte) {
	if s.Source.Acknowledge == nil || cursor == nil || s.Source.IgnoresAck != nil && s.Source.IgnoresAck(cursor) {
		return
	}
	s.acks.add(batch, cursor)
}

// Acknowledge tells a source that wants to know how far the sink has committed. The stage does so while it runs; its
// process calls this once more when the sink has stopped. Nothing depends on it, so a failure stops nothing.
func (s *Stage) Acknowledge(ctx context.Context, run *stream.Run) {
	const timeout = 5 * time.Second
	if s.acks.isEmpty() {
		return
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	committed, err := lanes.Committed(limited, run)
	latest := s.acks.take(committed.Link.Number)
	if err != nil || latest.cursor == nil {
		return
	}
	if err = s.acknowledgerFor(limited, run)(limited, latest.cursor); err != nil {
		s.acks.add(latest.batch, latest.cursor)
	}
	if err != nil && !s.acks.failing && ctx.Err() == nil {
		slog.Warn("cannot tell the source how far the sink is; no data depends on that", "cause", err)
	}
	s.acks.failing = err != nil
}

// acknowledgerFor must be asked after the sink's position, since a table may be parked before that.
func (s *Stage) acknowledgerFor(ctx context.Context, run *stream.Run) func(context.Context, []byte) error {
	if s.Source.AcknowledgeWhole == nil || s.isReleasing.Load() {
		return s.Source.Acknowledge
	}
	parked, err := s.Parking.Read(ctx, run)
	if err != nil || len(parked.Parkings)+len(parked.Mending) > 0 {
		return s.Source.Acknowledge
	}
	return s.Source.AcknowledgeWhole
}

func (s *Stage) keepAcknowledging(ctx context.Context, run *stream.Run) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second):
			s.Acknowledge(ctx, run)
		}
	}
}
