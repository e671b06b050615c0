package mysql

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"
)

// openBinlog connects at the cursor.
func (r *reader) openBinlog(ctx context.Context) (err error) {
	if r.binlog != nil {
		return nil
	}
	if r.binlog, err = r.dump(ctx, r.cursor.At, r.serverID); err != nil {
		return r.tracker.Placed(err)
	}
	if created := r.cursor.FileCreated; created != 0 && created != r.binlog.fileCreated {
		return purgedf("the binlog file %s is not the one that was read before, so the server's binlog was reset", r.cursor.At.File)
	}
	r.binlogServer = r.serverUUID
	r.cursor.At = r.binlog.at
	r.cursor.FileCreated = r.binlog.fileCreated
	return nil
}

func (r *reader) closeBinlog() {
	if r.binlog != nil {
		r.binlog.close()
		r.binlog = nil
	}
}

// CatchUp implements tablecopy.Driver.
func (r *reader) CatchUp(ctx context.Context) error {
	asked := time.Now()
	end, err := r.probeClock()
	if err != nil {
		return err
	}
	if end.before(r.cursor.At) {
		return purgedf("the binlog ends at %s, before the pipeline's position %s, so it was reset or has lost its end", end, r.cursor.At)
	}
	if err := r.replayTo(ctx, end); err != nil {
		return err
	}
	r.readThrough = asked
	return nil
}

func (r *reader) replayTo(ctx context.Context, end position) error {
	return r.FollowLog(ctx, func() bool { return !r.cursor.At.before(end) })
}

// FollowLog implements tablecopy.Driver.
func (r *reader) FollowLog(ctx context.Context, done func() bool) error {
	for !done() {
		if err := r.openBinlog(ctx); err != nil {
			return err
		}
		if err := r.refreshRetention(); err != nil {
			return err
		}
		next, err := r.binlog.next()
		if err == nil {
			err = r.readBetween(ctx, next)
		}
		if err != nil {
			return r.tracker.Placed(err)
		}
		r.tracker.ReportIfDue()
		isTimeDue, err := r.tendClock()
		if err != nil {
			return err
		}
		if r.cursor.At == r.binlog.at && r.cursor.FileCreated == r.binlog.fileCreated && !isTimeDue {
			continue
		}
		r.cursor.At = r.binlog.at
		r.cursor.FileCreated = r.binlog.fileCreated
		if until := r.cursor.RepeatsUntil; until != nil && !r.cursor.At.before(*until) {
			r.cursor.RepeatsUntil = nil
		}
		if ahead := r.cursor.LookedUp; ahead != nil && !r.cursor.At.before(ahead.Until) {
			r.cursor.LookedUp = nil
		}
		if err := r.Commit(); err != nil {
			return err
		}
	}
	return nil
}

// readBetween takes an event outside any transaction, or the one that opens the next.
func (r *reader) readBetween(ctx context.Context, next *replication.BinlogEvent) error {
	tx := &r.binlog.tx
	if tx.role == opening {
		repeat, err := r.isRepeat(tx)
		if err != nil {
			return err
		}
		return r.readTransaction(ctx, repeat)
	}
	before, found, err := loggedBefore(next)
	switch _, isRows := next.Event.(*replication.RowsEvent); {
	case found:
		r.gtids.addAll(before)
	case next.Header.EventType == replication.INCIDENT_EVENT:
		return errIncident
	case isRows || tx.role == statement:
		return gapf("the binlog has changes outside a transaction, as only servers before MySQL 5.7 write")
	}
	return err
}

var errIncident = gapf("the server reports that changes are missing from its binlog here")

// replayCut puts out the transaction of which a part has been passed on. On another server, others may come before
// it; they are read afterwards.
func (r *reader) replayCut(ctx context.Context, name string) error {
	if err := r.openBinlog(ctx); err != nil {
		return err
	}
	r.cut = true
	defer func() { r.cut = false }()
	for tx, inTurn := &r.binlog.tx, true; ; {
		if _, err := r.binlog.next(); err != nil {
			return r.tracker.Placed(err)
		}
		if tx.role != opening {
			continue
		}
		other := name != "" && tx.gtid.name() != name
		if err := r.readTransaction(ctx, other); err != nil {
			return r.tracker.Placed(err)
		}
		if other {
			inTurn = false
			continue
		}
		if r.held.omitted {
			r.abandonCut()
		}
		if inTurn {
			r.cursor.At = r.binlog.at
			r.cursor.FileCreated = r.binlog.fileCreated
		} else {
			r.closeBinlog()
		}
		return r.Commit()
	}
}

// abandonCut is for a transaction that has come out shorter than before, so that any of its rows may have been taken for a repeat.
func (r *reader) abandonCut() {
	r.out.Abandon()
	for _, t := range r.held.passedTables {
		r.tracker.MissOutdated(t.Table, fmt.Errorf("a transaction on table %s, of which a part was passed on, cannot be read again as it was", t.ID))
	}
}

// readTransaction reads the transaction that has just opened to its end, and puts it out unless it is passed over.
func (r *reader) readTransaction(ctx context.Context, skip bool) error {
	b, tx := r.binlog, &r.binlog.tx
	if !skip {
		r.readThrough = tx.committed
		r.begin(tx)
	}
	r.held.reset()
	for tx.open {
		next, err := b.next()
		switch {
		case err != nil:
			return err
		case tx.role == opening:
			return unreadable(errors.New("a transaction has no end"))
		case !skip:
			if err := r.handle(ctx, b, next); err != nil {
				return err
			}
		}
	}
	delete(r.foundXA, tx.xid)
	if skip {
		delete(r.foundXA, tx.decides)
		return nil
	}
	if tx.gtid.number == 0 {
		r.knowsGTIDs = false
	} else {
		r.gtids.add(tx.gtid, r.conn.mariaDB)
	}
	return r.endTransaction(ctx, tx)
}

func (r *reader) handle(ctx context.Context, b *binlogStream, next *replication.BinlogEvent) error {
	switch body := next.Event.(type) {
	case *replication.TableMapEvent:
		if r.isOfEarlierDefinition(body) {
			return nil
		}
		return r.handleTableMap(ctx, b, next, body)
	case *replication.RowsEvent:
		return r.handleRows(ctx, b, next.Header, body)
	case *replication.QueryEvent:
		if b.tx.role == statement {
			return r.handleQuery(ctx, &b.tx, next.Header, body)
		}
	case *replication.ExecuteLoadQueryEvent:
		return r.handleLoad(ctx, b, next)
	case *replication.GenericEvent:
		if next.Header.EventType == replication.INCIDENT_EVENT {
			return errIncident
		}
	}
	return nil
}
