package mysql

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/jetcdc/jetcdc/bench/rig"
)

var (
	keyGraphs = flag.Uint64("key-graphs", 6, "how many random graphs of foreign keys to try")
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first")
)

// Every change must name the row as the sink has it, so one that comes twice fails too, as it would on MySQL 9.6.
func TestRandomCascades(t *testing.T) {
	needServer(t)
	for seed := *firstSeed; seed < *firstSeed+*keyGraphs; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { tryKeyGraph(t, seed) })
	}
}

func tryKeyGraph(t *testing.T, seed uint64) {
	database, tangled := fmt.Sprint("graph", places.Add(1)), seed%3 == 0
	graph, c := rig.NewKeyGraph(database, seed, tangled), newTestCapture(t, database, seed)
	c.TableNeeds.DeletesByKey = seed%2 == 0
	t.Log(strings.Join(graph.Schema, ";\n"))
	check(t, testServer.Exec(graph.Schema...))
	t.Cleanup(func() {
		check(t, testServer.Exec("SET foreign_key_checks = 0", "DROP DATABASE "+database, "DROP DATABASE "+database+"_aside"))
	})
	conn, err := testServer.Connect()
	check(t, err)
	defer conn.Close()
	check(t, graph.Work(conn, 150))
	underKills := func() {
		worked := make(chan error, 1)
		go func() { worked <- graph.Work(conn, 150) }()
		for range 6 {
			c.read(1 + c.random.IntN(90))
		}
		check(t, <-worked)
		c.catchUp()
		c.expectEqual(graph.Captured...)
	}

	underKills()
	copies := c.copies()
	underKills()
	if !tangled && c.copies() != copies {
		t.Fatalf("kills have cost %d copies", c.copies()-copies)
	}

	check(t, os.RemoveAll(c.folder))
	c.catchUp()
	if !tangled && c.copies() != copies {
		t.Fatalf("an index that was deleted while nothing changed has cost %d copies", c.copies()-copies)
	}
	check(t, graph.Work(conn, 100))
	c.read(1 + c.random.IntN(90))
	check(t, os.RemoveAll(c.folder))
	underKills()
	if stores, _ := os.ReadDir(c.folder); testServer.Release == rig.MySQL9 && len(stores) > 0 {
		t.Error("a server that logs cascades has got an index")
	}
	t.Logf("%d events, %d cut transactions, %d copies", len(c.events), c.cuts, c.copies())
}
