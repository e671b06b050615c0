package postgres

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jetcdc/jetcdc/internal/pgclient"
	"github.com/jetcdc/jetcdc/schema"
)

// A publication that jetcdc has made has the captured tables, each by name. Any other is the user's, and is never altered.

const (
	neverCreate = "disabled"
	// debeziumPublication is the one that Flink CDC reads by default.
	debeziumPublication = "dbz_publication"
)

// A publication's comment tells that jetcdc has made it, and whether the slot too. Both texts are stored.
func madeForSlot(slot string) string  { return "Made by jetcdc for the slot " + slot }
func madeWithSlot(slot string) string { return "Made by jetcdc with the slot " + slot }

type publication struct {
	OID           uint32
	Name, Comment string
	// IsOwn says that jetcdc has made it for this slot.
	IsOwn bool
	// HasAll is FOR ALL TABLES, and SendsAll says that it leaves out no kind of change.
	HasAll, SendsAll, ViaRoot, SendsGenerated bool
	// Tables and Schemas are by their own OIDs.
	Tables, Schemas map[uint32]membership
}

type membership struct {
	// OID is that of the catalogue's row, which is another once the table has been taken out and put back.
	OID uint32
	// IsFiltered says that it has a row filter or a list of columns.
	IsFiltered bool
}

// findPublication returns nil if there is none of that name.
func (c *session) findPublication(name, slot string) (*publication, error) {
	isFiltered, schemas, sendsGenerated := "false", "NULL", "false"
	if c.version >= publishesSchemas {
		isFiltered = "prqual IS NOT NULL OR prattrs IS NOT NULL"
		schemas = "(SELECT json_object_agg(pnnspid, json_build_object('oid', oid::int8)) FROM pg_publication_namespace WHERE pnpubid = p.oid)"
	}
	if c.version >= publishesGenerated {
		sendsGenerated = "pubgencols = 's'"
	}
	found, err := selectOne[publication](c, fmt.Sprintf(`SELECT oid::int8, pubname AS name, obj_description(oid, 'pg_publication') AS comment, puballtables AS hasall,
			pubinsert AND pubupdate AND pubdelete AND pubtruncate AS sendsall, pubviaroot AS viaroot, %s AS sendsgenerated, %s AS schemas,
			(SELECT json_object_agg(prrelid, json_build_object('oid', oid::int8, 'isfiltered', %s)) FROM pg_publication_rel WHERE prpubid = p.oid) AS tables
		FROM pg_publication p WHERE pubname = %s`, sendsGenerated, schemas, isFiltered, pgclient.Literal(name)))
	if found != nil {
		found.IsOwn = found.Comment == madeForSlot(slot) || found.Comment == madeWithSlot(slot)
	}
	return found, err
}

func ownPublicationName(slot string) string {
	name := "jetcdc_" + slot
	if len(name) > pgclient.MaxName {
		return slot
	}
	return name
}

// choosePublication returns the one that a first run reads. Its OID is 0 if it is yet to be made.
func (s *Source) choosePublication(c *session) (*publication, error) {
	rows, err := c.query("SELECT has_database_privilege(current_database(), 'CREATE')")
	if err != nil {
		return nil, err
	}
	mayCreate, isToBeCreated := rows[0][0] == "t", s.autocreate != neverCreate && s.startup != committedOffset
	names := []string{s.publication}
	if s.publication == "" {
		names = []string{ownPublicationName(s.slot)}
	}
	if s.publication == "" && (!mayCreate || !isToBeCreated) {
		names = append(names, debeziumPublication)
	}
	for _, name := range names {
		if found, err := c.findPublication(name, s.slot); found != nil || err != nil {
			return found, err
		}
	}
	create := fmt.Sprintf("CREATE PUBLICATION %s FOR TABLE ... WITH (publish_via_partition_root = true)", pgclient.Name(names[0]))
	switch {
	case s.startup == committedOffset:
		return nil, fmt.Errorf("there is no publication %q, and committed-offset needs the one that the slot has been read with; name it in debezium.publication.name", names[0])
	case !isToBeCreated:
		return nil, fmt.Errorf("there is no publication %q; run %s, or remove debezium.publication.autocreate.mode", names[0], create)
	case !mayCreate:
		return nil, fmt.Errorf("the user may not create a publication; run GRANT CREATE ON DATABASE %s TO %s, or have the tables' owner run %s",
			pgclient.Name(s.server.Database), pgclient.Name(s.server.User), create)
	}
	return &publication{Name: names[0], IsOwn: true, SendsAll: true, ViaRoot: true, SendsGenerated: c.version >= publishesGenerated}, nil
}

func (c *session) createPublication(p *publication, comment string) error {
	options := "publish_via_partition_root = true"
	if p.SendsGenerated {
		options += ", publish_generated_columns = stored"
	}
	return c.exec(fmt.Sprintf("CREATE PUBLICATION %[1]s WITH (%[2]s); COMMENT ON PUBLICATION %[1]s IS %[3]s", pgclient.Name(p.Name), options, pgclient.Literal(comment)))
}

// alterPublication adds or drops a table. Neither holds up the table's readers or writers.
func (c *session) alterPublication(p *publication, verb string, table tableName) error {
	err := c.exec(fmt.Sprintf("ALTER PUBLICATION %s %s TABLE ONLY %s", pgclient.Name(p.Name), verb, table.quoted()))
	if pgclient.HasCode(err, pgclient.UndefinedTable, pgclient.UndefinedSchema, pgclient.UndefinedObject) {
		return interrupted(fmt.Errorf("table %s has changed while it was published: %w", table.quoted(), err))
	}
	return err
}

func (p *publication) checkSendsAll() error {
	if p.SendsAll {
		return nil
	}
	return fmt.Errorf("the publication %q leaves out some kinds of change; run ALTER PUBLICATION %s SET (publish = 'insert, update, delete, truncate')", p.Name, pgclient.Name(p.Name))
}

// membershipOf is empty unless the slot sends all of a table's changes under its own OID.
func (p *publication) membershipOf(t listedTable, tables map[uint32]listedTable) string {
	own := p.entryOf(t)
	for above, has := tables[t.Parent]; has; above, has = tables[above.Parent] {
		switch entry := p.entryOf(above); {
		case entry == "":
		case p.ViaRoot:
			return ""
		default:
			own += "," + entry
		}
	}
	if own == "" || p.Tables[t.OID].IsFiltered {
		return ""
	}
	return fmt.Sprint(p.OID, ":", own)
}

func (p *publication) entryOf(t listedTable) string {
	switch {
	case p.HasAll:
		return "all"
	case p.Schemas[t.Namespace].OID != 0:
		return fmt.Sprint(p.Schemas[t.Namespace].OID)
	case p.Tables[t.OID].OID != 0:
		return fmt.Sprint(p.Tables[t.OID].OID)
	default:
		return ""
	}
}

// obstacleTo returns why a table's changes cannot be had, with the statement that mends it, or nil.
func (p *publication) obstacleTo(t *description, tables map[uint32]listedTable, user string) error {
	name, isMember := t.quoted(), p.membershipOf(tables[t.OID], tables) != ""
	alter := "ALTER PUBLICATION " + pgclient.Name(p.Name)
	if unlogged := find(t.Leaves, func(l catalogLeaf) bool { return !l.IsLogged }); unlogged != nil {
		return fmt.Errorf("the changes of %s are not in the WAL, since it is unlogged or foreign; run ALTER TABLE %[1]s SET LOGGED, or add the table to tables.exclude", unlogged.Name)
	}
	switch harm := p.harmTo(t); {
	case harm != nil && (p.IsOwn || !isMember):
		return harm
	case t.Partitioned && !p.ViaRoot:
		return fmt.Errorf("the publication sends the rows of %s as those of its partitions; run %s SET (publish_via_partition_root = true), or name another publication", name, alter)
	case p.Tables[t.OID].IsFiltered:
		return fmt.Errorf("the publication leaves out rows or columns of %[1]s; run %[2]s DROP TABLE ONLY %[1]s; %[2]s ADD TABLE ONLY %[1]s", name, alter)
	case isMember:
		return nil
	case p.entryOf(tables[t.OID]) != "":
		return fmt.Errorf("the publication sends the rows of %s as those of the table that it is a partition of; select that table in its place", name)
	case !p.IsOwn:
		return fmt.Errorf("the publication %q lacks table %s; run %s ADD TABLE ONLY %[2]s", p.Name, name, alter)
	case !t.IsOwned:
		return fmt.Errorf("only its owner may publish table %s; run GRANT %s TO %s, or name a publication of your own in debezium.publication.name", name, pgclient.Name(t.Owner), pgclient.Name(user))
	default:
		return nil
	}
}

// harmTo returns why the application's updates and deletes would fail once the table is published, or nil.
func (p *publication) harmTo(t *description) error {
	const harm = "once it is published its updates and deletes would fail"
	keyIdentifies := len(t.relation.Key) > 0 && (t.Identity == identityDefault || t.Identity == identityFull || len(t.IdentityIndex) > 0)
	var mends []string
	for _, l := range t.Leaves {
		hasKey := keyIdentifies && (!t.Partitioned || l.Identity == identityDefault && slices.Equal(t.key(), t.PrimaryKey))
		if !hasKey && l.Identity != identityFull {
			mends = append(mends, "ALTER TABLE "+l.Name+" REPLICA IDENTITY FULL")
		}
	}
	unsent := find(t.Columns, func(c catalogColumn) bool { return c.Generated == "v" || c.Generated != "" && !p.SendsGenerated })
	hasFull := slices.ContainsFunc(t.Leaves, func(l catalogLeaf) bool { return l.Identity == identityFull })
	switch {
	case t.refusesUnsentIdentity && unsent != nil && (hasFull || mends != nil):
		return fmt.Errorf("table %s has the generated column %s, which the server does not send, and %s; give it a primary key and REPLICA IDENTITY DEFAULT", t.quoted(), schema.Quote(unsent.Name), harm)
	case mends != nil:
		return fmt.Errorf("table %s has no key that the WAL can tell its rows by, and %s; give it a primary key that is not deferrable, or run %s", t.quoted(), harm, strings.Join(mends, "; "))
	default:
		return nil
	}
}
