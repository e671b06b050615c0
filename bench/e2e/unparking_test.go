package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jetcdc/jetcdc/deploy/status"
)

// No copy comes under the old name, so nothing may wait for one.
func TestAWaitEndsAfterTheResyncOfARenamedParkedTable(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE s1 (id INT PRIMARY KEY, n INT)", "CREATE TABLE other LIKE s1", "INSERT INTO s1 VALUES (1, 1), (2, 2)")
	tr.pipeline(settings{rest: doubling(`s\d`) + "route: [{source-table: '${db}.s\\d', sink-table: '${db}.target'}]\n"})
	tr.run().awaitCaughtUp()
	tr.sql(fmt.Sprint("UPDATE s1 SET n = ", tooLarge, " WHERE id = 1"), "UPDATE s1 SET n = 7 WHERE id = 1", "DELETE FROM s1 WHERE id = 2", "RENAME TABLE s1 TO s2")
	tr.awaitParked("s2")
	tr.eventually("the remedy has the new name", func() bool { return strings.HasSuffix(tr.notices(status.Parked)["s2"].Remedy, ".s2") })
	tr.obey(tr.notices(status.Parked)["s2"].Remedy)
	tr.awaitComplete()
	tr.expectRows("target", "[1,7,14]")
}

func TestVerifyCallsNoParkedTableEqual(t *testing.T) {
	tr := newEditTrial(t)
	tr.pipeline(settings{rest: doubling("a")})
	tr.run().awaitCaughtUp()
	tr.sql(fmt.Sprint("UPDATE a SET n = ", tooLarge, " WHERE id = 1"), "UPDATE a SET n = 1 WHERE id = 1", "DELETE FROM a WHERE id > 50")
	tr.awaitParked("a")
	if report := tr.verify(3).report(); !strings.Contains(report, "it is parked") || !strings.Contains(report, "1 equal") {
		t.Errorf("verify says:\n%s", report)
	}
}

// The rows that a withheld truncate leaves would be those from before the parking, with some that were deleted since.
func TestATruncateAfterRowsWereDroppedTakesAPrune(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE bad (id INT PRIMARY KEY, n INT, pad TEXT)", "CREATE TABLE other LIKE bad", "INSERT INTO bad (id, n) VALUES (1, 1), (2, 2)")
	tr.pipeline(settings{rest: smallBuffer + doubling("bad")})
	p := tr.run().awaitCaughtUp()
	tr.sql(fmt.Sprint("UPDATE bad SET n = ", tooLarge, " WHERE id = 1"), "DELETE FROM bad WHERE id = 2")
	tr.flood("bad", 10)
	p.awaitLog("no longer kept")
	p.stop()
	tr.sql("TRUNCATE bad", "INSERT INTO bad (id, n) VALUES (3, 3)")
	tr.expectStop("parked")

	tr.resync("bad")
	tr.expectStop("parked", "--prune")
	tr.obey(tr.notices(status.Parked)["bad"].Remedy)
	tr.catchUp()
	tr.expectDoubled("bad")
}

func TestTheDropOfATableThatTheSinkHasParked(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	use := func(behavior string) {
		tr.pipeline(settings{rest: "transform:\n" + ruleFor("t", "projection: '*'", "partition-keys: day") + "pipeline: {schema.change.behavior: " + behavior + "}"})
	}
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY, day INT)", "CREATE TABLE other LIKE t", "INSERT INTO t VALUES (1, 1)")
	use("EVOLVE")
	tr.catchUp()
	tr.sql("ALTER TABLE t MODIFY day VARCHAR(20)")
	tr.expectStop("parked")
	p := tr.run().awaitCaughtUp()
	tr.awaitParked("t")
	tr.sql("DROP TABLE t")
	tr.eventually("the status tells of the drop", func() bool { return strings.Contains(tr.notices(status.LostChange)["t"].Text, "dropped") })
	p.stop()

	use("TRY_EVOLVE")
	tr.catchUp()
	if left := tr.status().Notices; !tr.lake("t").Missing || len(left) > 0 {
		t.Errorf("the sink table is still there, or the status has %v", left)
	}
}
