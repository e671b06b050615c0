package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// silentChange is DDL of which the slot sends nothing. In its statements, $t is its table.
type silentChange struct {
	name string
	// create is empty for a table with a key, an integer and a text.
	create, change string
	isCopied       bool
}

const (
	threeRows   = "INSERT INTO $t VALUES (1, 1, 'a'), (2, 2, 'b'), (11, 3, 'c')"
	partitioned = "CREATE TABLE $t (id int PRIMARY KEY, n int, s text) PARTITION BY RANGE (id); CREATE TABLE $t_low PARTITION OF $t FOR VALUES FROM (0) TO (10); " +
		"CREATE TABLE $t_high (s text, n int, id int NOT NULL); ALTER TABLE $t ATTACH PARTITION $t_high FOR VALUES FROM (10) TO (20); " + threeRows
	withEnum = "CREATE TYPE $t_mood AS ENUM ('sad', 'glad'); CREATE TABLE $t (id int PRIMARY KEY, m $t_mood); INSERT INTO $t VALUES (1, 'sad'), (2, 'glad')"
	// loose is a table that is not captured.
	loose = "CREATE TABLE elsewhere.$t (LIKE $t INCLUDING ALL); "
)

var silentChanges = []silentChange{
	{"rename", "", "ALTER TABLE $t RENAME n TO m; INSERT INTO $t VALUES (3, 3, 'c')", false},
	{"rename_without_rows", "", "ALTER TABLE $t RENAME s TO r", false},
	{"rename_twice", "", "ALTER TABLE $t RENAME n TO m; INSERT INTO $t VALUES (3, 3, 'c'); ALTER TABLE $t RENAME m TO k; ALTER TABLE $t RENAME id TO key", false},
	{"drop_and_add", "", "ALTER TABLE $t DROP s; ALTER TABLE $t ADD r text; INSERT INTO $t VALUES (3, 3, 'c')", true},
	{"drop_and_add_the_name", "", "ALTER TABLE $t DROP s; ALTER TABLE $t ADD s text; INSERT INTO $t VALUES (3, 3, 'c')", true},
	{"rename_then_replace", "", "ALTER TABLE $t RENAME s TO r; INSERT INTO $t VALUES (3, 3, 'c'); ALTER TABLE $t DROP r; ALTER TABLE $t ADD r text", true},
	{"drop", "", "ALTER TABLE $t DROP n; INSERT INTO $t VALUES (3, 'c')", false},
	{"constant_default", "", `ALTER TABLE $t ADD d text DEFAULT 'it''s {"x", \}'; ALTER TABLE $t ALTER d SET DEFAULT 'later'; INSERT INTO $t VALUES (3)`, false},
	{"default_without_rows", "", "ALTER TABLE $t ADD d int NOT NULL DEFAULT 7, ADD e int", false},
	{"default_then_rewrite", "", "ALTER TABLE $t ADD d int DEFAULT 7; INSERT INTO $t VALUES (3); CLUSTER $t USING $t_pkey", true},
	{"array_default", "", "ALTER TABLE $t ADD d int[] DEFAULT '{1,2}'", true},
	{"volatile_default", "", "ALTER TABLE $t ADD d int DEFAULT (random() * 1000); INSERT INTO $t VALUES (3)", true},
	{"serial", "", "ALTER TABLE $t ADD d serial", true},
	{"using", "", "ALTER TABLE $t ALTER n TYPE int USING n * 100", true},
	{"retype", "", "ALTER TABLE $t ALTER n TYPE text USING 'n' || n; INSERT INTO $t VALUES (3, 'x')", true},
	{"longer_text", "CREATE TABLE $t (id int PRIMARY KEY, s varchar(2)); INSERT INTO $t VALUES (1, 'a')", "ALTER TABLE $t ALTER s TYPE varchar(9); INSERT INTO $t VALUES (2, 'longer')", false},
	{"rewrite_alone", "", "CLUSTER $t USING $t_pkey", false},
	{"null_allowed", "CREATE TABLE $t (id int PRIMARY KEY, n int NOT NULL)", "ALTER TABLE $t ALTER n DROP NOT NULL; INSERT INTO $t VALUES (1)", false},
	{"truncate", "", "TRUNCATE $t; INSERT INTO $t VALUES (3, 3, 'c')", false},
	{"ddl_among_rows", "", "BEGIN; UPDATE $t SET n = 9; ALTER TABLE $t ADD d int DEFAULT 7; INSERT INTO $t VALUES (3); TRUNCATE $t; INSERT INTO $t VALUES (4); COMMIT", false},
	{"other_key", "", "ALTER TABLE $t DROP CONSTRAINT $t_pkey, ADD PRIMARY KEY (n); UPDATE $t SET id = 1; DELETE FROM $t WHERE n = 2", true},
	{"key_added", "CREATE TABLE $t (id int, n int, s text); ALTER TABLE $t REPLICA IDENTITY FULL; " + threeRows,
		"ALTER TABLE $t ADD PRIMARY KEY (id), REPLICA IDENTITY DEFAULT; UPDATE $t SET n = 0; DELETE FROM $t WHERE id = 2", true},
	{"identity_index", "", "ALTER TABLE $t ALTER n SET NOT NULL; CREATE UNIQUE INDEX $t_n ON $t (n); ALTER TABLE $t REPLICA IDENTITY USING INDEX $t_n; DELETE FROM $t WHERE id = 2", true},
	{"made_anew", "", "DROP TABLE $t; CREATE TABLE $t (id int PRIMARY KEY, other text); INSERT INTO $t VALUES (5, 'e')", true},
	{"swapped", "", loose + "INSERT INTO elsewhere.$t VALUES (5); ALTER TABLE $t SET SCHEMA aside; ALTER TABLE elsewhere.$t SET SCHEMA ${db}", true},
	{"label_renamed", withEnum, "ALTER TYPE $t_mood RENAME VALUE 'sad' TO 'blue'", true},
	{"label_added", withEnum, "ALTER TYPE $t_mood ADD VALUE 'calm'; INSERT INTO $t VALUES (3, 'calm')", false},
	{"label_added_and_renamed", withEnum, "ALTER TYPE $t_mood ADD VALUE 'calm'; INSERT INTO $t VALUES (3, 'calm'); ALTER TYPE $t_mood RENAME VALUE 'calm' TO 'still'", true},
	{"row_moves", partitioned, "UPDATE $t SET id = 12 WHERE id = 1; UPDATE $t SET n = 0 WHERE id = 11; DELETE FROM $t_low", false},
	{"full_only_at_the_root", partitioned + "; ALTER TABLE $t REPLICA IDENTITY FULL", "UPDATE $t SET n = 0; DELETE FROM $t WHERE id = 2", false},
	{"partition_created", partitioned, "CREATE TABLE $t_new PARTITION OF $t DEFAULT; INSERT INTO $t VALUES (21, 1, 'x')", false},
	{"empty_partition_attached", partitioned, loose + "ALTER TABLE $t ATTACH PARTITION elsewhere.$t DEFAULT", false},
	{"partition_attached", partitioned, "BEGIN; " + loose + "INSERT INTO elsewhere.$t VALUES (21, 1, 'x'); ALTER TABLE $t ATTACH PARTITION elsewhere.$t DEFAULT; COMMIT", true},
	{"partition_detached", partitioned, "ALTER TABLE $t DETACH PARTITION $t_low; ALTER TABLE $t_low SET SCHEMA aside", true},
	{"partition_truncated", partitioned, "TRUNCATE $t_low", true},
	{"partition_came_and_went", partitioned, "CREATE TABLE $t_new PARTITION OF $t DEFAULT; INSERT INTO $t VALUES (21, 1, 'x'); DROP TABLE $t_new", true},
	{"root_truncated", partitioned, "TRUNCATE $t; INSERT INTO $t VALUES (3, 3, 'c')", false},
	{"root_gets_a_default", partitioned, "ALTER TABLE $t ADD d int DEFAULT 7; INSERT INTO $t VALUES (3)", false},
}

func (tr *pgTrial) runFor(table, statements string) {
	tr.Helper()
	tr.sql(strings.Split(strings.ReplaceAll(statements, "$t", table), "; ")...)
}

// The catalogue is far ahead of the slot for a pipeline that was stopped, and close to it for one that runs.
func TestPostgresDDLThatTheSlotDoesNotSend(t *testing.T) {
	for _, isStopped := range []bool{true, false} {
		t.Run(fmt.Sprint("stopped=", isStopped), func(t *testing.T) {
			t.Parallel()
			tr := newPGTrial(t)
			tr.pipeline(settings{rest: evolveBlock})
			tr.sql("CREATE SCHEMA elsewhere", "CREATE SCHEMA aside")
			for _, c := range silentChanges {
				if c.create == "" {
					c.create = "CREATE TABLE $t (id int PRIMARY KEY, n int, s text); " + threeRows
				}
				tr.runFor("t_"+c.name, c.create)
			}
			tr.catchUp()
			var p *process
			if !isStopped {
				p = tr.run().awaitCaughtUp()
			}
			for _, c := range silentChanges {
				tr.runFor("t_"+c.name, c.change)
			}
			if isStopped {
				p = tr.catchUp()
			} else {
				tr.awaitComplete()
			}
			for _, c := range silentChanges {
				if difference := tr.difference("t_"+c.name, "SELECT * FROM t_"+c.name); difference != "" {
					t.Error(difference)
				}
				if isCopied := slices.Contains(p.copiedTables(), "t_"+c.name); isStopped && isCopied != c.isCopied {
					t.Errorf("whether %s is copied is %t", c.name, isCopied)
				}
			}
		})
	}
}

func TestPostgresTablesAreRenamedAndDropped(t *testing.T) {
	t.Parallel()
	tr := newPGTrial(t)
	tr.pipeline(settings{source: []string{"tables.exclude: ${db}.secret"}, rest: `transform: [{source-table: '${db}.masked, ${db}.split', projection: "id, 'x' AS s"}]`})
	for _, table := range []string{"first", "a", "b", "gone", "masked", "emptied"} {
		tr.runFor(table, "CREATE TABLE $t (id int PRIMARY KEY, s text); INSERT INTO $t VALUES (1, '$t')")
	}
	tr.runFor("split", partitioned)
	tr.runFor("secret", partitioned)
	tr.catchUp()
	tr.sql("ALTER TABLE split DETACH PARTITION split_low")
	tr.sql("ALTER TABLE first RENAME TO second", "INSERT INTO second VALUES (2, 'later')",
		"BEGIN; ALTER TABLE a RENAME TO spare; ALTER TABLE b RENAME TO a; ALTER TABLE spare RENAME TO b; COMMIT", "INSERT INTO a VALUES (2, 'swapped')",
		"INSERT INTO gone VALUES (2, 'last')", "DROP TABLE gone", "ALTER TABLE masked RENAME TO bare", "TRUNCATE emptied")
	tr.catchUp()
	tr.expectMirrored("second", "a", "b")
	tr.expectRows("first", `[1,"first"]`)
	tr.expectRows("gone", `[1,"gone"]`, `[2,"last"]`)
	tr.expectRows("emptied", `[1,"emptied"]`)
	if !tr.lake("bare").Missing {
		t.Error("the rename has taken the mask off")
	}
	if !tr.lake("split_low").Missing {
		t.Error("the detached partition has lost its mask")
	}
	if !tr.lake("secret_low").Missing {
		t.Error("an excluded table has come under the name of its partition")
	}
	if published := tr.ask("SELECT string_agg(tablename, ' ' ORDER BY tablename) FROM pg_publication_tables"); published != "a b emptied second split" {
		t.Errorf("the publication has %s", published)
	}
}

func TestPostgresGeneratedColumns(t *testing.T) {
	t.Parallel()
	tr := newPGTrial(t)
	tr.pipeline(settings{rest: evolveBlock})
	tr.sql("CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (2 * id) STORED)", "ALTER TABLE t REPLICA IDENTITY FULL", "INSERT INTO t VALUES (1)")
	first := tr.catchUp()
	tr.sql("INSERT INTO t VALUES (2)", "UPDATE t SET id = 3 WHERE id = 1")
	tr.catchUp()
	if tr.source.Version >= 18 {
		tr.expectMirrored("t")
	} else {
		tr.expectQuery("t", "SELECT id FROM t")
		first.awaitLog("does not send the generated columns `twice`")
	}
	tr.sql("ALTER TABLE t ALTER twice DROP EXPRESSION", "INSERT INTO t VALUES (4, 0)")
	tr.catchUp()
	tr.expectMirrored("t")
}
