package sinktest

import (
	"bytes"
	"fmt"
	"maps"
	"sync"
	"testing"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// cursorLag is how many batches are committed before the cursor is saved, so that a crash repeats some that the sink has.
const cursorLag = 3

// firstRun has the form of a real id, since a sink may name things after it.
const firstRun = "0123456789abcdef"

// batch gives a writer the rows or the control event of one batch.
type batch func(egress.Writer, egress.Mark) error

// driver calls a sink as the sink stage does, with one commit for each batch.
type driver struct {
	*testing.T
	subject Subject
	session egress.Session
	writer  *closedOnce
	// taken are the tables of the runs that begin.
	taken []schema.ID
	// crashes says that the writer is lost before and after every commit.
	crashes bool
	stdout  bytes.Buffer

	// journal has the batches after the cursor, and session.LastBatches is as the cursor has it.
	cursor      uint64
	journal     []batch
	mutex       sync.Mutex
	lastBatches map[schema.ID]uint64
}

func newDriver(t *testing.T, subject Subject) *driver {
	d := &driver{T: t, subject: subject}
	d.beginRun(firstRun)
	return d
}

func (d *driver) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

// beginRun starts from no state, as after a reset of the runs that are named.
func (d *driver) beginRun(run string, superseded ...string) {
	d.Helper()
	d.session = NewSession(run, superseded...)
	d.session.Taken = d.taken
	d.session.Stdout = &d.stdout
	d.session.LastBatches = map[schema.ID]uint64{}
	d.session.Committed = func(table schema.ID, batch uint64) {
		d.mutex.Lock()
		defer d.mutex.Unlock()
		d.lastBatches[table] = batch
		if batch == 0 {
			delete(d.lastBatches, table)
		}
	}
	d.cursor = 0
	d.journal = nil
	d.crash()
}

// open leaves the earlier writer as it is, like a process that is paused.
func (d *driver) open() error {
	d.lastBatches = maps.Clone(d.session.LastBatches)
	writer, err := d.subject.Sink.Open(d.Context(), d.session)
	if err != nil {
		return err
	}
	d.writer = &closedOnce{Writer: writer}
	opened := d.writer
	d.Cleanup(func() { d.must(opened.Close()) })
	return nil
}

type closedOnce struct {
	egress.Writer
	closed bool
}

func (w *closedOnce) Close() error {
	if w.closed {
		return nil
	}
	w.closed = true
	return w.Writer.Close()
}

// crash opens the sink anew, and gives it all that follows the cursor.
func (d *driver) crash() {
	d.Helper()
	if d.writer != nil {
		d.must(d.writer.Close())
	}
	d.must(d.open())
	for i, next := range d.journal {
		d.must(d.commit(next, markOf(d.cursor+uint64(i)+1)))
	}
}

func markOf(number uint64) egress.Mark {
	return egress.Mark{Batch: number, BatchID: fmt.Sprint("id-", number), Position: fmt.Sprint("position-", number), Stored: positionAt(number)}
}

func (d *driver) nextMark() egress.Mark { return markOf(d.cursor + uint64(len(d.journal)) + 1) }

func (d *driver) commit(next batch, mark egress.Mark) error {
	return commitTo(d.T, d.writer, next, mark)
}

func commitTo(t *testing.T, writer egress.Writer, next batch, mark egress.Mark) error {
	if err := next(writer, mark); err != nil {
		return err
	}
	if err := writer.EndBatch(); err != nil {
		return err
	}
	return writer.Commit(t.Context(), mark)
}

func (d *driver) send(next batch) {
	d.Helper()
	mark := d.nextMark()
	d.journal = append(d.journal, next)
	if d.crashes {
		d.must(next(d.writer, mark))
		d.crash()
		d.crash()
	} else {
		d.must(d.commit(next, mark))
	}
	// Now and then upkeep may finish, so that a compaction falls into any phase of a copy.
	d.must(d.writer.Upkeep(d.Context(), mark.Batch%4 == 0))
	if len(d.journal) >= cursorLag {
		d.saveCursor()
	}
}

func (d *driver) saveCursor() {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.cursor += uint64(len(d.journal))
	d.journal = nil
	d.session.LastBatches = maps.Clone(d.lastBatches)
}

func (d *driver) controlBatch(control egress.Control) batch {
	return func(writer egress.Writer, mark egress.Mark) error { return Apply(d.Context(), writer, mark, control) }
}

func (d *driver) rowBatch(source, wanted *schema.Table, changes ...event.Change) batch {
	return func(writer egress.Writer, mark egress.Mark) error {
		return Write(d.Context(), writer, mark, source, wanted, changes...)
	}
}

func (d *driver) control(control egress.Control) {
	d.Helper()
	// A dropped table takes its mark with it, so nothing before the drop is read again.
	if control.Kind == schema.DropTable {
		d.session.Committed(control.After.ID, 0)
		d.saveCursor()
	}
	d.send(d.controlBatch(control))
}
