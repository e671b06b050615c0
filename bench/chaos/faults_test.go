package chaos

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/jetcdc/jetcdc/bench/rig"
	"github.com/jetcdc/jetcdc/deploy/status"
	"github.com/jetcdc/jetcdc/stages"
)

// pastALease is longer than a lease lasts.
const pastALease = 7 * time.Second

// mostInARound is how many faults may overlap.
const mostInARound = 7

// storm causes faults in rounds. Those of a round overlap, and the next begins once the pipeline has committed again.
type storm struct {
	*site
	random *rand.Rand
	// before is the status at the start of the round.
	before *status.Status
	// busy are the processes and servers that a fault of this round has taken.
	busy  map[string]bool
	cures []cure
	// caused counts the faults of this round.
	caused int
	// released counts the remedies for parked tables.
	released int
	// inherited counts the steps that events had at the last take-over.
	inherited int
	// isTakingOver says that DDL is held until the pipeline commits again.
	isTakingOver bool
}

type cure struct {
	at    time.Time
	apply func()
}

// A fault reports what it has done, or "" if another of the round is in its way.
var kinds = map[string]func(*storm) string{
	"kill a stage":         (*storm).killStage,
	"pause a stage":        (*storm).pauseStage,
	"kill a node":          (*storm).killNode,
	"pause a node":         (*storm).pauseNode,
	"kill all nodes":       (*storm).killCluster,
	"cut NATS clients":     func(s *storm) string { return s.cut(func(n *rig.Node) *rig.Relay { return n.Clients }) },
	"cut NATS routes":      func(s *storm) string { return s.cut(func(n *rig.Node) *rig.Relay { return n.Routes }) },
	"cut MySQL":            func(s *storm) string { s.toMySQL.Cut(); return "all connections" },
	"restart MySQL":        func(s *storm) string { s.must(s.mysql.Restart()); return "cleanly" },
	"stop the catalog":     (*storm).stopCatalog,
	"add or remove a copy": (*storm).resize,
	"change the lanes":     (*storm).changeLanes,
	"park a source table":  (*storm).parkSource,
	"park a sink table":    (*storm).parkSink,
	"lose the state":       (*storm).loseState,
}

// frequent kinds have several targets.
var frequent = []string{"kill a stage", "kill a stage", "kill a stage", "pause a stage", "pause a stage", "kill a node", "add or remove a copy"}

func TestFaults(t *testing.T) {
	t.Parallel()
	s := &storm{site: newClusterSite(t, "buffer.size: 32mb"), random: rand.New(rand.NewPCG(*seed, 7))}
	s.lanes = 3
	stages := slices.Repeat(stages.Names, 2)
	s.random.Shuffle(len(stages), func(i, j int) { stages[i], stages[j] = stages[j], stages[i] })
	s.start(stages...)
	s.awaitLogCopied()
	stop := s.write()

	total, caused := cmp.Or(*faults, len(kinds)), map[string]int{}
	var deck []string
	for done := 0; done < total; {
		s.awaitProgress()
		s.expectEventsInOrder()
		if s.random.IntN(2) == 0 {
			s.unpark(s.before)
		}
		s.busy = map[string]bool{}
		s.caused = 0
		for range min(1+s.random.IntN(mostInARound), total-done) {
			if len(deck) == 0 {
				if deck = slices.Sorted(maps.Keys(kinds)); done > 0 {
					deck = append(deck, frequent...)
				}
				s.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
			}
			kind, target := s.causeOneOf(deck)
			if target == "" {
				break
			}
			done++
			s.caused++
			t.Logf("%s fault %d: %s: %s", time.Now().Format("15:04:05.000"), done, deck[kind], target)
			caused[deck[kind]]++
			deck = slices.Delete(deck, kind, kind+1)
			time.Sleep(s.upTo(time.Second))
		}
		s.heal()
		if s.isTakingOver {
			s.awaitProgress()
			s.isTakingOver = false
			s.holdsDDL.Unlock()
		}
	}
	s.awaitProgress()
	steps := stop()
	s.unparkAll()
	s.expectTruth()
	if got := s.expectEventsInOrder(); got != steps {
		t.Errorf("events has %d steps of %d", got, steps)
	}
	if tags := s.lake("accounts").Tags; len(tags) > 0 {
		t.Errorf("accounts was copied again, which mends any fault before it: %v", tags)
	}
	// The counts are saved with the cursor, so they too are exact.
	shown := s.status()
	if i := slices.IndexFunc(shown.SinkTables, func(t status.SinkTable) bool { return t.Table == "shop.events" }); shown.SinkTables[i].Inserts != int64(steps-s.inherited) {
		t.Errorf("status counts %d inserts into events, want %d", shown.SinkTables[i].Inserts, steps-s.inherited)
	}
	s.stop(s.copies...)
	t.Logf("seed %d: %d transactions, %d processes, %d parkings ended, faults %v", *seed, steps, s.started, s.released, caused)
}

// causeOneOf causes the first of some faults that no other is in the way of. Its target is empty if there is none.
func (s *storm) causeOneOf(deck []string) (index int, target string) {
	for i, kind := range deck {
		if target := kinds[kind](s); target != "" {
			return i, target
		}
	}
	return 0, ""
}

// awaitProgress returns once every lane has committed what MySQL has written since the call.
func (s *storm) awaitProgress() {
	s.Helper()
	since := time.Now()
	s.before = s.await("the pipeline commits again", func(shown *status.Status) bool {
		return len(shown.SinkTables) >= len(truths) && shown.Lag != nil && shown.At.Add(-time.Duration(float64(*shown.Lag)*float64(time.Second))).After(since)
	})
}

func (s *storm) upTo(longest time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(longest)))
}

func (s *storm) after(delay time.Duration, apply func()) {
	s.cures = append(s.cures, cure{time.Now().Add(delay), apply})
}

func (s *storm) heal() {
	slices.SortFunc(s.cures, func(a, b cure) int { return a.at.Compare(b.at) })
	for _, next := range s.cures {
		time.Sleep(time.Until(next.at))
		next.apply()
	}
	s.cures = nil
}

func (s *storm) take(what string) bool {
	free := !s.busy[what]
	s.busy[what] = true
	return free
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// victim is a copy at work, or nil.
func (s *storm) victim() *stageCopy {
	stage := pick(s.random, stages.Names)
	if !s.take(stage) {
		return nil
	}
	if active := s.active(s.before, stage); len(active) > 0 {
		return pick(s.random, active)
	}
	return pick(s.random, s.copiesOf(stage))
}

func (s *storm) killStage() string {
	victim := s.victim()
	if victim == nil {
		return ""
	}
	s.kill(victim)
	s.after(s.upTo(2*time.Second), func() { s.start(victim.stage) })
	return victim.stage
}

func (s *storm) pause(process *rig.Process) {
	process.Signal(syscall.SIGSTOP)
	s.after(pastALease+s.upTo(2*time.Second), func() { process.Signal(syscall.SIGCONT) })
}

func (s *storm) pauseStage() string {
	victim := s.victim()
	if victim == nil {
		return ""
	}
	s.pause(victim.Process)
	return victim.stage
}

// onNode may take a second node in one round, and with it the cluster's quorum.
func (s *storm) onNode(harm func(*rig.Node)) string {
	i := s.random.IntN(len(s.cluster.Nodes))
	name := fmt.Sprint("nats", i)
	if !s.take(name) {
		return ""
	}
	harm(s.cluster.Nodes[i])
	return name
}

func (s *storm) crash(node *rig.Node) {
	node.Kill()
	s.after(s.upTo(4*time.Second), func() { s.must(node.Start()) })
}

func (s *storm) killNode() string { return s.onNode(s.crash) }

func (s *storm) pauseNode() string { return s.onNode(func(node *rig.Node) { s.pause(node.Process) }) }

func (s *storm) killCluster() string {
	for i := range s.cluster.Nodes {
		if !s.take(fmt.Sprint("nats", i)) {
			return ""
		}
	}
	for _, node := range s.cluster.Nodes {
		s.crash(node)
	}
	return "at once"
}

func (s *storm) cut(relay func(*rig.Node) *rig.Relay) string {
	for _, node := range s.cluster.Nodes {
		relay(node).Cut()
	}
	return "all connections"
}

func (s *storm) stopCatalog() string {
	if !s.take("catalog") {
		return ""
	}
	s.must(s.catalog.Down())
	outage := time.Second + s.upTo(7*time.Second)
	s.after(outage, func() { s.must(s.catalog.Up()) })
	return "for " + outage.Round(time.Second).String()
}

func (s *storm) resize() string {
	stage := pick(s.random, []string{"transform", "sink", pick(s.random, stages.Names)})
	if !s.take(stage) {
		return ""
	}
	if copies := s.copiesOf(stage); len(copies) > 1+s.random.IntN(2) {
		leaving := pick(s.random, copies)
		s.forget(leaving)
		leaving.Signal(syscall.SIGTERM)
		s.after(pastALease+2*time.Second, func() { s.expectExit(leaving.Process, 0) })
		return "one fewer of " + stage
	}
	s.start(stage)
	return "one more of " + stage
}

// changeLanes replaces one copy of the sink, as the first step of a rolling update does.
func (s *storm) changeLanes() string {
	if !s.take("sink") {
		return ""
	}
	s.lanes = 1 + (s.lanes+s.random.IntN(3))%4
	old := s.copiesOf("sink")[0]
	s.start("sink")
	s.after(2*time.Second, func() { s.stop(old) })
	return fmt.Sprint("to ", s.lanes)
}

// loseState kills every stage, and has new ones take over from the sink. It begins a round, since it needs the cluster.
// The round's other faults fall into the take-over.
func (s *storm) loseState() string {
	if s.caused > 0 {
		return ""
	}
	// DDL that cannot be followed backwards would have a table copied, and that mends any fault before it.
	s.holdsDDL.Lock()
	s.isTakingOver = true
	// So would a table that is lost while its kept events come again.
	s.unparkAll()
	s.awaitProgress()

	var lost []string
	for _, victim := range slices.Clone(s.copies) {
		lost = append(lost, victim.stage)
		s.kill(victim)
	}
	s.eventually("the leases have run out", func() bool { return s.awaitExit(s.command("reset", "reset", "--for-take-over", "--yes")) == 0 })
	s.inherited = s.expectEventsInOrder()
	s.start(lost...)
	// A process that is still starting would not stop cleanly at a later fault's signal.
	s.before = s.await("the new processes have joined", func(shown *status.Status) bool {
		return !slices.ContainsFunc(s.copies, func(c *stageCopy) bool {
			return !slices.ContainsFunc(stageIn(shown, c.stage).Instances, func(joined status.Instance) bool { return joined.PID == c.Process.Process.Pid })
		})
	})
	return fmt.Sprint("after step ", s.inherited)
}
