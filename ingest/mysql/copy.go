package mysql

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"golang.org/x/time/rate"

	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// Here is the queue of copies. Tables leave it in order, so the cursor needs only one table's place.

// roundLength is how long a copy goes on before the binlog has its turn.
const roundLength = time.Second

// copyState is how far the copy of one table has come.
type copyState struct {
	// After is the last key copied, as SQL literals.
	After []string `msgpack:"after,omitempty"`
	Rows  int64    `msgpack:"rows,omitempty"`
	// Attempting says that rows of a pinned copy have been put out.
	Attempting bool `msgpack:"attempting,omitempty"`
}

var errDefinitionMoved = errors.New("the table's definition is not the tracked one")

// newThrottle lets a tenth of a second's rows pass at once, so that no wait keeps the binlog from its turn.
func (s *Source) newThrottle() *rate.Limiter {
	if s.rowsPerSecond == 0 {
		return rate.NewLimiter(rate.Inf, math.MaxInt32)
	}
	return rate.NewLimiter(rate.Limit(s.rowsPerSecond), max(1, s.rowsPerSecond/10))
}

// enqueueCopy puts a table at the end of the queue. A copy of it that is under way starts again.
func (r *reader) enqueueCopy(t *table) error {
	r.memory.LastTicket++
	t.Ticket, t.Unswept, r.remember, r.workAdded = r.memory.LastTicket, t.Unswept && !t.Prune, true, true
	return r.emit(schema.Change{Kind: event.CopyBegin, Before: t.schema, After: t.schema, Prune: t.Prune})
}

// copyAgain mends a table whose rows have changed without being logged. If some may have to leave the sink, the
// tables that are merged with it are copied too, since only then are stale rows swept.
func (r *reader) copyAgain(t *table, rowsMayLeave bool, cause string) error {
	landing := r.landing(t)
	if landing.Log && !t.Prune {
		return nil
	}
	if len(landing.Key) == 0 && !r.maySweep(t) && t.Ticket < r.cursor.Ticket {
		return r.withRemedy(t, fmt.Errorf("table %s must be copied again (%s), which would double rows in its sink table, since that has no key and holds other rows too", t.ID, cause))
	}
	slog.Info("the table is copied again", "table", t.ID, "cause", cause)
	for _, id := range landing.Peers {
		if peer := r.followed(id); peer != nil && (rowsMayLeave || t.Prune) {
			peer.Cause, peer.Prune = "it is merged with "+t.ID.String(), peer.Prune || t.Prune
			if err := r.enqueueCopy(peer); err != nil {
				return err
			}
		} else if t.Prune {
			r.byID[id].Unswept = false
		}
	}
	t.Cause = cause
	return r.enqueueCopy(t)
}

// isAhead reports whether the table has chunks that the binlog has not been read past.
func (r *reader) isAhead(t *table) bool {
	return r.cursor.Ahead != 0 && r.cursor.Ahead <= t.Ticket && t.Ticket <= r.cursor.Ticket
}

// mendCopies starts again those that the last run has left unsound.
func (r *reader) mendCopies() error {
	if err := r.abortAttempt(); err != nil {
		return err
	}
	for _, t := range r.memory.Tables {
		var err error
		switch {
		case t.Definition == nil:
		case r.cursor.Moved && r.isAhead(t) && !r.needsPinnedCopy(t):
			err = r.copyAgain(t, true, "its last chunks came from another server")
		case r.cursor.Unsettled != nil && *r.cursor.Unsettled == t.ID:
			err = r.copyAgain(t, true, "the end of its last copy was cut short")
		}
		if err != nil {
			return err
		}
	}
	r.cursor.Moved, r.cursor.Unsettled = false, nil
	return nil
}

// firstFrom returns the first table in the queue from a ticket on, or nil.
func (r *reader) firstFrom(ticket int) (first *table) {
	for _, t := range r.memory.Tables {
		if t.Ticket >= ticket && (first == nil || t.Ticket < first.Ticket) {
			first = t
		}
	}
	return first
}

// nextToCopy moves the cursor to the first table in the queue, and returns it, or nil.
func (r *reader) nextToCopy() *table {
	next := r.firstFrom(r.cursor.Ticket)
	if next != nil && next.Ticket != r.cursor.Ticket {
		r.cursor.Ticket, r.cursor.Copy = next.Ticket, copyState{}
	}
	return next
}

// copyRound copies chunks for a while, or one table under a pinned view.
func (r *reader) copyRound(ctx context.Context) (err error) {
	t := r.nextToCopy()
	switch {
	case t == nil:
		return nil
	case r.needsPinnedCopy(t):
		err = r.copyPinned(ctx, t)
	default:
		t, err = r.copyChunks(ctx, t)
	}
	if err == nil {
		return nil
	}
	return r.explainFailedCopy(ctx, t, err)
}

// explainFailedCopy returns nil if the copy can go on: with a wider column, or once DDL that came first has been read.
func (r *reader) explainFailedCopy(ctx context.Context, t *table, failure error) error {
	var narrow *narrowError
	if !errors.As(failure, &narrow) && !errors.Is(failure, errDefinitionMoved) &&
		!isError(failure, mysql.ER_NO_SUCH_TABLE, mysql.ER_BAD_DB_ERROR, mysql.ER_BAD_FIELD_ERROR, mysql.ER_TABLE_DEF_CHANGED, mysql.ER_KEY_DOES_NOT_EXITS) {
		return failure
	}
	definition := t.Definition
	err := r.abortAttempt()
	if err == nil {
		err = r.replayToEnd(ctx)
	}
	switch {
	case err != nil || t.Definition != definition:
		return err
	case isError(failure, mysql.ER_TABLE_DEF_CHANGED):
		return nil // a rebuild or a truncate, which leaves the definition as it was
	case narrow != nil:
		err = r.widen(t, narrow)
	case r.maySweep(t):
		slog.Warn("a table was changed without a trace in the binlog", "table", t.ID, "cause", failure)
		err = r.await(t, "it was changed without a trace in the binlog")
	default:
		err = r.withRemedy(t, fmt.Errorf("cannot copy table %s (%w), and the binlog does not tell why", t.ID, failure))
	}
	if err != nil {
		return err
	}
	return r.commit()
}

// checkDefinition is called in the transaction that reads the table, whose metadata lock keeps DDL out.
func checkDefinition(conn *connection, t *table) error {
	columns, err := conn.columns(whereTable(t.ID))
	if err == nil && !sameLayout(columns[t.ID.Name], t.Definition.Columns) {
		return errDefinitionMoved
	}
	return err
}

func (r *reader) putPiece(ctx context.Context, t *table, next piece) error {
	if err := r.throttle.WaitN(ctx, next.count); err != nil {
		return err
	}
	if err := r.out.Rows(t.schema, next.changes, next.count); err != nil {
		return err
	}
	r.cursor.Copy.After = next.lastKey
	r.cursor.Copy.Rows += int64(next.count)
	r.copied += int64(next.count)
	t.zeroDates += next.zeroDates
	t.warnOfZeroDates()
	r.reportProgress()
	return r.commit()
}

func (r *reader) endCopy(t *table) error {
	if err := r.mark(event.CopyEnd, t); err != nil {
		return err
	}
	slog.Info("copied", "table", t.ID, "rows", r.cursor.Copy.Rows)
	t.Rows = r.cursor.Copy.Rows
	t.Prune, r.remember = false, r.remember || t.Prune
	r.cursor.Ticket, r.cursor.Copy = t.Ticket+1, copyState{}
	delete(r.ends, t.Ticket)
	r.reportProgress()
	return r.commit()
}
