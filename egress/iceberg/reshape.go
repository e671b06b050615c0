package iceberg

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema"
)

// shape is a table's schema on its way through a change, with what the change does to the stored rows.
type shape struct {
	columns []shapedColumn
	ids     fieldIDs
}

type shapedColumn struct {
	field  iceberg.NestedField
	stored schema.Type
	// origin is the column's place in the old schema, or -1.
	origin int
	// convert, if not nil, gives the stored values their new type. fill, if not NULL, replaces them.
	convert schema.Converter
	fill    schema.Value
	// rewritten says that old files cannot be read as this column.
	rewritten bool
}

func newField(column schema.Column, required bool, ids *fieldIDs) iceberg.NestedField {
	return iceberg.NestedField{ID: ids.next(), Name: column.Name, Type: icebergType(column.Type, ids), Required: required, Doc: column.Comment}
}

func (s *shape) find(name string) int {
	return slices.IndexFunc(s.columns, func(c shapedColumn) bool { return c.field.Name == name })
}

// retype promotes a column where Iceberg can. Else the column becomes a new field, into which its values are
// rewritten. A column never becomes required, since old rows may hold NULL.
func (s *shape) retype(i int, to schema.Type) {
	c, stored := &s.columns[i], storedType(to)
	c.field.Required = c.field.Required && to.NotNull
	switch {
	case stored.Equal(c.stored):
	case promotes(c.stored, stored):
		c.field.Type = icebergType(stored, &s.ids)
	default:
		c.field.ID, c.field.Type = s.ids.next(), icebergType(stored, &s.ids)
		c.convert, c.rewritten = schema.NewConverter(c.stored, stored), true
	}
	c.stored = stored
}

// receive makes room for a column of wanted, in a new field or in a leftover one of its name.
func (s *shape) receive(column schema.Column, wanted *schema.Table) int {
	if i := s.find(column.Name); i >= 0 {
		wide := schema.Widen(s.columns[i].stored, storedType(column.Type))
		wide.NotNull = column.Type.NotNull
		s.retype(i, wide)
		return i
	}
	place := 0
	if at := wanted.Index(column.Name); at > 0 {
		place = s.find(wanted.Columns[at-1].Name) + 1
	}
	s.columns = slices.Insert(s.columns, place, shapedColumn{field: newField(column, false, &s.ids), stored: storedType(column.Type), origin: -1})
	return place
}

func (s *shape) apply(change schema.Change) error {
	switch change.Kind {
	case schema.CreateTable:
		for _, column := range change.After.Columns {
			s.receive(column, change.After)
		}
		for i, c := range s.columns {
			s.columns[i].field.Required = c.field.Required && change.After.Index(c.field.Name) >= 0
		}
	case schema.AddColumn:
		for _, column := range change.Added() {
			c := &s.columns[s.receive(column, change.After)]
			if column.Default == nil || change.After.IsLog() {
				continue
			}
			value, err := schema.Parse(column.Type, *column.Default)
			if err != nil {
				return fmt.Errorf("the default of column %s: %w", schema.Quote(column.Name), err)
			}
			if convert := schema.NewConverter(column.Type, c.stored); convert != nil {
				value, _ = convert(value) // the stored type is never narrower
			}
			c.fill, c.rewritten = value, true
		}
	case schema.AlterColumnType:
		for _, column := range change.Retyped() {
			if i := s.find(column.Name); i >= 0 {
				s.retype(i, column.Type)
			}
		}
	case schema.RenameColumn:
		renames := change.Renamed()
		for i, c := range s.columns {
			if j := slices.IndexFunc(renames, func(r schema.Rename) bool { return r.From == c.field.Name }); j >= 0 {
				s.columns[i].field.Name = renames[j].To
			} else if slices.ContainsFunc(renames, func(r schema.Rename) bool { return r.To == c.field.Name }) {
				return fmt.Errorf("a leftover column is named %s already; drop it with another engine", schema.Quote(c.field.Name))
			}
		}
	case schema.DropColumn:
		for _, column := range change.Dropped() {
			s.columns = slices.DeleteFunc(s.columns, func(c shapedColumn) bool { return c.field.Name == column.Name })
		}
	}
	for i, c := range s.columns {
		s.columns[i].field.Doc = commentAfter(change, c.field)
	}
	return nil
}

// commentAfter is a field's comment after a change. One that the source never had is another engine's, and stays.
func commentAfter(change schema.Change, field iceberg.NestedField) string {
	i := change.After.Index(field.Name)
	if i < 0 {
		return field.Doc
	}
	wasTheSources := change.Before != nil && slices.ContainsFunc(change.Before.Columns, func(c schema.Column) bool { return c.Comment == field.Doc })
	if comment := change.After.Columns[i].Comment; comment != "" || wasTheSources {
		return comment
	}
	return field.Doc
}

func (s *shape) schema(key []string) *iceberg.Schema {
	fields := make([]iceberg.NestedField, len(s.columns))
	for i, c := range s.columns {
		fields[i] = c.field
	}
	return newSchema(0, fields, key)
}

// takeOver checks that a table which exists can become the wanted one.
func (t *lakeTable) takeOver(wanted *schema.Table, step *commit) error {
	properties := t.current.Properties()
	if properties[runKey] == t.session.Run {
		return fmt.Errorf("another of the pipeline's ids names the same Iceberg table, %s; spell both alike in the routes, and run jetcdc reset", strings.Join(identifier(t.id), "."))
	}
	if had := properties[keyKey]; had != keyText(wanted) {
		return fmt.Errorf("the table has the key %s, but the pipeline now gives it %s; drop it, or route to another table", had, keyText(wanted))
	}
	files, err := t.contents()
	if len(files.data) > 0 && len(wanted.PrimaryKey) == 0 && !wanted.IsLog() {
		step.set[inheritedKey] = "true"
	}
	// A copy that the earlier run left unfinished must not sweep in this one.
	step.unset = []string{sweepKey, attemptKey, pruneKey}
	return err
}

// reshape applies a change of columns. CreateTable here takes over the table of a run that a reset has ended.
func (t *lakeTable) reshape(ctx context.Context, mark egress.Mark, change schema.Change) (egress.Job, error) {
	step := commit{mark: mark, set: traits(change.After)}
	if change.Kind == schema.AlterComment && change.After.Comment != change.Before.Comment {
		step.set[commentKey] = change.After.Comment
	}
	if change.Kind == schema.CreateTable {
		if err := t.takeOver(change.After, &step); err != nil {
			return nil, err
		}
	}
	columns, err := columnsOf(t.schema)
	if err != nil {
		return nil, err
	}
	s := &shape{ids: fieldIDs{last: t.current.Metadata().LastColumnID()}}
	for i, field := range t.schema.Fields() {
		s.columns = append(s.columns, shapedColumn{field: field, stored: columns[i].Type, origin: i})
	}
	if err := s.apply(change); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(s.columns, func(c shapedColumn) bool { return c.rewritten }) || t.current.CurrentSnapshot() == nil {
		step.schema = s.schema(change.After.PrimaryKey)
		return nil, t.commit(ctx, step)
	}
	return func(ctx context.Context) error {
		slog.Info("rewriting the table's rows", "table", t.id, "for", change.Kind)
		err := (&rewrite{lakeTable: t, shape: s, change: change, columns: columns}).run(ctx, step)
		if errors.Is(err, egress.ErrUnsupported) {
			t.mark = mark // so that reading the batch again does not try again
		}
		return err
	}, nil
}
