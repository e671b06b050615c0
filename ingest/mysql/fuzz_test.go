package mysql

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/jetcdc/jetcdc/bench/fuzzing"
	"github.com/jetcdc/jetcdc/internal/mysqlddl"
	"github.com/jetcdc/jetcdc/schema"
)

// loggedColumns are types, each with what a table map says of it, and with a value as the binlog holds it.
var loggedColumns = []struct {
	spelling string
	meta     uint16
	value    string
}{
	{"tinyint(1)", 0, "\x01"},
	{"mediumint", 0, "\xff\xff\x80"},
	{"bigint unsigned", 0, "\xff\xff\xff\xff\xff\xff\xff\xff"},
	{"year", 0, "\x7c"},
	{"float", 4, "\x00\x00\xc0\x3f"},
	{"float(7,2)", 4, "\x00\x00\xc0\x3f"},
	{"double", 8, "\x00\x00\x00\x00\x00\x00\xf8\x3f"},
	{"decimal(5,2)", 5<<8 | 2, "\x80\x7b\x2d"},
	{"decimal(20,10)", 20<<8 | 10, "\x7e\xff\xff\xff\xfe\xff\xff\xff\xfe\xfe"},
	{"decimal(40,0)", 40 << 8, "\x80\x01\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00\x01"},
	{"bit(1)", 1, "\x01"},
	{"bit(12)", 1<<8 | 4, "\x02\x01"},
	{"date", 0, "\x21\xd0\x0f"},
	{"time(3)", 3, "\x80\x10\x83\x00\x0a"},
	{"datetime(6)", 6, "\x99\xb2\x42\x10\x83\x00\x00\x01"},
	{"timestamp(1)", 1, "\x65\x00\x00\x00\x0a"},
	{"char(3) charset utf8mb4", uint16(mysql.MYSQL_TYPE_STRING)<<8 | 12, "\x02é"},
	{"varchar(300) charset utf16", 1200, "\x04\x00\xd8\x3d\xde\x00"},
	{"text charset utf32", 2, "\x04\x00\x00\x00\x00a"},
	{"binary(3)", uint16(mysql.MYSQL_TYPE_STRING)<<8 | 3, "\x01a"},
	{"enum('a','b') charset utf8mb4", uint16(mysql.MYSQL_TYPE_ENUM)<<8 | 1, "\x02"},
	{"set('a','b') charset utf8mb4", uint16(mysql.MYSQL_TYPE_SET)<<8 | 1, "\x03"},
	{"inet6", uint16(mysql.MYSQL_TYPE_STRING)<<8 | 16, "\x02\x20\x01"},
	{"vector(1)", 4, "\x04\x00\x00\x00\x00\x00\xc0\x3f"},
	{"json", 4, "\x0d\x00\x00\x00" + "\x00\x01\x00\x0c\x00\x0b\x00\x01\x00\x05\x01\x00a"},
	{"json", 4, "\x11\x00\x00\x00" + "\x02\x02\x00\x10\x00\x0c\x0a\x00\x02\x0c\x00\x01a\x00\x00\x04\x00"},
	{"json", 4, "\x08\x00\x00\x00" + "\x0f\xf6\x05\x05\x02\x80\x7b\x2d"},
	{"point", 4, "\x19\x00\x00\x00" + "\xe6\x10\x00\x00\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x34\x40\x00\x00\x00\x00\x00\x00\x24\x40"},
}

// readLogged reads the images of a table with one column, as far as they can be read.
func readLogged(t *testing.T, spelling string, meta uint16, data []byte) (values []schema.Value, err error) {
	column, err := mysqlddl.ParseType(spelling, 0)
	check(t, err)
	options := typeOptions{Booleans: true}
	typ, err := options.typeOf(column)
	check(t, err)
	if column.Type == "decimal" {
		meta = uint16(column.Length<<8 | column.Scale) // any other is refused with the table map
	}
	decode := options.decoderOf(column, typ, unicodeDecoders[column.Charset])

	var images rowImages
	if err := images.open(replication.WRITE_ROWS_EVENTv2, rowsEventOf(t, loggedTypes[column.Type], meta), data); err != nil {
		return nil, err
	}
	for len(images.rest) > 0 {
		if err := images.next(); err != nil {
			return values, err
		}
		if hasBit(images.nulls, 0) {
			continue
		}
		value, err := decode(images.cells[0])
		if err != nil {
			return values, err
		}
		if !fuzzing.IsValid(typ, value) || column.Type == "json" && !json.Valid(value.Bytes()) {
			t.Fatalf("a %s reads as %q, which is no value of %s", spelling, schema.Format(typ, value), typ)
		}
		values = append(values, value)
	}
	return values, nil
}

// rowsEventOf has the library parse an event, since only its parser can ask for MySQL's spelling of JSON.
func rowsEventOf(t *testing.T, kind byte, meta uint16) *replication.RowsEvent {
	parser := replication.NewBinlogParser()
	parser.SetRenderJSONAsMySQLText(true)
	parser.SetRowsEventDecodeFunc(func(*replication.RowsEvent, []byte) error { return nil })
	parse := func(kind replication.EventType, body []byte) replication.Event {
		header := make([]byte, replication.EventHeaderSize)
		header[typeAt], header[sizeAt] = byte(kind), byte(len(header)+len(body))
		parsed, err := parser.Parse(append(header, body...))
		check(t, err)
		return parsed.Event
	}
	const binlogVersion, headerSizeAt = 4, 56
	description := make([]byte, 100)
	description[0], description[headerSizeAt] = binlogVersion, replication.EventHeaderSize
	parse(replication.FORMAT_DESCRIPTION_EVENT, description)
	rows, _ := parse(replication.WRITE_ROWS_EVENTv2, []byte{0}).(*replication.RowsEvent)
	rows.Table = &replication.TableMapEvent{ColumnCount: 1, ColumnType: []byte{kind}, ColumnMeta: []uint16{meta}}
	rows.ColumnCount = 1
	rows.ColumnBitmap1 = []byte{1}
	return rows
}

// Without checksums, a damaged binlog reaches these decoders. They refuse it, or give a value of the column's type.
func FuzzRowImages(f *testing.F) {
	for i, c := range loggedColumns {
		f.Add(uint8(i), c.meta, []byte("\x00"+c.value))
	}
	const mariaDBTableMap = "\x01\x00\x00\x00\x00\x00\x01\x00\x01d\x00\x01t\x00\x02\x8c\x03\x01\x02\x00"
	f.Add(uint8(0), uint16(0), []byte(mariaDBTableMap))
	f.Add(uint8(14), uint16(20), []byte("\x00"+strings.Repeat("0", 15))) // a DATETIME with 20 digits after the point
	f.Add(uint8(0), uint16(0), []byte("\x89\x01\x4b\x04\x00"))
	f.Fuzz(func(t *testing.T, choice uint8, meta uint16, data []byte) {
		// Deflate packs a thousand bytes into one.
		fuzzing.LimitAllocation(t, 4*fuzzing.MB+8000*len(data))
		_, _ = readLogged(t, loggedColumns[int(choice)%len(loggedColumns)].spelling, meta, data)
		_, _ = unpack(data)
		stream := binlogStream{packed: map[uint64][]int{}}
		stream.unpackTableMap(append([]byte(nil), data...))
	})
}

func TestTheSeedsOfTheFuzzerAreSound(t *testing.T) {
	for _, c := range loggedColumns {
		if values, err := readLogged(t, c.spelling, c.meta, []byte("\x00"+c.value)); err != nil || len(values) != 1 {
			t.Errorf("%s gives %d values: %v", c.spelling, len(values), err)
		}
	}
}
