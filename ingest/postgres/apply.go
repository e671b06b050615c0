package postgres

import (
	"fmt"
	"slices"
	"time"

	"github.com/jetcdc/jetcdc/ingest/tablecopy"
	"github.com/jetcdc/jetcdc/schema"
)

// apply brings the tables up to a look that the slot has been read to. It reports false, and does nothing, if the slot
// has told of a change that the look has not seen.
func (r *reader) apply(seen *look) (isApplied bool, err error) {
	for oid, t := range r.followed {
		l := r.layouts[t.Schema]
		_, exists := seen.tables[oid]
		isNewer := l.ChangedIn != 0 && !seen.Snapshot.sees(l.ChangedIn) || l.From.At > seen.End
		if isNewer || exists && l.Fingerprint == "" && seen.described[oid] == nil {
			return false, nil
		}
	}
	r.forgetLayouts()
	r.noteDetached(seen)
	if err := r.applyNames(seen); err != nil {
		return false, r.tracker.Placed(err)
	}
	for _, now := range sortedByName(seen.described) {
		if t := r.followed[now.OID]; t.IsFollowed() {
			if err := r.applyTo(t, now, seen); err != nil {
				return false, r.tracker.Placed(err)
			}
		}
	}
	r.complete = time.UnixMilli(seen.Time)
	if err := r.Commit(); err != nil {
		return false, err
	}
	return true, r.unpublishUncaptured(seen)
}

// isGone also holds for a table that has become a partition of a selected one.
func (r *reader) isGone(oid uint32, seen *look) bool {
	t, exists := seen.tables[oid]
	return !exists || r.isPartOfIncluded(t, seen.tables)
}

func (r *reader) namesDiffer(seen *look) bool {
	for oid, id := range r.memory.Known {
		if r.isGone(oid, seen) || r.idOf(seen.tables[oid].tableName) != id {
			return true
		}
	}
	return slices.ContainsFunc(r.selectedIn(seen.tables), r.isUnknown)
}

func (r *reader) isUnknown(oid uint32) bool {
	_, isKnown := r.memory.Known[oid]
	return !isKnown
}

// noteDetached tells the tracker of the selected tables that now hold a partition which a followed table has had.
func (r *reader) noteDetached(seen *look) {
	for _, root := range sortedKeys(r.followed) {
		t := r.followed[root]
		for _, l := range r.layouts[t.Schema].Leaves {
			holder, isHeld := r.selectedHolder(seen.tables[l.OID], seen.tables)
			if isHeld && holder.OID != root {
				r.tracker.Detach(schema.Move{From: t.ID, To: r.idOf(holder.tableName)})
			}
		}
	}
}

// selectedHolder returns the selected table under whose name the rows of a table or a partition come.
func (r *reader) selectedHolder(t listedTable, tables map[uint32]listedTable) (holder listedTable, isHeld bool) {
	for r.isPartOfIncluded(t, tables) {
		t = tables[t.Parent]
	}
	return t, t.OID != 0 && r.selects(t.tableName)
}

// applyNames takes the drops, then the renames, and then the new tables, since each may free a name for the next.
func (r *reader) applyNames(seen *look) error {
	renamed := map[uint32]tableName{}
	for _, oid := range sortedKeys(r.memory.Known) {
		switch id, name := r.memory.Known[oid], seen.tables[oid].tableName; {
		case r.isGone(oid, seen):
			delete(r.memory.Known, oid)
			delete(r.followed, oid)
			r.remember = true
			if err := r.tracker.Drop(id); err != nil {
				return err
			}
		case r.idOf(name) != id:
			renamed[oid] = name
		}
	}
	if len(renamed) > 0 {
		if err := r.rename(time.UnixMilli(seen.Time), renamed); err != nil {
			return err
		}
	}
	for _, oid := range r.selectedIn(seen.tables) {
		if !r.isUnknown(oid) {
			continue
		}
		id := r.idOf(seen.tables[oid].tableName)
		r.memory.Known[oid] = id
		r.remember = true
		r.tracker.NoteExisting(id)
		if r.tracker.Table(id).IsCaptured() || !r.tracker.Wants(id) {
			continue
		}
		const isNew = true
		if err := r.tracker.CreateUnknown(id, isNew); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) applyTo(t *tablecopy.Table, now *description, seen *look) error {
	old := r.layouts[t.Schema].relation
	if membership := r.usableMembership(now, seen); old.Membership != "" && membership != old.Membership {
		r.restate(t, func(next *relation) { next.Membership = "" })
		r.tracker.RequestPreparation()
		if obstacle := r.obstacleTo(now, seen); obstacle != nil {
			r.tracker.Park(t, obstacle)
		} else {
			r.tracker.Miss(t, fmt.Errorf("table %s was taken out of the publication %q for a while", t.ID, r.memory.Publication))
		}
		old = r.layouts[t.Schema].relation
	}
	if unsent := now.unsentColumns(); unsent != "" {
		t.Warn(unsent)
	}
	if old.Fingerprint == now.relation.Fingerprint {
		return nil
	}
	empty, err := r.emptyLeaves(old, now)
	if err != nil {
		return err
	}
	d := compare(old, now, func(oid uint32) bool { return slices.Contains(empty, oid) })
	if old.TruncatedIn != 0 && !seen.Snapshot.sees(old.TruncatedIn) {
		d.next.TruncatedIn = old.TruncatedIn
	}
	return r.alter(t, d)
}

// emptyLeaves returns the attached partitions that have never had a row, as those which pg_partman makes in advance.
func (r *reader) emptyLeaves(old *relation, now *description) (empty []uint32, err error) {
	var attached []uint32
	for _, l := range now.Leaves {
		if now.Partitioned && !l.IsBorn && old.leaf(l.OID) == nil {
			attached = append(attached, l.OID)
		}
	}
	if attached == nil {
		return nil, nil
	}
	found, err := selectAll[leaf](r.conn, "SELECT oid::int8 FROM pg_class WHERE oid = ANY ("+oidArray(attached)+") AND pg_relation_size(oid) = 0")
	for _, l := range found {
		empty = append(empty, l.OID)
	}
	return empty, err
}
