package mysql

import (
	"context"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/jetcdc/jetcdc/internal/mysqlddl"
	"github.com/jetcdc/jetcdc/schema"
)

// lookahead knows which tables a stretch of the binlog names, so that the stretch is not read again for each of the others.
// An id without a name stands for a database, and the zero id for all tables.
type lookahead struct {
	end position
	// changed is the start of the last transaction that names each table, and altered that of the last DDL.
	changed, altered map[schema.ID]position
	// removed is that of the last drop or rename, and replacedProgram that of the last one of any view, trigger or routine.
	removed         map[schema.ID]position
	replacedProgram position
}

func newLookahead(from position) *lookahead {
	return &lookahead{end: from, changed: map[schema.ID]position{}, altered: map[schema.ID]position{}, removed: map[schema.ID]position{}}
}

// lookAhead brings r.ahead up to the end of the binlog.
func (r *reader) lookAhead(ctx context.Context) error {
	if r.ahead == nil || r.ahead.end.before(r.cursor.At) {
		r.ahead = newLookahead(r.cursor.At)
	}
	return r.ahead.extend(ctx, r)
}

// extend brings the lookahead up to the end of the binlog.
func (s *lookahead) extend(ctx context.Context, r *reader) error {
	end, err := r.server.position()
	if err != nil || !s.end.before(end) {
		return err
	}
	err = r.scan(ctx, s.end, end, func(b *binlogStream, next *replication.BinlogEvent) (bool, error) {
		if b.tx.commits { // its rows were logged earlier
			s.changed[schema.ID{}] = b.tx.start
		}
		switch body := next.Event.(type) {
		case *replication.TableMapEvent:
			s.changed[r.idOfMap(body)] = b.tx.start
		case *replication.QueryEvent:
			if b.tx.role == statement {
				return true, s.note(r, body, b.tx.start)
			}
		}
		return true, nil
	})
	if err == nil {
		s.end = end
	}
	return err
}

func (s *lookahead) note(r *reader, query *replication.QueryEvent, at position) error {
	parsed, err := r.parse(query)
	if err != nil {
		return err
	}
	// A statement may change more tables than it begins with, as an exchange of a partition does.
	if parsed.Kind != mysqlddl.Other {
		s.changed[schema.ID{}] = at
	}
	if parsed.Kind == mysqlddl.Other && mysqlddl.ReplacesProgram(parsed.text, parsed.Mode) {
		s.replacedProgram = at
	}
	removes := parsed.Kind == mysqlddl.DropTable || parsed.Kind == mysqlddl.DropDatabase || parsed.Kind == mysqlddl.RenameTable || parsed.OrReplace
	if parsed.Kind == mysqlddl.AlterTable {
		_, removes = parsed.RenamedTo()
	}
	for _, name := range parsed.Names {
		if removes {
			s.removed[r.idOf(name)] = at
		}
		if parsed.Kind != mysqlddl.ChangeRows {
			s.altered[r.idOf(name)] = at
		}
	}
	return nil
}

// skip returns the place from which the binlog has all of a table's changes after a position.
func (s *lookahead) skip(id schema.ID, from position) position {
	if s.changed[id].before(from) && s.changed[schema.ID{}].before(from) && from.before(s.end) {
		return s.end
	}
	return from
}

func (s *lookahead) hasAltered(id schema.ID) bool { return s.hasAlteredSince(id, position{}) }

func (s *lookahead) hasAlteredSince(id schema.ID, after position) bool {
	return after.before(s.altered[id]) || after.before(s.altered[schema.ID{Schema: id.Schema}])
}

func (s *lookahead) hasRemovedSince(id schema.ID, after position) bool {
	return after.before(s.removed[id]) || after.before(s.removed[schema.ID{Schema: id.Schema}])
}
