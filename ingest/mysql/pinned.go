package mysql

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema/event"
)

// A table without a key, in the source or in the sink, cannot take a row twice. It is copied from one read view
// that is known to equal the binlog's position, and that copy starts over after a crash.

const (
	// triesWithoutLock is how often a quiet moment is waited for before the table is locked.
	triesWithoutLock = 20
	pinPatience      = 30 * time.Second
)

func (r *reader) copyPinned(ctx context.Context, t *table) error {
	engines, err := r.conn.query("SELECT ENGINE FROM information_schema.TABLES WHERE " + whereTable(t.ID))
	if err != nil {
		return err
	}
	if len(engines) > 0 && engines[0][0] != "InnoDB" {
		return fmt.Errorf("table %s lands without a key and its engine %s has no read views, so it cannot be copied exactly; give it a key, make it InnoDB, or leave it out with tables.exclude", t.ID, engines[0][0])
	}
	view, err := r.connect(ctx)
	if err != nil {
		return err
	}
	defer view.close()
	ticket, definition := t.Ticket, t.Definition
	if err := r.pin(ctx, view, t); err != nil || t.Ticket != ticket || t.Definition != definition {
		return err
	}
	r.closeBinlog()
	// Reading takes the metadata lock, so the definition holds from here on.
	if err := view.exec("SELECT 1 FROM " + quoteID(t.ID) + " LIMIT 1"); err != nil {
		return err
	}
	if err := checkDefinition(view, t); err != nil {
		return err
	}

	slog.Info("copying under one read view", "table", t.ID, "estimated-rows", t.Rows)
	r.cursor.Copy = copyState{Attempting: true}
	if err := r.mark(event.CopyAttempt, t); err != nil {
		return err
	}
	if err := r.commit(); err != nil {
		return err
	}
	if _, err = scan(view, t, "", func(next piece) (bool, error) { return true, r.putPiece(t, next) }); err != nil {
		return err
	}
	return r.endCopy(t)
}

// pin opens a view and reads the binlog up to it. The view is exact if nothing touched the table between a
// visible position before it and the end of the binlog after it.
func (r *reader) pin(ctx context.Context, view *connection, t *table) error {
	mayLock := true
	for tries, started := 0, time.Now(); time.Since(started) < pinPatience; tries++ {
		locked := false
		if tries >= triesWithoutLock && mayLock {
			err := cmp.Or(r.conn.exec("SET lock_wait_timeout = 2"), r.conn.exec("LOCK TABLES "+quoteID(t.ID)+" READ"))
			if mayLock, locked = !isError(err, mysql.ER_DBACCESS_DENIED_ERROR, mysql.ER_TABLEACCESS_DENIED_ERROR), err == nil; mayLock && !locked {
				return err
			}
		}
		before, after, err := r.openView(ctx, view)
		if locked {
			err = cmp.Or(err, r.conn.exec("UNLOCK TABLES"), r.conn.exec("SET lock_wait_timeout = DEFAULT"))
		}
		if err != nil {
			return err
		}
		if err := r.replayTo(ctx, after); err != nil || t.touched.before(before) {
			return err
		}
		time.Sleep(time.Duration(min(tries, 20)) * time.Millisecond)
	}
	if mayLock {
		return fmt.Errorf("%w: table %s kept changing while it was locked", ingest.ErrInterrupted, t.ID)
	}
	return fmt.Errorf("table %s lands without a key and never stops changing, so copying it needs a lock for a moment; GRANT LOCK TABLES to the user, or give the table a key", t.ID)
}

func (r *reader) openView(ctx context.Context, view *connection) (before, after position, err error) {
	if before, err = r.server.visiblePosition(ctx); err != nil {
		return before, after, err
	}
	if err = view.exec("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"); err == nil {
		after, err = r.server.position()
	}
	return before, after, err
}

// abortAttempt voids the rows of a pinned copy that did not end. Nothing else has been put out since they were.
func (r *reader) abortAttempt() error {
	if !r.cursor.Copy.Attempting {
		return nil
	}
	r.cursor.Copy = copyState{}
	if err := r.mark(event.CopyAbort, r.nextToCopy()); err != nil {
		return err
	}
	return r.commit()
}
