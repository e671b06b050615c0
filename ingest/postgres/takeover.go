package postgres

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// After a take-over, each table goes on from its stop with the definition that was stored there. The slot is read from
// the earliest stop.

// stop is a place that an earlier run has left tables at.
type stop struct {
	cursor
	// passed says that they also have a part of what follows the place, in the transaction that commits at Of.
	passed []event.Passed
}

func parseStop(from *ingest.Stop) (s *stop, err error) {
	if from.Place == nil {
		return nil, errors.New("it was written from another kind of source")
	}
	s = &stop{passed: from.Place.Passed}
	if s.cursor, err = decodeCursor(from.Place.Cursor); err != nil {
		return nil, err
	}
	if len(s.passed) > 0 {
		s.Of, _ = parseLSN(from.Place.Transaction) // it is 0 for a decision, which is never cut
	}
	return s, nil
}

// checkStops refuses tables that another database has filled.
func (r *reader) checkStops() error {
	if !r.takeOver.IsRetracing() {
		return nil
	}
	for _, next := range r.takeOver.Stops {
		if next.Place != nil && next.Place.Server != r.memory.Server && next.Place.Server != "" {
			return fmt.Errorf("cannot take over table %s: it was written from the database %s, and %s leads to %s; correct hostname, port or tables", next.Table, next.Place.Server, r.server.Address(), r.memory.Server)
		}
	}
	return nil
}

// retraceFirst decides which stops the slot covers, and returns the position of the earliest, or 0.
func (r *reader) retraceFirst(ctx context.Context, walConn *session, reached *origin, slot *slotState, published *publication) (from lsn, err error) {
	isUsable := slot != nil && !slot.IsLost && slot.Confirmed != 0 && published.OID != 0
	vouched := map[string]bool{}
	r.memory.Covered = map[int]lsn{}
	for _, next := range r.takeOver.Stops {
		s, err := parseStop(next)
		if err != nil {
			return 0, fmt.Errorf("cannot take over table %s: %w", next.Table, err)
		}
		shared, err := walConn.sharedUntil(reached, s.Timeline)
		if err != nil {
			return 0, err
		}
		if !isUsable || next.Place.Server == "" || shared < max(s.At, s.Of+1) || s.Timeline != reached.Timeline && shared < s.LookedUp {
			continue
		}
		if _, isAsked := vouched[s.Lineage]; s.At < slot.Confirmed && !isAsked {
			if vouched[s.Lineage], err = r.findReceipt(ctx, published.Name, slot.Confirmed, s.Lineage); err != nil {
				return 0, err
			}
		}
		if s.At >= slot.Confirmed || vouched[s.Lineage] {
			r.memory.Covered[next.Number] = max(s.At, slot.Confirmed)
			r.cursor.Lineage = s.Lineage
			from = min(cmp.Or(from, ^lsn(0)), max(s.At, slot.Confirmed))
		}
	}
	return from, r.retraceAgain()
}

// findReceipt reports whether an earlier run has committed all up to the slot's position in every table.
func (r *reader) findReceipt(ctx context.Context, publication string, confirmed lsn, lineage string) (bool, error) {
	if r.conn.version < sendsMessages {
		return false, nil
	}
	now, err := r.conn.now()
	if err == nil {
		err = r.conn.flush(now)
	}
	if err != nil {
		return false, err
	}
	if _, err := r.awaitFreeSlot(r.conn, func(*slotState) bool { return true }); err != nil {
		return false, err
	}
	c, err := r.connectToWAL(ctx)
	if err != nil {
		return false, err
	}
	messages, err := r.startStream(c, r.slot, publication, confirmed, true)
	if err != nil {
		c.close()
		return false, err
	}
	defer messages.close()
	for {
		m, err := messages.next(ctx, 100*time.Millisecond)
		switch {
		case err != nil:
			return false, err
		case m == nil:
			messages.askForKeepalive()
		case readReceipt(m, lineage) >= confirmed:
			return true, nil
		case (m.kind == keepaliveMessage || m.kind == commitMessage) && m.lsn >= now.End:
			return false, nil
		}
	}
}

// retraceAgain takes the stops as the first Read has found them.
func (r *reader) retraceAgain() (err error) {
	if !r.takeOver.IsRetracing() {
		return nil
	}
	r.stopOf = map[*ingest.Stop]*stop{}
	r.stops, err = ingest.Retracer[*stop]{
		Parse: func(next *ingest.Stop) (*stop, bool, error) {
			s, err := parseStop(next)
			from, isCovered := r.memory.Covered[next.Number]
			if err == nil && from > s.At {
				s = &stop{cursor: cursor{place: place{At: from}}} // its tables have had no change between
			}
			r.stopOf[next] = s
			return s, isCovered, err
		},
		Compare: func(a, b *stop) int { return comparePlaces(a.place, b.place) },
		Locate:  func(s *stop, _ string) ingest.Relation { return r.locate(s) },
	}.Retrace(r.takeOver)
	return err
}

// locate tells where the output's open transaction lies from a stop, or else its next one.
func (r *reader) locate(s *stop) ingest.Relation {
	commit, index := r.tx.commit, r.cursor.Within
	if !r.tx.isOpen() {
		commit = max(r.cursor.At, r.cursor.Of)
	}
	switch {
	case s.follows(commit, index), !r.tx.isOpen() && s.Of != 0 && commit < s.Of:
		return ingest.Before
	case commit == s.Of && index == s.Within:
		return ingest.At
	default:
		return ingest.After
	}
}

// isAtStop reports whether an earlier run has ended a transaction of its output before the change at hand.
func (r *reader) isAtStop() bool {
	return len(r.stops) > 0 && r.tx.taken > r.cursor.Within && slices.ContainsFunc(r.stops, func(s *stop) bool { return s.Of == r.tx.commit && s.Within == r.tx.taken })
}

// commitBeforeDecision may cut a transaction where the earlier run has not. What that run has counted from the
// transaction's start then no longer finds its place.
func (r *reader) commitBeforeDecision() error {
	for _, s := range r.stops {
		if r.locate(s) != ingest.At {
			continue
		}
		for _, t := range r.followed {
			if slices.ContainsFunc(s.passed, func(p event.Passed) bool { return p.Table == t.ID.String() }) {
				r.tracker.MissOutdated(t, fmt.Errorf("table %s was taken over within a transaction that has DDL", t.ID))
			}
		}
	}
	return r.commitWithin()
}

// rememberedTables returns the stored definitions of the source tables that can go on from their stops.
func (r *reader) rememberedTables() (map[schema.ID]*storedDefinition, error) {
	remembered := map[schema.ID]*storedDefinition{}
	if r.takeOver == nil {
		return remembered, nil
	}
	var all []event.Memory
	for _, sink := range r.takeOver.Tables {
		all = append(all, sink.Memories()...)
	}
	for _, next := range all {
		if len(next.State) == 0 {
			continue
		}
		stored, err := decodeDefinition(next.State)
		if err != nil {
			return nil, err
		}
		if from, agree := r.commonStop(stored.ID, next); agree && r.tracker.Selects(stored.ID) {
			stored.Relation.From = slices.MaxFunc([]place{from, stored.Relation.From}, comparePlaces)
			remembered[stored.ID] = &stored
		}
	}
	return remembered, nil
}

// commonStop returns the earliest stop of a source table's sink tables, and whether all are covered and have the same definition.
func (r *reader) commonStop(id schema.ID, definition event.Memory) (earliest place, agree bool) {
	var places []place
	for _, sink := range r.takeOver.SinksOf(id) {
		isSame := func(m event.Memory) bool {
			return m.Source == definition.Source && bytes.Equal(m.State, definition.State)
		}
		if sink == nil || !sink.IsCovered() || sink.Inexact || !slices.ContainsFunc(sink.Memories(), isSame) {
			return place{}, false
		}
		places = append(places, r.stopOf[sink.Stop].place)
	}
	if len(places) == 0 {
		return place{}, false
	}
	return slices.MinFunc(places, comparePlaces), true
}

// distrustIfCovered takes a table without a stored definition, which the tracker would else take to be exact.
func (r *reader) distrustIfCovered(id schema.ID) {
	if slices.ContainsFunc(r.takeOver.SinksOf(id), func(sink *ingest.TakenTable) bool { return sink != nil && sink.IsCovered() }) {
		r.tracker.Distrust(id, "its definition at its position is not known")
	}
}
