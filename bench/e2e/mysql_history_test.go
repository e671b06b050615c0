package e2e

import (
	"strings"
	"testing"

	"github.com/jetcdc/jetcdc/bench/rig"
	"github.com/jetcdc/jetcdc/deploy/status"
)

// In each case the sink table keeps rows. Only a prune lets the copy make up for the delete.
func TestNoResyncLeavesRowsWhoseDeletesItPassedOver(t *testing.T) {
	t.Parallel()
	const shards = unlabelled + `route: [{source-table: '${db}.s\d', sink-table: "${db}.s0"}]`
	for name, history := range map[string]func(*trial){
		"a shard has left": func(tr *trial) {
			tr.pipeline(settings{source: []string{"tables.exclude: ${db}.s1"}, rest: shards})
		},
		"a reset has made the source forget a truncate": func(tr *trial) {
			tr.sql("TRUNCATE s1")
			tr.catchUp()
			tr.reset()
		},
	} {
		t.Run(name, func(t *testing.T) {
			tr := newTrial(t)
			tr.sql("CREATE TABLE s0 (id INT PRIMARY KEY, v INT)", "CREATE TABLE s1 LIKE s0", "INSERT INTO s0 VALUES (1, 1), (2, 2)")
			tr.pipeline(settings{rest: shards})
			tr.catchUp()
			history(tr)
			tr.catchUp()
			tr.sql("SET sql_log_bin = 0", "ALTER TABLE s0 ADD w INT", "SET sql_log_bin = 1", "UPDATE s0 SET v = 9 WHERE id = 1", "DELETE FROM s0 WHERE id = 2")
			tr.expectStop("--prune")
			tr.resync("s0", "--prune")
			tr.catchUp()
			tr.expectMirrored("s0")
		})
	}
}

func TestATableThatIsMadeAnewWithAnotherKey(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE t (a INT PRIMARY KEY, b INT)", "INSERT INTO t VALUES (1, 1), (2, 2)")
	tr.catchUp()
	tr.sql("DROP TABLE t", "CREATE TABLE t (a INT, b INT, PRIMARY KEY (a, b))", "INSERT INTO t VALUES (1, 1), (1, 2)")
	tr.expectStop("primary key", "--prune")
	tr.resync("t", "--prune")
	tr.catchUp()
	tr.expectMirrored("t")
}

// The chunks see the truncate before the binlog tells of it.
func TestATruncateDuringACopyErasesNoHistory(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t "+rig.Sequence(2000)+"SELECT n, 7 FROM numbers")
	tr.catchUp()
	tr.pipeline(settings{source: []string{"scan.snapshot.max-rows-per-second: 1000"}})
	tr.resync("t")
	p := tr.start("run", "pipeline.yaml", "--until-caught-up").awaitLog("msg=copying ")
	tr.sql("TRUNCATE t")
	p.expectExit(0)
	if kept := tr.lake("t"); len(kept.Rows) != 2000 || len(kept.Tags) != 1 {
		t.Errorf("the sink has %d of 2000 rows, and the tags %v", len(kept.Rows), kept.Tags)
	}
}

func TestASwapBeforeALogsFirstCopy(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	const asLog = `transform: [{source-table: "${db}.z", converter-after-transform: SOFT_DELETE, primary-keys: ""}]`
	swap := func() {
		tr.sql("CREATE TABLE _z_gho LIKE z", "INSERT INTO _z_gho SELECT * FROM z", "RENAME TABLE z TO _z_del, _z_gho TO z", "DROP TABLE _z_del")
	}
	tr.sql("CREATE TABLE a (id INT PRIMARY KEY)", "INSERT INTO a "+rig.Sequence(5000)+"SELECT n FROM numbers", "CREATE TABLE z (id INT PRIMARY KEY)", "INSERT INTO z VALUES (1)")
	tr.pipeline(settings{source: []string{"scan.snapshot.max-rows-per-second: 20"}, rest: asLog})
	p := tr.run().awaitLog("msg=copying ")
	tr.awaitCopied("a", -1)
	p.stop()
	tr.sql("INSERT INTO z VALUES (2)")
	swap()
	tr.sql("INSERT INTO z VALUES (3)")
	tr.pipeline(settings{rest: asLog})
	tr.catchUp()
	tr.expectMirrored("z")

	// After the first copy, a log takes no other, and says so.
	swap()
	tr.catchUp()
	if tr.expectMirrored("z"); !strings.Contains(strings.Join(tr.tableStatus("z").Warnings, ""), "is append-only") {
		t.Errorf("the status is %+v", tr.tableStatus("z"))
	}
	// The notice outlasts the process, and ends with its remedy.
	tr.catchUp()
	tr.obey(tr.notices(status.LostChange)["z"].Remedy)
	tr.catchUp()
	if notices := tr.status().Notices; len(notices) > 0 {
		t.Errorf("the status still says %v", notices)
	}
}
