// Package parked gathers the tables that the stages have set aside, and says what ends their parking.
package parked

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jetcdc/jetcdc/internal/retry"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/stages/capture"
	"github.com/jetcdc/jetcdc/stages/evolve"
	"github.com/jetcdc/jetcdc/stages/lanes"
	"github.com/jetcdc/jetcdc/stages/stream"
)

// Tables is the state of a run's parked tables.
type Tables struct {
	capture.Parked
	record stream.ParkingRecord
	remedies
}

// Read changes nothing. It costs one request in a run that has never parked a table.
func Read(ctx context.Context, run *stream.Run) (tables *Tables, err error) {
	// A checkpoint that a running stage replaces while it is read looks damaged.
	mayBeReplaced := func(err error) bool { return errors.Is(err, stream.ErrDamaged) }
	err = retry.Policy{Tries: 5}.Do(ctx, mayBeReplaced, func() error {
		tables = new(Tables)
		events, err := run.ParkedEvents(ctx)
		if events == nil {
			return err
		}
		return tables.read(ctx, run)
	})
	return tables, err
}

func (t *Tables) read(ctx context.Context, run *stream.Run) error {
	cursors, cursorsErr := lanes.Cursors(ctx, run, true)
	evolved, evolvedErr := evolve.Parked(ctx, run)
	reports, reportsErr := lanes.TableReports(ctx, run)
	status, statusErr := run.CaptureStatus(ctx)
	record, recordErr := run.ParkingRecord(ctx)
	if err := errors.Join(cursorsErr, evolvedErr, reportsErr, statusErr, recordErr); err != nil {
		return err
	}
	t.Parkings = evolved.Parkings
	t.Mending = evolved.Mending
	t.record = record
	t.remedies = newRemedies(status.Report, record)
	t.Explain = t.explain
	t.Dropped = map[schema.ID]bool{}
	for _, cursor := range cursors {
		for _, p := range cursor.Parkings() {
			sources, exists := evolved.Of[p.Sink]
			p.Sources = sources
			t.Dropped[p.Sink] = !exists && p.Kind != stream.LostTable
			// A table may be cleared away once its sources are gone.
			if p.Kind == stream.LostTable {
				p.Sources = evolved.Live[p.Sink]
			}
			t.Parkings = append(t.Parkings, p)
		}
	}
	slices.SortStableFunc(t.Parkings, func(a, b stream.Parking) int { return cmp.Compare(a.Batch, b.Batch) })

	for sink, sources := range evolved.Live {
		for _, source := range sources {
			if !slices.ContainsFunc(t.Parkings, func(p stream.Parking) bool { return p.Holds(source, sink) }) {
				t.Flowing++
			}
		}
	}
	t.KeepsRows = map[schema.ID]bool{}
	for sink, report := range reports {
		t.KeepsRows[sink] = len(report.Kept) > 0
	}
	return nil
}

// ForCapture is Read as capture takes it.
func ForCapture(ctx context.Context, run *stream.Run) (*capture.Parked, error) {
	tables, err := Read(ctx, run)
	return &tables.Parked, err
}

// Active returns the parkings of the tables that the pipeline file still asks for.
func (t *Tables) Active() []stream.Parking {
	return slices.DeleteFunc(slices.Clone(t.Parkings), func(p stream.Parking) bool { return t.record.Standing[p.ID].LeftOut })
}

// Abandoned returns the parkings of the other tables, if they keep events that no copy would bring again.
func (t *Tables) Abandoned() []stream.Parking {
	return slices.DeleteFunc(slices.Clone(t.Parkings), func(p stream.Parking) bool {
		standing := t.record.Standing[p.ID]
		lacksNothing := standing.Restorable && !t.Dropped[p.Sink] || p.Kind == stream.LostTable && len(p.Sources) == 0
		return !standing.LeftOut || lacksNothing
	})
}

// Lacks reports whether a sink table with some sources is parked, or has yet to get what it has missed.
func (t *Tables) Lacks(sink schema.ID, sources []schema.ID) bool {
	isSource := func(id schema.ID) bool { return slices.Contains(sources, id) }
	return slices.ContainsFunc(t.Mending, isSource) || slices.ContainsFunc(t.Active(), func(p stream.Parking) bool {
		return p.Sink == sink || !p.IsOfSink() && slices.ContainsFunc(p.Sources, isSource)
	})
}

// isSettled reports whether capture has seen every parking, and has no release ahead.
func (t *Tables) isSettled() bool {
	return t.record.Retry == 0 && !slices.ContainsFunc(t.Parkings, func(p stream.Parking) bool {
		_, isSeen := t.record.Standing[p.ID]
		return !isSeen
	})
}

// Retry gives the tables that are parked another try. Each start of a process does so, since whoever starts it may have
// mended their faults.
func Retry(ctx context.Context, run *stream.Run) error {
	tables, err := Read(ctx, run)
	if err != nil || len(tables.Parkings) == 0 {
		return err
	}
	return run.EditParkingRecord(ctx, func(record *stream.ParkingRecord) bool {
		record.Retry = max(record.Retry+1, uint64(time.Now().UnixMicro()))
		return true
	})
}

// AwaitBarrier is lanes.AwaitBarrier, but fails if tables stay parked.
func AwaitBarrier(ctx context.Context, run *stream.Run) error {
	for {
		if err := lanes.AwaitBarrier(ctx, run); err != nil {
			return err
		}
		tables, err := Read(ctx, run)
		isPassed := false
		if err == nil {
			// A release that has begun meanwhile has renewed the barrier.
			isPassed, err = lanes.HasPassedBarrier(ctx, run)
		}
		switch {
		case err != nil && !errors.Is(err, stream.ErrRestart):
			return err
		case err == nil && isPassed && tables.isSettled():
			return tables.explain(tables.Active())
		}
		if err := retry.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}
