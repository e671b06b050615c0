package cascade

import (
	"bytes"
	"context"
	"slices"
)

const (
	// deepest is beyond the 15 levels at which the server refuses a statement.
	deepest = 32
	// pageSize is how many children are looked up at once, which bounds a cascade's memory.
	pageSize = 512
)

// stored is a row as the index has it.
type stored struct {
	identity []byte
	row      Row
}

// Apply takes a logged change of a row, and then, if the session has checked foreign keys, repeats its cascades. An
// insert has no image before, and a delete none after. A table's Observer hears of the cascades in the order of their effect.
func (s *Store) Apply(ctx context.Context, t *Table, before, after Row, checked bool) error {
	if t.Index != 0 {
		if err := s.follow(t, before, after); err != nil {
			return err
		}
	}
	if !checked || !t.Triggers(before, after) {
		return nil
	}
	var changed []int
	for i := range after {
		if after[i].replaces(before[i]) {
			changed = append(changed, i)
		}
	}
	w := wave{Store: s, ambiguous: t.ambiguousAfter(changed)}
	return w.spread(ctx, t, before, after, changed, 0)
}

// follow brings the index up to a logged change, and fills the images' absent values from it.
func (s *Store) follow(t *Table, before, after Row) (err error) {
	const unlogged = "the binlog shows that it was changed without a trace"
	var old stored
	if before != nil && t.isIdentified(before) {
		if old, err = s.find(t, before); err != nil {
			return err
		}
		if old.row == nil {
			t.Miss(unlogged)
			return nil
		}
		before.fillFrom(old.row)
		after.fillFrom(old.row)
	}
	lacksKey := func(key *Key) bool { return after.lacks(key.Columns) }
	if before != nil && old.row == nil || after != nil && (!t.isIdentified(after) || slices.ContainsFunc(t.parents, lacksKey)) {
		t.Index = 0
		t.Observer.Unindexed()
		return nil
	}
	overwritten, err := s.replace(t, old, after)
	if overwritten {
		t.Miss(unlogged)
	}
	return err
}

// Redo takes a change with whole images of a table with a primary key, which the index may have already.
func (s *Store) Redo(t *Table, before, after Row) (err error) {
	var old stored
	if before != nil {
		if old, err = s.find(t, before); err != nil {
			return err
		}
	}
	_, err = s.replace(t, old, after)
	return err
}

// find returns the stored row with an image's identity, or none.
func (s *Store) find(t *Table, image Row) (stored, error) {
	identity := t.appendIdentity(nil, image)
	if len(t.Identity) > 0 {
		return s.fetch(t, identity)
	}
	rests, err := s.list(t.rowEntry(identity), nil, 1)
	if len(rests) == 0 {
		return stored{}, err
	}
	return s.fetch(t, append(identity, rests[0]...))
}

func (s *Store) fetch(t *Table, identity []byte) (stored, error) {
	record, err := s.get(t.rowEntry(identity))
	if record == nil {
		return stored{}, err
	}
	row, _, err := CutRow(record)
	width := min(len(row), len(t.Defaults))
	return stored{identity, append(row[:width], t.Defaults[width:]...)}, err
}

// replace puts a row in the place of a stored one. Either may be none. It reports whether a third had the new identity.
func (s *Store) replace(t *Table, old stored, row Row) (overwritten bool, err error) {
	if row == nil {
		return false, s.rewrite(t, old, nil)
	}
	identity := t.appendNewIdentity(nil, row)
	if bytes.Equal(identity, old.identity) {
		return false, s.rewrite(t, old, row)
	}
	if err := s.rewrite(t, old, nil); err != nil {
		return false, err
	}
	other, err := s.fetch(t, identity)
	if err != nil {
		return false, err
	}
	return other.row != nil, s.rewrite(t, stored{identity, other.row}, row)
}

// rewrite changes the entries of one identity.
func (s *Store) rewrite(t *Table, old stored, row Row) error {
	var was, now []byte
	if old.row != nil {
		was = AppendRow(nil, old.row)
	}
	if row != nil {
		now = AppendRow(nil, row)
	}
	if bytes.Equal(was, now) {
		return nil
	}
	s.write(t.rowEntry(old.identity), was, now)
	for _, key := range t.parents {
		left, entered := key.entryOf(old.row, old.identity), key.entryOf(row, old.identity)
		if bytes.Equal(left, entered) {
			continue
		}
		if left != nil {
			s.write(left, []byte{}, nil)
		}
		if entered != nil {
			s.write(entered, nil, []byte{})
		}
	}
	return s.flushIfFull()
}

// wave is all that one logged change sets off. As in InnoDB, it goes depth first, and a row has changed before its
// children do, which ends any cycle.
type wave struct {
	*Store
	ambiguous map[*Table]bool
}

// spread follows the keys that refer to a changed row. written are the columns that an update has set.
func (w *wave) spread(ctx context.Context, parent *Table, before, after Row, written []int, depth int) error {
	for _, key := range parent.children {
		action := key.actionFor(before, after)
		switch {
		case action == Restrict:
		case key.Child.Index == 0:
			key.Child.Miss("a foreign key may have cascaded to it while it had no index")
		case before.lacks(key.Referenced):
			key.Child.Miss("the binlog lacks the values of a parent row that a foreign key refers to")
		default:
			if err := w.reach(ctx, key, action, before, after, written, depth); err != nil {
				return err
			}
		}
	}
	return nil
}

// reach changes the children that one key finds.
func (w *wave) reach(ctx context.Context, key *Key, action Action, before, after Row, written []int, depth int) error {
	child, match := key.Child, key.appendMatch(nil, before, key.Referenced)
	for last := []byte(nil); child.Index != 0; {
		identities, err := w.list(match, last, pageSize)
		switch {
		case len(identities) == 0:
			return err
		case action == Opaque:
			child.Miss("a foreign key has changed values that only the server can work out")
		case w.ambiguous[child] || depth > deepest:
			child.Miss("several foreign keys have cascaded to it, and the result depends on their order")
		}
		for i := 0; i < len(identities) && child.Index != 0; i++ {
			old, err := w.fetch(child, identities[i])
			if err != nil {
				return err
			}
			// The cascade of an earlier child may have reached this one.
			if !bytes.HasPrefix(key.entryOf(old.row, nil), match) {
				continue
			}
			row, set := key.childAfter(action, old.row, after, written)
			if err := w.change(ctx, child, old, row, set, depth); err != nil {
				return err
			}
		}
		if len(identities) < pageSize {
			break
		}
		last = identities[pageSize-1]
	}
	return nil
}

func (w *wave) change(ctx context.Context, t *Table, old stored, row Row, written []int, depth int) error {
	if row != nil && !slices.ContainsFunc(written, func(i int) bool { return row[i].replaces(old.row[i]) }) {
		return nil
	}
	if _, err := w.replace(t, old, row); err != nil {
		return err
	}
	if err := t.Observer.Cascaded(ctx, old.row, row); err != nil {
		return err
	}
	return w.spread(ctx, t, old.row, row, written, depth+1)
}

// childAfter returns what becomes of a child, and the columns that are set. It keeps its own spelling of the parts of
// the key that the parent's update has not written.
func (k *Key) childAfter(action Action, child, parent Row, written []int) (row Row, set []int) {
	if action == Cascade && parent == nil {
		return nil, nil
	}
	row = slices.Clone(child)
	for i, column := range k.Columns {
		switch {
		case action == SetNull:
			row[column] = Value{}
		case slices.Contains(written, k.Referenced[i]):
			row[column] = parent[k.Referenced[i]]
		default:
			continue
		}
		set = append(set, column)
	}
	return row, set
}
