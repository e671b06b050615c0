package postgres

import (
	"errors"
	"strings"
	"testing"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

func TestRowsFollowARetypeAtOnce(t *testing.T) {
	for _, c := range []struct{ from, to, old, fresh, want string }{
		{"INT", "BIGINT", "1", "5000000000", "1 5000000000"},
		{"BIGINT", "SMALLINT", "1", "2", "1 2"},
		{"FLOAT", "DOUBLE", "0.1", "0.1", "0.10000000149011612 0.1"},
		{"DECIMAL(4, 1)", "DECIMAL(6, 3)", `"1.5"`, `"1.125"`, "1.500 1.125"},
		{"VARCHAR(2)", "VARCHAR(4)", `"ab"`, `"abcd"`, "ab abcd"},
		{"CHAR(2)", "CHAR(4)", `"ab"`, `"abcd"`, "ab abcd"},
		{"DOUBLE", "STRING", "1e20", `"x"`, "1.0E20 x"},
		{"STRING", "BYTES", `"a"`, `"AA=="`, `\x61 \x00`},
		{"DATE", "TIMESTAMP(0)", `"2024-01-02"`, `"2024-01-02T03:04:05"`, "2024-01-02 00:00:00 2024-01-02 03:04:05"},
		{"BOOLEAN", "TINYINT", "true", "5", "1 5"},
		{"ARRAY<INT>", "ARRAY<BIGINT>", "[1]", "[5000000000]", "{1} {5000000000}"},
	} {
		t.Run(c.from+" to "+c.to, func(t *testing.T) {
			inBoth(t, func(f *fixture) {
				f.create("id INT; v "+c.from, "id")
				f.insert("1, " + c.old)
				f.must(f.change(schema.AlterColumnType, f.tableOf("id INT; v "+c.to, "id")))
				f.insert("2, " + c.fresh)
				f.expect("SELECT string_agg(v::text, ' ' ORDER BY id) FROM d.t", c.want)
			})
		})
	}
}

func TestARetypeThatWouldRoundIsRefused(t *testing.T) {
	inBoth(t, func(f *fixture) {
		f.create("id INT; v DECIMAL(5, 2)", "id")
		f.insert(`1, "1.25"`)
		err := f.change(schema.AlterColumnType, f.tableOf("id INT; v DECIMAL(5, 1)", "id"))
		f.expectIs(err, egress.ErrUnsupported)
		if !errors.As(err, new(*schema.MisfitError)) {
			f.Errorf("%v does not mark the value that it quotes", err)
		}
		f.insert(`2, "2.25"`)
		f.expectRows("(1,1.25)", "(2,2.25)")
		f.expectNoHelperTables()
	})
}

func TestValuesThatDoNotConvertStayInAKeptColumn(t *testing.T) {
	inBoth(t, func(f *fixture) {
		name := strings.Repeat("n", 62)
		f.create("id INT; "+name+" STRING", "id")
		f.insert(`1, "7"`, `2, "seven"`)
		f.must(f.apply(egress.Control{Change: schema.Change{Kind: schema.AlterColumnType, After: f.tableOf("id INT; "+name+" INT", "id"), Detail: schema.Detail{KeepsValues: true}}}))
		f.insert("3, 8")
		f.expectColumns("id integer, " + name + " integer, " + name[:58] + "_kept text")
		f.expectRows("(1,7,7)", "(2,,seven)", "(3,8,)")
	})
}

func TestAViewBlocksAChangeAndTheTableGoesOn(t *testing.T) {
	inBoth(t, func(f *fixture) {
		f.create("id INT; v INT", "id")
		f.insert("1, 1")
		f.sql("CREATE VIEW d.report AS SELECT * FROM d.t")
		for kind, after := range map[schema.ChangeKind]*schema.Table{
			schema.AlterColumnType: f.tableOf("id INT; v STRING", "id"), schema.DropColumn: f.tableOf("id INT", "id"), schema.DropTable: f.table,
		} {
			err := f.change(kind, after)
			f.expectFault(err, "d.report", "drop the view")
			if mayBeLeftOut := kind != schema.DropTable; errors.Is(err, egress.ErrUnsupported) != mayBeLeftOut {
				f.Errorf("TRY_EVOLVE would do the wrong thing after %s: %v", kind, err)
			}
		}
		f.insert("2, 2")
		f.expectRows("(1,1)", "(2,2)")
		f.expectNoHelperTables()

		f.sql("DROP VIEW d.report")
		f.must(f.change(schema.AlterColumnType, f.tableOf("id INT; v STRING", "id")))
		f.expectColumns("id integer, v text")
	})
}

func TestColumnsSwapNamesAndGetComments(t *testing.T) {
	inBoth(t, func(f *fixture) {
		f.table = f.tableOf("a INT; b STRING", "a")
		f.table.Comment = "it's"
		f.must(f.change(schema.CreateTable, f.table))
		f.insert(`1, "x"`)
		f.must(f.change(schema.RenameColumn, f.table.WithRenames([]schema.Rename{{From: "a", To: "b"}, {From: "b", To: "a"}})))
		commented := f.table.Clone()
		commented.Columns[0].Comment = `the key \ '; --`
		f.must(f.change(schema.AlterComment, commented))
		f.insert(`1, "y"`)
		f.expect("SELECT a, b, obj_description(tableoid), col_description(tableoid, 1) FROM d.t", `y|1|it's|the key \ '; --`)
	})
}

func TestNamesThatTheServerWouldCutOrHasTaken(t *testing.T) {
	long := strings.Repeat("é", 32)
	for _, id := range []schema.ID{{Schema: "d", Name: long}, {Schema: long, Name: "t"}, {Schema: "pg_d", Name: "t"}, {Name: "a\x00"}} {
		if Connector.CheckName(id) == nil {
			t.Errorf("%q is taken", id)
		}
	}
	inBoth(t, func(f *fixture) {
		f.expectFault(f.change(schema.CreateTable, f.tableOf(long+"a INT; "+long+"b INT")), "63 bytes", "transform rule")
		f.expectFault(f.change(schema.CreateTable, f.tableOf("xmin INT")), "system column")
		f.create("id INT", "id")
		f.expectIs(f.change(schema.AddColumn, f.tableOf("id INT; ctid INT", "id")), egress.ErrUnsupported)
		f.expectIs(f.change(schema.RenameColumn, f.tableOf(long+" INT", long)), egress.ErrUnsupported)

		twin := f.tableOf("id INT", "id")
		twin.ID.Namespace = "other"
		f.expectIs(f.change(schema.CreateTable, twin), egress.ErrCreatedTwice)
	})
}

func TestAChangeOfKeyWaitsForItsCopy(t *testing.T) {
	inBoth(t, func(f *fixture) {
		f.create("id INT; v INT", "id")
		f.insert("1, 5", "2, 5", "3, null", "4, 6")
		f.must(f.change(event.ChangeKey, f.tableOf("id INT; v INT", "v")))
		f.expectKey()
		f.reopen()
		f.copyAgain("1, 5", "null, 7")
		f.expectRows("(1,5)", "(,7)")
		f.expectKey("PRIMARY KEY (v)")
		f.expect("SELECT count(*) FROM pg_index WHERE indrelid = 'd.t'::regclass", "1")

		f.must(f.change(event.ChangeKey, f.tableOf("id INT; v INT")))
		f.copyAgain("1, 5", "1, 5")
		f.expectRows("(1,5)", "(1,5)")
	})
}

func TestARekeyReplacesTheRowsWithoutALabel(t *testing.T) {
	inBoth(t, func(f *fixture) {
		f.create("id INT; v INT", "id")
		f.insert("1, 1", "2, 2")
		f.must(f.apply(egress.Control{Change: schema.Change{Kind: event.AddSourceColumn, After: f.table.WithSourceColumn("source"), Detail: schema.Detail{Rekey: true}}}))
		f.must(f.apply(egress.Control{Change: schema.Change{Kind: event.CopyBegin}, CoversTable: true}))
		f.must(f.commit(event.Change{After: f.image("1, 3")}))
		f.expectRows("(1,3,d.t)", "(2,2,)")
		f.must(f.apply(egress.Control{Change: schema.Change{Kind: event.CopyEnd}, CoversTable: true}))
		f.expectRows("(1,3,d.t)")
		f.expectKey("PRIMARY KEY (id, source)")
	})
}

func TestWorkOnALargeTableIsAJob(t *testing.T) {
	f := newFixture(t, Connector)
	f.sink.jobBytes = 1
	f.create("id INT; v STRING", "id")
	f.insert(`1, "7"`, `2, "x"`)
	retype := egress.Control{Change: schema.Change{Kind: schema.AlterColumnType, Before: f.table, After: f.tableOf("id INT; v INT", "id")}}
	mark := f.nextMark()
	job, err := f.writer.Apply(f.Context(), mark, retype)
	f.must(err)
	if positions, _ := f.writer.(egress.PositionKeeper).Positions(f.Context()); job == nil || len(positions) > 0 {
		t.Fatalf("there is no Job, or its table is among the positions %v", positions)
	}
	f.expectIs(job(f.Context()), egress.ErrUnsupported)
	if job, err := f.writer.Apply(f.Context(), mark, retype); job != nil || err != nil {
		t.Fatalf("the refused change is tried again: %v", err)
	}

	f.must(f.commit(f.deleteOf(`2, "x"`)))
	f.must(f.apply(retype))
	f.insert("3, 3")
	f.expectColumns("id integer, v integer")
	f.expectRows("(1,7)", "(3,3)")
}

func TestATableThatDoesNotFitIsNotAdopted(t *testing.T) {
	for definition, words := range map[string]string{
		"TABLE d.t (id integer, v integer, PRIMARY KEY (v))":              "its key is (`v`), not (`id`)",
		"TABLE d.t (id integer, v money)":                                 "its column `v` is money, which does not hold INT",
		`TABLE d.t (id integer, "V" integer)`:                             "its column `V` is spelled `v`",
		"TABLE d.t (id integer, v integer, w integer NOT NULL)":           "is NOT NULL and has no default",
		"TABLE d.t AS SELECT 1 AS id":                                     "it lacks column `v` integer",
		"TABLE d.t AS SELECT 1 AS id, v FROM generate_series(1, 2) s (v)": "whose key is NULL or comes twice",
		"UNLOGGED TABLE d.t (id integer, v integer)":                      "SET LOGGED",
		"VIEW d.t AS SELECT 1 AS id, 2 AS v":                              "a view",
	} {
		t.Run(definition, func(t *testing.T) {
			f := newFixture(t, Connector)
			f.sql("CREATE SCHEMA d", "CREATE "+definition)
			f.expectFault(f.change(schema.CreateTable, f.tableOf("id INT; v INT", "id")), words)
			f.expect("SELECT count(*) FROM jetcdc.jetcdc_marks", "0")
		})
	}
}

func TestAnAdoptedTableKeepsItsRowsAndPartitions(t *testing.T) {
	f := newFixture(t, Connector)
	f.sql("CREATE SCHEMA d", "CREATE TABLE d.t (id bigint PRIMARY KEY, v integer) PARTITION BY HASH (id)",
		"CREATE TABLE d.t0 PARTITION OF d.t FOR VALUES WITH (MODULUS 2, REMAINDER 0)", "CREATE TABLE d.t1 PARTITION OF d.t FOR VALUES WITH (MODULUS 2, REMAINDER 1)",
		"INSERT INTO d.t VALUES (1, 0), (5000000000, 0)")
	f.create("id INT; v INT", "id")
	f.insert("2, 1", "3, 1", "4, 1")
	f.copyAgain("1, 2", "3, 2")
	f.expectRows("(1,2)", "(3,2)", "(5000000000,0)")
	if version, rows, _ := f.audited(); !version.Adopted || len(rows) != 3 {
		t.Errorf("verify reads %d rows of %+v", len(rows), version)
	}
}

func TestALongNameIsNotTakenForTheTableThatItWouldBeCutTo(t *testing.T) {
	inBoth(t, func(f *fixture) {
		table := f.tableOf("id INT", "id")
		table.ID.Name = strings.Repeat("n", 63)
		f.must(f.change(schema.CreateTable, table))
		longer := table.Clone()
		longer.ID.Name += "n"
		f.expectFault(f.change(schema.CreateTable, longer), "63 bytes")
	})
}

func TestARetypeNeverNarrowsAColumnOfTheUsers(t *testing.T) {
	for _, c := range []struct{ sql, from, to, adopted string }{
		{"numeric", "DECIMAL(10, 2)", "DECIMAL(12, 2)", "1.2345"},
		{"numeric", "DECIMAL(10, 2)", "DECIMAL(12, 3)", "1.2345"},
		{"numeric", "INT", "BIGINT", "1.5"},
		{"numeric", "INT", "DECIMAL(12, 2)", "1.2345"},
		{"numeric(60,4)", "DECIMAL(10, 2)", "DECIMAL(12, 2)", "1.2345"},
	} {
		t.Run(c.sql+" from "+c.from+" to "+c.to, func(t *testing.T) {
			f := newFixture(t, Connector)
			f.sql("CREATE SCHEMA d", "CREATE TABLE d.t (v "+c.sql+")", "INSERT INTO d.t VALUES ("+c.adopted+")")
			f.create("v " + c.from)
			f.insert("7")
			f.must(f.change(schema.AlterColumnType, f.tableOf("v "+c.to)))
			f.must(f.commit(f.deleteOf("7")))
			f.expectRows("(" + c.adopted + ")")
			f.expectColumns("v " + c.sql)
		})
	}
}

func TestACharThatBecomesAVarcharKeepsItsSpaces(t *testing.T) {
	inBoth(t, func(f *fixture) {
		f.create("id INT; v CHAR(3)", "id")
		f.insert(`1, "a"`)
		f.must(f.change(schema.AlterColumnType, f.tableOf("id INT; v VARCHAR(3)", "id")))
		f.insert(`2, "b "`)
		f.expectRows("(1,a)", `(2,"b ")`)
	})
}
