package e2e

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/jetcdc/jetcdc/bench/rig"
)

func (tr *trial) wait(flags ...string) *process {
	tr.Helper()
	return tr.start(append([]string{"wait", "pipeline.yaml"}, flags...)...)
}

// sourceTime is by the server's clock.
func (tr *trial) sourceTime() time.Time {
	tr.Helper()
	return time.UnixMicro(sure(strconv.ParseInt(tr.ask("SELECT CAST(UNIX_TIMESTAMP(NOW(6)) * 1000000 AS SIGNED)"), 10, 64)))
}

func through(at time.Time) string { return "--through=" + at.Format(time.RFC3339Nano) }

func TestWaitBesideAnEmbeddedPipeline(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY)")
	// Only a barrier makes the sink commit.
	tr.pipeline(settings{sink: []string{"sink.commit.interval: 1h"}})
	tr.wait("--timeout", "1ms").expectExit(1).expectLastLine("has not run here")
	tr.wait("--through", "02:00").expectExit(2).expectLastLine("--through", "2026-03-01T02:00:00Z")

	running := tr.run().awaitCaughtUp()
	tr.sql("INSERT INTO t VALUES (1)")
	tr.wait().expectExit(0)
	tr.expectMirrored("t")

	// A time ahead comes about on an idle source too.
	tr.sql("INSERT INTO t VALUES (2)")
	passed := tr.sourceTime().Add(time.Second)
	tr.wait(through(passed)).expectExit(0)
	if now := tr.sourceTime(); now.Before(passed) {
		t.Errorf("the wait for %s has ended at %s", passed, now)
	}
	tr.expectMirrored("t")
	if claimed := sure(time.Parse(time.RFC3339, tr.lake("t").Properties[throughProperty])); claimed.After(tr.sourceTime()) {
		t.Errorf("the table says that it is complete through %s", claimed)
	}

	// The time in the binlog proves nothing.
	tr.sql(fmt.Sprint("SET timestamp = ", passed.Add(48*time.Hour).Unix()), "INSERT INTO t VALUES (3)")
	tr.wait().expectExit(0)
	tr.wait(through(passed.Add(24*time.Hour)), "--timeout", "1ms").expectExit(1).expectLastLine("complete only through")

	running.stop()
	tr.wait(through(passed), "--timeout", "1ms").expectExit(0)
	tr.wait("--timeout", "1ms").expectExit(1).expectLastLine("the pipeline is not running")
	tr.resync("t")
	tr.wait(through(passed), "--timeout", "1ms").expectExit(1).expectLastLine("the resync of")
	waiting := tr.wait(through(passed))
	tr.catchUp()
	waiting.expectExit(0)
}

func TestWaitForACopyAndAStoppedSink(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.useNATS()
	tr.sql("CREATE TABLE s1 (id INT PRIMARY KEY)", "CREATE TABLE s2 (id INT PRIMARY KEY)", "INSERT INTO s1 VALUES (1)", "INSERT INTO s2 "+rig.Sequence(2000)+"SELECT n FROM numbers")
	const merge = "route: [{source-table: '${db}.s\\d', sink-table: '${db}.merged'}]\n"
	tr.pipeline(settings{source: []string{"scan.snapshot.max-rows-per-second: 5"}, rest: merge})
	sink := tr.start("run", "pipeline.yaml", "--stage", "route,transform,schema-evolve,sink")
	capture := tr.start("run", "pipeline.yaml", "--stage", "capture")
	for rows := 0; rows < 10; {
		merged := tr.lake("merged")
		if !merged.Missing && (merged.Properties[copyingProperty] != "true" || merged.Properties[throughProperty] != "") {
			t.Fatalf("with %d rows, the table has the properties %v", len(merged.Rows), merged.Properties)
		}
		rows = len(merged.Rows)
		time.Sleep(50 * time.Millisecond)
	}
	tr.eventually("the status shows the copy", func() bool { return tr.tableStatus("s2").Copied > 0 })
	tr.wait("--timeout", "1ms").expectExit(1).expectLastLine("s2 is copying")

	// Capture has all, and the sink has not.
	sink.stop()
	capture.stop()
	tr.pipeline(settings{rest: merge})
	tr.start("run", "pipeline.yaml", "--stage", "capture").awaitCaughtUp()
	tr.wait("--timeout", "1s").expectExit(1).expectLastLine("the sink has yet to commit")
	tr.eventually("the status knows of the half that the sink lacks", func() bool {
		tables := tr.status().SinkTables
		return len(tables) == 1 && tables[0].Copying && tables[0].Lag == nil
	})

	waiting := tr.wait()
	tr.start("run", "pipeline.yaml", "--stage", "route,transform,schema-evolve,sink")
	waiting.expectExit(0)
	if merged := tr.lake("merged"); len(merged.Rows) != 2001 || merged.Properties[copyingProperty] != "" {
		t.Errorf("the table has %d rows, and the properties %v", len(merged.Rows), merged.Properties)
	}
}
