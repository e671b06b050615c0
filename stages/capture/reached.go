package capture

import (
	"context"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/stages/stream"
)

// Reached returns where the source would resume, and the batch that ends there, which is 0 if there is none yet.
func Reached(ctx context.Context, run *stream.Run) (at ingest.Checkpoint, batch uint64, err error) {
	writer, err := run.Writer(ctx, stream.Captured)
	if err != nil {
		return at, 0, err
	}
	at, _, err = resume(ctx, writer)
	return at, writer.Last().Number, err
}
