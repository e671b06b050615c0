package iceberg

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema"
)

// rewrite gives every live row its new shape, and replaces all files in one commit.
type rewrite struct {
	*lakeTable
	shape  *shape
	change schema.Change
	// columns are the old ones.
	columns []schema.Column
}

func (r *rewrite) run(ctx context.Context, step commit) error {
	defer r.discardDelta()
	for i, c := range r.shape.columns {
		// A value that cannot be converted is NULL until the copy brings the source's own.
		if c.convert != nil && r.change.Recopied && !r.change.After.IsKey(c.field.Name) {
			r.shape.columns[i].field.Required = false
		}
	}
	step.schema = r.shape.schema(r.change.After.PrimaryKey)
	// Rows that a copy under way may yet sweep keep apart from the others, in an earlier snapshot.
	stale, fresh, err := r.splitAt(sweepKey, nothingIsOlder)
	if err != nil {
		return err
	}
	deleted, err := r.readDeletes(ctx, slices.Concat(stale.deletes, fresh.deletes))
	if err != nil {
		return err
	}
	if len(stale.data) > 0 && !slices.Contains(step.unset, sweepKey) {
		step.set[sweepKey] = strconv.FormatInt(r.current.Metadata().LastSequenceNumber()+1, 10)
	}
	for _, part := range []contents{stale, fresh} {
		done := len(r.delta.finished)
		if err := r.rewriteFiles(ctx, part, deleted, step.schema); err != nil {
			return err
		}
		step.replacements = append(step.replacements, replacement{removed: part, added: r.delta.finished[done:]})
	}
	r.delta = delta{} // the files may be the table's even if the commit fails
	return r.commit(context.WithoutCancel(ctx), step)
}

func (r *rewrite) rewriteFiles(ctx context.Context, files contents, deleted deletedRows, layout *iceberg.Schema) error {
	row := make([]schema.Value, len(r.shape.columns))
	for _, file := range files.dataFiles() {
		err := r.eachLiveRow(ctx, file.FilePath(), deleted, idsOf(r.schema.Fields()), func(_ int64, old []schema.Value) error {
			keep, err := r.convert(old, row)
			if !keep {
				return err
			}
			if r.delta.open == nil {
				if r.delta.open, err = r.newFile(layout, iceberg.EntryContentData); err != nil {
					return err
				}
			}
			return r.appendRow(row)
		})
		if err != nil {
			return err
		}
	}
	return r.finishFile()
}

// convert fills row from an old one. A row whose key cannot be converted is not kept: the copy brings it back.
func (r *rewrite) convert(old, row []schema.Value) (keep bool, err error) {
	for i, c := range r.shape.columns {
		if row[i] = c.fill; c.origin >= 0 && c.fill.IsNull() {
			row[i] = old[c.origin]
		}
		if c.convert == nil || row[i].IsNull() || !c.fill.IsNull() {
			continue
		}
		converted, fits := c.convert(row[i])
		switch {
		case fits:
			row[i] = converted
		case !r.change.Recopied:
			misfit := &schema.MisfitError{Column: schema.Column{Name: c.field.Name, Type: c.stored}, Value: schema.Format(r.columns[c.origin].Type, row[i])}
			return false, fmt.Errorf("%w: %w", egress.ErrUnsupported, misfit)
		case r.change.After.IsKey(c.field.Name):
			return false, nil
		default:
			row[i] = schema.Null
		}
	}
	return true, nil
}
