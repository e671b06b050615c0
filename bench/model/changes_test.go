package model

import (
	"errors"
	"maps"
	"slices"

	"github.com/jetcdc/jetcdc/ingest/sourcetest"
	"github.com/jetcdc/jetcdc/ingest/tablecopy"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
	"github.com/jetcdc/jetcdc/stages/evolve"
)

// These are the things that happen to the database. Each also tells the oracle what to expect.

const idsInTable = 8

var integer = schema.Type{Kind: schema.Int}

func (s *sequence) table(id schema.ID) *sourcetest.Table { return s.database.Tables()[id] }

func (s *sequence) create(id schema.ID, hasKey bool) {
	s.trace("CREATE %s key=%t", id, hasKey)
	table := &schema.Table{ID: id, Columns: []schema.Column{{Name: "id", Type: integer.Required()}, {Name: "v", Type: integer}}}
	if hasKey {
		table.PrimaryKey = []string{"id"}
	}
	if s.merge == unlabelled {
		s.firstID[id] = s.created * idsInTable
	}
	s.created++
	// A sink table takes another key only with a copy.
	s.keysDiffer = s.keysDiffer || hasKey != (s.kind == keyed)
	if s.keysDiffer {
		s.disturb(id)
	}
	// The rows that a rename has left under the name now count as a dropped table's.
	s.expected[id].lost = true
	if s.drops {
		clear(s.expected[id].mustKeep)
	}
	_ = s.database.Change(schema.Change{Kind: schema.CreateTable, After: table}) // the database takes every change
}

// nextChange returns a change of one row, whose key then no longer holds a kept row.
func (s *sequence) nextChange(id schema.ID) event.Change {
	s.version++
	first := int64(s.firstID[id])
	shifted := &sourcetest.Table{Schema: s.table(id).Schema}
	shift := func(row []schema.Value, by int64) []schema.Value {
		if row == nil {
			return nil
		}
		return append([]schema.Value{schema.IntValue(row[0].Int() + by)}, row[1:]...)
	}
	for _, row := range s.table(id).Rows {
		shifted.Rows = append(shifted.Rows, shift(row, -first))
	}
	change := shifted.RandomChange(s.random, idsInTable, s.version)
	change = event.Change{Time: 1, Before: shift(change.Before, first), After: shift(change.After, first)}
	if change.After != nil {
		row := versions{change.After[1].Int(): change.After[0].Int()}
		s.arrive(id, row)
		s.expectToBeReadAhead(row)
	}
	return change
}

// expectToBeReadAhead allows for a chunk that finds another table under its name, before the log has told of the rename.
// Its rows stay if the table that it was meant for is lost before the next copy.
func (s *sequence) expectToBeReadAhead(row versions) {
	for _, e := range s.expected {
		if s.renamed && e.lost && s.merge != apart && len(e.mayKeep) > 0 {
			maps.Copy(e.mayKeep, row)
		}
	}
}

func (s *sequence) arrive(id schema.ID, rows versions) {
	e := s.expected[id]
	maps.Copy(e.ever, rows)
	maps.Copy(e.sincePrune, rows)
	if len(s.table(id).Schema.PrimaryKey) > 0 {
		keys := slices.Collect(maps.Values(rows))
		maps.DeleteFunc(e.mustKeep, func(_, key int64) bool { return slices.Contains(keys, key) })
	}
}

func (s *sequence) write(id schema.ID) {
	layout, change := s.table(id).Schema, s.nextChange(id)
	s.trace("%s %s %s -> %s", change.Name(), id, spell(layout, change.Before), spell(layout, change.After))
	_ = s.database.Write(layout, []event.Change{change})
}

// writeUnlogged changes a row without a trace. If the log tells that it has missed something, the table is copied or the pipeline stops.
func (s *sequence) writeUnlogged(id schema.ID, tells bool) {
	table, change := s.table(id), s.nextChange(id)
	s.trace("unlogged %s %s %s -> %s, told=%t", change.Name(), id, spell(table.Schema, change.Before), spell(table.Schema, change.After), tells)
	var entry sourcetest.Entry
	if tells {
		entry = func(tracker *tablecopy.Tracker) error {
			if t := tracker.Table(id); t.IsFollowed() {
				tracker.Miss(t, errors.New("a statement was logged"))
			}
			return nil
		}
	}
	s.database.Commit(map[schema.ID]*sourcetest.Table{id: table.With([]event.Change{change})}, entry)
	s.disturb(id)
	s.expected[id].unlogged = s.expected[id].unlogged || !tells
}

func (s *sequence) lose(id schema.ID, kind schema.ChangeKind) {
	s.trace("%s %s", kind, id)
	table := s.table(id)
	reachesSink := kind == schema.TruncateTable && s.truncates || kind == schema.DropTable && s.drops
	switch {
	case id == s.leftOut:
	case s.merge == unlabelled:
		// It reaches the sink only while the table has no other source.
		s.mingled = true
		s.disturb(id)
		s.expected[id].lose(versionsOf(table), false)
		if reachesSink {
			clear(s.expected[id].mustKeep)
		}
	default:
		s.expected[id].lose(versionsOf(table), reachesSink)
	}
	s.expected[id].unlogged = false
	_ = s.database.Change(schema.Change{Kind: kind, After: table.Schema})
}

// rename takes a name that is free, or swaps with its table.
func (s *sequence) rename(from, to schema.ID) {
	s.trace("RENAME %s TO %s", from, to)
	moves := []schema.Move{{From: from, To: to}}
	if s.table(to) != nil {
		moves = append(moves, schema.Move{From: to, To: from})
	}
	s.database.Rename(moves...)
	s.renamed = true
	a, b := s.expected[from], s.expected[to]
	s.firstID[from], s.firstID[to] = s.firstID[to], s.firstID[from]
	a.unlogged, b.unlogged = b.unlogged, a.unlogged
	s.mingled = s.merge == unlabelled
	for _, move := range moves {
		left, taken := s.expected[move.From], s.expected[move.To]
		left.lost, taken.lost = true, true
		s.disturb(move.From)
		s.disturb(move.To)
		if s.merge == apart && len(moves) == 1 || move.To == s.leftOut {
			maps.Copy(left.mayKeep, left.ever)
		}
		// Rows that may be kept ones follow their table within a merge.
		if s.merge != apart {
			maps.Copy(taken.mayKeep, left.mayKeep)
		}
		maps.Copy(taken.ever, left.ever)
		if s.kind == appendOnly {
			taken.mayLack = true
			clear(left.mustKeep)
		}
		s.arrive(move.To, left.ever)
	}
}

// alter adds, drops, renames or rewrites one of the columns x and y.
func (s *sequence) alter(id schema.ID) {
	before := s.table(id).Schema
	name, other := "x", "y"
	if s.random.IntN(2) == 0 {
		name, other = other, name
	}
	a := tablecopy.Alteration{Definition: tablecopy.Definition{Schema: before.Clone(), Origins: before.Names()}}
	i, choice := before.Index(name), s.random.IntN(3)
	if i < 0 {
		i = len(before.Columns)
		a.Schema.Columns = append(a.Schema.Columns, schema.Column{Name: name, Type: integer})
		a.Origins = append(a.Origins, "")
	}
	switch isNew := a.Origins[i] == ""; {
	case choice == 0:
		a.Rewritten = []string{name}
	case isNew && choice == 1:
		a.Schema.Columns[i].Default = new("7")
	case isNew:
	case choice == 1 && before.Index(other) < 0:
		a.Schema.Columns[i].Name = other
	default:
		a.Schema.Columns = slices.Delete(a.Schema.Columns, i, i+1)
		a.Origins = slices.Delete(a.Origins, i, i+1)
	}
	s.applyAlteration(a)
}

func (s *sequence) applyAlteration(a tablecopy.Alteration) {
	s.trace("ALTER %s %v from %q key=%v rewritten=%v", a.Schema.ID, a.Schema.Names(), a.Origins, a.Schema.PrimaryKey, a.Rewritten)
	s.disturb(a.Schema.ID)
	s.database.Alter(a, func(rows [][]schema.Value) [][]schema.Value {
		for _, name := range a.Rewritten {
			for _, row := range rows {
				row[a.Schema.Index(name)] = schema.IntValue(int64(s.random.IntN(100)))
			}
		}
		return rows
	})
}

// toggleKey gives a table its key, or takes it away.
func (s *sequence) toggleKey(id schema.ID) {
	s.keysDiffer = true
	next := s.table(id).Schema.Clone()
	next.PrimaryKey = []string{"id"}[:1-len(next.PrimaryKey)]
	s.applyAlteration(tablecopy.Alteration{Definition: tablecopy.Definition{Schema: next, Origins: next.Names()}})
}

// editSelector leaves a table out, or takes back the one that is. The pipeline has caught up.
func (s *sequence) editSelector() error {
	id := s.leftOut
	s.leftOut = schema.ID{}
	if id.Name == "" {
		id = names[s.random.IntN(len(names))]
		s.leftOut = id
		maps.Copy(s.expected[id].mayKeep, s.expected[id].ever)
	}
	s.trace("left out: %q", s.leftOut)
	s.disturb(id)
	s.expected[id].lost = true
	s.expected[id].mayLack = s.kind == appendOnly
	s.mingled = s.merge == unlabelled
	return s.configure()
}

// rekey lets merges have the source column, and asks for it. Without a key that takes a prune.
func (s *sequence) rekey() error {
	s.trace("rekey")
	s.policy.SourceColumn = evolve.DefaultSourceColumn
	s.resync(s.kind != keyed || s.random.IntN(2) == 0, names...)
	s.requests[len(s.requests)-1].Rekey = true
	return errRestart
}

// canBeCopied is false for a merge that only a reset or a rekey mends. Nothing but the log changes that.
func (s *sequence) canBeCopied() bool { return s.merge != unlabelled || s.kind == keyed }

// happen does one thing at random.
func (s *sequence) happen() error {
	id := names[s.random.IntN(len(names))]
	changesKeys := s.merge == apart && s.kind != appendOnly
	switch choice := s.random.IntN(24); {
	case choice < 2:
		s.trace("crash")
		return errRestart
	case choice < 4:
		s.resync(false, id)
	case choice < 6:
		s.resync(true, id)
	case s.table(id) == nil:
		isOther := changesKeys && s.random.IntN(6) == 0
		s.create(id, s.kind == keyed != isOther)
	case choice < 8:
		s.lose(id, schema.TruncateTable)
	case choice < 10:
		s.lose(id, schema.DropTable)
	case choice < 13 && s.canBeCopied():
		s.alter(id)
	case choice == 13 && changesKeys:
		s.toggleKey(id)
	case choice == 14 && s.canBeCopied():
		s.writeUnlogged(id, true)
	case choice == 15 && s.kind != appendOnly && s.canBeCopied():
		s.writeUnlogged(id, false)
	case choice == 16 && s.canBeCopied():
		s.rename(id, names[(slices.Index(names, id)+1)%len(names)])
	case choice == 17 && s.merge == unlabelled:
		return s.rekey()
	default:
		s.write(id)
	}
	return nil
}
