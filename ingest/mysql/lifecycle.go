package mysql

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/jetcdc/jetcdc/ingest/mysql/ddl"
	"github.com/jetcdc/jetcdc/schema"
)

// Here tables are created, renamed and dropped.

// wants reports whether a table that appears under this name is followed. A name that ever was, stays so.
func (r *reader) wants(id schema.ID) bool {
	if !r.matches(id) {
		return false
	}
	if r.byID[id] == nil && !r.followNew {
		r.warnOfUnfollowed(id)
		return false
	}
	return true
}

// created returns the table that a statement makes, or nil if the statement does not tell.
func (r *reader) created(s *loggedStatement, id schema.ID) (*ddl.Table, error) {
	if name, isLike := s.Like(); isLike && r.followed(r.idOf(name)) != nil {
		return r.followed(r.idOf(name)).Definition, nil
	}
	charset, err := r.databaseCharset(id.Schema)
	if err != nil {
		return nil, err
	}
	definition, unreadable := s.Created(charset)
	if unreadable != nil || !s.legible || !r.types.canMap(definition) {
		return nil, nil //nolint:nilerr // the server is asked instead
	}
	// In a statement that it writes itself, the server spells labels as it lists them.
	if (s.withRows || definition.Index("my_row_id") == 0) && slices.ContainsFunc(definition.Columns, mayHideLabels) && !r.server.fullMetadata {
		return nil, nil
	}
	return definition, r.server.fitLabels(definition)
}

func (r *reader) create(s *loggedStatement, id schema.ID) error {
	// A table that is created while it is followed was dropped without a trace.
	if s.OrReplace || !s.IfNotExists && r.followed(id) != nil {
		if err := r.drop(id); err != nil {
			return err
		}
	}
	r.noteExisting(id)
	t := r.byID[id]
	if t.isFollowedOrAwaited() {
		return nil
	}
	wanted := r.wants(id)
	if !wanted && (s.IfNotExists || !r.resemblesFollowed(id)) {
		return nil
	}
	definition, err := r.created(s, id)
	known := definition != nil && (!s.IfNotExists || !r.memory.Edited)
	switch {
	case err != nil:
		return err
	case !wanted:
		if r.takeShadow(id); known {
			r.keepShadow(id, definition)
		}
		return nil
	case !known:
		return r.await(r.track(id), "its definition is not in the binlog")
	case t != nil && t.Vacated:
		// For this name, the rename has turned out to be a drop.
		if t.schema == nil { // a checkpoint of version 1 has no former definition
			if t.schema, err = r.types.schemaOf(id, definition); err != nil {
				return err
			}
		}
		if err := r.markDrop(t); err != nil {
			return err
		}
	}
	// A sink table that has outlived the drop takes another key only with a copy.
	t = r.track(id)
	if t.Former == nil || len(r.landing(t).Peers) > 0 || !r.changesSinkKey(t.schema, definition, namesakes(t.Former, definition)) {
		t.Former = nil
		_, err = r.admit(id, definition)
		return err
	}
	if _, err = r.admit(id, definition); err != nil {
		return err
	}
	return r.copyAgain(t, true, "it was made anew with another key")
}

// rename leaves the old name's sink table as it is. A table that takes a wanted name comes with rows, so it is copied.
func (r *reader) rename(from, to schema.ID) error {
	const cause = "another table has taken its name"
	if from == to {
		return nil
	}
	// A table that is renamed into the selector is no new one, so it needs no option.
	entersSelector := !r.selects(from) && r.matches(to)
	delete(r.existing, from)
	r.noteExisting(to)
	definition := r.takeShadow(from)
	if t := r.byID[from]; t != nil {
		if definition = t.Definition; definition != nil {
			if _, isShadow := r.shadowed(to); !isShadow {
				slog.Warn("a table was renamed; its sink table stays until another table takes its name", "table", from, "to", to)
			}
		}
		if t.SkipAlters > 0 {
			definition = nil
		}
		r.release(t)
		t.Vacated = t.Landed
	}
	if !entersSelector && !r.wants(to) {
		if definition != nil {
			r.keepShadow(to, definition)
		}
		return nil
	}
	t := r.track(to)
	if definition == nil || !r.types.canMap(definition) {
		if t.Landed && !t.Prune && (t.Unswept || t.schema != nil && r.landing(t).KeepsHistory) {
			return r.withRemedy(t, fmt.Errorf("a table of unknown definition takes the name %s, whose sink table keeps history and so would miss its deletes", t.ID))
		}
		t.Missed = t.Landed
		return r.await(t, cause)
	}
	landed := t.Landed
	if _, err := r.admit(to, definition); err != nil {
		return err
	}
	if landed {
		return r.copyAgain(t, true, cause)
	}
	return r.enqueueCopy(t)
}

// markLoss reports that a table has lost rows by DDL, and notes if the sink table outlives them.
func (r *reader) markLoss(kind schema.ChangeKind, t *table) error {
	if t.touched = r.cursor.At; !r.landing(t).Truncates {
		t.Unswept, r.remember = true, true
	}
	return r.mark(kind, t)
}

// isInSink reports whether what happens to a table concerns a sink table.
func (t *table) isInSink() bool {
	return t != nil && (t.Definition != nil || t.Awaited && t.Former != nil)
}

func (r *reader) drop(id schema.ID) error {
	r.takeShadow(id)
	delete(r.existing, id)
	t := r.byID[id]
	if t == nil {
		return nil
	}
	if !t.isInSink() {
		r.release(t)
		return nil
	}
	r.release(t)
	return r.markDrop(t)
}

// markDrop forgets a table's former definition if the sink table goes with it.
func (r *reader) markDrop(t *table) error {
	if t.Owed, t.Missed = false, false; r.landing(t).Truncates {
		t.Former = nil
	}
	return r.markLoss(schema.DropTable, t)
}

func (r *reader) sameDatabase(a, b string) bool {
	return a == b || r.server.foldsNames && strings.EqualFold(a, b)
}

func (r *reader) dropDatabase(database string) error {
	maps.DeleteFunc(r.existing, func(id schema.ID, _ bool) bool { return r.sameDatabase(id.Schema, database) })
	for _, t := range slices.Concat(r.memory.Tables, r.memory.Shadows) {
		if r.sameDatabase(t.ID.Schema, database) {
			if err := r.drop(t.ID); err != nil {
				return err
			}
		}
	}
	if _, known := r.memory.Charsets[database]; known {
		delete(r.memory.Charsets, database)
		r.remember = true
	}
	return nil
}

// defineDatabase follows CREATE and ALTER DATABASE.
func (r *reader) defineDatabase(s *loggedStatement) {
	name, charset := s.Names[0].Database, s.DatabaseCharset()
	if _, exists := r.memory.Charsets[name]; r.memory.Charsets == nil || s.IfNotExists && exists {
		return
	}
	if charset == "" && s.Kind == ddl.CreateDatabase {
		charset = s.serverCharset
	}
	if charset != "" {
		r.memory.Charsets[name], r.remember = charset, true
	}
}

// databaseCharset is the default for new tables. Unless it is tracked, it is the one that the database has now,
// and row events correct it if it had another.
func (r *reader) databaseCharset(database string) (string, error) {
	if charset := r.memory.Charsets[database]; charset != "" {
		return charset, nil
	}
	charsets, err := r.server.databaseCharsets("SCHEMA_NAME = " + quoteText(database))
	for _, charset := range charsets {
		return charset, nil
	}
	return "utf8mb4", err
}
