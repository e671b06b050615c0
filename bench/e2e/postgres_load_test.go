package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var postgresSeed = flag.Uint64("postgres-seed", 1, "seeds the DML and DDL of the tests of the postgres source")

var busyTables = []string{"keyed", "heap", "parts"}

func (tr *pgTrial) createBusyTables(rows int) {
	tr.sql("CREATE TABLE keyed (id int PRIMARY KEY, v int, doc text)", "CREATE TABLE heap (id int, v int, doc text)", "ALTER TABLE heap REPLICA IDENTITY FULL",
		"CREATE TABLE parts (LIKE keyed INCLUDING ALL) PARTITION BY HASH (id)")
	for i := range 2 {
		tr.sql(fmt.Sprintf("CREATE TABLE parts_%d PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER %[1]d)", i))
	}
	for _, table := range busyTables {
		tr.sql(fmt.Sprintf("INSERT INTO %s SELECT id, 0, CASE WHEN id %% 20 = 0 THEN %s END FROM generate_series(0, %d, 2) id", table, largeText("id"), rows))
	}
}

// randomWrite may fail for a key that is taken.
func randomWrite(random *rand.Rand, rows int) string {
	table, id, other := busyTables[random.IntN(len(busyTables))], random.IntN(rows), random.IntN(rows)
	return []string{
		fmt.Sprintf("INSERT INTO %s (id, v) VALUES (%d, %d)", table, id, other),
		fmt.Sprintf("UPDATE %s SET v = v + 1 WHERE id BETWEEN %d AND %[2]d + 20", table, id),
		fmt.Sprintf("UPDATE %s SET id = %d WHERE id = %d", table, other, id),
		fmt.Sprintf("UPDATE %s SET doc = %s WHERE id = %d", table, largeText(fmt.Sprint(other)), id),
		fmt.Sprintf("DELETE FROM %s WHERE id = %d", table, id),
	}[random.IntN(5)]
}

// keepWriting has sessions write until the returned function is called. ddl, if not nil, gives a statement now and then.
func (tr *pgTrial) keepWriting(rows int, ddl func(*rand.Rand) string) (stop func()) {
	var isStopped atomic.Bool
	var writers sync.WaitGroup
	for i := range 2 {
		s, random := tr.session(), rand.New(rand.NewPCG(*postgresSeed, uint64(i)))
		s.sql("SET synchronous_commit = local")
		writers.Go(func() {
			for !isStopped.Load() {
				statements := []string{randomWrite(random, rows), randomWrite(random, rows)}
				if ddl != nil && i == 0 && random.IntN(25) == 0 {
					statements = slices.Insert(statements, random.IntN(3), ddl(random))
				}
				_ = s.try(strings.Join(statements, "; ")) // keys collide, and writers deadlock
				time.Sleep(15 * time.Millisecond)
			}
		})
	}
	stop = sync.OnceFunc(func() {
		isStopped.Store(true)
		writers.Wait()
	})
	tr.Cleanup(stop)
	return stop
}

// randomDDL takes its names from so few that they are used again.
func randomDDL(random *rand.Rand) string {
	table := busyTables[random.IntN(len(busyTables))]
	name, other := fmt.Sprint("c", random.IntN(4)), fmt.Sprint("c", random.IntN(4))
	if random.IntN(12) == 0 {
		return "TRUNCATE " + table
	}
	return "ALTER TABLE " + table + " " + []string{
		"ADD " + name + " int",
		fmt.Sprint("ADD ", name, " int DEFAULT ", random.IntN(100)),
		"ADD " + name + " int DEFAULT (random() * 100)",
		"DROP " + name,
		"RENAME " + name + " TO " + other,
		"ALTER " + name + " TYPE bigint USING id + 1",
		"ALTER " + name + " TYPE text USING 't' || id",
		"ALTER " + name + " DROP DEFAULT",
	}[random.IntN(8)]
}

func TestPostgresSurvivesDDLAndTwentyKills(t *testing.T) {
	t.Parallel()
	const rows = 600
	tr := newPGTrial(t)
	tr.pipeline(settings{source: []string{"scan.incremental.snapshot.chunk.size: 50"}, rest: evolveBlock})
	tr.createBusyTables(rows)
	stop, random := tr.keepWriting(rows, randomDDL), rand.New(rand.NewPCG(*postgresSeed, 99))
	for range 20 {
		p := tr.run().awaitLog("starting", "resuming")
		time.Sleep(time.Duration(random.IntN(1200)) * time.Millisecond)
		p.crash()
	}
	stop()
	tr.catchUp()
	tr.expectMirrored(busyTables...)
	tr.verify(0).expectReport("3 equal")
	tr.tamper("parts", "id >= 0", `[{"id":-1}]`)
	tr.verify(1).expectReport("parts DIFFERS")
}

// Before each copy, a commit waits for a standby that is not there: the slot has sent it, and no query sees it.
func TestTwentyPostgresCopiesUnderWriters(t *testing.T) {
	t.Parallel()
	const rows = 400
	tr := newPGTrialWithServer(t, "synchronous_standby_names=absent", "synchronous_commit=local")
	tr.pipeline(settings{source: []string{"scan.incremental.snapshot.chunk.size: 20"}})
	tr.createBusyTables(rows)
	p := tr.run().awaitCaughtUp()
	waiter := tr.session()
	waiter.sql("SET synchronous_commit = on")
	const waiting = " FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
	for round := range 20 {
		stop, committed := tr.keepWriting(rows, nil), make(chan error)
		go func() {
			committed <- waiter.try(fmt.Sprintf("INSERT INTO keyed VALUES (%d); INSERT INTO heap VALUES (%[1]d); INSERT INTO parts VALUES (%[1]d)", 2*rows+round))
		}()
		tr.eventually("the commit waits", func() bool { return tr.ask("SELECT count(*)"+waiting) == "1" })
		copies := strings.Count(p.stderr.String(), "the table is copied again")
		tr.resync(`\.*`)
		tr.eventually("the copies are queued", func() bool {
			return strings.Count(p.stderr.String(), "the table is copied again") >= copies+len(busyTables)
		})
		time.Sleep(200 * time.Millisecond)
		tr.admin("SELECT pg_cancel_backend(pid)" + waiting)
		tr.must(<-committed)
		tr.awaitComplete()
		if round%10 == 0 {
			tr.verifyUnsettledAtWorst()
		}
		stop()
		tr.awaitComplete()
		tr.expectMirrored(busyTables...)
	}
}
