package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jetcdc/jetcdc/bench/rig"
	"github.com/jetcdc/jetcdc/deploy/status"
)

// behindRewriter points the pipeline at a relay that rewrites its queries.
func (tr *trial) behindRewriter(rewrite func(query string) string, source ...string) *rig.Relay {
	relay, err := rig.StartRewriter(tr.server.Port, rewrite)
	tr.must(err)
	tr.Cleanup(relay.Stop)
	tr.pipeline(settings{source: append(source, fmt.Sprint("port: ", relay.Port), "jdbc.properties.sslMode: DISABLED")})
	return relay
}

const showVariables = "SHOW GLOBAL VARIABLES WHERE"

// withVariable stands in for showVariables, and gives one of them a value.
func withVariable(name, value string) string {
	return fmt.Sprintf("SELECT * FROM (SELECT * FROM performance_schema.global_variables WHERE Variable_name <> '%[1]s' UNION ALL SELECT '%[1]s', '%[2]s') v WHERE", name, value)
}

// The table and the procedure are those of RDS and Aurora.
func TestTheRetentionOfAmazonRDS(t *testing.T) {
	t.Parallel()
	tr := newTrialWithServer(t)
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE mysql.rds_configuration (name VARCHAR(100) PRIMARY KEY, value VARCHAR(100), description VARCHAR(300))",
		"INSERT INTO mysql.rds_configuration (name, value) VALUES ('binlog retention hours', NULL), ('target delay', '0')",
		"CREATE PROCEDURE mysql.rds_set_configuration(setting VARCHAR(30), hours INT) UPDATE mysql.rds_configuration SET value = hours WHERE name = setting")
	tr.pipeline(settings{source: []string{"heartbeat.interval: 500ms"}})
	expiresBetween := func(least, most status.Seconds) {
		t.Helper()
		tr.eventually(fmt.Sprintf("the position expires within %v seconds", most), func() bool {
			expires := tr.status().PositionExpires
			return expires != nil && *expires > least && *expires <= most
		})
	}
	const remedy = "CALL mysql.rds_set_configuration('binlog retention hours', 168)"
	tr.check(0, "warning|binlog retention hours is NULL|"+remedy)
	p := tr.run().awaitLog(remedy).awaitCaughtUp()
	expiresBetween(0, 300)
	tr.sql(remedy)
	expiresBetween(167*3600, 168*3600)
	p.stop()
	tr.check(0)

	tr.sql("INSERT INTO t VALUES (1)")
	tr.purgeBinlog()
	if log := tr.expectStop("was purged", "mysql.rds_set_configuration").stderr.String(); strings.Contains(log, "binlog_expire_logs_seconds") || strings.Contains(log, "is NULL") {
		t.Errorf("the log has advice that does not apply:\n%s", log)
	}
	tr.reset()
	tr.sql("SET GLOBAL binlog_format = MIXED")
	tr.check(1, "error|binlog_format=MIXED|set binlog_format='ROW' in its parameter group")
	if onMariaDB() {
		return
	}

	// For a user who cannot see that table, the server's folder tells whose it is.
	tr.sql("SET GLOBAL binlog_format = ROW", "REVOKE SELECT ON *.* FROM "+rig.User, "GRANT SELECT ON t TO "+rig.User)
	tr.behindRewriter(strings.NewReplacer(showVariables, withVariable("basedir", "/rdsdbbin/mysql/")).Replace)
	tr.check(0).expectPrinted("GRANT SELECT ON mysql.rds_configuration TO")
	tr.sql("GRANT SELECT ON mysql.rds_configuration TO "+rig.User, "CALL mysql.rds_set_configuration('binlog retention hours', NULL)")
	tr.check(0, "warning|binlog retention hours is NULL")
}

// alibabaRowID is what Alibaba's servers add to a table without a key, and hide from all but the binlog.
const alibabaRowID = "`__#alibaba_rds_row_id#__` BIGINT NOT NULL AUTO_INCREMENT INVISIBLE, KEY (`__#alibaba_rds_row_id#__`)"

// asAlibaba gives the server a variable of Alibaba's, and hides the row id and any column named indexed.
var asAlibaba = strings.NewReplacer(
	showVariables, withVariable("rds_release_date", "20240731"),
	"information_schema.COLUMNS WHERE", "information_schema.COLUMNS WHERE COLUMN_NAME NOT IN ('__#alibaba_rds_row_id#__', 'indexed') AND",
).Replace

// withoutValues makes a session list a BLOB in the table map and leave it out of the rows, as PolarDB does with the
// column of a functional index.
const withoutValues = "SET binlog_row_image = NOBLOB"

func TestTheHiddenColumnsOfAlibabasServers(t *testing.T) {
	t.Parallel()
	onlyOnMySQL(t)
	for _, metadata := range []string{"MINIMAL", "FULL"} {
		t.Run(metadata, func(t *testing.T) {
			t.Parallel()
			tr := newTrialWithServer(t, "--binlog-row-metadata="+metadata)
			tr.behindRewriter(asAlibaba)
			// With eight columns, the hidden one would take a second byte of NULL bits.
			tr.sql("CREATE TABLE keyless (a BIGINT, b VARCHAR(9), "+alibabaRowID+")", "INSERT INTO keyless VALUES (1, 'copied'), (1, 'copied')",
				"CREATE TABLE keyed (id INT PRIMARY KEY, a INT, b INT, c INT, d INT, e INT, f INT, g VARCHAR(9), indexed BLOB INVISIBLE)", "INSERT INTO keyed (id) VALUES (1)")
			tr.check(0).expectPrinted("Local Log Retention")
			tr.catchUp()
			if expires := tr.status().PositionExpires; expires != nil {
				t.Errorf("the status says that the position expires in %s, which the server does not tell", expires)
			}
			tr.sql("INSERT INTO keyless VALUES (2, NULL), (3, 'c')", "UPDATE keyless SET b = 'new' WHERE a = 1 LIMIT 1", "DELETE FROM keyless WHERE a = 3",
				"ALTER TABLE keyless ADD c BIGINT AFTER b", "INSERT INTO keyless VALUES (4, 'd', 44)",
				withoutValues, "INSERT INTO keyed (id, g) VALUES (2, 'b'), (3, NULL)", "UPDATE keyed SET a = id", "DELETE FROM keyed WHERE id = 1")
			if log := tr.catchUp().stderr.String(); strings.Contains(log, "copying") {
				t.Errorf("a table was copied, so the binlog's rows are not tested:\n%s", log)
			}
			tr.expectMirrored("keyless", "keyed")

			// A start in the past takes the columns of a table that has lost one since from the binlog.
			if metadata == "FULL" {
				past := &trial{T: t, server: tr.server, database: tr.database, folder: t.TempDir()}
				past.behindRewriter(asAlibaba, append(tr.here(), "scan.startup.mode: specific-offset", "tables: ${db}.keyless")...)
				tr.sql("INSERT INTO keyless VALUES (5, 'e', 55)", "ALTER TABLE keyless DROP b")
				past.catchUp()
				past.expectRows("keyless", `[5,"e",55]`)
			}
		})
	}
}

// Each new column looks like one that some server hides. Put first, it would shift the values of the others.
func TestAColumnThatWasAddedUnloggedIsNotTakenForAHiddenOne(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		onAlibaba bool
		added     string
	}{
		"like a row id":                 {false, "c BIGINT NOT NULL DEFAULT 7 FIRST"},
		"like an index":                 {false, "c BLOB"},
		"like a row id, on Alibaba":     {true, "c BIGINT NOT NULL DEFAULT 7 FIRST"},
		"like an index, on Alibaba":     {true, "c BLOB"},
		"hidden, but of another kind":   {true, "indexed INT NOT NULL DEFAULT 7"},
		"a row id on an ordinary MySQL": {false, "`__#alibaba_rds_row_id#__` BIGINT NOT NULL DEFAULT 7"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tr := newTrial(t)
			if c.onAlibaba {
				onlyOnMySQL(t)
				tr.behindRewriter(asAlibaba)
			}
			tr.sql("CREATE TABLE t (a BIGINT NOT NULL, b BIGINT NOT NULL)", "INSERT INTO t VALUES (1, 2)")
			tr.catchUp()
			tr.sql(unlogged, "ALTER TABLE t ADD "+c.added, "SET sql_log_bin = 1", withoutValues, "INSERT INTO t (a, b) VALUES (3, 4)")
			tr.catchUp().awaitLog("do not fit its definition").expectCopied("t")
		})
	}
}
