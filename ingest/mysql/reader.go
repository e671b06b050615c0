package mysql

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/ingest/mysql/ddl"
	"github.com/jetcdc/jetcdc/schema"
	"github.com/jetcdc/jetcdc/schema/event"
)

const checkpointVersion = 1

// cursor is the part of the checkpoint that moves all the time.
type cursor struct {
	// At is the end of the last transaction read.
	At position `msgpack:"at"`
	// FileCreated tells At's file from a later one of the same name. It is 0 until the file has been opened.
	FileCreated uint32 `msgpack:"file-created,omitempty"`
	// Ticket is that of the copy under way or next, and Copy how far that has come.
	Ticket int       `msgpack:"ticket"`
	Copy   copyState `msgpack:"copy"`
	// Prepared are the XA transactions that wait for their commit. Their rows are in memory.Held.
	Prepared []preparedTransaction `msgpack:"prepared,omitempty"`
}

// memory is the part of the checkpoint that is large and seldom changes.
type memory struct {
	ServerUUID string      `msgpack:"server-uuid"`
	Types      typeOptions `msgpack:"types"`
	Tables     []*table    `msgpack:"tables"`
	LastTicket int         `msgpack:"last-ticket"`
	// Selection is the options that choose tables. Once they are edited, a table may exist without being known.
	Selection string `msgpack:"selection"`
	Edited    bool   `msgpack:"edited,omitempty"`
	// Shadows are tables that may be about to take a followed table's name.
	Shadows []*table   `msgpack:"shadows,omitempty"`
	Held    []heldRows `msgpack:"held,omitempty"`
}

// reader is one call of Read.
type reader struct {
	*Source
	conn   *connection
	server *server
	out    ingest.Output

	cursor cursor
	memory memory
	// remember says that memory has changed since the last commit.
	remember bool
	byID     map[schema.ID]*table
	// landings is a cache that holds while no table is added.
	landings map[*schema.Table]ingest.Landing

	binlog      *binlogStream
	transaction transaction
	// cut says that the next transaction has been passed on in part, so nothing may be committed before its end.
	cut    bool
	copied int64
	// warned holds the warnings that are given once.
	warned map[string]bool
}

func (s *Source) selection() string {
	return fmt.Sprint(s.included, "\n", s.excluded, "\n", s.followNew)
}

func (r *reader) commit() (err error) {
	checkpoint := ingest.Checkpoint{Position: r.cursor.At.String()}
	if checkpoint.Cursor, err = event.Marshal(checkpointVersion, &r.cursor); err != nil {
		return err
	}
	if r.remember {
		if checkpoint.Memory, err = event.Marshal(checkpointVersion, &r.memory); err != nil {
			return err
		}
		r.remember = false
	}
	return r.out.Commit(checkpoint)
}

// start begins at the end of the binlog, with every table that matches.
func (r *reader) start(ctx context.Context) error {
	at, listings, err := r.server.listAt(ctx, r.selects)
	if err != nil {
		return err
	}
	if len(listings) == 0 && !r.followNew {
		return r.explainNoMatch()
	}
	r.cursor, r.byID = cursor{At: at, Ticket: 1}, map[schema.ID]*table{}
	r.memory, r.remember = memory{ServerUUID: r.server.uuid, Types: r.types, Selection: r.selection()}, true
	slog.Info("starting", "tables", len(listings), "position", at)
	// The binlog is opened first, so that a missing privilege shows before anything is copied.
	if err := r.openBinlog(ctx); err != nil {
		return err
	}
	return r.admitListed(listings, r.startup != latestOffset)
}

func (r *reader) explainNoMatch() error {
	ids, err := r.server.tableIDs()
	if err != nil {
		return err
	}
	var names []string
	for _, id := range ids {
		if !isSystemDatabase(id.Schema) {
			names = append(names, id.String())
		}
	}
	return fmt.Errorf(`the selector %s, less tables.exclude, matches none of the %d tables that the user %q can see; write database.table, or database.\.* for all of a database%s`,
		schema.Quote(r.included.String()), len(names), r.user, schema.Suggest(r.included.String(), names))
}

// admitListed follows tables from the current position on, which must be where they were listed.
func (r *reader) admitListed(listings map[schema.ID]*listing, withCopy bool) error {
	ids := slices.SortedFunc(maps.Keys(listings), compareIDs)
	landed := map[schema.ID]bool{}
	for _, id := range ids {
		landed[id] = r.byID[id] != nil && r.byID[id].Landed
		listed := listings[id]
		for _, column := range listed.Columns {
			if column.Charset == "utf8mb4" && !r.server.fullMetadata && strings.Contains(strings.Join(column.Labels, ""), "?") {
				return fmt.Errorf("table %s, column %s: a label holds ? or a character that the server shows as ?, so its true text is unknown; run SET PERSIST binlog_row_metadata=FULL",
					id, schema.Quote(column.Name))
			}
		}
		t, err := r.admit(id, &listed.Table)
		if err != nil {
			return err
		}
		t.Rows, t.RowSize = listed.rows, listed.rowSize
	}
	for _, id := range ids {
		var err error
		if t := r.byID[id]; landed[id] && !r.landing(t).Log {
			err = r.copyAgain(t, true)
		} else if withCopy {
			err = r.enqueueCopy(t)
		}
		if err != nil {
			return err
		}
	}
	return r.commit()
}

// track returns the record of a table, which it makes if the table is new.
func (r *reader) track(id schema.ID) *table {
	if r.remember = true; r.byID[id] == nil {
		r.byID[id] = &table{ID: id}
		r.memory.Tables = append(r.memory.Tables, r.byID[id])
		r.landings = nil
	}
	return r.byID[id]
}

// admit starts to follow a table.
func (r *reader) admit(id schema.ID, definition *ddl.Table) (*table, error) {
	t := r.track(id)
	t.Awaited, t.Landed, t.Vacated = false, true, false
	if err := errors.Join(r.server.checkLogged(id), t.define(definition, r.types)); err != nil {
		return nil, err
	}
	return t, r.out.Change(schema.Change{Kind: schema.CreateTable, After: t.schema})
}

// release stops following a table.
func (r *reader) release(t *table) {
	for i := 0; t.Definition != nil && i < len(t.Definition.Columns); i++ {
		t.retire(t.Definition.Columns[i].Name)
	}
	t.Definition, t.Awaited, t.Ticket, r.remember = nil, false, 0, true
}

// followed returns a table if its rows are captured.
func (r *reader) followed(id schema.ID) *table {
	if t := r.byID[id]; t != nil && t.Definition != nil {
		return t
	}
	return nil
}

func (r *reader) landing(t *table) ingest.Landing {
	landing, known := r.landings[t.schema]
	if !known {
		all := make([]schema.ID, len(r.memory.Tables))
		for i, other := range r.memory.Tables {
			all[i] = other.ID
		}
		if r.landings == nil {
			r.landings = map[*schema.Table]ingest.Landing{}
		}
		landing = r.out.Landing(t.schema, all)
		r.landings[t.schema] = landing
	}
	return landing
}

func (r *reader) resume(ctx context.Context, from ingest.Checkpoint) error {
	if err := errors.Join(event.Unmarshal(from.Cursor, checkpointVersion, &r.cursor), event.Unmarshal(from.Memory, checkpointVersion, &r.memory)); err != nil {
		return fmt.Errorf("cannot read the checkpoint: %w", err)
	}
	switch {
	case r.memory.ServerUUID != r.server.uuid:
		return fmt.Errorf("the pipeline's position %s is on the MySQL server %s, but %s is the server %s; connect to the first, or run jetcdc reset to copy everything from this one",
			r.cursor.At, r.memory.ServerUUID, r.address(), r.server.uuid)
	case r.memory.Types != r.types:
		return errors.New("treat-tinyint1-as-boolean.enabled, use.legacy.json.format or include-comments.enabled has changed since the pipeline ran; undo that, or run jetcdc reset")
	}
	r.byID = map[schema.ID]*table{}
	for _, t := range r.memory.Tables {
		if r.byID[t.ID] = t; t.Definition != nil {
			if err := t.define(t.Definition, r.types); err != nil {
				return err
			}
		}
	}
	slog.Info("resuming", "position", r.cursor.At)
	// A transaction that was cut must come out as it did before, whatever has been edited.
	if r.cut = from.InTransaction; r.cut {
		err := r.replay(ctx, func() bool { return !r.cut })
		if err != nil && !errors.Is(err, ingest.ErrInterrupted) && r.memory.Selection != r.selection() {
			return fmt.Errorf("a part of this transaction was passed on before the choice of tables was edited, so only jetcdc reset gets past it: %w", err)
		}
		if err != nil {
			return err
		}
	}
	if err := r.abortAttempt(); err != nil {
		return err
	}
	if r.memory.Selection != r.selection() {
		r.memory.Selection, r.memory.Edited, r.remember = r.selection(), true, true
		for _, t := range r.memory.Tables {
			if !r.selects(t.ID) {
				r.release(t)
			}
		}
	}
	return r.lookForNewTables(ctx)
}

// lookForNewTables copies the tables that match but are not followed, or names them.
func (r *reader) lookForNewTables(ctx context.Context) error {
	ids, err := r.server.tableIDs()
	if err != nil {
		return err
	}
	if err := r.replayToEnd(ctx); err != nil {
		return err
	}
	for _, id := range ids {
		switch t := r.byID[id]; {
		case t != nil && (t.Definition != nil || t.Awaited), !r.selects(id):
		case r.copyNew:
			r.track(id).Awaited = true
		default:
			slog.Warn("a table matches but is not followed; set scan.newly-added-table.enabled to copy it", "table", id)
		}
	}
	return nil
}

// admitAwaited takes the definitions of awaited tables from the server, and copies them.
func (r *reader) admitAwaited(ctx context.Context) error {
	var awaited []schema.ID
	for _, t := range r.memory.Tables {
		if t.Awaited {
			awaited = append(awaited, t.ID)
		}
	}
	if len(awaited) == 0 {
		return nil
	}
	at, listings, err := r.server.listAt(ctx, func(id schema.ID) bool { return slices.Contains(awaited, id) })
	if err != nil {
		return err
	}
	if err := r.replayTo(ctx, at); err != nil {
		return err
	}
	for _, id := range awaited {
		if t := r.byID[id]; !t.Awaited {
			delete(listings, id)
		} else if listings[id] == nil {
			r.release(t)
		}
	}
	return r.admitListed(listings, true)
}

func (r *reader) warnOnce(message string, table schema.ID) {
	if key := message + table.String(); !r.warned[key] {
		r.warned[key] = true
		slog.Warn(message, "table", table)
	}
}

// hasWork reports whether there is more to do than to follow the binlog.
func (r *reader) hasWork() bool {
	return slices.ContainsFunc(r.memory.Tables, func(t *table) bool { return t.Awaited || t.Ticket >= r.cursor.Ticket })
}

// run alternates between copying and the binlog until nothing is left to copy, and then follows the binlog.
func (r *reader) run(ctx context.Context) error {
	if err := r.warnOfCascades(); err != nil {
		return err
	}
	for first := true; ; first = false {
		for more := true; more; more = r.hasWork() {
			for _, step := range []func(context.Context) error{r.admitAwaited, r.copyRound, r.replayToEnd} {
				if err := step(ctx); err != nil {
					return err
				}
			}
		}
		if first {
			if err := r.out.CaughtUp(); err != nil || r.Ends() {
				return err
			}
		}
		if err := r.replay(ctx, func() bool { return r.transaction.hadDDL && r.hasWork() }); err != nil {
			return err
		}
	}
}
