package mysql

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/jetcdc/jetcdc/ingest/mysql/ddl"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

// scanner turns the rows of a query into pieces.
type scanner struct {
	table *table
	// keySlots are the places of the key's columns in a result row, and lastKey their values in the latest.
	keySlots []int
	lastKey  []mysql.FieldValue
	keyBytes [][]byte
	row      []schema.Value
	piece    piece
}

// scan reads a table in the binary protocol, since the text protocol rounds FLOAT. It returns the number of rows
// that the server sent. Once take returns false or a row fails, the rest is read and dropped, which keeps the
// connection usable.
func scan(conn *connection, t *table, clauses string, take func(piece) (more bool, err error)) (rows int, err error) {
	s := &scanner{table: t, row: make([]schema.Value, len(t.decoders))}
	statement, err := conn.Prepare("SELECT " + s.selectList() + " FROM " + quoteID(t.ID) + clauses)
	if err != nil {
		return 0, classify(err)
	}
	more := true
	var failure error
	err = statement.ExecuteSelectStreaming(new(mysql.Result), func(values []mysql.FieldValue) error {
		if rows++; more && failure == nil {
			if failure = s.add(values); failure == nil && len(s.piece.changes) >= pieceSize {
				more, failure = take(s.cut())
			}
		}
		return nil
	}, nil)
	if err != nil {
		return rows, classify(err)
	}
	if failure == nil && s.piece.count > 0 {
		_, failure = take(s.cut())
	}
	if failure != nil {
		return rows, failure
	}
	return rows, classify(statement.Close())
}

// selectList names every column, since * leaves out invisible ones. A key's ENUM, SET or BIT comes again as the
// number by which it sorts.
func (s *scanner) selectList() string {
	definition := s.table.Definition
	var list []string
	for _, column := range definition.Columns {
		list = append(list, schema.Quote(column.Name))
	}
	for _, name := range definition.Key {
		slot := definition.Index(name)
		if column := definition.Columns[slot]; column.Labels != nil || column.Type == "bit" {
			slot, list = len(list), append(list, "CAST("+list[slot]+" AS UNSIGNED)")
		}
		s.keySlots = append(s.keySlots, slot)
	}
	s.lastKey, s.keyBytes = make([]mysql.FieldValue, len(s.keySlots)), make([][]byte, len(s.keySlots))
	return strings.Join(list, ", ")
}

func (s *scanner) add(values []mysql.FieldValue) (err error) {
	for i := range s.row {
		value := &values[i]
		var raw cell
		switch value.Type {
		case mysql.FieldValueTypeNull:
			s.row[i] = schema.Null
			continue
		case mysql.FieldValueTypeString:
			raw.bytes = value.AsString()
		default:
			raw.number, raw.float = value.AsInt64(), value.AsFloat64()
		}
		if s.row[i], err = s.table.decode(i, raw); err != nil {
			return err
		}
	}
	for i, slot := range s.keySlots {
		// The library reuses a row's bytes.
		s.keyBytes[i] = append(s.keyBytes[i][:0], values[slot].AsString()...)
		s.lastKey[i] = mysql.NewFieldValue(values[slot].Type, values[slot].AsUint64(), s.keyBytes[i])
	}
	if s.piece.changes == nil && s.table.Rows*s.table.RowSize > pieceSize {
		s.piece.changes = make([]byte, 0, pieceSize+pieceSize/16)
	}
	s.piece.changes = event.AppendChange(s.piece.changes, s.table.schema, &event.Change{After: s.row})
	s.piece.count++
	return nil
}

func (s *scanner) cut() piece {
	done := s.piece
	for i, name := range s.table.Definition.Key {
		done.lastKey = append(done.lastKey, literal(s.table.Definition.Columns[s.table.Definition.Index(name)], &s.lastKey[i]))
	}
	s.piece = piece{}
	return done
}

// literal spells a key's value so that it compares as the column sorts. A user's text appears only as hex digits.
func literal(column ddl.Column, value *mysql.FieldValue) string {
	switch {
	case value.Type == mysql.FieldValueTypeSigned:
		return strconv.FormatInt(value.AsInt64(), 10)
	case value.Type == mysql.FieldValueTypeUnsigned:
		return strconv.FormatUint(value.AsUint64(), 10)
	case value.Type == mysql.FieldValueTypeFloat:
		return strconv.FormatFloat(value.AsFloat64(), 'e', -1, 64)
	case column.Type == "decimal":
		return string(value.AsString())
	case column.HasCharset():
		return fmt.Sprintf("_%s x'%x'", column.Charset, value.AsString())
	case strings.Contains(column.Type, "date") || strings.Contains(column.Type, "time"):
		return "'" + string(value.AsString()) + "'"
	default:
		return fmt.Sprintf("_binary x'%x'", value.AsString())
	}
}
