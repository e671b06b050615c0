package mysql

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/jetcdc/jetcdc/ingest/mysql/ddl"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// idOf spells a name as the server files it.
func (r *reader) idOf(name ddl.Name) schema.ID {
	id := schema.ID{Schema: name.Database, Name: name.Table}
	if !r.server.foldsNames || r.byID[id] != nil {
		return id
	}
	for _, t := range r.memory.Tables {
		if strings.EqualFold(t.ID.Schema, id.Schema) && strings.EqualFold(t.ID.Name, id.Name) {
			return t.ID
		}
	}
	return schema.ID{Schema: strings.ToLower(id.Schema), Name: strings.ToLower(id.Name)}
}

func statementError(id schema.ID) error {
	return fmt.Errorf("a session changed table %s and logged the statement instead of the rows; keep binlog_format at ROW, and run jetcdc reset", id)
}

// handleStatement follows a statement's effect on the captured tables. One that concerns no such table never
// fails. legible says that its character set was understood.
func (r *reader) handleStatement(s *ddl.Statement, legible bool) (err error) {
	r.transaction.hadDDL = r.transaction.hadDDL || s.Kind != ddl.Other
	for i := 0; i < len(s.Names) && err == nil; i++ {
		id := r.idOf(s.Names[i])
		t := r.followed(id)
		switch {
		case s.Kind == ddl.CreateTable:
			err = r.create(s, id, legible)
		case s.Kind == ddl.RenameTable:
			i++
			err = r.rename(id, r.idOf(s.Names[i]))
		case s.Kind == ddl.AlterTable:
			err = r.alter(s, id, legible)
		case s.Kind == ddl.DropDatabase:
			err = r.dropDatabase(s.Names[i].Database)
		case s.Kind == ddl.DropTable:
			err = r.drop(id)
		case t == nil:
		case s.Kind == ddl.TruncateTable:
			t.touched = r.cursor.At
			err = r.mark(schema.TruncateTable, t)
		default:
			err = statementError(id)
		}
	}
	return err
}

func (r *reader) mark(kind schema.ChangeKind, t *table) error {
	return r.out.Change(schema.Change{Kind: kind, Before: t.schema, After: t.schema})
}

// wants reports whether a table that appears under this name is followed. A name that ever was, stays so.
func (r *reader) wants(id schema.ID) bool {
	if !r.selects(id) {
		return false
	}
	if r.byID[id] == nil && !r.followNew {
		slog.Warn("a new table matches but is not followed; set scan.binlog.newly-added-table.enabled, or scan.newly-added-table.enabled and restart", "table", id)
		return false
	}
	return true
}

func (r *reader) create(s *ddl.Statement, id schema.ID, legible bool) error {
	if t := r.byID[id]; t != nil && (t.Definition != nil || t.Awaited) || !r.wants(id) {
		return nil
	}
	charset, err := r.server.databaseCharset(id.Schema)
	if err != nil {
		return err
	}
	definition, err := s.Created(charset)
	if name, isLike := s.Like(); isLike && r.followed(r.idOf(name)) != nil {
		definition, err = r.followed(r.idOf(name)).Definition, nil
	}
	if err != nil || !legible || s.IfNotExists && r.memory.Edited {
		r.track(id).Awaited = true
		return nil //nolint:nilerr // the server will be asked for the definition
	}
	_, err = r.admit(id, definition)
	return err
}

// rename leaves the old name's sink table as it is. A table that takes a wanted name comes with rows, so it is copied.
func (r *reader) rename(from, to schema.ID) error {
	if t := r.byID[from]; t != nil && from != to {
		if t.Definition != nil {
			slog.Warn("a table was renamed, and its sink table gets no more rows from it", "table", from, "to", to)
		}
		r.release(t)
	}
	if from != to && r.wants(to) {
		r.track(to).Awaited = true
	}
	return nil
}

func (r *reader) drop(id schema.ID) (err error) {
	t := r.byID[id]
	if t == nil {
		return nil
	}
	if t.Definition != nil {
		err = r.mark(schema.DropTable, t)
	}
	r.release(t)
	return err
}

func (r *reader) dropDatabase(database string) error {
	for _, t := range r.memory.Tables {
		if t.ID.Schema == database || r.server.foldsNames && strings.EqualFold(t.ID.Schema, database) {
			if err := r.drop(t.ID); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reader) alter(s *ddl.Statement, id schema.ID, legible bool) error {
	if t := r.followed(id); t != nil {
		altered, err := s.Altered(t.Definition)
		if !legible {
			err = errors.New("the session's character set is not supported")
		}
		if err != nil {
			return fmt.Errorf("cannot follow an ALTER TABLE of %s: %w; run jetcdc reset", id, err)
		}
		if err := r.applyAlteration(t, altered, s.Mode.Strict()); err != nil {
			return err
		}
	}
	if name, exchanges := s.ExchangedWith(); exchanges && r.followed(r.idOf(name)) != nil {
		return r.copyAgain(r.followed(r.idOf(name)))
	}
	if name, renames := s.RenamedTo(); renames {
		return r.rename(id, r.idOf(name))
	}
	return nil
}

func (r *reader) applyAlteration(t *table, altered *ddl.Alteration, strict bool) error {
	old, before := t.Definition, t.schema
	var oldKey []string
	for _, name := range altered.Table.Key {
		oldKey = append(oldKey, altered.Origins[altered.Table.Index(name)])
	}
	if !slices.Equal(oldKey, old.Key) {
		return fmt.Errorf("the primary key of table %s changes from (%s) to (%s), which jetcdc cannot follow; drop its sink table and run jetcdc reset",
			t.ID, strings.Join(old.Key, ", "), strings.Join(altered.Table.Key, ", "))
	}
	landing := r.landing(t)
	recopy := altered.ReplacesRows || altered.RemovesRows && landing.Truncates
	for i := range altered.Table.Columns {
		column, origin := &altered.Table.Columns[i], altered.Origins[i]
		if origin == "" {
			recopy = !r.settleDefault(column, landing.Shared) || recopy
		} else if slices.Contains(altered.Redefined, column.Name) {
			recopy = recopy || !r.types.keepsValues(old.Columns[old.Index(origin)], *column, strict)
		}
		// The sink may have kept another column's values under this name.
		recopy = recopy || origin != column.Name && (slices.Contains(t.Retired, column.Name) || before.Index(column.Name) >= 0)
	}
	for i, column := range before.Columns {
		if j := slices.Index(altered.Origins, column.Name); j < 0 || altered.Table.Columns[j].Name != old.Columns[i].Name {
			t.retire(column.Name)
		}
	}
	if err := t.define(altered.Table, r.types); err != nil {
		return err
	}
	t.touched, r.remember = r.cursor.At, true
	for _, change := range schema.Diff(before, t.schema, altered.Origins) {
		change.Recopied = recopy && !landing.Log
		if err := r.out.Change(change); err != nil {
			return err
		}
	}
	if altered.RemovesRows && !landing.Truncates {
		if err := r.mark(event.KeepHistory, t); err != nil {
			return err
		}
	}
	// A copy under way knows its place by the key, whose order a new definition may change.
	if recopy || t.Ticket == r.cursor.Ticket && slices.ContainsFunc(altered.Redefined, t.schema.IsKey) {
		return r.copyAgain(t)
	}
	return nil
}

// settleDefault leaves a new column with the default that the table's rows get, and reports whether the sink can
// give them that itself.
func (r *reader) settleDefault(column *ddl.Column, shared bool) bool {
	if column.Generated || column.AutoIncrement || column.Computed {
		return false
	}
	if column.Default == nil && !column.NotNull {
		return true
	}
	if column.Default == nil {
		column.Default = implicitDefault(*column)
	}
	t, _ := r.types.typeOf(*column) // define reports a type that is not supported
	return !shared && constantDefault(*column, t) != nil
}
