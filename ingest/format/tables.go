package format

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

const memoryVersion = 1

// memory is the part of a checkpoint that holds the schemas.
type memory struct {
	Format Name          `msgpack:"format"`
	Tables []storedTable `msgpack:"tables"`
}

type storedTable struct {
	Schema         *schema.Table `msgpack:"schema"`
	UpstreamSchema string        `msgpack:"upstream-schema,omitempty"`
	Gaps           []string      `msgpack:"gaps,omitempty"`
}

// tables are all that a source has met.
type tables struct {
	settings *Settings
	out      ingest.Output
	// byID is by message.id.
	byID map[string]*table
	// scout parses the records ahead.
	scout *parser
	// changed and unreported say that the memory and the report are out of date.
	changed, unreported bool
}

func keyOf(id schema.ID) string { return strings.Join(id.Parts(), "\x00") + "\x00" }

func recallTables(settings *Settings, stored []byte, out ingest.Output) (*tables, error) {
	ts := &tables{settings: settings, out: out, byID: map[string]*table{}, scout: newParser(settings, out.Zone()), unreported: true}
	var recalled memory
	if stored != nil {
		if err := event.Unmarshal(stored, memoryVersion, &recalled); err != nil {
			return nil, fmt.Errorf("cannot read the inferred schemas: %w", err)
		}
	}
	if len(recalled.Tables) > 0 && recalled.Format != settings.Format {
		return nil, fmt.Errorf("the pipeline has read its tables as %s, not %s; undo the edit of value.format, or run jetcdc reset", recalled.Format, settings.Format)
	}
	for _, t := range recalled.Tables {
		known := newTable(settings, t.Schema, t.UpstreamSchema, out.Needs(t.Schema.ID))
		known.recallGaps(t.Gaps)
		ts.byID[keyOf(t.Schema.ID)] = known
	}
	ts.report()
	return ts, nil
}

func (ts *tables) sorted() []*table {
	return slices.SortedFunc(maps.Values(ts.byID), func(a, b *table) int { return cmp.Compare(a.ID.String(), b.ID.String()) })
}

// memory returns nil unless a schema has changed since it was last called.
func (ts *tables) memory() ([]byte, error) {
	if !ts.changed {
		return nil, nil
	}
	ts.changed = false
	stored := memory{Format: ts.settings.Format}
	for _, t := range ts.byID {
		stored.Tables = append(stored.Tables, storedTable{t.Table, t.upstreamSchema, t.gaps()})
	}
	return event.Marshal(memoryVersion, &stored)
}

func (ts *tables) report() {
	const noCopy = "its messages are all that the source has; have their producer send the table again"
	if !ts.unreported {
		return
	}
	ts.unreported = false
	var report ingest.Report
	for _, t := range ts.sorted() {
		report.Tables = append(report.Tables, ingest.TableReport{Table: t.ID, Phase: ingest.Following, ZeroDates: t.zeroDates, NoResync: noCopy, NoPrune: noCopy})
	}
	ts.out.Report(report)
}

func (ts *tables) forget(id []byte) {
	delete(ts.byID, string(id))
	ts.changed, ts.unreported = true, true
}

func (ts *tables) draftFor(m *message) *draft {
	if current := ts.byID[string(m.id)]; current != nil {
		return newDraft(ts.settings, current.ID, current, current.needs)
	}
	return newDraft(ts.settings, m.tableID(), nil, ts.out.Needs(m.tableID()))
}

// evolve makes the schemas hold a message, and as far as they can the records ahead. It returns the changes.
func (ts *tables) evolve(m *message, origin event.Origin, ahead iter.Seq[*Record]) (changes []schema.Change, err error) {
	alone := ts.draftFor(m)
	if alone.current == nil && len(ts.byID) >= maxTables {
		return nil, dirtyError{fmt.Errorf("it would make table %s the source's %dst, and the limit is %d; check which fields make its id", alone.id, maxTables+1, maxTables)}
	}
	if err := alone.learn(m); err != nil {
		return nil, dirtyError{err}
	}
	own := *alone
	drafts := ts.sample(&own, ahead)
	next, err := ruled(&own)
	if err != nil {
		// A record ahead may be at fault. It is refused in its turn.
		if next, err = ruled(alone); err != nil {
			return nil, blame(alone, m, origin, err)
		}
	}
	changes = ts.adopt(alone, next)
	for _, d := range drafts {
		if next, err := ruled(d); err == nil && d.learned && (d.current != nil || len(ts.byID) < maxTables) {
			changes = append(changes, ts.adopt(d, next)...)
		}
	}
	return changes, nil
}

// sample adds the records ahead to the drafts of their tables. It returns all but first.
func (ts *tables) sample(first *draft, ahead iter.Seq[*Record]) (others []*draft) {
	drafts := map[string]*draft{keyOf(first.id): first}
	// What follows a drop is about another table of that name.
	dropped := map[string]bool{}
	for record := range ahead {
		m := &ts.scout.message
		if ts.scout.parse(record) != nil || dropped[string(m.id)] {
			continue
		}
		if dropped[string(m.id)] = m.loss == schema.DropTable; len(m.changes) == 0 {
			continue
		}
		d := drafts[string(m.id)]
		if d == nil {
			d = ts.draftFor(m)
			drafts[string(m.id)], others = d, append(others, d)
		}
		_ = d.learn(m) // a record that fails is refused in its turn
	}
	return others
}

// ruleError is why a transform rule does not work on a schema.
type ruleError struct{ error }

func (e ruleError) Unwrap() error { return e.error }

// ruled returns a draft's schema, if the table's rule works on it.
func ruled(d *draft) (*schema.Table, error) {
	next, err := d.schema()
	if err != nil || d.needs.Check == nil {
		return next, err
	}
	if err := d.needs.Check(next); err != nil {
		return nil, ruleError{err}
	}
	return next, nil
}

// blame decides whether a schema that cannot be is the record's fault. A rule that has never worked stops the
// pipeline, before anything is stored that would take a reset to mend.
func blame(d *draft, m *message, origin event.Origin, err error) error {
	if lack := d.checkKeys(m); lack != nil && d.current == nil {
		return dirtyError{lack}
	}
	if _, inRule := err.(ruleError); inRule && d.current == nil { //nolint:errorlint // ruled does not wrap it
		return fmt.Errorf("%s: a rule does not fit the columns of the table's first records; mend it, or declare the column in scan.value.initial-schemas.ddls: %w", origin, err)
	}
	return dirtyError{err}
}

func (ts *tables) adopt(d *draft, next *schema.Table) []schema.Change {
	changes := []schema.Change{{Kind: schema.CreateTable, After: next}}
	t := newTable(ts.settings, next, d.upstreamSchema, d.needs)
	if d.current != nil {
		if changes = schema.Diff(d.current.Table, next, nil); len(changes) == 0 {
			return nil
		}
		t.zeroDates, t.unread = d.current.zeroDates, d.current.unread
		t.inheritGaps(d.current)
	}
	ts.byID[keyOf(next.ID)], ts.changed, ts.unreported = t, true, ts.unreported || d.current == nil
	return changes
}
