package postgres

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// leastToCopy is how many new rows are worth the savepoint that a COPY needs.
const leastToCopy = 200

// keyedChanges has the last change of each key, so their order does not matter.
type keyedChanges struct {
	changes []keyedChange
	places  map[string]int
}

type keyedChange struct {
	key string
	// row is nil for a delete.
	row row
	// isNew says that the key's first change was an insert, so that the table most likely lacks it.
	isNew bool
	// lacking are the columns in which a copied row is to carry over the values of the stored one.
	lacking []int
}

func (k *keyedChanges) find(key string) *keyedChange {
	if at, found := k.places[key]; found {
		return &k.changes[at]
	}
	return nil
}

func (t *tableRows) put(next keyedChange) {
	k := &t.keyed
	t.count(len(next.key) + len(next.row))
	if earlier := k.find(next.key); earlier != nil {
		next.isNew = earlier.isNew
		*earlier = next
		return
	}
	if k.places == nil {
		k.places = map[string]int{}
	}
	k.places[next.key] = len(k.changes)
	k.changes = append(k.changes, next)
}

func (t *tableRows) writeKeyed(change *event.Change, remains, after []schema.Value, rows [2]row) error {
	if change.Before != nil {
		if key, fits := t.finder(change.Before); fits {
			t.put(keyedChange{key: key})
		}
	}
	if remains != nil {
		key, _ := t.finder(remains) // the whole row fits
		t.put(keyedChange{key: key, row: rows[0]})
	}
	if after == nil {
		return nil
	}
	key, _ := t.finder(after) // the whole row fits
	next := keyedChange{key: key, row: rows[1], isNew: true}
	if change.IsCopied() && len(change.Lacking) > 0 && len(t.table.record.State.Copies) > 0 {
		next.lacking = change.Lacking
		// The values are read from the server, so it must have the key's earlier changes.
		if t.keyed.find(key) != nil {
			if err := t.writer.sendAndWait(); err != nil {
				return err
			}
		}
	}
	t.put(next)
	return nil
}

// Stored implements egress.Keeper.
func (t *tableRows) Stored(ctx context.Context, image []schema.Value) (values []schema.Value, err error) {
	key, fits := t.finder(image)
	if !fits {
		return nil, nil
	}
	r := t.table.relation
	switch waiting := t.keyed.find(key); {
	case waiting == nil:
		err = t.writer.awaitSent()
	case waiting.lacking != nil:
		err = t.writer.sendAndWait()
	case waiting.row == nil:
		return nil, nil
	default:
		return decodeRow(r.columns, waiting.row.cells(), nil)
	}
	if err != nil {
		return nil, err
	}
	err = r.lookUp(ctx, t.writer.conn, []row{row(key)}, func(_ int, cells [][]byte, _ int64) (err error) {
		values, err = decodeRow(r.columns, cells, nil)
		return err
	})
	return values, explainRows(err)
}

// lookUp visits the stored rows with some keys, and tells the place of each one's key.
func (r *relation) lookUp(ctx context.Context, conn *connection, keys []row, visit func(at int, cells [][]byte, sequence int64) error) error {
	numbered := make([]row, len(keys))
	for i, key := range keys {
		numbered[i] = slices.Clone(key).add(strconv.AppendInt(nil, int64(i), 10))
	}
	sequence, entries := "NULL::bigint", ""
	if r.hasEras {
		sequence = "e.sequence"
		entries = " LEFT JOIN " + r.sink.store.eras() + " e ON e.identity = " + r.storedIdentity()
	}
	return conn.overRows(ctx, r.withUnlabelled(numbered), func(from string) string {
		return fmt.Sprintf("SELECT %s, %s, %s FROM %s JOIN %s t ON %s%s", given(len(r.key)), sequence, list(stored(r.columns)), from, r.name, r.hasGivenKey(), entries)
	}, func(cells [][]byte) error {
		at, _ := strconv.Atoi(string(cells[0])) // it is one of the numbers above
		return visit(at, cells[2:], parseSequence(cells[1]))
	})
}

// carry gives copied rows the values that their stored ones have in the columns which the source lacks.
func (d *delivery) carry(ctx context.Context, conn *connection) error {
	var carriers []*keyedChange
	var keys []row
	for i, change := range d.keyed.changes {
		if change.lacking != nil {
			carriers = append(carriers, &d.keyed.changes[i])
			keys = append(keys, row(change.key))
		}
	}
	r, state := d.table.relation, d.table.record.State
	return r.lookUp(ctx, conn, keys, func(at int, old [][]byte, sequence int64) error {
		cells := carriers[at].row.cells()
		if !state.CarriesValues(r.labelOf(cells), orLatest(sequence, d.table.record.Sequence+1)) {
			return nil
		}
		for _, i := range carriers[at].lacking {
			if state.CarriesColumn(r.columns[i].name) {
				cells[i] = old[i]
			}
		}
		carriers[at].row = rowOf(cells)
		return nil
	})
}

func (r *relation) labelOf(cells [][]byte) string {
	if r.labelAt < 0 {
		return ""
	}
	return string(cells[r.labelAt])
}

func (d *delivery) runKeyed(ctx context.Context, conn *connection) error {
	if err := d.carry(ctx, conn); err != nil {
		return err
	}
	r := d.table.relation
	replaces := !r.isUnique || r.sink.isHologres() && r.sink.hologres.replacesRows
	var keys, deleted, fresh, changed []row
	for _, change := range d.keyed.changes {
		if r.hasEras {
			keys = append(keys, row(change.key))
		}
		if change.row == nil || replaces {
			deleted = append(deleted, row(change.key))
		}
		switch {
		case change.row == nil:
		case change.isNew || replaces:
			fresh = append(fresh, change.row)
		default:
			changed = append(changed, change.row)
		}
	}
	if err := r.removeEntries(ctx, conn, keys); err != nil {
		return err
	}
	if err := r.deleteKeys(ctx, conn, deleted); err != nil {
		return err
	}
	if replaces {
		return r.insert(ctx, conn, r.columns, fresh)
	}

	// A copy into a table that has rows brings most of their keys again.
	expectsKeys := d.rows.hasMetKeys || len(d.table.record.State.Copies) > 0
	if len(fresh) >= leastToCopy && !expectsKeys && !r.sink.isHologres() {
		isDone, err := r.tryInsert(ctx, conn, fresh)
		if err != nil {
			return err
		}
		d.rows.hasMetKeys = !isDone
		if isDone {
			fresh = nil
		}
	}
	return r.upsert(ctx, conn, append(changed, fresh...))
}
