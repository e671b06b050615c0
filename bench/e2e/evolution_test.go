package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jetcdc/jetcdc/bench/rig"
)

// outcome is a sink table: its columns with their types, and its rows. The zero outcome is no table.
type outcome struct{ columns, rows string }

const (
	firstColumns = "id int required, a int required, b string"
	firstRows    = `[1,10,"x"] [2,20,"y"]`
)

// Each change meets a table with the columns and rows above, and is followed by a row.
var schemaChanges = []struct {
	table, kind              string
	statements               []string
	evolve, lenient, ignored outcome
}{
	{
		"added", "add.column", []string{"ALTER TABLE added ADD tier INT NOT NULL DEFAULT 3 AFTER id", "INSERT INTO added VALUES (3, 9, 30, 'z')"},
		outcome{"id int required, tier int, a int required, b string", `[1,3,10,"x"] [2,3,20,"y"] [3,9,30,"z"]`},
		outcome{firstColumns + ", tier int", `[1,10,"x",3] [2,20,"y",3] [3,30,"z",9]`},
		outcome{firstColumns, firstRows + ` [3,30,"z"]`},
	},
	{
		"widened", "alter.column.type", []string{"ALTER TABLE widened MODIFY id BIGINT, MODIFY a BIGINT NULL", "INSERT INTO widened VALUES (3, 5000000000, 'z')"},
		outcome{"id long required, a long, b string", firstRows + ` [3,5000000000,"z"]`},
		outcome{"id long required, a long, b string", firstRows + ` [3,5000000000,"z"]`},
		outcome{"id int required, a int, b string", firstRows + ` [3,null,"z"]`},
	},
	{
		"retyped", "alter.column.type", []string{"ALTER TABLE retyped MODIFY a VARCHAR(20) NOT NULL", "INSERT INTO retyped VALUES (3, '30', 'z')", "UPDATE retyped SET a = 'ten' WHERE id = 1"},
		outcome{"id int required, a string, b string", `[1,"ten","x"] [2,"20","y"] [3,"30","z"]`},
		outcome{"id int required, a string, b string", `[1,"ten","x"] [2,"20","y"] [3,"30","z"]`},
		outcome{"id int required, a int, b string", `[1,null,"x"] [2,20,"y"] [3,30,"z"]`},
	},
	{
		"renamed", "rename.column", []string{"ALTER TABLE renamed RENAME COLUMN a TO z", "INSERT INTO renamed VALUES (3, 30, 'z')"},
		outcome{"id int required, z int required, b string", firstRows + ` [3,30,"z"]`},
		outcome{"id int required, a int, b string, z int", `[1,10,"x",10] [2,20,"y",20] [3,null,"z",30]`},
		outcome{"id int required, a int, b string", firstRows + ` [3,null,"z"]`},
	},
	{
		"narrowed", "drop.column", []string{"ALTER TABLE narrowed DROP a", "INSERT INTO narrowed VALUES (3, 'z')"},
		outcome{"id int required, b string", `[1,"x"] [2,"y"] [3,"z"]`},
		outcome{"id int required, a int, b string", firstRows + ` [3,null,"z"]`},
		outcome{"id int required, a int, b string", firstRows + ` [3,null,"z"]`},
	},
	{
		"truncated", "truncate.table", []string{"TRUNCATE truncated", "INSERT INTO truncated VALUES (3, 30, 'z')"},
		outcome{firstColumns, `[3,30,"z"]`}, outcome{firstColumns, firstRows + ` [3,30,"z"]`}, outcome{firstColumns, firstRows + ` [3,30,"z"]`},
	},
	{"dropped", "drop.table", []string{"DROP TABLE dropped"}, outcome{}, outcome{firstColumns, firstRows}, outcome{firstColumns, firstRows}},
	{
		"created", "create.table", []string{"CREATE TABLE created (k CHAR(2) PRIMARY KEY)", "INSERT INTO created VALUES ('k')"},
		outcome{"k string required", `["k"]`}, outcome{"k string required", `["k"]`}, outcome{"k string required", `["k"]`},
	},
}

func (tr *trial) expectOutcome(name string, want outcome) {
	tr.Helper()
	table := tr.lake(name)
	var columns []string
	for i, column := range table.Columns {
		columns = append(columns, column+" "+table.Types[i])
	}
	if got := (outcome{strings.Join(columns, ", "), strings.Join(table.Rows, " ")}); got != want {
		tr.Errorf("%s is\n  %v\nwant\n  %v", name, got, want)
	}
}

func TestEachBehaviourWithEachChange(t *testing.T) {
	t.Parallel()
	for seed, behaviour := range []string{"EVOLVE", "TRY_EVOLVE", "LENIENT", "IGNORE", "EXCEPTION"} {
		t.Run(behaviour, func(t *testing.T) {
			tr := newTrial(t)
			use := func(behaviour string) {
				tr.pipeline(settings{source: []string{"scan.binlog.newly-added-table.enabled: true"}, rest: "pipeline: {schema.change.behavior: " + behaviour + "}"})
			}
			use(behaviour)
			for _, change := range schemaChanges {
				if change.kind != "create.table" {
					tr.sql("CREATE TABLE "+change.table+" (id INT PRIMARY KEY, a INT NOT NULL, b VARCHAR(10))", "INSERT INTO "+change.table+" VALUES (1, 10, 'x')")
				}
			}
			random := rand.New(rand.NewPCG(3, uint64(seed)))
			for _, change := range schemaChanges {
				p := tr.run().awaitCaughtUp()
				if change.kind != "create.table" {
					tr.sql("INSERT INTO " + change.table + " VALUES (2, 20, 'y')")
				}
				tr.sql(change.statements...)
				time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
				p.kill()
				if behaviour == "EXCEPTION" && change.kind != "create.table" {
					tr.expectStop("EXCEPTION", change.kind, change.table, "binlog.")
					tr.expectOutcome(change.table, outcome{firstColumns, firstRows})
					use("EVOLVE")
					tr.catchUp()
					use(behaviour)
				}
			}
			tr.catchUp()
			for _, change := range schemaChanges {
				switch behaviour {
				case "LENIENT":
					tr.expectOutcome(change.table, change.lenient)
				case "IGNORE":
					tr.expectOutcome(change.table, change.ignored)
				default:
					tr.expectOutcome(change.table, change.evolve)
				}
			}
		})
	}
}

func TestRewritesSurviveKills(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE big (id INT PRIMARY KEY, v INT, pad TEXT)", "INSERT INTO big "+rig.Sequence(60_000)+"SELECT n, n, SHA2(n, 224) FROM numbers",
		"CREATE TABLE small (id INT PRIMARY KEY AUTO_INCREMENT)")
	tr.catchUp()
	writes := tr.startLoad(1, func(random *rand.Rand) []string {
		return []string{"INSERT INTO small VALUES ()", fmt.Sprint("DELETE FROM big WHERE id = ", random.IntN(60_000))}
	})
	for _, statement := range []string{"ALTER TABLE big MODIFY v VARCHAR(20)", "ALTER TABLE big ADD tier INT DEFAULT 3"} {
		tr.sql(statement)
		p := tr.run().awaitLog("rewriting")
		if p.crash(); strings.Contains(p.stderr.String(), "copied again") {
			t.Errorf("%s was mended by a copy, and not in the sink", statement)
		}
		tr.catchUp()
	}
	writes.stop()
	tr.catchUp()
	tr.expectMirrored("big", "small")
}

func TestEightShardsAlteredOneByOne(t *testing.T) {
	t.Parallel()
	const shards, rows = 8, 1500
	tr := newTrial(t)
	var union []string
	for shard := range shards {
		tr.sql(fmt.Sprintf("CREATE TABLE s%d (id INT PRIMARY KEY, q INT NOT NULL, price DECIMAL(6,1), code INT)", shard),
			fmt.Sprintf("INSERT INTO s%d %s SELECT n, n, n / 10, %[1]d FROM numbers", shard, rig.Sequence(rows)))
		union = append(union, fmt.Sprintf("SELECT id, q, price, code, 's%d' AS shard, tier FROM ${db}.s%[1]d", shard))
	}
	tr.pipeline(settings{source: []string{"scan.incremental.snapshot.chunk.size: 100"}, rest: `
transform:
  - source-table: ${db}.s\d
    projection: \*, __table_name__ AS shard
    primary-keys: shard, id
route:
  - source-table: ${db}.s\d
    sink-table: lake.merged`})
	writes := tr.startLoad(3, func(random *rand.Rand) []string {
		shard, id := random.IntN(shards), random.IntN(rows+200)
		return []string{[]string{
			fmt.Sprintf("REPLACE INTO s%d (id, q, price, code) VALUES (%d, 1, 2.5, 7)", shard, id),
			fmt.Sprintf("UPDATE s%d SET q = q + 1 WHERE id BETWEEN %d AND %[2]d + 5", shard, id),
			fmt.Sprintf("DELETE FROM s%d WHERE id = %d", shard, id),
		}[random.IntN(3)]}
	})
	p := tr.run().awaitLog("copying")
	for shard := range shards {
		tr.sql(fmt.Sprintf("ALTER TABLE s%d MODIFY q BIGINT NOT NULL, MODIFY price DECIMAL(10,3), MODIFY code VARCHAR(12), ADD tier INT NOT NULL DEFAULT %d", shard, 3+shard),
			fmt.Sprintf("UPDATE s%d SET q = 5000000000, price = 0.125, code = 'x' WHERE id < 10", shard))
		writes.await(40)
		if shard%3 == 2 {
			p.crash()
			p = tr.run()
		}
	}
	writes.stop()
	p.awaitCaughtUp().stop()
	tr.catchUp()
	tr.expectQuery("lake.merged", strings.Join(union, " UNION ALL "))
	if types := tr.lake("lake.merged").Types; !slices.Equal(types, []string{"int required", "long required", "decimal(10, 3)", "string", "string required", "int"}) {
		t.Errorf("the merged types are %v", types)
	}
}

// alterAtRandom runs DML and DDL on tables with the columns id and c0, and returns how many alterations were accepted.
// Statements that the server refuses, such as a conversion that does not fit, are part of the mix.
func (tr *trial) alterAtRandom(random *rand.Rand, statements int, tables []string) (altered int) {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	column := func() string { return fmt.Sprint("c", random.IntN(5)) }
	definition := func() string {
		return pick("INT", "BIGINT", "SMALLINT UNSIGNED", "VARCHAR(3)", "VARCHAR(30)", "TEXT", "CHAR(5)", "DECIMAL(8,2)", "DECIMAL(5,0)", "DOUBLE", "ENUM('7','1.5','x')", "BOOLEAN") +
			pick("", "", " NOT NULL", " DEFAULT 7", " DEFAULT '1.5'", " DEFAULT (1 + 1)") + pick("", "", " FIRST", " AFTER id")
	}
	for range statements {
		table, id := pick(tables...), random.IntN(30)
		statement := pick(
			fmt.Sprintf("INSERT IGNORE INTO %s (id, %s) VALUES (%d, %s), (%d, 7)", table, column(), id, pick("1.5", "250", "'x'"), id+1),
			fmt.Sprintf("INSERT IGNORE INTO %s (id) VALUES (%d), (%[2]d + 2), (%[2]d)", table, id),
			fmt.Sprintf("UPDATE IGNORE %s SET %s = %s WHERE id > %d", table, column(), pick("1.5", "-3", "NULL", "'07'"), id),
			fmt.Sprintf("DELETE FROM %s WHERE id = %d LIMIT 1", table, id),
			fmt.Sprintf("ALTER TABLE %s ADD %s %s", table, column(), definition()),
			fmt.Sprintf("ALTER TABLE %s MODIFY %s %s", table, column(), definition()),
			"ALTER TABLE "+table+pick(
				" DROP "+column(), " CHANGE "+column()+" "+column()+" "+definition(), " RENAME COLUMN "+column()+" TO "+column(),
				" RENAME COLUMN c0 TO c1, RENAME COLUMN c1 TO c0", " DROP c2, ADD c2 "+definition(), " MODIFY id "+pick("INT", "BIGINT", "DECIMAL(12,1)"),
				" DROP PRIMARY KEY", " ADD PRIMARY KEY (id)", " DROP PRIMARY KEY, ADD PRIMARY KEY ("+column()+", id)",
				" CONVERT TO CHARACTER SET "+pick("latin1", "gbk", "utf8mb4")))
		if random.IntN(100) == 0 {
			statement = "TRUNCATE " + table
		}
		if tr.server.Exec("USE "+tr.database, pick("SET sql_mode = ''", "SET sql_mode = DEFAULT"), statement) == nil && strings.HasPrefix(statement, "ALTER") {
			altered++
		}
	}
	return altered
}

func TestRandomDDLAndDMLUnderEvolve(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tables := []string{"keyed", "keyless"}
	tr.sql("CREATE TABLE keyed (id INT PRIMARY KEY, c0 INT)", "CREATE TABLE keyless (id INT, c0 INT)")
	tr.pipeline(settings{source: []string{"scan.incremental.snapshot.chunk.size: 7"}, rest: "pipeline: {schema.change.behavior: EVOLVE}"})
	random := rand.New(rand.NewPCG(11, 4))
	tr.catchUp()
	altered := 0
	for range 8 {
		p := tr.run()
		altered += tr.alterAtRandom(random, 40, tables)
		p.crash()
		tr.catchUp()
		tr.expectMirroredInAnyOrder(tables...)
	}
	if altered < 50 {
		t.Errorf("only %d alterations were accepted", altered)
	}
}

func TestTablesThatComeAndGo(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9))", "INSERT INTO t VALUES (1, 'a')", "CREATE TABLE again (id INT PRIMARY KEY)", "INSERT INTO again VALUES (1)",
		"CREATE TABLE parts (id INT PRIMARY KEY) PARTITION BY RANGE (id) (PARTITION p0 VALUES LESS THAN (5), PARTITION p1 VALUES LESS THAN MAXVALUE)",
		"INSERT INTO parts VALUES (1), (9)")
	const evolve = "pipeline: {schema.change.behavior: EVOLVE}"
	tr.pipeline(settings{source: []string{"scan.newly-added-table.enabled: false", "scan.binlog.newly-added-table.enabled: false"}, rest: evolve})
	tr.catchUp()

	// An online schema change's swap, a table that is made anew, a partition that goes, and a table that is new.
	tr.sql("CREATE TABLE _t_gho LIKE t", "ALTER TABLE _t_gho ADD w INT", "INSERT INTO _t_gho SELECT *, 5 FROM t",
		"RENAME TABLE t TO _t_del, _t_gho TO t", "DROP TABLE _t_del", "INSERT INTO t VALUES (2, 'b', 9)",
		"DROP TABLE again", "CREATE TABLE again (name CHAR(3) PRIMARY KEY)", "INSERT INTO again VALUES ('new')",
		"ALTER TABLE parts DROP PARTITION p0",
		"CREATE TABLE late (id INT PRIMARY KEY)", "INSERT INTO late VALUES (1)")
	if log := tr.catchUp().stderr.String(); !strings.Contains(log, "not followed") || !tr.lake("late").Missing || !tr.lake("_t_gho").Missing {
		t.Errorf("new tables should be named and left alone:\n%s", log)
	}
	tr.expectMirrored("t", "again", "parts")

	tr.pipeline(settings{source: []string{"scan.newly-added-table.enabled: true", "scan.binlog.newly-added-table.enabled: true"}, rest: evolve})
	tr.catchUp()
	tr.sql("CREATE TABLE selected AS SELECT id, v FROM t", "CREATE TABLE alike LIKE late", "INSERT INTO alike VALUES (4)")
	tr.catchUp()
	tr.expectMirrored("late", "selected", "alike")
}

func TestTablesWithoutAKey(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	const rows = 30_000
	tr.sql("CREATE TABLE bag (a INT, pad TEXT)", "INSERT INTO bag "+rig.Sequence(rows)+"SELECT n DIV 3, REPEAT('p', 400) FROM numbers", "CREATE INDEX by_a ON bag (a)",
		"CREATE TABLE unkeyed (id INT PRIMARY KEY, v INT)", "INSERT INTO unkeyed "+rig.Sequence(500)+"SELECT n, 0 FROM numbers",
		"CREATE USER IF NOT EXISTS locker", "GRANT SELECT, LOCK TABLES, REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO locker")
	tr.pipeline(settings{source: []string{"username: locker", "password: ''"}, rest: `
transform: [{source-table: "${db}.unkeyed", primary-keys: ""}]
pipeline: {buffer.size: 8mb}`})
	writes := tr.startLoad(3, func(random *rand.Rand) []string {
		a := random.IntN(rows / 3)
		return []string{
			fmt.Sprintf("UPDATE unkeyed SET v = v + 1 WHERE id = %d", a%500),
			[]string{fmt.Sprintf("INSERT INTO bag VALUES (%d, NULL), (%[1]d, NULL)", a), fmt.Sprintf("DELETE FROM bag WHERE a = %d LIMIT 1", a),
				fmt.Sprintf("UPDATE bag SET a = a + 1 WHERE a = %d LIMIT 2", a)}[a%3],
		}
	})
	// The copy is larger than the buffer, so the sink has some of its rows when it is cut short.
	for _, delay := range []time.Duration{40, 100} {
		p := tr.run().awaitLog("under one read view", "caught up")
		time.Sleep(delay * time.Millisecond)
		p.crash()
	}
	p := tr.run().awaitCaughtUp()
	writes.await(200)
	writes.stop()
	p.stop()
	tr.catchUp()
	tr.expectMirrored("bag", "unkeyed")
}

func TestSoftDeletesAndLogs(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	for _, table := range []string{"soft", "log"} {
		tr.sql("CREATE TABLE "+table+" (id INT PRIMARY KEY, v INT)", "INSERT INTO "+table+" VALUES (1, 1), (2, 2), (3, 3)")
	}
	tr.pipeline(settings{rest: `
transform:
  - {source-table: "${db}.soft", projection: "*, __data_event_type__ AS op", converter-after-transform: SOFT_DELETE, table-options: "owner=sales"}
  - {source-table: "${db}.log", projection: "*, __data_event_type__ AS op", converter-after-transform: SOFT_DELETE, primary-keys: ""}`})
	tr.catchUp()
	for _, table := range []string{"soft", "log"} {
		tr.sql("DELETE FROM "+table+" WHERE id = 1", "UPDATE "+table+" SET id = 4 WHERE id = 2", "ALTER TABLE "+table+" ADD w INT DEFAULT 5")
	}
	tr.catchUp()
	tr.expectRows("soft", `[1,1,"-D",5]`, `[2,2,"-D",5]`, `[3,3,"+I",5]`, `[4,2,"+U",5]`)
	tr.expectRows("log", `[1,1,"+I",null]`, `[2,2,"+I",null]`, `[3,3,"+I",null]`, `[1,1,"-D",null]`, `[2,2,"-U",null]`, `[4,2,"+U",null]`)
	if owner := tr.lake("soft").Properties["owner"]; owner != "sales" {
		t.Errorf("the table option became %q", owner)
	}

	// History outlasts a new copy.
	tr.reset()
	tr.catchUp()
	tr.expectRows("soft", `[1,1,"-D",5]`, `[2,2,"-D",5]`, `[3,3,"+I",5]`, `[4,2,"+I",5]`)
}

// These are the two whole pipelines of Flink CDC's manual page on schema evolution, in our words.
func TestChosenChangesReachTheValuesSink(t *testing.T) {
	t.Parallel()
	for dropArrives, lists := range map[bool][]string{
		true:  nil,
		false: {"include.schema.changes: [create.table, column]", "exclude.schema.changes: [drop.column]"},
	} {
		tr := newTrial(t)
		tr.sql("CREATE TABLE t (id INT PRIMARY KEY, a INT DEFAULT 1)")
		tr.flags = []string{"--set", fmt.Sprint("mysql.port=", tr.server.Port), "--set", "mysql.source.table=" + tr.database + ".t"}
		tr.pipeline(settings{
			source: []string{"name: Shop", "port: ${mysql.port}", "tables: ${mysql.source.table}", "server-id: 7601-7604"},
			sink:   append([]string{"type: values", "name: Console", "print.enabled: true", "sink.print.logger: true"}, lists...),
			rest:   "pipeline: {name: print it all, schema.change.behavior: EVOLVE}",
		})
		printed := tr.catchUp().stdout.String()
		tr.sql("ALTER TABLE t ADD b TEXT, DROP a", "INSERT INTO t VALUES (1, 'x')")
		printed += tr.catchUp().stdout.String()
		drop, row := "DropColumnEvent{tableId=T, droppedColumnNames=[a]}\n", "1, x"
		if !dropArrives {
			drop, row = "", "1, null, x"
		}
		want := "CreateTableEvent{tableId=T, schema=columns={`id` INT NOT NULL,`a` INT '1'}, primaryKeys=id, options=()}\n" + drop +
			"AddColumnEvent{tableId=T, addedColumns=[ColumnWithPosition{column=`b` STRING, position=LAST, existedColumnName=null}]}\n" +
			"DataChangeEvent{tableId=T, before=[], after=[" + row + "], op=INSERT, meta=()}\n"
		if got := strings.ReplaceAll(printed, tr.database+".t", "T"); got != want {
			t.Errorf("printed\n%swant\n%s", got, want)
		}
	}
}

// Each change leaves wrong rows unless more is done than to pass it on. An empty statement is a catch-up.
func TestChangesThatReachOldRows(t *testing.T) {
	t.Parallel()
	const merge = `route: [{source-table: "${db}.(t|u)", sink-table: "${db}.t"}]` + "\n"
	firstLabel := "0"
	if rig.ChosenRelease() == rig.MySQL9 {
		firstLabel = "1" // it reads the default as a label
	}
	for name, c := range map[string]struct {
		rules               string
		before, after, want []string
	}{
		"a column goes from a table without a key": {
			"", []string{"CREATE TABLE t (a INT, v INT)", "INSERT INTO t VALUES (3, 3)"},
			[]string{"INSERT INTO t VALUES (4, 4), (6, 6)", "DELETE FROM t WHERE a = 3", "ALTER TABLE t DROP v", "INSERT INTO t VALUES (5)", "DELETE FROM t WHERE a < 6"},
			[]string{"[6,6]"},
		},
		"and comes back": {
			"", []string{"CREATE TABLE t (a INT, v INT)", "INSERT INTO t VALUES (3, 3)"},
			[]string{"ALTER TABLE t DROP v", "ALTER TABLE t ADD v INT", "INSERT INTO t VALUES (1, 1), (1, 2)", "", "DELETE FROM t WHERE v = 1"},
			[]string{"[1,2]", "[3,null]"},
		},
		"a rule computes otherwise with the new type": {
			`transform: [{source-table: "${db}.t", projection: "id, CAST(q / 2 AS DOUBLE) AS half", filter: "q / 2 <= 1 OR id = 2"}]`,
			[]string{"CREATE TABLE t (id INT PRIMARY KEY, q INT)", "INSERT INTO t VALUES (1, 3), (2, 5)"},
			[]string{"ALTER TABLE t MODIFY q DECIMAL(12,2)", "DELETE FROM t WHERE id = 1"},
			[]string{"[2,2.5]"},
		},
		"a merged key reaches text by way of a decimal": {
			merge, []string{"CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE u (id DECIMAL(10,2) PRIMARY KEY)", "INSERT INTO t VALUES (1), (2)"},
			[]string{"ALTER TABLE u MODIFY id VARCHAR(20)", "DELETE FROM t WHERE id = 1"},
			[]string{`["2","db.t"]`},
		},
		"a shard is swapped by an online schema change": {
			merge, []string{"CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE u LIKE t", "INSERT INTO t VALUES (1), (2)", "INSERT INTO u VALUES (3)"},
			[]string{"CREATE TABLE g LIKE t", "INSERT INTO g SELECT * FROM t", "RENAME TABLE t TO d, g TO t", "DELETE FROM t WHERE id = 1"},
			[]string{`[2,"db.t"]`, `[3,"db.u"]`},
		},
		"so is a table with soft deletes": {
			`transform: [{source-table: "${db}.t", projection: "*, __data_event_type__", converter-after-transform: SOFT_DELETE}]`,
			[]string{"CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (2)"},
			[]string{"CREATE TABLE _t_gho LIKE t", "ALTER TABLE _t_gho ADD w INT", "INSERT INTO _t_gho SELECT *, 5 FROM t", "RENAME TABLE t TO _t_del, _t_gho TO t", "DELETE FROM t WHERE id = 1"},
			[]string{`[1,"-D",5]`, `[2,"+I",5]`},
		},
		"a table is renamed away and made anew": {
			"pipeline: {schema.change.behavior: EVOLVE}", []string{"CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)"},
			[]string{"RENAME TABLE t TO old", "CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (9, 9)"},
			[]string{"[9,9]"},
		},
		"a default picks a label by its place, and a generated column follows a type": {
			"", []string{"CREATE TABLE t (id INT PRIMARY KEY, a DECIMAL(5,1), g VARCHAR(9) AS (CONCAT(a)) STORED)", "INSERT INTO t (id, a) VALUES (1, 1)"},
			[]string{"ALTER TABLE t MODIFY a DECIMAL(6,2)", "", "ALTER TABLE t ADD e ENUM('0','1') NOT NULL DEFAULT 1"},
			[]string{`[1,"1.00","1.00","` + firstLabel + `"]`},
		},
		"a shard's row is rounded out of the filter": {
			merge + `transform: [{source-table: "${db}.(t|u)", projection: id, filter: p < 10}]`,
			[]string{"CREATE TABLE t (id INT PRIMARY KEY, p DECIMAL(4,1))", "CREATE TABLE u LIKE t", "INSERT INTO t VALUES (1, 9.6)", "INSERT INTO u VALUES (2, 1)"},
			[]string{"ALTER TABLE t MODIFY p INT"},
			[]string{`[2,"db.u"]`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			tr := newTrial(t)
			tr.pipeline(settings{sink: []string{"sink.commit.interval: 1h"}, rest: c.rules})
			tr.sql(c.before...)
			tr.catchUp()
			for _, statement := range append(c.after, "") {
				if statement == "" {
					tr.catchUp()
				} else {
					tr.sql(statement)
				}
			}
			for i, row := range c.want {
				c.want[i] = strings.ReplaceAll(row, `"db.`, `"`+tr.database+".")
			}
			tr.expectRows("t", c.want...)
		})
	}
}

func TestALaterShardsHistoryIsKept(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE a (id INT PRIMARY KEY)", "CREATE TABLE b LIKE a", "INSERT INTO b VALUES (1)")
	tr.pipeline(settings{rest: `
transform: [{source-table: "${db}.b", converter-after-transform: SOFT_DELETE}]
route: [{source-table: "${db}.(a|b)", sink-table: lake.m}]`})
	tr.catchUp()
	tr.sql("DELETE FROM b")
	tr.reset()
	tr.catchUp()
	tr.expectRows("lake.m", `[1,"`+tr.database+`.b"]`)
}
