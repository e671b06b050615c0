package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/client"

	"github.com/jetcdc/jetcdc/bench/rig"
	"github.com/jetcdc/jetcdc/deploy/status"
	"github.com/jetcdc/jetcdc/ingest"
)

// The workload is numbered steps, each a transaction.
//
//   - A row of accounts is inserted, changed a step or two later, perhaps deleted, and then left alone. So a change
//     that is lost or comes out of order leaves a row wrong for good.
//   - events has no key and only gains rows, numbered by their step. So it shows a change that comes twice.
//   - orders lands as a log of every image. Triggers keep the same log in MySQL.
//   - pets and tags, which has no key, change by the cascades of foreign keys from a table that is not captured.
//   - visits loses each row at once, and a filter keeps them in the sink. So no copy mends it when it is parked.
//   - scratch is truncated, dropped and copied again, any of which would hide a fault in the others.
var tables = []string{
	"CREATE DATABASE shop", "CREATE DATABASE aside", "USE shop",
	"CREATE TABLE aside.counter AS SELECT 0 AS step",
	"CREATE TABLE accounts (id BIGINT PRIMARY KEY, version INT NOT NULL, note LONGTEXT)",
	"INSERT INTO accounts " + rig.Sequence(20_000) + "SELECT -n, 0, SHA2(n, 256) FROM numbers",
	"CREATE TABLE events (step INT NOT NULL, payload TEXT)",
	"CREATE TABLE orders (id INT PRIMARY KEY, step INT NOT NULL)",
	"CREATE TABLE aside.trail (id INT, step INT, op TEXT)",
	"CREATE TRIGGER inserted AFTER INSERT ON orders FOR EACH ROW INSERT INTO aside.trail VALUES (NEW.id, NEW.step, '+I')",
	"CREATE TRIGGER updated AFTER UPDATE ON orders FOR EACH ROW INSERT INTO aside.trail VALUES (OLD.id, OLD.step, '-U'), (NEW.id, NEW.step, '+U')",
	"CREATE TRIGGER deleted AFTER DELETE ON orders FOR EACH ROW INSERT INTO aside.trail VALUES (OLD.id, OLD.step, '-D')",
	"CREATE TABLE aside.owners (id INT PRIMARY KEY)",
	"CREATE TABLE pets (id INT PRIMARY KEY, owner INT, name TEXT, FOREIGN KEY (owner) REFERENCES aside.owners (id) ON DELETE CASCADE ON UPDATE CASCADE)",
	"CREATE TABLE tags (step INT NOT NULL, pet INT, FOREIGN KEY (pet) REFERENCES pets (id) ON DELETE SET NULL)",
	"CREATE TABLE visits (step INT PRIMARY KEY)",
	"CREATE TABLE scratch (id INT PRIMARY KEY)",
}

const rules = `transform:
  - source-table: shop.accounts
    projection: version * 2 AS doubled, \*
    filter: version <> ${hidden}
  - source-table: shop.orders
    projection: \*, __data_event_type__ AS op
    primary-keys: ''
    converter-after-transform: SOFT_DELETE
  - source-table: shop.visits
    filter: __data_event_type__ <> '-D' AND step * 2 > 0
route:
  - source-table: shop.orders
    sink-table: shop.trail`

// truths are what each sink table should hold.
var truths = map[string]string{
	"accounts": "SELECT version * 2 AS doubled, accounts.* FROM shop.accounts WHERE version <> 3",
	"events":   "SELECT * FROM shop.events",
	"trail":    "SELECT * FROM aside.trail",
	"pets":     "SELECT * FROM shop.pets",
	"tags":     "SELECT * FROM shop.tags",
	"visits":   "SELECT step FROM shop.events",
	"scratch":  "SELECT * FROM shop.scratch",
}

func rowsOfStep(step int) []string {
	const perStep = 10_000
	id := func(stepsAgo, row int) int { return (step-stepsAgo)*perStep + row }
	statements := []string{
		fmt.Sprintf("INSERT INTO accounts (id, version) VALUES (%d, 1), (%d, 1), (%d, 1)", id(0, 0), id(0, 1), id(0, 2)),
		fmt.Sprintf("UPDATE accounts SET version = 2 WHERE id > 0 AND id IN (%d, %d)", id(1, 0), id(1, 1)),
		fmt.Sprintf("UPDATE accounts SET version = 3 + %d WHERE id > 0 AND id = %d", step%2, id(2, 1)),
		fmt.Sprintf("DELETE FROM accounts WHERE id > 0 AND id = %d", id(1, 2)),
		fmt.Sprintf("INSERT INTO events VALUES (%d, SHA2(%[1]d, 256))", step),
		fmt.Sprintf("INSERT INTO orders VALUES (%d, %d) ON DUPLICATE KEY UPDATE step = %[2]d", step%7, step),
		fmt.Sprintf("DELETE FROM orders WHERE id = %d", step%11),
		fmt.Sprintf("INSERT INTO visits VALUES (%d)", step),
		fmt.Sprintf("DELETE FROM visits WHERE step = %d", step),
		fmt.Sprintf("INSERT INTO scratch (id) VALUES (%d)", step),
		fmt.Sprintf("INSERT INTO aside.owners VALUES (%d)", step),
		fmt.Sprintf("INSERT INTO pets VALUES (%d, %[1]d, 'Rex'), (-%[1]d, %[1]d, 'Tom')", step),
		fmt.Sprintf("INSERT INTO tags VALUES (%d, %[1]d)", step),
		fmt.Sprintf("UPDATE aside.owners SET id = -id WHERE id = %d AND id %% 3 = 0", step-1),
		fmt.Sprintf("DELETE FROM aside.owners WHERE id IN (%d, -%[1]d) AND id %% 2 = 0", max(step-2, 0)),
	}
	switch step % 400 {
	case 100: // a transaction of several batches
		statements = append(statements, fmt.Sprintf("INSERT INTO accounts (id, version, note) %s SELECT %d + n, 1, REPEAT(SHA2(n, 256), 8) FROM numbers", rig.Sequence(3000), id(0, 2)))
	case 200:
		statements = append(statements, fmt.Sprintf("DELETE FROM accounts WHERE id BETWEEN %d AND %d", id(100, 50), id(100, 9000)))
	case 300: // a row too large for a message
		statements = append(statements, fmt.Sprintf("UPDATE accounts SET note = REPEAT('x', 1500000) WHERE id = %d", id(0, 0)))
	case 301:
		statements = append(statements, fmt.Sprintf("UPDATE accounts SET note = 'short' WHERE id = %d", id(1, 0)))
	}
	return statements
}

// changeAfter returns the DDL that follows a step, if any. One that a restart of MySQL has cut off makes later ones fail.
func changeAfter(step int) []string {
	const every = 40
	changes := [][]string{
		{"ALTER TABLE accounts ADD COLUMN extra_N INT DEFAULT 7"},
		{"TRUNCATE scratch"},
		{"ALTER TABLE accounts MODIFY extra_N BIGINT DEFAULT 7"},
		{"ALTER TABLE scratch ADD COLUMN made DOUBLE DEFAULT (id * 2)"}, // which only a copy can tell
		{"ALTER TABLE accounts RENAME COLUMN extra_N TO spare_N"},
		{"DROP TABLE scratch", "CREATE TABLE scratch (id INT PRIMARY KEY)"},
		{"ALTER TABLE accounts DROP COLUMN spare_N"},
	}
	if step%every != 0 {
		return nil
	}
	turn := step/every - 1
	statements := changes[turn%len(changes)]
	statements[0] = strings.ReplaceAll(statements[0], "_N", fmt.Sprint("_", turn/len(changes)))
	return statements
}

// awaitLogCopied must come before the first write, since no copy of orders or visits has the earlier changes.
func (s *site) awaitLogCopied() {
	s.Helper()
	s.await("orders and visits are followed", func(shown *status.Status) bool {
		return hasPhase(shown, "shop.orders", ingest.Following) && hasPhase(shown, "shop.visits", ingest.Following)
	})
}

// write keeps MySQL under writes and DDL until stop is called, which returns the count of steps.
func (s *site) write() (stop func() int) {
	ctx, cancel := context.WithCancel(s.Context())
	var writing sync.WaitGroup
	steps := 0
	writing.Go(func() {
		for ctx.Err() == nil {
			if conn, err := s.mysql.Connect(); err == nil {
				steps = max(steps, s.writeSteps(ctx, conn))
				_ = conn.Close()
			}
			time.Sleep(50 * time.Millisecond)
		}
	})
	stop = func() int {
		cancel()
		writing.Wait()
		s.must(s.mysql.Exec("CREATE TABLE IF NOT EXISTS shop.scratch (id INT PRIMARY KEY)"))
		return steps
	}
	s.Cleanup(func() { cancel(); writing.Wait() })
	return stop
}

// writeSteps returns at the first failure, as when MySQL restarts. The counter tells the next call where to go on.
func (s *site) writeSteps(ctx context.Context, conn *client.Conn) (step int) {
	run := func(statements ...string) bool {
		return !slices.ContainsFunc(statements, func(statement string) bool {
			_, err := conn.Execute(statement)
			return err != nil
		})
	}
	counter, err := conn.Execute("SELECT step FROM aside.counter FOR UPDATE")
	if err != nil || !run("USE shop", "CREATE TABLE IF NOT EXISTS scratch (id INT PRIMARY KEY)") {
		return 0
	}
	for step = int(counter.Values[0][0].AsInt64()); ctx.Err() == nil; time.Sleep(25 * time.Millisecond) {
		if !run(slices.Concat([]string{"BEGIN", "UPDATE aside.counter SET step = step + 1"}, rowsOfStep(step+1), []string{"COMMIT"})...) {
			break
		}
		step++
		if s.withoutDDL || !s.holdsDDL.TryLock() {
			continue
		}
		isChanged := run(changeAfter(step)...)
		s.holdsDDL.Unlock()
		if !isChanged {
			break
		}
	}
	return step
}

func (s *site) lake(name string) *rig.Table {
	s.Helper()
	table, err := reader.Iceberg(s.warehouse, "shop."+name)
	s.must(err)
	return table
}

// expectTruth compares sink tables with MySQL, or all of them if none is named.
func (s *site) expectTruth(names ...string) {
	s.Helper()
	for name, query := range truths {
		if len(names) > 0 && !slices.Contains(names, name) {
			continue
		}
		want, err := reader.Query(s.mysql, query)
		s.must(err)
		got := s.lake(name)
		if !slices.Equal(got.Columns, want.Columns) {
			s.Fatalf("%s has the columns %v, want %v", name, got.Columns, want.Columns)
		}
		if difference := rig.Difference(name, got.Rows, want.Rows); difference != "" {
			s.Fatal(difference)
		}
	}
}

// expectEventsInOrder wants the table to hold each step up to some one, once. It returns that step.
func (s *site) expectEventsInOrder() int {
	s.Helper()
	var steps []int
	for _, row := range s.lake("events").Rows {
		var step int
		s.must(json.Unmarshal([]byte(row[1:strings.IndexByte(row, ',')]), &step))
		steps = append(steps, step)
	}
	slices.Sort(steps)
	for i, step := range steps {
		if step != i+1 {
			s.Fatalf("events has step %d in the place of %d", step, i+1)
		}
	}
	return len(steps)
}
