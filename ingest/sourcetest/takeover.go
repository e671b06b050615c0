package sourcetest

import (
	"errors"
	"slices"
	"time"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// takenAt returns a table as a sink would have it that has committed it as far as a recording, and its records.
func (r recording) takenAt(id schema.ID) (table event.TakenTable, records []record) {
	place := &event.LogPlace{Server: r.at.Server, Cursor: r.at.Cursor, Transaction: r.at.Transaction}
	table = event.TakenTable{Table: id, Position: &event.Position{Place: place}}
	if r.cut > 0 {
		place.Passed = []event.Passed{{Table: r.records[len(r.records)-1].table.ID.String(), Events: r.cut}}
	}
	if state := r.at.Memories[id]; state != nil {
		table.Position.Memories = []event.Memory{{Source: id.String(), State: state}}
	}
	for _, pending := range r.at.Copying {
		if pending.Table == id {
			table.Position.Copying = append(table.Position.Copying, pending.Copy)
		}
	}
	records = slices.DeleteFunc(slices.Clone(r.records), func(next record) bool { return next.table.ID != id })
	table.HasRows = slices.ContainsFunc(records, func(next record) bool { return next.control == nil })
	return table, records
}

// afterLoss returns what a run without state starts from, if each table was committed as far as a recording of its own.
func afterLoss(committed map[schema.ID]recording) (lost recording) {
	for id, r := range committed {
		table, records := r.takenAt(id)
		if len(records) > 0 {
			lost.taken = append(lost.taken, table)
			lost.records = append(lost.records, records...)
		}
	}
	slices.SortFunc(lost.taken, func(a, b event.TakenTable) int { return schema.CompareIDs(a.Table, b.Table) })
	return lost
}

// takeOverOf returns the TakeOver for a Read from a recording, or nil.
func (r recording) takeOverOf() *ingest.TakeOver {
	if r.taken == nil {
		return nil
	}
	return ingest.NewTakeOver(r.taken, func(source schema.ID) []schema.ID { return []schema.ID{source} }, "")
}

// Repeat implements ingest.Repeater.
func (r *recorder) Repeat(sink schema.ID, isRepeated bool) error {
	r.repeats[sink] = isRepeated
	return nil
}

func (r *recorder) isRepeated(next record) bool {
	return r.repeats[next.table.ID] && (next.control == nil || !event.IsCopyMark(next.control.Kind))
}

// observeCut shows the state after the first row of the open transaction, if that is one of the log with several.
func (r *recorder) observeCut() {
	isOfLog := r.canCopy && len(r.at.Copying) == 0 && len(r.open) > 1 && r.open[0].control == nil
	if r.observe == nil || !isOfLog {
		return
	}
	state := recording{records: slices.Concat(r.records, r.open[:1]), at: r.at, cut: 1}
	state.at.InTransaction = true
	state.at.Transaction = r.transaction
	r.observe(state)
}

// history returns each state in which capture may leave the stream while the tables go through some changes.
func (tr *trial) history(change func()) (states []recording) {
	tr.observe = func(state recording) { states = append(states, state) }
	defer func() { tr.observe = nil }()
	first := tr.catchUp(recording{})
	change()
	tr.catchUp(first)
	return states
}

// takeOverEverywhere leaves each of two tables in each state of a history, with the other far from it.
func (tr *trial) takeOverEverywhere(states []recording, a, b schema.ID) {
	tr.Helper()
	// A source that cannot copy needs a floor for a table that the sink lacks.
	states = slices.DeleteFunc(states, func(state recording) bool {
		return !tr.place.Connector.CanCopy && len(afterLoss(map[schema.ID]recording{a: state, b: state}).taken) < 2
	})
	if len(states) < 3 {
		tr.Fatalf("the history has only %d states", len(states))
	}
	for i, state := range states {
		lost := afterLoss(map[schema.ID]recording{a: state, b: states[len(states)-1-i]})
		done := tr.catchUp(lost)
		for _, table := range lost.taken {
			isCopied := slices.ContainsFunc(done.records[len(lost.records):], func(next record) bool {
				return next.table.ID == table.Table && next.control != nil && next.control.Kind == event.CopyBegin
			})
			if isCopied != !table.Position.IsComplete() {
				tr.Fatalf("in state %d, %s has the position %+v, and whether it is copied is %t", i, table.Table, table.Position, isCopied)
			}
		}
	}
	tr.crashAtEveryStep(afterLoss(map[schema.ID]recording{a: states[len(states)*2/3], b: states[len(states)-2]}))
}

func testTakeOver(tr *trial) {
	keyed, keyless := tr.fill()
	states := tr.history(func() {
		tr.write(keyless, insert(3, 3), insert(3, 3), remove(1, 1))
		tr.write(keyed, insert(6, 6), remove(2, 2))
		tr.write(keyless, insert(4, 4))
	})
	// A source that reads records may have put all of those out at once.
	for id := 5; id < 8; id++ {
		tr.write(keyless, insert(id, id))
		tr.write(keyed, insert(id+2, id))
		states = append(states, tr.catchUp(states[len(states)-1]))
	}
	tr.write(keyless, insert(9, 9))
	tr.takeOverEverywhere(states, keyed.ID, keyless.ID)
}

func testTakeOverAcrossSchemaChanges(tr *trial) {
	keyed, keyless := tr.fill()
	var renamed *schema.Table
	states := tr.history(func() {
		wider := keyless.Clone()
		wider.Columns = append(wider.Columns, schema.Column{Name: "w", Type: schema.Type{Kind: schema.Int}})
		tr.write(tr.change(schema.Change{Kind: schema.AddColumn, Before: keyless, After: wider}), insert(6, 6, 6))
		renamed = keyed.WithRenames([]schema.Rename{{From: "v", To: "x"}})
		tr.write(tr.change(schema.Change{Kind: schema.RenameColumn, Before: keyed, After: renamed}), insert(7, 7))
		tr.write(tr.change(schema.Change{Kind: schema.TruncateTable, Before: wider, After: wider}), insert(8, 8, 8))
	})
	tr.write(renamed, insert(9, 9))
	tr.takeOverEverywhere(states, keyed.ID, keyless.ID)
}

func testTakeOverOnOtherServer(tr *trial, subject Subject) {
	keyed, keyless := tr.fill()
	last := tr.catchUp(recording{})
	lost := afterLoss(map[schema.ID]recording{keyed.ID: last, keyless.ID: last})
	other := &trial{T: tr.T, place: subject.NewServer(tr.T)}
	other.create("another", true, "id")
	keyed, _ = other.fill()
	other.write(keyed, insert(6, 6))
	got, err := other.read(lost, func() error { return nil })
	if err == nil || errors.Is(err, ingest.ErrInterrupted) || len(got.records) > len(lost.records) {
		tr.Fatalf("the source has put out %d events from there, and returned %v", len(got.records)-len(lost.records), err)
	}
}

// testCompleteTime relies on the server having this host's clock.
func testCompleteTime(tr *trial) {
	keyed, _ := tr.fill()
	stored := recording{}
	for _, writes := range []bool{false, false, true} {
		if writes {
			tr.write(keyed, insert(6, 6))
		}
		before := time.Now().Truncate(time.Millisecond)
		stored = tr.catchUp(stored)
		if complete := stored.at.Complete; complete.Before(before) || complete.After(time.Now()) {
			tr.Fatalf("a Read that began at %s has caught up complete through %s", before, complete)
		}
	}
}
