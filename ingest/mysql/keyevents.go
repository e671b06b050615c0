package mysql

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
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

// mayCascade reports whether InnoDB has followed foreign keys for the event's rows, without logging that.
func (c *cascades) mayCascade(rows *replication.RowsEvent) bool {
	isLogged := rows.Flags&cascadesLoggedFlag != 0 && !c.r.conn.mariaDB
	return rows.Flags&uncheckedFlag == 0 && !isLogged && rows.Type() != replication.EnumRowsEventTypeInsert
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
	if t == nil || t.Index == 0 && !mayCascade {
		return nil
	}
	images, err := c.readRows(t, b, header, rows)
	if err != nil {
		t.node.Miss("the rows of table " + id.String() + " cannot be read for its foreign keys: " + err.Error())
		c.forget(t)
		return nil //nolint:nilerr // the copy mends it
	}
	if header.EventType == replication.PARTIAL_UPDATE_ROWS_EVENT && t.Whole {
		c.unindex(t) // it keeps no part of a JSON value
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
		if key.isSetOff(id, rows) {
			c.linked[key.Child].node.Miss(key.Cause)
		}
	}
	if !c.isOutdated() || c.haveCascades() {
		return
	}
	noted := change{Deleted: rows.Type() == replication.EnumRowsEventTypeDelete}
	if !noted.Deleted {
		err := c.eachChange(b, header, rows, func(before, after []field) error {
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

// field is a column of an image as it is logged. raw is nil for NULL.
type field struct {
	present bool
	raw     []byte
}

// eachChange splits an event's images without decoding a value. An image that the event's kind lacks is nil.
func (c *cascades) eachChange(b *binlogStream, header *replication.EventHeader, rows *replication.RowsEvent, visit func(before, after []field) error) (err error) {
	if err := c.images.open(header.EventType, rows, b.rows); err != nil {
		return err
	}
	isPartial := header.EventType == replication.PARTIAL_UPDATE_ROWS_EVENT
	first, second := make([]field, rows.ColumnCount), make([]field, rows.ColumnCount)
	for rest := c.images.rest; len(rest) > 0 && err == nil; {
		if rest, err = splitImage(rest, rows.Table, rows.ColumnBitmap1, first); err != nil {
			return err
		}
		switch rows.Type() {
		case replication.EnumRowsEventTypeInsert:
			err = visit(nil, first)
		case replication.EnumRowsEventTypeDelete:
			err = visit(first, nil)
		default:
			if isPartial {
				rest = skipValueOptions(rest, rows.Table)
			}
			if rest, err = splitImage(rest, rows.Table, rows.ColumnBitmap2, second); err == nil {
				err = visit(first, second)
			}
		}
	}
	return err
}

// skipValueOptions passes over what tells which of an image's JSON values are partial.
func skipValueOptions(image []byte, tableMap *replication.TableMapEvent) []byte {
	size := 1
	if len(image) > 0 && image[0] != 0 {
		size += (bytes.Count(tableMap.ColumnType, []byte{mysql.MYSQL_TYPE_JSON}) + 7) / 8
	}
	return image[min(size, len(image)):]
}

func splitImage(image []byte, tableMap *replication.TableMapEvent, bitmap []byte, fields []field) (rest []byte, err error) {
	count := 0
	for i := range fields {
		fields[i] = field{present: hasBit(bitmap, i)}
		if fields[i].present {
			count++
		}
	}
	if count == 0 || len(image) < (count+7)/8 {
		return nil, errCutShort
	}
	nulls, rest := image[:(count+7)/8], image[(count+7)/8:]
	count = 0
	for i := range fields {
		if !fields[i].present {
			continue
		}
		count++
		if hasBit(nulls, count-1) {
			continue
		}
		_, size, lengthSize := layoutOf(tableMap.ColumnType[i], tableMap.ColumnMeta[i])
		if lengthSize > len(rest) {
			return nil, errCutShort
		}
		size += lengthSize + int(mysql.FixedLengthInt(rest[:lengthSize]))
		if size > len(rest) {
			return nil, errCutShort
		}
		fields[i].raw, rest = rest[:size], rest[size:]
	}
	return rest, nil
}

// readRows returns for each change of an event its row before and its row after, without weights.
func (c *cascades) readRows(t *linkedTable, b *binlogStream, header *replication.EventHeader, rows *replication.RowsEvent) (images []cascade.Row, err error) {
	if !t.fits(rows.Table, c.r.conn.mariaDB || c.r.server.provider == alibaba) {
		return nil, errOtherLayout
	}
	skipsJSON := header.EventType == replication.PARTIAL_UPDATE_ROWS_EVENT
	err = c.eachChange(b, header, rows, func(before, after []field) error {
		for _, fields := range [][]field{before, after} {
			row, err := c.rowOf(t, fields, b.packed[rows.TableID], skipsJSON)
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
func (c *cascades) rowOf(t *linkedTable, fields []field, packed []int, skipsJSON bool) (cascade.Row, error) {
	if fields == nil {
		return nil, nil
	}
	tableMap := c.images.event.Table
	read := func(i int) (raw cell, err error) {
		raw.logged = true
		c.images.rest = fields[i].raw
		c.images.text = c.images.text[:0]
		if err = c.images.read(&raw, tableMap.ColumnType[i], tableMap.ColumnMeta[i]); err == nil && slices.Contains(packed, i) {
			raw.bytes, err = unpack(raw.bytes)
		}
		return raw, err
	}
	if t.Definition.Versioned && fields[t.Definition.RowEnd()].present {
		if end, err := read(t.Definition.RowEnd()); err != nil || !isCurrentVersion(end) {
			return nil, err
		}
	}
	row, room := make(cascade.Row, len(t.places)), make([]byte, 0, 8*len(t.places))
	for i, place := range t.places {
		switch {
		case place < 0:
		case !fields[place].present, skipsJSON && tableMap.ColumnType[place] == mysql.MYSQL_TYPE_JSON:
			row[i].Absent = true
		case fields[place].raw != nil:
			raw, err := read(place)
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
