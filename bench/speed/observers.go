package main

import (
	"bufio"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/twmb/franz-go/pkg/kgo"
	_ "modernc.org/sqlite"
)

func observeValues(_ context.Context, w *stopwatch, _ site, printed *bufio.Scanner) (err error) {
	for err == nil && !w.hasAll() && printed.Scan() {
		err = w.seeIn(printed.Text(), "after=[")
	}
	return cmp.Or(err, printed.Err())
}

func observeKafka(broker string) observer {
	return func(ctx context.Context, w *stopwatch, _ site, _ *bufio.Scanner) error {
		client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
		if err != nil {
			return err
		}
		defer client.Close()
		for err == nil && !w.hasAll() {
			fetched := client.PollFetches(ctx)
			err = fetched.Err()
			fetched.EachRecord(func(record *kgo.Record) { err = cmp.Or(err, w.seeIn(string(record.Value), `"after":{"id":`)) })
		}
		return err
	}
}

// observeIceberg watches the catalog, and takes a snapshot of n rows to hold the n that were sent first. The sessions
// may swap neighbours, which moves a figure by milliseconds.
func (b *bench) observeIceberg(d *database) observer {
	return func(ctx context.Context, w *stopwatch, s site, _ *bufio.Scanner) (err error) {
		catalog, err := sql.Open("sqlite", "file:"+filepath.Join(s.warehouse(), "catalog.db")+"?_pragma=busy_timeout(10000)")
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, catalog.Close()) }()
		var name, location, last string
		for ; !w.hasAll(); time.Sleep(20 * time.Millisecond) {
			if err := catalog.QueryRowContext(ctx, "SELECT table_namespace, metadata_location FROM iceberg_tables").Scan(&name, &location); err != nil {
				return err
			}
			if location == last {
				continue
			}
			rows, err := rowsIn(location)
			for last = location; err == nil && len(w.delays) < rows; {
				err = w.see(len(w.delays))
			}
			if err != nil {
				return err
			}
		}
		truth, err := d.truth(name, tables[:1], plain.columns)
		return cmp.Or(err, b.expect(truth, s))
	}
}

func rowsIn(metadataLocation string) (int, error) {
	text, err := os.ReadFile(strings.TrimPrefix(metadataLocation, "file://"))
	if err != nil {
		return 0, err
	}
	metadata, err := table.ParseMetadataBytes(text)
	if err != nil || metadata.CurrentSnapshot() == nil {
		return 0, err
	}
	return metadata.CurrentSnapshot().Summary.Properties.GetInt("total-records", 0), nil
}
