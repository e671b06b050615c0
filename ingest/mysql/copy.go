package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

const (
	// pieceSize is how many bytes of copied rows make a transaction.
	pieceSize = 480 << 10
	// chunkMemory is about the most that a chunk may take.
	chunkMemory = 16 << 20
	// chunksPerRound is how many chunks are read before the binlog has its turn.
	chunksPerRound = 32
)

// copyState is how far the copy of one table has come.
type copyState struct {
	// After is the last key copied, as SQL literals.
	After []string `msgpack:"after,omitempty"`
	Rows  int64    `msgpack:"rows,omitempty"`
	// Attempting says that rows of a pinned copy have been put out.
	Attempting bool `msgpack:"attempting,omitempty"`
}

// piece is copied rows, and the key of the last.
type piece struct {
	changes []byte
	count   int
	lastKey []string
}

var errDefinitionMoved = errors.New("the table's definition is not the tracked one")

// enqueueCopy puts a table at the end of the queue of copies. A copy of it that is under way starts again.
func (r *reader) enqueueCopy(t *table) error {
	r.memory.LastTicket++
	t.Ticket, r.remember = r.memory.LastTicket, true
	return r.mark(event.CopyBegin, t)
}

// copyAgain mends a table whose rows have changed without being logged. If some may have to leave the sink, the
// tables that are merged with it are copied too, since only then are stale rows swept.
func (r *reader) copyAgain(t *table, rowsMayLeave bool) error {
	landing := r.landing(t)
	switch {
	case landing.Log:
		return nil
	case landing.Keyless && len(landing.Peers) > 0:
		return fmt.Errorf("the rows of table %s changed without being logged, and it is merged with other tables without a key, so it cannot be copied alone; run jetcdc reset", t.ID)
	}
	slog.Info("rows changed without being logged, so the table is copied again", "table", t.ID)
	for _, id := range landing.Peers {
		if peer := r.followed(id); peer != nil && rowsMayLeave {
			if err := r.enqueueCopy(peer); err != nil {
				return err
			}
		}
	}
	return r.enqueueCopy(t)
}

func (r *reader) needsPinnedCopy(t *table) bool {
	return len(t.Definition.Key) == 0 || r.landing(t).Keyless
}

// nextToCopy moves the cursor to the first table in the queue, and returns it, or nil.
func (r *reader) nextToCopy() (next *table) {
	for _, t := range r.memory.Tables {
		if t.Ticket >= r.cursor.Ticket && (next == nil || t.Ticket < next.Ticket) {
			next = t
		}
	}
	if next != nil && next.Ticket != r.cursor.Ticket {
		r.cursor.Ticket, r.cursor.Copy = next.Ticket, copyState{}
	}
	return next
}

// copyRound copies some chunks, or one table under a pinned view.
func (r *reader) copyRound(ctx context.Context) error {
	t := r.nextToCopy()
	if t == nil {
		return nil
	}
	if r.needsPinnedCopy(t) {
		return r.unlessMoved(ctx, t, r.copyPinned(ctx, t))
	}
	r.closeBinlog()
	// The binlog has been read to a place at or before this one.
	if _, err := r.server.visiblePosition(ctx); err != nil {
		return err
	}
	for chunks := 0; t != nil && !r.needsPinnedCopy(t) && chunks < chunksPerRound; chunks, t = chunks+1, r.nextToCopy() {
		if err := r.copyChunk(t); err != nil {
			return r.unlessMoved(ctx, t, err)
		}
	}
	return nil
}

// unlessMoved takes a copy's error. If DDL has come first, reading the binlog explains it, and the copy goes on.
func (r *reader) unlessMoved(ctx context.Context, t *table, err error) error {
	if !errors.Is(err, errDefinitionMoved) && !isError(err, mysql.ER_NO_SUCH_TABLE, mysql.ER_BAD_DB_ERROR, mysql.ER_BAD_FIELD_ERROR,
		mysql.ER_TABLE_DEF_CHANGED, mysql.ER_KEY_DOES_NOT_EXITS) {
		return err
	}
	definition := t.Definition
	if err := r.abortAttempt(); err != nil {
		return err
	}
	if err := r.replayToEnd(ctx); err != nil || t.Definition != definition {
		return err
	}
	if isError(err, mysql.ER_TABLE_DEF_CHANGED) {
		return nil // a rebuild or a truncate, which leaves the definition as it was
	}
	return fmt.Errorf("cannot copy table %s (%w), and the binlog does not tell why; run jetcdc reset", t.ID, err)
}

// checkDefinition is called in the transaction that reads the table, whose metadata lock keeps DDL out.
func checkDefinition(conn *connection, t *table) error {
	columns, err := conn.columns(whereTable(t.ID))
	if err == nil && !sameLayout(columns[t.ID.Name], t.Definition.Columns) {
		return errDefinitionMoved
	}
	return err
}

// copyChunk reads a chunk whole before putting it out, so a full pipeline never keeps a lock on the table.
func (r *reader) copyChunk(t *table) error {
	if r.cursor.Copy.Rows == 0 && r.cursor.Copy.After == nil {
		slog.Info("copying", "table", t.ID, "estimated-rows", t.Rows)
	}
	limit := int(min(int64(r.chunkSize), max(1, chunkMemory/max(t.RowSize, 1))))
	var pieces []piece
	rows, size := 0, 0
	err := r.conn.exec("START TRANSACTION READ ONLY")
	if err == nil {
		rows, err = scan(r.conn, t, chunkClauses(t.Definition.Key, r.cursor.Copy.After, limit), func(next piece) (bool, error) {
			pieces, size = append(pieces, next), size+len(next.changes)
			return size < 2*chunkMemory, nil
		})
	}
	// Even a value that cannot be decoded may only mean that the definition has moved.
	if !errors.Is(err, ingest.ErrInterrupted) {
		err = cmp.Or(checkDefinition(r.conn, t), err)
	}
	if err := cmp.Or(err, r.conn.exec("COMMIT")); err != nil {
		return err
	}
	kept := 0
	for _, next := range pieces {
		kept += next.count
		if err := r.putPiece(t, next); err != nil {
			return err
		}
	}
	if kept == rows && rows < limit {
		return r.endCopy(t)
	}
	t.RowSize = int64(size / kept)
	return nil
}

// chunkClauses spells out (a, b) > (x, y), for which MySQL would scan from the start of the table.
func chunkClauses(key, after []string, limit int) string {
	var names, alternatives []string
	equal := ""
	for i, name := range key {
		if names = append(names, schema.Quote(name)); after != nil {
			alternatives = append(alternatives, fmt.Sprintf("(%s%s > %s)", equal, names[i], after[i]))
			equal += fmt.Sprintf("%s = %s AND ", names[i], after[i])
		}
	}
	where := ""
	if after != nil {
		where = " WHERE " + strings.Join(alternatives, " OR ")
	}
	return fmt.Sprintf(" FORCE INDEX (PRIMARY)%s ORDER BY %s LIMIT %d", where, strings.Join(names, ", "), limit)
}

func (r *reader) putPiece(t *table, next piece) error {
	if err := r.out.Rows(t.schema, next.changes, next.count); err != nil {
		return err
	}
	r.cursor.Copy.After = next.lastKey
	r.cursor.Copy.Rows += int64(next.count)
	r.copied += int64(next.count)
	r.reportProgress()
	return r.commit()
}

func (r *reader) endCopy(t *table) error {
	if err := r.mark(event.CopyEnd, t); err != nil {
		return err
	}
	slog.Info("copied", "table", t.ID, "rows", r.cursor.Copy.Rows)
	r.cursor.Ticket, r.cursor.Copy = t.Ticket+1, copyState{}
	r.reportProgress()
	return r.commit()
}

func (r *reader) reportProgress() {
	progress := ingest.Progress{Rows: r.copied, Total: r.copied, Done: true}
	for _, t := range r.memory.Tables {
		if t.Ticket == r.cursor.Ticket {
			progress.Total += max(0, t.Rows-r.cursor.Copy.Rows)
		} else if t.Ticket > r.cursor.Ticket {
			progress.Total += t.Rows
		}
		progress.Done = progress.Done && t.Ticket < r.cursor.Ticket
	}
	if r.out.Progress(progress); progress.Done {
		r.copied = 0
	}
}
