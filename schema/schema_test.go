package schema

import (
	"math"
	"strings"
	"testing"
)

func mustType(t *testing.T, text string) Type {
	t.Helper()
	parsed, err := ParseType(text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestTypeSpellings(t *testing.T) {
	for text, want := range map[string]string{
		"integer not null": "INT NOT NULL", "VARCHAR": "STRING", "varchar(9)": "VARCHAR(9)", "DECIMAL": "DECIMAL(10, 0)",
		"TIMESTAMP(3) WITH LOCAL TIME ZONE": "TIMESTAMP_LTZ(3)", "timestamp with time zone": "TIMESTAMP(6) WITH TIME ZONE",
		"MAP<INT NOT NULL,ARRAY<BYTES>>": "MAP<INT NOT NULL, ARRAY<BYTES>>", "ROW<a INT, `b``, c` TIME>": "ROW<`a` INT, `b``, c` TIME(0)>",
	} {
		if got := mustType(t, text); got.String() != want || !mustType(t, want).Equal(got) {
			t.Errorf("%s is spelled %s, want %s", text, got, want)
		}
	}
	for _, text := range []string{"", "INT(3)", "DECIMAL(39)", "DECIMAL(5,6)", "MAP<INT>", "ARRAY<INT", "ROW<>", "INT INT", strings.Repeat("ARRAY<", 5000) + "INT"} {
		if parsed, err := ParseType(text); err == nil {
			t.Errorf("%.30q was read as %s", text, parsed)
		}
	}
}

func TestValuesPrintAsInFlink(t *testing.T) {
	for _, c := range [][3]string{
		{"DOUBLE", "8", "8.0"}, {"DOUBLE", "1e7", "1.0E7"}, {"DOUBLE", "-0.00012", "-1.2E-4"}, {"FLOAT", "7.7", "7.7"}, {"DOUBLE", "-Infinity", "-Infinity"},
		{"DECIMAL(38,2)", "-123456789012345678901234567890.1", "-123456789012345678901234567890.10"}, {"BIGINT", "1e3", "1000"},
		{"TIME", "01:02:00", "01:02"}, {"TIME", "01:02:03.5", "01:02:03.500"}, {"DATE", "0001-01-01", "0001-01-01"},
		{"TIMESTAMP", "1969-12-31 23:59:59.0000015", "1969-12-31T23:59:59.000001500"},
		{"TIMESTAMP_LTZ", "2024-01-01T08:00:00+08:00", "2024-01-01T00:00"},
		{"TIMESTAMP WITH TIME ZONE", "2024-01-01T08:00:01-03:30", "2024-01-01T08:00:01-03:30"},
		{"BYTES", "/wA=", "/wA="}, {"VARIANT", `{"a": [1, 2.50]}`, `{"a":[1,2.50]}`},
	} {
		kind := mustType(t, c[0])
		if value, err := Parse(kind, c[1]); err != nil || Format(kind, value) != c[2] {
			t.Errorf("%s %s prints as %s, want %s (%v)", c[0], c[1], Format(kind, value), c[2], err)
		}
	}
	for _, c := range [][2]string{
		{"TINYINT", "128"}, {"INT", "1.5"}, {"DECIMAL(4,2)", "100"}, {"DECIMAL(4,2)", "0.001"}, {"DECIMAL(4,2)", "1e999999999"},
		{"DATE", "2023-02-29"}, {"TIME", "24:00:00"}, {"TIMESTAMP", "2024-01-01T00:00:00Z"}, {"FLOAT", "1e39"},
	} {
		if _, err := Parse(mustType(t, c[0]), c[1]); err == nil {
			t.Errorf("%s was taken as a %s", c[1], c[0])
		}
	}
	if got := Format(Type{Kind: Double}, FloatValue(math.Copysign(0, -1))); got != "-0.0" {
		t.Errorf("negative zero prints as %s", got)
	}
}

func TestSelectors(t *testing.T) {
	for _, c := range []struct {
		selector, id   string
		byParts, whole bool
	}{
		{`db.t`, "db.t", true, true},
		{`db.t`, "DB.T", true, false},
		{`db.t`, "db.t1", false, false},
		{`db.\.*`, "db.anything", true, true},
		{`db\.*`, "db.t", false, true},
		{`\.*.\.*`, "topic", true, false},
		{`other.t`, "t", false, false},
		{`db.t`, "ns.db.t", false, false},
		{`a.b, db.t_\d{1,2},`, "db.t_12", true, true},
		{`db.(x|t)`, "db.t", true, true},
		{`db.(?!tmp)\.*`, "db.tmp1", false, false},
	} {
		id, _ := ParseID(c.id)
		selector, err := ParseSelector(c.selector)
		if err != nil {
			t.Fatal(err)
		}
		pattern, err := ParsePattern(c.selector)
		if err != nil {
			t.Fatal(err)
		}
		if selector.Match(id) != c.byParts || (pattern.Match(id) != nil) != c.whole {
			t.Errorf("%s on %s: by parts %t, whole %v", c.selector, c.id, selector.Match(id), pattern.Match(id))
		}
	}
	for _, text := range []string{"", "db.", "a.b.c.d", "db.*", "db.a)(b"} {
		if _, err := ParseSelector(text); err == nil {
			t.Errorf("%q was taken as a selector", text)
		}
	}
}
