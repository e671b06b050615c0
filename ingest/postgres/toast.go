package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jetcdc/jetcdc/ingest/tablecopy"
	"github.com/jetcdc/jetcdc/internal/pgclient"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// The WAL lacks a value that is stored out of line and that an update has left alone. It is read from the table by the
// new key, once the transaction is visible. Like a chunk of a copy, it may be ahead of the slot but never behind it, and
// the changes between are yet to come. Each change gives one event, whatever is found.

// A query asks for at most lookupKeys rows, and about lookupMemory bytes.
const lookupKeys, lookupMemory, firstLookupKeys = 1000, 8 << 20, 16

// lookups has what was last read of each table.
type lookups struct {
	byTable map[uint32]*lookup
	// block is the number of the stream's block that they were read for.
	block int
	// rowSizes are the means of the last rows read, and current the last descriptions of tables that the slot is behind on.
	rowSizes map[uint32]int
	current  map[uint32]*relation
}

// lookup has some columns of some rows, as of a moment after a snapshot.
type lookup struct {
	layout   *layout
	snapshot snapshot
	columns  []int
	// rows are by key, and nil where there is none. They are all nil if the table can no longer be asked.
	rows       map[string][][]byte
	isOutdated bool
	// current is the table as it was when it was asked, or nil if it had been dropped.
	current *relation
}

// newKeyOf spells the key of an update's new row as a list of literals. A key that is stored out of line is in the old row.
func (l *layout) newKeyOf(m *message) string {
	literals := make([]string, len(l.key))
	for n, i := range l.key {
		f := m.new[i]
		if f.kind == unchangedField && len(m.old) > 0 {
			f = m.old[i]
		}
		literals[n] = pgclient.Literal(string(f.text))
	}
	return strings.Join(literals, "\x00")
}

// lackedBy returns the places of the columns that an update lacks and the sink needs.
func (l *layout) lackedBy(m *message) (lacked []int) {
	for _, i := range l.needs.Used {
		if m.new[i].kind == unchangedField && !slices.Contains(l.key, i) {
			lacked = append(lacked, i)
		}
	}
	return lacked
}

// fillUnchanged gives an update's new row the values that it lacks.
func (r *reader) fillUnchanged(ctx context.Context, t *tablecopy.Table, m *message, change *event.Change) error {
	l := r.layouts[t.Schema]
	key, lacked := l.newKeyOf(m), l.lackedBy(m)
	found := r.lookups.byTable[l.OID]
	if r.lookups.block != r.stream.blockNumber || !found.answers(l, r.tx.xid, key, lacked) {
		var err error
		if found, err = r.lookUp(ctx, l, key, lacked); err != nil {
			return err
		}
	}
	row := found.rows[key]
	isKnown := row != nil
	var infinities int64
	for _, i := range lacked {
		if row == nil {
			break
		}
		f := field{kind: nullField}
		if f.text = row[slices.Index(found.columns, i)]; f.text != nil {
			f.kind = textField
		}
		value, err := l.decodeField(i, f, &infinities)
		if err != nil {
			value = schema.Absent // it is from a later change, which widens the column
			isKnown = false
		}
		change.After[i] = value
	}
	if isKnown {
		return nil
	}
	switch mapping := r.tracker.Mapping(t); {
	case found.isOutdated:
		change.IfStored = true
		if found.current != nil && l.needs.SinkKeepsAbsent && !r.hasEveryRow(t) {
			r.tracker.MissOutdated(t, fmt.Errorf("the WAL lacks a large value of a row of table %s, whose column can no longer be read", t.ID))
		}
	case row != nil, l.needs.KeepsAbsent, mapping.KeepsRows:
		change.IfStored = true // the sink keeps what it has, or else parks the table
	case l.needs.SinkKeepsAbsent && !mapping.Truncates && !found.current.hasFilesOf(l.relation):
		change.IfStored = true // a truncate may have taken the row, which the sink then keeps
	default:
		change.After = nil // the change that has taken the row is yet to come, and finds nothing left to do
	}
	return nil
}

// hasEveryRow reports whether the sink surely has the row that an update changes. A filter may have kept it out so far.
func (r *reader) hasEveryRow(t *tablecopy.Table) bool {
	return r.layouts[t.Schema].needs.KeepsAbsent && r.copiesAtFirst() && !r.tracker.IsCopying(t)
}

// answers takes a nil lookup.
func (found *lookup) answers(l *layout, committed xid, key string, lacked []int) bool {
	if found == nil || found.layout != l || !found.snapshot.sees(committed) {
		return false
	}
	_, hasKey := found.rows[key]
	return hasKey && !slices.ContainsFunc(lacked, func(i int) bool { return !slices.Contains(found.columns, i) })
}

// lookUp also asks for what the updates need that have arrived with the one at hand. A query for each would not keep up with a busy server.
func (r *reader) lookUp(ctx context.Context, l *layout, key string, lacked []int) (*lookup, error) {
	now, err := r.awaitSeen(ctx, r.tx.xid)
	if err != nil {
		return nil, err
	}
	if r.lookups.byTable == nil {
		r.lookups = lookups{byTable: map[uint32]*lookup{}, rowSizes: map[uint32]int{}, current: map[uint32]*relation{}}
	}
	size := 0
	for oid, earlier := range r.lookups.byTable {
		size += len(earlier.rows) * r.lookups.rowSizes[oid]
	}
	if r.lookups.block != r.stream.blockNumber || size > 2*lookupMemory {
		clear(r.lookups.byTable)
		r.lookups.block = r.stream.blockNumber
	}
	most := firstLookupKeys
	if size := r.lookups.rowSizes[l.OID]; size > 0 {
		most = min(lookupMemory/size, lookupKeys)
	}
	found := &lookup{layout: l, snapshot: now.Snapshot, columns: slices.Clone(lacked), rows: map[string][][]byte{key: nil}}
	r.stream.peek(func(next *message) bool {
		if next.kind == updateMessage && next.oid == l.OID && len(next.new) == len(l.Columns) && len(found.rows) < most {
			found.add(next)
		}
		isRedefined := next.kind == relationMessage && next.oid == l.OID && !l.hasColumnsOf(next.announced)
		return len(found.rows) < most && !isRedefined
	})
	r.lookups.byTable[l.OID] = found
	return found, r.readByKey(found)
}

func (found *lookup) add(update *message) {
	for _, i := range found.layout.lackedBy(update) {
		found.rows[found.layout.newKeyOf(update)] = nil
		if !slices.Contains(found.columns, i) {
			found.columns = append(found.columns, i)
		}
	}
}

// readByKey asks under the names that the table and its columns have by now.
func (r *reader) readByKey(found *lookup) error {
	const tries = 5
	l := found.layout
	current, isKnown := r.lookups.current[l.OID]
	if !isKnown {
		current = l.relation
	}
	for range tries {
		found.current = current
		if current == nil || !found.canBeReadFrom(current) {
			break
		}
		err := errChanged
		if current.Fingerprint != "" {
			err = r.readFrom(current, found)
		}
		if !errors.Is(err, errChanged) {
			return err
		}
		seen, err := r.look(func(map[uint32]listedTable) []uint32 { return []uint32{l.OID} })
		if err != nil {
			return err
		}
		current = nil
		if described := seen.described[l.OID]; described != nil {
			current = described.relation
		}
		r.lookups.current[l.OID] = current
	}
	found.isOutdated = true
	delete(r.lookups.current, l.OID)
	return nil
}

func (found *lookup) counterpartIn(current *relation, i int) *column {
	return current.counterpartOf(found.layout.relation, &found.layout.Columns[i])
}

func (found *lookup) canBeReadFrom(current *relation) bool {
	l := found.layout
	isOther := func(i int) bool {
		now := found.counterpartIn(current, i)
		return now == nil || now.TypeOID != l.Columns[i].TypeOID || slices.Contains(l.key, i) && !slices.Contains(current.Key, now.Name)
	}
	return len(current.Key) == len(l.key) && !slices.ContainsFunc(l.key, isOther) && !slices.ContainsFunc(found.columns, isOther)
}

func (r *reader) readFrom(current *relation, found *lookup) error {
	var keys, values, selected, conditions []string
	for key := range found.rows {
		literals := strings.Split(key, "\x00")
		for n, i := range found.layout.key {
			literals[n] += "::" + found.counterpartIn(current, i).Cast
		}
		values = append(values, fmt.Sprintf("(%d, %s)", len(keys), strings.Join(literals, ", ")))
		keys = append(keys, key)
	}
	for _, i := range found.columns {
		selected = append(selected, "t."+pgclient.Name(found.counterpartIn(current, i).Name))
	}
	for n, i := range found.layout.key {
		c := found.counterpartIn(current, i)
		conditions = append(conditions, fmt.Sprintf("t.%s::%s OPERATOR(%s.=) wanted.column%d", pgclient.Name(c.Name), c.Cast, c.Operators, n+2))
	}
	query := fmt.Sprintf("SELECT wanted.column1, %s FROM (VALUES %s) wanted JOIN %s t ON %s",
		strings.Join(selected, ", "), strings.Join(values, ", "), current.source(), strings.Join(conditions, " AND "))
	size, count := 0, 0
	err := r.conn.readTable(current, query, func(values [][]byte) error {
		n, err := strconv.Atoi(string(values[0]))
		if err != nil {
			return err
		}
		row := make([][]byte, len(values)-1)
		for i, value := range values[1:] {
			row[i] = slices.Clone(value)
			size += len(value)
		}
		found.rows[keys[n]] = row
		count++
		return nil
	})
	if pgclient.HasCode(err, pgclient.Denied) || isDataError(err) {
		found.isOutdated = true // the sink keeps what it has
		return nil
	}
	if err != nil {
		return err
	}
	if count > 0 {
		r.lookups.rowSizes[current.OID] = max(size/count, 1)
	}
	now, err := r.conn.now()
	if err == nil {
		r.cursor.LookedUp = now.End
	}
	return err
}
