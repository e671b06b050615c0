package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jetcdc/jetcdc/ingest/tablecopy"
	"github.com/jetcdc/jetcdc/schema"
)

// fit brings a table's definition up to what the slot has announced.
func (r *reader) fit(ctx context.Context, t *tablecopy.Table, a *announcement) error {
	old := r.layouts[t.Schema].relation
	isListedLater := r.tx.commit < old.ListedAt
	if a.givesKeyTo(old) || !old.hasColumnsOf(a) || !a.identifiesBy(old.Key) {
		err := r.decide(func() error {
			if isListedLater {
				return r.tracker.Relearn(t, fmt.Errorf("table %s has been altered since the position that the pipeline has started at", t.ID))
			}
			return r.alterAsAnnounced(ctx, t, a)
		})
		if err != nil || !t.IsFollowed() {
			return err
		}
	}
	// A name that another table seems to have is left to the catalogue, which shows all renames at once.
	to := r.idOf(a.tableName)
	if to == t.ID || isListedLater || r.isKnownName(to) {
		return nil
	}
	return r.decide(func() error {
		r.restate(t, func(next *relation) { next.ChangedIn = r.tx.xid })
		return r.rename(time.UnixMilli(r.tx.time), map[uint32]tableName{old.OID: a.tableName})
	})
}

func (r *reader) isKnownName(id schema.ID) bool {
	for _, known := range r.memory.Known {
		if known == id {
			return true
		}
	}
	return false
}

func (r *reader) alterAsAnnounced(ctx context.Context, t *tablecopy.Table, a *announcement) error {
	old := r.layouts[t.Schema].relation
	// The DDL may be part of this very transaction.
	if _, err := r.awaitSeen(ctx, r.tx.xid); err != nil {
		return err
	}
	seen, err := r.look(func(map[uint32]listedTable) []uint32 { return []uint32{old.OID} })
	if err != nil {
		return err
	}
	var typeOIDs []uint32
	for _, c := range a.columns {
		typeOIDs = append(typeOIDs, c.typeOID)
	}
	types, err := r.conn.types(typeOIDs)
	if err != nil {
		return err
	}
	d := r.align(old, a, seen.described[old.OID], types)
	d.next.ChangedIn = r.tx.xid
	return r.alter(t, d)
}

// rename takes new names by OID, of tables that are known.
func (r *reader) rename(at time.Time, names map[uint32]tableName) error {
	var renamings []tablecopy.Renaming
	for _, oid := range sortedKeys(names) {
		next := tablecopy.Renaming{Move: schema.Move{From: r.memory.Known[oid], To: r.idOf(names[oid])}}
		if t := r.followed[oid]; t.IsFollowed() {
			renamed := r.layouts[t.Schema].clone()
			renamed.tableName = names[oid]
			renamed.Fingerprint = ""
			next.Definition = r.define(next.To, renamed)
		}
		renamings = append(renamings, next)
		r.memory.Known[oid] = next.To
	}
	r.remember = true
	err := r.tracker.Rename(at, renamings)
	r.indexTables()
	return err
}
