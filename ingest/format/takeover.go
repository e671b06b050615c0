package format

import (
	"fmt"
	"slices"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// Messages about a table mean something only beside its schema, which earlier messages have given. An input that
// cannot be read from its start again therefore has each table's part of the memory stored in the sink. After a
// take-over, a table's records are passed over up to its position, and there it gets that part back.

// bequest is a table as the earlier run knew it at a stop.
type bequest struct {
	stop  *ingest.Stop
	table storedTable
}

// ShareMemory makes each checkpoint tell the memory of each table. It comes before the first commit. takeOver may be nil.
func (r *Reader) ShareMemory(takeOver *ingest.TakeOver) error {
	ts := r.tables
	ts.takeOver = takeOver
	ts.bequests = map[string]bequest{}
	if err := ts.share(); err != nil || !takeOver.IsRetracing() {
		return err
	}
	order := map[*ingest.Stop]int{}
	for i, stop := range takeOver.Stops {
		order[stop] = i
	}
	for _, sink := range takeOver.Tables {
		for _, stored := range sink.Memories() {
			next := bequest{stop: sink.Stop}
			if len(stored.State) == 0 {
				continue
			}
			if err := event.Unmarshal(stored.State, memoryVersion, &next.table); err != nil {
				return fmt.Errorf("cannot take over table %s: cannot read the inferred schema of %s: %w", sink.Table, stored.Source, err)
			}
			key := keyOf(next.table.Schema.ID)
			if other, isKnown := ts.bequests[key]; !isKnown || order[next.stop] < order[other.stop] {
				ts.bequests[key] = next
			}
		}
	}
	return nil
}

// share encodes each table for the checkpoints that follow.
func (ts *tables) share() (err error) {
	ts.shared = make(map[schema.ID][]byte, len(ts.byID))
	for _, t := range ts.byID {
		if ts.shared[t.ID], err = event.Marshal(memoryVersion, new(t.stored())); err != nil {
			return err
		}
	}
	return nil
}

// Inherit is called when all records before a stop have been put out, and before it counts as passed. isLate says that
// an earlier Read has gone past it.
func (r *Reader) Inherit(stop *ingest.Stop, isLate bool) error {
	ts := r.tables
	var creations []schema.Change
	for key, next := range ts.bequests {
		if next.stop != stop {
			continue
		}
		delete(ts.bequests, key)
		if !isLate && ts.byID[key] == nil {
			ts.recall(next.table)
			ts.changed, ts.unreported = true, true
			creations = append(creations, schema.Change{Kind: schema.CreateTable, After: next.table.Schema})
		}
	}
	if creations == nil {
		return nil
	}
	slices.SortFunc(creations, func(a, b schema.Change) int { return schema.CompareIDs(a.After.ID, b.After.ID) })
	return r.change(creations...)
}

// isBeforePosition reports whether a message has rows of a table whose position has not been reached.
func (ts *tables) isBeforePosition(m *message) bool {
	_, awaitsBequest := ts.bequests[string(m.id)]
	return awaitsBequest && len(m.changes) > 0
}

// loseUnknown marks the tables that a message without rows is about, if the sink has them and did not store their schemas.
func (ts *tables) loseUnknown(e *effects, m *message) {
	if ts.takeOver == nil {
		return
	}
	var named []schema.ID
	if m.loss != "" {
		named = append(named, m.tableID())
	}
	if m.statement != nil {
		for _, name := range m.statement.Names {
			named = append(named, schema.ID{Schema: name.Database, Name: name.Table})
		}
	}
	for _, id := range named {
		lacksMemory := func(sink *ingest.TakenTable) bool {
			isOfTable := func(stored event.Memory) bool { return stored.Source == id.String() }
			return sink != nil && sink.Stop.Relation("") != ingest.Before && !slices.ContainsFunc(sink.Memories(), isOfTable)
		}
		if id.Name != "" && ts.byID[keyOf(id)] == nil && slices.ContainsFunc(ts.takeOver.SinksOf(id), lacksMemory) {
			e.lose(id, "DDL has come before the table's first row since the take-over, and was not applied")
		}
	}
}
