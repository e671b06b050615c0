package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// typeCase gives a column type, its Iceberg type, and values as SQL with what PyIceberg must read.
type typeCase struct {
	column, iceberg string
	values          []string
}

var typeCases = []typeCase{
	{"BOOLEAN", "boolean", []string{"TRUE", "1", "0", "0"}},
	{"TINYINT", "int", []string{"-128", "-128", "127", "127"}},
	{"TINYINT(1) UNSIGNED", "int", []string{"255", "255"}},
	{"SMALLINT UNSIGNED", "int", []string{"65535", "65535"}},
	{"MEDIUMINT", "int", []string{"-8388608", "-8388608"}},
	{"MEDIUMINT UNSIGNED", "int", []string{"16777215", "16777215"}},
	{"INT(6) ZEROFILL", "long", []string{"4294967295", "4294967295", "42", "42"}},
	{"BIGINT", "long", []string{"-9223372036854775808", "-9223372036854775808"}},
	{"BIGINT UNSIGNED", "decimal(20, 0)", []string{"18446744073709551615", "18446744073709551615", "9223372036854775808", "9223372036854775808"}},
	{"YEAR", "int", []string{"2155", "2155", "0", "0"}},
	{"DECIMAL(10,2)", "decimal(10, 2)", []string{"-99999999.99", `"-99999999.99"`, "-0.05", `"-0.05"`}},
	{"DECIMAL(8,2) ZEROFILL", "decimal(8, 2)", []string{"3.5", `"3.50"`}},
	{"DECIMAL(38,0)", "decimal(38, 0)", []string{"-" + strings.Repeat("9", 38), "-" + strings.Repeat("9", 38)}},
	{"DECIMAL(65,30)", "string", []string{"0.000000000000000000000000000001", `"0.000000000000000000000000000001"`, "-1", `"-1.` + strings.Repeat("0", 30) + `"`}},
	{"FLOAT", "float", []string{"16777217", "16777216.0", "0.1", "0.10000000149011612"}},
	{"FLOAT(7,3)", "double", []string{"1.1", "1.1"}},
	{"DOUBLE", "double", []string{"-1.7976931348623157e308", "-1.7976931348623157e+308", "4.9e-324", "5e-324"}},
	{"BIT(1)", "boolean", []string{"1", "1"}},
	{"BIT(12)", "binary", []string{"b'101000000001'", `"0a01"`}},
	{"BIT(64)", "binary", []string{"18446744073709551615", `"ffffffffffffffff"`}},
	{`ENUM('a','b,c','it''s','中','back\\slash')`, "string", []string{"'b,c'", `"b,c"`, "3", `"it's"`, "'nope'", `""`, "5", `"back\\slash"`}},
	{"ENUM('é','ü') CHARACTER SET latin1", "string", []string{"2", `"ü"`}},
	{"SET('x','y','z')", "string", []string{"'z,x'", `"x,z"`, "''", `""`}},
	{"CHAR(10)", "string", []string{"' ab  '", `" ab"`}},
	{"CHAR(255)", "string", []string{"'long 😀'", `"long 😀"`}},
	{"VARCHAR(300)", "string", []string{"'trail  '", `"trail  "`, "''", `""`}},
	{"VARCHAR(20) CHARACTER SET latin1", "string", []string{"'é€'", `"é€"`, "_latin1 x'81'", "\"\u0081\""}},
	{"TINYTEXT CHARACTER SET utf8mb3", "string", []string{"'中'", `"中"`}},
	{"BINARY(4)", "binary", []string{"x'6100'", `"61000000"`, "x'ff202020'", `"ff202020"`}},
	{"VARBINARY(10)", "binary", []string{"x'610000'", `"610000"`, "''", `""`}},
	{"MEDIUMBLOB", "binary", []string{"x'ff00'", `"ff00"`}},
	{"DATE", "date", []string{"'1000-01-01'", `"1000-01-01"`, "'0000-00-00'", "null", "'2024-02-31'", "null", "'9999-12-31'", `"9999-12-31"`}},
	{"TIME", "time", []string{"'00:00:00'", `"00:00:00"`, "'23:59:59'", `"23:59:59"`}},
	{"TIME(3)", "time", []string{"'01:02:03.004'", `"01:02:03.004000"`}},
	{"DATETIME", "timestamp", []string{"'2024-03-10 02:30:00'", `"2024-03-10 02:30:00"`, "'2021-00-15 00:00:00'", "null"}},
	{"DATETIME(6)", "timestamp", []string{"'0001-01-01 00:00:00.000001'", `"0001-01-01 00:00:00.000001"`, "'1969-12-31 23:59:59.999'", `"1969-12-31 23:59:59.999000"`}},
	{"TIMESTAMP(6) NULL", "timestamptz", []string{"'2024-03-01 02:00:00.0001'", `"2024-02-29 20:30:00.000100"`, "0", "null"}},
	{"JSON", "string", []string{
		`'{"aaa":[1],"zz":2.0,"b":9007199254740995}'`, `"{\"b\": 9007199254740995, \"zz\": 2.0, \"aaa\": [1]}"`,
		`'["<é>&\\u2028, :", "\\\\u0041\\n\\u0001\\"", 1e20, null]'`, `"[\"<é>&` + "\u2028" + `, :\", \"\\\\u0041\\n\\u0001\\\"\", 1e20, null]"`,
		`JSON_OBJECT('d', 1.50, 't', TIME'-01:02:03', 'x', x'cafe')`, `"{\"d\": 1.50, \"t\": \"-01:02:03.000000\", \"x\": \"base64:type15:yv4=\"}"`,
		"'null'", `"null"`,
	}},
	{"JSON", "string", []string{"JSON_ARRAY(CAST(REPEAT('aaa', 20) AS BINARY))", `"[\"base64:type15:` + strings.Repeat("YWFh", 19) + `\\nYWFh\"]"`}},
	{"INT DEFAULT 7 INVISIBLE", "int", []string{"DEFAULT", "7"}},
	{"BIGINT AS (id * 0 + 2) VIRTUAL", "long", []string{"DEFAULT", "2", "DEFAULT", "2", "DEFAULT", "2", "DEFAULT", "2"}},
}

// Each value is read three ways: by a copy, from the binlog, and from the binlog under a definition that was parsed.
func TestValuesAreTheSameOnEveryPath(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	const rows = 4
	typeCases := slices.Clone(typeCases)
	if onMariaDB() {
		typeCases = slices.DeleteFunc(typeCases, func(c typeCase) bool { return c.column == "JSON" }) // it is only text there
	}
	columns, names, types := []string{"id INT PRIMARY KEY"}, []string{"id"}, []string{"int required"}
	var inserted, want []string
	for i, c := range typeCases {
		names, types = append(names, fmt.Sprint("c", i)), append(types, c.iceberg)
		columns = append(columns, names[i+1]+" "+c.column)
	}
	for row := range rows {
		given, read := []string{fmt.Sprint(row)}, []string{fmt.Sprint(row)}
		for _, c := range typeCases {
			values := slices.Concat(c.values, slices.Repeat([]string{"NULL", "null"}, rows))
			given, read = append(given, values[2*row]), append(read, values[2*row+1])
		}
		inserted, want = append(inserted, "("+strings.Join(given, ", ")+")"), append(want, "["+strings.Join(read, ",")+"]")
	}
	create := func(table string) { tr.sql("CREATE TABLE " + table + " (" + strings.Join(columns, ", ") + ")") }
	fill := func(table string) {
		tr.sql("SET sql_mode = 'ALLOW_INVALID_DATES'", "INSERT INTO "+table+" ("+strings.Join(names, ", ")+") VALUES "+strings.Join(inserted, ", "))
	}
	tr.pipeline(settings{source: []string{"scan.binlog.newly-added-table.enabled: true"}})
	create("copied")
	create("logged")
	fill("copied")
	tr.catchUp()
	create("parsed")
	fill("logged")
	fill("parsed")
	tr.catchUp()
	for _, table := range []string{"copied", "logged", "parsed"} {
		got := tr.lake(table)
		if !slices.Equal(got.Types, types) || !slices.Equal(got.Rows, want) {
			t.Errorf("%s has the types and rows\n%v\n%s\nwant\n%v\n%s", table, got.Types, strings.Join(got.Rows, "\n"), types, strings.Join(want, "\n"))
		}
	}
}

// With one row a chunk, every key becomes a cursor. After a restart, every key is found in the rebuilt index.
func TestKeysOfEveryKind(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	keys := []struct{ column, values string }{
		{"BIGINT UNSIGNED", "(1), (9223372036854775808), (18446744073709551615)"},
		{"VARCHAR(9)", `('a'), ('B'), ('é1'), ('it''s'), ('\\'), (''), ('z')`},
		{"VARCHAR(9) COLLATE latin1_german2_ci", "('ä'), ('af'), ('ad'), ('Z')"},
		{"VARCHAR(9) COLLATE utf8mb4_bin", "('a'), ('A'), ('😀')"},
		{"BINARY(2)", "(x'00'), (x'0001'), (x'ff')"},
		{"DECIMAL(30,10)", "(-1.5), (0.0000000001), (12345678901234567890.0000000001), (12345678901234567890.0000000002)"},
		{"DOUBLE", "(-1e300), (0.1), (0.30000000000000004)"},
		{"ENUM('z','a','m')", "('a'), ('m'), ('z')"},
		{"BIT(16)", "(1), (256), (65535)"},
		{"TIMESTAMP(6)", "('2024-01-01 00:00:00.000001'), ('2024-01-01 00:00:00.000002'), ('2024-01-01 04:00:00')"},
		{"DATE", "('1000-01-01'), ('2024-02-29')"},
		{"TIME(3)", "('00:00:00'), ('00:00:00.001'), ('12:00:00')"},
	}
	var tables []string
	for i, key := range keys {
		tables = append(tables, fmt.Sprint("k", i))
		tr.sql(fmt.Sprintf("CREATE TABLE k%d (k %s PRIMARY KEY, v INT)", i, key.column), fmt.Sprintf("INSERT INTO k%d (k) VALUES %s", i, key.values))
	}
	tables = append(tables, "odd 名字")
	tr.sql("CREATE TABLE `odd 名字` (`a.b` INT, `x``y z` INT, v INT, PRIMARY KEY (`x``y z` DESC, `a.b`))", "INSERT INTO `odd 名字` VALUES (1, 1, 0), (2, 1, 0), (1, 2, 0)")
	tr.pipeline(settings{source: []string{"scan.incremental.snapshot.chunk.size: 1"}})
	tr.catchUp()
	tr.expectMirrored(tables...)
	for _, table := range tables {
		tr.sql("UPDATE `"+table+"` SET v = 1", "DELETE FROM `"+table+"` LIMIT 1")
	}
	tr.catchUp()
	tr.expectMirrored(tables...)
}
