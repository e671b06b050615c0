package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jetcdc/jetcdc/bench/rig"
)

const shopRows = 100_000

func TestCopiesAndFollowsUnderWrites(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.createShop(shopRows)
	tr.pipeline(settings{source: []string{"scan.incremental.snapshot.chunk.size: 500"}, sink: []string{"sink.compaction.enabled: false"}})
	writes := tr.startLoad(4, shopChanges(shopRows))

	p := tr.run().awaitLog("copying")
	before := writes.transactions.Load()
	p.awaitCaughtUp()
	if during := writes.transactions.Load() - before; during < 20 {
		t.Fatalf("only %d transactions ran during the snapshot", during)
	}
	writes.await(500)
	writes.stop()

	p.awaitMirrored(shopTables...)
	p.stop()
	orders := tr.lake("orders")
	if orders.PositionDeletes == 0 || !slices.Equal(orders.Key, []string{"id"}) || !strings.HasPrefix(orders.Properties["jetcdc.source-position"], "binlog.") {
		t.Errorf("orders has %d position delete files, the key %v and the properties %v", orders.PositionDeletes, orders.Key, orders.Properties)
	}
}

func TestSurvivesTwentyKills(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.createShop(shopRows)
	// The buffer is small, so that purging and a full stream are in play too.
	tr.pipeline(settings{source: []string{"scan.incremental.snapshot.chunk.size: 50"}, rest: "pipeline: {buffer.size: 8mb}"})
	writes := tr.startLoad(2, shopChanges(shopRows))
	random := rand.New(rand.NewPCG(20, 9))

	inSnapshot := 0
	for kill := range 10 {
		p := tr.run()
		if kill%5 > 0 { // else it dies while it starts
			p.awaitLog("position=")
		}
		time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
		if p.crash(); !strings.Contains(p.stderr.String(), "caught up") {
			inSnapshot++
		}
	}
	if inSnapshot < 8 {
		t.Fatalf("only %d kills came during the snapshot", inSnapshot)
	}
	for range 10 {
		p := tr.run().awaitCaughtUp()
		// One transaction of many batches, which the kill may cut.
		tr.sql(fmt.Sprintf("UPDATE orders SET note = REPEAT('%d', 150) WHERE id < 12000", random.IntN(10)))
		time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
		p.crash()
	}
	writes.stop()
	tr.catchUp()
	tr.expectMirrored(shopTables...)
}

func TestTapsShowEachStageAndReplay(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(20), price DECIMAL(6,2), seen TIMESTAMP(3) NULL)", "CREATE TABLE other (id INT PRIMARY KEY)",
		"INSERT INTO t VALUES (1, 'ada', 1.50, NOW(3)), (2, 'bo', NULL, NULL)", "INSERT INTO other VALUES (7)")
	tr.pipeline(settings{rest: `
transform: [{source-table: "${db}.t", projection: "id, UPPER(name) AS name"}]
route: [{source-table: "${db}.t", sink-table: lake.people}]`})
	p := tr.run().awaitCaughtUp()

	source := tr.database + ".t"
	lastLines := map[string]string{
		"capture":       fmt.Sprintf(`update %s id=2 name="bo"→"cy" price=null seen=null`, source),
		"route":         fmt.Sprintf(`update %s ⇒ [lake.people] id=2 name="bo"→"cy" price=null seen=null`, source),
		"transform":     fmt.Sprintf(`update %s ⇒ [lake.people] id=2 name="BO"→"CY"`, source),
		"schema-evolve": `update lake.people id=2 name="BO"→"CY"`,
	}
	taps := map[string]*process{}
	for stage := range lastLines {
		taps[stage] = tr.start("tap", "pipeline.yaml", stage, "--from-start", "--table", source+",lake.people")
	}
	tr.sql("INSERT INTO t VALUES (3, 'it''s \"x\"\n', 9999.99, NOW(3))", "DELETE FROM t WHERE id = 1", "UPDATE t SET name = 'cy' WHERE id = 2")
	for stage, tap := range taps {
		lines := strings.Split(strings.TrimSpace(tap.await(&tap.stdout, lastLines[stage]).stop().stdout.String()), "\n")
		if len(lines) != 6 || !strings.HasPrefix(lines[0], "create.table ") {
			t.Errorf("the tap of %s printed:\n%s", stage, &tap.stdout)
		}
	}

	// A tap that starts late shows only what is new, after the table's creation, and outlasts a restart.
	late := tr.start("tap", "pipeline.yaml", "capture")
	for id := 100; !strings.Contains(late.stdout.String(), "insert") && id < 2000; id++ {
		tr.sql(fmt.Sprintf("INSERT INTO other VALUES (%d)", id))
		time.Sleep(50 * time.Millisecond)
	}
	p.stop()
	tr.sql("ALTER TABLE t ADD tier INT DEFAULT 3", "INSERT INTO t (id) VALUES (4)")
	p = tr.run()
	printed := late.await(&late.stdout, "insert "+source+" id=4").stop().stdout.String()
	if !strings.HasPrefix(printed, "create.table "+tr.database+".other") || strings.Contains(printed, "ada") {
		t.Errorf("the late tap printed:\n%s", printed)
	}

	tapped := tr.start("tap", "pipeline.yaml", "capture", "--json", "--no-follow").expectExit(0).stdout.String()
	p.stop()
	if stopped := tr.start("tap", "pipeline.yaml", "capture", "--json", "--no-follow").expectExit(0).stdout.String(); stopped != tapped {
		t.Errorf("the stopped pipeline's tap printed\n%s\nand the running one's\n%s", stopped, tapped)
	}
	replay := &trial{T: t, server: tr.server, database: tr.database, folder: t.TempDir()}
	replay.writeFile("events.jsonl", tapped)
	replay.writeFile("pipeline.yaml", "source: {type: file, path: events.jsonl}\nsink: {type: iceberg, catalog.properties.warehouse: warehouse}")
	replay.run().expectExit(0)
	replay.expectMirrored("t", "other")
}

func TestFiftyMegabyteRow(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	const large = "REPEAT(SHA2('%s', 256), 50 * 1024 * 1024 / 64)"
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY, body LONGTEXT)", fmt.Sprintf("INSERT INTO t VALUES (1, 'small'), (2, "+large+")", "copied"))
	// The row is larger than the whole buffer.
	tr.pipeline(settings{rest: "pipeline: {buffer.size: 16mb}"})
	tr.catchUp()
	tr.sql(fmt.Sprintf("INSERT INTO t VALUES (3, "+large+"), (4, 'after')", "logged"))
	tr.catchUp()

	source, err := reader.Query(tr.server, "SELECT COUNT(*), SUM(CRC32(CONCAT_WS('|', id, body))), MAX(LENGTH(body)) FROM "+tr.database+".t")
	tr.must(err)
	sink, err := reader.Digest(tr.folder+"/warehouse", tr.database+".t")
	tr.must(err)
	if got := fmt.Sprintf("[%d,%d,%d]", sink.Count, sink.Checksum, 50<<20); got != source.Rows[0] {
		t.Errorf("count, checksum and size are %s, want %s", got, source.Rows[0])
	}
}

func TestStagesAsSeparateProcesses(t *testing.T) {
	t.Parallel()
	const rows = 20_000
	tr := newTrial(t)
	tr.useNATS()
	tr.createShop(rows)
	// Only capture is given the password.
	tr.pipeline(settings{source: []string{"password: ${secret}", "scan.incremental.snapshot.chunk.size: 200"}})
	start := func(stages string, flags ...string) *process {
		if strings.Contains(stages, "capture") {
			flags = append(flags, "--set", "secret="+rig.Password)
		}
		return tr.start(append([]string{"run", "pipeline.yaml", "--stage", stages}, flags...)...)
	}
	writes := tr.startLoad(2, shopChanges(rows))
	sink, evolve, transform, secondTransform, route, capture := start("sink"), start("schema-evolve"), start("transform"), start("transform"), start("route"), start("capture")
	capture.awaitLog("copying")
	transform.crash()
	capture.awaitCaughtUp()

	standby := start("sink").awaitLog("standing by")
	tr.start("reset", "pipeline.yaml", "--yes").expectExit(1).expectLastLine("is running", "stop it first")
	sink.crash()
	writes.await(200)
	writes.stop()
	standby.awaitMirrored(shopTables...)

	// A process that waits to catch up is answered by a capture that runs elsewhere.
	standby.stop()
	tr.sql("DELETE FROM orders WHERE id < 100")
	start("sink", "--until-caught-up").expectExit(0)
	tr.expectMirrored("orders")
	for _, p := range []*process{evolve, secondTransform, route, capture} {
		p.stop()
	}
}

func TestResetCopiesAgainAndSweeps(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)",
		"CREATE TABLE emptied (id INT PRIMARY KEY)", "INSERT INTO emptied VALUES (1)", "CREATE TABLE keyless (v INT)", "INSERT INTO keyless VALUES (1), (1)")
	tr.catchUp()
	snapshots := tr.lake("t").Snapshots
	if tr.catchUp(); tr.lake("t").Snapshots != snapshots {
		t.Error("an idle table got a commit")
	}

	tr.sql("SET sql_log_bin = 0", "DELETE FROM t WHERE id = 2", "UPDATE t SET v = 30 WHERE id = 3", "ALTER TABLE t ADD w TEXT, MODIFY v VARCHAR(9)", "DELETE FROM emptied")
	tr.start("reset", "pipeline.yaml").expectExit(2).expectLastLine("--yes")
	tr.flags = []string{"--data-dir", "elsewhere"}
	tr.expectStop("another run wrote the table", "binlog.")
	tr.flags = nil

	tr.reset()
	tr.catchUp()
	tr.expectMirrored("t", "emptied", "keyless")
	if tags := tr.lake("t").Tags; len(tags) != 1 {
		t.Errorf("the snapshot before the sweep should be tagged, and the tags are %v", tags)
	}
}
