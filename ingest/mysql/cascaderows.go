package mysql

import (
	"context"
	"fmt"
	"slices"

	"github.com/jetcdc/jetcdc/ingest/mysql/cascade"
	"github.com/jetcdc/jetcdc/ingest/tablecopy"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// Here committed changes reach the index, and their cascades are put out. A row of which the index has only a part, such
// as its keys, goes out like a partial image: the sink finds the old row by its key, and the new one is looked up.

// apply takes the changes of one row event. Their cascades may come before all the event's own rows, since none reaches
// a row that the event has already deleted, and an update cannot cascade to its own table.
func (c *cascades) apply(ctx context.Context, id schema.ID, held *linkedChanges) error {
	t := c.linked[id]
	if t == nil {
		return nil
	}
	if !slices.Contains(c.applied, t) {
		c.applied = append(c.applied, t)
	}
	c.time = held.Time
	for rest := held.Images; len(rest) > 0; {
		var before, after cascade.Row
		var err error
		if before, rest, err = cascade.CutRow(rest); err == nil {
			after, rest, err = cascade.CutRow(rest)
		}
		if err != nil {
			return err
		}
		if err := c.store.Apply(ctx, t.node, before, after, held.Checked); err != nil {
			return err
		}
	}
	return c.putWaiting(ctx)
}

// observer is the cascade.Observer of one table.
type observer struct {
	*cascades
	table *linkedTable
}

// Missed implements cascade.Observer.
func (o observer) Missed(cause string) {
	o.unindex(o.table)
	o.miss(o.table.ID, cause)
}

// Unindexed implements cascade.Observer.
func (o observer) Unindexed() { o.unindex(o.table) }

// Cascaded implements cascade.Observer.
func (o observer) Cascaded(ctx context.Context, before, after cascade.Row) error {
	const mostWaiting = 256 << 10
	linked := o.table
	if o.isOutdated() {
		o.note(linked.ID, change{Deleted: after == nil, AnyColumn: after != nil})
	}
	t := o.r.followed(linked.ID)
	if t == nil {
		return nil
	}
	if !o.wouldMiss(t.ID) {
		t.touched = o.r.cursor.At
		return nil
	}
	cascaded, condition, err := o.changeOfRows(t, before, after)
	if err != nil {
		o.miss(t.ID, "a foreign key has cascaded to a row that cannot be put out: "+err.Error())
		return nil //nolint:nilerr // the copy mends it
	}
	waiting := &linked.waiting
	if waiting.Count == 0 {
		o.waiting = append(o.waiting, linked)
	}
	waiting.conditions = append(waiting.conditions, condition)
	size := len(waiting.Changes)
	waiting.Changes = event.AppendChange(waiting.Changes, t.Schema, &cascaded)
	waiting.Count++
	o.waitingSize += len(waiting.Changes) - size
	if o.waitingSize < mostWaiting {
		return nil
	}
	return o.putWaiting(ctx)
}

// changeOfRows returns a cascade as a change of the followed table, and what looks its new row up, if anything must.
func (o observer) changeOfRows(t *table, before, after cascade.Row) (change event.Change, condition string, err error) {
	change.Time = o.time
	if change.Before, err = o.table.valuesOf(t, before); err != nil {
		return change, "", err
	}
	if change.After, err = o.table.valuesOf(t, after); err != nil {
		return change, "", err
	}
	// The new row lacks what the old one does.
	needs := o.r.imageNeedsOf(t)
	if !needs.Lacks(change.Before) {
		return change, "", nil
	}
	if obstacle := needs.ObstacleTo(&change); obstacle != "" {
		return change, "", fmt.Errorf("a session has logged only some of its columns, and %s; keep binlog_row_image at FULL", obstacle)
	}
	tablecopy.MakePartial(&change)
	if after != nil {
		condition = o.table.conditionOf(t, after, change.After)
	}
	return change, condition, nil
}

// conditionOf returns what looks a row up.
func (t *linkedTable) conditionOf(followed *table, row cascade.Row, values []schema.Value) string {
	return followed.conditionOfRow(values, func(n int) string {
		i := t.node.Identity[n]
		column := &t.Definition.Columns[t.places[i]]
		return loggedLiteral(*column, cellOf(column, row[i].Data))
	})
}

func (c *cascades) putWaiting(ctx context.Context) (err error) {
	for _, linked := range c.waiting {
		t := c.r.tables[linked.ID]
		if linked.waiting.needsLookup() {
			err = c.r.putLookedUp(ctx, t, linked.waiting, c.put)
		} else {
			err = c.put(t, linked.waiting.Changes, linked.waiting.Count)
		}
		if err != nil {
			return err
		}
		linked.waiting = heldRows{}
	}
	c.waiting = c.waiting[:0]
	c.waitingSize = 0
	return nil
}

// put passes on cascaded rows, and counts those that go out with their transaction.
func (c *cascades) put(t *table, changes []byte, count int) error {
	if err := c.r.put(t, changes, count); err != nil || c.r.tracker.IsReadingView(t.Table) {
		return err
	}
	c.passed += count
	c.r.begin(&c.r.binlog.tx)
	return nil
}
