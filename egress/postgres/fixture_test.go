package postgres

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jetcdc/jetcdc/bench/rig"
	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/egress/sinktest"
	"github.com/jetcdc/jetcdc/internal/option"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// The tests run one after another in one database, and each drops its schemas at its end.
const database = "postgres"

var (
	server  *rig.Postgres
	standIn *rig.Hologres
	// admin is the superuser's session.
	admin *rig.PostgresSession
)

var startServer = sync.OnceValue(func() (err error) {
	if server, err = rig.StartPostgres("autovacuum=off", "wal_level=minimal", "max_wal_senders=0", "max_replication_slots=0"); err != nil {
		return err
	}
	if admin, err = server.Session(database); err != nil {
		return err
	}
	standIn, err = rig.StartHologres(server, database)
	return err
})

func TestMain(m *testing.M) {
	m.Run()
	if server == nil {
		return
	}
	if err := server.Stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// fixture is a sink with one table, d.t, that a test drives as the stage would.
type fixture struct {
	*testing.T
	sink    *Sink
	session egress.Session
	writer  egress.Writer
	table   *schema.Table
	batch   uint64
}

// configure takes keys and values in turn.
func configure(connector egress.Connector, settings ...string) (*Sink, error) {
	sink := connector.New(egress.Setup{}).Sink.(*Sink)
	var entries []option.Entry
	for pair := range slices.Chunk(settings, 2) {
		entries = append(entries, option.Entry{Key: pair[0], Value: pair[1]})
	}
	if _, err := option.Apply(sink.Options(), entries); err != nil {
		return nil, err
	}
	return sink, sink.Validate()
}

func newFixture(t *testing.T, connector egress.Connector, settings ...string) *fixture {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a server")
	}
	f := &fixture{T: t, session: sinktest.NewSession("first")}
	f.must(startServer())
	place := []string{"hostname", "127.0.0.1", "port", fmt.Sprint(server.Port), "database", database, "jdbc.properties.sslmode", "disable"}
	if connector.Type == Hologres.Type {
		place = []string{"endpoint", fmt.Sprint("127.0.0.1:", standIn.Port), "dbname", database}
	}
	var err error
	f.sink, err = configure(connector, slices.Concat(place, []string{"username", "postgres", "password", "unused"}, settings)...)
	f.must(err)
	t.Cleanup(func() {
		standIn.Watch(nil)
		f.sql("DROP SCHEMA IF EXISTS d, jetcdc CASCADE")
		if refusals := standIn.TakeRefusals(); refusals != nil {
			t.Errorf("Hologres would refuse:\n%s", strings.Join(refusals, "\n"))
		}
	})
	return f
}

func inBoth(t *testing.T, test func(*fixture)) {
	for _, connector := range []egress.Connector{Connector, Hologres} {
		t.Run(connector.Type, func(t *testing.T) { test(newFixture(t, connector)) })
	}
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// sql returns the rows of the last statement, with bars between their cells.
func (f *fixture) sql(statements ...string) (lines []string) {
	f.Helper()
	rows, err := admin.Query(statements...)
	f.must(err)
	for _, cells := range rows {
		lines = append(lines, strings.Join(cells, "|"))
	}
	return lines
}

func (f *fixture) expect(query string, want ...string) {
	f.Helper()
	if got := f.sql(query); !slices.Equal(got, want) {
		f.Fatalf("%s gives\n%.2000q\nwant\n%.2000q", query, got, want)
	}
}

// expectRows wants the table's rows as the server prints them, in any order.
func (f *fixture) expectRows(want ...string) {
	f.Helper()
	f.expect(`SELECT t::text FROM d.t t ORDER BY t::text COLLATE "C"`, slices.Sorted(slices.Values(want))...)
}

func (f *fixture) expectColumns(want string) {
	f.Helper()
	f.expect("SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 'd.t'::regclass AND attnum > 0 AND NOT attisdropped", want)
}

func (f *fixture) expectKey(want ...string) {
	f.Helper()
	f.expect("SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 'd.t'::regclass AND contype = 'p'", want...)
}

// expectFault wants a fault of the table, whose text has the words.
func (f *fixture) expectFault(err error, words ...string) {
	f.Helper()
	if !errors.As(err, new(*egress.TableError)) {
		f.Fatalf("got %v, want a fault of the table with %q", err, words)
	}
	f.expectWords(err, words...)
}

func (f *fixture) expectWords(err error, words ...string) {
	f.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			f.Fatalf("got %v, want an error with %q", err, word)
		}
	}
}

func (f *fixture) expectIs(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("got %v, want %v", err, want)
	}
}

// open leaves the earlier writer as it is, like a process that is paused.
func (f *fixture) open() {
	f.Helper()
	writer, err := f.sink.Open(f.Context(), f.session)
	f.must(err)
	f.writer = writer
	f.Cleanup(func() { f.must(writer.Close()) })
}

func (f *fixture) reopen() {
	f.Helper()
	f.must(f.writer.Close())
	f.open()
}

func (f *fixture) nextMark() egress.Mark {
	f.batch++
	return egress.Mark{Batch: f.batch}
}

// tableOf takes columns such as "id INT", between semicolons.
func (f *fixture) tableOf(columns string, key ...string) *schema.Table {
	f.Helper()
	table := &schema.Table{ID: schema.ID{Schema: "d", Name: "t"}, PrimaryKey: key}
	for definition := range strings.SplitSeq(columns, "; ") {
		name, spelling, _ := strings.Cut(definition, " ")
		t, err := schema.ParseType(spelling)
		f.must(err)
		table.Columns = append(table.Columns, schema.Column{Name: name, Type: t})
	}
	return table
}

// apply leaves the fixture's table as it was if the event fails.
func (f *fixture) apply(control egress.Control) error {
	f.Helper()
	if f.writer == nil {
		f.open()
	}
	if control.After == nil {
		control.After = f.table
	}
	if control.Kind != schema.CreateTable {
		control.Before = f.table
	}
	err := sinktest.Apply(f.Context(), f.writer, f.nextMark(), control)
	if err == nil {
		f.table = control.After
	}
	return err
}

func (f *fixture) change(kind schema.ChangeKind, after *schema.Table) error {
	f.Helper()
	return f.apply(egress.Control{Change: schema.Change{Kind: kind, After: after}})
}

func (f *fixture) create(columns string, key ...string) {
	f.Helper()
	f.must(f.change(schema.CreateTable, f.tableOf(columns, key...)))
}

// copyAgain sends a whole copy.
func (f *fixture) copyAgain(images ...string) {
	f.Helper()
	f.must(f.apply(egress.Control{Change: schema.Change{Kind: event.CopyBegin}, CoversTable: true}))
	for _, image := range images {
		f.must(f.commit(event.Change{After: f.image(image)}))
	}
	f.must(f.apply(egress.Control{Change: schema.Change{Kind: event.CopyEnd}, CoversTable: true}))
}

// keepRows is a truncate that is withheld.
func (f *fixture) keepRows() {
	f.Helper()
	f.must(f.apply(egress.Control{Change: schema.Change{Kind: event.KeepRows, Detail: schema.Detail{Source: f.table.ID, Loss: schema.Truncated}}}))
}

// image takes a row's values in their JSON form, between commas.
func (f *fixture) image(text string) (values []schema.Value) {
	f.Helper()
	var parts []json.RawMessage
	f.must(json.Unmarshal([]byte("["+text+"]"), &parts))
	for i, part := range parts {
		v, err := event.ParseJSONValue(&f.table.Columns[i].Type, part)
		f.must(err)
		values = append(values, v)
	}
	return values
}

func (f *fixture) insertOf(after string) event.Change {
	return event.Change{Time: 1, After: f.image(after)}
}

func (f *fixture) deleteOf(before string) event.Change {
	return event.Change{Time: 1, Before: f.image(before)}
}

func (f *fixture) updateOf(before, after string) event.Change {
	return event.Change{Time: 1, Before: f.image(before), After: f.image(after)}
}

// write gives the writer one batch.
func (f *fixture) write(changes ...event.Change) error {
	if err := sinktest.Write(f.Context(), f.writer, f.nextMark(), f.table.WithSourceColumn(""), f.table, changes...); err != nil {
		return err
	}
	return f.writer.EndBatch()
}

func (f *fixture) commit(changes ...event.Change) error {
	if err := f.write(changes...); err != nil {
		return err
	}
	return f.writer.Commit(f.Context(), egress.Mark{Batch: f.batch})
}

func (f *fixture) insert(images ...string) {
	f.Helper()
	var changes []event.Change
	for _, image := range images {
		changes = append(changes, f.insertOf(image))
	}
	f.must(f.commit(changes...))
}

// audited returns the table as verify reads it.
func (f *fixture) audited() (version *egress.Version, rows [][]schema.Value, keepings []egress.Keeping) {
	f.Helper()
	auditor, err := f.sink.audit(f.Context(), f.session)
	f.must(err)
	defer func() { f.must(auditor.Close()) }()
	version, err = auditor.Current(f.Context(), f.table.ID)
	f.must(err)
	f.must(version.EachRow(f.Context(), func(row []schema.Value, keeping egress.Keeping) error {
		rows = append(rows, slices.Clone(row))
		keepings = append(keepings, keeping)
		return nil
	}))
	return version, rows, keepings
}
