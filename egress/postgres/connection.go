package postgres

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/jetcdc/jetcdc/egress"
	"github.com/jetcdc/jetcdc/internal/pgclient"
	"github.com/jetcdc/jetcdc/internal/remote"
)

// connection is a session whose failures are egress.ErrUnavailable if they may pass. It prepares no statement, so a
// change of columns leaves none stale.
type connection struct {
	sink *Sink
	pg   *pgconn.PgConn
}

func (s *Sink) connect(ctx context.Context) (*connection, error) {
	pg, err := s.server.Connect(ctx, nil)
	if remote.IsTransient(err) {
		return nil, fmt.Errorf("%w: %w", egress.ErrUnavailable, err)
	}
	if err != nil {
		return nil, err
	}
	conn := &connection{sink: s, pg: pg}
	if _, err := conn.run(ctx, s.sessionSettings()...); err != nil {
		conn.close()
		return nil, forAllTables(fmt.Errorf("cannot set up a session with %s: %w", s.server.Product, err))
	}
	return conn, nil
}

func (s *Sink) sessionSettings() []string {
	// The session of a paused process would hold its locks for ever. A healthy one may be idle until its commit is due.
	longestIdle := min((s.CommitInterval() + 5*time.Minute).Milliseconds(), math.MaxInt32)
	settings := []string{fmt.Sprintf("SET idle_in_transaction_session_timeout = %d", longestIdle), "SET statement_timeout = 0"}
	if s.isHologres() {
		// Without the first, each statement of a transaction commits alone.
		return append(settings, "SET hg_experimental_enable_transaction = on", "SET search_path = pg_catalog, public")
	}
	return append(settings,
		fmt.Sprintf("SET lock_timeout = %d", s.lockTimeout.Milliseconds()),
		"SET default_transaction_isolation = 'read committed'",
		// A limit of the user's, which servers have from 17 on, would end the same long rewrite at each try.
		"SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'transaction_timeout'",
		// A policy would hide rows from a delete. With this it makes the statement fail.
		"SET row_security = off",
		// Each statement runs once, so compiling it only costs time.
		"SET jit = off",
		// The stage forgets what it has seen committed, so a crash of the server must not undo that.
		"SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
	)
}

func (c *connection) close() { pgclient.Close(c.pg) }

// failure takes an error of the library.
func (c *connection) failure(ctx context.Context, err error) error {
	server := &c.sink.server
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case pgclient.MayPass(err):
		return fmt.Errorf("%s at %s is %w: %w", server.Product, server.Address(), egress.ErrUnavailable, pgclient.Cause(err))
	default:
		return pgclient.Cause(err)
	}
}

// forAllTables keeps a failure from parking a table.
func forAllTables(err error) error {
	if err == nil || mayPass(err) {
		return err
	}
	return remote.Permanent(err)
}

func mayPass(err error) bool {
	return errors.Is(err, egress.ErrUnavailable) || errors.Is(err, egress.ErrConflict) || errors.Is(err, context.Canceled)
}

// run sends statements in one round trip. None runs after one has failed.
func (c *connection) run(ctx context.Context, statements ...string) ([]*pgconn.Result, error) {
	if len(statements) == 0 {
		return nil, nil
	}
	var batch pgconn.Batch
	for _, statement := range statements {
		batch.ExecParams(statement, nil, nil, nil, nil)
	}
	results, err := c.pg.ExecBatch(ctx, &batch).ReadAll()
	return results, c.failure(ctx, err)
}

func (c *connection) exec(ctx context.Context, statements ...string) error {
	_, err := c.run(ctx, statements...)
	return err
}

// texts returns the first cell of each row of a query, with "" for NULL.
func (c *connection) texts(ctx context.Context, query string) (texts []string, err error) {
	err = c.each(ctx, query, parameters{}, func(cells [][]byte) error {
		texts = append(texts, string(cells[0]))
		return nil
	})
	return texts, err
}

// holds reports whether a query has a row whose first cell is true.
func (c *connection) holds(ctx context.Context, query string) (bool, error) {
	texts, err := c.texts(ctx, query)
	return len(texts) > 0 && isTrue([]byte(texts[0])), err
}

func isTrue(cell []byte) bool { return string(cell) == "t" }

// visitor takes a row of a result, which is valid only during the call. It must not use the connection.
type visitor func(cells [][]byte) error

// each runs a statement. visit may be nil if that returns no rows.
func (c *connection) each(ctx context.Context, statement string, given parameters, visit visitor) error {
	reader := c.pg.ExecParams(ctx, statement, given.values, nil, given.formats, nil)
	var refusal error
	for refusal == nil && reader.NextRow() {
		refusal = visit(reader.Values())
	}
	if _, err := reader.Close(); err != nil {
		return c.failure(ctx, err)
	}
	return refusal
}

func (c *connection) isInTransaction() bool { return c.pg.TxStatus() != 'I' }

// rollBack ends the transaction after a failure. It returns that, or its own if the session is of no more use.
func (c *connection) rollBack(ctx context.Context, failure error) error {
	if c.pg.IsClosed() || !c.isInTransaction() {
		return failure
	}
	if err := c.exec(ctx, "ROLLBACK"); err != nil {
		return err
	}
	return failure
}

// transact commits what work does, or none of it.
func (c *connection) transact(ctx context.Context, work func() error) error {
	err := c.exec(ctx, "BEGIN")
	if err == nil {
		err = work()
	}
	if err == nil {
		err = c.exec(ctx, "COMMIT")
	}
	if err != nil {
		return c.rollBack(ctx, err)
	}
	return nil
}

func (c *connection) execAtomically(ctx context.Context, statements ...string) error {
	return c.transact(ctx, func() error { return c.exec(ctx, statements...) })
}
