package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// auditor reads tables beside a pipeline, with a reader and a replica id of its own.
type auditor struct {
	source    Source
	lookahead *lookahead
	// stored has the checkpoint whose tables are read.
	stored *reader
}

// Audit implements ingest.Auditable.
func (s *Source) Audit(_ context.Context, tables ingest.Checkpoint, from string) (ingest.Auditor, error) {
	start, err := parsePosition(from)
	if err != nil {
		return nil, err
	}
	a := &auditor{source: *s, stored: s.unconnectedReader(nil), lookahead: newLookahead(start)}
	// Without a selector, no statement makes its readers follow another table.
	a.source.copying.Included = nil
	a.source.serverID = randomServerID()
	return a, a.stored.restore(tables)
}

func parsePosition(text string) (position, error) {
	colon := strings.LastIndexByte(text, ':')
	offset, err := strconv.ParseUint(text[colon+1:], 10, 64)
	if colon < 0 || err != nil {
		return position{}, fmt.Errorf("%q is not a position in a binlog", text)
	}
	return position{File: text[:colon], Offset: offset}, nil
}

// Read implements ingest.Auditor.
func (a *auditor) Read(ctx context.Context, id schema.ID, at string, sinkKey []string, visit func(*event.Change, ingest.Origin) error) error {
	err := a.read(ctx, id, at, sinkKey, visit)
	switch {
	case isError(err, mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG):
		// A reader would advise a resync, though the pipeline may be past that file, or get past it by GTID.
		return fmt.Errorf("the binlog %w (%w)", ingest.ErrPurged, rootCause(err))
	case isError(err, mysql.ER_TABLE_DEF_CHANGED):
		return ingest.ErrAltered
	case errors.Is(err, errNeverQuiet):
		return fmt.Errorf("%w (%w)", ingest.ErrBusy, err)
	default:
		return err
	}
}

func (a *auditor) read(ctx context.Context, id schema.ID, at string, sinkKey []string, visit func(*event.Change, ingest.Origin) error) error {
	from, err := parsePosition(at)
	if err != nil {
		return err
	}
	stored := a.stored.followed(id)
	if stored == nil {
		return ingest.ErrAltered
	}
	if len(sinkKey) == 0 {
		sinkKey = stored.Definition.Key // else the reader would pin a view where chunks will do
	}
	var r *reader
	// failure is visit's, which the reader may reword.
	var failure error
	logged := func(change *event.Change) error {
		origin := ingest.Logged
		if r.cursor.At == from {
			origin = ingest.LoggedNext
		}
		failure = visit(change, origin)
		return failure
	}
	scanned := func(change *event.Change) error {
		failure = visit(change, ingest.Scanned)
		return failure
	}
	if r, err = a.source.newReader(ctx, ingest.AuditOutput(sinkKey, logged)); err != nil {
		return err
	}
	defer r.close()
	t, err := a.prepare(ctx, r, stored, from)
	if err != nil {
		return err
	}
	err = r.tracker.Audit(ctx, t.Table, scanned)
	if err == nil && failure == nil {
		return a.checkCascades(ctx, r, id, from)
	}
	if failure != nil || ctx.Err() != nil {
		return cmp.Or(failure, err)
	}
	// Whatever has gone wrong, DDL explains it.
	if a.lookahead.extend(ctx, r) == nil && a.lookahead.hasAltered(t.ID) {
		return ingest.ErrAltered
	}
	return err
}

// checkCascades looks for a change above the table that may have cascaded. Only the pipeline's index could tell where to.
func (a *auditor) checkCascades(ctx context.Context, r *reader, id schema.ID, from position) error {
	c := &cascades{r: r, keyGraph: &a.stored.memory.Keys}
	if c.table(id) == nil {
		return nil
	}
	// The tables are copied, since other tables may be read beside this one.
	graph := new(keyGraph)
	for _, t := range c.withAncestors([]*linkedTable{c.table(id)}) {
		graph.Tables = append(graph.Tables, new(*t))
	}
	above := graph.makeNodes()
	if err := a.lookahead.extend(ctx, r); err != nil {
		return err
	}
	start := a.lookahead.end
	for id := range above {
		if a.lookahead.skip(id, from) == from {
			start = from
		}
	}
	return r.scan(ctx, start, a.lookahead.end, func(b *binlogStream, next *replication.BinlogEvent) (bool, error) {
		rows, isRows := next.Event.(*replication.RowsEvent)
		if !isRows || !c.mayCascade(rows) {
			return true, nil
		}
		changed := r.idOfMap(rows.Table)
		isWatched := slices.ContainsFunc(c.Watched, func(key watchedKey) bool { return above[key.Child] != nil && key.isSetOff(changed, rows) })
		if isWatched || above[changed] != nil && c.mayTrigger(above[changed], b, next.Header, rows) {
			return false, ingest.ErrCascaded
		}
		return true, nil
	})
}

// prepare has a reader follow one table from a position on.
func (a *auditor) prepare(ctx context.Context, r *reader, stored *table, from position) (*table, error) {
	if last := a.stored.memory.ServerUUID; r.serverUUID != last {
		return nil, fmt.Errorf("%s leads to the server %s, and the pipeline last read from %s; run it on this one first", r.address(), r.serverUUID, last)
	}
	r.tracker.Assume(stored.Schema, stored.RowSize, stored.Kept)
	t, err := r.define(stored.Definition, stored.Schema)
	if err != nil {
		return nil, err
	}
	t.skipAlters = stored.skipAlters
	if err := a.lookahead.extend(ctx, r); err != nil {
		return nil, err
	}
	r.cursor.At = a.lookahead.skip(t.ID, from)
	return t, nil
}

// HasAltered implements ingest.Auditor.
func (a *auditor) HasAltered(ctx context.Context, ids []schema.ID) bool {
	r, err := a.source.newReader(ctx, nil)
	if err != nil {
		return false
	}
	defer r.close()
	return a.lookahead.extend(ctx, r) == nil && slices.ContainsFunc(ids, a.lookahead.hasAltered)
}

// Close implements ingest.Auditor. Each reading has had its own connections.
func (*auditor) Close() {}
