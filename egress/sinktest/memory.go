package sinktest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/internal/finding"
	"github.com/jetcdc/jetcdc/internal/option"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// Memory is the smallest sink that keeps the whole contract. The zero value has no tables. To crash it, open it again.
type Memory struct {
	mutex sync.Mutex
	// A committed table never changes. A commit replaces it, unless another writer has.
	tables map[schema.ID]*Table
}

// Table returns what is committed, or nil.
func (m *Memory) Table(id schema.ID) *Table {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.tables[id]
}

// Options implements egress.Sink.
func (*Memory) Options() []option.Option { return nil }

// Validate implements egress.Sink.
func (*Memory) Validate() error { return nil }

// Identity implements egress.Sink.
func (*Memory) Identity() string { return "memory" }

// CommitInterval implements egress.Sink.
func (*Memory) CommitInterval() time.Duration { return 0 }

// Inspect implements egress.Sink.
func (*Memory) Inspect(_ context.Context, _ egress.Session, wanted []*schema.Table, _ *finding.List) (plans []egress.TablePlan) {
	for _, table := range wanted {
		plans = append(plans, egress.TablePlan{Table: table})
	}
	return plans
}

// Open implements egress.Sink.
func (m *Memory) Open(ctx context.Context, session egress.Session) (egress.Writer, error) {
	w := &writer{sink: m, session: session, drafts: map[schema.ID]*draft{}}
	for id := range session.LastBatches {
		if _, err := w.load(ctx, id); err != nil {
			return nil, fmt.Errorf("table %s: %w", id, err)
		}
	}
	return w, nil
}

type writer struct {
	sink    *Memory
	session egress.Session
	drafts  map[schema.ID]*draft
}

// draft is a writer's own version of a table. base is the committed one that it comes from, or nil if there is none.
type draft struct {
	Table
	base    *Table
	owner   egress.Owner
	written bool
}

func (w *writer) load(ctx context.Context, id schema.ID) (d *draft, err error) {
	d = w.drafts[id]
	if d != nil {
		return d, nil
	}
	d = &draft{base: w.sink.Table(id)}
	if d.base != nil {
		d.Table = *d.base
		d.Rows = slices.Clone(d.Rows)
	}
	if d.owner, d.mark, err = w.session.Claim(ctx, id, d.run, d.mark); err != nil {
		return nil, err
	}
	w.drafts[id] = d
	return d, nil
}

// commit puts next, or with nil nothing, in the place of the draft's base.
func (w *writer) commit(id schema.ID, mark egress.Mark, next *Table) error {
	w.sink.mutex.Lock()
	defer w.sink.mutex.Unlock()
	if w.sink.tables[id] != w.drafts[id].base {
		return egress.ErrConflict
	}
	if w.sink.tables == nil {
		w.sink.tables = map[schema.ID]*Table{}
	}
	w.sink.tables[id] = next
	if next == nil {
		w.drafts[id] = &draft{}
		w.session.Report(egress.TableReport{Table: id})
		return nil
	}
	next.pipeline = w.session.Pipeline
	next.run = w.session.Run
	next.mark = mark
	next.sequence++
	d := &draft{Table: *next, base: next, owner: egress.ThisRun}
	d.Rows = slices.Clone(d.Rows)
	w.drafts[id] = d
	w.session.Committed(id, mark.Batch)
	w.session.Report(d.State.Report(id, d.facts()))
	return nil
}

func (d *draft) facts() egress.Facts {
	if d.base == nil {
		return egress.Facts{}
	}
	facts := egress.Facts{Exists: true, Owner: d.owner, Sequence: d.sequence, HasRows: len(d.Rows) > 0, Oldest: d.sequence, Columns: d.Layout.Names()}
	for _, row := range d.Rows {
		facts.Oldest = min(facts.Oldest, row.Sequence)
		facts.Labels = append(facts.Labels, d.Label(row))
	}
	return facts
}

func (w *writer) Apply(ctx context.Context, mark egress.Mark, control egress.Control) (egress.Job, error) {
	id := control.After.ID
	d, err := w.load(ctx, id)
	switch {
	case err != nil || !mark.After(d.mark):
		return nil, err
	case d.owner != egress.ThisRun && control.Kind == schema.DropTable:
		return nil, nil
	case d.owner != egress.ThisRun && control.Kind != schema.CreateTable:
		return nil, fmt.Errorf("%s of a table that this run has not created", control.Kind)
	}
	decision, err := egress.Decide(d.State, control, d.facts())
	if err != nil {
		return nil, err
	}
	if decision.DropTable {
		return nil, w.commit(id, mark, nil)
	}
	if control.Repeated {
		d.State = decision.State
		return nil, w.commit(id, mark, new(d.Table))
	}
	next, err := d.after(control.Change, decision)
	if err != nil {
		return nil, err
	}
	next.position = mark.Stored.Following(d.position)
	return nil, w.commit(id, mark, next)
}

func (w *writer) Table(ctx context.Context, mark egress.Mark, wanted *schema.Table) (egress.Table, error) {
	d, err := w.load(ctx, wanted.ID)
	switch {
	case err != nil || !mark.After(d.mark):
		return nil, err
	case d.owner != egress.ThisRun:
		return nil, fmt.Errorf("rows for table %s, which this run has not created", wanted.ID)
	}
	d.written = true
	d.position = mark.Stored.Following(d.position)
	d.Layout = d.Layout.Clone()
	for i, column := range d.Layout.Columns {
		j := wanted.Index(column.Name)
		d.Layout.Columns[i].Volatile = column.Name != d.State.SourceColumn && (j < 0 || wanted.Columns[j].Volatile)
	}
	return d, d.State.AdmitRows()
}

func (w *writer) Commit(_ context.Context, mark egress.Mark) error {
	for _, id := range slices.SortedFunc(maps.Keys(w.drafts), schema.CompareIDs) {
		if d := w.drafts[id]; d.written {
			if err := w.commit(id, mark, new(d.Table)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Upkeep does to the sequence numbers what the most eager compaction would: each row gets the last of its era.
func (w *writer) Upkeep(context.Context, bool) error {
	for id, d := range w.drafts {
		if d.owner != egress.ThisRun {
			continue
		}
		bounds := append(d.State.Bounds(), d.sequence+1)
		for i, row := range d.Rows {
			era, _ := slices.BinarySearch(bounds, row.Sequence)
			d.Rows[i].Sequence = bounds[era]
		}
		if err := w.commit(id, d.mark, new(d.Table)); err != nil {
			return err
		}
	}
	return nil
}

func (*writer) EndBatch() error { return nil }
func (*writer) Close() error    { return nil }

func (d *draft) Schema() *schema.Table { return d.Layout }

func (d *draft) Write(_ context.Context, change *event.Change) error {
	if change.Before != nil {
		d.delete(change.Before)
	}
	for _, image := range [][]schema.Value{change.Remains, change.After} {
		if image != nil {
			d.insert(slices.Clone(image), change)
		}
	}
	return nil
}

func (d *draft) insert(values []schema.Value, change *event.Change) {
	if len(d.Layout.PrimaryKey) > 0 {
		for _, old := range d.Rows {
			if change.IsCopied() && d.isSameRow(old.Values, values) && d.State.CarriesValues(d.Label(old), old.Sequence) {
				for _, column := range change.Lacking {
					if d.State.CarriesColumn(d.Layout.Columns[column].Name) {
						values[column] = old.Values[column]
					}
				}
			}
		}
	}
	d.put(Row{Values: values, Sequence: d.sequence + 1})
}
