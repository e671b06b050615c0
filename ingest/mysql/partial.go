package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/ingest/tablecopy"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// With binlog_row_image at MINIMAL or NOBLOB, images lack columns. Where the old image and the columns' defaults
// supply them, the change is as exact as any. Otherwise it is completed by its key, if the table's needs allow that.

func (r *reader) imageNeedsOf(t *table) *tablecopy.ImageNeeds {
	t.needs = r.tracker.ImageNeeds(t.Table, t.needs)
	return t.needs
}

// complete readies a change whose images may lack columns, and reports whether it is to be put out. If its new row is to
// be looked up, it returns the condition that finds that.
func (r *reader) complete(ctx context.Context, t *table, change *event.Change) (condition string, keep bool, err error) {
	needs := r.imageNeedsOf(t)
	if change.Before == nil && needs.Lacks(change.After) {
		if err := r.fillInsertDefaults(ctx, t, change.After); err != nil {
			return "", false, err
		}
	}
	lacksOld, lacksNew := needs.Lacks(change.Before), needs.Lacks(change.After)
	if !lacksOld && !lacksNew {
		return "", true, nil
	}
	if lacksNew {
		condition = t.conditionOf(&r.images)
	}
	obstacle := needs.ObstacleTo(change)
	switch {
	case r.tracker.IsAudit():
		r.miss(t, fmt.Errorf("%w (a change after the sink's position was logged with only some columns)", ingest.ErrBusy))
		return "", false, nil
	case obstacle != "":
	case lacksNew && condition == "":
		obstacle = tablecopy.LacksFinders
	default:
		if lacksOld {
			tablecopy.MakePartial(change)
		}
		return condition, true, nil
	}
	r.held.omitted = r.held.omitted || change.Before == nil // its defaults may have been known at an earlier reading
	r.miss(t, fmt.Errorf("a session logged only some columns of a change to table %s, and it cannot be completed, since %s; keep binlog_row_image at FULL", t.ID, obstacle))
	return "", false, nil
}

// fillInsertDefaults gives the columns that an insert has left out their defaults, as far as those are certain. The
// tracked definition does not follow SET DEFAULT, so the server is asked, and believed unless DDL has come since.
func (r *reader) fillInsertDefaults(ctx context.Context, t *table, row []schema.Value) error {
	if t.defaults == nil {
		listed, err := r.conn.columns(whereTable(t.ID))
		if err == nil {
			err = r.lookAhead(ctx)
		}
		if err != nil {
			return err
		}
		columns := listed[t.ID.Name]
		isCurrent := sameLayout(columns, t.Definition.Columns) && !r.ahead.hasAlteredSince(t.ID, r.cursor.At)
		t.defaults = slices.Repeat([]schema.Value{schema.Absent}, len(row))
		for i := 0; isCurrent && i < len(columns); i++ {
			column, valueType := columns[i], t.Schema.Columns[i].Type
			column.Widened = t.Definition.Columns[i].Widened
			switch text := constantDefault(column, valueType); {
			case text != nil && !strings.Contains(*text, "?"): // the server lists so what it cannot spell
				t.defaults[i], _ = schema.Parse(valueType, *text) // constantDefault has parsed it
			case column.Default == nil && !column.NotNull && !isComputed(column):
				t.defaults[i] = schema.Null
			}
		}
	}
	for i, value := range row {
		if value.IsAbsent() {
			row[i] = t.defaults[i]
		}
	}
	return nil
}
