package postgres

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jetcdc/jetcdc/internal/pgclient"
	"github.com/jetcdc/jetcdc/internal/retry"
)

// The slot is confirmed only up to what the sink has committed. That moves on with the server's keepalives while the
// captured tables are idle, so it is mostly ahead of the positions that are stored with those tables.
//
// A take-over must tell that from a slot which someone else has advanced. So while no table lacks anything, a receipt is
// written to the WAL before each confirmation. It lies after the position that it names, where the slot can still read it.

// acknowledger talks to the server beside a Read, and after it.
type acknowledger struct {
	source *Source
	// stream is the open one, if any.
	stream atomic.Pointer[stream]
	// isOurs says that the last Read has found the slot to be at the pipeline's position.
	isOurs atomic.Bool

	mutex sync.Mutex
	// conn is kept only while isReading.
	conn      *session
	isReading bool
	// No transaction has written since quietSince, if the next one to do so is still nextXID.
	nextXID    xid
	quietSince lsn
}

func receiptPrefix(lineage string) string { return "committed 1 " + lineage + " " }

// readReceipt returns the position that a message vouches for, or 0.
func readReceipt(m *message, lineage string) lsn {
	text, isReceipt := strings.CutPrefix(string(m.content), receiptPrefix(lineage))
	if m.kind != logicalMessage || m.prefix != messagePrefix || !isReceipt {
		return 0
	}
	at, _ := parseLSN(text) // it is 0 then
	return at
}

func (a *acknowledger) noteReading(isReading bool) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.isReading = isReading
	a.closeUnlessReading()
}

func (a *acknowledger) closeUnlessReading() {
	if a.conn != nil && (!a.isReading || a.conn.conn.IsClosed()) {
		a.conn.close()
		a.conn = nil
	}
}

// withSlot does nothing if there is no slot.
func (a *acknowledger) withSlot(ctx context.Context, work func(*session, *slotState) error) (err error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	defer a.closeUnlessReading()
	if a.conn == nil {
		if a.conn, err = a.source.connect(ctx); err != nil {
			return err
		}
	}
	a.conn.ctx = ctx
	slot, err := a.conn.findSlot(a.source.slot)
	if slot == nil || err != nil {
		return err
	}
	return work(a.conn, slot)
}

func (a *acknowledger) retained(ctx context.Context) (bytes int64, err error) {
	err = a.withSlot(ctx, func(_ *session, slot *slotState) error {
		bytes = slot.Retained
		return nil
	})
	return bytes, err
}

func (a *acknowledger) confirm(ctx context.Context, cursor []byte) error {
	return a.acknowledge(ctx, cursor, false)
}

func (a *acknowledger) confirmWhole(ctx context.Context, cursor []byte) error {
	return a.acknowledge(ctx, cursor, true)
}

func (a *acknowledger) acknowledge(ctx context.Context, encoded []byte, isWhole bool) error {
	committed, err := decodeCursor(encoded)
	if err != nil || !a.isOurs.Load() {
		return err
	}
	return a.withSlot(ctx, func(c *session, slot *slotState) error {
		isDue, err := a.isDue(c, slot, committed.At)
		if !isDue || err != nil {
			return err
		}
		if isWhole && !committed.Unsettled && c.version >= sendsMessages {
			receipt := pgclient.Literal(receiptPrefix(committed.Lineage) + committed.At.String())
			if err := c.exec("SELECT pg_logical_emit_message(false, '" + messagePrefix + "', " + receipt + ")"); err != nil {
				return err
			}
		}
		if open := a.stream.Load(); open != nil && open.confirm(committed.At) == nil {
			return nil
		}
		return a.advance(c, committed.At)
	})
}

// isDue leaves a little WAL unconfirmed on a server where nothing happens. Else each receipt would call for the next.
func (a *acknowledger) isDue(c *session, slot *slotState, committed lsn) (bool, error) {
	const little = 1 << 20
	if committed <= slot.Confirmed || slot.IsLost {
		return false, nil
	}
	now, err := c.now()
	if err != nil {
		return false, err
	}
	if now.Snapshot.next != a.nextXID || len(now.Snapshot.open) > 0 {
		a.nextXID = now.Snapshot.next
		a.quietSince = now.End
	}
	return slot.Confirmed < a.quietSince || committed-slot.Restart > little, nil
}

// advance waits for the process of a stream that has just been closed.
func (a *acknowledger) advance(c *session, to lsn) error {
	isInUse := func(err error) bool { return pgclient.HasCode(err, pgclient.ObjectInUse) }
	return retry.Policy{Pause: 10 * time.Millisecond, Tries: 50}.Do(c.ctx, isInUse, func() error {
		return c.exec(fmt.Sprintf("SELECT pg_replication_slot_advance(slot_name, '%s') FROM pg_replication_slots WHERE slot_name = %s AND confirmed_flush_lsn < '%[1]s'",
			to, pgclient.Literal(a.source.slot)))
	})
}
