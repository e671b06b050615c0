package iceberg

import (
	"context"
	"fmt"
	"slices"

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
	for i, c := range r.shape.columns {
		// A value that cannot be converted is NULL until the copy brings the source's own.
		if c.convert != nil && r.change.Recopied && !r.change.After.IsKey(c.field.Name) {
			r.shape.columns[i].field.Required = false
		}
	}
	step.schema, step.dropsLoose = r.shape.schema(r.change.After.PrimaryKey), true
	loose, err := r.resolveLoose(ctx)
	if err != nil {
		return err
	}
	// Rows that a copy under way may yet sweep keep apart from the others, and keep their sequence number.
	var stale, fresh []*dataFile
	if slices.Contains(step.unset, sweepKey) {
		fresh = r.files.sorted()
	} else if stale, fresh, err = r.splitAt(sweepKey, nothingIsOlder); err != nil {
		return err
	}
	row := make([]schema.Value, len(r.shape.columns))
	convert := func(old []schema.Value) ([]schema.Value, error) {
		if keep, err := r.convert(old, row); !keep {
			return nil, err
		}
		return row, nil
	}
	for _, files := range slices.Concat(r.head.pack(stale), r.head.pack(fresh)) {
		merged := newMerge(files, loose)
		if err := merged.write(ctx, r.view, step.schema, convert); err != nil {
			r.discard(step.added)
			return err
		}
		if step.removed = append(step.removed, files...); merged.output == nil {
			continue
		}
		if step.added = append(step.added, merged.output); r.awaitsSweep(files[0]) && len(stale) > 0 {
			merged.output.sequence = files[len(files)-1].sequence
		}
	}
	return r.commit(context.WithoutCancel(ctx), step)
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
		fits = fits && checkValue(&c.stored, converted) == nil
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
