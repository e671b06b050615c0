package mysql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jetcdc/jetcdc/internal/mysqlddl"
	"github.com/jetcdc/jetcdc/schema"
)

// Here tables are created and dropped.

// created returns the table that a statement makes, or nil if the statement does not tell.
func (r *reader) created(s *loggedStatement, id schema.ID) (*mysqlddl.Table, error) {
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
	t := r.followed(id)
	if s.OrReplace || t != nil && !s.IfNotExists {
		if err := r.drop(id); err != nil {
			return err
		}
	}
	// With IF NOT EXISTS, only a status variable tells that, which is too little to drop a sink table on. A start in the
	// past may have taken the definition from this very statement.
	if t != nil && s.IfNotExists && s.surelyCreates() && !r.startsInThePast() && !r.takeOver.IsRetracing() {
		return r.tracker.Relearn(t.Table, fmt.Errorf("table %s is created again, and its drop is not in the binlog", id))
	}
	r.tracker.NoteExisting(id)
	if r.tracker.Table(id).IsCaptured() {
		return nil
	}
	if !r.tracker.Wants(id) {
		return r.createShadow(s, id)
	}
	definition, err := r.created(s, id)
	if err != nil {
		return err
	}
	isEmpty, err := r.isCreatedEmpty(s, id, definition)
	if err != nil {
		return err
	}
	if !isEmpty {
		return r.tracker.CreateUnknown(id, s.surelyCreates())
	}
	described, err := r.describe(id, definition)
	if err != nil {
		return err
	}
	if _, err := r.takeUp(definition, described.Schema); err != nil {
		return err
	}
	return r.tracker.Create(described)
}

// isCreatedEmpty reports whether a table can be followed without a copy. With IF NOT EXISTS it may be older than the
// statement, as after a restore that was not logged.
func (r *reader) isCreatedEmpty(s *loggedStatement, id schema.ID, definition *mysqlddl.Table) (bool, error) {
	switch {
	case definition == nil:
		return false, nil
	case s.surelyCreates():
		return true, nil
	case r.tracker.SelectionWasEdited():
		return false, nil
	case r.conn.mariaDB:
		return true, nil // it does not log a statement that finds the table there
	case len(definition.Key) > 0:
		return false, nil
	}
	// Nothing tells whether a table of another engine is new, and without a key it cannot be copied either.
	engine, err := r.engineOf(id)
	return !hasViews(engine), err
}

// createShadow keeps the definition of a table that is not followed, if it may take a followed table's name.
func (r *reader) createShadow(s *loggedStatement, id schema.ID) error {
	if s.IfNotExists || !r.resemblesFollowed(id) {
		return nil
	}
	definition, err := r.created(s, id)
	if err != nil {
		return err
	}
	r.takeShadow(id)
	if definition != nil {
		r.keepShadow(id, definition)
	}
	return nil
}

func (r *reader) truncate(id schema.ID) error {
	if t := r.tables[id]; t != nil {
		t.touched = r.cursor.At
	}
	return r.tracker.Truncate(id)
}

func (r *reader) drop(id schema.ID) error {
	r.takeShadow(id)
	return r.tracker.Drop(id)
}

func (r *reader) sameDatabase(a, b string) bool {
	return a == b || r.server.foldsNames && strings.EqualFold(a, b)
}

func (r *reader) dropDatabase(database string) error {
	for _, shadow := range slices.Clone(r.memory.Shadows) {
		if r.sameDatabase(shadow.ID.Schema, database) {
			r.takeShadow(shadow.ID)
		}
	}
	if err := r.tracker.DropAll(func(id schema.ID) bool { return r.sameDatabase(id.Schema, database) }); err != nil {
		return err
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
	if charset == "" && s.Kind == mysqlddl.CreateDatabase {
		charset = s.serverCharset
	}
	if charset != "" {
		r.memory.Charsets[name] = charset
		r.remember = true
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
