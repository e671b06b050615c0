package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jetcdc/jetcdc/bench/rig"
	"github.com/jetcdc/jetcdc/deploy/status"
)

const simpleTable = "CREATE TABLE t (id int PRIMARY KEY, v int)"

func (tr *pgTrial) slots() string {
	return tr.ask("SELECT count(*) FROM pg_replication_slots WHERE database = current_database()")
}

func TestNoPostgresTableIsPublishedToItsHarm(t *testing.T) {
	t.Parallel()
	tr := newPGTrial(t)
	tr.sql(simpleTable, "CREATE TABLE keyless (id int, v int)", "CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE, v int)",
		"CREATE TABLE parent (id int PRIMARY KEY, v int)", "CREATE SCHEMA elsewhere", "CREATE TABLE elsewhere.child () INHERITS (parent)",
		"CREATE TABLE nothing (id int PRIMARY KEY, v int)", "ALTER TABLE nothing REPLICA IDENTITY NOTHING", "CREATE UNLOGGED TABLE unlogged (id int PRIMARY KEY, v int)")
	written := []string{"t", "keyless", "deferred", "parent", "elsewhere.child", "nothing", "unlogged"}
	problems := []string{`error|"keyless"|REPLICA IDENTITY FULL`, `error|"deferred"|not deferrable`, `error|"nothing"|REPLICA IDENTITY FULL`, "error|unlogged|SET LOGGED"}
	if tr.source.Version >= 18 {
		tr.sql("CREATE TABLE computed (id int PRIMARY KEY, v int, w int GENERATED ALWAYS AS (v + 1) VIRTUAL)", "ALTER TABLE computed REPLICA IDENTITY FULL")
		written = append(written, "computed")
		problems = append(problems, `error|"computed"|REPLICA IDENTITY DEFAULT`, "warning|db.computed|`w`, so they are left out")
	}
	for _, table := range written {
		tr.sql("INSERT INTO " + table + " VALUES (1, 1), (2, 2)")
	}
	tr.check(1, problems...)
	if tr.slots() != "0" {
		t.Error("the check has made a slot")
	}
	tr.expectStop("parked")
	for _, table := range written {
		tr.sql("UPDATE "+table+" SET v = 3", "DELETE FROM "+table+" WHERE id = 3")
	}

	tr.sql("ALTER TABLE keyless REPLICA IDENTITY FULL", "ALTER TABLE deferred REPLICA IDENTITY FULL", "ALTER TABLE nothing REPLICA IDENTITY DEFAULT",
		"ALTER TABLE unlogged SET LOGGED", "ALTER TABLE IF EXISTS computed REPLICA IDENTITY DEFAULT")
	for _, notice := range tr.notices(status.Parked) {
		tr.obey(notice.Remedy)
	}
	tr.catchUp()
	tr.sql("UPDATE deferred SET id = 3 - id, v = id", "UPDATE keyless SET v = 4 WHERE id = 1", "UPDATE parent SET v = 5")
	p := tr.run().awaitCaughtUp()
	tr.awaitComplete()
	tr.expectMirrored("t", "keyless", "deferred", "nothing", "unlogged")
	tr.expectQuery("parent", "SELECT * FROM ONLY parent")

	tr.sql("ALTER TABLE t DROP CONSTRAINT t_pkey")
	p.awaitLog("taking a table out of the publication")
	tr.awaitParked("t")
	tr.sql("UPDATE t SET v = 6")
}

func TestCheckNamesWhatThePostgresSourceLacks(t *testing.T) {
	t.Parallel()
	tr := newPGTrialWithServer(t, "wal_level=replica")
	tr.admin(simpleTable, "CREATE ROLE plain LOGIN PASSWORD '"+rig.Password+"'")
	tr.pipeline(settings{source: []string{"username: plain"}})
	tr.check(1, "error|ALTER SYSTEM SET wal_level = logical", `error|GRANT CREATE ON DATABASE "db" TO "plain"`, `error|ALTER ROLE "plain" REPLICATION`,
		`error|GRANT USAGE ON SCHEMA "db" TO "plain"; GRANT SELECT ON "db"."t" TO "plain"`)
	tr.source.ShutDown()
	tr.must(tr.source.Start("wal_level=logical"))
	tr.admin("GRANT CREATE ON DATABASE ${db} TO plain", "ALTER ROLE plain REPLICATION", "GRANT USAGE ON SCHEMA ${db} TO plain; GRANT SELECT ON t TO plain", "ALTER TABLE t ENABLE ROW LEVEL SECURITY")
	tr.check(1, `error|only its owner may publish|GRANT "postgres" TO "plain"`, `error|ALTER ROLE "plain" BYPASSRLS`)
	tr.expectStop("only its owner may publish")
	if tr.slots() != "0" {
		t.Error("a run that can follow nothing has left a slot")
	}

	// A publication of the user's own is never altered.
	tr.admin("CREATE PUBLICATION own FOR TABLE t WITH (publish = 'insert')", "CREATE TABLE u (id int PRIMARY KEY); GRANT SELECT ON u TO plain", "INSERT INTO t VALUES (1, 1)")
	tr.pipeline(settings{source: []string{"username: plain", "debezium.publication.name: own"}})
	tr.expectStop("SET (publish = 'insert, update, delete, truncate')")
	tr.admin("ALTER PUBLICATION own SET (publish = 'insert, update, delete, truncate')")
	tr.expectStop("parked")
	if cause := tr.tableStatus("t").Error + tr.tableStatus("u").Error; !strings.Contains(cause, "BYPASSRLS") || !strings.Contains(cause, `ALTER PUBLICATION "own" ADD TABLE ONLY`) {
		t.Errorf("the tables are parked since %s", cause)
	}
	tr.admin("ALTER ROLE plain BYPASSRLS", "ALTER PUBLICATION own ADD TABLE u", "INSERT INTO u VALUES (1)")
	tr.check(0)
	tr.resync(`\.*`)
	tr.catchUp()
	tr.admin("ALTER PUBLICATION own DROP TABLE u", "DELETE FROM u", "ALTER PUBLICATION own ADD TABLE u")
	tr.catchUp().expectCopied("u")
	tr.expectMirrored("t", "u")
	if tr.source.Version >= 15 {
		tr.admin("ALTER PUBLICATION own SET TABLE t WHERE (id > 1), u")
		tr.expectStop("parked", "leaves out rows or columns")
	}
	tr.reset()
	if left := tr.ask("SELECT count(*) FROM pg_publication"); left != "1" || tr.slots() != "0" {
		t.Errorf("the reset has left %s publications and %s slots", left, tr.slots())
	}
}

func TestAnIdlePostgresPipelineHoldsBackNoWAL(t *testing.T) {
	t.Parallel()
	tr := newPGTrialWithServer(t)
	tr.sql(simpleTable)
	p := tr.run().awaitCaughtUp()
	const fill = "CREATE TABLE IF NOT EXISTS filler (n int); INSERT INTO filler SELECT generate_series(1, 200000)"
	tr.must(tr.source.Exec("postgres", fill))
	end := tr.ask("SELECT pg_current_wal_lsn()")
	tr.eventually("the slot has let go of another database's WAL", func() bool {
		return tr.admin("CHECKPOINT", "SELECT restart_lsn >= '"+end+"' FROM pg_replication_slots")[0][0] == "t"
	})

	// The server must not wait for the sink.
	tr.sql("INSERT INTO t VALUES (1, 1)")
	tr.source.ShutDown()
	tr.must(tr.source.Start())
	tr.sql("INSERT INTO t VALUES (2, 2)")
	tr.awaitComplete()
	tr.expectMirrored("t")

	p.stop()
	tr.must(tr.source.Exec("postgres", fill))
	if retained := tr.status().Retained; retained == nil || *retained < 10<<20 {
		t.Errorf("the status of the stopped pipeline has %v", retained)
	}
	tr.start("status", "pipeline.yaml").expectExit(0).expectPrinted("MiB of WAL")
	tr.reset()
	if left := tr.ask("SELECT count(*) FROM pg_publication"); left != "0" || tr.slots() != "0" {
		t.Errorf("the reset has left %s publications and %s slots", left, tr.slots())
	}
}

func TestAPostgresSlotThatLacksChangesIsNeverPassedOver(t *testing.T) {
	t.Parallel()
	tr := newPGTrialWithServer(t, "max_slot_wal_keep_size=32MB")
	tr.sql(simpleTable)
	tr.catchUp()
	switchWAL := strings.Repeat("SELECT pg_logical_emit_message(true, 'test', ''), pg_switch_wal();", 5)
	for i, c := range []struct{ fault, cause string }{
		{"SELECT pg_replication_slot_advance('${db}', pg_current_wal_lsn())", "it is ahead"},
		{"SELECT pg_drop_replication_slot('${db}')", "it does not exist"},
		{switchWAL + "CHECKPOINT", "max_slot_wal_keep_size"},
		{"DROP PUBLICATION jetcdc_${db}", "was dropped"},
	} {
		tr.eventually("the slot is free", func() bool { return tr.ask("SELECT active FROM pg_replication_slots") == "f" })
		tr.sql("DELETE FROM t", fmt.Sprintf("INSERT INTO t VALUES (%d, 0)", i))
		tr.admin(strings.Split(c.fault, ";")...)
		tr.check(1, "error|"+c.cause)
		tr.obey(tr.expectStop(c.cause).lastLine())
		tr.catchUp()
		tr.sql("UPDATE t SET v = 1")
		tr.catchUp().expectCopied()
		tr.expectMirrored("t")
	}
}

func TestEveryStartupModeOfPostgres(t *testing.T) {
	t.Parallel()
	tr := newPGTrial(t)
	tr.sql(simpleTable, "INSERT INTO t VALUES (1, 1)", "CREATE TABLE keyless AS SELECT 1 AS n")
	use := func(mode string, more ...string) {
		tr.pipeline(settings{source: append(more, "scan.startup.mode: "+mode), rest: "route: [{source-table: '${db}.t', sink-table: '${db}." + strings.TrimSuffix(mode, "-offset") + "'}]"})
	}
	use("snapshot")
	tr.run().expectExit(0)
	tr.expectRows("snapshot", "[1,1]")
	tr.expectMirrored("keyless")
	tr.verify(0)
	if tr.slots() != "0" {
		t.Error("the copy has left a slot")
	}

	tr.reset()
	tr.sql("DROP TABLE keyless")
	use("latest-offset")
	tr.catchUp()
	tr.sql("INSERT INTO t VALUES (2, 2)")
	tr.catchUp()
	tr.expectRows("latest", "[2,2]")

	// Flink CDC has left this slot and publication.
	tr.reset()
	use("committed-offset", "decoding.plugin.name: decoderbufs")
	tr.admin("CREATE PUBLICATION dbz_publication FOR ALL TABLES")
	tr.expectStop("does not exist")
	tr.admin("SELECT pg_create_logical_replication_slot('${db}', 'pgoutput')", "INSERT INTO t VALUES (3, 3)")
	tr.catchUp()
	tr.expectRows("committed", "[3,3]")
	tr.reset()
	if tr.slots() != "1" {
		t.Error("the reset has dropped a slot that jetcdc has not made")
	}
}

func TestAResetDropsOnlyItsOwnPostgresSlot(t *testing.T) {
	t.Parallel()
	tr := newPGTrial(t)
	tr.sql(simpleTable)
	tr.catchUp()

	// Other pipelines have the same slot.name. One only copies, and one reads another database.
	for _, line := range []string{"scan.startup.mode: snapshot", "tables: postgres.public.t"} {
		other := &pgTrial{trial: newTrial(t), source: tr.source}
		other.database = tr.database
		other.pipeline(settings{source: []string{line}})
		other.reset()
		if tr.slots() != "1" {
			t.Fatalf("the reset of a pipeline with %s has dropped the slot", line)
		}
	}

	tr.admin("DROP PUBLICATION jetcdc_${db}")
	tr.reset()
	if tr.slots() != "0" {
		t.Error("the slot has outlived its publication and the reset")
	}
}

func TestAResetLeavesThePublicationOfAPostgresSlotThatIsRead(t *testing.T) {
	t.Parallel()
	tr := newPGTrial(t)
	tr.sql(simpleTable)
	tr.admin("SELECT pg_create_logical_replication_slot('${db}', 'pgoutput')")
	tr.run().awaitCaughtUp()

	other := &pgTrial{trial: newTrial(t), source: tr.source}
	other.database = tr.database
	other.pipeline(settings{})
	other.start("reset", "pipeline.yaml", "--yes").expectExit(1)
	if tr.ask("SELECT count(*) FROM pg_publication") != "1" {
		t.Error("the reset of another pipeline has dropped the publication")
	}
}

func TestPostgresIDsWithTheDatabase(t *testing.T) {
	t.Parallel()
	tr := newPGTrial(t)
	tr.sql(simpleTable, "INSERT INTO t VALUES (1, 1)", "CREATE TABLE left_out (n int)")
	tr.pipeline(settings{source: []string{"table-id.include-database: true", "tables.exclude: ${db}.left_out"}, sink: []string{"type: values"}})
	tr.catchUp().expectPrinted("tableId=db.db.t, before=[], after=[1, 1]")
	for tables, cause := range map[string]string{`public.\.*`: "lacks a part", `\.*.public.t`: "spell it out", "a.public.t, b.public.t": "a slot reads only one"} {
		tr.pipeline(settings{source: []string{"tables: " + tables}})
		tr.run().expectExit(2).expectLastLine("tables", cause)
	}
}

func TestPostgresTransactionsOfEveryKind(t *testing.T) {
	t.Parallel()
	tr := newPGTrialWithServer(t, "logical_decoding_work_mem=64kB", "wal_sender_timeout=2s")
	tr.sql(simpleTable, "CREATE TABLE child (id int PRIMARY KEY REFERENCES t ON DELETE CASCADE ON UPDATE CASCADE)", "CREATE TABLE heap (n int, pad text)", "ALTER TABLE heap REPLICA IDENTITY FULL")
	tr.catchUp()
	early := tr.session()
	early.sql("BEGIN; INSERT INTO t VALUES (1, 1)")
	tr.sql("INSERT INTO t VALUES (2, 2), (3, 3)", "INSERT INTO child VALUES (2), (3)", "DELETE FROM t WHERE id = 2", "UPDATE t SET id = 4 WHERE id = 3",
		"BEGIN; INSERT INTO t VALUES (5, 5); SAVEPOINT s; INSERT INTO t VALUES (6, 6); ROLLBACK TO s; COMMIT",
		"BEGIN; INSERT INTO t VALUES (7, 7); PREPARE TRANSACTION 'kept'", "BEGIN; INSERT INTO t VALUES (8, 8); PREPARE TRANSACTION 'undone'",
		"SET synchronous_commit = off", "INSERT INTO t VALUES (9, 9)")
	tr.catchUp()
	tr.expectMirrored("t", "child")
	early.sql("COMMIT")
	tr.admin("COMMIT PREPARED 'kept'", "ROLLBACK PREPARED 'undone'")

	// The rows of a COPY share their positions, and each kill cuts the transaction.
	tr.admin("COPY (SELECT n % 1000, repeat('x', 200) FROM generate_series(1, 60000) n) TO '"+tr.source.Data()+"/rows'", "COPY heap FROM '"+tr.source.Data()+"/rows'")
	for range 3 {
		p := tr.run().awaitLog("resuming")
		tr.status()
		p.crash()
	}
	tr.catchUp().expectCopied()
	tr.expectMirrored("t", "child", "heap")
}

func TestANewPostgresTableWaitsForItsOpenWriter(t *testing.T) {
	t.Parallel()
	tr := newPGTrialWithServer(t)
	tr.sql(simpleTable)
	tr.catchUp()
	tr.sql("CREATE TABLE late (id int PRIMARY KEY)")
	writer := tr.session()
	writer.sql("BEGIN; INSERT INTO late VALUES (1)")
	tr.run().awaitLog("resuming")
	tr.eventually("the table is published", func() bool { return tr.ask("SELECT count(*) FROM pg_publication_tables") == "2" })
	tr.sql("INSERT INTO t VALUES (1, 1)")
	tr.eventually("the other table flows meanwhile", func() bool { return len(tr.lake("t").Rows) == 1 })
	writer.sql("INSERT INTO late VALUES (2); COMMIT")
	tr.awaitComplete()
	tr.expectMirrored("late")
}

func TestPostgresOverTLS(t *testing.T) {
	t.Parallel()
	tr := newPGTrialWithServer(t)
	authority := issue("authority", nil)
	tr.must(tr.source.WriteFile("server.pem", issue("localhost", authority).wholePEM()))
	tr.must(tr.source.WriteFile("authority.pem", authority.certificatePEM()))
	tr.must(tr.source.WriteFile("pg_hba.conf", []byte("host all postgres 127.0.0.1/32 trust\nhostssl all all 127.0.0.1/32 cert\n")))
	tr.source.ShutDown()
	tr.must(tr.source.Start("ssl=on", "ssl_cert_file=server.pem", "ssl_key_file=server.pem", "ssl_ca_file=authority.pem"))
	tr.writeFile("authority.pem", string(authority.certificatePEM()))
	tr.writeFile("client.pem", string(issue(rig.User, authority).wholePEM()))
	tr.sql(simpleTable)
	secure := []string{"jdbc.properties.sslmode: verify-full", "jdbc.properties.sslrootcert: authority.pem", "jdbc.properties.sslkey: client.pem"}
	tr.pipeline(settings{source: []string{"jdbc.properties.sslmode: disable"}})
	tr.expectStop("pg_hba.conf")
	tr.pipeline(settings{source: secure})
	tr.expectStop("cannot secure the connection")
	tr.pipeline(settings{source: append(secure, "hostname: localhost")})
	tr.catchUp()
	tr.sql("INSERT INTO t SELECT n, n FROM generate_series(1, 20000) n")
	tr.catchUp()
	tr.expectMirrored("t")
}
