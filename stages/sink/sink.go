// Package sink is the last stage: it fits rows to the sink's tables, writes them, and commits.
package sink

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/stages/stream"
)

// Stage is the sink stage.
type Stage struct {
	Sink     egress.Sink
	Pipeline string
	Stdout   io.Writer
	// Folder is egress.Session's.
	Folder string
	// PruneRequested reports whether the user has asked to prune a sink table. Such a request reaches the stream only
	// behind the event that the sink has stopped at.
	PruneRequested func(ctx context.Context, run *stream.Run, table schema.ID) (bool, error)
	// TolerateMisfits makes a value that does not fit its column NULL. Else it stops the pipeline.
	TolerateMisfits bool
	// TolerateRefusals goes on after a schema change that the sink cannot make.
	TolerateRefusals bool

	written atomic.Uint64
}

// Written is the last batch that every table has been given. The stage commits that far when it is stopped.
func (s *Stage) Written() uint64 { return s.written.Load() }

// Serve runs the stage until ctx ends or it fails.
func (s *Stage) Serve(ctx context.Context, run *stream.Run) error {
	return run.Serve(ctx, "sink", func(ctx context.Context) error {
		err := s.serve(ctx, run)
		if errors.Is(err, egress.ErrConflict) || errors.Is(err, egress.ErrUnavailable) {
			return fmt.Errorf("%w: %w", stream.ErrRestart, err)
		}
		return err
	})
}

func (s *Stage) serve(ctx context.Context, run *stream.Run) (err error) {
	cursor, err := run.Cursor(ctx)
	if err != nil {
		return err
	}
	l := newLane(s, run, cursor, run.Reader(ctx, stream.Evolved, cursor.Link))
	defer l.reader.Close(ctx)
	l.writer, err = s.Sink.Open(ctx, egress.Session{
		Pipeline: s.Pipeline, Run: run.ID, Superseded: run.Superseded, Stdout: s.Stdout, Folder: s.Folder,
		Holds: l.holds.all(), Committed: l.holds.set,
		Verify: func(ctx context.Context, mark egress.Mark) error {
			if mark.Batch <= cursor.Link.Number {
				return nil
			}
			return l.reader.Verify(ctx, mark.Batch, mark.BatchID)
		},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.writer.Close()) }()
	return l.serve(ctx)
}
