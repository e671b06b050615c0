package mysql

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/jetcdc/jetcdc/internal/mysqlddl"
)

// The index of foreign keys holds cells and not values, so it outlasts the widening of a column, and takes any value that
// the server does. A cell that rows are found by has one form, whether a query or the binlog has given it.

func isNumbered(column *mysqlddl.Column) bool {
	switch column.Type {
	case "tinyint", "smallint", "mediumint", "int", "bigint", "year", "bit", "enum", "set":
		return true
	default:
		return false
	}
}

// appendCell appends a cell as the index holds it. A query must have selected the column's sortValue.
func appendCell(out []byte, column *mysqlddl.Column, compared bool, raw cell) ([]byte, error) {
	if isNumbered(column) {
		number := uint64(raw.number)
		if column.Unsigned && column.IsInteger() {
			number &= math.MaxUint64 >> (64 - column.IntegerBits())
		}
		var whole [8]byte
		binary.BigEndian.PutUint64(whole[:], number)
		return append(out, whole[bits.LeadingZeros64(number|1)/8:]...), nil
	}
	switch column.Type {
	case "float", "double":
		return binary.BigEndian.AppendUint64(out, math.Float64bits(raw.float)), nil
	case "uuid", "inet4", "inet6":
		text, err := addressDecoder(column.Type)(raw)
		return append(out, text.Text()...), err
	}
	if !compared {
		return append(out, raw.bytes...), nil
	}
	switch column.Type {
	case "binary":
		return append(append(out, raw.bytes...), make([]byte, max(column.Length-len(raw.bytes), 0))...), nil
	case "decimal":
		digits := raw.bytes
		for len(digits) > 1 && digits[0] == '0' && digits[1] != '.' {
			digits = digits[1:]
		}
		return append(out, digits...), nil
	case "date", "datetime", "timestamp", "time":
		digits, negative := bytes.CutPrefix(raw.bytes, []byte("-"))
		if negative {
			out = append(out, '-')
		}
		numbers, nanos := numbersIn(digits)
		for _, number := range numbers {
			out = append(strconv.AppendInt(out, int64(number), 10), ':')
		}
		return fmt.Appendf(out[:len(out)-1], ".%09d", nanos), nil
	case "json":
		return append(out, normalJSON(raw.bytes, false)...), nil
	default:
		return append(out, raw.bytes...), nil
	}
}

// cellOf is the reverse of appendCell.
func cellOf(column *mysqlddl.Column, data []byte) cell {
	switch {
	case isNumbered(column):
		return cell{number: int64(mysql.BFixedLengthInt(data)), logged: true}
	case column.Type == "float", column.Type == "double":
		return cell{float: math.Float64frombits(mysql.BFixedLengthInt(data))}
	default:
		return cell{bytes: data}
	}
}

func isCollated(column *mysqlddl.Column) bool {
	return column.Type == "char" || column.Type == "varchar"
}

// areComparable reports whether two columns' cells are equal, or have equal weights, just where InnoDB finds them so.
func areComparable(a, b *mysqlddl.Column) bool {
	isBytes := func(column *mysqlddl.Column) bool { return column.Type == "binary" || column.Type == "varbinary" }
	isFloating := a.Type == "float" || a.Type == "double"
	return isCollated(a) && isCollated(b) || isBytes(a) && isBytes(b) || a.Type == b.Type && a.Unsigned == b.Unsigned && a.Scale == b.Scale && !isFloating
}

// takesAsItIs reports whether a child gets its parent's new value without padding or rounding.
func takesAsItIs(child, parent *mysqlddl.Column) bool {
	return child.Type == parent.Type && (child.Length == parent.Length || isCollated(child) || child.Type == "varbinary" || child.IsInteger())
}
