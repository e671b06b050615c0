package postgres

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jetcdc/jetcdc/internal/pgclient"
)

// relation is a table in one shape, and the statements for its rows. It never changes once it is shared. In
// those statements, the table is t.
type relation struct {
	sink *Sink
	// name is quoted.
	name string
	// columns are those that jetcdc writes. extra are the user's own, which only a row that is written back has cells for.
	columns, extra []column
	key            []int
	// isUnique says that the key is the table's primary key. It is not while rows from before a change of key are left.
	isUnique bool
	// labelAt is the place of the source column, or -1. hasUnlabelledRows says that a key also means the row without a label.
	labelAt           int
	hasUnlabelledRows bool
	// owner names the table's entries in eras. hasEras is false if it can have none.
	owner   string
	hasEras bool
}

func (r *relation) index(name string) int {
	return slices.IndexFunc(r.columns, func(c column) bool { return c.name == name })
}

func (r *relation) pick(places []int) (picked []column) {
	for _, at := range places {
		picked = append(picked, r.columns[at])
	}
	return picked
}

func (r *relation) all() []column { return slices.Concat(r.columns, r.extra) }

func (r *relation) keyNames() (names []string) {
	for _, c := range r.pick(r.key) {
		names = append(names, c.name)
	}
	return names
}

// stored returns the expressions for columns of the table.
func stored(columns []column) []string {
	expressions := quotedNames(columns)
	for i := range expressions {
		expressions[i] = "t." + expressions[i]
	}
	return expressions
}

// typed returns the expressions for the first cells of given rows, as the table would hold them.
func typed(columns []column) []string {
	expressions := make([]string, len(columns))
	for i, c := range columns {
		expressions[i] = given(i) + "::" + c.sql.String()
	}
	return expressions
}

// inStoredScale returns the expression for a numeric with as many fractional digits as the pipeline gives it.
func (c *column) inStoredScale(number string) string {
	return fmt.Sprintf("round(%s, %d)", number, c.stored.Scale)
}

// spelled is a text that is equal for two lists of values exactly if they are, with NULL equal to NULL.
func spelled(expressions []string) string {
	parts := []string{"''"}
	for _, expression := range expressions {
		parts = append(parts, "quote_nullable("+expression+"::text)")
	}
	return strings.Join(parts, " || ',' || ")
}

// hasGivenKey is the condition that joins the table to given rows which begin with keys.
func (r *relation) hasGivenKey() string {
	key := r.pick(r.key)
	conditions, values := stored(key), typed(key)
	for i, at := range r.key {
		operator := " = "
		if at == r.labelAt && r.hasUnlabelledRows {
			operator = " IS NOT DISTINCT FROM "
		}
		conditions[i] += operator + values[i]
	}
	return strings.Join(conditions, " AND ")
}

// withUnlabelled adds to keys those of the rows without a label that they also mean.
func (r *relation) withUnlabelled(keys []row) []row {
	at := slices.Index(r.key, r.labelAt)
	if !r.hasUnlabelledRows || at < 0 {
		return keys
	}
	all := slices.Clone(keys)
	for _, key := range keys {
		cells := key.cells()
		cells[at] = nil
		all = append(all, rowOf(cells))
	}
	return all
}

func (r *relation) deleteKeys(ctx context.Context, conn *connection, keys []row) error {
	return conn.overRows(ctx, r.withUnlabelled(keys), func(from string) string {
		return fmt.Sprintf("DELETE FROM %s AS t WHERE EXISTS (SELECT 1 FROM %s WHERE %s)", r.name, from, r.hasGivenKey())
	}, nil)
}

// insertion casts to types without limits, so that the server refuses what it would else cut.
func (r *relation) insertion(columns []column, from string) string {
	values := make([]string, len(columns))
	for i, c := range columns {
		values[i] = given(i) + "::" + c.sql.unbounded().String()
	}
	overriding := " OVERRIDING SYSTEM VALUE"
	if r.sink.isHologres() {
		overriding = ""
	}
	return fmt.Sprintf("INSERT INTO %s (%s)%s SELECT %s FROM %s", r.name, list(quotedNames(columns)), overriding, list(values), from)
}

// insert adds rows that have a cell for each of the columns.
func (r *relation) insert(ctx context.Context, conn *connection, columns []column, rows []row) error {
	if r.sink.isHologres() || len(rows) == 0 {
		return conn.overRows(ctx, rows, func(from string) string { return r.insertion(columns, from) }, nil)
	}
	size := 0
	for _, next := range rows {
		size += len(next)
	}
	lines := make([]byte, 0, size)
	for _, next := range rows {
		lines = next.appendLine(lines)
	}
	_, err := conn.pg.CopyFrom(ctx, bytes.NewReader(lines), fmt.Sprintf("COPY %s (%s) FROM STDIN", r.name, list(quotedNames(columns))))
	return conn.failure(ctx, err)
}

// upsert takes rows whose keys are distinct, since the server refuses to change a row twice in one statement.
func (r *relation) upsert(ctx context.Context, conn *connection, rows []row) error {
	var assignments []string
	for i, name := range quotedNames(r.columns) {
		if !slices.Contains(r.key, i) {
			assignments = append(assignments, name+" = excluded."+name)
		}
	}
	action := "NOTHING"
	if len(assignments) > 0 {
		action = "UPDATE SET " + list(assignments)
	}
	return conn.overRows(ctx, rows, func(from string) string {
		return fmt.Sprintf("%s ON CONFLICT (%s) DO %s", r.insertion(r.columns, from), list(quotedNames(r.pick(r.key))), action)
	}, nil)
}

// tryInsert adds rows by COPY, which is several times as fast as an upsert, unless the table has one of their keys.
func (r *relation) tryInsert(ctx context.Context, conn *connection, rows []row) (isDone bool, err error) {
	if err := conn.exec(ctx, "SAVEPOINT new_rows"); err != nil {
		return false, err
	}
	err = r.insert(ctx, conn, r.columns, rows)
	switch {
	case pgclient.HasCode(err, uniqueViolation):
		return false, conn.exec(ctx, "ROLLBACK TO new_rows", "RELEASE new_rows")
	case err != nil:
		return false, err
	default:
		return true, conn.exec(ctx, "RELEASE new_rows")
	}
}

// emptying returns the statement that removes every row. In Hologres, TRUNCATE could not share the mark's transaction.
func (r *relation) emptying() string {
	if r.sink.isHologres() {
		return "DELETE FROM " + r.name
	}
	return "TRUNCATE " + r.name
}
