package format

import (
	"testing"

	"github.com/jetcdc/jetcdc/ingest"
)

// In each case, the records that provoke a message are followed by those that the producer sends once it is set as the
// message says. They add no further message, and leave the right rows.

func TestDebeziumsSettingsMendWhatTheMessageSays(t *testing.T) {
	const lacking, whole, right = `{"id":1,"doc":"__debezium_unavailable_value"}`, `{"id":1,"doc":"b"}`, "d.t(id BIGINT, doc STRING) [1, b]"
	// The row is new to the sink, as after a change of its key.
	updates := func(connector, before, after string) []string {
		return []string{insertBy(connector, lacking), sentBy(connector, "u", before, after)}
	}
	moved := func(partition, value, time string) string {
		return partition + "@" + sentBy("mysql", "u", "null", `{"id":1,"doc":"`+value+`"}`, `"ts_ms":`+time)
	}
	byDoc := ingest.Needs{SetsKey: true, Key: []string{"doc"}, KeyInputs: []string{"doc"}}
	runCases(t, Debezium, []producerCase{
		{name: "REPLICA IDENTITY FULL", needs: keyedByID, messages: updates("postgresql", `{"id":1,"doc":"a"}`, whole), dirty: []string{"REPLICA IDENTITY FULL"}, want: right},
		{name: "reselect on PostgreSQL", needs: keyedByID, messages: updates("postgresql", "null", whole), dirty: []string{"reselect"}, want: right},
		{name: "reselect on Oracle, which leaves the old row as it is", needs: keyedByID, messages: updates("oracle", lacking, whole), dirty: []string{"reselect"}, want: right},
		{name: "column.exclude.list", needs: keyedByID, messages: updates("oracle", `{"id":1}`, `{"id":1}`), dirty: []string{"column.exclude.list"}, want: "d.t(id BIGINT) [1]"},
		{name: "binlog_row_image", needs: keyedByID, messages: updates("mysql", `{"id":1,"doc":"a"}`, whole), dirty: []string{"binlog_row_image to FULL"}, want: right},
		{
			name: "capture.mode", dirty: []string{"change_streams_update_full"}, want: "d.t(_id BIGINT, v STRING) [1, b]",
			messages: []string{document("c", `{"_id":1,"v":"a"}`), `{"id":"1"}|` + document("u", "null"), document("u", `{"_id":1,"v":"b"}`)},
		},
		{
			name: "one type of id", dirty: []string{"give the collection's ids one type"}, want: "d.t(_id STRING) [1] [2]",
			messages: []string{document("c", `{"_id":"1"}`), document("c", `{"_id":2}`), document("c", `{"_id":"2"}`)},
		},
		{
			name: "a key stays in one partition", needs: keyedByID, isOneRun: true, lost: []string{"keep each key in one partition"}, want: right,
			messages: []string{moved("0", "new", "2"), moved("1", "old", "1"), moved("0", "a", "3"), moved("0", "b", "4")},
		},
		{
			name: "a table stays in one partition", needs: keyedByID, mapping: ingest.SinkMapping{Truncates: true}, isOneRun: true, lost: []string{"send the table to one partition"}, want: right,
			messages: []string{moved("1", "a", "2"), sentBy("mysql", "t", "null", "null", `"ts_ms":1`), moved("0", "a", "3"), sentBy("mysql", "t", "null", "null", `"ts_ms":4`), moved("0", "b", "5")},
		},
		{
			name: "a delete outlasts min.compaction.lag.ms", needs: byDoc, isOneRun: true, lost: []string{"min.compaction.lag.ms"}, want: right,
			messages: []string{
				insertBy("mysql", whole), `~{"id":1}|`,
				insertBy("mysql", `{"id":2,"doc":"c"}`), `~{"id":2}|` + sentBy("mysql", "d", `{"id":2,"doc":"c"}`, "null"), `~{"id":2}|`,
			},
		},
		{
			name: "an infinite key is declared STRING", options: declaring("CREATE TABLE d.t (v STRING PRIMARY KEY)"),
			messages: typed(named("time.MicroTimestamp"), "9223372036825200000"), want: "d.t(v STRING) [infinity]",
		},
	})
}

func TestCanalsSettingsMendWhatTheMessageSays(t *testing.T) {
	const updated = "d.t(id STRING, v STRING) [1, b]"
	insert, update := canalRows("INSERT", firstRow, `"es":1000`), canalRows("UPDATE", `{"id":"1","v":"b"}`, `"es":9000`)
	enum := func(id, spelling string) string {
		return canalRows("INSERT", `{"id":"`+id+`","v":"2"}`, `"mysqlType":{"v":"`+spelling+`"},"sqlType":{"v":4}`)
	}
	bare, labelled := enum("1", "enum"), enum("2", "enum('a','b')")
	runCases(t, Canal, []producerCase{
		{
			name: "large-message-handle-option", dirty: []string{"large-message-handle-option to none"}, want: updated,
			messages: []string{insert, canalRows("UPDATE", `{"id":"1"}`, `"_tidb":{"onlyHandleKey":true}`), update},
		},
		{
			name: "binlog_format", lost: []string{"binlog_format to ROW"}, want: updated,
			messages: []string{insert, `{"type":"QUERY","isDdl":false,"database":"d","es":2000,"sql":"UPDATE t SET v='c'"}`, update},
		},
		{
			name: "content-compatible alone leaves the numbers", messages: []string{bare, labelled},
			lost: []string{"content-compatible=true"}, warning: "keeps its producer's encoding", want: "d.t(id STRING, v STRING) [1, 2] [2, 2]",
		},
		{name: "content-compatible and a new topic", messages: []string{labelled}, want: "d.t(id STRING, v STRING) [2, b]"},
		{name: "the numbers are declared", options: declaring("CREATE TABLE d.t (id STRING, v BIGINT)"), messages: []string{bare}, want: "d.t(id STRING, v BIGINT) [1, 2]"},
	})
}
