package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/jetcdc/jetcdc/ingest"
	"github.com/jetcdc/jetcdc/ingest/tablecopy"
	"github.com/jetcdc/jetcdc/internal/pgclient"
	"github.com/jetcdc/jetcdc/internal/remote"
)

// The major versions from which the server can do something.
const (
	oldestVersion       = 13
	sendsMessages       = 14
	publishesSchemas    = 15
	syncsSlots          = 17
	publishesGenerated  = 18
	firstUserDefinedOID = 16384
)

// session is a connection for queries. It ends with its context.
type session struct {
	ctx  context.Context
	conn *pgconn.PgConn
	// version is the server's major version.
	version int
}

// querySettings keep row-level security from hiding rows, and a query that waits for a table from holding up others for long.
// What jetcdc writes must not wait for a standby, since the slot may be read while none is there.
var querySettings = map[string]string{
	"row_security": "off", "lock_timeout": "5s", "synchronous_commit": "local", "jit": "off", "default_transaction_isolation": "read committed",
}

// Not every version has all of these settings.
const liftTimeouts = `SELECT set_config(name, '0', false) FROM pg_settings
	WHERE name IN ('statement_timeout', 'transaction_timeout', 'idle_session_timeout', 'idle_in_transaction_session_timeout')`

func (s *Source) connect(ctx context.Context) (*session, error) {
	conn, err := s.server.Connect(ctx, querySettings)
	if err != nil {
		return nil, markOutage(err)
	}
	c := &session{ctx: ctx, conn: conn}
	rows, err := c.query(liftTimeouts + "; SELECT current_setting('server_version_num')::int / 10000")
	if err == nil {
		c.version, err = strconv.Atoi(rows[0][0])
	}
	if err == nil && c.version < oldestVersion {
		err = fmt.Errorf("PostgreSQL at %s has version %d; upgrade it to %d or later", s.server.Address(), c.version, oldestVersion)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// reopenIfClosed is for a session whose query was ended early.
func (c *session) reopenIfClosed(ctx context.Context, s *Source) error {
	if !c.conn.IsClosed() {
		return nil
	}
	reopened, err := s.connect(ctx)
	if err == nil {
		*c = *reopened
	}
	return err
}

func (c *session) close() { pgclient.Close(c.conn) }

// query runs statements, and returns the rows of the last one that has any, with "" for NULL.
func (c *session) query(statements string) (rows [][]string, err error) {
	results, err := c.conn.Exec(c.ctx, statements).ReadAll()
	if err != nil {
		return nil, c.failure(err)
	}
	for _, result := range results {
		if len(result.FieldDescriptions) > 0 {
			rows = nil
		}
		for _, values := range result.Rows {
			row := make([]string, len(values))
			for i, value := range values {
				row[i] = string(value)
			}
			rows = append(rows, row)
		}
	}
	return rows, nil
}

func (c *session) exec(statements string) error {
	_, err := c.query(statements)
	return err
}

// failure leaves the session outside any transaction, so that it can be used again.
func (c *session) failure(err error) error {
	if c.ctx.Err() != nil {
		return c.ctx.Err()
	}
	if !c.conn.IsClosed() && c.conn.TxStatus() != 'I' {
		_, _ = c.conn.Exec(c.ctx, "ROLLBACK").ReadAll() // if that fails, so does the next query
	}
	return classify(err)
}

// selectAll returns the rows of a query as records, whose fields are named as its columns are.
func selectAll[T any](c *session, query string) (records []T, err error) {
	rows, err := c.query("SELECT coalesce(json_agg(found), '[]') FROM (" + query + ") found")
	if err != nil {
		return nil, err
	}
	return records, json.Unmarshal([]byte(rows[0][0]), &records)
}

// selectOne is selectAll for a query with at most one row. It returns nil for none.
func selectOne[T any](c *session, query string) (*T, error) {
	records, err := selectAll[T](c, query)
	if len(records) == 0 || err != nil {
		return nil, err
	}
	return &records[0], nil
}

// oidArray spells OIDs for ANY and unnest.
func oidArray(oids []uint32) string {
	texts := make([]string, len(oids))
	for i, oid := range oids {
		texts[i] = strconv.FormatUint(uint64(oid), 10)
	}
	return "'{" + strings.Join(texts, ",") + "}'::oid[]"
}

func interrupted(cause error) error { return fmt.Errorf("%w: %w", ingest.ErrInterrupted, cause) }

// markOutage takes the failure to open a session.
func markOutage(err error) error {
	if pgclient.HasCode(err, pgclient.TooManyConnections) {
		err = fmt.Errorf("%w (%w); raise max_connections, max_wal_senders or the role's connection limit", tablecopy.ErrNoMoreReaders, err)
	}
	if remote.IsTransient(err) {
		return interrupted(err)
	}
	return err
}

// classify marks the failures of a query that may pass.
func classify(err error) error {
	if pgclient.MayPass(err) {
		return interrupted(fmt.Errorf("PostgreSQL: %w", pgclient.Cause(err)))
	}
	return pgclient.Cause(err)
}
