package lanes

import (
	"context"
	"fmt"
	"slices"

	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
	"github.com/jetcdc/jetcdc/stages/stream"
)

// Lane is a share of the sink's tables, from one change in the count of lanes to the next.
type Lane struct {
	// Run has the lane's Meter.
	*stream.Run
	Number, Count int

	generation int
	group      Grouping
	purger     *stream.Purger
	laneOf     map[schema.ID]int
}

// Resume returns the lane's cursor, and a Reader of what follows it.
func (l *Lane) Resume(ctx context.Context) (Cursor, *stream.Reader, error) {
	lanes, err := loadAssignment(ctx, l.Run)
	if err != nil {
		return Cursor{}, nil, err
	}
	if err := l.learn(&lanes); err != nil {
		return Cursor{}, nil, err
	}
	cursor, err := loadCursor(ctx, l.Run, &lanes, l.Number, true)
	if err != nil {
		return cursor, nil, err
	}
	for _, t := range cursor.Tables {
		lane, assigned := l.laneOf[t.Table]
		isOurs := assigned && lane == l.Number
		if l.Count > 1 && t.Table.Name != "" && !isOurs {
			return cursor, nil, lostAssignment(l.Run)
		}
	}
	l.Meter.ReadInLane(l.Number, cursor.Link.Number)
	return cursor, l.SharedReader(l.purger, cursor.Link), nil
}

func (l *Lane) learn(lanes *assignment) error {
	if lanes.Generation != l.generation {
		return errReassigned
	}
	tables, err := lanes.Tables.Unpack()
	l.laneOf = map[schema.ID]int{}
	for _, t := range tables {
		l.laneOf[t.Table] = t.Lane
	}
	return err
}

// Select leaves only this lane's rows in a batch. Afterwards, Owns knows the tables of its control events too.
func (l *Lane) Select(ctx context.Context, message *stream.Message) error {
	l.Meter.ReadInLane(l.Number, message.Number)
	if l.Count == 1 {
		return nil
	}
	batch := message.Batch
	tables := make([]schema.ID, 0, len(batch.Runs)+len(batch.Controls))
	for i := range batch.Runs {
		tables = append(tables, batch.Runs[i].Table)
	}
	for i := range batch.Controls {
		tables = append(tables, batch.Controls[i].Table)
	}
	if err := l.Meet(ctx, tables); err != nil {
		return err
	}
	batch.Runs = slices.DeleteFunc(batch.Runs, func(run event.Run) bool { return !l.Owns(run.Table) })
	return nil
}

// Meet gives a lane to each of the tables that has none, so that Owns knows them.
func (l *Lane) Meet(ctx context.Context, met []schema.ID) error {
	isUnknown := func(table schema.ID) bool {
		_, assigned := l.laneOf[table]
		return !assigned
	}
	if l.Count == 1 || !slices.ContainsFunc(met, isUnknown) {
		return nil
	}
	lanes, err := assignmentKey(l.Run).Edit(ctx, l.Store(), func(lanes *assignment) (bool, error) {
		if err := l.learn(lanes); err != nil {
			return false, err
		}
		tables, err := lanes.Tables.Unpack()
		if err != nil {
			return false, err
		}
		assigner, assigned := newAssigner(l.Count, l.group, tables), len(tables)
		for _, table := range met {
			if isUnknown(table) {
				l.laneOf[table] = assigner.assign(table)
				tables = append(tables, TableState{Table: table, Lane: l.laneOf[table]})
			}
		}
		lanes.Tables, err = stream.Pack(tables)
		return len(tables) > assigned, err
	})
	if err != nil {
		return err
	}
	return l.learn(&lanes)
}

// Owns reports whether a table of a batch that Select has seen is this lane's.
func (l *Lane) Owns(table schema.ID) bool { return l.Count == 1 || l.laneOf[table] == l.Number }

// Save stores a cursor that came from Resume, unless another instance has stored one since.
func (l *Lane) Save(ctx context.Context, cursor *Cursor) error {
	for i := range cursor.Tables {
		cursor.Tables[i].Lane = l.Number
	}
	tables, err := stream.Pack(cursor.Tables)
	if err != nil {
		return err
	}
	stored := storedCursor{Progress: cursor.Progress, Generation: l.generation, NextCount: cursor.NextCount, Tables: tables}
	cursor.revision, err = cursorKey(l.Run, l.Number).Save(ctx, l.Store(), stored, cursor.revision)
	if stream.IsFenced(err) {
		return fmt.Errorf("%w: another sink has moved the cursor", stream.ErrRestart)
	}
	return err
}
