package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/egress/sinktest"
	"github.com/jetcdc/jetcdc/internal/option"
	"github.com/jetcdc/jetcdc/schema"
)

func TestTheStandInRefusesWhatHologresDoes(t *testing.T) {
	f := newFixture(t, Hologres)
	f.create("id INT; v INT", "id")
	for words, statements := range map[string][]string{
		"cannot share a transaction": {"BEGIN", "DELETE FROM d.t", "ALTER TABLE d.t ADD COLUMN w integer"},
		"only become longer text":    {"ALTER TABLE d.t ALTER COLUMN v TYPE bigint"},
		"cannot be altered":          {"ALTER TABLE d.t DROP CONSTRAINT t_pkey"},
		"is nullable":                {"ALTER TABLE d.t ADD COLUMN w integer DEFAULT 1"},
		"not enabled":                {"ALTER TABLE d.t DROP COLUMN v"},
		"of that type":               {"CREATE TABLE d.u (id numeric(20,0), PRIMARY KEY (id))"},
		"creates its table":          {"CALL set_table_property('d.t', 'orientation', 'row')"},
		"not supported":              {"DELETE FROM d.t WHERE ctid = '(0,1)'"},
	} {
		conn, err := f.sink.connect(f.Context())
		f.must(err)
		f.expectWords(conn.exec(f.Context(), statements...), words)
		conn.close()
	}
	plain, err := f.sink.server.Connect(f.Context(), nil)
	f.must(err)
	conn := &connection{f.sink, plain}
	defer conn.close()
	f.expectWords(conn.exec(f.Context(), "BEGIN", "DELETE FROM d.t"), "would commit alone")
	standIn.TakeRefusals()
}

func TestAlibabasOptions(t *testing.T) {
	place := []string{"endpoint", "127.0.0.1:80", "dbname", "shop@warehouse", "username", "id", "password", "secret"}
	sink, err := configure(Hologres, slices.Concat(place, []string{
		"mutateType", "insertOrReplace", "sink.delete-strategy", "DELETE_ROW_ON_PK", "jdbcwritebatchsize", "512", "jdbcRetryCount", "3",
		"createparttable", "false", "IGNORENULLWHENUPDATE", "false", "connection.ssl.mode", "require",
	})...)
	if err != nil || !sink.hologres.replacesRows || sink.Identity() != "hologres shop" || sink.server.Address() != "127.0.0.1:80" {
		t.Fatalf("got %+v, %v", sink, err)
	}
	for key, value := range map[string]string{
		"mutatetype": "INSERT_OR_IGNORE", "sink.delete-strategy": "IGNORE_DELETE", "ignoreNullWhenUpdate": "true", "remove-u0000-in-text.enabled": "true",
		"createparttable": "true", "endpoint": "example.com", stateSchemaKey: "pg_state",
	} {
		if _, err := configure(Hologres, append(slices.Clone(place), key, value)...); err == nil || !strings.HasPrefix(err.Error(), key+": ") {
			t.Errorf("%s: %s gives %v", key, value, err)
		}
	}
}

func TestPropertiesAreSetWithTheTableAndAgainWhenItIsRebuilt(t *testing.T) {
	f := newFixture(t, Hologres, "table_property.orientation", "row")
	f.table = f.tableOf("Id INT; v INT", "Id")
	f.table.Options = []schema.Option{{Key: "clustering_key", Value: "v"}}
	f.must(f.change(schema.CreateTable, f.table))
	wider := f.table.Clone()
	wider.Columns[1].Type.Kind = schema.BigInt
	const query = "SELECT name, value FROM table_properties WHERE table_id = 'd.t'::regclass ORDER BY 1"
	f.expect(query, "clustering_key|v", `distribution_key|"Id"`, "orientation|row")
	f.must(f.change(schema.AlterColumnType, wider))
	f.expect(query, "clustering_key|v", `distribution_key|"Id"`, "orientation|row")
}

func TestKeysThatHologresCannotHaveBecomeText(t *testing.T) {
	f := newFixture(t, Hologres)
	f.create("n DECIMAL(20, 0); x DOUBLE; v INT", "n", "x")
	f.expectColumns("n text, x text, v integer")
	f.insert(`"18446744073709551615", 0.5, 1`)
	f.must(f.change(schema.AlterColumnType, f.tableOf("n DECIMAL(22, 2); x DOUBLE; v INT", "n", "x")))
	f.insert(`"18446744073709551615", 0.5, 2`)
	f.expectRows("(18446744073709551615.00,0.5,2)")

	var names []string
	for i := range mostKeyColumns + 1 {
		names = append(names, fmt.Sprint("c", i))
	}
	wide := f.tableOf(strings.Join(names, " INT; ")+" INT", names...)
	wide.ID.Name = "wide"
	f.expectFault(f.change(schema.CreateTable, wide), "33 columns")
}

func TestHologresTablesOfTheUsersAreNeverReplaced(t *testing.T) {
	f := newFixture(t, Hologres, "mutatetype", "INSERT_OR_REPLACE")
	f.sql("CREATE SCHEMA d", "CREATE TABLE d.t (id integer PRIMARY KEY) PARTITION BY LIST (id)")
	f.expectFault(f.change(schema.CreateTable, f.tableOf("id INT", "id")), "child tables")

	f.sql("DROP TABLE d.t", "CREATE TABLE d.t (id integer PRIMARY KEY, v integer, own integer)", "INSERT INTO d.t VALUES (1, 1, 1), (2, 2, 2)")
	f.reopen()
	f.create("id INT; v INT", "id")
	f.expectIs(f.change(schema.AlterColumnType, f.tableOf("id INT; v BIGINT", "id")), egress.ErrUnsupported)
	f.insert("1, 5")
	f.expectRows("(1,5,)", "(2,2,2)")
}

func TestHologresHoldsInstantsToTheMillisecond(t *testing.T) {
	instant, finer := schema.Type{Kind: schema.TimestampLTZ, Precision: 6}, schema.UnixValue(0, 1000, 0)
	for strategy, want := range map[string]error{"BROADEN": errFinerThanMillis, "only_bigint_or_text": nil} {
		check := Hologres.CheckValues
		_, err := option.Apply([]option.Option{Hologres.ValuesOption(&check)}, []option.Entry{{Key: strategyKey, Value: strategy}})
		if err := errors.Join(err, check(instant)(finer)); !errors.Is(err, want) {
			t.Errorf("under %s, schema-evolve is told %v", strategy, err)
		}
	}
	f := newFixture(t, Hologres)
	f.create("at TIMESTAMP_LTZ(6)")
	f.insert(`"2024-01-01T00:00:00.001Z"`)
	f.expectIs(f.write(f.insertOf(`"2024-01-01T00:00:00.001001Z"`)), errFinerThanMillis)
}

func TestTheSpacesAtTheEndOfACharArePadding(t *testing.T) {
	f := newFixture(t, Hologres)
	f.create("id CHAR(3); v INT", "id")
	f.must(f.commit(f.insertOf(`"a  ", 1`), f.insertOf(`"a", 2`)))
	f.expectRows(`("a  ",2)`)
	if version, rows, _ := f.audited(); !version.Respell(0, schema.TextValue("a  ")).Identical(rows[0][0]) {
		t.Errorf("verify reads %q", rows[0][0].Text())
	}
}

// eventsWithDDL start from the row (1,2) twice, in the columns a and b.
var eventsWithDDL = []struct {
	name     string
	hasKept  bool
	kind     schema.ChangeKind
	columns  string
	defaults *string
	want     string
}{
	{"a swap of names", false, schema.RenameColumn, "b INT; a INT", nil, `{"a": 2, "b": 1}`},
	{"a default", false, schema.AddColumn, "a INT; b INT; c INT", new("7"), `{"a": 1, "b": 2, "c": 7}`},
	{"a rebuild", true, schema.AlterColumnType, "a INT; b STRING", nil, `{"a": 1, "b": "2"}`},
}

// Before each of an event's statements in turn, its writer stops. It is either gone, or goes on once another has done all.
func TestAnEventWithDDLHappensOnceWhereverItsWriterStops(t *testing.T) {
	for _, c := range eventsWithDDL {
		for _, resumes := range []bool{false, true} {
			stops := 0
			for hasStopped := true; hasStopped && !t.Failed(); stops++ {
				t.Run(fmt.Sprint(c.name, "/", resumes, "/", stops), func(t *testing.T) {
					hasStopped = false
					f := newFixture(t, Hologres)
					f.create("a INT; b INT")
					f.insert("1, 2", "1, 2")
					if c.hasKept {
						f.keepRows()
					}
					control := egress.Control{Change: schema.Change{Kind: c.kind, Before: f.table, After: f.tableOf(c.columns)}}
					control.After.Columns[len(control.After.Columns)-1].Default = c.defaults
					hasStopped = f.applyWithStop(control, stops, resumes)
					if c.hasKept {
						f.copyAgain()
					}
					f.expect("SELECT to_jsonb(t) FROM d.t t", c.want, c.want)
				})
			}
			if stops < 4 && !testing.Short() {
				t.Errorf("%s was stopped only %d times", c.name, stops)
			}
		}
	}
}

// applyWithStop stops the writer before one of its transactions, or for one that is gone, also before a commit.
func (f *fixture) applyWithStop(control egress.Control, stop int, resumes bool) (hasStopped bool) {
	first, mark := f.writer, f.nextMark()
	var met atomic.Int32
	stopped, resume, ended := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	standIn.Watch(func(statement string) bool {
		isBetween := statement == "BEGIN" || statement == "COMMIT" && !resumes
		if !isBetween || int(met.Add(1)) != stop+1 {
			return true
		}
		close(stopped)
		if resumes {
			<-resume
		}
		return resumes
	})
	go func() { ended <- sinktest.Apply(f.Context(), first, mark, control) }()
	f.table = control.After
	select {
	case <-stopped:
	case err := <-ended:
		standIn.Watch(nil)
		f.must(err)
		return false
	}
	f.open()
	f.must(sinktest.Apply(f.Context(), f.writer, mark, control))
	close(resume)
	if err := <-ended; !errors.Is(err, egress.ErrConflict) && !errors.Is(err, egress.ErrUnavailable) {
		f.Errorf("the first writer got %v", err)
	}
	return true
}
