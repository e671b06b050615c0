package mysql

import (
	"context"
	"slices"

	"github.com/jetcdc/jetcdc/ingest/mysql/cascade"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// Here committed changes reach the index, and their cascades are put out. Where the index has only a table's keys, a
// delete has only those, and the new row of an update is looked up.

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
func (o observer) Cascaded(ctx context.Context, before, after cascade.Row) (err error) {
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
	cascaded := event.Change{Time: o.time, Partial: !linked.Whole}
	if cascaded.Before, err = linked.valuesOf(t, before); err == nil {
		cascaded.After, err = linked.valuesOf(t, after)
	}
	if err != nil {
		o.miss(t.ID, "a foreign key has cascaded to a row that cannot be put out: "+err.Error())
		return nil //nolint:nilerr // the copy mends it
	}
	waiting := &linked.waiting
	if waiting.Count == 0 {
		o.waiting = append(o.waiting, linked)
	}
	if !linked.Whole {
		waiting.conditions = append(waiting.conditions, linked.conditionOf(t, after, cascaded.After))
	}
	size := len(waiting.Changes)
	waiting.Changes = event.AppendChange(waiting.Changes, t.Schema, &cascaded)
	waiting.Count++
	o.waitingSize += len(waiting.Changes) - size
	if o.waitingSize < mostWaiting {
		return nil
	}
	return o.putWaiting(ctx)
}

// conditionOf returns what looks a row up, or "" for no row.
func (t *linkedTable) conditionOf(followed *table, row cascade.Row, values []schema.Value) string {
	if row == nil {
		return ""
	}
	return followed.conditionOfRow(values, func(n int) string {
		i := t.node.Identity[n]
		column := &t.Definition.Columns[t.places[i]]
		return loggedLiteral(*column, cellOf(column, row[i].Data))
	})
}

func (c *cascades) putWaiting(ctx context.Context) (err error) {
	for _, linked := range c.waiting {
		t := c.r.tables[linked.ID]
		if slices.ContainsFunc(linked.waiting.conditions, func(condition string) bool { return condition != "" }) {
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
