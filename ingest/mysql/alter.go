package mysql

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jetcdc/jetcdc/ingest/mysql/ddl"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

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
	} else if shadow := r.takeShadow(id); shadow != nil && legible {
		if altered, err := s.Altered(shadow); err == nil {
			r.keepShadow(id, altered.Table)
		}
	}
	if name, exchanges := s.ExchangedWith(); exchanges && r.followed(r.idOf(name)) != nil {
		return r.copyAgain(r.followed(r.idOf(name)), true)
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
	recopy, rowsMayLeave := r.judge(t, altered, strict)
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
		if err := r.markLoss(event.KeepHistory, t); err != nil {
			return err
		}
	}
	// A copy under way knows its place by the key, whose order a new definition may change.
	if recopy || t.Ticket == r.cursor.Ticket && slices.ContainsFunc(altered.Redefined, t.schema.IsKey) {
		return r.copyAgain(t, rowsMayLeave)
	}
	return nil
}

// judge decides whether the sink can repeat what an ALTER TABLE has done to the rows, or the table is copied again.
func (r *reader) judge(t *table, altered *ddl.Alteration, strict bool) (recopy, rowsMayLeave bool) {
	landing := r.landing(t)
	rowsMayLeave = altered.ReplacesRows || altered.RemovesRows && landing.Truncates
	for i := range altered.Table.Columns {
		column, origin := &altered.Table.Columns[i], altered.Origins[i]
		if origin == "" {
			recopy = !r.settleDefault(column, len(landing.Peers) > 0) || recopy
		} else if was := t.Definition.Index(origin); slices.Contains(altered.Redefined, column.Name) {
			kept := r.types.keepsValues(t.Definition.Columns[was], *column, strict)
			now, _ := r.types.typeOf(*column) // define reports a type that is not supported
			readsAnew := !kept || !now.Alike(t.schema.Columns[was].Type)
			recopy = recopy || !kept || readsAnew && slices.ContainsFunc(altered.Table.Columns, func(c ddl.Column) bool { return c.Generated })
			rowsMayLeave = rowsMayLeave || readsAnew && slices.Contains(landing.Decisive, origin)
		}
		// The sink may have kept another column's values under this name.
		recopy = recopy || origin != column.Name && (slices.Contains(t.Retired, column.Name) || t.schema.Index(column.Name) >= 0)
	}
	return recopy || rowsMayLeave, rowsMayLeave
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
