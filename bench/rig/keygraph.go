package rig

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
)

// KeyGraph is a random schema with cascading foreign keys, and random work on it. Its captured tables lie in one
// database, and the others in a second whose name ends in _aside.
type KeyGraph struct {
	// Captured are the names of the tables in the first database.
	Captured []string
	// Schema are the statements that create it all.
	Schema []string

	random  *rand.Rand
	tables  []*keyedTable
	tangled bool
	steps   int
}

type keyedTable struct {
	name    string
	primary []string
	keys    []*randomKey
	// chained says that its one key may be a part of its primary key, and be referred to.
	chained bool
}

type randomKey struct {
	parent              *keyedTable
	columns, referenced []string
}

// allowAnyParentKey lets a foreign key refer to columns that are not unique, which MySQL refuses since 8.4.
const allowAnyParentKey = "SET @x = 0 /*!80400 , restrict_fk_on_non_standard_key = OFF */"

// spellings are texts of which each collation takes others for equal.
var spellings = []string{"a", "A", "á", "a ", "b", "B", "ss", "ß", "c", "d", "e", "É", "ch", "Ch", "f", "g", "", "h"}

// NewKeyGraph makes the same for the same seed. Only in a tangled one may a result depend on the order in which the
// server follows the keys, and only there does the work include DDL.
func NewKeyGraph(database string, seed uint64, tangled bool) *KeyGraph {
	g := &KeyGraph{random: rand.New(rand.NewPCG(seed, 17)), tangled: tangled}
	g.Schema = []string{"CREATE DATABASE " + database, "CREATE DATABASE " + database + "_aside", allowAnyParentKey}
	text := pick(g, "utf8mb4 COLLATE utf8mb4_general_ci", "utf8mb4 COLLATE utf8mb4_unicode_ci", "utf8mb4 COLLATE utf8mb4_bin", "utf8mb4", "latin1", "utf8mb4 COLLATE utf8mb4_czech_ci", "utf16")
	types := map[string]string{"id": pick(g, "INT", "BIGINT UNSIGNED", "DECIMAL(9, 2)"), "code": pick(g, "VARCHAR(8)", "CHAR(4)") + " CHARACTER SET " + text, "lot": "SMALLINT"}
	count := 3 + g.random.IntN(5)
	for i := range count {
		t := &keyedTable{name: fmt.Sprint(database, "_aside.t", i), chained: i > 0 && g.random.IntN(2) == 0}
		if i == count-1 || g.random.IntN(4) > 0 {
			t.name = fmt.Sprint(database, ".t", i)
			g.Captured = append(g.Captured, fmt.Sprint("t", i))
		}
		t.primary = pick(g, []string{"id"}, []string{"id"}, []string{"lot", "id"}, []string{"code", "id"}, nil)
		g.tables = append(g.tables, t)
	}
	var constraints []string
	for i, t := range g.tables {
		parents, keys := g.tables, g.random.IntN(min(i, 2)+2)
		if t.chained {
			parents, keys = g.tables[:i], 1
		}
		// MySQL 9.6 logs a row a second time when its own delete cascades back to it.
		if ChosenRelease() == MySQL9 {
			parents, keys = g.tables[:i], min(keys, i)
		}
		for range keys {
			constraints = append(constraints, g.addKey(t, pick(g, parents...))...)
		}
		parts := []string{"note TEXT", "changed TIMESTAMP(3) NULL DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3)"}
		for _, column := range t.columns() {
			kind, _, _ := strings.Cut(column, "_")
			parts = append(parts, column+" "+types[kind])
		}
		if t.primary != nil {
			parts = append(parts, "PRIMARY KEY ("+strings.Join(t.primary, ", ")+")")
		}
		g.Schema = append(g.Schema, fmt.Sprintf("CREATE TABLE %s (%s)", t.name, strings.Join(parts, ", ")))
	}
	// All indexes come before the first key.
	slices.SortStableFunc(constraints, func(a, b string) int { return strings.Count(a, "FOREIGN") - strings.Count(b, "FOREIGN") })
	g.Schema = append(g.Schema, constraints...)
	return g
}

func pick[T any](g *KeyGraph, choices ...T) T { return choices[g.random.IntN(len(choices))] }

// columns returns those that keys use. Each one's name begins with that of its kind.
func (t *keyedTable) columns() []string {
	columns := []string{"id", "code", "lot"}
	for _, key := range t.keys {
		for _, column := range key.columns {
			if !slices.Contains(columns, column) {
				columns = append(columns, column)
			}
		}
	}
	return columns
}

func (g *KeyGraph) addKey(t, parent *keyedTable) (statements []string) {
	key := &randomKey{parent: parent, referenced: pick(g, []string{"id"}, []string{"id"}, []string{"code"}, []string{"lot", "id"}, []string{"code", "lot"})}
	if len(parent.keys) > 0 && parent != t && (parent.chained || g.tangled) && g.random.IntN(2) == 0 {
		key.referenced = parent.keys[0].columns
	}
	for _, column := range key.referenced {
		kind, _, _ := strings.Cut(column, "_")
		suffix := len(t.keys)
		if g.tangled {
			suffix = g.random.IntN(2)
		}
		key.columns = append(key.columns, fmt.Sprint(kind, "_", suffix))
	}
	actions := []string{"CASCADE", "CASCADE", "CASCADE", "SET NULL", "SET NULL", "RESTRICT"}
	if t.chained && g.random.IntN(3) == 0 {
		t.primary = append(slices.Clone(key.columns), "id")
		actions = []string{"CASCADE"}
	}
	t.keys = append(t.keys, key)
	referenced := strings.Join(key.referenced, ", ")
	return []string{
		fmt.Sprintf("ALTER TABLE %s ADD INDEX (%s)", parent.name, referenced),
		fmt.Sprintf("ALTER TABLE %s ADD FOREIGN KEY (%s) REFERENCES %s (%s) ON DELETE %s ON UPDATE %s",
			t.name, strings.Join(key.columns, ", "), parent.name, referenced, pick(g, actions...), pick(g, actions...)),
	}
}

func (g *KeyGraph) value(column string) string {
	switch kind, _, _ := strings.Cut(column, "_"); {
	case g.random.IntN(15) == 0:
		return "NULL"
	case kind == "code":
		return "'" + pick(g, spellings...) + "'"
	case kind == "lot":
		return fmt.Sprint(g.random.IntN(4) - 1)
	default:
		return fmt.Sprint(g.random.IntN(40))
	}
}

// insert takes the values of each key from a row of its parent, perhaps in another spelling.
func (g *KeyGraph) insert(verb string, t *keyedTable) string {
	values, from := map[string]string{}, "(SELECT 1) one"
	for i, key := range t.keys {
		from += fmt.Sprintf(" LEFT JOIN (SELECT * FROM %s ORDER BY RAND(%d) LIMIT 1) p%d ON %t", key.parent.name, g.random.IntN(1e6), i, g.random.IntN(8) > 0)
		for j, column := range key.columns {
			values[column] = fmt.Sprintf("p%d.%s", i, key.referenced[j])
			if strings.HasPrefix(column, "code") {
				values[column] = fmt.Sprintf(pick(g, "%s", "%s", "UPPER(%s)", "CONCAT(%s, ' ')"), values[column])
			}
		}
	}
	var list []string
	for _, column := range t.columns() {
		if values[column] == "" {
			values[column] = g.value(column)
		}
		list = append(list, values[column])
	}
	return fmt.Sprintf("%s INTO %s (note, %s) SELECT 'n%d', %s FROM %s", verb, t.name, strings.Join(t.columns(), ", "), g.random.IntN(3), strings.Join(list, ", "), from)
}

func (g *KeyGraph) change() string {
	t := pick(g, g.tables...)
	where := fmt.Sprintf(" WHERE id %% 5 = %d ORDER BY id %s LIMIT %d", g.random.IntN(5), pick(g, "", "DESC"), 1+g.random.IntN(3))
	switch column := pick(g, t.columns()...); g.random.IntN(20) {
	case 0, 1:
		return "DELETE FROM " + t.name + where
	case 2:
		return g.insert("REPLACE", t)
	case 3:
		return fmt.Sprintf("%s ON DUPLICATE KEY UPDATE %s.%s = %s", g.insert("INSERT", t), t.name, column, g.value(column))
	case 4, 5:
		return fmt.Sprintf("UPDATE %s SET %s = %s%s", t.name, column, g.value(column), where)
	case 6:
		return "UPDATE " + t.name + " SET " + pick(g, "id = id + 1", "id = id + 5, lot = lot + 1", "code = UPPER(code)", "code = LOWER(code), lot = 0") + where
	case 7:
		return "UPDATE " + t.name + " SET note = CONCAT(note, '+')" + where
	default:
		return g.insert("INSERT", t)
	}
}

func (g *KeyGraph) nextStep() []string {
	g.steps++
	xid, t := fmt.Sprintf("'%s %d'", g.tables[0].name, g.steps), pick(g, g.tables...)
	switch kind := g.random.IntN(100); {
	case kind < 4:
		return []string{"SET foreign_key_checks = 0", g.change(), "SET foreign_key_checks = 1"}
	case kind < 8:
		return []string{"XA START " + xid, g.change(), g.change(), "XA END " + xid, "XA PREPARE " + xid, pick(g, "XA COMMIT ", "XA COMMIT ", "XA ROLLBACK ") + xid}
	case kind < 14:
		return []string{"BEGIN", g.change(), "SAVEPOINT s", g.change(), g.change(), "ROLLBACK TO s", g.change(), "COMMIT"}
	case kind < 40:
		return []string{"BEGIN", g.change(), g.change(), g.change(), g.change(), g.change(), "COMMIT"}
	case kind == 40 && g.tangled:
		return pick(g,
			[]string{fmt.Sprintf("ALTER TABLE %s ADD COLUMN extra%d INT DEFAULT 7 FIRST", t.name, g.steps)},
			[]string{"SET foreign_key_checks = 0", "TRUNCATE " + t.name, "SET foreign_key_checks = 1"},
			[]string{"ALTER TABLE " + t.name + " MODIFY note MEDIUMTEXT AFTER id"},
			[]string{fmt.Sprintf("RENAME TABLE %s TO %[1]s_away", t.name), fmt.Sprintf("RENAME TABLE %s_away TO %[1]s", t.name)})
	default:
		return []string{g.change()}
	}
}

// Work makes so many transactions. It passes over the statements that a constraint refuses.
func (g *KeyGraph) Work(conn *client.Conn, steps int) error {
	const tooDeep, tooDeepOnMariaDB, engineRefuses = 3008, 152, 1296
	if _, err := conn.Execute(allowAnyParentKey); err != nil {
		return err
	}
	refusals := []uint16{
		mysql.ER_DUP_ENTRY, mysql.ER_ROW_IS_REFERENCED_2, mysql.ER_NO_REFERENCED_ROW_2, mysql.ER_BAD_NULL_ERROR, mysql.ER_DROP_INDEX_FK,
		mysql.ER_FOREIGN_DUPLICATE_KEY_WITH_CHILD_INFO, mysql.ER_FOREIGN_DUPLICATE_KEY_WITHOUT_CHILD_INFO, tooDeep, tooDeepOnMariaDB, engineRefuses,
	}
	for range steps {
		for _, statement := range g.nextStep() {
			_, err := conn.Execute(statement)
			if refusal, is := errors.AsType[*mysql.MyError](err); err != nil && (!is || !slices.Contains(refusals, refusal.Code)) {
				return fmt.Errorf("%s: %w", statement, err)
			}
		}
	}
	return nil
}
