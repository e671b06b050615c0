package mysql

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// Row images are split here and not by the library, which allocates every value and takes five times as long.

var errCutShort = errors.New("a row is cut short")

// rowImages is what is left of a row event.
type rowImages struct {
	event *replication.RowsEvent
	rest  []byte
	// isUpdate says that an old image and a new one take turns, and isNew that the last was a new one.
	isUpdate, isNew bool
	// isPartial says that an image may lack columns, and hasDiffs that a new one may have only the differences of JSON values.
	isPartial, hasDiffs bool
	// cells, nulls and text are those of the last image. In an update's new image, a column that is left out has not
	// changed, and so keeps the old image's cell and bit.
	cells []cell
	nulls []byte
	text  []byte
}

func (l *rowImages) open(kind replication.EventType, event *replication.RowsEvent, data []byte) (err error) {
	switch kind {
	case replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1, replication.MARIADB_UPDATE_ROWS_COMPRESSED_EVENT_V1, replication.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1:
		data, err = mysql.DecompressMariadbData(data)
	default:
	}
	width := len(event.Table.ColumnType)
	l.event = event
	l.rest = data
	l.hasDiffs = kind == replication.PARTIAL_UPDATE_ROWS_EVENT
	l.isUpdate = l.hasDiffs || event.Type() == replication.EnumRowsEventTypeUpdate
	l.isNew = event.Type() != replication.EnumRowsEventTypeDelete
	l.isPartial = l.hasDiffs
	l.cells = slices.Grow(l.cells[:0], width)[:width]
	l.nulls = slices.Grow(l.nulls[:0], bitmapSize(width))[:bitmapSize(width)]
	if event.ColumnCount != uint64(width) {
		return errDamaged
	}
	for i, kind := range event.Table.ColumnType {
		l.isPartial = l.isPartial || !hasColumn(event, i)
		if !isPossibleLayout(kind, event.Table.ColumnMeta[i]) {
			return errDamaged
		}
	}
	return err
}

// isPossibleLayout reports whether a server could have given a column this metadata. Reading values relies on that.
func isPossibleLayout(kind byte, meta uint16) bool {
	const mostFractionDigits, longestLength, longestNumber = 6, 4, 8
	kind, size, lengthSize := layoutOf(kind, meta)
	switch kind {
	case mysql.MYSQL_TYPE_TIME2, mysql.MYSQL_TYPE_TIMESTAMP2, mysql.MYSQL_TYPE_DATETIME2:
		return meta <= mostFractionDigits
	case mysql.MYSQL_TYPE_BIT, mysql.MYSQL_TYPE_ENUM, mysql.MYSQL_TYPE_SET:
		return size <= longestNumber
	default:
		return lengthSize <= longestLength
	}
}

func hasBit(bitmap []byte, i int) bool { return bitmap[i/8]&(1<<(i%8)) != 0 }

// hasColumn reports whether all images of an event have the i-th column, and lacksColumn whether none has.
func hasColumn(event *replication.RowsEvent, i int) bool {
	return hasBit(event.ColumnBitmap1, i) && (event.ColumnBitmap2 == nil || hasBit(event.ColumnBitmap2, i))
}

func lacksColumn(event *replication.RowsEvent, i int) bool {
	return !hasBit(event.ColumnBitmap1, i) && (event.ColumnBitmap2 == nil || !hasBit(event.ColumnBitmap2, i))
}

func bitmapSize(bits int) int { return (bits + 7) / 8 }

// takeBitmap takes the bytes of so many bits.
func (l *rowImages) takeBitmap(bits int) ([]byte, error) {
	size := bitmapSize(bits)
	if len(l.rest) < size {
		return nil, errCutShort
	}
	bitmap := l.rest[:size]
	l.rest = l.rest[size:]
	return bitmap, nil
}

// rewind goes back to the start of a change.
func (l *rowImages) rewind(rest []byte) {
	l.rest = rest
	l.isNew = l.isNew || l.isUpdate
}

// finishChange passes over the new image of an update, if only the old one has been read.
func (l *rowImages) finishChange() error {
	if !l.isUpdate || l.isNew {
		return nil
	}
	return l.next()
}

// next splits an image into cells.
func (l *rowImages) next() error {
	if l.isUpdate {
		l.isNew = !l.isNew
	}
	if l.isPartial {
		return l.nextPartial()
	}
	nulls, err := l.takeBitmap(len(l.cells))
	copy(l.nulls, nulls)
	l.text = l.text[:0]
	kinds, metas := l.event.Table.ColumnType, l.event.Table.ColumnMeta
	for i := 0; i < len(l.cells) && err == nil; i++ {
		l.cells[i] = cell{logged: true}
		if !hasBit(nulls, i) {
			err = l.read(&l.cells[i], kinds[i], metas[i])
		}
	}
	return err
}

// nextPartial is next for an image whose NULL bits are only those of the columns that it has.
func (l *rowImages) nextPartial() error {
	present, followsOld := l.event.ColumnBitmap1, l.isUpdate && l.isNew
	if followsOld {
		present = l.event.ColumnBitmap2
	} else {
		l.text = l.text[:0]
		clear(l.nulls)
		for i := range l.cells {
			l.cells[i] = cell{absent: true}
		}
	}
	isDiff, err := l.takeDiffBits(followsOld)
	if err != nil {
		return err
	}
	var columns []int
	for i := range l.cells {
		if hasBit(present, i) {
			columns = append(columns, i)
		}
	}
	if len(columns) == 0 && !followsOld {
		return errDamaged
	}
	nulls, err := l.takeBitmap(len(columns))
	for n := 0; n < len(columns) && err == nil; n++ {
		i := columns[n]
		old, hadValue := l.cells[i], !l.cells[i].absent && !hasBit(l.nulls, i)
		l.cells[i] = cell{logged: true}
		l.nulls[i/8] &^= 1 << (i % 8)
		switch meta := l.event.Table.ColumnMeta[i]; {
		case hasBit(nulls, n):
			l.nulls[i/8] |= 1 << (i % 8)
		case !isDiff[i]:
			err = l.read(&l.cells[i], l.event.Table.ColumnType[i], meta)
		default:
			err = l.read(&l.cells[i], mysql.MYSQL_TYPE_BLOB, meta)
			document, unfit := l.applyDiffs(old.bytes, l.cells[i].bytes)
			l.cells[i] = cell{logged: true, bytes: document, absent: !hadValue || unfit != nil}
		}
	}
	return err
}

// takeDiffBits returns the JSON columns of which the image has only the differences.
func (l *rowImages) takeDiffBits(followsOld bool) (isDiff map[int]bool, err error) {
	const partialJSON = 1
	if !l.hasDiffs || !followsOld {
		return nil, nil
	}
	options, err := l.takeBitmap(8)
	if err != nil || options[0]&partialJSON == 0 {
		return nil, err
	}
	bits, err := l.takeBitmap(int(l.event.Table.JsonColumnCount()))
	isDiff = map[int]bool{}
	for i, kind := range l.event.Table.ColumnType {
		if kind == mysql.MYSQL_TYPE_JSON && err == nil {
			isDiff[i] = hasBit(bits, len(isDiff))
		}
	}
	return isDiff, err
}

// layoutOf returns a column's real type, and the size of its values or else of the length before each.
func layoutOf(kind byte, meta uint16) (_ byte, size, lengthSize int) {
	high, low := int(meta>>8), int(meta&0xff)
	switch kind {
	case mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_YEAR:
		return kind, 1, 0
	case mysql.MYSQL_TYPE_SHORT:
		return kind, 2, 0
	case mysql.MYSQL_TYPE_INT24, mysql.MYSQL_TYPE_DATE, mysql.MYSQL_TYPE_TIME:
		return kind, 3, 0
	case mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_FLOAT, mysql.MYSQL_TYPE_TIMESTAMP:
		return kind, 4, 0
	case mysql.MYSQL_TYPE_LONGLONG, mysql.MYSQL_TYPE_DOUBLE, mysql.MYSQL_TYPE_DATETIME:
		return kind, 8, 0
	case mysql.MYSQL_TYPE_TIME2:
		return kind, 3 + (low+1)/2, 0
	case mysql.MYSQL_TYPE_TIMESTAMP2:
		return kind, 4 + (low+1)/2, 0
	case mysql.MYSQL_TYPE_DATETIME2:
		return kind, 5 + (low+1)/2, 0
	case mysql.MYSQL_TYPE_BIT:
		return kind, high + (low+7)/8, 0
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		return kind, decimalSize(high-low) + decimalSize(low), 0
	case mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_GEOMETRY, mysql.MYSQL_TYPE_VECTOR, mysql.MYSQL_TYPE_JSON:
		return kind, 0, low
	case mysql.MYSQL_TYPE_VARCHAR:
		return kind, 0, 1 + min(high, 1)
	case mysql.MYSQL_TYPE_STRING:
		// The high byte is the real type, but for two bits that a CHAR of more than 255 bytes borrows.
		switch actual := byte(high); actual {
		case mysql.MYSQL_TYPE_ENUM, mysql.MYSQL_TYPE_SET:
			return actual, low, 0
		case mysql.MYSQL_TYPE_STRING:
			return kind, 0, 1
		default:
			return kind, 0, 2
		}
	default:
		return kind, 0, 0
	}
}

// takeValue takes the bytes of a value, with the length before them if it has one.
func (l *rowImages) takeValue(size, lengthSize int) ([]byte, error) {
	if lengthSize > len(l.rest) {
		return nil, errCutShort
	}
	size += lengthSize + int(mysql.FixedLengthInt(l.rest[:lengthSize]))
	if size > len(l.rest) || size < lengthSize {
		return nil, errCutShort
	}
	value := l.rest[:size:size]
	l.rest = l.rest[size:]
	return value, nil
}

// read takes a value that is not NULL. An integer gets its sign extended, whether it has one or not.
func (l *rowImages) read(to *cell, kind byte, meta uint16) (err error) {
	kind, size, lengthSize := layoutOf(kind, meta)
	value, err := l.takeValue(size, lengthSize)
	if err != nil {
		return err
	}
	start := len(l.text)
	switch kind {
	case mysql.MYSQL_TYPE_VARCHAR, mysql.MYSQL_TYPE_STRING, mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_GEOMETRY, mysql.MYSQL_TYPE_VECTOR:
		to.bytes = value[lengthSize:]
	case mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_SHORT, mysql.MYSQL_TYPE_INT24, mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_LONGLONG:
		unused := 64 - 8*size
		to.number = int64(mysql.FixedLengthInt(value)) << unused >> unused
	case mysql.MYSQL_TYPE_ENUM, mysql.MYSQL_TYPE_SET:
		to.number = int64(mysql.FixedLengthInt(value))
	case mysql.MYSQL_TYPE_BIT:
		to.number = int64(mysql.BFixedLengthInt(value))
	case mysql.MYSQL_TYPE_YEAR:
		if value[0] != 0 {
			to.number = 1900 + int64(value[0])
		}
	case mysql.MYSQL_TYPE_FLOAT:
		to.float = float64(math.Float32frombits(binary.LittleEndian.Uint32(value)))
	case mysql.MYSQL_TYPE_DOUBLE:
		to.float = math.Float64frombits(binary.LittleEndian.Uint64(value))
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		l.text = appendLoggedDecimal(l.text, value, int(meta>>8), int(meta&0xff))
	case mysql.MYSQL_TYPE_DATE:
		l.text = appendLoggedDate(l.text, value)
	case mysql.MYSQL_TYPE_DATETIME2:
		l.text = appendLoggedDateTime(l.text, value, int(meta))
	case mysql.MYSQL_TYPE_TIMESTAMP2:
		l.text = appendLoggedFraction(appendLoggedInstant(l.text, binary.BigEndian.Uint32(value)), value[4:], int(meta))
	case mysql.MYSQL_TYPE_TIMESTAMP:
		l.text = appendLoggedInstant(l.text, binary.LittleEndian.Uint32(value))
	default:
		to.bytes, err = l.spellByLibrary(kind, meta, value)
	}
	if len(l.text) > start {
		to.bytes = l.text[start:len(l.text):len(l.text)]
	}
	return err
}

// spellByLibrary has JSON, TIME and the oldest DATETIME read as a row of one column.
func (l *rowImages) spellByLibrary(kind byte, meta uint16, value []byte) ([]byte, error) {
	var one replication.RowsEvent
	if kind == mysql.MYSQL_TYPE_JSON {
		one = *l.event // it has the parser's setting for JSON
	}
	one.Table = &replication.TableMapEvent{ColumnCount: 1, ColumnType: []byte{kind}, ColumnMeta: []uint16{meta}}
	one.ColumnCount = 1
	one.ColumnBitmap1 = []byte{1}
	one.ColumnBitmap2 = []byte{0}
	const noNulls = "\x00"
	if err := one.DecodeData(0, append([]byte(noNulls), value...)); err != nil {
		return nil, err
	}
	switch text := one.Rows[0][0].(type) {
	case string:
		return []byte(text), nil
	case []byte:
		return text, nil
	default:
		return nil, fmt.Errorf("the binlog holds a %T, which jetcdc cannot read", text)
	}
}
