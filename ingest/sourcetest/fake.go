package sourcetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/ingest/tablecopy"
	"github.com/jetcdc/jetcdc/internal/option"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// Fake returns the connector of a source that reads a Database. It is the smallest whole driver of a tablecopy.Tracker.
// The key of a table that has one is its first column.
func Fake(database *Database) ingest.Connector {
	return ingest.Connector{
		Type: "fake", LogName: "log", CanCopy: true,
		New: func(ingest.Setup) ingest.Parts { return ingest.Parts{Source: &fakeSource{database: database}} },
	}
}

type fakeSource struct {
	database *Database
	copying  tablecopy.Options
}

func (s *fakeSource) Options() []option.Option {
	return slices.Concat(s.copying.SelectorOptions(), s.copying.CopyOptions())
}

func (*fakeSource) Validate() error  { return nil }
func (*fakeSource) Identity() string { return "fake" }
func (*fakeSource) Ends() bool       { return false }

func (s *fakeSource) Inspect(_ context.Context, inspection *ingest.Inspection) ingest.Coverage {
	for id, t := range s.database.Tables() {
		if s.copying.Included.Match(id) && !s.copying.Excluded.Match(id) {
			inspection.Take(ingest.Sample{Table: t.Schema})
		}
	}
	return ingest.AllTables
}

const fakeVersion = 1

type fakeCursor struct {
	Database string
	// Read counts the entries of the log that have been read.
	Read   int
	Copies tablecopy.Cursor
}

type fakeMemory struct {
	Tracked *tablecopy.State
	Schemas []*schema.Table
}

// fakeDriver is one call of Read.
type fakeDriver struct {
	database *Database
	out      ingest.Output
	tracker  *tablecopy.Tracker
	read     int
	complete time.Time
}

func (s *fakeSource) Read(ctx context.Context, from ingest.Checkpoint, out ingest.Output) error {
	d := &fakeDriver{database: s.database, out: out}
	// With rounds of no length, the log has its turn after each set of chunks, whatever the clock says.
	d.tracker = tablecopy.New(tablecopy.Config{Options: &s.copying, Log: "log"}, d, out)
	defer d.tracker.Close()
	tables, log := s.database.view()
	d.read = len(log)
	stops, err := d.retrace(from.TakeOver)
	if err != nil {
		return err
	}
	if from.Cursor == nil && len(stops) > 0 && stops[0] < len(log) {
		d.read = stops[0]
		tables = s.database.tablesBefore(d.read)
	}
	for id := range tables {
		d.tracker.NoteExisting(id)
	}
	if from.Cursor == nil {
		err = d.tracker.Start(d.list(tables, d.tracker.Unfollowed()), true)
	} else {
		err = d.resume(from)
	}
	if err != nil {
		return err
	}
	defer d.tracker.Report()
	return d.tracker.Run(ctx)
}

// retrace returns the counts of entries at the stops.
func (d *fakeDriver) retrace(takeOver *ingest.TakeOver) ([]int, error) {
	d.tracker.NoteTakeOver(takeOver, func() string { return "" })
	if !takeOver.IsRetracing() {
		return nil, nil
	}
	return ingest.Retracer[int]{
		Parse: func(stop *ingest.Stop) (read int, isCovered bool, err error) {
			var cursor fakeCursor
			if err = event.Unmarshal(stop.Place.Cursor, fakeVersion, &cursor); err == nil && cursor.Database != d.database.Name {
				err = fmt.Errorf("it was written from the database %q, and this is %q", cursor.Database, d.database.Name)
			}
			return cursor.Read, true, err
		},
		Compare: cmp.Compare[int],
		Locate: func(read int, _ string) ingest.Relation {
			return [...]ingest.Relation{ingest.Before, ingest.At, ingest.After}[cmp.Compare(d.read, read)+1]
		},
	}.Retrace(takeOver)
}

func (d *fakeDriver) resume(from ingest.Checkpoint) error {
	var cursor fakeCursor
	var memory fakeMemory
	if err := errors.Join(event.Unmarshal(from.Cursor, fakeVersion, &cursor), event.Unmarshal(from.State, fakeVersion, &memory)); err != nil {
		return fmt.Errorf("cannot read the checkpoint: %w", err)
	}
	if cursor.Database != d.database.Name {
		return fmt.Errorf("the position is in the database %q, and this is %q; run jetcdc reset", cursor.Database, d.database.Name)
	}
	schemas := map[schema.ID]*schema.Table{}
	for _, table := range memory.Schemas {
		schemas[table.ID] = table
	}
	d.read = cursor.Read
	d.tracker.Restore(cursor.Copies, *memory.Tracked, schemas)
	if !from.InTransaction {
		return d.tracker.Resume(nil)
	}
	return d.tracker.Resume(func() error { return d.readTo(d.read + 1) })
}

func (d *fakeDriver) Commit() (err error) {
	if err := d.tracker.Settle(); err != nil {
		return err
	}
	at := ingest.Checkpoint{Position: d.Position(), Complete: d.complete}
	if at.Cursor, err = event.Marshal(fakeVersion, &fakeCursor{Database: d.database.Name, Read: d.read, Copies: d.tracker.Cursor()}); err != nil {
		return err
	}
	if tracked, changed := d.tracker.ChangedState(); changed {
		memory := fakeMemory{Tracked: tracked}
		for _, t := range tracked.Tables {
			if t.Schema != nil {
				memory.Schemas = append(memory.Schemas, t.Schema)
			}
		}
		if at.State, err = event.Marshal(fakeVersion, &memory); err != nil {
			return err
		}
	}
	d.tracker.Describe(&at)
	return d.out.Commit(at)
}

func (d *fakeDriver) Position() string { return strconv.Itoa(d.read) }

// ask returns the database as it is once the test has had its turn.
func (d *fakeDriver) ask(call string) (tables map[schema.ID]*Table, end int, err error) {
	if d.database.Step != nil {
		err = d.database.Step(call)
	}
	tables, log := d.database.view()
	return tables, len(log), err
}

func (d *fakeDriver) readTo(end int) error {
	_, log := d.database.view()
	for d.read < end {
		if err := log[d.read](d.tracker); err != nil {
			return fmt.Errorf("at %d: %w", d.read, err)
		}
		d.read++
		if err := d.Commit(); err != nil {
			return err
		}
	}
	return nil
}

func (d *fakeDriver) CatchUp(context.Context) error {
	asked := time.Now()
	_, end, err := d.ask("CatchUp")
	if err != nil {
		return err
	}
	if err := d.readTo(end); err != nil {
		return err
	}
	d.complete = asked
	return nil
}

func (d *fakeDriver) FollowLog(ctx context.Context, done func() bool) error {
	for !done() && ctx.Err() == nil {
		_, end, err := d.ask("FollowLog")
		if err != nil {
			return err
		}
		if d.read == end {
			time.Sleep(time.Millisecond)
		} else if err := d.readTo(d.read + 1); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (d *fakeDriver) Describe(_ context.Context, ids []schema.ID) ([]tablecopy.Listing, error) {
	tables, end, err := d.ask("Describe")
	if err != nil {
		return nil, err
	}
	if err := d.readTo(end); err != nil {
		return nil, err
	}
	awaited := slices.DeleteFunc(slices.Clone(ids), func(id schema.ID) bool { return d.tracker.Table(id).Phase != tablecopy.Awaited })
	return d.list(tables, awaited), nil
}

func (d *fakeDriver) list(tables map[schema.ID]*Table, ids []schema.ID) (listings []tablecopy.Listing) {
	for _, id := range ids {
		if t := tables[id]; t != nil {
			listings = append(listings, tablecopy.Listing{Definition: byName(d.tracker, t.Schema), Rows: int64(len(t.Rows))})
		}
	}
	return listings
}

func (d *fakeDriver) AwaitVisible(context.Context) error {
	_, _, err := d.ask("AwaitVisible")
	return err
}

func (d *fakeDriver) Connect(context.Context) (tablecopy.Reader, error) {
	_, _, err := d.ask("Connect")
	return &fakeReader{driver: d}, err
}

type fakeReader struct {
	driver *fakeDriver
	// pinned are the tables as the open view has them.
	pinned map[schema.ID]*Table
}

// rows returns those of a range, in the order of their keys.
func (r *fakeReader) rows(call string, t *tablecopy.Table, keys tablecopy.Range) ([][]schema.Value, error) {
	tables, _, err := r.driver.ask(call)
	if err != nil {
		return nil, err
	}
	if r.pinned != nil {
		tables = r.pinned
	}
	found := tables[t.ID]
	if found == nil || !slices.Equal(found.Schema.Names(), t.Schema.Names()) {
		return nil, &tablecopy.OutdatedError{Err: errors.New("the table is another by now")}
	}
	rows := slices.DeleteFunc(slices.Clone(found.Rows), func(row []schema.Value) bool {
		return keys.After != nil && keyOf(row)[0] <= keys.After[0] || keys.UpTo != nil && keyOf(row)[0] > keys.UpTo[0]
	})
	slices.SortStableFunc(rows, func(a, b []schema.Value) int { return cmp.Compare(a[0].Int(), b[0].Int()) })
	return rows, nil
}

// keyOf spells a key so that its text sorts as its number does.
func keyOf(row []schema.Value) tablecopy.Key { return tablecopy.Key{fmt.Sprintf("%09d", row[0].Int())} }

func (r *fakeReader) LastKey(t *tablecopy.Table) (tablecopy.Key, error) {
	rows, err := r.rows("LastKey", t, tablecopy.Range{})
	if len(rows) == 0 {
		return nil, err
	}
	return keyOf(rows[len(rows)-1]), nil
}

func (r *fakeReader) KeyAt(t *tablecopy.Table, keys tablecopy.Range, n int) (tablecopy.Key, error) {
	rows, err := r.rows("KeyAt", t, keys)
	if len(rows) < n {
		return nil, err
	}
	return keyOf(rows[n-1]), nil
}

func (r *fakeReader) ReadRange(t *tablecopy.Table, keys tablecopy.Range, pieceRows int, take func(tablecopy.Piece) bool) (bool, error) {
	rows, err := r.rows("ReadRange", t, keys)
	for some := range slices.Chunk(rows, pieceRows) {
		if !take(pieceOf(t, some)) {
			return false, nil
		}
	}
	return true, err
}

func (r *fakeReader) PinView(_ context.Context, _ *tablecopy.Table) error {
	tables, end, err := r.driver.ask("PinView")
	if err != nil {
		return err
	}
	r.pinned = tables
	return r.driver.readTo(end)
}

// ReadAll gives small pieces, so that even a small table has the log read in between.
func (r *fakeReader) ReadAll(t *tablecopy.Table, pieceRows int, take func(tablecopy.Piece) error) error {
	rows, err := r.rows("ReadAll", t, tablecopy.Range{})
	for some := range slices.Chunk(rows, min(pieceRows, 2)) {
		if err := take(pieceOf(t, some)); err != nil {
			return err
		}
	}
	return err
}

func (*fakeReader) Close() {}

func pieceOf(t *tablecopy.Table, rows [][]schema.Value) tablecopy.Piece {
	piece := tablecopy.Piece{Count: len(rows), LastKey: keyOf(rows[len(rows)-1])}
	for _, row := range rows {
		piece.Changes = event.AppendChange(piece.Changes, t.Schema, &event.Change{After: row})
	}
	return piece
}
