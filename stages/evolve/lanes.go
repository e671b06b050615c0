package evolve

import (
	"context"
	"time"

	"github.com/jetcdc/jetcdc/stages/stream"
)

// lanes stamps batches with the count of the sink's lanes. All lanes commit where it changes, so it changes only
// between source transactions.
type lanes struct {
	run        *stream.Run
	count      int
	atBoundary bool
	asked      time.Time
}

func resumeLanes(ctx context.Context, run *stream.Run, writer *stream.Writer) (*lanes, error) {
	last, err := writer.LastMessage(ctx)
	if last == nil {
		return &lanes{run: run, atBoundary: true}, err
	}
	return &lanes{run: run, count: last.Lanes, atBoundary: last.Batch.Boundary}, err
}

func (l *lanes) stamp(ctx context.Context, message *stream.Message) (err error) {
	if l.atBoundary && time.Since(l.asked) > time.Second {
		l.count, err = l.run.WantedLanes(ctx)
		l.asked = time.Now()
	}
	message.Lanes, l.atBoundary = l.count, message.Batch.Boundary
	return err
}
