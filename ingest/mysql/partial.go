package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// With binlog_row_image at MINIMAL or NOBLOB, images lack columns. Where the old image and the columns' defaults
// supply them, the change is as exact as any. Otherwise a sink table with a key needs only that of the old row, and the
// new row is looked up. Any other table has missed the change.

// imageNeeds is what the rules and the sink need of a table's images.
type imageNeeds struct {
	// used are the places of the columns that reach the sink or a rule, and finders those that find a row in the sink.
	used, finders []int
	// noLookup, if not empty, is why nothing but the whole images will do.
	noLookup string
	// keepsAbsent says that an update may go out with only the values that it has changed.
	keepsAbsent bool
	// isMerged is the assumption that they were worked out under.
	isMerged bool
	// defaults is what an insert gives each column, or schema.Absent. It is nil until it is needed.
	defaults []schema.Value
}

func (r *reader) imageNeedsOf(t *table) *imageNeeds {
	mapping := r.tracker.Mapping(t.Table)
	if t.needs == nil || t.needs.isMerged != mapping.IsMerged() {
		t.needs = newImageNeeds(t.Schema, mapping, r.out.Needs(t.ID), mapping.IsMerged())
	}
	return t.needs
}

func newImageNeeds(layout *schema.Table, mapping ingest.SinkMapping, rule ingest.Needs, isMerged bool) *imageNeeds {
	finders := layout.PrimaryKey
	if rule.SetsKey {
		finders = rule.KeyInputs
		// Where rows may share the rule's key, only the filter tells whether the one in the sink is the one that has changed.
		if isMerged || slices.ContainsFunc(layout.PrimaryKey, func(name string) bool { return !hasName(rule.Key, name) }) {
			finders = slices.Concat(finders, rule.FilterInputs)
		}
	}
	needs := &imageNeeds{keepsAbsent: rule.KeepsAbsent && rule.Rule == "", isMerged: isMerged}
	for i, column := range layout.Columns {
		finds := hasName(finders, column.Name)
		if finds {
			needs.finders = append(needs.finders, i)
		}
		if finds || hasName(rule.Named, column.Name) || !slices.Contains(mapping.Covered, column.Name) {
			needs.used = append(needs.used, i)
		}
	}
	switch {
	case mapping.AppendOnly:
		needs.noLookup = "its sink table keeps every image, which the server no longer has"
	case len(mapping.Key) == 0 || len(layout.PrimaryKey) == 0:
		needs.noLookup = "the table lacks a key in the source or in the sink"
	}
	return needs
}

func hasName(names []string, column string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, column) })
}

const lacksFinders = "the columns that find its row are not among them"

// obstacleTo returns why a change that lacks used columns cannot be completed by its key, or "".
func (n *imageNeeds) obstacleTo(change *event.Change) string {
	if n.noLookup == "" && (lacksAny(change.Before, n.finders) || change.Before == nil && lacksAny(change.After, n.finders)) {
		return lacksFinders
	}
	return n.noLookup
}

func lacksAny(row []schema.Value, columns []int) bool {
	return row != nil && slices.ContainsFunc(columns, func(i int) bool { return row[i].IsAbsent() })
}

// makePartial gives the old row NULL for what it lacks, as a change has it whose row is found by its key.
func makePartial(change *event.Change) {
	change.Partial = true
	for i, value := range change.Before {
		if value.IsAbsent() {
			change.Before[i] = schema.Null
		}
	}
}

// complete readies a change whose images may lack columns, and reports whether it is to be put out. If its new row is to
// be looked up, it returns the condition that finds that.
func (r *reader) complete(ctx context.Context, t *table, change *event.Change) (condition string, keep bool, err error) {
	needs := r.imageNeedsOf(t)
	if change.Before == nil && lacksAny(change.After, needs.used) {
		if err := r.fillInsertDefaults(ctx, t, change.After); err != nil {
			return "", false, err
		}
	}
	lacksOld, lacksNew := lacksAny(change.Before, needs.used), lacksAny(change.After, needs.used)
	if !lacksOld && !lacksNew {
		return "", true, nil
	}
	if lacksNew {
		condition = t.conditionOf(&r.images)
	}
	obstacle := needs.obstacleTo(change)
	switch {
	case r.tracker.IsAudit():
		r.miss(t, fmt.Errorf("%w (a change after the sink's position was logged with only some columns)", ingest.ErrBusy))
		return "", false, nil
	case obstacle != "":
	case lacksNew && condition == "":
		obstacle = lacksFinders
	default:
		if lacksOld {
			makePartial(change)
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
	if t.needs.defaults == nil {
		listed, err := r.conn.columns(whereTable(t.ID))
		if err == nil {
			err = r.lookAhead(ctx)
		}
		if err != nil {
			return err
		}
		columns := listed[t.ID.Name]
		isCurrent := sameLayout(columns, t.Definition.Columns) && !r.ahead.hasAlteredSince(t.ID, r.cursor.At)
		t.needs.defaults = slices.Repeat([]schema.Value{schema.Absent}, len(row))
		for i := 0; isCurrent && i < len(columns); i++ {
			column, valueType := columns[i], t.Schema.Columns[i].Type
			column.Widened = t.Definition.Columns[i].Widened
			switch text := constantDefault(column, valueType); {
			case text != nil && !strings.Contains(*text, "?"): // the server lists so what it cannot spell
				t.needs.defaults[i], _ = schema.Parse(valueType, *text) // constantDefault has parsed it
			case column.Default == nil && !column.NotNull && !isComputed(column):
				t.needs.defaults[i] = schema.Null
			}
		}
	}
	for i, value := range row {
		if value.IsAbsent() {
			row[i] = t.needs.defaults[i]
		}
	}
	return nil
}
