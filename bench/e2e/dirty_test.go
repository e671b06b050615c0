package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

type dirtyRecord struct {
	Table, Origin, Error, Value string
	Bytes                       []byte `json:"value-base64"`
}

// dirty returns the records that the pipeline has skipped.
func (tr *trial) dirty() (records []dirtyRecord) {
	tr.Helper()
	for line := range strings.Lines(tr.start("tap", "pipeline.yaml", "dirty", "--json", "--no-follow").expectExit(0).stdout.String()) {
		var record dirtyRecord
		tr.must(json.Unmarshal([]byte(line), &record))
		records = append(records, record)
	}
	return records
}

func TestDirtyRecordsStopThePipelineUntilTheyMayBeSkipped(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	b := tr.kafka(kfake.SeedTopics(1, "t"))
	const rule = "transform: [{source-table: t, projection: 'CAST(n AS INT) * 1000 AS n'}]"
	b.fromKafka(settings{rest: rule})
	b.produce("t", 0, `{"n":1}`)
	tr.catchUp()
	large := "\x00\xff" + strings.Repeat("x", 2<<20)
	b.produce("t", 0, `{"n":3000000}`)
	tr.expectStop("topic t, partition 0, offset 1", "does not fit INT", "ingestion.ignore-errors")
	b.send(b.client(kgo.ProducerBatchMaxBytes(4<<20)), &kgo.Record{Topic: "t", Value: []byte(large)})
	b.produce("t", 0, `{"n":2}`)

	b.fromKafka(settings{source: []string{"ingestion.ignore-errors: true"}, rest: rule})
	if log := tr.catchUp().stderr.String(); !strings.Contains(log, "skipping dirty records") || strings.Contains(log, "xxx") {
		t.Fatalf("the log is %.2000s", log)
	}
	tr.expectNumbers("default.t", 1000, 2000)
	kept := tr.dirty()
	if len(kept) != 2 || kept[0].Origin != "topic t, partition 0, offset 1" || !strings.Contains(kept[0].Value, `"after":{"n":3000000}`) ||
		kept[1].Table != "t" || !strings.Contains(kept[1].Error, "not UTF-8") || string(kept[1].Bytes) != large {
		t.Fatalf("the tap shows %.400v", kept)
	}
	if printed := tr.start("status", "pipeline.yaml").expectExit(0).stdout.String(); !strings.Contains(printed, "needs a resync: 2 records were skipped") {
		t.Fatal("the status is\n", printed)
	}
}

func TestOnlyTheOldestDirtyRecordsMakeRoom(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	var lines []string
	for n := range 12 {
		lines = append(lines, fmt.Sprint(n, strings.Repeat("x", 600<<10*(1+n%2))))
	}
	tr.writeFile("t.jsonl", strings.Join(lines, "\n"))
	tr.writeFile("pipeline.yaml", "source: {type: file, path: t.jsonl, ingestion.ignore-errors: true}\nsink: {type: values}\npipeline: {buffer.size: 8mb}")
	tr.catchUp().awaitLog("the oldest are no longer kept")
	var kept []string
	for _, record := range tr.dirty() {
		kept = append(kept, record.Value)
	}
	if status := tr.status(); status.Skipped != 12 || len(kept) < 6 || len(kept) > 9 || !slices.Equal(kept, lines[12-len(kept):]) {
		t.Fatalf("%d records are counted, and %d kept", status.Skipped, len(kept))
	}
}

func TestAResyncMakesUpForSkippedRows(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT)", "CREATE TABLE other (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1, 1), (2, 2000000000)")
	tr.pipeline(settings{source: []string{"ingestion.ignore-errors: true"}, rest: `transform: [{source-table: "${db}.t", projection: "id, n * 2 AS n"}]`})
	tr.catchUp()
	tr.sql("UPDATE t SET n = 2000000000 WHERE id = 1")
	tr.catchUp()
	tr.expectRows("t", "[1,2]")
	if status := tr.tableStatus("t"); !status.NeedsResync || status.Skipped != 2 || tr.tableStatus("other").NeedsResync {
		t.Fatalf("the status is %+v", tr.status())
	}
	tr.sql("SET sql_log_bin = 0", "UPDATE t SET n = 5")
	tr.resync("t")
	tr.catchUp()
	tr.expectRows("t", "[1,10]", "[2,10]")
	if status := tr.status(); tr.tableStatus("t").NeedsResync || status.Skipped != 2 {
		t.Fatalf("the status is %+v", status)
	}
}
