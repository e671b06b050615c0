package format

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// Input is records in the order in which they are to be read.
type Input interface {
	// Peek returns the next record, or nil if none is at hand. It stays valid until Pass.
	Peek() *Record
	Pass()
	// Ahead gives the records at hand that have not been passed, at most so many of each partition.
	Ahead(most int) iter.Seq[*Record]
	// Checkpoint is the place after the last record passed.
	Checkpoint() (ingest.Checkpoint, error)
}

// Reader puts out what the records of an Input say.
//
//   - Each commit holds only rows, only schema changes, or one dirty record. None is ever cut, so the records after
//     a checkpoint need not come in the same order again.
//   - The schemas are part of the checkpoint, and change before the record that needs it.
type Reader struct {
	settings *Settings
	in       Input
	out      ingest.Output
	parser   *parser
	tables   *tables

	chunk chunk
	// encoded is the room for the changes of one message.
	encoded []byte
	// passed says that the input has moved since the last commit.
	passed bool
}

// NewReader resumes with the Memory of a checkpoint.
func NewReader(settings *Settings, memory []byte, in Input, out ingest.Output) (*Reader, error) {
	tables, err := recallTables(settings, memory, out)
	return &Reader{settings: settings, in: in, out: out, parser: newParser(settings, out.Zone()), tables: tables}, err
}

// Drain reads the records that are at hand, and commits them.
func (r *Reader) Drain(ctx context.Context) error {
	for record := r.in.Peek(); record != nil; record = r.in.Peek() {
		if err := r.read(record); err != nil {
			return err
		}
		if r.chunk.isFull() {
			if err := errors.Join(r.flush(), ctx.Err()); err != nil {
				return err
			}
		}
	}
	return r.flush()
}

// Commit puts out the input's place, whether records have been read or not, and makes it durable at once.
func (r *Reader) Commit() error {
	if err := r.flush(); err != nil {
		return err
	}
	r.tables.changed = true
	return r.commit()
}

// dirtyError is the fault of a record, and not of the pipeline.
type dirtyError struct{ error }

func (r *Reader) read(record *Record) error {
	m := &r.parser.message
	if err := r.parser.parse(record); err != nil {
		return r.setAside(record, err)
	}
	if m.loss != "" {
		return r.lose(m)
	}
	err := r.addRows(m, record)
	if errors.Is(err, errNeedsChange) {
		if err = r.evolve(m, record); err == nil {
			err = r.addRows(m, record)
		} else if !errors.As(err, new(dirtyError)) {
			return err
		}
	}
	if err != nil {
		return r.setAside(record, err)
	}
	r.pass()
	return nil
}

func (r *Reader) pass() {
	r.in.Pass()
	r.passed = true
}

// addRows takes all rows of a message, or none.
func (r *Reader) addRows(m *message, record *Record) (err error) {
	if len(m.changes) == 0 {
		return nil
	}
	t := r.tables.byID[string(m.id)]
	if t == nil {
		return errNeedsChange
	}
	if r.encoded, err = t.encode(r.encoded[:0], m, record); err != nil {
		return err
	}
	r.chunk.add(t, record.Origin, r.encoded, len(m.changes))
	if t.hasNewGaps {
		t.hasNewGaps, r.tables.changed = false, true
	}
	if m.zeroDates > 0 {
		t.zeroDates, r.tables.unreported = t.zeroDates+m.zeroDates, true
	}
	return nil
}

// evolve creates or changes the message's table, and those of the records ahead, so that one change serves many.
func (r *Reader) evolve(m *message, record *Record) error {
	if err := r.flush(); err != nil {
		return err
	}
	changes, err := r.tables.evolve(m, record.Origin, r.in.Ahead(r.settings.sample))
	if err != nil {
		return err
	}
	return r.change(changes...)
}

func (r *Reader) lose(m *message) error {
	t := r.tables.byID[string(m.id)]
	if t == nil {
		r.pass()
		return nil
	}
	if err := t.checkIdentity(m); err != nil {
		return r.setAside(r.in.Peek(), err)
	}
	if err := r.flush(); err != nil {
		return err
	}
	if r.pass(); m.loss == schema.DropTable {
		r.tables.forget(m.id)
	}
	return r.change(schema.Change{Kind: m.loss, Before: t.Table, After: t.Table})
}

func (r *Reader) change(changes ...schema.Change) error {
	for _, change := range changes {
		if err := r.out.Change(change); err != nil {
			return err
		}
	}
	return r.commit()
}

func (r *Reader) setAside(record *Record, cause error) error {
	if err := r.flush(); err != nil {
		return err
	}
	firstLine, _, _ := strings.Cut(cause.Error(), "\n")
	err := r.out.Dirty(event.Dirty{
		Table: r.parser.tableID(), Origin: record.Origin.String(), Cause: "the record cannot be read: " + firstLine,
		Key: slices.Clone(record.Key), Value: slices.Clone(record.Value), Forgiven: r.settings.own(r.settings.forgiving),
	})
	if err != nil {
		return err
	}
	r.pass()
	return r.commit()
}

func (r *Reader) flush() error {
	if !r.passed {
		return nil
	}
	if err := r.out.Records(r.chunk.take()); err != nil {
		return err
	}
	return r.commit()
}

func (r *Reader) commit() error {
	checkpoint, err := r.in.Checkpoint()
	if err == nil {
		checkpoint.Memory, err = r.tables.memory()
	}
	if err != nil {
		return err
	}
	r.passed = false
	r.tables.report()
	return r.out.Commit(checkpoint)
}
