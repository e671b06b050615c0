package stream

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// Lane is a share of the sink's tables, from one change in the count of lanes to the next.
type Lane struct {
	// Run has the lane's Meter.
	*Run
	Number, Count int

	generation int
	group      Grouping
	janitor    *janitor
	laneOf     map[schema.ID]int
	read       atomic.Uint64
}

// Resume returns the lane's cursor, and a Reader of what follows it.
func (l *Lane) Resume(ctx context.Context) (Cursor, *Reader, error) {
	lanes, err := l.layout(ctx)
	if err != nil {
		return Cursor{}, nil, err
	}
	if err := l.learn(&lanes); err != nil {
		return Cursor{}, nil, err
	}
	cursor, err := l.cursor(ctx, &lanes, l.Number, true)
	if err != nil {
		return cursor, nil, err
	}
	for _, t := range cursor.Tables {
		if lane, dealt := l.laneOf[t.Table]; l.Count > 1 && t.Table.Name != "" && (!dealt || lane != l.Number) {
			return cursor, nil, l.lostLayout()
		}
	}
	l.read.Store(cursor.Link.Number)
	return cursor, l.readerWith(l.janitor, func() {}, cursor.Link), nil
}

func (l *Lane) learn(lanes *layout) error {
	if lanes.Generation != l.generation {
		return errDealtAnew
	}
	tables, err := lanes.Tables.unpack()
	l.laneOf = map[schema.ID]int{}
	for _, t := range tables {
		l.laneOf[t.Table] = t.Lane
	}
	return err
}

// Select leaves only this lane's rows in a batch. Afterwards, Owns knows the tables of its control events too.
func (l *Lane) Select(ctx context.Context, message *Message) error {
	if l.read.Store(message.Number); l.Count == 1 {
		return nil
	}
	batch := message.Batch
	var unknown []schema.ID
	meet := func(table schema.ID) {
		if _, dealt := l.laneOf[table]; !dealt {
			unknown = append(unknown, table)
		}
	}
	for i := range batch.Runs {
		meet(batch.Runs[i].Table)
	}
	for i := range batch.Controls {
		meet(batch.Controls[i].Table)
	}
	if unknown != nil {
		if err := l.deal(ctx, unknown); err != nil {
			return err
		}
	}
	batch.Runs = slices.DeleteFunc(batch.Runs, func(run event.Run) bool { return !l.Owns(run.Table) })
	return nil
}

func (l *Lane) deal(ctx context.Context, unknown []schema.ID) error {
	lanes, err := l.layoutKey().edit(ctx, l.store, func(lanes *layout) (bool, error) {
		tables, err := lanes.Tables.unpack()
		if err = cmp.Or(err, l.learn(lanes)); err != nil {
			return false, err
		}
		dealer, dealt := newDealer(l.Count, l.group, tables), len(tables)
		for _, table := range unknown {
			if _, known := l.laneOf[table]; !known {
				l.laneOf[table] = dealer.deal(table)
				tables = append(tables, TableState{Table: table, Lane: l.laneOf[table]})
			}
		}
		lanes.Tables, err = pack(tables)
		return len(tables) > dealt, err
	})
	if err != nil {
		return err
	}
	return l.learn(&lanes)
}

// Owns reports whether a table of a batch that Select has seen is this lane's.
func (l *Lane) Owns(table schema.ID) bool { return l.Count == 1 || l.laneOf[table] == l.Number }

// Save stores a cursor that came from Resume, unless another copy has stored one since.
func (l *Lane) Save(ctx context.Context, cursor *Cursor) error {
	for i := range cursor.Tables {
		cursor.Tables[i].Lane = l.Number
	}
	tables, err := pack(cursor.Tables)
	if err != nil {
		return err
	}
	stored := storedCursor{Progress: cursor.Progress, Generation: l.generation, Successors: cursor.Successors, Tables: tables}
	if cursor.revision, err = l.cursorKey(l.Number).save(ctx, l.store, stored, cursor.revision); isFenced(err) {
		return fmt.Errorf("%w: another sink has moved the cursor", ErrRestart)
	}
	return err
}
