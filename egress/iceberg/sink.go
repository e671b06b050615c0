// Package iceberg is a sink that keeps Apache Iceberg tables equal to their sources, with position deletes.
package iceberg

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	_ "modernc.org/sqlite" // the catalog's driver

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/egress/iceberg/lake"
	"github.com/jetcdc/jetcdc/schema/option"
)

// Sink writes to a warehouse folder with a SQLite catalog.
type Sink struct {
	warehouse      string
	commitInterval time.Duration
	tables         tableSettings
}

// Options implements egress.Sink.
func (s *Sink) Options() []option.Option {
	const onlyLocal = "give only catalog.properties.warehouse, for a local warehouse with a SQLite catalog"
	return append([]option.Option{
		option.Func("catalog.properties.warehouse", "", "The folder of the tables, relative to the working directory. Its `catalog.db` is a SQLite catalog named `default`.", s.setWarehouse).Mandatory(),
		option.Duration(&s.commitInterval, "sink.commit.interval", "5s", "How often a table with new rows gets a commit."),
		option.Unsupported("catalog.properties.*", onlyLocal),
		option.Unsupported("using.built-in-catalog", onlyLocal),
		option.Unsupported("hadoop.conf.*", onlyLocal),
	}, s.tables.options()...)
}

func (s *Sink) setWarehouse(text string) (err error) {
	path := strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(text), "file://"), "file:")
	if path == "" || strings.Contains(path, "://") {
		return errors.New("only a local folder is supported; give its path")
	}
	if s.warehouse, err = filepath.Abs(path); err != nil {
		return err
	}
	// The library percent-encodes locations, and other engines do not decode them.
	if (&url.URL{Path: s.warehouse}).EscapedPath() != s.warehouse {
		return fmt.Errorf("other engines could not read tables under %q, which holds a space or another special character; use a plain path, which may be a symbolic link to this folder", s.warehouse)
	}
	return nil
}

// Identity implements egress.Sink.
func (s *Sink) Identity() string { return "iceberg " + s.warehouse }

// CommitInterval implements egress.Sink.
func (s *Sink) CommitInterval() time.Duration { return s.commitInterval }

// Open implements egress.Sink.
func (s *Sink) Open(ctx context.Context, session egress.Session) (egress.Writer, error) {
	useSyncingFiles()
	if err := os.MkdirAll(s.warehouse, 0o755); err != nil {
		return nil, fmt.Errorf("cannot create the warehouse: %w; correct catalog.properties.warehouse", err)
	}
	path := filepath.Join(s.warehouse, "catalog.db")
	db, err := sql.Open("sqlite", "file:"+path+"?_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_txlock=immediate")
	if err != nil {
		return nil, err
	}
	catalog, err := sqlcatalog.NewCatalog("default", db, sqlcatalog.SQLite, iceberg.Properties{"warehouse": "file://" + s.warehouse})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the catalog %s: %w", path, err), db.Close())
	}
	w := newWriter(s, session, lake.Placing(catalog, "file://"+s.warehouse), db.Close)
	if err := w.checkHolds(ctx); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return w, nil
}
