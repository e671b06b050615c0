package evolve

import (
	"slices"

	"github.com/jetcdc/jetcdc/schema"
)

// The functions here say what a source's change means for a sink table, before the policy filters it. The two
// tables may differ, since earlier changes may have been withheld, so columns are always found by name.

// merged widens a sink table to hold one more schema. No column is removed. An added column has no default:
// it would fill the rows of the other sources too.
func merged(table, source *schema.Table) []schema.Change {
	wide := table.Clone()
	for i, column := range wide.Columns {
		if j := source.Index(column.Name); j < 0 {
			wide.Columns[i].Type.NotNull = false
		} else {
			wide.Columns[i].Type = schema.Widen(column.Type, source.Columns[j].Type)
		}
	}
	for _, column := range source.Columns {
		if wide.Index(column.Name) < 0 {
			column.Type.NotNull, column.Default = false, nil
			wide.Columns = append(wide.Columns, column)
		}
	}
	return schema.Diff(table, wide, nil)
}

// lenient turns a change into steps that lose nothing of what the sink table holds.
func lenient(table *schema.Table, change schema.Change) []schema.Change {
	next, origins := table.Clone(), table.Names()
	// receive makes room for a column's values, in a new column or in a leftover one of its name.
	receive := func(column schema.Column) {
		if i := next.Index(column.Name); i >= 0 {
			next.Columns[i].Type = covering(next.Columns[i].Type, column.Type)
			return
		}
		column.Type.NotNull = false
		next.Columns, origins = append(next.Columns, column), append(origins, "")
	}
	retire := func(name string) {
		if i := next.Index(name); i >= 0 && change.After.Index(name) < 0 {
			next.Columns[i].Type.NotNull = false
		}
	}
	switch change.Kind {
	case schema.AddColumn:
		for _, column := range change.Added() {
			receive(column)
		}
	case schema.AlterColumnType:
		for _, column := range change.Retyped() {
			if next.Index(column.Name) >= 0 {
				receive(column)
			}
		}
	case schema.DropColumn:
		for _, column := range change.Dropped() {
			retire(column.Name)
		}
	case schema.RenameColumn:
		// A column by which rows are found or placed is really renamed. Without a key, that is every column.
		structural := slices.DeleteFunc(change.Renamed(), func(rename schema.Rename) bool {
			keyless := len(table.PrimaryKey) == 0 && !table.IsLog()
			return !keyless && !table.IsKey(rename.From) && !slices.Contains(table.PartitionKeys, rename.From)
		})
		if len(structural) > 0 && possible(table, structural) == nil {
			structural = change.Renamed() // such a column swaps names with another
		}
		next = next.WithRenames(possible(table, structural))
		for _, rename := range change.Renamed() {
			retire(rename.From)
			column := change.After.Columns[change.After.Index(rename.To)]
			column.Default = nil
			receive(column)
		}
	case schema.AlterComment:
		next = next.WithComments(change.After)
	default:
		return nil
	}
	return schema.Diff(table, next, origins)
}

// covering never narrows: it is the new type only if that holds all of the old.
func covering(old, changed schema.Type) schema.Type {
	wide := schema.Widen(old, changed)
	notNull := wide.NotNull
	if changed.Covers(old) {
		wide = changed
	} else if old.Covers(changed) {
		wide = old
	}
	wide.NotNull = notNull
	return wide
}

// possible returns the renames of columns that the table has, or none if one would collide with a leftover.
func possible(table *schema.Table, renames []schema.Rename) []schema.Rename {
	renames = slices.DeleteFunc(slices.Clone(renames), func(rename schema.Rename) bool { return table.Index(rename.From) < 0 })
	if table.WithRenames(renames).Validate() != nil {
		return nil
	}
	return renames
}

// applied returns the table after one step, or nil if the step leaves it as it is.
func applied(table *schema.Table, step schema.Change) *schema.Table {
	next := table.Clone()
	switch step.Kind {
	case schema.AddColumn:
		for _, column := range step.Added() {
			if next.Index(column.Name) < 0 {
				next.Columns = slices.Insert(next.Columns, placeOf(column.Name, step.After, next), column)
			}
		}
	case schema.AlterColumnType:
		for _, column := range step.Retyped() {
			if i := next.Index(column.Name); i >= 0 {
				next.Columns[i].Type = column.Type
			}
		}
	case schema.RenameColumn:
		next = next.WithRenames(possible(table, step.Renamed()))
	case schema.DropColumn:
		for _, column := range step.Dropped() {
			next.Columns = slices.DeleteFunc(next.Columns, func(c schema.Column) bool { return c.Name == column.Name })
		}
	case schema.AlterComment:
		next = next.WithComments(step.After)
	default:
		return table
	}
	if len(schema.Diff(table, next, nil)) == 0 && slices.Equal(table.Names(), next.Names()) {
		return nil
	}
	return next
}

// placeOf puts a column last if it is last in the source, and else after the nearest one that precedes it there.
func placeOf(name string, source, table *schema.Table) int {
	place := source.Index(name)
	if place == len(source.Columns)-1 {
		return len(table.Columns)
	}
	for _, earlier := range slices.Backward(source.Columns[:place]) {
		if i := table.Index(earlier.Name); i >= 0 {
			return i + 1
		}
	}
	return 0
}
