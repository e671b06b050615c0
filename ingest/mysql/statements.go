package mysql

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jetcdc/jetcdc/ingest/mysql/ddl"
	"github.com/jetcdc/jetcdc/schema"
)

// idOf spells a name as the server files it.
func (r *reader) idOf(name ddl.Name) schema.ID {
	id := schema.ID{Schema: name.Database, Name: name.Table}
	if !r.server.foldsNames || r.byID[id] != nil {
		return id
	}
	for _, t := range r.memory.Tables {
		if strings.EqualFold(t.ID.Schema, id.Schema) && strings.EqualFold(t.ID.Name, id.Name) {
			return t.ID
		}
	}
	return schema.ID{Schema: strings.ToLower(id.Schema), Name: strings.ToLower(id.Name)}
}

func statementError(id schema.ID) error {
	return fmt.Errorf("a session changed table %s and logged the statement instead of the rows; keep binlog_format at ROW, and run jetcdc reset", id)
}

// handleStatement follows a statement's effect on the captured tables. DDL that concerns no such table never
// fails. legible says that its character set was understood.
func (r *reader) handleStatement(s *ddl.Statement, legible bool) (err error) {
	r.transaction.hadDDL = r.transaction.hadDDL || s.Kind != ddl.Other
	if s.Kind == ddl.CallFunction {
		return errors.New("a session logged the call of a function instead of the rows that it changed; keep binlog_format at ROW, and run jetcdc reset")
	}
	for i := 0; i < len(s.Names) && err == nil; i++ {
		id := r.idOf(s.Names[i])
		t := r.followed(id)
		switch {
		case s.Kind == ddl.CreateTable:
			err = r.create(s, id, legible)
		case s.Kind == ddl.RenameTable:
			i++
			err = r.rename(id, r.idOf(s.Names[i]))
		case s.Kind == ddl.AlterTable:
			err = r.alter(s, id, legible)
		case s.Kind == ddl.DropDatabase:
			err = r.dropDatabase(s.Names[i].Database)
		case s.Kind == ddl.DropTable:
			err = r.drop(id)
		case s.Kind == ddl.TruncateTable && t != nil:
			err = r.markLoss(schema.TruncateTable, t)
		case s.Kind == ddl.TruncateTable:
		case t == nil:
			err = r.checkStatementRows(id)
		default:
			err = statementError(id)
		}
	}
	return err
}

func (r *reader) mark(kind schema.ChangeKind, t *table) error {
	return r.out.Change(schema.Change{Kind: kind, Before: t.schema, After: t.schema})
}

// markLoss reports that a table has lost rows by DDL, and notes if the sink table outlives them.
func (r *reader) markLoss(kind schema.ChangeKind, t *table) error {
	if t.touched = r.cursor.At; !r.landing(t).Truncates {
		t.Unswept, r.remember = true, true
	}
	return r.mark(kind, t)
}

// checkStatementRows looks at DML that was logged as a statement and names no followed table.
func (r *reader) checkStatementRows(id schema.ID) error {
	const message = "a session logs statements instead of rows, so what their triggers do to captured tables is missed; keep binlog_format at ROW"
	if isSystemDatabase(id.Schema) || r.warned[message+id.String()] {
		return nil
	}
	kinds, err := r.conn.query("SELECT TABLE_TYPE FROM information_schema.TABLES WHERE " + whereTable(id))
	switch {
	case len(kinds) == 0:
		return err
	case kinds[0][0] == "VIEW":
		return fmt.Errorf("a session changed the view %s and logged the statement instead of the rows; keep binlog_format at ROW, and run jetcdc reset", id)
	default:
		r.warnOnce(message, id)
		return nil
	}
}
