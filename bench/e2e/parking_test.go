package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/jetcdc/jetcdc/bench/rig"
	"github.com/jetcdc/jetcdc/deploy/status"
	"github.com/jetcdc/jetcdc/ingest"
)

// tooLarge is a value of n that the rule doubling fails on.
const tooLarge = 2_000_000_000

const smallBuffer = "pipeline: {buffer.size: 8mb}\n"

func doubling(table string, more ...string) string {
	return "transform:\n" + ruleFor(table, append([]string{`projection: "*, n * 2 AS twice"`}, more...)...)
}

func (tr *trial) expectDoubled(table string) {
	tr.Helper()
	tr.expectQuery(table, "SELECT *, CAST(n * 2 AS SIGNED) AS twice FROM ${db}."+table)
}

func (tr *trial) awaitParked(table string) status.Notice {
	tr.Helper()
	tr.eventually(table+" is parked", func() bool { return tr.tableStatus(table).Phase == ingest.Parked })
	return tr.notices(status.Parked)[table]
}

// awaitComplete wants a running pipeline to become complete.
func (tr *trial) awaitComplete() {
	tr.Helper()
	tr.start("wait", "pipeline.yaml", "--timeout", patience.String()).expectExit(0)
}

// flood writes about 10 MB to a table with the columns id, n and pad.
func (tr *trial) flood(table string, firstID int) {
	tr.Helper()
	for part := range 10 {
		tr.sql(fmt.Sprintf("INSERT INTO %s (id, n, pad) %sSELECT %d + n, n, REPEAT(MD5(n), 160) FROM numbers", table, rig.Sequence(200), firstID+part*200))
	}
}

func TestOneOfAHundredTablesIsParked(t *testing.T) {
	const partitioned = "transform:\n  - {source-table: '${db}.bad', projection: '*', partition-keys: day}\n"
	for name, cause := range map[string]struct {
		rules, fault, summary string
		mend                  func(tr *trial, p *process, remedy string) *process
	}{
		"a rule overflows on a row": {
			rules: doubling("bad"), fault: fmt.Sprint("UPDATE bad SET n = ", tooLarge, " WHERE id = 1"), summary: "a row fails in its transform rule",
			mend: func(tr *trial, p *process, remedy string) *process {
				tr.sql("UPDATE bad SET n = 7 WHERE id = 1")
				tr.obey(remedy)
				tr.awaitComplete()
				tr.expectDoubled("bad")
				return p
			},
		},
		"a partition column is retyped": {
			rules: partitioned, fault: "ALTER TABLE bad MODIFY day VARCHAR(20)", summary: "the table is partitioned by column `day`",
			mend: func(tr *trial, p *process, remedy string) *process {
				p.stop()
				tr.pipeline(settings{rest: smallBuffer + partitioned + "route: [{source-table: '${db}.bad', sink-table: '${db}.anew'}]\n"})
				tr.obey(remedy)
				tr.catchUp()
				tr.expectQuery("anew", "SELECT * FROM ${db}.bad")
				return tr.run().awaitCaughtUp()
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tr := newTrial(t)
			tr.sql("CREATE TABLE bad (id INT PRIMARY KEY, n INT, pad TEXT, day INT DEFAULT 1)", "INSERT INTO bad (id, n) VALUES (1, 1), (2, 2), (3, 3)")
			var others []string
			for i := range 99 {
				others = append(others, fmt.Sprint("t", i))
				tr.sql(fmt.Sprintf("CREATE TABLE t%d (id INT PRIMARY KEY, n INT, pad TEXT)", i))
			}
			tr.pipeline(settings{rest: smallBuffer + cause.rules})
			site := tr.newSite()
			p := tr.start("run", "pipeline.yaml", "--http", site.port).awaitCaughtUp()

			tr.sql(cause.fault, "DELETE FROM bad WHERE id = 2")
			notice := tr.awaitParked("bad")
			if !strings.Contains(notice.Text, cause.summary) {
				t.Errorf("the notice says %q", notice.Text)
			}

			// The streams hold 32 MB together, and PARKED 8.
			for round := range 2 {
				tr.flood("bad", 10+round*2000)
				tr.flood(others[round], 0)
			}
			p.awaitLog("no longer kept")
			for _, other := range others {
				tr.sql("INSERT INTO " + other + " VALUES (-1, 1, 'last')")
			}
			tr.eventually("the others are current", func() bool {
				current := 0
				for _, table := range tr.status().SinkTables {
					if !strings.HasSuffix(table.Table, ".bad") && table.Inserts%2000 == 1 {
						current++
					}
				}
				return current == len(others)
			})
			tr.expectMirrored("t0", "t1", "t98")
			tr.start("wait", "pipeline.yaml", "--timeout", "1s").expectExit(1).expectLastLine(tr.database + ".bad is parked")

			notice = tr.notices(status.Parked)["bad"]
			site.awaitMetric(1, "jetcdc_table_parked", tr.database+".bad", notice.Text, notice.Remedy)
			_, page := site.get("/api/status")
			if !strings.Contains(page, `"phase":"parked"`) || !strings.Contains(page, cause.summary) || strings.Contains(page, fmt.Sprint(tooLarge)) {
				t.Errorf("the page has %s", page)
			}

			p = cause.mend(tr, p, notice.Remedy)
			if left := tr.status().Notices; len(left) > 0 {
				t.Errorf("the status still has %v", left)
			}
			p.stop()
		})
	}
}

// A log of every image shows an event that is lost or comes twice. Kills fall into the parking, the tries that each
// start makes, and the release.
func TestAParkedAppendOnlyTableLosesNoRecord(t *testing.T) {
	const images = `projection: "id, n, day, __data_event_type__ AS op`
	rule := func(lines ...string) string {
		return "transform:\n" + ruleFor("t", append(lines, "converter-after-transform: SOFT_DELETE")...)
	}
	for name, cause := range map[string]struct {
		broken, mended string
		flags          []string
	}{
		"by schema-evolve": {rule(images+`"`, "filter: n * 2 > 0"), rule(images + `"`), fromNow},
		"by the sink":      {rule(images+`"`, "partition-keys: day"), rule(images+`"`, "partition-keys: day") + "pipeline: {schema.change.behavior: TRY_EVOLVE}", nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tr := newTrial(t)
			tr.sql("CREATE TABLE t (id INT, n INT, day INT DEFAULT 1)", "CREATE TABLE other (id INT PRIMARY KEY AUTO_INCREMENT)")
			tr.pipeline(settings{rest: cause.broken})
			tr.catchUp()
			tr.sql("INSERT INTO t (id, n) VALUES (0, 1)", fmt.Sprint("INSERT INTO t (id, n) VALUES (1, ", tooLarge, ")"))
			if cause.flags == nil {
				tr.sql("ALTER TABLE t MODIFY day DOUBLE DEFAULT 1")
			}
			load := tr.startLoad(2, func(random *rand.Rand) []string {
				return []string{fmt.Sprintf("INSERT INTO t (id, n) VALUES (%d, 1)", random.Int32()), "INSERT INTO other VALUES ()"}
			})
			random := rand.New(rand.NewPCG(1, 2))
			killAfter := func(text string, flags ...string) {
				p := tr.start(append([]string{"run", "pipeline.yaml"}, flags...)...).awaitLog(text, "caught up with the source")
				time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond)
				p.crash()
			}
			tr.expectStop("parked " + tr.database + ".t")
			for range 4 {
				load.await(100)
				killAfter("trying a parked table again")
			}
			tr.expectStop("parked " + tr.database + ".t")

			tr.pipeline(settings{rest: cause.mended})
			for range 3 {
				killAfter("trying a parked table again", cause.flags...)
			}
			load.stop()
			tr.start(append([]string{"run", "pipeline.yaml", "--until-caught-up"}, cause.flags...)...).expectExit(0)
			tr.expectQuery("t", "SELECT id, n, CAST(day AS SIGNED) AS day, '+I' AS op FROM ${db}.t")
			tr.expectMirrored("other")
		})
	}
}

func TestAParkedTableOfATopicLosesNoRecord(t *testing.T) {
	t.Parallel()
	b := newTrial(t).kafka(kfake.SeedTopics(1, "t"))
	tr := b.tr
	send := func(table string, from, to int) {
		var messages []string
		for n := from; n < to; n++ {
			messages = append(messages, debezium("c", table, "null", fmt.Sprintf(`{"n":%d,"pad":%q}`, n, strings.Repeat("x", 20_000))))
		}
		b.produce("t", 0, messages...)
	}
	use := func(filter, buffer string) {
		b.fromKafka(settings{
			source: []string{"value.format: debezium-json"},
			rest:   fmt.Sprintf("transform: [{source-table: 'shop.\\.*', projection: n, filter: %q}]\npipeline: {buffer.size: %s}", filter, buffer),
		})
	}
	upTo := func(count int) (numbers []int) {
		for n := range count {
			numbers = append(numbers, n)
		}
		return numbers
	}
	const failsAtTwo = "__table_name__ = 'good' OR 10 / (n - 2) < 100"
	use(failsAtTwo, "8mb")
	send("good", 0, 5)
	send("bad", 0, 5)
	tr.expectStop("parked shop.bad", "topic t, partition 0, offset 7")
	tr.expectNumbers("shop.good", upTo(5)...)

	// No copy could bring these back, so the pipeline stops rather than drop them.
	send("bad", 5, 500)
	send("good", 5, 10)
	tr.run().expectExit(1).expectLastLine("outgrown pipeline.buffer.size", "parked shop.bad")

	use("n >= 0", "8mb")
	tr.catchUpFromNow()
	tr.expectNumbers("shop.good", upTo(10)...)
	tr.expectNumbers("shop.bad", upTo(500)...)
}

func TestOnlyTheFailingShardOfAMergeIsParked(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE s1 (id INT PRIMARY KEY, n INT)", "CREATE TABLE s2 LIKE s1", "INSERT INTO s1 VALUES (1, 1)", "INSERT INTO s2 VALUES (1, 2)")
	tr.pipeline(settings{rest: "transform:\n" + ruleFor(`s\d`, "filter: n * 2 > 0") + "route: [{source-table: '${db}.s\\d', sink-table: '${db}.s'}]"})
	tr.catchUp()
	tr.sql(fmt.Sprint("INSERT INTO s1 VALUES (2, ", tooLarge, ")"), "DELETE FROM s1 WHERE id = 1", "INSERT INTO s2 VALUES (2, 2)", "RENAME TABLE s1 TO s3")
	tr.expectStop("parked "+tr.database+".s1", "jetcdc resync FILE")
	tr.expectCount("s", 3)

	// The row is corrected only after the run has ended, so its bad image is read once more.
	tr.sql("UPDATE s3 SET n = n + 1 WHERE id = 2", "UPDATE s3 SET n = 5 WHERE id = 2")
	tr.obey(tr.notices(status.Parked)["s3"].Remedy)
	tr.catchUp()
	tr.expectQuery("s", shardsQuery("id, n", "s2", "s3"))
}

func TestExcludingATableEndsItsParking(t *testing.T) {
	tr := newEditTrial(t)
	tr.pipeline(settings{rest: doubling("a")})
	tr.catchUp()
	tr.sql(fmt.Sprint("UPDATE a SET n = ", tooLarge, " WHERE id = 1"), "DELETE FROM b WHERE id > 1050")
	tr.expectStop("parked " + tr.database + ".a")
	tr.expectMirrored("b")

	tr.pipeline(settings{source: []string{"tables.exclude: ${db}.a"}, rest: doubling("a")})
	tr.catchUp()
	if left := tr.status().Notices; len(left) > 0 {
		t.Errorf("the status has %v", left)
	}

	tr.sql("UPDATE a SET n = 1 WHERE id = 1", "DELETE FROM a WHERE id > 90")
	tr.pipeline(settings{rest: doubling("a")})
	tr.catchUp()
	tr.expectDoubled("a")
}

func TestStoppingInPlaceOfParking(t *testing.T) {
	for _, option := range []string{"on-table-failure: stop", "schema.change.behavior: EXCEPTION"} {
		t.Run(option, func(t *testing.T) {
			tr := newEditTrial(t)
			tr.pipeline(settings{rest: doubling("a") + "pipeline: {" + option + "}"})
			tr.catchUp()
			tr.sql(fmt.Sprint("UPDATE a SET n = ", tooLarge, " WHERE id = 1"), "DELETE FROM b")
			if last := tr.run().expectExit(1).lastLine(); strings.Contains(last, "parked") || !strings.Contains(last, "fails on table") {
				t.Errorf("the last line is %s", last)
			}
			tr.expectCount("b", 100)
		})
	}
}

func TestARunWhoseEveryTableIsParkedEnds(t *testing.T) {
	tr := newEditTrial(t)
	tr.pipeline(settings{rest: doubling("[ab]")})
	p := tr.run().awaitCaughtUp()
	tr.sql(fmt.Sprint("UPDATE a SET n = ", tooLarge, " WHERE id = 1"))
	tr.awaitParked("a")
	tr.sql(fmt.Sprint("UPDATE b SET n = ", tooLarge, " WHERE id = 1001"))
	p.expectExit(1).expectLastLine(fmt.Sprintf("parked %s.a, %[1]s.b", tr.database))
}

func TestADroppedSinkTableIsMadeAgain(t *testing.T) {
	tr := newEditTrial(t)
	tr.sql("CREATE TABLE keyless (n INT)", "INSERT INTO keyless VALUES (1), (1), (2)")
	p := tr.run().awaitCaughtUp()
	tr.awaitComplete()
	p.stop()

	tr.dropSinkTable("keyless")
	tr.sql("DELETE FROM keyless WHERE n = 2", "ALTER TABLE keyless ADD m INT DEFAULT 3", "INSERT INTO keyless VALUES (4, 4)")
	tr.catchUp()
	tr.expectMirrored("keyless")

	p = tr.run().awaitCaughtUp()
	for round := range 3 {
		tr.awaitComplete()
		tr.expectMirrored("a")
		tr.dropSinkTable("a")
		tr.sql(fmt.Sprint("DELETE FROM a WHERE id = ", round+1), fmt.Sprint("DELETE FROM b WHERE id = ", round+1001))
	}
	// The third time in a day, it is not mended unasked.
	p.awaitLog("stays parked")
	notice := tr.awaitParked("a")
	p.awaitMirrored("b")
	tr.obey(notice.Remedy)
	tr.awaitComplete()
	tr.expectMirrored("a")
	if tags := tr.lake("b").Tags; len(tags) > 0 {
		t.Errorf("b was copied again: %v", tags)
	}
}

func TestNoUnaskedCopyErasesAKeptColumn(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	unlogged := func(n int) {
		tr.sql("SET binlog_format = STATEMENT", fmt.Sprint("UPDATE t SET n = ", n))
	}
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT, old INT)", "INSERT INTO t VALUES (1, 1, 7)")
	tr.catchUp()
	tr.sql("ALTER TABLE t DROP old")
	unlogged(2)
	tr.expectStop("parked", "would erase")
	tr.expectRows("t", "[1,1,7]")

	tr.obey(tr.notices(status.Parked)["t"].Remedy)
	tr.catchUp()
	tr.expectRows("t", "[1,2,null]")

	// Nothing is left to erase.
	unlogged(3)
	tr.catchUp()
	tr.expectRows("t", "[1,3,null]")
}
