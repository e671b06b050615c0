package ingest

import (
	"slices"
	"time"

	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// Repeater takes the events of a source that may be retracing.
type Repeater interface {
	Events
	// Repeat says whether a sink table has the events that follow from an earlier run. It comes before each call with
	// events for a table that was taken over, except for the marks of copies.
	Repeat(sink schema.ID, isRepeated bool) error
}

// Retraced is the Events that tells which sink tables have each event already, and drops the rows that all of them have.
// It also counts each table's events in the open transaction, by which a place within it is known.
type Retraced struct {
	Repeater
	// takeOver may be nil.
	takeOver    *TakeOver
	transaction string
	passed      map[schema.ID]int
	// isFirst says that the pipeline's first transaction is open, in which a source that copies announces its tables.
	isFirst bool
}

// NewRetraced returns the Events for a Read from a checkpoint. canCopy is the Connector's.
func NewRetraced(next Repeater, from Checkpoint, canCopy bool) *Retraced {
	return &Retraced{Repeater: next, takeOver: from.TakeOver, passed: map[schema.ID]int{}, isFirst: canCopy && from.Cursor == nil}
}

// Passed returns the counts of the open transaction, less those of a call that is under way.
func (r *Retraced) Passed() (passed []event.Passed) {
	for table, events := range r.passed {
		passed = append(passed, event.Passed{Table: table.String(), Events: events})
	}
	return passed
}

// IsAhead reports whether a sink table has some of what the source puts out next.
func (r *Retraced) IsAhead(sink schema.ID) bool {
	return r.takeOver.IsRetracing() && r.takeOver.Tables[sink] != nil && r.takeOver.Tables[sink].Stop.IsAhead()
}

// IsRetracing reports whether any table had, at the last commit.
func (r *Retraced) IsRetracing() bool { return r.takeOver.IsRetracing() }

// Begin implements Events.
func (r *Retraced) Begin(name string, committed time.Time) {
	r.transaction = name
	r.Repeater.Begin(name, committed)
}

// Commit implements Events.
func (r *Retraced) Commit(checkpoint Checkpoint) error {
	for r.takeOver.IsRetracing() && !r.takeOver.Stops[0].IsAhead() {
		r.takeOver.Stops = r.takeOver.Stops[1:]
	}
	r.transaction = ""
	r.isFirst = false
	clear(r.passed)
	return r.Repeater.Commit(checkpoint)
}

// repeatedOf returns how many of a source's next events a sink table has, of at most so many.
func (r *Retraced) repeatedOf(sink *TakenTable, source schema.ID, most int) int {
	if sink == nil || !r.takeOver.IsRetracing() {
		return 0
	}
	switch relation := sink.Stop.Relation(r.transaction); {
	case relation == Before:
		return most
	case relation == At && sink.Stop.Place != nil:
		name, passed := source.String(), sink.Stop.Place.Passed
		if i := slices.IndexFunc(passed, func(p event.Passed) bool { return p.Table == name }); i >= 0 {
			return min(most, max(0, passed[i].Events-r.passed[source]))
		}
	}
	return 0
}

// nextStretch returns how many of a source's next events are alike to each sink table, and whether all have them.
// If not, it tells the Repeater which do.
func (r *Retraced) nextStretch(source schema.ID, most int) (length int, isDropped bool, err error) {
	if r.takeOver == nil {
		return most, false, nil
	}
	sinks, length, isDropped := r.takeOver.SinksOf(source), most, true
	for _, sink := range sinks {
		if repeated := r.repeatedOf(sink, source, most); repeated > 0 {
			length = min(length, repeated)
		} else {
			isDropped = false
		}
	}
	if isDropped && len(sinks) > 0 {
		return length, true, nil
	}
	return length, false, r.announce(sinks, func(sink *TakenTable) bool { return r.repeatedOf(sink, source, 1) > 0 })
}

func (r *Retraced) announce(sinks []*TakenTable, isRepeated func(*TakenTable) bool) error {
	for _, sink := range sinks {
		if sink == nil {
			continue
		}
		if err := r.Repeat(sink.Table, isRepeated(sink)); err != nil {
			return err
		}
	}
	return nil
}

// Rows implements Events.
func (r *Retraced) Rows(table *schema.Table, changes []byte, count int) error {
	for count > 0 {
		length, isDropped, err := r.nextStretch(table.ID, count)
		var rest []byte
		if err == nil && length < count {
			rest, err = event.SkipChanges(changes, length)
		}
		if err == nil && !isDropped {
			err = r.Repeater.Rows(table, changes[:len(changes)-len(rest)], length)
		}
		if err != nil {
			return err
		}
		r.passed[table.ID] += length
		changes = rest
		count -= length
	}
	return nil
}

// Records implements Events. One call is never cut, so no place lies within it.
func (r *Retraced) Records(runs []Run) error {
	fresh := runs[:0]
	for _, run := range runs {
		_, isDropped, err := r.nextStretch(run.Table.ID, run.Count)
		if err != nil {
			return err
		}
		if !isDropped {
			fresh = append(fresh, run)
		}
	}
	return r.Repeater.Records(fresh)
}

// Change implements Events. Schema-evolve needs every change, so none is dropped.
func (r *Retraced) Change(change schema.Change) error {
	if event.IsCopyMark(change.Kind) {
		return r.Repeater.Change(change)
	}
	source := change.After.ID
	if r.takeOver != nil {
		isRepeated := func(sink *TakenTable) bool { return r.repeatedOf(sink, source, 1) > 0 }
		if r.isFirst {
			// Only a table that is to be copied may have to be fitted to its source.
			isRepeated = func(sink *TakenTable) bool { return sink.IsCovered() && !sink.Inexact }
		}
		if err := r.announce(r.takeOver.SinksOf(source), isRepeated); err != nil {
			return err
		}
	}
	err := r.Repeater.Change(change)
	r.passed[source]++
	return err
}
