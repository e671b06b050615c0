package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/jetcdc/jetcdc/bench/rig"
	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/egress/postgres"
	"github.com/jetcdc/jetcdc/egress/sinktest"
	"github.com/jetcdc/jetcdc/internal/option"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// sinkLoad is the loading of one keyed table into PostgreSQL, in three ways. Each starts from an empty database.
//
//   - psql sends a file with COPY FROM.
//   - The sink alone is the connector in this process. It gets the rows of that file as the sink stage would give them,
//     in batches, and commits at its default interval.
//   - The whole pipeline is a jetcdc process that copies the table from MySQL.
type sinkLoad struct {
	*bench
	target *rig.Postgres
	// file has the rows as lines of COPY.
	file string
}

const (
	loadedTable = "whole.sbtest1"
	// Each server's MD5 of a row is cut to 32 bits, and those are added up.
	mysqlDigest    = "SELECT CONCAT(COUNT(*), ' ', SUM(CAST(CONV(LEFT(MD5(CONCAT_WS('|', id, k, c, pad)), 8), 16, 10) AS UNSIGNED))) FROM " + loadedTable
	postgresDigest = "SELECT count(*) || ' ' || sum(('x' || left(md5(concat_ws('|', id, k, c, pad)), 8))::bit(32)::bigint) FROM " + loadedTable
)

func (b *bench) timePostgresSink() (err error) {
	target, err := rig.StartPostgres("fsync=on", "wal_level=replica", "shared_buffers=1GB", "max_wal_size=8GB", "autovacuum=off")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, target.Stop()) }()
	l := &sinkLoad{b, target, filepath.Join(b.folder, "rows.tsv")}
	return withDatabase(l.race)
}

func (l *sinkLoad) race(d *database) error {
	truth, err := l.prepare(d)
	if err != nil {
		return err
	}
	ways := []struct {
		name string
		load func() (timing, error)
	}{
		{"psql, COPY FROM", l.copyFrom},
		{"the sink alone", l.writeAlone},
		{"the whole pipeline", func() (timing, error) { return l.runPipeline(d) }},
	}
	timings := make([]series, len(ways))
	for range l.rounds {
		for i, way := range ways {
			if err := l.target.Exec("postgres", "DROP SCHEMA IF EXISTS whole, jetcdc CASCADE", "CHECKPOINT"); err != nil {
				return err
			}
			cost, err := way.load()
			if err != nil {
				return fmt.Errorf("%s: %w", way.name, err)
			}
			found, err := l.target.Query("postgres", postgresDigest)
			if err != nil {
				return err
			}
			if found[0][0] != truth {
				return fmt.Errorf("%s: the table has the count and checksum %s, but %s in MySQL", way.name, found[0][0], truth)
			}
			timings[i] = append(timings[i], cost)
		}
	}
	fmt.Printf("%d rows into one keyed table of PostgreSQL %d, median of %d; each result equals the source. CPU and memory are the client's\n", l.rows, l.target.Version, l.rounds)
	for i, way := range ways {
		timings[i].print(way.name, l.rows, timings[0])
	}
	return nil
}

// prepare makes the rows in MySQL and in the file, and returns their digest.
func (l *sinkLoad) prepare(d *database) (string, error) {
	err := errors.Join(d.load(oneTable.database, oneTable.tables, l.rows), d.settle(), l.target.Exec("postgres", "GRANT CREATE ON DATABASE postgres TO "+rig.User))
	if err != nil {
		return "", err
	}
	client, err := d.client("mysql", "--batch", "--quick", "--skip-column-names", "--execute=SELECT * FROM "+loadedTable+" ORDER BY id")
	if err != nil {
		return "", err
	}
	file, err := os.Create(l.file)
	if err != nil {
		return "", err
	}
	export := client()
	export.Stdout = file
	if err := errors.Join(export.Run(), file.Sync(), file.Close()); err != nil {
		return "", err
	}
	rows, err := d.Query(mysqlDigest)
	if err != nil {
		return "", err
	}
	return rows[0][0], nil
}

// copyFrom makes the table that the sink would, key and all, before it loads it.
func (l *sinkLoad) copyFrom() (timing, error) {
	return measure(rig.Command(l.target.Program("psql"), "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--dbname", l.target.URL("postgres"),
		"--command", "CREATE SCHEMA whole; CREATE TABLE "+loadedTable+" (id integer PRIMARY KEY, k integer, c text, pad text)",
		"--command", `\copy `+loadedTable+" FROM '"+l.file+"'"))
}

func (l *sinkLoad) options() []option.Entry {
	return []option.Entry{
		{Key: "hostname", Value: "127.0.0.1"}, {Key: "port", Value: strconv.Itoa(l.target.Port)}, {Key: "database", Value: "postgres"},
		{Key: "username", Value: rig.User}, {Key: "password", Value: rig.Password},
	}
}

func (l *sinkLoad) runPipeline(d *database) (timing, error) {
	pipeline := d.source(oneTable.database) + "sink:\n  type: postgres\n"
	for _, entry := range l.options() {
		pipeline += fmt.Sprintf("  %s: %s\n", entry.Key, entry.Value)
	}
	s, err := l.newSite(pipeline)
	if err != nil {
		return timing{}, err
	}
	return s.catchUp()
}

// writeAlone reports the peak memory of this whole process.
func (l *sinkLoad) writeAlone() (timing, error) {
	sink := postgres.Connector.New(egress.Setup{})
	_, err := option.Apply(sink.Options(), l.options())
	if err := errors.Join(err, sink.Validate()); err != nil {
		return timing{}, err
	}
	before, started := ownCost(), time.Now()
	writer, err := sink.Open(context.Background(), sinktest.NewSession("speed"))
	if err != nil {
		return timing{}, err
	}
	err = errors.Join(l.feed(context.Background(), writer, sink.CommitInterval()), writer.Close())
	cost := ownCost()
	cost.wall = time.Since(started)
	cost.cpu -= before.cpu
	return cost, err
}

func ownCost() timing {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for wrong arguments
	cost := timing{cpu: time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), peakMemory: usage.Maxrss}
	if runtime.GOOS != "darwin" {
		cost.peakMemory <<= 10
	}
	return cost
}

func (l *sinkLoad) feed(ctx context.Context, writer egress.Writer, interval time.Duration) error {
	const batchRows = 2000
	integer := schema.Type{Kind: schema.Int}
	table := &schema.Table{ID: schema.ID{Schema: "whole", Name: "sbtest1"}, PrimaryKey: []string{"id"}, Columns: []schema.Column{
		{Name: "id", Type: integer}, {Name: "k", Type: integer}, {Name: "c", Type: schema.String}, {Name: "pad", Type: schema.String},
	}}
	mark := egress.Mark{Batch: 1}
	if err := sinktest.Apply(ctx, writer, mark, egress.Control{Change: schema.Change{Kind: schema.CreateTable, After: table}}); err != nil {
		return err
	}
	file, err := os.Open(l.file)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	lines, committed := bufio.NewScanner(bufio.NewReaderSize(file, 1<<20)), time.Now()
	for left := l.rows; left > 0; left -= batchRows {
		mark.Batch++
		rows, err := writer.Table(ctx, mark, table)
		if err == nil {
			err = writeLines(ctx, rows, lines, min(left, batchRows))
		}
		if err == nil {
			err = writer.EndBatch()
		}
		if err == nil && time.Since(committed) >= interval {
			err = writer.Commit(ctx, mark)
			committed = time.Now()
		}
		if err != nil {
			return err
		}
	}
	return writer.Commit(ctx, mark)
}

func writeLines(ctx context.Context, rows egress.Table, lines *bufio.Scanner, count int) error {
	change := event.Change{After: make([]schema.Value, 4)}
	for range count {
		if !lines.Scan() {
			return errors.Join(errors.New("the file of rows ends early"), lines.Err())
		}
		cells := bytes.Split(lines.Bytes(), []byte("\t"))
		id, idErr := strconv.ParseInt(string(cells[0]), 10, 32)
		k, kErr := strconv.ParseInt(string(cells[1]), 10, 32)
		change.After = append(change.After[:0], schema.IntValue(id), schema.IntValue(k), schema.BytesValue(cells[2]), schema.BytesValue(cells[3]))
		if err := errors.Join(idErr, kErr, rows.Write(ctx, &change)); err != nil {
			return err
		}
	}
	return nil
}
