package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/internal/mysqlddl"
	"github.com/jetcdc/jetcdc/schema"
)

// loggedStatement is a statement with what the binlog says of its session.
type loggedStatement struct {
	mysqlddl.Statement
	text string
	// database is the session's default, and databases are all that the statement has used, or nil if the binlog does not tell.
	database  string
	databases []string
	// at is the start of its transaction.
	at position
	// legible says that its text was valid in its character set.
	legible       bool
	serverCharset string
	// withRows says that rows follow in its transaction.
	withRows bool
	// committed says that it has changed something in InnoDB's dictionary. MariaDB does not tell.
	committed bool
}

// surelyCreates reports whether a CREATE TABLE has made its table, and not found it there.
func (s *loggedStatement) surelyCreates() bool { return !s.IfNotExists || s.committed || s.withRows }

func (r *reader) parse(query *replication.QueryEvent) (*loggedStatement, error) {
	session := readSession(query.StatusVars)
	s := &loggedStatement{legible: true, database: string(query.Schema), databases: session.databases, committed: session.committed, serverCharset: r.server.charsetOf[session.serverCollation]}
	charset := "utf8mb4"
	if session.clientCollation != 0 {
		charset = r.server.charsetOf[session.clientCollation]
	}
	text := schema.BytesValue(query.Query)
	if !isASCII(query.Query) {
		decode, err := r.textDecoder(charset)
		if errors.Is(err, ingest.ErrInterrupted) {
			return nil, err
		}
		var decoded schema.Value
		if err == nil {
			decoded, err = decode(query.Query)
		}
		s.legible = err == nil
		if s.legible {
			text = decoded
		}
	}
	s.text = text.Text()
	s.Statement = mysqlddl.Parse(s.text, s.database, session.mode|r.conn.dialect())
	return s, nil
}

// idOf spells a name as the server files it.
func (r *reader) idOf(name mysqlddl.Name) schema.ID {
	id := schema.ID{Schema: name.Database, Name: name.Table}
	if !r.server.foldsNames || r.tracker.Table(id) != nil || r.tracker.Exists(id) {
		return id
	}
	for _, t := range r.tracker.Tables() {
		if strings.EqualFold(t.ID.Schema, id.Schema) && strings.EqualFold(t.ID.Name, id.Name) {
			return t.ID
		}
	}
	return schema.ID{Schema: strings.ToLower(id.Schema), Name: strings.ToLower(id.Name)}
}

// handleLoad takes a LOAD DATA that was logged as a statement. Its event is a query's, with more after the fixed fields.
func (r *reader) handleLoad(ctx context.Context, b *binlogStream, load *replication.BinlogEvent) error {
	const queryFields, loadFields = 13, 13
	body := b.bodyOf(load)
	var query replication.QueryEvent
	if err := query.Decode(slices.Concat(body[:queryFields], body[queryFields+loadFields:])); err != nil {
		return unreadable(err)
	}
	return r.handleQuery(ctx, &b.tx, load.Header, &query)
}

func (r *reader) handleQuery(ctx context.Context, tx *transaction, header *replication.EventHeader, query *replication.QueryEvent) error {
	s, err := r.parse(query)
	if err != nil {
		return err
	}
	s.withRows = tx.explicit
	s.at = tx.start
	if s.Kind == mysqlddl.ChangeRows || s.Kind == mysqlddl.CallFunction {
		if r.defersToCommit() {
			return nil
		}
		return r.missStatement(ctx, s)
	}
	// A session that logs statements logs those on its temporary tables too, which may hide a table of their name.
	if header.Flags&replication.LOG_EVENT_THREAD_SPECIFIC_F != 0 && (s.Kind == mysqlddl.TruncateTable || s.Kind == mysqlddl.AlterTable) {
		if t := r.followed(r.idOf(s.Names[0])); t != nil {
			return r.tracker.Relearn(t.Table, fmt.Errorf("a statement on table %s may mean a temporary table of that name; keep binlog_format at ROW", t.ID))
		}
	}
	if err := r.handleStatement(s); err != nil {
		return err
	}
	return r.cascades.follow(s)
}

// handleStatement follows a statement's effect on the captured tables. DDL that concerns no such table never fails.
func (r *reader) handleStatement(s *loggedStatement) (err error) {
	if s.Kind == mysqlddl.RenameTable {
		return r.rename(r.movesOf(s)...)
	}
	for i := 0; i < len(s.Names) && err == nil; i++ {
		switch id := r.idOf(s.Names[i]); s.Kind {
		case mysqlddl.CreateTable:
			err = r.create(s, id)
		case mysqlddl.AlterTable:
			err = r.alter(s, id)
		case mysqlddl.CreateDatabase, mysqlddl.AlterDatabase:
			if s.OrReplace {
				err = r.dropDatabase(s.Names[i].Database)
			}
			r.defineDatabase(s)
		case mysqlddl.DropDatabase:
			err = r.dropDatabase(s.Names[i].Database)
		case mysqlddl.DropTable:
			err = r.drop(id)
		case mysqlddl.TruncateTable:
			err = r.truncate(id)
		default:
		}
	}
	return err
}
