package capture

import (
	"context"
	"errors"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/stages/stream"
)

// Reached returns where the source would resume, and the batch that ends there, which is 0 if there is none yet.
func Reached(ctx context.Context, run *stream.Run) (at ingest.Checkpoint, batch uint64, err error) {
	// A checkpoint that a running stage replaces while it is read looks damaged.
	const tries = 5
	for try := 1; ; try++ {
		writer, err := run.Writer(ctx, stream.Captured)
		if err == nil {
			at, _, err = resume(ctx, writer)
			batch = writer.Last().Number
		}
		if try == tries || !errors.Is(err, stream.ErrDamaged) && !errors.Is(err, stream.ErrRestart) {
			return at, batch, err
		}
	}
}
