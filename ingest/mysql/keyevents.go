package mysql

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/jetcdc/jetcdc/ingest/mysql/cascade"
	"github.com/jetcdc/jetcdc/schema"
)

// Here row events are read for the foreign keys, whether their tables are captured or not.

// Flags of a row event: the session has foreign_key_checks=0, and MySQL has logged the event's cascades.
const uncheckedFlag, cascadesLoggedFlag = 1 << 1, 1 << 4

// linkedChanges are those of one row event. They are held like any rows, and reach the index once they are certain.
type linkedChanges struct {
	Time    int64 `msgpack:"time"`
	Checked bool  `msgpack:"checked,omitempty"`
	// Images has for each change a cascade.Row before and one after.
	Images []byte `msgpack:"images"`
}

var errOtherLayout = errors.New("they do not fit its definition")

func (r *reader) hasLoggedCascades(rows *replication.RowsEvent) bool {
	return rows.Flags&cascadesLoggedFlag != 0 && !r.conn.mariaDB
}

// mayCascade reports whether InnoDB has followed foreign keys for the event's rows, without logging that.
func (c *cascades) mayCascade(rows *replication.RowsEvent) bool {
	return rows.Flags&uncheckedFlag == 0 && !c.r.hasLoggedCascades(rows) && rows.Type() != replication.EnumRowsEventTypeInsert
}

// hold takes any row event.
func (c *cascades) hold(b *binlogStream, id schema.ID, header *replication.EventHeader, rows *replication.RowsEvent) error {
	if c == nil {
		return nil
	}
	c.noteRows(id)
	if c.r.held.dropped {
		return nil
	}
	mayCascade := c.mayCascade(rows)
	if mayCascade {
		c.watch(b, id, header, rows)
	}
	t := c.linked[id]
	if t == nil || t.Index == 0 && !mayCascade || c.r.held.dropped {
		return nil
	}
	images, err := c.readRows(t, b, header, rows)
	if err != nil {
		t.node.Miss("the rows of table " + id.String() + " cannot be read for its foreign keys: " + err.Error())
		c.forget(t)
		return nil //nolint:nilerr // the copy mends it
	}
	if t.Index == 0 {
		images = onlyTriggers(t, images)
	}
	if err := c.weigh(t, images); err != nil || len(images) == 0 {
		return err
	}
	h := &c.r.held
	start := len(h.room)
	for _, image := range images {
		h.room = cascade.AppendRow(h.room, image)
	}
	linked := &linkedChanges{Time: b.tx.timeOf(header), Checked: mayCascade, Images: h.room[start:]}
	h.rows = append(h.rows, heldRows{Table: id, Linked: linked, rowEvent: b.tx.rowEvents - 1})
	return nil
}

func onlyTriggers(t *linkedTable, images []cascade.Row) (triggers []cascade.Row) {
	for pair := range slices.Chunk(images, 2) {
		if t.node.Triggers(pair[0], pair[1]) {
			triggers = append(triggers, pair...)
		}
	}
	return triggers
}

// mayTrigger reports whether one of an event's rows sets off a linked key, or cannot be read.
func (c *cascades) mayTrigger(t *linkedTable, b *binlogStream, header *replication.EventHeader, rows *replication.RowsEvent) bool {
	images, unreadable := c.readRows(t, b, header, rows)
	return unreadable != nil || len(onlyTriggers(t, images)) > 0
}

// isSetOff takes deletes or updates of a table.
func (k watchedKey) isSetOff(id schema.ID, rows *replication.RowsEvent) bool {
	if rows.Type() == replication.EnumRowsEventTypeDelete {
		return k.Parent == id && k.OnDelete
	}
	return k.Parent == id && k.OnUpdate
}

// watch takes deletes or updates for the keys that are not linked.
func (c *cascades) watch(b *binlogStream, id schema.ID, header *replication.EventHeader, rows *replication.RowsEvent) {
	for _, key := range c.Watched {
		if key.isSetOff(id, rows) && !c.r.defersToCommit() {
			c.linked[key.Child].node.Miss(key.Cause)
		}
	}
	if !c.isOutdated() || c.haveCascades() {
		return
	}
	noted := change{Deleted: rows.Type() == replication.EnumRowsEventTypeDelete}
	if !noted.Deleted {
		err := c.images.eachChange(b, header, rows, func(before, after []field) error {
			for i := range after {
				differs := after[i].present && (!before[i].present || !bytes.Equal(before[i].raw, after[i].raw))
				if differs && !slices.Contains(noted.Columns, i) {
					noted.Columns = append(noted.Columns, i)
				}
			}
			return nil
		})
		noted.AnyColumn = err != nil
	}
	c.note(id, noted)
}

// readRows returns for each change of an event its row before and its row after, without weights.
func (c *cascades) readRows(t *linkedTable, b *binlogStream, header *replication.EventHeader, rows *replication.RowsEvent) (images []cascade.Row, err error) {
	if !t.fits(rows.Table, c.r.conn.mariaDB || c.r.server.provider == alibaba) {
		return nil, errOtherLayout
	}
	err = c.images.eachChange(b, header, rows, func(before, after []field) error {
		for _, fields := range [][]field{before, after} {
			row, err := c.rowOf(t, fields, b.packed[rows.TableID])
			if err != nil {
				return err
			}
			if before == nil && !t.Altered {
				t.fillDefaults(row)
			}
			images = append(images, row)
		}
		return nil
	})
	return images, err
}

// fillDefaults gives a new row the values that a minimal image has left out, as far as they are constants.
func (t *linkedTable) fillDefaults(row cascade.Row) {
	for i := range row {
		if !row[i].Absent {
			continue
		}
		column := &t.Definition.Columns[t.places[i]]
		switch data, isKnown := defaultCell(column); {
		case !isKnown || isComputed(*column):
		case data != nil:
			row[i] = cascade.Value{Data: append([]byte{}, *data...)}
		case !column.NotNull:
			row[i] = cascade.Value{}
		}
	}
}

// fits reports whether a table map is of the table's definition, as far as the index is concerned.
func (t *linkedTable) fits(tableMap *replication.TableMapEvent, mayHide bool) bool {
	if surplus := int(tableMap.ColumnCount) - loggedWidth(t.Definition); surplus < 0 || surplus > 0 && !mayHide {
		return false
	}
	return !slices.ContainsFunc(t.places, func(i int) bool {
		if i < 0 {
			return false
		}
		column, kind := &t.Definition.Columns[i], tableMap.ColumnType[i]
		otherName := i < len(tableMap.ColumnName) && !strings.EqualFold(string(tableMap.ColumnName[i]), column.Name)
		return otherName || kind != loggedTypes[column.Type] && oldTemporalTypes[kind] != column.Type
	})
}

// rowOf returns nil for no image, and for one of a system-versioned table's history.
func (c *cascades) rowOf(t *linkedTable, fields []field, packed []int) (cascade.Row, error) {
	if fields == nil {
		return nil, nil
	}
	if t.Definition.Versioned && fields[t.Definition.RowEnd()].present {
		if end, err := c.images.cellAt(fields, t.Definition.RowEnd(), packed); err != nil || !isCurrentVersion(end) {
			return nil, err
		}
	}
	row, room := make(cascade.Row, len(t.places)), make([]byte, 0, 8*len(t.places))
	for i, place := range t.places {
		switch {
		case place < 0:
		case !fields[place].present:
			row[i].Absent = true
		case fields[place].isDiff && fields[place].old == nil:
			row[i] = cascade.Value{Absent: true, Changed: true}
		case fields[place].raw != nil:
			raw, err := c.images.cellAt(fields, place, packed)
			start := len(room)
			if err == nil {
				room, err = appendCell(room, &t.Definition.Columns[place], t.Columns[i].Compared, raw)
			}
			if err != nil {
				return nil, err
			}
			row[i].Data = room[start:]
		}
	}
	return row, nil
}
