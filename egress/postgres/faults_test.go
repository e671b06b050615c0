package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/jetcdc/jetcdc/bench/rig"
	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/egress/sinktest"
	"github.com/jetcdc/jetcdc/internal/remote"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

func (f *fixture) openFailure() error {
	writer, err := f.sink.Open(f.Context(), f.session)
	if err == nil {
		f.must(writer.Close())
	}
	return err
}

func TestATableThatSomeoneHasTamperedWith(t *testing.T) {
	for _, c := range []struct {
		name              string
		statements        []string
		running, reopened error
	}{
		{"dropped", []string{"DROP TABLE d.t"}, egress.ErrLostTable, egress.ErrLostTable},
		{"replaced", []string{"DROP TABLE d.t", "CREATE TABLE d.t (id integer PRIMARY KEY, v numeric(5,2))"}, egress.ErrConflict, egress.ErrAlteredTable},
		{"without a column", []string{"ALTER TABLE d.t DROP v"}, egress.ErrConflict, egress.ErrAlteredTable},
		{"without its record", []string{"DELETE FROM jetcdc.jetcdc_marks"}, egress.ErrConflict, egress.ErrAlteredTable},
		{"narrowed", []string{"ALTER TABLE d.t ALTER v TYPE numeric(5,1)"}, egress.ErrConflict, nil},
		{"by a later release", []string{"UPDATE jetcdc.jetcdc_marks SET format_version = 2, revision = 'later'"}, egress.ErrConflict, event.ErrNewerFormat},
	} {
		t.Run(c.name, func(t *testing.T) {
			inBoth(t, func(f *fixture) {
				f.create("id INT; v DECIMAL(5, 2)", "id")
				f.session.LastBatches = map[schema.ID]uint64{f.table.ID: f.batch}
				f.sql(c.statements...)
				f.expectIs(f.commit(f.insertOf(`1, "1.25"`)), c.running)
				f.expectIs(f.openFailure(), c.reopened)
			})
		})
	}
}

func TestALostTableIsMadeAnewWithoutItsKeptRows(t *testing.T) {
	inBoth(t, func(f *fixture) {
		f.create("id INT", "id")
		f.insert("1")
		f.keepRows()
		f.sql("DROP TABLE d.t")
		f.must(f.apply(egress.Control{Change: schema.Change{Kind: schema.CreateTable, Detail: schema.Detail{Anew: true}}}))
		f.insert("2")
		f.expectRows("(2)")
		f.expect("SELECT count(*) FROM jetcdc.jetcdc_eras", "0")
	})
}

func TestARestoredDumpGoesOn(t *testing.T) {
	f := newFixture(t, Connector)
	f.create("id INT", "id")
	f.insert("1")
	f.session.LastBatches = map[schema.ID]uint64{f.table.ID: f.batch}
	for name, last := range map[string]string{"d.t": "t", "jetcdc.jetcdc_marks": "jetcdc_marks"} {
		f.sql("CREATE TABLE "+name+"_restored (LIKE "+name+" INCLUDING ALL)", "INSERT INTO "+name+"_restored TABLE "+name, "DROP TABLE "+name, "ALTER TABLE "+name+"_restored RENAME TO "+last)
	}
	f.reopen()
	f.insert("2")
	f.expectRows("(1)", "(2)")
}

// The paused writer is in the middle of a COPY, where the server's timeout for idle transactions does not apply.
func TestAPausedWriterLosesItsLocks(t *testing.T) {
	f := newFixture(t, Connector)
	f.create("a INT")
	f.must(f.write(f.insertOf("1")))
	paused := f.writer.(*writer)
	f.must(paused.sendAndWait())
	input, resume := io.Pipe()
	ended := make(chan error)
	go func() {
		_, err := paused.conn.pg.CopyFrom(context.Background(), input, "COPY d.t FROM STDIN")
		ended <- err
	}()

	f.sink.lockTimeout = 50 * time.Millisecond
	f.open()
	err := f.commit(f.insertOf("2"))
	f.expectIs(err, egress.ErrUnavailable)
	for tries := 0; errors.Is(err, egress.ErrUnavailable) && tries < 1000; tries++ {
		f.reopen()
		err = f.commit(f.insertOf("2"))
	}
	f.must(err)
	f.must(resume.Close())
	if <-ended == nil {
		t.Error("the paused writer's session has gone on")
	}
	f.expectRows("(2)")
}

func TestARunThatWasTakenOverCreatesAndAdoptsNoTable(t *testing.T) {
	inBoth(t, func(f *fixture) {
		f.create("id INT", "id")
		_, err := f.sink.takeOver(f.Context(), sinktest.NewSession("second"), func([]event.TakenTable) error { return nil })
		f.must(err)
		late := f.tableOf("id INT", "id")
		late.ID.Name = "late"
		f.expectIs(f.change(schema.CreateTable, late), egress.ErrOtherRun)
		f.expect("SELECT to_regclass('d.late')", "")

		f.sql("CREATE TABLE d.late (id integer PRIMARY KEY)")
		f.reopen()
		f.expectIs(f.change(schema.CreateTable, late), egress.ErrOtherRun)
		f.expect("SELECT table_name FROM jetcdc.jetcdc_marks", "t")
		f.expectNoHelperTables()
	})
}

func TestAnOutageMayPassButAWrongAddressOrPasswordDoesNot(t *testing.T) {
	f := newFixture(t, Connector)
	relay, err := rig.StartRelay(server.Port)
	f.must(err)
	f.sink.server.Port = relay.Port
	f.create("a INT")
	relay.Stop()
	f.expectIs(f.commit(f.insertOf("1")), egress.ErrUnavailable)
	f.expectIs(f.openFailure(), egress.ErrUnavailable)

	for port, words := range map[int]string{relay.Port: "check its host and port", server.Port: "check username and password"} {
		f.sink, err = configure(Connector, "hostname", "127.0.0.1", "port", fmt.Sprint(port), "database", database, "username", rig.User, "password", "wrong-secret")
		f.must(err)
		err := f.openFailure()
		f.expectWords(err, words)
		if !remote.IsPermanent(err) || errors.Is(err, egress.ErrUnavailable) {
			t.Errorf("%v is waited out", err)
		}
	}
}

func TestAConstraintOfTheUsersIsItsTablesFault(t *testing.T) {
	f := newFixture(t, Connector)
	f.create("id INT; v INT", "id")
	f.sql("ALTER TABLE d.t ALTER v SET NOT NULL")
	f.expectFault(f.commit(f.insertOf("1, null")), "table d.t", "drop NOT NULL")
	f.expect("SELECT count(*) FROM pg_stat_activity WHERE state LIKE 'idle in transaction%'", "0")
}

// A lock holds the adoption up where the rows of a large table would.
func TestTablesAreCreatedWhileALargeOneIsAdopted(t *testing.T) {
	f := newFixture(t, Connector)
	f.sink.jobBytes = 1
	f.sql("CREATE SCHEMA d", "CREATE TABLE d.t (id integer PRIMARY KEY)", "INSERT INTO d.t VALUES (1)")
	f.sink.lockTimeout = time.Second
	f.open()
	f.sink.lockTimeout = time.Minute
	job, err := f.writer.Apply(f.Context(), f.nextMark(), egress.Control{Change: schema.Change{Kind: schema.CreateTable, After: f.tableOf("id INT", "id")}})
	f.must(err)
	f.sql("BEGIN", "LOCK TABLE jetcdc.jetcdc_eras")
	ended := make(chan error, 1)
	go func() { ended <- job(f.Context()) }()
	for len(ended) == 0 && f.sql("SELECT FROM pg_locks WHERE NOT granted") == nil {
		time.Sleep(time.Millisecond)
	}

	other := f.tableOf("id INT", "id")
	other.ID.Name = "other"
	err = f.change(schema.CreateTable, other)
	f.sql("COMMIT")
	f.must(<-ended)
	f.must(err)
	f.expect("SELECT table_name FROM jetcdc.jetcdc_marks ORDER BY 1", "other", "t")
}

func TestNoRowIsDoubledOnceSomeoneHasDroppedThePrimaryKey(t *testing.T) {
	f := newFixture(t, Connector)
	f.create("id INT", "id")
	f.insert("0")
	f.sql("ALTER TABLE d.t DROP CONSTRAINT t_pkey")
	var changes []event.Change
	for id := range leastToCopy {
		changes = append(changes, f.insertOf(fmt.Sprint(id)))
	}
	f.expectIs(f.commit(changes...), egress.ErrConflict)
	f.reopen()
	f.must(f.commit(changes...))
	f.expect("SELECT count(*) FROM d.t", fmt.Sprint(leastToCopy))
}

func TestADeferredConstraintIsItsTablesFault(t *testing.T) {
	f := newFixture(t, Connector)
	f.create("id INT; v INT", "id")
	f.sql("ALTER TABLE d.t ADD UNIQUE (v) INITIALLY DEFERRED")
	f.expectFault(f.commit(f.insertOf("1, 5"), f.insertOf("2, 5")), "table d.t", "drop that constraint")
}

func TestNoTimeoutEndsATransactionBeforeItsCommitIsDue(t *testing.T) {
	f := newFixture(t, Connector, "sink.commit.interval", "10min")
	f.sql("ALTER ROLE postgres SET statement_timeout = '1min'", "ALTER ROLE postgres SET idle_in_transaction_session_timeout = '1min'")
	defer f.sql("ALTER ROLE postgres RESET ALL")
	if server.Version >= 17 {
		f.sql("ALTER ROLE postgres SET transaction_timeout = '2min'")
	}
	conn, err := f.sink.connect(f.Context())
	f.must(err)
	defer conn.close()
	tooShort, err := conn.texts(f.Context(), "SELECT name FROM pg_settings WHERE name ~ '^statement_timeout|transaction.*timeout' AND setting::integer BETWEEN 1 AND 600000")
	f.must(err)
	if tooShort != nil {
		t.Errorf("these end it: %v", tooShort)
	}
}
