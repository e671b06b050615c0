package postgres

import (
	"cmp"
	"fmt"
	"slices"
)

// No query here takes a lock on a user's table, so none waits for DDL or holds any up.

// listedTable is a table or a partition.
type listedTable struct {
	OID uint32
	tableName
	Namespace uint32
	// Parent is 0 unless it is a partition.
	Parent uint32
}

func (c *session) listTables() (map[uint32]listedTable, error) {
	found, err := selectAll[listedTable](c, `SELECT c.oid::int8, n.nspname AS schema, c.relname AS name, n.oid::int8 AS namespace,
			(SELECT inhparent::int8 FROM pg_inherits WHERE c.relispartition AND inhrelid = c.oid) AS parent
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND n.nspname NOT IN ('pg_catalog', 'information_schema')`)
	tables := make(map[uint32]listedTable, len(found))
	for _, t := range found {
		tables[t.OID] = t
	}
	return tables, err
}

// leavesOfTable follows a select list, and gives as l the tables that hold the rows of the table c.
const leavesOfTable = ` FROM (WITH RECURSIVE tree (oid, kind, attached) AS (
		SELECT c.oid, c.relkind, 0::int8
		UNION ALL SELECT i.inhrelid, (SELECT relkind FROM pg_class WHERE oid = i.inhrelid), greatest(tree.attached, i.xmin::text::int8)
		FROM tree JOIN pg_inherits i ON tree.kind = 'p' AND i.inhparent = tree.oid)
	SELECT * FROM tree WHERE kind <> 'p') tree JOIN pg_class l ON l.oid = tree.oid`

// fingerprintOfTable changes whenever the description of the table c may. Any change of any enum or composite type counts.
var fingerprintOfTable = fmt.Sprintf(`encode(substr(sha256(convert_to(concat_ws('|', c.oid, c.relnamespace::regnamespace, c.relname, c.relreplident, c.relowner,
	(SELECT string_agg(concat(attnum, ':', a.xmin, CASE WHEN atttypid >= %d THEN concat(format_type(atttypid, -1),
			(SELECT sum(hashtext(concat(oid, enumlabel))) FROM pg_enum),
			(SELECT sum(f.xmin::text::int8) FROM pg_class o JOIN pg_attribute f ON f.attrelid = o.oid WHERE o.relkind = 'c')) END), ',' ORDER BY attnum)
		FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0),
	(SELECT string_agg(concat(indexrelid, indisprimary, indisreplident, indisvalid), ',' ORDER BY indexrelid) FROM pg_index WHERE indrelid = c.oid AND (indisprimary OR indisreplident)),
	(SELECT string_agg(concat(l.oid, ':', l.relfilenode, l.relreplident, l.relpersistence, tree.attached), ',' ORDER BY l.oid)`+leavesOfTable+`)
	), 'UTF8')), 1, 12), 'base64')`, firstUserDefinedOID)

// fingerprints leaves out the tables that do not exist.
func (c *session) fingerprints(oids []uint32) (map[uint32]string, error) {
	type row struct {
		OID         uint32
		Fingerprint string
	}
	rows, err := selectAll[row](c, "SELECT c.oid::int8, "+fingerprintOfTable+" AS fingerprint FROM pg_class c WHERE c.oid = ANY ("+oidArray(oids)+")")
	found := make(map[uint32]string, len(rows))
	for _, next := range rows {
		found[next.OID] = next.Fingerprint
	}
	return found, err
}

// catalogTable is a table as the catalogue has it now.
type catalogTable struct {
	OID uint32
	tableName
	Partitioned bool
	Identity    string
	LastNumber  int
	Fingerprint string
	Owner       string
	IsOwned     bool
	Columns     []catalogColumn
	// PrimaryKey is empty if that is deferrable, since rows may then share a key for a while.
	PrimaryKey, IdentityIndex []int
	KeyConstraint             uint32
	Leaves                    []catalogLeaf
}

type catalogColumn struct {
	Number   int
	Name     string
	Type     uint32
	Modifier int32
	Version  xid
	// Generated is empty, or "s" for a stored column, or "v" for a virtual one.
	Generated string
	// Missing has what the rows from before the column hold in it, as an array of one item, once for each value that a leaf has.
	Missing []string
}

type catalogLeaf struct {
	leaf
	Name       string
	IsLogged   bool
	Rows, Size int64
	// IsBorn says that it was created as a partition, and so empty.
	IsBorn bool
	// Stamps are the transactions that have last changed it and the relations that are rebuilt with it.
	Stamps []xid
}

// A table that is attached as a partition has its columns' rows in the catalogue updated, and its system columns' rows not.
var tablesQuery = `SELECT c.oid::int8, n.nspname AS schema, c.relname AS name, c.relkind = 'p' AS partitioned, c.relreplident AS identity, c.relnatts AS lastnumber,
	` + fingerprintOfTable + ` AS fingerprint, pg_get_userbyid(c.relowner) AS owner, pg_has_role(c.relowner, 'USAGE') AS isowned,
	(SELECT json_agg(found ORDER BY number) FROM (
		SELECT attnum AS number, attname AS name, atttypid::int8 AS type, atttypmod AS modifier, a.xmin::text::int8 AS version, attgenerated AS generated,
			CASE WHEN c.relkind = 'p' THEN ARRAY(SELECT DISTINCT m.attmissingval::text` + leavesOfTable + `
					JOIN pg_attribute m ON m.attrelid = l.oid AND m.attname = a.attname AND m.atthasmissing)
				WHEN atthasmissing THEN ARRAY[attmissingval::text] END AS missing
		FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) found) AS columns,
	(SELECT (indkey::int2[])[0:indnkeyatts - 1] FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate AND indisvalid) AS primarykey,
	(SELECT (indkey::int2[])[0:indnkeyatts - 1] FROM pg_index WHERE indrelid = c.oid AND indisreplident AND indisvalid) AS identityindex,
	(SELECT oid::int8 FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p') AS keyconstraint,
	(SELECT json_agg(found ORDER BY oid) FROM (
		SELECT l.oid::int8, l.relfilenode::int8 AS file, l.relreplident AS identity, tree.attached, l.oid::regclass::text AS name,
			l.relpersistence = 'p' AND l.relkind = 'r' AS islogged, greatest(l.reltuples, 0)::int8 AS rows,
			(l.relpages + coalesce((SELECT relpages FROM pg_class WHERE oid = l.reltoastrelid), 0)::int8) * current_setting('block_size')::int8 AS size,
			EXISTS (SELECT FROM pg_attribute own JOIN pg_attribute system ON system.attrelid = l.oid AND system.attnum = -1
				WHERE own.attrelid = l.oid AND own.attnum > 0 AND own.xmin = system.xmin AND own.cmin = system.cmin) AS isborn,
			ARRAY(SELECT xmin::text::int8 FROM pg_class WHERE oid = ANY (ARRAY[l.oid, l.reltoastrelid] || ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = l.oid))) AS stamps
		` + leavesOfTable + `) found) AS leaves
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = ANY (%s)`

// description is a table of the catalogue, and the definition that is made of it.
type description struct {
	*catalogTable
	relation *relation
	types    typeCatalog
	// refusesUnsentIdentity says that the server fails an update whose old row it cannot publish whole.
	refusesUnsentIdentity bool
}

// describe leaves out the tables that do not exist. withGenerated says that the slot sends stored generated columns.
func (s *Source) describe(c *session, oids []uint32, withGenerated bool) (map[uint32]*description, error) {
	described := map[uint32]*description{}
	if len(oids) == 0 {
		return described, nil
	}
	tables, err := selectAll[*catalogTable](c, fmt.Sprintf(tablesQuery, oidArray(oids)))
	if err != nil {
		return nil, err
	}
	var typeOIDs []uint32
	for _, t := range tables {
		for _, next := range t.Columns {
			typeOIDs = append(typeOIDs, next.Type)
		}
	}
	slices.Sort(typeOIDs)
	types, err := c.types(slices.Compact(typeOIDs))
	for _, t := range tables {
		described[t.OID] = &description{catalogTable: t, relation: s.relationOf(t, types, withGenerated), types: types, refusesUnsentIdentity: c.version >= publishesGenerated}
	}
	return described, err
}

// withOptions makes an edit of the options for types look like a change of every table.
func (s *Source) withOptions(fingerprint string, withGenerated bool) string {
	o := s.types
	return fmt.Sprintf("%s%.1s%.1s%.1s%.2s%.1s", fingerprint, o.decimal, o.interval, o.hstore, o.binary, fmt.Sprint(withGenerated))
}

func (s *Source) relationOf(t *catalogTable, types typeCatalog, withGenerated bool) *relation {
	r := &relation{OID: t.OID, tableName: t.tableName, Partitioned: t.Partitioned, LastNumber: t.LastNumber, Fingerprint: s.withOptions(t.Fingerprint, withGenerated)}
	for _, c := range t.Columns {
		if c.Generated == "" || c.Generated == "s" && withGenerated {
			next := s.columnOf(types, announcedColumn{name: c.Name, typeOID: c.Type, modifier: c.Modifier})
			next.Number = c.Number
			next.Version = c.Version
			r.Columns = append(r.Columns, next)
		}
	}
	for _, next := range t.Leaves {
		r.Leaves = append(r.Leaves, next.leaf)
	}
	key := t.key()
	if slices.ContainsFunc(key, func(number int) bool { return r.numbered(number) == nil }) {
		return r
	}
	if len(key) > 0 && slices.Equal(key, t.PrimaryKey) {
		r.KeyConstraint = t.KeyConstraint
	}
	for _, number := range key {
		c := r.numbered(number)
		base, _ := types.base(c.TypeOID, c.Modifier)
		c.Cast = base.Name
		c.Operators = cmp.Or(base.Operators, "pg_catalog")
		r.Key = append(r.Key, c.Name)
	}
	return r
}

func (s *Source) columnOf(types typeCatalog, c announcedColumn) column {
	return column{Name: c.name, TypeOID: c.typeOID, Modifier: c.modifier, Value: s.types.valueTypeOf(types, c.typeOID, c.modifier), Spelling: types.spellingOf(c.typeOID)}
}

// key is the primary key, unless deletes tell only the columns of another index.
func (t *catalogTable) key() []int {
	lacksKeyColumn := slices.ContainsFunc(t.PrimaryKey, func(number int) bool { return !slices.Contains(t.IdentityIndex, number) })
	if t.Identity == identityIndex && len(t.IdentityIndex) > 0 && (lacksKeyColumn || len(t.PrimaryKey) == 0) {
		return t.IdentityIndex
	}
	return t.PrimaryKey
}

// estimate returns the server's guess of how many rows the table has, and of their mean size.
func (t *catalogTable) estimate() (rows, rowSize int64) {
	var size int64
	for _, next := range t.Leaves {
		rows += next.Rows
		size += next.Size
	}
	return rows, size / max(rows, 1)
}
