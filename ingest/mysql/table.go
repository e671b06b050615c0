package mysql

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/jetcdc/jetcdc/ingest/mysql/ddl"
	"github.com/jetcdc/jetcdc/schema"
)

// table is a table that is followed, or once was.
type table struct {
	ID schema.ID `msgpack:"id"`
	// Definition is as of the place that the binlog has been read to. It is nil while the table is not followed.
	Definition *ddl.Table `msgpack:"definition,omitempty"`
	// Awaited says that the table has appeared without the binlog telling its definition or its rows.
	Awaited bool `msgpack:"awaited,omitempty"`
	// Landed says that the table has been followed, so it has a sink table. Vacated says that it was renamed since.
	Landed  bool `msgpack:"landed,omitempty"`
	Vacated bool `msgpack:"vacated,omitempty"`
	// Unswept says that the sink table is known to keep history, so that no copy sweeps it.
	Unswept bool `msgpack:"unswept,omitempty"`
	// Ticket is the table's place in the queue of copies. It is still to be copied if cursor.Ticket is not past it.
	Ticket int `msgpack:"ticket,omitempty"`
	// Rows and RowSize are estimates.
	Rows    int64 `msgpack:"rows,omitempty"`
	RowSize int64 `msgpack:"row-size,omitempty"`
	// Retired are names that columns have had. The sink may still hold old values under them.
	Retired []string `msgpack:"retired,omitempty"`

	schema   *schema.Table
	decoders []decoder
	// checkedMap is the last table map that was found to fit the definition.
	checkedMap []byte
	// touched is where the last transaction that changed the table began.
	touched position

	zeroDates, reportedZeroDates int64
}

// define gives the table a definition and all that follows from it.
func (t *table) define(definition *ddl.Table, options typeOptions) error {
	layout, err := options.schemaOf(t.ID, definition)
	if err != nil {
		return err
	}
	t.Definition, t.schema, t.decoders, t.checkedMap = definition, layout, nil, nil
	for i, column := range definition.Columns {
		t.decoders = append(t.decoders, options.decoderOf(column, layout.Columns[i].Type))
	}
	return nil
}

// decode gives the value of the i-th column.
func (t *table) decode(i int, raw cell) (schema.Value, error) {
	value, err := t.decoders[i](raw)
	if err == nil {
		return value, nil
	}
	name := t.schema.Columns[i].Name
	if errors.Is(err, errNoSuchDate) && t.schema.IsKey(name) {
		err = fmt.Errorf("the key holds the date %s, which does not exist; change it and run jetcdc reset, or leave the table out with tables.exclude", raw.bytes)
	}
	if !errors.Is(err, errNoSuchDate) {
		return value, fmt.Errorf("table %s, column %s: %w", t.ID, schema.Quote(name), err)
	}
	if t.zeroDates++; t.zeroDates >= 10*t.reportedZeroDates {
		t.reportedZeroDates = t.zeroDates
		slog.Warn("zero or impossible dates are read as NULL", "table", t.ID, "column", name, "count", t.zeroDates)
	}
	return schema.Null, nil
}

func (t *table) retire(name string) {
	if !slices.Contains(t.Retired, name) {
		t.Retired = append(t.Retired, name)
	}
}
