package e2e

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jetcdc/jetcdc/bench/rig"
)

func TestKafkaLanesHaveEachRecordOnceWhileTheirCountChanges(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	b := tr.kafka()
	tables := []string{"a", "b", "c", "d"}
	for _, table := range tables {
		tr.sql("CREATE TABLE " + table + " (id INT PRIMARY KEY)")
	}
	withLanes := func(lanes int) {
		tr.pipeline(settings{rest: fmt.Sprint("pipeline:\n  parallelism: ", lanes), sink: []string{
			"type: kafka", "properties.bootstrap.servers: " + b.Address(), sinkExactlyOnce, "sink.tableId-to-topic.mapping: ${db}.c,${db}.d:both",
		}})
	}
	withLanes(1)
	tr.catchUp()
	random, rows := rand.New(rand.NewPCG(4, 4)), 0
	for _, lanes := range []int{3, 3, 2, 4, 1, 3, 2} {
		withLanes(lanes)
		running := tr.run().awaitCaughtUp()
		for range 10 + random.IntN(20) {
			// The rows of c and d take turns, and their topic keeps that order.
			tr.sql(fmt.Sprintf("INSERT INTO a VALUES (%d)", rows), fmt.Sprintf("INSERT INTO b VALUES (%d)", rows), fmt.Sprintf("INSERT INTO %s VALUES (%d)", tables[2+rows%2], rows))
			rows++
			time.Sleep(20 * time.Millisecond)
		}
		running.crash()
	}
	tr.catchUp()
	for _, topic := range []string{tr.database + ".a", tr.database + ".b", "both"} {
		b.expectCounted(topic, rows)
	}
	if shown := tr.status(); shown.Lanes != 2 {
		t.Errorf("the sink has %d lanes", shown.Lanes)
	}
}

// Each lane would pass over the batches that the other has committed.
func TestTwoIDsOfOneIcebergTableShareALane(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE a (id INT PRIMARY KEY)", "CREATE TABLE b LIKE a")
	tr.pipeline(settings{rest: "route:\n  - {source-table: '${db}.a', sink-table: t}\n  - {source-table: '${db}.b', sink-table: default.t}\npipeline: {parallelism: 2}"})
	tr.expectStop("names the same Iceberg table")
}

func TestStatusShowsStagesAndTables(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE a (id INT PRIMARY KEY, n INT)", "INSERT INTO a "+rig.Sequence(1500)+"SELECT n, 0 FROM numbers", "CREATE TABLE b LIKE a")
	tr.pipeline(settings{rest: "route:\n  - {source-table: '${db}.a', sink-table: lake.x}\npipeline: {parallelism: 2, schema.change.behavior: EXCEPTION}"})
	tr.catchUp()
	expectLines := func(patterns ...string) {
		t.Helper()
		shown := tr.start("status", "pipeline.yaml").expectExit(0).stdout.String()
		for _, pattern := range patterns {
			if !regexp.MustCompile("(?m)^" + strings.ReplaceAll(pattern, " ", " +") + "$").MatchString(shown) {
				t.Errorf("no line is %q:\n%s", pattern, shown)
			}
		}
	}
	running := tr.run()
	tr.sql("UPDATE a SET n = 1 WHERE id <= 20", "DELETE FROM a WHERE id <= 3")
	tr.eventually("the changes are counted", func() bool {
		shown := tr.status()
		return len(shown.Running) == 5 && len(shown.SinkTables) == 2 && shown.SinkTables[1].Deletes == 3
	})
	expectLines(`binlog the position may expire in 30.0 days`, `buffer .* of 3.0 GiB`, `sink 1, 2 lanes \d+ \d+`,
		tr.database+`.a following lake.x 1,500 20 3 [\d.]+ s ago [\d.]+ s`, tr.database+`.b following `+tr.database+`.b 0 0 0 [\d.]+ s`)

	tr.sql("ALTER TABLE b ADD COLUMN m INT")
	running.expectExit(1)
	expectLines(`running no stage`, `schema-evolve 0 0 [1-9]\d* [\d.]+ s ago: add.column of table .* EXCEPTION, .*`)
}
