package mysql

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/ingest/tablecopy"
	"github.com/jetcdc/jetcdc/internal/mysqlddl"
	"github.com/jetcdc/jetcdc/schema"
)

func (r *reader) alter(s *loggedStatement, id schema.ID) (err error) {
	switch t := r.followed(id); {
	case t == nil:
		if shadow := r.takeShadow(id); shadow != nil {
			switch altered, err := r.altered(s, shadow); {
			case err == nil:
				r.keepShadow(id, altered.Table)
			case errors.Is(err, ingest.ErrInterrupted):
				return err
			}
		}
	case t.skipAlters > 0:
		t.skipAlters--
		r.remember = true
	default:
		err = r.alterFollowed(s, t)
	}
	if err != nil {
		return err
	}
	if name, exchanges := s.ExchangedWith(); exchanges && r.followed(r.idOf(name)) != nil {
		return r.tracker.CopyAgain(r.tracker.Table(r.idOf(name)), "its rows were exchanged with a partition's")
	}
	switch name, made, taken := s.Converted(); {
	case made:
		return r.create(s, r.idOf(name))
	case taken:
		return r.drop(r.idOf(name))
	}
	if name, renames := s.RenamedTo(); renames {
		return r.rename(schema.Move{From: id, To: r.idOf(name)})
	}
	return nil
}

func (r *reader) altered(s *loggedStatement, before *mysqlddl.Table) (*mysqlddl.Alteration, error) {
	altered, err := s.Altered(before)
	switch {
	case err != nil:
		return nil, err
	case !s.legible:
		return nil, errors.New("its text is not valid in the session's character set")
	case !r.types.canMap(altered.Table):
		return nil, errors.New("it names a type that is unknown")
	}
	altered.Table = keepWidened(before, altered.Table, altered.Origins)
	return altered, r.server.fitLabels(altered.Table)
}

func (r *reader) alterFollowed(s *loggedStatement, t *table) error {
	altered, err := r.altered(s, t.Definition)
	if errors.Is(err, ingest.ErrInterrupted) {
		return err
	}
	if err != nil {
		return r.tracker.Relearn(t.Table, fmt.Errorf("cannot follow an ALTER TABLE of %s: %w", t.ID, err))
	}
	t.touched = r.cursor.At
	fillInDefaults(altered)
	return r.redefine(t, altered.Table, tablecopy.Alteration{
		Definition:   tablecopy.Definition{Origins: altered.Origins},
		Cause:        "an ALTER TABLE changed rows without logging them",
		Rewritten:    r.types.rewrittenColumns(t.Definition, altered, s.Mode.Strict()),
		ReplacesRows: altered.ReplacesRows,
		RemovesRows:  altered.RemovesRows,
		Reorders:     slices.ContainsFunc(altered.Redefined, func(name string) bool { return slices.Contains(altered.Table.Key, name) }),
	})
}

// redefine gives a followed table another definition, and fills in the alteration's schema.
func (r *reader) redefine(t *table, definition *mysqlddl.Table, alteration tablecopy.Alteration) (err error) {
	if alteration.Schema, err = r.types.schemaOf(t.ID, definition); err != nil {
		return err
	}
	if _, err := r.define(definition, alteration.Schema); err != nil {
		return err
	}
	r.unholdPrepared(t.ID)
	return r.tracker.Alter(t.Table, alteration)
}

// widen gives a column the type that holds all that MySQL can store in it.
func (r *reader) widen(t *table, column int) error {
	wide := *t.Definition
	wide.Columns = slices.Clone(wide.Columns)
	wide.Columns[column].Widened = true
	name := wide.Columns[column].Name
	if r.tracker.IsReadingView(t.Table) {
		r.owedWidenings = map[schema.ID]string{t.ID: name} // the value may be gone when the copy starts over
	}
	alteration := tablecopy.Alteration{Definition: tablecopy.Definition{Origins: t.Schema.Names()}, Cause: "the column " + name + " got a wider type"}
	if err := r.redefine(t, &wide, alteration); err != nil || !t.IsFollowed() {
		return err
	}
	slog.Warn("a column gets a wider type, for a value that its usual one cannot hold", "table", t.ID, "column", name, "type", t.Schema.Columns[column].Type.Nullable().String())
	return nil
}

// widenOwed widens the columns for which the last Read has given up a copy.
func (r *reader) widenOwed() error {
	owed := r.owedWidenings
	if owed == nil {
		return nil
	}
	for id, name := range owed {
		t := r.followed(id)
		if t == nil || t.Schema.Index(name) < 0 {
			continue
		}
		if err := r.widen(t, t.Schema.Index(name)); err != nil {
			return err
		}
	}
	r.owedWidenings = nil
	return r.Commit()
}

// keepWidened returns the definition with those columns widened that were before, and have the same type.
func keepWidened(before, after *mysqlddl.Table, origins []string) *mysqlddl.Table {
	kept := *after
	kept.Columns = slices.Clone(after.Columns)
	for i, column := range kept.Columns {
		if was := before.Index(origins[i]); was >= 0 && before.Columns[was].Type == column.Type {
			kept.Columns[i].Widened = column.Widened || before.Columns[was].Widened
		}
	}
	return &kept
}

// fillInDefaults gives each new column the default that the table's rows get.
func fillInDefaults(altered *mysqlddl.Alteration) {
	for i := range altered.Table.Columns {
		column := &altered.Table.Columns[i]
		if altered.Origins[i] == "" && column.NotNull && column.Default == nil && !isComputed(*column) {
			column.Default = implicitDefault(*column)
		}
	}
}

func isComputed(column mysqlddl.Column) bool {
	return column.Generated || column.AutoIncrement || column.Computed
}

// rewrittenColumns returns those whose values the sink cannot work out from the new schema.
func (o typeOptions) rewrittenColumns(before *mysqlddl.Table, altered *mysqlddl.Alteration, strict bool) (rewritten []string) {
	changesValues := false
	for i, column := range altered.Table.Columns {
		now, _ := o.typeOf(column) // schemaOf reports a type that is not supported
		if altered.Origins[i] == "" {
			if isComputed(column) || column.Default != nil && constantDefault(column, now) == nil {
				rewritten = append(rewritten, column.Name)
			}
			continue
		}
		old := before.Columns[before.Index(altered.Origins[i])]
		if !slices.Contains(altered.Redefined, column.Name) && column.NotNull == old.NotNull {
			continue
		}
		was, _ := o.typeOf(old)
		keepsValues := o.keepsValues(old, column, strict)
		if !keepsValues {
			rewritten = append(rewritten, column.Name)
		}
		changesValues = changesValues || !keepsValues || !now.Alike(was)
	}
	// A generated column may be computed from any other.
	for _, column := range altered.Table.Columns {
		if changesValues && column.Generated {
			rewritten = append(rewritten, column.Name)
		}
	}
	return rewritten
}
