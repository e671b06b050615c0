package iceberg

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/iceberg-go"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema"
)

// shape is a table's schema on its way through a change, with what the change does to the stored rows.
type shape struct {
	change schema.Change
	// old are the columns before it.
	old     []schema.Column
	columns []shapedColumn
	ids     fieldIDs
	moves   egress.Moves
	// hasDefaults says that the table's format can give a column a default.
	hasDefaults bool
	takenOver   bool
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
	// isKept says that another column keeps the values that convert does not fit.
	isKept bool
	// donor, if not nil, gives the values of the rows that the change concerns.
	donor *donor
}

// donor is an old column, or with an origin of -1 a constant.
type donor struct {
	origin   int
	convert  schema.Converter
	constant schema.Value
}

// converted gives NULL for a value that does not fit the column.
func (c *shapedColumn) converted(convert schema.Converter, old schema.Value) (v schema.Value, fits bool) {
	if convert == nil || old.IsNull() {
		return old, true
	}
	v, fits = convert(old)
	if !fits || checkValue(&c.stored, v) != nil {
		return schema.Null, false
	}
	return v, true
}

// rewritesAll reports whether no old file can stay, and changesRows whether any may have to go.
func (s *shape) rewritesAll() bool {
	return slices.ContainsFunc(s.columns, func(c shapedColumn) bool { return c.rewritten })
}

func (s *shape) changesRows() bool {
	return s.rewritesAll() || s.moves.Labels != nil || slices.ContainsFunc(s.columns, func(c shapedColumn) bool { return c.donor != nil })
}

// freeName numbers a name until no column has it.
func (s *shape) freeName(name string) string {
	free := name
	for n := 2; s.findInAnyCase(free) >= 0; n++ {
		free = fmt.Sprintf("%s_%d", name, n)
	}
	return free
}

func (s *shape) findInAnyCase(name string) int {
	return slices.IndexFunc(s.columns, func(c shapedColumn) bool { return strings.EqualFold(c.field.Name, name) })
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
		c.field.ID = s.ids.next()
		// Some catalogs refuse a new field that is required, so only the key has one.
		c.field.Required = c.field.Required && s.change.After.IsKey(c.field.Name)
		c.field.Type = icebergType(stored, &s.ids)
		c.field.InitialDefault = nil
		c.field.WriteDefault = nil
		c.convert = schema.NewConverter(c.stored, stored)
		c.rewritten = true
		// A source that turns bytes into text reads them as text. Only a merge spells them in base64.
		if s.change.Detail.KeepsValues && c.stored.Kind.IsBinary() && stored.Kind.IsText() {
			c.convert = func(v schema.Value) (schema.Value, bool) { return v, utf8.ValidString(v.Text()) }
		}
	}
	c.stored = stored
}

// receive makes room for a column of wanted, in a new field or in a leftover one of its name.
func (s *shape) receive(column schema.Column, wanted *schema.Table) int {
	if i := s.findInAnyCase(column.Name); i >= 0 && s.find(column.Name) < 0 && wanted.Index(s.columns[i].field.Name) < 0 {
		s.columns[i].field.Name = column.Name
	}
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

// add gives the rows that exist a new column's default: in the schema if it can hold that, and else in their files.
func (s *shape) add(column schema.Column, wanted *schema.Table) error {
	c := &s.columns[s.receive(column, wanted)]
	if column.Default == nil || wanted.IsAppendOnly() {
		return nil
	}
	value, err := schema.Parse(column.Type, *column.Default)
	if err == nil {
		err = checkValue(&column.Type, value)
	}
	if err != nil {
		return fmt.Errorf("the default of column %s: %w", schema.Quote(column.Name), err)
	}
	if convert := schema.NewConverter(column.Type, c.stored); convert != nil {
		value, _ = convert(value) // the stored type is never narrower
	}
	if text := defaultOf(c.stored, value); s.hasDefaults && c.origin < 0 && text != nil {
		c.field.InitialDefault = text
		c.field.WriteDefault = text
	} else {
		c.fill = value
		c.rewritten = true
	}
	return nil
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
			if err := s.add(column, change.After); err != nil {
				return err
			}
		}
	case schema.AlterColumnType:
		for _, column := range change.Retyped() {
			i := s.find(column.Name)
			if i < 0 {
				continue
			}
			if was := change.Before.Columns[change.Before.Index(column.Name)]; s.takenOver && !change.Recopied && !storedType(was.Type).Equal(s.columns[i].stored) {
				s.receive(column, change.After) // the earlier run has stored values that this one does not know of
			} else {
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
	for _, given := range change.Detail.Defaults {
		// Without labels, the rows that get the default cannot be told.
		if i := s.find(given.Key); i >= 0 && change.After.SourceColumn != "" {
			value, err := schema.Parse(s.columns[i].stored, given.Value)
			if err != nil {
				return fmt.Errorf("the default of column %s: %w", schema.Quote(given.Key), err)
			}
			s.columns[i].donor = &donor{origin: -1, constant: value}
		}
	}
	tellsSources := !change.Detail.Shared || change.After.SourceColumn != ""
	for _, rename := range change.Detail.Fills {
		if from, to := s.find(rename.From), s.find(rename.To); from >= 0 && to >= 0 && tellsSources {
			s.columns[to].donor = &donor{origin: s.columns[from].origin, convert: schema.NewConverter(s.columns[from].stored, s.columns[to].stored)}
			s.columns[to].field.Required = false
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

// keepsPartitions refuses a change that takes away the field which a partition is computed from, or takes its name.
func (s *shape) keepsPartitions(h *head) error {
	for _, id := range sourceIDs(h.spec) {
		if !slices.ContainsFunc(s.columns, func(c shapedColumn) bool { return c.field.ID == id && !c.rewritten && c.donor == nil }) {
			name, _ := h.schema.FindColumnName(id)
			return fmt.Errorf("%w: the table is partitioned by column %s, which therefore cannot be dropped, filled or changed beyond a promotion; take it out of the partitioning with another engine",
				egress.ErrUnsupported, schema.Quote(name))
		}
	}
	// Iceberg's Java library does not load a table in which another column has a partition's name.
	for i := range h.spec.NumFields() {
		partition := h.spec.Field(i)
		if j := s.find(partition.Name); j >= 0 && s.columns[j].field.ID != partition.SourceID() {
			return fmt.Errorf("%w: a partition of the table is named %s, so no column can be; rename that partition field with another engine",
				egress.ErrUnsupported, schema.Quote(partition.Name))
		}
	}
	return nil
}

// reshape applies a change of columns.
func (t *lakeTable) reshape(ctx context.Context, step commit, change schema.Change) (egress.Job, error) {
	step.set = traits(change.After)
	if change.Kind == schema.AlterComment && change.After.Comment != change.Before.Comment {
		step.set[commentKey] = change.After.Comment
	}
	s, err := t.newShape(change)
	if err != nil {
		return nil, err
	}
	if err := s.apply(change); err != nil {
		return nil, err
	}
	for _, rename := range change.Detail.Fills {
		if field, _ := t.schema.FindFieldByName(rename.From); slices.Contains(sourceIDs(t.head.spec), field.ID) {
			slog.Warn("the table is partitioned by a column that the source has renamed, so new rows land in its NULL partition; partition it by the new column with another engine",
				"table", t.id, "column", rename.From, "new-column", rename.To)
		}
	}
	return t.takeShape(ctx, s, step)
}

func (t *lakeTable) newShape(change schema.Change) (*shape, error) {
	columns, err := columnsOf(t.schema)
	if err != nil {
		return nil, err
	}
	s := &shape{change: change, old: columns, ids: fieldIDs{last: t.head.lastColumnID}, hasDefaults: t.head.version >= 3, takenOver: t.head.state.TakenOver}
	for i, field := range t.schema.Fields() {
		s.columns = append(s.columns, shapedColumn{field: field, stored: columns[i].Type, origin: i})
	}
	return s, nil
}

// takeShape commits a shape, or returns the Job that does if files must be read for it.
func (t *lakeTable) takeShape(ctx context.Context, s *shape, step commit) (egress.Job, error) {
	if err := s.keepsPartitions(t.head); err != nil {
		return nil, err
	}
	step.schema = s.schema(s.change.After.PrimaryKey)
	rewritesRows := len(t.files.data) > 0 && s.changesRows()
	if rewritesRows || len(t.files.foreignDeletes) > 0 {
		if err := t.checkCurrent(ctx); err != nil {
			return nil, err
		}
	}
	switch {
	case rewritesRows:
		return t.job(func(ctx context.Context) error {
			slog.Info("rewriting the table's rows", "table", t.id, "for", s.change.Kind)
			err := (&rewrite{lakeTable: t, shape: s}).run(ctx, step)
			if errors.Is(err, egress.ErrUnsupported) {
				t.mark = step.mark // so that reading the batch again does not try again
				t.mark.Stored = nil
			}
			return err
		}), nil
	case len(t.files.foreignDeletes) > 0:
		return t.job(func(ctx context.Context) (err error) {
			if step.pendingDeletes, err = t.resolveForeignDeletes(ctx); err != nil {
				return err
			}
			step.dropsForeignDeletes = true
			return t.commit(context.WithoutCancel(ctx), step)
		}), nil
	default:
		return nil, t.commit(ctx, step)
	}
}

// job hands the table to work that runs beside the writer. The index is closed, since it is part of the writer's pool.
func (t *lakeTable) job(work egress.Job) egress.Job {
	t.closeIndex()
	t.busy.Store(true)
	return func(ctx context.Context) error {
		defer t.busy.Store(false)
		return t.markConflict(ctx, work(ctx))
	}
}
