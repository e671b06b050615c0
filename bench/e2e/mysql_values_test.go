package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const followNewTables = "scan.binlog.newly-added-table.enabled: true"

func evolving() string { return "pipeline: {schema.change.behavior: EVOLVE}" }

// allTypesScript splits the script into the statements that define tables and those that fill them.
func (tr *trial) allTypesScript(database string) (defining, filling []string) {
	script, err := os.ReadFile("testdata/all-types.sql")
	tr.must(err)
	text := strings.ReplaceAll(regexp.MustCompile(`  -- .*`).ReplaceAllString(string(script), ""), "alltypes", database)
	if onMariaDB() {
		text, _, _ = strings.Cut(strings.NewReplacer(" SRID 4326", "", "ENUM('😀','🎉')", "ENUM('x','🎉')", "'😀', ' a'", "'x', ' a'").Replace(text), "CREATE TABLE functional_index")
	}
	for statement := range strings.SplitSeq(text, ";\n") {
		switch statement = strings.TrimSpace(statement); {
		case statement == "":
		case strings.Contains(statement, "INSERT INTO"):
			filling = append(filling, statement)
		case strings.HasPrefix(statement, "SET"), strings.HasPrefix(statement, "USE"):
			defining, filling = append(defining, statement), append(filling, statement)
		default:
			defining = append(defining, statement)
		}
	}
	return defining, filling
}

// Each table is read by a copy, from the binlog, and from the binlog under a definition that was parsed.
func TestAllTypes(t *testing.T) {
	t.Parallel()
	server := newTrialWithServer(t, "--default-time-zone=-03:00").server
	literals, err := os.ReadFile("testdata/all-types.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, metadata := range []string{"DEFAULT", "FULL"} {
		t.Run(metadata, func(t *testing.T) {
			tr := newTrialOn(t, server)
			tr.sql("SET GLOBAL binlog_row_metadata = " + metadata)
			tr.pipeline(settings{source: []string{followNewTables, `tables: ${db}_\w+.\.*`}, rest: evolving()})
			copied, logged, parsed := tr.database+"_copied", tr.database+"_logged", tr.database+"_parsed"
			defineCopied, fillCopied := tr.allTypesScript(copied)
			defineLogged, fillLogged := tr.allTypesScript(logged)
			defineParsed, fillParsed := tr.allTypesScript(parsed)
			tr.sql(slices.Concat(defineCopied, fillCopied, defineLogged)...)
			tr.catchUp()
			tr.sql(slices.Concat(fillLogged, defineParsed, fillParsed)...)
			if log := tr.catchUp().stderr.String(); strings.Contains(log, "msg=copying") {
				t.Errorf("a table was copied, so the binlog's values are not tested:\n%s", log)
			}
			for _, database := range []string{copied, logged, parsed} {
				tr.expectLiterals(database, string(literals))
			}
			if counted := tr.status().Tables[0]; counted.Table != copied+".all_types" || counted.ZeroDates < 6 {
				t.Errorf("the six zero dates are counted as %+v", counted)
			}
		})
	}
}

var repeated = regexp.MustCompile(`\{(\d+)×(.)\}`)

// wantedLiterals takes lines of a table, a column, its type and its values, where {3×a} is aaa. A line that starts
// with a release in brackets is for that release, and replaces an earlier one.
func (tr *trial) wantedLiterals(literals string) map[string]map[string]string {
	want := map[string]map[string]string{}
	for line := range strings.Lines(repeated.ReplaceAllStringFunc(literals, func(mark string) string {
		var count int
		var letter rune
		_, _ = fmt.Sscanf(mark, "{%d×%c}", &count, &letter)
		return strings.Repeat(string(letter), count)
	})) {
		if release, rest, isTagged := strings.Cut(line, "] "); isTagged && line[0] == '[' {
			if line = rest; !strings.HasPrefix(string(tr.server.Release), release[1:]) {
				continue
			}
		}
		cells := strings.SplitN(strings.TrimSpace(line), " ", 3)
		if want[cells[0]] == nil {
			want[cells[0]] = map[string]string{}
		}
		want[cells[0]][cells[1]] = cells[2]
	}
	return want
}

func (tr *trial) expectLiterals(database, literals string) {
	tr.Helper()
	for name, columns := range tr.wantedLiterals(literals) {
		table := tr.lake(database + "." + name)
		if len(table.Columns) != len(columns) {
			tr.Errorf("%s.%s has the columns %v, want %d", database, name, table.Columns, len(columns))
		}
		rows := make([][]json.RawMessage, len(table.Rows))
		for i, row := range table.Rows {
			tr.must(json.Unmarshal([]byte(row), &rows[i]))
		}
		for i, column := range table.Columns {
			got := table.Types[i] + ":"
			for _, row := range rows {
				got += " " + string(row[i])
			}
			if got != columns[column] {
				tr.Errorf("%s.%s %s\n got %.300s\nwant %.300s", database, name, column, got, columns[column])
			}
		}
	}
}

// Each column holds every character of the basic plane that its set has, and two beyond.
func TestEveryCharacterSet(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	charsets := strings.Split(tr.ask("SELECT GROUP_CONCAT(CHARACTER_SET_NAME) FROM information_schema.CHARACTER_SETS WHERE CHARACTER_SET_NAME <> 'binary'"), ",")
	if len(charsets) < 39 {
		t.Fatalf("the server lists only %v", charsets)
	}
	sample := []rune("😀𠀀")
	for r := rune(1); r < 0xfffd; r++ {
		if r < 0xd800 || r > 0xdfff {
			sample = append(sample, r)
		}
	}
	columns, values := "id INT PRIMARY KEY, label ENUM('да', 'нет') CHARSET koi8r", "1, 'нет'"
	for _, charset := range charsets {
		columns += fmt.Sprintf(", %s_ MEDIUMTEXT CHARSET %[1]s", charset)
		values += fmt.Sprintf(", REPLACE(CONVERT(CONVERT(@sample USING %s) USING utf8mb4), '?', '')", charset)
	}
	fill := func(table string) {
		tr.sql("SET sql_mode = ''", fmt.Sprintf("SET @sample = _utf8mb4 x'%x'", string(sample)), "INSERT INTO "+table+" VALUES ("+values+")")
	}
	tr.sql("CREATE TABLE copied ("+columns+") ROW_FORMAT = DYNAMIC", "CREATE TABLE logged LIKE copied")
	fill("copied")
	tr.catchUp()
	fill("logged")
	// The name is 名 in the session's character set.
	tr.sql("SET NAMES gbk", "ALTER TABLE logged ADD `\xc3\xfb` INT")
	tr.catchUp()
	tr.expectMirrored("copied", "logged")
}

// These are values that other tools have bent. Each is loaded before the start and after it.
func TestValuesThatOthersBend(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	cases := []struct {
		name, columns, values, types string
		want                         []string
	}{
		{"zones", "id INT PRIMARY KEY, ts TIMESTAMP NULL, dt DATETIME", "(1, '2024-03-01 02:00:00', '2024-03-01 02:00:00')",
			"int required, timestamptz, timestamp", []string{`[1,"2024-02-29 20:30:00","2024-03-01 02:00:00"]`}},
		{"unsigned_", "id BIGINT UNSIGNED PRIMARY KEY, a TINYINT UNSIGNED, b MEDIUMINT UNSIGNED, c INT UNSIGNED",
			"(1, 0, 0, 0), (9223372036854775808, 128, 8388608, 2147483648), (18446744073709551615, 255, 16777215, 4294967295)",
			"decimal(20, 0) required, int, int, long", []string{"[1,0,0,0]", "[9223372036854775808,128,8388608,2147483648]", "[18446744073709551615,255,16777215,4294967295]"}},
		{"json_", "id INT PRIMARY KEY, d JSON", `(1, '{"aaa":[1],"zz":2.0,"b":9007199254740995}')`,
			"int required, string", []string{`[1,"{\"b\": 9007199254740995, \"zz\": 2.0, \"aaa\": [1]}"]`}},
		{"null_", "id INT PRIMARY KEY, q INT NULL DEFAULT 7", "(1, NULL)", "int required, int", []string{"[1,null]"}},
		{"zeros", "id INT PRIMARY KEY, d DATETIME NOT NULL DEFAULT '0000-00-00 00:00:00'", "(1, DEFAULT), (2, '2021-00-15 00:00:00')",
			"int required, timestamp", []string{"[1,null]", "[2,null]"}},
		{"flags", "id INT PRIMARY KEY, b BOOLEAN", "(1, 1), (2, 5), (3, -128)", "int required, int", []string{"[1,1]", "[2,5]", "[3,-128]"}},
		{"spans", "id INT PRIMARY KEY, s TIME(3)", "(1, '01:02:03.5'), (2, '-838:59:59'), (3, '24:00:00'), (4, '-00:00:00.001')",
			"int required, string", []string{`[1,"01:02:03.500"]`, `[2,"-838:59:59"]`, `[3,"24:00"]`, `[4,"-00:00:00.001"]`}},
		{"keyless_spans", "s TIME", "('01:00'), ('25:00'), ('25:00')", "string", []string{`["01:00"]`, `["25:00"]`, `["25:00"]`}},
		{"zero_keys", "d DATE, at DATETIME, PRIMARY KEY (d, at)", "('2024-01-02', '2024-01-02 03:04:05'), ('0000-00-00', '2024-00-00 00:00:01'), ('0000-00-00', 0)",
			"string required, string required", []string{`["2024-01-02","2024-01-02T03:04:05"]`, `["0000-00-00","2024-00-00T00:00:01"]`, `["0000-00-00","0000-00-00T00:00"]`}},
	}
	if onMariaDB() {
		cases[2].want = []string{`[1,"{\"aaa\":[1],\"zz\":2.0,\"b\":9007199254740995}"]`} // it stores the text
	}
	for _, c := range cases {
		tr.sql("SET sql_mode = ''", "CREATE TABLE "+c.name+"1 ("+c.columns+")", "CREATE TABLE "+c.name+"2 ("+c.columns+")", "INSERT INTO "+c.name+"1 VALUES "+c.values)
	}
	tr.pipeline(settings{source: []string{"scan.incremental.snapshot.chunk.size: 1"}})
	tr.catchUp()
	for _, c := range cases {
		tr.sql("SET sql_mode = ''", "INSERT INTO "+c.name+"2 VALUES "+c.values)
	}
	expect := func() {
		t.Helper()
		tr.catchUp()
		for _, c := range cases {
			for _, table := range []string{c.name + "1", c.name + "2"} {
				if tr.expectRows(table, c.want...); strings.Join(tr.lake(table).Types, ", ") != c.types {
					t.Errorf("%s has the types %v, want %s", table, tr.lake(table).Types, c.types)
				}
			}
		}
	}
	expect()
	if counted := tr.tableStatus("zeros2").ZeroDates; counted != 2 {
		t.Errorf("two zero dates are counted as %d", counted)
	}
	// A column stays wide when it is defined anew, and when a new run finds the sink table.
	tr.sql("ALTER TABLE flags2 MODIFY b BOOLEAN COMMENT 'still wide'", "ALTER TABLE spans2 MODIFY s TIME(6)")
	expect()
	tr.reset()
	expect()
}

func TestCommentsReachTheSink(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.pipeline(settings{source: []string{"include-comments.enabled: true"}})
	tr.sql("CREATE TABLE t (id INT PRIMARY KEY COMMENT 'the key', a INT COMMENT 'old') COMMENT 'orders'")
	expect := func(table string, columns ...string) {
		t.Helper()
		tr.catchUp()
		if got := tr.lake("t"); got.Properties["comment"] != table || !slices.Equal(got.Comments, columns) {
			t.Errorf("the comments are %q and %q, want %q and %q", got.Properties["comment"], got.Comments, table, columns)
		}
	}
	expect("orders", "the key", "old")
	tr.sql("ALTER TABLE t MODIFY a INT COMMENT 'it''s 新', ADD b INT COMMENT 'added'", "ALTER TABLE t COMMENT 'all orders'")
	expect("all orders", "the key", "it's 新", "added")
}

func TestMariaDBsOwnColumnsAndTables(t *testing.T) {
	t.Parallel()
	if !onMariaDB() {
		t.Skip("task test:matrix runs this on MariaDB")
	}
	tr := newTrial(t)
	tr.pipeline(settings{source: []string{followNewTables, "scan.incremental.snapshot.chunk.size: 1"}, rest: evolving()})
	create := func(n string) {
		tr.sql("CREATE TABLE own"+n+" (id UUID PRIMARY KEY, a INET6, b INET4, packed BLOB COMPRESSED, word VARCHAR(300) COMPRESSED, hashed TEXT UNIQUE)",
			"CREATE TABLE versioned"+n+" (id INT PRIMARY KEY, v INT, hashed TEXT UNIQUE) WITH SYSTEM VERSIONING",
			"CREATE TABLE dated"+n+" (id INT PRIMARY KEY, s TIMESTAMP(6) AS ROW START, e TIMESTAMP(6) AS ROW END, PERIOD FOR SYSTEM_TIME (s, e)) WITH SYSTEM VERSIONING")
	}
	fill := func(n string) {
		tr.sql("INSERT INTO own"+n+` VALUES ('123e4567-e89b-12d3-a456-426655440000', '::ffff:1.2.3.4', '1.2.3.0', REPEAT('a', 200), REPEAT('é', 300), 'h'),
			('023e4567-e89b-42d3-a456-526655440001', '2001:db8::', '0.0.0.0', '', 'short', NULL), ('00000000-0000-0000-0000-000000000000', '::', NULL, NULL, '', NULL)`,
			"INSERT INTO versioned"+n+" (id, v) VALUES (1, 1), (2, 2), (3, 3)", "UPDATE versioned"+n+" SET v = 9 WHERE id = 1", "DELETE FROM versioned"+n+" WHERE id = 2",
			"SET system_versioning_alter_history = KEEP", "ALTER TABLE versioned"+n+" ADD w INT", "UPDATE versioned"+n+" SET w = 4", "DELETE HISTORY FROM versioned"+n,
			"INSERT INTO dated"+n+" (id) VALUES (1), (2)", "DELETE FROM dated"+n+" WHERE id = 1")
	}
	create("1")
	create("2")
	fill("1")
	tr.catchUp()
	create("3")
	tr.sql("SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10")
	defer tr.sql("SET GLOBAL log_bin_compress = OFF")
	fill("2")
	fill("3")
	// The table's character set is the database's of the time, which no row event tells.
	tr.sql("ALTER DATABASE CHARACTER SET cp1251", "CREATE TABLE inherited (id INT PRIMARY KEY, v TEXT)", "INSERT INTO inherited VALUES (1, 'да')", "ALTER DATABASE CHARACTER SET latin1",
		"SET binlog_alter_two_phase = ON", "ALTER TABLE inherited ADD w INT DEFAULT 3", "SET STATEMENT lock_wait_timeout = 9 FOR ALTER TABLE inherited ADD x INT")
	if log := tr.catchUp().stderr.String(); strings.Contains(log, "msg=copying") {
		t.Errorf("a table was copied, so the binlog's values are not tested:\n%s", log)
	}
	tr.expectMirrored("inherited")
	for _, n := range []string{"1", "2", "3"} {
		tr.expectMirrored("own"+n, "versioned"+n)
		tr.expectQuery("dated"+n, "SELECT id, s, e FROM ${db}.dated"+n)
	}
}
