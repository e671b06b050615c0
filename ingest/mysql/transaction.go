package mysql

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"
)

// role is what an event is to its transaction.
type role uint8

const (
	content role = iota
	opening
	// statement is a query that is more than a mark of the transaction's course.
	statement
)

// transaction is the shape of the transaction being read, or once it has ended, of the last. It knows no tables.
type transaction struct {
	start     position
	gtid      gtid
	committed time.Time
	// madeAt is the commit on the server where it was made, in microseconds since 1970, or 0 if the binlog does not tell.
	madeAt uint64
	open   bool
	// role is that of the latest event, and ended says that the transaction has ended with it.
	role  role
	ended bool
	// explicit says that a statement alone does not end it.
	explicit bool
	// void says that its statement has no effect here.
	void bool

	// xid is set in an XA transaction, and prepared if that has ended without being decided.
	xid      string
	prepared bool
	// decides is the XA transaction that this one commits or rolls back.
	decides string
	commits bool

	// rowEvents counts them. Savepoints and spans are such counts.
	rowEvents  int
	savepoints map[string]int
	// undone are rolled back. The server logs such rows only where it cannot undo all else, as in a MyISAM table.
	undone []span

	// rings is of the statement of the last row event, and statementEnded says that this has no more.
	rings          rings
	statementEnded bool
}

type span struct{ from, to int }

func (tx *transaction) isUndone(rowEvent int) bool {
	return slices.ContainsFunc(tx.undone, func(s span) bool { return s.from <= rowEvent && rowEvent < s.to })
}

func (tx *transaction) end() {
	tx.open = false
	tx.ended = true
}

// follow takes the next event, which starts at the position.
func (tx *transaction) follow(next *replication.BinlogEvent, at position) {
	tx.role = content
	tx.ended = false
	switch body := next.Event.(type) {
	case *replication.GTIDEvent:
		tx.begin(at, body, next.Header)
	case *replication.GtidTaggedLogEvent:
		tx.begin(at, &body.GTIDEvent, next.Header)
	case *replication.MariadbGTIDEvent:
		tx.beginOnMariaDB(at, body, next)
	case *replication.XIDEvent:
		tx.end()
	case *replication.RowsEvent:
		tx.rowEvents++
		if tx.statementEnded {
			tx.rings = rings{}
		}
		tx.statementEnded = body.Flags&replication.RowsEventStmtEndFlag != 0
	case *replication.QueryEvent:
		tx.followQuery(body.Query)
	case *replication.GenericEvent:
		if next.Header.EventType == replication.XA_PREPARE_LOG_EVENT {
			onePhase := len(body.Data) > 0 && body.Data[0] != 0
			tx.prepared = !onePhase
			tx.end()
		}
	}
}

func (tx *transaction) begin(at position, body *replication.GTIDEvent, header *replication.EventHeader) {
	*tx = transaction{start: at, open: true, role: opening, committed: time.UnixMicro(int64(body.ImmediateCommitTimestamp))}
	if body.ImmediateCommitTimestamp == 0 {
		tx.committed = endOfSecond(header.Timestamp)
	}
	tx.madeAt = body.OriginalCommitTimestamp
	copy(tx.gtid.source[:], body.SID)
	tx.gtid.tag = body.Tag
	tx.gtid.number = body.GNO
}

// timeOf returns when the rows of an event were changed, in milliseconds since 1970. The event itself has only the second.
func (tx *transaction) timeOf(header *replication.EventHeader) int64 {
	if tx.madeAt == 0 {
		return int64(header.Timestamp) * 1000
	}
	return int64(tx.madeAt / 1000)
}

func endOfSecond(second uint32) time.Time { return time.Unix(int64(second), int64(time.Second-1)) }

func (tx *transaction) followQuery(query []byte) {
	var argument string
	is := func(verb string) bool {
		rest, found := bytes.CutPrefix(query, []byte(verb))
		if found {
			argument = string(rest)
		}
		return found
	}
	savepoint := func() string { return strings.ToLower(strings.Trim(argument, "`\"")) }
	switch {
	case string(query) == "BEGIN":
		tx.explicit = true
	case string(query) == "COMMIT":
		tx.end()
	case string(query) == "ROLLBACK":
		tx.undone = append(tx.undone, span{0, tx.rowEvents})
		tx.end()
	case is("SAVEPOINT "):
		if tx.savepoints == nil {
			tx.savepoints = map[string]int{}
		}
		tx.savepoints[savepoint()] = tx.rowEvents
	case is("ROLLBACK TO "):
		tx.undone = append(tx.undone, span{tx.savepoints[savepoint()], tx.rowEvents})
	case is("XA START "):
		tx.explicit = true
		tx.xid = argument
	case is("XA END "):
	case is("XA COMMIT "):
		tx.decides = argument
		tx.commits = true
		tx.end()
	case is("XA ROLLBACK "):
		tx.decides = argument
		tx.end()
	default:
		if !tx.void {
			tx.role = statement
		}
		// This is how CREATE TABLE … SELECT says that its rows follow.
		hasRows := bytes.HasSuffix(query, []byte(" START TRANSACTION")) && is("CREATE TABLE ")
		tx.explicit = tx.explicit || hasRows
		if !tx.explicit {
			tx.end()
		}
	}
}
