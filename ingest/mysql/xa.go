package mysql

import (
	"bytes"
	"log/slog"
	"slices"

	"github.com/jetcdc/jetcdc/schema"
)

// The rows of an XA transaction are logged when it is prepared, before it is known whether it commits.

type preparedTransaction struct {
	XID string `msgpack:"xid"`
	// Unread are the tables that it changed while they were not followed.
	Unread []schema.ID `msgpack:"unread,omitempty"`
}

type heldRows struct {
	XID     string    `msgpack:"xid"`
	Table   schema.ID `msgpack:"table"`
	Changes []byte    `msgpack:"changes"`
	Count   int       `msgpack:"count"`
}

func (r *reader) hold(t *table, changes []byte, count int) {
	r.memory.Held = append(r.memory.Held, heldRows{XID: r.transaction.xa.XID, Table: t.ID, Changes: bytes.Clone(changes), Count: count})
	r.remember = true
}

// resolveXA puts out or drops a transaction's rows. Tables whose rows in it were never read are copied again.
func (r *reader) resolveXA(xid string, commits bool) error {
	var held []heldRows
	r.memory.Held = slices.DeleteFunc(r.memory.Held, func(rows heldRows) bool {
		if rows.XID == xid {
			held, r.remember = append(held, rows), true
		}
		return rows.XID == xid
	})
	i := slices.IndexFunc(r.cursor.Prepared, func(xa preparedTransaction) bool { return xa.XID == xid })
	var unread []schema.ID
	if i >= 0 {
		unread = r.cursor.Prepared[i].Unread
		r.cursor.Prepared = slices.Delete(r.cursor.Prepared, i, i+1)
	}
	if !commits {
		return nil
	}
	for _, rows := range held {
		if t := r.followed(rows.Table); t != nil {
			if err := r.put(t, rows.Changes, rows.Count); err != nil {
				return err
			}
		}
	}
	if i < 0 {
		slog.Warn("an XA transaction commits whose rows were logged before the pipeline's start", "position", r.cursor.At)
	}
	for _, t := range r.memory.Tables {
		// A start from the latest offset has asked for nothing that was logged before it.
		if t.Definition != nil && (i < 0 && r.startup != latestOffset || slices.Contains(unread, t.ID)) {
			t.touched, r.transaction.hadDDL = r.cursor.At, true
			if err := r.copyAgain(t, true); err != nil {
				return err
			}
		}
	}
	return nil
}
