package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jetcdc/jetcdc/bench/rig"
)

var keyGraphs = flag.Uint64("key-graphs", 2, "how many random graphs of foreign keys to try")

func logsCascades(tr *trial) bool { return tr.server.Release == rig.MySQL9 }

// indexStores returns the folders that hold indexes of foreign keys.
func (tr *trial) indexStores() (stores []string) {
	tr.Helper()
	tr.must(filepath.WalkDir(tr.folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && strings.HasPrefix(entry.Name(), "cascades-") {
			stores = append(stores, path)
		}
		return err
	}))
	return stores
}

func (tr *trial) deleteIndexes() {
	tr.Helper()
	for _, store := range tr.indexStores() {
		tr.must(os.RemoveAll(store))
	}
}

// expectNoRepair wants the process to have copied no table, and to have built no index.
func (p *process) expectNoRepair() {
	p.tr.Helper()
	if log := p.stderr.String(); strings.Contains(log, "copying") || strings.Contains(log, "copied again") || strings.Contains(log, "indexing") {
		p.tr.Fatalf("a table was copied or indexed:\n%s", log)
	}
}

func TestRandomCascadesUnderKills(t *testing.T) {
	t.Parallel()
	for seed := range *keyGraphs {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			tr, random := newTrial(t), rand.New(rand.NewPCG(seed, 0))
			graph := rig.NewKeyGraph(tr.database, seed, false)
			tr.must(tr.server.Exec(append([]string{"DROP DATABASE " + tr.database}, graph.Schema...)...))
			conn, err := tr.server.Connect()
			tr.must(err)
			defer func() { _ = conn.Close() }()
			underKills := func() (runs []*process) {
				worked := make(chan error, 1)
				for range 3 {
					go func() { worked <- graph.Work(conn, 70) }()
					p := tr.run().awaitLog("resuming")
					time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
					p.crash()
					tr.must(<-worked)
					runs = append(runs, p)
				}
				runs = append(runs, tr.catchUp())
				tr.expectMirrored(graph.Captured...)
				return runs
			}
			tr.must(graph.Work(conn, 200))
			tr.catchUp()
			for _, p := range underKills() {
				p.expectNoRepair()
			}
			tr.deleteIndexes()
			underKills()
		})
	}
}

func TestCascadesReachEveryKindOfSinkTable(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.pipeline(settings{source: []string{"tables.exclude: ${db}.parent"}, rest: `transform:
  - {source-table: "${db}.filtered", filter: "p > 0 AND v <> 'hidden'"}
  - {source-table: "${db}.rekeyed", primary-keys: v}
  - {source-table: "${db}.soft", projection: '\*, __data_event_type__ AS op', converter-after-transform: SOFT_DELETE, primary-keys: id}
  - {source-table: "${db}.appended", projection: '\*, __data_event_type__ AS op', converter-after-transform: SOFT_DELETE, primary-keys: ''}
`})
	tr.sql("CREATE TABLE parent (id INT PRIMARY KEY)", "INSERT INTO parent VALUES (1), (2), (3), (4)")
	for _, name := range []string{"plain", "keyless", "filtered", "rekeyed", "soft", "appended"} {
		id := "id INT PRIMARY KEY"
		if name == "keyless" {
			id = "id INT"
		}
		tr.sql(fmt.Sprintf("CREATE TABLE %s (%s, p INT, v VARCHAR(9) NOT NULL, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE)", name, id),
			"INSERT INTO "+name+" VALUES (1, 1, 'a'), (2, 2, 'b'), (3, 3, 'c')")
	}
	tr.sql("INSERT INTO keyless SELECT * FROM keyless",
		"CREATE TABLE narrow (id INT PRIMARY KEY, p INT, v VARCHAR(9) NOT NULL, FOREIGN KEY (p) REFERENCES plain (id) ON DELETE CASCADE)",
		"INSERT INTO narrow VALUES (1, 1, 'a'), (2, 2, 'b')")
	tr.catchUp()
	tr.sql("DELETE FROM parent WHERE id = 1", "UPDATE parent SET id = -2 WHERE id = 2", "SET foreign_key_checks = 0", "DELETE FROM parent WHERE id = 3")
	tr.catchUp().expectNoRepair()
	tr.expectMirrored("plain", "keyless", "rekeyed", "narrow")
	tr.expectRows("filtered", `[3,3,"c"]`)
	tr.expectRows("soft", `[1,1,"a","-D"]`, `[2,-2,"b","+U"]`, `[3,3,"c","+I"]`)
	tr.expectRows("appended", `[1,1,"a","+I"]`, `[1,1,"a","-D"]`, `[2,-2,"b","+U"]`, `[2,2,"b","+I"]`, `[2,2,"b","-U"]`, `[3,3,"c","+I"]`)
	if warnings := tr.tableStatus("plain").Warnings; len(warnings) > 0 {
		t.Errorf("the status warns: %q", warnings)
	}
	for _, store := range tr.indexStores() {
		if info, err := os.Stat(store); err != nil || info.Mode().Perm() != 0o700 || logsCascades(tr) {
			t.Errorf("the index %s is %v: %v", store, info, err)
		}
	}
}

func TestARowThatIsItsOwnAncestorIsDeletedOnce(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.pipeline(settings{rest: `transform: [{source-table: '${db}.\.*', projection: 'id, __data_event_type__ AS op', converter-after-transform: SOFT_DELETE, primary-keys: ''}]`})
	tr.sql("CREATE TABLE tree (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES tree (id) ON DELETE CASCADE)",
		"SET foreign_key_checks = 0", "INSERT INTO tree VALUES (1, 1), (2, 1), (3, 4), (4, 3)")
	tr.catchUp()
	tr.sql("DELETE FROM tree WHERE id = 1", "DELETE FROM tree WHERE id = 3")
	tr.catchUp().expectNoRepair()
	tr.expectRows("tree", `[1,"+I"]`, `[1,"-D"]`, `[2,"+I"]`, `[2,"-D"]`, `[3,"+I"]`, `[3,"-D"]`, `[4,"+I"]`, `[4,"-D"]`)
}

// The root's own reference is set to NULL while it is deleted.
func TestARowThatIsItsOwnParentLeavesNoOrphanBehind(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.pipeline(settings{rest: `transform: [{source-table: '${db}.roots', filter: p IS NULL}]`})
	for table, key := range map[string]string{"roots": "PRIMARY KEY", "keyless": "UNIQUE"} {
		tr.sql(fmt.Sprintf("CREATE TABLE %s (id INT %s, p INT, FOREIGN KEY (p) REFERENCES %[1]s (id) ON DELETE SET NULL)", table, key),
			"INSERT INTO "+table+" VALUES (1, 1), (2, 1)")
	}
	tr.catchUp()
	tr.sql("DELETE FROM roots WHERE id = 1", "DELETE FROM keyless WHERE id = 1", "REPLACE INTO roots VALUES (2, NULL), (2, NULL), (2, 2), (2, NULL)")
	tr.catchUp()
	tr.expectMirrored("roots", "keyless")
}

func TestTheIndexHoldsNoMaskedValue(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	const secret = "s3cr3t"
	tr.pipeline(settings{rest: `transform: [{source-table: "${db}.child", projection: 'id, p, CHAR_LENGTH(ssn) AS size', filter: "ssn <> 'hidden'"}]`})
	tr.sql("CREATE TABLE parent (id INT PRIMARY KEY)", "INSERT INTO parent VALUES (1), (2)",
		"CREATE TABLE child (id INT PRIMARY KEY, p INT, ssn TEXT, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE)")
	tr.catchUp()
	tr.sql("INSERT INTO child VALUES (1, 1, '"+secret+"'), (2, 2, '"+secret+"'), (3, 2, 'hidden')", "DELETE FROM parent WHERE id = 1", "UPDATE parent SET id = 3")
	tr.catchUp().expectNoRepair()
	tr.expectQuery("child", "SELECT id, p, CHAR_LENGTH(ssn) AS size FROM ${db}.child WHERE ssn <> 'hidden'")
	for _, store := range tr.indexStores() {
		for _, file := range sure(os.ReadDir(store)) {
			if strings.Contains(string(sure(os.ReadFile(filepath.Join(store, file.Name())))), secret) {
				t.Errorf("%s has the value", file.Name())
			}
		}
	}
}

func TestACascadeBeforeADroppedColumnKeepsItsValues(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE parent (id INT PRIMARY KEY)", "INSERT INTO parent VALUES (1), (2)",
		"CREATE TABLE child (id INT PRIMARY KEY, p INT, v TEXT, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE SET NULL)", "INSERT INTO child VALUES (1, 1, 'a'), (2, 2, 'b')")
	tr.catchUp()
	tr.sql("DELETE FROM parent WHERE id = 1", "ALTER TABLE child DROP COLUMN v")
	tr.catchUp()
	tr.expectRows("child", `[1,null,"a"]`, `[2,2,"b"]`)
}

func TestAParkedAppendOnlyTableGetsItsCascades(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.pipeline(settings{rest: `transform: [{source-table: '${db}.history', projection: 'id, __data_event_type__ AS op', converter-after-transform: SOFT_DELETE, primary-keys: ''}]`})
	tr.sql("CREATE TABLE parent (id INT PRIMARY KEY)", "INSERT INTO parent VALUES (1), (2)",
		"CREATE TABLE history (id INT PRIMARY KEY, word VARCHAR(9) CHARSET cp1251, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE)", "INSERT INTO history VALUES (1, 'a')")
	tr.catchUp()
	tr.sql("SET sql_mode = ''", "INSERT INTO history VALUES (2, x'98')")
	tr.expectStop("stand for no character")
	tr.sql("DELETE FROM parent WHERE id = 1")
	tr.resync("history")
	tr.catchUp()
	tr.expectRows("history", `[1,"+I"]`, `[1,"-D"]`)
}

func TestKafkaSinkGetsTheWholeRowsOfACascade(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	b := tr.kafka()
	b.sinkFromMySQL("")
	tr.sql("CREATE TABLE parent (id INT PRIMARY KEY)", "INSERT INTO parent VALUES (1), (2)",
		"CREATE TABLE child (id INT PRIMARY KEY, v TEXT, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE)", "INSERT INTO child VALUES (1, 'a'), (2, 'b')")
	tr.catchUp()
	tr.sql("DELETE FROM parent WHERE id = 1")
	tr.catchUp().expectNoRepair()
	const byWholeRow = false
	if got := b.replayed(tr.database+".child", byWholeRow); !slices.Equal(got, []string{"2b"}) {
		t.Errorf("a reader has %v", got)
	}
}

func TestAKeyThatIsAddedCascadesFromThenOn(t *testing.T) {
	t.Parallel()
	tr := newTrialWithServer(t, "--sync-binlog=0")
	tr.sql("CREATE TABLE parent (id INT PRIMARY KEY)", "CREATE TABLE child (id INT PRIMARY KEY, parent INT)",
		"INSERT INTO parent VALUES (1), (2)", "INSERT INTO child VALUES (1, 1), (2, 2)")
	p := tr.run().awaitCaughtUp()
	if stores := tr.indexStores(); len(stores) > 0 {
		t.Fatalf("a schema without foreign keys has %q", stores)
	}
	if !onMariaDB() {
		tr.sql("SET GLOBAL binlog_group_commit_sync_delay = 500000") // the statement is read before it is committed
	}
	tr.sql("ALTER TABLE child ADD FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE")
	if !logsCascades(tr) {
		p.awaitLog("indexing")
	}
	tr.sql("DELETE FROM parent WHERE id = 1")
	p.awaitMirrored("child")
	if strings.Contains(p.stderr.String(), "copied again") {
		t.Error("the table was copied again")
	}
}

func TestAParentThatTheUserCannotRead(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	user, other := tr.database+"_user", tr.database+"_other"
	tr.pipeline(settings{source: []string{"username: " + user}})
	tr.sql("CREATE DATABASE "+other, "CREATE TABLE "+other+".parent (id INT PRIMARY KEY)", "INSERT INTO "+other+".parent VALUES (1), (2), (3)",
		"CREATE TABLE child (id INT PRIMARY KEY, CONSTRAINT follows FOREIGN KEY (id) REFERENCES "+other+".parent (id) ON DELETE CASCADE)",
		"INSERT INTO child VALUES (1), (2), (3)", fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'", user, rig.Password),
		"GRANT SHOW DATABASES, REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO "+user, "GRANT SELECT ON "+tr.database+".* TO "+user)
	if !logsCascades(tr) {
		tr.check(0, "warning|db.child|foreign key follows|GRANT SELECT")
	}
	tr.catchUp()
	tr.sql("DELETE FROM " + other + ".parent WHERE id = 1")
	tr.catchUp()
	tr.expectMirrored("child")

	tr.sql("GRANT SELECT ON " + other + ".parent TO " + user)
	tr.check(0)
	tr.catchUp()
	tr.sql("DELETE FROM " + other + ".parent WHERE id = 2")
	tr.catchUp().expectNoRepair()
	tr.expectMirrored("child")
}

func TestVerifyTakesNoCascadeInFlightForADifference(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE parent (id INT PRIMARY KEY, v INT)", "INSERT INTO parent VALUES (1, 0), (2, 0)",
		"CREATE TABLE child (id INT PRIMARY KEY, p INT, v INT, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE SET NULL)", "INSERT INTO child VALUES (1, 1, 0), (2, 2, 0)")
	tr.catchUp()
	tr.sql("DELETE FROM parent WHERE id = 1")
	tr.verify(3)
	tr.catchUp()
	tr.verify(0)
	tr.sql("UPDATE parent SET v = 1", "SET sql_log_bin = 0", "UPDATE child SET v = 1")
	tr.verify(1)
}

func TestAServerThatBeginsAndCeasesToLogCascades(t *testing.T) {
	t.Parallel()
	if rig.ChosenRelease() != rig.MySQL9 {
		t.Skip("only MySQL 9.6 can log cascades")
	}
	const unlogged = "--innodb-native-foreign-keys=ON"
	tr := newTrialWithServer(t)
	tr.must(tr.server.Restart(unlogged))
	tr.pipeline(settings{rest: `transform: [{source-table: "${db}.appended", projection: '\*, __data_event_type__ AS op', converter-after-transform: SOFT_DELETE, primary-keys: ''}]`})
	const columns = " (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE)"
	tr.sql("CREATE TABLE parent (id INT PRIMARY KEY)", "CREATE TABLE appended"+columns, "CREATE TABLE plain"+columns,
		"INSERT INTO parent VALUES (1), (2), (3)", "INSERT INTO appended VALUES (1), (2)", "INSERT INTO plain VALUES (1), (2), (3)")
	tr.catchUp()
	tr.sql("DELETE FROM parent WHERE id = 1")
	tr.must(tr.server.Restart())
	tr.sql("DELETE FROM parent WHERE id = 2")
	tr.catchUp().expectNoRepair()
	tr.expectRows("appended", `[1,"+I"]`, `[1,"-D"]`, `[2,"+I"]`, `[2,"-D"]`)

	tr.must(tr.server.Restart(unlogged))
	tr.sql("DROP TABLE appended", "DELETE FROM parent WHERE id = 3")
	tr.catchUp()
	tr.expectMirrored("plain")
}
