package main

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jetcdc/jetcdc/bench/rig"
)

// cascades prints what the index of a foreign key adds to a table's copy, and what cascades take. Each parent has three
// children, which lie far apart.
func (b *bench) cascades() error {
	rows := 2_000_000 / b.shrink
	parents := rows / 3
	return b.withSource(func(s *source) error {
		err := s.server.Exec("SET GLOBAL innodb_buffer_pool_size = 2 << 30", "SET GLOBAL innodb_redo_log_capacity = 2 << 30", "SET sql_log_bin = 0",
			"CREATE DATABASE above", "CREATE TABLE above.parent (id INT PRIMARY KEY) ENGINE = InnoDB",
			"INSERT INTO above.parent "+rig.Sequence(parents)+"SELECT n FROM numbers ORDER BY n",
			"CREATE DATABASE below", "USE below", fmt.Sprintf(realTable, 0),
			fmt.Sprintf("INSERT INTO t0 %s SELECT n, 1 + n * 7919 %% %d, TO_BASE64(RANDOM_BYTES(140)) FROM numbers ORDER BY n", rig.Sequence(rows), parents),
			"ALTER TABLE t0 ADD CONSTRAINT up FOREIGN KEY (k) REFERENCES above.parent (id)")
		if err != nil {
			return err
		}
		var plain cost
		var p *pipeline
		for i, key := range []keyCase{
			{"no cascade", "ON DELETE RESTRICT", ""},
			{"an index of keys", "ON DELETE CASCADE ON UPDATE CASCADE", ""},
			{"an index of whole rows", "ON DELETE CASCADE ON UPDATE CASCADE", "transform: [{source-table: below.t0, primary-keys: id, filter: k > 0}]"},
		} {
			var copied cost
			if p, copied, err = b.copyWithKey(s, key); err != nil {
				return err
			}
			if i == 0 {
				plain = copied
			}
			fmt.Printf("copy of %d rows, %-22s %s, %4.1f s of CPU, %+3.0f%% time, index of %d MB\n",
				rows, key.title, copied, copied.cpuSeconds, 100*(copied.seconds/plain.seconds-1), p.indexSize()>>20)
			if i == 0 {
				continue
			}
			delay, err := p.timeCascade(parents - i)
			if err != nil {
				return err
			}
			fmt.Printf("  a cascade to three rows is in the stream after %s\n", delay.Round(time.Millisecond))
		}
		return b.step(p, fmt.Sprintf("  one statement that cascades to %d rows", rows/2), 1, 1, fmt.Sprint("DELETE FROM above.parent WHERE id <= ", parents/2))
	})
}

// keyCase is the actions of the table's foreign key, and the pipeline's rules.
type keyCase struct{ title, actions, rules string }

// copyWithKey returns the median of three first runs.
func (b *bench) copyWithKey(s *source, key keyCase) (p *pipeline, median cost, err error) {
	err = s.server.Exec("SET foreign_key_checks = 0", "ALTER TABLE below.t0 DROP FOREIGN KEY up",
		"ALTER TABLE below.t0 ADD CONSTRAINT up FOREIGN KEY (k) REFERENCES above.parent (id) "+key.actions)
	costs := make([]cost, 3)
	for i := 0; i < len(costs) && err == nil; i++ {
		if p, err = b.describePipeline(s, "below", "", ""); err == nil {
			err = p.addBlock(key.rules)
		}
		if err == nil {
			costs[i], err = p.catchUp()
		}
	}
	slices.SortFunc(costs, func(a, b cost) int { return int(1000 * (a.seconds - b.seconds)) })
	return p, costs[1], err
}

func (p *pipeline) addBlock(block string) error {
	path := filepath.Join(p.folder, "lake.yaml")
	file, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(file, "\n"+block...), 0o600)
}

func (p *pipeline) indexSize() (size int64) {
	_ = filepath.Walk(p.folder, func(path string, info fs.FileInfo, err error) error { // what cannot be read counts as nothing
		if err == nil && strings.Contains(path, "cascades-") {
			size += info.Size()
		}
		return nil
	})
	return size
}

// timeCascade deletes a parent, and waits until a tap of capture has shown its three children.
func (p *pipeline) timeCascade(parent int) (delay time.Duration, err error) {
	run, tap := rig.Command(p.jetcdc, "run", "lake.yaml"), rig.Command(p.jetcdc, "tap", "lake.yaml", "capture")
	run.Dir = p.folder
	tap.Dir = p.folder
	running, err := rig.StartProcess(run, filepath.Join(p.folder, "run.log"))
	if err != nil {
		return 0, err
	}
	defer running.Kill()
	for !strings.Contains(running.Output(), "caught up") {
		if running.HasExited() {
			return 0, errors.New(running.Output())
		}
		time.Sleep(50 * time.Millisecond)
	}
	printed, err := tap.StdoutPipe()
	if err != nil {
		return 0, err
	}
	if err := tap.Start(); err != nil {
		return 0, err
	}
	stop := func() { _ = tap.Process.Signal(syscall.SIGKILL) } // fails only if it has exited
	defer func() { _ = tap.Wait() }()
	defer stop()
	defer time.AfterFunc(time.Minute, stop).Stop()

	// The tap shows only what is new, so one row is changed until it shows that.
	lines, listening := bufio.NewScanner(printed), make(chan bool, 1)
	go func() { listening <- lines.Scan() }()
	for len(listening) == 0 {
		if err := p.sql("UPDATE t0 SET c = UUID() WHERE id = 1", "DO SLEEP(0.2)"); err != nil {
			return 0, err
		}
	}
	<-listening
	started := time.Now()
	if err := p.sql(fmt.Sprint("DELETE FROM above.parent WHERE id = ", parent)); err != nil {
		return 0, err
	}
	for deletes := 0; lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "delete") {
			deletes++
		}
		if deletes == 3 {
			return time.Since(started), nil
		}
	}
	return 0, errors.New("the tap has not shown the cascade")
}
