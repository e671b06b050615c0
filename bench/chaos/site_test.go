package chaos

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jetcdc/jetcdc/bench/rig"
	"github.com/jetcdc/jetcdc/deploy"
	"github.com/jetcdc/jetcdc/deploy/broker"
	"github.com/jetcdc/jetcdc/deploy/status"
	"github.com/jetcdc/jetcdc/stages"
)

// patience only ends a test that hangs.
const patience = 3 * time.Minute

// site is one deployment: MySQL, a cluster, a REST catalog, and instances of stages.
type site struct {
	testing.TB
	folder, warehouse string
	mysql             *rig.MySQL
	toMySQL           *rig.Relay
	catalog           *rig.RESTCatalog
	// cluster is nil where one process runs all stages on its data folder.
	cluster *rig.Cluster
	broker  broker.Broker

	// lanes is the pipeline.parallelism, and environment the variables, of the copies that start next.
	lanes       int
	environment []string
	copies      []*stageCopy
	started     int
	// withoutDDL is for tests that reset, which keeps a column whose drop was lost.
	withoutDDL bool
	// holdsDDL makes the workload leave out its DDL while it is locked.
	holdsDDL sync.Mutex
}

// stageCopy is a process that is not to exit by itself.
type stageCopy struct {
	*rig.Process
	stage string
}

// newSite starts MySQL with the workload's tables.
func newSite(t testing.TB) *site {
	needPrograms(t)
	s := &site{TB: t, folder: t.TempDir(), lanes: 1}
	if *keep != "" {
		s.folder = filepath.Join(*keep, t.Name())
		s.must(os.RemoveAll(s.folder))
		s.must(os.MkdirAll(s.folder, 0o755))
	}
	s.warehouse, s.broker.DataDir = filepath.Join(s.folder, "warehouse"), filepath.Join(s.folder, "state")
	var err error
	s.mysql, err = rig.StartMySQL()
	s.must(err)
	t.Cleanup(func() { _ = s.mysql.Stop() })
	s.toMySQL, err = rig.StartRelay(s.mysql.Port)
	s.must(err)
	t.Cleanup(s.toMySQL.Stop)
	s.must(s.mysql.Exec(tables...))
	return s
}

// newClusterSite is newSite with all servers, and the workload's pipeline with further lines in its pipeline block.
func newClusterSite(t testing.TB, settings ...string) *site {
	s := newSite(t)
	s.startCluster(s.folder)
	s.startCatalog()
	s.writePipeline(rules, settings...)
	return s
}

func (s *site) startCluster(stores string) {
	var err error
	s.cluster, err = rig.StartCluster(program("nats-server"), s.folder, stores)
	s.must(err)
	s.Cleanup(func() {
		// A new cluster elects no leader while one node is missing, of which the stages see only that it is unavailable.
		for i, node := range s.cluster.Nodes {
			if s.Failed() {
				s.Logf("NATS node %d (exited: %t):\n%s", i, node.HasExited(), tail(node.Process))
			}
		}
		s.cluster.Stop()
	})
	s.broker.URL = s.cluster.URL()
}

func (s *site) startCatalog() {
	var err error
	s.catalog, err = rig.StartRESTCatalog(s.warehouse)
	s.must(err)
	s.Cleanup(func() { _ = s.catalog.Stop() })
}

func (s *site) writePipeline(rules string, settings ...string) {
	sink := "catalog.properties.warehouse: " + s.warehouse
	if s.catalog != nil {
		sink = "catalog.properties.type: rest\n  catalog.properties.uri: " + s.catalog.URL
	}
	text := fmt.Sprintf(`source:
  type: mysql
  hostname: 127.0.0.1
  port: %d
  username: %s
  password: %s
  tables: shop.\.*
  scan.binlog.newly-added-table.enabled: true
sink:
  type: iceberg
  sink.commit.interval: 500ms
  %s
%s
pipeline:
  schema.change.behavior: EVOLVE
  parallelism: ${lanes}
  %s
`, s.toMySQL.Port, rig.User, rig.Password, sink, rules, strings.Join(settings, "\n  "))
	s.must(os.WriteFile(s.file(), []byte(text), 0o600))
}

func (s *site) file() string { return filepath.Join(s.folder, "shop.yaml") }

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) command(name, verb string, flags ...string) *rig.Process {
	s.Helper()
	cmd := rig.Command(program("jetcdc"), append([]string{verb, s.file(), "--data-dir", s.broker.DataDir, "--nats", s.broker.URL, "--set", fmt.Sprint("lanes=", s.lanes), "--set", "hidden=3"}, flags...)...)
	cmd.Env = append(append(cmd.Env, "XDG_CACHE_HOME="+filepath.Join(s.folder, "cache")), s.environment...)
	s.started++
	log := fmt.Sprintf("%03d-%s.log", s.started, name)
	process, err := rig.StartProcess(cmd, filepath.Join(s.folder, log))
	s.must(err)
	s.Cleanup(func() {
		if wasRunning := !process.HasExited(); s.Failed() && wasRunning {
			s.Logf("%s:\n%s", log, tail(process))
		}
		process.Kill()
	})
	return process
}

func tail(process *rig.Process) string {
	output := process.Output()
	return output[max(0, len(output)-1500):]
}

func (s *site) start(stages ...string) (last *stageCopy) {
	s.Helper()
	// As on a service's command line, --take-over is always there.
	for _, stage := range stages {
		last = &stageCopy{s.command(stage, "run", "--stage", stage, "--take-over"), stage}
		s.copies = append(s.copies, last)
	}
	return last
}

func (s *site) copiesOf(stage string) []*stageCopy {
	return slices.DeleteFunc(slices.Clone(s.copies), func(c *stageCopy) bool { return c.stage != stage })
}

func (s *site) forget(gone *stageCopy) {
	s.copies = slices.DeleteFunc(s.copies, func(c *stageCopy) bool { return c == gone })
}

func (s *site) kill(victim *stageCopy) {
	s.Helper()
	s.checkCopies()
	s.forget(victim)
	victim.Kill()
}

// stop wants copies to exit cleanly at SIGTERM.
func (s *site) stop(copies ...*stageCopy) {
	s.Helper()
	copies = slices.Clone(copies)
	for _, c := range copies {
		s.forget(c)
		c.Signal(syscall.SIGTERM)
	}
	for _, c := range copies {
		s.expectExit(c.Process, 0)
	}
}

func (s *site) awaitExit(process *rig.Process) int {
	s.Helper()
	s.eventually("a process exits", process.HasExited)
	return process.ProcessState.ExitCode()
}

func (s *site) expectExit(process *rig.Process, want int) {
	s.Helper()
	if got := s.awaitExit(process); got != want {
		s.Fatalf("%v exited with status %d, want %d:\n%s", process.Args[1:], got, want, tail(process))
	}
}

func (s *site) checkCopies() {
	s.Helper()
	for _, c := range s.copies {
		if c.HasExited() {
			s.Fatalf("a copy of %s has exited by itself:\n%s", c.stage, tail(c.Process))
		}
	}
}

func (s *site) eventually(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(100 * time.Millisecond) {
		if s.checkCopies(); time.Now().After(deadline) {
			s.Fatal("it never happened that ", what)
		}
	}
}

// await returns the first status for which the condition holds.
func (s *site) await(what string, holds func(*status.Status) bool) (shown *status.Status) {
	s.Helper()
	pipeline, err := deploy.Load(s.file(), nil)
	s.must(err)
	defer func() {
		if s.Failed() && err == nil {
			var text strings.Builder
			err = shown.Print(&text)
			s.Log("\n", text.String())
		} else if s.Failed() {
			s.Log("the last status failed: ", err)
		}
	}()
	s.eventually(what, func() bool {
		ctx, cancel := context.WithTimeout(s.Context(), 10*time.Second)
		defer cancel()
		if shown, err = pipeline.Status(ctx, &s.broker); err == nil && holds(shown) {
			return true
		}
		time.Sleep(200 * time.Millisecond)
		return false
	})
	return shown
}

func (s *site) status() *status.Status {
	s.Helper()
	return s.await("there is a status", func(*status.Status) bool { return true })
}

func stageIn(shown *status.Status, name string) status.Stage {
	return shown.Stages[slices.Index(stages.Names, name)]
}

// active returns the instances of a stage that are at work.
func (s *site) active(shown *status.Status, stage string) []*stageCopy {
	return slices.DeleteFunc(s.copiesOf(stage), func(c *stageCopy) bool {
		return !slices.ContainsFunc(stageIn(shown, stage).Instances, func(other status.Instance) bool { return other.Active && other.PID == c.Process.Process.Pid })
	})
}

// catchUp returns once the copies that run have committed all that MySQL holds.
func (s *site) catchUp() {
	s.Helper()
	s.expectExit(s.command("catch-up", "run", "--stage", "transform", "--until-caught-up"), 0)
}
