package sourcetest

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jetcdc/jetcdc/ingest/tablecopy"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// Database is a server in memory, with tables of integers and a log. It is what the fake source reads, and the suite's
// model of a real server.
type Database struct {
	// Name tells it from other databases.
	Name string
	// Step, if not nil, is called before each thing that the fake source asks, which fails if it does. It may change
	// the database. Chunks call it from goroutines of their own.
	Step func(call string) error

	mutex  sync.Mutex
	tables map[schema.ID]*Table
	log    []Entry
	// before has the tables as they were before each entry.
	before []map[schema.ID]*Table
}

// Table is a table's content. It is replaced, and never changed.
type Table struct {
	Schema *schema.Table
	Rows   [][]schema.Value
}

// Entry is one transaction in the log. It tells a tracker what has happened.
type Entry func(tracker *tablecopy.Tracker) error

// Tables returns the tables as they are now.
func (d *Database) Tables() map[schema.ID]*Table {
	tables, _ := d.view()
	return tables
}

// Logged counts the transactions in the log.
func (d *Database) Logged() int {
	_, log := d.view()
	return len(log)
}

// view returns the tables, and the log that has led to them.
func (d *Database) view() (map[schema.ID]*Table, []Entry) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return maps.Clone(d.tables), d.log
}

// tablesBefore returns the tables as they were before an entry of the log.
func (d *Database) tablesBefore(entry int) map[schema.ID]*Table {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.before[entry]
}

// Commit gives some names other tables, or with nil none, and logs the entry unless that is nil.
func (d *Database) Commit(tables map[schema.ID]*Table, entry Entry) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.tables == nil {
		d.tables = map[schema.ID]*Table{}
	}
	if entry != nil {
		d.before = append(d.before, maps.Clone(d.tables))
	}
	maps.Copy(d.tables, tables)
	maps.DeleteFunc(d.tables, func(_ schema.ID, t *Table) bool { return t == nil })
	if entry != nil {
		d.log = append(d.log, entry)
	}
}

// With returns the table after some changes of rows.
func (t *Table) With(changes []event.Change) *Table {
	rows := slices.Clone(t.Rows)
	for _, change := range changes {
		if change.Before != nil {
			i := slices.IndexFunc(rows, func(row []schema.Value) bool { return slices.EqualFunc(row, change.Before, schema.Value.Identical) })
			rows = slices.Delete(rows, i, i+1)
		}
		if change.After != nil {
			rows = append(rows, change.After)
		}
	}
	return &Table{Schema: t.Schema, Rows: rows}
}

// Write implements Server.
func (d *Database) Write(table *schema.Table, changes []event.Change) error {
	d.Commit(map[schema.ID]*Table{table.ID: d.Tables()[table.ID].With(changes)}, func(tracker *tablecopy.Tracker) error {
		t := tracker.Table(table.ID)
		if !t.IsFollowed() {
			return tracker.Meet(table.ID)
		}
		for i := range changes {
			if err := tracker.Put(t, event.AppendChange(nil, table, &changes[i]), 1); err != nil {
				return err
			}
		}
		return nil
	})
	return nil
}

// Change implements Server.
func (d *Database) Change(change schema.Change) error {
	id, empty := change.After.ID, &Table{Schema: change.After}
	switch change.Kind {
	case schema.CreateTable:
		d.Commit(map[schema.ID]*Table{id: empty}, func(tracker *tablecopy.Tracker) error {
			tracker.NoteExisting(id)
			if tracker.Table(id).IsCaptured() || !tracker.Wants(id) {
				return nil
			}
			return tracker.Create(byName(tracker, change.After))
		})
	case schema.TruncateTable:
		d.Commit(map[schema.ID]*Table{id: empty}, func(tracker *tablecopy.Tracker) error { return tracker.Truncate(id) })
	case schema.DropTable:
		d.Commit(map[schema.ID]*Table{id: nil}, func(tracker *tablecopy.Tracker) error { return tracker.Drop(id) })
	case schema.RenameColumn:
		d.Alter(tablecopy.Alteration{Definition: tablecopy.Definition{Schema: change.After, Origins: change.Before.Names()}}, nil)
	default:
		d.Alter(tablecopy.Alteration{Definition: tablecopy.Definition{Schema: change.After, Origins: namesakes(change.Before, change.After)}}, nil)
	}
	return nil
}

// Alter gives a table another schema. rewrite, if not nil, returns the rows that it has afterwards.
func (d *Database) Alter(alteration tablecopy.Alteration, rewrite func(rows [][]schema.Value) [][]schema.Value) {
	id := alteration.Schema.ID
	before, after := d.Tables()[id], &Table{Schema: alteration.Schema}
	for _, old := range before.Rows {
		row := make([]schema.Value, len(alteration.Origins))
		for i, column := range after.Schema.Columns {
			if origin := alteration.Origins[i]; origin != "" {
				row[i] = old[before.Schema.Index(origin)]
			} else if column.Default != nil {
				row[i], _ = schema.Parse(column.Type, *column.Default) // a test gives only defaults that parse
			}
		}
		after.Rows = append(after.Rows, row)
	}
	if rewrite != nil {
		after.Rows = rewrite(after.Rows)
	}
	alteration.Cause = "it was altered"
	d.Commit(map[schema.ID]*Table{id: after}, func(tracker *tablecopy.Tracker) error {
		if t := tracker.Table(id); t.IsFollowed() {
			return tracker.Alter(t, alteration)
		}
		return nil
	})
}

// Rename moves tables at once. As in a binlog, a table's schema is known only if it is followed.
func (d *Database) Rename(moves ...schema.Move) {
	before, after := d.Tables(), map[schema.ID]*Table{}
	for _, move := range moves {
		after[move.From] = nil
	}
	for _, move := range moves {
		after[move.To] = &Table{Schema: before[move.From].Schema.Clone(), Rows: before[move.From].Rows}
		after[move.To].Schema.ID = move.To
	}
	d.Commit(after, func(tracker *tablecopy.Tracker) error {
		renamings := make([]tablecopy.Renaming, len(moves))
		for i, move := range moves {
			renamings[i].Move = move
			if t := tracker.Table(move.From); t.IsCaptured() && t.Schema != nil {
				renamed := t.Schema.Clone()
				renamed.ID = move.To
				renamings[i].Definition = byName(tracker, renamed)
				renamings[i].MayBeOutdated = !t.IsFollowed()
			}
		}
		return tracker.Rename(time.Now(), renamings)
	})
}

// byName has a table's columns follow those that the sink knows under its name.
func byName(tracker *tablecopy.Tracker, table *schema.Table) tablecopy.Definition {
	known := new(schema.Table)
	if t := tracker.Table(table.ID); t != nil && t.Schema != nil {
		known = t.Schema
	}
	return tablecopy.Definition{Schema: table, Origins: namesakes(known, table)}
}

func namesakes(before, after *schema.Table) []string {
	origins := after.Names()
	for i, name := range origins {
		if before.Index(name) < 0 {
			origins[i] = ""
		}
	}
	return origins
}
