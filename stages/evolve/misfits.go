package evolve

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// A row that its sink table cannot hold is found here, and not left to the sink. So it is skipped or parks only its own
// source, and an edited rule still applies to it.

// misfitCache has the latest rowCheck for each source and sink table, so that earlier schemas can be freed.
type misfitCache map[[2]schema.ID]*rowCheck

// rowCheck finds the rows of a layout that a table cannot hold.
type rowCheck struct {
	layout, table *schema.Table
	// mayMisfit says that a change of type was withheld, and that a value which does not fit may not become NULL.
	mayMisfit bool
	// ofValues has the sink's check for each column of the table, or nil. It is empty if no column has one.
	ofValues []func(schema.Value) error
	fitter   *schema.Fitter
}

func (e *Evolver) rowCheck(layout, table *schema.Table) *rowCheck {
	key := [2]schema.ID{layout.ID, table.ID}
	if known := e.misfits[key]; known != nil && known.layout == layout && known.table == table {
		return known
	}
	check := &rowCheck{layout: layout, table: table, fitter: schema.NewFitter(layout, table)}
	check.mayMisfit = !e.policy.Tolerant() && slices.ContainsFunc(layout.Columns, func(column schema.Column) bool {
		i := table.Index(column.Name)
		return i >= 0 && !table.Columns[i].Type.Covers(column.Type)
	})
	if checkOf := e.policy.Context.CheckValues; checkOf != nil {
		for _, column := range table.Columns {
			check.ofValues = append(check.ofValues, checkOf(column.Type))
		}
		if !slices.ContainsFunc(check.ofValues, func(ofValue func(schema.Value) error) bool { return ofValue != nil }) {
			check.ofValues = nil
		}
	}
	e.misfits[key] = check
	return check
}

// refusal returns why the table cannot hold an image, which may be nil.
func (c *rowCheck) refusal(image []schema.Value) error {
	if image == nil {
		return nil
	}
	fitted, misfit := c.fitter.Fit(image, nil)
	if misfit != nil && c.mayMisfit {
		return fmt.Errorf("%w; set schema.change.behavior to TRY_EVOLVE to store NULL instead, or let alter.column.type reach the sink and copy the table again", misfit)
	}
	for i, ofValue := range c.ofValues {
		if ofValue == nil || fitted[i].IsNull() || fitted[i].IsAbsent() {
			continue
		}
		if err := ofValue(fitted[i]); err != nil {
			return fmt.Errorf("column %s: %w", schema.Quote(c.table.Columns[i].Name), err)
		}
	}
	return nil
}

// findingPart returns the columns by which a table's rows are found.
func findingPart(table *schema.Table) *schema.Table {
	return &schema.Table{Columns: slices.DeleteFunc(slices.Clone(table.Columns), func(column schema.Column) bool {
		return column.Volatile || len(table.PrimaryKey) > 0 && !table.IsKey(column.Name)
	})}
}

// withoutMisfits returns the changes of a run that its sink table can hold, and adds the others to the batch as dirty.
func (e *Evolver) withoutMisfits(ctx context.Context, batch *event.Batch, run *event.Run, table *schema.Table) (changes []byte, count int, err error) {
	layout, err := e.schemas.Get(ctx, run.Schema)
	if err != nil {
		return nil, 0, err
	}
	check := e.rowCheck(layout, table)
	if !check.mayMisfit && check.ofValues == nil {
		return run.Changes, run.Count, nil
	}
	finder, origins := e.rowCheck(layout, findingPart(table)), event.NewOrigins(run, batch.Position)
	// Most runs have no misfit, and need not be written anew.
	err = event.EachChangeAllowingAbsent(run.Changes, layout, func(change *event.Change) error {
		return cmp.Or(check.refusal(change.After), check.refusal(change.Remains), finder.refusal(change.Before))
	})
	if err == nil {
		return run.Changes, run.Count, nil
	}
	err = event.EachChangeAllowingAbsent(run.Changes, layout, func(change *event.Change) error {
		origins.Next()
		if misfit := cmp.Or(check.refusal(change.After), check.refusal(change.Remains)); misfit != nil {
			batch.Dirty = append(batch.Dirty, origins.Dirty(layout, change, fmt.Sprintf("in sink table %s, %v", table.ID, misfit)))
			return nil //nolint:nilerr // the row is set aside
		}
		// Such a row was skipped. Fitted, its image would have NULL there, and could find another row.
		if finder.refusal(change.Before) != nil {
			change.Before = nil
			change.Remains = nil
			change.Partial = false
		}
		if change.Before != nil || change.After != nil {
			changes, count = event.AppendChange(changes, layout, change), count+1
		}
		return nil
	})
	return changes, count, err
}
