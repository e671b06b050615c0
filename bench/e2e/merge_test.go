package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jetcdc/jetcdc/bench/rig"
	"github.com/jetcdc/jetcdc/deploy/status"
)

const (
	evolveBlock = "pipeline: {schema.change.behavior: EVOLVE}\n"
	unlabelled  = "pipeline: {merge.source-column: ''}\n"
	mergeRoute  = "route: [{source-table: '${db}.s\\d+', sink-table: '${db}.m'}]\n"
)

var mergeSeed = flag.Uint64("merge-seed", 1, "chooses the random changes of shards")

// shardsQuery is what the merged table should hold. Each entry is a table, or a select list and a table.
func shardsQuery(columns string, tables ...string) string {
	var selects []string
	for _, table := range tables {
		list, name, own := strings.Cut(table, " FROM ")
		if !own {
			list, name = columns, table
		}
		if !strings.Contains(name, ".") {
			name = "${db}." + name
		}
		selects = append(selects, fmt.Sprintf("SELECT %s, '%s' AS _source_table FROM %[2]s", list, name))
	}
	return strings.Join(selects, " UNION ALL ")
}

// notices returns those of a kind, by table without the test's database.
func (tr *trial) notices(kind status.NoticeKind) map[string]status.Notice {
	tr.Helper()
	found := map[string]status.Notice{}
	for _, notice := range tr.status().Notices {
		if notice.Kind == kind {
			found[strings.TrimPrefix(notice.Table, tr.database+".")] = notice
		}
	}
	return found
}

// obey gives a shell the resync with which a text ends.
func (tr *trial) obey(text string) {
	tr.Helper()
	_, arguments, found := strings.Cut(text, "jetcdc resync FILE ")
	if !found {
		tr.Fatalf("%q names no resync", text)
	}
	shell := rig.Command("sh", "-c", "jetcdc resync pipeline.yaml "+arguments+" "+strings.Join(tr.flags, " "))
	shell.Dir, shell.Env = tr.folder, append(shell.Env, "PATH="+filepath.Dir(program), "JETCDC_SET=db="+tr.database)
	if output, err := shell.CombinedOutput(); err != nil {
		tr.Fatalf("%s: %v\n%s", text, err, output)
	}
}

func TestShardsWithEqualKeysUnderTheDefaults(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.pipeline(settings{source: []string{`tables: ${db}_\d+.\.*`}, rest: `route: [{source-table: '${db}_\d+.\.*', sink-table: '${db}.<>', replace-symbol: <>}]`})
	var shards []string
	addShard := func() {
		database := fmt.Sprint(tr.database, "_", len(shards)+1)
		shards = append(shards, database+".o")
		tr.sql("CREATE DATABASE "+database, "USE "+database, "CREATE TABLE o (id INT PRIMARY KEY, email VARCHAR(20), price FLOAT)",
			fmt.Sprintf("INSERT INTO o VALUES (1,'a%d',1.5), (2,'b',19.75), (3,'c',5), (4,NULL,NULL), (5,'e',0.25)", len(shards)))
	}
	for range 8 {
		addShard()
	}
	tr.start("check", "pipeline.yaml").expectExit(0)
	tr.catchUp()
	tr.expectQuery("o", shardsQuery("id, email, price", shards...))
	if lake := tr.lake("o"); len(lake.Rows) != 40 || !slices.Equal(lake.Key, []string{"id", "_source_table"}) {
		t.Fatalf("the merge has %d rows and the key %v", len(lake.Rows), lake.Key)
	}

	addShard()
	tr.sql("INSERT INTO "+shards[0]+" VALUES (6,'moves',1)", "BEGIN", "INSERT INTO "+shards[1]+" SELECT * FROM "+shards[0]+" WHERE id = 6", "DELETE FROM "+shards[0]+" WHERE id = 6", "COMMIT")
	tr.catchUp()
	tr.expectQuery("o", shardsQuery("id, email, price", shards...))

	for i, shard := range shards {
		tr.sql("ALTER TABLE "+shard+" RENAME COLUMN email TO mail", "ALTER TABLE "+shard+" ADD tier INT NOT NULL DEFAULT 3",
			"ALTER TABLE "+shard+" MODIFY price DECIMAL(9,2)", "UPDATE "+shard+" SET mail = 'new' WHERE id = 2")
		if i%4 == 1 {
			tr.catchUp()
			tr.verify(0).expectReport("o equal: 46 rows")
		}
	}
	tr.catchUp()
	// The old column stays, with its values in the rows that have not changed since.
	tr.expectQuery("o", shardsQuery("id, IF(id = 2, NULL, mail) AS email, price, mail, tier", shards...))
	if types := tr.lake("o").Types; types[2] != "decimal(9, 2)" {
		t.Fatalf("the shards agree on a decimal again, and the types are %v", types)
	}
	tr.verify(0).expectReport("o equal: 46 rows")
}

func TestARenameInOneShardFillsOnlyItsRows(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.pipeline(settings{rest: mergeRoute})
	tr.sql("CREATE TABLE s1 (id INT PRIMARY KEY, a INT)", "CREATE TABLE s2 LIKE s1", "INSERT INTO s1 VALUES (1,1)", "INSERT INTO s2 VALUES (1,2)")
	tr.catchUp()
	tr.sql("ALTER TABLE s1 RENAME COLUMN a TO b")
	tr.catchUp()
	tr.expectQuery("m", shardsQuery("", "id, b AS a, b FROM s1", "id, a, NULL FROM s2"))
	tr.sql("ALTER TABLE s2 RENAME COLUMN a TO B", "INSERT INTO s2 VALUES (2,3)")
	tr.catchUp()
	tr.expectQuery("m", shardsQuery("", "id, b AS a, b FROM s1", "id, IF(id = 1, B, NULL), B FROM s2"))
	tr.verify(0).expectReport("m equal: 3 rows")
}

func TestAShardsTruncateDropAndResyncTouchItAlone(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"PRIMARY KEY", "NULL"} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			tr := newTrial(t)
			tr.pipeline(settings{rest: mergeRoute + evolveBlock})
			tr.sql("CREATE TABLE s1 (id INT "+key+", v INT)", "INSERT INTO s1 VALUES (1,1), (2,2)")
			tr.catchUp()
			tr.expectQuery("m", "SELECT * FROM ${db}.s1")
			tr.sql("CREATE TABLE s2 LIKE s1", "CREATE TABLE s3 LIKE s1", "INSERT INTO s2 SELECT * FROM s1", "INSERT INTO s3 SELECT * FROM s1", "DELETE FROM s1 WHERE id = 1")
			tr.catchUp()
			tr.expectQuery("m", shardsQuery("id, v", "s1", "s2", "s3"))

			tr.sql("TRUNCATE s2", "INSERT INTO s2 VALUES (2,7)")
			tr.catchUp()
			tr.expectQuery("m", shardsQuery("id, v", "s1", "s2", "s3"))

			tr.sql(unlogged, "DELETE FROM s3 WHERE id = 1")
			found := tr.verify(1).expectReport("m DIFFERS", "jetcdc resync pipeline.yaml s3")
			found.mend()
			if log := tr.catchUp().stderr.String(); strings.Contains(log, ".s1") {
				t.Fatalf("another shard was copied:\n%s", log)
			}
			tr.expectQuery("m", shardsQuery("id, v", "s1", "s2", "s3"))

			tr.sql("RENAME TABLE s1 TO s4, s2 TO tmp, s3 TO s2, tmp TO s3", "CREATE TABLE s1 LIKE s2", "INSERT INTO s1 VALUES (9,9)", "UPDATE s4 SET v = 8")
			tr.catchUp()
			tr.expectQuery("m", shardsQuery("id, v", "s1", "s2", "s3", "s4"))
			tr.sql("DROP TABLE s2", "ALTER TABLE s3 RENAME COLUMN v TO w", "DELETE FROM s3")
			tr.catchUp()
			tr.expectQuery("m", shardsQuery("id, v, NULL AS w", "s1", "s4"))
			tr.verify(0).expectReport("m equal")
			if notices := tr.status().Notices; len(notices) > 0 || !tr.lake("tmp").Missing {
				t.Fatalf("tmp has a sink table, or the status has the notices %v", notices)
			}
		})
	}
}

func TestAShardThatHasLeftIsNamedUntilItIsPruned(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.pipeline(settings{rest: mergeRoute})
	tr.sql("CREATE TABLE s1 (id INT PRIMARY KEY)", "INSERT INTO s1 VALUES (1), (2)")
	for _, name := range []string{"s2", "s3", "s4"} {
		tr.sql("CREATE TABLE "+name+" LIKE s1", "INSERT INTO "+name+" SELECT * FROM s1")
	}
	tr.catchUp()
	tr.sql("TRUNCATE s1", "INSERT INTO s1 VALUES (3)", "DROP TABLE s2", "RENAME TABLE s3 TO away")
	tr.catchUp()
	tr.verify(0).expectReport("m kept: 3 rows in the source, 9 in the sink; 6 kept")
	tr.sql(unlogged, "DELETE FROM s4 WHERE id = 1", "DELETE FROM s1")
	tr.verify(1).expectReport("m DIFFERS: 1 row in the source, 9 in the sink; 2 extra; 6 kept").mend()
	tr.catchUp()
	tr.verify(0).expectReport("m kept: 1 row in the source, 7 in the sink; 6 kept")

	for left, name := range []string{"s3", "s2", "s1"} {
		kept := tr.notices(status.KeepsRows)
		if len(kept) != 3-left || kept[name].At.IsZero() {
			t.Fatalf("the status says %v", kept)
		}
		tr.obey(kept[name].Remedy)
		tr.catchUp()
		tr.verify(0).expectReport(fmt.Sprintf("m %s: 1 row in the source, %d in the sink", []string{"kept", "kept", "equal"}[left], 5-2*left))
	}
	tr.expectQuery("m", shardsQuery("id", "s4"))
	if kept := tr.notices(status.KeepsRows); len(kept) > 0 {
		t.Fatalf("the status still says %v", kept)
	}
}

func (p *process) lastLine() string {
	lines := strings.Split(strings.TrimSpace(p.stderr.String()), "\n")
	return lines[len(lines)-1]
}

func TestCollidingShardsAreRefusedUntilARekey(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.pipeline(settings{rest: mergeRoute + unlabelled})
	tr.sql("CREATE TABLE s1 (id INT PRIMARY KEY, v INT)", "CREATE TABLE s2 LIKE s1", "INSERT INTO s1 VALUES (1,1), (3,3)", "INSERT INTO s2 VALUES (1,2)")
	tr.expectStop("both have the key id=1", "remove merge.source-column")
	if !tr.lake("m").Missing {
		t.Fatal("the refused run has written a table")
	}
	tr.sql("UPDATE s2 SET id = 2")
	tr.catchUp()
	tr.expectQuery("m", "SELECT * FROM ${db}.s1 UNION ALL SELECT * FROM ${db}.s2")

	// The table keeps its key under the default, also after a reset.
	tr.pipeline(settings{rest: mergeRoute})
	tr.reset()
	tr.catchUp()
	tr.expectQuery("m", "SELECT * FROM ${db}.s1 UNION ALL SELECT * FROM ${db}.s2")
	tr.sql(unlogged, "DELETE FROM s1 WHERE id = 3")
	tr.resync("s2")
	tr.catchUp()
	tr.expectQuery("m", "SELECT * FROM ${db}.s1 UNION ALL SELECT * FROM ${db}.s2")

	tr.sql("INSERT INTO s2 VALUES (1,2)")
	tr.start("check", "pipeline.yaml").expectExit(1)
	tr.obey(tr.expectStop("both have the key id=1", "--rekey").lastLine())
	tr.catchUp()
	tr.expectQuery("m", shardsQuery("id, v", "s1", "s2"))
	tr.sql("DELETE FROM s2 WHERE id = 1")
	tr.catchUp()
	tr.verify(0).expectReport("m equal: 2 rows")
	if key := tr.lake("m").Key; !slices.Equal(key, []string{"id", "_source_table"}) {
		t.Fatalf("the key is %v", key)
	}
}

func TestRunRefusesAKeyThatTwoRowsGet(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.pipeline(settings{rest: "transform: [{source-table: '${db}.t', primary-keys: v}]"})
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (1,7), (2,7)")
	tr.expectStop("two rows", "v=7", "choose columns that are unique")
	tr.pipeline(settings{rest: "transform: [{source-table: '${db}.t', primary-keys: 'v, id'}]"})
	tr.catchUp()
	tr.expectMirrored("t")
}

func TestAMergeTakesAnotherKeyInANewTable(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	keyed := func(key string) settings {
		return settings{rest: mergeRoute + "transform: [{source-table: '${db}.s\\d', projection: '*, __table_name__ AS shard', primary-keys: '" + key + "'}]"}
	}
	tr.pipeline(keyed("id"))
	tr.sql("CREATE TABLE s1 (id INT PRIMARY KEY)", "CREATE TABLE s2 LIKE s1", "INSERT INTO s1 VALUES (1)")
	tr.catchUp()
	tr.sql("INSERT INTO s2 VALUES (1)")
	tr.expectStop("both have the key id=1", "add __table_name__", "a new sink table")
	tr.pipeline(keyed("id, shard"))
	tr.expectRefusal(nil, "route it to a new sink table")

	tr.dropSinkTable("m")
	tr.reset()
	tr.catchUp()
	tr.expectRows("m", `[1,"s1"]`, `[1,"s2"]`)
}

// A backlog is made by running capture alone.
func TestAMergeFromNowWithABacklog(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.useNATS()
	tr.sql("CREATE TABLE a (id INT PRIMARY KEY)", "CREATE TABLE b LIKE a")
	tr.catchUp()
	tr.sql("BEGIN", "INSERT INTO a VALUES (60)", "INSERT INTO b VALUES (50)", "DELETE FROM b", "INSERT INTO a VALUES (50)", "COMMIT")
	capture := tr.start("run", "pipeline.yaml", "--stage", "capture")
	tr.eventually("the transaction is captured", func() bool {
		return strings.Contains(tr.start("tap", "pipeline.yaml", "capture", "--no-follow").expectExit(0).stdout.String(), "id=60")
	})
	capture.stop()

	const route = "route: [{source-table: '${db}.b', sink-table: '${db}.a'}]\n"
	tr.pipeline(settings{rest: route + unlabelled})
	if log := tr.start("run", "pipeline.yaml", "--from-now", "--until-caught-up").expectExit(1).stderr.String(); !strings.Contains(log, "wait in the streams") {
		t.Fatal(log)
	}
	tr.pipeline(settings{rest: route})
	tr.start("run", "pipeline.yaml", "--from-now", "--until-caught-up").expectExit(0)
	tr.expectQuery("a", shardsQuery("id", "a"))
}

func TestShardsUnderRandomChangesAndKills(t *testing.T) {
	t.Parallel()
	for seed, key := range []string{"PRIMARY KEY", "NULL"} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			tr, random := newTrial(t), rand.New(rand.NewPCG(uint64(seed), *mergeSeed))
			tr.pipeline(settings{rest: mergeRoute + evolveBlock})
			tr.sql("CREATE TABLE s0 (id INT "+key+", v INT)", "INSERT INTO s0 VALUES (1,1), (2,2), (3,3)")
			shards, running := []string{"s0"}, tr.run().awaitCaughtUp()
			for step := 1; step <= 120; step++ {
				at := random.IntN(len(shards))
				shard, other, fresh := shards[at], shards[random.IntN(len(shards))], fmt.Sprint("s", step)
				switch choice := random.IntN(20); {
				case choice < 2:
					tr.sql("CREATE TABLE "+fresh+" LIKE "+shard, "INSERT INTO "+fresh+" SELECT * FROM "+shard)
					shards = append(shards, fresh)
				case choice == 2:
					tr.sql("TRUNCATE " + shard)
				case choice == 3 && len(shards) > 2:
					tr.sql("DROP TABLE " + shard)
					shards = slices.Delete(shards, at, at+1)
				case choice == 4:
					tr.sql("RENAME TABLE " + shard + " TO " + fresh)
					shards[at] = fresh
				case choice == 5 && shard != other:
					tr.sql(fmt.Sprintf("RENAME TABLE %s TO tmp, %s TO %[1]s, tmp TO %[2]s", shard, other))
				case choice == 6:
					<-tr.start("resync", "pipeline.yaml", tr.database+"."+shard).exited // the shard may not be listed yet
				case choice == 7:
					running.crash()
					running = tr.run().awaitLog("resuming")
				case choice < 12:
					tr.sql(fmt.Sprintf("DELETE FROM %s WHERE id = %d", shard, random.IntN(6)))
				default:
					tr.sql(fmt.Sprintf("REPLACE INTO %s VALUES (%d, %d)", shard, random.IntN(6), step))
				}
			}
			running.crash()
			tr.catchUp()
			tr.expectQuery("m", shardsQuery("id, v", shards...))
			tr.verify(0).expectReport("m equal")
		})
	}
}
