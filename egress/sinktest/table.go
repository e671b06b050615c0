package sinktest

import (
	"fmt"
	"slices"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// Here is what Memory writes to: plain rows, with what a database would do for a sink.

// Table is a table as one commit has left it.
type Table struct {
	Layout *schema.Table
	State  egress.TableState
	Rows   []Row

	pipeline, run string
	position      *event.Position
	mark          egress.Mark
	sequence      int64
}

// Row is a stored row. Its values never change in place.
type Row struct {
	Values   []schema.Value
	Sequence int64
}

// Label returns a row's value in the source column, or "".
func (t *Table) Label(row Row) string {
	if i := t.Layout.Index(t.State.SourceColumn); i >= 0 {
		return row.Values[i].Text()
	}
	return ""
}

// put adds a row, in the place of any with its key.
func (t *Table) put(row Row) {
	if len(t.Layout.PrimaryKey) > 0 {
		t.delete(row.Values)
	}
	t.Rows = append(t.Rows, row)
}

// delete takes every row with the image's key. Without a key it takes one equal row, and a current one if it can.
func (t *Table) delete(image []schema.Value) {
	isMeant := func(row Row) bool { return t.isSameRow(row.Values, image) }
	if len(t.Layout.PrimaryKey) > 0 {
		t.Rows = slices.DeleteFunc(t.Rows, isMeant)
		return
	}
	i := slices.IndexFunc(t.Rows, func(row Row) bool { return isMeant(row) && t.State.IsCurrent(t.Label(row), row.Sequence) })
	if i < 0 {
		i = slices.IndexFunc(t.Rows, isMeant)
	}
	if i >= 0 {
		t.Rows = slices.Delete(t.Rows, i, i+1)
	}
}

func (t *Table) isSameRow(row, image []schema.Value) bool {
	for i, column := range t.Layout.Columns {
		identifies := t.Layout.IsKey(column.Name) || len(t.Layout.PrimaryKey) == 0 && !column.Volatile
		isUnlabelled := column.Name == t.State.SourceColumn && row[i].IsNull() && len(t.Layout.PrimaryKey) > 0
		if identifies && !isUnlabelled && !row[i].Identical(image[i]) {
			return false
		}
	}
	return true
}

// after returns the table as a control event leaves it.
func (t *Table) after(change schema.Change, decision egress.Decision) (*Table, error) {
	next := &Table{Layout: change.After.WithSourceColumn(decision.State.SourceColumn).Clone(), State: decision.State, sequence: t.sequence}
	if t.Layout == nil {
		return next, nil
	}
	old := t.Layout.WithRenames(change.Renamed())
	for _, column := range old.Columns {
		isDropped := change.Kind == schema.DropColumn && change.Before.Index(column.Name) >= 0
		if next.Layout.Index(column.Name) < 0 && !isDropped {
			next.Layout.Columns = append(next.Layout.Columns, column)
		}
	}
	var renamed []Row
	for _, row := range t.Rows {
		label := t.Label(row)
		if decision.Remove.Has(label, row.Sequence) {
			continue
		}
		values, err := reshaped(row.Values, old, next.Layout, change, label)
		if err != nil {
			return nil, err
		}
		label, renumbered := decision.Moves.Of(label+decision.Label, row.Sequence)
		if label != "" {
			values[next.Layout.Index(next.State.SourceColumn)] = schema.TextValue(label)
		}
		if renumbered {
			row.Sequence = t.sequence + 1
		}
		if rewritten := (Row{Values: values, Sequence: row.Sequence}); decision.Moves.Labels != nil && label != t.Label(row) {
			renamed = append(renamed, rewritten)
		} else {
			next.Rows = append(next.Rows, rewritten)
		}
	}
	for _, row := range renamed {
		next.put(row)
	}
	return next, nil
}

// reshaped lays a row out anew. It has no kept columns, so it refuses a value that neither converts nor is copied again.
func reshaped(row []schema.Value, old, layout *schema.Table, change schema.Change, label string) ([]schema.Value, error) {
	isConcerned := !change.Detail.Shared || label == change.Detail.Source.String()
	values := make([]schema.Value, len(layout.Columns))
	for i, column := range layout.Columns {
		origin, text := old.Index(column.Name), (*string)(nil)
		if origin < 0 && change.Kind == schema.AddColumn && !layout.IsAppendOnly() {
			text = column.Default
		}
		if j := slices.IndexFunc(change.Detail.Fills, func(r schema.Rename) bool { return r.To == column.Name }); j >= 0 && isConcerned {
			origin = old.Index(change.Detail.Fills[j].From)
		}
		if j := slices.IndexFunc(change.Detail.Defaults, func(o schema.Option) bool { return o.Key == column.Name }); j >= 0 && isConcerned {
			origin, text = -1, &change.Detail.Defaults[j].Value
		}
		var err error
		switch {
		case origin >= 0:
			values[i], err = converted(row[origin], old.Columns[origin].Type, column, change.Recopied)
		case text != nil:
			values[i], err = schema.Parse(column.Type, *text)
		}
		if err != nil {
			return nil, fmt.Errorf("%w: %w", egress.ErrUnsupported, err)
		}
	}
	return values, nil
}

func converted(value schema.Value, from schema.Type, to schema.Column, recopied bool) (schema.Value, error) {
	convert := schema.NewConverter(from, to.Type)
	if convert == nil || value.IsNull() {
		return value, nil
	}
	if next, fits := convert(value); fits {
		return next, nil
	}
	if recopied {
		return schema.Null, nil
	}
	return schema.Null, &schema.MisfitError{Column: to, Value: schema.Format(from, value)}
}
