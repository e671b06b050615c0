package mysql

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/jetcdc/jetcdc/ingest/mysql/ddl"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// loggedTypes are the codes under which a table map lists each type.
var loggedTypes = map[string]byte{
	"tinyint": mysql.MYSQL_TYPE_TINY, "smallint": mysql.MYSQL_TYPE_SHORT, "mediumint": mysql.MYSQL_TYPE_INT24,
	"int": mysql.MYSQL_TYPE_LONG, "bigint": mysql.MYSQL_TYPE_LONGLONG, "year": mysql.MYSQL_TYPE_YEAR,
	"float": mysql.MYSQL_TYPE_FLOAT, "double": mysql.MYSQL_TYPE_DOUBLE, "decimal": mysql.MYSQL_TYPE_NEWDECIMAL,
	"bit": mysql.MYSQL_TYPE_BIT, "date": mysql.MYSQL_TYPE_DATE, "time": mysql.MYSQL_TYPE_TIME2,
	"datetime": mysql.MYSQL_TYPE_DATETIME2, "timestamp": mysql.MYSQL_TYPE_TIMESTAMP2,
	"char": mysql.MYSQL_TYPE_STRING, "binary": mysql.MYSQL_TYPE_STRING, "enum": mysql.MYSQL_TYPE_STRING, "set": mysql.MYSQL_TYPE_STRING,
	"varchar": mysql.MYSQL_TYPE_VARCHAR, "varbinary": mysql.MYSQL_TYPE_VARCHAR,
	"text": mysql.MYSQL_TYPE_BLOB, "blob": mysql.MYSQL_TYPE_BLOB, "json": mysql.MYSQL_TYPE_JSON,
}

func (r *reader) idOfMap(tableMap *replication.TableMapEvent) schema.ID {
	return r.idOf(ddl.Name{Database: string(tableMap.Schema), Table: string(tableMap.Table)})
}

// handleTableMap checks that the rows to come are of the definition that has been tracked.
func (r *reader) handleTableMap(raw *replication.BinlogEvent, tableMap *replication.TableMapEvent) error {
	id := r.idOfMap(tableMap)
	t := r.followed(id)
	if xa := r.transaction.xa; t == nil && xa != nil && !slices.Contains(xa.Unread, id) {
		xa.Unread = append(xa.Unread, id)
	}
	// The end may be a checksum, which differs from event to event. The start is the table's id, which any DDL changes.
	body := raw.RawData[replication.EventHeaderSize : len(raw.RawData)-replication.BinlogChecksumLength]
	if t == nil || bytes.Equal(body, t.checkedMap) {
		return nil
	}
	logged, err := r.asLogged(t.Definition.Columns, tableMap)
	if err != nil {
		return fmt.Errorf("the rows of table %s do not fit its definition (%w), so it was changed without a trace in the binlog; run jetcdc reset", t.ID, err)
	}
	if !slices.EqualFunc(logged, t.Definition.Columns, func(a, b ddl.Column) bool { return a.Charset == b.Charset && slices.Equal(a.Labels, b.Labels) }) {
		corrected := *t.Definition
		corrected.Columns, r.remember = logged, true
		if err := t.define(&corrected, r.types); err != nil {
			return err
		}
	}
	t.checkedMap = bytes.Clone(body)
	return nil
}

// asLogged compares columns with a table map, and gives them its character sets and, if it has them, its labels.
func (r *reader) asLogged(columns []ddl.Column, tableMap *replication.TableMapEvent) ([]ddl.Column, error) {
	if int(tableMap.ColumnCount) != len(columns) {
		return nil, fmt.Errorf("they have %d columns, not %d", tableMap.ColumnCount, len(columns))
	}
	names, unsigned, collations := tableMap.ColumnNameString(), tableMap.UnsignedMap(), tableMap.CollationMap()
	enums, sets := tableMap.EnumStrValueMap(), tableMap.SetStrValueMap()
	columns = slices.Clone(columns)
	for i := range columns {
		c := &columns[i]
		_, isInteger := integerTypes[c.Type]
		collation, hasCollation := collations[i]
		charset := r.server.charsetOf[collation]
		if tableMap.ColumnType[i] != loggedTypes[c.Type] || len(names) > 0 && !strings.EqualFold(names[i], c.Name) ||
			isInteger && len(unsigned) > 0 && unsigned[i] != c.Unsigned || hasCollation && c.HasCharset() == (charset == "binary") ||
			tableMap.IsEnumOrSetColumn(i) != (c.Labels != nil) || c.Type == "decimal" && int(tableMap.ColumnMeta[i]) != c.Length<<8|c.Scale {
			return nil, fmt.Errorf("column %s differs", schema.Quote(c.Name))
		}
		if hasCollation && c.HasCharset() {
			c.Charset = charset
		}
		if labels := slices.Concat(enums[i], sets[i]); len(labels) > 0 && c.Charset == "utf8mb4" {
			for j := range labels {
				labels[j] = strings.Clone(labels[j])
			}
			c.Labels = labels
		}
	}
	return columns, nil
}

func (r *reader) handleRows(header *replication.EventHeader, rows *replication.RowsEvent) error {
	data := r.binlog.undecoded[rows]
	delete(r.binlog.undecoded, rows)
	t := r.followed(r.idOfMap(rows.Table))
	if t == nil {
		return nil
	}
	if header.EventType == replication.PARTIAL_UPDATE_ROWS_EVENT {
		return fmt.Errorf("a session logged only a part of a JSON value of table %s; keep binlog_row_value_options empty, and run jetcdc reset", t.ID)
	}
	if err := rows.DecodeData(0, data); err != nil {
		return fmt.Errorf("cannot read the rows of table %s: %w; run jetcdc reset", t.ID, err)
	}
	if slices.ContainsFunc(rows.SkippedColumns, func(skipped []int) bool { return len(skipped) > 0 }) {
		return fmt.Errorf("a session logged only some columns of table %s; keep binlog_row_image at FULL, and run jetcdc reset", t.ID)
	}

	change := event.Change{Time: int64(header.Timestamp) * 1000}
	images := []*[]schema.Value{&change.Before, &change.After}
	switch rows.Type() {
	case replication.EnumRowsEventTypeInsert:
		images = images[1:]
	case replication.EnumRowsEventTypeDelete:
		images = images[:1]
	}
	for _, image := range images {
		*image = make([]schema.Value, len(t.decoders))
	}
	changes := r.binlog.changes[:0]
	for i, logged := range rows.Rows {
		if err := t.decodeLogged(logged, *images[i%len(images)]); err != nil {
			return err
		}
		if (i+1)%len(images) == 0 {
			changes = event.AppendChange(changes, t.schema, &change)
		}
	}
	r.binlog.changes, r.transaction.hadRows = changes, true
	count := len(rows.Rows) / len(images)
	if r.transaction.xa != nil {
		r.hold(t, changes, count)
		return nil
	}
	return r.put(t, changes, count)
}

// decodeLogged converts an image from the Go types in which the library gives it.
func (t *table) decodeLogged(logged []any, row []schema.Value) (err error) {
	for i, value := range logged {
		raw := cell{isNumber: true}
		switch value := value.(type) {
		case nil:
			row[i] = schema.Null
			continue
		case string:
			raw = cell{bytes: unsafe.Slice(unsafe.StringData(value), len(value))}
		case []byte:
			raw = cell{bytes: value}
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
				return fmt.Errorf("the binlog holds a %T in table %s, which jetcdc cannot read", value, t.ID)
			}
		}
		if row[i], err = t.decode(i, raw); err != nil {
			return err
		}
	}
	return nil
}
