package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jetcdc/jetcdc/bench/rig"
)

func (tr *trial) prepareXA(xid string, statements ...string) {
	tr.Helper()
	tr.sql(slices.Concat([]string{"XA START '" + xid + "'"}, statements, []string{"XA END '" + xid + "'", "XA PREPARE '" + xid + "'"})...)
}

// decideXA tries until the server has noticed that the session which prepared the transaction is gone.
func (tr *trial) decideXA(verb, xid string) {
	tr.Helper()
	tr.eventually("XA "+verb+" is accepted", func() bool { return tr.server.Exec("XA "+verb+" '"+xid+"'") == nil })
}

// The sink is a log, so a row that comes twice, or comes and is mended by a copy, shows. The server is the test's
// own, since other pipelines would search for these transactions too.
func TestTransactionsOfEveryKind(t *testing.T) {
	t.Parallel()
	tr := newTrialWithServer(t)
	const asLog = `transform: [{source-table: "${db}.t", converter-after-transform: SOFT_DELETE, primary-keys: ""}]`
	insert := func(id int) string { return fmt.Sprintf("INSERT INTO t VALUES (%d, 1, 'small')", id) }
	large := func(first int) string {
		return fmt.Sprintf("INSERT INTO t %s SELECT %d + n, 0, REPEAT(SHA2(n, 256), 150) FROM numbers", rig.Sequence(600), first)
	}
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY, b BOOLEAN, v TEXT)", "CREATE TABLE plain (id INT PRIMARY KEY AUTO_INCREMENT) ENGINE = MyISAM")
	tr.prepareXA("early", insert(1))
	tr.sql("FLUSH BINARY LOGS")
	tr.pipeline(settings{source: []string{"tables.exclude: ${db}.later"}, rest: asLog})
	tr.catchUp()
	tr.sql("CREATE TABLE later (id INT PRIMARY KEY)")
	tr.prepareXA("unread", "INSERT INTO later VALUES (1)")
	tr.catchUp()

	tr.pipeline(settings{source: []string{"scan.newly-added-table.enabled: true"}, rest: asLog})
	tr.prepareXA("kept", insert(2))
	tr.prepareXA("undone", insert(3))
	tr.prepareXA("large", large(1000))
	tr.sql("XA START 'one'", insert(4), "XA END 'one'", "XA COMMIT 'one' ONE PHASE",
		"BEGIN", insert(5), "SAVEPOINT `a b`", insert(6), "INSERT INTO plain VALUES ()", "CREATE TEMPORARY TABLE x (a INT)", "ROLLBACK TO `A B`", insert(7), "COMMIT",
		"BEGIN", large(2000), "SAVEPOINT s", large(3000), "INSERT INTO plain VALUES ()", "CREATE TEMPORARY TABLE y (a INT)", "ROLLBACK TO s", insert(8), "COMMIT",
		"BEGIN", insert(9), "INSERT INTO plain VALUES ()", "CREATE TEMPORARY TABLE z (a INT)", "ROLLBACK")
	if !onMariaDB() {
		tr.sql("SET binlog_transaction_compression = ON", "BEGIN", insert(10), "SAVEPOINT s", large(4000), "COMMIT",
			"INSERT INTO t "+rig.Sequence(9000)+"SELECT 10000 + n, 0, TO_BASE64(RANDOM_BYTES(1024)) FROM numbers")
	}
	tr.catchUp()
	tr.expectMirrored("t", "plain")

	// The rows of "kept" were held as booleans.
	tr.sql("INSERT INTO t VALUES (11, 5, 'widens')")
	tr.catchUp()
	for _, xid := range []string{"early", "kept", "large", "unread"} {
		tr.decideXA("COMMIT", xid)
	}
	tr.decideXA("ROLLBACK", "undone")
	tr.catchUp()
	tr.expectMirrored("t", "later")
}

func TestAKillInsideALargeTransaction(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(20))", "INSERT INTO t "+rig.Sequence(200_000)+"SELECT n, REPEAT('x', 20) FROM numbers")
	tr.useNATS()
	tr.pipeline(settings{rest: "pipeline: {buffer.size: 8mb}"})
	tr.catchUp()
	tr.sql("UPDATE t SET v = 'done'")
	// Without the later stages, capture comes to a stand when its stream is full, which is inside the transaction.
	capture := tr.start("run", "pipeline.yaml", "--stage", "capture")
	tap := tr.start("tap", "pipeline.yaml", "capture", "--from-start").awaitOutput(`id=100000 v="xxxxxxxxxxxxxxxxxxxx"→`)
	capture.crash()
	if tap.kill(); strings.Contains(tap.stdout.String(), `id=200000 v="xxxxxxxxxxxxxxxxxxxx"→`) {
		t.Fatal("the kill came after the transaction")
	}
	tr.catchUp()
	if done, err := reader.Filtered(tr.folder+"/warehouse", tr.database+".t", "v = 'done'"); err != nil || done.Count != 200_000 {
		t.Fatalf("%v; want 200000 rows that are done", err)
	}
	if all, err := reader.Digest(tr.folder+"/warehouse", tr.database+".t"); err != nil || all.Count != 200_000 {
		t.Fatalf("%v; want 200000 rows", err)
	}
}

func (tr *trial) purgeBinlog() {
	tr.Helper()
	tr.sql("FLUSH BINARY LOGS")
	tr.purgeEarlierBinlogs()
}

// purgeEarlierBinlogs leaves only the file that the server is writing.
func (tr *trial) purgeEarlierBinlogs() {
	tr.Helper()
	file, _, err := tr.server.Position()
	tr.must(err)
	tr.eventually("the old files are purged", func() bool {
		tr.sql("PURGE BINARY LOGS TO '" + file + "'")
		return tr.ask("SHOW BINARY LOGS") == file
	})
}

func TestAPurgedBinlog(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"with GTIDs": withGTIDs(), "without": nil} {
		t.Run(name, func(t *testing.T) {
			tr := newTrialWithServer(t, flags...)
			tr.sql("CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE not_captured (id INT)")
			tr.pipeline(settings{source: []string{"tables: ${db}.t"}})
			p := tr.run().awaitCaughtUp()
			tr.must(tr.server.Restart())
			tr.sql("INSERT INTO t VALUES (1)")
			p.awaitMirrored("t")

			// The position moves on while t is idle.
			tr.sql("INSERT INTO not_captured VALUES (1)", "FLUSH BINARY LOGS", "INSERT INTO not_captured VALUES (2)")
			file, _, err := tr.server.Position()
			tr.must(err)
			tr.eventually("the checkpoint is in the new file", func() bool { return strings.HasPrefix(tr.status().Committed, file) })
			p.crash()
			tr.sql("PURGE BINARY LOGS TO '"+file+"'", "INSERT INTO t VALUES (2)")
			tr.catchUp()
			tr.expectMirrored("t")

			if flags != nil {
				tr.purgeBinlog() // GTIDs prove that the file held nothing more
				tr.sql("INSERT INTO t VALUES (3)")
				tr.catchUp()
				tr.expectMirrored("t")
			}
			tr.sql("DELETE FROM t WHERE id = 1")
			tr.purgeBinlog()
			tr.expectStop("the binlog from binlog.0", "was purged before it was read", "jetcdc resync FILE "+tr.database+".t")
			if expires := tr.status().PositionExpires; expires == nil || *expires != 0 {
				t.Errorf("the status says that the position expires in %v", expires)
			}
			tr.resync("t")
			tr.catchUp()
			tr.expectMirrored("t")
		})
	}
}

func (tr *trial) startRelay() *rig.Relay {
	relay, err := rig.StartRelay(tr.server.Port)
	tr.must(err)
	tr.Cleanup(relay.Stop)
	return relay
}

// The address leads elsewhere while the first connections live on, as it does after a change of DNS.
func TestAnAddressThatMovesIsNoticed(t *testing.T) {
	t.Parallel()
	tr := newTrialWithServer(t, "--server-id=7")
	relay := tr.startRelay()
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	tr.must(shared.Exec("CREATE DATABASE "+tr.database, "USE "+tr.database, "CREATE TABLE t (id INT PRIMARY KEY, c INT)", "INSERT INTO t VALUES (2, 2)"))
	tr.pipeline(settings{source: []string{fmt.Sprint("port: ", relay.Port)}})
	p := tr.run().awaitCaughtUp()
	relay.Target.Store(int64(shared.Port))
	tr.sql("ALTER TABLE t ADD c INT DEFAULT (1 + 1)")
	p.awaitLog("now leads to the server").expectExit(1).expectLastLine("jetcdc resync")
	tr.expectRows("t", "[1,null]")
}

func TestADeadConnectionIsMended(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	relay := tr.startRelay()
	tr.sql("CREATE TABLE t (id INT, v VARCHAR(20))", "CREATE TABLE slow (id INT PRIMARY KEY)", "INSERT INTO slow "+rig.Sequence(4000)+"SELECT n FROM numbers")
	tr.pipeline(settings{source: []string{fmt.Sprint("port: ", relay.Port), "heartbeat.interval: 500ms", "connect.timeout: 2s", "scan.snapshot.max-rows-per-second: 2000"}})
	p := tr.run()
	// Once in a copy, and once while it follows the binlog.
	for round, moment := range []string{"msg=copying ", "caught up"} {
		p.awaitLog(moment)
		relay.Freeze()
		tr.sql(fmt.Sprintf("INSERT INTO t VALUES (%d, 'a')", round))
		tr.eventually("the status says unhealthy", func() bool { return tr.status().Failure != "" })
		relay.Thaw()
		p.awaitMirrored("t", "slow")
		tr.eventually("the status says healthy", func() bool { return tr.status().Failure == "" })
	}
	if log := p.stop().stderr.String(); strings.Count(log, "silent for 1.5s") < 2 {
		t.Errorf("the log does not tell of two silences:\n%s", log)
	}
}

// A query that waits for a lock is silent too, but alive.
func TestASlowQueryIsNotTakenForDead(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	tr.pipeline(settings{source: []string{"heartbeat.interval: 500ms"}})
	tr.catchUp()
	tr.resync("t")
	locker, err := tr.server.Connect()
	tr.must(err)
	_, err = locker.Execute("LOCK TABLES " + tr.database + ".t WRITE")
	tr.must(err)
	p := tr.run()
	tr.eventually("a query has waited for more than three heartbeats", func() bool {
		return tr.ask("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE STATE LIKE '%metadata lock' AND TIME >= 4 AND INFO LIKE '%${db}%'") != "0"
	})
	tr.must(locker.Quit())
	if log := p.awaitCaughtUp().stop().stderr.String(); strings.Contains(log, "silent") {
		t.Errorf("the query was given up:\n%s", log)
	}
}

func (tr *trial) gtids() string {
	if onMariaDB() {
		return tr.ask("SELECT @@gtid_binlog_pos")
	}
	return strings.ReplaceAll(tr.ask("SELECT @@gtid_executed"), "\n", "")
}

// startingAt returns a trial with a new pipeline on the same database.
func (tr *trial) startingAt(mode string, options ...string) *trial {
	other := &trial{T: tr.T, server: tr.server, database: tr.database, folder: tr.TempDir()}
	other.pipeline(settings{source: append(options, "scan.startup.mode: "+mode), rest: evolving()})
	return other
}

func (tr *trial) here() []string {
	file, offset, err := tr.server.Position()
	tr.must(err)
	return []string{"scan.startup.specific-offset.file: " + file, "scan.startup.specific-offset.pos: " + offset}
}

func TestEveryStartupMode(t *testing.T) {
	t.Parallel()
	tr := newTrialWithServer(t, withGTIDs()...)
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(20))", "INSERT INTO t VALUES (0, 'before')", "FLUSH BINARY LOGS")
	time.Sleep(1100 * time.Millisecond) // MariaDB logs whole seconds
	offset, gtids, instant := tr.here(), tr.gtids(), time.Now()
	latest := tr.startingAt("latest-offset")
	latest.catchUp()
	tr.sql("INSERT INTO t VALUES (1, 'a')", "ALTER TABLE t ADD w VARCHAR(20) AFTER id", "FLUSH BINARY LOGS", "INSERT INTO t VALUES (2, 'x', 'b')",
		"CREATE TABLE u (id INT PRIMARY KEY, a INT)", "INSERT INTO u VALUES (1, 1)", "ALTER TABLE u DROP a")
	since := []string{`[1,null,"a"]`, `[2,"x","b"]`}
	for name, start := range map[string]*trial{
		"file":      tr.startingAt("specific-offset", offset...),
		"GTIDs":     tr.startingAt("specific-offset", "scan.startup.specific-offset.gtid-set: "+gtids),
		"timestamp": tr.startingAt("timestamp", fmt.Sprint("scan.startup.timestamp-millis: ", instant.UnixMilli())),
	} {
		if log := start.catchUp().stderr.String(); strings.Contains(log, "copying") {
			t.Errorf("the start by %s has copied:\n%s", name, log)
		}
		start.expectRows("t", since...)
		start.expectMirrored("u")
	}
	latest.catchUp()
	latest.expectRows("t", since...)
	for _, mode := range []string{"earliest-offset", "snapshot"} {
		whole := tr.startingAt(mode)
		whole.catchUp()
		whole.expectMirrored("t", "u")
	}

	t.Run("before DDL that cannot be undone", func(t *testing.T) {
		for _, metadata := range []string{"MINIMAL", "FULL"} {
			tr := newTrialOn(t, tr.server)
			tr.sql("SET GLOBAL binlog_row_metadata = "+metadata, "CREATE TABLE quiet (id INT PRIMARY KEY, a INT)",
				"CREATE TABLE t (id INT UNSIGNED PRIMARY KEY, gone CHAR(100), b BOOLEAN, e ENUM('é') CHARSET latin1, d DECIMAL(5,2), at DATETIME(3), x BINARY(2))")
			start := tr.startingAt("specific-offset", tr.here()...)
			tr.sql("ALTER TABLE quiet MODIFY a TEXT", "INSERT INTO quiet VALUES (1, 'a')", "ALTER TABLE quiet RENAME COLUMN a TO b",
				"INSERT INTO t VALUES (4000000000, 'a', 1, 'é', 1.5, '2024-01-01 00:00:00.5', 'x')", "ALTER TABLE t DROP gone, ADD w CHAR(100) AFTER id")
			if metadata == "MINIMAL" {
				start.expectStop(tr.database+".t was altered", "does not name the columns")
				continue
			}
			start.catchUp()
			start.expectMirrored("t", "quiet")
		}
	})

	t.Run("with a gap in the set", func(t *testing.T) {
		onlyOnMySQL(t)
		tr := newTrialOn(t, tr.server)
		tr.sql("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
		uuid, numbers, _ := strings.Cut(tr.gtids(), ":")
		var last int
		_, err := fmt.Sscanf(numbers, "1-%d", &last)
		tr.must(err)
		tr.sql("INSERT INTO t VALUES (2)", "INSERT INTO t VALUES (3)", "INSERT INTO t VALUES (4)")
		start := tr.startingAt("specific-offset", fmt.Sprintf("scan.startup.specific-offset.gtid-set: %s:1-%d:%d", uuid, last, last+2))
		start.catchUp()
		start.expectRows("t", "[2]", "[4]")
	})

	tr.startingAt("timestamp").run().expectExit(2).expectLastLine("pipeline.yaml:2:", "needs scan.startup.timestamp-millis")
	tr.startingAt("specific-offset", offset[0]).run().expectExit(2).expectLastLine("file and pos")
	tr.startingAt("specific-offset", offset[0], "scan.startup.specific-offset.pos: 99999999").expectStop("ends at")
	tr.startingAt("timestamp", "scan.startup.timestamp-millis: 99999999999999").expectStop("in the future")
	tr.purgeBinlog()
	tr.startingAt("specific-offset", offset...).expectStop("has only binlog.")
	tr.startingAt("specific-offset", "scan.startup.specific-offset.gtid-set: "+gtids).expectStop("has purged")
	tr.startingAt("timestamp", fmt.Sprint("scan.startup.timestamp-millis: ", instant.UnixMilli())).expectStop("was purged")
}

// followStatement makes a server the replica of another.
func followStatement(source *rig.MySQL) string {
	if onMariaDB() {
		return fmt.Sprintf("CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = %d, MASTER_USER = 'root', MASTER_USE_GTID = slave_pos", source.Port)
	}
	return fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %d, SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1, GET_SOURCE_PUBLIC_KEY = 1", source.Port)
}

// The table has no key, so a row that comes twice shows.
func TestASwitchToAReplica(t *testing.T) {
	t.Parallel()
	tr := newTrialWithServer(t, withGTIDs()...)
	tr.useNATS()
	replica := newTrialWithServer(t, withGTIDs("--server-id=2")...)
	replica.sql(followStatement(tr.server), "FLUSH BINARY LOGS")
	replica.database, replica.folder, replica.flags = tr.database, tr.folder, tr.flags
	options := settings{source: []string{"heartbeat.interval: 1s"}, rest: "pipeline: {buffer.size: 8mb}"}
	tr.sql("CREATE TABLE t (a INT, pad TEXT)", "INSERT INTO t VALUES (1, 'copied')")
	tr.pipeline(options)
	tr.catchUp()
	tr.sql("INSERT INTO t VALUES (2, 'read on the primary')", "ALTER TABLE t ADD b INT")
	tr.prepareXA("open", "INSERT INTO t VALUES (3, 'prepared on the primary', 0)")
	tr.catchUp()
	replica.pipeline(options)
	replica.expectStop("lacks transactions that the pipeline has passed on")

	replica.must(replica.server.Exec("START REPLICA"))
	awaitReplica := func() {
		wait := "SELECT WAIT_FOR_EXECUTED_GTID_SET('%s', 120)"
		if onMariaDB() {
			wait = "SELECT MASTER_GTID_WAIT('%s', 120)"
		}
		if answer := replica.ask(fmt.Sprintf(wait, tr.gtids())); answer != "0" {
			t.Fatal("the replica has not caught up")
		}
	}
	awaitReplica()
	// The primary dies while a large transaction is half read. The replica has logged another before it.
	replica.sql("CREATE TABLE other (id INT)")
	tr.sql("INSERT INTO t " + rig.Sequence(3000) + "SELECT 100 + n, REPEAT(SHA2(n, 256), 100), n FROM numbers ORDER BY n")
	tr.pipeline(options)
	capture := tr.start("run", "pipeline.yaml", "--stage", "capture")
	tr.start("tap", "pipeline.yaml", "capture", "--from-start").awaitOutput(" a=600 ").kill()
	capture.crash()
	tr.sql("INSERT INTO t VALUES (4, 'never read on the primary', 0)")
	awaitReplica()
	tr.must(tr.server.Stop())
	replica.sql("STOP REPLICA", "INSERT INTO t VALUES (5, 'written on the replica', 0)")
	replica.decideXA("COMMIT", "open")
	replica.pipeline(options)
	if log := replica.catchUp().stderr.String(); strings.Contains(log, "copying") || !strings.Contains(log, "carried over by GTID") {
		t.Errorf("want a resume without a copy:\n%s", log)
	}
	replica.expectMirrored("t")
	if other := replica.tableStatus("other"); other.Table == "" {
		t.Error("the transaction before the cut one was not read")
	}

	if !onMariaDB() {
		elsewhere := &trial{T: t, server: shared, database: tr.database, folder: tr.folder, flags: tr.flags}
		elsewhere.pipeline(options)
		elsewhere.expectStop("is on the MySQL server", "gtid_mode=ON", "jetcdc resync")
	}
}
