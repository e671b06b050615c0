package postgres

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jetcdc/jetcdc/ingest/tablecopy"
	"github.com/jetcdc/jetcdc/internal/retry"
	"github.com/jetcdc/jetcdc/schema"
)

// look is the catalogue at one moment. It counts once the slot has been read to the moment's end.
type look struct {
	*moment
	tables map[uint32]listedTable
	// publication is nil without a slot.
	publication *publication
	// described has the tables that were asked for, and the followed ones that are not as their definitions say.
	described map[uint32]*description
}

// looks paces the looks that are taken while the slot is read.
type looks struct {
	// waiting is one that the slot has yet to be read up to.
	waiting *look
	due     time.Time
	// Nothing has changed while the server has the end and the snapshot of the last one.
	lastEnd      lsn
	lastSnapshot snapshot
	// isAwaiting says that a position is waited for, which only a keepalive may tell of.
	isAwaiting bool
}

func (l *looks) nudge(open *stream) {
	if l.isAwaiting {
		open.askForKeepalive()
	}
}

// look describes the tables that choose returns, which may be nil.
func (r *reader) look(choose func(map[uint32]listedTable) []uint32) (seen *look, err error) {
	// Looking takes at most a twentieth of the time.
	const leastInterval, pauseFactor = time.Second, 20
	started := time.Now()
	if err := r.conn.exec("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"); err != nil {
		return nil, err
	}
	seen = new(look)
	if seen.moment, err = r.conn.now(); err != nil {
		return nil, err
	}
	if seen.tables, err = r.conn.listTables(); err != nil {
		return nil, err
	}
	if r.hasSlot() {
		if seen.publication, err = r.conn.findPublication(r.memory.Publication, r.slot); err != nil {
			return nil, err
		}
		if err := r.checkPublication(seen.publication); err != nil {
			return nil, err
		}
	}
	wanted, err := r.changedTables(seen)
	if err != nil {
		return nil, err
	}
	if choose != nil {
		wanted = append(wanted, choose(seen.tables)...)
	}
	if seen.described, err = r.describe(r.conn, wanted, seen.sendsGenerated()); err != nil {
		return nil, err
	}
	r.visibles.forgetSeen(&seen.Snapshot)
	r.looks.due = time.Now().Add(max(leastInterval, pauseFactor*time.Since(started)))
	if err := r.conn.exec("COMMIT"); err != nil {
		return nil, err
	}
	return seen, r.unpublishHarmed(seen)
}

func (l *look) sendsGenerated() bool { return l.publication == nil || l.publication.SendsGenerated }

func (r *reader) changedTables(seen *look) (changed []uint32, err error) {
	if len(r.followed) == 0 {
		return nil, nil
	}
	fingerprints, err := r.conn.fingerprints(sortedKeys(r.followed))
	for oid, fingerprint := range fingerprints {
		l := r.layouts[r.followed[oid].Schema]
		if l == nil || l.Fingerprint != r.withOptions(fingerprint, seen.sendsGenerated()) || l.Membership != "" && l.Membership != seen.membershipOf(oid) {
			changed = append(changed, oid)
		}
	}
	return changed, err
}

// isPartOfIncluded reports whether a partition's rows count as those of a table above it. They also do if that table
// is excluded, since its rows would else come under the names of its partitions.
func (r *reader) isPartOfIncluded(t listedTable, tables map[uint32]listedTable) bool {
	above, has := tables[t.Parent]
	return has && (r.matchOf(above.tableName).isIncluded || r.isPartOfIncluded(above, tables))
}

// selectedIn returns the tables that the selector takes.
func (r *reader) selectedIn(tables map[uint32]listedTable) (selected []uint32) {
	for oid, t := range tables {
		if r.selects(t.tableName) && !r.isPartOfIncluded(t, tables) {
			selected = append(selected, oid)
		}
	}
	slices.Sort(selected)
	return selected
}

// match says whether the option tables takes a name, and whether it is still taken after tables.exclude.
type match struct{ isIncluded, isSelected bool }

// matchOf remembers the answers, since every look asks for every name.
func (r *reader) matchOf(name tableName) match {
	found, isKnown := r.matches[name]
	if !isKnown {
		id := r.idOf(name)
		found = match{isIncluded: r.copying.Included.Match(id), isSelected: r.tracker.Selects(id)}
		r.matches[name] = found
	}
	return found
}

func (r *reader) selects(name tableName) bool { return r.matchOf(name).isSelected }

func sortedKeys[V any](byOID map[uint32]V) []uint32 { return slices.Sorted(maps.Keys(byOID)) }

func sortedByName(described map[uint32]*description) []*description {
	return slices.SortedFunc(maps.Values(described), func(a, b *description) int {
		return cmp.Or(cmp.Compare(a.Schema, b.Schema), cmp.Compare(a.Name, b.Name))
	})
}

// keepWatch is called often while the slot is read. It looks at the catalogue when that is due, and applies the look
// that waits once that may be done.
func (r *reader) keepWatch() error {
	if !r.tx.isOpen() {
		r.tracker.ReportIfDue()
	}
	if !time.Now().Before(r.looks.due) {
		if err := r.lookAgain(); err != nil {
			return err
		}
	}
	seen := r.looks.waiting
	if seen == nil || r.isResuming || r.awaited() != 0 || r.cursor.At < seen.End {
		return nil
	}
	r.looks.waiting = nil
	isApplied, err := r.apply(seen)
	if !isApplied {
		r.looks.lastEnd = 0
	}
	return err
}

func (r *reader) lookAgain() error {
	now, err := r.conn.now()
	if err != nil {
		return err
	}
	r.visibles.forgetSeen(&now.Snapshot)
	// A commit that waits for a standby writes nothing when it comes to be seen.
	isUnchanged := now.End == r.looks.lastEnd && now.Snapshot.equals(&r.looks.lastSnapshot)
	if isUnchanged {
		r.looks.due = time.Now().Add(time.Second)
		return nil
	}
	seen, err := r.look(nil)
	if err != nil || r.looks.waiting != nil {
		return err
	}
	r.looks.waiting = seen
	r.looks.lastEnd = seen.End
	r.looks.lastSnapshot = seen.Snapshot
	if len(seen.described) > 0 || r.namesDiffer(seen) {
		return r.conn.flush(seen.moment)
	}
	return nil
}

// readTo reads the slot up to the end of a moment.
func (r *reader) readTo(ctx context.Context, m *moment) error {
	if !r.hasSlot() {
		r.cursor.At = m.End
		return nil
	}
	if r.cursor.At >= m.End && r.awaited() == 0 {
		return nil
	}
	if err := r.conn.flush(m); err != nil {
		return err
	}
	r.looks.isAwaiting = true
	defer func() { r.looks.isAwaiting = false }()
	return r.readUntil(ctx, func() bool { return r.cursor.At >= m.End })
}

// settle takes a look, reads the slot up to it and applies it, until that has worked.
func (r *reader) settle(ctx context.Context, choose func(map[uint32]listedTable) []uint32) (*look, error) {
	for {
		seen, err := r.look(choose)
		if err != nil {
			return nil, err
		}
		// It stands in the way of others, which would be newer than this one.
		r.looks.waiting = &look{moment: &moment{End: ^lsn(0)}}
		err = r.readTo(ctx, seen.moment)
		r.looks.waiting = nil
		if err != nil {
			return nil, err
		}
		if isApplied, err := r.apply(seen); isApplied || err != nil {
			return seen, err
		}
		if err := retry.Sleep(ctx, 10*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// CatchUp implements tablecopy.Driver.
func (r *reader) CatchUp(ctx context.Context) error {
	_, err := r.settle(ctx, nil)
	return err
}

// FollowLog implements tablecopy.Driver.
func (r *reader) FollowLog(ctx context.Context, done func() bool) error {
	return r.readUntil(ctx, done)
}

// Describe implements tablecopy.Driver. The tables that are not published yet are so before their copies.
func (r *reader) Describe(ctx context.Context, ids []schema.ID) (listings []tablecopy.Listing, err error) {
	wanted := map[schema.ID]bool{}
	for _, id := range ids {
		wanted[id] = true
	}
	seen, err := r.settle(ctx, func(tables map[uint32]listedTable) []uint32 {
		return slices.DeleteFunc(r.selectedIn(tables), func(oid uint32) bool { return !wanted[r.idOf(tables[oid].tableName)] })
	})
	if err != nil {
		return nil, err
	}
	for _, t := range sortedByName(seen.described) {
		id := r.idOf(t.tableName)
		if known := r.tracker.Table(id); wanted[id] && known.Phase == tablecopy.Awaited {
			listings = append(listings, r.listingOf(t, seen, false))
		}
	}
	return listings, nil
}
