package main

import (
	"archive/zip"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/jetcdc/jetcdc/bench/rig"
)

var given = flag.String("program", "", "the jetcdc that goes on from the fixtures; by default, one is built")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readJSON[T any](t *testing.T, path string) (value T) {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	must(t, json.Unmarshal(text, &value))
	return value
}

func TestTodaysBuildGoesOnFromEachRelease(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out the tests that need servers")
	}
	fixtures, err := filepath.Glob("testdata/*.zip")
	if err != nil || len(fixtures) == 0 {
		t.Fatal("there are no fixtures: ", err)
	}
	program := *given
	if program == "" {
		program, err = rig.Build(t.TempDir())
		must(t, err)
	}

	for _, fixture := range fixtures {
		t.Run(strings.TrimSuffix(filepath.Base(fixture), ".zip"), func(t *testing.T) {
			archive, err := zip.OpenReader(fixture)
			must(t, err)
			folder := t.TempDir()
			must(t, os.CopyFS(folder, archive))
			must(t, archive.Close())

			t.Run(lakeFolder, func(t *testing.T) {
				resumeLake(t, &site{program: program, folder: filepath.Join(folder, lakeFolder)})
			})
			for _, pipeline := range kafkaPipelines {
				t.Run(pipeline.folder, func(t *testing.T) {
					resumeKafka(t, &site{program: program, folder: filepath.Join(folder, pipeline.folder)})
				})
			}
			t.Run("take-over", func(t *testing.T) { takeOverRelease(t, program, fixture) })
		})
	}
}

// lake compares sink tables with the source.
type lake struct {
	*testing.T
	reader *rig.Reader
	server *rig.MySQL
}

func (l *lake) table(name string) *rig.Table {
	l.Helper()
	table, err := l.reader.Iceberg("warehouse", "shop."+name)
	must(l.T, err)
	return table
}

// expect compares the columns that a query names. A release may add others.
func (l *lake) expect(name, query string) {
	l.Helper()
	want, err := l.reader.Query(l.server, query)
	must(l.T, err)
	table := l.table(name)
	var got []string
	for _, row := range table.Rows {
		var cells []json.RawMessage
		must(l.T, json.Unmarshal([]byte(row), &cells))
		var picked []string
		for _, column := range want.Columns {
			picked = append(picked, cellOf(table, cells, column))
		}
		got = append(got, "["+strings.Join(picked, ",")+"]")
	}
	slices.Sort(got)
	if difference := rig.Difference(name, got, want.Rows); difference != "" {
		l.Error(difference)
	}
}

// cellOf takes a name such as "v|old" for the first of those columns that is not NULL.
func cellOf(table *rig.Table, cells []json.RawMessage, names string) string {
	for name := range strings.SplitSeq(names, "|") {
		i := slices.Index(table.Columns, name)
		if i < 0 {
			return "no column " + name
		}
		if string(cells[i]) != "null" {
			return string(cells[i])
		}
	}
	return "null"
}

func (l *lake) expectAll() {
	l.Helper()
	for _, name := range []string{"keyed", "keyless", "large"} {
		l.expect(name, "SELECT * FROM shop."+name)
	}
	l.expect("shaped", "SELECT id, UPPER(v) AS v FROM shop.shaped WHERE id <> 2")
	l.expect("merged", "SELECT * FROM shop.shard_1 UNION ALL SELECT * FROM shop.shard_2")
	l.expect("truncated", "SELECT * FROM shop.truncated UNION ALL VALUES ROW(1, 'one'), ROW(2, 'two')")
	l.expect("renamed", "SELECT id, v AS `v|old` FROM shop.renamed")
}

func resumeLake(t *testing.T, s *site) {
	left := readJSON[report](t, s.path(statusFile))
	progress := left.table(copied).Copied
	if progress == 0 || progress >= largeRows*3/4 || left.backlog("route") == 0 || left.backlog("schema-evolve") == 0 || left.backlog("sink") == 0 {
		t.Fatalf("the fixture lacks half a copy, or a backlog: %+v", left)
	}

	server, err := startSource()
	must(t, err)
	t.Cleanup(func() { _ = server.Stop() })
	statements, err := os.ReadFile(s.path(sourceFile))
	must(t, err)
	must(t, server.Exec(strings.Split(strings.TrimSpace(string(statements)), "\n")...))
	// The checkpoint would notice that its file is another one of the same name.
	must(t, server.Exec("FLUSH BINARY LOGS"))
	newest, _, err := server.Position()
	must(t, err)
	must(t, server.Exec("PURGE BINARY LOGS TO '"+newest+"'"))
	s.variables = lakeVariables(server, 0)

	// The reader finds the tables' files in its working directory too.
	t.Chdir(s.folder)
	reader, err := rig.StartReader()
	must(t, err)
	t.Cleanup(func() { _ = reader.Stop() })
	l := &lake{T: t, reader: reader, server: server}

	must(t, server.Exec(append(changes(6), "INSERT INTO shop.late VALUES (2, 'two')")...))
	_, err = s.jetcdc("check")
	must(t, err)
	must(t, s.catchUp())
	l.expectAll()

	// A second start finds what today's build has stored.
	must(t, server.Exec(changes(7)...))
	must(t, s.catchUp())
	if left.table("shop.late").Phase == "not followed" {
		now, err := s.status()
		must(t, err)
		if phase := now.table("shop.late").Phase; phase != "not followed" || !l.table("late").Missing {
			t.Errorf("a table that was not followed has reached the sink, or is %q", phase)
		}
		_, err = s.jetcdc("resync", "shop.late")
		must(t, err)
		must(t, s.catchUp())
	}
	l.expect("late", "SELECT * FROM shop.late")
	l.expectAll()
	takeUpgradeSteps(l, s)
}

// takeUpgradeSteps mends what the release has left in its tables, as the changelog says.
func takeUpgradeSteps(l *lake, s *site) {
	do := func(verb string, arguments ...string) string {
		l.Helper()
		printed, err := s.jetcdc(verb, arguments...)
		must(l.T, err)
		return string(printed)
	}
	if printed := do("status"); !strings.Contains(printed, "jetcdc resync FILE shop.truncated --prune") {
		l.Errorf("the status does not name the table that keeps rows:\n%s", printed)
	}
	if _, err := s.jetcdc("verify"); err == nil || !strings.Contains(err.Error(), "v is NULL, should be") || !strings.Contains(err.Error(), "1 kept, 1 different") {
		l.Errorf("verify should find the renamed column's NULLs, and says: %v", err)
	}
	if key := l.table("merged").Key; !slices.Equal(key, []string{"id"}) {
		l.Errorf("the merged table has the key %v", key)
	}

	do("resync", "shop.renamed,shop.truncated")
	do("resync", "shop.shard_1", "--rekey")
	must(l.T, s.catchUp())
	must(l.T, l.server.Exec("INSERT INTO shop.shard_2 VALUES (1, 'same key')"))
	must(l.T, s.catchUp())
	l.expectAll()
	l.expect("renamed", "SELECT * FROM shop.renamed")
	if printed := do("verify"); !strings.Contains(printed, "kept from before an earlier TRUNCATE or DROP: 2 rows") {
		l.Errorf("verify does not tell the kept rows:\n%s", printed)
	}
}

func restoreTopics(t *testing.T, cluster *rig.Kafka, records []storedRecord) {
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Address()))
	must(t, err)
	defer client.Close()
	created := map[string]bool{}
	for _, record := range records {
		if !created[record.Topic] {
			must(t, cluster.CreateTopic(record.Topic, 1, map[string]string{"cleanup.policy": "compact"}))
			created[record.Topic] = true
		}
		must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: record.Topic, Key: record.Key, Value: record.Value}).FirstErr())
	}
}

func expectIDs(t *testing.T, cluster *rig.Kafka, count int) {
	t.Helper()
	records, err := committedRecords(cluster)
	must(t, err)
	var got, want []string
	for _, record := range records {
		if record.Topic == rowsTopic {
			got = append(got, string(record.Key))
		}
	}
	for id := 1; id <= count; id++ {
		want = append(want, fmt.Sprintf(`{"TableId":"shop.t","id":%d}`, id))
	}
	if difference := rig.Difference(rowsTopic, got, want); difference != "" {
		t.Fatal(difference)
	}
}

func resumeKafka(t *testing.T, s *site, flags ...string) {
	cluster, err := rig.StartKafka()
	must(t, err)
	t.Cleanup(cluster.Close)
	restoreTopics(t, cluster, readJSON[[]storedRecord](t, s.path(recordsFile)))
	s.variables = []string{"brokers=" + cluster.Address()}
	expectIDs(t, cluster, recordedRows-5)

	for rows := recordedRows + 5; rows <= recordedRows+10; rows += 5 {
		must(t, s.appendTo(eventsFile, insertsOf(rows-4, rows)))
		_, err := s.jetcdc("run", append(flags, "--until-caught-up")...)
		must(t, err)
		expectIDs(t, cluster, rows)
	}
}
