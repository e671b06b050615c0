package postgres

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

const everyType = "id INT; b BOOLEAN; i8 TINYINT; i64 BIGINT; f FLOAT; d DOUBLE; n DECIMAL(38, 10); c CHAR(3); s VARCHAR(20); x BYTES; day DATE; " +
	"clock TIME(6); wall TIMESTAMP(6); instant TIMESTAMP_LTZ(6); ints ARRAY<SMALLINT>; texts ARRAY<STRING>; blobs ARRAY<BYTES>; grid ARRAY<ARRAY<INT>>; " +
	"m MAP<STRING, INT>; r ROW<a INT, b STRING>; v VARIANT"

var everyValue = []string{
	`1, true, -128, -9223372036854775808, 0.1, 5e-324, "-9999999999999999999999999999.9999999999", "a", "\\N\t'\"\r\n\\. 😀 ", "AP8=", "0001-01-01",
		"23:59:59.999999", "9999-12-31T23:59:59.999999", "1969-12-31T23:59:59.5Z", [1, null], ["NULL", null, "", "a,\"b\\}"], ["AA=="], [[1], [2, 3]],
		{"z": 1, "a": null}, {"a": 1, "b": "x"}, {"k":1e2,"k":"\u0000"}`,
	`2, false, 0, 0, "NaN", "-Infinity", "0", "", "", "", "0000-02-29", "00:00:00", "0000-01-01T00:00:00", "2024-02-29T00:00:00Z", [], [], [], [], {}, {}, "text"`,
	"3" + strings.Repeat(", null", 20),
}

func (f *fixture) expectAudited(images ...string) {
	f.Helper()
	_, rows, _ := f.audited()
	if len(rows) != len(images) {
		f.Fatalf("the table has %d rows, want %d", len(rows), len(images))
	}
	for _, row := range rows {
		for i, want := range f.image(images[row[0].Int()-1]) {
			if column := f.table.Columns[i]; !row[i].Identical(want) {
				f.Errorf("column %s reads %s, want %s", column.Name, schema.Format(column.Type, row[i]), schema.Format(column.Type, want))
			}
		}
	}
}

func TestEveryTypeComesBackAsItWas(t *testing.T) {
	const times = "day date, clock time without time zone, wall timestamp without time zone, instant timestamp with time zone, "
	for _, c := range []struct {
		connector         egress.Connector
		strategy, columns string
	}{
		{Connector, "", "id integer, b boolean, i8 smallint, i64 bigint, f real, d double precision, n numeric(38,10), c text, s text, x bytea, " + times +
			"ints smallint[], texts text[], blobs bytea[], grid json, m json, r json, v json"},
		{Hologres, "STANDARD", "id integer, b boolean, i8 smallint, i64 bigint, f real, d double precision, n numeric(38,10), c character(3), s character varying(20), x bytea, " + times +
			"ints integer[], texts text[], blobs json, grid json, m json, r json, v json"},
		{Hologres, "BROADEN", "id bigint, b boolean, i8 bigint, i64 bigint, f double precision, d double precision, n numeric(38,10), c text, s text, x bytea, " + times +
			"ints bigint[], texts text[], blobs json, grid json, m json, r json, v json"},
		{Hologres, "ONLY_BIGINT_OR_TEXT", "id bigint, b text, i8 bigint, i64 bigint, f text, d text, n text, c text, s text, x text, day text, clock text, wall text, instant text, " +
			"ints bigint[], texts text[], blobs text, grid text, m text, r text, v text"},
	} {
		for name, key := range map[string][]string{"keyed": {"id"}, "keyless": nil} {
			t.Run(c.connector.Type+c.strategy+"/"+name, func(t *testing.T) {
				var settings []string
				if c.strategy != "" {
					settings = []string{strategyKey, c.strategy}
				}
				f := newFixture(t, c.connector, settings...)
				f.create(everyType, key...)
				f.expectColumns(c.columns)
				f.insert(everyValue...)
				f.expectAudited(everyValue...)

				// A rewrite reads each value and writes it back.
				f.keepRows()
				f.must(f.change(schema.AlterColumnType, f.tableOf(strings.Replace(everyType, "id INT", "id DECIMAL(10, 0)", 1), key...)))
				f.expectAudited(everyValue...)
				f.must(f.commit(f.deleteOf(everyValue[0]), f.deleteOf(everyValue[1]), f.deleteOf(everyValue[2])))
				f.expectRows()
				f.expect("SELECT count(*) FROM jetcdc.jetcdc_eras", "0")
			})
		}
	}
}

func TestTheServerHoldsTheValuesThemselves(t *testing.T) {
	f := newFixture(t, Connector)
	f.create(everyType, "id")
	f.insert(everyValue...)
	f.expect(`SELECT n, s = E'\\N\t''"\r\n\\. 😀 ', x, day, clock, wall, instant, ints, texts[1], texts[2] IS NULL, texts[4], grid, m, r, v FROM d.t WHERE id < 3 ORDER BY id`,
		`-9999999999999999999999999999.9999999999|t|\x00ff|0001-01-01|23:59:59.999999|9999-12-31 23:59:59.999999|1969-12-31 23:59:59.5+00|{1,NULL}|NULL|t|a,"b\}|[[1],[2,3]]|{"z":1,"a":null}|{"a":1,"b":"x"}|{"k":1e2,"k":"\u0000"}`,
		`0.0000000000|f|\x|0001-02-29 BC|00:00:00|0001-01-01 00:00:00 BC|2024-02-29 00:00:00+00|{}||t||[]|{}|{"a":null,"b":null}|"text"`)
}

func TestTheEndsOfTheServersRanges(t *testing.T) {
	f := newFixture(t, Connector)
	f.create("day DATE; clock TIME(6); wall TIMESTAMP(6)")
	first := []schema.Value{schema.DateValue(time.Unix(firstMoment, 0).UTC()), schema.IntValue(0), schema.UnixValue(firstMoment, 0, 0)}
	last := []schema.Value{schema.DateValue(time.Unix(endOfDates-1, 0).UTC()), schema.IntValue(int64(24 * time.Hour)), schema.UnixValue(endOfMoments-1, 999_999_000, 0)}
	f.must(f.commit(event.Change{After: first}, event.Change{After: last}))
	f.expectRows(`("4714-11-24 BC",00:00:00,"4714-11-24 00:00:00 BC")`, `(5874897-12-31,24:00:00,"294276-12-31 23:59:59.999999")`)
	_, rows, _ := f.audited()
	if !schema.ItemsValue(rows[0]).Identical(schema.ItemsValue(first)) || !schema.ItemsValue(rows[1]).Identical(schema.ItemsValue(last)) {
		t.Errorf("the rows read %v", rows)
	}
}

func TestValuesThatNoColumnHoldsAreDirty(t *testing.T) {
	items := func(values ...schema.Value) schema.Value { return schema.ItemsValue(values) }
	for _, c := range []struct {
		spelling string
		value    schema.Value
		want     error
	}{
		{"STRING", schema.TextValue("a\x00b"), errNUL},
		{"STRING", schema.TextValue("\xff"), errNotUTF8},
		{"ARRAY<STRING>", items(schema.TextValue("\x00")), errNUL},
		{"MAP<STRING, INT>", items(schema.Null, schema.IntValue(1)), errNullMapKey},
		{"TIMESTAMP(9)", schema.UnixValue(86399, 999_999_600, 0), errFinerThanMicros},
		{"TIMESTAMP_LTZ(3)", schema.UnixValue(0, 1, 0), errFinerThanMicros},
		{"TIME(9)", schema.IntValue(1), errFinerThanMicros},
		{"TIME(0)", schema.IntValue(int64(25 * time.Hour)), errOutOfRange},
		{"TIME(0)", schema.IntValue(-1000), errOutOfRange},
		{"DATE", schema.IntValue(math.MaxInt32), errOutOfRange},
		{"TIMESTAMP(0)", schema.UnixValue(firstMoment-1, 0, 0), errOutOfRange},
		{"TIMESTAMP(0)", schema.UnixValue(endOfMoments, 0, 0), errOutOfRange},
	} {
		stored, err := schema.ParseType(c.spelling)
		if err != nil {
			t.Fatal(err)
		}
		if err := Connector.CheckValues(stored)(c.value); !errors.Is(err, c.want) {
			t.Errorf("%s: schema-evolve is told %v, want %v", c.spelling, err, c.want)
		}
		target, err := newColumn("c", stored, postgresType(stored))
		if err == nil {
			_, err = row(nil).addValue(&target, c.value)
		}
		if !errors.Is(err, c.want) {
			t.Errorf("%s: the sink says %v, want %v", c.spelling, err, c.want)
		}
	}
}

// The server would take most of these values without an error.
func TestAColumnOfTheUsersNeverCutsOrRounds(t *testing.T) {
	for _, c := range []struct{ sql, stored, fitting, printed, misfit, words string }{
		{"varchar(3)", "STRING", `"日本語"`, "日本語", `"abcd"`, "widen that column"},
		{"varchar(3)", "STRING", `"ab "`, "ab ", `"abc  "`, "widen that column"},
		{"d.short", "STRING", `"abc"`, "abc", `"abcd"`, "widen that column"},
		{"varchar(3)[]", "ARRAY<STRING>", `["abc"]`, "{abc}", `["abc "]`, "widen that column"},
		{"char(3)", "STRING", `"a"`, "a  ", `"a "`, "ends in a space"},
		{"smallint", "BIGINT", "32767", "32767", "32768", "widen that column"},
		{"integer", "DECIMAL(10, 2)", `"7.00"`, "7", `"7.50"`, "widen that column"},
		{"numeric(5,1)", "DECIMAL(10, 2)", `"1234.50"`, "1234.5", `"1.25"`, "widen that column"},
		{"numeric(5,1)", "BIGINT", "9999", "9999.0", "10000", "widen that column"},
		{"numeric(60,1)", "DECIMAL(38, 2)", `"1.50"`, "1.5", `"1.55"`, "widen that column"},
		{"boolean", "TINYINT", "1", "t", "2", "widen that column"},
		{"real", "DOUBLE", "0.5", "0.5", "0.1", "widen that column"},
		{"timestamp(0)", "TIMESTAMP(6)", `"2024-01-01T23:59:59"`, "2024-01-01 23:59:59", `"2024-01-01T23:59:59.6"`, "widen that column"},
		{"time(3)", "TIME(6)", `"01:02:03.004"`, "01:02:03.004", `"01:02:03.0045"`, "widen that column"},
		{"uuid", "STRING", `"0a0b0c0d-0000-4000-8000-000000000000"`, "0a0b0c0d-0000-4000-8000-000000000000", `"0A0B0C0D000040008000000000000000"`, "not a UUID"},
		{"jsonb", "STRING", `"{\"b\":1,\"a\":2}"`, `{"a": 2, "b": 1}`, `"[\"\\u0000\"]"`, `\u0000`},
		{"jsonb", "VARIANT", `[1]`, `[1]`, `{"a":1,"a":2}`, "a key twice"},
		{"json", "STRING", `"[1]"`, `[1]`, `"[1"`, "not JSON"},
	} {
		t.Run(c.sql+" for "+c.stored, func(t *testing.T) {
			f := newFixture(t, Connector)
			f.sql("CREATE SCHEMA d", "CREATE DOMAIN d.short AS varchar(3)", "CREATE TABLE d.t (id integer PRIMARY KEY, v "+c.sql+")")
			f.create("id INT; v "+c.stored, "id")
			f.must(f.write(f.insertOf("1, " + c.fitting)))
			err := f.write(f.updateOf("1, "+c.fitting, "2, "+c.misfit))
			f.expectFault(err, "`v`", c.words)
			if !errors.As(err, new(*egress.DirtyError)) {
				t.Errorf("%v is not dirty", err)
			}
			// The change has had no effect, so the stage may go on without it.
			f.must(f.commit())
			f.expect("SELECT id, v FROM d.t", "1|"+c.printed)
		})
	}
}

func TestVerifyTakesJSONBInAnySpelling(t *testing.T) {
	f := newFixture(t, Connector)
	f.sql("CREATE SCHEMA d", "CREATE TABLE d.t (v jsonb)")
	f.create("v STRING")
	sent, respelled := `"{\"bb\":1e2,\"a\":[\"\\u00e9\"]}"`, `"{\"a\": [\"é\"], \"bb\": 100}"`
	f.insert(sent, sent, sent)
	version, rows, _ := f.audited()
	stored := version.Respell(0, rows[0][0])
	if !stored.Identical(version.Respell(0, f.image(sent)[0])) || stored.Identical(version.Respell(0, schema.TextValue(`{"a":["é"],"bb":101}`))) {
		t.Errorf("the stored value is spelled %s", stored.Text())
	}
	f.must(f.commit(f.deleteOf(sent), f.deleteOf(respelled)))
	f.expect("SELECT count(*) FROM d.t", "1")
}
