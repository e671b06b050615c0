package postgres

import (
	"time"

	"github.com/jetcdc/jetcdc/internal/retry"
)

// messagePrefix marks the logical messages that jetcdc writes to the WAL.
const messagePrefix = "jetcdc"

// moment is the server as one query has found it.
type moment struct {
	// Time is from before the snapshot, in milliseconds since 1970.
	Time     int64
	Snapshot snapshot
	// End is past the commit of every transaction that the snapshot sees. The slot sends only what has been flushed.
	End, Flushed lsn
}

const momentQuery = `SELECT floor(extract(epoch FROM statement_timestamp()) * 1000)::int8 AS time, pg_current_snapshot()::text AS snapshot,
	pg_current_wal_insert_lsn() AS end, pg_current_wal_flush_lsn() AS flushed`

func (c *session) now() (*moment, error) { return selectOne[moment](c, momentQuery) }

// flush makes sure that the slot can be read up to a moment's end. A server flushes an asynchronous commit only after a
// while, and other records perhaps not for many seconds. It must be called outside a transaction.
func (c *session) flush(m *moment) error {
	const tries, pause = 2, 2 * time.Millisecond
	for flushed, try := m.Flushed, 0; flushed < m.End; try++ {
		if try == tries {
			return c.exec("SELECT pg_logical_emit_message(true, '" + messagePrefix + "', '')")
		}
		if err := retry.Sleep(c.ctx, pause); err != nil {
			return err
		}
		later, err := c.now()
		if err != nil {
			return err
		}
		flushed = later.Flushed
	}
	return nil
}
