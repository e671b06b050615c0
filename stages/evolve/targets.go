package evolve

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// target is a sink table.
type target struct {
	table *schema.Table
	// sources are all the tables that were ever routed here, unless an edit has led them elsewhere. With more than one, the table is a merge.
	sources []schema.ID
	// copying are the sources of a merge whose copies must end before the table may be swept.
	copying []schema.ID
	// pruned are the sources of a merge that are gone, and whose rows a prune has given up.
	pruned []schema.ID
	// unfinished are the sources whose copy has begun and may yet remove rows, by its end or its abort.
	unfinished []schema.ID
	// fresh says that the batch at hand has created the table, so it has no rows.
	fresh bool
}

func (t *target) isMerge() bool { return len(t.sources) > 1 }

// step is a control event for the sink.
type step struct {
	schema.Change
	sweep bool
}

// targets turns the control events of source tables into those of sink tables. It is deterministic, so a
// restart that repeats a batch gives the same steps.
type targets struct {
	policy *Policy
	byID   map[schema.ID]*target
	steps  []step
	// begun are the sources of each merge whose copy begins in this batch.
	begun map[schema.ID][]schema.ID
	// changed says that there is something new to remember.
	changed bool
}

func (ts *targets) keepHistory(t *target) {
	ts.steps = append(ts.steps, step{Change: schema.Change{Kind: event.KeepHistory, Before: t.table, After: t.table}})
}

// handle takes one control event of a source, for one of its sink tables.
func (ts *targets) handle(source, sink schema.ID, change schema.Change) error {
	t := ts.byID[sink]
	switch {
	case t == nil && change.Kind == schema.CreateTable:
		t = &target{table: change.After.Clone(), sources: []schema.ID{source}, fresh: true}
		t.table.ID = sink
		ts.byID[sink], ts.changed = t, true
		ts.steps = append(ts.steps, step{Change: schema.Change{Kind: schema.CreateTable, After: t.table}})
		return nil
	case t == nil:
		return fmt.Errorf("its sink table %s was never created; run jetcdc reset", sink)
	case change.Kind == event.Reshape:
		return ts.reshape(t, change.After, false)
	case change.Kind == event.ChangeKey:
		return ts.changeKey(t, change)
	case change.Kind == event.KeepHistory && change.Recopied && !t.isMerge():
		return nil
	case !change.Kind.IsSchemaChange():
		ts.handleCopy(t, source, change)
		return nil
	}
	ts.changed = true
	if !slices.Contains(t.sources, source) {
		t.sources = append(t.sources, source)
	}
	if change.Kind == schema.TruncateTable || change.Kind == schema.DropTable {
		return ts.handleLoss(t, change)
	}
	if change.Kind == schema.CreateTable && change.After.KeepsHistory {
		ts.keepHistory(t)
	}
	before := t.table
	for _, wanted := range ts.stepsFor(t, change) {
		wanted.Recopied = change.Recopied
		if _, err := ts.apply(t, wanted); err != nil {
			return err
		}
	}
	return t.keepRowsFindable(before, change)
}

func (ts *targets) stepsFor(t *target, change schema.Change) []schema.Change {
	switch {
	case t.isMerge() || change.Kind == schema.CreateTable:
		return merged(t.table, change.After)
	case ts.policy.Behaviour == Lenient:
		return lenient(t.table, change)
	case change.Kind == schema.RenameColumn && possible(t.table, change.Renamed()) == nil:
		return lenient(t.table, change) // the new name is taken by a column whose drop was excluded
	default:
		return []schema.Change{change}
	}
}

// apply passes a step through the policy to the sink table.
func (ts *targets) apply(t *target, wanted schema.Change) (sent bool, err error) {
	next := applied(t.table, wanted)
	switch {
	case next == nil || ts.policy.Behaviour == Ignore || !ts.policy.admits(wanted.Kind):
		return false, nil
	case ts.policy.Behaviour == Exception:
		return false, fmt.Errorf("schema.change.behavior is EXCEPTION, which allows no %s; set another behaviour, or add %[1]s to exclude.schema.changes, and run again", wanted.Kind)
	}
	ts.steps = append(ts.steps, step{Change: schema.Change{Kind: wanted.Kind, Before: t.table, After: next, Recopied: wanted.Recopied}})
	t.table = next
	return true, nil
}

// handleLoss takes a truncate or a drop. If it is withheld, the sink table outlives its source's rows.
func (ts *targets) handleLoss(t *target, change schema.Change) (err error) {
	sent := false
	if !t.isMerge() && ts.policy.Behaviour != Lenient {
		sent, err = ts.apply(t, change)
	}
	if !sent {
		ts.keepHistory(t)
	} else if change.Kind == schema.DropTable {
		delete(ts.byID, t.table.ID)
	}
	return err
}

// changeKey is filtered by no list, since rows could not be found without it.
func (ts *targets) changeKey(t *target, change schema.Change) error {
	switch {
	case t.isMerge():
		return fmt.Errorf("its sink table %s has other sources too, whose key stays; give them all that key as primary-keys in a transform rule, and run again", t.table.ID)
	case ts.policy.Behaviour == Exception:
		return errors.New("schema.change.behavior is EXCEPTION, which allows no change of key; set another behaviour, and run again")
	}
	before := t.table
	t.table, ts.changed = before.Clone(), true
	t.table.PrimaryKey = change.After.PrimaryKey
	if err := t.table.Validate(); err != nil {
		return fmt.Errorf("the new key cannot reach its sink table (%w); drop that table, and run jetcdc reset", err)
	}
	if err := t.keepRowsFindable(before, change); err != nil {
		return err
	}
	change.Before, change.After = before, t.table
	ts.steps = append(ts.steps, step{Change: change})
	return nil
}

// handleCopy decides whether a copy may sweep: only if it covers every source of the sink table. A prune gives up
// the rows of sources that are gone, so it needs only those that it names.
func (ts *targets) handleCopy(t *target, source schema.ID, change schema.Change) {
	kind, sweep := change.Kind, !t.isMerge()
	switch i := slices.Index(t.unfinished, source); {
	case i < 0 && (kind == event.CopyAttempt || kind == event.CopyBegin && !t.fresh):
		t.unfinished, ts.changed = append(t.unfinished, source), true
	case i >= 0 && kind == event.CopyEnd:
		t.unfinished, ts.changed = slices.Delete(t.unfinished, i, i+1), true
	}
	switch id := t.table.ID; {
	case !t.isMerge():
	case kind == event.CopyBegin:
		if len(t.copying) > 0 && !slices.Contains(t.copying, source) {
			t.copying, ts.changed = append(t.copying, source), true
		}
		if !slices.Contains(ts.begun[id], source) {
			ts.begun[id] = append(ts.begun[id], source)
		}
		if change.Prune {
			t.pruned = slices.Clone(t.sources)
		}
		t.pruned, ts.changed = slices.DeleteFunc(t.pruned, func(other schema.ID) bool { return slices.Contains(ts.begun[id], other) }), true
		if len(ts.begun[id]) < len(t.sources) && !change.Prune {
			return
		}
		t.copying, ts.changed, sweep = slices.Clone(ts.begun[id]), true, true
	case kind == event.CopyEnd && slices.Contains(t.copying, source):
		t.copying = slices.DeleteFunc(t.copying, func(other schema.ID) bool { return other == source })
		ts.changed, sweep = true, len(t.copying) == 0
	}
	change.Before, change.After = t.table, t.table
	ts.steps = append(ts.steps, step{change, sweep && (kind == event.CopyBegin || kind == event.CopyEnd)})
}
