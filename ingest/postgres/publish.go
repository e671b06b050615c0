package postgres

import (
	"context"
	"log/slog"
	"slices"

	"github.com/jetcdc/jetcdc/ingest/tablecopy"
)

// Here jetcdc's own publication is kept to the captured tables. A table that is added misses what its open writers have
// written so far, so its changes count, and its copy begins, only once those have ended.

// withoutSlot is the Membership of a table that is only copied.
const withoutSlot = "copied"

func (l *look) membershipOf(oid uint32) string {
	if l.publication == nil {
		return withoutSlot
	}
	return l.publication.membershipOf(l.tables[oid], l.tables)
}

func (r *reader) obstacleTo(t *description, seen *look) error {
	if seen.publication == nil {
		return nil
	}
	return seen.publication.obstacleTo(t, seen.tables, r.server.User)
}

func (r *reader) usableMembership(t *description, seen *look) string {
	if r.obstacleTo(t, seen) != nil {
		return ""
	}
	return seen.membershipOf(t.OID)
}

// publish adds the described tables that can be added, and returns them with their partitions.
func (r *reader) publish(seen *look, chosen func(*description) bool) (added []uint32, err error) {
	for _, t := range sortedByName(seen.described) {
		if !chosen(t) || seen.membershipOf(t.OID) != "" || r.obstacleTo(t, seen) != nil {
			continue
		}
		if err := r.conn.alterPublication(seen.publication, "ADD", t.tableName); err != nil {
			return nil, err
		}
		added = append(added, t.relation.holders()...)
	}
	return added, nil
}

// holders are the relations that a writer of the table may have a lock on.
func (r *relation) holders() []uint32 {
	oids := []uint32{r.OID}
	for _, l := range r.Leaves {
		oids = append(oids, l.OID)
	}
	return oids
}

// publishSelected is for a start.
func (r *reader) publishSelected() (added []uint32, err error) {
	seen, err := r.look(r.selectedIn)
	if err != nil {
		return nil, err
	}
	return r.publish(seen, func(t *description) bool { return r.selects(t.tableName) })
}

// isUnpublished reports whether a table is to be followed, and the slot is not known to have all its changes.
func (r *reader) isUnpublished(t *tablecopy.Table) bool {
	return t.IsFollowed() && t.Parking == nil && r.layouts[t.Schema].Membership == ""
}

// publishFollowed comes before copies. It parks the tables that cannot be published.
func (r *reader) publishFollowed(ctx context.Context) error {
	waiting := slices.DeleteFunc(sortedKeys(r.followed), func(oid uint32) bool { return !r.isUnpublished(r.followed[oid]) })
	if len(waiting) == 0 {
		return nil
	}
	choose := func(map[uint32]listedTable) []uint32 { return waiting }
	isWaiting := func(t *description) bool {
		return slices.Contains(waiting, t.OID) && r.isUnpublished(r.followed[t.OID])
	}
	seen, err := r.settle(ctx, choose)
	if err != nil {
		return err
	}
	if _, err := r.publish(seen, isWaiting); err != nil {
		return err
	}
	// An earlier Read may have added a table, and ended before its writers did.
	var holders []uint32
	for _, t := range seen.described {
		if isWaiting(t) && r.obstacleTo(t, seen) == nil {
			holders = append(holders, t.relation.holders()...)
		}
	}
	if err := r.awaitWriters(ctx, holders, false, func() error { return r.CatchUp(ctx) }); err != nil {
		return err
	}
	if seen, err = r.settle(ctx, choose); err != nil {
		return err
	}
	for _, t := range sortedByName(seen.described) {
		if !isWaiting(t) {
			continue
		}
		if err := r.beginToCount(r.followed[t.OID], t, seen, slices.Contains(holders, t.OID)); err != nil {
			return err
		}
	}
	return r.Commit()
}

// beginToCount takes a table that has been waiting. isAwaited says that its writers have been waited for.
func (r *reader) beginToCount(t *tablecopy.Table, now *description, seen *look, isAwaited bool) error {
	if obstacle := r.obstacleTo(now, seen); obstacle != nil {
		r.tracker.Park(t, obstacle)
		return nil
	}
	membership := seen.membershipOf(now.OID)
	if membership == "" || !isAwaited {
		r.tracker.RequestPreparation()
		return nil
	}
	r.restate(t, func(next *relation) { next.Membership = membership })
	copies := r.tracker.Cursor()
	if t.CopyNumber > copies.Next || t.CopyNumber == copies.Next && copies.Progress.IsZero() {
		return nil
	}
	return r.tracker.CopyAgain(t, "it was not published for a while")
}

// unpublishHarmed acts at once, however far behind the slot is: the application's writes to such a table fail.
func (r *reader) unpublishHarmed(seen *look) error {
	for _, t := range seen.described {
		p := seen.publication
		if p == nil || !p.IsOwn || p.Tables[t.OID].OID == 0 || p.harmTo(t) == nil {
			continue
		}
		slog.Warn("taking a table out of the publication, so that the application can write to it", "table", r.idOf(t.tableName), "cause", p.harmTo(t))
		if err := r.conn.alterPublication(p, "DROP", t.tableName); err != nil {
			return err
		}
		delete(p.Tables, t.OID)
	}
	return nil
}

// unpublishUncaptured also takes out the tables that a parking keeps from being followed, since nothing watches those.
func (r *reader) unpublishUncaptured(seen *look) error {
	p := seen.publication
	if p == nil || !p.IsOwn {
		return nil
	}
	for _, oid := range sortedKeys(p.Tables) {
		listed, exists := seen.tables[oid]
		t := r.tracker.Table(r.idOf(listed.tableName))
		isCaptured := t.IsFollowed() || t.IsCaptured() && t.Parking == nil
		if !exists || isCaptured && !r.isGone(oid, seen) {
			continue
		}
		if err := r.conn.alterPublication(p, "DROP", listed.tableName); err != nil {
			return err
		}
	}
	return nil
}
