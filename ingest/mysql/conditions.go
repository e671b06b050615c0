package mysql

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/jetcdc/jetcdc/internal/mysqlddl"
	"github.com/jetcdc/jetcdc/schema"
)

// A lookup knows a row by the SQL condition that finds it.

// conditionOf spells the key of the last image as SQL. It returns "" if the image lacks that.
func (t *table) conditionOf(images *rowImages) string {
	row := make([]schema.Value, len(t.decoders))
	for _, name := range t.Definition.Key {
		i := t.Definition.Index(name)
		if images.cells[i].absent || hasBit(images.nulls, i) {
			return ""
		}
		var err error
		if row[i], err = t.decoders[i](images.cells[i]); err != nil {
			return ""
		}
	}
	return t.conditionOfRow(row, func(n int) string {
		i := t.Definition.Index(t.Definition.Key[n])
		return loggedLiteral(t.Definition.Columns[i], images.cells[i])
	})
}

// conditionOfRow spells a key alike whether it is from the binlog or from a query. stored gives the n-th part as the
// server has it, for the types whose values do not tell that.
func (t *table) conditionOfRow(row []schema.Value, stored func(n int) string) string {
	parts := make([]string, len(t.Definition.Key))
	for n, name := range t.Definition.Key {
		i := t.Definition.Index(name)
		column, valueType := t.Definition.Columns[i], t.Schema.Columns[i].Type
		text := schema.Format(valueType, row[i])
		switch {
		case column.HasCharset(), column.Type == "bit", valueType.Kind.IsFloating():
			text = stored(n)
		case valueType.Kind.IsBinary():
			text = fmt.Sprintf("_binary x'%x'", row[i].Text())
		case valueType.Kind == schema.Boolean:
			text = strconv.FormatInt(row[i].Int(), 10)
		case valueType.Kind.IsTimestamp():
			text = "'" + row[i].Time().UTC().Format("2006-01-02 15:04:05.999999") + "'"
		case !column.IsInteger() && column.Type != "decimal" && column.Type != "year":
			text = "'" + mysql.Escape(text) + "'"
		}
		parts[n] = schema.Quote(name) + " = " + text
	}
	return "(" + strings.Join(parts, " AND ") + ")"
}

// loggedLiteral is literal for a logged text, label, BIT or floating-point number.
func loggedLiteral(column mysqlddl.Column, logged cell) string {
	switch {
	case column.Labels != nil, column.Type == "bit":
		return strconv.FormatUint(uint64(logged.number), 10)
	case column.HasCharset():
		return fmt.Sprintf("_%s x'%x'", column.Charset, logged.bytes)
	default:
		return strconv.FormatFloat(logged.float, 'e', -1, 64)
	}
}
