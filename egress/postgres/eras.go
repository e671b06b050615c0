package postgres

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema"
)

// egress.Decide knows a row by the sequence number of its commit. The sink table has no column for that, so the store's
// table eras has the numbers, of only those rows that need one.
//
//   - A row without an entry is later than every bound of the table's state, and counts as written by its last commit.
//   - An event that sets a new bound gives all such rows an entry. A row that is written or deleted loses its entry.
//   - Entries later than every bound are removed, so a table with no copy under way and no kept rows has none.
//   - An entry finds its rows by a hash of their key, or without one, of all their values. Equal rows are
//     interchangeable, so it only counts them.
//   - A change of columns that would change those hashes rewrites the table, and makes its entries anew.

// withoutEntry stands in for the sequence number of a row that has no entry.
const withoutEntry = -1

const eraColumns = "identity, sequence, format_version, owner, label, row_count"

// identifying returns the places of the columns that an entry's hash is of.
func (r *relation) identifying() (places []int) {
	if len(r.key) > 0 {
		return r.key
	}
	for i := range r.columns {
		places = append(places, i)
	}
	return places
}

// identity returns the hash of the values in the identifying columns. It stays the same if the user widens one.
func (r *relation) identity(values []string) string {
	values = slices.Clone(values)
	for i, c := range r.pick(r.identifying()) {
		switch {
		case c.sql.isArray:
		case c.sql.kind == sqlNumeric:
			values[i] = c.inStoredScale(values[i])
		case c.sql.kind == sqlDouble && c.stored.Kind == schema.Float:
			values[i] += "::real"
		}
	}
	text := literals(r.owner) + " || " + spelled(values)
	if r.sink.isHologres() {
		return "md5(" + text + ")"
	}
	return "encode(sha256(convert_to(" + text + ", 'UTF8')), 'base64')"
}

func (r *relation) storedIdentity() string { return r.identity(stored(r.pick(r.identifying()))) }

func (r *relation) storedLabel() string {
	if r.labelAt < 0 {
		return "''::text"
	}
	return "coalesce(" + stored(r.columns)[r.labelAt] + "::text, '')"
}

func (r *relation) ownEntries() string {
	return r.sink.store.eras() + " WHERE owner = " + literals(r.owner)
}

// numbered returns a FROM item for the rows that a condition takes, and the expression for the sequence number of their
// entries. The item is r, with the columns label, identity, and the wanted expressions as c0, c1 and so on.
func (r *relation) numbered(wanted []string, condition string) (from, sequence string) {
	outputs := []string{r.storedLabel() + " AS label", r.storedIdentity() + " AS identity"}
	for i, expression := range wanted {
		outputs = append(outputs, fmt.Sprintf("%s AS c%d", expression, i))
	}
	join, sequence := "", "e.sequence"
	switch {
	case !r.hasEras:
		sequence = "NULL::bigint"
	case r.isUnique:
		join = " LEFT JOIN " + r.sink.store.eras() + " e ON e.identity = r.identity"
	default:
		// Equal rows are numbered, and each of their entries takes as many of them as it counts.
		outputs = append(outputs, "row_number() OVER (PARTITION BY "+r.storedIdentity()+") AS n")
		join = " LEFT JOIN (SELECT identity, sequence, row_count, sum(row_count) OVER (PARTITION BY identity ORDER BY sequence) AS through FROM " +
			r.ownEntries() + ") e ON e.identity = r.identity AND r.n > e.through - e.row_count AND r.n <= e.through"
	}
	return fmt.Sprintf("(SELECT %s FROM %s t WHERE %s) r%s", list(outputs), r.name, condition, join), sequence
}

func outputsOf(count int) (outputs []string) {
	for i := range count {
		outputs = append(outputs, fmt.Sprint("r.c", i))
	}
	return outputs
}

// noNestedLoops comes before the statements that join a whole table to its entries. The server has no statistics on
// entries that are new, and would read the table once for each.
func (s *Sink) noNestedLoops() []string {
	if s.isHologres() {
		return nil
	}
	return []string{"SET LOCAL enable_nestloop = off"}
}

// scan visits the rows that a condition takes, with their cells in some columns.
func (r *relation) scan(ctx context.Context, conn *connection, columns []column, condition string, visit func(cells [][]byte, label string, sequence int64) error) error {
	from, sequence := r.numbered(stored(columns), condition)
	query := fmt.Sprintf("SELECT r.label, %s, %s FROM %s", sequence, list(outputsOf(len(columns))), from)
	return conn.each(ctx, query, parameters{}, func(cells [][]byte) error {
		return visit(cells[2:], string(cells[0]), parseSequence(cells[1]))
	})
}

func parseSequence(cell []byte) int64 {
	sequence, err := strconv.ParseInt(string(cell), 10, 64)
	if err != nil {
		return withoutEntry
	}
	return sequence
}

// orLatest returns a row's sequence number, given that of the rows without an entry.
func orLatest(sequence, latest int64) int64 {
	if sequence == withoutEntry {
		return latest
	}
	return sequence
}

// sealing returns the statement that gives an entry to each row without one.
func (r *relation) sealing(sequence int64) string {
	from, known := r.numbered(nil, "true")
	return fmt.Sprintf("INSERT INTO %s (%s) SELECT r.identity, %d, %d, %s, min(r.label), count(*) FROM %s WHERE %s IS NULL GROUP BY r.identity",
		r.sink.store.eras(), eraColumns, sequence, formatVersion, literals(r.owner), from, known)
}

// addEntries takes whole rows.
func (r *relation) addEntries(ctx context.Context, conn *connection, rows []row, sequence int64) error {
	values, label := typed(r.columns), "''::text"
	var identifying []string
	for _, at := range r.identifying() {
		identifying = append(identifying, values[at])
	}
	if r.labelAt >= 0 {
		label = "coalesce(" + given(r.labelAt) + ", '')"
	}
	return conn.overRows(ctx, rows, func(from string) string {
		return fmt.Sprintf(`INSERT INTO %s AS e (%s) SELECT %s, %d, %d, %s, min(%s), count(*) FROM %s GROUP BY 1
			ON CONFLICT (identity, sequence) DO UPDATE SET row_count = e.row_count + excluded.row_count`,
			r.sink.store.eras(), eraColumns, r.identity(identifying), sequence, formatVersion, literals(r.owner), label, from)
	}, nil)
}

// removeEntries takes keys.
func (r *relation) removeEntries(ctx context.Context, conn *connection, keys []row) error {
	return conn.overRows(ctx, r.withUnlabelled(keys), func(from string) string {
		return fmt.Sprintf("DELETE FROM %s WHERE identity IN (SELECT %s FROM %s)", r.sink.store.eras(), r.identity(typed(r.pick(r.key))), from)
	}, nil)
}

// oldest returns the lowest sequence number of a row.
func (r *relation) oldest(ctx context.Context, conn *connection, latest int64) (int64, error) {
	if !r.hasEras {
		return latest, nil
	}
	texts, err := conn.texts(ctx, "SELECT min(sequence) FROM "+r.ownEntries())
	if err != nil {
		return 0, r.sink.store.explain(err)
	}
	return orLatest(parseSequence([]byte(texts[0])), latest), nil
}

// isIn is the condition that a row is in a set.
func isIn(set egress.RowSet, label, sequence string) string {
	inRange := func(rows egress.Range) string {
		condition := fmt.Sprintf("%s BETWEEN %d AND %d", sequence, rows.From, rows.Through)
		if rows.Source != "" {
			condition += " AND " + label + " = " + literals(rows.Source)
		}
		return "(" + condition + ")"
	}
	alternatives := make([]string, len(set))
	for i, selection := range set {
		alternatives[i] = inRange(selection.Range)
		for _, spared := range selection.Spared {
			alternatives[i] += " AND NOT " + inRange(spared)
		}
	}
	return "(" + strings.Join(alternatives, " OR ") + ")"
}

func isOfAnyEra(selection egress.Selection) bool {
	return selection.From == 0 && selection.Through == math.MaxInt64 && len(selection.Spared) == 0
}

// needsEntries reports whether the rows of a set cannot be told by their labels alone.
func (r *relation) needsEntries(set egress.RowSet) bool {
	return r.hasEras && slices.ContainsFunc(set, func(selection egress.Selection) bool { return !isOfAnyEra(selection) })
}

// canRemove is false where no statement can take some of several equal rows. Hologres gives a row no address.
func (r *relation) canRemove(set egress.RowSet) bool {
	return !r.sink.isHologres() || r.isUnique || !r.needsEntries(set)
}

// removal returns the statements that remove a set of rows and their entries.
func (r *relation) removal(set egress.RowSet, latest int64) (statements []string) {
	switch {
	case len(set) == 0:
		return nil
	case slices.ContainsFunc(set, func(selection egress.Selection) bool { return isOfAnyEra(selection) && selection.Source == "" }):
		statements = []string{r.emptying()}
	case !r.needsEntries(set):
		statements = []string{fmt.Sprintf("DELETE FROM %s AS t WHERE %s", r.name, isIn(set, r.storedLabel(), fmt.Sprint(latest)))}
	default:
		address := []string{"t.tableoid", "t.ctid"}
		if r.sink.isHologres() {
			address = stored(r.pick(r.key))
		}
		from, sequence := r.numbered(address, "true")
		statements = []string{fmt.Sprintf("DELETE FROM %s AS t WHERE (%s) IN (SELECT %s FROM %s WHERE %s)",
			r.name, list(address), list(outputsOf(len(address))), from, isIn(set, "r.label", fmt.Sprintf("coalesce(%s, %d)", sequence, latest)))}
	}
	if r.hasEras {
		statements = append(statements, "DELETE FROM "+r.ownEntries()+" AND "+isIn(set, "label", "sequence"))
	}
	return statements
}
