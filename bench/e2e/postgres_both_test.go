package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jetcdc/jetcdc/bench/rig"
)

// intoPostgres sends the tables to the schema mirror of their own database, whose WAL so has the sink's writes too.
func (tr *pgTrial) intoPostgres(pipelineOptions string) {
	tr.pipeline(settings{
		sink: []string{"type: postgres", "hostname: 127.0.0.1", fmt.Sprint("port: ", tr.source.Port), "database: ${db}", "username: " + rig.User, "password: " + rig.Password, "sink.commit.interval: 100ms"},
		rest: `route: [{source-table: '${db}.\.*', sink-table: 'mirror.<>', replace-symbol: '<>'}]` + "\npipeline: {" + pipelineOptions + "}",
	})
}

// expectMirroredInPostgres compares rows as jsonb, in which the order of columns does not count.
func (tr *pgTrial) expectMirroredInPostgres(names ...string) {
	tr.Helper()
	rowsOf := func(table string) []string {
		return slices.Sorted(slices.Values(slices.Concat(tr.admin("SELECT to_jsonb(t) FROM " + table + " t")...)))
	}
	for _, name := range names {
		if difference := rig.Difference(name, rowsOf("mirror."+name), rowsOf(name)); difference != "" {
			tr.Fatal(difference)
		}
	}
}

func TestPostgresIntoPostgresSurvivesDDLAndKills(t *testing.T) {
	t.Parallel()
	const rows = 600
	tr := newPGTrial(t)
	tr.intoPostgres("schema.change.behavior: EVOLVE")
	tr.createBusyTables(rows)
	stop, random := tr.keepWriting(rows, randomDDL), rand.New(rand.NewPCG(*postgresSeed, 98))
	for range 6 {
		p := tr.run().awaitLog("starting", "resuming")
		time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond)
		p.crash()
	}
	stop()
	tr.catchUp()
	tr.expectMirroredInPostgres(busyTables...)
	tr.verify(0).expectReport("3 equal")
}

// The pipeline fills up in the middle of a transaction, for much longer than the server waits for a silent client.
func TestAFullPipelineIsNotTimedOutByPostgres(t *testing.T) {
	t.Parallel()
	tr := newPGTrialWithServer(t, "wal_sender_timeout=5s")
	tr.intoPostgres("buffer.size: 8mb")
	tr.sql("CREATE TABLE heap (n int, pad text)", "ALTER TABLE heap REPLICA IDENTITY FULL")
	p := tr.run().awaitCaughtUp()
	tr.awaitComplete()
	blocker := tr.session()
	blocker.sql("BEGIN; LOCK TABLE mirror.heap")
	tr.sql("INSERT INTO heap SELECT n, repeat(md5(n::text), 30) FROM generate_series(1, 100000) n")
	tr.eventually("the pipeline has let go of the slot", func() bool {
		time.Sleep(time.Second)
		return tr.ask("SELECT active FROM pg_replication_slots") == "f"
	})
	blocker.sql("COMMIT")
	tr.awaitComplete()
	if got := tr.ask("SELECT count(*) || ' ' || count(DISTINCT n) FROM mirror.heap"); got != "100000 100000" {
		t.Errorf("the sink has %s rows and distinct rows", got)
	}
	p.expectCopied("heap")
	if strings.Contains(tr.source.Log(), "replication timeout") {
		t.Error("the server has ended the slot's connection")
	}
}
