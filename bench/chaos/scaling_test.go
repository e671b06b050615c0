package chaos

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetcdc/jetcdc/bench/rig"
	"github.com/jetcdc/jetcdc/deploy/status"
	"github.com/jetcdc/jetcdc/stages"
)

// awaitShares waits until the instances of the sink hold so many lanes each, fewest first.
func (s *site) awaitShares(want ...int) *status.Status {
	s.Helper()
	return s.await(fmt.Sprint("the lanes are shared as ", want), func(shown *status.Status) bool {
		var shares []int
		for _, c := range stageIn(shown, "sink").Instances {
			shares = append(shares, len(c.Lanes))
		}
		slices.Sort(shares)
		return slices.Equal(shares, want)
	})
}

func (s *site) jetStream() jetstream.JetStream {
	conn, err := nats.Connect(s.broker.URL)
	s.must(err)
	s.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	s.must(err)
	return js
}

func TestCopiesComeAndGo(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.startCluster(s.folder)
	s.startCatalog()
	s.writePipeline(rules)

	// Every server is down when the stages start.
	s.must(s.catalog.Down())
	for _, node := range s.cluster.Nodes {
		node.Kill()
	}
	s.lanes = 4
	s.start("sink", "schema-evolve", "transform", "route", "capture")
	s.awaitLog("sink", "waiting for NATS")
	closed, err := rig.FreePort()
	s.must(err)
	s.toMySQL.Target.Store(int64(closed))
	for _, node := range s.cluster.Nodes {
		s.must(node.Start())
	}
	// Capture waits until the sink knows whether there are tables to take over.
	s.await("the sink is failing", func(shown *status.Status) bool { return stageIn(shown, "sink").Failing && shown.Bottleneck == "sink" })
	s.must(s.catalog.Up())
	s.await("the source is failing", func(shown *status.Status) bool { return strings.Contains(shown.Failure, "cannot reach MySQL") })
	s.toMySQL.Target.Store(int64(s.mysql.Port))
	s.awaitLogCopied()
	stop := s.write()

	streams := s.jetStream().ListStreams(t.Context())
	count := 0
	for info := range streams.Info() {
		if count++; info.Config.Replicas != 3 {
			t.Errorf("stream %s has %d replicas", info.Config.Name, info.Config.Replicas)
		}
	}
	if s.must(streams.Err()); count == 0 {
		t.Error("no stream is listed")
	}

	s.awaitShares(4)
	second := s.start("sink")
	s.awaitShares(2, 2)
	s.start("sink")
	shown := s.awaitShares(1, 1, 2)
	tablesOf := make([]int, s.lanes)
	for _, table := range shown.SinkTables {
		tablesOf[table.Lane]++
	}
	if slices.Max(tablesOf) > slices.Min(tablesOf)+1 {
		t.Errorf("the lanes have %v tables", tablesOf)
	}
	s.stop(second)
	s.awaitShares(2, 2)
	s.lanes = 3
	s.start("sink")
	s.awaitShares(1, 1, 1)

	s.environment = []string{"TZ=Pacific/Chatham"}
	otherZone := s.command("other-zone", "run", "--stage", "transform", "--from-now")
	s.environment = nil
	otherRules := s.command("other-rules", "run", "--stage", "transform", "--from-now", "--set", "hidden=4")
	for _, stranger := range []*rig.Process{otherZone, otherRules} {
		if s.expectExit(stranger, 1); !strings.Contains(stranger.Output(), "run with other rules") {
			t.Errorf("%v said %s", stranger.Args, stranger.Output())
		}
	}

	stop()
	s.catchUp()
	s.expectTruth()
	if tags := s.lake("accounts").Tags; len(tags) > 0 {
		t.Errorf("accounts was copied again: %v", tags)
	}
}

func (s *site) awaitLog(stage, text string) {
	s.Helper()
	s.eventually(stage+" logs "+text, func() bool {
		return slices.ContainsFunc(s.copiesOf(stage), func(c *stageCopy) bool { return strings.Contains(c.Output(), text) })
	})
}

// BenchmarkFailover times kill -9 of the active copy of each stage until its standby has put out a batch.
func BenchmarkFailover(b *testing.B) {
	s := newClusterSite(b)
	s.start(slices.Repeat(stages.Names, 2)...)
	s.awaitLogCopied()
	stop := s.write()
	longest := map[string]time.Duration{}
	for b.Loop() {
		for _, stage := range []string{"capture", "route", "schema-evolve", "sink"} {
			shown := s.await("there is a standby", func(shown *status.Status) bool {
				return len(stageIn(shown, stage).Instances) == 2 && len(s.active(shown, stage)) == 1
			})
			s.kill(s.active(shown, stage)[0])
			killed, standby := time.Now(), s.copiesOf(stage)[0].Process.Process.Pid
			before := stageIn(shown, stage).Instances
			s.await("the standby works", func(shown *status.Status) bool {
				return slices.ContainsFunc(stageIn(shown, stage).Instances, func(c status.Instance) bool {
					return c.PID == standby && !slices.ContainsFunc(before, func(was status.Instance) bool { return was.PID == standby && was.Batches == c.Batches })
				})
			})
			longest[stage] = max(longest[stage], time.Since(killed))
			s.start(stage)
		}
	}
	stop()
	s.catchUp()
	s.expectTruth()
	for stage, took := range longest {
		b.ReportMetric(took.Seconds(), "s-"+stage)
	}
}

// BenchmarkTransformCopies times a costly rule on one table, from a filled ROUTED to the sink's commit. Each process has one core.
func BenchmarkTransformCopies(b *testing.B) {
	const rows = 300_000
	masked := "note"
	for digit := range 10 {
		masked = fmt.Sprintf("REGEXP_REPLACE(%s, '(?<!x)%d', '_')", masked, digit)
	}
	for _, copies := range []int{1, 2} {
		b.Run(fmt.Sprint(copies), func(b *testing.B) {
			s := newSite(b)
			s.must(s.mysql.Exec("INSERT INTO shop.accounts " + rig.Sequence(rows-20_000) + "SELECT n, 0, SHA2(n, 256) FROM numbers"))
			s.environment = []string{"GOMAXPROCS=1"}
			s.startCluster(s.folder)
			s.writePipeline("transform:\n  - source-table: shop.accounts\n    projection: id, " + masked + " AS masked")
			s.start("capture", "route", "schema-evolve", "sink")
			s.await("all rows are routed", func(shown *status.Status) bool {
				return len(shown.Tables) > 0 && !slices.ContainsFunc(shown.Tables, func(t status.Table) bool { return t.Phase != "following" }) && stageIn(shown, "route").Backlog == 0
			})
			b.ResetTimer()
			s.start(slices.Repeat([]string{"transform"}, copies)...)
			s.expectExit(s.command("catch-up", "run", "--stage", "route", "--until-caught-up"), 0)
			b.StopTimer()

			shown := s.await("every row is counted", func(shown *status.Status) bool {
				var counted int64
				for _, c := range stageIn(shown, "transform").Instances {
					counted += c.Rows
				}
				return counted >= rows
			})
			for i, c := range stageIn(shown, "transform").Instances {
				b.ReportMetric(float64(c.Batches), fmt.Sprint("batches-copy-", i+1))
			}
			want, err := reader.Query(s.mysql, "SELECT id, REGEXP_REPLACE(note, '[0-9]', '_') AS masked FROM shop.accounts")
			s.must(err)
			if difference := rig.Difference("accounts", s.lake("accounts").Rows, want.Rows); difference != "" {
				b.Fatal(difference)
			}
		})
	}
}
