package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/jetcdc/jetcdc/bench/rig"
	"github.com/jetcdc/jetcdc/schema/event"
)

const (
	copyingProperty = "jetcdc.copying"
	throughProperty = "jetcdc.complete-through"
)

func (tr *trial) dataFolder() string { return filepath.Join(tr.folder, ".jetcdc") }

func (tr *trial) loseState() { tr.must(os.RemoveAll(tr.dataFolder())) }

func (tr *trial) takeOver(flags ...string) *process {
	tr.Helper()
	return tr.start(append([]string{"run", "pipeline.yaml", "--take-over", "--until-caught-up"}, flags...)...)
}

var copyInLog = regexp.MustCompile(`copied table=\w+\.(\w+)`)

// expectCopies wants the processes to have copied exactly these tables.
func (tr *trial) expectCopies(want []string, processes ...*process) {
	tr.Helper()
	var got []string
	for _, p := range processes {
		for _, match := range copyInLog.FindAllStringSubmatch(p.stderr.String(), -1) {
			got = append(got, match[1])
		}
	}
	if got = slices.Compact(slices.Sorted(slices.Values(got))); !slices.Equal(got, want) {
		tr.Fatalf("the tables %v were copied, want %v", got, want)
	}
}

func (tr *trial) storedPosition(table string) (position event.Position) {
	tr.Helper()
	if text := tr.lake(table).Properties["jetcdc.position"]; text != "" {
		tr.must(json.Unmarshal([]byte(text), &position))
	}
	return position
}

// gate is a catalog that can refuse the commits of some tables. It also keeps a paused process from holding a lock.
type gate struct {
	*rig.RESTCatalog
	sink []string
}

func (tr *trial) gate() *gate {
	catalog, err := rig.StartRESTCatalog(filepath.Join(tr.folder, "warehouse"))
	tr.must(err)
	tr.Cleanup(func() { _ = catalog.Stop() })
	return &gate{catalog, []string{"catalog.properties.type: rest", "catalog.properties.uri: " + catalog.URL, "catalog.properties.warehouse: lake"}}
}

// hold has the catalog seem down to each commit of a table for which refuses holds.
func (g *gate) hold(refuses func(table string) bool) {
	g.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if rig.IsCommit(r) && refuses(filepath.Base(r.URL.Path)) {
			rig.Refuse(w, http.StatusServiceUnavailable, "held")
			return
		}
		next.ServeHTTP(w, r)
	})
}

func TestTakeOverOnAClusterCopiesOnlyTheHalfCopiedTable(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	catalog := tr.gate()
	const rows = 20_000
	tr.sql("CREATE TABLE a_keyed (id INT PRIMARY KEY, v INT)", "CREATE TABLE b_keyless (id INT, v INT)", "CREATE TABLE c_idle (id INT PRIMARY KEY)",
		"CREATE TABLE d_half (id INT PRIMARY KEY, v INT)", "INSERT INTO a_keyed VALUES (1, 1)", "INSERT INTO b_keyless VALUES (1, 1), (1, 1)",
		"INSERT INTO c_idle VALUES (1)", "INSERT INTO d_half "+rig.Sequence(rows)+"SELECT n, 0 FROM numbers")
	tr.pipeline(settings{source: []string{"scan.snapshot.max-rows-per-second: 20", "scan.incremental.snapshot.chunk.size: 10"}, sink: catalog.sink})
	load := tr.startLoad(2, func(random *rand.Rand) []string {
		n := random.IntN(rows)
		return []string{
			fmt.Sprintf("REPLACE INTO a_keyed VALUES (%d, %d)", n%50, n), fmt.Sprintf("INSERT INTO b_keyless VALUES (%d, 0)", n%50),
			fmt.Sprintf("UPDATE d_half SET v = v + 1 WHERE id = %d", n),
		}
	})
	old := tr.run()
	old.awaitLog("copying table=" + tr.database + ".d_half")
	tr.eventually("only d_half is being copied", func() bool {
		isCopying := func(name string) bool { return tr.lake(name).Properties[copyingProperty] != "" }
		return len(tr.lake("d_half").Rows) > 0 && isCopying("d_half") && !slices.ContainsFunc([]string{"a_keyed", "b_keyless", "c_idle"}, isCopying)
	})
	for _, table := range tr.status().SinkTables {
		if isCopied := strings.HasSuffix(table.Table, "d_half"); isCopied && table.Lag != nil {
			t.Errorf("the half-copied table has a lag of %s", table.Lag)
		}
	}
	load.await(20)

	// The folder comes back with the old process, so that only the fence can stop that.
	tr.must(old.cmd.Process.Signal(syscall.SIGSTOP))
	aside := filepath.Join(tr.folder, "aside")
	tr.must(os.Rename(tr.dataFolder(), aside))
	load.await(20)

	cluster, err := rig.StartCluster(sure(natsProgram()), tr.TempDir(), tr.TempDir())
	tr.must(err)
	t.Cleanup(cluster.Stop)
	tr.flags = []string{"--nats", cluster.URL()}
	tr.environment = []string{"XDG_CACHE_HOME=" + tr.TempDir()}
	tr.pipeline(settings{sink: catalog.sink, rest: "pipeline: {parallelism: 2}\n"})
	var stages []*process
	for _, names := range []string{"capture", "route,transform,schema-evolve,sink", "sink"} {
		stages = append(stages, tr.start("run", "pipeline.yaml", "--take-over", "--stage", names))
	}
	stages[0].awaitCaughtUp()

	tr.must(os.Rename(aside, tr.dataFolder()))
	tr.must(old.cmd.Process.Signal(syscall.SIGCONT))
	old.expectExit(1).expectLastLine("another run wrote the table", "after a take-over", "leave this one stopped")

	load.stop()
	tr.start("wait", "pipeline.yaml").expectExit(0)
	tr.expectMirrored("a_keyed", "b_keyless", "c_idle", "d_half")
	tr.expectCopies([]string{"d_half"}, stages...)
	if properties := tr.lake("d_half").Properties; properties[copyingProperty] != "" || properties[throughProperty] == "" {
		t.Errorf("the table that has been copied has the properties %v", properties)
	}
}

const logOfImages = `transform:
  - source-table: ${db}.images
    projection: \*, __data_event_type__ AS op
    primary-keys: ''
    converter-after-transform: SOFT_DELETE
`

func TestTakeOverGivesEachTableWhatItLacks(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"by position": nil, "by GTID": withGTIDs()} {
		t.Run(name, func(t *testing.T) {
			tr := newTrial(t)
			if flags != nil {
				tr = newTrialWithServer(t, flags...)
			}
			testTablesAtDifferentPositions(tr)
		})
	}
}

// testTablesAtDifferentPositions has the catalog stop the lanes of two tables, while the others go on through DDL.
func testTablesAtDifferentPositions(tr *trial) {
	catalog := tr.gate()
	tr.sql("CREATE TABLE twice (id INT, v INT)", "CREATE TABLE images (id INT PRIMARY KEY, v INT)", "CREATE TABLE altered (id INT PRIMARY KEY, v INT)",
		"CREATE TABLE narrowed (id INT PRIMARY KEY, v INT, gone INT)",
		"CREATE TABLE shard_1 (id INT)", "CREATE TABLE shard_2 (id INT)", "CREATE TABLE emptied (id INT PRIMARY KEY)",
		"INSERT INTO altered VALUES (0, 1)", "INSERT INTO emptied VALUES (1), (2)")
	const routes = `route:
  - {source-table: '${db}.twice', sink-table: '${db}.ahead'}
  - {source-table: '${db}.twice', sink-table: '${db}.behind'}
  - {source-table: '${db}.altered', sink-table: '${db}.altered'}
  - {source-table: '${db}.altered', sink-table: '${db}.altered_behind'}
  - {source-table: '${db}.shard_\d', sink-table: '${db}.merged'}
pipeline: {parallelism: 9, route-mode: ALL_MATCH, schema.change.behavior: EVOLVE}
`
	tr.pipeline(settings{sink: append(catalog.sink, "exclude.schema.changes: [truncate.table]"), rest: logOfImages + routes})
	round := func(n int) {
		tr.sql(fmt.Sprintf("INSERT INTO twice (id) VALUES (%d), (%[1]d)", n), fmt.Sprintf("INSERT INTO images VALUES (%d, 0)", n),
			fmt.Sprintf("UPDATE images SET v = 1 WHERE id = %d", n), fmt.Sprintf("INSERT INTO altered (id) VALUES (%d)", n),
			fmt.Sprintf("INSERT INTO narrowed (id) VALUES (%d)", n), fmt.Sprintf("INSERT INTO shard_1 VALUES (%d)", n), fmt.Sprintf("INSERT INTO shard_2 VALUES (%d)", n))
	}
	old := tr.run().awaitCaughtUp()
	round(1)
	tr.start("wait", "pipeline.yaml").expectExit(0)

	catalog.hold(func(table string) bool { return strings.HasSuffix(table, "behind") })
	round(2)
	tr.sql("ALTER TABLE altered RENAME COLUMN v TO w", "ALTER TABLE narrowed DROP COLUMN gone", "ALTER TABLE narrowed MODIFY v BIGINT",
		"TRUNCATE emptied", "INSERT INTO emptied VALUES (3)", "CREATE TABLE late (id INT)", "INSERT INTO late VALUES (1)")
	round(3)
	for table, rows := range map[string]int{"ahead": 6, "images": 9, "altered": 4, "narrowed": 3, "merged": 6, "emptied": 3} {
		tr.awaitRows(table, rows)
	}
	old.crash()
	catalog.Intercept(nil)
	tr.loseState()
	round(4)
	tr.sql("ALTER TABLE altered ADD COLUMN more INT DEFAULT 7", "INSERT INTO late VALUES (1)")

	// A take-over that is killed goes on without the flag.
	first := tr.start("run", "pipeline.yaml", "--take-over").awaitLog("taken over")
	first.crash()
	second := tr.catchUp()
	tr.expectQuery("ahead", "SELECT * FROM ${db}.twice")
	tr.expectQuery("behind", "SELECT * FROM ${db}.twice")
	tr.expectMirrored("altered", "narrowed", "late")
	tr.expectQuery("altered_behind", "SELECT * FROM ${db}.altered")
	tr.expectQuery("merged", "SELECT id, '${db}.shard_1' AS _source_table FROM ${db}.shard_1 UNION ALL SELECT id, '${db}.shard_2' FROM ${db}.shard_2")
	tr.expectQuery("images", "SELECT id, 0 AS v, '+I' AS op FROM ${db}.images UNION ALL SELECT id, 0, '-U' FROM ${db}.images UNION ALL SELECT id, 1, '+U' FROM ${db}.images")
	tr.expectRows("emptied", "[1]", "[2]", "[3]")
	tr.expectCopies(nil, first, second)
	if printed := tr.start("verify", "pipeline.yaml").expectExit(0).stdout.String(); !strings.Contains(printed, "kept from before a TRUNCATE") {
		tr.Errorf("verify does not know of the kept rows:\n%s", printed)
	}
}

func TestTakeOverWithinALargeTransaction(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	catalog := tr.gate()
	tr.sql("CREATE TABLE images (id INT PRIMARY KEY, v TEXT)", "CREATE TABLE keyless (id INT)")
	tr.pipeline(settings{sink: catalog.sink, rest: logOfImages + "pipeline: {buffer.size: 8mb}\n"})
	old := tr.run()
	tr.start("wait", "pipeline.yaml").expectExit(0)

	// The transaction does not fit in the buffer, so the sink commits a part of it.
	var commits atomic.Int32
	catalog.hold(func(table string) bool {
		return table == "images" && len(tr.storedPosition("images").Place.Passed) > 0 && commits.Add(1) > 0
	})
	const rows = 2000
	tr.sql("BEGIN", "INSERT INTO keyless VALUES (1)", "INSERT INTO images "+rig.Sequence(rows)+"SELECT n, REPEAT('x', 10000) FROM numbers", "INSERT INTO keyless VALUES (1)", "COMMIT")
	tr.eventually("the sink has committed a part, and no more", func() bool { return commits.Load() > 0 })
	old.crash()
	catalog.Intercept(nil)
	tr.loseState()

	tr.expectCopies(nil, tr.takeOver().expectExit(0))
	tr.expectMirrored("keyless")
	tr.expectQuery("images", "SELECT *, '+I' AS op FROM ${db}.images")
}

func TestTakeOverAfterThePurgeOfTheBinlog(t *testing.T) {
	t.Parallel()
	tr := newTrialWithServer(t)
	tr.sql("CREATE TABLE idle (id INT PRIMARY KEY)", "CREATE TABLE busy (id INT)", "CREATE TABLE images (id INT PRIMARY KEY)",
		"INSERT INTO idle VALUES (1)", "INSERT INTO busy VALUES (1), (2)", "INSERT INTO images VALUES (1)")
	tr.pipeline(settings{rest: logOfImages})
	purge := func() string {
		tr.sql("FLUSH BINARY LOGS")
		newest, _, err := tr.server.Position()
		tr.must(err)
		return newest
	}
	purgeTo := func(file string) {
		tr.eventually("the binlog is purged", func() bool {
			tr.sql("PURGE BINARY LOGS TO '" + file + "'")
			return tr.ask("SHOW BINARY LOGS") == file
		})
	}

	// The positions of idle tables move on by themselves.
	old := tr.run().awaitCaughtUp()
	newest := purge()
	tr.eventually("every table's position is in the new file", func() bool {
		isEarlier := func(table string) bool {
			return !strings.HasPrefix(tr.lake(table).Properties["jetcdc.source-position"], newest)
		}
		return !slices.ContainsFunc([]string{"idle", "busy", "images"}, isEarlier)
	})
	old.crash()
	tr.loseState()
	purgeTo(newest)
	tr.sql("INSERT INTO busy VALUES (3)")
	tr.expectCopies(nil, tr.takeOver().expectExit(0))
	tr.expectMirrored("idle", "busy")

	// A copy makes up for what is gone, but not in a table that has every image.
	tr.loseState()
	tr.sql("DELETE FROM busy WHERE id = 1", "DELETE FROM idle", "INSERT INTO images VALUES (2)")
	purgeTo(purge())
	parking := tr.takeOver().expectExit(1).expectLastLine("images", "no longer has its position", "--prune")
	tr.expectCopies([]string{"busy", "idle"}, parking)
	tr.expectMirrored("idle", "busy")
	tr.expectRows("images", `[1,"+I"]`)
	tr.start("wait", "pipeline.yaml", "--timeout", "1ms").expectExit(1).expectLastLine("images is parked")
	tr.resync("images", "--prune")
	tr.catchUp()
	tr.expectRows("images", `[1,"+I"]`, `[2,"+I"]`)
}

func TestTheWaysToATakeOver(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE t (id INT)", "INSERT INTO t VALUES (0)")
	inserted := 0
	goOn := func(p func() *process) {
		tr.Helper()
		inserted++
		tr.sql(fmt.Sprintf("INSERT INTO t VALUES (%d)", inserted))
		tr.expectCopies(nil, p().expectExit(0))
		tr.expectMirrored("t")
	}
	withFlag := func() *process { return tr.takeOver() }

	// The flag may always be given.
	tr.expectCopies([]string{"t"}, withFlag().expectExit(0))
	backup := filepath.Join(tr.folder, "backup")
	tr.must(os.CopyFS(backup, os.DirFS(tr.dataFolder())))
	goOn(withFlag)

	// The backup lacks a batch that the sink has.
	tr.loseState()
	tr.must(os.Rename(backup, tr.dataFolder()))
	tr.expectStop("jetcdc reset FILE --for-take-over --yes")
	tr.start("reset", "pipeline.yaml", "--for-take-over", "--yes").expectExit(0)
	goOn(func() *process { return tr.start("run", "pipeline.yaml", "--until-caught-up") })

	// A run without the flag has left state.
	tr.loseState()
	tr.expectStop("another run wrote the table", "--take-over")
	goOn(withFlag)

	// Other rules are refused before the fence, and other tables and servers before any row.
	tr.loseState()
	run := tr.lake("t").Properties["jetcdc.run"]
	tr.pipeline(settings{rest: "transform: [{source-table: '${db}.t', filter: id > 0}]\n"})
	withFlag().expectExit(1).expectLastLine("other transform or route rules", "--from-now")
	if now := tr.lake("t").Properties["jetcdc.run"]; now != run {
		t.Error("the table is fenced though its rules differ")
	}
	tr.pipeline(settings{source: []string{"tables: ${db}.t"}})
	withFlag().expectExit(1).expectLastLine("other tables or topics")
	other := newTrialWithServer(t)
	tr.pipeline(settings{source: []string{fmt.Sprint("port: ", other.server.Port)}})
	withFlag().expectExit(1).expectLastLine("it was written from the MySQL server")
	tr.pipeline(settings{})
	goOn(withFlag)

	// A reset starts over, whatever the flag says.
	tr.reset()
	tr.expectCopies([]string{"t"}, withFlag().expectExit(0))
	tr.expectMirrored("t")
}

func TestTakeOverFromKafka(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	b, catalog := tr.kafka(kfake.SeedTopics(3, "ahead", "behind")), tr.gate()
	b.fromKafka(settings{source: []string{"topic: ahead;behind"}, sink: catalog.sink[:2], rest: "pipeline: {parallelism: 2}\n"})
	var sent []int
	send := func() {
		for partition := range 3 {
			n := len(sent)
			b.produce("ahead", partition, numbered(n, n+2)...)
			b.produce("behind", partition, numbered(n, n+2)...)
			sent = append(sent, n, n+1)
		}
	}
	send()
	old := tr.run()
	tr.start("wait", "pipeline.yaml").expectExit(0)
	tr.expectNumbers("default.behind", sent...)

	catalog.hold(func(table string) bool { return table == "behind" })
	send()
	tr.awaitRows("default.ahead", len(sent))
	old.crash()
	catalog.Intercept(nil)
	tr.loseState()
	send()
	tr.takeOver().expectExit(0)
	tr.expectNumbers("default.ahead", sent...)
	tr.expectNumbers("default.behind", sent...)
}

func TestTakeOverOfAKafkaSink(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	b := tr.kafka(kfake.AllowAutoTopicCreation(), kfake.DefaultNumPartitions(1))
	tr.sql("CREATE TABLE keyed (id INT PRIMARY KEY)", "CREATE TABLE keyless (id INT)")
	b.sinkFromMySQL("")
	tr.writeFile("pipeline.yaml", tr.readFile(filepath.Join(tr.folder, "pipeline.yaml"))+"pipeline: {parallelism: 2}\n")
	rows := 0
	insert := func() {
		tr.sql(fmt.Sprintf("INSERT INTO keyed VALUES (%d)", rows), fmt.Sprintf("INSERT INTO keyless VALUES (%d)", rows))
		rows++
	}
	insert()
	old := tr.run()
	tr.start("wait", "pipeline.yaml").expectExit(0)
	insert()
	tr.must(old.cmd.Process.Signal(syscall.SIGSTOP))
	insert()

	tr.flags = []string{"--data-dir", "second"}
	tr.expectCopies(nil, tr.takeOver().expectExit(0))
	tr.must(old.cmd.Process.Signal(syscall.SIGCONT))
	insert()
	old.expectExit(1).expectLastLine("another run wrote the table", "leave this one stopped")

	// The next take-over finds the same transactional id.
	tr.flags = []string{"--data-dir", "third"}
	tr.expectCopies(nil, tr.takeOver().expectExit(0))
	b.expectCounted(tr.database+".keyed", rows)
	b.expectCounted(tr.database+".keyless", rows)
}

func TestTakeOverFromKafkaKnowsTheTablesSchemas(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	b := tr.kafka(kfake.SeedTopics(1, "t"))
	b.fromKafka(settings{source: []string{"value.format: debezium-json"}, rest: keyedByID + "pipeline: {schema.change.behavior: EVOLVE}\n"})
	b.produce("t", 0, debezium("c", "a", "null", `{"id":1}`), debezium("c", "b", "null", `{"id":1}`))
	tr.catchUp()
	b.produce("t", 0, debezium("c", "b", "null", `{"id":2}`))
	tr.catchUp()

	tr.loseState()
	b.produce("t", 0, debezium("t", "a", "null", "null"), debezium("t", "b", "null", "null"), debezium("c", "b", "null", `{"id":3}`))
	tr.takeOver().expectExit(0)
	tr.expectRows("shop.a")
	tr.expectRows("shop.b", "[3]")
}

func TestTakeOverBringsNothingThatWasKeptFromTheSink(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.sql("CREATE TABLE users (id INT PRIMARY KEY, email TEXT)", "CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO users VALUES (1, 'secret')")
	tr.pipeline(settings{rest: "transform: [{source-table: '${db}.users', projection: \"id, '***' AS email\"}]\npipeline: {schema.change.behavior: IGNORE}\n"})
	tr.catchUp()
	tr.sql("RENAME TABLE users TO people", "ALTER TABLE t ADD COLUMN ignored INT", "INSERT INTO t VALUES (1, 1)")
	tr.catchUp()

	tr.loseState()
	tr.sql("INSERT INTO t VALUES (2, 2)", "INSERT INTO people VALUES (2, 'secret')")
	tr.expectCopies(nil, tr.takeOver().expectExit(0))
	tr.expectQuery("t", "SELECT id FROM ${db}.t")
	if people := tr.lake("people"); !people.Missing {
		t.Errorf("a table that was renamed from under its mask has reached the sink: %v", people.Rows)
	}
}
