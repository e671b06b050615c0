package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
)

// Chunks are read at once on several connections, and put out in the order of their keys. The server finds their
// bounds, so no key is compared outside it. The binlog is not read while any chunk is on its way.

// chunkMemory is about the most that a chunk should take. Reading stops at twice that.
const chunkMemory = 8 << 20

// chunk is the rows of a table after one key and up to another.
type chunk struct {
	table       *table
	after, upTo []string
	limit       int
	// last says that it ends its table.
	last bool

	conn *connection
	done chan struct{}
	// The rest is set once done is closed. whole says that the pieces are all of the chunk.
	pieces []piece
	size   int
	whole  bool
	err    error
}

// copyChunks copies the tables with a key that are next in the queue. With an error it returns the table that failed.
func (r *reader) copyChunks(ctx context.Context, t *table) (*table, error) {
	// The binlog has been read to a place at or before this one.
	if _, err := r.visiblePosition(ctx, roundPatience); err != nil {
		return t, err
	}
	r.cursor.Ahead = cmp.Or(r.cursor.Ahead, t.Ticket)
	var reading []*chunk
	finishFirst := func() *chunk {
		first := reading[0]
		<-first.done
		reading, r.idleReaders = slices.Delete(reading, 0, 1), append(r.idleReaders, first.conn)
		return first
	}
	defer func() {
		for len(reading) > 0 {
			finishFirst()
		}
	}()
	for after, started := r.cursor.Copy.After, time.Now(); ; {
		for t != nil && len(reading) < r.parallelism && time.Since(started) < roundLength {
			if ordered, err := r.isOrdered(t); err != nil {
				return t, err
			} else if !ordered && len(reading) > 0 {
				break
			} else if !ordered {
				return t, r.copyUnordered(ctx, r.nextToCopy())
			}
			conn, err := r.takeReader(ctx)
			if isError(err, mysql.ER_USER_LIMIT_REACHED, mysql.ER_TOO_MANY_USER_CONNECTIONS) && len(reading) > 0 {
				r.parallelism = len(reading)
				slog.Warn("the user may open no more connections, so fewer chunks are read at once", "chunks", r.parallelism)
				break
			}
			if err != nil {
				return t, err
			}
			next := r.startChunk(conn, t, after)
			if reading, after = append(reading, next), next.upTo; next.last {
				if t, after = r.firstFrom(t.Ticket+1), nil; t != nil && r.needsPinnedCopy(t) {
					t = nil
				}
			}
		}
		if len(reading) == 0 {
			return nil, nil
		}
		// What follows a chunk that is not whole is dropped, and read again in the next round.
		first := finishFirst()
		if err := r.putChunk(ctx, first); err != nil || !first.whole {
			return first.table, err
		}
	}
}

// isOrdered reports whether the table's index gives its rows in the order of the key, either way. It does not if it
// holds only a prefix or mixes directions. The server would then sort the whole table for each chunk, and by the
// start of long values only.
func (r *reader) isOrdered(t *table) (bool, error) {
	if r.ends[t.Ticket] != nil {
		return true, nil
	}
	rows, err := r.conn.query("SELECT COUNT(SUB_PART) = 0 AND COUNT(DISTINCT COLLATION) < 2 FROM information_schema.STATISTICS WHERE INDEX_NAME = 'PRIMARY' AND " + whereTable(t.ID))
	return err == nil && rows[0][0] == "1", err
}

// copyUnordered reads such a table as one chunk, which is put out as it comes and starts over after a crash.
func (r *reader) copyUnordered(ctx context.Context, t *table) error {
	conn, err := r.takeReader(ctx)
	if err != nil {
		return err
	}
	defer conn.close()
	if err := cmp.Or(conn.exec("START TRANSACTION READ ONLY"), holdDefinition(conn, t)); err != nil {
		return err
	}
	slog.Info("copying in one chunk, since the key has a prefix or mixes directions", "table", t.ID, "estimated-rows", t.Rows)
	r.cursor.Copy = copyState{}
	_, err = scan(conn, t, "", r.throttle.Burst(), func(next piece) (bool, error) {
		next.lastKey = nil
		return true, r.putPiece(ctx, t, next)
	})
	if err != nil {
		return err
	}
	return r.leaveQueue(t)
}

func (r *reader) takeReader(ctx context.Context) (*connection, error) {
	last := len(r.idleReaders) - 1
	if last < 0 {
		return r.connect(ctx)
	}
	conn := r.idleReaders[last]
	r.idleReaders = r.idleReaders[:last]
	return conn, nil
}

func (r *reader) closeReaders() {
	for _, conn := range r.idleReaders {
		conn.close()
	}
	r.idleReaders = nil
}

// startChunk finds the next chunk's end, and has it read. A copy ends at the largest key that it has first seen,
// since later rows come by the binlog.
func (r *reader) startChunk(conn *connection, t *table, after []string) *chunk {
	c := &chunk{table: t, after: after, conn: conn, done: make(chan struct{})}
	c.limit = min(r.chunkSize, r.throttle.Burst(), int(max(1, chunkMemory/max(t.RowSize, 1))))
	key, end := t.Definition.Key, r.ends[t.Ticket]
	if end == nil {
		end, c.err = findKey(conn, t, keyClauses(key, nil, nil, " DESC")+" LIMIT 1")
		r.ends[t.Ticket] = end
	}
	if end != nil {
		c.upTo, c.err = findKey(conn, t, fmt.Sprintf("%s LIMIT 1 OFFSET %d", keyClauses(key, after, end, ""), c.limit-1))
	}
	if c.last = c.upTo == nil || slices.Equal(c.upTo, end); c.last {
		c.upTo = end
	}
	if c.whole = end == nil; c.err != nil || c.whole {
		close(c.done)
		return c
	}
	go func() {
		defer close(c.done)
		c.err = c.read()
	}()
	return c
}

// read takes the chunk whole before it is put out, so a full pipeline never keeps a lock on the table.
func (c *chunk) read() error {
	err := c.conn.exec("START TRANSACTION READ ONLY")
	// Rows that were inserted since the bounds were found take a second query.
	for after := c.after; err == nil && !c.whole && c.size < 2*chunkMemory; {
		var rows, kept int
		clauses := fmt.Sprintf("%s LIMIT %d", keyClauses(c.table.Definition.Key, after, c.upTo, ""), c.limit)
		rows, err = scan(c.conn, c.table, clauses, c.limit, func(next piece) (bool, error) {
			c.pieces, c.size, kept, after = append(c.pieces, next), c.size+len(next.changes), kept+next.count, next.lastKey
			return c.size < 2*chunkMemory, nil
		})
		c.whole = kept == rows && (rows < c.limit || slices.Equal(after, c.upTo))
	}
	// Even a value that cannot be decoded may only mean that the definition has moved.
	if !errors.Is(err, ingest.ErrInterrupted) {
		err = cmp.Or(checkDefinition(c.conn, c.table), err)
	}
	return cmp.Or(err, c.conn.exec("COMMIT"))
}

func (r *reader) putChunk(ctx context.Context, c *chunk) error {
	t := r.nextToCopy()
	if c.err != nil {
		delete(r.ends, t.Ticket)
		return c.err
	}
	if r.cursor.Copy.After == nil {
		slog.Info("copying", "table", t.ID, "estimated-rows", t.Rows)
	}
	rows := 0
	for _, next := range c.pieces {
		rows += next.count
		if err := r.putPiece(ctx, t, next); err != nil {
			return err
		}
	}
	if rows > 0 {
		t.RowSize = int64(c.size / rows)
	}
	switch {
	case !c.whole:
		return nil
	case c.last:
		return r.leaveQueue(t)
	default:
		r.cursor.Copy.After = c.upTo
		return nil
	}
}

// keyClauses reads the keys after one and up to another, of which either may be nil.
func keyClauses(key, after, upTo []string, direction string) string {
	var conditions, order []string
	if after != nil {
		conditions = append(conditions, compareKey(key, after, ">", ">"))
	}
	if upTo != nil {
		conditions = append(conditions, compareKey(key, upTo, "<", "<="))
	}
	for _, name := range key {
		order = append(order, schema.Quote(name)+direction)
	}
	return fmt.Sprintf(" FORCE INDEX (PRIMARY) WHERE %s ORDER BY %s", strings.Join(append(conditions, "TRUE"), " AND "), strings.Join(order, ", "))
}

// compareKey spells out (a, b) > (x, y), for which MySQL would scan from the start of the table.
func compareKey(key, values []string, operator, lastOperator string) string {
	var alternatives []string
	equal := ""
	for i, name := range key {
		if i == len(key)-1 {
			operator = lastOperator
		}
		alternatives = append(alternatives, fmt.Sprintf("%s%s %s %s", equal, schema.Quote(name), operator, values[i]))
		equal += fmt.Sprintf("%s = %s AND ", schema.Quote(name), values[i])
	}
	return "(" + strings.Join(alternatives, " OR ") + ")"
}
