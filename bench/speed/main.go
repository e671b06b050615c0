// Command speed times jetcdc beside the servers' own tools, as whole processes, and checks what it wrote. Its
// arguments are the cases to run, snapshot and kafka; with none, it runs both.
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
	reader       *rig.Reader
	folder       string
	jetcdc       string
	rows, rounds int
}

// timing is what one process cost.
type timing struct {
	wall, cpu  time.Duration
	peakMemory int64
}

func main() {
	rows := flag.Int("rows", 2_000_000, "rows in the two tables together")
	rounds := flag.Int("rounds", 3, "how often each is timed; the median is printed")
	asBroker := flag.Bool("broker", false, "be the Kafka broker of another run")
	flag.Parse()
	run := (&bench{rows: *rows, rounds: *rounds}).run
	if *asBroker {
		run = serveKafka
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "speed:", err)
		os.Exit(1)
	}
}

func (b *bench) run() (err error) {
	cases, names := map[string]func() error{"snapshot": b.timeSnapshot, "kafka": b.timeKafka}, flag.Args()
	if len(names) == 0 {
		names = []string{"snapshot", "kafka"}
	}
	if i := slices.IndexFunc(names, func(name string) bool { return cases[name] == nil }); i >= 0 {
		return fmt.Errorf("%q is not one of the cases snapshot and kafka", names[i])
	}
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
	for _, name := range names {
		if err := cases[name](); err != nil {
			return err
		}
	}
	return nil
}

// race times a baseline and a pipeline in turn, each in a new folder, and prints the medians.
func (b *bench) race(title, name string, baseline func() *exec.Cmd, pipeline string, check func(warehouse string) error) error {
	var theirs, ours []timing
	for round := range b.rounds {
		folder := filepath.Join(b.folder, strconv.Itoa(round))
		if err := errors.Join(os.Mkdir(folder, 0o755), os.WriteFile(filepath.Join(folder, "speed.yaml"), []byte(pipeline), 0o600)); err != nil {
			return err
		}
		dump, err := os.Create(filepath.Join(folder, "dump"))
		if err != nil {
			return err
		}
		cmd := baseline()
		cmd.Stdout = dump
		dumped, err := measure(folder, cmd)
		if err := errors.Join(err, dump.Close(), os.Remove(dump.Name())); err != nil {
			return err
		}
		copied, err := measure(folder, rig.Command(b.jetcdc, "run", "speed.yaml", "--until-caught-up"))
		if err != nil {
			return err
		}
		if err := errors.Join(check(filepath.Join(folder, "warehouse")), os.RemoveAll(folder)); err != nil {
			return err
		}
		theirs, ours = append(theirs, dumped), append(ours, copied)
	}
	fmt.Printf("%s, median of %d; each result equals the source\n", title, b.rounds)
	b.print(name, theirs)
	b.print("jetcdc", ours)
	fmt.Printf("jetcdc takes %.2f times as long\n", median(ours).wall.Seconds()/median(theirs).wall.Seconds())
	return nil
}

func measure(folder string, cmd *exec.Cmd) (timing, error) {
	var log strings.Builder
	cmd.Dir, cmd.Stderr = folder, &log
	started := time.Now()
	if err := cmd.Run(); err != nil {
		return timing{}, fmt.Errorf("%s: %w\n%s", cmd.Path, err, &log)
	}
	cost := timing{wall: time.Since(started), cpu: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}
	if usage, known := cmd.ProcessState.SysUsage().(*syscall.Rusage); known {
		if cost.peakMemory = usage.Maxrss; runtime.GOOS != "darwin" {
			cost.peakMemory <<= 10
		}
	}
	return cost, nil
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
