package format

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/jetcdc/jetcdc/ingest"
)

// sentBy is a message about d.t. more are members of its source.
func sentBy(connector, op, before, after string, more ...string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{%s"connector":%q,"db":"d","table":"t"},"op":%q}`, before, after, strings.Join(append(more, ""), ","), connector, op)
}

func insertBy(connector, row string) string { return sentBy(connector, "c", "null", row) }

func withSchema(fields, payload string) string {
	return `{"schema":{"fields":[{"field":"after","fields":[` + fields + `]}]},"payload":` + payload + `}`
}

// typed returns an insert for each value of a column v, whose schema has these members.
func typed(members string, values ...string) (messages []string) {
	for _, value := range values {
		messages = append(messages, withSchema(`{"field":"v",`+members+`}`, insertBy("postgresql", `{"v":`+value+`}`)))
	}
	return messages
}

func schemaless(connector string, values ...string) (messages []string) {
	for _, value := range values {
		messages = append(messages, insertBy(connector, `{"v":`+value+`}`))
	}
	return messages
}

func named(name string) string { return `"name":"io.debezium.` + name + `"` }

const (
	pointWKB     = `"AQEAAAAAAAAAAAA0QAAAAAAAACRA"`
	pointGeoJSON = `{"coordinates":[20,10],"type":"Point","srid":4326}`
)

func TestRowsWithoutAnEnvelopeAreDirty(t *testing.T) {
	const noOp = `it has no "op"`
	runCases(t, Debezium, []producerCase{{
		name: "rows",
		messages: []string{
			`{"id":1,"status":"END","amount":5}`, `{"id":"1","status":"BEGIN"}`, `{"id":1,"ddl":"x"}`, `{"id":1,"tableChanges":3}`,
			`{"id":1,"payload":null}`, `{"id":1,"op":"m"}`, `{"ts_ms":1,"ddl":"x"}`,
		},
		dirty: []string{noOp, noOp, noOp, noOp, noOp, `no "source"`, noOp},
	}, {
		name: "what is passed over",
		messages: []string{
			`{"status":"BEGIN","id":"571:53195829","ts_ms":1,"event_count":null,"data_collections":null}`,
			`{"schema":{},"payload":{"status":"END","id":"571:53195832","event_count":2,"data_collections":[{"data_collection":"s.a","event_count":2}]}}`,
			`{"schema":{},"payload":{"ts_ms":1}}`, `{"schema":null,"payload":null}`,
			`{"source":{"db":"d","table":""},"op":"m","message":{"prefix":"p","content":"Ym"}}`,
			`{"source":{"server":"s"},"position":{},"databaseName":"d","ddl":"SET character_set_server=utf8mb4"}`,
			`{"source":{"connector":"sqlserver","db":"d","table":"t"},"ddl":null,"tableChanges":[]}`,
			`{"id":"1","type":"STARTED","aggregate_type":"Initial Snapshot","additional_data":{},"timestamp":1}`,
		},
	}})
	runCases(t, Canal, []producerCase{{name: "Canal", messages: []string{`{"id":1,"type":"CREATE"}`}, dirty: []string{"not canal-json"}}})
}

func TestEveryInfinityIsNullAndCounted(t *testing.T) {
	var cases []producerCase
	for _, c := range [][]string{
		{"MicroTimestamp", "TIMESTAMP(6)", "9223372036825200000", "-9223372036832400000"},
		{"Timestamp", "TIMESTAMP(3)", "9223372036825200000", "-9223372036832400"},
		{"NanoTimestamp", "TIMESTAMP(9)", "9223372036854775807", "-9223372036854775808"},
		{"Date", "DATE", "-2147472692", "-2147472691"},
		{"ZonedTimestamp", "TIMESTAMP_LTZ(6)", `"infinity"`, `"-infinity"`},
		{"IsoTimestamp", "TIMESTAMP(6)", `"+294247-01-10T04:00:25.2Z"`, `"-290308-12-21T19:59:27.6Z"`},
		{"IsoDate", "DATE", `"-5877611-06-21Z"`, `"-5877611-06-22Z"`},
		{"StructuredDate", "DATE", `{"year":null,"specialValue":"POSITIVE_INFINITY"}`, `{"year":null,"specialValue":"NEGATIVE_INFINITY"}`},
	} {
		messages, want := typed(named("time."+c[0]), c[2:]...), "d.t(v "+c[1]+") [null] [null]"
		cases = append(cases,
			producerCase{name: c[0], messages: messages, want: want, zeroDates: 2},
			producerCase{name: c[0] + " without a schema", options: declaring("CREATE TABLE d.t (v " + c[1] + ")"), messages: schemaless("postgresql", c[2:]...), want: want, zeroDates: 2},
			producerCase{name: c[0] + " as text", options: declaring("CREATE TABLE d.t (v STRING PRIMARY KEY)"), messages: messages[:1], want: "d.t(v STRING) [infinity]"})
	}
	infinite := typed(named("time.MicroTimestamp"), "9223372036825200000")
	runCases(t, Debezium, append(cases, producerCase{
		name: "in a key", options: declaring("CREATE TABLE d.t (v TIMESTAMP PRIMARY KEY)"), messages: infinite, dirty: []string{"declares its column STRING"},
	}, producerCase{
		name: "in a key of the first release", stored: "CREATE TABLE d.t (v TIMESTAMP(6) PRIMARY KEY)", messages: infinite, want: "d.t(v TIMESTAMP(6)) [294247-01-10T04:00:25.200]",
	}))
}

func TestLogicalTypesLandAsFromTheDatabase(t *testing.T) {
	const decimalItems = `"type":"array","items":{"name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2","connect.decimal.precision":"9"}}`
	bits := typed(named("data.Bits")+`,"type":"bytes","parameters":{"length":"12"}`, `"AQI="`, `"BQ=="`)
	runCases(t, Debezium, []producerCase{
		{name: "bits", messages: bits, want: "d.t(v BYTES) [AAU=] [AgE=]"},
		{name: "bits of the first release", stored: "CREATE TABLE d.t (v BYTES)", messages: bits, want: "d.t(v BYTES) [AQI=] [BQ==]", warning: "`v` keeps its producer's encoding"},
		{name: "geometry", messages: typed(named("data.geometry.Geometry"), `{"wkb":`+pointWKB+`,"srid":4326}`), want: "d.t(v STRING) [" + pointGeoJSON + "]"},
		{name: "PostGIS", messages: typed(named("data.geometry.Geography"), `{"wkb":"AQEAACDmEAAAAAAAAAAANEAAAAAAAAAkQA==","srid":4326}`), want: "d.t(v STRING) [" + pointGeoJSON + "]"},
		{name: "a line that claims four billion points", messages: typed(named("data.geometry.Geometry"), `{"wkb":"AQIAAAD/////"}`), want: `d.t(v STRING) [{"wkb":"AQIAAAD/////"}]`},
		{name: "vector", messages: typed(named("data.FloatVector"), `[1.5,2]`), want: "d.t(v ARRAY<FLOAT>) [[1.5, 2.0]]"},
		{name: "decimals in an array", messages: typed(decimalItems, `["MDk=",null]`, `[]`), want: "d.t(v STRING) [[123.45,null]] [[]]"},
		{
			name: "a declared array", options: declaring("CREATE TABLE d.t (v ARRAY<DATE>)"),
			messages: typed(`"type":"array","items":{`+named("time.Date")+`}`, `[19783]`), want: "d.t(v ARRAY<DATE>) [[2024-03-01]]",
		},
		{
			name:     "a struct",
			messages: typed(`"type":"struct","fields":[{"field":"at",`+named("time.MicroTimestamp")+`}]`, `{"n":1,"at":1500000}`),
			want:     `d.t(v STRING) [{"n":1,"at":"1970-01-01T00:00:01.500"}]`,
		},
		{name: "seven digits", messages: typed(named("time.ZonedTimestamp"), `"2024-03-01T01:00:00.1234567+01:00"`), want: "d.t(v TIMESTAMP_LTZ(9)) [2024-03-01T00:00:00.123456700]"},
		{name: "nanoseconds", messages: typed(named("time.NanoTimestamp"), "1700000000123456200"), want: "d.t(v TIMESTAMP(9)) [2023-11-14T22:13:20.123456200]"},
		{
			name: "a structured timestamp", zeroDates: 1, want: "d.t(v TIMESTAMP_LTZ(9)) [2024-02-29T23:30:00.000000007] [null]",
			messages: typed(named("time.StructuredZonedTimestamp"), `{"year":0,"month":0,"day":0}`, `{"year":2024,"month":3,"day":1,"hour":1,"minute":30,"nanos":7,"offsetSeconds":7200}`),
		},
		{name: "a structured time", messages: typed(named("time.StructuredTime"), `{"hour":1,"minute":2,"second":3,"nanos":4000}`), want: "d.t(v TIME(6)) [01:02:03.000004]"},
	})
}

func TestADeclaredTypeDecodesWithoutASchema(t *testing.T) {
	as := func(spelling string, options ...string) []string {
		return declaring("CREATE TABLE d.t (v "+spelling+")", options...)
	}
	const money, variable = "DECIMAL(10, 2)", `{"scale":2,"value":"MDk="}`
	runCases(t, Debezium, []producerCase{
		{name: "variable scale", options: as(money), messages: schemaless("oracle", variable), want: "d.t(v DECIMAL(10, 2)) [123.45]"},
		{name: "variable scale from any producer", options: as("DOUBLE"), messages: schemaless("", variable), want: "d.t(v DOUBLE) [123.45]"},
		{name: "variable scale that is not declared", messages: schemaless("oracle", variable), want: "d.t(v DECIMAL(5, 2)) [123.45]"},
		{name: "an object of another producer", messages: schemaless("", variable), want: "d.t(v STRING) [" + variable + "]"},
		{name: "variable scale of the first release", stored: "CREATE TABLE d.t (v STRING)", messages: schemaless("oracle", variable), want: "d.t(v STRING) [" + variable + "]", warning: "keeps"},
		{name: "geometry", messages: schemaless("mysql", `{"x":20.0,"y":10.0,"wkb":`+pointWKB+`,"srid":4326}`), want: "d.t(v STRING) [" + pointGeoJSON + "]"},
		{name: "unscaled bytes", options: as(money), messages: schemaless("mysql", `"MDk="`, `"z8c="`, `"1234"`), want: "d.t(v DECIMAL(10, 2)) [-123.45] [-26588.24] [123.45]"},
		{name: "numerals", options: as(money), messages: schemaless("mysql", `"1.50"`, `"1234"`), want: "d.t(v DECIMAL(10, 2)) [1.50] [1234.00]"},
		{name: "either", options: as(money), messages: schemaless("mysql", `"1234"`), dirty: []string{decimalModeKey}},
		{name: "either, as the option says", options: as(money, decimalModeKey, "precise"), messages: schemaless("mysql", `"1234"`), want: "d.t(v DECIMAL(10, 2)) [-26588.24]"},
		{name: "either, as the option also says", options: as(money, decimalModeKey, "string"), messages: schemaless("mysql", `"1234"`), want: "d.t(v DECIMAL(10, 2)) [1234.00]"},
		{name: "either, in the first release's column", stored: "CREATE TABLE d.t (v " + money + ")", options: as(money), messages: schemaless("mysql", `"1234"`), want: "d.t(v DECIMAL(10, 2)) [1234.00]"},
		{name: "base64 that is not declared", messages: schemaless("mysql", `"MDk="`), want: "d.t(v STRING) [MDk=]", warning: "`v` holds what looks like base64"},
		{name: "base64 that is declared text", options: as("STRING"), messages: schemaless("mysql", `"MDk="`), want: "d.t(v STRING) [MDk=]"},
		{name: "a declaration that comes late", stored: "CREATE TABLE d.t (v BIGINT)", options: as("DATE"), messages: schemaless("mysql", "19783"), want: "d.t(v BIGINT) [19783]"},
		{name: "days", options: as("DATE"), messages: schemaless("mysql", "19783", `"1969-12-31Z"`), want: "d.t(v DATE) [1969-12-31] [2024-03-01]"},
		{name: "milliseconds", options: as("TIMESTAMP(0)"), messages: schemaless("mysql", "1700000000000", "0"), want: "d.t(v TIMESTAMP(0)) [1970-01-01T00:00] [2023-11-14T22:13:20]"},
		{name: "microseconds", options: as("TIMESTAMP(6)"), messages: schemaless("mysql", "1700000000000001", "1700000000000"), want: "d.t(v TIMESTAMP(6)) [1970-01-20T16:13:20] [2023-11-14T22:13:20.000001]"},
		{name: "too fine a precision", options: as("TIMESTAMP(6)"), messages: schemaless("mysql", "1700000000000"), dirty: []string{"does not look like the microseconds"}},
		{name: "too coarse a precision", options: as("TIMESTAMP(3)"), messages: schemaless("postgresql", "1700000000000001"), dirty: []string{timeModeKey}},
		{name: "the precision is vouched for", options: as("TIMESTAMP(6)", timeModeKey, "adaptive"), messages: schemaless("mysql", "1700000000000"), want: "d.t(v TIMESTAMP(6)) [1970-01-20T16:13:20]"},
		{name: "Connect's units", options: as("TIMESTAMP(6)", timeModeKey, "connect"), messages: schemaless("mysql", "1700000000000"), want: "d.t(v TIMESTAMP(6)) [2023-11-14T22:13:20]"},
		{name: "MySQL's time", options: as("TIME(0)"), messages: schemaless("mysql", "3723000000"), want: "d.t(v TIME(0)) [01:02:03]"},
		{name: "SQL Server's time", options: as("TIME(3)"), messages: schemaless("sqlserver", "3723004"), want: "d.t(v TIME(3)) [01:02:03.004]"},
		{
			name: "a key", options: as(money + " PRIMARY KEY"), want: "d.t(v DECIMAL(10, 2))",
			messages: []string{insertBy("mysql", `{"v":"MDk="}`), `{"v":"MDk="}|` + sentBy("mysql", "d", "null", "null")},
		},
	})
}

func TestAPlaceholderInANewRowIsDirtyWithItsConnectorsRemedy(t *testing.T) {
	const option = "debezium-json.unavailable.value.placeholder"
	runCases(t, Debezium, []producerCase{
		{name: "Oracle", messages: schemaless("oracle", `"__debezium_unavailable_value"`), dirty: []string{"out; have Debezium reselect the column"}, want: "d.t(v STRING)"},
		{name: "custom", options: []string{option, "?gone"}, messages: schemaless("postgresql", `"?gone"`, `"P2dvbmU="`), dirty: []string{"REPLICA IDENTITY", "REPLICA IDENTITY"}, want: "d.t(v STRING)"},
		{name: "bytes", options: []string{option, "hex:ff01"}, messages: schemaless("mysql", `"/wE="`, `[-1,1]`), dirty: []string{"binlog_row_image", "binlog_row_image"}, want: "d.t(v STRING)"},
	})
}

func document(op, after string) string {
	if after != "null" {
		after = fmt.Sprintf("%q", after)
	}
	return fmt.Sprintf(`{"before":null,"after":%s,"source":{"connector":"mongodb","db":"d","collection":"t"},"op":%q}`, after, op)
}

func TestMongoDBsDocumentsAreRows(t *testing.T) {
	const oid, one = `{"$oid": "596e275826f08b2730779e1f"}`, `{"id":"1"}|`
	runCases(t, Debezium, []producerCase{{
		name:     "changes",
		messages: []string{document("r", `{"_id":"k1","v":"a"}`), document("c", `{"_id":"k2","v":"b"}`), document("u", `{"_id":"k1","w":1}`), `{"id":"\"k2\""}|` + document("d", "null")},
		want:     "d.t(_id STRING, v STRING, w BIGINT) [k1, null, 1]",
	}, {
		name: "both versions of Extended JSON",
		messages: []string{
			document("c", `{"_id": {"$numberLong": "1"},"at": {"$date": 1500},"n": {"$numberDecimal": "1.50"},"f": 0.5,"b": {"$binary": "AAE=","$type": "00"},"u": `+oid+`,"o": {"a": [1]}}`),
			document("c", `{"_id":{"$numberInt":"2"},"at":{"$date":{"$numberLong":"-1"}},"f":{"$numberDouble":"NaN"},"b":{"$binary":{"base64":"/w==","subType":"00"}},"u":{"$binary":{"base64":"AAECAwQFBgcICQoLDA0ODw==","subType":"04"}}}`),
			document("c", `{"_id":3,"at":{"$date":"2024-03-01T00:00:00Z"}}`),
		},
		want: "d.t(_id BIGINT, at TIMESTAMP_LTZ(3), n DECIMAL(3, 2), f DOUBLE, b BYTES, u STRING, o STRING)" +
			` [1, 1970-01-01T00:00:01.500, 1.50, 0.5, AAE=, 596e275826f08b2730779e1f, {"a":[1]}]` +
			" [2, 1969-12-31T23:59:59.999, null, NaN, /w==, 00010203-0405-0607-0809-0a0b0c0d0e0f, null] [3, 2024-03-01T00:00, null, null, null, null, null]",
	}, {
		name:     "an ObjectId as the key",
		messages: []string{document("c", `{"_id": `+oid+`}`), fmt.Sprintf(`{"id":%q}|`, oid) + document("d", "null")},
		want:     "d.t(_id STRING)",
	}, {
		name:     "a nested key",
		messages: []string{`{"id":"{\"n\": 1}"}|` + document("c", `{"_id": {"n": {"$numberLong": "1"}}}`), `{"id":"{\"n\": 1}"}|` + document("d", "null")},
		want:     "d.t(_id STRING)",
	}, {
		name:     "keys that would collide",
		messages: []string{document("c", `{"_id":"1","v":"a"}`), document("c", `{"_id":1,"v":"b"}`)},
		want:     "d.t(_id STRING, v STRING) [1, a]", dirty: []string{"two documents could become one row"},
	}, {
		name:     "an update without its document",
		messages: []string{one + document("c", `{"_id":1}`), one + document("u", "null")},
		want:     "d.t(_id BIGINT) [1]", dirty: []string{"change_streams_update_full"},
	}, {
		name:     "an update of a document that is deleted by then",
		messages: []string{one + document("c", `{"_id":1}`), one + document("u", "null"), one + document("d", "null")},
		want:     "d.t(_id BIGINT)", isOneRun: true,
	}, {
		name:     "a tombstone",
		messages: []string{one + document("c", `{"_id":1}`), "~" + one},
		want:     "d.t(_id BIGINT)",
	}})
}

func TestNamesThatDifferInCaseAreOneColumn(t *testing.T) {
	both := keyedByID
	both.Named = []string{"Name", "name"}
	runCases(t, Plain, []producerCase{
		{name: "in two messages", needs: keyedByID, messages: []string{`{"id":1,"Name":"a"}`, `{"ID":2,"name":"b"}`}, want: "t(id BIGINT, Name STRING) [1, a] [2, b]"},
		{name: "in one", messages: []string{`{"Name":"a","name":"b"}`}, dirty: []string{"`Name` and `name` differ only in case"}},
		{name: "in a later one", messages: []string{`{"name":"a"}`, `{"Name":null,"name":"b"}`}, want: "t(name STRING) [a]", dirty: []string{"`name` and `Name`"}},
		{name: "a rule names both", needs: both, messages: []string{`{"id":1,"Name":"a","name":"b"}`}, want: "t(id BIGINT, Name STRING, name STRING) [1, a, b]"},
		{name: "the first release has made both", stored: "CREATE TABLE t (Name STRING, name STRING)", messages: []string{`{"name":"b","Name":"a"}`}, want: "t(Name STRING, name STRING) [a, b]"},
	})
}

func TestANewShapeThatHasChangedOldRowsMarksTheTable(t *testing.T) {
	const id, first = `{"field":"id","type":"int32"}`, `{"id":1}`
	added := func(members string) []string {
		return []string{withSchema(id, insertBy("postgresql", first)), withSchema(id+`,{"field":"n","type":"int32",`+members+`}`, insertBy("postgresql", `{"id":2,"n":5}`))}
	}
	const want, lacks = "d.t(id INT, n INT) [1, null] [2, 5]", "d.t: column `n` was added with a value"
	runCases(t, Debezium, []producerCase{
		{name: "a default", messages: added(`"optional":true,"default":5`), want: want, lost: []string{lacks}},
		{name: "NOT NULL", messages: added(`"optional":false`), want: want, lost: []string{lacks}},
		{name: "neither", messages: added(`"optional":true`), want: want},
		{
			name: "an old row has a value", needs: keyedByID, want: "d.t(id BIGINT, n BIGINT) [1, 6]", lost: []string{lacks},
			messages: []string{insertBy("mysql", first), sentBy("mysql", "u", `{"id":1,"n":5}`, `{"id":1,"n":6}`)},
		},
		{
			name: "a rename", want: "d.t(v STRING, w STRING) [a, null] [null, b]", lost: []string{"d.t: its rows have `w` in the place of `v`"},
			messages: []string{insertBy("postgresql", `{"v":"a"}`), insertBy("postgresql", `{"w":"b"}`)},
		},
		{
			name: "a name that is used again", want: "d.t(id BIGINT, v STRING) [1, a] [2, null] [3, c]", lost: []string{"`v` was dropped and added again"},
			messages: []string{insertBy("postgresql", `{"id":1,"v":"a"}`), insertBy("postgresql", `{"id":2}`), insertBy("postgresql", `{"id":3,"v":"c"}`)},
		},
		{
			name: "an old row from another partition", want: "d.t(id BIGINT, v STRING) [1, null] [2, b] [3, null] [4, d]",
			messages: []string{
				sentBy("mysql", "c", "null", first, `"ts_ms":1`), sentBy("mysql", "c", "null", `{"id":2,"v":"b"}`, `"ts_ms":3`),
				"1@" + sentBy("mysql", "c", "null", `{"id":3}`, `"ts_ms":2`), sentBy("mysql", "c", "null", `{"id":4,"v":"d"}`, `"ts_ms":4`),
			},
		},
		{name: "a producer that leaves fields out", messages: []string{insertBy("", `{"v":"a"}`), insertBy("", `{"w":"b"}`)}, want: "d.t(v STRING, w STRING) [a, null] [null, b]"},
	})
}

func TestDebeziumsDDLIsApplied(t *testing.T) {
	statement := func(connector, sql, snapshot string) string {
		return fmt.Sprintf(`{"source":{"connector":%q,"db":"d","table":"t","snapshot":%q},"databaseName":"d","ddl":%q,"tableChanges":[]}`, connector, snapshot, sql)
	}
	after := func(connector, sql string, rows ...string) []string {
		return append([]string{insertBy(connector, `{"v":1}`), statement(connector, sql, "false")}, rows...)
	}
	runCases(t, Debezium, []producerCase{
		{name: "rename", messages: after("mysql", "ALTER TABLE t CHANGE v w INT", insertBy("mysql", `{"w":2}`)), want: "d.t(w BIGINT) [1] [2]"},
		{name: "defaults", messages: after("mysql", "ALTER TABLE t ADD n INT DEFAULT 7, ADD s CHAR(3) DEFAULT 'x'"), want: "d.t(v BIGINT, n BIGINT, s STRING) [1, 7, x]"},
		{
			name: "a default under a schema", want: "d.t(v BIGINT, n DECIMAL(5, 2)) [1, 7.00]",
			messages: []string{insertBy("mysql", `{"v":1}`), withSchema("", statement("mysql", "ALTER TABLE t ADD n DECIMAL(5,2) DEFAULT 7", "false"))},
		},
		{name: "a default whose encoding is unknown", messages: after("mysql", "ALTER TABLE t ADD n DECIMAL(5,2) DEFAULT 7"), want: "d.t(v BIGINT) [1]", lost: []string{"`n` was added"}},
		{name: "drop", messages: after("mysql", "DROP TABLE `t` /* generated by server */")},
		{name: "a drop from long ago", messages: after("mysql", "DROP TABLE t"), times: []int64{1e6, 1}, want: "d.t(v BIGINT) [1]", lost: []string{"d.t: DDL was read long after"}},
		{name: "a drop after a record from the future", messages: after("mysql", "DROP TABLE t"), times: []int64{math.MaxInt64, time.Now().Add(time.Hour).UnixMilli()}},
		{name: "a snapshot's drop", messages: []string{insertBy("mysql", `{"v":1}`), statement("mysql", "DROP TABLE IF EXISTS `d`.`t`", "true")}, want: "d.t(v BIGINT) [1]"},
		{name: "Oracle's truncate", messages: after("oracle", "truncate table T"), want: "d.t(v BIGINT)"},
		{name: "Oracle's partition", messages: after("oracle", "ALTER TABLE T DROP PARTITION p1"), want: "d.t(v BIGINT) [1]", lost: []string{"d.t: a statement has removed"}},
	})
}

func TestChangesOutOfOrderAreMendedOrMarked(t *testing.T) {
	truncating := ingest.SinkMapping{Truncates: true}
	update := func(partition, value string, source ...string) string {
		return partition + "@" + sentBy("mysql", "u", "null", `{"id":1,"v":"`+value+`"}`, source...)
	}
	const early, late, table = `"ts_ms":1000,"file":"b.000001","pos":900`, `"ts_ms":1000,"file":"b.000002","pos":4`, "d.t(id BIGINT, v STRING)"
	filtered := keyedByID
	filtered.Filters = true
	cases := []producerCase{
		{name: "positions tell", needs: keyedByID, messages: []string{update("0", "new", late), update("1", "old", early)}, want: table + " [1, new]"},
		{name: "in order", needs: keyedByID, messages: []string{update("0", "old", early), update("1", "new", late)}, want: table + " [1, new]"},
		{name: "sent again", needs: keyedByID, messages: []string{update("0", "new", late), update("0", "old", early)}, want: table + " [1, old]"},
		{name: "under a filter", needs: filtered, messages: []string{update("0", "new", late), update("1", "old", early)}, want: table + " [1, old]", lost: []string{"out of order"}},
		{name: "only times tell", needs: keyedByID, messages: []string{update("0", "new", `"ts_ms":2`), update("1", "old", `"ts_ms":1`)}, want: table + " [1, old]", lost: []string{"out of order"}},
		{
			name: "without a key", want: "d.t(id BIGINT) [1]", lost: []string{"out of order"},
			messages: []string{sentBy("mysql", "d", `{"id":1}`, "null", late), "1@" + sentBy("mysql", "c", "null", `{"id":1}`, early)},
		},
		{
			name: "a truncate", needs: keyedByID, mapping: truncating, want: table, lost: []string{"a truncate or drop has come after later rows"},
			messages: []string{update("1", "new", late), sentBy("mysql", "t", "null", "null", early)},
		},
		{
			name: "a row from before a truncate", needs: keyedByID, mapping: truncating, want: table + " [1, old]", lost: []string{"out of order"},
			messages: []string{update("0", "a", early), sentBy("mysql", "t", "null", "null", late), update("1", "old", early)},
		},
		{
			name: "a truncate that the sink is not given", needs: keyedByID, want: table + " [1, old]",
			messages: []string{update("0", "a", early), sentBy("mysql", "t", "null", "null", late), update("1", "old", early)},
		},
	}
	for i := range cases {
		cases[i].isOneRun = true
	}
	runCases(t, Debezium, cases)
}

func TestATombstoneStandsForADeleteThatWasCompactedAway(t *testing.T) {
	row, byV := insertBy("mysql", `{"id":1,"v":"a"}`), keyedByID
	byV.Key, byV.KeyInputs = []string{"v"}, []string{"v"}
	const table = "d.t(id BIGINT, v STRING)"
	runCases(t, Debezium, []producerCase{
		{name: "compacted", needs: keyedByID, messages: []string{row, `~{"id":1}|`}, want: table},
		{name: "not compacted", needs: keyedByID, messages: []string{row, `{"id":1}|`}, want: table + " [1, a]"},
		{name: "another key", needs: byV, messages: []string{row, `~{"id":1}|`}, want: table + " [1, a]", lost: []string{"d.t: compaction has removed a delete"}},
		{name: "after its delete", needs: byV, messages: []string{row, `~{"id":1}|` + sentBy("mysql", "d", `{"id":1,"v":"a"}`, "null"), `~{"id":1}|`}, want: table, isOneRun: true},
	})
}
