package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jetcdc/jetcdc/bench/rig"
	"github.com/jetcdc/jetcdc/ingest"
)

// The server waits between logging a transaction and committing it. No row is written twice, so no later change
// hides a loss.
func TestTwentySnapshotsUnderWrites(t *testing.T) {
	t.Parallel()
	modes := map[string][]string{"with GTIDs": withGTIDs()}
	delay := "--binlog-commit-wait-count=4"
	if !onMariaDB() {
		modes["without"], delay = nil, "--binlog-group-commit-sync-delay=150000"
	}
	for name, flags := range modes {
		t.Run(name, func(t *testing.T) {
			const rows = 6000
			tr := newTrialWithServer(t, append(flags, "--sync-binlog=1", delay)...)
			tr.sql("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t "+rig.Sequence(rows)+"SELECT 2 * n, 0 FROM numbers")
			var turns atomic.Int64
			writes := tr.startLoad(4, func(*rand.Rand) []string {
				turn := turns.Add(1)
				id := 2 * (1 + turn*2741%rows)
				return []string{[]string{
					fmt.Sprintf("REPLACE INTO t VALUES (%d + 1, %d)", id, turn), fmt.Sprintf("UPDATE t SET v = %d WHERE id = %d", turn, id),
					fmt.Sprintf("UPDATE t SET id = id + 1 WHERE id = %d", id), fmt.Sprintf("DELETE FROM t WHERE id = %d", id),
				}[turn%4]}
			})
			var snapshots []*trial
			for range 20 {
				snapshot := &trial{T: t, server: tr.server, database: tr.database, folder: t.TempDir()}
				snapshot.pipeline(settings{source: []string{"scan.incremental.snapshot.chunk.size: 500"}})
				writes.await(4)
				snapshot.catchUp()
				snapshots = append(snapshots, snapshot)
			}
			writes.stop()
			for _, snapshot := range snapshots {
				snapshot.catchUp()
				snapshot.expectMirrored("t")
			}
		})
	}
}

// The copies are throttled so that they cannot end before the test lets them.
func TestOtherTablesFlowDuringACopy(t *testing.T) {
	t.Parallel()
	for name, key := range map[string]string{"in chunks": ", PRIMARY KEY (id)", "under one view": ""} {
		t.Run(name, func(t *testing.T) {
			tr := newTrial(t)
			tr.sql("CREATE TABLE a (id INT PRIMARY KEY)", "CREATE TABLE big (id BIGINT, v INT"+key+")", "INSERT INTO big "+rig.Sequence(20_000)+"SELECT n * n * n, 0 FROM numbers")
			tr.catchUp()
			tr.sql("SET sql_log_bin = 0", "DELETE FROM big WHERE id < 100", "UPDATE big SET v = 1")
			tr.pipeline(settings{source: []string{"scan.snapshot.max-rows-per-second: 50"}})
			p := tr.run().awaitCaughtUp()
			tr.resync("big")
			p.awaitLog("a resync was requested").awaitLog("msg=copying ", "copying under one read view")
			tr.sql("INSERT INTO a VALUES (1)", "UPDATE big SET v = 2 WHERE id < 1000")
			p.awaitMirrored("a")
			tr.eventually("the status shows progress", func() bool { return tr.tableStatus("big").Copied > 0 })
			if big := tr.tableStatus("big"); big.Phase != ingest.Copying || big.Cause != "a resync was requested" || big.Copied >= 19_000 {
				t.Errorf("the status of the copy is %+v", big)
			}
			p.crash()

			// Now it lasts three seconds, with changes all through it.
			tr.pipeline(settings{source: []string{"scan.snapshot.max-rows-per-second: 6000"}})
			p = tr.run().awaitLog("resuming")
			if key == "" {
				p.awaitLog("copying under one read view")
			}
			writes := tr.startLoad(1, func(random *rand.Rand) []string {
				n := 1 + random.IntN(20_000)
				return []string{[]string{fmt.Sprint("DELETE FROM big WHERE id = ", n*n*n), fmt.Sprint("UPDATE big SET v = v + 1 WHERE id = ", n*n*n), fmt.Sprintf("INSERT INTO big VALUES (%d + 1, 7)", n*n*n)}[n%3]}
			})
			p.awaitCaughtUp()
			writes.stop()
			p.awaitMirrored("big")
			if log := p.stop().stderr.String(); key != "" && strings.Contains(log, "msg=copying ") {
				t.Errorf("the copy did not resume at its last chunk:\n%s", log)
			}
			if big := tr.tableStatus("big"); big.Phase != ingest.Following {
				t.Errorf("after the copy, the status is %+v", big)
			}
		})
	}
}

func TestDDLInMidCopy(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE t (k VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY, a INT, n INT NOT NULL)",
		"INSERT INTO t "+rig.Sequence(3000)+"SELECT CONCAT(ELT(1 + n % 4, 'a', 'B', 'c', 'D'), n), n, n FROM numbers")
	tr.pipeline(settings{source: []string{"scan.snapshot.max-rows-per-second: 1000"}, rest: evolving()})
	p := tr.run()
	for _, statement := range []string{
		"ALTER TABLE t ADD b INT DEFAULT 3 FIRST, DROP a", "ALTER TABLE t MODIFY k VARCHAR(9) COLLATE utf8mb4_general_ci",
		"ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (n), RENAME COLUMN b TO c",
	} {
		copied := tr.awaitCopied("t", -1)
		tr.awaitCopied("t", copied)
		tr.sql(statement)
	}
	p.crash()
	tr.pipeline(settings{rest: evolving()})
	tr.catchUp()
	tr.expectMirroredInAnyOrder("t")
}

// awaitCopied returns the number of rows that the copy under way has reached, once that is another.
func (tr *trial) awaitCopied(table string, other int64) (copied int64) {
	tr.Helper()
	tr.eventually("the copy moves on", func() bool {
		printed := tr.start("status", "pipeline.yaml")
		if <-printed.exited; printed.cmd.ProcessState.ExitCode() != 0 {
			return false
		}
		status := tr.tableStatus(table)
		copied = status.Copied
		return copied > 0 && copied != other || status.Phase == ingest.Following
	})
	return copied
}

func TestResyncKeepsHistoryUnlessPruned(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.start("resync", "pipeline.yaml", "a.b").expectExit(1).expectLastLine("has not run here")
	for _, table := range []string{"soft", "log", "emptied", "s1", "s2"} {
		tr.sql("CREATE TABLE "+table+" (id INT PRIMARY KEY, v INT)", "INSERT INTO "+table+" VALUES (1, 1), (2, 2)")
	}
	tr.pipeline(settings{source: []string{"scan.binlog.newly-added-table.enabled: false"}, rest: `
transform:
  - {source-table: "${db}.soft", projection: "*, __data_event_type__ AS op", converter-after-transform: SOFT_DELETE}
  - {source-table: "${db}.log", projection: "*, __data_event_type__ AS op", converter-after-transform: SOFT_DELETE, primary-keys: ""}
  - {source-table: '${db}.s\d', projection: "*, __table_name__ AS shard", primary-keys: "shard, id"}
route: [{source-table: '${db}.s\d', sink-table: "${db}.merged"}]`})
	tr.catchUp()
	tr.sql("DELETE FROM soft WHERE id = 1", "DELETE FROM log WHERE id = 1", "TRUNCATE emptied", "INSERT INTO emptied VALUES (3, 3)", "DROP TABLE s2",
		"CREATE TABLE late (id INT PRIMARY KEY)", "INSERT INTO late VALUES (1)", "SET sql_log_bin = 0", "UPDATE soft SET v = 9", "UPDATE s1 SET v = 9")
	tr.catchUp()
	if late := tr.tableStatus("late"); late.Phase != ingest.NotFollowed {
		t.Errorf("the status of a new table is %+v", late)
	}
	tr.start("resync", "pipeline.yaml", tr.database+".sofd").expectExit(1).expectLastLine("matches none", `.soft"?`)
	tr.start("resync", "pipeline.yaml", tr.database+".log").expectExit(1).expectLastLine("would double its rows", "--prune")
	tr.resync("(soft|emptied|late|s1)")
	if printed := tr.start("status", "pipeline.yaml").expectExit(0).stdout.String(); !strings.Contains(printed, "resync waiting") || !strings.Contains(printed, "no stage") {
		t.Errorf("the status is\n%s", printed)
	}
	tr.catchUp()
	tr.expectRows("soft", `[1,1,"-D"]`, `[2,9,"+I"]`)
	tr.expectRows("emptied", "[1,1]", "[2,2]", "[3,3]")
	tr.expectRows("merged", `[1,9,"s1"]`, `[2,9,"s1"]`, `[1,1,"s2"]`, `[2,2,"s2"]`)
	tr.expectMirrored("late")

	tr.resync(`\.*`, "--prune")
	tr.catchUp()
	tr.expectRows("soft", `[2,9,"+I"]`)
	tr.expectRows("log", `[2,2,"+I"]`)
	tr.expectRows("merged", `[1,9,"s1"]`, `[2,9,"s1"]`)
	tr.expectMirrored("emptied")
	if tags := tr.lake("soft").Tags; len(tags) != 2 {
		t.Errorf("the snapshots before the two copies have the tags %v", tags)
	}

	// Soft deletes are history again, and a key that changes under them waits for another prune.
	tr.sql("INSERT INTO soft VALUES (5, 5)", "DELETE FROM soft WHERE id = 2", "ALTER TABLE soft DROP PRIMARY KEY, ADD PRIMARY KEY (v)", "INSERT INTO soft VALUES (5, 6)")
	tr.expectStop("primary key", "resync FILE "+tr.database+".soft --prune")
	tr.expectRows("soft", `[2,9,"-D"]`, `[5,5,"+I"]`)
	tr.resync("soft", "--prune")
	tr.catchUp()
	tr.expectRows("soft", `[5,5,"+I"]`, `[5,6,"+I"]`)
}

func TestABusyTableWithoutAKeyAsksForTheLock(t *testing.T) {
	t.Parallel()
	onlyOnMySQL(t)
	tr := newTrial(t)
	// Over a slow link, the table changes between any two queries.
	relay := tr.startRelay()
	relay.Delay.Store(int64(30 * time.Millisecond))
	tr.sql("CREATE TABLE bag (a INT)", "CREATE USER "+tr.database, "GRANT SELECT, REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO "+tr.database)
	tr.pipeline(settings{source: []string{fmt.Sprint("port: ", relay.Port), "username: ${db}", "password: ''"}})
	writes := tr.startLoad(2, func(*rand.Rand) []string { return []string{"INSERT INTO bag VALUES (1)"} })
	writes.await(50)
	tr.expectStop("never stops changing", "GRANT LOCK TABLES")
	tr.sql("GRANT LOCK TABLES ON *.* TO " + tr.database)
	tr.resync("bag")
	tr.catchUp()
	writes.stop()
	tr.catchUp()
	tr.expectMirrored("bag")
}

func TestAPassingWideValueEndsNoCopyForGood(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE bag (id INT, state BOOLEAN)", "INSERT INTO bag "+rig.Sequence(3000)+"SELECT n, 0 FROM numbers")
	tr.pipeline(settings{source: []string{"scan.snapshot.max-rows-per-second: 1000"}})
	writes := tr.startLoad(1, func(*rand.Rand) []string {
		return []string{"DO SLEEP(0.3)", "UPDATE bag SET state = 2 WHERE id = 1", "UPDATE bag SET state = 1 WHERE id = 1"}
	})
	p := tr.run().awaitCaughtUp()
	writes.stop()
	p.awaitMirrored("bag")
}

// A replica owns a GTID like this for as long as it applies a transaction.
func TestAGTIDThatIsOwnedButNotLoggedHoldsNothingUp(t *testing.T) {
	t.Parallel()
	onlyOnMySQL(t)
	tr := newTrialWithServer(t, withGTIDs()...)
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE bag (a INT)", "INSERT INTO t VALUES (1)", "INSERT INTO bag VALUES (1)")
	applier, err := tr.server.Connect()
	tr.must(err)
	defer func() { _ = applier.Close() }()
	_, err = applier.Execute("SET gtid_next = 'aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa:1'")
	tr.must(err)
	tr.catchUp()
	tr.expectMirrored("t", "bag")

	// A dump brings GTIDs that no binlog file lists.
	read := tr.gtids()
	tr.sql("SET GLOBAL gtid_purged = '+bbbbbbbb-aaaa-aaaa-aaaa-aaaaaaaaaaaa:1-100'")
	tr.startingAt("specific-offset", "scan.startup.specific-offset.gtid-set: "+read).expectStop("has purged", "bbbbbbbb-aaaa-aaaa-aaaa-aaaaaaaaaaaa:1-100")
}

func TestAResyncSweepsRowsThatWereStillInTheBinlog(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	tr.catchUp()
	tr.sql("INSERT INTO t VALUES (2), (3)", "SET sql_log_bin = 0", "DELETE FROM t WHERE id < 3")
	tr.resync("t")
	tr.catchUp()
	tr.expectRows("t", "[3]")
}
