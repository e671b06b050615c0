package mysql

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/jetcdc/jetcdc/ingest/mysql/ddl"
	"github.com/jetcdc/jetcdc/schema"
)

// Here tables are created, renamed and dropped.

// wants reports whether a table that appears under this name is followed. A name that ever was, stays so.
func (r *reader) wants(id schema.ID) bool {
	if !r.selects(id) {
		return false
	}
	if r.byID[id] == nil && !r.followNew {
		slog.Warn("a new table matches but is not followed; set scan.binlog.newly-added-table.enabled, or scan.newly-added-table.enabled and restart", "table", id)
		return false
	}
	return true
}

// resemblesFollowed reports whether a table is named as the copies are that online schema changes swap in, such
// as _orders_gho or orders_new. Knowing its definition lets rows flow on across the swap.
func (r *reader) resemblesFollowed(id schema.ID) bool {
	return slices.ContainsFunc(r.memory.Tables, func(t *table) bool {
		return t.Definition != nil && t.ID.Schema == id.Schema && strings.Contains(id.Name, t.ID.Name)
	})
}

func (r *reader) keepShadow(id schema.ID, definition *ddl.Table) {
	const most = 100 // a server may make such tables every day and never swap them in
	shadows := r.memory.Shadows[max(0, len(r.memory.Shadows)-most):]
	r.memory.Shadows, r.remember = append(slices.Clone(shadows), &table{ID: id, Definition: definition}), true
}

// takeShadow forgets a shadow and returns its definition, or nil.
func (r *reader) takeShadow(id schema.ID) *ddl.Table {
	i := slices.IndexFunc(r.memory.Shadows, func(t *table) bool { return t.ID == id })
	if i < 0 {
		return nil
	}
	definition := r.memory.Shadows[i].Definition
	r.memory.Shadows, r.remember = slices.Delete(r.memory.Shadows, i, i+1), true
	return definition
}

// created returns what a CREATE TABLE defines, or nil if the statement does not tell.
func (r *reader) created(s *ddl.Statement, database string) (*ddl.Table, error) {
	if name, isLike := s.Like(); isLike && r.followed(r.idOf(name)) != nil {
		return r.followed(r.idOf(name)).Definition, nil
	}
	charset, err := r.server.databaseCharset(database)
	if definition, unreadable := s.Created(charset); unreadable == nil {
		return definition, err
	}
	return nil, err
}

func (r *reader) create(s *ddl.Statement, id schema.ID, legible bool) error {
	t := r.byID[id]
	if t != nil && (t.Definition != nil || t.Awaited) {
		return nil
	}
	wanted := r.wants(id)
	if !wanted && (s.IfNotExists || !r.resemblesFollowed(id)) {
		return nil
	}
	definition, err := r.created(s, id.Schema)
	known := definition != nil && legible && (!s.IfNotExists || !r.memory.Edited)
	switch {
	case err != nil:
		return err
	case !wanted:
		if r.takeShadow(id); known {
			r.keepShadow(id, definition)
		}
		return nil
	case !known:
		r.track(id).Awaited = true
		return nil
	case t != nil && t.Vacated:
		// For this name, the rename has turned out to be a drop.
		if err := t.define(definition, r.types); err != nil {
			return err
		}
		if err := r.markLoss(schema.DropTable, t); err != nil {
			return err
		}
	}
	_, err = r.admit(id, definition)
	return err
}

// rename leaves the old name's sink table as it is. A table that takes a wanted name comes with rows, so it is copied.
func (r *reader) rename(from, to schema.ID) error {
	if from == to {
		return nil
	}
	definition := r.takeShadow(from)
	if t := r.byID[from]; t != nil {
		if definition = t.Definition; definition != nil {
			landing := r.landing(t)
			t.Unswept = t.Unswept || landing.KeepsHistory || slices.ContainsFunc(landing.Peers, func(peer schema.ID) bool { return r.byID[peer].Unswept })
			slog.Warn("a table was renamed; its sink table stays until another table takes its name", "table", from, "to", to)
		}
		r.release(t)
		t.Vacated = t.Landed
	}
	if !r.wants(to) {
		if definition != nil {
			r.keepShadow(to, definition)
		}
		return nil
	}
	t := r.track(to)
	if definition == nil {
		return r.await(t)
	}
	landed := t.Landed
	if _, err := r.admit(to, definition); err != nil {
		return err
	}
	if landed {
		return r.copyAgain(t, true)
	}
	return r.enqueueCopy(t)
}

// await passes over a table's rows until the server has been asked for its definition. The copy that follows makes
// up for them only where it can sweep.
func (r *reader) await(t *table) error {
	if t.Landed && t.Unswept {
		return fmt.Errorf("a table of unknown definition takes the name %s, whose sink table keeps history and so would miss its deletes; drop that sink table and run jetcdc reset", t.ID)
	}
	t.Awaited = true
	return nil
}

func (r *reader) drop(id schema.ID) (err error) {
	r.takeShadow(id)
	t := r.byID[id]
	if t == nil {
		return nil
	}
	if t.Definition != nil {
		err = r.markLoss(schema.DropTable, t)
	}
	r.release(t)
	return err
}

func (r *reader) dropDatabase(database string) error {
	for _, t := range slices.Concat(r.memory.Tables, r.memory.Shadows) {
		if t.ID.Schema == database || r.server.foldsNames && strings.EqualFold(t.ID.Schema, database) {
			if err := r.drop(t.ID); err != nil {
				return err
			}
		}
	}
	return nil
}
