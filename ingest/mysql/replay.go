package mysql

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/ingest/mysql/ddl"
)

// transaction is the state of the transaction being read, or once it is finished, of the last.
type transaction struct {
	open, finished bool
	// explicit says that a statement alone does not end it.
	explicit        bool
	hadRows, hadDDL bool
	// xa is set in an XA transaction.
	xa *preparedTransaction
}

// openBinlog connects at the cursor, and reads as far as the description of its file.
func (r *reader) openBinlog(ctx context.Context) (err error) {
	if r.binlog != nil {
		return nil
	}
	if r.binlog, err = r.dump(ctx, r.cursor.At); err != nil {
		return err
	}
	for {
		next, err := r.binlog.next()
		if err != nil {
			return r.placed(err)
		}
		if next.Header.EventType != replication.FORMAT_DESCRIPTION_EVENT {
			continue
		}
		if created := r.cursor.FileCreated; created != 0 && created != next.Header.Timestamp {
			return fmt.Errorf("the binlog file %s is not the one that was read before, so the server's binlog was reset; run jetcdc reset", r.cursor.At.File)
		}
		r.cursor.FileCreated = next.Header.Timestamp
		r.cursor.At.Offset = max(r.cursor.At.Offset, uint64(next.Header.LogPos))
		return nil
	}
}

func (r *reader) closeBinlog() {
	if r.binlog != nil {
		r.binlog.conn.close()
		r.binlog = nil
	}
}

// placed adds the position to an error that stops the pipeline.
func (r *reader) placed(err error) error {
	if errors.Is(err, ingest.ErrInterrupted) || errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("at %s: %w", r.cursor.At, err)
}

func (r *reader) replayToEnd(ctx context.Context) error {
	end, err := r.server.position()
	if err != nil {
		return err
	}
	if end.before(r.cursor.At) {
		return fmt.Errorf("the binlog ends at %s, before the pipeline's position %s, so it was reset or has lost its end; run jetcdc reset", end, r.cursor.At)
	}
	return r.replayTo(ctx, end)
}

func (r *reader) replayTo(ctx context.Context, end position) error {
	return r.replay(ctx, func() bool { return !r.cursor.At.before(end) })
}

// replay puts out the binlog until done, which is asked between transactions.
func (r *reader) replay(ctx context.Context, done func() bool) error {
	r.transaction = transaction{}
	if done() {
		return nil
	}
	if err := r.openBinlog(ctx); err != nil {
		return err
	}
	offset := r.cursor.At.Offset
	for r.transaction.open || !done() {
		next, err := r.binlog.next()
		if err != nil {
			return r.placed(err)
		}
		switch body := next.Event.(type) {
		case *replication.HeartbeatEvent:
			continue
		case *replication.RotateEvent:
			if file := string(body.NextLogName); file != r.cursor.At.File {
				r.cursor.At.File, r.cursor.FileCreated, offset = file, 0, body.Position
			}
		case *replication.FormatDescriptionEvent:
			r.cursor.FileCreated, offset = next.Header.Timestamp, max(offset, uint64(next.Header.LogPos))
		default:
			// The header has only the low 32 bits of the offset.
			offset += (uint64(next.Header.LogPos) - offset) & math.MaxUint32
			if err := r.handle(next); err != nil {
				return r.placed(err)
			}
		}
		if r.cut = r.cut && !r.transaction.finished; !r.transaction.open && !r.cut {
			r.cursor.At.Offset = offset
			if err := r.commit(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reader) finish() { r.transaction.open, r.transaction.finished = false, true }

func (r *reader) handle(next *replication.BinlogEvent) error {
	switch body := next.Event.(type) {
	case *replication.GTIDEvent, *replication.GtidTaggedLogEvent:
		r.transaction = transaction{open: true}
	case *replication.XIDEvent:
		r.finish()
	case *replication.TableMapEvent:
		return r.handleTableMap(next, body)
	case *replication.RowsEvent:
		return r.handleRows(next.Header, body)
	case *replication.QueryEvent:
		return r.handleQuery(body)
	case *replication.TransactionPayloadEvent:
		for _, inner := range body.Events {
			if err := r.handle(inner); err != nil {
				return err
			}
		}
	case *replication.ExecuteLoadQueryEvent:
		for _, t := range r.memory.Tables {
			if t.Definition != nil && bytes.Contains(next.RawData, []byte(t.ID.Name)) {
				return statementError(t.ID)
			}
		}
	case *replication.GenericEvent:
		return r.handleGeneric(next.Header.EventType, body.Data)
	}
	return nil
}

func (r *reader) handleGeneric(kind replication.EventType, data []byte) error {
	switch xa := r.transaction.xa; {
	case kind == replication.INCIDENT_EVENT:
		return errors.New("the server reports that changes are missing from its binlog here; run jetcdc reset")
	case kind != replication.XA_PREPARE_LOG_EVENT:
		return nil
	case xa == nil || len(data) == 0:
		return errors.New("an XA transaction ends that did not begin; run jetcdc reset")
	default:
		r.finish()
		r.cursor.Prepared = append(r.cursor.Prepared, *xa)
		if onePhase := data[0] != 0; onePhase {
			return r.resolveXA(xa.XID, true)
		}
		return nil
	}
}

func (r *reader) handleQuery(query *replication.QueryEvent) error {
	tx := &r.transaction
	switch text := string(query.Query); {
	case text == "BEGIN":
		tx.explicit = true
	case text == "COMMIT":
		r.finish()
	case text == "ROLLBACK", strings.HasPrefix(text, "ROLLBACK TO "):
		if tx.hadRows {
			return errors.New("a transaction that also changed a table without transactions was rolled back after its rows were logged; run jetcdc reset")
		}
		if text == "ROLLBACK" {
			r.finish()
		}
	case strings.HasPrefix(text, "XA START "):
		tx.explicit, tx.xa = true, &preparedTransaction{XID: strings.TrimPrefix(text, "XA START ")}
	case strings.HasPrefix(text, "XA COMMIT "), strings.HasPrefix(text, "XA ROLLBACK "):
		r.finish()
		words := strings.SplitN(text, " ", 3)
		return r.resolveXA(words[2], words[1] == "COMMIT")
	default:
		mode, charset := r.sessionOf(query.StatusVars)
		if decodeText := textDecoders[charset]; decodeText != nil {
			if decoded, err := decodeText(query.Query); err == nil {
				text = decoded.Text()
			}
		}
		statement := ddl.Parse(text, string(query.Schema), mode)
		if tx.explicit = tx.explicit || statement.OpensTransaction; !tx.explicit {
			r.finish()
		}
		err := r.handleStatement(&statement, textDecoders[charset] != nil || isASCII(query.Query))
		if err == nil && statement.Kind != ddl.ChangeRows && strings.Contains(strings.ToUpper(text), "REFERENCES") {
			return r.warnOfCascades()
		}
		return err
	}
	return nil
}

// sessionOf reads sql_mode and the client's character set, which come first among a query's status variables.
func (r *reader) sessionOf(status []byte) (mode ddl.Mode, charset string) {
	const flags, sqlMode, autoIncrement, charsets, catalog = 0, 1, 3, 4, 6
	for len(status) > 2 {
		size := map[byte]int{flags: 4, sqlMode: 8, autoIncrement: 4, charsets: 6, catalog: 1 + int(status[1])}[status[0]]
		switch {
		case size == 0 || len(status) <= size:
			return mode, charset
		case status[0] == sqlMode:
			mode = ddl.Mode(binary.LittleEndian.Uint64(status[1:]))
		case status[0] == charsets:
			charset = r.server.charsetOf[uint64(binary.LittleEndian.Uint16(status[1:]))]
		}
		status = status[1+size:]
	}
	return mode, charset
}

// put passes on committed rows. Those of a table that waits for a pinned copy will be in that copy.
func (r *reader) put(t *table, changes []byte, count int) error {
	if t.touched = r.cursor.At; t.Ticket >= r.cursor.Ticket && r.needsPinnedCopy(t) {
		return nil
	}
	return r.out.Rows(t.schema, changes, count)
}
