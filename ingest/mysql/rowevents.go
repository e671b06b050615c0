package mysql

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

func (r *reader) handleRows(b *binlogStream, header *replication.EventHeader, rows *replication.RowsEvent) error {
	t := r.followed(r.idOfMap(rows.Table))
	switch {
	case t == nil || r.held.dropped:
		return nil
	case r.awaitsPinnedCopy(t) && b.tx.xid == "":
		t.touched = r.cursor.At
		return nil
	case header.EventType == replication.PARTIAL_UPDATE_ROWS_EVENT:
		return r.stopAt(t, fmt.Errorf("a session logged only a part of a JSON value of table %s; keep binlog_row_value_options empty", t.ID))
	}
	if err := rows.DecodeData(0, b.rows); err != nil {
		return r.stopAt(t, fmt.Errorf("cannot read the rows of table %s: %w", t.ID, err))
	}
	if slices.ContainsFunc(rows.SkippedColumns, func(skipped []int) bool { return len(skipped) > 0 }) {
		return r.stopAt(t, fmt.Errorf("a session logged only some columns of table %s; keep binlog_row_image at FULL", t.ID))
	}

	logged := rowImages{kind: rows.Type(), time: int64(header.Timestamp) * 1000, images: rows.Rows, packed: b.packed[rows.TableID]}
	for widened := false; ; widened = true {
		err := r.hold(t, &logged, b.tx.rowEvents-1)
		var narrow *narrowError
		switch {
		case err != nil && !errors.As(err, &narrow):
			return r.stopAt(t, err)
		case err == nil && !widened && len(r.held.room) < holdMemory:
			return nil
		}
		// The rows before a change of type go out before it.
		if err := r.makeRoom(&b.tx); err != nil || narrow == nil || r.held.dropped {
			return err
		}
		if err := r.widen(t, narrow); err != nil || r.awaitsPinnedCopy(t) {
			return err
		}
	}
}

// rowImages is what is left of a row event, in the Go types in which the library gives it.
type rowImages struct {
	kind   replication.EnumRowsEventType
	time   int64
	images [][]any
	packed []int
}

// hold encodes rows until one fails, and leaves that one first among the rest.
func (r *reader) hold(t *table, logged *rowImages, rowEvent int) (err error) {
	width, start, count := len(t.decoders), len(r.held.room), 0
	r.values = slices.Grow(r.values[:0], 2*width)[:2*width]
	for len(logged.images) > 0 && err == nil {
		change, rest := event.Change{Time: logged.time}, logged.images
		if logged.kind != replication.EnumRowsEventTypeInsert {
			change.Before, err = t.decodeLogged(rest[0], logged.packed, r.values[:width], new(int64))
			rest = rest[1:]
		}
		if logged.kind != replication.EnumRowsEventTypeDelete && err == nil {
			change.After, err = t.decodeLogged(rest[0], logged.packed, r.values[width:], &t.zeroDates)
			rest = rest[1:]
		}
		if err != nil {
			break
		}
		if logged.images = rest; change.Before != nil || change.After != nil {
			r.held.room, count = event.AppendChange(r.held.room, t.schema, &change), count+1
		}
	}
	if t.warnOfZeroDates(); count > 0 {
		r.held.rows = append(r.held.rows, heldRows{Table: t.ID, Changes: r.held.room[start:], Count: count, rowEvent: rowEvent})
	}
	return err
}

// decodeLogged fills the row and returns it, or nil if the image is of a system-versioned table's history.
func (t *table) decodeLogged(image []any, packed []int, row []schema.Value, zeroDates *int64) ([]schema.Value, error) {
	if t.Definition.Versioned {
		if rowEnd, err := loggedCell(image[t.Definition.RowEnd()]); err != nil || !isCurrentVersion(rowEnd) {
			return nil, err
		}
	}
	for i := range row {
		if row[i] = schema.Null; image[i] == nil {
			continue
		}
		raw, err := loggedCell(image[i])
		if err == nil && slices.Contains(packed, i) {
			raw.bytes, err = unpack(raw.bytes)
		}
		if err != nil {
			return nil, fmt.Errorf("table %s, column %s: %w", t.ID, schema.Quote(t.schema.Columns[i].Name), err)
		}
		if row[i], err = t.decode(i, raw, zeroDates); err != nil {
			return nil, err
		}
	}
	return row, nil
}

func loggedCell(value any) (raw cell, err error) {
	raw.logged = true
	switch value := value.(type) {
	case string:
		raw.bytes = unsafe.Slice(unsafe.StringData(value), len(value))
	case []byte:
		raw.bytes = value
	case float32:
		raw.float = float64(value)
	case float64:
		raw.float = value
	default:
		switch number := reflect.ValueOf(value); {
		case number.CanInt():
			raw.number = number.Int()
		case number.CanUint():
			raw.number = int64(number.Uint())
		default:
			err = fmt.Errorf("the binlog holds a %T, which jetcdc cannot read", value)
		}
	}
	return raw, err
}
