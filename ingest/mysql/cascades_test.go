package mysql

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/jetcdc/jetcdc/bench/rig"
	"github.com/jetcdc/jetcdc/ingest"
)

var (
	keyGraphs = flag.Uint64("key-graphs", 4, "how many random graphs of foreign keys to try")
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first")
)

// Every change must name the row as the sink has it, so one that comes twice fails too, as it would on MySQL 9.6.
func TestRandomCascades(t *testing.T) {
	needServer(t)
	for seed := *firstSeed; seed < *firstSeed+*keyGraphs; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { tryKeyGraph(t, seed) })
	}
}

func tryKeyGraph(t *testing.T, seed uint64) {
	database, tangled := fmt.Sprint("graph", places.Add(1)), seed%3 == 0
	graph, c := rig.NewKeyGraph(database, seed, tangled), newTestCapture(t, database, seed)
	c.forgetful = true
	c.TableNeeds.DeletesByKey = seed%2 == 0
	t.Log(strings.Join(graph.Schema, ";\n"))
	check(t, testServer.Exec(graph.Schema...))
	t.Cleanup(func() {
		check(t, testServer.Exec("SET foreign_key_checks = 0", "DROP DATABASE "+database, "DROP DATABASE "+database+"_aside"))
	})
	conn, err := testServer.Connect()
	check(t, err)
	defer func() { _ = conn.Close() }()
	check(t, graph.Work(conn, 150))
	underKills := func() {
		worked := make(chan error, 1)
		go func() { worked <- graph.Work(conn, 150) }()
		for range 6 {
			c.read(1 + c.random.IntN(90))
		}
		check(t, <-worked)
		c.catchUp()
		c.expectEqual(graph.Captured...)
	}

	underKills()
	copies := c.copies()
	underKills()
	if !tangled && c.copies() != copies {
		t.Fatalf("kills have cost %d copies", c.copies()-copies)
	}

	check(t, os.RemoveAll(c.folder))
	c.catchUp()
	if !tangled && c.copies() != copies {
		t.Fatalf("an index that was deleted while nothing changed has cost %d copies", c.copies()-copies)
	}
	check(t, graph.Work(conn, 100))
	c.read(1 + c.random.IntN(90))
	check(t, os.RemoveAll(c.folder))
	underKills()
	if stores, _ := os.ReadDir(c.folder); testServer.Release == rig.MySQL9 && len(stores) > 0 {
		t.Error("a server that logs cascades has got an index")
	}
	t.Logf("%d events, %d cut transactions, %d copies", len(c.events), c.cuts, c.copies())
}

// newFamily makes a parent that is not captured, and reads it with its captured tables.
func newFamily(t *testing.T, statements ...string) *testCapture {
	needServer(t)
	database := fmt.Sprint("family", places.Add(1))
	check(t, testServer.Exec("CREATE DATABASE "+database))
	c := newTestCapture(t, database, 1)
	c.options["tables.exclude"] = database + ".parent"
	c.options["scan.incremental.snapshot.chunk.size"] = "10000"
	c.sql("CREATE TABLE parent (id INT PRIMARY KEY, code INT UNIQUE)", "INSERT INTO parent VALUES (1, 1), (2, 2), (3, 3), (4, 4)")
	c.sql(statements...)
	c.catchUp()
	return c
}

func TestCascadesAfterOtherEvents(t *testing.T) {
	const deletes, updates = "DELETE FROM parent WHERE id = 1", "UPDATE parent SET code = 9 WHERE id = 2"
	for _, test := range []struct {
		name, events string
		// copies says that the cascades cannot be known if they follow at once.
		copies bool
	}{
		{"a column is added", "ALTER TABLE child ADD COLUMN extra VARCHAR(5) NOT NULL DEFAULT 'x' FIRST, ADD COLUMN other DATE", false},
		{"a column is dropped", "ALTER TABLE child DROP COLUMN v", false},
		{"a column is widened", "ALTER TABLE child MODIFY v VARCHAR(300)", false},
		{"keys' columns are renamed", "ALTER TABLE child RENAME COLUMN code TO other; ALTER TABLE parent ADD COLUMN extra INT FIRST", false},
		{"the child is truncated", "TRUNCATE child; INSERT INTO child VALUES (7, 1, 'z')", false},
		{"both are created if they do not exist", "CREATE TABLE IF NOT EXISTS parent (id INT);CREATE TABLE IF NOT EXISTS child (id INT)", false},
		{"the key is dropped", "ALTER TABLE child DROP FOREIGN KEY up", false},
		{"the parent's images are minimal", "SET binlog_row_image = MINIMAL; UPDATE parent SET id = 8 WHERE id = 4", false},
		{"a minimal insert leaves columns out", "SET binlog_row_image = MINIMAL; INSERT INTO child (id) VALUES (8); INSERT INTO child (id, code) VALUES (9, 1); SET binlog_row_image = FULL", false},
		{"a minimal insert takes a new default", "ALTER TABLE child ALTER code SET DEFAULT 1; SET binlog_row_image = MINIMAL; INSERT INTO child (id) VALUES (8); SET binlog_row_image = FULL", true},
		{"a minimal image lacks the key", "SET binlog_row_image = MINIMAL; DELETE FROM parent WHERE id = 3", true},
		{"the key is replaced", "ALTER TABLE child DROP FOREIGN KEY up; ALTER TABLE child ADD FOREIGN KEY (code) REFERENCES parent (code) ON DELETE SET NULL ON UPDATE SET NULL", true},
		{"a key comes and goes", "ALTER TABLE child DROP FOREIGN KEY up; ALTER TABLE child ADD CONSTRAINT brief FOREIGN KEY (code) REFERENCES parent (id) ON DELETE CASCADE;" +
			"DELETE FROM parent WHERE id = 3; ALTER TABLE child DROP FOREIGN KEY brief", true},
		{"the parent is renamed", "RENAME TABLE parent TO away; DELETE FROM away WHERE id = 3; RENAME TABLE away TO parent", true},
		{"the child is swapped", "CREATE TABLE _child_new (id INT PRIMARY KEY, code INT, v VARCHAR(9), FOREIGN KEY (code) REFERENCES parent (code) ON DELETE SET NULL ON UPDATE CASCADE);" +
			"INSERT INTO _child_new SELECT * FROM child; RENAME TABLE child TO _child_old, _child_new TO child; DROP TABLE _child_old", true},
		{"a generated column follows the key", "ALTER TABLE child ADD COLUMN twice INT AS (2 * code)", true},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := newFamily(t, "CREATE TABLE child (id INT PRIMARY KEY, code INT, v VARCHAR(9), CONSTRAINT up FOREIGN KEY (code) REFERENCES parent (code) ON DELETE CASCADE ON UPDATE CASCADE)",
				"INSERT INTO child VALUES (1, 1, 'a'), (2, 2, 'b'), (3, 3, 'c'), (4, NULL, 'd')")
			c.sql(strings.Split(test.events, ";")...)
			c.sql(deletes, updates)
			c.catchUp()
			c.expectEqual("child")
			copies := c.copies("child")
			if !test.copies && copies > 1 {
				t.Errorf("the table was copied %d times", copies)
			}
			c.sql("DELETE FROM parent WHERE id = 2")
			c.catchUp()
			c.expectEqual("child")
			if c.copies("child") > copies {
				t.Error("a later cascade has cost a copy")
			}
		})
	}
}

// Rows from a query and from the binlog must meet in the index, as keys and as the values of a row without one.
func TestCascadesByKeysOfEveryType(t *testing.T) {
	types := [][2]string{
		{"TINYINT UNSIGNED", "200"}, {"MEDIUMINT", "-7"}, {"BIGINT UNSIGNED", "18446744073709551615"}, {"DECIMAL(8, 2) ZEROFILL", "0.5"}, {"DECIMAL(40, 3)", "-12"},
		{"BINARY(4)", "'a'"}, {"VARBINARY(4)", "''"}, {"DATE", "'2020-02-03'"}, {"DATETIME(3)", "'2020-02-03'"}, {"TIMESTAMP(6) NULL", "'2020-02-03 04:05:06.7'"},
		{"TIME(2)", "'00:00:00'"}, {"YEAR", "2020"}, {"BIT(9)", "257"}, {"ENUM('a', 'b')", "'b'"}, {"SET('a', 'b')", "'a,b'"},
	}
	var creates, inserts, deletes, names []string
	for i, kind := range types {
		names = append(names, fmt.Sprint("child", i))
		insert := fmt.Sprintf(`INSERT INTO child%d VALUES (%s, 1.1, '{"a": [1, "é"]}', POINT(1, 2), 'text')`, i, kind[1])
		creates = append(creates, fmt.Sprintf("CREATE TABLE parent%d (k %s UNIQUE)", i, kind[0]), fmt.Sprintf("INSERT INTO parent%d VALUES (%s)", i, kind[1]),
			fmt.Sprintf("CREATE TABLE child%d (k %s, f FLOAT, j JSON, g POINT, t TEXT, FOREIGN KEY (k) REFERENCES parent%[1]d (k) ON DELETE SET NULL)", i, kind[0]), insert, insert)
		inserts = append(inserts, fmt.Sprintf("DELETE FROM child%d LIMIT 1", i), insert)
		deletes = append(deletes, fmt.Sprint("DELETE FROM parent", i))
	}
	c := newFamily(t, creates...)
	copies := c.copies()
	c.sql(append(inserts, deletes...)...)
	c.catchUp()
	c.expectEqual(names...)
	if c.copies() > copies {
		t.Errorf("%d tables were copied again", c.copies()-copies)
	}
}

func TestACutCascade(t *testing.T) {
	for _, losesIndex := range []bool{false, true} {
		t.Run(fmt.Sprint("the index is lost: ", losesIndex), func(t *testing.T) {
			c := newFamily(t, "CREATE TABLE child (id INT PRIMARY KEY, p INT, v TEXT, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE)",
				"INSERT INTO child "+rig.Sequence(1500)+"SELECT n, IF(n > 3, 1, 2), REPEAT('x', 1500) FROM numbers", "CREATE TABLE journal (n INT)")
			c.sql("BEGIN", "INSERT INTO journal VALUES (1)", "DELETE FROM parent WHERE id = 1", "INSERT INTO journal VALUES (2)", "INSERT INTO journal VALUES (3)", "COMMIT")
			for patience := 2; c.places[len(c.places)-1].skip < 300; patience++ {
				c.read(patience)
				if c.count(func(e capturedEvent) bool { return e.after["n"] == "3" }) > 0 {
					t.Fatal("the transaction was not cut")
				}
			}
			if losesIndex {
				check(t, os.RemoveAll(c.folder))
			}
			c.catchUp()
			c.expectEqual("child", "journal")
			if c.copies("journal") > 1 || !losesIndex && c.copies("child") > 1 {
				t.Errorf("the tables were copied %d times", c.copies())
			}
		})
	}
}

func TestANewTableMissesNothingWhileItIsEmpty(t *testing.T) {
	c := newFamily(t, "CREATE TABLE other (id INT PRIMARY KEY)")
	const columns = " (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE)"
	c.sql("CREATE TABLE idle"+columns, "CREATE TABLE busy"+columns, "INSERT INTO busy VALUES (1), (2)", "DELETE FROM parent WHERE id = 1")
	c.catchUp()
	c.sql("INSERT INTO idle VALUES (2), (3)", "DELETE FROM parent WHERE id = 2")
	c.catchUp()
	c.expectEqual("idle", "busy")
	if c.copies("idle") > 0 {
		t.Error("the table was copied")
	}
}

// The index is of whole rows, and the binlog has given it only a part of some.
func TestCascadesToPartlyLoggedRows(t *testing.T) {
	const minimal, partialJSON, changesJSON = "SET binlog_row_image = MINIMAL", "SET binlog_row_value_options = PARTIAL_JSON", "UPDATE child SET j = JSON_SET(j, '$.a', 2)"
	for name, statements := range map[string][]string{
		"an insert leaves out a default":        {minimal, "INSERT INTO child (id, code) VALUES (3, 1), (4, 2)"},
		"a JSON difference":                     {partialJSON, changesJSON},
		"a JSON difference without its old row": {minimal, partialJSON, changesJSON},
	} {
		t.Run(name, func(t *testing.T) {
			if strings.Contains(name, "JSON") && rig.ChosenRelease() == rig.MariaDB {
				t.Skip("MariaDB logs no differences")
			}
			const document = `'{"a": 1, "b": "a text that is longer than the difference which is logged"}'`
			c := newFamily(t, "CREATE TABLE child (id INT PRIMARY KEY, code INT, j JSON, price DECIMAL(5, 2) DEFAULT 1.5, "+
				"FOREIGN KEY (code) REFERENCES parent (code) ON DELETE CASCADE ON UPDATE CASCADE)",
				"INSERT INTO child VALUES (1, 1, "+document+", 1), (2, 2, "+document+", 2)")
			c.sql(statements...)
			c.sql("DELETE FROM parent WHERE id = 1", "UPDATE parent SET code = 9 WHERE id = 2")
			c.catchUp()
			c.expectEqual("child")
			if c.copies() > 1 {
				t.Error("the table was copied again")
			}
		})
	}
}

// The rows of other can no longer be looked up, so the cascade takes their places among the events that were passed on.
func TestACascadeInACutTransactionThatComesOutShorter(t *testing.T) {
	c := newFamily(t, "CREATE TABLE child (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE)", "INSERT INTO child VALUES (1), (2)",
		"CREATE TABLE other (id INT PRIMARY KEY, v INT, w INT)", "INSERT INTO other VALUES (1, 0, 0), (2, 0, 0), (3, 0, 0)")
	c.mayDiffer = true
	c.sql("SET binlog_row_image = MINIMAL", "BEGIN", "UPDATE other SET v = 1", "UPDATE other SET v = 2", "UPDATE other SET v = 3", "DELETE FROM parent WHERE id = 1", "COMMIT")
	for patience := 1; c.places[len(c.places)-1].skip == 0; patience++ {
		c.read(patience)
		if c.count(func(e capturedEvent) bool { return e.table.ID.Name == "child" && e.before != nil }) > 0 {
			t.Fatal("the transaction was not cut")
		}
	}
	c.sql("ALTER TABLE other DROP COLUMN w")
	c.catchUp()
	c.expectEqual("child", "other")
}

func TestAKeyThatCannotBeFollowedCascadesAtItsXACommit(t *testing.T) {
	c := newFamily(t, "CREATE TABLE measure (k DOUBLE UNIQUE)", "INSERT INTO measure VALUES (1), (2)",
		"CREATE TABLE child (id INT PRIMARY KEY, k DOUBLE, FOREIGN KEY (k) REFERENCES measure (k) ON DELETE CASCADE)", "INSERT INTO child VALUES (1, 1), (2, 2)")
	conn, err := testServer.Connect()
	check(t, err)
	defer func() { _ = conn.Close() }()
	xid := "'" + c.database + "'"
	for _, statement := range []string{"XA START " + xid, "DELETE FROM " + c.database + ".measure WHERE k = 1", "XA END " + xid, "XA PREPARE " + xid} {
		_, err := conn.Execute(statement)
		check(t, err)
	}
	c.catchUp()
	_, err = conn.Execute("XA COMMIT " + xid)
	check(t, err)
	c.catchUp()
	c.expectEqual("child")
}

func TestOnlyAnIndexNeedsAcknowledgements(t *testing.T) {
	ignoresAck := func(c *testCapture) bool {
		return Connector.New(ingest.Setup{}).IgnoresAck(c.places[len(c.places)-1].at.Cursor)
	}
	c := newFamily(t, "CREATE TABLE child (id INT PRIMARY KEY)")
	if !ignoresAck(c) {
		t.Error("a schema without foreign keys has the sink watched")
	}
	c.sql("ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE")
	c.catchUp()
	if ignoresAck(c) != (testServer.Release == rig.MySQL9) {
		t.Error("an index would never forget its steps")
	}
}
