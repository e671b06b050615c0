package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// The errors by which an Auditor tells why a table cannot be read as of a position.
var (
	ErrAltered  = errors.New("it was altered after the sink's position")
	ErrBusy     = errors.New("it is too busy to be read")
	ErrPurged   = errors.New("the binlog no longer reaches back to the sink's position; let the pipeline catch up, if jetcdc check says that it can, and verify then")
	ErrUntraced = errors.New("it was changed without a trace in the binlog")
)

// Origin is where an Auditor has met a row.
type Origin uint8

// The origins.
const (
	// Scanned is a row that a query has returned, as an insert.
	Scanned Origin = iota
	// Logged is a change after the position.
	Logged
	// LoggedNext is one of the very next transaction. A sink commits a large one in parts, under the position before it.
	LoggedNext
)

// Auditor reads tables beside a pipeline, with a reader and a replica id of its own. It gives what tells a table's
// rows as of a past position: the rows that it has now, and every change from that position to past the scan.
//
//   - With a key, the scan is in chunks, as a copy's is. A row that no change names was there all along. Of any
//     other, the first change tells: its image before is the row at the position, and an insert says there was none.
//   - Without a key, the scan is under one view, and the changes end exactly at that view.
//   - DDL is never undone: it ends the reading with ErrAltered.
type Auditor struct {
	source Source
	survey survey
}

// Audit returns an Auditor for positions from the given one on.
func (s *Source) Audit(from string) (*Auditor, error) {
	start, err := parsePosition(from)
	a := &Auditor{source: *s, survey: survey{end: start, changed: map[schema.ID]position{}, altered: map[schema.ID]bool{}}}
	// Without a selector, no statement makes its readers follow another table.
	a.source.included, a.source.serverID = nil, randomServerID()
	return a, err
}

func parsePosition(text string) (position, error) {
	colon := strings.LastIndexByte(text, ':')
	offset, err := strconv.ParseUint(text[colon+1:], 10, 64)
	if colon < 0 || err != nil {
		return position{}, fmt.Errorf("%q is not a position in a binlog", text)
	}
	return position{File: text[:colon], Offset: offset}, nil
}

// Read visits a table's rows and its changes after a position, the latter in their order. sinkKey is as in
// ingest.Landing. A change is valid only during the call.
func (a *Auditor) Read(ctx context.Context, tracked *Tracked, at string, sinkKey []string, visit func(*event.Change, Origin) error) error {
	err := a.read(ctx, tracked, at, sinkKey, visit)
	// A reader would advise a reset, though the pipeline may be past that file, or get past it by GTID.
	if isError(err, mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG) {
		return fmt.Errorf("%w (%w)", ErrPurged, rootCause(err))
	}
	return err
}

func (a *Auditor) read(ctx context.Context, tracked *Tracked, at string, sinkKey []string, visit func(*event.Change, Origin) error) error {
	from, err := parsePosition(at)
	if err != nil {
		return err
	}
	t := &table{ID: tracked.table.ID, RowSize: tracked.table.RowSize, Unswept: tracked.Unswept, SkipAlters: tracked.table.SkipAlters}
	if len(sinkKey) == 0 {
		sinkKey = tracked.Schema.PrimaryKey // else the reader would pin a view where chunks will do
	}
	out := &audit{table: t, from: from, key: sinkKey, visit: visit}
	r, err := a.source.newReader(ctx, out)
	if err != nil {
		return err
	}
	defer r.close()
	if r.serverUUID != tracked.serverUUID {
		return fmt.Errorf("%s leads to the server %s, and the pipeline last read from %s; run it on this one first", r.address(), r.serverUUID, tracked.serverUUID)
	}
	out.reader, r.existing, r.byID[t.ID], r.memory.Tables = r, map[schema.ID]bool{}, t, []*table{t}
	if err := cmp.Or(r.define(t, tracked.table.Definition), a.survey.extend(ctx, r)); err != nil {
		return err
	}
	r.cursor = cursor{place: place{At: a.survey.skip(t.ID, from), Ticket: 1}}
	if err = out.read(ctx); err == nil || out.failure != nil || ctx.Err() != nil {
		return cmp.Or(out.failure, err)
	}
	// Whatever has gone wrong, DDL explains it.
	if a.survey.extend(ctx, r) == nil && a.survey.hasAltered(t.ID) {
		return ErrAltered
	}
	return err
}

// HasAltered reports whether DDL is known to have named one of the tables after the Auditor's first position.
func (a *Auditor) HasAltered(ctx context.Context, ids []schema.ID) bool {
	r, err := a.source.newReader(ctx, nil)
	if err != nil {
		return false
	}
	defer r.close()
	return a.survey.extend(ctx, r) == nil && slices.ContainsFunc(ids, a.survey.hasAltered)
}

// audit is the Output of an Auditor's reader.
type audit struct {
	reader *reader
	table  *table
	from   position
	key    []string
	visit  func(*event.Change, Origin) error

	scanning bool
	// failure is visit's, which the reader may reword.
	failure error
}

func (a *audit) read(ctx context.Context) error {
	r, t := a.reader, a.table
	if err := a.catchUp(ctx); err != nil {
		return err
	}
	if len(t.Definition.Key) == 0 {
		return a.explain(ctx, a.scanPinned(ctx))
	}
	for t.Ticket = r.cursor.Ticket; r.nextToCopy() != nil; {
		a.scanning = true
		_, err := r.copyChunks(ctx, t)
		if err = a.explain(ctx, err); err == nil {
			err = a.catchUp(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *audit) catchUp(ctx context.Context) error {
	a.scanning = false
	err := a.reader.replayToEnd(ctx)
	if err == nil && a.table.Definition == nil {
		return ErrAltered
	}
	return err
}

func (a *audit) scanPinned(ctx context.Context) error {
	r, t := a.reader, a.table
	view, err := r.takeView(ctx, t)
	if err != nil {
		return err
	}
	defer view.close()
	if err := r.pin(ctx, view, t); err != nil {
		return err
	}
	if t.Definition == nil {
		return ErrAltered
	}
	if err := holdDefinition(view, t); err != nil {
		return err
	}
	a.scanning = true
	_, err = scan(view, t, "", r.throttle.Burst(), func(next piece) (bool, error) { return true, r.putPiece(ctx, t, next) })
	return err
}

// explain tells a scan that fails on what the binlog has from one that fails on what it lacks.
func (a *audit) explain(ctx context.Context, failure error) error {
	switch {
	case isError(failure, mysql.ER_TABLE_DEF_CHANGED):
		return ErrAltered
	case errors.Is(failure, errNotVisible), errors.Is(failure, errRestless):
		return fmt.Errorf("%w (%w)", ErrBusy, failure)
	case !isOutdated(failure):
		return failure
	default:
		return cmp.Or(a.catchUp(ctx), fmt.Errorf("%w (%w)", ErrUntraced, failure))
	}
}

func (a *audit) Rows(layout *schema.Table, changes []byte, _ int) error {
	origin := Logged
	if a.scanning {
		origin = Scanned
	} else if a.reader.cursor.At == a.from {
		origin = LoggedNext
	}
	a.failure = event.EachChange(changes, layout, func(change *event.Change) error { return a.visit(change, origin) })
	return a.failure
}

func (a *audit) Landing(*schema.Table, []schema.ID) ingest.Landing { return ingest.Landing{Key: a.key} }
func (*audit) Change(schema.Change) error                          { return ErrAltered }
func (*audit) Commit(ingest.Checkpoint) error                      { return nil }
func (*audit) Begin(string, time.Time)                             {}
func (*audit) Progress(ingest.Progress)                            {}
func (*audit) Report(ingest.Report)                                {}
func (*audit) Records([]ingest.Run) error                          { return errors.ErrUnsupported }
func (*audit) Dirty(event.Dirty) error                             { return errors.ErrUnsupported }
func (*audit) CaughtUp() error                                     { return nil }
func (*audit) Needs(schema.ID) ingest.Needs                        { return ingest.Needs{} }
func (*audit) Zone() *time.Location                                { return time.UTC }
func (*audit) Resyncs() []ingest.Resync                            { return nil }
