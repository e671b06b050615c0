package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/ingest/tablecopy"
	"github.com/jetcdc/jetcdc/internal/pgclient"
)

// following is the state of reading the slot.
type following struct {
	// stream is nil while the slot is not open.
	stream    *stream
	announced map[uint32]*announcement
	// lastAnnounced is the table of the last announcement since a change. A partition's follows that of its root.
	lastAnnounced uint32

	tx transaction
	// isNamed says that the output knows the name of its open transaction.
	isNamed bool
	// isCut says that a part of the transaction that commits at cutCommit was passed on by an earlier Read.
	isCut     bool
	cutCommit lsn
	// isResuming says that this transaction is being finished, before the tracker has had its turn.
	isResuming bool
}

// transaction is the one that is being read. It is zero between two.
type transaction struct {
	commit lsn
	xid    xid
	time   int64
	// taken counts its changes that have been dealt with, and sent those that the open stream has sent.
	taken, sent int
}

func (t *transaction) isOpen() bool { return t.commit != 0 }

// openStream makes sure that the server and the slot have all that follows the cursor.
func (r *reader) openStream(ctx context.Context) error {
	if !r.hasSlot() {
		return r.listWriters()
	}
	c, err := r.connectToWAL(ctx)
	if err != nil {
		return err
	}
	r.stream, err = r.startChecked(c)
	if err != nil {
		c.close()
		return err
	}
	r.announced = map[uint32]*announcement{}
	r.lookups = lookups{}
	r.acks.stream.Store(r.stream)
	r.acks.isOurs.Store(true)
	return r.listWriters()
}

func (r *reader) startChecked(c *session) (*stream, error) {
	if err := r.checkOrigin(c); err != nil {
		return nil, err
	}
	slot, err := r.awaitFreeSlot(r.conn, func(slot *slotState) bool { return slot.Confirmed <= r.cursor.At })
	if err != nil {
		return nil, err
	}
	if err := r.checkCovers(slot, r.cursor.At); err != nil {
		return nil, err
	}
	published, err := r.conn.findPublication(r.memory.Publication, r.slot)
	if err != nil {
		return nil, err
	}
	if err := r.checkPublication(published); err != nil {
		return nil, err
	}
	opened, err := r.startStream(c, r.slot, r.memory.Publication, r.cursor.At, false)
	if err != nil {
		return nil, r.explainStream(err)
	}
	// Until the slot was taken, another client could still move it.
	if slot, err = r.conn.findSlot(r.slot); err == nil {
		err = r.checkCovers(slot, r.cursor.At)
	}
	if err != nil {
		opened.close()
		return nil, err
	}
	return opened, nil
}

// checkOrigin follows a failover, unless the new primary lacks something that has been put out.
func (r *reader) checkOrigin(c *session) error {
	if r.memory.Slot == "" {
		return &tablecopy.GapError{Err: errors.New("the pipeline has only copied so far, so no slot has the changes since"), Expired: true}
	}
	reached, err := c.identify()
	if err != nil {
		return err
	}
	if reached.ID != r.memory.Server {
		return &tablecopy.GapError{Err: fmt.Errorf("%s leads to the database %s, and the pipeline's position is in %s; if that is a mistake, correct hostname, port or tables", r.server.Address(), reached.ID, r.memory.Server)}
	}
	shared, err := c.sharedUntil(reached, r.cursor.Timeline)
	if err != nil {
		return err
	}
	isPromoted := reached.Timeline != r.cursor.Timeline
	needed := max(r.cursor.At, r.cursor.Of+1, r.cutCommit+1)
	if isPromoted {
		needed = max(needed, r.cursor.LookedUp)
	}
	if shared < needed {
		return &tablecopy.GapError{Err: fmt.Errorf("PostgreSQL at %s lacks changes that the pipeline has passed on, since its WAL is the same only up to %s and not to %s; "+
			"it was restored from a backup or promoted while it was behind, which synchronized_standby_slots prevents", r.server.Address(), shared, needed)}
	}
	if isPromoted && r.tx.isOpen() {
		return interrupted(errors.New("the server has been promoted"))
	}
	if isPromoted {
		r.tracker.NoteOtherServer()
		r.cursor.Timeline = reached.Timeline
	}
	return nil
}

// checkPublication takes nil for one that does not exist.
func (r *reader) checkPublication(found *publication) error {
	if found == nil || r.memory.PublicationOID != 0 && found.OID != r.memory.PublicationOID {
		return &tablecopy.GapError{Err: fmt.Errorf("the publication %q was dropped, so the slot lacks changes", r.memory.Publication), Expired: true}
	}
	if err := found.checkSendsAll(); err != nil {
		return &tablecopy.GapError{Err: err, Expired: true}
	}
	r.remember = r.remember || r.memory.PublicationOID == 0
	r.memory.PublicationOID = found.OID
	return nil
}

func (r *reader) closeStream() {
	if r.stream != nil {
		r.acks.stream.CompareAndSwap(r.stream, nil)
		r.stream.close()
		r.stream = nil
	}
}

// explainStream takes a failure of the slot. One that does not pass would come at the same place each time.
func (r *reader) explainStream(err error) error {
	if errors.Is(err, ingest.ErrInterrupted) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || pgclient.HasCode(err, pgclient.Denied) {
		return err
	}
	return &tablecopy.GapError{Err: fmt.Errorf("the slot %q cannot be read after %s: %w", r.slot, r.Position(), err)}
}

// readUntil reads the slot until done, which it asks between transactions.
func (r *reader) readUntil(ctx context.Context, done func() bool) error {
	const patience = 100 * time.Millisecond
	for r.tx.isOpen() || r.cursor.Within > 0 || !done() {
		next, err := r.stream.next(ctx, patience)
		switch {
		case errors.Is(err, errUnattended):
			r.closeStream()
			err = r.reopenStream(ctx)
		case err != nil:
			err = r.explainStream(err)
		case next != nil:
			err = r.take(ctx, next)
		default:
			r.looks.nudge(r.stream)
		}
		if err == nil && (next == nil || len(r.stream.block) == 0) {
			err = r.keepWatch()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// reopenStream leaves a failover to the next Read, which knows what to do about the copies.
func (r *reader) reopenStream(ctx context.Context) error {
	timeline := r.cursor.Timeline
	if err := r.openStream(ctx); err != nil {
		return err
	}
	if r.cursor.Timeline != timeline {
		return interrupted(errors.New("the server has been promoted"))
	}
	return nil
}

func (r *reader) take(ctx context.Context, m *message) error {
	switch {
	case m.isChange():
		return r.takeChange(ctx, m)
	case m.kind == relationMessage:
		r.announced[m.oid] = m.announced
		r.lastAnnounced = m.oid
	case m.kind == beginMessage:
		return r.begin(m)
	case m.kind == commitMessage:
		if err := r.flushRows(); err != nil {
			return err
		}
		committed := time.UnixMilli(r.tx.time)
		r.tx = transaction{}
		r.cursor.place = place{At: m.lsn}
		return r.commitAt(committed)
	case m.kind == keepaliveMessage && m.lsn > r.cursor.At && r.awaited() == 0:
		r.cursor.At = m.lsn
		return r.Commit()
	case m.kind == keepaliveMessage && !r.tx.isOpen() && r.awaited() != 0 && m.lsn > r.awaited():
		return r.lacksAwaited()
	}
	return nil
}

// awaited returns the commit of the transaction that has been begun, in this Read or another, or 0.
func (r *reader) awaited() lsn {
	if r.isCut {
		return r.cutCommit
	}
	return max(r.tx.commit, r.cursor.Of)
}

func (r *reader) lacksAwaited() error {
	return &tablecopy.GapError{Err: fmt.Errorf("the slot no longer sends the transaction that commits at %s, of which a part was passed on", r.awaited())}
}

func (r *reader) begin(m *message) error {
	taken := max(r.tx.taken, r.cursor.Within)
	if awaited := r.awaited(); awaited != 0 && awaited != m.lsn {
		return r.lacksAwaited()
	}
	r.tx = transaction{commit: m.lsn, xid: m.xid, time: m.time, taken: taken}
	r.visibles.streamed = append(r.visibles.streamed, m.xid)
	return nil
}

func (r *reader) takeChange(ctx context.Context, m *message) (err error) {
	leaf := r.lastAnnounced
	r.lastAnnounced = 0
	r.tx.sent++
	if r.tx.sent <= r.tx.taken {
		return nil
	}
	if r.isAtStop() {
		if err := r.commitWithin(); err != nil {
			return err
		}
	}
	if m.kind == truncateMessage {
		return r.takeTruncate(m)
	}
	err = r.takeRow(ctx, m, leaf)
	r.tx.taken++
	return err
}

// commitWithin ends the output's transaction before the change at hand.
func (r *reader) commitWithin() error {
	if err := r.flushRows(); err != nil {
		return err
	}
	if r.tx.taken > 0 {
		r.cursor.Of = r.tx.commit
		r.cursor.Within = r.tx.taken
	}
	return r.commitAt(time.UnixMilli(r.tx.time))
}

// decide makes a transaction of the output from what a change calls for, other than a row.
func (r *reader) decide(decision func() error) error {
	if r.tx.taken > r.cursor.Within {
		if err := r.commitBeforeDecision(); err != nil {
			return err
		}
	}
	// A copy that an earlier Read has cut short is voided first, or the decision would be voided with it.
	if r.isResuming && r.tracker.Cursor().Progress.Attempting {
		return interrupted(errors.New("a copy starts over before a change of a table"))
	}
	r.name()
	if err := decision(); err != nil {
		return r.tracker.Placed(err)
	}
	return r.commitWithin()
}

// name comes before the first event of each transaction of the output.
func (r *reader) name() {
	if !r.isNamed {
		r.isNamed = true
		r.out.Begin(r.tx.commit.String(), time.UnixMilli(r.tx.time))
	}
}

// counts returns the table that the change at hand is of, or nil if it is not put out.
func (r *reader) counts(oid uint32) *tablecopy.Table {
	t := r.followed[oid]
	if !t.IsFollowed() {
		return nil
	}
	if l := r.layouts[t.Schema]; l.Membership == "" || l.From.follows(r.tx.commit, r.tx.taken) {
		return nil
	}
	return t
}

func (r *reader) takeTruncate(m *message) error {
	var tables []*tablecopy.Table
	for _, oid := range m.truncated {
		if t := r.counts(oid); t != nil {
			tables = append(tables, t)
		}
	}
	if len(tables) == 0 {
		r.tx.taken++
		return nil
	}
	return r.decide(func() error {
		for _, t := range tables {
			r.restate(t, func(next *relation) { next.TruncatedIn = r.tx.xid })
			if err := r.tracker.Truncate(t.ID); err != nil {
				return err
			}
		}
		r.tx.taken++
		return nil
	})
}
