package e2e

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jetcdc/jetcdc/bench/rig"
)

func (p *process) expectOneLine() {
	p.tr.Helper()
	if printed := p.stderr.String(); strings.Count(printed, "\n") != 1 {
		p.tr.Errorf("want one line, got:\n%s", printed)
	}
}

func TestMistakesAtStart(t *testing.T) {
	t.Parallel()
	closedPort, err := rig.FreePort()
	if err != nil {
		t.Fatal(err)
	}
	// It takes connections and never answers, as a host behind a firewall that drops packets never does.
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = silent.Close() }()
	_, silentPort, _ := net.SplitHostPort(silent.Addr().String())

	for name, mistake := range map[string]struct {
		source []string
		words  []string
	}{
		"wrong password": {[]string{"password: " + rig.Password + "-wrong"}, []string{"refused the user", "check username and password"}},
		"closed port":    {[]string{fmt.Sprint("port: ", closedPort)}, []string{"cannot reach MySQL at 127.0.0.1:", "connection refused", "check hostname and port"}},
		"silent host":    {[]string{"port: " + silentPort}, []string{"cannot reach MySQL", "timeout", "check hostname and port"}},
		"no match":       {[]string{"tables: ${db}.oders"}, []string{"matches none of", `database.\.*`, `.orders"?`}},
		"no privilege":   {[]string{"username: reader", "password: ''"}, []string{"GRANT", "REPLICATION CLIENT"}},
	} {
		t.Run(name, func(t *testing.T) {
			tr := newTrial(t)
			tr.sql("CREATE TABLE orders (id INT PRIMARY KEY)", "CREATE USER IF NOT EXISTS reader", "GRANT SELECT ON *.* TO reader")
			tr.pipeline(settings{source: mistake.source})
			tr.run().expectExit(1).expectLastLine(mistake.words...).expectOneLine()
			// The mistake leaves nothing behind that the mended file would trip over.
			tr.pipeline(settings{})
			tr.catchUp()
			tr.expectMirrored("orders")
		})
	}
}

func TestBinlogOff(t *testing.T) {
	t.Parallel()
	newTrialWithServer(t, "--skip-log-bin").run().expectExit(1).expectLastLine("binlog is off", "log_bin").expectOneLine()
}

func TestSecondRunOnOneDataFolder(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY)")
	first := tr.run().awaitCaughtUp()
	tr.run().expectExit(1).expectLastLine("another jetcdc process is using the data folder .jetcdc", "--data-dir").expectOneLine()
	tr.start("reset", "pipeline.yaml", "--yes").expectExit(1).expectLastLine("stop it first")
	tr.sql("INSERT INTO t VALUES (1)")
	first.awaitMirrored("t")
}

func TestWrongCalls(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.start("run").expectExit(2).expectLastLine("usage: jetcdc run FILE")
	tr.start("run", "absent.yaml").expectExit(2).expectLastLine("absent.yaml", "no such file")
	tr.start("run", "pipeline.yaml", "--stage", "sink").expectExit(2).expectLastLine("--stage needs --nats")
	tr.start("tap", "pipeline.yaml", "sink").expectExit(2).expectLastLine("capture, route, transform, schema-evolve")
	tr.start("tap", "pipeline.yaml", "route", "--no-follow").expectExit(1).expectLastLine("has not run here")
	tr.start("run", "pipeline.yaml", "--nats", "nats://me:"+rig.Password+"@127.0.0.1:1").expectExit(1).expectLastLine("cannot connect to NATS at nats://127.0.0.1:1")
	tr.pipeline(settings{source: []string{"hostnme: x"}})
	tr.run().expectExit(2).expectLastLine("pipeline.yaml:2: source: hostnme: unknown key", `"hostname"`)
	if _, err := os.Stat(filepath.Join(tr.folder, ".jetcdc")); err == nil {
		t.Error("a wrong call made the data folder")
	}
}

// What the source cannot read exactly stops it there, after all that came before is in the sink.
// The server is the test's own, since a statement on a view stops every pipeline.
func TestStopsAtWhatItCannotRead(t *testing.T) {
	t.Parallel()
	server := newTrialWithServer(t).server
	for name, obstacle := range map[string]struct {
		statements []string
		word       string
	}{
		"statement format":    {[]string{"SET binlog_format = STATEMENT", "UPDATE t SET flag = 1"}, "binlog_format"},
		"statement on a view": {[]string{"CREATE VIEW tv AS SELECT * FROM t", "SET binlog_format = STATEMENT", "UPDATE tv SET flag = 1"}, "binlog_format"},
		"minimal image":       {[]string{"SET binlog_row_image = MINIMAL", "UPDATE t SET flag = 1"}, "binlog_row_image"},
		"partial JSON":        {[]string{"SET binlog_row_value_options = PARTIAL_JSON", "UPDATE t SET doc = JSON_SET(doc, '$.n', 2)"}, "binlog_row_value_options"},
		"unlogged DDL":        {[]string{"SET sql_log_bin = 0", "ALTER TABLE t ADD c INT FIRST", "SET sql_log_bin = 1", "UPDATE t SET flag = 1"}, "do not fit its definition"},
		"boolean of 5":        {[]string{"UPDATE t SET flag = 5"}, "treat-tinyint1-as-boolean.enabled"},
		"time of 25 hours":    {[]string{"UPDATE t SET span = '25:00:00'"}, "not a time of day"},
		"new key":             {[]string{"ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (id, flag)"}, "primary key"},
		"geometry":            {[]string{"ALTER TABLE t ADD place POINT"}, "POINT is not supported"},
	} {
		t.Run(name, func(t *testing.T) {
			tr := newTrialOn(t, server)
			tr.sql("CREATE TABLE t (id INT PRIMARY KEY, flag BOOLEAN NOT NULL, span TIME, doc JSON)")
			tr.catchUp()
			tr.sql("INSERT INTO t VALUES (1, 0, NULL, JSON_OBJECT('n', 1, 'pad', REPEAT('x', 20)))")
			tr.sql(obstacle.statements...)
			for range 2 {
				tr.expectStop(obstacle.word, tr.database+".t", "binlog.")
				tr.expectRows("t", `[1,0,null,"{\"n\": 1, \"pad\": \"xxxxxxxxxxxxxxxxxxxx\"}"]`)
			}
		})
	}
}

func TestServerRestartAndLostBinlog(t *testing.T) {
	t.Parallel()
	tr := newTrialWithServer(t, "--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--binlog-row-metadata=FULL", "--tls-version=")
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY, mood ENUM('😀', '🎉'))", "INSERT INTO t VALUES (1, '🎉')")
	p := tr.run().awaitCaughtUp()
	tr.must(tr.server.Restart())
	tr.sql("INSERT INTO t VALUES (2, '😀')", "FLUSH BINARY LOGS", "INSERT INTO t VALUES (3, '🎉')")
	p.awaitMirrored("t")
	p.stop()

	elsewhere := &trial{T: t, server: shared, database: tr.database, folder: tr.folder}
	elsewhere.pipeline(settings{})
	elsewhere.expectStop("is on the MySQL server", "jetcdc reset")
	tr.pipeline(settings{source: []string{"jdbc.properties.sslMode: REQUIRED"}})
	tr.expectStop("does not support TLS")
	tr.pipeline(settings{})

	tr.sql("DELETE FROM t WHERE id = 1", "FLUSH BINARY LOGS", "PURGE BINARY LOGS BEFORE NOW() + INTERVAL 1 DAY")
	tr.expectStop("purged", "jetcdc reset")
	tr.reset()
	tr.catchUp()
	tr.expectMirrored("t")
}

func TestAWarehouseThatHasLostCommits(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	warehouse, backup := filepath.Join(tr.folder, "warehouse"), filepath.Join(tr.folder, "backup")
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	tr.catchUp()
	tr.must(os.CopyFS(backup, os.DirFS(warehouse)))
	tr.sql("INSERT INTO t VALUES (2)")
	tr.catchUp()

	tr.must(os.RemoveAll(warehouse))
	tr.expectStop("no longer in the catalog", "jetcdc reset")
	tr.must(errors.Join(os.RemoveAll(warehouse), os.Rename(backup, warehouse)))
	tr.expectStop("older copy", "jetcdc reset")
	tr.reset()
	tr.catchUp()
	tr.expectMirrored("t")
}

func TestATransactionThatWasCutMustComeAgain(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	const followNew = "scan.binlog.newly-added-table.enabled: true"
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY)")
	tr.pipeline(settings{source: []string{followNew}})
	tr.catchUp()
	tr.sql("CREATE TABLE u AS SELECT REPEAT('x', 9000) AS pad, TIME '01:00' AS span UNION ALL SELECT REPEAT('y', 9000), TIME '25:00'", "INSERT INTO t VALUES (1), (2)")
	tr.expectStop("not a time of day")
	tr.pipeline(settings{source: []string{followNew, "tables.exclude: ${db}.u"}})
	tr.expectStop("only jetcdc reset")
	tr.reset()
	tr.catchUp()
	tr.expectMirrored("t")
}

func TestCascadesAreNamed(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE parent (id INT PRIMARY KEY)", "CREATE TABLE child (id INT PRIMARY KEY, parent INT)")
	p := tr.run().awaitCaughtUp()
	tr.sql("ALTER TABLE child ADD CONSTRAINT orphans FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE")
	p.awaitLog("foreign key orphans cascades").stop()
	tr.catchUp().awaitLog("foreign key orphans cascades")
}

func TestAFailureIsReportedWhileAnotherProcessHasTheSink(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.useNATS()
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY, span TIME)")
	sinks := []*process{tr.start("run", "pipeline.yaml", "--stage", "sink"), tr.start("run", "pipeline.yaml", "--stage", "sink")}
	for !strings.Contains(sinks[0].stderr.String()+sinks[1].stderr.String(), "standing by") {
		time.Sleep(10 * time.Millisecond)
	}
	p := tr.run().awaitCaughtUp()
	tr.sql("INSERT INTO t VALUES (1, '01:00')", "INSERT INTO t VALUES (2, '25:00')")
	p.expectExit(1).expectLastLine("not a time of day")
	tr.expectRows("t", `[1,"01:00:00"]`)
}
