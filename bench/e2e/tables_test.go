package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jetcdc/jetcdc/bench/rig"
)

func TestUpdatesAndDeletesLeaveNoEqualityDeletes(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY, v TEXT)", "INSERT INTO t VALUES (1, 'a'), (2, 'b')")
	tr.catchUp()
	tr.sql("UPDATE t SET v = 'c' WHERE id = 1", "DELETE FROM t WHERE id = 2")
	tr.catchUp()
	tr.expectRows("t", `[1,"c"]`)
	if deletes := tr.lake("t").EqualityDeletes; deletes > 0 {
		t.Errorf("the table has %d equality delete files", deletes)
	}
}

func TestRulesPartitionTablesAndSetTheirProperties(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.pipeline(settings{sink: []string{"table.properties.owner: sink", "table.properties.team: data"}, rest: `
transform:
  - source-table: ${db}.t
    partition-keys: 地区, day(at)
    table-options: owner=rule,format-version=3`})
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY, 地区 VARCHAR(9), at DATETIME)",
		"INSERT INTO t "+rig.Sequence(100)+" SELECT n, ELT(n % 3, '北京', ''), '2024-01-01' + INTERVAL n HOUR FROM numbers")
	tr.catchUp()
	tr.sql("UPDATE t SET at = at + INTERVAL 1 DAY WHERE id % 2 = 0", "ALTER TABLE t ADD n INT DEFAULT 3", "UPDATE t SET 地区 = NULL WHERE id < 9", "DELETE FROM t WHERE id > 90")
	tr.catchUp()
	tr.expectMirrored("t")
	table := tr.lake("t")
	if !slices.Equal(table.Partitioning, []string{"identity(地区)", "day(at)"}) || table.DeletionVectors == 0 || table.Properties["owner"] != "rule" || table.Properties["team"] != "data" {
		t.Errorf("the table is partitioned by %v, and has %d vectors and the properties %v", table.Partitioning, table.DeletionVectors, table.Properties)
	}
}

// The table has no key, so a commit that was made twice would show.
func TestASinkThatWasPausedAndReplacedAddsNothing(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.useNATS()
	tr.sql("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1)")
	others := tr.start("run", "pipeline.yaml", "--stage", "capture,route,transform,schema-evolve")
	paused := tr.start("run", "pipeline.yaml", "--stage", "sink")
	paused.awaitMirrored("t")
	tr.must(paused.cmd.Process.Signal(syscall.SIGSTOP))
	tr.sql("INSERT INTO t VALUES (2), (2)")
	successor := tr.start("run", "pipeline.yaml", "--stage", "sink")
	successor.awaitMirrored("t")
	tr.must(paused.cmd.Process.Signal(syscall.SIGCONT))
	paused.awaitLog("standing by")
	tr.expectMirrored("t")
	successor.stop()
	tr.sql("DELETE FROM t WHERE n = 2 LIMIT 1")
	paused.awaitMirrored("t")
	paused.stop()
	others.stop()
}

func (l lakehouse) testUpkeep() {
	l.useCatalog(l.restCatalog(), "table.properties.history.expire.max-snapshot-age-ms: 1")
	l.sql("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t "+rig.Sequence(3000)+" SELECT n, 0 FROM numbers")
	l.catchUp()
	l.sql("UPDATE t SET v = 1 WHERE id % 2 = 0")
	p := l.run()
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		// A read fails if its snapshot expires under it.
		table, err := l.in(l.reading)("t")
		if err == nil && slices.Contains(table.Rows, "[2,1]") && table.PositionDeletes == 0 && table.Snapshots == 1 {
			break
		}
		if time.Now().After(deadline) {
			l.Fatalf("the table was not compacted and expired; the last read gave %v", err)
		}
	}
	if log := p.stop().stderr.String(); strings.Contains(log, "WARN") {
		l.Errorf("upkeep has failed:\n%s", log)
	}
	l.expectMirroredIn(l.in(l.reading), "t")
}
