// Package cascade repeats what InnoDB does for a foreign key, which the binlog does not show. It keeps the rows of child
// tables in an index on local disk, as of one place in the binlog, and finds there the rows that a parent's change reaches.
// It knows nothing of the server or of types: a value is bytes.
package cascade

import (
	"context"
	"slices"
)

// Action is what a foreign key does to the children when their parent is deleted or gets another key. Its text is stored.
type Action string

// The actions.
const (
	// Restrict changes no row.
	Restrict Action = ""
	Cascade  Action = "CASCADE"
	SetNull  Action = "SET NULL"
	// Opaque is an update whose result only the server knows, as where a generated column follows the key.
	Opaque Action = "opaque"
)

// Table is a parent, a child or both. Columns are named by their places in its rows.
type Table struct {
	// Index is the number under which the store has its rows, or 0 if it does not.
	Index uint32
	// Identity is the primary key. Without one, a row is known by all its values.
	Identity []int
	// Defaults has a value for each column, which a row gets if it was stored before the table had that column.
	Defaults Row
	// Observer hears what happens to its rows.
	Observer Observer

	parents, children []*Key
	// ambiguous caches ambiguousAfter, by the columns that have changed.
	ambiguous map[string]map[*Table]bool
}

// Observer hears of one table.
type Observer interface {
	// Cascaded takes a row that a foreign key has updated, or deleted if after is nil.
	Cascaded(ctx context.Context, before, after Row) error
	// Missed says that rows may have changed in a way that the index cannot tell. The table's Index is then 0.
	Missed(cause string)
	// Unindexed says that the table's Index has become 0, though no change has been missed yet.
	Unindexed()
}

// Key is a foreign key.
type Key struct {
	Parent, Child       *Table
	Referenced, Columns []int
	OnDelete, OnUpdate  Action
}

// Link adds a key to its tables. An index holds a child's keys by the order in which they were linked.
func Link(key *Key) {
	key.Parent.children = append(key.Parent.children, key)
	key.Child.parents = append(key.Child.parents, key)
}

// Miss gives up the index of a table whose rows may have changed unseen, and so those of all tables below it.
func (t *Table) Miss(cause string) {
	reached := []*Table{t}
	for i := 0; i < len(reached); i++ {
		reached[i].Index = 0
		reached[i].Observer.Missed(cause)
		for _, key := range reached[i].children {
			if !slices.Contains(reached, key.Child) {
				reached = append(reached, key.Child)
			}
		}
	}
}

// Triggers reports whether a change of one of the table's rows may cascade.
func (t *Table) Triggers(before, after Row) bool {
	return before != nil && slices.ContainsFunc(t.children, func(key *Key) bool { return key.actionFor(before, after) != Restrict })
}

// actionFor returns what the key does at a change of a parent. InnoDB compares bytes here, whatever the collation.
func (k *Key) actionFor(before, after Row) Action {
	switch {
	case before.hasNull(k.Referenced):
		return Restrict
	case after == nil:
		return k.OnDelete
	case slices.ContainsFunc(k.Referenced, func(i int) bool { return after[i].replaces(before[i]) }):
		return k.OnUpdate
	default:
		return Restrict
	}
}

// step is a key as a delete or an update of its parent sets it off.
type step struct {
	*Key
	byDelete bool
}

func (s step) deletes() bool { return s.byDelete && s.OnDelete == Cascade }

// stepsAfter returns the steps that follow an update of these columns, or a delete if they are nil.
func (t *Table) stepsAfter(changed []int) (steps []step) {
	for _, key := range t.children {
		if changed == nil && key.OnDelete != Restrict || key.OnUpdate != Restrict && overlap(key.Referenced, changed) {
			steps = append(steps, step{key, changed == nil})
		}
	}
	return steps
}

// ambiguousAfter returns the tables in which such a change has a result that depends on the order of the foreign keys,
// which the server does not tell. That takes two steps into one table, of which one rewrites a column that the other
// finds its rows by, or that further keys refer to.
func (t *Table) ambiguousAfter(changed []int) map[*Table]bool {
	var name []byte
	for _, i := range changed {
		name = append(name, byte(i>>8), byte(i))
	}
	if found, known := t.ambiguous[string(name)]; known {
		return found
	}
	steps := t.stepsAfter(changed)
	for i := 0; i < len(steps); i++ {
		rewritten := steps[i].Columns
		if steps[i].deletes() {
			rewritten = nil
		}
		for _, next := range steps[i].Child.stepsAfter(rewritten) {
			if !slices.Contains(steps, next) {
				steps = append(steps, next)
			}
		}
	}
	found := map[*Table]bool{}
	for _, update := range steps {
		isReferenced := slices.ContainsFunc(update.Child.children, func(key *Key) bool { return overlap(key.Referenced, update.Columns) })
		disturbs := func(other step) bool {
			return other != update && other.Child == update.Child && (isReferenced || overlap(other.Columns, update.Columns))
		}
		if !update.deletes() && slices.ContainsFunc(steps, disturbs) {
			found[update.Child] = true
		}
	}
	if t.ambiguous == nil {
		t.ambiguous = map[string]map[*Table]bool{}
	}
	t.ambiguous[string(name)] = found
	return found
}

func overlap(a, b []int) bool {
	return slices.ContainsFunc(a, func(i int) bool { return slices.Contains(b, i) })
}
