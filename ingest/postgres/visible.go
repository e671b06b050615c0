package postgres

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/jetcdc/jetcdc/ingest/tablecopy"
	"github.com/jetcdc/jetcdc/internal/retry"
	"github.com/jetcdc/jetcdc/schema/event"
)

// The slot sends a commit before queries see it, and one that waits for a synchronous standby stays so without limit. A
// transaction keeps its locks until it is seen.

const (
	visibilityPause = 2 * time.Millisecond
	// visibilityPatience is how long a copy waits before the slot has its turn again.
	visibilityPatience = time.Second
)

// visibility has the transactions that may have been read from the slot, and that queries may not see.
type visibility struct {
	// streamed are this Read's. An earlier Read's are among the writers that the followed tables had at its start.
	streamed []xid
	writers  []writer
	// view is nil unless the slot is being read up to one.
	view *pinnedView
}

// writer is a transaction with a lock for writing to a relation. It keeps its name when it is prepared.
type writer struct {
	Name     string
	Relation uint32
	Process  int
}

func (v *visibility) forgetSeen(now *snapshot) { v.streamed = slices.DeleteFunc(v.streamed, now.sees) }

func (c *session) writers() ([]writer, error) {
	return selectAll[writer](c, `SELECT virtualtransaction AS name, relation::int8, pid AS process FROM pg_locks
		WHERE granted AND mode = 'RowExclusiveLock' AND locktype = 'relation' AND pid IS DISTINCT FROM pg_backend_pid()
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`)
}

// stillWriting returns those of some writers that have not ended.
func (c *session) stillWriting(earlier []writer) ([]writer, error) {
	if len(earlier) == 0 {
		return nil, nil
	}
	now, err := c.writers()
	open := map[string]bool{}
	for _, w := range now {
		open[w.Name] = true
	}
	return slices.DeleteFunc(slices.Clone(earlier), func(w writer) bool { return !open[w.Name] }), err
}

func (r *reader) listWriters() (err error) {
	if r.hasSlot() {
		r.visibles.writers, err = r.conn.writers()
	}
	return err
}

// awaitWriters waits for the transactions that have written to some relations, or to any. It calls meanwhile now and then.
func (r *reader) awaitWriters(ctx context.Context, relations []uint32, ofAny bool, meanwhile func() error) error {
	const pause, pausesPerTurn, pausesInSilence = 20 * time.Millisecond, 10, 250
	if len(relations) == 0 && !ofAny {
		return nil
	}
	open, err := r.conn.writers()
	open = slices.DeleteFunc(open, func(w writer) bool { return !ofAny && !slices.Contains(relations, w.Relation) })
	for pauses := 1; len(open) > 0 && err == nil; pauses++ {
		if pauses == pausesInSilence {
			slog.Warn("a table that has just been published waits for a transaction that has written to it", "process", open[0].Process)
		}
		if err = retry.Sleep(ctx, pause); err == nil && pauses%pausesPerTurn == 0 {
			err = meanwhile()
		}
		if err == nil {
			open, err = r.conn.stillWriting(open)
		}
	}
	return err
}

// awaitSeen returns a moment that sees a transaction which has committed.
func (r *reader) awaitSeen(ctx context.Context, committed xid) (*moment, error) {
	for pause := visibilityPause; ; pause = min(2*pause, visibilityPatience/10) {
		now, err := r.conn.now()
		if err != nil || now.Snapshot.sees(committed) {
			return now, err
		}
		if err := retry.Sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
}

// AwaitVisible implements tablecopy.Driver.
func (r *reader) AwaitVisible(ctx context.Context) error {
	for deadline := time.Now().Add(visibilityPatience); ; {
		isVisible, err := r.isAllVisible()
		switch {
		case isVisible || err != nil:
			return err
		case time.Now().After(deadline):
			return tablecopy.ErrNotVisible
		}
		if err := retry.Sleep(ctx, 10*visibilityPause); err != nil {
			return err
		}
	}
}

func (r *reader) isAllVisible() (_ bool, err error) {
	v := &r.visibles
	if len(v.streamed) > 0 {
		now, err := r.conn.now()
		if err != nil {
			return false, err
		}
		v.forgetSeen(&now.Snapshot)
	}
	if v.writers, err = r.conn.stillWriting(v.writers); err != nil {
		return false, err
	}
	for _, t := range r.followed {
		if r.isUnpublished(t) {
			r.tracker.RequestPreparation()
			return false, tablecopy.ErrNotVisible
		}
		if len(v.writers) == 0 || !r.tracker.IsCopying(t) {
			continue
		}
		holders := r.layouts[t.Schema].holders()
		if slices.ContainsFunc(v.writers, func(w writer) bool { return slices.Contains(holders, w.Relation) }) {
			return false, nil
		}
	}
	return len(v.streamed) == 0, nil
}

// pinnedView has the changes of a table that the slot sends before a view's end, and that the view does not see.
type pinnedView struct {
	table    *tablecopy.Table
	snapshot snapshot
	changes  []byte
	count    int
}

// mostHeld bounds those changes. Beyond it, another view is opened, which sees them.
const mostHeld = 16 << 20

// lacks takes a nil view.
func (v *pinnedView) lacks(t *tablecopy.Table, committed xid) bool {
	return v != nil && v.table == t && !v.snapshot.sees(committed)
}

func (v *pinnedView) hold(change *event.Change) {
	if len(v.changes) < mostHeld {
		v.changes = event.AppendChange(v.changes, v.table.Schema, change)
		v.count++
	}
}
