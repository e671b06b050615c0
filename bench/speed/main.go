// Command speed times jetcdc beside MySQL's own tools, as whole processes on one server, and checks what it wrote.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jetcdc/jetcdc/bench/rig"
)

var tables = []string{"sbtest1", "sbtest2"}

type bench struct {
	server *rig.MySQL
	reader *rig.Reader
	folder string
	jetcdc string
	rows   int
}

// timing is what one process cost.
type timing struct {
	wall, cpu  time.Duration
	peakMemory int64
}

func main() {
	rows := flag.Int("rows", 2_000_000, "rows in the two tables together")
	rounds := flag.Int("rounds", 3, "how often each is timed; the median is printed")
	flag.Parse()
	if err := run(*rows, *rounds); err != nil {
		fmt.Fprintln(os.Stderr, "speed:", err)
		os.Exit(1)
	}
}

func run(rows, rounds int) (err error) {
	b := &bench{rows: rows}
	if b.folder, err = os.MkdirTemp("", "jetcdc-speed-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.folder)) }()
	if b.jetcdc, err = rig.Build(b.folder); err != nil {
		return err
	}
	if b.reader, err = rig.StartReader(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.reader.Stop()) }()
	if b.server, err = rig.StartMySQL("--innodb-buffer-pool-size=2G", "--innodb-redo-log-capacity=2G"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.server.Stop()) }()
	if err := b.load(); err != nil {
		return err
	}
	return b.timeSnapshot(rounds)
}

// load makes sysbench's table: about 190 bytes a row, in groups of random digits.
func (b *bench) load() error {
	digits := func(groups int) string {
		return "CONCAT_WS('-'" + strings.Repeat(", LPAD(CONV(HEX(RANDOM_BYTES(6)), 16, 10) % 100000000000, 11, '0')", groups) + ")"
	}
	statements := []string{"SET sql_log_bin = 0", "CREATE DATABASE sbtest", "USE sbtest"}
	for _, table := range tables {
		statements = append(statements,
			"CREATE TABLE "+table+" (id INT PRIMARY KEY, k INT NOT NULL, c CHAR(120) NOT NULL, pad CHAR(60) NOT NULL)",
			fmt.Sprintf("INSERT INTO %s %s SELECT n, FLOOR(RAND() * 1e6), %s, %s FROM numbers ORDER BY n", table, rig.Sequence(b.rows/len(tables)), digits(10), digits(5)),
			"ANALYZE TABLE "+table)
	}
	return b.server.Exec(statements...)
}

func (b *bench) timeSnapshot(rounds int) error {
	mysqldump, err := rig.MySQLTool("mysqldump").Path()
	if err != nil {
		return err
	}
	// Neither side uses TLS, which would slow the baseline more than jetcdc.
	pipeline := fmt.Sprintf(`
source: {type: mysql, hostname: 127.0.0.1, port: %d, username: %s, password: %s, tables: sbtest.\.*, jdbc.properties.useSSL: false}
sink: {type: iceberg, catalog.properties.warehouse: warehouse}`, b.server.Port, rig.User, rig.Password)
	var baseline, ours []timing
	for round := range rounds {
		folder := filepath.Join(b.folder, strconv.Itoa(round))
		if err := errors.Join(os.Mkdir(folder, 0o755), os.WriteFile(filepath.Join(folder, "speed.yaml"), []byte(pipeline), 0o600)); err != nil {
			return err
		}
		dumped, err := measure(folder, rig.Command(mysqldump, "--no-defaults", "--host=127.0.0.1", "--port="+strconv.Itoa(b.server.Port), "--user=root",
			"--ssl-mode=DISABLED", "--single-transaction", "--result-file=dump.sql", "sbtest"))
		if err != nil {
			return err
		}
		if err := os.Remove(filepath.Join(folder, "dump.sql")); err != nil {
			return err
		}
		copied, err := measure(folder, rig.Command(b.jetcdc, "run", "speed.yaml", "--until-caught-up"))
		if err != nil {
			return err
		}
		if err := errors.Join(b.check(filepath.Join(folder, "warehouse")), os.RemoveAll(folder)); err != nil {
			return err
		}
		baseline, ours = append(baseline, dumped), append(ours, copied)
	}
	fmt.Printf("Snapshot of %d rows in %d tables, median of %d; each result equals the source\n", b.rows, len(tables), rounds)
	b.print("mysqldump", baseline)
	b.print("jetcdc", ours)
	fmt.Printf("jetcdc takes %.2f times as long\n", median(ours).wall.Seconds()/median(baseline).wall.Seconds())
	return nil
}

func measure(folder string, cmd *exec.Cmd) (timing, error) {
	cmd.Dir = folder
	started := time.Now()
	if output, err := cmd.CombinedOutput(); err != nil {
		return timing{}, fmt.Errorf("%s: %w\n%s", cmd.Path, err, output)
	}
	cost := timing{wall: time.Since(started), cpu: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}
	if usage, known := cmd.ProcessState.SysUsage().(*syscall.Rusage); known {
		if cost.peakMemory = usage.Maxrss; runtime.GOOS != "darwin" {
			cost.peakMemory <<= 10
		}
	}
	return cost, nil
}

func (b *bench) check(warehouse string) error {
	for _, table := range tables {
		source, err := b.reader.Query(b.server, "SELECT COUNT(*), SUM(CRC32(CONCAT_WS('|', id, k, c, pad))) FROM sbtest."+table)
		if err != nil {
			return err
		}
		sink, err := b.reader.Digest(warehouse, "sbtest."+table)
		if err != nil {
			return err
		}
		if found := fmt.Sprintf("[%d,%d]", sink.Count, sink.Checksum); found != source.Rows[0] {
			return fmt.Errorf("table %s has the count and checksum %s in MySQL, but %s in Iceberg", table, source.Rows[0], found)
		}
	}
	return nil
}

func median(timings []timing) timing {
	slices.SortFunc(timings, func(a, b timing) int { return int(a.wall - b.wall) })
	return timings[len(timings)/2]
}

func (b *bench) print(name string, timings []timing) {
	m := median(timings)
	fmt.Printf("  %-10s %6.2f s (%.2f to %.2f)  %8.0f rows/s  %5.1f CPU s  %4d MB\n", name, m.wall.Seconds(),
		timings[0].wall.Seconds(), timings[len(timings)-1].wall.Seconds(), float64(b.rows)/m.wall.Seconds(), m.cpu.Seconds(), m.peakMemory>>20)
}
