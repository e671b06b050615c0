package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/go-faster/jx"

	"github.com/jetcdc/jetcdc/schema"
)

// canalState is what a parser keeps from one Canal message to the next.
type canalState struct {
	data, old [][]cell
	// types is the room for sqlType and mysqlType, one after the other.
	types []byte
	// keys caches pkNames under its text, and included the verdict of the two filters under an id.
	keys     map[string][]string
	included map[string]bool
}

type canalMessage struct {
	kind, database, table, pkNames []byte
	// types is the member that the strategy names. spellings is mysqlType, where types is sqlType.
	types, spellings []byte
	isDDL, tellsKey  bool
}

func (p *parser) parseCanal(record *Record) error {
	if len(record.Value) == 0 {
		return nil // a tombstone, as some producers write it
	}
	var m canalMessage
	p.canal.data, p.canal.old = p.canal.data[:0], p.canal.old[:0]
	err := p.document(record.Value, func() error { return p.readCanal(&m) })
	if len(m.table) > 0 {
		err = errors.Join(err, p.setID(m.database, m.table))
	}
	if err != nil || len(m.table) > 0 && !p.includes(&m) {
		return err
	}
	switch string(m.kind) {
	case "INSERT", "INIT", "UPDATE", "DELETE":
		if !m.isDDL {
			return p.addCanalChanges(&m)
		}
	case "TRUNCATE":
		p.loss = schema.TruncateTable
	case "ERASE":
		p.loss = schema.DropTable
	case "CREATE", "ALTER", "RENAME", "CINDEX", "DINDEX", "QUERY", "DDL", "GTID", "XACOMMIT", "XAROLLBACK", "MHEARTBEAT", "TIDB_WATERMARK":
		// Columns follow the rows.
	case "":
		return errors.New(`it has no "type", so it is not canal-json; check value.format`)
	default:
		if !m.isDDL {
			return fmt.Errorf(`its "type" is %s, which Canal does not have`, schema.Excerpt(string(m.kind)))
		}
	}
	return nil
}

func (p *parser) readCanal(m *canalMessage) error {
	return p.members("value", func(name []byte) (err error) {
		switch member := string(name); {
		case member == "data":
			err = p.readRows("data", &p.canal.data)
		case member == "old":
			err = p.readRows("old", &p.canal.old)
		case member == "type":
			m.kind, err = p.text("type")
		case member == "database":
			m.database, err = p.text("database")
		case member == "table":
			m.table, err = p.text("table")
		case member == "pkNames":
			m.pkNames, err = p.raw()
			m.tellsKey = true
		case member == "isDdl":
			var flag []byte
			flag, err = p.raw()
			m.isDDL = string(flag) == "true"
		case member == "es":
			err = p.readTime()
		case member == "mysqlType" && p.canalTypes == mysqlTypes, member == "sqlType" && p.canalTypes == sqlTypes:
			m.types, err = p.raw()
		case member == "mysqlType" && p.canalTypes == sqlTypes:
			m.spellings, err = p.raw()
		default:
			err = p.skip()
		}
		return err
	})
}

func (p *parser) readRows(what string, rows *[][]cell) error {
	return p.items(what, func() error {
		row, err := p.row(what, p.valuePrefix)
		*rows = append(*rows, row)
		return err
	})
}

func (p *parser) includes(m *canalMessage) bool {
	if p.databases == nil && p.tables == nil {
		return true
	}
	included, known := p.canal.included[string(p.id)]
	if !known {
		if p.canal.included == nil || len(p.canal.included) > maxTables {
			p.canal.included = map[string]bool{}
		}
		included = (p.databases == nil || p.databases(string(m.database))) && (p.tables == nil || p.tables(string(m.table)))
		p.canal.included[string(p.id)] = included
	}
	return included
}

func (p *parser) addCanalChanges(m *canalMessage) error {
	data, old := p.canal.data, p.canal.old
	if string(m.kind) == "DELETE" && len(data) == 0 {
		data, old = old, nil // as older producers of Alibaba's write it
	}
	switch {
	case len(m.table) == 0:
		return errors.New(`it has no "table"`)
	case len(data) == 0:
		return fmt.Errorf(`its "type" is %s, but it has no "data"`, m.kind)
	case string(m.kind) == "UPDATE" && len(old) > 0 && len(old) != len(data):
		return fmt.Errorf(`it has %d rows in "data" and %d in "old"`, len(data), len(old))
	}
	if m.types != nil && m.spellings != nil {
		m.types = append(append(p.canal.types[:0], m.types...), m.spellings...)
		p.canal.types = m.types
	}
	if err := errors.Join(p.readKeyNames(m.pkNames), p.declareCanal(m.types, data), p.declareCanal(m.types, old)); err != nil {
		return err
	}
	p.keyless = m.tellsKey && p.primaryKey == nil
	for i, row := range data {
		change := rowChange{after: row, isUpdate: string(m.kind) == "UPDATE"}
		switch {
		case row == nil:
			return errors.New(`a row in its "data" is null`)
		case string(m.kind) == "DELETE":
			change = rowChange{before: row}
		case change.isUpdate && len(old) > 0 && old[i] != nil:
			change.before = p.overlay(row, old[i])
		}
		p.changes = append(p.changes, change)
	}
	return nil
}

func (p *parser) declareCanal(types []byte, rows [][]cell) error {
	if types == nil {
		return nil
	}
	err := p.declare(types, parseCanalTypes, p.valuePrefix, rows...)
	for _, row := range rows {
		for i := range row {
			if c := &row[i]; c.kind != jx.Null && c.typed != nil && c.value.IsNull() {
				c.kind = jx.Null
				p.zeroDates++
			}
		}
	}
	return err
}

// overlay returns a row as it was, given the old values of the columns that have changed.
func (p *parser) overlay(row, old []cell) []cell {
	start := len(p.cells)
	p.cells = append(p.cells, row...)
	for i, c := range old {
		if i >= len(row) || !bytes.Equal(row[i].name, c.name) {
			i = indexOf(row, c.name)
		}
		if i < 0 {
			p.cells = append(p.cells, c)
		} else {
			p.cells[start+i] = c
		}
	}
	return p.cells[start:len(p.cells):len(p.cells)]
}

func (p *parser) readKeyNames(text []byte) error {
	if text == nil {
		return nil
	}
	var known bool
	if p.primaryKey, known = p.canal.keys[string(text)]; known {
		return nil
	}
	var names []string
	if json.Unmarshal(text, &names) != nil {
		return errors.New(`its "pkNames" is not a list of names`)
	}
	for _, name := range names {
		p.primaryKey = append(p.primaryKey, p.valuePrefix+name)
	}
	if p.canal.keys == nil || len(p.canal.keys) > maxTables {
		p.canal.keys = map[string][]string{}
	}
	p.canal.keys[string(text)] = p.primaryKey
	return nil
}
