package stream

import (
	"errors"
	"testing"

	"github.com/jetcdc/jetcdc/schema/event"
)

// An instance of capture that wakes may drop the rows of a parking that another is releasing.
func TestTheLossOfAParkingsLastEntriesIsNoticed(t *testing.T) {
	f := newFixture(t)
	events, err := f.run.StartParking(f.ctx)
	f.must(err)
	for number := range uint64(2) {
		f.must(events.Keep(f.ctx, "p", number+1, &event.Batch{Runs: []event.Run{{Count: 1}}}))
	}
	cursor, err := events.Cursor(f.ctx, "p")
	f.must(err)
	_, err = events.Next(f.ctx, "p", true, &cursor)
	f.must(err)

	f.must(events.RemoveRows(f.ctx, "p"))
	if batch, err := events.Next(f.ctx, "p", true, &cursor); !errors.Is(err, ErrDamaged) {
		t.Errorf("got %v, %v", batch, err)
	}
	if batch, err := events.Next(f.ctx, "p", false, &cursor); batch != nil || err != nil {
		t.Errorf("without rows, got %v, %v", batch, err)
	}
}
